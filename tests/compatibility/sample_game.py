"""The game that the samples were made with: every type and every option. It must not change."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple

import replicast as rc
from replicast.cluster import Atlas, Tiles
from replicast.lockstep import Fixed


class Era(enum.Enum):
    STONE = "stone"
    IRON = "iron"


class Care(enum.Flag):
    DRY = 1
    DARK = 4


class Loan(NamedTuple):
    lender: str
    days: int


@dataclass(frozen=True)
class Size:
    width: float
    height: float


@dataclass(frozen=True)
class Seal:
    number: int
    motto: str


def write_seal(out, seal):
    out.write_int(seal.number)
    out.write_str(seal.motto)


SEAL = rc.Codec(
    Seal, write=write_seal, read=lambda it: Seal(it.read_int(), it.read_str()), immutable=True
)


class Exhibit(rc.Replica, position="pos", orphans="stay"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(5, 5), precision=0.25)
    lamp: rc.Vec3 = rc.field(default=rc.Vec3(), smooth=True)
    pose: rc.Quat = rc.field(default=rc.Quat(), precision=0.125, rate=10)
    turn: float = rc.field(default=0.0, wrap=360, precision=0.5)
    weight: float = 0.0
    year: int = 0
    shelf: int = rc.field(default=0, min=-3, max=12, delivery="reliable")
    price: Fixed = Fixed(0)
    shown: bool = False
    era: Era = Era.STONE
    care: Care = Care.DRY
    grade: Literal["a", "b", 3] = "a"
    title: str = rc.field(default="", max_length=40)
    scan: bytes = b""
    secret: str = rc.field(default="", visible=rc.OWNER)
    loan: Loan | None = None
    size: Size = Size(0, 0)
    seal: Seal = rc.field(default=Seal(0, ""), codec=SEAL)
    span: tuple[int, str] = (0, "")
    dates: tuple[int, ...] = ()
    notes: list[str] = rc.field(default_factory=list)
    tags: set[str] = rc.field(default_factory=set)
    rooms: frozenset[int] = frozenset()
    visits: dict[str, list[int]] = rc.field(default_factory=dict)
    beside: "Exhibit | None" = None
    rung: int = rc.local(default=0)

    @rc.call(to=rc.EVERYONE)
    def ring(self, times: int) -> None:
        self.rung += times


class Label(rc.Component):
    text: str = ""


class Door(rc.Replica, position=("x", "y"), always_visible=True, keep=True, rate=5, priority=2):
    x: float = 1.0
    y: float = 2.0
    locks: int = rc.field(default=0, delivery="once")


class Sketch(
    rc.Replica,
    authority=rc.OWNER,
    visible=rc.OWNER,
    orphans="host",
    owner_spawn=True,
    owner_despawn=True,
    claimable=True,
):
    strokes: int = 0


class Notice(rc.Message, by=rc.HOST, delivery="unordered"):
    text: str


class Restore(rc.Message):
    exhibit: Exhibit | None


class Walk(rc.Input):
    pace: int = rc.field(default=0, min=0, max=3)


SCHEMA = rc.Schema("museum", [Exhibit, Label, Door, Sketch, Notice, Restore, Walk])
ATLAS = Atlas(
    SCHEMA,
    lambda zone: zone.place(Door(), f"door of {zone.name}"),
    tiles=Tiles(1, 1, size=100, border=10, origin=(-1, -2), plane="xz"),
    zones=["the vault"],
    lease=0.5,
)

# Each is a whole number of its field's steps, so that it comes back exactly.
FOUND = {
    "pos": rc.Vec2(7.25, -0.5),
    "lamp": rc.Vec3(0.1, -2e30, 3),
    "pose": rc.Quat(0.5, 0.5, -0.5, 0.5),
    "turn": 359.5,
    "weight": 1 / 3,
    "year": -(2**63),
    "shelf": -3,
    "price": Fixed("12.75"),
    "shown": True,
    "era": Era.IRON,
    "care": Care.DRY | Care.DARK,
    "grade": 3,
    "title": "Ωμέγα 🏺",
    "scan": bytes(range(256)) * 5,
    "secret": "a copy",
    "loan": Loan("Åsa", 90),
    "size": Size(0.5, 1e-9),
    "seal": Seal(-77, "ars longa"),
    "span": (1066, "about"),
    "dates": (3, -1, 2**40),
    "notes": ["chipped", ""],
    "tags": {"clay", "red"},
    "rooms": frozenset({1, 9}),
    "visits": {"june": [4, 5], "may": []},
}
RESTORED = FOUND | {
    "pos": rc.Vec2(7.5, -0.5),
    "turn": 1.0,
    "year": 2**63 - 1,
    "shelf": 12,
    "title": "Omega",
    "loan": None,
    "notes": ["mended", "", "cleaned"],
    "tags": {"clay", "whole"},
    "visits": {"june": [4, 5, 6]},
}


def restore(exhibit):
    """From `FOUND` to `RESTORED`, by small steps and by edits."""
    exhibit.pos += (0.25, 0)
    exhibit.turn += 1.5
    exhibit.year, exhibit.shelf, exhibit.title, exhibit.loan = 2**63 - 1, 12, "Omega", None
    exhibit.notes[0] = "mended"
    exhibit.notes.append("cleaned")
    exhibit.tags ^= {"red", "whole"}
    exhibit.visits["june"].append(6)
    del exhibit.visits["may"]


def values_of(exhibit):
    return {name: getattr(exhibit, name) for name in FOUND}


def rules(game):
    """For lockstep."""

    @game.on(rc.Joined)
    def welcome(event):
        exhibit = game.spawn(Exhibit(**FOUND), owner=event.player)
        exhibit.beside = game.world.all(Exhibit)[0]
        exhibit.net.add(Label(text=f"{event.player.name} {game.random.randrange(1000)}"))

    game.on(Restore)(lambda command: restore(command.exhibit))
    game.on(Walk)(lambda walk: walk.pace and game.spawn(Sketch(strokes=walk.pace)))
    return game
