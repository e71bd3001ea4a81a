"""Takes each object of a world from its spawn to its release.

An object goes through four stages, each of which is a method of `WorldObjects`:

    install   It gets a row and a scene index, and its values move into the tables.
    retire    It is despawned. Its row keeps the final values, and is no longer written.
    settle    Its despawn hooks have run, so references to it are cleared.
    release   Viewers have been told. Values that were not written since move back into it.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.interest.proximity import SpatialIndex
from replicast.kernel.tables.entity import IN_ROW, ClassTables, Entity

NO_VALUES: Final[list[Any]] = []  # shared, so that the collector has one list less per object


class WorldObjects:
    """Holds one world's objects by id, class and row. Its subclass makes the tables."""

    def __init__(self) -> None:
        self.manager: Any = None
        self.references: Any = None
        self.scene = SpatialIndex()
        self.entities: dict[int, Entity] = {}
        self.departing: dict[int, Entity] = {}
        self.changes = 0  # counts spawns and despawns
        self.restorable = False  # whether a released object may be installed again, by a rollback
        self.stores: list[ClassTables] = []
        self.members: list[dict[Entity, Any]] = []  # by store
        self.fields: list[list[Any]] = []  # by store: its blob fields
        self._free_rows: list[list[int]] = []
        self._free_indices: list[int] = []
        self._spent: list[Entity] = []  # the objects that are settled, and not yet released

    def add_store(self, store: ClassTables, fields: list[Any]) -> None:
        """Add the tables of the next class, and the blob fields that they have."""
        self.stores.append(store)
        self.members.append({})
        self.fields.append(fields)
        self._free_rows.append([])

    def install(self, entity: Entity, index: int, former_id: int = 0) -> None:
        """Add an object to the world, and move its values into the tables of class `index`.

        `former_id` is the id that the same Python object had when it was last spawned, or 0.
        """
        store = self.stores[index]
        entity.world_state = self
        entity.alive = True
        entity.set_row(store, _take_slot(store.entities, self._free_rows[index], entity))
        entity.scene_index = _take_slot(self.scene.entities, self._free_indices, entity)
        self.changes += 1
        entity.order = self.changes
        for table in store.tables:
            table.reserve(entity.row)
        self._fill_row(entity, store)
        self.entities[entity.id] = entity
        self.members[index][entity] = entity.replica
        if self.references.holders:
            self.references.appeared(entity, former_id)

    def _fill_row(self, entity: Entity, store: ClassTables) -> None:
        row = entity.row
        for column in store.columns:
            table, value = store.tables[column.group], entity.loose[column.index]
            blobs = table.blobs[column.offset]
            if blobs is None:
                if value is not None:
                    column.store(table, row, value)
            elif blobs.plain:
                blobs.values[row] = value
                if table.relayed or entity.held_rights & table.right:
                    table.touch_blob(row, column.offset)
            else:
                blobs.start(row, value)
        entity.loose = NO_VALUES

    def publish(self, entity: Entity, rights: int = -1) -> None:
        """Make the next commit take every field of the object's rows that `rights` cover."""
        store = _store_of(entity)
        for table in store.tables:
            if table.right & rights:
                table.open(entity.row)
        for field in self.fields[store.index]:
            table = field.table
            if table.right & rights:
                if not field.plain:
                    field.rewrite(entity.row)
                table.touch_blob(entity.row, field.offset)
        self.scene.touched.append(entity)

    def catch_up(self, entity: Entity) -> None:
        """Record this node's changes to an object's collections that bypassed their methods."""
        if entity.held_rights:
            for field in self.fields[_store_of(entity).index]:
                if not field.plain:
                    field.catch_up(entity.row)

    def retire(self, entity: Entity, despawn_reason: int) -> None:
        """Remove a despawned object from the world. Later writes to it do not reach its row."""
        store = _store_of(entity)
        self.catch_up(entity)
        entity.end()
        for field in self.fields[store.index]:
            if not field.plain:
                self._seal(entity, field)
        entity.despawn_reason = despawn_reason
        self.changes += 1
        del self.entities[entity.id], self.members[store.index][entity]
        self.departing[entity.id] = entity

    def _seal(self, entity: Entity, field: Any) -> None:
        """Fix a field's final value, if its encoding could change without an assignment."""
        kind = field.kind
        if kind.editable or kind.polled or kind.has_references:
            field.seal(entity.row)
        if kind.editable:
            column = entity.class_layout.columns[field.name]
            entity.loose[column.index] = field.take_collection(entity.row)

    def settle(self) -> None:
        """Clear the references to the retired objects, once their despawn hooks have run."""
        for entity in self.departing.values():
            if self.references.holders:
                self.references.vanished(entity)
            self._spent.append(entity)
        self.departing.clear()
        self.references.relink(self.manager.report.changes)

    def departed(self) -> list[Entity]:
        """Return the objects that were despawned in this tick."""
        return [entity for entity in self.scene.touched if not entity.alive]

    def prepare_commit(self, tick: int) -> None:
        """Date this tick's spawns, and decide which of its despawned rows the commit takes."""
        for entity in self.scene.touched:
            if not entity.born:
                entity.born = tick
        for entity in self._spent:
            for table in _store_of(entity).tables:
                if entity.born in (0, tick):  # no viewer has it, so it needs no commit
                    table.close(entity.row)
                else:  # this is the last chance to send its final values
                    table.hurry(entity.row)

    def finish_tick(self) -> None:
        """Clear this tick's marks and free despawned objects' rows, once all viewers are served."""
        if self.scene.touched:
            for entity in self.scene.touched:
                entity.given = False
            self.scene.touched.clear()
            self.scene.touched_index.clear()
        self.release()

    def release(self) -> None:
        """Free the rows of the settled objects, and move their values back into the objects."""
        bodies = []  # freed last, as a `__del__` of the game's may use the world
        for entity in self._spent:
            self._release(entity)
            if not self.restorable:
                bodies.append(entity.replica)
                entity.let_go()
        self._spent.clear()

    def _release(self, entity: Entity) -> None:
        store, row = _store_of(entity), entity.row
        for column in store.columns:
            if entity.loose[column.index] is IN_ROW:
                entity.loose[column.index] = column.load(store.tables[column.group], row)
        for field in self.fields[store.index]:
            if field.plain:
                if field.versions:
                    field.versions.pop(row, None)
                field.values[row] = field.packed[row] = None
            else:
                field.release(row)
        for table in store.tables:
            table.close(row)
        if self.scene.grid is not None:
            self.scene.grid.remove(entity.scene_index)
        entity.tie = None
        parent = entity.parent
        if parent is not None and parent.alive and parent.parts is not None:
            parent.parts.remove(entity)
            entity.parent = None
        store.entities[row] = self.scene.entities[entity.scene_index] = None
        self._free_rows[store.index].append(row)
        self._free_indices.append(entity.scene_index)
        entity.set_row(None, -1)
        entity.scene_index = -1


def _store_of(entity: Entity) -> ClassTables:
    assert entity.store is not None
    return entity.store


def _take_slot(slots: list[Entity | None], free: list[int], entity: Entity) -> int:
    if not free:
        slots.append(entity)
        return len(slots) - 1
    slot = free.pop()
    slots[slot] = entity
    return slot
