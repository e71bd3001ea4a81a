"""Runs the cases, interleaved, and keeps what they measured."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from .cases import CASES, Case, Run, family
from .check import RunFailed
from .contenders import REPLICAST, TITLES
from .figures import Sample

Entry = tuple[Case, str]
"""A case, and one contender in it."""


class Results:
    def __init__(self) -> None:
        self.samples: defaultdict[tuple[str, str], list[Sample]] = defaultdict(list)
        self.failures: list[str] = []

    def median(self, case: str, contender: str, metric: str) -> float | None:
        values = [s[metric] for s in self.samples.get((case, contender), []) if metric in s]
        return statistics.median(values) if values else None


def choose(names: Collection[str], contenders: Collection[str]) -> list[Entry]:
    def wanted(case: Case, contender: str) -> bool:
        # Crowd is judged against our own world, so it brings that along.
        needed = "crowd" in names and (case.name, contender) == ("world", REPLICAST)
        return contender in contenders and (needed or family(case.name) in names)

    return [(case, who) for case in CASES for who in case.contenders if wanted(case, who)]


def run_all(
    entries: list[Entry],
    *,
    runs: int | None,
    profile: bool,
    brief: bool,
    announce: Callable[[str], None],
) -> Results:
    """Go round the entries once for each run, so that a slow spell of the machine is shared out."""
    results = Results()
    with tempfile.TemporaryDirectory(prefix="replicast-benchmarks-") as folder:
        for number in range(runs or max(case.runs for case, _ in entries)):
            for case, contender in entries:
                if number >= (total := runs or case.runs):
                    continue
                title = f"{case.name}, {TITLES[contender]}, run {number + 1} of {total}"
                announce(title)
                run = Run(case.workload, Path(folder), contender, number, profile, brief)
                try:
                    sample = case.measure(run)
                except RunFailed as error:
                    results.failures.append(f"{title}: {error}")
                    announce(f"  {error}")
                else:
                    results.samples[case.name, contender].append(sample)
    return results
