"""Runs objects' movement methods on a client, and tracks what kind of step is running."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.input import Input
from replicast.replication.blob_fields import BlobField
from replicast.replication.world_state import store_of
from replicast.timeline.predicted_object import PredictedObject


class MovementRunner:
    """Steps the objects that a client simulates, both its own and other players'."""

    def __init__(self, dt: float, guard: Callable[[], AbstractContextManager[object]]) -> None:
        """`guard` makes a block that catches and reports an exception from the game's code."""
        self.objects: dict[Entity, PredictedObject] = {}
        self.running = False
        self.replaying = False  # whether the step has been made before, or will be made again
        self.number = 0  # the number of the input that is being run for the first time, or 0
        self._order_before_step = 0  # an object with a higher `order` was spawned by this step
        self._dt = dt
        self._guard = guard

    def step(self, objects: list[PredictedObject], input: Input | None, replaying: bool) -> None:
        """Run each object's movement method for one tick with `input`."""
        self.running, self.replaying = True, replaying
        for predicted in objects:  # before any runs, since an object teleports its components too
            predicted.jumped = False
        try:
            for predicted in objects:
                self._order_before_step = predicted.entity.world_state.changes
                with self._guard():
                    predicted.entity.class_layout.control.run(
                        predicted.entity.body, input, self._dt
                    )
        finally:
            self.running = self.replaying = False

    def write(self, entity: Entity, column: Column, value: Any) -> None:
        """Handle a step's write to a field that this client has no authority over.

        The value is stored if the field is predicted, or if this step spawned the object. Otherwise
        it is only checked, and the server makes the real write.
        """
        table = store_of(entity).tables[column.group]
        values = table.blobs[column.offset]
        is_predicted = (
            entity in self.objects and entity.class_layout.fields[column.name].options.predicted
        )
        if not is_predicted and entity.order <= self._order_before_step:
            column.kind.check(value)
        elif isinstance(values, BlobField):
            values.start(entity.row, column.kind.check(value))
        else:
            column.store(table, entity.row, value)

    def restore(self) -> None:
        """Put the server's values back in each object, so that new state can be applied to them."""
        for predicted in self.objects.values():
            if predicted.entity.store is not None:
                predicted.write(predicted.presented)

    def save(self) -> None:
        """Remember the server's values of each object, before anything is drawn over them."""
        for predicted in self.objects.values():
            if predicted.entity.store is not None:
                predicted.presented = predicted.read()

    def write_simulated(self) -> None:
        """Put the simulated values in place of whatever else has been drawn."""
        for predicted in self.objects.values():
            predicted.write(predicted.state)

    def draw(
        self, objects: list[PredictedObject], input: Input | None, share: float, elapsed: float
    ) -> None:
        """Preview the next tick with the input so far, and draw the `share` of it that has passed.

        This lets a key press move an object in the same frame.
        """
        if input is not None:
            self.step(objects, input, True)
        for predicted in objects:
            predicted.draw(
                predicted.state if predicted.jumped else predicted.read(), share, elapsed
            )
