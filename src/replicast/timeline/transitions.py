"""Hides the step in time when a client starts or stops predicting an object.

A predicted object is drawn ahead of the server, and any other is drawn behind it. When an object
changes from one to the other, the difference is added to its smooth fields and shrinks to nothing.
That takes twice the difference in time, so an object that keeps moving slows to half its speed, and
does not go back.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from replicast.kernel.motion.blend import Blend
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import store_of
from replicast.timeline.predicted_object import FADE, PredictedObject, last_teleport

SHORTEST: Final = 2 * FADE  # seconds that a transition takes
LONGEST: Final = 2.0


class _Drawn(NamedTuple):
    """The values that an object was drawn with before it changed timelines."""

    values: dict[Column, Any]  # of the predicted fields, or at least the smooth ones
    teleport: int  # the tick of the last teleport that was presented


@dataclass(slots=True)
class _Transition:
    """The offsets that are fading out of one object's smooth fields."""

    offsets: dict[Column, tuple[Blend, list[float]]]
    teleport: int
    seconds: float
    left: float = 1.0  # the share of the offsets that is still drawn


class Transitions:
    """Smooths the objects that are moving between the predicted and the interpolated timeline."""

    def __init__(self) -> None:
        self._before: dict[Entity, _Drawn] = {}
        self._running: dict[Entity, _Transition] = {}
        self._switched: dict[Entity, None] = {}  # in this update
        self._covered: list[tuple[Entity, Column, Any]] = []

    def remember(self, entities: Iterable[Entity]) -> None:
        """Before an update, note how these objects and those in transition are drawn."""
        self._before = {
            entity: _Drawn(_smooth_values(entity), last_teleport(entity))
            for entity in {*entities, *self._running}
            if entity.alive and entity.class_layout.control
        }

    def restore(self) -> None:
        """Remove the offsets that the last `draw` added."""
        for entity, column, value in self._covered:
            if entity.store is not None:
                column.store(entity.store.tables[column.group], entity.row, value)
        self._covered.clear()

    def enter(self, entity: Entity) -> None:
        """Start a transition for a newly simulated object, if `remember` noted how it was drawn."""
        self._switched[entity] = None

    def leave(self, predicted: PredictedObject) -> None:
        """Start a transition for an object that is no longer simulated, unless it teleported."""
        entity = predicted.entity
        if not entity.alive or (teleport := last_teleport(entity)) > predicted.teleport:
            self.cancel(entity)
            return
        values = dict(zip(predicted.columns, predicted.drawn, strict=True))
        self._before.setdefault(entity, _Drawn(values, teleport))
        self._switched[entity] = None

    def _begin(self, entity: Entity, gap: float) -> None:
        if (before := self._before.get(entity)) is None or not entity.alive:
            return
        offsets = {}
        for column, value in _smooth_values(entity).items():
            blend = Blend(column)
            if (way := blend.way(value, before.values[column])) and any(way):
                offsets[column] = blend, way
        seconds = min(max(2 * gap, SHORTEST), LONGEST)
        self._running[entity] = _Transition(offsets, before.teleport, seconds)

    def cancel(self, entity: Entity) -> None:
        """End an object's transition because it has teleported, so that it is drawn where it is."""
        self._before.pop(entity, None)
        self._running.pop(entity, None)

    def draw(self, elapsed: float, gap: float) -> None:
        """Add the remaining offsets to the drawn values. The timelines are `gap` seconds apart."""
        for entity in self._switched:
            self._begin(entity, gap)
        self._switched.clear()
        for entity, transition in list(self._running.items()):
            ended = transition.left <= 0 or not entity.alive
            if ended or last_teleport(entity) != transition.teleport:
                del self._running[entity]
                continue
            for column, (blend, way) in transition.offsets.items():
                table = store_of(entity).tables[column.group]
                value = column.load(table, entity.row)
                self._covered.append((entity, column, value))
                column.store(table, entity.row, blend.along(value, way, transition.left))
            transition.left -= elapsed / transition.seconds


def _smooth_values(entity: Entity) -> dict[Column, Any]:
    tables = store_of(entity).tables
    return {
        column: column.load(tables[column.group], entity.row)
        for column in entity.class_layout.control.columns
        if column.smooth
    }
