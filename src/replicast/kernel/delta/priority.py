"""The records that one viewer is owed in this tick, and which of them fit.

A record is the difference between a row's newest words and the viewer's baseline. It names the
baseline as "what you held at tick R". Any R will do from the acknowledged tick up to the first at
which the viewer may have got something else, so one R, the packet's, suits most of its records.

One docket serves all the viewers of a node in turn, and so stays in the processor's cache.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, words
from replicast.kernel.containers import Heap, IntList
from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity

FEED: Final = 0  # its index in the view
ALIAS: Final = 1
START: Final = 2  # of its bits, in its coder's memo
SIZE: Final = 3
AGE: Final = 4  # the tick less R; 0 for no baseline, -1 for the packet's
EARLY: Final = 5  # 1 if the frame that carried its row may not have arrived
FIELDS: Final = 6
ALIAS_BITS: Final = 8  # about what a record costs beyond its difference
SECTION_BITS: Final = 96  # at most what a record costs beyond its difference and habit


class SendPrioritizer:
    def __init__(self, packet_bytes: int) -> None:
        self.packet_bits = 8 * packet_bytes
        self.records = IntList()  # where the chosen ones are, by feed and then by alias
        self.ties: list[list[int]] = []  # chosen records that must share a packet
        self.rationed = False  # whether some were left out
        self.aliases = IntList()  # scratch
        self.tick = self.horizon = 0  # of the viewer that had the last turn
        self.steps = words(8)  # scratch, beside `aliases`
        self._fields = ints(8 * FIELDS)
        self._end = 0
        self._heap = Heap()

    def resize(self, packet_bytes: int) -> None:
        """Set the size of packet for the viewer whose turn is next."""
        self.packet_bits = 8 * packet_bytes

    def gather(self, view: View, reference: int, delivered: int, room: int) -> None:
        """Choose about `room` bits of records. `delivered` is the last frame known to be in."""
        self._end = self.records.size = 0
        self.ties.clear()
        tied: dict[Entity, None] = {}
        total = 0
        for index in range(len(view.feeds)):
            feed = view.feeds[index]
            if feed.owed == 0:
                continue
            feed.list_owed(self.aliases)
            feed.encoder.begin(view.tick)
            for place in range(self.aliases.size):
                alias = self.aliases.items[place]
                tie = feed.entity(alias).tie if view.scene.ties else None
                if not feed.behind(alias):
                    feed.excuse(alias)
                elif tie is not None:
                    tied[tie[0]] = None
                elif self._add(view, index, feed, alias, reference, delivered):
                    self.records.push(self._end - FIELDS)
                    total += self._fields[self._end - FIELDS + SIZE] + ALIAS_BITS
        for entity in tied:
            self.ties.append(self._add_tie(view, entity, reference, delivered))
            total += self.bits_of(view, self.ties[len(self.ties) - 1])
        self.rationed = total > room
        if self.rationed:
            self._ration(view, room)

    def _add(
        self,
        view: View,
        index: int,
        feed: TableBaselines,
        alias: int,
        reference: int,
        delivered: int,
    ) -> bool:
        tick = view.tick
        table = feed.table
        row = feed.row(alias)
        acked = feed.acked(alias)
        baseline = table.history.find(row, acked)
        age = 0
        if baseline >= 0:
            risked = feed.risked(alias)
            until = max(table.history.until(baseline), risked) if risked else tick
            if acked <= reference < until:
                age = -1
            elif tick - until < table.window:
                age = tick - until + 1
        encoder = feed.encoder
        size = (
            encoder.difference(row, baseline) if age else encoder.difference_from_zero(row, acked)
        )
        early = feed.frame(alias) > delivered
        if size + self.overhead(feed) > self.packet_bits:
            if not early:  # one at a time, so that state never queues up
                view.update(feed, alias)
            return False
        at = self._end
        self._end += FIELDS
        if self._end > len(self._fields):
            self._fields = grown(self._fields, 2 * self._end)
        self._fields[at + FEED] = index
        self._fields[at + ALIAS] = alias
        self._fields[at + START] = encoder.start
        self._fields[at + SIZE] = size
        self._fields[at + AGE] = age
        self._fields[at + EARLY] = 1 if early else 0
        return True

    def _add_tie(self, view: View, first: Entity, reference: int, delivered: int) -> list[int]:
        """A record for every row of the tie that the viewer may lack, owed or not."""
        records = []
        for index in range(len(view.feeds)):
            feed = view.feeds[index]
            for member in first.tie or ():
                mine = member.store is feed.store and not feed.table.reliable
                alias = feed.alias_of(member) if mine else -1
                if alias >= 0 and feed.behind(alias):
                    feed.encoder.begin(view.tick)
                    feed.insist(alias, view.tick)
                    if self._add(view, index, feed, alias, reference, delivered):
                        records.append(self._end - FIELDS)
        return records

    def _ration(self, view: View, room: int) -> None:
        """Keep the most pressing records. Waiting makes any record pressing in the end."""
        heap = self._heap
        for index in range(self.records.size):
            heap.push(index, self._pressure(view, self.records.items[index]))
        for index in range(len(self.ties)):
            pressure = 0.0
            for record in self.ties[index]:
                pressure = max(pressure, self._pressure(view, record))
            heap.push(self.records.size + index, pressure)
        while heap.size and room > 0:
            index = heap.pop()
            if index < self.records.size:
                room -= self._fields[self.records.items[index] + SIZE] + 2 * ALIAS_BITS
            else:
                room -= self.bits_of(view, self.ties[index - self.records.size])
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

    def _pressure(self, view: View, record: int) -> float:
        feed = view.feeds[self._fields[record + FEED]]
        alias = self._fields[record + ALIAS]
        feed.table.starved = view.tick
        return (view.tick - feed.waiting(alias) + 1) * view.interest.urgency(feed.entity(alias))

    def bits_of(self, view: View, records: list[int]) -> int:
        """At most what these records take, each in a section of its own."""
        total = 0
        for record in records:
            total += self.size(record) + self.overhead(view.feeds[self.feed(record)])
        return total

    def overhead(self, feed: TableBaselines) -> int:
        """At most what a packet with one record of this feed takes beyond its difference."""
        return 2 * SECTION_BITS + 11 * feed.encoder.layout.count

    def feed(self, record: int) -> int:
        return self._fields[record + FEED]

    def alias(self, record: int) -> int:
        return self._fields[record + ALIAS]

    def start(self, record: int) -> int:
        return self._fields[record + START]

    def size(self, record: int) -> int:
        return self._fields[record + SIZE]

    def age(self, record: int) -> int:
        return self._fields[record + AGE]

    def early(self, record: int) -> bool:
        return self._fields[record + EARLY] == 1
