"""Compresses data with DEFLATE, a block at a time and within a budget for each tick.

    compressed   the unpacked size:32, a raw DEFLATE stream

The time that zlib takes grows mostly with its output, so that is what the budget counts. Data that
shrinks a great deal is quicker to compress than to send.
"""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Iterable
from typing import Final
from weakref import ref

from replicast.kernel.bits import Malformed

BLOCK_BYTES: Final = 64 << 10
TICK_BUDGET: Final = 256 << 10  # bytes of output in one tick, for data that a viewer is waiting for
SPARE_BUDGET: Final = 32 << 10  # of that, for data that no viewer has asked for yet
INPUT_PER_OUTPUT: Final = 32  # how many bytes are read in the time that one is written
SAMPLE_BYTES: Final = 1024
SIZE_BYTES: Final = 4
_RAW: Final = -zlib.MAX_WBITS
_STORED, _FASTEST = 0, 1


class Compression:
    """Compresses one byte string in blocks, and can give a valid result at any point."""

    def __init__(self, data: bytes, spans: Iterable[tuple[int, int]] | None = None) -> None:
        """If `spans` is given, the bytes outside those ordered ranges are only stored."""
        self.data = data
        self._spans = deque([(0, len(data))] if spans is None else spans)
        self._blocks: list[bytes] = []
        self._done = 0  # how much of the data the blocks hold
        self._paid = True  # whether the last block shrank

    @property
    def is_finished(self) -> bool:
        """Whether every block has been tried."""
        return not self._spans

    def advance(self) -> int:
        """Compress the next block, and return how many bytes zlib had to produce."""
        start, stop = self._spans.popleft()
        if stop - start > BLOCK_BYTES:
            self._spans.appendleft((start + BLOCK_BYTES, stop))
            stop = start + BLOCK_BYTES
        if start > self._done:
            self._add_block(start, _STORED)
        level = _FASTEST if self._paid or shrinks(self.data, start, stop) else _STORED
        size = self._add_block(stop, level)
        self._paid = _pays(size, stop - start)
        return size if level else SAMPLE_BYTES

    def _add_block(self, stop: int, level: int) -> int:
        packer, block = zlib.compressobj(level, wbits=_RAW), self.data[self._done : stop]
        ending = zlib.Z_FINISH if stop == len(self.data) else zlib.Z_SYNC_FLUSH
        self._blocks.append(packer.compress(block) + packer.flush(ending))
        self._done = stop
        return len(self._blocks[-1])

    def result(self) -> bytes | None:
        """Return the compressed data, with untried blocks stored, or None if it saves little."""
        if not _pays(sum(map(len, self._blocks)), self._done):
            return None
        rest = self.data[self._done :]
        rest = rest and zlib.compress(rest, _STORED, _RAW)
        return b"".join([len(self.data).to_bytes(SIZE_BYTES, "little"), *self._blocks, rest])


class CompressionBudget:
    """Limits how much one world compresses in a tick, and uses spare ticks to get ahead."""

    def __init__(self) -> None:
        self.left = TICK_BUDGET
        self._waiting: deque[ref[Compression]] = deque()

    def begin_tick(self) -> None:
        """Renew the budget, and spend a little of it on the data that was given to `prepare`."""
        self.left, waiting = TICK_BUDGET, self._waiting
        while waiting and self.left > TICK_BUDGET - SPARE_BUDGET:
            if (work := waiting[0]()) is None or work.is_finished:
                waiting.popleft()
            else:
                self.left -= work.advance() + min(len(work.data), BLOCK_BYTES) // INPUT_PER_OUTPUT

    def prepare(self, work: Compression) -> None:
        """Have later ticks compress this, unless it is dropped first."""
        self._waiting.append(ref(work))

    def spend_on(self, work: Compression) -> bool:
        """Compress as much as this tick still may, and return whether that finished the work."""
        while self.left > 0 and not work.is_finished:
            self.left -= work.advance()
        return work.is_finished


def shrinks(data: bytes, start: int, stop: int) -> bool:
    """Guess from a sample whether compressing a range of the data would pay."""
    start = max(start, (start + stop - SAMPLE_BYTES) // 2)
    sample = data[start : min(stop, start + SAMPLE_BYTES)]
    return _pays(len(zlib.compress(sample, _FASTEST, _RAW)), len(sample))


def _pays(after: int, before: int) -> bool:
    return after + 16 < before - before // 8


def unpacked_size(data: bytes) -> int:
    """Return the size that compressed data claims to unpack to."""
    return int.from_bytes(data[:SIZE_BYTES], "little")


def decompress(data: bytes, most: int) -> bytes:
    """Unpack what `Compression` made. If it is over `most` bytes, raise before allocating."""
    if (size := unpacked_size(data)) > most:
        raise Malformed(f"it unpacks to {size:,} bytes, and the limit is {most:,}")
    unpacker = zlib.decompressobj(_RAW)
    try:
        unpacked = unpacker.decompress(data[SIZE_BYTES:], size + 1)
    except zlib.error as error:
        raise Malformed(f"it cannot be decompressed: {error}") from None
    if len(unpacked) != size or not unpacker.eof or unpacker.unused_data:
        raise Malformed("it does not unpack to the size that it states")
    return unpacked
