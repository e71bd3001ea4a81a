"""`on` and `off`, with which a game registers its handlers for events and messages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, overload

from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.replica import Replica

_R = TypeVar("_R", bound=Replica)
_E = TypeVar("_E", bound=events.Event | Message)
_Handler = Callable[[_E], object]
_Decorator = Callable[[_Handler[_E]], _Handler[_E]]


class HandlerRegistry(Protocol):
    """Keeps the handlers that a game registers. A node's object manager is one."""

    @property
    def classes(self) -> tuple[type, ...]:
        """The classes that the game's schema lists."""

    def add_handler(self, kind: type, only: type | None, handler: _Handler[Any]) -> None:
        """Register a handler for events of `kind`, and with `only` for that class's objects."""

    def remove_handler(self, handler: _Handler[Any]) -> None:
        """Remove every registration of a handler. Raise ValueError if it has none."""


class EventSource:
    """Gives a node or a lockstep simulation its `on` and `off` methods."""

    _manager: HandlerRegistry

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
        """Return a decorator that registers a handler for an event or message class.

        For an event about an object, `cls` limits the handler to objects of that class.
        """
        _check_handled(kind, cls, self._manager.classes)

        def register(handler: _Handler[Any]) -> _Handler[Any]:
            self._manager.add_handler(kind, cls, handler)
            return handler

        return register

    def off(self, handler: _Handler[Any]) -> None:
        """Remove a handler from every event and message that it was registered for."""
        self._manager.remove_handler(handler)


def _check_handled(kind: object, cls: object, listed: tuple[type, ...]) -> None:
    """Raise TypeError if a handler that was registered with these arguments could never run."""
    if not isinstance(kind, type) or not issubclass(kind, events.Event | Message):
        raise TypeError(f"on() takes an event or message class, as in on(rc.Tick), not {kind!r}")
    if issubclass(kind, Message) and not any(issubclass(c, kind) for c in listed):
        raise TypeError(f"{kind.__name__} is not a Message that the Schema lists")
    narrows = isinstance(cls, type) and not issubclass(cls, Message)
    if cls is not None and not (narrows and "obj" in getattr(kind, "__slots__", ())):
        raise TypeError(f"{kind.__name__} cannot be narrowed to {cls!r}")
