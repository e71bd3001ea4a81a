"""Keeps a blob field's committed bytes, and sends long ones compressed or as patches.

    wrapped   MARK, a byte of flags, then a packed value or a patch, which may be compressed

Anything that does not begin with the mark is a packed value, so short values pay nothing for this.
A value that happens to begin with it is always wrapped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.table import MARK, Blobs, Table
from replicast.objects.class_layout import ClassLayout
from replicast.objects.schema_comparison import LARGEST_INLINE
from replicast.replication.wrapping.compression import (
    Compression,
    CompressionBudget,
    decompress,
    unpacked_size,
)
from replicast.replication.wrapping.splices import apply_patch, make_patch
from replicast.schema.kinds.arrays import Array
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.scalars import Bytes, Text
from replicast.schema.roles import EVERYONE

COMPRESSED: Final = 1
PATCH: Final = 2
SMALLEST_COMPRESSED: Final = 256  # bytes


def is_patchable(kind: Kind) -> bool:
    """Return whether a receiver can pack its value again and get the bytes that it was sent."""
    return isinstance(kind.required, Bytes | Array)


def is_compressible(layout: ClassLayout, name: str) -> bool:
    """Return whether a field's values can be compressed with no risk to secrets.

    A player who can put text beside a secret learns from the compressed size whether the two
    match. So a value is compressed alone, and never if it holds several texts or a private one.
    """
    kind, options = layout.fields[name].kind.required, layout.fields[name].options
    if isinstance(kind, Text):
        return options.visible is layout.options.visible is EVERYONE and not options.per_viewer
    return isinstance(kind, Bytes) or not kind.has_text


def escaped(data: bytes) -> bytes:
    """Return a packed value as it is sent uncompressed: unchanged, unless it looks wrapped."""
    return MARK + b"\0" + data if data.startswith(MARK) else data


class Payload:
    """Holds a packed value or a patch, which is compressed once however many viewers get it."""

    def __init__(self, flags: int, data: bytes, budget: CompressionBudget | None) -> None:
        """Without a `budget`, the data is not compressed."""
        self._flags = flags
        self._data = data
        self._budget = budget
        self._wrapped: bytes | None = None
        self._work = Compression(data) if budget and len(data) >= SMALLEST_COMPRESSED else None

    @property
    def size(self) -> int:
        """How many bytes it has before compression."""
        return len(self._data)

    def prepare(self) -> None:
        """Have it compressed in spare time, so that a later download need not do that."""
        if self._budget is not None and self._work is not None:
            self._budget.prepare(self._work)

    def advance(self) -> bool:
        """Compress as much as this tick may, and return whether no more is left to do."""
        return self._budget is None or self._work is None or self._budget.spend_on(self._work)

    def wrapped(self) -> bytes:
        """Return the bytes to send now, compressed as far as the budget has allowed."""
        if self._wrapped is not None:
            return self._wrapped
        finished = self.advance()
        if self._work is not None and (body := self._work.result()) is not None:
            wrapped = MARK + bytes([self._flags | COMPRESSED]) + body
        else:
            wrapped = MARK + bytes([PATCH]) + self._data if self._flags else escaped(self._data)
        if finished:
            self._wrapped, self._work = wrapped, None
        return wrapped


class Version:
    """Holds one committed value, and the ways to send it to viewers who have an earlier one."""

    def __init__(self, data: bytes, budget: CompressionBudget | None) -> None:
        self.data = data
        self.whole = Payload(0, data, budget)
        self.former: Version | None = None  # the one before, if a patch can start from it
        self._budget = budget
        self._patches: dict[Payload, Payload] = {}  # by the `whole` that each starts from

    def follow(self, former: Version) -> None:
        """Become the successor of a version, which then lets go of its own predecessor."""
        self.former, former.former = former, None
        former._patches.clear()

    def since(self, base: Version | None) -> Payload:
        """Return a patch for a viewer who has `base`, or the whole if a patch would not pay."""
        if base is None:
            return self.whole
        if base.whole not in self._patches:
            patch = make_patch(base.data, self.data)
            payload = self.whole if patch is None else Payload(PATCH, patch, self._budget)
            self._patches[base.whole] = payload
        return self._patches[base.whole]


class PackedValues(Blobs):
    """Holds one field's committed bytes: short ones in `packed`, and the others as versions."""

    def __init__(
        self, layout: ClassLayout, name: str, table: Table, budget: CompressionBudget
    ) -> None:
        super().__init__()
        self.table = table
        self.offset = layout.columns[name].offset
        self.kind: Kind = layout.columns[name].kind
        self.versions: dict[int, Version] = {}
        self._budget = budget if is_compressible(layout, name) else None
        self._is_patchable = is_patchable(self.kind)

    def committed(self, row: int) -> bytes | None:
        """Return the row's packed value as of the last commit, if it is known."""
        return self.versions[row].data if row in self.versions else self.packed[row]

    def commit_packed(self, row: int, data: bytes) -> bool:
        """Make `data` the row's committed value, and return whether that is a change."""
        former = self.versions.pop(row, None)
        if len(data) < SMALLEST_COMPRESSED and not data.startswith(MARK):
            before, self.packed[row] = self.packed[row], data
            return data != before
        if former is not None and former.data == data:
            self.versions[row] = former
            return False
        self.packed[row] = None
        budget = self._budget if len(data) <= self.kind.most_bytes else None
        version = self.versions[row] = Version(data, budget)
        if former and self._is_patchable and min(len(former.data), len(data)) > LARGEST_INLINE:
            version.follow(former)
        else:
            version.whole.prepare()
        return True

    def forget(self, row: int) -> None:
        """Discard the row's committed bytes, which no longer say what its value is."""
        self.packed[row] = None
        self.versions.pop(row, None)

    def needs_own_message(self, row: int) -> bool:
        """Return whether a changed value is too large for a state packet, and must go alone."""
        size = len(self.versions[row].data) if row in self.versions else 0
        return size > LARGEST_INLINE and not self.table.reliable and not self.table.once

    def pack(self, row: int) -> bytes:
        """Return the row's whole committed value, never wrapped."""
        data = self.committed(row)
        assert data is not None
        return data

    def whole(self, row: int) -> bytes:
        """Return the row's whole committed value, in the form in which it is sent."""
        data = self.pack(row)
        return self.versions[row].whole.wrapped() if row in self.versions else data

    def change(self, row: int, largest_inline: int) -> bytes | None:
        """Return the row's last change as it goes in a record, or None if it is sent apart.

        A large value goes in a record only to a viewer who gets every commit, so a patch will do.
        """
        data = self.pack(row)
        if (version := self.versions.get(row)) is None:
            return data
        if len(data) > largest_inline and not self.table.reliable:
            return None
        return version.since(version.former).wrapped()


def unwrap(
    data: bytes, most: int, base: Callable[[], bytes] | None, charge: Callable[[int], None]
) -> bytes | None:
    """Return the packed value that wrapped data stands for, which may have `most` bytes.

    `base` gives the receiver's present value, if the field takes patches. The result is None if a
    patch was made for another value. `charge` is told how many bytes each step goes through.
    """
    flags, body = data[len(MARK) : len(MARK) + 1], data[len(MARK) + 1 :]
    if not flags or flags[0] > (COMPRESSED | PATCH if base else COMPRESSED):
        raise Malformed("its flags do not suit the field")
    if flags[0] & COMPRESSED:
        charge(min(unpacked_size(body), most))
        body = decompress(body, most)
    if base is None or not flags[0] & PATCH:
        return body
    charge(len(old := base()))
    return apply_patch(old, body, most)
