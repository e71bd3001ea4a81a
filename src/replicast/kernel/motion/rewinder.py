"""Puts a table's smooth fields back to a past moment, as a client would have drawn it."""

from __future__ import annotations

from replicast.kernel.containers import IntList
from replicast.kernel.motion.blend import Blend
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables
from replicast.kernel.tables.table import Table


class Rewinder:
    """Temporarily replaces one table's smooth fields with past values, for lag compensation."""

    def __init__(self, store: ClassTables, table: Table, columns: list[Column]) -> None:
        self._store = store
        self._table = table
        self._blends = [Blend(column) for column in columns]
        self._saved = IntList()  # for each cell: its position, its present bits, 1 if restored

    def go(self, time: float, player: int, drawing: bool) -> None:
        """Rewind the rows to `time`, in ticks, saving their present values.

        Objects that `player` owns are skipped, because that player predicts or writes them in the
        present. With `drawing`, a row that has teleported since `time` is skipped too, because the
        host draws it beside other fields that are in the present.
        """
        table = self._table
        whole = int(time)
        for row in range(len(self._store.entities)):
            if table.changed_at[row] > whole or table.is_touched(row):
                if drawing and (table.jumped_at[row] > whole or row in table.jumping):
                    continue
                entity = self._store.entities[row]
                if entity is not None and 0 < entity.born <= whole and entity.owner != player:
                    self._go(row, time, whole)

    def _go(self, row: int, time: float, whole: int) -> None:
        table, history = self._table, self._table.history
        before = history.find(row, whole) if history.newest(row) > whole else -1
        later = -1 if before < 0 else history.after(row, before)
        share = 0.0
        if before >= 0:
            end = history.until(before)
            begin = history.tick_of(before)
            if table.rested(begin, end):
                begin = end - table.period
            if table.jumped_at[row] < end or row not in table.teleports.get(end, ()):
                share = max(0.0, (time - begin) / (end - begin))
        for blend in self._blends:
            blend.span(history, row, before, later)
            if share > 0 and blend.aim():
                blend.move(share)
            for part in range(blend.count):
                at = row * table.width + blend.offset + part
                self._saved.push(at)
                self._saved.push(table.ints[at])
                self._saved.push(0)
                table.reals[at] = blend.value[part]

    def is_past(self, column: Column, row: int) -> bool:
        """Return whether the rewind has given this field a value other than its present one."""
        items = self._saved.items
        for entry in self._entries(column, row):
            if not items[entry + 2] and self._table.ints[items[entry]] != items[entry + 1]:
                return True
        return False

    def release(self, column: Column, row: int) -> None:
        """Restore one field's present value now, so that `back` will not undo a write to it."""
        for entry in self._entries(column, row):
            self._release(entry)

    def back(self) -> None:
        """End the rewind by restoring all the present values."""
        while self._saved.size:
            self._saved.size -= 3
            self._release(self._saved.size)

    def _release(self, entry: int) -> None:
        items = self._saved.items
        if not items[entry + 2]:
            self._table.ints[items[entry]] = items[entry + 1]
            items[entry + 2] = 1

    def _entries(self, column: Column, row: int) -> list[int]:
        """Return the positions of a field's cells in the saved list, which is sorted by row."""
        items, width = self._saved.items, self._table.width
        if self._store.tables[column.group] is not self._table:
            return []
        low, high = 0, self._saved.size // 3
        while low < high:
            middle = (low + high) // 2
            if items[3 * middle] < row * width:
                low = middle + 1
            else:
                high = middle
        first, entries = row * width + column.offset, []
        for entry in range(3 * low, min(self._saved.size, 3 * (low + width)), 3):
            if first <= items[entry] < first + column.width:
                entries.append(entry)
        return entries
