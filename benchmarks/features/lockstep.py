"""Lockstep's default terms, on the simulator: 100 ms of round trip, 10 ms of jitter, 5% loss.

Eight peers play 200 turns, each giving one command a turn. A turn stalls on a peer if that peer had
to wait for it at all; the first five seconds, in which the peers fall into step, are not counted.
Bytes are one peer's UDP payload to one other, with the mesh's own traffic, when two peers play with
10 and with 10,000 moving units.

Saving and restoring is of 1,000 objects with six numbers, a string and a reference. Between the two
every object moves; *with churn*, 100 also change their target, 10 are despawned and 10 spawned. The
baseline is a single `copy.deepcopy` of 1,000 dataclass objects with the same fields.
"""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import replicast as rc
from replicast import testing
from replicast.lockstep import Confirmed, Match, Started

from ..check import RunFailed
from ..figures import BYTES, MICROSECONDS, PERCENT, Baseline, Figure, Sample, Times

TURNS, OBJECTS, REPEATS = 200, 1000, 15
DEEPCOPY = Baseline("deepcopy", metric="deepcopy")
FEW = Baseline("10 units", metric="bytes_few")
FIGURES = [
    Figure("lockstep", "turns that stall", "stalls", PERCENT, tuned=0.01),
    Figure("lockstep", "bytes a turn, 10,000 units", "bytes_many", BYTES, FEW, tuned=Times(1.01)),
    Figure("lockstep", "save and restore", "restore", MICROSECONDS, DEEPCOPY, tuned=Times(0.05)),
    Figure("lockstep", "the same, with churn", "churn", MICROSECONDS, DEEPCOPY),
]


class Unit(rc.Replica):
    x: float = 0.0
    y: float = 0.0
    dx: float = 1.0
    dy: float = 1.0
    health: int = 100
    ammo: int = 30
    name: str = ""
    target: "Unit | None" = None


@dataclass
class PlainUnit:
    x: float = 0.0
    y: float = 0.0
    dx: float = 1.0
    dy: float = 1.0
    health: int = 100
    ammo: int = 30
    name: str = ""
    target: "PlainUnit | None" = None


class Steer(rc.Message):
    dx: int


SCHEMA = rc.Schema("lockstep", [Unit, Steer])


def measure(seed: int) -> Sample:
    stalls, _ = _play(seed, peers=8, units=10, turns=TURNS)
    few, many = (_play(seed, peers=2, units=units, turns=50)[1] for units in (10, 10_000))
    return {"stalls": stalls, "bytes_few": few, "bytes_many": many, **_time_saving()}


def _start(net: testing.Network, peers: int, units: int) -> list[tuple[rc.Peer, Match]]:
    party: list[tuple[rc.Peer, Match]] = []
    for place in range(peers):
        peer = rc.Peer(SCHEMA, f"p{place}:7777", join="p0:7777" if place else None, network=net)
        party.append((peer, match := Match(peer)))
        _add_rules(match, units)
    host = party[0][1]
    net.run_until(lambda: len(host.players) == peers, 60)
    host.start()
    net.run(5)
    return party


def _add_rules(match: Match, count: int) -> None:
    @match.on(Started)
    def populate(event: Started) -> None:
        units = [match.spawn(Unit(name=f"unit {n}")) for n in range(count)]
        for place, unit in enumerate(units):
            unit.target = units[place // 2]

    @match.on(Steer)
    def steer(command: Steer) -> None:
        match.world.all(Unit)[0].dx = command.dx

    @match.on(rc.Tick)
    def move(event: rc.Tick) -> None:
        with match.world.columns(Unit) as units:
            units["x"] += units["dx"]

    match.on(Confirmed)(lambda event: match.issue(Steer(dx=event.turn % 5)))


def _play(seed: int, peers: int, units: int, turns: int) -> tuple[float, float]:
    """The share of turns that stalled, and the bytes that a peer sent for each."""
    net = testing.Network(seed=seed, latency=0.05, jitter=0.01, loss=0.05)
    party = _start(net, peers, units)

    def totals() -> list[int]:
        rows = [(m.confirmed, m.stats.stalls, peer.stats.bytes_sent) for peer, m in party]
        return [sum(column) for column in zip(*rows, strict=True)]

    before = totals()
    net.run(turns / 10)
    played, stalls, sent = (now - then for now, then in zip(totals(), before, strict=True))
    if any(match.desync for _, match in party) or played < 0.95 * turns * peers:
        raise RunFailed(f"the match played {played // peers} of {turns} turns")
    return stalls / played, sent / played


def _time_saving() -> Sample:
    """No public call saves or restores on demand, so this does as a rollback would."""
    ((_, match),) = _start(testing.Network(step=0.1), 1, OBJECTS)
    manager = match._manager
    plain = [PlainUnit(name=f"unit {n}") for n in range(OBJECTS)]
    for place, unit in enumerate(plain):
        unit.target = plain[place // 2]

    def save_and_restore(churn: bool) -> float:
        expected = [repr(unit) for unit in match.world.all(Unit)]
        saved = []
        spent = _timed(lambda: saved.append(manager.save()))
        with manager.unlocked():
            _change(match, churn)
            manager.dispatcher.drain()
            manager.world_state.finish_tick()
        spent += _timed(lambda: manager.restore(saved[0]))
        if [repr(unit) for unit in match.world.all(Unit)] != expected:
            raise RunFailed("the world was not restored")
        return spent

    trials = {
        "deepcopy": lambda: _timed(lambda: copy.deepcopy(plain)),
        "restore": lambda: save_and_restore(False),
        "churn": lambda: save_and_restore(True),
    }
    return {name: statistics.median(do() for _ in range(REPEATS)) for name, do in trials.items()}


def _change(match: Match, churn: bool) -> None:
    units = match.world.all(Unit)
    for unit in units:
        unit.x += 1
        unit.y -= 1
    if churn:
        for unit in units[5::10]:
            unit.target = units[0]
        for unit in units[50::100]:
            match.despawn(unit)
            match.spawn(Unit())


def _timed(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return time.thread_time() - start
