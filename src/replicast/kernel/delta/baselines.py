# cython: boundscheck=False
"""Tracks which version of each row of one table a viewer has, and which rows it is still owed.

Each row that the viewer holds has an alias. That is a small number which both sides assign in the
same order as rows enter and leave, so it is never sent with a spawn, and it stays dense however
large the world is.

Most rows need no bookkeeping of their own. A row is *steady* since some tick if every later change
was sent in the tick that made it, and none is known to be lost. The *horizon* is the tick up to
which every packet is acknowledged or lost, and the viewer has each steady row as of that tick. So a
steady row is sent and acknowledged without any write to memory. Only a row that is lost or
postponed has its own marks updated, until it has been steady for a round trip again.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, words
from replicast.kernel.bits import BitWriter
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.tables.entity import ClassTables, Entity

ACKED: Final = 0  # the tick of the newest values that the viewer is known to hold
SENT: Final = 1  # the tick of the newest record that was tracked individually
RISKED: Final = 2  # no record after ACKED is older than this tick; 0 if there is none
FRAME: Final = 3  # the frame that last carried the row, which a record must not overtake
COPIES: Final = 4  # how many records have carried the present values
WAITING: Final = 5  # the tick since which it has been owed
RESUME: Final = 6  # the value for `steady`, if it is sent in the tick that it became owed
OBJECT: Final = 7  # its entity's row in the store
MARKS: Final = 8
UNSTEADY: Final = 1 << 61  # in `steady`: it is owed
SILENT: Final = 1 << 62  # in `steady`: the alias is free, or its row is never updated
SCAN_ADVANTAGE: Final = 16  # how many aliases can be scanned for the cost of one lookup
ONE: Final = 1


class AckHorizon:
    """The tick up to which the outcome of every packet to one viewer is known."""

    def __init__(self) -> None:
        self.tick = 0  # every state packet up to this tick is acknowledged or lost
        self.limit = 0  # up to this tick, every reliable frame has arrived as well


class TableBaselines:
    """The baseline (last acknowledged version) of each row of one table, for one viewer.

    With `private`, the table belongs to this viewer alone, and its row numbers are the aliases.
    """

    def __init__(
        self,
        code: int,
        encoder: DeltaEncoder,
        store: ClassTables,
        horizon: AckHorizon,
        private: bool,
    ) -> None:
        self.code = code
        self.encoder = encoder
        self.table = encoder.table
        self.store = store
        self.private = private
        self.count = 0  # aliases handed out, including those now free
        self.owed = 0
        self.settled_at = 0  # no row that is updated has been steady only since a later tick
        self._checksum = 0  # of which row each alias has
        self._mapping: object = None  # the same object, for viewers known to have the same aliases
        self.rows = ints(1)
        self.steady = ints(1)
        self._horizon = horizon
        self._pending = words(1)  # a bit for each alias that is owed
        self._marks = ints(MARKS)
        self._aliases = IntMap()
        self._free = IntList()

    def alias_of(self, entity: Entity) -> int:
        """Return the alias of the object's row, or -1 if the viewer does not hold it."""
        return self._aliases.get(entity.row)

    def next_alias(self) -> int:
        """Return the alias that the next added row will get."""
        return self._free.items[self._free.size - 1] if self._free.size else self.count

    def expect(self, count: int) -> None:
        """Allocate space for `count` rows that are about to be added."""
        self._reserve(count)
        self._aliases.expect(count, len(self.store.entities))

    def _reserve(self, more: int) -> None:
        if self.count + more > len(self.rows):
            size = max(self.count + more, 2 * self.count)
            self.rows = grown(self.rows, size)
            self.steady = grown(self.steady, size)
            self._marks = grown(self._marks, size * MARKS)
            self._pending = grown(self._pending, (size + 63) >> 6)

    def add(self, out: BitWriter, entity: Entity, tick: int, frame: int, muted: bool) -> None:
        """Give an object's row an alias, and write the whole row to the frame.

        A `muted` row is one that the viewer itself writes, so it is sent only this once.
        """
        alias = self.next_alias()
        if alias == self.count:
            self._reserve(1)
            self.count += 1
            self.steady[alias] = SILENT
        else:
            self._free.size -= 1
        self.rows[alias] = alias if self.private else entity.row
        self._aliases.put(entity.row, alias)
        self._marks[alias * MARKS + OBJECT] = entity.row
        self._carried(alias, tick, frame)
        if muted or self.table.once:
            self._settle(alias, SILENT)
        if self.encoder.uncommitted:
            self.encoder.write_uncommitted(out, self.rows[alias], False)
        else:
            self.encoder.write_whole(out, self.rows[alias])

    def remove(self, entity: Entity) -> None:
        """Stop tracking an object's row, and free its alias for reuse."""
        alias = self.alias_of(entity)
        if alias >= 0:
            self._aliases.discard(entity.row)
            self._free.push(alias)
            self._settle(alias, SILENT)

    def mapping(self) -> object:
        """Return an object that stands for the present aliases, until they change."""
        if self._mapping is None:
            self._mapping = object()
        return self._mapping

    def has_same_aliases(self, other: TableBaselines) -> bool:
        """Return whether another viewer of the table is sent the same rows, by the same aliases.

        The rows are compared once, and not again until either viewer's have changed.
        """
        if self._mapping is not None and self._mapping is other._mapping:
            return True
        if self._checksum != other._checksum or self.count != other.count:
            return False
        for alias in range(self.count):
            if self.row(alias) != other.row(alias):
                return False
        self._mapping = other.mapping()
        return True

    def update(
        self, out: BitWriter, alias: int, tick: int, frame: int, large_offsets: set[int] | None
    ) -> None:
        """Write a row's changes to the reliable frame, and count them as acknowledged."""
        out.small(self.code, 1)
        out.small(alias, 4)
        if self.encoder.uncommitted:
            self.encoder.write_uncommitted(out, self.rows[alias], True)
        else:
            self.encoder.write_update(out, self.rows[alias], self.acked(alias), large_offsets)
        self._carried(alias, tick, frame)

    def _carried(self, alias: int, tick: int, frame: int) -> None:
        at = alias * MARKS
        self._marks[at + ACKED] = self._marks[at + SENT] = tick
        self._marks[at + RISKED] = 0
        self._marks[at + FRAME] = frame
        self._settle(alias, tick)

    # Changes

    def list_changed(self, tick: int, aliases: IntList) -> bool:
        """Fill `aliases` with the rows that changed at `tick`, and return whether they are sorted.

        The list may include aliases that are free or never updated.
        """
        changed = self.table.changed
        aliases.size = 0
        if changed.size * SCAN_ADVANTAGE < self.count:
            for index in range(changed.size):
                row = changed.items[index]
                alias = row if self.private else self._aliases.get(row)
                if 0 <= alias < self.count:
                    aliases.push(alias)
            return False
        aliases.reserve(self.count + 1)
        found, rows, bits = aliases.items, self.rows, self.table.changed_last
        size = 0
        for alias in range(self.count if self.table.last_change == tick else 0):
            found[size] = alias
            size += (bits[rows[alias] >> 6] >> (rows[alias] & 63)) & 1  # no branch to mispredict
        aliases.size = size
        return True

    def changed(self, alias: int, tick: int) -> None:
        """Mark a row that changed at `tick` as owed, unless this tick's frame carries it."""
        at = alias * MARKS
        since = self.steady[alias]
        if since == SILENT or self._marks[at + ACKED] >= tick:
            return
        self._marks[at + COPIES] = 0
        self._owe(alias, tick, self.table.history.previous(self.rows[alias]))
        self._marks[at + RESUME] = since

    def owe_again(self, alias: int, tick: int) -> None:
        """Mark a row as owed although its last change has already been sent."""
        self._owe(alias, tick, self.table.changed_at[self.rows[alias]])

    def _owe(self, alias: int, tick: int, last_change: int) -> None:
        if self.steady[alias] < UNSTEADY:
            self._update_marks(alias, last_change)
            self.steady[alias] = self._marks[alias * MARKS + RESUME] = UNSTEADY
            self._marks[alias * MARKS + WAITING] = tick
            self._pending[alias >> 6] |= ONE << (alias & 63)
            self.owed += 1

    def _update_marks(self, alias: int, last_change: int) -> None:
        """Bring a steady row's marks up to date, as far as the last change that was sent."""
        at = alias * MARKS
        acked = self.acked(alias)
        self._marks[at + ACKED] = acked
        self._marks[at + SENT] = max(self._marks[at + SENT], last_change)
        if self._marks[at + SENT] <= acked:
            self._marks[at + RISKED] = 0
        elif self._marks[at + RISKED] <= acked or self.steady[alias] <= self._horizon.limit:
            self._marks[at + RISKED] = acked + 1

    def _settle(self, alias: int, steady: int) -> None:
        if self.steady[alias] == UNSTEADY:
            self._pending[alias >> 6] ^= ONE << (alias & 63)
            self.owed -= 1
        if (self.steady[alias] == SILENT) != (steady == SILENT):
            self._checksum ^= (alias + 1) * (self.rows[alias] + 1)
            self._mapping = None
        self.steady[alias] = steady
        if steady < UNSTEADY:
            self.settled_at = max(self.settled_at, steady)

    def cancel_owed(self, alias: int) -> None:
        """Stop owing a row whose newest values turn out to be acknowledged already."""
        self._settle(alias, self._marks[alias * MARKS + ACKED])

    def list_owed(self, aliases: IntList) -> None:
        """Fill `aliases` with the rows that the viewer is owed, in ascending order."""
        aliases.size = 0
        for index in range(len(self._pending) if self.owed else 0):
            word = self._pending[index]
            alias = index << 6
            while word:
                if word & 1:
                    aliases.push(alias)
                word >>= 1
                alias += 1

    # Records that are tracked individually

    def sent(self, alias: int, tick: int, repeats: int) -> None:
        """Note that a row was sent at `tick`.

        It stays owed until `repeats` more copies have gone.
        """
        at = alias * MARKS
        self._marks[at + SENT] = tick
        if self._marks[at + RISKED] == 0:
            self._marks[at + RISKED] = tick
        self._marks[at + COPIES] += 1
        if self._marks[at + COPIES] <= repeats:
            self._marks[at + WAITING] = tick + 1
            self._marks[at + RESUME] = UNSTEADY
        elif self._marks[at + WAITING] == tick:
            self._settle(alias, min(tick, self._marks[at + RESUME]))
        else:
            self._settle(alias, tick)

    def arrived(self, alias: int, tick: int) -> None:
        """Note that the record sent at `tick` arrived.

        A record of an earlier row with the same alias is older than ACKED, and so is ignored.
        """
        at = alias * MARKS
        if tick > self._marks[at + ACKED] and self.steady[alias] != SILENT:
            self._marks[at + ACKED] = tick
            self._marks[at + RISKED] = 0 if self._marks[at + SENT] == tick else tick + 1

    def lost(self, alias: int, tick: int) -> None:
        """Note that the record sent at `tick` may be lost. Owe it unless a later one was sent."""
        if self.steady[alias] > tick:  # already owed, or sent again since
            return
        self._update_marks(alias, self.table.changed_at[self.rows[alias]])
        latest = self._marks[alias * MARKS + SENT]
        if latest > tick:
            self._settle(alias, latest)
        else:
            self._marks[alias * MARKS + COPIES] = 0
            self.owe_again(alias, tick)

    # What the viewer has

    def row(self, alias: int) -> int:
        """Return the table row behind an alias, or -1 if the viewer is never sent updates to it."""
        return -1 if self.steady[alias] == SILENT else self.rows[alias]

    def acked(self, alias: int) -> int:
        """Return the tick of the newest values of this row that the viewer is known to hold."""
        marked = self._marks[alias * MARKS + ACKED]
        return (
            max(marked, self._horizon.tick) if self.steady[alias] <= self._horizon.limit else marked
        )

    def behind(self, alias: int) -> bool:
        """Return whether the row has changed since the values that the viewer is known to hold."""
        if self.steady[alias] == SILENT:
            return False
        return self.table.changed_at[self.rows[alias]] > self.acked(alias)

    def entity(self, alias: int) -> Entity:
        """Return the object whose row has this alias."""
        entity = self.store.entities[self._marks[alias * MARKS + OBJECT]]
        assert entity is not None
        return entity

    def is_tied(self, alias: int) -> bool:
        """Return whether the row's object is tied to others, whose changes must arrive with it."""
        return self.entity(alias).tie is not None

    def risked(self, alias: int) -> int:
        """Return a lower bound on the ticks of the row's unacknowledged records, or 0 if none."""
        return self._marks[alias * MARKS + RISKED]

    def frame(self, alias: int) -> int:
        """Return the number of the last reliable frame that carried this row."""
        return self._marks[alias * MARKS + FRAME]

    def last_frame(self, entity: Entity) -> int:
        """Return the number of the last reliable frame that carried a held object's row."""
        return self.frame(self.alias_of(entity))

    def waiting(self, alias: int) -> int:
        """Return the tick since which the row has been owed."""
        return self._marks[alias * MARKS + WAITING]
