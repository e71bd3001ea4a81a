# cython: boundscheck=False
"""Where objects are, in hashed cubic cells, so that a search costs what it finds.

It also bounds how far things have moved, so that a viewer need not look at each again. Between two
readings of `drift`, no object has gone further than their difference, except by *jumps*: arrivals
and long steps. The last of those are listed.
"""

from __future__ import annotations

from math import sqrt
from typing import Final

from replicast.kernel.arrays import grown, ints, reals
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.tables.entity import ClassTables

CELL: Final = 0  # the cell's number + 1, or 0 while the seat is not on the grid
PLACE: Final = 1  # its index among the cell's members
STORE: Final = 2
ROW: Final = 3
KEY: Final = 4  # its cell's, or -1
LINKS: Final = 5
EDGE: Final = (1 << 20) - 1  # whatever lies further out shares the outermost cells
JUMPS: Final = 1024  # how many are remembered; a power of two
LONGEST_STEP: Final = 1 / 64  # of a cell's side; a longer move in one tick is a jump
SHORTEST_STEP: Final = 1e-6  # likewise; any less could be rounded out of `drift`
NOWHERE: Final = float("nan")


class Cell:
    def __init__(self) -> None:
        self.key = 0
        self.seats = IntList()


class Grid:
    def __init__(self, side: float) -> None:
        self.side = side
        self._cells_per_unit = min(1 / side, 1e300)
        self.version = 0  # rises with every change
        self.points = reals(3)  # by seat
        self.drift = 0.0
        self.jumps = 0  # how many there have been
        self.jumpers = ints(JUMPS)  # a ring of their seats
        self.jump_ends = reals(6 * JUMPS)  # and of the points that each left and reached
        self._tick = 0
        self._drift_before = 0.0  # this tick
        self.cells: list[Cell] = []
        self._seats: dict[int, IntList] = {}  # by store, then row: the seat + 1
        self._numbers = IntMap()
        self._spare = IntList()
        self._links = ints(LINKS)
        self._bounds = ints(6)  # the lowest and highest cell that was ever used, on each axis
        for axis in range(3):
            self._bounds[axis] = 2 * EDGE

    def follow(self, store: ClassTables) -> None:
        """Move the objects of `store` whose rows the last commit changed."""
        previous = None
        for table, _ in store.axes:
            if table is not previous and table.changed.size:
                tick = table.changed_at[table.changed.items[0]]
                if tick != self._tick:
                    self._tick, self._drift_before = tick, self.drift
                self.place(store, table.changed)
            previous = table

    def place(self, store: ClassTables, rows: IntList) -> None:
        self.version += 1
        across, x_lane = store.axes[0]
        along, y_lane = store.axes[1]
        up, z_lane = store.axes[len(store.axes) - 1]
        seats = self._seats.setdefault(store.index, IntList())
        flat = len(store.axes) == 2
        longest = 0.0
        for index in range(rows.size):
            row = rows.items[index]
            seat = seats.items[row] - 1 if row < len(seats.items) else -1
            if seat < 0:
                seat = self._enrol(store, row)
            if seat >= 0:
                x = across.reals[row * across.width + x_lane]
                y = along.reals[row * along.width + y_lane]
                z = 0.0 if flat else up.reals[row * up.width + z_lane]
                longest = max(longest, self._move(seat, x, y, z))
        step = sqrt(longest) + SHORTEST_STEP * self.side
        self.drift = max(self.drift, self._drift_before + step)

    def _enrol(self, store: ClassTables, row: int) -> int:
        """Note a row's seat, so that its later moves need not visit its entity; -1 if empty."""
        entity = store.entities[row]
        if entity is None:
            return -1
        if entity.seat * LINKS >= len(self._links):
            self._links = grown(self._links, 2 * entity.seat * LINKS)
            self.points = grown(self.points, 2 * entity.seat * 3)
        self.points[3 * entity.seat] = NOWHERE
        self._links[entity.seat * LINKS + KEY] = -1
        self._links[entity.seat * LINKS + STORE] = store.index
        self._links[entity.seat * LINKS + ROW] = row
        seats = self._seats[store.index]
        seats.reserve(row + 1)
        seats.items[row] = entity.seat + 1
        return entity.seat

    def _move(self, seat: int, x: float, y: float, z: float) -> float:
        """Returns the square of the step, or 0 for a jump."""
        key = (self._index(x) << 42) | (self._index(y) << 21) | self._index(z)
        if key != self._links[seat * LINKS + KEY]:
            self._leave(seat)
            self._join(seat, key)
        at = 3 * seat
        dx, dy, dz = x - self.points[at], y - self.points[at + 1], z - self.points[at + 2]
        step = dx * dx + dy * dy + dz * dz
        longest = LONGEST_STEP * self.side
        if not step < longest * longest:  # NaN too
            self._jump(seat, x, y, z)
            step = 0.0
        self.points[at] = x
        self.points[at + 1] = y
        self.points[at + 2] = z
        return step

    def _jump(self, seat: int, x: float, y: float, z: float) -> None:
        slot = self.jumps & (JUMPS - 1)
        self.jumps += 1
        self.jumpers[slot] = seat
        for axis in range(3):
            self.jump_ends[6 * slot + axis] = self.points[3 * seat + axis]
        self.jump_ends[6 * slot + 3] = x
        self.jump_ends[6 * slot + 4] = y
        self.jump_ends[6 * slot + 5] = z

    def _join(self, seat: int, key: int) -> None:
        number = self._numbers.get(key)
        if number < 0:
            number = self._open(key)
        cell = self.cells[number]
        self._links[seat * LINKS + KEY] = key
        self._links[seat * LINKS + CELL] = number + 1
        self._links[seat * LINKS + PLACE] = cell.seats.size
        cell.seats.push(seat)

    def _open(self, key: int) -> int:
        if self._spare.size == 0:
            self._spare.push(len(self.cells))
            self.cells.append(Cell())
        number = self._spare.pop()
        cell = self.cells[number]
        cell.key = key
        self._numbers.put(key, number)
        for axis in range(3):
            index = (key >> (42 - 21 * axis)) & (2 * EDGE + 1)
            self._bounds[axis] = min(self._bounds[axis], index)
            self._bounds[3 + axis] = max(self._bounds[3 + axis], index)
        return number

    def remove(self, seat: int) -> None:
        if seat * LINKS < len(self._links) and self._links[seat * LINKS + CELL]:
            seats = self._seats[self._links[seat * LINKS + STORE]]
            seats.items[self._links[seat * LINKS + ROW]] = 0
            self.points[3 * seat] = NOWHERE
            self._leave(seat)

    def _leave(self, seat: int) -> None:
        if self._links[seat * LINKS + CELL] == 0:
            return
        number = self._links[seat * LINKS + CELL] - 1
        place = self._links[seat * LINKS + PLACE]
        cell = self.cells[number]
        last = cell.seats.items[place] = cell.seats.items[cell.seats.size - 1]
        cell.seats.size -= 1
        self._links[last * LINKS + PLACE] = place
        self._links[seat * LINKS + CELL] = 0
        if cell.seats.size == 0:
            self._numbers.discard(cell.key)
            self._spare.push(number)

    def coordinate(self, seat: int, axis: int) -> float:
        """One coordinate of a seat, or NaN if it is not on the grid."""
        if seat * LINKS >= len(self._links) or self._links[seat * LINKS + CELL] == 0:
            return NOWHERE
        return self.points[3 * seat + axis]

    def search(self, x: float, y: float, z: float, reach: float, found: IntList) -> None:
        """Append the numbers of the cells that may hold something within `reach` of a point."""
        left = max(self._index(x - reach), self._bounds[0])
        right = min(self._index(x + reach), self._bounds[3])
        front = max(self._index(y - reach), self._bounds[1])
        back = min(self._index(y + reach), self._bounds[4])
        bottom = max(self._index(z - reach), self._bounds[2])
        top = min(self._index(z + reach), self._bounds[5])
        if (right - left + 1.0) * (back - front + 1) * (top - bottom + 1) > len(self.cells):
            for number in range(len(self.cells)):
                found.push(number)
            return
        for i in range(left, right + 1):
            for j in range(front, back + 1):
                for k in range(bottom, top + 1):
                    number = self._numbers.get((i << 42) | (j << 21) | k)
                    if number >= 0:
                        found.push(number)

    def _index(self, coordinate: float) -> int:
        shifted = coordinate * self._cells_per_unit + EDGE
        if shifted >= 2 * EDGE:
            return 2 * EDGE
        if shifted > 0:
            return int(shifted)
        return 0  # NaN too
