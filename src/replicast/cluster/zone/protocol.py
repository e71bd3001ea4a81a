"""What zones say to each other in their sessions, beside the engine's own notes."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

from replicast.cluster.persistence.records import HandoffOut
from replicast.replication import notes
from replicast.schema.records import TaggedUnion


class GhostVisibility(NamedTuple):
    """What decides who sees a relayed object, and is never told to a client."""

    target: int
    groups: bytes
    tie: int  # the id of the first object of its tie, or 0
    priority: float
    owner: str  # their name


class BroadcastCall(NamedTuple):
    """A call for everyone who sees an object, to be passed to the receiver's players."""

    call: notes.Invoke


class ForwardedMessage(NamedTuple):
    """A message for a player of the receiver's."""

    player: int
    post: notes.Post
    hops: int


class HandoffRequest(NamedTuple):
    """Whether the receiver has room. It commits to nothing."""

    number: int
    players: int
    joiner: tuple[str, str, str] | None  # the name, token and address of one who asks to join


class Deciding(NamedTuple):
    """The sender's game has deferred its `JoinRequested`. A `HandoffResponse` follows."""

    number: int


class HandoffResponse(NamedTuple):
    number: int
    refusal: str | None


class HandoffAck(NamedTuple):
    """The receiver's departures up to this number are in the sender's log."""

    number: int


ENVELOPES: Final = TaggedUnion(
    GhostVisibility,
    BroadcastCall,
    ForwardedMessage,
    HandoffRequest,
    HandoffResponse,
    HandoffOut,
    HandoffAck,
    Deciding,
)


def enveloped(contents: tuple[Any, ...]) -> bytes:
    return notes.pack_note(notes.Envelope(ENVELOPES.pack(contents)))
