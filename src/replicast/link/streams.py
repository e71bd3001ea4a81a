"""Byte streams of length-prefixed messages, which all three channels are made of.

ORDERED is one endless stream. On the other channels each message is a short stream of its own.
Pieces are named by their offset, so it does not matter how they are cut when they are sent again,
nor on which connection. The sending end, `SendStream`, is in the kernel.
"""

import heapq
from typing import NamedTuple, Self

from replicast.kernel.channels.frames import ProtocolError
from replicast.kernel.channels.send_stream import SendStream
from replicast.link.frames import read_varint

ENTRY_COST = 128  # bytes charged for keeping track of a piece or a message, beside its data

SentRanges = list[tuple[SendStream, int, int]]
"""The stream, start and end of each reliable piece in a packet."""


class SavedStream(NamedTuple):
    """The state of one end of a stream, from which another process can continue it."""

    serial: int
    offset: int  # every byte before it is acknowledged, or has come
    data: bytes  # those still to be sent, or the start of the next message
    early: tuple[tuple[int, bytes], ...]  # pieces that have come beyond a gap


class ReceiveStream:
    """Rebuilds a stream's messages from pieces that may overlap, repeat or be out of order."""

    __slots__ = ("_buffer", "_early", "_early_bytes", "_limit", "_offsets", "_received")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._received = 0  # every byte before this has come
        self._buffer = bytearray()  # the start of the next message
        self._early: dict[int, bytes] = {}  # pieces beyond a gap, by offset
        self._offsets: list[int] = []  # their offsets, as a heap
        self._early_bytes = 0

    def save(self, serial: int) -> SavedStream:
        """Return this stream's state, labelled with its `serial`."""
        return SavedStream(serial, self._received, bytes(self._buffer), tuple(self._early.items()))

    def load(self, saved: SavedStream) -> Self:
        """Restore a saved state into this unused stream, and return the stream."""
        self._received = saved.offset
        self._buffer += saved.data
        for offset, data in saved.early:
            self._keep(offset, data)
        return self

    @property
    def held(self) -> int:
        """The bytes of memory that this stream counts against the limit."""
        return len(self._buffer) + self._early_bytes + ENTRY_COST * len(self._early)

    def add(self, offset: int, data: bytes) -> list[bytes]:
        """Take in a piece, and return the messages that it completes."""
        if offset > self._received:
            self._keep(offset, data)
            return []
        self._extend(offset, data)
        while self._offsets and self._offsets[0] <= self._received:
            offset = heapq.heappop(self._offsets)
            data = self._early.pop(offset)
            self._early_bytes -= len(data)
            self._extend(offset, data)
        return self._split()

    def _keep(self, offset: int, data: bytes) -> None:
        kept = self._early.get(offset, b"")
        if not kept:
            heapq.heappush(self._offsets, offset)
        if len(data) > len(kept):
            self._early[offset] = data
            self._early_bytes += len(data) - len(kept)

    def _extend(self, offset: int, data: bytes) -> None:
        fresh = data[self._received - offset :]
        self._buffer += fresh
        self._received += len(fresh)

    def _split(self) -> list[bytes]:
        buffer = self._buffer
        messages = []
        position = 0
        while position < len(buffer):
            try:
                size, start = read_varint(buffer, position)
            except IndexError:
                break
            if size > self._limit:
                raise ProtocolError(
                    f"a message of {size:,} bytes is over the limit, {self._limit:,}"
                )
            if start + size > len(buffer):
                break
            position = start + size
            messages.append(bytes(buffer[start:position]))
        del buffer[:position]
        return messages
