"""The command line of a simulation that plays a range of seeds in one process."""

import argparse
import logging
import time
import traceback
from collections import Counter
from pathlib import Path


def play_range(prog, play):
    """Call `play(seed, trace)`, which returns counts, for each seed. Return the exit status."""
    parser = argparse.ArgumentParser(prog=prog)
    parser.add_argument("--seeds", default="0:100", help="one seed, or FIRST:END (not included)")
    parser.add_argument("--trace", action="store_true", help="print each fault, and tracebacks")
    options = parser.parse_args()
    first, _, end = options.seeds.partition(":")
    seeds, passed, totals = range(int(first), int(end or int(first) + 1)), 0, Counter()
    logging.getLogger("replicast").addHandler(logging.NullHandler())  # faults draw warnings
    began = time.process_time()
    for seed in seeds:
        try:
            totals.update(play(seed, options.trace))
            passed += 1
        except Exception as error:
            print(traceback.format_exc() * options.trace + _line(seed, error), flush=True)  # noqa: T201
    cost = (time.process_time() - began) / len(seeds)
    means = ", ".join(f"{count / passed:.2f} {name}" for name, count in totals.most_common())
    print(f"{passed} of {len(seeds)} seeds passed, at {cost:.2f} CPU s each. Means: {means}")  # noqa: T201
    return int(passed < len(seeds))


def _line(seed, error):
    frames = traceback.extract_tb(error.__traceback__)
    frame = [each for each in frames if Path(each.filename).parent.name != "testing"][-1]
    text = " ".join(str(error).split())[:300]
    return f"seed {seed}: {Path(frame.filename).name}:{frame.lineno}: {type(error).__name__} {text}"
