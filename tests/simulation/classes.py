"""The game's classes. Between them they use every kind of field and every option."""

import enum
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import replicast as rc

T = TypeVar("T")


class Mood(enum.Enum):
    CALM = "calm"
    ANGRY = "angry"


@dataclass(frozen=True)
class Order:
    verb: str
    amount: int


class Cell(NamedTuple):
    column: int
    row: int


class Called(NamedTuple):
    obj: rc.Replica
    n: int


class Stepped(NamedTuple):
    obj: rc.Replica
    keys: rc.Input


class Wait(NamedTuple):
    ticks: int
    reason: int = 0


@dataclass(frozen=True)
class Plan:
    step: Cell | Wait | Mood | float
    then: "tuple[Plan, ...]" = ()


def changing_types(newer):
    """The types that the newer build has added to. It also has their members in another order."""
    stance = enum.Enum("Stance", "CHARGE HOLD FLEE" if newer else "FLEE HOLD")

    @dataclass(frozen=True)
    class Item:
        use: stance
        count: int = 1
        if newer:
            wear: float = 0.0

    deed = Cell | Item | int
    return SimpleNamespace(Stance=stance, Item=Item, Deed=deed | Wait if newer else deed)


@dataclass
class Dial:
    """A type that is changed in place, and sent by a codec."""

    turns: int = 0


DIAL = rc.Codec(
    Dial, write=lambda out, dial: out.write_int(dial.turns), read=lambda it: Dial(it.read_int())
)


def no_tiles():
    return np.zeros((24, 24), np.uint16)


def is_ally(obj, player):
    return obj.team == player.id % 2


def disguise(obj, player):
    return f"{obj.face} to {player.id}"


def answer(obj, n):
    """What every call does. The game has given each of its nodes a `machine`."""
    machine = obj.net.node.machine
    machine.game.observe(machine, Called(obj, n))
    return -n


