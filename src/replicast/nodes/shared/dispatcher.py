"""Runs the game's hooks and handlers: in order, one at a time, and only when asked to.

Whatever happens is first applied and queued, so game code never sees half a batch, and an
exception cannot leave one. The exception is raised when the update is over, or, if a player
provoked it on a server, logged.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.objects.events import Changed, Despawned, Event, Spawned
from replicast.objects.message import Message
from replicast.objects.replica import DespawnReason, Replica, SpawnReason
from replicast.objects.requests import Request, decision_of
from replicast.schema.declarations import require_finished, unfit_to_handle

log = logging.getLogger(__name__)
Handler = Callable[[Any], object]


class EventDispatcher:
    def __init__(self, settle: Callable[[], None]) -> None:
        """`settle` runs whenever the queue is empty, and may add to it."""
        self.queue: deque[tuple[Any, ...]] = deque()
        self.errors: list[Exception] = []
        self.unchecked: list[tuple[Entity, dict[str, Any]]] = []
        """A player's writes whose hook or handler raised, with the former values."""
        self._settle = settle
        self._handlers: list[tuple[type, type | None, Handler]] = []
        self._by_type: dict[type, list[tuple[type | None, Handler]]] = {}
        self._culprit: object = None

    def add(self, kind: type, only: type | None, handler: Handler) -> None:
        if fault := unfit_to_handle(handler, "event"):
            name = getattr(handler, "__qualname__", repr(handler))
            raise TypeError(f"{name}, as a handler of {kind.__name__}, {fault}")
        self._handlers.append((kind, only, handler))
        self._by_type.clear()

    def remove(self, handler: Handler) -> None:
        kept = [entry for entry in self._handlers if entry[2] != handler]
        if len(kept) == len(self._handlers):
            raise ValueError(f"{handler!r} is not a handler of this node")
        self._handlers = kept
        self._by_type.clear()

    def handlers(self, kind: type) -> list[tuple[type | None, Handler]]:
        if kind not in self._by_type:
            self._by_type[kind] = [
                (only, h) for k, only, h in self._handlers if issubclass(kind, k)
            ]
        return self._by_type[kind]

    # Queueing

    def later(self, function: Callable[..., object], *arguments: object) -> None:
        self.queue.append((function, *arguments))

    def dispatch(self, event: Event | Message) -> None:
        self.queue.append((self.fire, event))

    def spawned(self, entity: Entity, reason: SpawnReason) -> None:
        self.queue.append((self._spawned, entity.body, reason))

    def changed(self, entity: Entity, old: dict[str, Any]) -> None:
        self.queue.append((self._changed, entity.body, old))

    def despawned(
        self, entity: Entity, reason: DespawnReason, message: Message | None, detail: str = ""
    ) -> None:
        self.queue.append(
            (self._despawned, entity, Despawned(entity.body, reason, message, detail))
        )

    # Running

    def drain(self, culprit: object = None) -> None:
        """Run all that is queued. With a `culprit`, exceptions are that player's doing."""
        queue = self.queue
        self._culprit = culprit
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
        self._culprit = None

    def fire(self, event: Any) -> bool:
        """Run an event's handlers now. Returns False if any of them failed to finish."""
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
        """Run a request's handlers now. No `grant` undoes a false result or an exception."""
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

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failed(error)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """What is queued inside the block goes ahead of all that was waiting."""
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

    def _failed(self, error: Exception, culprit: object = None) -> None:
        culprit = culprit or self._culprit
        if culprit is None:
            self.errors.append(error)
        else:
            log.error("an exception while handling what %r sent", culprit, exc_info=error)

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

    def _changed(self, obj: Replica, old: dict[str, Any]) -> None:
        entity, finished = obj.__entity__, self._hook(obj.on_change, old)
        if self.handlers(Changed):
            finished &= self.fire(Changed(obj, old))
        if not finished and self._culprit is not None and self._culprit is entity.player:
            self.unchecked.append((entity, old))

    def _despawned(self, entity: Entity, event: Despawned[Replica]) -> None:
        references = entity.world_state.references
        references.mourning = True
        try:
            self._hook(event.obj.on_despawn, event.reason)
            self.fire(event)
        finally:
            references.mourning = False


def check_handled(kind: object, cls: object, listed: tuple[type, ...]) -> None:
    """Refuse the arguments of an `on` whose handler could never run."""
    if not isinstance(kind, type) or not issubclass(kind, Event | Message):
        raise TypeError(f"on() takes an event or message class, as in on(rc.Tick), not {kind!r}")
    if issubclass(kind, Message) and not any(issubclass(c, kind) for c in listed):
        raise TypeError(f"{kind.__name__} is not a Message that the Schema lists")
    narrows = isinstance(cls, type) and not issubclass(cls, Message)
    if cls is not None and not (narrows and "obj" in getattr(kind, "__slots__", ())):
        raise TypeError(f"{kind.__name__} cannot be narrowed to {cls!r}")
