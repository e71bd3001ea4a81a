"""The events that a node reports to the game. Register a handler with `node.on(EventType)`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from replicast.link import Cause
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason, Replica, SpawnReason

_R = TypeVar("_R", bound=Replica, covariant=True)


class Reason(str):
    """Says why a connection ended. It is a sentence for people, with a `cause` for programs."""

    cause: Cause

    def __new__(cls, text: str, cause: Cause = Cause.CLOSED) -> Self:
        self = super().__new__(cls, "".join(c if c.isprintable() else " " for c in text))
        self.cause = cause
        return self


class Event:
    """The base class of all events.

    In their descriptions, *the host* is a `Server` or a mesh's host.
    """

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Tick(Event):
    """The game advances by one step of `dt` seconds.

    The host's writes are sent when the step ends.
    """

    tick: int
    dt: float


# Players and connections


@dataclass(frozen=True, slots=True)
class Connected(Event):
    """On the host: a player has been admitted, and has not joined yet.

    You can send them messages, or hold them back from joining. The event is fired again, with no
    second `Joined`, when a later login of the same account takes the player over.
    """

    player: Player


@dataclass(frozen=True, slots=True)
class Joined(Event):
    """A player has entered the game.

    Their first download is taken after the host's handlers return.
    """

    player: Player


@dataclass(frozen=True, slots=True)
class Left(Event):
    """A player who joined has left. On the host, they still own their objects during this event."""

    player: Player
    reason: Reason


@dataclass(frozen=True, slots=True)
class Abandoned(Event):
    """On the host: a player who connected has gone without ever joining."""

    player: Player
    reason: Reason


@dataclass(frozen=True, slots=True)
class Interrupted(Event):
    """A player's connection has timed out, and their grace period to reconnect has begun."""

    player: Player


@dataclass(frozen=True, slots=True)
class Resumed(Event):
    """A player has reconnected within their grace period."""

    player: Player


@dataclass(frozen=True, slots=True)
class Ready(Event):
    """On a client or peer: the first download of the world has arrived, so play can start."""


@dataclass(frozen=True, slots=True)
class Moved(Event):
    """On a client: the server has moved its player to the world of this name."""

    world: str


@dataclass(frozen=True, slots=True)
class Restored(Event):
    """On a client: its zone has restarted from stored state, so messages may have been lost.

    A download follows, which corrects each object in place.
    """

    zone: str
    epoch: int


@dataclass(frozen=True, slots=True)
class HostChanged(Event):
    """On a peer: the mesh has a new host, which may be this peer.

    `intact` is False if the new host lacks what was hidden from it, or had no whole tick to start
    from. The game should then check its world, and make again what is missing.
    """

    host: Player
    intact: bool = True


@dataclass(frozen=True, slots=True)
class Disconnected(Event):
    """On a client or peer: it could not connect, or its connection is over for good."""

    reason: Reason


@dataclass(frozen=True, slots=True)
class RoomOpened(Event):
    """The rendezvous has given the game this room code, or has recovered after `RoomFailed`."""

    code: str


@dataclass(frozen=True, slots=True)
class RoomFailed(Event):
    """The rendezvous does not answer, or has refused.

    The game goes on, and the node keeps trying.
    """

    reason: Reason


@dataclass(frozen=True, slots=True)
class SaveFailed(Event):
    """On the host: its store cannot be written, as when the disk is full.

    The store keeps its last save, and the host keeps trying. It fires once until a write succeeds.
    """

    reason: str


@dataclass(frozen=True, slots=True)
class Violation(Event):
    """This node refused something that a player sent. It changed nothing."""

    player: Player
    detail: str


# Objects. `node.on(EventType, cls)` narrows these to a class.


@dataclass(frozen=True, slots=True)
class Spawned(Event, Generic[_R]):
    """An object has appeared on this node, with all its fields set."""

    obj: _R
    reason: SpawnReason


@dataclass(frozen=True, slots=True)
class Changed(Event, Generic[_R]):
    """This node has received changes to an object.

    `old` maps the changed fields' names to their former values.
    """

    obj: _R
    old: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Despawned(Event, Generic[_R]):
    """An object has gone from this node. You can still read its fields and references."""

    obj: _R
    reason: DespawnReason
    message: Message | None = None
    """The message that was passed to `despawn`, if any."""
    detail: str = ""
    """If the host refused the spawn, this says why."""


@dataclass(frozen=True, slots=True)
class OwnerChanged(Event, Generic[_R]):
    """An object has a new owner, which is `obj.net.owner`. `old` is the former owner."""

    obj: _R
    old: Player | None


@dataclass(frozen=True, slots=True)
class ViewChanged(Event, Generic[_R]):
    """An object whose class has `keep=True` has left this node's view, or has come back into it."""

    obj: _R
    in_view: bool


@dataclass(frozen=True, slots=True)
class Diverged(Event, Generic[_R]):
    """On a client: an audit found that a field differs from the server's. It is being repaired."""

    obj: _R
    field: str


@dataclass(frozen=True, slots=True)
class Unmatched(Event):
    """The host and this node disagree on a level object.

    Only one of them has placed an object of that class under this key.
    """

    key: Hashable
    placed_here: bool
