"""Interpolates a table's smooth fields between the states that have been received.

A *track* holds one row's samples, which are pushed as they arrive, before they are presented
(applied to the object). `draw` overwrites the presented values with those of a given moment, and
`restore` puts the presented values back. Only tracks that are in motion are visited.

A sample is the row's words and two ticks from the sender. The first is the tick until which the row
was at rest, so that it is not interpolated from where it stopped long ago. The second is the tick
of its last teleport.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, reals
from replicast.kernel.containers import IntList
from replicast.kernel.motion.blend import Blend
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.history import History
from replicast.kernel.tables.table import Table
from replicast.kernel.tables.wire_layout import WireLayout

BUSY_UNTIL: Final = 0  # the tick by which its last sample has been presented
LISTED: Final = 1  # 1 while it is in the list of tracks in motion
DRAWN_ROW: Final = 2  # the row + 1 while drawn values cover the presented ones
WAITING: Final = 3  # 1 if it was last drawn standing at its newest sample, for lack of a later one
EASING: Final = 4  # while its eased values are current: 1 + the last teleport that they include
MARKS: Final = 5
SUBTICKS: Final = 256


class Interpolator:
    """Keeps the received samples of one table's rows, and writes interpolated values to it."""

    def __init__(self, table: Table, layout: WireLayout) -> None:
        self.table = table
        self._blends = [Blend(column) for column in layout.smooth]
        self._samples = History(table.width + 2, 2 * table.window)
        self._samples.untrusted = True
        self._entities: list[Entity | None] = []
        self._free = IntList()
        self._moving = IntList()
        self._marks = ints(MARKS)
        self._presented = reals(table.width)
        self._eased = reals(table.width)
        self._time = 0.0

    def open(self, words: memoryview[int], tick: int) -> int:
        """Start a track whose first sample is `words` at `tick`, and return the track's number."""
        if self._free.size == 0:
            self._free.push(len(self._entities))
            self._entities.append(None)
            if len(self._entities) * MARKS > len(self._marks):
                self._marks = grown(self._marks, 2 * len(self._marks))
                self._presented = grown(self._presented, 2 * len(self._presented))
                self._eased = grown(self._eased, 2 * len(self._eased))
        track = self._free.pop()
        self._marks[track * MARKS + WAITING] = self._marks[track * MARKS + EASING] = 0
        head = self._samples.start(track, tick)
        self._fill(self._samples.heads, head, words, 0, 0)
        return track

    def bind(self, track: int, entity: Entity | None) -> None:
        """Set the object that a track is drawn on, or with None stop drawing the track."""
        self._entities[track] = entity

    def close(self, track: int) -> None:
        """End a track, and free its number for reuse."""
        self._entities[track] = None
        self._marks[track * MARKS + BUSY_UNTIL] = 0
        self._free.push(track)

    def push(
        self, track: int, words: memoryview[int], tick: int, rested: int, jumped: int, sent: int
    ) -> None:
        """Add a sample: the row's words as of `tick`, which came in a packet of tick `sent`.

        A teleport takes the packet's tick, because the row's other fields are presented at that
        tick.
        """
        samples, width = self._samples, self.table.width
        at = track * MARKS
        newest = samples.newest(track)
        late = sent < newest
        before = samples.find(track, sent) if late else samples.head(track)
        previous = samples.tick_of(before) if late and before >= 0 else newest
        if before >= 0 and tick > previous:
            if jumped > previous or (sent > tick and self._snaps(late, before, words)):
                tick = sent
            if jumped <= previous:
                jumped = self._word(late, before + width + 1)
            start = max(0, rested) * SUBTICKS
            if late:
                before = samples.insert(track, tick)  # which may replace the log
                self._fill(samples.log, before, words, start, jumped)
            else:
                if self._marks[at + WAITING]:  # go on from where it stands, without a leap
                    waited = int(self._time * SUBTICKS)
                    start = max(start, min(waited, tick * SUBTICKS - 1))
                    self._marks[at + WAITING] = 0
                samples.advance(track, tick)
                self._fill(samples.heads, samples.head(track), words, start, jumped)
        self._marks[at + BUSY_UNTIL] = max(self._marks[at + BUSY_UNTIL], sent)
        if not self._marks[at + LISTED]:
            self._marks[at + LISTED] = 1
            self._moving.push(track)

    def _fill(
        self, into: memoryview[int], at: int, words: memoryview[int], start: int, jumped: int
    ) -> None:
        width = self.table.width
        for offset in range(width):
            into[at + offset] = words[offset]
        into[at + width] = start
        into[at + width + 1] = max(0, jumped)

    def _word(self, logged: bool, at: int) -> int:
        return self._samples.log[at] if logged else self._samples.heads[at]

    def _snaps(self, logged: bool, at: int, words: memoryview[int]) -> bool:
        """Return whether any field has moved too far from the sample at `at` to be interpolated."""
        for blend in self._blends:
            for part in range(blend.count):
                blend.value[part] = blend.scale.real_of(
                    self._word(logged, at + blend.offset + part)
                )
                blend.step[part] = blend.scale.real_of(words[blend.offset + part])
            if not blend.aim():
                return True
        return False

    def restore(self) -> None:
        """Put back the presented values that `draw` or `ease` overwrote."""
        table = self.table
        for index in range(self._moving.size):
            track = self._moving.items[index]
            row = self._marks[track * MARKS + DRAWN_ROW] - 1
            entity = self._entities[track]
            self._marks[track * MARKS + DRAWN_ROW] = 0
            if row >= 0 and entity is not None and entity.row == row:
                for blend in self._blends:
                    for offset in range(blend.offset, blend.offset + blend.count):
                        presented = self._presented[track * table.width + offset]
                        table.reals[row * table.width + offset] = presented

    def _save_presented(self, track: int) -> int:
        """Save a track's presented values and return its row, or return -1 if it is not drawn."""
        table, entity = self.table, self._entities[track]
        if entity is None or not entity.alive or entity.held_rights & table.right:
            return -1
        for offset in range(table.width):
            self._presented[track * table.width + offset] = table.reals[
                entity.row * table.width + offset
            ]
        self._marks[track * MARKS + DRAWN_ROW] = entity.row + 1
        return entity.row

    def _retire_before(self, time: float) -> None:
        kept = 0
        for index in range(self._moving.size):
            track = self._moving.items[index]
            if self._marks[track * MARKS + BUSY_UNTIL] < time:
                self._marks[track * MARKS + LISTED] = self._marks[track * MARKS + EASING] = 0
            else:
                self._moving.items[kept] = track
                kept += 1
        self._moving.size = kept

    # Interpolating

    def draw(self, time: float, heard: int, reach: float, patience: float) -> None:
        """Write the values of the moment `time`, in ticks, to every moving row.

        `heard` is the newest tick of which anything has arrived. An object with no sample at
        `heard` has stopped. If it has one and `time` is later, it is extrapolated for up to `reach`
        ticks, and returns to its newest sample after `patience` ticks.
        """
        self._time = time
        self._retire_before(time - patience)
        for index in range(self._moving.size):
            track = self._moving.items[index]
            newest = self._samples.newest(track)
            starved = time > heard and heard < newest + self.table.period
            self._marks[track * MARKS + WAITING] = time >= newest and not starved
            self._marks[track * MARKS + EASING] = 0
            row = self._save_presented(track)
            if row >= 0:
                self._draw(track, row, min(time, newest + reach if starved else newest))

    def _draw(self, track: int, row: int, time: float) -> None:
        samples, table = self._samples, self.table
        newest = samples.newest(track)
        whole = int(time)
        before = samples.find(track, min(whole, newest - 1))
        later = -1 if before < 0 else samples.after(track, before)
        head = samples.head(track)
        end = newest if later < 0 else samples.tick_of(later)
        marks = table.width
        start = samples.heads[head + marks] if later < 0 else samples.log[later + marks]
        jumped = samples.heads[head + marks + 1] if later < 0 else samples.log[later + marks + 1]
        if before < 0 and time < newest:
            return  # older than all that is remembered: the presented values stand
        first = end if before < 0 else samples.tick_of(before)
        begin = max(start / SUBTICKS, first)
        for blend in self._blends:
            blend.span(samples, track, before, later)
            moves = begin < time != end and begin < end and jumped <= first and blend.aim()
            if moves and time > end:  # at its true speed, though it may have been catching up
                blend.move((time - first) / (end - first))
            elif moves:
                blend.move((time - begin) / (end - begin))
            elif time >= end:
                blend.span(samples, track, -1, later)
            for part in range(blend.count):
                if (
                    blend.value[part] - blend.value[part] == 0
                ):  # a NaN or infinity may yet be refused
                    table.reals[row * table.width + blend.offset + part] = blend.value[part]

    # Easing

    def ease(self, time: float, share: float, patience: float) -> None:
        """Move each drawn value the fraction `share` of the way to the presented value."""
        table, samples = self.table, self._samples
        self._retire_before(time - patience)
        for index in range(self._moving.size):
            track = self._moving.items[index]
            row = self._save_presented(track)
            before = samples.find(track, samples.newest(track) - 1)
            if row < 0 or before < 0:
                continue
            jumped = samples.heads[samples.head(track) + table.width + 1]
            at = track * table.width
            easing = self._marks[track * MARKS + EASING]
            eased_jump = easing - 1 if easing else samples.log[before + table.width + 1]
            for blend in self._blends:
                for part in range(blend.count):
                    offset = blend.offset + part
                    if not easing:
                        self._eased[at + offset] = blend.scale.real_of(samples.log[before + offset])
                    blend.value[part] = self._eased[at + offset]
                    blend.step[part] = self._presented[at + offset]
                moves = share < 1 and jumped <= eased_jump and blend.aim()
                if moves:
                    blend.move(share)
                for part in range(blend.count):
                    offset = blend.offset + part
                    value = blend.value[part] if moves else self._presented[at + offset]
                    self._eased[at + offset] = table.reals[row * table.width + offset] = value
            self._marks[track * MARKS + EASING] = max(easing, jumped + 1)
