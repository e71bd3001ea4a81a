"""Runs the game's hooks and handlers in order, one at a time, and only when the node asks.

A change is first applied, and its events are queued. Game code therefore never sees a half-applied
batch, and an exception cannot leave one. The exception is raised when the update is over. If it
came from handling what a player sent to the host, it is logged instead.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.objects.events import Changed, Despawned, Event, Spawned
from replicast.objects.message import Message
from replicast.objects.replica import DespawnReason, Replica, SpawnReason
from replicast.objects.requests import Request, decision_of
from replicast.replication.world_state import WorldState
from replicast.schema.declarations import require_finished, unfit_to_handle
from replicast.schema.tracked.former import readable

log = logging.getLogger(__name__)
Handler = Callable[[Any], object]


class _Guard:
    """A context that passes any exception in its block to `failed`, in place of raising it."""

    def __init__(self, failed: Callable[[Exception], None]) -> None:
        self._failed = failed

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        self._failed(error)
        return True


class EventDispatcher:
    """Keeps the game's handlers, and a queue of the hooks and events that are waiting to run."""

    def __init__(self, settle: Callable[[], None]) -> None:
        """`settle` runs whenever the queue is empty, and may add to it."""
        self.queue: deque[tuple[Any, ...]] = deque()
        self.errors: list[Exception] = []
        self.unchecked: list[tuple[Entity, Mapping[str, Any]]] = []
        """The objects whose hook or handler raised on a player's write, with the former values."""
        self.muted: set[WorldState] = set()  # whose objects come and go without hooks or events
        self._settle = settle
        self._handlers: list[tuple[type, type | None, Handler]] = []
        self._by_type: dict[type, list[tuple[type | None, Handler]]] = {}
        self.sender: object = None
        """The player whose data is being handled. Exceptions are then logged, and not raised."""
        self._guard = _Guard(self._failed)
        self._run_spawned, self._run_despawned = self._spawned, self._despawned  # bound only once

    def add(self, kind: type, only: type | None, handler: Handler) -> None:
        """Register a handler for events of `kind`, and with `only` for that class's objects."""
        if fault := unfit_to_handle(handler, "event"):
            name = getattr(handler, "__qualname__", repr(handler))
            raise TypeError(f"{name}, as a handler of {kind.__name__}, {fault}")
        self._handlers.append((kind, only, handler))
        self._by_type.clear()

    def remove(self, handler: Handler) -> None:
        """Remove every registration of a handler. Raise ValueError if it has none."""
        kept = [entry for entry in self._handlers if entry[2] != handler]
        if len(kept) == len(self._handlers):
            raise ValueError(f"{handler!r} is not a handler of this node")
        self._handlers = kept
        self._by_type.clear()

    def handlers(self, kind: type) -> list[tuple[type | None, Handler]]:
        """Return the handlers of an event class, each with the class that it is limited to."""
        if kind not in self._by_type:
            self._by_type[kind] = [
                (only, h) for k, only, h in self._handlers if issubclass(kind, k)
            ]
        return self._by_type[kind]

    # Queueing

    def later(self, function: Callable[..., object], *arguments: object) -> None:
        """Queue a function call, to run in order with the events."""
        self.queue.append((function, *arguments))

    def dispatch(self, event: Event | Message) -> None:
        """Queue an event or a message for its handlers."""
        self.queue.append((self.fire, event))

    def spawned(self, entity: Entity, reason: SpawnReason) -> None:
        """Queue an object's `on_spawn` hook and its `Spawned` event."""
        if entity.world_state not in self.muted:
            self.queue.append((self._run_spawned, entity.body, reason))

    def changed(self, entity: Entity, old: dict[str, Any]) -> None:
        """Queue an object's `on_change` hook and its `Changed` event."""
        self.queue.append((self._changed, entity.body, readable(old)))

    def despawned(
        self, entity: Entity, reason: DespawnReason, message: Message | None, detail: str = ""
    ) -> None:
        """Queue an object's `on_despawn` hook and its `Despawned` event."""
        if entity.world_state not in self.muted:
            self.queue.append((self._run_despawned, entity, entity.body, reason, message, detail))

    # Running

    def drain(self, sender: object = None) -> None:
        """Run everything that is queued.

        If `sender` is given, exceptions are logged as caused by that player, and are not raised.
        """
        queue = self.queue
        self.sender = sender
        while True:
            while queue:
                function, *arguments = queue.popleft()
                try:
                    function(*arguments)
                except Exception as error:
                    self._failed(error)
            self._settle()
            if not queue:
                break
        self.sender = None

    def fire(self, event: Any) -> bool:
        """Run an event's handlers now. Return False if any of them failed to finish."""
        finished = True
        for only, handler in self.handlers(type(event)):
            if only is None or isinstance(event.obj, only):
                try:
                    if (result := handler(event)) is not None:
                        require_finished(result)
                except Exception as error:
                    self._failed(error)
                    finished = False
        return finished

    def ask(self, request: Request) -> None:
        """Run a request's handlers now.

        If one returns a false result or raises, the request is refused, even if another grants it.
        """
        decision, agreed = decision_of(request), True
        for only, handler in self.handlers(type(request)):
            if only is None or isinstance(getattr(request, "obj", None), only):
                try:
                    agreed &= decision.handled(require_finished(handler(request)))
                except Exception as error:
                    self._failed(error, getattr(request, "player", request))
                    agreed = False
        if not agreed:
            decision.fail()
        decision.handling = False

    def guard(self) -> AbstractContextManager[None]:
        """Return a context that catches the game's exceptions, to raise or log them later."""
        return self._guard

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Put whatever is queued inside the block ahead of all that was already waiting."""
        waiting = len(self.queue)
        yield
        self.queue.rotate(len(self.queue) - waiting)

    def raise_errors(self) -> None:
        """Raise the first exception of this update. The others are logged."""
        first, *others = self.errors
        self.errors.clear()
        for error in others:
            log.error("another exception in the same update", exc_info=error)
        raise first

    def _failed(self, error: Exception, sender: object = None) -> None:
        sender = sender or self.sender
        if sender is None:
            self.errors.append(error)
        else:
            log.error("an exception while handling what %r sent", sender, exc_info=error)

    def _hook(self, hook: Callable[[Any], object], argument: object) -> bool:
        try:
            hook(argument)
        except Exception as error:
            self._failed(error)
            return False
        return True

    def _spawned(self, obj: Replica, reason: SpawnReason) -> None:
        self._hook(obj.on_spawn, reason)
        if self.handlers(Spawned):
            self.fire(Spawned(obj, reason))

    def _changed(self, obj: Replica, old: Mapping[str, Any]) -> None:
        entity, finished = obj.__entity__, self._hook(obj.on_change, old)
        if self.handlers(Changed):
            finished &= self.fire(Changed(obj, old))
        if not finished and self.sender is not None and self.sender is entity.player:
            self.unchecked.append((entity, old))

    def _despawned(
        self,
        entity: Entity,
        obj: Replica,
        reason: DespawnReason,
        message: Message | None,
        detail: str,
    ) -> None:
        world_state: WorldState = entity.world_state
        references = world_state.references
        references.in_despawn_hook = True
        try:
            self._hook(obj.on_despawn, reason)
            if self.handlers(Despawned):
                self.fire(Despawned(obj, reason, message, detail))
        finally:
            references.in_despawn_hook = False
