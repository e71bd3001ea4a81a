"""Finds what two builds of a game have in common, and numbers it the same way on both sides.

Each side sends fields and calls in its own encoding, and the receiver converts what differs. A
message is sent in the type that both builds can hold, or not at all.
"""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.wire_layout import WireLayout
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import MessageLayout
from replicast.objects.schema import Schema
from replicast.schema.calls import Signature
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.conversion import Converted, UnknownMember, convert
from replicast.schema.evolution.descriptions import RESULT, ClassPair, Comparison
from replicast.schema.evolution.descriptions import Counterpart as Counterpart
from replicast.schema.evolution.descriptions import SchemaMismatch as SchemaMismatch
from replicast.schema.evolution.specs import Spec
from replicast.schema.evolution.stand_ins import stand_in_kind
from replicast.schema.evolution.type_comparison import TypeComparison
from replicast.schema.kinds.base import Kind

log = logging.getLogger(__name__)

LARGEST_INLINE = 1000  # bytes; a larger value is sent outside the state packets
RENAMES_SHOWN = 8  # in one warning
_UNREADABLE = ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError

OurNames = Mapping[str, tuple[str, Mapping[str, str]]]
"""By the other build's name for a class: ours, and ours for each field that it names otherwise."""


class ForeignField(NamedTuple):
    """Describes a replica's field whose type differs in the other build."""

    ours: ResolvedDeclaration
    theirs: Kind
    common: Kind  # which holds what both can
    their_fallback: Any  # what an owner with that build reads for an unknown member, or None


