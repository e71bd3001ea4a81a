"""Decodes frames, which carry pieces of the channels' streams inside a packet.

    size * 4 + channel | serial, except on ORDERED | offset | data

All three numbers are varints: seven bits a byte, lowest first, the top bit set on all but the last.
"""

import enum
from collections.abc import Iterator

from replicast.link.disconnect import ProtocolError

MAX_VARINT_BYTES = 9
CHANNEL_BITS = 2


class Channel(enum.IntEnum):
    """Says which delivery guarantee a message has."""

    ORDERED = 0
    """Delivered once, and in order."""
    UNORDERED = 1
    """Delivered once, in any order. It suits large values, and yields to the other channels."""
    SEQUENCED = 2
    """Delivered at most once, and never after a later message."""


STATE = 3
"""The kind of an inbox entry that is a state and not a message."""

Inbox = list[tuple[int, bytes]]


def read_varint(data: bytes | bytearray, position: int) -> tuple[int, int]:
    """Return a varint's value and the position after it. Raise IndexError if it is cut off."""
    value = data[position]
    if value < 0x80:
        return value, position + 1
    value &= 0x7F
    for index in range(1, MAX_VARINT_BYTES):
        byte = data[position + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ProtocolError("a number is too long")


def read_frames(data: bytes) -> Iterator[tuple[int, int, int, bytes]]:
    """Yield each frame's channel, serial, offset and data, or raise ProtocolError."""
    position = 0
    while position < len(data):
        serial = 0
        try:
            head, position = read_varint(data, position)
            size, channel = divmod(head, 1 << CHANNEL_BITS)
            if channel != Channel.ORDERED:
                serial, position = read_varint(data, position)
            offset, position = read_varint(data, position)
        except IndexError:
            raise ProtocolError("a frame's header is cut short") from None
        if channel == STATE or not 0 < size <= len(data) - position:
            raise ProtocolError("a frame is malformed")
        yield channel, serial, offset, data[position : position + size]
        position += size
