"""A zone's log, which is also its lease: whoever wrote the last entry is the one who may write.

    entry   "RCZ", version, kind, lease in ms, writer, the number before it, part, parts,
            CRC-32 of the data | CRC-32 of all that | data

Every append names the entry before it. A claim is therefore just an append, after which each write
of the former holder fails. An idle holder appends heartbeats. A standby claims a log that has not
changed for a whole lease. The holder stops work one lease after its last write began, which is no
later than that, so the two machines' clocks are never compared.

A write that is too large for the bus goes in parts, and counts once its last part is in. Until
then, `parts` is only a number that shows that more will follow.
"""

from __future__ import annotations

import enum
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from struct import Struct
from typing import Final, NamedTuple

from replicast.cluster.bus.base import (
    RETRY,
    BusConnection,
    BusTimeout,
    ClusterError,
    LogEntry,
    Task,
    answer,
    insist,
    pause,
)
from replicast.storage.change_codec import Piece
from replicast.system import NetworkBackend

MAGIC: Final = b"RCZ"
VERSION: Final = 2  # of what the header means; its layout is the same in every version
HEADER: Final = Struct("<3sBBI8sQIII")
CHECK: Final = Struct("<I")
OVERHEAD: Final = HEADER.size + CHECK.size
BEATS_PER_LEASE: Final = 4
PART_BYTES: Final = 256 << 10  # of one entry, so that making it takes well under a millisecond


class EntryKind(enum.IntEnum):
    """Says what an entry of a zone's log holds."""

    BEAT = 0  # a claim, or a renewal
    RECORDS = 1  # this and the next two are only in version 1
    CHECKPOINT = 2
    FINAL = 3
    CHANGES = 4
    LAST_CHANGES = 5  # which give up the lease
    COPY = 6


class Header(NamedTuple):
    """The decoded header of one entry in a zone's log."""

    magic: bytes
    version: int
    kind: int
    lease: int
    writer: bytes
    after: int
    part: int
    parts: int
    crc: int


class Write(NamedTuple):
    """One write as it is read back, with its parts joined.

    `data` is None if the write is damaged, and `kind` is None too if its header is unreadable.
    """

    number: int  # of its first entry
    kind: EntryKind | None
    data: bytes | None


def header_of(entry: LogEntry) -> Header | None:
    """Return an entry's header, or None if it is damaged. Another format raises ClusterError."""
    head, check = entry.data[: HEADER.size], entry.data[HEADER.size : OVERHEAD]
    if len(head) < HEADER.size or check != CHECK.pack(zlib.crc32(head)):
        return None
    header = Header._make(HEADER.unpack(head))
    if not 1 <= header.version <= VERSION:
        versions = f"format {header.version}, and this replicast reads format {VERSION}"
        raise ClusterError(f"its log has {versions}; a newer replicast may read it")
    return header if header.kind in list(EntryKind) else None


def is_release(header: Header | None) -> bool:
    """Return whether an entry completes a final checkpoint, which gives up the lease."""
    final = EntryKind.FINAL, EntryKind.LAST_CHANGES
    return header is not None and header.kind in final and header.part + 1 == header.parts


def writes_in(entries: list[LogEntry]) -> Iterator[Write]:
    """Join entries into writes, leaving out any whose writer died before its last part."""
    first, parts = 0, list[bytes | None]()
    for entry in entries:
        header = header_of(entry)
        if header is None:
            yield Write(entry.number, None, None)
            parts.append(None)
            continue
        if header.part == 0:
            first, parts = entry.number, []
        data = entry.data[OVERHEAD:]
        parts.append(data if zlib.crc32(data) == header.crc else None)
        if header.part + 1 == header.parts:
            whole = len(parts) == header.parts and None not in parts
            body = b"".join(filter(None, parts)) if whole else None
            yield Write(first or entry.number, EntryKind(header.kind), body)
            first, parts = 0, []


def _parts_of(pieces: Iterable[Piece], size: int) -> Iterator[tuple[bytes, bool]]:
    """Cut pieces into parts of `size` bytes, and yield each with whether it is the last."""
    held: list[memoryview] = []
    room = size
    for each in pieces:
        piece = memoryview(each)
        while len(piece) > room:
            yield b"".join([*held, piece[:room]]), False
            held, piece, room = [], piece[room:], size
        held.append(piece)
        room -= len(piece)
    yield b"".join(held), True


