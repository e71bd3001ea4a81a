"""One side of a live run, in a process of its own: a server, or all of its clients.

A worker reads a line of JSON, `[command, argument, ...]`, calls the method of that name and
answers with a line of JSON. It times its own work, so waiting and talking are not counted.
"""

import cProfile
import gc
import importlib
import json
import pstats
import resource
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from .check import tabulate
from .contenders import Client, Server
from .tables import write_tables
from .trace import QUIET, Frame, Trace
from .workloads import Workload

PROFILE_LINES = 25


class ServerWorker:
    def __init__(self, contender: ModuleType) -> None:
        self.contender = contender
        self.cpu = 0.0
        self.profiler: cProfile.Profile | None = None

    def listen(self, workload: dict[str, Any], path: str) -> str:
        trace = Trace(Workload(**workload), Path(path))
        server: Server = self.contender.Server(trace)
        self.server = server
        self.frames = trace.frames()
        self.upcoming = next(self.frames)
        gc.collect()
        return server.address

    def play(self) -> None:
        """Run the trace's next tick."""
        self.tick(self.upcoming)
        self.upcoming = next(self.frames, QUIET)

    def rest(self) -> None:
        """Run a tick in which nothing changes."""
        self.tick(QUIET)

    def tick(self, frame: Frame) -> None:
        start = time.process_time()
        if self.profiler is None:
            self.server.tick(frame)
        else:
            self.profiler.runcall(self.server.tick, frame)
        self.cpu += time.process_time() - start

    def totals(self) -> dict[str, float]:
        return {"cpu": self.cpu, "bytes": self.server.bytes_sent, "memory": peak_memory()}

    def start_profile(self) -> None:
        self.profiler = cProfile.Profile()

    def print_profile(self) -> None:
        stats = pstats.Stats(self.profiler, stream=sys.stderr)
        stats.strip_dirs().sort_stats("tottime").print_stats(PROFILE_LINES)
        self.profiler = None


class ClientWorker:
    def __init__(self, contender: ModuleType) -> None:
        self.contender = contender
        self.cpu = 0.0
        self.clients: list[Client] = []

    def connect(self, address: str, count: int) -> None:
        for _ in range(count):
            self.clients.append(self.contender.Client(address, len(self.clients)))

    def update(self) -> None:
        start = time.process_time()
        for client in self.clients:
            client.update()
        self.cpu += time.process_time() - start

    def ready(self) -> int:
        return sum(client.ready for client in self.clients)

    def totals(self) -> dict[str, float]:
        return {"cpu": self.cpu}

    def dump(self, path: str) -> None:
        write_tables(Path(path), (tabulate(client.units()) for client in self.clients))


def peak_memory() -> int:
    """Return this process's peak resident size in bytes."""
    if sys.platform == "linux":
        # Here `ru_maxrss` would start from the parent's peak.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def allow_sockets(count: int) -> None:
    """A thousand clients need more open files than most shells allow by default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def main(side: str, contender: str) -> None:
    allow_sockets(4096)
    module = importlib.import_module(f".contenders.with_{contender}", __package__)
    obey(ServerWorker(module) if side == "server" else ClientWorker(module))


def obey(worker: object) -> None:
    """Answer each command by calling the worker's method of that name."""
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, command)(*arguments)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
