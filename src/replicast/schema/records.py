"""Encodes the library's own named tuples by their annotations, as a game's fields are encoded."""

from __future__ import annotations

from functools import cache, lru_cache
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
    """Encode a named tuple's fields in order, without saying which class it has."""
    return _kind_of(type(record)).pack(record)


def unpack(cls: type[_T], data: bytes) -> _T:
    """Decode a record of class `cls`. Raise `Malformed` if any part is invalid or too large."""
    hashable: type = cls
    record: _T = _kind_of(hashable).unpack(data)
    return record


class TaggedUnion:
    """Encodes records of several classes, each preceded by a tag: the index of its class.

    New classes must be added at the end. The tag is a byte or, given a `shift`, a `small` number.
    """

    def __init__(self, *classes: type, shift: int | None = None) -> None:
        self._classes = classes
        self._kinds = [_kind_of(cls) for cls in classes]
        self._places = {cls: place for place, cls in enumerate(classes)}
        self._shift = shift
        self._type_of_start = lru_cache(1024)(self._read_type)

    def pack(self, record: tuple[Any, ...]) -> bytes:
        """Encode a record of any of the classes, preceded by its tag."""
        out, place = BitWriter(), self._places[type(record)]
        if self._shift is None:
            out.bits(place, 8)
        else:
            out.small(place, self._shift)
        self._kinds[place].write(out, record)
        return out.take()

    def unpack(self, data: bytes, allowance: int = NO_LIMIT) -> Any:
        """Decode a tagged record. Raise `Malformed` if it is invalid or outweighs `allowance`."""
        source = BitReader(data, allowance)
        return self._kinds[self._read_place(source)].read(source)

    def type_of(self, data: bytes) -> type:
        """Return the class of an encoded record, reading only its tag."""
        return self._type_of_start(data[:2])  # which has the tag of any of 128 classes

    def _read_type(self, start: bytes) -> type:
        return self._classes[self._read_place(BitReader(start))]

    def _read_place(self, source: BitReader) -> int:
        place = source.bits(8) if self._shift is None else source.small(self._shift)
        if place >= len(self._classes):
            raise Malformed("a record is of no known kind")
        return place
