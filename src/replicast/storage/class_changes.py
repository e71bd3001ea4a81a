"""Finds the values of one class's objects that differ from those last stored."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from replicast.kernel.containers import IntList
from replicast.kernel.tables.entity import ClassTables
from replicast.kernel.tables.saved_rows import RowIds, RowSet, SavedBlobs, SavedCells
from replicast.objects.class_layout import ClassLayout
from replicast.replication.blob_fields import BlobField
from replicast.storage.changes import CHUNK, Changes, Values
from replicast.storage.stored_names import stored_class_name, stored_name

Guard = Callable[[], AbstractContextManager[object]]
BYTES_PER_STEP = 32  # of an encoded collection, which take about as long as one small value
STEPS_PER_COLLECTION = 2  # before its bytes are counted
LEAST_BATCH = 128  # new objects that are worth taking ahead of time
COPY_BYTES = 16 << 10  # of blobs that `copy` aims to yield at once


class _BlobChanges:
    """Tracks one blob field. It uses the bytes that were encoded for sending, where it can."""

    def __init__(self, name: str, field: BlobField, ids: RowIds, guard: Guard) -> None:
        self.name = name
        self.field = field
        self.written = RowSet()
        self.edited: dict[int, object] = {}  # rows that were sent as patches, and so lack bytes
        self.saved = SavedBlobs(ids)
        self._ids = ids
        self._guard = guard

    def encode_one(self) -> int:
        """Encode one of the edited rows ahead of time, and return how many steps that took."""
        row, size = self.edited.popitem()[0], 0
        if self._ids.has(row) and self.field.packed[row] is None and not self._is_flagged(row):
            with self._guard():
                size = len(self.field.pack(row))
        return STEPS_PER_COLLECTION + size // BYTES_PER_STEP

    def _is_flagged(self, row: int) -> bool:
        table = self.field.table
        return bool(table.cells[row * table.width + self.field.offset])

    def take(self, rows: IntList) -> tuple[memoryview, list[bytes]]:
        """Return the ids and the bytes of the values in these rows that have changed."""
        field, table, newer = self.field, self.field.table, {}
        for row in self.saved.outdated(rows, field.packed, table.cells, table.width, field.offset):
            with self._guard():
                newer[row] = field.encode(row) if self._is_flagged(row) else field.pack(row)
        return self.saved.take(rows, field.packed, newer)


class _Batch(NamedTuple):
    """The values of some new objects, which were taken ahead of the other changes."""

    rows: IntList
    values: list[Values]


class ClassChanges:
    """Tracks the records of one class. Only `take` changes what counts as stored."""

    def __init__(self, layout: ClassLayout, store: ClassTables, guard: Guard) -> None:
        self._space = stored_class_name(layout)
        self._store = store
        self._ids = ids = RowIds()
        self._deleted: list[int] = []
        self._vacated = RowSet()  # rows that `copy` still needs for the objects that were in them
        self._new: dict[int, None] = {}  # the other rows that have changed hands, if in no batch
        self._batches: dict[int, _Batch] = {}  # by number, from 1
        self._batch_numbers = itertools.count(1)
        self._batch_of: list[int] = []  # by row: the number of its latest batch, or 0
        self._tables = [(table, RowSet(), list[_BlobChanges]()) for table in store.tables]
        self._numbers: list[tuple[str, int, SavedCells]] = []  # with the index of each one's table
        self._identities: list[bytes | None] = []  # by row, each record's value with no name
        self._others = {"": (self._identities, SavedBlobs(ids))}  # the values that are no field's
        self._others_set = RowSet()
        for column in layout.columns.values():
            table, _, blobs = self._tables[column.group]
            if isinstance(field := table.blobs[column.offset], BlobField):
                blobs.append(_BlobChanges(stored_name(column, layout), field, ids, guard))
            else:
                saved = SavedCells(ids, column.offset, column.width)
                self._numbers.append((stored_name(column, layout), column.group, saved))
        self._blobs = [blob for _, _, blobs in self._tables for blob in blobs]
        self._collections = [blob for blob in self._blobs if blob.field.kind.editable]

    # Objects

    def add(self, row: int, id: int) -> None:
        """Start to store the object in a row."""
        self._ids.assign(row, id)
        if not self._vacated.has(row):
            self._new[row] = None

    def remove(self, row: int, id: int) -> None:
        """Delete the record of the object that was in a row."""
        self._ids.assign(row, 0)
        self._deleted.append(id)
        self._vacated.add(row)
        if row < len(self._batch_of) and (batch := self._batches.pop(self._batch_of[row], None)):
            self._new |= dict.fromkeys(batch.rows.items[: batch.rows.size])

    def set_others(self, row: int, identity: bytes, unknown: Mapping[str, bytes] | None) -> None:
        """Set a record's value with no name, and those of the fields that this build lacks."""
        identities = self._identities
        if row >= len(identities):
            identities += [None] * (row + LEAST_BATCH - len(identities))
        identities[row] = identity
        if unknown or len(self._others) > 1:
            self._set_unknown(row, unknown or {})
        if row not in self._new:
            self._others_set.add(row)

    def _set_unknown(self, row: int, values: Mapping[str, bytes]) -> None:
        for name in values:
            if name not in self._others:
                self._others[name] = [], SavedBlobs(self._ids)
        for name, (current, _) in itertools.islice(self._others.items(), 1, None):
            if row >= len(current):
                current += [None] * (self._ids.size - len(current))
            current[row] = values.get(name)

    # Writes

    def note_writes(self) -> None:
        """Note the rows that have been written since the last commit."""
        for table, written, blobs in self._tables:
            if (rows := table.touched_rows()).size:
                written.add_all(rows)
                for blob in blobs:
                    offset = blob.field.offset
                    blob.written.add_flagged(rows, self._ids, table.cells, table.width, offset)

    def note_edits(self) -> None:
        """Note the collections that the last commit has encoded only as patches."""
        for blob in self._collections:
            if blob.field.table.changed.size:
                blob.edited.update(blob.field.patches)

    @property
    def backlog(self) -> int:
        """The number of edited collections that `take` would have to encode."""
        return sum(len(blob.edited) for blob in self._collections)

    def encode_some(self, steps: int, at_least: int) -> tuple[int, int]:
        """Encode collections until both amounts are used up, and return what is left of each."""
        for blob in self._collections:
            while blob.edited and (steps > 0 or at_least > 0):
                steps, at_least = steps - blob.encode_one(), at_least - 1
        return steps, at_least

    def make_room(self) -> bool:
        """Do a step of making memory that `take` will need, and return whether there was one."""
        written = [rows.rows.size for _, rows, _ in self._tables]
        return self._ids.make_room(max(written, default=0)) or any(
            cells.make_room(written[group]) for _, group, cells in self._numbers
        )

    def take_new(self, most: int) -> int:
        """Take the values of some new objects ahead of time, and return how many objects.

        `take` puts them first, and then whatever has changed in them since.
        """
        if (count := min(most, len(self._new))) < LEAST_BATCH:
            return 0
        assigned, number, rows = self._ids.assigned, next(self._batch_numbers), IntList()
        self._batch_of += [0] * (self._ids.size - len(self._batch_of))
        for _ in range(count):
            row = self._new.popitem()[0]
            if self._store.entities[row] is not None:  # or else `remove` is yet to be called
                rows.push(row)
                self._batch_of[row] = number
        assigned.clear()
        assigned.add_all(rows)
        self._batches[number] = _Batch(rows, self._take_values(lambda written: rows))
        assigned.clear()
        return count

    # Results

    def take(self, changes: Changes) -> None:
        """Add the class's changes to `changes`, and count them as stored."""
        assigned = self._ids.assigned

        def with_assigned(written: RowSet) -> IntList:
            written.add_all(assigned.rows)
            written.sort()
            return written.rows

        if self._deleted:
            changes.deleted[self._space], self._deleted = self._deleted, []
        assigned.add_all(self._vacated.rows)
        while self._new:
            assigned.add(self._new.popitem()[0])
        values = self._take_values(with_assigned)
        for batch in self._batches.values():
            changes.written += batch.values
            assigned.add_all(batch.rows)
        changes.written += values
        self._ids.settle()
        self._batches = {}
        for rows in [self._vacated, self._others_set, *(it for _, it, _ in self._tables)]:
            rows.clear()
        for blob in self._blobs:
            blob.written.clear()
            blob.edited.clear()

    def _take_values(self, choose: Callable[[RowSet], IntList]) -> list[Values]:
        """Return the values that differ, in the rows that `choose` gives for each written set."""
        space, found = self._space, []
        by_table = [(table, choose(written)) for table, written, _ in self._tables]
        for name, group, cells in self._numbers:
            table, rows = by_table[group]
            if rows.size:
                found.append(Values(space, name, *cells.take(rows, table.cells, table.width)))
        for blob in self._blobs:
            if (rows := choose(blob.written)).size:
                found.append(Values(space, blob.name, *blob.take(rows)))
        if (rows := choose(self._others_set)).size:
            for name, (current, saved) in self._others.items():
                found.append(Values(space, name, *saved.take(rows, current, {})))
        return [values for values in found if values.keys]

    def copy(self) -> Iterator[list[Values]]:
        """Yield the stored records a few at a time, each as it is when it is yielded."""
        start, count = 0, 1
        while start < self._ids.size:
            stored: list[tuple[str, SavedCells | SavedBlobs]] = [
                *((name, saved) for name, _, saved in self._numbers),
                *((blob.name, blob.saved) for blob in self._blobs),
                *((name, saved) for name, (_, saved) in self._others.items()),
            ]
            some = [
                Values(self._space, name, *it.copy(start, start + count)) for name, it in stored
            ]
            yield some
            size = sum(sum(map(len, it.values)) for it in some if isinstance(it.values, list))
            start += count
            count = max(1, min(2 * count, CHUNK, count * COPY_BYTES // (size + 1)))
