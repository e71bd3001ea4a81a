"""Runs objects' movement methods on a client, and knows in which manner one is running."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any, Protocol

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.input import Input
from replicast.replication.blob_fields import BlobField
from replicast.replication.world_state import store_of
from replicast.timeline.predicted_object import PredictedObject


class Guard(Protocol):
    def __call__(self) -> AbstractContextManager[object]: ...


class MovementRunner:
    def __init__(self, dt: float, guard: Guard) -> None:
        self.actors: dict[Entity, PredictedObject] = {}
        self.running = False
        self.replaying = False  # whether the step has been made before, or will be made again
        self.number = 0  # of the input being run for the first time; else 0
        self._elders = 0  # an object that is later in its world's order was spawned by this step
        self._dt = dt
        self._guard = guard

    def step(self, actors: list[PredictedObject], input: Input | None, replaying: bool) -> None:
        self.running, self.replaying = True, replaying
        for actor in actors:  # before any runs, since an object teleports its components too
            actor.jumped = False
        try:
            for actor in actors:
                self._elders = actor.entity.world_state.changes
                with self._guard():
                    actor.entity.class_layout.control.run(actor.entity.body, input, self._dt)
        finally:
            self.running = self.replaying = False

    def write(self, entity: Entity, column: Column, value: Any) -> None:
        """A step's write without authority. Unless predicted or new, it is left to the server."""
        table = store_of(entity).tables[column.group]
        values = table.blobs[column.lane]
        predicted = (
            entity in self.actors and entity.class_layout.fields[column.name].options.predicted
        )
        if not predicted and entity.order <= self._elders:
            column.kind.check(value)
        elif isinstance(values, BlobField):
            values.start(entity.row, column.kind.check(value))
        else:
            column.store(table, entity.row, value)

    def restore(self) -> None:
        for actor in self.actors.values():
            if actor.entity.store is not None:
                actor.write(actor.presented)

    def save(self) -> None:
        for actor in self.actors.values():
            if actor.entity.store is not None:
                actor.presented = actor.read()

    def cover(self) -> None:
        """Put the simulated values in place of whatever else has been drawn."""
        for actor in self.actors.values():
            actor.write(actor.state)

    def draw(
        self, actors: list[PredictedObject], input: Input | None, share: float, elapsed: float
    ) -> None:
        """Try the next tick with the input so far, and draw the part of it that has passed.

        That is what lets a key move its ship in the very frame that it is pressed in.
        """
        if input is not None:
            self.step(actors, input, True)
        for actor in actors:
            actor.draw(actor.state if actor.jumped else actor.read(), share, elapsed)
