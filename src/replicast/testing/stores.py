"""Simulated storage for saved games, whose writes take simulated time and can be cut by a crash."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

from replicast.system.sqlite_store import SqliteStore
from replicast.system.sqlite_table import RecordTable
from replicast.system.stores import Batch, OpenStore, PendingWrite, StoreError, StoreLocation

LATENCY = 0.01  # seconds that a write takes, unless a `Store` says otherwise


class SimulatedClock(Protocol):
    """What a simulated store needs from its network."""

    @property
    def now(self) -> float:
        """Simulated seconds since the start."""


class _SimulatedWrite:
    """A write that reaches the store once its time has come."""

    def __init__(self, clock: SimulatedClock, latency: float, write: Callable[[], None]) -> None:
        self.halfway = clock.now + latency / 2
        self._clock = clock
        self._due = clock.now + latency
        self._write: Callable[[], None] | None = write
        self._error: StoreError | None = None

    def done(self) -> bool:
        """Return whether the write's time has come."""
        return self._clock.now >= self._due

    def exception(self) -> StoreError | None:
        """Make the write now if it has not been made, and return why it failed, or None."""
        write, self._write = self._write, None
        try:
            if write is not None:
                write()
        except StoreError as error:
            self._error = error
        return self._error


class SimulatedStore:
    """An open store whose background writes happen in simulated time, on the node's own thread."""

    def __init__(
        self,
        clock: SimulatedClock,
        table: RecordTable | OpenStore,
        write: Callable[[Batch], None],
        close: Callable[[], None],
        latency: Callable[[], float] = lambda: LATENCY,
    ) -> None:
        self.name, self.names, self.read = table.name, table.names, table.read
        self._clock = clock
        self._write = write
        self._close: Callable[[], None] | None = close
        self._latency = latency
        self._pending: _SimulatedWrite | None = None

    def write(self, batch: Batch) -> None:
        """Write a batch at once. After a crash it goes nowhere."""
        if self._close is not None:
            self._write(batch)

    def start_write(self, batch: Batch) -> PendingWrite:
        """Start a write that takes simulated time."""
        self._pending = _SimulatedWrite(self._clock, self._latency(), partial(self.write, batch))
        return self._pending

    def crash(self) -> None:
        """Let go of the store as a dead process does. A write that is half done has committed."""
        if self._pending is not None and self._clock.now >= self._pending.halfway:
            self._pending.exception()
        self.close()

    def close(self) -> None:
        """Let go of the store, so that another node can open it."""
        close, self._close = self._close, None
        if close is not None:
            close()


class Store:
    """A simulated disk for one saved game. Give it to a node as `store=`, and later to the next.

    A write takes `latency` simulated seconds. While `full` is True, every write fails. When the
    network crashes the node, the store keeps what a real one would.
    """

    def __init__(self, network: SimulatedClock, *, latency: float = LATENCY) -> None:
        if not 0 <= latency < math.inf:
            raise ValueError(f"latency is a number of seconds, 0 or more, not {latency!r}")
        self.latency = latency
        self.full = False
        self._network = network
        self._table = RecordTable("file::memory:", "the simulated store")
        self._is_open = False

    def __del__(self) -> None:
        if hasattr(self, "_table"):
            self._table.connection.close()

    def _open(self) -> OpenStore:
        if self._is_open:
            raise StoreError("another server has the simulated store open; close or crash it first")
        self._is_open = True
        return SimulatedStore(
            self._network, self._table, self._write, self._release, lambda: self.latency
        )

    def _write(self, batch: Batch) -> None:
        if self.full:
            raise StoreError("cannot write to the simulated store: the disk is full")
        self._table.write(batch)

    def _release(self) -> None:
        self._is_open = False


def open_simulated(clock: SimulatedClock, location: StoreLocation) -> OpenStore:
    """Open a `Store`, or a real file that is then written in simulated time."""
    if isinstance(location, Store):
        return location._open()
    file = SqliteStore(location)
    return SimulatedStore(clock, file, file.write, file.close)
