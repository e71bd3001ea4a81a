# cython: boundscheck=False
"""Writes a table's rows as bits. `DeltaDecoder` reads them, using the same `WireLayout`.

    whole       every word:  a number in its own code, or a blob
    update      every word:  present:1, then a number in its own code, or patch:1 and a blob
    habit       every word:  usual:1, then for a usual number its `small` shift
    difference  usual:1; if not, changed:1 for every word; then for every changed word
                the difference from the baseline, or apart:1 and, unless apart, a blob; a timing
    timing      with smooth fields: how many ticks ago the row changed; then, counted back from
                that, recent:1 [, ticks:5] for the start of its movement and its last teleport

A teleport is marked for as long as the baseline is older than it. One that is further back than
five bits can count is given as 31 ticks back, which is enough to tell a viewer that missed it.

The *habit* says which words usually change, and by about how much. It heads each section of a state
packet, so a difference needs no context of its own, and all viewers with the same baseline can
share one encoding of it. A *step* is a row's difference from the packet's reference tick. Where
the `Extrapolator` is active, a step's numbers are differences from its prediction instead.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import ints, words
from replicast.kernel.bits import BitWriter
from replicast.kernel.delta.extrapolation import Extrapolator
from replicast.kernel.tables.table import MARK, Blobs, Table
from replicast.kernel.tables.wire_layout import WireLayout

SHORT_STEP: Final = 56  # bits
REFERENCE_BITS: Final = 16
CACHE_SLOTS: Final = 8  # how many reference ticks have their steps cached at once; a power of two
FEW_TIMES: Final = 4  # a count of steps below this takes a flag and three bits
ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF
ONE: Final = 1
BIT_LENGTHS: Final = bytes([number.bit_length() for number in range(128)])


class DeltaEncoder:
    """Encodes one table's rows, whole or as deltas, and caches the deltas for all viewers."""

    def __init__(self, table: Table, layout: WireLayout) -> None:
        self.table = table
        self.layout = layout
        self.uncommitted = False  # whether frames get a row as it is now, and not as committed
        self.extrapolator = Extrapolator(table, layout)
        self.usual_times = 0  # how many steps a prediction takes, unless its record says
        self.times = -1  # what the record of the last `step` must say, or -1 for nothing
        self.memo = BitWriter()
        self.start = 0  # where in `memo` the last difference that was asked for is
        self.steps = words(0)  # by cache slot and row: a `step`'s key and age, its size and bits
        self.slot_start = 0  # where in `steps` the current reference tick's slot begins
        self.step_key = 0
        self.sections: list[Any] = [None] * CACHE_SLOTS  # a `SharedSection` for each cache slot
        self._slot_size = 0
        self._tick = -1
        self._key = 0
        self._reference = 0
        self._demand = ints(CACHE_SLOTS)  # how many steps viewers have taken in this tick
        self._popular = ints(CACHE_SLOTS)  # 1 while a slot may still be filled in a single pass
        self._base = words(table.width)
        self._pending = self._pending_size = 0  # bits that are yet to be added to `memo`

    def write_whole(self, out: BitWriter, row: int) -> None:
        """Write all of a row's committed values, for a viewer that does not have the row yet."""
        table = self.table
        head = table.history.head(row)
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            quantizer = table.quantizers[offset]
            if quantizer is not None:
                quantizer.write(out, table.history.heads[head + offset])
            else:
                out.blob(self._packed(table.blobs[offset], row))

    def write_update(self, out: BitWriter, row: int, since: int, forced: set[int] | None) -> None:
        """Write the changes that a viewer needs if it has the row as of tick `since` or later.

        The blobs at the `forced` offsets are written whatever their age and size.
        """
        table = self.table
        head = table.history.head(row)
        before = table.history.find(row, since) if table.reliable else -1
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            word = table.history.heads[head + offset]
            quantizer = table.quantizers[offset]
            if forced is not None and offset in forced:
                out.flag(True)
                out.flag(False)
                out.blob(self._packed(table.blobs[offset], row))
            elif quantizer is None:
                stamp = word
                self._write_blob(out, table.blobs[offset], row, stamp > since)
            elif before >= 0 and table.history.log[before + offset] == word:
                out.flag(False)
            else:
                out.flag(True)
                quantizer.write(out, word)

    def write_uncommitted(self, out: BitWriter, row: int, update: bool) -> None:
        """Write a row's current, uncommitted values, as an update or else as a whole row."""
        table = self.table
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            quantizer, blobs = table.quantizers[offset], table.blobs[offset]
            if update:
                out.flag(True)
            if quantizer is not None:
                quantizer.write(out, table.word(quantizer, row * table.width + offset))
            elif blobs is not None:
                if update:
                    out.flag(False)
                data = blobs.encode(row)
                out.blob(MARK + b"\0" + data if data.startswith(MARK) else data)

    def _write_blob(self, out: BitWriter, blobs: Blobs | None, row: int, changed: bool) -> None:
        if not changed or blobs is None:
            out.flag(False)
            return
        patch = blobs.patches.get(row)
        data = blobs.packed[row] if patch is None else patch
        if data is None:
            data = blobs.change(row, self.layout.largest_inline)
        out.flag(data is not None)
        if data is not None:
            out.flag(patch is not None)
            out.blob(data)

    def write_habit(self, out: BitWriter) -> None:
        """Write a section's header: which words usually change, and each one's `small` shift."""
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            shift = self.table.shifts[offset]
            out.flag(shift > 0)
            if shift and self.layout.numeric[index]:
                out.small(shift - 1, 2)

    def begin(self, tick: int) -> None:
        """Start encoding for `tick`, and drop the cached deltas of earlier ticks."""
        if tick != self._tick:
            self._tick = tick
            self.table.memo_key += 2  # one for plain differences, and one for predicted ones
            self._key = self.table.memo_key
            self.extrapolator.begin(tick)
            self.memo.clear()
            total = 0
            for index in range(CACHE_SLOTS):
                total += self._demand[index]
            for index in range(CACHE_SLOTS):
                self._popular[index] = 2 * total > self.table.changed.size
                self._demand[index] = 0

    def prepare(self, reference: int, demand: int) -> None:
        """Select the cache slot for a viewer that is about to need `demand` deltas from
        `reference`.

        Viewers have different round trips, so each recent reference tick has its own slot. If most
        deltas were needed in the last tick, a slot is filled in one ordered pass as soon as a
        sixteenth of its deltas are needed. Filling it in random order costs twice as much.
        """
        age, changed = self._tick - reference, self.table.changed
        number, size = (age - 1) & (CACHE_SLOTS - 1), 2 * len(self.table.changed_at)
        if len(self.steps) < (number + 1) * size or self._slot_size != size:
            self.steps, self._slot_size = words(max(len(self.steps), (number + 1) * size)), size
        self.slot_start, self._reference = number * size, reference
        self.step_key = (self._key << REFERENCE_BITS) | age
        self.usual_times = self.extrapolator.usual_times(age)
        self._demand[number] += demand
        if not self._popular[number] or 16 * self._demand[number] < changed.size:
            return
        self._popular[number] = 0
        for index in range(changed.size):
            self.step(changed.items[index], 0)

    def step(self, row: int, steady: int) -> int:
        """Encode a row's delta from the reference tick, and return its size in bits.

        The viewer has had every version of the row since tick `steady`. The result is 0 if the
        baseline has expired.
        """
        history = self.table.history
        baseline = history.find(row, self._reference)
        if baseline < 0:
            return 0
        times, age, self.times = 0, 0, -1
        if self.extrapolator.active:
            times = self.extrapolator.predict(row, baseline, self._tick)
            if times and steady >= history.tick_of(baseline):  # it may lack the version before
                self.times = 0
                return self._difference(row, baseline, False)
            age = self._tick - history.tick_of(baseline) + 1 if times else 0
            self.times = -1 if times == self.usual_times else times
        size = self._difference(row, baseline, times > 0)
        self._cache_step(row, size, age)
        return size

    def _cache_step(self, row: int, size: int, age: int) -> None:
        """Keep a short step in `steps`, so that the next viewer needs only one read.

        It serves viewers for whom the row has been steady for `age` ticks. Its bits begin with the
        record's `own` flag and `times`, and the top byte is their count.
        """
        lead = 0 if self.times < 0 else 4 * self.times + 3
        lead_size = 1 if self.times < 0 else 4
        if size + lead_size <= SHORT_STEP and self.times < FEW_TIMES:
            bits = (self.memo.peek(self.start, size) << lead_size) | lead
            self.steps[self.slot_start + 2 * row] = (self.step_key << 8) | age
            self.steps[self.slot_start + 2 * row + 1] = ((size + lead_size) << 56) | bits

    def difference(self, row: int, baseline: int) -> int:
        """Encode a row's delta from the history entry `baseline`, and return its size in bits.

        The bits are in `memo`, from `start`. A delta that was already encoded in this tick is
        reused.
        """
        return self._difference(row, baseline, False)

    def _difference(self, row: int, baseline: int, predicted: bool) -> int:
        history = self.table.history
        size = history.memo_size(baseline, self._key + predicted)
        if size:
            self.start = history.memo_start(baseline)
            return size
        for offset in range(history.width):
            self._base[offset] = history.log[baseline + offset]
        size = self._encode(row, history.tick_of(baseline), predicted)
        history.remember(baseline, self._key + predicted, self.start, size)
        return size

    def difference_from_zero(self, row: int, since: int) -> int:
        """Encode a row against zeros, for a viewer whose baseline of tick `since` has expired."""
        history = self.table.history
        head = history.head(row)
        for offset in range(history.width):
            self._base[offset] = 0
            if self.table.quantizers[offset] is None:
                stamp = history.heads[head + offset]
                self._base[offset] = min(stamp, since)
        return self._encode(row, since, False)

    def _encode(self, row: int, since: int, predicted: bool) -> int:
        table = self.table
        history = table.history
        layout = self.layout
        self.start = self.memo.size
        self._pending = self._pending_size = 0  # in case the last row's codec raised
        head = history.head(row)
        usual = True
        for index in range(layout.count):
            offset = layout.offsets[index]
            usual &= (history.heads[head + offset] != self._base[offset]) == (
                table.shifts[offset] > 0
            )
        self._put(usual, 1)
        if not usual:
            for index in range(layout.count):
                offset = layout.offsets[index]
                self._put(history.heads[head + offset] != self._base[offset], 1)
        for index in range(layout.count):
            offset = layout.offsets[index]
            word = history.heads[head + offset]
            if word == self._base[offset]:
                continue
            if predicted and self.extrapolator.shift(offset) >= 0:
                self._put_step(
                    word, self.extrapolator.guess[offset], self.extrapolator.shift(offset)
                )
            elif layout.numeric[index]:
                shift = table.shifts[offset]
                self._put_step(
                    word, self._base[offset], shift - 1 if shift else layout.unusual_shift
                )
            else:
                blobs = table.blobs[offset]
                assert blobs is not None
                data = blobs.packed[row]
                self._put_blob(blobs.change(row, layout.largest_inline) if data is None else data)
        if layout.smooth:
            changed = table.changed_at[row]
            self._put_small(self._tick - changed, 0)
            self._put_recent(changed, table.moving_since[row])
            jumped = max(table.jumped_at[row], changed - (1 << layout.recent_bits) + 1)
            self._put_recent(changed, jumped if table.jumped_at[row] > since else 0)
        self._flush()
        return self.memo.size - self.start

    def _put_recent(self, changed: int, tick: int) -> None:
        recent = tick > 0 and (changed - tick) >> self.layout.recent_bits == 0
        self._put(recent, 1)
        if recent:
            self._put(changed - tick, self.layout.recent_bits)

    def _put_blob(self, data: bytes | None) -> None:
        self._put(data is None, 1)
        if data is not None:
            self._flush()
            self.memo.blob(data)

    # Most deltas fit in one word. Gathering it here saves a call to the writer for each part.

    def _put_step(self, new: int, old: int, shift: int) -> None:
        step = (new - old) & ALL_ONES
        self._put_small(((step << 1) & ALL_ONES) ^ (ALL_ONES if step >> 63 else 0), shift)

    def _put_small(self, value: int, shift: int) -> None:
        if value >> shift >= 128 or shift > 48:
            self._flush()
            self.memo.small(value, shift)
        else:
            length = BIT_LENGTHS[value >> shift]
            count = shift + length - (length > 0)
            self._put((2 * (value & ((ONE << count) - 1)) + 1) << length, length + 1 + count)

    def _put(self, value: int, count: int) -> None:
        if self._pending_size + count > 64:
            self._flush()
        self._pending |= value << self._pending_size
        self._pending_size += count

    def _flush(self) -> None:
        self.memo.bits(self._pending, self._pending_size)
        self._pending = self._pending_size = 0

    def _packed(self, blobs: Blobs | None, row: int) -> bytes:
        assert blobs is not None
        data = blobs.packed[row]
        return blobs.whole(row) if data is None else data
