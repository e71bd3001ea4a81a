# cython: boundscheck=False
"""Writes the changed items of an array to one field of many rows, checked like assignments."""

from __future__ import annotations

from replicast.kernel.arrays import as_reals, ints
from replicast.kernel.containers import IntList
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables
from replicast.kernel.tables.quantizer import FLOAT_MAX, Quantizer


class ColumnScatter:
    """Copies one field from an array to a class's table: `select`, then the checks, then `write`.

    An array is flat, and holds the cells of each object in turn. The object at `places[i]` in it
    has the row `rows[i]`. There is at least one, and `places` is in ascending order.
    """

    def __init__(
        self, store: ClassTables, column: Column, rows: memoryview[int], places: memoryview[int]
    ) -> None:
        self._store = store
        self._table = store.tables[column.group]
        self._offset = column.offset
        self._width = column.width
        self._rows = rows
        self._places = places
        self._size = (places[len(places) - 1] + 1) * self._width
        self._quantizer: Quantizer = column.kind.quantizers[0]
        self._least = 0.0 if self._quantizer.wrap else max(self._quantizer.low, -FLOAT_MAX)
        self._beyond = self._quantizer.wrap or self._quantizer.high
        self._selected = IntList()  # indices into `rows` and `places`
        self._selected.items = ints(len(rows) + 1)
        self._load(ints(1))

    def _load(self, new: memoryview[int]) -> None:
        self._ints = new
        self._reals = as_reals(new)

    def select(self, new: memoryview[int], old: memoryview[int]) -> None:
        """Choose the objects whose cells differ between the arrays, to be given those of `new`."""
        if min(len(new), len(old)) < self._size:
            raise ValueError(f"the array of {self._quantizer.label} has lost some of its items")
        self._load(new)
        selected, places, width = self._selected.items, self._places, self._width
        size = 0
        for index in range(len(places)):
            differences = 0
            for at in range(places[index] * width, (places[index] + 1) * width):
                differences |= new[at] ^ old[at]
            selected[size] = index
            size += differences != 0  # no branch to mispredict
        self._selected.size = size

    def places(self) -> list[int]:
        """Return the selected objects' places in the array."""
        places = []
        for index in range(self._selected.size):
            places.append(self._places[self._selected.items[index]])
        return places

    def first_forbidden(self) -> int:
        """Return the place of the first selected object that this node may not write, or -1."""
        for index in range(self._selected.size):
            chosen = self._selected.items[index]
            entity = self._store.entities[self._rows[chosen]]
            if entity is not None and not entity.held_rights & self._table.right:
                return self._places[chosen]
        return -1

    def holds(self, old: memoryview[int]) -> bool:
        """Return whether the selected rows still have the cells that `old` has for them."""
        selected, rows, places = self._selected.items, self._rows, self._places
        cells, stride, width = self._table.ints, self._table.width, self._width
        differences = 0
        for part in range(width):
            offset = self._offset + part
            for index in range(self._selected.size):
                row, place = rows[selected[index]], places[selected[index]]
                differences |= cells[row * stride + offset] ^ old[place * width + part]
        return differences == 0

    def check(self, by_player: bool) -> None:
        """Raise for the first selected value that an assignment would refuse."""
        table, quantizer, reals = self._table, self._quantizer, self._reals
        selected, places, width = self._selected.items, self._places, self._width
        for index in range(self._selected.size):
            for part in range(width):
                at = places[selected[index]] * width + part
                if quantizer.integral:
                    self._integer(at)
                elif not self._least <= reals[at] < self._beyond:
                    cell = self._rows[selected[index]] * table.width + self._offset + part
                    quantizer.check_write(reals[at], table.reals[cell], by_player)

    def write(self, any_despawned: bool) -> None:
        """Write the selected values to the rows, except those of objects that are despawned."""
        table, integral = self._table, self._quantizer.integral
        selected, width = self._selected.items, self._width
        for index in range(self._selected.size):
            row, at = self._rows[selected[index]], self._places[selected[index]] * width
            if any_despawned and self._is_despawned(row):
                continue
            cell = row * table.width + self._offset
            for part in range(width):
                if integral:
                    table.ints[cell + part] = self._integer(at + part)
                elif self._least <= self._reals[at + part] < self._beyond:
                    table.reals[cell + part] = self._reals[at + part]
                else:
                    table.reals[cell + part] = self._quantizer.check_real(self._reals[at + part])
            table.touch(row)
        self._selected.size = 0
        self._load(ints(1))

    def _is_despawned(self, row: int) -> bool:
        entity = self._store.entities[row]
        return entity is not None and not entity.alive

    def _integer(self, at: int) -> int:
        number, quantizer = self._ints[at], self._quantizer
        return (
            number if quantizer.least <= number <= quantizer.most else quantizer.check_int(number)
        )
