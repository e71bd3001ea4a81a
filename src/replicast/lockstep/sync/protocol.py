"""The notes that the peers of a match send to each other.

    note    its kind:1, the start of the match's id:4, its fields

An `InputPacket` is sent unreliably, and all other notes reliably.
"""

from __future__ import annotations

import enum
from typing import Annotated, Final, NamedTuple, get_args

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import (
    HORIZON,
    MOST_SLOTS,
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
    """How far a peer has come in joining, playing or leaving a match."""

    WAITING = 1  # for a match to start, or for its snapshot
    WATCHING = 2
    APPLYING = 3  # has caught up, and wants a slot
    PLAYING = 4
    GONE = 5


UNDER_WAY: Final = (MatchPhase.WATCHING, MatchPhase.APPLYING, MatchPhase.PLAYING)


class PeerStatus(NamedTuple):
    """A peer's identity and phase, which it sends to every member whenever they change."""

    generation: Count
    fingerprint: Token
    key: Token
    proof: Token  # a signature that proves that the sender holds the key
    spectator: bool
    phase: MatchPhase
    match: Token
    commitment: Token  # a hash of the id of the match that the sender would start


class InputRun(NamedTuple):
    """Consecutive input records of one slot, ending with the last one that the signature covers."""

    slot: Count
    first: Count
    chain: Token | None  # the hash of all earlier records, or None if the receiver has them
    records: Annotated[tuple[RecordBytes, ...], field(max_length=4 * HORIZON)]
    signature: Token


Runs = Annotated[tuple[InputRun, ...], field(max_length=2 * MOST_SLOTS)]


class InputPacket(NamedTuple):
    """The inputs, acknowledgement and timing that each player sends to each other player."""

    stamp: Stamp
    echo: Stamp | None  # the receiver's last stamp, plus the time for which it was held
    position: Count  # the sender's game time, in milliseconds
    confirmed: Count
    ack: Count  # the first of the receiver's turns that the sender lacks
    run: InputRun | None  # the sender's unacknowledged records


class Flush(NamedTuple):
    """Says that the sender accepts no more input from these slots, and relays the records that it
    has from them.
    """

    slots: Annotated[frozenset[Count], field(max_length=2 * MOST_SLOTS)]
    runs: Runs


class TurnsRequest(NamedTuple):
    """Asks a player for the turns from this one on or, with None, for a `JoinSnapshot` first."""

    turn: Count | None
    afresh: bool  # restart at `turn`, instead of continuing after what was sent


class Turns(NamedTuple):
    """Consecutive confirmed turns, which a player sends to a spectator."""

    first: Count
    turns: tuple[Turn, ...]


class DesyncLog(NamedTuple):
    """Says that the sender has stopped before turn `halt`, and gives its checksums and the signed
    records that it holds.
    """

    halt: Count
    first: Count
    checksums: Annotated[tuple[TurnChecksum, ...], field(max_length=4 * HORIZON)]
    runs: Runs


class StateRequest(NamedTuple):
    """Asks a player for its state after a turn, to explain a desync."""

    turn: Count


class StateDump(NamedTuple):
    """The answer to a `StateRequest`, in pieces. There are none if the state is no longer kept."""

    turn: Count
    state: tuple[bytes, ...]


Note = (
    PeerStatus
    | InputPacket
    | InputRun
    | Flush
    | TurnsRequest
    | JoinSnapshot
    | Turns
    | DesyncLog
    | StateRequest
    | StateDump
)
KINDS: Final = get_args(Note)  # A note's kind is its index here, so never reorder the union.
TAG: Final = 4


def tag_of(match: bytes) -> bytes:
    """Return the prefix of a match's id that each note carries."""
    return match[:TAG].ljust(TAG, b"\0")


def pack_note(match: bytes, note: Note) -> bytes:
    """Encode a note for the match with this id."""
    return bytes([KINDS.index(type(note))]) + tag_of(match) + pack(note)


def unpack_note(data: bytes) -> tuple[bytes, Note]:
    """Decode a note, and return its match tag and the note. Raises `Malformed`."""
    if len(data) <= TAG or data[0] >= len(KINDS):
        raise Malformed("a note of no known kind")
    kind: type[Note] = KINDS[data[0]]
    return data[1 : 1 + TAG], unpack(kind, data[1 + TAG :])
