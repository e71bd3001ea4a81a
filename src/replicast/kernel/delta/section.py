"""The header of a section of a state packet, which says how to read the section's records."""

from __future__ import annotations

from replicast.kernel.arrays import ints
from replicast.kernel.bits import BitReader
from replicast.kernel.containers import IntList
from replicast.kernel.tables.wire_layout import WireLayout


class SectionHeader:
    """Reads the headers of one table's sections, from the gap shift on, and holds the last one."""

    def __init__(self, layout: WireLayout, width: int) -> None:
        self.gap_shift = 0
        self.predicted = False
        self.usual_times = 0  # how many steps a prediction takes, unless its record says
        self.usual = IntList()  # the offsets that usually change
        self.shifts = ints(width)  # by offset; -1 for a blob
        self.error_shifts = ints(width)  # by offset; -1 for what is not predicted
        self._layout = layout
        self._unusual = IntList()

    def read(self, source: BitReader) -> None:
        """Read the next header."""
        layout = self._layout
        self.gap_shift = source.bits(4)
        self.predicted = self.gap_shift == 0
        if self.predicted:
            self.gap_shift = source.bits(4)
        self.usual.size = 0
        for index in range(layout.count):
            offset = layout.offsets[index]
            usual = source.flag()
            if usual:
                self.usual.push(offset)
            self.shifts[offset] = self.error_shifts[offset] = -1
            if layout.numeric[index]:
                self.shifts[offset] = source.below(63, 2) if usual else layout.unusual_shift
        if self.predicted:
            self.usual_times = source.below(1 << 30, 0)
            for index in range(self.usual.size):
                offset = self.usual.items[index]
                if self.shifts[offset] >= 0 and source.flag():
                    self.error_shifts[offset] = source.below(63, 2)

    def read_changed(self, source: BitReader) -> IntList:
        """Read which cells a record changes, and return their offsets."""
        if source.flag():
            return self.usual
        self._unusual.size = 0
        for index in range(self._layout.count):
            if source.flag():
                self._unusual.push(self._layout.offsets[index])
        return self._unusual
