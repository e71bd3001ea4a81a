"""Finds the values of one class's objects that differ from those last stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

from replicast.kernel.tables.entity import ClassTables
from replicast.kernel.tables.saved_rows import RowIds, RowSet, SavedBlobs, SavedCells
from replicast.objects.class_layout import ClassLayout
from replicast.replication.blob_fields import BlobField
from replicast.storage.changes import CHUNK, Changes, Values
from replicast.storage.stored_names import stored_class_name, stored_name

Guard = Callable[[], AbstractContextManager[object]]
BYTES_PER_STEP = 32  # of an encoded collection, which take about as long as one small value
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
        return 1 + size // BYTES_PER_STEP

    def _is_flagged(self, row: int) -> bool:
        table = self.field.table
        return bool(table.cells[row * table.width + self.field.offset])

    def take(self) -> tuple[memoryview, list[bytes]]:
        """Return the ids and the bytes of the values that have changed."""
        field, table, rows, newer = self.field, self.field.table, self.written.rows, {}
        self.written.add_all(self._ids.assigned.rows)
        for row in self.saved.outdated(rows, field.packed, table.cells, table.width, field.offset):
            with self._guard():
                newer[row] = field.encode(row) if self._is_flagged(row) else field.pack(row)
        found = self.saved.take(rows, field.packed, newer)
        self.written.clear()
        self.edited.clear()
        return found


class ClassChanges:
    """Tracks the records of one class. Only `take` changes what counts as stored."""

    def __init__(self, layout: ClassLayout, store: ClassTables, guard: Guard) -> None:
        self._space = stored_class_name(layout)
        self._ids = ids = RowIds()
        self._deleted: list[int] = []
        self._tables = [(table, RowSet(), list[_BlobChanges]()) for table in store.tables]
        self._numbers: list[tuple[str, int, SavedCells]] = []  # with the index of each one's table
        self._others: dict[str, tuple[list[bytes | None], SavedBlobs]] = {}  # that are no field's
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

    def remove(self, row: int, id: int) -> None:
        """Delete the record of the object that was in a row."""
        self._ids.assign(row, 0)
        self._deleted.append(id)

    def set_others(self, row: int, values: Mapping[str, bytes]) -> None:
        """Set those values of a row's record that are not fields of the class."""
        for name in values:
            if name not in self._others:
                self._others[name] = [], SavedBlobs(self._ids)
        for name, (current, _) in self._others.items():
            if row >= len(current):
                current += [None] * (self._ids.size - len(current))
            current[row] = values.get(name)
        self._others_set.add(row)

    # Writes

    def note_writes(self) -> None:
        """Note the rows that have been written since the last commit."""
        for table, written, blobs in self._tables:
            if (rows := table.touched_rows()).size:
                written.add_all(rows)
                for blob in blobs:
                    blob.written.add_flagged(rows, table.cells, table.width, blob.field.offset)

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

    # Results

    def take(self, changes: Changes) -> None:
        """Add the class's changes to `changes`, and count them as stored."""
        space, assigned, found = self._space, self._ids.assigned.rows, []
        if self._deleted:
            changes.deleted[space], self._deleted = self._deleted, []
        for rows in [self._others_set, *(written for _, written, _ in self._tables)]:
            rows.add_all(assigned)
        for name, group, cells in self._numbers:
            table, written, _ = self._tables[group]
            if written.rows.size:
                found.append(
                    Values(space, name, *cells.take(written.rows, table.cells, table.width))
                )
        for blob in self._blobs:
            if blob.written.rows.size or assigned.size:
                found.append(Values(space, blob.name, *blob.take()))
        for name, (current, saved) in self._others.items() if self._others_set.rows.size else ():
            found.append(Values(space, name, *saved.take(self._others_set.rows, current, {})))
        for rows in [self._others_set, *(written for _, written, _ in self._tables)]:
            rows.clear()
        self._ids.settle()
        changes.written += [values for values in found if values.keys]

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
