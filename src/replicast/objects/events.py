"""What a node tells the game. Handlers are registered with `node.on(EventType)`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from replicast.link import Cause
from replicast.objects.message import Message
from replicast.objects.replica import DespawnReason, Replica, SpawnReason

if TYPE_CHECKING:
    from replicast.objects.player import Player

_R = TypeVar("_R", bound=Replica, covariant=True)


class Reason(str):
    """Why a connection ended: a sentence for people, with a `cause` for programs."""

    cause: Cause

    def __new__(cls, text: str, cause: Cause = Cause.CLOSED) -> Self:
        self = super().__new__(cls, "".join(c if c.isprintable() else " " for c in text))
        self.cause = cause
        return self


class Event:
    """The base of all events. *The host* is a `Server`, or the `Peer` that `is_host`."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Tick(Event):
    """A step of the game, `dt` seconds long. What the host writes in it is sent at its end."""

    tick: int
    dt: float


# Players and connections


@dataclass(frozen=True, slots=True)
class Connected(Event):
    """On the host: a player is admitted, and can be sent messages or held back before joining.

    It is announced again, with no second `Joined`, when an account's next login takes over.
    """

    player: Player


@dataclass(frozen=True, slots=True)
class Joined(Event):
    """A player is in the game. The host takes their first download when its handlers return."""

    player: Player


@dataclass(frozen=True, slots=True)
class Left(Event):
    """Follows every `Joined`. On the host, the player's objects are still theirs."""

    player: Player
    reason: Reason


@dataclass(frozen=True, slots=True)
class Abandoned(Event):
    """On the host: a player who connected has gone without ever joining."""

    player: Player
    reason: Reason


@dataclass(frozen=True, slots=True)
class Interrupted(Event):
    """A connection has timed out, and the player's grace period has begun."""

    player: Player


@dataclass(frozen=True, slots=True)
class Resumed(Event):
    """A player has come back within their grace period."""

    player: Player


@dataclass(frozen=True, slots=True)
class Ready(Event):
    """On a client or peer: it holds its world, and can play."""


@dataclass(frozen=True, slots=True)
class Moved(Event):
    """On a client: the server has moved its player to the world of this name."""

    world: str


@dataclass(frozen=True, slots=True)
class Restored(Event):
    """On a client: its zone has started again from stored state, so messages may have been lost.

    The download that follows puts each object right in place.
    """

    zone: str
    epoch: int


@dataclass(frozen=True, slots=True)
class HostChanged(Event):
    """On a peer: another has become the host, or this one has."""

    host: Player


@dataclass(frozen=True, slots=True)
class Disconnected(Event):
    """On a client or peer: it could not connect, or its connection is over for good."""

    reason: Reason


@dataclass(frozen=True, slots=True)
class RoomOpened(Event):
    """The rendezvous has given the game this code, or has come back after `RoomFailed`."""

    code: str


@dataclass(frozen=True, slots=True)
class RoomFailed(Event):
    """The rendezvous is silent, or has refused. The game goes on, and the node keeps trying."""

    reason: Reason


@dataclass(frozen=True, slots=True)
class Violation(Event):
    """A player sent this node something that was refused, and that changed nothing."""

    player: Player
    detail: str


# Objects. `node.on(EventType, cls)` narrows these to a class.


@dataclass(frozen=True, slots=True)
class Spawned(Event, Generic[_R]):
    """This node has come to hold an object, with all its fields set."""

    obj: _R
    reason: SpawnReason


@dataclass(frozen=True, slots=True)
class Changed(Event, Generic[_R]):
    """Changes have been received. `old` maps the names of those fields to their former values."""

    obj: _R
    old: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Despawned(Event, Generic[_R]):
    """This node no longer holds an object. Its fields and references still read."""

    obj: _R
    reason: DespawnReason
    message: Message | None = None
    """What was given to `despawn` to ride with it."""
    detail: str = ""
    """For a refused spawn, why."""


@dataclass(frozen=True, slots=True)
class OwnerChanged(Event, Generic[_R]):
    """An object has changed hands. The new owner is `obj.net.owner`."""

    obj: _R
    old: Player | None


@dataclass(frozen=True, slots=True)
class ViewChanged(Event, Generic[_R]):
    """An object whose class has `keep` has left view, or come back."""

    obj: _R
    in_view: bool


@dataclass(frozen=True, slots=True)
class Diverged(Event, Generic[_R]):
    """On a client: an audit found that a field differs from the server's. It is being repaired."""

    obj: _R
    field: str


@dataclass(frozen=True, slots=True)
class Unmatched(Event):
    """A level object's key that only the host, or only this node, has placed with this class."""

    key: Hashable
    placed_here: bool
