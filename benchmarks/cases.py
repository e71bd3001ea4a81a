"""Everything that is run: a workload, a way to measure it, and who takes part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from . import live, simulated, workloads
from .contenders import COLYSEUS, MSGSPEC, REPLICAST
from .features import FEATURES, Feature
from .figures import Sample
from .trace import Trace, make_trace
from .workloads import Workload


@dataclass(frozen=True)
class Run:
    workload: Workload | None
    folder: Path
    contender: str
    number: int
    profile: bool
    brief: bool

    @property
    def trace(self) -> Trace:
        assert self.workload
        return _trace(self.workload, self.folder)


_trace = cache(make_trace)


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload | None
    measure: Callable[[Run], Sample]
    peers: tuple[str, ...] = ()
    runs: int = 3
    """By default. The races with peers get more, and the slow games with no target fewer."""

    @property
    def contenders(self) -> tuple[str, ...]:
        return (REPLICAST, *self.peers)


def ticks(run: Run) -> Sample:
    return live.measure_ticks(run.trace, run.contender, profile=run.profile)


def join(run: Run) -> Sample:
    return live.measure_join(run.trace, run.contender, profile=run.profile)


def lagged_bytes(run: Run) -> Sample:
    return simulated.measure_bytes(run.trace, run.number)


def lagged_join(run: Run) -> Sample:
    return simulated.measure_join(run.trace, run.number)


def staleness(run: Run, *, loss: float) -> Sample:
    return simulated.measure_staleness(run.trace, run.number, loss=loss)


def budget(run: Run) -> Sample:
    return simulated.measure_budget(run.trace, run.number)


def own_game(feature: Feature, run: Run) -> Sample:
    brief = getattr(feature, "measure_briefly", None) if run.brief else None
    return (brief or feature.measure)(run.number)


CASES = [
    Case("arena", workloads.ARENA, ticks, peers=(MSGSPEC, COLYSEUS), runs=5),
    Case("arena/lagged", workloads.ARENA, lagged_bytes),
    Case("idle", workloads.IDLE, ticks),
    Case("idle/small", workloads.IDLE_SMALL, ticks),
    Case("join", workloads.JOIN, join, peers=(MSGSPEC,), runs=5),
    Case("join/lagged", workloads.JOIN, lagged_join),
    Case("lossy/10", workloads.LOSSY, partial(staleness, loss=0.1)),
    Case("lossy/30", workloads.LOSSY, partial(staleness, loss=0.3)),
    Case("world", workloads.WORLD, ticks, peers=(MSGSPEC, COLYSEUS), runs=5),
    Case("crowd", workloads.CROWD, ticks),
    Case("huddle", workloads.HUDDLE, ticks, peers=(MSGSPEC,), runs=1),
    Case("teleport", workloads.TELEPORT, ticks, peers=(MSGSPEC,), runs=1),
    Case("respawn", workloads.RESPAWN, ticks, peers=(MSGSPEC,), runs=1),
    Case("budget", workloads.ARENA, budget),
    *(
        Case(name, None, partial(own_game, feature), runs=getattr(feature, "RUNS", Case.runs))
        for name, feature in FEATURES.items()
    ),
]


def family(case: str) -> str:
    """Return the name that selects a case on the command line."""
    return case.partition("/")[0]


NAMES = list(dict.fromkeys(family(case.name) for case in CASES))
