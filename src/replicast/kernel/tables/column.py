"""The descriptor behind a replicated field: checks a write, stores it and queues the row."""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel import builtin
from replicast.kernel.arrays import reals
from replicast.kernel.tables.entity import IN_ROW, Entity, ReplicaBase
from replicast.kernel.tables.quantizer import FLOAT_MAX, Quantizer
from replicast.kernel.tables.table import Table

REAL: Final = 0
INTEGER: Final = 1
CHOICE: Final = 2
VECTOR: Final = 3
FORMS: Final = ("real", "integer", "choice", "vector", "blob")


class Column:
    """The descriptor through which a game reads and writes one replicated field.

    The field occupies `width` consecutive words of a row in table `group`, starting at `offset`.
    `kind` is the field's `Kind`, which checks the values that the fast paths do not.
    """

    def __init__(self, name: str, index: int, group: int, offset: int, kind: Any) -> None:
        self.name = name
        self.index = index  # its position in `Entity.loose`
        self.group = group
        self.offset = offset
        self.kind = kind
        self.smooth = False
        self.snap = float("inf")  # a larger change to a smooth field is not interpolated
        self.form = FORMS.index(kind.form)
        self.width = len(kind.quantizers)
        self._quantizer: Quantizer = kind.quantizers[0]
        self._guarded: bool = kind.has_references or kind.has_lists or kind.has_arrays
        self._editable: bool = kind.editable
        self._least = self._beyond = 0.0
        if self.form in (REAL, VECTOR):
            self._least = 0.0 if self._quantizer.wrap else max(self._quantizer.low, -FLOAT_MAX)
            self._beyond = self._quantizer.wrap or self._quantizer.high
        self._parts = reals(self.width)
        self._vector: Any = kind.vector if self.form == VECTOR else None

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self if instance is None else self._get(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        self._set(instance, value)

    def _get(self, replica: ReplicaBase) -> Any:
        store = None if replica is None else replica.__store__
        if store is None:
            entity = self._entity_of(replica)
            value, store = entity.loose[self.index], entity.store
            if value is not IN_ROW or store is None:
                return value
        if store.reads is not None:
            store.reads.push(replica.__row__)
            store.reads.push(self.index)
        table = store.tables[self.group]
        guarded = self._guarded or (self._editable and table.tracks_reads)
        blobs = table.blobs[self.offset] if guarded else None
        return self.load(table, replica.__row__) if blobs is None else blobs.read(replica.__row__)

    def _set(self, replica: ReplicaBase, value: Any) -> None:
        store = None if replica is None else replica.__store__
        if store is None:
            loose = self._entity_of(replica).loose
            if value is not loose[self.index]:
                loose[self.index] = self.kind.check(value)
        else:
            table, row = store.tables[self.group], replica.__row__
            if store.before_write is not None and self.smooth:
                store.before_write(self, row)
            if not replica.__rights__ & table.right:
                entity = replica.__entity__
                entity.world_state.manager.write_without_right(entity, self, value)
            elif self.form == REAL and self._is_plain(value):
                table.reals[row * table.width + self.offset] = value
                table.touch(row)
            else:
                self.store(table, row, value, not table.relayed)
                table.touch(row)

    def _is_plain(self, value: Any) -> bool:
        """Return whether the value is a float that needs no check or conversion, as most are."""
        if type(value) is not float:
            return False
        number: float = value
        return self._least <= number < self._beyond

    def __delete__(self, instance: Any) -> None:
        raise AttributeError(f"{self.kind.label} is a replicated field, and cannot be deleted")

    def _entity_of(self, replica: ReplicaBase) -> Entity:
        if replica is None or replica.__entity__ is None:
            raise AttributeError(f"{self.kind.label} is used before Replica.__init__ has run")
        return replica.__entity__

    def load(self, table: Table, row: int) -> Any:
        """Return the field's value in one row of a table, without logging the read."""
        at = row * table.width + self.offset
        if self.form == REAL:
            return table.reals[at]
        if self.form == INTEGER:
            return table.ints[at]
        if self.form == CHOICE:
            return self.kind.members[table.ints[at]]
        if self.form == VECTOR:
            x, y = table.reals[at], table.reals[at + 1]
            z = table.reals[at + 2] if self.width > 2 else 0.0
            w = table.reals[at + 3] if self.width > 3 else 0.0
            return builtin.of_reals(self._vector, self.width, x, y, z, w)
        blobs = table.blobs[self.offset]
        return None if blobs is None else blobs.values[row]

    def store(self, table: Table, row: int, value: Any, by_player: bool = False) -> None:
        """Check `value` and write it to the row. If the check fails, the row is unchanged."""
        at = row * table.width + self.offset
        if self.form == REAL:
            table.reals[at] = self._quantizer.check_write(value, table.reals[at], by_player)
        elif self.form == INTEGER:
            table.ints[at] = self._quantizer.check_int(value)
        elif self.form == CHOICE:
            table.ints[at] = self.kind.index(value)
        elif self.form == VECTOR:
            if not isinstance(value, tuple) or builtin.size(value) != self.width:
                value = self.kind.check(value)
            for part in range(self.width):
                given = builtin.item(value, part)
                if self._is_plain(given):
                    self._parts[part] = given
                else:
                    held = table.reals[at + part]
                    self._parts[part] = self._quantizer.check_write(given, held, by_player)
            for part in range(self.width):
                table.reals[at + part] = self._parts[part]
        else:
            blobs = table.blobs[self.offset]
            if blobs is not None:
                blobs.assign(row, value)
