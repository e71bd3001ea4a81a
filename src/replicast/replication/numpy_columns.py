"""Copies a class's fields to and from NumPy arrays, for `World.columns`.

The arrays are copies, because a table has unused rows and each subclass has its own tables. Copying
also allows all the writes of a `with` block to be checked before any of them is applied.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.scatter import ColumnScatter
from replicast.objects.class_layout import ClassLayout
from replicast.objects.columns import Arrays
from replicast.objects.net import NetManager
from replicast.objects.replica import Replica, class_layout_of
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import HOST_RIGHT


class WorldTables(Protocol):
    """What a `ColumnIndex` uses of its world's state."""

    class_layouts: list[ClassLayout]
    stores: list[ClassTables]
    changes: int
    despawn_listeners: list[Callable[[Entity], None]]

    @property
    def manager(self) -> NetManager:
        """The node's object manager, which changes when a peer becomes the host."""

    def refusal_to_write(self, entity: Entity, name: str) -> AuthorityError:
        """Return the error for a write to a field that this node has no authority over."""


@dataclass(frozen=True)
class _Part:
    """Maps the rows of one concrete class's objects to their positions in the arrays."""

    store: ClassTables
    columns: dict[str, Column]
    rows: NDArray[np.int64]
    places: NDArray[np.int64]
    span: slice | NDArray[np.int64]  # the same rows, as a faster slice if they are consecutive
    scatters: dict[str, ColumnScatter] = field(default_factory=dict)

    def scatter(self, column: Column) -> ColumnScatter:
        """Return what writes a field's array to these rows."""
        if column.name not in self.scatters:
            rows, places = _flat(self.rows), _flat(self.places)
            self.scatters[column.name] = ColumnScatter(self.store, column, rows, places)
        return self.scatters[column.name]

    def cells(self, column: Column) -> NDArray[Any]:
        """Return a view of a field in its table, with one axis for rows and one for components."""
        table = self.store.tables[column.group]
        memory = table.reals if column.kind.form in ("real", "vector") else table.ints
        by_row = np.asarray(memory).reshape(-1, table.width)
        return by_row[:, column.offset : column.offset + column.width]


