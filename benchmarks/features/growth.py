"""Whether any operation grows faster than its size, on the server or on a client.

Each job is done on the simulated network at its usual size, and at ten times that. A figure is the
CPU time for one item at the larger size, and its ratio to the same at the usual size: 1 is linear,
and 10 quadratic. The server, with the game's own code, is timed apart from the clients, so that
neither hides the other. Unlike those of *scaling*, most jobs make many small calls, as a game does.
The garbage collector is off, the two sizes take turns, and the best of two runs counts.
"""

import gc
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import replicast as rc
from replicast.testing import Network

from ..check import RunFailed
from ..figures import MICROSECONDS, Baseline, Figure, Sample, Times

FACTOR, TURNS, TICK_RATE, PATIENCE = 10, 2, 30, 3000
RUNS = 1
ADDRESS = "server:7777"


class Unit(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2()
    to: "Unit | None" = None


class Toy(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    to: "Toy | None" = None


class Armour(rc.Component):
    plates: int = 0


class Squad(rc.Replica):
    members: list[Unit | None] = rc.field(default_factory=list)
    by_number: dict[int, Unit | None] = rc.field(default_factory=dict)
    chosen: set[Unit] = rc.field(default_factory=set)


SCHEMA = rc.Schema("growth", [Unit, Toy, Armour, Squad])


class Game:
    """Each job is a generator: it prepares, yields, and then does the work that is measured."""

    def __init__(self, seed: int) -> None:
        self.net = Network(seed=seed)
        self.server = rc.Server(SCHEMA, ADDRESS, network=self.net, tick_rate=TICK_RATE)
        self.clients: list[rc.Client] = []
        self.client_seconds = 0.0
        self._join(1)
        self.client, self.player = self.clients[0], self.server.players[0]

    def joining(self, count: int) -> Iterator[None]:
        yield
        self._join(count)

    def leaving(self, count: int) -> Iterator[None]:
        self._join(count)
        yield
        while len(self.clients) > 1:
            self.clients.pop().close()
        self._until(lambda: len(self.client.players) == 1)

    def chained_ties(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        for first, second in itertools.pairwise(units):
            self.server.tie(second, first)
        self._move(units[0])

    def entering_tie(self, count: int) -> Iterator[None]:
        yield
        self.server.tie(*(self.server.spawn(Unit()) for _ in range(count)))
        self._hold(count)

    def tied_despawns(self, count: int) -> Iterator[None]:
        self.server.tie(*(units := self._spawn(count)))
        self._move(units[0])
        yield
        self._despawn(units)

    def listed_children(self, count: int) -> Iterator[None]:
        units = self._spawn(count, lambda units: Squad(members=units))
        yield
        self._despawn(units)

    def keyed_children(self, count: int) -> Iterator[None]:
        units = self._spawn(count, lambda units: Squad(by_number=dict(enumerate(units))))
        yield
        self._despawn(units)

    def one_child(self, count: int) -> Iterator[None]:
        units = self._spawn(count, lambda units: Squad(members=units, chosen=set(units)))
        yield
        for unit in units[:5]:
            self._despawn([unit])

    def added_children(self, count: int) -> Iterator[None]:
        squad = self.server.spawn(Squad())
        self._hold(1)
        yield
        for _ in range(count):
            squad.members.append(self.server.spawn(Unit()))
        self._hold(count + 1)

    def shared_target(self, count: int) -> Iterator[None]:
        target = self.server.spawn(Unit())
        for _ in range(count):
            self.server.spawn(Unit(to=target))
        self._hold(count + 1)
        yield
        self._despawn([target])

    def leavers_objects(self, count: int) -> Iterator[None]:
        self._join(1)
        for _ in range(count):
            self.server.spawn(Unit(), owner=self.server.players[1])
        self._hold(count)
        yield
        self.clients.pop().close()
        self._hold(0)

    def backward_chain(self, count: int) -> Iterator[None]:
        yield
        unit = None
        for _ in range(count):
            unit = self.server.spawn(Unit(to=unit))
        self._hold(count)

    def forward_chain(self, count: int) -> Iterator[None]:
        yield
        for unit, target in itertools.pairwise([self.server.spawn(Unit()) for _ in range(count)]):
            unit.to = target
        self._hold(count)

    def downloaded_chain(self, count: int) -> Iterator[None]:
        for unit, target in itertools.pairwise(self._spawn(count)):
            unit.to = target
        self._hold(count)
        self.clients.pop().close()
        yield
        self._join(1)

    def players_chain(self, count: int) -> Iterator[None]:
        yield
        toy = None
        for _ in range(count):
            toy = self.client.spawn(Toy(to=toy))
        self._until(lambda: len(self.server.world) == count)
        self._tick()

    def despawned_chain(self, count: int) -> Iterator[None]:
        for unit, target in itertools.pairwise(units := self._spawn(count)):
            unit.to = target
        self._hold(count)
        yield
        self._despawn(units)

    def one_tied(self, count: int) -> Iterator[None]:
        self.server.tie(*(units := self._spawn(count)))
        self._move(units[0])
        yield
        for unit in units[:5]:
            self._despawn([unit])

    def one_sibling(self, count: int) -> Iterator[None]:
        parent = self.server.spawn(Unit())
        units = [self.server.spawn(Unit(to=parent)) for _ in range(count)]
        self._hold(count + 1)
        yield
        for unit in units[:: count // 50]:
            self._despawn([unit])

    def components(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        for unit in units:
            unit.net.add(Armour())
        self._until(lambda: self._copy(units[-1]).net.components)
        for unit in units:
            unit.net.remove(Armour)
        self._until(lambda: not self._copy(units[-1]).net.components)

    def groups(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        for number, unit in enumerate(units):
            unit.net.groups = {number}
        self._hold(0)

    def gifts(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        for unit in units:
            self.server.give(unit, self.player)
        self._until(lambda: self._copy(units[-1]).net.owner)

    def _tick(self) -> None:
        self.net.advance(1 / TICK_RATE)
        self.server.update()
        began = time.process_time()
        for client in self.clients:
            client.update()
        self.client_seconds += time.process_time() - began

    def _until(self, done: Callable[[], object]) -> None:
        for _ in range(PATIENCE):
            self._tick()
            if done():
                return
        raise RunFailed(f"a job was not done after {PATIENCE} ticks")

    def _hold(self, count: int) -> None:
        self._until(lambda: len(self.client.world) == count)

    def _copy(self, obj: rc.Replica) -> Any:
        return self.client.world.get(obj.net.id)

    def _join(self, count: int) -> None:
        began = time.process_time()
        self.clients += [rc.Client(SCHEMA, ADDRESS, network=self.net) for _ in range(count)]
        self.client_seconds += time.process_time() - began
        self._until(lambda: all(client.ready for client in self.clients))

    def _spawn(self, count: int, parent: Callable[[list[Unit]], Squad] | None = None) -> list[Unit]:
        units = [self.server.spawn(Unit()) for _ in range(count)]
        if parent is not None:
            self.server.spawn(parent(units))
        self._hold(len(self.server.world))
        return units

    def _despawn(self, units: list[Unit]) -> None:
        for unit in units:
            self.server.despawn(unit)
        self._hold(len(self.server.world))

    def _move(self, unit: Unit) -> None:
        unit.pos += (1, 0)
        self._until(lambda: self._copy(unit).pos == unit.pos)


class Job(NamedTuple):
    title: str
    usual: int
    sides: tuple[str, ...] = ("server", "client")


JOBS = {
    # Every client hears of every other player, so the clients' total must grow as the square.
    "joining": Job("players joining at once", 20, ("server",)),
    "leaving": Job("players leaving at once", 20, ("server",)),
    "chained_ties": Job("objects, each tied to the last", 500, ("server",)),
    "entering_tie": Job("tied objects entering a view", 500),
    "tied_despawns": Job("tied objects despawned", 500),
    "listed_children": Job("children in a list despawned", 500),
    "keyed_children": Job("children in a dict despawned", 500),
    "one_child": Job("children, of which a few are despawned in turn", 500),
    "added_children": Job("children spawned into a list", 500),
    "shared_target": Job("references to one despawned object", 500),
    "leavers_objects": Job("objects of a player who leaves", 2000),
    "backward_chain": Job("spawns that each refer to the last", 1000),
    "forward_chain": Job("spawns that each refer to the next", 1000),
    "downloaded_chain": Job("objects downloaded that each refer to the next", 1000),
    "players_chain": Job("spawns by a player that each refer to the last", 500),
    "despawned_chain": Job("objects despawned that each refer to the next", 500),
    "one_tied": Job("tied objects, of which a few are despawned in turn", 500, ("server",)),
    "one_sibling": Job("children that name their parent, of which 50 are despawned", 500),
    "components": Job("components added and removed", 500),
    "groups": Job("objects put in groups of their own", 500),
    "gifts": Job("objects given to a player", 500),
}
FIGURES = [
    Figure(
        "growth",
        f"{side}: {FACTOR * job.usual:,} {job.title}",
        f"{name}_{side}_{FACTOR}",
        MICROSECONDS,
        Baseline(f"{job.usual:,}", metric=f"{name}_{side}_1"),
        first=Times(1.4),
    )
    for name, job in JOBS.items()
    for side in job.sides
]


def measure(seed: int) -> Sample:
    sample: Sample = {}
    for name, job in JOBS.items():
        for factor in (1, FACTOR) * TURNS:
            for side, seconds in run(name, factor * job.usual, seed).items():
                metric = f"{name}_{side}_{factor}"
                sample[metric] = min(seconds, sample.get(metric, math.inf))
    return sample


def run(name: str, size: int, seed: int) -> dict[str, float]:
    """Do one job, and return each side's CPU time for one item."""
    gc.disable()
    try:
        game = Game(seed)
        work = getattr(game, name)(size)
        next(work)
        game.client_seconds, began = 0.0, time.process_time()
        next(work, None)
        server = time.process_time() - began - game.client_seconds
        return {"server": server / size, "client": game.client_seconds / size}
    finally:
        gc.enable()
        gc.collect()
