"""The interface of the storage that holds a saved game, which real and simulated disks share.

A store is one table of values, each under a space, a name and an integer key.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeAlias


class StoreError(ValueError):
    """Raised when a saved game cannot be opened, read or written. The message gives the cause."""


class Batch(NamedTuple):
    """One transaction. The `deleted` keys go first, under every name of their space.

    Each of `written` is a space, a name, keys, and either their values or one run of equal ones.
    """

    deleted: Mapping[str, Sequence[int]]
    written: Sequence[tuple[str, str, Sequence[int], list[bytes] | memoryview]]


class PendingWrite(Protocol):
    """A write that has been started in the background."""

    def done(self) -> bool:
        """Return whether the write is durable, or has failed."""

    def exception(self) -> BaseException | None:
        """Wait until the write is done, and return why it failed, or None."""


class OpenStore(Protocol):
    """A store that is open. Nothing in it changes before the first write."""

    name: str

    def names(self, start: str, stop: str) -> Iterator[tuple[str, str]]:
        """Yield each space from `start` up to `stop`, in order, with each of its names."""

    def read(self, space: str, name: str) -> dict[int, bytes]:
        """Return the durable values under a space and a name, by key."""

    def write(self, batch: Batch) -> None:
        """Make all of a batch durable, or raise `StoreError` and write none of it."""

    def start_write(self, batch: Batch) -> PendingWrite:
        """Do what `write` does, without blocking. Only one write may be under way."""

    def close(self) -> None:
        """Let go of the store, so that another node can open it."""


class StoreSource(Protocol):
    """A store that is not a file, such as a simulated one."""

    def _open(self) -> OpenStore: ...


StoreLocation: TypeAlias = str | os.PathLike[str] | StoreSource
