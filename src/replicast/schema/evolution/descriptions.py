"""Compares the descriptions of two builds' schemas, and lists what they share and how they differ.

Classes and fields are paired by name. A class or a call that only one build has is never used with
the other. Neither is a field, if it has a default and contains no objects. Any other difference is
a conflict, unless `TypeComparison` accepts it and the `Counterpart` allows it.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from replicast.schema.evolution.names import pair_names
from replicast.schema.evolution.specs import Spec, parse_type, rename_references
from replicast.schema.evolution.type_comparison import (
    OURS,
    THEIRS,
    TypeComparison,
    TypesDiffer,
    record_key,
)

Description = dict[str, Any]
RESULT = "return"  # names a call's result among its parameters
_PREDICTS = "predicts from "
_CONTENTS_ADRIFT = "one build would take this field's contents for objects that are in no container"


class SchemaMismatch(Exception):
    """Raised when the schemas of two builds differ too much for them to play together."""

    def __init__(self, what: str, sides: tuple[str, str] | None = None, note: str = "") -> None:
        self._difference = what, sides, note
        super().__init__(self.between("on the host", "on the joiner"))

    def between(self, ours: str, theirs: str) -> str:
        """Describe the difference, with `ours` and `theirs` as the phrases for the two sides."""
        what, sides, note = self._difference
        return f"{what} is {sides[0]} {ours}, but {sides[1]} {theirs}{note}" if sides else what


class Counterpart(enum.Enum):
    """Says what the other build is to this one, which decides how far their types may differ."""

    PLAYER = enum.auto()  # a client or its server: either may lack values of the other
    PEER = enum.auto()  # either may become the host, so neither may lack any
    ZONE = enum.auto()  # the same, and they exchange the fields that no player may see
    STORED = enum.auto()  # data that is only read, and must be read whole


@dataclass
class ClassPair:
    """Holds what two builds share of one class. Its dictionaries are keyed by our names."""

    their_name: str
    fields: dict[str, str] = field(default_factory=dict)  # their name for each
    types: dict[str, TypeComparison] = field(default_factory=dict)  # of those that differ
    their_calls: list[str] = field(default_factory=list)  # as they number them
    call_types: dict[str, dict[str, Spec]] = field(default_factory=dict)  # theirs, if different


class Comparison:
    """Holds the result of comparing two descriptions. Conflicts call `ours` the host's."""

    def __init__(
        self,
        ours: Description,
        theirs: Description,
        counterpart: Counterpart = Counterpart.PLAYER,
        most_surplus: float = math.inf,
    ) -> None:
        """Their types, which take time to parse, may be `most_surplus` bytes longer in all."""
        self.classes: dict[str, ClassPair] = {}
        self.conflicts: list[SchemaMismatch] = []  # the first of each class
        self.lone: tuple[list[str], list[str]] = [], []  # the classes and fields of only one side
        self.lone_calls: tuple[list[str], list[str]] = [], []
        self.likely_renames: list[tuple[str, str]] = []
        self._sides = ours, theirs
        self._counterpart = counterpart
        self._surplus_left = most_surplus
        classes = ours["classes"], theirs["classes"]
        pairs = pair_names(*({n: it.get("was", ()) for n, it in c.items()} for c in classes))
        self._our_names = {other: name for name, other in pairs.items() if name != other}
        if ours["game"] != theirs["game"]:
            self.conflicts.append(_differs("the game", ours["game"], theirs["game"]))
        for name in filter(pairs.__contains__, classes[OURS]):
            try:
                self.classes[name] = self._pair_class(name, pairs[name])
            except SchemaMismatch as conflict:
                self.conflicts.append(conflict)
        outlines = ({n: (it["sort"], *it["fields"]) for n, it in c.items()} for c in classes)
        self._note_lone(("", ""), pairs, *outlines)

    def _note_lone(
        self, prefixes: tuple[str, str], pairs: dict[str, str], *sides: dict[str, Any]
    ) -> None:
        """List what only one side has. Two such names with equal outlines are a likely rename."""
        paired = set(pairs), set(pairs.values())
        lone = [{n: it for n, it in sides[at].items() if n not in paired[at]} for at in (0, 1)]
        for side in (OURS, THEIRS):
            self.lone[side].extend(prefixes[side] + name for name in lone[side])
        candidates = {outline: name for name, outline in lone[THEIRS].items()}
        for name, outline in lone[OURS].items():
            if (other := candidates.pop(outline, None)) is not None:
                self.likely_renames.append((prefixes[OURS] + name, prefixes[THEIRS] + other))

    def _pair_class(self, name: str, their_name: str) -> ClassPair:
        ours, theirs = (
            self._sides[OURS]["classes"][name],
            self._sides[THEIRS]["classes"][their_name],
        )
        if ours["sort"] != theirs["sort"]:
            raise _differs(name, ours["sort"], theirs["sort"])
        texts = {n: rename_references(it, self._our_names) for n, it in theirs["fields"].items()}
        pair = ClassPair(their_name, pair_names(_former_names(ours), _former_names(theirs)))
        types = (
            {n: split_field(text, ours["sort"])[0] for n, text in each.items()}
            for each in (ours["fields"], texts)
        )
        self._note_lone((f"{name}.", f"{their_name}."), pair.fields, *types)
        our_names = {other: own for own, other in pair.fields.items()}
        advice = "; give it a default, or was= if it was renamed"
        for lone in sorted(set(ours["required"]) - pair.fields.keys()):
            raise _differs(f"{name}.{lone}", ours["fields"].get(lone), None, advice)
        for lone in sorted(set(theirs["required"]) - our_names.keys()):
            raise _differs(f"{name}.{lone}", None, texts.get(lone), advice)
        for lone in sorted(ours["fields"].keys() - pair.fields.keys()):
            self._check_lone(f"{name}.{lone}", ours["sort"], ours["fields"][lone], None)
        for lone in sorted(texts.keys() - our_names.keys()):
            self._check_lone(f"{name}.{lone}", ours["sort"], None, texts[lone])
        for own, other in sorted(pair.fields.items()):
            mine, text = ours["fields"][own], texts[other]
            if self._is_never_sent(mine, ours["sort"]) and self._is_never_sent(text, ours["sort"]):
                del pair.fields[own]
            elif mine != text:
                required = own in ours["required"], other in theirs["required"]
                pair.types[own] = self._field_types(
                    f"{name}.{own}", ours["sort"], mine, text, required
                )
        self._pair_calls(name, pair, ours["calls"], theirs["calls"])
        _compare_options(name, ours["options"], theirs["options"], our_names)
        their_groups = [[our_names.get(n, "") for n in group] for group in theirs["groups"]]
        groupings = (_groups(each, set(pair.fields)) for each in (ours["groups"], their_groups))
        for one, two in zip_longest(*groupings, fillvalue=[]):
            if one != two:
                what = f"the rule of {name}.{(one or two)[0]}"
                raise _differs(what, f"shared by {one}", f"by {two}")
        return pair

    def _is_never_sent(self, text: str, sort: str) -> bool:
        is_player = self._counterpart is Counterpart.PLAYER
        return is_player and "visible to host" in split_field(text, sort)[1]

    def _check_lone(self, label: str, sort: str, ours: str | None, theirs: str | None) -> None:
        """Raise if a field that only one build has contains objects that the other may be sent."""
        text = ours or theirs or ""
        exempt = self._counterpart is Counterpart.STORED or self._is_never_sent(text, sort)
        if "contains" in split_field(text, sort)[1] and not exempt:
            raise _differs(label, ours, theirs, f"; {_CONTENTS_ADRIFT}")

    def _field_types(
        self, label: str, sort: str, ours: str, theirs: str, required: tuple[bool, bool]
    ) -> TypeComparison:
        (our_type, options), (their_type, their_options) = (
            split_field(t, sort) for t in (ours, theirs)
        )
        try:
            if options != their_options:
                raise TypesDiffer
            self._spend_surplus(ours, theirs)
            types = self._compare_types(parse_type(our_type), parse_type(their_type))
            if options and self._counterpart is Counterpart.PLAYER:
                self._check_playable(types, options, required)
        except TypesDiffer as error:
            raise _differs(label, ours, theirs, _as_note(error)) from None
        return types

    def _spend_surplus(self, ours: str, theirs: str) -> None:
        self._surplus_left -= max(0, len(theirs) - len(ours))
        if self._surplus_left < 0:
            raise TypesDiffer("the joiner's types have grown by more than the limit")

    def _compare_types(self, ours: Spec, theirs: Spec) -> TypeComparison:
        types = TypeComparison(ours, theirs, self._has_default)
        if self._counterpart in (Counterpart.PEER, Counterpart.ZONE):
            raise TypesDiffer("nodes that hand objects to each other need the same types")
        if self._counterpart is Counterpart.STORED and OURS in types.lacking:
            raise TypesDiffer
        return types

    def _has_default(self, side: int, names: Iterable[str], name: str) -> bool:
        return name in self._sides[side].get("record_defaults", {}).get(record_key(names), ())

    def _check_playable(
        self, types: TypeComparison, options: list[str], required: tuple[bool, bool]
    ) -> None:
        """Raise `TypesDiffer` if a replica's field could lose data, or have nothing to read."""
        outermost = types.common[1] if types.common[0] == "optional" else types.common
        if "predicted" in options:
            raise TypesDiffer("a predicted field's type cannot differ")
        if "contains" in options and types.lacking:
            raise TypesDiffer(_CONTENTS_ADRIFT)
        if outermost[0] in ("list", "set", "dict") and self._owners_write(options):
            raise TypesDiffer("an owner's edits would lose what their build cannot read")
        lacks_default = any(required[side] for side in types.needs_default)
        if lacks_default and outermost[0] not in ("enum", "literal"):
            raise TypesDiffer("it has no default to read in place of an unknown member")

    def _owners_write(self, options: list[str]) -> bool:
        classes = (each for side in self._sides for each in side["classes"].values())
        if "object's authority" in options:
            return any(each["options"].get("authority") == "owner" for each in classes)
        return "owner authority" in options

    def _pair_calls(
        self, name: str, pair: ClassPair, ours: dict[str, str], theirs: dict[str, str]
    ) -> None:
        pair.their_calls = sorted(n for n, text in theirs.items() if not text.startswith(_PREDICTS))
        for call in sorted(ours.keys() | theirs.keys()):
            mine, other = ours.get(call), self._in_our_names(theirs.get(call))
            if mine == other:
                continue
            try:
                if any(text and text.startswith(_PREDICTS) for text in (mine, other)):
                    raise TypesDiffer
                if mine is None or other is None:
                    self.lone_calls[THEIRS if mine is None else OURS].append(f"{name}.{call}")
                else:
                    pair.call_types[call] = dict(self._call_types(mine, other))
            except TypesDiffer as error:
                raise _differs(f"{name}.{call}", mine, other, _as_note(error)) from None

    def _in_our_names(self, call: str | None) -> str | None:
        if call is None or not call.startswith(_PREDICTS):
            return call and rename_references(call, self._our_names)
        takes, comma, rest = call.removeprefix(_PREDICTS).partition(",")
        return f"{_PREDICTS}{self._our_names.get(takes, takes)}{comma}{rest}"

    def _call_types(self, ours: str, theirs: str) -> Iterator[tuple[str, Spec]]:
        self._spend_surplus(ours, theirs)
        (mine, routing), (other, their_routing) = _parse_call(ours), _parse_call(theirs)
        if list(mine) != list(other) or routing != their_routing:
            raise TypesDiffer
        for name, spec in other.items():
            if repr(mine[name]) != repr(spec):
                yield name, self._compare_types(mine[name], spec).theirs


