"""Converts values between two types that a `TypeComparison` has accepted."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.kinds.base import Kind, NonFinite, Resolve
from replicast.schema.kinds.collections import CollectionKind, Dict
from replicast.schema.kinds.composites import Custom, Optional, RecordKind, Tuple
from replicast.schema.kinds.scalars import Choice, Flags, OneOf
from replicast.schema.kinds.unions import Recursive, UnionKind


class UnknownMember(Malformed):
    """Raised for a member of an enum, literal, flag or union that the target type lacks."""

    def __init__(self, label: str, member: str) -> None:
        super().__init__(f"{label} holds {member:.80}, which only one of the two builds has")
        self.member = member


Tolerate = Callable[[UnknownMember], None]
"""Is told of an unknown member that is about to be left out or read as None. It may raise."""


def refuse(unknown: UnknownMember) -> None:
    """Tolerate no unknown member, so that a value is converted whole or not at all."""
    raise unknown


def convert(value: Any, source: Kind, target: Kind, tolerate: Tolerate = refuse) -> Any:
    """Return a value of `source` as one of `target`.

    A record's fields that `target` lacks are dropped, and those that `source` lacks get their
    defaults. An unknown member turns the nearest optional value into None, or is left out of the
    nearest collection. If there is neither, this raises `UnknownMember`.
    """
    match source, target:
        case Optional(), Optional():
            items = [] if value is None else [value]
            return next(_each(items, source.required, target.required, tolerate), None)
        case Dict(), Dict():
            pair, other = (Tuple(it.label, [it.key, it.item]) for it in (source, target))
            return target.make(_each(value.items(), pair, other, tolerate))
        case CollectionKind(), CollectionKind():
            return target.make(_each(value, source.item, target.item, tolerate))
        case Recursive(), Recursive():
            return convert(value, source.record, target.record, tolerate)
        case RecordKind(), RecordKind():
            return target.join(
                [
                    convert(getattr(value, name), source.fields[name], kind, tolerate)
                    if name in source.fields
                    else kind.check(target.defaults[name])
                    for name, kind in target.fields.items()
                ]
            )
        case Tuple(), Tuple():
            parts = zip(value, source.parts, target.parts, strict=True)
            return tuple(convert(*part, tolerate) for part in parts)
        case UnionKind(), UnionKind():
            if (name := source.name_for(value)) not in target.members:
                raise UnknownMember(target.label, f"a {name}")
            return convert(value, source.members[name], target.members[name], tolerate)
        case Choice(), Choice() if isinstance(value, enum.Enum):
            return _member_named(value.name, target)
        case OneOf(), OneOf():
            return _alternative_like(value, target)
        case Flags(), Flags():
            return _known_flags(value, source, target, tolerate)
        case (Custom(), _) | (_, Custom()):
            return target.unpack(source.pack(value))
    return value


def _each(items: Iterable[Any], source: Kind, target: Kind, tolerate: Tolerate) -> Iterator[Any]:
    for item in items:
        try:
            converted = convert(item, source, target, tolerate)
        except UnknownMember as unknown:
            tolerate(unknown)
        else:
            yield converted


def _member_named(name: str, target: Choice) -> Any:
    member = getattr(target.cls, "__members__", {}).get(name)
    if member is None or member.name != name:
        raise UnknownMember(target.label, name)
    return member


def _alternative_like(value: Any, target: OneOf) -> Any:
    for each in target.values:
        if repr(each) == repr(value):
            return each
    raise UnknownMember(target.label, repr(value))


def _known_flags(value: enum.Flag, source: Flags, target: Flags, tolerate: Tolerate) -> enum.Flag:
    bits, known = value.value, {member.value for member in target.cls}
    for member in source.cls:
        if member.value & bits and member.value not in known:
            tolerate(UnknownMember(target.label, str(member.name)))
            bits ^= member.value
    try:
        return target.cls(bits)
    except ValueError:
        raise target.malformed("has an unknown flag") from None


def may_need_fallback(kind: Kind) -> bool:
    """Return whether converting another build's value to this kind could raise `UnknownMember`."""
    if isinstance(kind, Tuple | Recursive):
        return any(map(may_need_fallback, kind.parts))
    return isinstance(kind, Choice | OneOf | UnionKind) and kind.value_type is not bool


def fallback_for(field: ResolvedDeclaration) -> Any:
    """Return what a field reads in place of an unknown member, or None if it has nothing to read.

    That is its default. With none, it is the first member of its enum or literal.
    """
    kind = field.kind
    if field.options.has_default:
        return kind.check(field.options.make_default())
    if isinstance(kind, Choice):
        return kind.members[0]
    return kind.values[0] if isinstance(kind, OneOf) else None


class Converted(Kind):
    """Holds values of this build's type, and encodes them as another type, `wire`.

    Writing and reading raise `UnknownMember` for a value that the other type cannot hold.
    """

    def __init__(self, ours: Kind, wire: Kind) -> None:
        super().__init__(ours.label, ours)
        self._ours = ours
        self._wire = wire

    def describe(self) -> str:
        """Return the type on the wire as text."""
        return self._wire.describe()

    def check(self, value: Any) -> Any:
        """Check the value as this build's type does."""
        return self._ours.check(value)

    def write(self, out: BitWriter, value: Any) -> None:
        """Convert the value to the type on the wire, and append that."""
        self._wire.write(out, convert(value, self._ours, self._wire))

    def read(self, source: BitReader) -> Any:
        """Read a value of the type on the wire, and convert it to this build's type."""
        return convert(self._wire.read(source), self._wire, self._ours)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Resolve the references in the value."""
        return self._ours.link(value, resolve)

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the value."""
        return self._ours.non_finite(value)
