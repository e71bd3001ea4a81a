"""Joins byte strings into one, each after its size as a 32-bit little-endian integer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from replicast.kernel.bits import Malformed

SIZE_BYTES: Final = 4


def join(sections: Iterable[bytes]) -> bytes:
    """Return the sections as one byte string, each preceded by its size."""
    return b"".join(len(data).to_bytes(SIZE_BYTES, "little") + data for data in sections)


def split(data: bytes) -> list[bytes]:
    """Return the sections that `join` put together, or raise `Malformed` if one is cut short."""
    sections, end = [], 0
    while end < len(data):
        start = end + SIZE_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise Malformed("a section is cut short")
        sections.append(data[start:end])
    return sections
