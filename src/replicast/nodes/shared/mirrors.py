"""Keeps replicas in step with objects of other classes, such as an engine's sprites."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.objects.class_layout import ClassLayout, layout_of
from replicast.replication.world_state import store_of
from replicast.schema.tracked.base import untracked


class _Binding(NamedTuple):
    """Names the attribute of a target that one field is copied to or from."""

    target: object
    attribute: str  # "speed", "rect.center"


class Mirrors:
    """Copies fields between replicas and the targets that were given to `Node.mirror`."""

    def __init__(self, dispatcher: EventDispatcher) -> None:
        self.all: dict[Entity, dict[str, _Binding]] = {}
        self._dispatcher = dispatcher
        self._polled: dict[Entity, list[str]] = {}  # the fields that are compared in every tick
        self._marked: dict[Entity, None] = {}

    def add(
        self, entity: Entity, target: object, names: Mapping[str, str] | None, poll: bool
    ) -> None:
        """Bind an object's fields to a target's attributes, and copy each in its direction."""
        fields = layout_of(entity).columns
        if names is None:
            names = {name: name for name in fields if hasattr(target, name)}
        if not names:
            raise ValueError(
                f"{type(target).__name__} has none of {layout_of(entity).name}'s fields"
            )
        for name, attribute in names.items():
            if name not in fields:
                raise ValueError(f"{layout_of(entity).name} has no field {name!r}")
            try:
                attrgetter(attribute)(target)
            except AttributeError:
                raise ValueError(
                    f"{type(target).__name__} has no attribute {attribute!r}"
                ) from None
        bindings = {name: _Binding(target, attribute) for name, attribute in names.items()}
        for name, binding in bindings.items():
            _pull(entity, name, binding)
        self.all.setdefault(entity, {}).update(bindings)
        others = [name for name in self._polled.pop(entity, ()) if name not in names]
        if polled := [*others, *names] if poll else others:
            self._polled[entity] = polled
        store_of(entity).watched = True
        self.push(entity, [name for name in names if not _writes(entity, name)])

    def discard(self, entity: Entity) -> None:
        """Remove all of an object's bindings."""
        for table in (self.all, self._polled, self._marked):
            table.pop(entity, None)

    def mark(self, entity: Entity) -> None:
        """Have the next `pull` copy all the fields of this object that this node writes."""
        if entity not in self.all:
            raise ValueError(f"this {layout_of(entity).name} mirrors nothing")
        self._marked[entity] = None

    def pull(self) -> None:
        """Copy from the targets the polled and marked fields that this node has authority over."""
        for entity in self._polled | self._marked:
            self.flush(entity)

    def flush(self, entity: Entity) -> None:
        """Pull one object's fields, in a tick or just before this node loses authority over it."""
        due: Iterable[str] = self._polled.get(entity, ())
        if entity in self._marked:
            del self._marked[entity]
            due = self.all[entity]
        for name in due:
            try:
                _pull(entity, name, self.all[entity][name])
            except Exception as error:  # raised when the update is over
                self._dispatcher.errors.append(error)

    def finish(self, entity: Entity) -> None:
        """Exchange final values between an object that is being despawned and its targets."""
        self.flush(entity)
        with self._dispatcher.guard():
            self.push(entity, [n for n in self.all.get(entity, ()) if not _writes(entity, n)])
        self.discard(entity)

    def push_drawn(self) -> None:
        """Copy smooth and predicted fields to the targets.

        They change in every frame, with no `Changed` event.
        """
        for entity in self.all:
            with self._dispatcher.guard():
                self.push(entity, _drawn_fields(entity))

    def push(self, entity: Entity, names: Iterable[str]) -> None:
        """Copy the named fields of an object to their targets."""
        bindings = self.all.get(entity, {})
        layout: ClassLayout = entity.class_layout
        for name in filter(bindings.__contains__, names):
            target, dotted = bindings[name]
            path, _, attribute = dotted.rpartition(".")
            holder = attrgetter(path)(target) if path else target
            value = untracked(getattr(entity.body, name))
            if layout.columns[name].kind.form == "vector":
                with suppress(TypeError):  # an engine's own mutable vector stays one
                    present = getattr(holder, attribute)
                    present[:] = value
                    value = present
            setattr(holder, attribute, value)


def _pull(entity: Entity, name: str, binding: _Binding) -> None:
    if _writes(entity, name):
        value = attrgetter(binding.attribute)(binding.target)
        layout: ClassLayout = entity.class_layout
        column, rewound = layout.columns[name], store_of(entity).before_write
        value = column.kind.check(value)
        if rewound is not None:
            rewound(column, entity.row, was_read=False)
        if not column.kind.equal(value, getattr(entity.body, name)):
            setattr(entity.body, name, value)


def _drawn_fields(entity: Entity) -> list[str]:
    layout: ClassLayout = entity.class_layout
    return [
        name
        for name, column in layout.columns.items()
        if (column.smooth or layout.fields[name].options.predicted) and not _writes(entity, name)
    ]


def _writes(entity: Entity, name: str) -> bool:
    layout: ClassLayout = entity.class_layout
    return bool(entity.rights & store_of(entity).tables[layout.columns[name].group].right)