@dataclass(frozen=True)
class AgreedClass:
    """Holds a replica class that both builds have, with its number and layouts on the wire."""

    code: int
    index: int  # in this build's schema
    class_layout: ClassLayout
    first_table: int
    layouts: list[WireLayout]
    calls: list[str]  # the other build's, as it numbers them
    predicted: list[Column]
    foreign: dict[str, ForeignField]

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
        self,
        schema: Schema,
        description: str,
        largest_inline: int = LARGEST_INLINE,
        counterpart: Counterpart = Counterpart.PLAYER,
        most_surplus: float = math.inf,
    ) -> None:
        """Compare `schema` with the other build's `description`. Raises `SchemaMismatch`."""
        self.classes: list[AgreedClass] = []
        self.tables: list[tuple[AgreedClass, WireLayout]] = []
        self.messages: list[AgreedMessage] = []
        self.our_names: dict[str, tuple[str, Mapping[str, str]]] = {}
        self._largest_inline = largest_inline
        self._counterpart = counterpart
        self._converted: dict[Kind, ResolvedDeclaration] = {}  # calls' parameters and results
        self._warned: set[str] = set()
        try:
            theirs = json.loads(description)
            comparison = Comparison(
                json.loads(schema._description), theirs, counterpart, most_surplus
            )
            for conflict in comparison.conflicts:
                raise conflict
            self._add_all(schema, comparison.classes, theirs.get("fallbacks", {}))
        except (*_UNREADABLE, SchemaError):
            raise SchemaMismatch("the other side's schema cannot be read") from None
        self.by_index = {agreed.index: agreed for agreed in self.classes}
        self.by_message = {agreed.class_layout.cls: agreed for agreed in self.messages}
        self.lacking = comparison.lone[1]  # the classes and fields that only the other build has
        self.converts_fields = any(agreed.foreign for agreed in self.classes)
        if renames := comparison.likely_renames[:RENAMES_SHOWN]:
            pairs = "; ".join(f"{own} here and {other!r:.120} there" for own, other in renames)
            self.warn(
                f"these are not shared with another build, and look like renames: {pairs}."
                " If so, give the old name to was= in the newer build"
            )

    def warn(self, text: str) -> None:
        """Log a warning about the other build, unless it has been logged already."""
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)

    def as_received(self, declared: ResolvedDeclaration) -> ResolvedDeclaration:
        """Return what reads a call's parameter or result, as the other build encodes it."""
        return self._converted.get(declared.kind, declared)

    def _order(self, their_names: Mapping[str, str]) -> Callable[[str], list[str]]:
        """Return a sort key for our names, which gives the order that the other build has."""
        if self._counterpart is Counterpart.STORED:
            return lambda name: [their_names[name]]
        return lambda name: sorted((name, their_names[name]))

    def _add_all(self, schema: Schema, pairs: dict[str, ClassPair], fallbacks: Any) -> None:
        indices = {layout.name: index for index, layout in enumerate(schema._class_layouts)}
        messages = {layout.name: layout for layout in schema._messages}
        for name in sorted(pairs, key=self._order({n: p.their_name for n, p in pairs.items()})):
            pair = pairs[name]
            if name in messages:
                self._add_message(messages[name], pair)
                continue
            self._add_class(indices[name], schema._class_layouts[indices[name]], pair, fallbacks)
            fields = {other: own for own, other in pair.fields.items() if own != other}
            if fields or name != pair.their_name:
                self.our_names[pair.their_name] = name, fields

    @property
    def has_host_fields(self) -> bool:
        """Whether fields with `visible=rc.HOST` are sent. They never are to a player."""
        return self._counterpart not in (Counterpart.PLAYER, Counterpart.PEER)

    def _add_message(self, layout: MessageLayout, pair: ClassPair) -> None:
        fields = {n: layout.fields[n] for n in sorted(pair.fields, key=self._order(pair.fields))}
        for name, types in pair.types.items():
            stored = self._counterpart is Counterpart.STORED
            fields[name] = _encoded_as(fields[name], types.theirs if stored else types.common)
        self.messages.append(AgreedMessage(len(self.messages), layout, fields))

    def _add_class(self, index: int, layout: ClassLayout, pair: ClassPair, fallbacks: Any) -> None:
        order = self._order(pair.fields)
        groups = [
            sorted(
                (column.name for column in group.columns if column.name in pair.fields), key=order
            )
            for group in layout.groups
            if self.has_host_fields or not group.group_options.host_only
        ]
        layouts = [
            WireLayout([layout.columns[name] for name in group], self._largest_inline)
            for group in sorted(filter(None, groups), key=lambda group: order(group[0]))
        ]
        predicted = [
            layout.columns[name]
            for name in sorted(pair.fields, key=order)
            if layout.fields[name].options.predicted
        ]
        foreign = {
            name: _foreign_field(
                layout.fields[name], types, fallbacks.get(f"{pair.their_name}.{pair.fields[name]}")
            )
            for name, types in pair.types.items()
        }
        for name, specs in pair.call_types.items():
            self._add_call(layout.calls[name], specs)
        code, first_table = len(self.classes), len(self.tables)
        agreed = AgreedClass(
            code, index, layout, first_table, layouts, pair.their_calls, predicted, foreign
        )
        self.classes.append(agreed)
        self.tables += [(agreed, each) for each in layouts]

    def _add_call(self, signature: Signature, specs: dict[str, Spec]) -> None:
        for name, spec in specs.items():
            declared = signature.result if name == RESULT else signature.parameters[name]
            assert declared is not None
            self._converted[declared.kind] = _encoded_as(declared, spec)


def _foreign_field(
    ours: ResolvedDeclaration, types: TypeComparison, packed: str | None
) -> ForeignField:
    theirs, common = (stand_in_kind(ours.kind.label, it) for it in (types.theirs, types.common))
    fallback = None
    if packed is not None and len(packed) <= 2 * LARGEST_INLINE:
        with suppress(UnknownMember):
            fallback = convert(theirs.unpack(bytes.fromhex(packed)), theirs, ours.kind)
    return ForeignField(ours, theirs, common, fallback)


def _encoded_as(declared: ResolvedDeclaration, spec: Spec) -> ResolvedDeclaration:
    return replace(
        declared, kind=Converted(declared.kind, stand_in_kind(declared.kind.label, spec))
    )
