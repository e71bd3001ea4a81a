"""The sending end of a channel's stream, and its pieces as the frames of a packet.

`kernel.channels.frames` has the layout and reads it, and `link.streams` has the receiving end.
"""

from __future__ import annotations

import heapq

ORDERED = 0  # as in `link.Channel`
UNORDERED = 1
WHOLE = 3  # in place of a channel, as in `kernel.channels.frames`
CHANNEL_BITS = 2
SIZE_BYTES = 2  # the most that a frame's first varint takes

FIRST_WINDOW = 16 << 10  # bytes of one unordered message in flight before any has arrived
WINDOW_GROWTH = 4  # and one more for this many that have, so the pacer meets a slow line gently
MAX_LEAD = 4 << 20  # bytes that a stream may be sent beyond its first unacknowledged one

SINGLE_BYTES = tuple(bytes([value]) for value in range(256))


def varint(value: int) -> bytes:
    """Encode an unsigned number seven bits to a byte, lowest bits first (LEB128)."""
    if value <= 0x7F:
        return SINGLE_BYTES[value]
    return SINGLE_BYTES[value & 0x7F | 0x80] + varint(value >> 7)


class FrameWriter:
    """Collects the frames of one packet. `room` is the number of bytes still free."""

    def __init__(self, space: int) -> None:
        self.data = b""
        self.room = space

    def add(
        self, channel: int, serial: int, offset: int, source: bytearray, start: int, stop: int
    ) -> int:
        """Add a frame with as much of `source[start:stop]` as fits, and return how much that is."""
        place = varint(offset) if channel == ORDERED else varint(serial) + varint(offset)
        size = min(stop - start, self.room - SIZE_BYTES - len(place))
        if size <= 0:
            return 0
        frame = varint(size << CHANNEL_BITS | channel) + place + bytes(source[start : start + size])
        self.data += frame
        self.room -= len(frame)
        return size

    def add_whole(self, serial: int, message: bytes) -> bool:
        """Add a frame with all of a SEQUENCED message, and return whether it fitted."""
        header = varint(len(message) << CHANNEL_BITS | WHOLE) + varint(serial)
        if not 0 < len(message) <= self.room - len(header):
            return False
        self.data += header + message
        self.room -= len(header) + len(message)
        return True


class SendStream:
    """The sending end of a reliable stream.

    Each byte is unsent, in flight, lost or acknowledged.
    """

    def __init__(self, channel: int, serial: int = 0) -> None:
        self.channel = channel
        self.serial = serial
        self.acked = 0  # every byte before this is acknowledged
        self.end = 0
        self._sent = 0
        self._arrived = 0  # bytes, in whatever order
        self._buffer = bytearray()  # from `acked` to `end`
        self._lost: list[tuple[int, int]] = []  # a heap: the earliest holds up the most
        self._lost_bytes = 0
        self._acked_ranges: dict[
            int, int
        ] = {}  # start to end of the acknowledged pieces further on

    def unacknowledged(self) -> bytes:
        """Return the stream's bytes from the first unacknowledged one to the end."""
        return bytes(self._buffer)

    def resume(self, offset: int, data: bytes) -> None:
        """Continue another process's stream from `offset`, treating all of `data` as unsent."""
        self.acked = self._sent = self._arrived = offset
        self._buffer += data
        self.end = offset + len(data)

    @property
    def waiting(self) -> int:
        """The number of lost and new bytes that could be sent now."""
        return self.sendable()

    def sendable(self) -> int:
        """Return `waiting`, at less cost to the kernel."""
        return self._lost_bytes + self._limit() - self._sent

    def _limit(self) -> int:
        """Return the stream offset up to which new bytes may be sent."""
        limit = min(self.end, self.acked + MAX_LEAD)
        if self.channel == UNORDERED:
            return min(limit, self._arrived + FIRST_WINDOW + self._arrived // WINDOW_GROWTH)
        return limit

    def write(self, message: bytes) -> int:
        """Append a message, and return the bytes that it takes."""
        before = self.end
        self._buffer += varint(len(message))
        self._buffer += message
        self.end = self.acked + len(self._buffer)
        return self.end - before

    def fill(self, writer: FrameWriter, contents: list[tuple[SendStream, int, int]]) -> None:
        """Add lost bytes and then new ones to a packet, and list the pieces in `contents`."""
        while self._lost:
            start, end = self._lost[0]
            reached = self._emit(writer, contents, start, end)
            self._lost_bytes -= reached - start
            if reached < end:
                heapq.heapreplace(self._lost, (reached, end))
                return
            heapq.heappop(self._lost)
        self._sent = self._emit(writer, contents, self._sent, self._limit())

    def acknowledge(self, start: int, end: int) -> int:
        """Note that a piece arrived, and return how many bytes that frees."""
        self._acked_ranges[start] = end
        self._arrived += end - start
        before = self.acked
        while self.acked in self._acked_ranges:
            self.acked = self._acked_ranges.pop(self.acked)
        del self._buffer[: self.acked - before]
        return self.acked - before

    def lose(self, start: int, end: int) -> None:
        """Note that a piece was lost, so that `fill` sends it again."""
        heapq.heappush(self._lost, (start, end))
        self._lost_bytes += end - start

    def read_out(self) -> bytes:
        """Return all unacknowledged bytes and mark them sent, for a receiver in this process."""
        self._sent = self.end
        self._lost.clear()
        self._lost_bytes = 0
        self._acked_ranges.clear()
        return self.unacknowledged()

    def _emit(
        self, writer: FrameWriter, contents: list[tuple[SendStream, int, int]], start: int, end: int
    ) -> int:
        if start == end:
            return end
        base = self.acked
        size = writer.add(self.channel, self.serial, start, self._buffer, start - base, end - base)
        if size:
            contents.append((self, start, start + size))
        return start + size
