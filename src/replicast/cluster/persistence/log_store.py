"""A `ChangeStore` in a zone's log, which it compacts in the background.

    write   version prefix, encoded changes, flags:8

A *checkpoint* holds what has changed since the one before. A *copy* repeats every stored record,
in many small writes between the checkpoints, and so changes nothing. The log can be read from the
start of any complete copy, or from a checkpoint that is whole. Those are its *bases*.

The log keeps two bases. If a part of the newer copy is damaged, reading starts from the older one.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final

from replicast.cluster.bus.base import ClusterError
from replicast.cluster.persistence.log import EntryKind, Write, ZoneLog
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.kernel.bits import Malformed
from replicast.storage.change_codec import Piece, pack_changes, pack_values, unpack_changes
from replicast.storage.changes import CHUNK, Changes, Contents, Values

log = logging.getLogger(__name__)

BEGINS, ENDS = 1, 2  # flags: the write is the first of a base, or its last
LEAST_GROWTH: Final = 64 << 10  # bytes that are written between two bases, at least
ENTRIES_PER_BASE: Final = 512  # or this many entries, since each takes a request to read
OVERDUE: Final = 2  # times that growth, after which a copy no longer gives way to checkpoints
KINDS: Final = (EntryKind.CHANGES, EntryKind.LAST_CHANGES, EntryKind.COPY)


class LogStore:
    """Writes changes to a zone's log. `base` is the number of the entry that it was read from.

    `copy` yields every stored record, a few at a time, as the latest changes have left it.
    """

    def __init__(self, log: ZoneLog, base: int, copy: Callable[[], Iterator[list[Values]]]) -> None:
        self.last_size = 0  # the bytes of the latest checkpoint, and of those written ahead of it
        self._encoded = 0  # the same, for the next one
        self._log = log
        self._copy = copy
        self._base = base
        self._base_size = 0
        self._based_at = 0, 0  # the log's counts of bytes and entries when that base was complete
        self._writes = 0  # checkpoints and parts of a copy that are not durable yet
        self._copying: Iterator[list[Values]] | None = None
        self._copy_start = self._copy_size = 0

    @property
    def busy(self) -> bool:
        """Whether a checkpoint or a part of a copy is being written."""
        return self._writes > 0

    def write(self, changes: Changes, then: Callable[[], None], last: bool = False) -> None:
        """Queue changes, and call `then` once they are durable. `last` gives up the lease."""
        kind = EntryKind.LAST_CHANGES if last else EntryKind.CHANGES
        self._writes += 1
        self._log.write(kind, self._encode(changes), partial(self._written, changes.whole, then))
        if sum(len(values.keys) for values in changes.written) > CHUNK:
            self._log.rest()

    def write_ahead(self, changes: Changes, then: Callable[[], None]) -> None:
        """Queue the result of `Records.put_ahead`. It holds back no checkpoint and no copy."""
        self._log.write(EntryKind.CHANGES, self._encode(changes), lambda _: then())

    def _encode(self, changes: Changes) -> Iterator[Piece]:
        yield stamped(b"")
        for piece in pack_changes(changes):
            self._encoded += len(piece)
            yield piece
        yield bytes([(BEGINS | ENDS) * changes.whole])

    def _written(self, whole: bool, then: Callable[[], None], number: int) -> None:
        self._writes -= 1
        self.last_size, self._encoded = self._encoded, 0
        if whole:
            self._rebase(number, self.last_size)
        then()
        if self._growth() > OVERDUE:
            self._write_part(self.last_size)

    def compact(self) -> None:
        """Write a small part of a copy, if one is due. Call it when no checkpoint is wanted."""
        if self._growth() >= 1:
            self._write_part(0)

    def _growth(self) -> float:
        """Return the log's growth since its last base, as a share of what makes a copy due."""
        grown = self._log.bytes_written - self._based_at[0]
        entries = self._log.entries_written - self._based_at[1]
        return max(grown / max(self._base_size, LEAST_GROWTH), entries / ENTRIES_PER_BASE)

    def _write_part(self, size: int) -> None:
        """Write about `size` bytes of a copy, or half an entry if that is more."""
        if self.busy or self._log.released:
            return
        if self._copying is None:
            self._copying, self._copy_start, self._copy_size = self._copy(), 0, 0
        self._writes += 1
        until = self._copy_size + max(size, self._log.part_bytes // 2)
        self._log.write(EntryKind.COPY, self._next_part(self._copying, until), self._part_written)

    def _next_part(self, copying: Iterator[list[Values]], until: int) -> Iterator[Piece]:
        """Encode records as the log asks for them, until a later checkpoint is queued.

        From then on the records may hold changes that are not in the log yet.
        """
        yield stamped(b"")
        while self._copy_size < until and self._writes == 1:
            if (values := next(copying, None)) is None:
                self._copying = None
                break
            for piece in pack_values(values):
                self._copy_size += len(piece)
                yield piece
        yield bytes([BEGINS * (not self._copy_start) | ENDS * (self._copying is None)])

    def _part_written(self, number: int) -> None:
        self._writes -= 1
        self._copy_start = self._copy_start or number
        if self._copying is None:
            self._rebase(self._copy_start, self._copy_size)

    def _rebase(self, number: int, size: int) -> None:
        if self._base:
            self._log.trim(self._base)
        self._base, self._base_size = number, size
        self._based_at = self._log.bytes_written, self._log.entries_written


def read_log(zone: str, writes: list[Write]) -> tuple[Contents, int]:
    """Return what a zone's log stores, and the number of the base that it was read from.

    Raises ClusterError if damage to the log could lose or duplicate anything.
    """
    contents: Contents = {}
    start = _last_base(zone, writes)
    for write in writes[start:]:
        if write.kind is EntryKind.BEAT or (write.kind is EntryKind.COPY and write.data is None):
            continue
        try:
            if write.data is None or write.kind not in KINDS:
                raise Malformed("it does not match its checksum")
            unpack_changes(unstamped(write.data, "its checkpoint")[:-1]).apply_to(contents)
        except Malformed as error:
            raise damaged(write, error) from None
    return contents, writes[start].number


def damaged(write: Write, error: Malformed) -> ClusterError:
    """Return the error for a write that the log cannot be read without."""
    damage = f"entry {write.number} of its log is damaged ({error}), and may be a handoff"
    return ClusterError(f"{damage}; the log is left as it is")


def _last_base(zone: str, writes: Iterable[Write]) -> int:
    complete = False  # whether the copy that is being passed is sound from here to its end
    for index, write in reversed(list(enumerate(writes))):
        flags = write.data[-1] if write.data and write.kind in KINDS else 0
        if write.kind is EntryKind.COPY and write.data is None:
            log.error("entry %d of %r is damaged, so an older copy is read", write.number, zone)
            complete = False
        complete = complete or bool(flags & ENDS)
        if complete and flags & BEGINS:
            return index
    raise ClusterError("every full copy in its log is damaged; the log is left as it is")
