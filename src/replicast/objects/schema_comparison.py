"""Finds what two builds of a game have in common, and numbers it the same way on both sides.

Everything is matched and ordered by name. A class that only one build has is never sent. Neither is
a field that only one build has, if it has a default. Any other difference is a `SchemaMismatch`.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.wire_layout import WireLayout
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import MessageLayout
from replicast.objects.schema import Schema
from replicast.schema.calls import Signature
from replicast.schema.declarations import ResolvedDeclaration

LARGEST_INLINE = 1000  # bytes; a larger value is sent outside the state packets
_SECTIONS = (("calls", "{}.{}", "missing"), ("options", "{}'s option {}", "the default"))


class SchemaMismatch(Exception):
    """Raised when the schemas of two builds differ too much for them to play together."""

    def __init__(self, what: str, sides: tuple[str, str] | None = None, note: str = "") -> None:
        self._difference = what, sides, note
        super().__init__(self.between("on the host", "on the joiner"))

    def between(self, ours: str, theirs: str) -> str:
        """Describe the difference, with `ours` and `theirs` as the phrases for the two sides."""
        what, sides, note = self._difference
        return f"{what} is {sides[0]} {ours}, but {sides[1]} {theirs}{note}" if sides else what


@dataclass(frozen=True)
class AgreedClass:
    """Holds a replica class that both builds have, with its number and layouts on the wire."""

    code: int
    index: int  # in this build's schema
    class_layout: ClassLayout
    first_table: int
    layouts: list[WireLayout]
    calls: list[Signature]
    predicted: list[Column]

    @cached_property
    def tables(self) -> range:
        """The wire numbers of the class's tables, one for each of its `layouts`."""
        return range(self.first_table, self.first_table + len(self.layouts))


@dataclass(frozen=True)
class AgreedMessage:
    """Holds a message class that both builds have, with its number and the fields they share."""

    code: int
    class_layout: MessageLayout
    fields: dict[str, ResolvedDeclaration]


class SharedSchema:
    """Holds the classes, tables and messages that this build shares with one other build."""

    def __init__(
        self, schema: Schema, description: str, largest_inline: int = LARGEST_INLINE
    ) -> None:
        """Compare `schema` with the other build's `description`. Raises `SchemaMismatch`."""
        ours = json.loads(schema._description)
        try:
            theirs = json.loads(description)
            shared = compare(ours, theirs)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise SchemaMismatch("the other side's schema cannot be read") from None
        self._largest_inline = largest_inline
        self.classes: list[AgreedClass] = []
        self.tables: list[tuple[AgreedClass, WireLayout]] = []
        for index, class_layout in sorted(
            enumerate(schema._class_layouts), key=lambda pair: pair[1].name
        ):
            if class_layout.name in shared:
                self._add_class(index, class_layout, shared[class_layout.name])
        self.by_index = {agreed.index: agreed for agreed in self.classes}
        self.messages: list[AgreedMessage] = []
        for message in sorted(schema._messages, key=lambda each: each.name):
            if message.name in shared:
                fields = {name: message.fields[name] for name in sorted(shared[message.name])}
                self.messages.append(AgreedMessage(len(self.messages), message, fields))
        self.by_message = {agreed.class_layout.cls: agreed for agreed in self.messages}

    def _add_class(self, index: int, class_layout: ClassLayout, names: set[str]) -> None:
        groups = _groups(
            [[column.name for column in g.columns] for g in class_layout.groups], names
        )
        columns = [[class_layout.columns[name] for name in group] for group in groups]
        layouts = [WireLayout(each, self._largest_inline) for each in columns]
        calls = [class_layout.calls[name] for name in sorted(class_layout.calls)]
        predicted = [
            class_layout.columns[n]
            for n in sorted(names)
            if class_layout.fields[n].options.predicted
        ]
        agreed = AgreedClass(
            len(self.classes), index, class_layout, len(self.tables), layouts, calls, predicted
        )
        self.classes.append(agreed)
        self.tables += [(agreed, layout) for layout in layouts]


def _groups(groups: list[list[str]], names: set[str]) -> list[list[str]]:
    return sorted(filter(None, (sorted(names.intersection(group)) for group in groups)))


def compare(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, set[str]]:
    """Return, by class, the fields that both descriptions have. Raises `SchemaMismatch`.

    The error calls `ours` the host's, because the host is the one that compares them.
    """
    if ours["game"] != theirs["game"]:
        raise _differs("the game", ours["game"], theirs["game"])
    return {
        name: _compare_class(name, mine, theirs["classes"][name])
        for name, mine in ours["classes"].items()
        if name in theirs["classes"]
    }


def _compare_class(name: str, ours: dict[str, Any], theirs: dict[str, Any]) -> set[str]:
    if ours["sort"] != theirs["sort"]:
        raise _differs(name, ours["sort"], theirs["sort"])
    shared: set[str] = ours["fields"].keys() & theirs["fields"].keys()
    for field in sorted(shared | {*ours["required"], *theirs["required"]}):
        mine, other = ours["fields"].get(field), theirs["fields"].get(field)
        if mine != other:
            note = "" if field in shared else "; give it a default"
            raise _differs(f"{name}.{field}", mine, other, note)
    for section, label, absent in _SECTIONS:
        for key in sorted(ours[section].keys() | theirs[section].keys()):
            if ours[section].get(key) != theirs[section].get(key):
                what = label.format(name, key)
                raise _differs(
                    what, ours[section].get(key), theirs[section].get(key), absent=absent
                )
    groupings = _groups(ours["groups"], shared), _groups(theirs["groups"], shared)
    for mine, other in zip_longest(*groupings, fillvalue=[]):
        if mine != other:
            what = f"the rule of {name}.{(mine or other)[0]}"
            raise _differs(what, f"shared by {mine}", f"by {other}")
    return shared


def _differs(
    what: str, ours: object, theirs: object, note: str = "", absent: str = "missing"
) -> SchemaMismatch:
    host, joiner = (absent if side is None else f"{side!r:.200}" for side in (ours, theirs))
    return SchemaMismatch(f"{what:.120}", (host, joiner), note)