def build(newer):
    """One build of the game. The newer has more classes, fields, members and calls, and renames."""
    types = changing_types(newer)

    class Stamped(rc.Replica):
        stamp: int = 0  # rises with every write, anywhere
        echo: str = "0"  # the stamp again, written in the same tick

    class Logged(rc.Replica, Generic[T]):
        log: list[T] = rc.field(default_factory=list)

        @rc.call(by=rc.EVERYONE)
        def ask_host(self, n: T) -> T:
            return answer(self, n)

    class Tagged(rc.Replica, Generic[T]):
        tags: set[T] = rc.field(default_factory=set)

    class Ship(Stamped, Logged[int], Tagged[str], position="pos"):
        pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01, smooth=True)
        heading: float = rc.field(default=0.0, wrap=360, precision=0.5)
        tilt: rc.Quat = rc.field(default=rc.Quat(0, 0, 0, 1), precision=0.001)
        health: int = rc.field(default=100, min=0, max=100)
        mass: float = 0.0
        docked: bool = False
        mood: Mood = Mood.CALM
        bounty: int | None = None
        order: Order | None = None
        cell: Cell = Cell(0, 0)
        dial: Dial = rc.field(default_factory=Dial, codec=DIAL)
        large: bytes = b""
        chart: bytes = bytes(1500)
        ledger: bytes = rc.field(default=bytes(1500), delivery="reliable")
        tiles: NDArray[np.uint16] = rc.field(default_factory=no_tiles, shape=(24, 24))
        target: "Ship | Gun | None" = None
        escorts: "list[Ship | Gun | None]" = rc.field(default_factory=list)
        hold: dict[str, list[int]] = rc.field(default_factory=dict)
        slow: int = rc.field(default=0, rate=4)
        sure: int = rc.field(default=0, delivery="reliable")
        born: int = rc.field(default=0, delivery="once")
        team: int = 0
        secret: int = rc.field(default=0, visible=rc.OWNER)
        plans: list[int] = rc.field(default_factory=list, visible=rc.OWNER)
        password: int = rc.field(default=0, visible=is_ally)
        face: str = rc.field(default="", per_viewer=disguise)
        throttle: int = rc.field(default=0, authority=rc.OWNER)
        plan: Plan | None = None
        goal: "Ship | Gun | rc.Vec2 | str | None" = None
        dossier: int = rc.field(default=0, visible=rc.HOST)
        stance: types.Stance = types.Stance.HOLD
        deed: types.Deed = 0
        deeds: list[types.Deed] = rc.field(default_factory=list)
        if not newer:
            gold: int = 0
        if newer:
            coins: int = rc.field(default=0, was="gold")
            paint: int = 0
            motto: str = rc.field(default="", rate=2)

            @rc.call
            def abandon(self) -> None:
                """Nobody calls it, but it changes the numbers of the calls after it."""

        @rc.call(to=rc.OWNER, by=rc.EVERYONE)
        def ask_owner(self, n: int) -> int:
            return answer(self, n)

        @rc.call(delivery="unordered")
        def steer(self, n: int) -> None:
            answer(self, n)

        @rc.call(to=rc.EVERYONE, by=rc.OWNER, delivery="unreliable")
        def flash(self, n: int) -> None:
            answer(self, n)

    class Scout(Ship, priority=3, orphans="host"):
        """Seen by a rule, which is asked again when `cloak` changes."""

        cloak: int = 0

    class Rock(Stamped, position=("x", "y"), rate=10):
        """Made and moved in bulk, and seen by a rule that is asked at a rate."""

        x: float = rc.field(default=0.0, precision=0.01)
        y: float = rc.field(default=0.0, precision=0.01)

    class Tower(Stamped, position="pos", keep=True, orphans="stay"):
        pos: rc.Vec3 = rc.Vec3(0, 0, 0)
        tiles: NDArray[np.uint16] = rc.field(default_factory=no_tiles, shape=(24, 24))
        log: list[int] = rc.field(default_factory=list)
        target: "Ship | Gun | None" = None
        secret: int = rc.field(default=0, visible=rc.OWNER)

    class Gun(Stamped, position="pos", authority=rc.OWNER, claimable=True, orphans="host"):
        pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
        large: bytes = b""
        chart: bytes = bytes(1500)
        ledger: bytes = rc.field(default=bytes(1500), delivery="reliable")
        tiles: NDArray[np.uint16] = rc.field(default_factory=no_tiles, shape=(24, 24))
        log: list[int] = rc.field(default_factory=list)
        hold: dict[str, list[int]] = rc.field(default_factory=dict)
        target: "Ship | Gun | None" = None
        escorts: "list[Ship | Gun | None]" = rc.field(default_factory=list)
        slow: int = rc.field(default=0, rate=4)
        stance: types.Stance = types.Stance.HOLD
        deed: types.Deed = 0
        charge: float = 0.0
        shots: list[float] = rc.field(default_factory=list)
        health: int = rc.field(default=100, min=0, max=100, authority=rc.HOST)

        def trigger(self, how):
            if (machine := self.net.node.machine).hosting:
                machine.game.promises.tell("triggered", self, how)

        @rc.call(to=rc.HOST, by=rc.EVERYONE)
        def inspect(self) -> None:
            self.trigger("call")

        def on_spawn(self, reason):
            self.trigger("on_spawn")

        def on_change(self, old):
            self.trigger("on_change")

        def on_despawn(self, reason):
            self.trigger("on_despawn")

    class Bullet(Stamped, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
        dud: bool = False  # the server refuses these
        log: list[int] = rc.field(default_factory=list)
        target: "Ship | Gun | None" = None
        health: int = rc.field(default=100, min=0, max=100, authority=rc.HOST)

    class Mine(Bullet, position="pos", orphans="stay", keep=True):
        pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
        freight: list[int] = rc.field(default_factory=list)  # is never changed

    class Diary(Stamped, authority=rc.OWNER, visible=rc.OWNER, orphans="stay"):
        tags: set[str] = rc.field(default_factory=set)

    class Door(Stamped):
        """A level object."""

        log: list[int] = rc.field(default_factory=list)

    class Puppet(Stamped):
        """Mirrors a plain object, and comes from a pool on clients."""

        height: int = 0

    class Beacon(rc.Replica, always_visible=True):
        """A world has one pair, which is replaced within a tick."""

        pair: int = 0
        twin: "Beacon | None" = None

    class Loot(Stamped, position="pos", keep=True):
        """Lies about, or is in one of the fields that contain."""

        pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
        lying: bool = rc.field(default=False, delivery="reliable")
        pocket: "Loot | None" = rc.field(default=None, contains=True)

    class Locker(Stamped, position="pos"):
        pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
        team: int = 0
        shelf: "list[Loot | None]" = rc.field(default_factory=list, contains=True)
        safe: "set[Loot]" = rc.field(default_factory=set, contains=True, visible=rc.OWNER)
        drawers: "dict[int, Loot | None]" = rc.field(
            default_factory=dict, contains=True, visible=is_ally
        )

    class Satchel(Stamped, authority=rc.OWNER):
        left: "list[Loot | None]" = rc.field(default_factory=list, contains=True)
        right: "list[Loot | None]" = rc.field(default_factory=list, contains=True, visible=rc.OWNER)

    class Shield(rc.Component):
        stamp: int = 0
        echo: str = "0"
        log: list[int] = rc.field(default_factory=list)

    class Scope(Shield, authority=rc.OWNER):
        pass

    class Cache(rc.Component, visible=rc.OWNER):
        stamp: int = 0
        echo: str = "0"

    class Comet(Stamped):
        pass

    class Spark(Stamped):
        """Short-lived, and too many for a narrow line."""

        ballast: bytes = b""
        barrage: int = 0

    class Keys(rc.Input):
        n: int = 0
        push: float = rc.field(default=0.0, min=-1, max=1, precision=0.1)
        fire: bool = False
        if newer:
            horn: bool = False

    class Racer(Stamped, position="pos", orphans="stay"):
        pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01, smooth=True, predicted=True)
        bearing: float = rc.field(default=0.0, wrap=360, precision=1, smooth=True, predicted=True)
        fuel: int = rc.field(default=9, min=0, max=9, visible=rc.OWNER, predicted=True)

        @rc.predict
        def drive(self, keys: Keys, dt: float) -> None:
            machine = self.net.node.machine
            machine.game.promises.tell("saw", machine, Stepped(self, keys))
            self.bearing += 200 * keys.push * dt
            self.pos += (40 * keys.push * dt, math.sin(self.bearing) * keys.push)
            if keys.fire and self.fuel:
                self.fuel -= 1
                owner = self.net.owner if self.fuel % 2 else None
                self.net.node.spawn(Flare(pos=self.pos, n=keys.n), owner)

    class Kart(Racer, rate=5, keep=True):
        @rc.predict(share=True)
        def drive(self, keys: Keys, dt: float) -> None:
            super().drive(keys, dt)

    class Flare(Stamped, position="pos"):
        pos: rc.Vec2 = rc.field(precision=0.01, smooth=True, predicted=True)
        n: int  # of the input that lit it

        @rc.predict
        def rise(self, keys: Keys, dt: float) -> None:
            self.pos += (0, 10 * dt)

    class Buoy(Stamped):
        phase: float = rc.field(default=0.0, precision=0.01, smooth=True)
        berth: float = rc.field(default=0.0, precision=0.01, smooth=True)  # only ever teleports
        moves: int = 0  # how often it has
        pairs: int = rc.field(default=0, delivery="reliable")  # half of that

    class Letter(rc.Message):
        n: int
        about: "Ship | Gun | None" = None
        padding: bytes = b""
        if newer:
            postscript: str = ""

    class Parcel(Letter, delivery="unordered"):
        pass

    class Rumour(Letter, delivery="unreliable"):
        pass

    class Reading(rc.Message):
        value: float

    class Decree(rc.Message, by=rc.HOST):
        pass

    class Epitaph(rc.Message):
        of: int

    replicas = [Ship, Scout, Rock, Tower, Gun, Bullet, Mine, Diary, Door, Puppet, Beacon]
    classes = [*replicas, Shield, Scope, Cache, Letter, Parcel, Rumour, Decree, Epitaph]
    classes += [Keys, Racer, Kart, Flare, Buoy, Reading, Spark, Loot, Locker, Satchel]
    classes += [Comet] if newer else []
    named = {cls.__name__: cls for cls in classes}
    return SimpleNamespace(schema=rc.Schema("simulation", classes), **named, **vars(types))


BUILDS = [build(newer=False), build(newer=True)]


def kind(obj):
    """A class's name, which is the same in both builds."""
    return type(obj).__name__


CONTAINING = {
    "Loot": ("pocket",),
    "Locker": ("shelf", "safe", "drawers"),
    "Satchel": ("left", "right"),
}


def contents(container, name):
    """What a field holds, in an order that does not depend on the hash seed."""
    value = getattr(container, name)
    items = value.values() if name == "drawers" else [value] if name == "pocket" else value
    return sorted((item for item in items if item and item.net.alive), key=lambda it: it.net.id)


def places_of(item):
    """The container and field that an item is in, if any. `OnePlace` checks `net.container`."""
    container = item.net.container
    names = CONTAINING[kind(container)] if container else ()
    return [(container, name) for name in names if item in contents(container, name)]


def everything(world):
    return [*world.all(rc.Replica), *world.all(rc.Component)]
