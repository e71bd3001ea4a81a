"""A game that uses every kind of state, and a table of peers to play it on.

`sample.match` was played with these rules, so a change to them needs a new one:
`python -m lockstep.soak --sample`, from tests/.
"""

import heapq
import random
import zlib

import replicast as rc
from replicast.lockstep import Confirmed, Fixed, Match, Started


class Unit(rc.Replica, orphans="stay"):
    x: Fixed = Fixed(0)
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.5)
    health: int = 10
    name: str = ""
    target: "Unit | None" = None
    friends: "list[Unit | None]" = rc.field(default_factory=list)
    chores: list[int] = rc.field(default_factory=list)
    stock: dict[str, list[int]] = rc.field(default_factory=dict)
    seen: set[str] = rc.field(default_factory=set)
    sprite: object = rc.local(default=None)


class Shield(rc.Component):
    charge: int = 3


class Clock(rc.Replica):
    digest: int = 0


class Build(rc.Message):
    name: str = ""


class Strike(rc.Message):
    unit: Unit | None = None


class Poke(rc.Message):
    unit: Unit | None = None
    how: int = rc.field(default=0, min=0, max=6)


class Pad(rc.Input):
    push: int = rc.field(default=0, min=-1, max=1)
    fire: bool = False


SCHEMA = rc.Schema("arena", [Unit, Shield, Clock, Build, Strike, Poke, Pad])
MOST_UNITS = 10
MESH = {"tick_rate": 2, "timeout": 2.5}  # its own world is empty


def describe(game):
    """All that a game can see, read through the public API alone."""
    lines = []
    for unit in game.world.all(Unit):
        others = [other and other.net.id for other in (unit.target, *unit.friends)]
        parts = [(c.net.id, c.charge, c.net.parent is unit) for c in unit.net.components]
        values = unit.x.raw, unit.pos, unit.health, unit.name, unit.chores, unit.stock
        owner = unit.net.owner and unit.net.owner.id
        lines.append((unit.net.id, owner, others, parts, values, sorted(unit.seen)))
    return repr((lines, [p.id for p in game.players], len(game.world.all(Shield))))


def rules(game):
    """Whatever a rollback left wrong would reach `Clock.digest`, and so the checksum."""
    tally = bytearray(4)
    game.track("tally", save=lambda: bytes(tally), restore=lambda b: tally.__setitem__(slice(4), b))
    game.on(Started)(lambda event: game.spawn(Clock()))

    @game.on(rc.Joined)
    def welcome(event):
        game.spawn(Unit(name=event.player.name, x=game.random.uniform(-9, 9)), owner=event.player)

    @game.on(Build)
    def build(command):
        if len(game.world) <= MOST_UNITS:
            game.spawn(Unit(name=command.name[:8]), owner=command.net.sender)

    @game.on(Strike)
    def strike(command):
        if command.unit is not None:
            game.despawn(command.unit)

    @game.on(Poke)
    def poke(command):
        if command.unit is not None:
            _poke(game, command.unit, command.how, command.net.sender)

    @game.on(Pad)
    def steer(pad):
        tally[pad.net.sender.id % 4] = (tally[pad.net.sender.id % 4] + pad.push + pad.fire) % 256

    @game.on(rc.Tick)
    def tick(event):
        if units := game.world.all(Unit):
            unit = game.random.choice(units)
            unit.x += (unit.x + event.tick).sin()
            unit.pos += (event.dt, 0.1)
        if event.tick % 7 == 0:
            (clock,) = game.world.all(Clock)
            clock.digest = zlib.crc32(describe(game).encode() + tally, clock.digest)

    return game


