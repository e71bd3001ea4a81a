"""Finds the objects that have moved out of the boxes in which they were last placed."""

from __future__ import annotations

from typing import Any

from replicast.kernel.tables.entity import ClassTables, Entity


def moved_out(
    store: ClassTables, x_axis: int, y_axis: int, places: dict[Entity, Any]
) -> list[Entity]:
    """Return the objects of `store` that the last commit moved outside the `box` of their place.

    A box is its left, top, right and bottom, on the two given axes of the class's position.
    """
    xs, x_offset = store.axes[x_axis]
    ys, y_offset = store.axes[y_axis]
    found = []
    for table in [xs] if xs is ys else [xs, ys]:
        for index in range(table.changed.size):
            row = table.changed.items[index]
            entity = store.entities[row]
            place = None if entity is None else places.get(entity)
            if entity is not None and place is not None:
                left, top, right, bottom = place.box
                x, y = xs.reals[row * xs.width + x_offset], ys.reals[row * ys.width + y_offset]
                if not (left <= x <= right and top <= y <= bottom):
                    found.append(entity)
    return found
