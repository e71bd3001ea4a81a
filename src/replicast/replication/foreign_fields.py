"""Converts the received values of fields whose types differ in the sender's build."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.bits import NO_LIMIT, BitReader
from replicast.kernel.delta.translator import Translator
from replicast.kernel.tables.table import Blobs, Table
from replicast.kernel.tables.wire_layout import WireLayout
from replicast.objects.class_layout import FieldGroup
from replicast.objects.schema_comparison import AgreedClass, ForeignField
from replicast.replication.weights import WeightMeter, unpacking_limit
from replicast.replication.world_state import WorldState
from replicast.replication.wrapping.packed_values import unwrap
from replicast.schema.evolution.conversion import UnknownMember, convert, fallback_for
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.tracked.base import replay

Warn = Callable[[str], None]


def table_as_sent(
    world_state: WorldState, agreed: AgreedClass, layout: WireLayout, warn: Warn
) -> Table:
    """Return the table that tells a decoder how the other build encodes a group of fields."""
    foreign = {c.offset: agreed.foreign[c.name] for c in layout.columns if c.name in agreed.foreign}
    if not foreign:
        return world_state.stores[agreed.index].tables[layout.group]
    group = agreed.class_layout.groups[layout.group]
    quantizers = [
        foreign[offset].theirs.quantizers[0] if offset in foreign else quantizer
        for offset, quantizer in enumerate(group.quantizers)
    ]
    table = world_state.make_table(FieldGroup(group.group_options, group.columns, quantizers))
    for offset, field in foreign.items():
        table.blobs[offset] = FieldTranslator(field, world_state.meter, warn)
    return table


def as_read_here(field: ForeignField, value: Any, warn: Warn) -> Any:
    """Return what this build reads for a value of the other build's type."""

    def report(unknown: UnknownMember) -> None:
        warn(f"{unknown}, so this build leaves it out or reads None")

    try:
        return convert(value, field.theirs, field.ours.kind, report)
    except UnknownMember as unknown:
        stands_in = "default" if field.ours.options.has_default else "first member"
        warn(f"{unknown}, so this build reads the field's {stands_in}")
        if (fallback := fallback_for(field.ours)) is None:
            raise
        return fallback


def as_read_there(field: ForeignField, value: Any) -> Any:
    """Return what the other build reads for one of our values, converted back to our type.

    Raise `UnknownMember` if it reads a default that this build does not know.
    """
    kind = field.ours.kind
    try:
        shared = convert(value, kind, field.common, lambda unknown: None)
    except UnknownMember:
        if field.their_fallback is None:
            raise
        return field.their_fallback
    return convert(shared, field.common, kind)


class FieldTranslator(Translator):
    """Converts what one sender writes to one field.

    An owner sends back all of an object that it is given. What it sends replaces the host's value
    only if it differs from what the owner read for that value, so nothing is lost by the gift.
    """

    def __init__(self, field: ForeignField, meter: WeightMeter, warn: Warn) -> None:
        super().__init__()
        self._field = field
        self._ours: Any = field.ours.kind
        self._theirs: Any = field.theirs
        self._meter = meter
        self._warn = warn
        self._collections: dict[
            int, Any
        ] = {}  # by alias, as the sender has them: patches edit these

    def word(self, word: int, held: int | None) -> int:
        """Return the index that this build has for the enum member with the sender's index."""
        value = as_read_here(self._field, self._theirs.members[word], self._warn)
        if held is not None and self._is_unchanged(self._ours.members[held], value):
            return held
        return int(self._ours.index(value))

    def unwrap(self, row: int, data: bytes, from_player: bool) -> bytes | None:
        """Return the sender's packed value in a wrapped blob. Types that differ have no splices."""
        return unwrap(data, unpacking_limit(self._theirs, from_player), None, self._meter.unpack)

    def blob(self, alias: int, data: bytes, patch: bool, field: Blobs | None, row: int) -> bytes:
        """Return the whole value in this build's encoding, after applying any patch."""
        if patch:
            sent = self._patched(alias, data)
        else:
            sent, weight = self._theirs.load(data, NO_LIMIT if field is None else MAX_WEIGHT)
            self._meter.read += weight
            if self._theirs.editable and field is None:
                self._collections[alias] = sent
        value = as_read_here(self._field, sent, self._warn)
        if field is not None and field.values[row] is not None:
            present, weight = self._ours.load(held := field.encode(row), NO_LIMIT)
            self._meter.revisited += weight
            if self._is_unchanged(present, value):
                return held
        return bytes(self._ours.pack(value))

    def _patched(self, alias: int, patch: bytes) -> Any:
        try:
            replay(collection := self._collections.get(alias), BitReader(patch))
        except ValueError as error:
            raise self._ours.malformed(f"has an edit that does not fit: {error}") from None
        return collection

    def _is_unchanged(self, present: Any, received: Any) -> bool:
        try:
            return bool(self._ours.same(as_read_there(self._field, present), received))
        except UnknownMember:
            return False