class ColumnIndex:
    """Maps a class's objects to array positions. It is rebuilt after any spawn or despawn."""

    def __init__(self, world_state: WorldTables, cls: type[Any], objects: list[Any]) -> None:
        self.world_state = world_state
        self.despawn_listeners = world_state.despawn_listeners
        self.cls = cls
        if not issubclass(cls, Replica):
            raise TypeError(f"columns takes a Replica class, not {cls.__name__}")
        self.columns = class_layout_of(
            cls, {layout.name: layout.cls for layout in world_state.class_layouts}
        ).columns
        self.changes = world_state.changes
        self.objects = tuple(objects)
        self.entities: list[Entity] = [obj.__entity__ for obj in objects]
        rows = np.array([entity.row for entity in self.entities], np.int64)
        stores = np.array([e.store and e.store.index for e in self.entities], np.int64)
        self.parts = []
        for index in np.unique(stores).tolist():
            places = np.flatnonzero(stores == index)
            own = rows[places]
            span = slice(own[0], own[-1] + 1) if (np.diff(own) == 1).all() else own
            store, layout = world_state.stores[index], world_state.class_layouts[index]
            self.parts.append(_Part(store, layout.columns, own, places, span))

    def gather(self, name: str) -> NDArray[Any]:
        """Return a new array with one field's value for each object."""
        self._require_current()
        column = self.columns.get(name)
        if column is None:
            raise KeyError(f"{self.cls.__name__} has no field {name!r}")
        form = "bool" if column.kind.describe() == "bool" else column.kind.form
        dtype = {"real": "f8", "vector": "f8", "integer": "i8", "bool": "?"}.get(form)
        if dtype is None:
            raise TypeError(f"{column.kind.label} is not a number, a bool or a vector")
        array = np.empty((len(self.objects), column.width), dtype)
        for part in self.parts:
            own = part.columns.get(name)
            if own is None or (own.kind.form, own.width) != (column.kind.form, column.width):
                raise TypeError(f"{column.kind.label} has another type in a subclass")
            places = slice(None) if len(self.parts) == 1 else part.places
            array[places] = part.cells(own)[part.span]
        return array if form == "vector" else array[:, 0]

    def fill(self, name: str, array: NDArray[Any], values: ArrayLike) -> None:
        """Copy `values` into a gathered array, and refuse what NumPy would wrap or truncate."""
        label, given = f"{self.cls.__name__}.{name}", np.asarray(values)
        if given.dtype == np.uint64 and array.dtype == np.int64 and (given >> np.uint64(63)).any():
            raise ValueError(f"{label} must fit in 64 signed bits, and {given.max()} does not")
        try:
            np.copyto(array, given, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{label}: {error}") from None

    def scatter(self, arrays: Arrays, originals: Arrays) -> None:
        """Check every value that differs from `originals`, then write them all to the tables."""
        writes = [
            (name, self._prepare(part, part.columns[name], arrays[name], original))
            for name, original in originals.items()
            for part in self.parts
        ]
        any_despawned = self.changes != self.world_state.changes
        for name, scatter in writes:
            for place in scatter.places() if any_despawned else ():
                if not self.entities[place].alive:  # its row is final
                    setattr(self.objects[place], name, _as_value(arrays[name][place]))
            scatter.write(any_despawned)

    def scatter_one(self, entity: Entity, arrays: Arrays, originals: Arrays) -> None:
        """Write the changes that a `with` block has made so far to an object being despawned."""
        place = self._places.get(entity)
        for name, original in originals.items() if place is not None else ():
            value, former = arrays[name][place], original[place].tobytes()
            held = np.array(getattr(entity.body, name), original.dtype)
            if value.tobytes() != former == held.tobytes():  # a conflict raises at the block's end
                with suppress(ValueError, AuthorityError):  # the end of the block raises it
                    setattr(entity.body, name, _as_value(value))
                    original[place] = arrays[name][place] = getattr(entity.body, name)

    @cached_property
    def _places(self) -> dict[Entity, int]:
        return {entity: place for place, entity in enumerate(self.entities)}

    def _require_current(self) -> None:
        """Raise if an object has lost its row, which happens when the tick of its despawn ends."""
        changed = self.changes != self.world_state.changes
        if changed and any(entity.store is None for entity in self.entities):
            raise RuntimeError("these columns are from an earlier tick; ask the world again")

    def _prepare(
        self, part: _Part, column: Column, array: NDArray[Any], original: NDArray[Any]
    ) -> ColumnScatter:
        """Find and check one class's changes to a field, and return what will write them."""
        self._require_current()
        scatter, old, hosting = (
            part.scatter(column),
            _flat(original),
            self.world_state.manager.hosting,
        )
        scatter.select(_flat(array), old)
        restricted = not hosting or part.store.tables[column.group].right != HOST_RIGHT
        if restricted and (place := scatter.first_forbidden()) >= 0:
            raise self.world_state.refusal_to_write(self.entities[place], column.name)
        if not scatter.holds(old):
            raise RuntimeError(
                f"{column.kind.label} of one object was changed both in the array and on the "
                "object, and one change would be lost; make the other after the `with` block"
            )
        if column.smooth and part.store.before_write is not None:
            for place in scatter.places():
                part.store.before_write(column, self.entities[place].row, was_read=True)
        scatter.check(not hosting)
        return scatter


def _flat(array: NDArray[Any]) -> memoryview[int]:
    """Return an array's items in order, as the 64-bit cells that a table would hold."""
    cells = np.ascontiguousarray(array, np.int64 if array.dtype == bool else None)
    return cells.reshape(-1).data.cast("B").cast("q")


def _as_value(item: Any) -> Any:
    """Return one object's item of an array as a Python number, or a tuple of them."""
    return tuple(item.tolist()) if item.ndim else item.item()
