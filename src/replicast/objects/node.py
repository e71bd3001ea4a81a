"""The interface that a `Server`, a `Client` and a `Peer` have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from replicast.objects.handlers import EventSource
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.stats import Stats
from replicast.objects.world import Past, World
from replicast.rendezvous import RoomPath
from replicast.system.closable import Closable

_R = TypeVar("_R", bound=Replica)


class Node(EventSource, Closable):
    """One participant in a game: the base class of `Server`, `Client` and `Peer`.

    A node has no thread of its own. It works only while you call `update`, `run` or `run_async`.
    """

    @property
    @abstractmethod
    def world(self) -> World:
        """The objects that this node holds. If a server has several worlds, this is the first."""

    @property
    @abstractmethod
    def tick(self) -> int:
        """The host's latest tick that this node knows of."""

    @property
    @abstractmethod
    def stats(self) -> Stats:
        """The totals and measurements that this node has kept since it started."""

    @property
    @abstractmethod
    def closed(self) -> bool:
        """Whether this node has been closed, or disconnected for good."""

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether this node holds its world. A host does at once, and others after a download."""

    @property
    @abstractmethod
    def address(self) -> str:
        """The "host:port" of this node's own socket."""

    @property
    @abstractmethod
    def players(self) -> Sequence[Player]:
        """The players in the game, in the order that they joined."""

    @property
    @abstractmethod
    def code(self) -> str | None:
        """The room code that others join by, while it is valid. None without a `rendezvous`."""

    @property
    @abstractmethod
    def paths(self) -> Mapping[str, RoomPath]:
        """How this node reaches each member of its room that it talks to, by their address."""

    # Objects and messages

    @abstractmethod
    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Add an object to the world, so that other nodes receive it. Returns the object."""

    @abstractmethod
    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Remove an object from the world. Its viewers get `message` in the `Despawned` event."""

    @abstractmethod
    def place(self, obj: _R, key: Hashable) -> _R:
        """Add a level object, which each node creates for itself and names by the same `key`."""

    @abstractmethod
    def give(self, obj: Replica, player: Player | None) -> None:
        """Make `player` the owner of an object. With None, the object goes back to the host."""

    @abstractmethod
    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send a message. On a host, `to` names the players who get it; the default is all."""

    @abstractmethod
    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Open a block in which smooth fields read as `player` saw them when they last acted."""

    # The game's own classes

    @abstractmethod
    def register(self, cls: type[_R], maker: Callable[[], _R]) -> None:
        """Choose how this node creates the objects of `cls` that it receives.

        `maker` is a subclass of `cls`, which this node may then also spawn, or a function. The
        function may return a despawned object from a pool.
        """

    @abstractmethod
    def mirror(
        self,
        obj: Replica,
        target: object,
        *,
        names: Mapping[str, str] | None = None,
        poll: bool = True,
    ) -> None:
        """Keep `target`'s attributes equal to a spawned object's fields, until it is despawned.

        The fields that this node writes are copied from `target` in every tick. With `poll=False`,
        they are copied only after you call `mark`. The other fields are copied to `target`.

        `names` maps fields to attributes, and by default pairs those that share a name. An
        attribute may be dotted, as in "rect.center". To give different fields different targets,
        call `mirror` once for each target.
        """

    @abstractmethod
    def mark(self, obj: Replica) -> None:
        """Report that a target which `obj` mirrors has changed, so the next tick copies it."""

    # Running

    @abstractmethod
    def update(self) -> None:
        """Receive packets, run hooks, handlers and any tick that is due, and send. Never blocks."""

    @abstractmethod
    def run(self) -> None:
        """Call `update` until the node is closed. Ctrl-C or SIGTERM closes it, and returns."""

    @abstractmethod
    async def run_async(self) -> None:
        """Call `update` under asyncio until the node is closed. Cancelling this closes the node."""

    @abstractmethod
    async def wait_until(self, predicate: Callable[[], object]) -> None:
        """Wait, while `run_async` runs, for an update after which `predicate()` is true.

        Raises ConnectionError, with the reason, if the node closes or is disconnected first.
        """

    @abstractmethod
    def close(self) -> None:
        """Disconnect, after sending all reliable data. In a handler, it waits for the update's end.

        It returns at once. What has yet to arrive is delivered in the background, within 5 seconds.
        """
