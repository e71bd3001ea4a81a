"""A game with every type and delivery, and the socket that joins the stranger to its server."""

import enum
from dataclasses import dataclass
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from wire.stranger import Stranger

import replicast as rc
from replicast.lockstep import Fixed

ADDRESS = "server", 7777


class Team(enum.Enum):
    RED = "r"
    GREEN = "g"
    BLUE = "b"


class Lonely(enum.Enum):
    ONE = 1


class Lights(enum.Flag):
    PORT = 1
    STERN = 64


@dataclass(frozen=True)
class Stop:
    name: str
    day: int | None


@dataclass(frozen=True)
class Leg:
    to: Stop | Team | int
    then: "tuple[Leg, ...]" = ()


class Steer(rc.Input):
    push: float = rc.field(default=0.0, min=-1, max=1, precision=0.25)


class Ship(rc.Replica):
    name: str = ""
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01, smooth=True)
    heading: float = rc.field(default=0.0, wrap=360, precision=0.7)
    depth: float = rc.field(default=0.0, min=-5.5, max=20, precision=0.3)
    turn: rc.Quat = rc.Quat()
    exact: float = 0.0
    health: int = rc.field(default=100, min=-10, max=100)
    score: int = 0
    team: Team = Team.RED
    docked: bool = False
    worth: Fixed = Fixed(0)
    lights: Lights = Lights.PORT
    mood: Literal["calm", "a; (storm)", 3] = "calm"
    target: "Ship | None" = None
    route: tuple[Stop, ...] = ()
    voyage: Leg | None = None
    chart: bytes = b""
    slow: int = rc.field(default=0, wrap=7, rate=5)
    level: int = rc.field(default=0, delivery="reliable")
    born: tuple[int, str] = rc.field(default=(0, ""), delivery="once")
    ammo: int = rc.field(default=30, visible=rc.OWNER)
    rumour: str = rc.field(default="", visible=lambda ship, player: ship.docked)
    decks: list[list[int]] = rc.field(default_factory=lambda: [[]], max_length=500)
    hold: dict[str, list[Lonely]] = rc.field(default_factory=dict)
    tags: set[int] = rc.field(default_factory=set)

    @rc.call(by=rc.EVERYONE)
    def hail(self, words: str, times: int) -> str:
        return words * times


class Flag(rc.Component):
    colour: str = ""


class Kite(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True, claimable=True):
    height: float = rc.field(default=0.0, precision=0.5)
    text: str = ""


class Raft(rc.Replica):
    x: float = rc.field(default=0.0, precision=1, predicted=True)

    @rc.predict
    def move(self, input: Steer, dt: float) -> None:
        self.x += input.push


class Reef(rc.Replica):
    depths: NDArray[np.int16] = rc.field(shape=(40, 40))


class Log(rc.Replica):
    entries: bytes = b""
    fair_copy: str = rc.field(default="", delivery="reliable")


class Chat(rc.Message):
    text: str
    about: Ship | None = None


class Bulk(rc.Message, delivery="unordered"):
    data: bytes


class Ping(rc.Message, delivery="unreliable"):
    number: int


SCHEMA = rc.Schema("harbour", [Ship, Flag, Kite, Raft, Reef, Log, Steer, Chat, Bulk, Ping])
NOTHING = {"game": "harbour", "classes": {}}


class Socket:
    """Has the simulated network update a stranger, as it does a node."""

    def __init__(self, net, stranger):
        self.net, self.stranger = net, stranger
        self.socket = net.open(ADDRESS)
        self.address = "{}:{}".format(*self.socket.address)
        net.attach(self)

    def update(self):
        for datagram, _ in self.socket.receive():
            assert len(datagram) <= 1184
            self.stranger.receive(datagram, self.net.now)
        self.send(self.stranger.datagrams(self.net.now))

    def send(self, datagrams):
        for datagram in datagrams:
            self.socket.send(datagram, ADDRESS)


def dial(net, description, **options):
    return Socket(net, Stranger(description, Random(net.entropy(8)), **options))


def describe(net):
    """The server's description, learnt from the server."""
    socket = dial(net, NOTHING, loading=True)
    net.run_until(lambda: socket.stranger.connection)
    socket.send(socket.stranger.close("that was all"))
    net.detach(socket)
    return socket.stranger.theirs


def plain(value):
    """A value in the stranger's terms."""
    match value:
        case Lights():
            return value.value
        case enum.Enum():
            return value.name
        case rc.Replica():
            return value.net.id
        case Fixed():
            return float(value)
        case Stop():
            return value.name, value.day
        case Leg():
            return (type(value.to).__name__, plain(value.to)), plain(value.then)
        case np.ndarray():
            return tuple(value.reshape(-1).tolist())
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
        case tuple():
            return tuple(plain(item) for item in value)
        case set():
            return set(value)
    return value
