"""Predicts a row's words from its last step, so that a record need only hold the error.

A viewer that has had a row's baseline, and the version before that, knows the step between them.
The prediction is the baseline plus that step, times the number of changes that have followed.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import ints, words
from replicast.kernel.bits import BitWriter
from replicast.kernel.tables.table import Table
from replicast.kernel.tables.wire_layout import WireLayout

ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF
BUSY_TABLE: Final = 1024  # rows changed in a tick, above which time is scarcer than bytes
SAMPLE_ROWS: Final = 32
SAMPLE_PERIOD: Final = 4  # ticks
LEAST_GAIN: Final = 24  # bits that a few records must save, to pay for their section's header
FEW_RECORDS: Final = 8
OLDEST_STEP: Final = 254  # ticks, so that a step's age fits in a byte


def _length(step: int) -> int:
    """Return the number of bits in a difference modulo 2**64, with its sign."""
    if step >> 63:
        step ^= ALL_ONES
    length = 1
    while step >> 4:
        step >>= 4
        length += 4
    return length + (step > 0) + (step > 1) + (step > 3) + (step > 7)


class Extrapolator:
    """Learns which of one table's numbers move evenly, and predicts those for its encoder."""

    def __init__(self, table: Table, layout: WireLayout) -> None:
        self.active = False  # whether this tick's steady sections are predicted
        self.header_bits = 0  # at most what that adds to a section's header
        self.shifts = ints(table.width)  # by offset, if predicted: the errors' `small` shift + 1
        self.guess = words(table.width)  # the last prediction
        self._table = table
        self._layout = layout
        self._sampled_at = -SAMPLE_PERIOD
        self._continuous = False  # whether most rows change whenever they may
        self._counts = ints(table.width)
        self._step_bits = ints(table.width)
        self._error_bits = ints(table.width)

    def begin(self, tick: int) -> None:
        """Decide, now and then, whether and how to predict. Call it after the tick's commit."""
        changed = self._table.changed.size
        if changed > BUSY_TABLE:
            self.active, self.header_bits = False, 0
        elif changed and tick - self._sampled_at >= SAMPLE_PERIOD:
            self._sampled_at = tick
            self._choose(self._sample(tick), changed)

    def _sample(self, tick: int) -> int:
        """Measure the steps and the errors of some changed rows, and return how many rows."""
        table, history = self._table, self._table.history
        count = min(table.changed.size, SAMPLE_ROWS)
        continuous = 0
        for index in range(count):
            row = table.changed.items[index * table.changed.size // count]
            baseline = history.find(row, tick - 1)
            earlier = history.before(baseline) if baseline >= 0 else -1
            if earlier >= 0:
                continuous += tick - history.tick_of(baseline) <= table.period
                self._measure(history.head(row), baseline, earlier)
        self._continuous = 2 * continuous > count
        return count

    def _measure(self, head: int, baseline: int, earlier: int) -> None:
        history, layout = self._table.history, self._layout
        for index in range(layout.count):
            offset = layout.offsets[index]
            old = history.log[baseline + offset]
            step = (history.heads[head + offset] - old) & ALL_ONES
            if step and layout.numeric[index]:
                error = (step - old + history.log[earlier + offset]) & ALL_ONES
                self._counts[offset] += 1
                self._step_bits[offset] += _length(step)
                self._error_bits[offset] += _length(error)

    def _choose(self, sampled: int, changed: int) -> None:
        gain = predicted = 0
        for offset in range(self._table.width):
            count, errors = self._counts[offset], self._error_bits[offset]
            saved = self._step_bits[offset] - errors
            self.shifts[offset] = 0
            if count and saved >= count and self._table.shifts[offset]:
                self.shifts[offset] = min(63, (errors + count // 2) // count)
                gain += saved
                predicted += 1
            self._counts[offset] = self._step_bits[offset] = self._error_bits[offset] = 0
        self.active = gain * min(changed, FEW_RECORDS) >= LEAST_GAIN * sampled
        self.header_bits = 32 + self._layout.count + 10 * predicted if self.active else 0

    def usual_times(self, age: int) -> int:
        """Return how many times most changed rows have changed in the last `age` ticks."""
        period = self._table.period
        return (age + period - 1) // period if self._continuous else 1

    def shift(self, offset: int) -> int:
        """Return the `small` shift for a word's errors, or -1 if it is not predicted this tick."""
        return self.shifts[offset] - 1 if self._table.shifts[offset] else -1

    def write_shifts(self, out: BitWriter) -> None:
        """Write which of the usual numbers are predicted, and the shift of each one's errors."""
        for index in range(self._layout.count):
            offset = self._layout.offsets[index]
            if self._table.shifts[offset] and self._layout.numeric[index]:
                out.flag(self.shifts[offset] > 0)
                if self.shifts[offset]:
                    out.small(self.shifts[offset] - 1, 2)

    def predict(self, row: int, baseline: int, tick: int) -> int:
        """Fill `guess` from a history entry, and return how many steps it takes.

        The result is 0 if the last step is too old to rely on, or is a worse guess than none.
        """
        history = self._table.history
        earlier = history.before(baseline)
        if earlier < 0 or tick - history.tick_of(baseline) > min(self._table.window, OLDEST_STEP):
            return 0
        times = history.changes_since(row, baseline)
        head, saved = history.head(row), 0
        for offset in range(history.width):
            old, word = history.log[baseline + offset], history.heads[head + offset]
            if word != old and self.shift(offset) >= 0:
                guess = (old + times * (old - history.log[earlier + offset])) & ALL_ONES
                self.guess[offset] = guess
                saved += _length((word - old) & ALL_ONES) - _length((word - guess) & ALL_ONES)
        return times if saved > 0 else 0
