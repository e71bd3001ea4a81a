"""Everything that travels beside objects' rows. A note is its place in `NOTES`, then its fields.

Notes in a frame are applied after its steps, except the `EARLY` ones, which the steps depend on.
A list of notes only ever grows at its end.
"""

from __future__ import annotations

from typing import Annotated, Final, NamedTuple

from replicast.kernel.bits import MOST_TICKS
from replicast.objects.fields import field
from replicast.schema.records import TaggedUnion

Tick = Annotated[int, field(max=MOST_TICKS)]

# In both directions


class Post(NamedTuple):
    message: int
    fields: bytes


class Invoke(NamedTuple):
    target: int
    call: int
    question: int  # 0 if no answer is wanted
    caller: int
    arguments: bytes


class Answer(NamedTuple):
    question: int
    error: str | None
    result: bytes


class LargeValue(NamedTuple):
    target: int
    table: int
    field: int
    tick: Tick
    epoch: int
    data: bytes


class Barrier(NamedTuple):
    """A peer asks, and the host echoes it once it has sent those of the objects that it will."""

    number: int
    targets: tuple[int, ...]


# From the host


class Arrived(NamedTuple):
    player: int
    name: str


class Departed(NamedTuple):
    player: int
    cause: str


class Whereabouts(NamedTuple):
    """Which players are in the viewer's world. One who has just arrived is, until this says not."""

    here: tuple[int, ...]
    elsewhere: tuple[int, ...]


class TookOver(NamedTuple):
    """An earlier client of the same player has used the ids up to this one for its spawns."""

    last_made: int


class Relocated(NamedTuple):
    world: str


class Download(NamedTuple):
    """This frame holds the whole view, and aliases start again."""

    destroyed: tuple[str, ...]  # the keys of level objects


class Crossed(NamedTuple):
    """Another zone has the player from here on. Both sides' views start again."""

    world: str
    players: tuple[tuple[int, str], ...]  # all whom the client is to know
    carried: tuple[int, ...]  # the objects that came too, each with its epoch raised by one
    intact: bool  # whether the session came too, so that the client's writes and spawns stand


class Farewell(NamedTuple):
    target: int
    post: Post


class Denied(NamedTuple):
    """A client's spawn or despawn is undone."""

    target: int
    reason: str


class Forgotten(NamedTuple):
    """An object that the viewer kept out of view, or has only just made, has been destroyed."""

    target: int


class Unseen(NamedTuple):
    """An object that the viewer has just made is another's, and hidden unless this frame has it."""

    target: int


class KeyDestroyed(NamedTuple):
    key: str


class KeyUnknown(NamedTuple):
    key: str


class Audit(NamedTuple):
    target: int
    table: int
    checksums: tuple[int | None, ...]


class Correction(NamedTuple):
    """The last input applied, and exactly what it left of the player's predicted objects."""

    tick: Tick
    frames: int  # sent before this tick
    applied: int
    states: tuple[tuple[int, int, bytes], ...]  # an id, the tick of its last teleport, its values


class Command(NamedTuple):
    """What an object's owner is doing from `tick` on; None for nothing."""

    target: int
    tick: Tick
    input: Post | None


# To the host


class Inputs(NamedTuple):
    newest: int
    commands: bytes


class Viewing(NamedTuple):
    """The moment on the player's screen when they did what follows."""

    subtick: int


class Loaded(NamedTuple):
    world: str


class Placed(NamedTuple):
    key: str


class Despawn(NamedTuple):
    target: int
    post: Post | None


class Give(NamedTuple):
    target: int
    player: int


class Claim(NamedTuple):
    target: int
    question: int


class Refresh(NamedTuple):
    target: int  # 0 for the world


class Join(NamedTuple):
    zone: str
    question: int


# Between zones


class Envelope(NamedTuple):
    contents: bytes


NOTES: Final = (
    *(Post, Invoke, Answer, LargeValue, Arrived, Departed, Relocated, Download, Farewell, Denied),
    *(Forgotten, KeyDestroyed, KeyUnknown, Audit, Loaded, Placed, Despawn, Give, Claim, Refresh),
    *(Unseen, Correction, Command, Inputs, Viewing, Barrier, Crossed, Join, Envelope),
    *(Whereabouts, TookOver),
)
EARLY: Final = (Arrived, Relocated, Download, Denied, Crossed, Whereabouts, TookOver)

_FAMILY: Final = TaggedUnion(*NOTES, shift=1)
pack_note: Final = _FAMILY.pack
unpack_note: Final = _FAMILY.unpack
type_of: Final = _FAMILY.type_of
