"""The descriptor behind a replicated field: checks a write, stores it and queues the row."""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import reals
from replicast.kernel.tables.entity import IN_ROW, Entity, ReplicaBase
from replicast.kernel.tables.quantizer import FLOAT_MAX, Quantizer
from replicast.kernel.tables.table import Table

REAL: Final = 0
INTEGER: Final = 1
CHOICE: Final = 2
VECTOR: Final = 3
FORMS: Final = ("real", "integer", "choice", "vector", "blob")

_new_tuple: Any = tuple.__new__


class Column:
    """`kind` is the field's schema-level description: it checks what the fast paths do not."""

    def __init__(self, name: str, index: int, group: int, lane: int, kind: Any) -> None:
        self.name = name
        self.index = index  # among an entity's loose values
        self.group = group
        self.lane = lane
        self.kind = kind
        self.smooth = False
        self.snap = float("inf")  # a smooth field's step beyond this is a jump
        self.form = FORMS.index(kind.form)
        self.lanes = len(kind.scales)
        self._scale: Quantizer = kind.scales[0]
        self._guarded: bool = kind.has_references or kind.has_lists
        self._editable: bool = kind.editable
        self._least = self._beyond = 0.0
        if self.form == REAL:
            self._least = 0.0 if self._scale.wrap else max(self._scale.low, -FLOAT_MAX)
            self._beyond = self._scale.wrap or self._scale.high
        self._parts = reals(self.lanes)

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self if instance is None else self._get(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        self._set(instance, value)

    def _get(self, body: ReplicaBase) -> Any:
        store = None if body is None else body.__store__
        if store is None:
            entity = self._entity_of(body)
            value, store = entity.loose[self.index], entity.store
            if value is not IN_ROW or store is None:
                return value
        if store.reads is not None:
            store.reads.push(body.__row__)
            store.reads.push(self.index)
        table = store.tables[self.group]
        guarded = self._guarded or (self._editable and table.tracks_reads)
        blobs = table.blobs[self.lane] if guarded else None
        return self.load(table, body.__row__) if blobs is None else blobs.read(body.__row__)

    def _set(self, body: ReplicaBase, value: Any) -> None:
        store = None if body is None else body.__store__
        if store is None:
            loose = self._entity_of(body).loose
            if value is not loose[self.index]:
                loose[self.index] = self.kind.check(value)
        else:
            table, row = store.tables[self.group], body.__row__
            if store.before_write is not None and self.smooth:
                store.before_write(self, row)
            if not body.__rights__ & table.right:
                entity = body.__entity__
                entity.world_state.manager.write_without_right(entity, self, value)
            elif self._is_plain(value):
                table.reals[row * table.width + self.lane] = value
                table.touch(row)
            else:
                self.store(table, row, value, not table.relayed)
                table.touch(row)

    def _is_plain(self, value: Any) -> bool:
        """Whether it is a float that any check would pass unchanged, as most writes are."""
        if type(value) is not float:
            return False
        number: float = value
        return self._least <= number < self._beyond

    def __delete__(self, instance: Any) -> None:
        raise AttributeError(f"{self.kind.label} is a replicated field, and cannot be deleted")

    def _entity_of(self, body: ReplicaBase) -> Entity:
        if body is None or body.__entity__ is None:
            raise AttributeError(f"{self.kind.label} is used before Replica.__init__ has run")
        return body.__entity__

    def load(self, table: Table, row: int) -> Any:
        at = row * table.width + self.lane
        if self.form == REAL:
            return table.reals[at]
        if self.form == INTEGER:
            return table.ints[at]
        if self.form == CHOICE:
            return self.kind.members[table.ints[at]]
        if self.form == VECTOR:
            parts = []
            for part in range(self.lanes):
                parts.append(table.reals[at + part])
            return _new_tuple(self.kind.vector, parts)
        blobs = table.blobs[self.lane]
        return None if blobs is None else blobs.values[row]

    def store(self, table: Table, row: int, value: Any, by_player: bool = False) -> None:
        """Check `value` and write it. If the check fails, nothing has changed."""
        at = row * table.width + self.lane
        if self.form == REAL:
            table.reals[at] = self._scale.check_write(value, table.reals[at], by_player)
        elif self.form == INTEGER:
            table.ints[at] = self._scale.check_int(value)
        elif self.form == CHOICE:
            table.ints[at] = self.kind.index(value)
        elif self.form == VECTOR:
            if not isinstance(value, tuple) or len(value) != self.lanes:
                value = self.kind.check(value)
            for part in range(self.lanes):
                held = table.reals[at + part]
                self._parts[part] = self._scale.check_write(value[part], held, by_player)
            for part in range(self.lanes):
                table.reals[at + part] = self._parts[part]
        else:
            blobs = table.blobs[self.lane]
            if blobs is not None:
                blobs.assign(row, value)
