"""Remembers when objects entered and left one view, so that a rewind can tell what it held."""

from __future__ import annotations

from replicast.kernel.containers import IntList


class ViewLog:
    """Records the objects that entered and left a view during at least the last `keep` ticks.

    The first download, spawns and despawns are not listed, because `opened_at` and each object's
    spawn tick give those. `continued` means that the viewer already had this world from another
    host.
    """

    def __init__(self, keep: int, continued: bool) -> None:
        self.opened_at = 0  # the tick of the first download
        self.continued = continued
        self._keep = keep
        self._older = IntList()  # pairs: the tick, then twice the entity index, plus 1 if it left
        self._newer = IntList()

    def record(self, entity_index: int, tick: int, left: bool) -> None:
        """Note that the object with this index entered the view at `tick`, or that it left."""
        if self._newer.size and self._newer.items[0] < tick - self._keep:
            self._older, self._newer = self._newer, self._older
            self._newer.size = 0
        self._newer.push(tick)
        self._newer.push(2 * entity_index + (1 if left else 0))

    def held_at(self, tick: int) -> dict[int, bool]:
        """Map each entity index that entered or left after `tick` to whether it was held then."""
        held = {}
        for changes in (self._newer, self._older):
            at = changes.size - 2
            while at >= 0 and changes.items[at] > tick:
                held[changes.items[at + 1] >> 1] = changes.items[at + 1] & 1 == 1
                at -= 2
        return held
