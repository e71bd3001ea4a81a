"""Measure replicast beside its peers, and fail if a run diverges or a target is missed."""

import argparse
import sys

from rich.console import Console

from .cases import NAMES
from .contenders import COLYSEUS, REPLICAST, TITLES
from .processes import install_colyseus
from .publish import publish
from .readings import read_figures
from .report import by_table, pace_note, terminal_table
from .runner import choose, run_all

LOG_WIDTH = 132


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(NAMES)} (default: all)")
    add("--runs", type=int, metavar="N", help="take the median of N runs (default: 1 to 5)")
    add("--only", choices=list(TITLES), help="run one contender alone")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--profile", action="store_true", help="run replicast once, its server under cProfile")
    add("--brief", action="store_true", help="run once, with fewer ticks where a workload allows")
    add("--write", action="store_true", help="put the figures of this run in docs/benchmarks.md")

    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in NAMES]:
        parser.error(f"no workload is called {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.brief:
        options.runs = options.runs or 1
    if options.profile:
        options.only, options.runs = options.only or REPLICAST, options.runs or 1
        if options.only == COLYSEUS:
            parser.error("--profile cannot look inside Node")
    return options


def main() -> int:
    options = parse_options()
    console = Console(
        highlight=False, markup=False, width=None if sys.stdout.isatty() else LOG_WIDTH
    )
    progress = Console(highlight=False, markup=False, stderr=True, style="dim", soft_wrap=True)
    notes = []

    entries = choose(options.workloads or NAMES, [options.only] if options.only else TITLES)
    races = any(who == COLYSEUS or case.name == "small_rooms" for case, who in entries)
    if races and (obstacle := install_colyseus()):
        notes.append(f"Colyseus was skipped: {obstacle}.")
        entries = [(case, who) for case, who in entries if who != COLYSEUS]
    if not entries:
        console.print(*notes, f"Nothing to run for {TITLES[options.only]}.")
        return 1

    results = run_all(
        entries,
        runs=options.runs,
        profile=options.profile,
        brief=options.brief,
        announce=progress.print,
    )
    readings = read_figures(results)
    notes += [f"{name}: {note}" for name in NAMES if (note := pace_note(results, name))]

    if not options.profile:  # The profiler's own cost would be in the figures.
        console.print(*map(terminal_table, by_table(readings).values()), *notes, sep="\n")
    for failure in results.failures:
        console.print(failure, style="bold red")
    if results.failures:
        if options.write:
            console.print("The docs were left as they were, because a run failed.")
        return 1
    if options.write:
        publish(readings, results)
    return int(not options.profile and any(reading.missed for reading in readings))


if __name__ == "__main__":
    sys.exit(main())
