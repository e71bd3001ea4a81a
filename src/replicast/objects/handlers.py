"""How a game asks to be told of events and messages, on a node or in a lockstep simulation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from replicast.nodes.shared.dispatcher import check_handled
from replicast.nodes.shared.manager import ObjectManager
from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.replica import Replica

_R = TypeVar("_R", bound=Replica)
_E = TypeVar("_E", bound=events.Event | Message)
_Handler = Callable[[_E], object]
_Decorator = Callable[[_Handler[_E]], _Handler[_E]]


class EventSource:
    _manager: ObjectManager

    @overload
    def on(self, kind: type[_E], /) -> _Decorator[_E]: ...
    @overload
    def on(
        self, kind: type[events.Spawned[Any]], cls: type[_R], /
    ) -> _Decorator[events.Spawned[_R]]: ...
    @overload
    def on(
        self, kind: type[events.Changed[Any]], cls: type[_R], /
    ) -> _Decorator[events.Changed[_R]]: ...
    @overload
    def on(
        self, kind: type[events.Despawned[Any]], cls: type[_R], /
    ) -> _Decorator[events.Despawned[_R]]: ...
    @overload
    def on(
        self, kind: type[events.OwnerChanged[Any]], cls: type[_R], /
    ) -> _Decorator[events.OwnerChanged[_R]]: ...
    @overload
    def on(self, kind: type[events.Event], cls: type[Replica], /) -> _Decorator[Any]: ...
    def on(self, kind: type[Any], cls: type[Replica] | None = None, /) -> _Decorator[Any]:
        """A decorator for an event's or a message's handler. `cls` narrows it to some objects."""
        check_handled(kind, cls, self._manager.schema.classes)

        def register(handler: _Handler[Any]) -> _Handler[Any]:
            self._manager.dispatcher.add(kind, cls, handler)
            self._manager.watch_changes()
            return handler

        return register

    def off(self, handler: _Handler[Any]) -> None:
        """Remove a handler, from everything that it was registered for."""
        self._manager.dispatcher.remove(handler)
