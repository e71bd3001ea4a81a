"""Remembers the values that were last stored for each row, and finds those that differ now.

Each `take` returns the ids of the objects whose value has changed, with the new values, and counts
those as stored. Each `copy` returns the stored values of a range of rows again.
"""

from __future__ import annotations

import mmap

from replicast.kernel.arrays import grown, words
from replicast.kernel.containers import IntList

MANY = 4096  # rows
GROWTH_STEP = 512 << 10  # bytes of new memory that are first written in one tick


def _roomy(size: int) -> int:
    return size + (size >> 2)


class SpareArray:
    """An array that is made in steps, as the first write to new memory is slow."""

    def __init__(self) -> None:
        self._memory: mmap.mmap | None = None

    def step(self, count: int) -> bool:
        """Do a step of making an array of at least `count` words. Return False if it is ready."""
        if self._memory is None or len(self._memory) < 8 * count:
            self._memory = mmap.mmap(-1, 8 * (count + (count >> 3)), access=mmap.ACCESS_COPY)
        left = len(self._memory) - self._memory.tell()
        return self._memory.write(bytes(min(left, GROWTH_STEP))) > 0

    def take(self, count: int) -> memoryview[int]:
        """Return `count` zeroed words. They are the spare array if they fill much of it."""
        memory = self._memory
        if memory is None or not len(memory) // 4 < 8 * count <= len(memory):
            return words(count)
        self._memory = None
        return memoryview(memory).cast("Q")[:count]

    def grow(self, array: memoryview[int], count: int) -> memoryview[int]:
        """Do a step of enlarging an array to `count` words, and return it or its larger copy."""
        if self.step(count):
            return array
        larger = self.take(count)
        larger.cast("B")[: 8 * len(array)] = memoryview(array).cast("B")
        return larger


def _is_nearly_full(capacity: int, size: int) -> bool:
    return size > MANY and capacity < size + (size >> 3)


class RowSet:
    """A set of rows, which lists them in the order in which they were added, until `sort`."""

    def __init__(self) -> None:
        self.rows = IntList()
        self._marks = memoryview(bytearray(8))

    def has(self, row: int) -> bool:
        """Return whether the row is in the set."""
        return row < len(self._marks) and self._marks[row] != 0

    def add(self, row: int) -> None:
        """Add a row, unless it is in the set already."""
        if row >= len(self._marks):
            self._grow(2 * row)
        if not self._marks[row]:
            self._marks[row] = 1
            self.rows.push(row)

    def _grow(self, size: int) -> None:
        self._marks = memoryview(bytearray(self._marks).ljust(size, b"\0"))

    def add_all(self, rows: IntList) -> None:
        """Add each row of a list."""
        listed, marks = rows.items, self._marks
        for index in range(rows.size):
            row = listed[index]
            if row >= len(marks) or not marks[row]:
                self.add(row)

    def add_flagged(
        self, rows: IntList, ids: RowIds, cells: memoryview[int], width: int, offset: int
    ) -> None:
        """Add the rows of a list that have an id, and whose cell at `offset` is not zero."""
        listed = rows.items
        for index in range(rows.size):
            row = listed[index]
            if cells[row * width + offset] and ids.has(row):
                self.add(row)

    def sort(self) -> None:
        """List the rows in rising order if they are many, because memory is read faster so."""
        listed, marks, count = self.rows.items, self._marks, 0
        if self.rows.size > len(marks) >> 7:
            for row in range(len(marks)):
                if marks[row]:
                    listed[count] = row
                    count += 1

    def clear(self) -> None:
        """Remove every row."""
        listed, marks = self.rows.items, self._marks
        for index in range(self.rows.size):
            marks[listed[index]] = 0
        self.rows.size = 0


class RowIds:
    """The id of the object in each row of one class. It is 0 where nothing is to be stored."""

    def __init__(self) -> None:
        self.size = 0  # the rows from here on have never had an id
        self.current = words(8)
        self.stored = words(8)
        self.assigned = RowSet()  # the rows that have changed hands since `settle`
        self.found = IntList()  # scratch space, which the class's fields share
        self._keys = words(0)  # the latest result of `of_found`
        self._spare = SpareArray()

    def make_room(self, written: int) -> bool:
        """Do a step of making memory that will be needed, and return whether there was one.

        `written` is the number of rows that may have changed.
        """
        if _is_nearly_full(len(self.current), self.size):
            self.current = self._spare.grow(self.current, _roomy(self.size))
        elif _is_nearly_full(len(self.stored), self.size):
            self.stored = self._spare.grow(self.stored, _roomy(self.size))
        else:
            return written > MANY and self._spare.step(written)
        return True

    def assign(self, row: int, id: int) -> None:
        """Give a row to an object, all of whose values are then taken, or with 0 to none."""
        if row >= len(self.current):
            self.current = grown(self.current, 2 * row)
        if row >= len(self.stored):
            self.stored = grown(self.stored, 2 * row)
        self.size = max(self.size, row + 1)
        self.current[row] = id
        self.assigned.add(row)

    def has(self, row: int) -> bool:
        """Return whether the row holds an object that is to be stored."""
        return row < self.size and self.current[row] != 0

    def settle(self) -> None:
        """Count the present ids as stored, once every field's changes have been taken."""
        for index in range(self.assigned.rows.size):
            row = self.assigned.rows.items[index]
            self.stored[row] = self.current[row]
        self.assigned.clear()

    def of_found(self, ids: memoryview[int]) -> memoryview[int]:
        """Return what `ids` has for each of the rows in `found`. Nobody may write the result.

        Where very many objects change, they are often the same as before, and need no new array.
        """
        listed, size, keys = self.found.items, self.found.size, self._keys
        out = keys
        if len(out) == size:
            index = 0
            while index < size and out[index] == ids[listed[index]]:
                index += 1
            if index == size:
                return keys
        keys = self._spare.take(size)
        out = keys
        for index in range(size):
            out[index] = ids[listed[index]]
        if size > MANY:
            self._keys = keys
        return keys


