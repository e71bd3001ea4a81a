"""What a `store` costs a server, with a real file, thread and clock.

*Arena* is that workload's trace on the simulator, played by one server with a file and one
without. The large world has 100,000 objects with a position, two numbers, a name and a list. In
each tick 100 of them move and 10 edit their lists, or in the *busy* phase all of them move. A
tick's cost is the tick thread's CPU time in saving's entry points, without the writing thread's.
The *burst* is the ticks from one that spawns 20,000 more.

Loading is a constructor and its first tick, against spawning the same objects and their first tick.
A login is the server's CPU time for one account with 21 objects, as the median of 50.
"""

import functools
import random
import statistics
import tempfile
import time
from pathlib import Path

import replicast as rc
from replicast import testing
from replicast.introspection import manager_of
from replicast.nodes.server.saves.autosave import Autosave
from replicast.storage.world_changes import WorldChanges
from replicast.system import NetworkWrapper, RealNetwork

from ..check import RunFailed
from ..contenders.with_replicast import SCHEMA as UNITS
from ..contenders.with_replicast import Game
from ..figures import COUNT, MILLISECONDS, Figure, Sample
from ..trace import make_trace
from ..workloads import ARENA, TICK_RATE, WARM_UP_TICKS
from .storage import BURST, OBJECTS, Crate, Stopwatch, _fill

RUNS = 1
ENTRY_POINTS = [
    (WorldChanges, "before_commit"),
    (Autosave, "after_commit"),
    (Autosave, "after_tick"),
    (Autosave, "poll"),
]
FIGURES = [
    Figure("saves", "arena's CPU, against no store", "arena", COUNT, tuned=1.15),
    Figure("saves", "most added to a tick, calm", "calm", MILLISECONDS, tuned=0.005),
    Figure("saves", "most added to a tick, busy", "busy", MILLISECONDS, tuned=0.005),
    Figure("saves", "most added to a tick, burst", "burst", MILLISECONDS, tuned=0.005),
    Figure("saves", "mean added to a tick, idle", "idle mean", MILLISECONDS),
    Figure("saves", "mean added to a tick, calm", "calm mean", MILLISECONDS),
    Figure("saves", "mean added to a tick, busy", "busy mean", MILLISECONDS),
    Figure("saves", "loading, against spawning", "load", COUNT),
    Figure("saves", "a login with 100,000 accounts, against 100", "login", COUNT),
]


class Coin(rc.Replica):
    worth: int = 0


class Hero(rc.Replica, orphans="store"):
    purse: list[Coin | None] = rc.field(default_factory=list, contains=True)


SCHEMA = rc.Schema("crates", [Crate, Coin, Hero])


class _RealDisk(NetworkWrapper):
    """A simulated network whose store is written by the real thread."""

    def open_store(self, location):
        return RealNetwork().open_store(location)


def _cpu(work) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def _arena(folder: Path, seed: int) -> float:
    """The two games take turns, so that the machine's moods fall on both alike."""
    trace, games, seconds = make_trace(ARENA, folder), [], [0.0, 0.0]
    for store in (None, folder / "arena.db"):
        net = testing.Network(seed=seed, step=1 / TICK_RATE)
        game = Game(server := rc.Server(UNITS, store=store, network=_RealDisk(net)), trace)
        clients = [rc.Client(UNITS, server.invite, network=net) for _ in range(ARENA.clients)]
        net.run_until(lambda clients=clients: all(client.ready for client in clients))
        games.append((net, game, clients))
    for tick, frame in enumerate(trace.frames()):
        for index, (net, game, clients) in enumerate(games):
            net.advance(1 / TICK_RATE)
            cost = _cpu(functools.partial(game.play, frame)) + _cpu(game.server.step)
            seconds[index] += cost if tick >= WARM_UP_TICKS else 0
            for client in clients:
                client.update()
    for _, game, _ in games:
        game.server.close()
    return seconds[1] / seconds[0]


class _LargeWorld(Stopwatch):
    def __init__(self, path: Path, seed: int) -> None:
        super().__init__(ENTRY_POINTS)
        self.path, self.random = path, random.Random(seed)

    def start(self, saved: bool = True) -> None:
        self.server = rc.Server(SCHEMA, "127.0.0.1:0", store=self.path if saved else None)
        if not self.server.restored:
            _fill(self.server, OBJECTS)
        self.server.step()

    def play(self, moving: int, editing: int) -> list[float]:
        server, crates, costs = self.server, self.server.world.all(Crate), []
        for _ in range(3 * TICK_RATE):
            if moving == OBJECTS:
                with server.world.columns(Crate) as columns:
                    columns["pos"] += 1
            for crate in self.random.sample(crates, moving % OBJECTS):
                crate.pos += (1, 1)
            for crate in self.random.sample(crates, editing):
                crate.items.append(3)
            self.seconds = 0.0
            server.step()
            costs.append(self.seconds)
            time.sleep(1 / TICK_RATE)
        return costs

    def totals(self) -> tuple[int, float, int]:
        crates = self.server.world.all(Crate)
        return len(crates), sum(it.pos.x for it in crates), sum(len(it.items) for it in crates)


def _large_world(folder: Path, seed: int) -> Sample:
    with _LargeWorld(folder / "large.db", seed) as world:
        world.start()
        world.server.close()
        spawning = _cpu(lambda: world.start(saved=False))
        world.server.close()
        sample = {"load": _cpu(world.start) / spawning}
        for name, *load in [("idle", 0, 0), ("calm", 100, 10), ("busy", OBJECTS, 100)]:
            costs = world.play(*load)
            sample |= {name: max(costs), f"{name} mean": statistics.mean(costs)}
        _fill(world.server, BURST)
        sample["burst"] = max(world.play(100, 10))
        expected = world.totals()
        world.server.close()
        world.start()
        world.server.close()
        if world.totals() != expected:
            raise RunFailed(f"the restored world has {world.totals()}, and not {expected}")
    return sample


def _login(folder: Path, accounts: int) -> float:
    path, net = folder / f"{accounts}.db", testing.Network()
    with rc.Server(SCHEMA, store=path, network=net) as server:
        records = manager_of(server).account_records
        for account in range(accounts):
            if account % (accounts // 50):  # it will not log in, so a copy of a record will do
                records.put(account, records.get(0))
                continue
            with server.offline(account) as world:
                server.spawn(Hero(purse=[Coin() for _ in range(20)]), world=world)
    with rc.Server(SCHEMA, store=path, network=_RealDisk(net)) as server:
        server.on(rc.JoinRequested)(lambda request: request.admit(account=int(request.name)))
        costs = []
        for account in range(0, accounts, accounts // 50):
            with server.local_client(str(account)):
                costs.append(_cpu(server.step))
                if len(server.world) != 21:
                    raise RunFailed(f"account {account} came back with {len(server.world)} objects")
            server.step()
    return statistics.median(costs)


def measure(seed: int) -> Sample:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        login = _login(folder, 100_000) / _login(folder, 100)
        return {"arena": _arena(folder, seed), "login": login, **_large_world(folder, seed)}
