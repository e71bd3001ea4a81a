"""Encodes the records that one viewer is owed in this tick, and chooses those that fit its budget.

A record is the difference between a row's newest words and the viewer's baseline. It names the
baseline as the values that the viewer held at some tick R. R may be any tick from the acknowledged
one up to the first at which the viewer may have received other values. So a single R, given in the
packet's header, suits most of its records.

One prioritizer serves all the viewers of a node in turn, so it stays in the processor's cache.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, words
from replicast.kernel.containers import Heap, IntList
from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity

TABLE: Final = 0  # the index of its table in `View.feeds`
ALIAS: Final = 1
START: Final = 2  # of its bits, in its encoder's memo
SIZE: Final = 3
AGE: Final = 4  # the tick less R; 0 for no baseline, -1 for the packet's
EARLY: Final = 5  # 1 if the frame that carried its row may not have arrived
FIELDS: Final = 6
ALIAS_BITS: Final = 8  # about what a record costs beyond its difference
SECTION_BITS: Final = 96  # at most what a record costs beyond its difference and habit


class SendPrioritizer:
    """Chooses which owed records to send when a viewer's budget may not cover them all."""

    def __init__(self, packet_bytes: int) -> None:
        self.packet_bits = 8 * packet_bytes
        self.records = IntList()  # the chosen records, ordered by table and then by alias
        self.ties: list[list[int]] = []  # chosen records that must share a packet
        self.rationed = False  # whether some were left out
        self.aliases = IntList()  # scratch
        self.tick = self.horizon = 0  # of the viewer that had the last turn
        self.steps = words(8)  # scratch, parallel to `aliases`
        self._fields = ints(8 * FIELDS)
        self._end = 0
        self._heap = Heap()

    def resize(self, packet_bytes: int) -> None:
        """Set the packet size for the next viewer."""
        self.packet_bits = 8 * packet_bytes

    def gather(self, view: View, reference: int, delivered: int, budget: int) -> None:
        """Choose about `budget` bits of records, and list them in `records` and `ties`.

        `delivered` is the number of the last frame that is known to have arrived.
        """
        self._end = self.records.size = 0
        self.ties.clear()
        tied: dict[Entity, None] = {}
        total = 0
        for index in range(len(view.feeds)):
            baselines = view.feeds[index]
            if baselines.owed == 0:
                continue
            baselines.list_owed(self.aliases)
            baselines.encoder.begin(view.tick)
            for place in range(self.aliases.size):
                alias = self.aliases.items[place]
                tie = baselines.entity(alias).tie if view.scene.ties else None
                if not baselines.behind(alias):
                    baselines.cancel_owed(alias)
                elif tie is not None:
                    tied[tie[0]] = None
                elif self._add(view, index, baselines, alias, reference, delivered):
                    self.records.push(self._end - FIELDS)
                    total += self._fields[self._end - FIELDS + SIZE] + ALIAS_BITS
        for entity in tied:
            self.ties.append(self._add_tie(view, entity, reference, delivered))
            total += self.bits_of(view, self.ties[len(self.ties) - 1])
        self.rationed = total > budget
        if self.rationed:
            self._keep_most_urgent(view, budget)

    def _add(
        self,
        view: View,
        index: int,
        baselines: TableBaselines,
        alias: int,
        reference: int,
        delivered: int,
    ) -> bool:
        tick = view.tick
        table = baselines.table
        row = baselines.row(alias)
        acked = baselines.acked(alias)
        baseline = table.history.find(row, acked)
        age = 0
        replaced = table.history.until(baseline) if baseline >= 0 else acked
        table.need_history(2 * (tick - replaced))  # in case this record is lost too
        if baseline >= 0:
            risked = baselines.risked(alias)
            until = max(replaced, risked) if risked else tick
            if acked <= reference < until:
                age = -1
            elif tick - until < table.window:
                age = tick - until + 1
        encoder = baselines.encoder
        size = (
            encoder.difference(row, baseline) if age else encoder.difference_from_zero(row, acked)
        )
        early = baselines.frame(alias) > delivered
        if size + self.overhead(baselines) > self.packet_bits:
            if not early:  # one at a time, so that state never queues up
                view.update(baselines, alias)
            return False
        at = self._end
        self._end += FIELDS
        if self._end > len(self._fields):
            self._fields = grown(self._fields, 2 * self._end)
        self._fields[at + TABLE] = index
        self._fields[at + ALIAS] = alias
        self._fields[at + START] = encoder.start
        self._fields[at + SIZE] = size
        self._fields[at + AGE] = age
        self._fields[at + EARLY] = 1 if early else 0
        return True

    def _add_tie(self, view: View, first: Entity, reference: int, delivered: int) -> list[int]:
        """Add a record for every row of the tied objects that the viewer may lack, owed or not."""
        records = []
        for index in range(len(view.feeds)):
            baselines = view.feeds[index]
            for member in first.tie or ():
                mine = member.store is baselines.store and not baselines.table.reliable
                alias = baselines.alias_of(member) if mine else -1
                if alias >= 0 and baselines.behind(alias):
                    baselines.encoder.begin(view.tick)
                    baselines.owe_again(alias, view.tick)
                    if self._add(view, index, baselines, alias, reference, delivered):
                        records.append(self._end - FIELDS)
        return records

    def _keep_most_urgent(self, view: View, budget: int) -> None:
        """Keep the most urgent records that fit. Priority grows with waiting, so none starves."""
        heap = self._heap
        for index in range(self.records.size):
            heap.push(index, self._priority(view, self.records.items[index]))
        for index in range(len(self.ties)):
            priority = 0.0
            for record in self.ties[index]:
                priority = max(priority, self._priority(view, record))
            heap.push(self.records.size + index, priority)
        while heap.size and budget > 0:
            index = heap.pop()
            if index < self.records.size:
                budget -= self._fields[self.records.items[index] + SIZE] + 2 * ALIAS_BITS
            else:
                budget -= self.bits_of(view, self.ties[index - self.records.size])
        for place in range(heap.size):
            index = heap.item(place)
            if index < self.records.size:
                self.records.items[index] = -1
            else:
                self.ties[index - self.records.size].clear()
        heap.size = kept = 0
        for index in range(self.records.size):
            if self.records.items[index] >= 0:
                self.records.items[kept] = self.records.items[index]
                kept += 1
        self.records.size = kept

    def _priority(self, view: View, record: int) -> float:
        baselines = view.feeds[self._fields[record + TABLE]]
        alias = self._fields[record + ALIAS]
        baselines.table.starved = view.tick
        return (view.tick - baselines.waiting(alias) + 1) * view.interest.urgency(
            baselines.entity(alias)
        )

    def bits_of(self, view: View, records: list[int]) -> int:
        """Return the most bits that these records can take, with each in a section of its own."""
        total = 0
        for record in records:
            total += self.size(record) + self.overhead(view.feeds[self.table_index(record)])
        return total

    def overhead(self, baselines: TableBaselines) -> int:
        """Return the most bits that a packet with one record of this table adds to its delta."""
        encoder = baselines.encoder
        return 2 * SECTION_BITS + 11 * encoder.layout.count + encoder.extrapolator.header_bits

    def table_index(self, record: int) -> int:
        """Return the index of a record's table in the view."""
        return self._fields[record + TABLE]

    def alias(self, record: int) -> int:
        """Return the alias of a record's row."""
        return self._fields[record + ALIAS]

    def start(self, record: int) -> int:
        """Return the bit position of a record's delta in its encoder's `memo`."""
        return self._fields[record + START]

    def size(self, record: int) -> int:
        """Return the size of a record's delta, in bits."""
        return self._fields[record + SIZE]

    def age(self, record: int) -> int:
        """Return the age in ticks of a record's baseline: 0 if it has none, -1 if it is the
        packet's.
        """
        return self._fields[record + AGE]

    def early(self, record: int) -> bool:
        """Return whether the frame that carried a record's row may not have arrived yet."""
        return self._fields[record + EARLY] == 1
