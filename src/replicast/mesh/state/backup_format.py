"""The layout of a backup, which is a log of *cuts*. A cut is what changed up to one whole tick.

    cut     the pieces of its open part, then those of its sealed part
    piece   a slice of a part, compressed; if sealed, a nonce and then that, encrypted
    part    a `CutSummary`, then blocks
    block   class name, object ids, count of columns; each column's name, width and values

Values are stored by column, so the host gathers them with no Python call for each. A numeric value
is `width` 64-bit cells. With a width of 0, the values' lengths come first, and then their bytes.
A block with no class name removes its objects. Every other run of bytes follows its length.
A field's bytes may be wrapped, as on the wire. The blocks that can hold text come last.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Final, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from replicast.kernel.bits import Malformed
from replicast.mesh.links.protocol import Count, PlayerId, PlayerInterest
from replicast.schema.records import TaggedUnion
from replicast.storage.framing import join, split

SLICE_BYTES: Final = 8 << 10  # of a part in one piece, before compression
SEAL_KEY_BYTES: Final = 32
NONCE_BYTES: Final = 12
# The columns that are not fields. `STANDING` has an owner, an epoch and the delegated rights.
STANDING, EXTRA, VISIBILITY = ".standing", ".extra", ".visibility"


class CutSummary(NamedTuple):
    """Holds what a part of a cut says about the game as a whole."""

    tick: Count
    host: PlayerId
    players: tuple[PlayerId, ...]
    withheld: bool  # whether the open part of the log lacks something
    sealed: bool  # whether the log has a sealed part with all of that
    last_made: tuple[int, ...]  # the id of each player's last spawn, if it has changed
    interests: tuple[tuple[PlayerId, PlayerInterest], ...]  # those that have changed
    proofs: tuple[tuple[PlayerId, bytes], ...] = ()  # of accounts, likewise; in the sealed part
    offline: tuple[tuple[str, bytes], ...] = ()  # the records of offline accounts, likewise


class BackupColumn(NamedTuple):
    """Holds one field's values for each object of a block."""

    name: str
    width: int
    data: bytes

    def values(self, count: int) -> list[bytes]:
        """Split the column into the bytes of each of its `count` objects."""
        if self.width:
            start, lengths = 0, [8 * self.width] * count
        else:
            start, lengths = 8 * count, list(words_in(self.data[: 8 * count]))
        if len(lengths) != count or start + sum(lengths) != len(self.data):
            raise Malformed("a backup's column does not match its objects")
        return [self.data[a:b] for a, b in pairwise(accumulate(lengths, initial=start))]


_SUMMARY: Final = TaggedUnion(CutSummary, shift=0)


def pack_words(words: Sequence[int]) -> bytes:
    """Encode unsigned 64-bit numbers."""
    return struct.pack(f"<{len(words)}Q", *words)


def words_in(data: bytes) -> tuple[int, ...]:
    """Decode what `pack_words` wrote."""
    return struct.unpack_from(f"<{len(data) // 8}Q", data)


def bytes_column(name: str, values: Sequence[bytes]) -> BackupColumn:
    """Return a column of values that differ in length."""
    return BackupColumn(name, 0, b"".join([pack_words(list(map(len, values))), *values]))


def pack_block(cls: str, ids: Sequence[int], columns: Sequence[BackupColumn]) -> bytes:
    """Encode some columns of the objects of one class."""
    runs = [cls.encode(), pack_words(ids), pack_words([column.width for column in columns])]
    for column in columns:
        runs += column.name.encode(), column.data
    return join(runs)


def pack_part(summary: CutSummary, blocks: Sequence[bytes]) -> bytes:
    """Encode the open or the sealed part of a cut."""
    return b"".join([join([_SUMMARY.pack(summary)]), *blocks])


def unpack_part(
    data: bytes,
) -> tuple[CutSummary, list[tuple[str, tuple[int, ...], list[BackupColumn]]]]:
    """Return a part's summary, and each block's class, ids and columns. May raise `Malformed`."""
    runs, blocks = iter(split(data)), []
    try:
        summary = _SUMMARY.unpack(next(runs))
        for cls in runs:
            ids, widths = words_in(next(runs)), words_in(next(runs))
            columns = [BackupColumn(next(runs).decode(), width, next(runs)) for width in widths]
            blocks.append((cls.decode(), ids, columns))
    except (StopIteration, UnicodeDecodeError):
        raise Malformed("a backup's block cannot be read") from None
    return summary, blocks


def compress(data: bytes, is_text: bool) -> bytes:
    """Compress one slice of a part. Text is only stored, or its size could give secrets away."""
    return zlib.compress(data, 0 if is_text else 1, -zlib.MAX_WBITS)


def decompress(data: bytes) -> bytes:
    """Undo `compress`, or raise `Malformed`."""
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, SLICE_BYTES)
    except zlib.error:
        raise Malformed("a backup's piece cannot be read") from None


def seal(key: bytes, serial: int, data: bytes) -> bytes:
    """Encrypt a piece. No `serial` may be used twice with one key."""
    nonce = serial.to_bytes(NONCE_BYTES, "little")
    return nonce + ChaCha20Poly1305(key).encrypt(nonce, data, None)


def unseal(key: bytes, data: bytes) -> bytes | None:
    """Decrypt a piece, or return None if it was not sealed with this key."""
    try:
        return ChaCha20Poly1305(key).decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        return None
