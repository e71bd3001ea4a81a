"""`NodeBase`, the update loop and the closing sequence that all nodes share."""

from __future__ import annotations

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Final, TypeVar

from replicast.kernel import warn_if_slow
from replicast.link import CloseReason
from replicast.link.connection import FINISH_PATIENCE
from replicast.nodes.shared import inspection, observers
from replicast.nodes.shared.manager import ObjectManager
from replicast.nodes.shared.observers import Observers
from replicast.objects import events
from replicast.objects.node import Node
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

log = logging.getLogger(__name__)

POLL_INTERVAL: Final = 1 / 120  # seconds between the updates of `run`, at most
MAX_CATCH_UP: Final = 5  # ticks in one update; a node that is further behind skips the rest

_R = TypeVar("_R", bound=Replica)


class NodeBase(Node):
    """Implements the part of `Node` that is the same on every node: the update loop and closing.

    The public methods are documented in `Node`, and the API reference inherits that text. A
    subclass creates `_manager`, implements `_update` and `_shut_down`, and ends its constructor
    with `_begin`.
    """

    _manager: ObjectManager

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
        self._waiters = Waiters()
        self._dt = 0.0
        self._due = math.inf  # when the next tick is
        self._updating = False
        self._closing = False
        self._closed = False

    def _begin(self, inspect: bool | str) -> None:
        """Attach the node to its network and to any tools. Call it last in a constructor."""
        self._network.attach(self)
        if self._is_real:
            close_at_exit(self)
        try:
            if inspect is not False:
                log.warning("the inspector is at %s", inspection.open_inspector(self, inspect))
            for attach in observers.for_every_node if inspect is False else ():
                attach(self)
        except BaseException:
            self.close()
            raise

    @cached_property
    def _observers(self) -> Observers:
        """The attached tools. Every manager that this node has shares the one list."""
        return self._manager.observers

    @property
    def world(self) -> World:
        return self._manager.world_states[0].world

    @property
    def stats(self) -> Stats:
        return self._stats

    @property
    def closed(self) -> bool:
        return self._closed or self._closing

    # The room

    @property
    def code(self) -> str | None:
        outcome = None if self._room is None or self.closed else self._room.outcome
        return outcome if isinstance(outcome, str) else None

    @property
    def paths(self) -> Mapping[str, RoomPath]:
        return {} if self._room is None or self._room.socket is None else self._room.socket.paths

    def _use_room(
        self, rendezvous: str, role: MemberRole, code: str | None, timeout: float
    ) -> None:
        """Have the socket that is about to open join the room with `code`, or open a new room."""
        room = RendezvousNetwork(self._network, rendezvous, role, code, timeout, self._room_changed)
        self._network = self._room = room

    def _invite_to(self, bound: Address, key: bytes) -> str:
        if self._room is None:
            return format_invite(format_address(reachable_at(self._network.lan, bound)), key)
        return "" if self.code is None else format_invite(self.code, key)

    def _locate(self, address: Address) -> Address:
        """Return the real address behind a room's stand-in address, as far as it is known."""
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
        self._manager.factory.register(cls, maker)

    def mirror(
        self,
        obj: Replica,
        target: object,
        *,
        names: Mapping[str, str] | None = None,
        poll: bool = True,
    ) -> None:
        self._manager.mirrors.add(self._manager.entity_of(obj), target, names, poll)

    def mark(self, obj: Replica) -> None:
        self._manager.mirrors.mark(self._manager.entity_of(obj))

    # Running

    def update(self) -> None:
        self._work(self._update)

    def run(self) -> None:
        run_loop.run(
            self.update,
            lambda: self._network.sleep(self._idle_time()),
            lambda: self.closed,
            self._close_in_an_update,
        )

    async def run_async(self) -> None:
        await run_loop.run_async(
            self.update, self._idle_time, lambda: self.closed, self._close_in_an_update
        )

    async def wait_until(self, predicate: Callable[[], object]) -> None:
        if not callable(predicate):
            raise TypeError("wait_until takes a function, as in wait_until(lambda: node.ready)")
        while not predicate():
            if self._closed:
                closed = f"this {type(self).__name__} is closed"
                raise ConnectionError(getattr(self, "reason", None) or closed)
            await self._waiters.wait()

    def close(self) -> None:
        self._closing = True
        if not self._updating and not self._closed:
            self._end(in_update=False)

    def _close_in_an_update(self) -> None:
        self._closing = True
        self._work(lambda now: None)

    def _end(self, in_update: bool) -> None:
        """Shut the node down. The game's handlers hear of it only if this is `in_update`."""
        self._updating = True
        try:
            self._shut_down(self._network.now)
            if in_update:
                self._dispatch_departures()
        finally:
            self._updating, self._closed = False, True
            self._manager.node_state.closed = True
            self._manager.calls.abandon(None)
            self._waiters.wake()
            self._network.detach(self)
            self._linger()
            self._observers.close()

    def _linger(self) -> None:
        closing = _Closing(self._network, self._drain, self._close_socket, self._room)
        if closing.poll():
            closing.close()
        else:
            self._network.linger(parse_address(self.address), closing)

    def _work(self, work: Callable[[float], None]) -> None:
        if self._updating:
            raise RuntimeError("a hook or handler cannot update the node that is running it")
        if self._closed:
            return
        manager, now = self._manager, self._network.now
        self._updating = True
        if self._observers:
            self._observers.lap("idle")
        try:
            if manager.calls.deadlines:
                manager.calls.expire(now)
            manager.dispatcher.drain()
            work(now)
        finally:
            self._updating = False
            self._waiters.wake()
        if self._observers:
            self._observers.updated()
        if self._closing:
            self._end(in_update=True)
        if manager.dispatcher.errors:
            manager.dispatcher.raise_errors()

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

    def _dispatch_departures(self) -> None:
        """Fire the events for the players whom `_shut_down` has disconnected."""

    @abstractmethod
    def _update(self, now: float) -> None:
        """Do one update's work: receive, run any ticks that are due, and send."""

    @abstractmethod
    def _shut_down(self, now: float) -> None:
        """Queue the last reliable data, and begin to end each connection."""

    def _drain(self, now: float) -> bool:
        """Go on delivering the last reliable data, and return whether that is done.

        This may run on another thread.
        """
        return True

    def _close_socket(self, now: float) -> None:
        """Close the node's socket, once `_drain` is done."""


class _Closing:
    """Finishes delivering a closed node's reliable data, and then closes its socket."""

    def __init__(
        self,
        network: NetworkBackend,
        drain: Callable[[float], bool],
        hang_up: Callable[[float], None],
        room: RendezvousNetwork | None,
    ) -> None:
        self._network = network
        self._drain = drain
        self._close_socket = hang_up
        self._room = room
        self._deadline = network.now + FINISH_PATIENCE

    def poll(self) -> bool:
        """Deliver some more, and return whether everything has arrived or the time is up."""
        return self._drain(now := self._network.now) or now >= self._deadline

    def close(self) -> None:
        """Close the node's socket, and leave its room."""
        self._close_socket(self._network.now)
        if self._room is not None:
            self._room.close()
