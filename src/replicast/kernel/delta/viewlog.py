"""Remembers when objects entered and left one view, so that a rewind can tell what it held."""

from __future__ import annotations

from replicast.kernel.containers import IntList


class ViewLog:
    """The changes to a view in at least the last `keep` ticks.

    The first download, spawns and despawns are not listed, since `opened_at` and an object's own
    birth tell those. `continued` says that the viewer had this world already, from another host.
    """

    def __init__(self, keep: int, continued: bool) -> None:
        self.opened_at = 0  # the tick of the first download
        self.continued = continued
        self._keep = keep
        self._older = IntList()  # for each change: its tick, then twice the seat, plus 1 if it left
        self._newer = IntList()

    def record(self, seat: int, tick: int, left: bool) -> None:
        """Note that the object in `seat` entered the view at `tick`, or that it left."""
        if self._newer.size and self._newer.items[0] < tick - self._keep:
            self._older, self._newer = self._newer, self._older
            self._newer.size = 0
        self._newer.push(tick)
        self._newer.push(2 * seat + (1 if left else 0))

    def held_at(self, tick: int) -> dict[int, bool]:
        """For each seat that has entered or left since `tick`, whether the view held it then."""
        held = {}
        for changes in (self._newer, self._older):
            at = changes.size - 2
            while at >= 0 and changes.items[at] > tick:
                held[changes.items[at + 1] >> 1] = changes.items[at + 1] & 1 == 1
                at -= 2
        return held
