"""A copy of a world that its node does not host, kept in a form that a `Sender` can read.

A sender reads what tables have committed, and only a host commits all of them. So any other node
copies the world, as the game sees it, into tables that exist only to be committed. Changed numbers
are found by comparing the cells with their former contents. Other values are encoded when they are
known to have changed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.objects import events
from replicast.objects.class_layout import ClassLayout
from replicast.objects.replica import SpawnReason
from replicast.objects.schema import Schema
from replicast.replication.blob_fields import BlobField
from replicast.replication.world_state import WorldState, store_of
from replicast.replication.wrapping.compression import CompressionBudget
from replicast.replication.wrapping.packed_values import PackedValues
from replicast.schema.kinds.composites import SERIAL_BITS

CELL: Final = 8  # bytes
ROWS_AT_ONCE: Final = 32
LONG_AGO: Final = -1  # an object with this birth tick is recorded as having come into view


class _Encoded(PackedValues):
    """A column of values that are already encoded, which are only stored until the next commit."""

    def __init__(
        self, layout: ClassLayout, name: str, table: Table, budget: CompressionBudget
    ) -> None:
        super().__init__(layout, name, table, budget)
        self.waiting: dict[int, bytes] = {}

    def commit(self, row: int) -> bool:
        """Store the row's waiting value, and return whether it differs from the last one."""
        return row in self.waiting and self.commit_packed(row, self.waiting.pop(row))


def _cells_of(table: Table, row: int) -> memoryview:
    size = CELL * table.width
    return memoryview(table.cells).cast("B")[row * size : (row + 1) * size]


