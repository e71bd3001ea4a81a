# cython: boundscheck=False
"""A spatial hash of objects' positions, so that a search costs in proportion to what it finds.

The grid also bounds how far objects have moved, so that a viewer need not check each one again.
Between two readings of `drift`, no object has moved further than their difference, except by a
*jump*, which is a spawn or a long step. The most recent jumps are listed.
"""

from __future__ import annotations

from math import sqrt
from typing import Final

from replicast.kernel.arrays import grown, ints, reals
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.tables.entity import ClassTables

CELL: Final = 0  # the cell's number + 1, or 0 while the object is not on the grid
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
    """One cube of the grid, with the entity indices of the objects inside it."""

    def __init__(self) -> None:
        self.key = 0
        self.members = IntList()


class Grid:
    """Sorts the objects of one world into cubic cells whose edges are `side` long."""

    def __init__(self, side: float) -> None:
        self.side = side
        self._cells_per_unit = min(1 / side, 1e300)
        self.version = 0  # rises with every change
        self.points = reals(3)  # by entity index
        self.drift = 0.0
        self.jumps = 0  # how many there have been
        self.jumpers = ints(JUMPS)  # a ring of their entity indices
        self.jump_ends = reals(6 * JUMPS)  # and of the points that each left and reached
        self._tick = 0
        self._drift_before = 0.0  # `drift` at the start of this tick
        self.cells: list[Cell] = []
        self._indices: dict[int, IntList] = {}  # by class, then row: the entity index + 1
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
        """Put the objects in these rows into the cells for their current positions."""
        self.version += 1
        across, x_offset = store.axes[0]
        along, y_offset = store.axes[1]
        up, z_offset = store.axes[len(store.axes) - 1]
        indices = self._indices.setdefault(store.index, IntList())
        flat = len(store.axes) == 2
        longest = 0.0
        for index in range(rows.size):
            row = rows.items[index]
            entity_index = indices.items[row] - 1 if row < len(indices.items) else -1
            if entity_index < 0:
                entity_index = self._register(store, row)
            if entity_index >= 0:
                x = across.reals[row * across.width + x_offset]
                y = along.reals[row * along.width + y_offset]
                z = 0.0 if flat else up.reals[row * up.width + z_offset]
                longest = max(longest, self._move(entity_index, x, y, z))
        step = sqrt(longest) + SHORTEST_STEP * self.side
        self.drift = max(self.drift, self._drift_before + step)

    def _register(self, store: ClassTables, row: int) -> int:
        """Cache and return the entity index of a row's object, or return -1 if the row is empty."""
        entity = store.entities[row]
        if entity is None:
            return -1
        if entity.scene_index * LINKS >= len(self._links):
            self._links = grown(self._links, 2 * entity.scene_index * LINKS)
            self.points = grown(self.points, 2 * entity.scene_index * 3)
        self.points[3 * entity.scene_index] = NOWHERE
        self._links[entity.scene_index * LINKS + KEY] = -1
        self._links[entity.scene_index * LINKS + STORE] = store.index
        self._links[entity.scene_index * LINKS + ROW] = row
        indices = self._indices[store.index]
        indices.reserve(row + 1)
        indices.items[row] = entity.scene_index + 1
        return entity.scene_index

    def _move(self, entity_index: int, x: float, y: float, z: float) -> float:
        """Move an object to a point, and return the squared length of the step, or 0 for a jump."""
        key = (self._index(x) << 42) | (self._index(y) << 21) | self._index(z)
        if key != self._links[entity_index * LINKS + KEY]:
            self._leave(entity_index)
            self._join(entity_index, key)
        at = 3 * entity_index
        dx, dy, dz = x - self.points[at], y - self.points[at + 1], z - self.points[at + 2]
        step = dx * dx + dy * dy + dz * dz
        longest = LONGEST_STEP * self.side
        if not step < longest * longest:  # NaN too
            self._jump(entity_index, x, y, z)
            step = 0.0
        self.points[at] = x
        self.points[at + 1] = y
        self.points[at + 2] = z
        return step

    def _jump(self, entity_index: int, x: float, y: float, z: float) -> None:
        slot = self.jumps & (JUMPS - 1)
        self.jumps += 1
        self.jumpers[slot] = entity_index
        for axis in range(3):
            self.jump_ends[6 * slot + axis] = self.points[3 * entity_index + axis]
        self.jump_ends[6 * slot + 3] = x
        self.jump_ends[6 * slot + 4] = y
        self.jump_ends[6 * slot + 5] = z

    def _join(self, entity_index: int, key: int) -> None:
        number = self._numbers.get(key)
        if number < 0:
            number = self._open(key)
        cell = self.cells[number]
        self._links[entity_index * LINKS + KEY] = key
        self._links[entity_index * LINKS + CELL] = number + 1
        self._links[entity_index * LINKS + PLACE] = cell.members.size
        cell.members.push(entity_index)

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

    def remove(self, entity_index: int) -> None:
        """Take an object off the grid, if it is on it."""
        if entity_index * LINKS < len(self._links) and self._links[entity_index * LINKS + CELL]:
            indices = self._indices[self._links[entity_index * LINKS + STORE]]
            indices.items[self._links[entity_index * LINKS + ROW]] = 0
            self.points[3 * entity_index] = NOWHERE
            self._leave(entity_index)

    def _leave(self, entity_index: int) -> None:
        if self._links[entity_index * LINKS + CELL] == 0:
            return
        number = self._links[entity_index * LINKS + CELL] - 1
        place = self._links[entity_index * LINKS + PLACE]
        cell = self.cells[number]
        last = cell.members.items[place] = cell.members.items[cell.members.size - 1]
        cell.members.size -= 1
        self._links[last * LINKS + PLACE] = place
        self._links[entity_index * LINKS + CELL] = 0
        if cell.members.size == 0:
            self._numbers.discard(cell.key)
            self._spare.push(number)

    def coordinate(self, entity_index: int, axis: int) -> float:
        """Return one coordinate of an object, or NaN if it is not on the grid."""
        if (
            entity_index * LINKS >= len(self._links)
            or self._links[entity_index * LINKS + CELL] == 0
        ):
            return NOWHERE
        return self.points[3 * entity_index + axis]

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
