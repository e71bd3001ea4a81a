"""Keeps a teleport together with the rest of its tick.

State packets can be lost or put off one at a time, and they can overtake a frame. A position that
is relative to a new parent would then be drawn under the old one. So a teleport commits all of its
object's writes at once, whatever their rates, and they go to each viewer in the reliable frame.

Frames must not pile up on a line that is already full. There, a teleport that is its object's only
change goes as state, where the record's timing marks it as a jump.
"""

from __future__ import annotations

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity


def flush_writes(entity: Entity) -> None:
    """Have the next commit take every write to an object and its components, at any rate."""
    whole = entity if entity.parent is None else entity.parent
    for member in [whole, *(whole.parts or ())]:
        if member.alive and member.store is not None:
            for table in member.store.tables:
                if table.relayed or member.rights & table.right:
                    table.touch(member.row)
                    table.hurry(member.row)


class Teleports:
    """Writes each tick's teleports into one view's frame."""

    def __init__(self, view: View, window: int) -> None:
        """A viewer that has acknowledged nothing of the last `window` ticks is backlogged."""
        self._view = view
        self._window = window
        self._judged: set[Entity] = set()  # in this tick

    def send(self, room: int) -> None:
        """Write the objects that teleported in this tick, whose allowance is `room` bytes."""
        for feed in self._view.feeds:
            if feed.table.teleports:
                for row in feed.table.teleports.get(self._view.tick, ()):
                    self._send_row(feed, row, room)
        if self._judged:
            self._judged.clear()

    def _send_row(self, feed: TableBaselines, row: int, room: int) -> None:
        alias = row
        if not feed.private:
            entity = feed.store.entities[row]
            alias = -1 if entity is None else feed.alias_of(entity)
        if alias < 0 or feed.row(alias) < 0:
            return
        whole = feed.entity(alias)
        if whole.parent is not None:
            whole = whole.parent
        if whole not in self._judged:
            objects = whole.tie or [whole]
            self._judged.update(objects)
            rows = self._rows_of(objects)
            # A row that is not behind has just been sent whole, and no state will mark its jump.
            if not feed.behind(alias) or self._belong_in_frame(rows, room):
                self._write(rows, whole.tie is not None)

    def _rows_of(self, objects: list[Entity]) -> list[tuple[TableBaselines, int]]:
        """The feed and alias of each row that the viewer gets of these objects and their parts."""
        view, rows = self._view, []
        for whole in objects:
            for member in [whole, *(whole.parts or ())]:
                for feed in view.feeds_of(member) if view.holds(member) else ():
                    alias = feed.alias_of(member)
                    if alias >= 0 and feed.row(alias) >= 0:
                        rows.append((feed, alias))
        return rows

    def _belong_in_frame(self, rows: list[tuple[TableBaselines, int]], room: int) -> bool:
        """For a backlogged viewer, only a change that is reliable anyway takes a teleport along."""
        view, changed = self._view, 0
        for feed, alias in rows:
            if feed.table.changed_at[feed.row(alias)] == view.tick:
                changed += 1
                if feed.table.reliable:
                    return True
        if view.horizon.limit < view.tick - self._window:
            return False
        return changed > 1 or view.out.size < 8 * room

    def _write(self, rows: list[tuple[TableBaselines, int]], tied: bool) -> None:
        """The rows of tied objects all go, so that no later change to one overtakes the others."""
        for feed, alias in rows:
            jumped = feed.table.jumped_at[feed.row(alias)] == self._view.tick
            if not feed.table.reliable and (tied or jumped or feed.behind(alias)):
                self._view.update(feed, alias)