class WorldCopy:
    """Mirrors a client's or peer's world into a second `WorldState`, from which it is recorded."""

    def __init__(self, original: WorldState, schema: Schema) -> None:
        self.world_state = WorldState(schema, original.name, original.manager, original.tick_rate)
        self.commits = 0
        self._original = original
        self._copies: dict[Entity, Entity] = {}
        self._own: dict[Entity, dict[str, int]] = {}  # written here; with their values' stamps
        self._final: dict[Entity, tuple[list[bytes], dict[str, bytes]]] = {}  # cells and values
        self._changes = original.changes
        self._cells: dict[Table, bytes] = {}
        self._encoded: list[_Encoded] = []
        self._events: list[Any] = [
            events.Spawned(entity.body, SpawnReason.DOWNLOADED)
            for entity in original.entities.values()
        ]
        for store, fields in zip(self.world_state.stores, self.world_state.fields, strict=True):
            store.kept = False
            layout, budget = original.class_layouts[store.index], self.world_state.compression
            for field in fields:
                self._encoded.append(encoded := _Encoded(layout, field.name, field.table, budget))
                field.table.keep_blobs(field.offset, encoded)
            fields.clear()
        original.despawn_listeners.append(self._despawning)

    def close(self) -> None:
        """Stop listening to the original."""
        self._original.despawn_listeners.remove(self._despawning)

    def _despawning(self, entity: Entity) -> None:
        """Keep an object's final values, since its row may be gone by the next `follow`."""
        if entity in self._copies:
            self._original.catch_up(entity)
            store, row = store_of(entity), entity.row
            cells = [bytes(_cells_of(table, row)) for table in store.tables]
            values = {f.name: f.encode(row) for f in self._original.fields[store.index]}
            self._final[entity] = cells, values

    def on_event(self, event: events.Event) -> None:
        """Queue a spawn, a change or a change of owner for the next `follow`."""
        self._events.append(event)

    def follow(self) -> None:
        """Bring the copy up to date with the original world."""
        self.world_state.name = self._original.name
        if self._changes != self._original.changes:
            self._changes = self._original.changes
            for entity in [entity for entity in self._copies if not entity.alive]:
                self._remove(entity)
        for entity in [entity for entity in self._own if self._copies[entity].id != entity.id]:
            self._remove(entity)  # a predicted spawn has been matched with the host's
            self._add(entity)
        pending, self._events = self._events, []
        for event in sorted(pending, key=lambda event: event.obj.__entity__.order):
            self._apply(event, event.obj.__entity__)
        for entity, stamps in self._own.items():
            self._copy_values(entity, self._written(entity, stamps))
        for store in self._original.stores:
            for group, table in enumerate(store.tables):
                for row in self._changed_rows(table):
                    holder = store.entities[row] if row < len(store.entities) else None
                    if holder is not None and holder in self._copies:
                        self._copy_numbers(holder, group)

    def commit(self) -> None:
        """Commit the copy's tables as one tick, so that a sender can read the changes."""
        for encoded in self._encoded:
            for row in encoded.waiting:
                encoded.table.touch_blob(row, encoded.offset)
        self.commits += 1
        self.world_state.settle()
        self.world_state.commit(self.commits, True)
        for encoded in self._encoded:
            encoded.waiting.clear()  # those of objects that came and went

    def _apply(self, event: Any, entity: Entity) -> None:
        if entity not in self._copies:
            if entity.alive and isinstance(event, events.Spawned):
                copy = self._add(entity)
                copy.born = LONG_AGO if event.reason is SpawnReason.CAME_INTO_VIEW else 0
        elif isinstance(event, events.Changed):
            self._copy_values(entity, event.old)
        elif isinstance(event, events.OwnerChanged):
            self._set_owner(entity)
            self._copy_values(entity, entity.class_layout.columns)
            self._copies[entity].given = True
            self.world_state.scene.touched.append(self._copies[entity])

    def _add(self, entity: Entity) -> Entity:
        store = store_of(entity)
        copy = self._copies[entity] = Entity(
            entity.class_layout, [None] * len(entity.class_layout.columns)
        )
        copy.id, copy.extra = entity.id, entity.extra
        self._set_owner(entity)
        self.world_state.install(copy, store.index)
        for group in range(len(store.tables)):
            self._copy_numbers(entity, group)
        self._copy_values(entity, entity.class_layout.columns)
        self.world_state.publish(copy)
        return copy

    def _remove(self, entity: Entity) -> None:
        self._own.pop(entity, None)
        copy = self._copies.pop(entity)
        if entity in self._final:
            cells, values = self._final.pop(entity)
            tables = store_of(copy).tables
            for table, final in zip(tables, cells, strict=True):
                _cells_of(table, copy.row)[:] = final
                table.touch(copy.row)
            for name, data in values.items():
                column = entity.class_layout.columns[name]
                encoded = tables[column.group].blobs[column.offset]
                assert isinstance(encoded, _Encoded)
                encoded.waiting[copy.row] = data
        self.world_state.retire(copy, entity.despawn_reason)
        self.world_state.scene.touched.append(copy)

    def _set_owner(self, entity: Entity) -> None:
        self._copies[entity].owner = entity.owner
        if self._original.manager.player_id in (entity.owner, entity.id >> SERIAL_BITS):
            self._own.setdefault(entity, {})

    def _written(self, entity: Entity, stamps: dict[str, int]) -> Iterator[str]:
        """Yield the names of the values that this node has written, for which no event fires."""
        for field in self._original.fields[store_of(entity).index]:
            table, row = field.table, entity.row
            if entity.rights & table.right:
                waiting = table.is_touched(row)  # a new row has no stamps yet
                stamp = -1 if waiting else table.stamp(row, field.offset)
                if waiting or stamp != stamps.get(field.name):
                    stamps[field.name] = stamp
                    yield field.name
            elif stamps.pop(field.name, None) is not None:  # its last write may not have been seen
                yield field.name

    def _copy_values(self, entity: Entity, names: Iterable[str]) -> None:
        copy = self._copies[entity]
        for name in names:
            column = entity.class_layout.columns[name]
            encoded = store_of(copy).tables[column.group].blobs[column.offset]
            if isinstance(encoded, _Encoded):
                field = store_of(entity).tables[column.group].blobs[column.offset]
                assert isinstance(field, BlobField)
                encoded.waiting[copy.row] = field.encode(entity.row)

    def _copy_numbers(self, entity: Entity, group: int) -> None:
        copy = self._copies[entity]
        source, target = store_of(entity).tables[group], store_of(copy).tables[group]
        _cells_of(target, copy.row)[:] = _cells_of(source, entity.row)
        target.touch(copy.row)

    def _changed_rows(self, table: Table) -> Iterator[int]:
        before, now = self._cells.get(table, b""), memoryview(table.cells).tobytes()
        self._cells[table] = now
        size = CELL * table.width
        for start in range(0, len(now) if now != before else 0, size * ROWS_AT_ONCE):
            stop = start + size * ROWS_AT_ONCE
            if now[start:stop] != before[start:stop]:
                for at in range(start, min(stop, len(now)), size):
                    if now[at : at + size] != before[at : at + size]:
                        yield at // size
