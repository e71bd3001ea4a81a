"""The messages that zones send to each other in their sessions, inside `Envelope` notes."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

from replicast.cluster.persistence.records import ZoneDelivery
from replicast.cluster.zone.crossing.messages import LateAnswer, PlayerCrossing
from replicast.replication import notes
from replicast.schema.records import TaggedUnion


class GhostVisibility(NamedTuple):
    """The settings that decide who sees a ghost. Zones share them, and clients never get them."""

    target: int
    groups: bytes
    tie: int  # the id of the first object of its tie, or 0
    priority: float
    owner: str  # the owner's name
    container: int  # the id of the object that it is in, or 0


class BroadcastCall(NamedTuple):
    """A call for everyone who sees an object, which the receiving zone passes to its players."""

    call: notes.Invoke


class HandoffRequest(NamedTuple):
    """Asks whether the receiving zone would take a handoff. It commits neither zone to anything."""

    number: int
    players: int
    joiner: tuple[str, str, str] | None  # the name, token and address of a player who is joining


class Deciding(NamedTuple):
    """The sender's game has deferred its `JoinRequested`. A `HandoffResponse` follows."""

    number: int


class HandoffResponse(NamedTuple):
    """Answers the `HandoffRequest` with this number. `refusal` is None if it is granted."""

    number: int
    refusal: str | None


class DeliveryAck(NamedTuple):
    """Says that the sending zone has logged the receiving zone's deliveries up to this number."""

    number: int


ENVELOPES: Final = TaggedUnion(
    GhostVisibility,
    BroadcastCall,
    HandoffRequest,
    HandoffResponse,
    ZoneDelivery,
    DeliveryAck,
    Deciding,
    PlayerCrossing,
    LateAnswer,
)


def enveloped(contents: tuple[Any, ...]) -> bytes:
    """Return one of these messages as a packed `Envelope` note."""
    return notes.pack_note(notes.Envelope(ENVELOPES.pack(contents)))
