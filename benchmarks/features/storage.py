"""What storing a zone of 100,000 objects adds to its ticks, on the simulator.

Each object has a position, two numbers, a name and a list. A checkpoint is asked for in every tick,
as when players keep crossing borders. In the *calm* world, 100 objects move and 10 edit their lists
in each tick. In the *busy* one, all of them move and 100 edit. The *burst* is a tick that spawns
20,000 more, and those after it. Each phase lasts long enough for any compaction that it needs.

A tick's cost is the CPU time in all of storage's entry points: noting writes, taking checkpoints,
encoding and writing them, and compacting. It includes any garbage collection that starts there.
The first save is the first 30 ticks after `setup`. A restore includes reading the log.
"""

import functools
import random
import statistics
import time
from contextlib import ExitStack
from unittest.mock import patch

import replicast as rc
from replicast import testing
from replicast.cluster import Atlas, Worker
from replicast.cluster.persistence.log import ZoneLog
from replicast.cluster.zone.durability import ZoneStore
from replicast.storage.world_changes import WorldChanges

from ..check import RunFailed
from ..figures import COUNT, MICROSECONDS, MILLISECONDS, Figure, Sample
from ..workloads import TICK_RATE

OBJECTS, BURST = 100_000, 20_000
RUNS = 1
ENTRY_POINTS = [
    (WorldChanges, "before_commit"),
    (WorldChanges, "after_commit"),
    (ZoneStore, "after_tick"),
    (ZoneLog, "poll"),
]

FIGURES = [
    Figure("storage", "most added to a tick, first save", "first", MILLISECONDS, tuned=0.005),
    Figure("storage", "most added to a tick, calm", "calm", MILLISECONDS, tuned=0.005),
    Figure("storage", "most added to a tick, busy", "busy", MILLISECONDS, tuned=0.005),
    Figure("storage", "most added to a tick, burst", "burst", MILLISECONDS, tuned=0.005),
    Figure("storage", "mean added to a tick, calm", "calm mean", MILLISECONDS),
    Figure("storage", "mean added to a tick, busy", "busy mean", MILLISECONDS),
    Figure("storage", "bytes in a checkpoint, calm", "calm bytes", COUNT),
    Figure("storage", "bytes in a checkpoint, busy", "busy bytes", COUNT),
    Figure("storage", "restore, per object", "restore", MICROSECONDS),
]


class Crate(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01)
    gold: int = 0
    health: float = 100.0
    name: str = ""
    items: list[int] = rc.field(default_factory=list)


def _fill(zone: rc.Server, count: int) -> None:
    for n in range(count):
        zone.spawn(Crate(pos=(n, n), gold=n, name=f"crate {n}", items=[n, 1, 2]))


class Stopwatch(ExitStack):
    """Adds the thread's CPU time in some methods to `seconds`, until it is closed."""

    def __init__(self, methods: list[tuple[type, str]]) -> None:
        super().__init__()
        self.seconds = 0.0
        for cls, name in methods:
            self.enter_context(patch.object(cls, name, self._timed(getattr(cls, name))))

    def _timed(self, method):
        @functools.wraps(method)
        def timed(*arguments):
            began, before = time.thread_time(), self.seconds
            method(*arguments)
            self.seconds = before + time.thread_time() - began  # one may call another

        return timed


class _Run(Stopwatch):
    def __init__(self, seed: int) -> None:
        super().__init__(ENTRY_POINTS)
        self.random = random.Random(seed)
        self.net = testing.Network(seed=seed, step=1 / TICK_RATE)
        self.bus = testing.Bus(self.net, latency=0)

    def start(self, setup) -> Worker:
        game = Atlas(rc.Schema("crates", [Crate]), setup, zones=["yard"], tick_rate=TICK_RATE)
        worker = Worker(game, bus=self.bus, network=self.net)
        self.net.run_until(lambda: worker.zones)
        self.zone = worker.zones["yard"]
        self.crates = self.zone.world.all(Crate)
        return worker

    def play(self, ticks: int, moving: int, editing: int) -> list[float]:
        """Returns the seconds that storage took in each tick."""
        costs = []
        for _ in range(ticks):
            if moving == OBJECTS:
                with self.zone.world.columns(Crate) as columns:
                    columns["pos"] += 1
            for crate in self.random.sample(self.crates, moving % OBJECTS):
                crate.pos += (1, 1)
            for crate in self.random.sample(self.crates, editing):
                crate.items.append(3)
            self.zone.checkpoint()
            self.seconds = 0.0
            self.net.run(1 / TICK_RATE)
            costs.append(self.seconds)
        return costs

    def totals(self) -> tuple[int, float, int]:
        crates = self.zone.world.all(Crate)
        return len(crates), sum(it.pos.x for it in crates), sum(len(it.items) for it in crates)


def measure(seed: int) -> Sample:
    with _Run(seed) as run:
        worker = run.start(lambda zone: _fill(zone, OBJECTS))
        sample = {"first": max(run.play(30, 100, 10))}
        for name, *load in [("calm", 150, 100, 10), ("busy", 240, OBJECTS, 100)]:
            costs = run.play(*load)
            sample |= {name: max(costs), f"{name} mean": statistics.mean(costs)}
            sample[f"{name} bytes"] = run.zone.stats.checkpoint_bytes
        _fill(run.zone, BURST)
        sample["burst"] = max(run.play(1, 0, 0) + run.play(150, 100, 10))
        run.play(60, 0, 0)
        expected = run.totals()
        run.net.crash(worker)
        began = time.thread_time()
        run.start(lambda zone: None)
        sample["restore"] = (time.thread_time() - began) / (OBJECTS + BURST)
        if run.totals() != expected:
            raise RunFailed(f"the restored zone has {run.totals()}, and not {expected}")
    return sample
