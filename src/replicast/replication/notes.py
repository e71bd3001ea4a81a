"""Defines the notes: all that nodes send each other apart from the rows of objects.

A note is encoded as its index in `NOTES`, then its fields, so new notes must go at the end of that
list. The notes in a frame are applied after its steps, except those in `EARLY`, which the steps
depend on. In every note, `target` is an object's id.
"""

from __future__ import annotations

from typing import Annotated, Final, NamedTuple

from replicast.kernel.bits import MOST_TICKS
from replicast.objects.fields import field
from replicast.schema.records import TaggedUnion

Tick = Annotated[int, field(max=MOST_TICKS)]

# In both directions


class Post(NamedTuple):
    """Carries one of the game's messages: the number of its class, and its packed fields."""

    message: int
    fields: bytes


class Invoke(NamedTuple):
    """Calls a remote method on an object. Only the host fills in `caller`, a player's id."""

    target: int
    call: int
    question: int  # 0 if no answer is wanted
    caller: int
    arguments: bytes


class Answer(NamedTuple):
    """Carries the result or the error of the request that had the same `question` number."""

    question: int
    error: str | None
    result: bytes


class LargeValue(NamedTuple):
    """Carries one field's value as of `tick`, when it is too large for a state packet."""

    target: int
    table: int
    field: int
    tick: Tick
    epoch: int
    data: bytes


class Barrier(NamedTuple):
    """Lets a mesh peer wait until the host has dealt with some objects.

    The peer sends it with their ids. The host echoes `number` once it has sent those of the objects
    that it is going to send.
    """

    number: int
    targets: tuple[int, ...]


# From the host


class Arrived(NamedTuple):
    """Tells a client about a player who is in the game, which may be its own."""

    player: int
    name: str


class Departed(NamedTuple):
    """Tells a client that a player has left. `cause` is the value of a `Cause`."""

    player: int
    cause: str


class Whereabouts(NamedTuple):
    """Tells a client which players are in its world, and which are in another.

    A player who has just arrived counts as being in the client's world, unless this note says
    otherwise.
    """

    here: tuple[int, ...]
    elsewhere: tuple[int, ...]


class TookOver(NamedTuple):
    """Tells a client the last id that an earlier client of the same player used for a spawn."""

    last_made: int


class Relocated(NamedTuple):
    """Tells a client that its player is now in another world. The client sends one back."""

    world: str


class Download(NamedTuple):
    """Marks a frame that holds the viewer's whole view. Aliases start again from this frame."""

    destroyed: tuple[str, ...]  # the keys of the level objects that have been destroyed


class Retained(NamedTuple):
    """Names the objects that the viewer keeps as they are, through the `Download` that follows."""

    tables: tuple[int, ...]  # the tables whose rows they keep; any other row of theirs is dropped
    ids: bytes


class Crossed(NamedTuple):
    """Tells a client that its player has moved to another zone. Both sides start a new view."""

    world: str
    players: tuple[tuple[int, str], ...]  # the id and name of each player to tell the client of
    carried: tuple[int, ...]  # the objects that moved too; each one's epoch has risen by one
    intact: bool  # whether the session moved too, so the client's writes and spawns remain valid


class Farewell(NamedTuple):
    """Carries the message that the game attached to a despawn in the same frame."""

    target: int
    post: Post


class Denied(NamedTuple):
    """Tells a client that the host refused its spawn or despawn, which it must undo."""

    target: int
    reason: str


class Forgotten(NamedTuple):
    """Tells a client that an object it kept out of view, or has just spawned, is destroyed."""

    target: int


class Unseen(NamedTuple):
    """Tells a client that an object which it has just spawned now has another owner.

    The object is out of the client's view, unless the same frame sends it.
    """

    target: int


class KeyDestroyed(NamedTuple):
    """Tells a client that the level object with this key has been destroyed."""

    key: str


class KeyUnknown(NamedTuple):
    """Answers `Placed` when the host has no level object with this key."""

    key: str


class Audit(NamedTuple):
    """Carries a checksum for each field of one row. None means that the field is not checked."""

    target: int
    table: int
    checksums: tuple[int | None, ...]


class Correction(NamedTuple):
    """Reports a player's last applied input, and the exact state of their predicted objects."""

    tick: Tick
    frames: int  # how many frames were sent before this tick
    applied: int
    states: tuple[tuple[int, int, bytes], ...]  # an id, the tick of its last teleport, its values


class Command(NamedTuple):
    """Tells a viewer which input an object's owner gives from `tick` on, or None for no input."""

    target: int
    tick: Tick
    input: Post | None


# To the host


class Inputs(NamedTuple):
    """Carries a player's recent inputs that the host has not applied yet, newest first."""

    newest: int
    commands: bytes


class Viewing(NamedTuple):
    """Gives the time that the player's screen showed when the following notes were sent."""

    subtick: int  # in sixteenths of a tick


class Loaded(NamedTuple):
    """Tells the host that the client has loaded a world, so its download may begin."""

    world: str


class Placed(NamedTuple):
    """Tells the host that the client has placed a level object since its download."""

    key: str


class Despawn(NamedTuple):
    """Asks the host to despawn an object, with an optional message for its viewers."""

    target: int
    post: Post | None


class Give(NamedTuple):
    """Asks the host to give an object to another player, or to nobody if `player` is 0."""

    target: int
    player: int


class Claim(NamedTuple):
    """Asks the host for ownership of an object. The `Answer` says whether it was granted."""

    target: int
    question: int


class Refresh(NamedTuple):
    """Asks for an object, or the whole world, to be sent again in full."""

    target: int  # 0 for the whole world


class Join(NamedTuple):
    """Asks a zone to move the player to the named zone. An `Answer` gives the outcome."""

    zone: str
    question: int


# Between zones


class Envelope(NamedTuple):
    """Carries a message of `cluster/zone/peering/protocol.py` from one zone to another."""

    contents: bytes


NOTES: Final = (
    *(Post, Invoke, Answer, LargeValue, Arrived, Departed, Relocated, Download, Farewell, Denied),
    *(Forgotten, KeyDestroyed, KeyUnknown, Audit, Loaded, Placed, Despawn, Give, Claim, Refresh),
    *(Unseen, Correction, Command, Inputs, Viewing, Barrier, Crossed, Join, Envelope),
    *(Whereabouts, TookOver, Retained),
)
EARLY: Final = (Arrived, Relocated, Download, Denied, Crossed, Whereabouts, TookOver, Retained)

_UNION: Final = TaggedUnion(*NOTES, shift=1)
pack_note: Final = _UNION.pack
unpack_note: Final = _UNION.unpack
type_of: Final = _UNION.type_of
