"""Puts a table's smooth fields back to a past moment, as a client would have drawn it."""

from __future__ import annotations

from replicast.kernel.blend import Blend
from replicast.kernel.column import Column
from replicast.kernel.containers import IntList
from replicast.kernel.entity import Store
from replicast.kernel.table import Table


class Rewinder:
    def __init__(self, store: Store, table: Table, columns: list[Column]) -> None:
        self._store = store
        self._table = table
        self._blends = [Blend(column) for column in columns]
        self._covered = IntList()  # for each cell: its place, its present bits, its past bits

    def go(self, time: float, player: int, drawing: bool) -> None:
        """What `player` owns is left alone: that is predicted, or written, in the present.

        With `drawing`, so is a row that has teleported since, because the host draws it beside
        other fields that are in the present.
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
                at = row * table.width + blend.lane + part
                self._covered.push(at)
                self._covered.push(table.ints[at])
                table.reals[at] = blend.value[part]
                self._covered.push(table.ints[at])

    def back(self) -> None:
        """Return to the present. A value that was written meanwhile stands."""
        table, covered = self._table, self._covered
        while covered.size:
            past = covered.pop()
            present = covered.pop()
            at = covered.pop()
            if table.ints[at] == past:
                table.ints[at] = present
