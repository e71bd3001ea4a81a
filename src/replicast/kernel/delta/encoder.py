# cython: boundscheck=False
"""Writes a table's rows as bits. `Intake` reads them, from the same list of lanes.

    whole       every lane:  a number in its scale's code, or a blob
    update      every lane:  present:1, then a number in its scale's code, or patch:1 and a blob
    habit       every lane:  usual:1, then for a usual number its `small` shift
    difference  usual:1; if not, changed:1 for every lane; then for every changed lane
                the difference from the baseline, or apart:1 and, unless apart, a blob; a timing
    timing      with smooth fields: how many ticks ago the row changed; then, counted back from
                that, recent:1 [, ticks:5] for the start of its movement and its last teleport

A teleport is marked for as long as the baseline is older than it. One that is further back than
five bits can count is given as 31 ticks back, which is enough to tell a viewer that missed it.

A habit heads each section of a state packet, so that a difference needs no context of its own, and
all the viewers that hold one baseline share one encoding of it.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import ints, words
from replicast.kernel.bits import BitWriter
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.table import Blobs, Table

UNUSUAL_SHIFT: Final = 3
SHORT_STEP: Final = 56  # bits
RECENT_BITS: Final = 5
REFERENCE_BITS: Final = 16
SHELVES: Final = 8  # references whose steps are kept side by side; a power of two


class WireLayout:
    """The columns of a group that two builds have in common, and the lanes that they occupy."""

    def __init__(self, columns: list[Column], largest_inline: int) -> None:
        self.columns = columns
        self.smooth = [column for column in columns if column.smooth]
        self.recent_bits = RECENT_BITS
        self.group = columns[0].group
        self.largest_inline = largest_inline
        self.unusual_shift = UNUSUAL_SHIFT
        self.by_lane = {c.lane + part: c for c in columns for part in range(c.lanes)}
        self.count = len(self.by_lane)
        self.lanes = ints(self.count)
        self.numeric = ints(self.count)  # beside `lanes`: 1 for a number, 0 for a blob
        lanes = list(self.by_lane)
        for index in range(self.count):
            self.lanes[index] = lanes[index]
            self.numeric[index] = self.by_lane[lanes[index]].kind.form != "blob"


class DeltaEncoder:
    def __init__(self, table: Table, layout: WireLayout) -> None:
        self.table = table
        self.layout = layout
        self.uncommitted = False  # whether frames get a row as it is now, and not as committed
        self.memo = BitWriter()
        self.start = 0  # where in `memo` the last difference that was asked for is
        self.steps = words(0)  # by shelf and row: a `step`'s key, then its size and bits
        self.shelf = 0  # where in `steps` those of the reference in hand begin
        self.step_key = 0
        self._shelf_size = 0
        self._tick = -1
        self._key = 0
        self._reference = 0
        self._demand = ints(SHELVES)  # how many steps viewers have taken in this tick
        self._popular = ints(SHELVES)  # 1 while a shelf may yet be filled at one go
        self._base = words(table.width)

    def write_whole(self, out: BitWriter, row: int) -> None:
        table = self.table
        head = table.history.head(row)
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            scale = table.scales[lane]
            if scale is not None:
                scale.write(out, table.history.heads[head + lane])
            else:
                out.blob(self._packed(table.blobs[lane], row))

    def write_update(self, out: BitWriter, row: int, since: int, forced: set[int] | None) -> None:
        """Write what a viewer needs that holds the row as of tick `since`, or of a later one.

        The values of the `forced` lanes are written whatever their age and size.
        """
        table = self.table
        head = table.history.head(row)
        before = table.history.find(row, since) if table.reliable else -1
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            word = table.history.heads[head + lane]
            scale = table.scales[lane]
            if forced is not None and lane in forced:
                out.flag(True)
                out.flag(False)
                out.blob(self._packed(table.blobs[lane], row))
            elif scale is None:
                stamp = word
                self._write_blob(out, table.blobs[lane], row, stamp > since)
            elif before >= 0 and table.history.log[before + lane] == word:
                out.flag(False)
            else:
                out.flag(True)
                scale.write(out, word)

    def write_uncommitted(self, out: BitWriter, row: int, update: bool) -> None:
        """Write every lane as the game has left it, in the form of an `update` or a whole row."""
        table = self.table
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            scale, blobs = table.scales[lane], table.blobs[lane]
            if update:
                out.flag(True)
            if scale is not None:
                scale.write(out, table.word(scale, row * table.width + lane))
            elif blobs is not None:
                if update:
                    out.flag(False)
                out.blob(blobs.encode(row))

    def _write_blob(self, out: BitWriter, blobs: Blobs | None, row: int, changed: bool) -> None:
        if not changed or blobs is None:
            out.flag(False)
            return
        patch = blobs.patches.get(row)
        data = self._packed(blobs, row) if patch is None else patch
        present = self.table.reliable or len(data) <= self.layout.largest_inline
        out.flag(present)
        if present:
            out.flag(patch is not None)
            out.blob(data)

    def write_habit(self, out: BitWriter) -> None:
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            shift = self.table.shifts[lane]
            out.flag(shift > 0)
            if shift and self.layout.numeric[index]:
                out.small(shift - 1, 2)

    def begin(self, tick: int) -> None:
        """Drop the encodings of earlier ticks."""
        if tick != self._tick:
            self._tick = tick
            self.table.memo_key += 1
            self._key = self.table.memo_key
            self.memo.clear()
            total = 0
            for index in range(SHELVES):
                total += self._demand[index]
            for index in range(SHELVES):
                self._popular[index] = 2 * total > self.table.changed.size
                self._demand[index] = 0

    def prepare(self, reference: int, demand: int) -> None:
        """A viewer is about to take some steps from tick `reference`.

        Viewers differ in their round trips, so each recent reference has a shelf of its own. If
        most steps were wanted last tick, the shelf that a sixteenth are now wanted from is filled
        at one go, in order: at random costs double.
        """
        age, changed = self._tick - reference, self.table.changed
        number, size = (age - 1) & (SHELVES - 1), 2 * len(self.table.changed_at)
        if len(self.steps) < (number + 1) * size or self._shelf_size != size:
            self.steps, self._shelf_size = words(max(len(self.steps), (number + 1) * size)), size
        self.shelf, self._reference = number * size, reference
        self.step_key = (self._tick << REFERENCE_BITS) | age
        self._demand[number] += demand
        if not self._popular[number] or 16 * self._demand[number] < changed.size:
            return
        self._popular[number] = 0
        for index in range(changed.size):
            self.step(changed.items[index])

    def step(self, row: int) -> int:
        """Encode the difference since the reference. Returns its size; 0 if that is forgotten.

        One that is short enough is also left in `steps`, its size in the top byte, where the next
        viewer finds it with a single read.
        """
        baseline = self.table.history.find(row, self._reference)
        if baseline < 0:
            return 0
        size = self.difference(row, baseline)
        if size <= SHORT_STEP:
            self.steps[self.shelf + 2 * row] = self.step_key
            self.steps[self.shelf + 2 * row + 1] = (size << 56) | self.memo.peek(self.start, size)
        return size

    def difference(self, row: int, baseline: int) -> int:
        """Encode the step from the entry `baseline`, unless that is done. Returns its size."""
        history = self.table.history
        size = history.memo_size(baseline, self._key)
        if size:
            self.start = history.memo_start(baseline)
            return size
        for lane in range(history.width):
            self._base[lane] = history.log[baseline + lane]
        size = self._encode(row, history.tick_of(baseline))
        history.remember(baseline, self._key, self.start, size)
        return size

    def difference_from_zero(self, row: int, since: int) -> int:
        """Encode the row for a viewer whose baseline, of tick `since`, has been forgotten."""
        history = self.table.history
        head = history.head(row)
        for lane in range(history.width):
            self._base[lane] = 0
            if self.table.scales[lane] is None:
                stamp = history.heads[head + lane]
                self._base[lane] = min(stamp, since)
        return self._encode(row, since)

    def _encode(self, row: int, since: int) -> int:
        table = self.table
        history = table.history
        layout = self.layout
        out = self.memo
        self.start = out.size
        head = history.head(row)
        usual = True
        for index in range(layout.count):
            lane = layout.lanes[index]
            usual &= (history.heads[head + lane] != self._base[lane]) == (table.shifts[lane] > 0)
        out.flag(usual)
        if not usual:
            for index in range(layout.count):
                lane = layout.lanes[index]
                out.flag(history.heads[head + lane] != self._base[lane])
        for index in range(layout.count):
            lane = layout.lanes[index]
            word = history.heads[head + lane]
            if word == self._base[lane]:
                continue
            if layout.numeric[index]:
                shift = table.shifts[lane]
                out.difference(word, self._base[lane], shift - 1 if shift else UNUSUAL_SHIFT)
            else:
                data = self._packed(table.blobs[lane], row)
                out.flag(len(data) > layout.largest_inline)
                if len(data) <= layout.largest_inline:
                    out.blob(data)
        if layout.smooth:
            changed = table.changed_at[row]
            out.small(self._tick - changed, 0)
            self._write_recent(changed, table.moving_since[row])
            jumped = max(table.jumped_at[row], changed - (1 << RECENT_BITS) + 1)
            self._write_recent(changed, jumped if table.jumped_at[row] > since else 0)
        return out.size - self.start

    def _write_recent(self, changed: int, tick: int) -> None:
        recent = tick > 0 and (changed - tick) >> RECENT_BITS == 0
        self.memo.flag(recent)
        if recent:
            self.memo.bits(changed - tick, RECENT_BITS)

    def _packed(self, blobs: Blobs | None, row: int) -> bytes:
        assert blobs is not None
        data = blobs.packed[row]
        return blobs.pack(row) if data is None else data
