"""Replicas that stand for objects of other classes: an engine's sprite, an ECS component."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.replication.world_state import store_of
from replicast.schema.tracked.base import untracked


class _Place(NamedTuple):
    """Where a field's twin is kept."""

    target: object
    attribute: str  # "speed", "rect.center"


class Mirrors:
    def __init__(self, dispatcher: EventDispatcher) -> None:
        self.all: dict[Entity, dict[str, _Place]] = {}
        self._dispatcher = dispatcher
        self._polled: dict[Entity, list[str]] = {}  # the fields that are compared in every tick
        self._marked: dict[Entity, None] = {}

    def add(
        self, entity: Entity, target: object, names: Mapping[str, str] | None, poll: bool
    ) -> None:
        fields = entity.class_layout.columns
        if names is None:
            names = {name: name for name in fields if hasattr(target, name)}
        if not names:
            raise ValueError(
                f"{type(target).__name__} has none of {entity.class_layout.name}'s fields"
            )
        for name, attribute in names.items():
            if name not in fields:
                raise ValueError(f"{entity.class_layout.name} has no field {name!r}")
            try:
                attrgetter(attribute)(target)
            except AttributeError:
                raise ValueError(
                    f"{type(target).__name__} has no attribute {attribute!r}"
                ) from None
        places = {name: _Place(target, attribute) for name, attribute in names.items()}
        for name, place in places.items():
            _pull(entity, name, place)
        self.all.setdefault(entity, {}).update(places)
        others = [name for name in self._polled.pop(entity, ()) if name not in names]
        if polled := [*others, *names] if poll else others:
            self._polled[entity] = polled
        store_of(entity).watched = True
        self.push(entity, [name for name in names if not _writes(entity, name)])

    def discard(self, entity: Entity) -> None:
        for table in (self.all, self._polled, self._marked):
            table.pop(entity, None)

    def mark(self, entity: Entity) -> None:
        if entity not in self.all:
            raise ValueError(f"this {entity.class_layout.name} mirrors nothing")
        self._marked[entity] = None

    def pull(self) -> None:
        """Copy what this node has authority over from the targets."""
        for entity in self._polled | self._marked:
            self.flush(entity)

    def flush(self, entity: Entity) -> None:
        """Pull for one object, in a tick or as it is about to pass out of this node's hands."""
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
        """An object that is being despawned and its targets exchange their final values."""
        self.flush(entity)
        with self._dispatcher.guard():
            self.push(entity, [n for n in self.all.get(entity, ()) if not _writes(entity, n)])
        self.discard(entity)

    def push_drawn(self) -> None:
        """Smooth and predicted fields change with every frame, and with no announcement."""
        for entity in self.all:
            with self._dispatcher.guard():
                self.push(entity, _drawn_fields(entity))

    def push(self, entity: Entity, names: Iterable[str]) -> None:
        """Copy received values to the target."""
        places = self.all.get(entity, {})
        for name in filter(places.__contains__, names):
            target, dotted = places[name]
            path, _, attribute = dotted.rpartition(".")
            holder = attrgetter(path)(target) if path else target
            value = untracked(getattr(entity.body, name))
            if entity.class_layout.columns[name].kind.form == "vector":
                with suppress(TypeError):  # an engine's own mutable vector stays one
                    present = getattr(holder, attribute)
                    present[:] = value
                    value = present
            setattr(holder, attribute, value)


def _pull(entity: Entity, name: str, place: _Place) -> None:
    if _writes(entity, name):
        value = attrgetter(place.attribute)(place.target)
        column, rewound = entity.class_layout.columns[name], store_of(entity).before_write
        value = column.kind.check(value)
        if rewound is not None:
            rewound(column, entity.row, was_read=False)
        if value != getattr(entity.body, name):
            setattr(entity.body, name, value)


def _drawn_fields(entity: Entity) -> list[str]:
    fields = entity.class_layout.fields
    return [
        name
        for name, column in entity.class_layout.columns.items()
        if (column.smooth or fields[name].options.predicted) and not _writes(entity, name)
    ]


def _writes(entity: Entity, name: str) -> bool:
    return bool(
        entity.rights & store_of(entity).tables[entity.class_layout.columns[name].group].right
    )
