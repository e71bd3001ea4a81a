"""Lets viewers that hold the same rows share one encoding of a tick's changes to them.

A section of steady rows depends only on the reference tick and on which row each alias stands for.
In a room where everyone sees everything, the first viewer writes it and the others copy it.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.bits import BitWriter
from replicast.kernel.containers import IntList
from replicast.kernel.delta.baselines import TableBaselines

ALIAS_MASK: Final = 0xFFFFFFFF  # as in `packer`


class SharedSection:
    """Holds a state packet's section with all of a table's changes, for reuse in that tick."""

    def __init__(self) -> None:
        self.tick = self.reference = -1
        self.start = self.size = 0  # of its bits, in the encoder's memo
        self._aliases = IntList()  # of its records
        self._source: TableBaselines | None = None  # of the viewer that it was written for
        self._mapping: object = None  # that viewer's, at the time

    def keep_bits(self, source: TableBaselines, out: BitWriter, start: int) -> None:
        """Keep the section that has just been written for a viewer, from bit `start` of `out`."""
        self._source, self._mapping = source, source.mapping()
        self.start, self.size = source.encoder.memo.size, out.size - start
        source.encoder.memo.copy(out, start, self.size)

    def keep_records(self, records: IntList, first: int) -> None:
        """Keep the aliases of the section's records, which a packet lists from `first` on."""
        self._aliases.reserve(records.size - first)
        self._aliases.size = records.size - first
        for index in range(self._aliases.size):
            self._aliases.items[index] = records.items[first + index] & ALIAS_MASK

    def suits(self, baselines: TableBaselines) -> bool:
        """Return whether a viewer has the aliases that the section was written with."""
        source = self._source
        if source is None or source.mapping() is not self._mapping:
            return False
        return baselines.has_same_aliases(source)

    def list_records(self, records: IntList, table: int) -> None:
        """Add the section's records to a packet's list, each as its alias plus `table`."""
        records.reserve(records.size + self._aliases.size)
        for index in range(self._aliases.size):
            records.items[records.size + index] = table | self._aliases.items[index]
        records.size += self._aliases.size
