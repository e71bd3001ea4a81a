"""What every node offers a game."""

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Final, Self, TypeVar

from replicast.kernel import warn_if_slow
from replicast.link import CloseReason
from replicast.link.connection import FINISH_PATIENCE
from replicast.nodes.shared.observers import Observer, Phase, for_every_node
from replicast.objects import events
from replicast.objects.handlers import EventSource
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.stats import Stats
from replicast.objects.world import World
from replicast.rendezvous import RoomPath
from replicast.rendezvous.network import RendezvousNetwork
from replicast.rendezvous.wire import MemberRole
from replicast.system import (
    Address,
    ConditionedNetwork,
    Conditions,
    MonotonicNetwork,
    NetworkBackend,
    RealNetwork,
    format_address,
    parse_address,
    run_loop,
)
from replicast.system.invites import format_invite, reachable_at
from replicast.system.lingering import close_at_exit
from replicast.system.waiters import Waiters
from replicast.timeline.lag_compensation import Past

log = logging.getLogger(__name__)

POLL_INTERVAL: Final = 1 / 120  # seconds between the updates of `run`, at most
MAX_CATCH_UP: Final = 5  # ticks in one update; a node that is further behind skips the rest

_R = TypeVar("_R", bound=Replica)


class Node(EventSource, ABC):
    """What a `Server`, `Client` and `Peer` share. It has no thread, and works when updated."""

    def __init__(
        self, schema: Schema, network: NetworkBackend | None, conditions: Conditions | None
    ) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a node's first argument is its Schema, not {type(schema).__name__}")
        if isinstance(network, type):
            raise TypeError(f"network takes an object, as in network={network.__name__}()")
        if not isinstance(conditions, Conditions | None):
            raise TypeError(f"conditions takes an rc.Conditions, not {type(conditions).__name__}")
        warn_if_slow()
        self._is_real = network is None
        self._network: NetworkBackend = (
            RealNetwork() if network is None else MonotonicNetwork(network)
        )
        if conditions is not None:
            self._network = ConditionedNetwork(self._network, conditions)
        self._room: RendezvousNetwork | None = None
        self._stats = Stats()
        self._observers: tuple[Observer, ...] = ()
        self._waiters = Waiters()
        self._dt = 0.0
        self._due = math.inf  # when the next tick is
        self._updating = False
        self._closing = False
        self._closed = False

    def _begin(self, inspect: bool | str) -> None:
        """The last step of a constructor."""
        self._network.attach(self)
        if self._is_real:
            close_at_exit(self)
        try:
            if inspect is not False:
                from replicast.tools import Inspector  # above this layer, and loaded only if asked

                page = Inspector(self) if inspect is True else Inspector(self, inspect)
                log.warning("the inspector is at %s", page.url)
            for attach in for_every_node if inspect is False else ():
                attach(self)
        except BaseException:
            self.close()
            raise

    @property
    def world(self) -> World:
        """The objects that it holds. Of a server's several worlds, the first."""
        return self._manager.world_states[0].world

    @property
    @abstractmethod
    def tick(self) -> int:
        """The host's latest tick that this node knows of."""

    @property
    def stats(self) -> Stats:
        """What it has counted and measured since it started."""
        return self._stats

    @property
    def closed(self) -> bool:
        """Whether it has been closed, or disconnected for good."""
        return self._closed or self._closing

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether it holds its world: a host at once, and others after the first download."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Its own socket's "host:port"."""

    @property
    @abstractmethod
    def players(self) -> Sequence[Player]:
        """Those who have joined, in that order."""

    @abstractmethod
    def spawn(self, obj: _R, owner: Player | None = None) -> _R: ...

    @abstractmethod
    def despawn(self, obj: Replica, message: Message | None = None) -> None: ...

    @abstractmethod
    def place(self, obj: _R, key: Hashable) -> _R: ...

    @abstractmethod
    def give(self, obj: Replica, player: Player | None) -> None: ...

    @abstractmethod
    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None: ...

    @abstractmethod
    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Inside the block, smooth fields read as that player saw them when they last acted."""

    # The room

    @property
    def code(self) -> str | None:
        """With a `rendezvous`, the code that others join by, for as long as it is good."""
        outcome = None if self._room is None or self.closed else self._room.outcome
        return outcome if isinstance(outcome, str) else None

    @property
    def paths(self) -> Mapping[str, RoomPath]:
        """How it reaches each member of its room that it talks to, by that member's address."""
        return {} if self._room is None or self._room.socket is None else self._room.socket.paths

    def _use_room(
        self, rendezvous: str, role: MemberRole, code: str | None, timeout: float
    ) -> None:
        """Put the socket that it is about to open in a room: a new one, or the one with `code`."""
        room = RendezvousNetwork(self._network, rendezvous, role, code, timeout, self._room_changed)
        self._network = self._room = room

    def _invite_to(self, bound: Address, key: bytes) -> str:
        if self._room is None:
            return format_invite(format_address(reachable_at(self._network.lan, bound)), key)
        return "" if self.code is None else format_invite(self.code, key)

    def _locate(self, address: Address) -> Address:
        """The real address behind one that its room has made up, as far as that is known."""
        room = None if self._room is None else self._room.socket
        return address if room is None else room.locate(address)

    def _room_changed(self, outcome: str | CloseReason) -> None:
        dispatcher = self._manager.dispatcher
        if isinstance(outcome, str):
            dispatcher.dispatch(events.RoomOpened(outcome))
            return
        reason = events.Reason(outcome.detail, outcome.reason)
        heard = dispatcher.handlers(events.RoomFailed)
        log.log(logging.INFO if heard else logging.WARNING, "nobody can join by code: %s", reason)
        dispatcher.dispatch(events.RoomFailed(reason))

    # Classes of the game's own

    def register(self, cls: type[_R], maker: Callable[[], _R]) -> None:
        """Make the objects of `cls` that arrive here from a subclass, or with a function.

        A function may return a despawned object from a pool. A subclass can also be spawned here.
        """
        self._manager.factory.register(cls, maker)

    def mirror(
        self,
        obj: Replica,
        target: object,
        *,
        names: Mapping[str, str] | None = None,
        poll: bool = True,
    ) -> None:
        """Keep `target`'s attributes equal to a spawned object's fields, until it is despawned.

        Fields that this node writes are copied from `target`: every tick, or without `poll` after
        `mark`. The others are copied to it. `names` maps fields to attributes, and by default pairs
        those that share a name. An attribute may be dotted, as in "rect.center". Different
        fields may have different targets: call it once for each.
        """
        self._manager.mirrors.add(self._manager.entity_of(obj), target, names, poll)

    def mark(self, obj: Replica) -> None:
        """Say that a target which `obj` mirrors has changed."""
        self._manager.mirrors.mark(self._manager.entity_of(obj))

    # Running

    def update(self) -> None:
        """Receive, run hooks, handlers and any tick that is due, and send. Never blocks."""
        self._work(self._update)

    def run(self) -> None:
        """Update until the node is closed. Ctrl-C or SIGTERM closes it and returns."""
        run_loop.run(
            self.update,
            lambda: self._network.sleep(self._idle_time()),
            lambda: self.closed,
            self._close_in_an_update,
        )

    async def run_async(self) -> None:
        """`run` for asyncio. Cancelling it closes the node."""
        await run_loop.run_async(
            self.update, self._idle_time, lambda: self.closed, self._close_in_an_update
        )

    async def wait_until(self, predicate: Callable[[], object]) -> None:
        """Wait, while `run_async` runs, for an update after which `predicate()` is true.

        Raises ConnectionError, with the reason, if the node closes or is disconnected first.
        """
        if not callable(predicate):
            raise TypeError("wait_until takes a function, as in wait_until(lambda: node.ready)")
        while not predicate():
            if self._closed:
                closed = f"this {type(self).__name__} is closed"
                raise ConnectionError(getattr(self, "reason", None) or closed)
            await self._waiters.wait()

    def close(self) -> None:
        """Say goodbye, after all that is reliable. In a handler, when the update is over.

        It returns at once. What has yet to arrive is delivered in the background, within 5 seconds.
        """
        self._closing = True
        if not self._updating and not self._closed:
            self._end(in_update=False)

    def _close_in_an_update(self) -> None:
        self._closing = True
        self._work(lambda now: None)

    def _end(self, in_update: bool) -> None:
        """Only inside an update may the game's handlers hear of it."""
        self._updating = True
        try:
            self._shut_down(self._network.now)
            if in_update:
                self._see_off()
        finally:
            self._updating, self._closed = False, True
            self._manager.calls.abandon(None)
            self._waiters.wake()
            self._network.detach(self)
            self._linger()
            for observer in self._observers:
                observer.close()

    def _linger(self) -> None:
        closing = _Closing(self._network, self._drain, self._hang_up, self._room)
        if closing.poll():
            closing.close()
        else:
            self._network.linger(parse_address(self.address), closing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _work(self, work: Callable[[float], None]) -> None:
        if self._updating:
            raise RuntimeError("a hook or handler cannot update the node that is running it")
        if self._closed:
            return
        manager, now = self._manager, self._network.now
        self._updating = True
        if self._observers:
            self._lap("idle")
        try:
            if manager.calls.deadlines:
                manager.calls.expire(now)
            manager.dispatcher.drain()
            work(now)
        finally:
            self._updating = False
            self._waiters.wake()
        for observer in self._observers:
            observer._lap("send")
            observer._updated()
        if self._closing:
            self._end(in_update=True)
        if manager.dispatcher.errors:
            manager.dispatcher.raise_errors()

    def _lap(self, phase: Phase) -> None:
        for observer in self._observers:
            observer._lap(phase)

    def _ticks_due(self, now: float) -> int:
        if now < self._due - 1e-9:
            return 0
        due = int((now - self._due + 1e-9) / self._dt) + 1
        self._due += due * self._dt
        return min(due, MAX_CATCH_UP)

    def _idle_time(self) -> float:
        return 0 if self.closed else min(max(self._due - self._network.now, 0), POLL_INTERVAL)

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError(f"this {type(self).__name__} is closed")

    def _see_off(self) -> None:
        """Announce the leaving of those whom `_shut_down` has said goodbye to."""

    @abstractmethod
    def _update(self, now: float) -> None: ...

    @abstractmethod
    def _shut_down(self, now: float) -> None:
        """Queue the last reliable data, and begin to end each connection."""

    def _drain(self, now: float) -> bool:
        """Go on delivering that, perhaps on another thread. Returns whether it is done."""
        return True

    def _hang_up(self, now: float) -> None:
        """Close its socket, once `_drain` is done."""


class _Closing:
    def __init__(
        self,
        network: NetworkBackend,
        drain: Callable[[float], bool],
        hang_up: Callable[[float], None],
        room: RendezvousNetwork | None,
    ) -> None:
        self._network = network
        self._drain = drain
        self._hang_up = hang_up
        self._room = room
        self._deadline = network.now + FINISH_PATIENCE

    def poll(self) -> bool:
        return self._drain(now := self._network.now) or now >= self._deadline

    def close(self) -> None:
        self._hang_up(self._network.now)
        if self._room is not None:
            self._room.close()
