"""Runs on real loopback sockets, with the server in one process and its clients in another.

This process keeps the beat. Each tick the server works, then the clients do, then all sleep
until the next is due. When that takes longer than a tick the server waits rather than run
ahead of its clients, and the run's `rate` says so.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from .check import RunFailed, check_clients
from .figures import Sample
from .processes import Worker, start_worker
from .tables import read_tables
from .trace import Trace
from .workloads import MEASURED_TICKS, TICK_RATE, WARM_UP_TICKS

JOIN_WAVE = 8  # clients that connect in one tick; more make ticks too long for a handshake
MOST_JOINING = 40  # on a slow machine, the last of a longer queue would time out
JOIN_TIMEOUT = 30.0  # seconds in which no further client becomes ready
SETTLING_TICKS = 15


def measure_ticks(trace: Trace, contender: str, *, profile: bool) -> Sample:
    """Measure a game under way, per tick."""
    with open_session(trace, contender) as session:
        session.join()
        session.run("play", WARM_UP_TICKS)
        with session.measuring(profile=profile) as spent:
            session.run("play", MEASURED_TICKS)
    client_ticks = trace.workload.clients * MEASURED_TICKS
    return {
        "server_cpu": spent["server_cpu"] / MEASURED_TICKS,
        "client_cpu": spent["client_cpu"] / client_ticks,
        "bytes": spent["bytes"] / client_ticks,
        "memory": spent["memory"],
        "rate": MEASURED_TICKS / spent["time"],
    }


def measure_join(trace: Trace, contender: str, *, profile: bool) -> Sample:
    """Measure everything from a client's first packet until it is ready."""
    with open_session(trace, contender) as session, session.measuring(profile=profile) as spent:
        session.join()
    return spent


class _Session:
    def __init__(self, trace: Trace, server: Worker, clients: Worker) -> None:
        self.trace, self.server, self.clients = trace, server, clients
        self.address = server.ask("listen", asdict(trace.workload), str(trace.path))
        self.due = time.monotonic()

    def run(self, command: str, ticks: int) -> None:
        for _ in range(ticks):
            self.server.ask(command)
            self.clients.ask("update")
            now = time.monotonic()
            self.due = max(self.due + 1 / TICK_RATE, now)
            time.sleep(self.due - now)

    def join(self) -> None:
        """Connect the clients, a few each tick, and run until all hold their first download."""
        total = self.trace.workload.clients
        deadline = time.monotonic() + JOIN_TIMEOUT
        connected = before = 0
        while (ready := self.clients.ask("ready")) < total:
            if ready > before:
                before, deadline = ready, time.monotonic() + JOIN_TIMEOUT
            if time.monotonic() > deadline:
                raise RunFailed(f"only {ready} of {total} clients became ready")
            if wave := min(JOIN_WAVE, total - connected, ready + MOST_JOINING - connected):
                self.clients.ask("connect", self.address, wave)
                connected += wave
            self.run("rest", 1)

    @contextmanager
    def measuring(self, *, profile: bool) -> Iterator[Sample]:
        """Yield a sample, and fill it with what the block cost once the block ends."""
        if profile:
            self.server.ask("start_profile")
        spent: Sample = {}
        before = self.totals()
        yield spent
        after = self.totals()
        spent.update({key: after[key] - before[key] for key in after}, memory=after["memory"])
        if profile:
            self.server.ask("print_profile")

    def totals(self) -> Sample:
        server, clients = self.server.ask("totals"), self.clients.ask("totals")
        return {
            "server_cpu": server["cpu"],
            "client_cpu": clients["cpu"],
            "bytes": server["bytes"],
            "memory": server["memory"],
            "time": time.monotonic(),
        }

    def check(self) -> None:
        path = self.trace.path.with_suffix(".held")
        self.clients.ask("dump", str(path))
        check_clients(self.trace, read_tables(path))


@contextmanager
def open_session(trace: Trace, contender: str) -> Iterator[_Session]:
    """Yield a server that has run a few ticks alone, and check its clients afterwards."""
    with start_worker(contender, "server") as server, start_worker(contender, "clients") as clients:
        session = _Session(trace, server, clients)
        session.run("rest", SETTLING_TICKS)
        yield session
        session.run("rest", SETTLING_TICKS)
        session.check()
