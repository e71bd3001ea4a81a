"""Whether time and memory grow in step with the work.

Each job is done on the simulated network at its usual size, and at ten times that. A figure is the
cost of one item at the larger size, and its ratio to the same at the usual size: 1 is linear, and
10 quadratic. Time is the CPU of the server and its clients together, with the garbage collector
off; at the usual size, the best of three. Memory is the peak of another run, by `tracemalloc`.
"""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

import replicast as rc
from replicast.testing import Network

from ..check import RunFailed
from ..figures import BYTES, MICROSECONDS, Baseline, Figure, Sample, Times

FACTOR, TICKS, TICK_RATE = 10, 10, 30
RUNS = 1
ADDRESS = "server:7777"


class Unit(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01)

    @rc.call(by=rc.EVERYONE)
    def double(self, number: int) -> int:
        return 2 * number


class Toy(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    marks: list[int] = rc.field(default_factory=list)


class Chest(rc.Replica):
    numbers: list[int] = rc.field(default_factory=list)
    prices: dict[int, int] = rc.field(default_factory=dict)
    seen: set[int] = rc.field(default_factory=set)
    rows: list[list[int]] = rc.field(default_factory=list)
    units: list[Unit | None] = rc.field(default_factory=list)
    data: bytes = b""


class Link(rc.Replica):
    to: "Link | None" = None
    data: bytes = b""


class Word(rc.Message):
    number: int = 0


class Aside(Word, delivery="unordered"):
    pass


SCHEMA = rc.Schema("scaling", [Unit, Toy, Chest, Link, Word, Aside])


class Game:
    """Each job is a generator: it prepares, yields, and then does the work that is measured."""

    def __init__(self, seed: int) -> None:
        self.net = Network(seed=seed)
        self.server = rc.Server(SCHEMA, ADDRESS, network=self.net, message_rate=1e6)
        (self.client,) = self._join(1)
        self.player = self.server.players[0]

    def moving(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        self._march(units)

    def watching(self, count: int) -> Iterator[None]:
        self._join(count - 1)
        units = self._spawn(200)
        yield
        self._march(units)

    def sighted(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        self.player.see_around(units[0], count / 2, margin=0)
        self._until(lambda: len(self.client.world) < count * 0.6)
        self._march(units)

    def joining(self, count: int) -> Iterator[None]:
        yield
        for client in self._join(count):
            client.close()
        self._until(lambda: len(self.client.players) == 1)

    def ruled(self, count: int) -> Iterator[None]:
        units = self._spawn(count)
        yield
        self.server.rule(Unit)(lambda unit, player: unit.pos.x % 2 == 0)
        self._hold(count // 2)
        for unit in units:
            self.server.hide(unit, self.player)
        self._hold(0)

    def levels(self, count: int) -> Iterator[None]:
        yield
        for key in range(count):
            self.server.place(Unit(), key)
            self.client.place(Unit(), key)
        self._hold(count)

    def download(self, count: int) -> Iterator[None]:
        self._spawn(count)
        yield
        self._join(1)

    def lives(self, count: int) -> Iterator[None]:
        yield
        self.server.despawn_many(self._spawn(count))
        self._hold(0)

    def players_lives(self, count: int) -> Iterator[None]:
        yield
        toys = [self.client.spawn(Toy()) for _ in range(count)]
        self._until(lambda: len(self.server.world) == count)
        for toy in toys:
            self.client.despawn(toy)
        self._until(lambda: not len(self.server.world))

    def gifts(self, count: int) -> Iterator[None]:
        toys = [self.server.spawn(Toy()) for _ in range(count)]
        self._hold(count)
        yield
        for toy in toys:
            self.server.give(toy, self.player)
        self._until(lambda: self._copy(toys[-1]).net.owner)
        self.client.close()
        self._until(lambda: not len(self.server.world))

    def ties(self, count: int) -> Iterator[None]:
        yield
        units = [self.server.spawn(Unit()) for _ in range(count)]
        self.server.tie(*units)
        self._hold(count)
        self._march(units)
        self.server.despawn_many(units)
        self._hold(0)

    def edits(self, count: int) -> Iterator[None]:
        chest = self._chest()
        yield
        for number in range(count):
            chest.numbers.append(number)
            chest.prices[number] = number
            chest.seen.add(number)
        self._until(lambda: len(self._copy(chest).seen) == count)
        for number in range(count):
            del chest.numbers[-1], chest.prices[number]
            chest.seen.pop()
        self._until(lambda: not self._copy(chest).seen)

    def nested_edits(self, count: int) -> Iterator[None]:
        chest = self._chest()
        yield
        for number in range(count):
            chest.rows.append([])
            chest.rows[number // 2].append(number)
        self._until(lambda: len(self._copy(chest).rows) == count)

    def players_edits(self, count: int) -> Iterator[None]:
        toy = self.client.spawn(Toy())
        self._until(lambda: len(self.server.world))
        yield
        for number in range(count):
            toy.marks.append(number)
        self._until(lambda: len(self.server.world.get(toy.net.id).marks) == count)

    def references(self, count: int) -> Iterator[None]:
        chest = self._chest()
        yield
        units = [Unit() for _ in range(count)]
        chest.units += units
        for unit in units:
            self.server.spawn(unit)
        self._hold(count + 1)
        self.server.despawn_many(units)
        self._hold(1)

    def chain(self, count: int) -> Iterator[None]:
        yield
        links = [self.server.spawn(Link())]
        for _ in range(count - 1):
            links.append(self.server.spawn(Link(to=links[-1])))
        self._hold(count)
        self.server.despawn_many(links[::2])
        self._hold(count // 2)

    def large_values(self, count: int) -> Iterator[None]:
        links = [self.server.spawn(Link()) for _ in range(count)]
        self._hold(count)
        data = Random(count).randbytes(2000)
        yield
        for link in links:
            link.data = data
        waiting = [self._copy(link) for link in links]
        while waiting:
            self._until(lambda: waiting[-1].data)
            waiting.pop()

    def value(self, kilobytes: int) -> Iterator[None]:
        chest, data = self._chest(), Random(kilobytes).randbytes(1000 * kilobytes)
        yield
        chest.data = data
        self._until(lambda: self._copy(chest).data)

    def messages(self, count: int, cls: type[Word] = Word) -> Iterator[None]:
        heard: list[Word] = []
        self.server.on(Word)(self.server.send)
        self.client.on(Word)(heard.append)
        yield
        for number in range(count):
            self.client.send(cls(number=number))
        self._until(lambda: len(heard) == count)

    def asides(self, count: int) -> Iterator[None]:
        return self.messages(count, Aside)

    def calls(self, count: int) -> Iterator[None]:
        unit = self._copy(self._spawn(1)[0])
        yield
        replies = [unit.double(number) for number in range(count)]
        self._until(lambda: replies[-1].done)
        if replies[-1].result() != 2 * (count - 1):
            raise RunFailed("a call had the wrong result")

    def _until(self, done: Callable[[], object]) -> None:
        try:
            self.net.run_until(done, timeout=30)
        except TimeoutError as error:
            raise RunFailed(str(error)) from None

    def _hold(self, count: int) -> None:
        self._until(lambda: len(self.client.world) == count)

    def _copy(self, obj: rc.Replica) -> Any:
        return self.client.world.get(obj.net.id)

    def _join(self, count: int) -> list[rc.Client]:
        clients = [rc.Client(SCHEMA, ADDRESS, network=self.net) for _ in range(count)]
        self._until(lambda: all(client.ready for client in clients))
        return clients

    def _spawn(self, count: int) -> list[Unit]:
        units = [self.server.spawn(Unit(pos=rc.Vec2(x, 0))) for x in range(count)]
        self._hold(count)
        return units

    def _chest(self) -> Chest:
        chest = self.server.spawn(Chest())
        self._hold(1)
        return chest

    def _march(self, units: list[Unit]) -> None:
        for _ in range(TICKS):
            for unit in units:
                unit.pos += rc.Vec2(0, 1)
            self.net.run(1 / TICK_RATE)
        self._until(lambda: self._copy(units[1]).pos.y == TICKS)


class Job(NamedTuple):
    title: str
    usual: int


JOBS = {
    "moving": Job("objects moving", 1000),
    "watching": Job("clients watching 200 objects", 10),
    "joining": Job("clients joining and leaving", 10),
    "ruled": Job("objects judged by a rule, and hidden", 1000),
    "levels": Job("level objects placed on both sides", 500),
    "sighted": Job("objects moving, half in sight", 1000),
    "download": Job("objects downloaded", 2000),
    "lives": Job("spawns and despawns", 1000),
    "players_lives": Job("spawns and despawns by a player", 1000),
    "gifts": Job("objects given to a player who leaves", 1000),
    "ties": Job("objects in one tie", 100),
    "edits": Job("items in and out of a list, dict and set", 1000),
    "nested_edits": Job("edits of lists in a list", 2000),
    "players_edits": Job("appends by a player", 3000),
    "references": Job("references to objects that come and go", 500),
    "chain": Job("objects that each refer to the last", 500),
    "large_values": Job("values of 2 kB at once", 200),
    "value": Job("kilobytes in one value", 1000),
    "messages": Job("messages there and back", 500),
    "asides": Job("unordered messages there and back", 500),
    "calls": Job("calls and replies", 500),
}
COSTS = {"time": MICROSECONDS, "memory": BYTES}
FIGURES = [
    Figure(
        "scaling",
        f"{cost}: {FACTOR * job.usual:,} {job.title}",
        f"{name}_{cost}_{FACTOR}",
        unit,
        Baseline(f"{job.usual:,}", metric=f"{name}_{cost}_1"),
        first=Times(2),
    )
    for cost, unit in COSTS.items()
    for name, job in JOBS.items()
]


def measure(seed: int) -> Sample:
    sample = {}
    for name, job in JOBS.items():
        for factor, runs in (1, 3), (FACTOR, 1):
            size = factor * job.usual
            seconds = min(_run(name, size, seed, _time) for _ in range(runs))
            sample[f"{name}_time_{factor}"] = seconds / size
            sample[f"{name}_memory_{factor}"] = _run(name, size, seed, _memory) / size
    return sample


def _run(name: str, size: int, seed: int, gauge: Callable[[Iterator[None]], float]) -> float:
    gc.disable()
    try:
        work = getattr(Game(seed), name)(size)
        next(work)
        return gauge(work)
    finally:
        gc.enable()
        gc.collect()


def _time(work: Iterator[None]) -> float:
    began = time.process_time()
    next(work, None)
    return time.process_time() - began


def _memory(work: Iterator[None]) -> float:
    tracemalloc.start()
    try:
        next(work, None)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
