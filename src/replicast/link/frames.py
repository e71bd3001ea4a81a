"""The channels, and the varints of their streams. `kernel.channels.frames` has the layout."""

import enum

from replicast.kernel.channels.frames import ProtocolError

MAX_VARINT_BYTES = 9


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
