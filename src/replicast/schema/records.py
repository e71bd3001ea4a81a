"""The library's own named tuples as bytes, by their annotations, as a game's fields are."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeVar

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter, Malformed
from replicast.schema.annotations import KindBuilder
from replicast.schema.kinds.base import Kind
from replicast.schema.options import Options

_T = TypeVar("_T")


@cache
def _kind_of(cls: type) -> Kind:
    return KindBuilder({}, stored=False).build(cls.__name__, cls, Options())


def pack(record: tuple[Any, ...]) -> bytes:
    return _kind_of(type(record)).pack(record)


def unpack(cls: type[_T], data: bytes) -> _T:
    """Raises `Malformed` unless every part has its type and is within its limits."""
    hashable: type = cls
    record: _T = _kind_of(hashable).unpack(data)
    return record


class TaggedUnion:
    """Records that share a stream, each led by its place here. The list only grows at its end.

    The place is a byte or, given a `shift`, a `small` number.
    """

    def __init__(self, *classes: type, shift: int | None = None) -> None:
        self._classes = classes
        self._kinds = [_kind_of(cls) for cls in classes]
        self._places = {cls: place for place, cls in enumerate(classes)}
        self._shift = shift

    def pack(self, record: tuple[Any, ...]) -> bytes:
        out, place = BitWriter(), self._places[type(record)]
        if self._shift is None:
            out.bits(place, 8)
        else:
            out.small(place, self._shift)
        self._kinds[place].write(out, record)
        return out.take()

    def unpack(self, data: bytes, allowance: int = NO_LIMIT) -> Any:
        source = BitReader(data, allowance)
        return self._kinds[self._read_place(source)].read(source)

    def type_of(self, data: bytes) -> type:
        """Without reading the rest."""
        return self._classes[self._read_place(BitReader(data[:8]))]

    def _read_place(self, source: BitReader) -> int:
        place = source.bits(8) if self._shift is None else source.small(self._shift)
        if place >= len(self._classes):
            raise Malformed("a record is of no known kind")
        return place
