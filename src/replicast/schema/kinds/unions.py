"""Unions of several types, and records that hold records of their own class."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Final

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import OBJECT_WEIGHT, Id, Kind, NonFinite, Resolve
from replicast.schema.kinds.composites import Optional, RecordKind, Reference
from replicast.schema.kinds.scalars import OneOf

MAX_NESTING: Final = 32  # recursive records inside each other, in one value
_nesting: Final = ContextVar("nesting", default=0)


class UnionKind(Kind):
    """The kind of `A | B`, which is sent as the index of its member and then the value.

    Members are ordered by name, so the order in the annotation does not matter.
    """

    def __init__(self, label: str, members: Mapping[str, Kind]) -> None:
        self.members = dict(sorted(members.items()))
        super().__init__(label, *self.members.values())
        self.item_weight = max(kind.item_weight for kind in self.parts)
        self._names = list(self.members)
        self._width = (len(members) - 1).bit_length()
        self._literals = [(at, k) for at, k in enumerate(self.parts) if isinstance(k, OneOf)]
        self._indices = {k.value_type: at for at, k in enumerate(self.parts) if k.value_type}

    def describe(self) -> str:
        """Return the name and type of each member as text."""
        return f"union({', '.join(f'{n}: {kind.describe()}' for n, kind in self.members.items())})"

    def _index(self, value: Any) -> int | None:
        for index, literal in self._literals:
            if literal.includes(value):
                return index
        if (found := self._indices.get(type(value))) is not None:
            return found
        for index, kind in enumerate(self.parts):
            if isinstance(kind, Reference) and isinstance(value, (Id, *kind.targets)):
                return index
        inherited = (at for cls, at in self._indices.items() if isinstance(value, cls))
        return next(inherited, None)

    def _member(self, value: Any) -> tuple[int, Kind]:
        if (index := self._index(value)) is None:
            raise self.wrong_type(self._wanted(), value)
        return index, self.parts[index]

    def _wanted(self) -> str:
        shown = [
            kind.describe() if isinstance(kind, OneOf | Reference) else name
            for name, kind in self.members.items()
        ]
        return f"{', '.join(shown[:-1])} or {shown[-1]}"

    def name_for(self, value: Any) -> str:
        """Return the name of the member that a checked value belongs to."""
        return self._names[self._member(value)[0]]

    def check(self, value: Any) -> Any:
        """Check a value as the member of its own type does, or else as one that converts it."""
        if (index := self._index(value)) is not None:
            with suppress(*() if type(value) in self._indices else (TypeError,)):  # a subclass
                return self.parts[index].check(value)
        misfits = []
        for kind in sorted(self.parts, key=lambda each: each.value_type is not int):
            try:
                return kind.check(value)
            except TypeError:
                continue
            except ValueError as error:
                misfits += [] if isinstance(kind, OneOf) else [error]
        raise misfits[0] if misfits else self.wrong_type(self._wanted(), value)

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the member's index, in as few bits as the members need, and the value."""
        index, kind = self._member(value)
        out.bits(index, self._width)
        kind.write(out, value)

    def read(self, source: BitReader) -> Any:
        """Read an index and a value of that member, or raise `Malformed` if there is none."""
        if (index := source.bits(self._width)) >= len(self.parts):
            raise self.malformed("is of no member of its union")
        return self.parts[index].read(source)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Resolve the references in the value. A reference to an absent object becomes None."""
        return self._member(value)[1].link(value, resolve)

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return the member's name and the comparable form, or None for an absent object."""
        index, kind = self._member(value)
        plain = kind.plain(value, identify)
        return None if plain is None else (self._names[index], plain)

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the value, each with its member's index."""
        index, kind = self._member(value)
        return [found.within(index) for found in kind.non_finite(value)]


def allows_none(kind: Kind) -> bool:
    """Return whether a member of a union brings None with it, as an alias of `T | None` does."""
    return isinstance(kind, Optional | Reference)


def union_of(label: str, kinds: list[Kind]) -> UnionKind:
    """Return the union of some kinds, without None. Each is named by the class of its values."""
    members: dict[str, Kind] = {}
    inner = (kind.required for kind in kinds)
    for kind in (k for it in inner for k in (it.parts if isinstance(it, UnionKind) else [it])):
        if kind.value_type is None and kind.has_arrays:
            raise SchemaError(f"{label}: an array can be in a union only with None")
        if kind.value_type is None and not isinstance(kind, OneOf | Reference):
            raise SchemaError(f"{label}: {kind.describe()} must be in a record to be in a union")
        unnamed = "literal" if isinstance(kind, OneOf) else "ref"
        name = kind.value_type.__name__ if kind.value_type else unnamed
        if members.setdefault(name, kind) is not kind:
            advice = "put each in a record with a name of its own"
            raise SchemaError(
                f"{label}: a union cannot tell its two {name} members apart; {advice}"
            )
    return UnionKind(label, members)


class Recursive(Kind):
    """The kind of a record that can hold records of its own class, directly or through others.

    `records` has the kinds of all those records by name, and may be filled later. `like` gives the
    traits that they will have. A padding bit precedes each, so that few bytes make few records.
    """

    varies = True
    item_weight = OBJECT_WEIGHT

    def __init__(
        self, label: str, cls: type, name: str, records: Mapping[str, RecordKind], *like: Kind
    ) -> None:
        super().__init__(label, *like)
        self.parts = ()
        self.value_type = cls
        self.name = name
        self.records = records

    def describe(self) -> str:
        """Return the record's name. The outermost one also describes them all, itself first."""
        if not self.parts:
            return f"@{self.name}"
        names = [self.name, *sorted(self.records.keys() - {self.name})]
        return f"recursive({', '.join(f'{n}: {self.records[n].describe()}' for n in names)})"

    def as_outermost(self) -> Recursive:
        """Return the kind for a place outside all of the records, once they have been built."""
        assert self.value_type is not None
        kind = Recursive(
            self.label, self.value_type, self.name, self.records, *self.records.values()
        )
        kind.parts = tuple(self.records.values())
        return kind

    @property
    def record(self) -> RecordKind:
        """The kind of the record's own fields."""
        return self.records[self.name]

    def _deeper(self, step: Callable[[Any], Any], argument: Any, error: type[ValueError]) -> Any:
        token = _nesting.set(depth := _nesting.get() + 1)
        try:
            if depth <= MAX_NESTING:
                return step(argument)
        except RecursionError:
            pass
        finally:
            _nesting.reset(token)
        raise error(f"{self.label} holds records at most {MAX_NESTING} deep")

    def check(self, value: Any) -> Any:
        """Check the record, and raise ValueError if it is nested too deeply."""
        return self._deeper(self.record.check, value, ValueError)

    def write(self, out: BitWriter, value: Any) -> None:
        """Append a padding bit and the record, and add its weight to the stream's."""
        out.flag(False)
        out.weight += self.record.item_weight
        self.record.write(out, value)

    def read(self, source: BitReader) -> Any:
        """Read a record, and raise `Malformed` if it is nested too deeply."""
        source.flag()
        source.spend(self.record.item_weight)
        return self._deeper(self.record.read, source, Malformed)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return the record with its references resolved."""
        return self.record.link(value, resolve)

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return a tuple of the comparable forms of the record's fields."""
        return self.record.plain(value, identify)

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the record."""
        return self.record.non_finite(value)
