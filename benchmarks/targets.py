"""The figures of the workloads that replay a trace, what each is compared with, and its targets."""

from .contenders import COLYSEUS, MSGSPEC
from .figures import (
    BYTES,
    BYTES_PER_SECOND,
    KILOBYTES,
    MEGABYTES,
    MICROSECONDS,
    MILLISECONDS,
    SECONDS,
    Baseline,
    Figure,
    Times,
)

OF_MSGSPEC = Baseline("msgspec", contender=MSGSPEC)
OF_COLYSEUS = Baseline("Colyseus", contender=COLYSEUS)
OF_SMALL = Baseline("200 objects", case="idle/small")
OF_WORLD = Baseline("world", case="world")
OF_BUDGET = Baseline("budget", metric="budget")


def _server_cpu(case: str, baseline: Baseline, **targets: float) -> Figure:
    return Figure(case, "server CPU", "server_cpu", MILLISECONDS, baseline, **targets)


def _client_cpu(case: str, **targets: float) -> Figure:
    return Figure(case, "client CPU", "client_cpu", MICROSECONDS, OF_MSGSPEC, **targets)


def _bytes(case: str, **targets: float) -> Figure:
    return Figure(case, "bytes", "bytes", BYTES, OF_MSGSPEC, **targets)


FIGURES = [
    _server_cpu("arena", OF_MSGSPEC, first=Times(5), tuned=Times(1.75)),
    _client_cpu("arena", first=Times(3), tuned=Times(1.5)),
    _bytes("arena", first=1100, tuned=600),
    Figure("arena/lagged", "bytes, lag and loss", "bytes", BYTES, first=1600, tuned=1300),
    _server_cpu("idle", OF_SMALL, first=Times(1.3)),
    _server_cpu("join", OF_MSGSPEC, tuned=Times(2)),
    Figure("join", "bytes", "bytes", KILOBYTES, OF_MSGSPEC, first=300e3),
    Figure("join/lagged", "time to ready", "ready", SECONDS, first=3),
    Figure("lossy/10", "p99 wait, 10% loss", "wait", MILLISECONDS, first=0.25),
    Figure("lossy/30", "p99 wait, 30% loss", "wait", MILLISECONDS, first=0.45),
    _server_cpu("world", OF_MSGSPEC, tuned=Times(0.22)),
    _server_cpu("world", OF_COLYSEUS, tuned=Times(1 / 6)),
    _client_cpu("world"),
    _bytes("world", tuned=500),
    _server_cpu("crowd", OF_WORLD, tuned=Times(5)),
    Figure("crowd", "server memory", "memory", MEGABYTES, tuned=550e6),
    _bytes("crowd"),
    _server_cpu("huddle", OF_MSGSPEC),
    _bytes("huddle"),
    _server_cpu("teleport", OF_MSGSPEC),
    _bytes("teleport"),
    _server_cpu("respawn", OF_MSGSPEC, tuned=Times(0.8)),
    _bytes("respawn"),
    Figure("budget", "bytes sent", "byte_rate", BYTES_PER_SECOND, OF_BUDGET, tuned=Times(1)),
    Figure("budget", "longest wait", "wait", SECONDS, tuned=2),
]
