"""Sends the changed values that are too large for a state packet.

Each travels as one unordered message, so it delays nothing else. While one is in flight, later
values of that field wait, and only the newest is sent after it, so old state never piles up. The
viewer therefore has one known value when the next arrives, and that can be a patch. The exception
is an object's final value, which goes whole in the frame of its despawn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity
from replicast.replication.notes import LargeValue
from replicast.replication.wrapping.compression import BLOCK_BYTES
from replicast.replication.wrapping.packed_values import PackedValues, Payload, Version

Slot = tuple[Entity, TableBaselines, int]  # the int is the field's column offset
COMPRESSION_PATIENCE: Final = 30  # ticks that a value of several blocks may wait to be compressed


@dataclass(slots=True)
class _Debt:
    """Holds what is known of a viewer who is owed a field's newest value."""

    base: Version | None  # what the viewer has once the earlier messages have arrived
    frame: int  # the last frame that carried the row; a later one may have replaced `base`
    compressing: tuple[Payload, LargeValue] | None = None  # the next message, without its data


class LargeValues:
    """Tracks the large values that are still to be sent to one viewer, and those in flight."""

    def __init__(self) -> None:
        self.owed: dict[Slot, _Debt] = {}
        self.in_flight: set[Slot] = set()
        self.patience = COMPRESSION_PATIENCE

    def owe(self, slot: Slot) -> None:
        """Note that the last commit changed a large value that the viewer holds."""
        if (version := _version_in(slot)) is not None:
            debt = self.owed.setdefault(slot, _Debt(version.former, _last_frame(slot)))
            if version.former is None:
                debt.base = None

    def due(self, view: View) -> Iterator[tuple[Slot, LargeValue]]:
        """Yield a note for each value that can be sent now, and mark it as in flight."""
        for slot in [slot for slot in self.owed if slot not in self.in_flight]:
            (entity, baselines, offset), debt = slot, self.owed[slot]
            version = _version_in(slot) if view.holds(entity) else None
            if version is None:
                del self.owed[slot]
                continue
            if debt.compressing is None:
                frame = _last_frame(slot)
                index = _offsets(baselines).index(offset)
                note = LargeValue(entity.id, baselines.code, index, view.tick, entity.epoch, b"")
                debt.compressing = version.since(debt.base if frame == debt.frame else None), note
                debt.base, debt.frame = version, frame
            payload, note = debt.compressing
            may_wait = payload.size > BLOCK_BYTES and view.tick - note.tick < self.patience
            if not may_wait or payload.advance():
                debt.compressing = None
                if debt.base is version:
                    del self.owed[slot]
                self.in_flight.add(slot)
                yield slot, note._replace(data=payload.wrapped())

    def hand_over_final(self, view: View) -> None:
        """Make the view's frame carry the despawned objects' values that may not have arrived."""
        for entity, baselines, offset in (*self.owed, *self.in_flight):
            alias = baselines.alias_of(entity) if not entity.alive and view.holds(entity) else -1
            if alias >= 0 and baselines.row(alias) >= 0:
                view.final_offsets.setdefault((entity, baselines), set()).add(offset)

    def is_busy(self, slot: Slot) -> bool:
        """Return whether a field has a large value that is waiting or in flight."""
        return slot in self.owed or slot in self.in_flight


def _version_in(slot: Slot) -> Version | None:
    """Return a field's committed value, if it is large and the viewer is sent its changes."""
    entity, baselines, offset = slot
    alias, values = baselines.alias_of(entity), baselines.table.blobs[offset]
    row = baselines.row(alias) if alias >= 0 else -1
    if row < 0 or offset not in _offsets(baselines):
        return None
    assert isinstance(values, PackedValues)
    return values.versions[row] if values.needs_own_message(row) else None


def _offsets(baselines: TableBaselines) -> list[int]:
    return [column.offset for column in baselines.encoder.layout.columns]


def _last_frame(slot: Slot) -> int:
    entity, baselines, _ = slot
    return baselines.last_frame(entity)
