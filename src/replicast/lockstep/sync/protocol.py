"""What the peers of a match say to each other.

    note    its kind:1, the start of the match's id:4, its fields

A `InputPacket` is unreliable, and the others are reliable.
"""

from __future__ import annotations

import enum
from typing import Annotated, Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import (
    HORIZON,
    MOST_SEATS,
    Count,
    JoinSnapshot,
    Token,
    Turn,
    TurnChecksum,
)
from replicast.objects.fields import field
from replicast.schema.records import pack, unpack

RECORD_BYTES: Final = 1 << 17
STAMPS: Final = 1 << 16  # milliseconds, after which a stamp wraps
Stamp = Annotated[int, field(min=0, max=STAMPS - 1)]
RecordBytes = Annotated[bytes, field(max_length=RECORD_BYTES)]


class MatchPhase(enum.Enum):
    WAITING = 1  # for a match to start, or for its snapshot
    WATCHING = 2
    APPLYING = 3  # has caught up, and wants a seat
    PLAYING = 4
    GONE = 5


UNDER_WAY: Final = (MatchPhase.WATCHING, MatchPhase.APPLYING, MatchPhase.PLAYING)


class PeerStatus(NamedTuple):
    """To everyone, whenever any of it changes."""

    edition: Count
    fingerprint: Token
    key: Token
    proof: Token  # that it holds the key
    spectator: bool
    stage: MatchPhase
    match: Token


class InputRun(NamedTuple):
    """Some of one seat's records, up to the last that it had signed."""

    seat: Count
    first: Count
    chain: Token  # the hash of all that came before
    records: Annotated[tuple[RecordBytes, ...], field(max_length=4 * HORIZON)]
    signature: Token


Runs = Annotated[tuple[InputRun, ...], field(max_length=2 * MOST_SEATS)]


class InputPacket(NamedTuple):
    """From each player to each other, every step."""

    stamp: Stamp
    echo: Stamp | None  # the receiver's last stamp, plus the time for which it was held
    position: Count  # milliseconds of the game
    confirmed: Count
    ack: Count  # the first of the receiver's turns that the sender lacks
    run: InputRun | None  # all that is unacknowledged


class Flush(NamedTuple):
    """The sender no longer hears these seats, and this is all that it has of them."""

    seats: Annotated[frozenset[Count], field(max_length=2 * MOST_SEATS)]
    runs: Runs


class Follow(NamedTuple):
    """Asks a player for the turns from this one on, or with None for a `JoinSnapshot` first."""

    turn: Count | None
    afresh: bool  # rather than going on from what has been sent


class Turns(NamedTuple):
    first: Count
    turns: tuple[Turn, ...]


class DesyncLog(NamedTuple):
    """The sender has stopped before `halt`. This is what it found, and was sent, until then."""

    halt: Count
    first: Count
    claims: Annotated[tuple[TurnChecksum, ...], field(max_length=4 * HORIZON)]
    runs: Runs


class StateRequest(NamedTuple):
    turn: Count


class StateDump(NamedTuple):
    """The state after a turn, in pieces; none if it is no longer kept."""

    turn: Count
    state: tuple[bytes, ...]


Note = (
    PeerStatus
    | InputPacket
    | InputRun
    | Flush
    | Follow
    | JoinSnapshot
    | Turns
    | DesyncLog
    | StateRequest
    | StateDump
)
KINDS: Final = (
    PeerStatus,
    InputPacket,
    InputRun,
    Flush,
    Follow,
    JoinSnapshot,
    Turns,
    DesyncLog,
    StateRequest,
    StateDump,
)
TAG: Final = 4


def tag_of(match: bytes) -> bytes:
    return match[:TAG].ljust(TAG, b"\0")


def pack_note(match: bytes, note: Note) -> bytes:
    return bytes([KINDS.index(type(note))]) + tag_of(match) + pack(note)


def unpack_note(data: bytes) -> tuple[bytes, Note]:
    if len(data) <= TAG or data[0] >= len(KINDS):
        raise Malformed("a note of no known kind")
    kind: type[Note] = KINDS[data[0]]
    return data[1 : 1 + TAG], unpack(kind, data[1 + TAG :])
