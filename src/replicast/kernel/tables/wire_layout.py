"""Which words of a table's rows go on the wire, and in what order."""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import ints
from replicast.kernel.tables.column import Column

UNUSUAL_SHIFT: Final = 3  # the `small` shift for a number that does not usually change
RECENT_BITS: Final = 5  # the size of a tick count in a record's timing


class WireLayout:
    """Lists the columns of a group that two builds share, and the row offsets that they occupy."""

    def __init__(self, columns: list[Column], largest_inline: int) -> None:
        self.columns = columns
        self.smooth = [column for column in columns if column.smooth]
        self.recent_bits = RECENT_BITS
        self.group = columns[0].group
        self.largest_inline = largest_inline
        self.unusual_shift = UNUSUAL_SHIFT
        self.by_offset = {c.offset + part: c for c in columns for part in range(c.width)}
        self.count = len(self.by_offset)
        self.offsets = ints(self.count)
        self.numeric = ints(self.count)  # parallel to `offsets`: 1 for a number, 0 for a blob
        offsets = list(self.by_offset)
        for index in range(self.count):
            self.offsets[index] = offsets[index]
            self.numeric[index] = self.by_offset[offsets[index]].kind.form != "blob"