def split_field(text: str, sort: str) -> tuple[str, list[str]]:
    """Split a field's description into its type and its options. A message's field has none."""
    if sort not in ("Replica", "Component"):
        return text, []
    kind = text.rpartition(" authority, ")[0].rpartition("; ")[0]
    return kind, text[len(kind) + 2 :].replace("; ", ", ").split(", ")


def _former_names(about: Description) -> dict[str, list[str]]:
    return {name: about.get("fields_were", {}).get(name, []) for name in about["fields"]}


def _parse_call(text: str) -> tuple[dict[str, Spec], str]:
    signature, _, routing = text.rpartition(", to=")
    parameters, _, result = signature.rpartition(") -> ")
    if (record := parse_type(f"{parameters})"))[0] != "record":
        raise TypesDiffer
    return {**record[1], RESULT: parse_type(result)}, routing


def _compare_options(
    name: str, ours: Description, theirs: Description, our_names: dict[str, str]
) -> None:
    for key in sorted(ours.keys() | theirs.keys()):
        other = theirs.get(key)
        if key == "position" and isinstance(other, list):
            other = [our_names.get(each, each) for each in other]
        elif key == "position" and other is not None:
            other = our_names.get(other, other)
        if ours.get(key) != other:
            raise _differs(f"{name}'s option {key}", ours.get(key), other, absent="the default")


def _groups(groups: list[list[str]], names: set[str]) -> list[list[str]]:
    return sorted(filter(None, (sorted(names.intersection(group)) for group in groups)))


def _as_note(error: TypesDiffer) -> str:
    return f"; {error}" if error.args else ""


def _differs(
    what: str, ours: object, theirs: object, note: str = "", absent: str = "missing"
) -> SchemaMismatch:
    host, joiner = (absent if side is None else f"{side!r:.200}" for side in (ours, theirs))
    return SchemaMismatch(f"{what:.120}", (host, joiner), note)