class SavedCells:
    """The stored values of a numeric field, which has `count` cells from `offset` in each row."""

    def __init__(self, ids: RowIds, offset: int, count: int) -> None:
        self._ids = ids
        self._offset = offset
        self._count = count
        self._saved = words(count)
        self._spare = SpareArray()

    def make_room(self, written: int) -> bool:
        """Do a step of making memory that will be needed, as `RowIds.make_room` does."""
        if _is_nearly_full(len(self._saved) // self._count, self._ids.size):
            self._saved = self._spare.grow(self._saved, _roomy(self._ids.size) * self._count)
            return True
        return written > MANY and self._spare.step(written * self._count)

    def take(
        self, rows: IntList, cells: memoryview[int], width: int
    ) -> tuple[memoryview[int], memoryview[int]]:
        """Return the ids and the cells of those among `rows` that have changed."""
        ids, count = self._ids, self._count
        if len(self._saved) < ids.size * count:
            self._saved = grown(self._saved, _roomy(ids.size) * count)
        ids.found.reserve(rows.size)
        saved, found, listed, current = self._saved, ids.found.items, rows.items, ids.current
        size, offset, any_assigned = ids.size, self._offset, ids.assigned.rows.size > 0
        total = 0
        for index in range(rows.size):
            row = listed[index]
            if row < size:
                changed = any_assigned and ids.assigned.has(row)
                source, target = row * width + offset, row * count
                for part in range(count):
                    word = cells[source + part]
                    if word != saved[target + part]:
                        saved[target + part] = word
                        changed = True
                if changed and current[row] != 0:
                    found[total] = row
                    total += 1
        ids.found.size = total
        return ids.of_found(ids.current), self._of_found()

    def copy(self, start: int, stop: int) -> tuple[memoryview[int], memoryview[int]]:
        """Return the ids and the stored cells of the rows from `start` up to `stop`."""
        ids = self._ids
        ids.found.size = 0
        for row in range(start, min(stop, ids.size)):
            if ids.stored[row]:
                ids.found.push(row)
        return ids.of_found(ids.stored), self._of_found()

    def _of_found(self) -> memoryview[int]:
        found, count = self._ids.found, self._count
        values = self._spare.take(found.size * count)
        out, saved, listed = values, self._saved, found.items
        for index in range(found.size):
            source, target = listed[index] * count, index * count
            for part in range(count):
                out[target + part] = saved[source + part]
        return values


class SavedBlobs:
    """The stored values of a field that is kept as bytes. A row may have no value."""

    def __init__(self, ids: RowIds) -> None:
        self._ids = ids
        self._saved: list[bytes | None] = []

    def outdated(
        self,
        rows: IntList,
        packed: list[bytes | None],
        cells: memoryview[int],
        width: int,
        offset: int,
    ) -> list[int]:
        """Return those among `rows` whose bytes are missing, or are flagged as changed."""
        found = []
        for index in range(rows.size):
            row = rows.items[index]
            if self._ids.has(row) and (cells[row * width + offset] or packed[row] is None):
                found.append(row)
        return found

    def take(
        self, rows: IntList, packed: list[bytes | None], newer: dict[int, bytes]
    ) -> tuple[memoryview[int], list[bytes]]:
        """Return the ids and bytes of those among `rows` that have changed.

        A row's bytes are those in `newer`, or else in `packed`. None leaves what is stored.
        """
        ids, saved = self._ids, self._saved
        values: list[bytes] = []
        saved += [None] * (ids.size - len(saved))
        ids.found.size = 0
        for index in range(rows.size):
            row = rows.items[index]
            if ids.assigned.has(row):
                saved[row] = None
            if ids.has(row):
                data = newer.get(row, packed[row]) if newer else packed[row]
                if data is not None and (saved[row] is None or data != saved[row]):
                    saved[row] = data
                    ids.found.push(row)
                    values.append(data)
        return ids.of_found(ids.current), values

    def copy(self, start: int, stop: int) -> tuple[memoryview[int], list[bytes]]:
        """Return the ids and the stored bytes of the rows from `start` up to `stop`."""
        ids = self._ids
        values: list[bytes] = []
        ids.found.size = 0
        for row in range(start, min(stop, len(self._saved))):
            data = self._saved[row]
            if data is not None and ids.stored[row]:
                ids.found.push(row)
                values.append(data)
        return ids.of_found(ids.stored), values
