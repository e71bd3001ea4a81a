"""Storage for a simulation's objects, which is not replicated and can be saved and restored.

Numbers are stored in flat arrays, so saving or restoring them takes one copy per table. Any other
value is saved as its encoded bytes. Writing such a value sets its cell to 1, which marks it for
encoding at the next save. Encoding it sets the cell from its CRC, so a checksum of the cells covers
the value too.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, compress
from typing import Any, Final

from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Table
from replicast.kernel.vectors.portable_math import CANONICAL_NANS, NAN_WORD, PLATFORM_MATH, using
from replicast.lockstep.simulation.checkpoint import IDENTITY, Blobs, ClassState, Rows
from replicast.objects.class_layout import FieldGroup
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.replication.array_fields import ArrayField
from replicast.replication.blob_fields import BlobField
from replicast.replication.world_state import WorldOwner, WorldState, store_of
from replicast.schema.errors import AuthorityError
from replicast.schema.kinds.base import Id
from replicast.schema.roles import ALL_RIGHTS
from replicast.schema.tracked.base import Tracked

WRITTEN: Final = 1
OUTSIDE: Final = "outside the simulation, which would happen on this peer alone; issue a command"


class _World(World):
    """A simulation's world. It is the only one, so every player of the match is in it."""

    @property
    def players(self) -> list[Player]:
        """The players of the match."""
        return list(self.node.players)


