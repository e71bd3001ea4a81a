"""Runs the soaks, and fails if any of them does."""

import argparse
import sys
import time
import traceback
from importlib import import_module

from simulation.__main__ import seeds

from soak.seeds import GAMES

PARTS = ["seeds", "day", "churn", "match"]


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--seeds", type=seeds, default="0:10000", help="one, or FIRST:END")
    add("--topology", choices=GAMES, help="play every seed on this one")
    add("--jobs", type=int, help="processes that play seeds (default: one for each core)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}; choose from {', '.join(PARTS)}")

    arguments = {"seeds": (options.seeds, options.topology, options.jobs)}
    failed = False
    for part in options.parts or PARTS:
        began = time.monotonic()
        try:
            outcome = import_module(f"soak.{part}").run(*arguments.get(part, ()))
        except Exception:
            failed, outcome = True, f"FAILED\n{traceback.format_exc()}"
        print(f"{part} ({(time.monotonic() - began) / 60:.1f} min): {outcome}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
