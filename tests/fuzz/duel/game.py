"""A game with every kind of field, and the moves that its scenes are made of."""

import enum
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

import replicast as rc
from replicast.lockstep import Fixed
from replicast.system import NetworkWrapper

SERVER, CLIENT = "server:7777", "client:7777"
TICK = 1 / 30


class Team(enum.Enum):
    RED = 1
    GREEN = 2
    BLUE = 3


class Lights(enum.Flag):
    PORT = 1
    STERN = 64


class Stop(NamedTuple):
    name: str
    day: int | None


@dataclass(frozen=True)
class Leg:
    length: float
    escort: "Kite | None"


CODEC = rc.Codec(
    complex,
    write=lambda out, value: (out.write_int(int(value.real)), out.write_float(value.imag)),
    read=lambda source: complex(source.read_int() % 100, source.read_float()),
    immutable=True,
)


class Keys(rc.Input):
    push: float = rc.field(default=0.0, min=-1, max=1, precision=0.25)
    fire: bool = False


class Hold(rc.Replica, authority=rc.OWNER, claimable=True, keep=True, orphans="host"):
    exact: float = 0.0
    depth: float = rc.field(default=0.0, min=-5.5, max=20, precision=0.3)
    health: int = rc.field(default=100, min=-10, max=100)
    score: int = 0
    hour: int = rc.field(default=0, wrap=7)
    team: Team = Team.RED
    docked: bool = False
    worth: Fixed = Fixed(0)
    lights: Lights = Lights.PORT
    mood: Literal["calm", "storm", 3] = "calm"
    name: str = rc.field(default="", max_length=12)
    chart: bytes = b""
    phase: complex = rc.field(default=0j, codec=CODEC)
    route: tuple[Stop, ...] = ()
    marks: frozenset[float] = frozenset()
    leg: Leg | None = None
    target: "Kite | None" = None
    born: tuple[int, str] = rc.field(default=(0, ""), delivery="once")
    level: int = rc.field(default=0, delivery="reliable")
    decks: list[list[int]] = rc.field(default_factory=lambda: [[]], max_length=8)
    stock: dict[str, set[Team]] = rc.field(default_factory=dict, max_length=8)
    tags: set[float] = rc.field(default_factory=set, max_length=8)
    fleet: "list[Kite | None]" = rc.field(default_factory=list)
    moorings: "dict[Kite, list[int]]" = rc.field(default_factory=dict)
    rumour: str = rc.field(default="", authority=rc.HOST, visible=lambda hold, player: hold.docked)

    @rc.call(by=rc.EVERYONE)
    def hail(self, words: str, kite: "Kite | None") -> list[str]:
        return [words]

    @rc.call(to=rc.EVERYONE, by=rc.EVERYONE, delivery="unreliable")
    def creak(self, pitch: float) -> None: ...


class Kite(rc.Replica, position="pos", authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), smooth=True)
    heading: float = rc.field(default=0.0, wrap=360, precision=0.7, smooth=True)
    turn: rc.Quat = rc.field(default=rc.Quat(), min=-1, max=1, precision=0.01, smooth=True)
    price: int = rc.field(default=0, authority=rc.HOST, visible=rc.OWNER)


class Pennant(rc.Component):
    colour: str = ""


class Door(rc.Replica):
    open: bool = False


class Shot(rc.Replica):
    pos: rc.Vec3 = rc.field(precision=0.01, smooth=True, snap=50)


class Ship(rc.Replica):
    x: float = rc.field(default=0.0, precision=0.01, smooth=True, predicted=True)
    team: Team = rc.field(default=Team.RED, predicted=True)
    loaded: bool = rc.field(default=True, predicted=True)

    @rc.predict(share=True)
    def move(self, keys: Keys, dt: float) -> None:
        self.x = (self.x + keys.push) % 100
        if keys.fire and self.loaded:
            self.loaded = False
            self.net.node.spawn(Shot(pos=(self.x, 0, 0)), owner=self.net.owner)


class Chat(rc.Message):
    text: str = ""
    about: Hold | Kite | None = None


class Bulk(rc.Message, delivery="unordered"):
    data: bytes


class Ping(rc.Message, delivery="unreliable"):
    numbers: dict[int, float]


class Decree(rc.Message, by=rc.HOST): ...


REPLICAS = [Hold, Kite, Pennant, Door, Shot, Ship]
SCHEMA = rc.Schema("harbour", [*REPLICAS, Keys, Chat, Bulk, Ping, Decree])


class Machine(NetworkWrapper):
    """Its node draws the same keys and ids in every run, whoever else is on the network."""

    def __init__(self, net, name):
        super().__init__(net)
        self.entropy = Random(name).randbytes
        self._address = name, 7777

    def open(self, remote):
        return self.listen(self._address)


def start_server(net):
    server = rc.Server(SCHEMA, SERVER, grace=5, audit=0.25, network=Machine(net, "server"))
    server.add_world("cave")
    server.spawn(Hold(born=(1, "May"), target=server.spawn(Kite())))
    server.place(Door(), "gate")
    server.despawn(server.place(Door(), ("hatch", 1)))
    server.on(rc.Changed)(lambda event: None)

    @server.on(rc.Joined)
    def equip(event):
        server.spawn(Ship(), event.player)
        kite = server.spawn(Kite(), event.player)
        if event.player.name == "client":
            event.player.see_around(kite, 50)

    @server.on(Chat)
    def echo(chat):
        with server.rewind(chat.net.sender):
            server.send(chat)

    return server


def start_client(net, name="client"):
    client = rc.Client(SCHEMA, SERVER, name=name, network=Machine(net, name))
    client.place(Door(), "gate")
    client.place(Door(), ("hatch", 1))
    client.on(rc.Changed)(lambda event: None)
    return client