def _poke(game, unit, how, player):
    other = game.random.choice(game.world.all(Unit))
    if how == 0:
        unit.target = other
    elif how == 1:
        unit.friends = [*unit.friends[-2:], other]
        other.friends.append(unit)
    elif how == 2:
        heapq.heappush(unit.chores, game.random.randrange(100))
    elif how == 3:
        unit.stock.setdefault(game.random.choice("abc"), []).append(other.net.id)
        unit.seen ^= {other.name}
    elif how == 4:
        unit.net.remove(Shield) if unit.net.get(Shield) else unit.net.add(Shield())
    elif how == 5:
        game.give(unit, player)
    else:  # the same object, in a new life
        game.despawn(unit)
        game.spawn(unit, owner=player)


def act(match, chance, rate=0.3):
    """What a player might do in one turn."""
    if match.player is None or match.closed or chance.random() > rate:
        return
    unit = chance.choice([None, *match.world.all(Unit)])
    roll = chance.random()
    if roll < 0.2:
        match.issue(Build(name=chance.choice(["ann", "bo", "cy"])))
    elif roll < 0.3:
        match.issue(Strike(unit=unit))
    elif roll < 0.85:
        match.issue(Poke(unit=unit, how=chance.randrange(7)))
    else:
        match.set_input(Pad(push=chance.randint(-1, 1), fire=chance.random() < 0.3))


class Table:
    """Peers on one simulated network, each with a match whose checksums are noted."""

    def __init__(self, net, count=3, *, busy=False, game=rules, schema=SCHEMA, grace=0, **options):
        self.mesh = MESH | {"grace": grace}
        self.net, self.busy, self.game, self.schema, self.options = net, busy, game, schema, options
        self.matches, self.peers, self.checksums, self.violations = [], {}, {}, []
        self.chance = random.Random(net.seed)
        for _ in range(count):
            self.add()

    def add(self, schema=None, **options):
        name = f"p{len(self.peers) + 1}"
        join = next((p.address for p in self.peers.values() if p.is_host and self.is_up(p)), None)
        schema = schema or self.schema
        peer = rc.Peer(schema, f"{name}:7777", join=join, name=name, network=self.net, **self.mesh)
        self.net.run_until(lambda: peer.ready, 30)
        return self.add_match(peer, **options)

    def add_match(self, peer, **options):
        match = Match(peer, **self.options | options)
        self.game(match)
        self.matches.append(match)
        self.peers[match], self.checksums[match] = peer, {}
        match.on(rc.Violation)(lambda it: self.violations.append((it.player.name, it.detail)))

        @match.on(Confirmed)
        def confirmed(event):
            assert event.turn not in self.checksums[match]
            self.checksums[match][event.turn] = event.checksum
            if self.busy:
                act(match, self.chance)

        return match

    def is_up(self, peer):
        return peer in self.net.nodes

    def start(self, players=None, seed=1):
        host = self.matches[0]
        self.net.run_until(lambda: len(host.players) == (players or len(self.matches)), 30)
        host.start(seed=seed)
        self.net.run_until(lambda: all(match.confirmed for match in self.matches), 30)
        return self.matches

    @property
    def live(self):
        return [m for m in self.matches if self.is_up(self.peers[m]) and not m.closed]

    def crash(self, match):
        self.net.crash(self.peers[match])

    def play(self, turns, timeout=60, matches=None):
        goal = max(match.confirmed for match in self.live) + turns
        awaited = matches or self.live
        self.net.run_until(lambda: all(m.confirmed >= goal or m.desync for m in awaited), timeout)
        for match in awaited:
            assert match.desync is None, str(match.desync)

    def assert_agreed(self):
        assert [match.desync for match in self.live] == [None] * len(self.live)
        agreed = {}
        for match in self.live:
            assert self.checksums[match]
            for turn, checksum in self.checksums[match].items():
                assert agreed.setdefault(turn, checksum) == checksum, f"turn {turn}"


def heard(match, kind, note=lambda event: event):
    """A list that gains the turn and `note(event)` for each such event."""
    events = []
    match.on(kind)(lambda event: events.append((match.turn, note(event))))
    return events
