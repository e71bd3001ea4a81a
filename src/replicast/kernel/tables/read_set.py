"""Finds the objects in which a field has been written since the game's rule read it."""

from __future__ import annotations

from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Table


class ReadField:
    """Remembers the rows in which a visibility rule read one field, and detects later writes.

    A number is compared with the bits that were read. Any other value counts as written while its
    cell is flagged, and also if the last commit found a change that had not been flagged.
    """

    def __init__(self, table: Table, column: Column) -> None:
        self._table = table
        self._offset = column.offset
        self._width = column.width
        self._blob: bool = table.quantizers[column.offset] is None
        self._rows = IntMap()
        self._seen = IntList()  # by row and word: the bits, or the last tick whose value was read

    def note(self, row: int, tick: int) -> None:
        """Remember the value that a rule has read in `row`.

        The first read is kept, because a later one may have been made for only some of the players.
        """
        if self._rows.get(row) >= 0:
            return
        table = self._table
        self._rows.put(row, 1)
        while self._seen.size < (row + 1) * self._width:
            self._seen.push(0)
        for part in range(self._width):
            bits = table.ints[row * table.width + self._offset + part]
            self._seen.items[row * self._width + part] = tick - (bits == 0) if self._blob else bits

    def forget(self, row: int) -> None:
        """Stop watching this field in `row`."""
        self._rows.discard(row)

    def find_written(self, found: IntMap) -> None:
        """Add to `found` every watched row in which the field has changed since it was read."""
        table = self._table
        for row in range(self._seen.size // self._width):
            if table.is_touched(row) and self._rows.get(row) >= 0 and self._differs(row):
                found.put(row, 1)
        for index in range(table.changed.size if self._blob else 0):
            row = table.changed.items[index]
            stamp = table.stamp(row, self._offset)
            if self._rows.get(row) >= 0 and stamp > self._seen.items[row]:
                found.put(row, 1)

    def _differs(self, row: int) -> bool:
        table = self._table
        for part in range(self._width):
            seen = 0 if self._blob else self._seen.items[row * self._width + part]
            if table.ints[row * table.width + self._offset + part] != seen:
                return True
        return False


class ReadSet:
    """Tracks which fields the visibility rules have read, in each object of one class."""

    def __init__(self, store: ClassTables, columns: list[Column]) -> None:
        self.fields: dict[int, ReadField] = {}  # by the column's index
        self._store = store
        self._columns = columns
        self._reads = IntList()
        self._outer: IntList | None = None  # the log of a rewind that is under way

    def begin(self) -> None:
        """Start logging every read of the class's fields."""
        self._reads.size = 0
        self._outer, self._store.reads = self._store.reads, self._reads

    def end(self, row: int, tick: int) -> None:
        """Stop logging, and remember the logged reads that belong to `row`."""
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