# Moves. `EITHER`'s are made by whichever side has the right.


def first(node, cls):
    return node.world.all(cls)[0]


def own(node, cls):
    return [obj for obj in node.world.all(cls) if obj.net.mine][-1]


def remote_player(server):
    return server.players[1]


def set_numbers(node):
    hold = first(node, Hold)
    hold.exact, hold.depth, hold.health, hold.score = node.tick / 7, 3.3, 5, -node.tick << 33
    hold.hour, hold.team, hold.worth, hold.level = node.tick, Team.BLUE, Fixed(3), node.tick
    hold.docked = not hold.docked


def set_values(node):
    hold, kite = first(node, Hold), own(node, Kite)
    hold.lights, hold.mood, hold.name, hold.chart = Lights.STERN, 3, "Ærø", b"\0\xff"
    hold.phase, hold.route, hold.marks = 2 + 1j, (Stop("Rye", 4), Stop("", None)), {0.5, 0.1}
    hold.leg, hold.target = Leg(1.5, kite), kite


def fill(node):
    hold, kite = first(node, Hold), own(node, Kite)
    hold.decks, hold.stock, hold.tags = [[1, 2], []], {"tea": {Team.RED}, "rum": set()}, {1.0, 2.5}
    hold.fleet, hold.moorings = [kite, None], {kite: [1]}


def edit(node):
    hold, kite = first(node, Hold), own(node, Kite)
    hold.decks[0][:1] = [7, 8]
    hold.decks.append([3])
    hold.stock["tea"].add(Team.BLUE)
    hold.stock["salt"] = {Team.GREEN}
    del hold.stock["rum"]
    hold.tags ^= {1.0, 4.0}
    hold.fleet.insert(1, kite)
    hold.moorings[kite].append(2)


def empty(node):
    hold = first(node, Hold)
    for collection in hold.decks, hold.stock, hold.tags, hold.fleet, hold.moorings:
        collection.clear()


def set_large(node):
    first(node, Hold).chart = bytes(1100)


def fly(node):
    kite = own(node, Kite)
    kite.pos += 3, 0.5
    kite.heading -= 100
    kite.turn = rc.Quat.from_axis_angle((0, 0, 1), node.tick)


def leap(node):
    fly(node)
    own(node, Kite).net.teleport()


def talk(node):
    node.send(Chat(text="ahoy", about=first(node, Hold)))
    node.send(Bulk(data=b"ballast"))
    node.send(Ping(numbers={1: 0.5}))


def hail(node):
    first(node, Hold).hail("who goes there", first(node, Kite))


def creak(node):
    first(node, Hold).creak(440)


def launch(node):
    node.spawn(Kite(pos=(1, 2)))


def land(node):
    node.despawn(own(node, Kite), Chat(text="down"))


def smooth(mode):
    return lambda client: setattr(client, "smoothing", mode)


EITHER = [set_numbers, set_values, fill, edit, empty, set_large, fly, leap, talk, hail, creak]
EITHER += [launch, land]
MOVES = {
    SERVER: {move.__name__: move for move in EITHER}
    | {
        "grant": lambda server: server.give(first(server, Hold), remote_player(server)),
        "confiscate": lambda server: server.give(first(server, Hold), None),
        "correct": lambda server: server.correct(first(server, Hold), score=1),
        "hide": lambda server: server.hide(first(server, Hold), remote_player(server)),
        "show": lambda server: server.show(first(server, Hold), remote_player(server)),
        "sink": lambda server: server.despawn(first(server, Hold)),
        "hoist": lambda server: first(server, Hold).net.add(Pennant(colour="red")),
        "strike": lambda server: first(server, Hold).net.remove(Pennant),
        "demolish": lambda server: server.despawn(first(server, Door)),
        "shove": lambda server: setattr(server.world.all(Ship)[-1], "x", 50),
        "forbid": lambda server: server.on(rc.SpawnRequested)(lambda request: False),
        "banish": lambda server: remote_player(server).move_to(server.worlds["cave"]),
        "ration": lambda server: setattr(remote_player(server), "budget", 2000),
        "kick": lambda server: remote_player(server).kick("enough"),
    },
    CLIENT: {move.__name__: move for move in EITHER}
    | {
        "steer": lambda client: client.set_input(Keys(push=0.5)),
        "fire": lambda client: client.set_input(Keys(push=-1, fire=True)),
        "claim": lambda client: client.claim(first(client, Hold)),
        "pass": lambda client: client.give(first(client, Hold), client.players[0]),
        "refresh": lambda client: client.refresh(first(client, Hold)),
        "download": lambda client: client.refresh(),
        "place": lambda client: client.place(Door(), "trapdoor"),
        "load": lambda client: client.loaded(),
        "join": lambda client: client.join("north"),
        "ease": smooth("ease"),
        "snap": smooth("off"),
        "close": lambda client: client.close(),
    },
}

# A capital is the server's move, and a dot is a tick.
SCENES = [
    "Talk talk . Set_numbers . . close .",
    "Set_numbers . Set_values . Set_numbers . Set_large Hoist . Strike",
    "Fill . Edit . Empty . Creak hail",
    "Grant . . . . set_numbers . set_values . set_numbers . set_large . Correct",
    "claim . . . . . fill . edit . empty Hail . . . pass creak",
    "Fly fly . Fly fly . Leap leap . Fly fly talk . ease . Fly .",
    "launch Launch . . fly . land Land . Forbid launch",
    "steer . . . fire . Shove . . talk",
    "Hoist Hide . . Show . Hide . Sink Demolish place",
    "snap refresh . download join load . Banish . . launch Kick",
    "Ration Grant . . . . set_numbers Confiscate . Set_values",
]
