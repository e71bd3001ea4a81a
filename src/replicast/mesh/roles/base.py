"""What a role must do, and the transitions by which it asks for the peer's role to change."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from replicast.link import CloseReason, Hello, Verdict
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.nodes.shared.hello import ClientHello
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.sender import QueuedNote
from replicast.system import Address


class Follow(NamedTuple):
    """The join is complete, and the peer starts to follow `host`."""

    host: Member
    new_term: protocol.NewTerm


class Rejoin(NamedTuple):
    """The link to the host ended before the world arrived, so the join starts over at `leads`."""

    ending: CloseReason
    leads: list[Address]


class TakeOver(NamedTuple):
    """The peer has won the election, and becomes the host. `own` describes the state it holds."""

    own: protocol.Nomination


class StepDown(NamedTuple):
    """The host becomes a follower. It has handed over to `successor`, or been replaced."""

    successor: Member | None


class Disconnect(NamedTuple):
    """The peer is out of the game for good."""

    ending: CloseReason


Transition = Follow | Rejoin | TakeOver | StepDown | Disconnect


class PeerRole(Protocol):
    """The behaviour of a peer while it is joining, following or hosting."""

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        """Accept or refuse a new peer that asks this one to let it join."""

    def hear(self, member: Member, message: Any) -> Transition | None:
        """Handle a control message from `member`, and return any change of role that it causes."""

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Send one of the game's messages to `member`, or return False if it has to wait."""

    def receive(self, now: float) -> Transition | None:
        """Apply what has arrived, check for timeouts, and return any change of role."""

    def send(self, now: float, due: int) -> None:
        """Run `due` ticks, which may be none, and send what has changed."""

    def close(self, now: float) -> None:
        """Send any last data, because the peer is closing."""
