"""Sends the changed values that are too large for a state packet.

Each travels as one unordered message, so it delays nothing else. While one is in flight, later
values of that field wait, and only the newest is sent after it, so old state never piles up. The
exception is an object's final value, which goes in the frame of its despawn.
"""

from __future__ import annotations

from collections.abc import Iterator

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity
from replicast.objects.schema_comparison import LARGEST_INLINE
from replicast.replication.notes import LargeValue

Slot = tuple[Entity, TableBaselines, int]  # the int is the field's column offset


class LargeValues:
    """Tracks the large values that are still to be sent to one viewer, and those in flight."""

    def __init__(self) -> None:
        self.owed: dict[Slot, None] = {}
        self.in_flight: set[Slot] = set()

    def due(self, view: View) -> Iterator[tuple[Slot, LargeValue]]:
        """Yield a note for each value that can be sent now, and mark it as in flight."""
        for slot in [slot for slot in self.owed if slot not in self.in_flight]:
            del self.owed[slot]
            entity, baselines, offset = slot
            alias = baselines.alias_of(entity) if view.holds(entity) else -1
            row = baselines.row(alias) if alias >= 0 else -1
            blobs = baselines.table.blobs[offset]
            data = blobs.packed[row] if row >= 0 and blobs is not None else None
            fields = [column.offset for column in baselines.encoder.layout.columns]
            if data is not None and len(data) > LARGEST_INLINE and offset in fields:
                self.in_flight.add(slot)
                index = fields.index(offset)
                yield (
                    slot,
                    LargeValue(entity.id, baselines.code, index, view.tick, entity.epoch, data),
                )

    def hand_over_final(self, view: View) -> None:
        """Make the view's frame carry the despawned objects' values that may not have arrived."""
        for entity, baselines, offset in (*self.owed, *self.in_flight):
            alias = baselines.alias_of(entity) if not entity.alive and view.holds(entity) else -1
            if alias >= 0 and baselines.row(alias) >= 0:
                view.final_offsets.setdefault((entity, baselines), set()).add(offset)

    def is_busy(self, slot: Slot) -> bool:
        """Return whether a field has a large value that is waiting or in flight."""
        return slot in self.owed or slot in self.in_flight
