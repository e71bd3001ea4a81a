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
    """Make the next commit take every write to an object and its components, whatever the rate."""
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
        """A viewer that has acknowledged none of the last `window` ticks counts as backlogged."""
        self._view = view
        self._window = window
        self._handled: set[Entity] = set()  # in this tick

    def send(self, budget: int) -> None:
        """Write the objects that teleported in this tick to the reliable frame.

        Once the frame holds `budget` bytes, an object with one changed row goes as state instead.
        """
        for baselines in self._view.feeds:
            if baselines.table.teleports:
                for row in baselines.table.teleports.get(self._view.tick, ()):
                    self._send_row(baselines, row, budget)
        if self._handled:
            self._handled.clear()

    def _send_row(self, baselines: TableBaselines, row: int, budget: int) -> None:
        alias = row
        if not baselines.private:
            entity = baselines.store.entities[row]
            alias = -1 if entity is None else baselines.alias_of(entity)
        if alias < 0 or baselines.row(alias) < 0:
            return
        whole = baselines.entity(alias)
        if whole.parent is not None:
            whole = whole.parent
        if whole not in self._handled:
            objects = whole.tie or [whole]
            self._handled.update(objects)
            rows = self._rows_of(objects)
            # A row that is not behind has just been sent whole, and no state will mark its jump.
            if not baselines.behind(alias) or self._belong_in_frame(rows, budget):
                self._write(rows, whole.tie is not None)

    def _rows_of(self, objects: list[Entity]) -> list[tuple[TableBaselines, int]]:
        """Return the baselines and alias of each sent row of these objects and components."""
        view, rows = self._view, []
        for whole in objects:
            for member in [whole, *(whole.parts or ())]:
                for baselines in view.baselines_of(member) if view.holds(member) else ():
                    alias = baselines.alias_of(member)
                    if alias >= 0 and baselines.row(alias) >= 0:
                        rows.append((baselines, alias))
        return rows

    def _belong_in_frame(self, rows: list[tuple[TableBaselines, int]], budget: int) -> bool:
        """Return whether these rows should go in the reliable frame and not as state.

        For a backlogged viewer, they do so only if one of the changes is reliable anyway.
        """
        view, changed = self._view, 0
        for baselines, alias in rows:
            if baselines.table.changed_at[baselines.row(alias)] == view.tick:
                changed += 1
                if baselines.table.reliable:
                    return True
        if view.horizon.limit < view.tick - self._window:
            return False
        return changed > 1 or view.out.size < 8 * budget

    def _write(self, rows: list[tuple[TableBaselines, int]], tied: bool) -> None:
        """Write the rows to the frame. All tied rows go, so that no later change overtakes them."""
        for baselines, alias in rows:
            jumped = baselines.table.jumped_at[baselines.row(alias)] == self._view.tick
            if not baselines.table.reliable and (tied or jumped or baselines.behind(alias)):
                self._view.update(baselines, alias)
