"""Lag compensation, which temporarily shows the host's world as one player saw it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from replicast.kernel.containers import IntList
from replicast.kernel.delta.view import View
from replicast.kernel.motion.rewinder import Rewinder
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.objects.class_layout import ClassLayout
from replicast.replication.world_state import WorldState
from replicast.schema.roles import HOST_RIGHT

NOBODY: Final = -1  # the id of no player, since 0 is the server's


def held_at(view: View, tick: int) -> Callable[[Entity], bool]:
    """Return a function that tests whether a player's view held an object at `tick`."""
    log = view.log
    if tick < log.opened_at and not log.continued:
        return lambda entity: False
    changed, born_by = log.held_at(tick), max(tick, log.opened_at)
    return lambda entity: (
        0 < entity.born <= born_by and changed.get(entity.scene_index, view.holds(entity))
    )


class LagCompensator:
    """Rewinds the smooth fields of one world for the length of a `with` block."""

    def __init__(self, world_state: WorldState) -> None:
        self._rewound = False
        classes = map(_RewoundClass, world_state.class_layouts, world_state.stores)
        self._classes = [each for each in classes if each.rewinders]

    @contextmanager
    def at(self, tick: float, player_id: int) -> Iterator[None]:
        """Show smooth fields as a player saw them, or with NOBODY as the host draws them."""
        if self._rewound:
            raise RuntimeError("this world is rewound already; end that block first")
        self._rewound = True
        try:
            for each in self._classes:
                each.go(tick, player_id)
            yield
        finally:
            for each in self._classes:
                each.back()
            self._rewound = False


class _RewoundClass:
    """Rewinds one class's objects, and refuses the writes that may be computed from the past."""

    def __init__(self, class_layout: ClassLayout, store: ClassTables) -> None:
        self.rewinders: list[tuple[Rewinder, bool]] = []  # and whether an owner sees the present
        self._store = store
        self._log = IntList()  # logs reads, unless a running visibility rule has its own log
        self._reads: set[tuple[int, int]] = set()  # the rows and columns in the log, so far
        self._scanned = 0
        for group, table in zip(class_layout.groups, store.tables, strict=True):
            for ahead in (False, True):
                columns = [
                    c for c in group.columns if c.smooth and _is_ahead(class_layout, c) == ahead
                ]
                if columns:
                    self.rewinders.append((Rewinder(store, table, columns), ahead))

    def go(self, tick: float, player_id: int) -> None:
        """Put the values of `tick` in place, and start logging which of them are read."""
        store = self._store
        if store.reads is None:
            store.reads = self._log
        self._scanned, store.before_write = store.reads.size, self._before_write
        for rewinder, ahead in self.rewinders:
            rewinder.go(tick, player_id if ahead else NOBODY, player_id == NOBODY)

    def back(self) -> None:
        """Restore the present values, and stop logging reads."""
        for rewinder, _ in self.rewinders:
            rewinder.back()
        if self._store.reads is self._log:
            self._store.reads = None
        self._store.before_write, self._log.size = None, 0
        self._reads.clear()

    def _before_write(self, column: Column, row: int, was_read: bool | None = None) -> None:
        """Raise if the field's past value has been read; otherwise return it to the present.

        A caller that knows whether the new value depends on the old one passes `was_read`.
        """
        for rewinder, _ in self.rewinders:
            past = rewinder.is_past(column, row)
            if past and (self._was_read(column, row) if was_read is None else was_read):
                raise RuntimeError(
                    f"{column.kind.label} was read as it was in the past, so a write here could "
                    "move the object back there; write it after the `with` block"
                )
            rewinder.release(column, row)

    def _was_read(self, column: Column, row: int) -> bool:
        if (log := self._store.reads) is not None:
            new = log.items[self._scanned : log.size]
            self._reads.update(zip(new[::2], new[1::2], strict=True))
            self._scanned = log.size
        return (row, column.index) in self._reads


def _is_ahead(class_layout: ClassLayout, column: Column) -> bool:
    """Return whether the owner predicts or writes a field, and so does not see it in the past."""
    written = class_layout.groups[column.group].group_options.right != HOST_RIGHT
    return written or class_layout.fields[column.name].options.predicted
