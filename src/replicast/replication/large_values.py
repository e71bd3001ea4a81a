"""Changed values that are too large for a state packet.

Each travels as one unordered message, so it holds up nothing else. While one is on its way, later
values of that field wait, and only the newest is sent after it: state never queues. The
exception is an object's final value, which goes in the frame of its despawn.
"""

from __future__ import annotations

from collections.abc import Iterator

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity
from replicast.objects.negotiation import LARGEST_INLINE
from replicast.replication.notes import LargeValue

Slot = tuple[Entity, TableBaselines, int]  # and a lane


class LargeValues:
    def __init__(self) -> None:
        self.owed: dict[Slot, None] = {}
        self.in_flight: set[Slot] = set()

    def due(self, view: View) -> Iterator[tuple[Slot, LargeValue]]:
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
        """Have the view write the values of despawned objects that may not have arrived."""
        for entity, baselines, offset in (*self.owed, *self.in_flight):
            alias = baselines.alias_of(entity) if not entity.alive and view.holds(entity) else -1
            if alias >= 0 and baselines.row(alias) >= 0:
                view.final_offsets.setdefault((entity, baselines), set()).add(offset)

    def is_busy(self, slot: Slot) -> bool:
        return slot in self.owed or slot in self.in_flight
