"""Encodes `Changes` as bytes, for a store that is a log.

    changes   any number of sections, deletions first
    section   form:8, size of space:32, size of name:32, count:32, size of values:64,
              space, name, count keys:64, values
    values    nothing if deleted; count values of one size; or count sizes:32 and then the values

Numbers are little-endian.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.storage.changes import CHUNK, Changes, Values

DELETED, FIXED, SIZED = range(3)
_HEAD: Final = struct.Struct("<BIIIQ")
Piece = bytes | memoryview


def pack_changes(changes: Changes) -> Iterator[Piece]:
    """Yield the encoding in pieces, each of which takes little time to make."""
    for space, keys in changes.deleted.items():
        for start in range(0, len(keys), CHUNK):
            yield from _section(DELETED, space, "", keys[start : start + CHUNK])
    yield from pack_values(changes.written)


def pack_values(written: Iterable[Values]) -> Iterator[Piece]:
    """Yield the encoding of changes that only write these values."""
    for space, name, keys, values in written:
        if not isinstance(values, memoryview):
            for start in range(0, len(keys), CHUNK):
                some = values[start : start + CHUNK]
                sizes = struct.pack(f"<{len(some)}I", *map(len, some))
                body = some[0] if len(some) == 1 else b"".join(some)
                yield from _section(SIZED, space, name, keys[start : start + CHUNK], sizes, body)
        elif keys:
            yield from _section(FIXED, space, name, keys, values.cast("B"))


def _section(form: int, space: str, name: str, keys: Sequence[int], *body: Piece) -> list[Piece]:
    names = space.encode(), name.encode()
    head = _HEAD.pack(form, *map(len, names), len(keys), sum(map(len, body))) + b"".join(names)
    if isinstance(keys, memoryview):
        return [head, keys.cast("B"), *body]
    return [head, struct.pack(f"<{len(keys)}Q", *keys), *body]


def unpack_changes(data: bytes) -> Changes:
    """Decode what `pack_changes` wrote, or raise `Malformed`. `whole` is not encoded."""
    changes, end = Changes(), 0
    try:
        while end < len(data):
            form, space_size, name_size, count, size = _HEAD.unpack_from(data, end)
            sizes = space_size, name_size, 8 * count, size
            edges = list(accumulate(sizes, initial=end + _HEAD.size))
            if (end := edges[-1]) > len(data) or not count:
                raise ValueError("a section is empty or cut short")
            space, name, packed_keys, body = (data[a:b] for a, b in pairwise(edges))
            keys = struct.unpack(f"<{count}Q", packed_keys)
            if form == DELETED:
                changes.deleted.setdefault(space.decode(), []).extend(keys)
            else:
                values = _values(form, count, body)
                changes.written.append(Values(space.decode(), name.decode(), keys, values))
    except (struct.error, ValueError) as error:
        raise Malformed(f"its changes cannot be read: {error}") from None
    return changes


def _values(form: int, count: int, body: bytes) -> list[bytes] | memoryview:
    if form == FIXED and body and not len(body) % count:
        return memoryview(body)
    edges = list(accumulate(struct.unpack_from(f"<{count}I", body), initial=4 * count))
    if form != SIZED or edges[-1] != len(body):
        raise ValueError("a section's values do not fit it")
    return [body[start:end] for start, end in pairwise(edges)]