class ZoneLog:
    """Writes a zone's log and renews its lease, for the worker that holds it.

    Writes are made one at a time and in order, however long that takes.
    """

    def __init__(
        self, bus: BusConnection, network: NetworkBackend, log: str, lease: float, head: int
    ) -> None:
        self.epoch = 0  # the number of the claim, so it rises with each holder
        self.lost = False
        self.released = False
        self.part_bytes = min(bus.max_payload - OVERHEAD, PART_BYTES)
        self.bytes_written = self.entries_written = 0
        self._bus = bus
        self._network = network
        self._log = log
        self._lease = lease
        self._head = head
        self._writer = network.entropy(8)
        self._renewed_at = network.now
        self._queue: deque[tuple[EntryKind, Iterable[Piece], Callable[[int], None]]] = deque()
        self._durable: deque[tuple[Callable[[int], None], int]] = deque()
        self._is_resting = False
        self._task = self._keep()

    def claim(self) -> Task[bool]:
        """Try to take the lease, and return False if anything has been written since `head`."""
        self.epoch = yield from self._write(EntryKind.BEAT, ())
        return not self.lost

    def holds(self, now: float) -> bool:
        """Return whether it is certain that no other worker has the lease."""
        return not self.lost and not self.released and now < self._renewed_at + self._lease

    def write(self, kind: EntryKind, pieces: Iterable[Piece], then: Callable[[int], None]) -> None:
        """Queue a write. `then` is called with its entry's number if and when it is durable.

        `pieces` is read only as fast as the bus takes the parts.
        """
        self._queue.append((kind, pieces, then))

    def rest(self) -> None:
        """Do nothing in the next `advance`, because this tick has done enough work."""
        self._is_resting = True

    def trim(self, before: int) -> None:
        """Delete the log's entries with numbers below `before`."""
        self._bus.trim(self._log, before)

    def advance(self) -> None:
        """Advance the queued writes, and renew the lease if that is due. It calls nothing back."""
        if not self._is_resting:
            next(self._task, None)
        self._is_resting = False

    def poll(self) -> None:
        """Advance, and then call back for the writes that have become durable."""
        self.advance()
        while self._durable:
            then, number = self._durable.popleft()
            then(number)

    def _keep(self) -> Task[None]:
        queue = self._queue
        while not self.lost and not self.released:
            if not queue:
                if self._network.now >= self._renewed_at + self._lease / BEATS_PER_LEASE:
                    yield from self._write(EntryKind.BEAT, ())
                else:
                    yield
                continue
            kind, pieces, then = queue.popleft()
            number = yield from self._write(kind, pieces)
            if not self.lost:
                self._durable.append((then, number))
                self.released = kind is EntryKind.LAST_CHANGES

    def _write(self, kind: EntryKind, pieces: Iterable[Piece]) -> Task[int]:
        first = 0
        for index, (part, is_last) in enumerate(_parts_of(pieces, self.part_bytes)):
            place = self._writer, self._head, index, index + 2 - is_last
            lease = round(self._lease * 1000)
            head = HEADER.pack(MAGIC, VERSION, kind, lease, *place, zlib.crc32(part))
            yield from self._append(head + CHECK.pack(zlib.crc32(head)) + part)
            if self.lost:
                break
            first = first or self._head
            self.bytes_written += len(part)
            self.entries_written += 1
            if not is_last:
                yield  # even if the bus answers at once, so that no update makes many parts
        return first

    def _append(self, data: bytes) -> Task[None]:
        """Append one entry, retrying after timeouts, or set `lost` if another worker has written.

        An attempt that timed out may have succeeded. No two entries are alike, so reading the last
        entry shows whether it did. If that read shows nothing new, the attempt is still under way
        or the read is stale, so the append is tried again.
        """
        bus, network = self._bus, self._network
        began, doubtful = network.now, False
        while True:
            try:
                number = yield from answer(bus.append(self._log, data, self._head))
            except BusTimeout:
                doubtful = True
            else:
                if number is not None or not doubtful:
                    break
                last = yield from insist(network, lambda: bus.last(self._log))
                if (last.number if last else 0) != self._head:
                    number = last.number if last is not None and last.data == data else None
                    break
            yield from pause(network, RETRY)
        if number is None:
            self.lost = True
        else:
            self._head, self._renewed_at = number, began


class LeaseWatcher:
    """Tells a standby worker when a zone's lease is free to take."""

    def __init__(self, lease: float) -> None:
        self._lease = lease  # used if the lease in the log's header cannot be read
        self._seen: tuple[int, float] | None = None  # the last entry's number, and when first seen

    def is_free(self, last: LogEntry | None, now: float) -> bool:
        """Return whether the log is empty, released, or unchanged for a whole lease."""
        if last is None or is_release(header := header_of(last)):
            return True
        if self._seen is None or self._seen[0] != last.number:
            self._seen = last.number, now
        return now - self._seen[1] >= (header.lease / 1000 if header else self._lease)

    def lose_sight(self) -> None:
        """Restart the wait after a bus outage, which may have kept the holder from renewing."""
        self._seen = None
