"""Decodes frames, which carry pieces of the channels' streams inside a packet.

    size * 4 + channel | serial, except on ORDERED | offset | data
    size * 4 + WHOLE | serial | a whole SEQUENCED message

The numbers are varints: seven bits a byte, lowest first, the top bit set on all but the last.
"""

from __future__ import annotations

ORDERED = 0  # as in `link.Channel`
SEQUENCED = 2
WHOLE = 3
CHANNEL_BITS = 2
LONGEST_VARINT = 9  # bytes


class ProtocolError(ValueError):
    """Raised when an authenticated peer sends data that breaks the protocol."""


class ReassemblyCore:
    """The compiled base class of `link.Reassembly`, which reads a packet's frames."""

    def __init__(self) -> None:
        self._last_sequenced = 0
        self._is_joining = False  # whether any SEQUENCED message is half received
        self._position = 0

    def read(self, frames: bytes, inbox: list[tuple[int, bytes]]) -> None:
        """Add the messages that a packet's frames complete to `inbox`, or raise ProtocolError."""
        self._position = 0
        while self._position < len(frames):
            head = self._varint(frames)
            size, channel = head >> CHANNEL_BITS, head & ((1 << CHANNEL_BITS) - 1)
            serial = 0 if channel == ORDERED else self._varint(frames)
            offset = 0 if channel == WHOLE else self._varint(frames)
            start = self._position
            if not 0 < size <= len(frames) - start:
                raise ProtocolError("a frame is malformed")
            self._position += size
            if channel != WHOLE:
                self.add(channel, serial, offset, frames[start : start + size], inbox)
            elif serial > self._last_sequenced:
                inbox.append((SEQUENCED, frames[start : start + size]))
                self._last_sequenced = serial
                if self._is_joining:
                    self._give_up_sequenced()

    def _varint(self, data: bytes) -> int:
        value = 0
        for index in range(LONGEST_VARINT):
            if self._position >= len(data):
                raise ProtocolError("a frame's header is cut short")
            byte = data[self._position]
            self._position += 1
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value
        raise ProtocolError("a number is too long")

    # For the subclass

    def _give_up_sequenced(self) -> None:
        raise NotImplementedError

    def add(
        self, channel: int, serial: int, offset: int, data: bytes, inbox: list[tuple[int, bytes]]
    ) -> None:
        """Take in one frame, and append the messages that it completes to `inbox`."""
        raise NotImplementedError
