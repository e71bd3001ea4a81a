"""Compares the types that two builds give to one field, and finds the type that both can hold.

One side may have more members in an enum, literal, flag or union, or more fields with defaults in a
record. Their order may differ too. If each side has something that the other lacks, that is most
likely a rename, so it is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Final, TypeVar

from replicast.schema.evolution.specs import Spec

_T = TypeVar("_T")
OURS: Final = 0
THEIRS: Final = 1
HasDefault = Callable[[int, Iterable[str], str], bool]
"""Given a side and the names of a record's fields there: whether one of those has a default."""


class TypesDiffer(Exception):
    """Raised when two types differ too much. Its text, if any, is advice."""


def record_key(names: Iterable[str]) -> str:
    """Return what identifies a record in a schema's description: the sorted names of its fields."""
    return ", ".join(sorted(names))


class TypeComparison:
    """Holds how two specs differ. Creating it raises `TypesDiffer` if they differ too much."""

    def __init__(self, ours: Spec, theirs: Spec, has_default: HasDefault) -> None:
        self.ours = ours
        self.theirs = theirs
        self.lacking: set[int] = set()  # the sides that cannot hold every value of the other
        self.needs_default: set[int] = set()  # those where no None or collection absorbs that
        self._has_default = has_default
        self.common = self._common(ours, theirs, False, False)

    def _common(self, ours: Spec, theirs: Spec, absorbed: bool, is_key: bool) -> Spec:
        def inner(one: Spec, other: Spec) -> Spec:
            return self._common(one, other, absorbed, is_key)

        if (name := ours[0]) != theirs[0]:
            raise TypesDiffer
        match name:
            case "enum" | "literal":
                return [name, self._members(ours[1], theirs[1], absorbed)]
            case "flags":
                return [name, dict(self._members(ours[1].items(), theirs[1].items(), True))]
            case "union":
                members = self._members(ours[1], theirs[1], absorbed)
                return [name, {each: inner(ours[1][each], theirs[1][each]) for each in members}]
            case "record":
                fields = self._fields(ours[1], theirs[1], is_key)
                return [name, {each: inner(ours[1][each], theirs[1][each]) for each in fields}]
            case "recursive" if ours[1] == theirs[1]:
                shared = sorted(ours[2].keys() & theirs[2].keys())
                return [name, ours[1], {it: inner(ours[2][it], theirs[2][it]) for it in shared}]
            case "fixed" if len(ours[1]) == len(theirs[1]):
                return [name, list(map(inner, ours[1], theirs[1]))]
            case "optional":
                return [name, self._common(ours[1], theirs[1], True, is_key)]
            case "tuple" | "list" | "set" | "frozenset" | "dict" if (
                len(ours) == len(theirs) and ours[-1] == theirs[-1]
            ):
                keyed = name not in ("tuple", "list")
                parts = [
                    self._common(ours[at], theirs[at], True, is_key or (keyed and at == 1))
                    for at in range(1, len(ours) - 1)
                ]
                return [name, *parts, ours[-1]]
        if ours != theirs:
            raise TypesDiffer
        return ours

    def _members(self, ours: Collection[_T], theirs: Collection[_T], absorbed: bool) -> list[_T]:
        lacking = self._lacking_side(set(ours), set(theirs))
        if lacking is not None and not absorbed:
            self.needs_default.add(lacking)
        return sorted(set(ours) & set(theirs))  # type: ignore[type-var]

    def _fields(self, ours: Collection[str], theirs: Collection[str], is_key: bool) -> list[str]:
        if (lacking := self._lacking_side(set(ours), set(theirs))) is not None:
            if is_key:
                raise TypesDiffer("a record that is a key or a set's member cannot gain a field")
            side, names = (THEIRS, theirs) if lacking == OURS else (OURS, ours)
            for name in sorted(set(ours) ^ set(theirs)):
                if not self._has_default(side, names, name):
                    raise TypesDiffer(f"give the record's field {name:.80} a default")
        return sorted(set(ours) & set(theirs))

    def _lacking_side(self, ours: set[_T], theirs: set[_T]) -> int | None:
        if ours == theirs:
            return None
        if not (ours < theirs or theirs < ours):
            raise TypesDiffer
        self.lacking.add(side := OURS if ours < theirs else THEIRS)
        return side
