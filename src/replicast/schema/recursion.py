"""Finds the records that can hold records of their own class, and builds their kinds together."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.composites import RecordKind
from replicast.schema.kinds.unions import Recursive

MAX_RECURSIVE_RECORDS: Final = 64  # classes that one recursive type is made of


def holds_itself(cls: type, field_types: Callable[[Any], Iterable[Any]]) -> bool:
    """Return whether a record's fields lead back to its class.

    `field_types` returns the types of a record's fields, and nothing for any other type.
    """
    seen: set[int] = set()
    waiting = list(field_types(cls))
    while waiting:
        for named in _named_in(waiting.pop(), seen):
            if named is cls:
                return True
            waiting += field_types(named)
    return False


def _named_in(hint: Any, seen: set[int]) -> Iterator[Any]:
    """Yield the classes that a type mentions, apart from those whose ids are in `seen`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated and any(getattr(it, "codec", None) for it in arguments[1:]):
        return
    if id(head := origin or hint) not in seen:
        if isinstance(head, type):
            seen.add(id(head))
            yield head
        elif alias := getattr(head, "__supertype__", None) or getattr(head, "__value__", None):
            seen.add(id(head))
            arguments = (alias, *arguments)
    for argument in arguments:
        yield from _named_in(argument, seen)


class RecursiveRecords:
    """Collects the recursive records that one place leads to, and builds each of them once."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._hints: list[Any] = []
        self._names: list[str] = []
        self._records: dict[str, RecordKind] = {}
        self._like: list[Kind] = []

    def refer_to(self, hint: Any) -> Recursive:
        """Return the kind for one mention of a recursive record, whose own kind is built later."""
        cls = typing.get_origin(hint) or hint
        if hint not in self._hints:
            if len(self._hints) == MAX_RECURSIVE_RECORDS:
                limit = f"at most {MAX_RECURSIVE_RECORDS} classes"
                raise SchemaError(f"{self._label}: a recursive type is made of {limit}")
            self._hints.append(hint)
            taken = cls.__name__ in self._names
            self._names.append(f"{cls.__name__}_{len(self._names)}" if taken else cls.__name__)
        name = self._names[self._hints.index(hint)]
        return Recursive(self._label, cls, name, self._records, *self._like)

    def build(self, hint: Any, build_record: Callable[[Any], RecordKind]) -> Recursive:
        """Return the kind of `hint`. `build_record` calls `refer_to` for the records inside."""
        outermost = self.refer_to(hint)
        for _ in range(2):  # the first round finds the traits that the records give each other
            for name, each in zip(self._names, self._hints, strict=True):  # both grow meanwhile
                self._records[name] = build_record(each)
            self._like = list(self._records.values())
        return outermost.as_outermost()
