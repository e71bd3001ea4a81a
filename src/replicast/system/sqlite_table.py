"""Reads and writes the table of a store, over one SQLite connection."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Final

from replicast.system.stores import Batch, StoreError

VERSION: Final = 1  # of the table, and of the records that `storage.save_file` puts in it
APPLICATION_ID: Final = int.from_bytes(b"rcst")
ROWS_AT_ONCE: Final = 2048  # since the thread needs the interpreter's lock between statements

_CREATE: Final = """
    CREATE TABLE IF NOT EXISTS records (
        space TEXT NOT NULL, name TEXT NOT NULL, key INTEGER NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (space, name, key)
    ) WITHOUT ROWID
"""
_NEXT_SPACE: Final = "SELECT min(space) FROM records WHERE space >= ? AND space < ?"
_NEXT_NAME: Final = "SELECT min(name) FROM records WHERE space = ? AND name >= ?"
_CAUSES: Final = {
    "SQLITE_NOTADB": "it is not a saved game, nor any SQLite database",
    "SQLITE_CORRUPT": "it is damaged or cut short; use a backup",
    "SQLITE_FULL": "the disk is full",
}


class RecordTable:
    """The records in one SQLite database. `name` is what errors call it."""

    def __init__(self, uri: str, name: str) -> None:
        self.name = name
        with self.errors("open"):
            self.connection = sqlite3.connect(
                uri, uri=True, isolation_level=None, check_same_thread=False
            )
        self._exists = False

    @contextmanager
    def errors(self, verb: str) -> Iterator[None]:
        """Turn an error of SQLite or the file system into a `StoreError` that names the store."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = _CAUSES.get(getattr(error, "sqlite_errorname", ""))
            cause = cause or getattr(error, "strerror", None) or ascii(str(error))[1:-1]
            raise StoreError(f"cannot {verb} {self.name}: {cause}") from None

    def check(self) -> None:
        """Raise `StoreError` unless the database is empty, or is a store that can be read."""
        with self.errors("open"):
            program, version = map(self._one, ("PRAGMA application_id", "PRAGMA user_version"))
            tables = self._one("SELECT count(*) FROM sqlite_master")
        self._exists = program == APPLICATION_ID
        if not self._exists and (program or tables):
            raise StoreError(f"cannot open {self.name}: it is another program's SQLite database")
        if self._exists and version not in range(1, VERSION + 1):
            numbers = f"it has format {version}, and this replicast reads format {VERSION}"
            raise StoreError(f"cannot open {self.name}: {numbers}; a newer replicast may read it")

    def _one(self, query: str, *arguments: str) -> object:
        return self.connection.execute(query, arguments).fetchall()[0][0]

    def names(self, start: str, stop: str) -> Iterator[tuple[str, str]]:
        """Yield each space from `start` up to `stop`, in order, with each of its names."""
        with self.errors("read"):
            while self._exists and isinstance(space := self._one(_NEXT_SPACE, start, stop), str):
                yield from ((space, name) for name in self._names_in(space))
                start = space + "\1"

    def _names_in(self, space: str) -> list[str]:
        names: list[str] = []
        start = ""
        while isinstance(name := self._one(_NEXT_NAME, space, start), str):
            names.append(name)
            start = name + "\1"
        return names

    def read(self, space: str, name: str) -> dict[int, bytes]:
        """Return the values under a space and a name, by key."""
        query = "SELECT CAST(key AS INTEGER), CAST(value AS BLOB) FROM records"
        if not self._exists:
            return {}
        with self.errors("read"):
            rows = self.connection.execute(f"{query} WHERE space = ? AND name = ?", (space, name))
            return dict(rows)

    def write(self, batch: Batch) -> None:
        """Write a batch in one transaction, or raise `StoreError`."""
        execute = self.connection.execute
        with self.errors("write to"), self.connection:
            execute("BEGIN IMMEDIATE")
            if not self._exists:
                execute(f"PRAGMA application_id = {APPLICATION_ID}")
                execute(f"PRAGMA user_version = {VERSION}")
                execute(_CREATE)
            for space, keys in batch.deleted.items():
                self._delete(space, keys)
            for column in batch.written:
                self._insert(*column)
        self._exists = True

    def _delete(self, space: str, keys: Sequence[int]) -> None:
        statement = "DELETE FROM records WHERE space = ? AND name = ? AND key IN ({})"
        for name in self._names_in(space):
            for start, stop in _runs(len(keys)):
                marks = ",".join("?" * (stop - start))
                self.connection.execute(statement.format(marks), (space, name, *keys[start:stop]))

    def _insert(
        self, space: str, name: str, keys: Sequence[int], values: list[bytes] | memoryview
    ) -> None:
        statement = "INSERT OR REPLACE INTO records SELECT ?, ?, * FROM (VALUES {})"
        for start, stop in _runs(len(keys)):
            if isinstance(values, memoryview):
                size = values.nbytes // len(keys)
                run = values.cast("B")[start * size : stop * size].tobytes()
                some = [run[at : at + size] for at in range(0, len(run), size)]
            else:
                some = values[start:stop]
            pairs = chain.from_iterable(zip(keys[start:stop], some, strict=True))
            marks = ",".join(["(?,?)"] * (stop - start))
            self.connection.execute(statement.format(marks), (space, name, *pairs))


def _runs(count: int) -> Iterator[tuple[int, int]]:
    """Split rows into runs whose sizes are powers of two, so that few statements are compiled."""
    start = 0
    while start < count:
        size = min(ROWS_AT_ONCE, 1 << (count - start).bit_length() - 1)
        yield start, start + size
        start += size
