"""Keeps a store in a SQLite file, which one node writes and any number of tools may read.

Beside `world.db` are SQLite's own `world.db-wal` and `world.db-shm` while it is open or after a
crash, and the empty `world.db-lock`, which the writer holds locked. Closing any descriptor of a
file drops all the process's locks on it, so nothing here opens a file that SQLite may have open.
"""

import os
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Final

from replicast.system.files import OWNER_ONLY
from replicast.system.sqlite_table import RecordTable
from replicast.system.stores import Batch, PendingWrite, StoreError

MAGIC: Final = b"SQLite format 3\0"
_SETTINGS: Final = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # without which macOS leaves a commit in the drive's cache
    "wal_autocheckpoint = 1",  # so that a copy of the main file alone is not far behind
    f"journal_size_limit = {16 << 20}",
    "secure_delete = ON",
)


class SqliteStore:
    """A store in a file, open for writing. It writes on a thread of its own."""

    def __init__(self, location: object) -> None:
        self._path = path = _path_of(location)
        self.name = f"the store {path}"
        _require_writable(path, self.name)
        self._has_written = False
        with ExitStack() as stack:
            self._lock(stack)
            _refuse_stale_log(path, self.name)
            self._create(path, stack)
            self._writer, self._reader = (
                RecordTable(f"{path.as_uri()}?mode=rw", self.name) for _ in range(2)
            )
            for table in (self._writer, self._reader):
                stack.callback(table.connection.close)
                table.check()
            self._thread = stack.enter_context(ThreadPoolExecutor(1, "replicast store"))
            self._closing = stack.pop_all()

    def names(self, start: str, stop: str) -> Iterator[tuple[str, str]]:
        """Yield each space from `start` up to `stop`, in order, with each of its names."""
        return self._reader.names(start, stop)

    def read(self, space: str, name: str) -> dict[int, bytes]:
        """Return the durable values under a space and a name, by key. No write holds it up."""
        return self._reader.read(space, name)

    def _create(self, path: Path, stack: ExitStack) -> None:
        """Create a private file if there is none, and remove it again if nothing is written."""
        try:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, OWNER_ONLY))
        except FileExistsError:
            return
        except OSError as error:
            raise StoreError(f"cannot create {self.name}: {error.strerror}") from None
        stack.callback(self._discard, path)

    def _discard(self, path: Path) -> None:
        with suppress(OSError):
            if not self._has_written:
                path.unlink()

    def _lock(self, stack: ExitStack) -> None:
        """Take the writer's lock, which the system releases if the process dies."""
        with ExitStack() as created:
            self._create(path := _beside(self._path, "lock"), created)
            lock = RecordTable(f"{path.as_uri()}?mode=rw", self.name)
            stack.callback(lock.connection.close)
            discard = created.pop_all()
        with lock.errors("lock"):
            try:
                for step in ("PRAGMA busy_timeout = 100", "PRAGMA journal_mode = OFF"):
                    lock.connection.execute(step).fetchall()
                lock.connection.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                advice = "close that one, or give this one a file of its own"
                raise StoreError(f"another server has {self.name} open; {advice}") from None
        stack.push(discard)

    def write(self, batch: Batch) -> None:
        """Make all of a batch durable, or raise `StoreError` and write none of it."""
        if self._has_written:
            self._writer.write(batch)
            return
        with self._writer.errors("write to"):
            for path in (self._path, _beside(self._path, "wal"), _beside(self._path, "shm")):
                with suppress(FileNotFoundError, PermissionError):  # some drives have no modes
                    path.chmod(OWNER_ONLY)
            for setting in _SETTINGS:
                self._writer.connection.execute(f"PRAGMA {setting}").fetchall()
        self._writer.write(batch)
        self._has_written = True
        self._reader.check()

    def start_write(self, batch: Batch) -> PendingWrite:
        """Do what `write` does, on the store's thread."""
        return self._thread.submit(self.write, batch)

    def close(self) -> None:
        """Wait for a write that is under way, and close the file."""
        self._closing.close()


def _path_of(location: object) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f'store takes the name of a file, as in store="world.db", not {location!r}')
    text = os.fsdecode(location)
    if not text.strip() or text == ":memory:" or "://" in text or "\0" in text:
        raise StoreError(f'a store is the name of a file, such as "world.db", not {text!r}')
    path = Path(os.path.realpath(os.path.expanduser(text)))
    if os.path.isdir(path) or text.endswith(("/", os.sep)):
        raise StoreError(f"the store {path} is a folder; name a file, such as world.db")
    if os.path.exists(path) and not os.path.isfile(path):
        raise StoreError(f"the store {path} is not an ordinary file")
    return path


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")


def _require_writable(path: Path, name: str) -> None:
    if not os.path.isdir(path.parent):
        raise StoreError(f"cannot open {name}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise StoreError(f"cannot open {name}: the folder {path.parent} is read-only")
    if os.path.exists(path) and not os.access(path, os.R_OK | os.W_OK):
        raise StoreError(f"cannot open {name}: it is read-only, or is another user's")


def _refuse_stale_log(path: Path, name: str) -> None:
    """Raise if a backup was copied over a crashed store, whose log SQLite would then mix in."""
    log = _beside(path, "wal")
    if os.path.exists(path) and os.path.exists(log) and log.stat().st_size:
        with path.open("rb") as file:
            head = file.read(20)
        if head.startswith(MAGIC) and head[18:] == b"\1\1":  # it has never had a log
            advice = f"{log.name} is left from the file that it replaced; delete that"
            raise StoreError(f"cannot open {name}: {advice}")


def is_database(location: str) -> bool:
    """Return whether a file, which this process does not have open, is a SQLite database."""
    with suppress(OSError), open(os.path.expanduser(location), "rb") as file:
        return file.read(len(MAGIC)) == MAGIC
    return False


@contextmanager
def reading(location: str | os.PathLike[str]) -> Iterator[RecordTable]:
    """Open a store for reading. It shows one moment, even while a server writes to it."""
    with _opened(location) as table:
        table.connection.execute("BEGIN")
        yield table


@contextmanager
def _opened(location: str | os.PathLike[str]) -> Iterator[RecordTable]:
    path = _path_of(location)
    if not os.path.exists(path):
        raise StoreError(f"there is no store {path}")
    writable = os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)
    frozen = not writable and not _beside(path, "wal").exists()
    mode = "immutable=1" if frozen else "mode=rw"  # or SQLite would leave its files behind
    table = RecordTable(f"{path.as_uri()}?{mode}", f"the store {path}")
    with closing(table.connection):
        table.check()
        yield table


def back_up(source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
    """Copy one moment of a store to a new private file, which appears whole or not at all."""
    import tempfile  # slow to import, and a server never needs it

    target = _path_of(destination)
    if os.path.lexists(target):
        raise StoreError(f"{target} exists already, and a backup replaces nothing")
    _require_writable(target, f"the backup {target}")
    with _opened(source) as table, table.errors("back up"):
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".backup-")  # mode 600
        try:
            with os.fdopen(descriptor, "wb") as file:
                table.connection.execute("VACUUM INTO ?", (draft,))
                os.fsync(file.fileno())
            os.rename(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
