"""Finds the objects in which a field has been written since the game's rule read it."""

from __future__ import annotations

from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Table


class ReadField:
    """One field, in the rows where it was read.

    A number is compared with its bits as they were read. Any other value counts as written while
    its cell says so, and also if the last commit found a change that nothing had announced.
    """

    def __init__(self, table: Table, column: Column) -> None:
        self._table = table
        self._lane = column.lane
        self._lanes = column.lanes
        self._blob: bool = table.scales[column.lane] is None
        self._rows = IntMap()
        self._seen = IntList()  # by row and lane: the bits, or the last tick whose value was read

    def note(self, row: int, tick: int) -> None:
        """The first read stands, since a later one may be for only some of the players."""
        if self._rows.get(row) >= 0:
            return
        table = self._table
        self._rows.put(row, 1)
        while self._seen.size < (row + 1) * self._lanes:
            self._seen.push(0)
        for part in range(self._lanes):
            bits = table.ints[row * table.width + self._lane + part]
            self._seen.items[row * self._lanes + part] = tick - (bits == 0) if self._blob else bits

    def forget(self, row: int) -> None:
        self._rows.discard(row)

    def find_written(self, found: IntMap) -> None:
        table = self._table
        for row in range(self._seen.size // self._lanes):
            if table.is_touched(row) and self._rows.get(row) >= 0 and self._differs(row):
                found.put(row, 1)
        for index in range(table.changed.size if self._blob else 0):
            row = table.changed.items[index]
            stamp = table.stamp(row, self._lane)
            if self._rows.get(row) >= 0 and stamp > self._seen.items[row]:
                found.put(row, 1)

    def _differs(self, row: int) -> bool:
        table = self._table
        for part in range(self._lanes):
            seen = 0 if self._blob else self._seen.items[row * self._lanes + part]
            if table.ints[row * table.width + self._lane + part] != seen:
                return True
        return False


class ReadSet:
    """The fields that rules have read, in each object of one store."""

    def __init__(self, store: ClassTables, columns: list[Column]) -> None:
        self.fields: dict[int, ReadField] = {}  # by the column's index
        self._store = store
        self._columns = columns
        self._reads = IntList()
        self._outer: IntList | None = None  # the log of a rewind that is under way

    def begin(self) -> None:
        """Start to log reads."""
        self._reads.size = 0
        self._outer, self._store.reads = self._store.reads, self._reads

    def end(self, row: int, tick: int) -> None:
        """Stop, and note those that were of `row`."""
        self._store.reads = None if self._outer is self._reads else self._outer
        while self._reads.size:
            index = self._reads.pop()
            if self._reads.pop() == row:
                if index not in self.fields:
                    column = self._columns[index]
                    self.fields[index] = ReadField(self._store.tables[column.group], column)
                field = self.fields[index]
                field.note(row, tick)

    def take_written(self) -> list[Entity]:
        """Return the objects in which a noted field has been written, and forget their reads."""
        found = IntMap()
        for field in self.fields.values():
            field.find_written(found)
        entities = []
        for row in sorted(found.members()):
            for field in self.fields.values():
                field.forget(row)
            entity = self._store.entities[row]
            if entity is not None:
                entities.append(entity)
        return entities