class RollbackWorldState(WorldState):
    """A world state that can be saved and restored, and is read-only outside the simulation."""

    def __init__(
        self, schema: Schema, manager: WorldOwner, players: Callable[[int], Player]
    ) -> None:
        super().__init__(schema, "match", manager, 1)
        self.world = _World(self)
        self.restorable = True
        self.origins: dict[int, Entity] = {}
        self._players = players
        self._identities = [bytearray() for _ in self.stores]
        self._rows: list[Rows | None] = [() for _ in self.stores]  # None once out of date
        self._blobs: dict[BlobField, Blobs] = {}  # fields unchanged since the last save
        self._floats = [
            (table, offsets)
            for store, layout in zip(self.stores, self.class_layouts, strict=True)
            for table, group in zip(store.tables, layout.groups, strict=True)
            if (offsets := _float_offsets(group))
        ]
        self.set_writable(False)
        for field in self._all_fields:
            field.limited = False  # the values are never sent, so no weight limit applies

    def make_table(self, group: FieldGroup) -> Table:
        """Create a table that tracks which collections are read.

        The default rolling comparison would find a change in a different turn on each peer.
        """
        table = super().make_table(group)
        table.tracks_reads = True
        return table

    def reconcile_held(self) -> None:
        """Detect changes that bypassed a collection's methods, and undo them if the world is
        read-only.
        """
        for field in self._inspected:
            field.reconcile_held()

    def set_writable(self, writable: bool) -> None:
        """Allow or forbid writes to every field."""
        for table in self._tables:
            table.right = ALL_RIGHTS * writable
        for field in chain.from_iterable(self._arrays):
            for row in field.changes.lent:
                field.follow_rights(row)

    def refusal_to_write(self, entity: Entity, name: str) -> AuthorityError:
        """Return the error for a write made outside the simulation."""
        return AuthorityError(f"{entity.class_layout.name}.{name} is written {OUTSIDE}")

    def resolve(self, target: Id, classes: tuple[type, ...]) -> Any:
        """Return the object that a command names by its id or its origin, or None."""
        if entity := self.origins.get(target):
            target = Id(entity.id)
        return self.references.resolve(target, classes)

    # Spawning and despawning

    def install(self, entity: Entity, index: int, former_id: int = 0) -> None:
        """Give an object a row, and make it findable by its origin."""
        super().install(entity, index, former_id)
        entity.rights, entity.order = ALL_RIGHTS, entity.id
        if entity.origin:
            self.origins[entity.origin] = entity
        self._rows_changed(index)

    def _rows_changed(self, index: int) -> None:
        self._rows[index] = None
        for field in self.fields[index]:
            self._blobs.pop(field, None)

    def identify(self, entity: Entity) -> None:
        """Record an object's id, owner and parent.

        Call this after `install` and after a change of owner.
        """
        at = entity.row * IDENTITY.size
        identity = IDENTITY.pack(entity.id, entity.owner, entity.parent.id if entity.parent else 0)
        self._identities[store_of(entity).index][at : at + IDENTITY.size] = identity

    def _release(self, entity: Entity) -> None:
        store, row = store_of(entity), entity.row
        super()._release(entity)
        self.origins.pop(entity.origin, None)
        for table in store.tables:
            size = 8 * table.width
            _memory(table)[size * row : size * (row + 1)] = bytes(size)
        at = row * IDENTITY.size
        self._identities[store.index][at : at + IDENTITY.size] = bytes(IDENTITY.size)
        self._rows_changed(store.index)

    def finish_tick(self) -> None:
        """End a step, and clear any leftover state that a checkpoint would not capture."""
        self.reconcile_held()
        if self.containment.unfinished:
            self.containment.finish()
        emptied = {store_of(entity).index for entity in self._spent}
        super().finish_tick()
        for index in emptied:
            self._free_rows[index].sort(reverse=True)
        for field, row in list(self.references.awaiting):  # their targets were never spawned
            field.catch_up(row)
            self._put(field, row, field.encode(row))
            field.rewrite(row)

    # Saving

    def save(self) -> tuple[tuple[ClassState, ...], tuple[Rows, ...]]:
        """Return each class's saved values, and the objects in its rows."""
        self._encode_written()
        if not PLATFORM_MATH.get():
            for table, offsets in self._floats:
                _canonicalize_nans(table, offsets)
        return tuple(map(self._class_state, self.stores)), tuple(map(self._rows_of, self.stores))

    def _class_state(self, store: ClassTables) -> ClassState:
        count = len(store.entities)
        return ClassState(
            bytes(self._identities[store.index]),
            tuple([bytes(_memory(table)[: 8 * table.width * count]) for table in store.tables]),
            tuple([self._blobs_of(field, count) for field in self.fields[store.index]]),
        )

    def _blobs_of(self, field: BlobField, count: int) -> Blobs:
        if field not in self._blobs:
            self._blobs[field] = tuple(field.packed[:count])
        return self._blobs[field]

    def _rows_of(self, store: ClassTables) -> Rows:
        rows = self._rows[store.index]
        if rows is None:
            rows = self._rows[store.index] = tuple(store.entities)
        return rows

    def _encode_written(self) -> None:
        self.inspect()
        with using(CANONICAL_NANS, not PLATFORM_MATH.get()):
            for field in self._all_fields:
                cells = memoryview(field.table.cells)[field.offset :: field.table.width]
                for row in _written(cells.tobytes()):
                    self._blobs.pop(field, None)
                    data = field.packed[row] = field.encode(row)
                    cells[row] = WRITTEN + 1 + zlib.crc32(data)
                    if field.kind.has_references and self.references.needs_count(field, row):
                        field.watch(row)

    # Restoring

    def restore(self, class_states: tuple[ClassState, ...], rows: tuple[Rows, ...]) -> None:
        """Put back the objects and values that `save` returned."""
        self._encode_written()
        changed = [
            store
            for store, class_state in zip(self.stores, class_states, strict=True)
            if class_state.identities != self._identities[store.index]
            or rows[store.index] != self._rows_of(store)
        ]
        for store in changed:
            self._evict(store, rows[store.index])
        for store in changed:
            self._readmit(store, rows[store.index])
        for store in changed:
            self._assign(store, class_states[store.index].identities)
        for store, class_state in zip(self.stores, class_states, strict=True):
            self._restore_values(store, class_state)
        if self.containment.unfinished:
            self.containment.finish()

    def _evict(self, store: ClassTables, rows: Rows) -> None:
        for row, entity in enumerate(store.entities):
            if entity is not None and (row >= len(rows) or rows[row] is not entity):
                self.retire(entity, 0)
                del self.departing[entity.id]
                self._release(entity)

    def _readmit(self, store: ClassTables, rows: Rows) -> None:
        index, free = store.index, self._free_rows[store.index]
        store.entities[len(rows) :] = []
        store.entities += [None] * (len(rows) - len(store.entities))
        for table in store.tables:
            table.reserve(len(rows))
        absent = [(row, e) for row, e in enumerate(rows) if e is not None and not e.alive]
        for row, entity in absent:
            entity.attach_replica(entity.body)  # the object may have been respawned since
            entity.loose, entity.parts, entity.parent = [None] * len(entity.loose), None, None
            entity.inside = None
            self.containment.review([entity.id])
            free[:] = [row]
            self.install(entity, index)
        if absent:
            self.members[index] = {e: e.body for e in sorted(self.members[index], key=_id_of)}
        free[:] = [row for row in reversed(range(len(rows))) if rows[row] is None]
        self._rows[index] = rows

    def _assign(self, store: ClassTables, identities: bytes) -> None:
        self._identities[store.index][:] = identities
        pairs = zip(store.entities, IDENTITY.iter_unpack(identities), strict=True)
        for entity, (_, owner, parent_id) in pairs:
            if entity is not None and (owner != entity.owner or parent_id):
                entity.owner, entity.player = owner, self._players(owner) if owner else None
                if parent_id:
                    parent = entity.parent = self.entities[parent_id]
                    others = [part for part in parent.parts or () if part.alive]
                    parent.parts = sorted({*others, entity}, key=_id_of)

    def _restore_values(self, store: ClassTables, class_state: ClassState) -> None:
        for field, saved in zip(self.fields[store.index], class_state.blobs, strict=True):
            if self._blobs.get(field) is not saved:
                for row, data in enumerate(saved):
                    if data is not None and data != field.packed[row]:
                        self._put(field, row, data)
                field.packed[: len(saved)] = self._blobs[field] = saved
        for table, cells in zip(store.tables, class_state.cells, strict=True):
            _memory(table)[: len(cells)] = cells

    def _put(self, field: BlobField, row: int, data: bytes) -> None:
        """Set a field from its bytes.

        A collection is updated in place, since the game may hold a reference to it.
        """
        value = field.kind.unpack(data)
        if field.kind.has_references and value is not None:
            value = field.kind.link(value, self.references.resolve)
        if isinstance(field.values[row], Tracked) and value is not None:
            field.values[row].__become__(value)
            field.watch(row)
        elif isinstance(field, ArrayField):
            field.refill(row, value)
        else:
            field.start(row, value)


def _memory(table: Table) -> memoryview:
    return memoryview(table.cells).cast("B")


def _float_offsets(group: FieldGroup) -> list[int]:
    columns = [column for column in group.columns if column.kind.form in ("real", "vector")]
    return [column.offset + part for column in columns for part in range(column.width)]


def _canonicalize_nans(table: Table, offsets: list[int]) -> None:
    """Give the same bits to every NaN at these offsets, since processors make different ones."""
    data = bytes(_memory(table))
    for offset in offsets:
        high_bytes = data[8 * offset + 7 :: 8 * table.width]
        if 0x7F in high_bytes or 0xFF in high_bytes:  # most columns need no closer look
            numbers = memoryview(data).cast("d")[offset :: table.width]
            for at in compress(range(offset, len(data), table.width), map(math.isnan, numbers)):
                table.cells[at] = NAN_WORD


def _id_of(entity: Entity) -> int:
    return entity.id


def _written(cells: bytes) -> Iterator[int]:
    """Yield the rows whose cell is `WRITTEN`, without looping over the other rows in Python."""
    mark, at = WRITTEN.to_bytes(8, "little"), -1
    while (at := cells.find(mark, at + 1)) >= 0:
        if at % 8 == 0:
            yield at // 8
