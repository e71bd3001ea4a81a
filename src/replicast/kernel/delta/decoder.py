"""Reads what one sender's `Coder` writes for one table, and applies it to the objects.

Receiving and presenting are separate steps. Every record that can be decoded joins the history,
even a late one, or one for an object that the sender may no longer write: its packet will be
acknowledged, so the sender may take it for a baseline. Only the newest is presented.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import grown, ints, words
from replicast.kernel.bits import BitReader, Malformed
from replicast.kernel.containers import IntList
from replicast.kernel.delta.encoder import WireLayout
from replicast.kernel.delta.teleports import flush_writes
from replicast.kernel.motion.interpolator import Interpolator
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.history import History
from replicast.kernel.tables.quantizer import not_finite
from replicast.kernel.tables.table import Table

SINCE: Final = 0  # the tick at which its row entered, or 0 while the alias is free
EPOCH: Final = 1  # its entity's, when the sender got the right to write it
SUSPECT: Final = 2  # 1 if its last record was refused
TRACK: Final = 3  # in the smoother
MARKS: Final = 4


class ReceivedChanges:
    """What came of a batch, for the layer above to announce."""

    def __init__(self) -> None:
        self.changes: dict[Entity, dict[str, Any]] = {}  # former values, by field
        self.refused: list[tuple[Entity, str]] = []
        self.unplaced: list[Entity] = []  # objects with a record whose baseline is not here


class DeltaDecoder:
    def __init__(self, table: Table, layout: WireLayout, report: ReceivedChanges) -> None:
        self.table = table
        self.layout = layout
        self.interpolator: Interpolator | None = None  # which is to have every record as a sample
        self.kept: dict[int, dict[int, tuple[int, bytes]]] | None = None
        """For rows that may be bound late: by alias and lane, the newest blob and its tick."""
        self.from_player = False  # whether the sender is held to finite numbers
        self._report = report
        self._changed_at = self._rested = self._jumped = 0  # the timing of the record in hand
        self._history = History(table.width, 2 * table.window)
        self._history.wary = True
        self._entities: list[Entity | None] = []  # by alias
        self._free = IntList()
        self._marks = ints(MARKS)
        self._stamps = ints(table.width)  # by alias and lane: the tick of the blob last applied
        self._words = words(table.width)  # of the record in hand
        self._blobs: list[tuple[int, bytes, bool]] = []  # of the same: lane, data, is a patch
        self._changed = IntList()  # of the same: the lanes whose numbers are new
        self._changed.reserve(table.width + 1)
        self._shifts = ints(table.width)  # in the section in hand; -1 for a blob
        self._usual = IntList()
        self._unusual = IntList()

    def enter(self, source: BitReader, tick: int) -> int:
        """Read a whole row, and return its alias. `bind` then says whose it is."""
        self._blobs.clear()
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            scale = self.table.scales[lane]
            if scale is not None:
                self._words[lane] = scale.read(source)
            else:
                self._blobs.append((lane, source.blob(), False))
        if self._free.size == 0:
            self._free.push(len(self._entities))
            self._entities.append(None)
            if len(self._entities) * MARKS > len(self._marks):
                self._marks = grown(self._marks, 2 * len(self._marks))
                self._stamps = grown(self._stamps, 2 * len(self._stamps))
        alias = self._free.pop()
        for lane in range(self.table.width):
            self._stamps[alias * self.table.width + lane] = 0
        self._marks[alias * MARKS + SINCE] = tick
        self._save(self._history.start(alias, tick))
        if self.interpolator is not None:
            self._marks[alias * MARKS + TRACK] = self.interpolator.open(self._words, tick)
        if self.kept is not None:
            self.kept[alias] = {}
            self._keep(alias, tick)
        return alias

    def bind(self, alias: int, entity: Entity) -> None:
        """Apply the row just entered to `entity`, and later ones while its epoch stands."""
        self._entities[alias] = entity
        self._marks[alias * MARKS + EPOCH] = entity.epoch
        self._suspect_all()
        self._apply(alias, self._history.newest(alias))

    def bind_late(self, alias: int, entity: Entity) -> None:
        """`bind`, for a row that entered earlier. It needs `kept`."""
        assert self.kept is not None
        self._blobs.clear()
        self._recall(alias, self._history.newest(alias))
        self.bind(alias, entity)
        for lane, (tick, data) in list(self.kept[alias].items()):
            self._stamps[alias * self.table.width + lane] = 0
            self.large_value(alias, lane, data, tick)

    def _keep(self, alias: int, tick: int) -> None:
        assert self.kept is not None
        kept = self.kept[alias]
        for lane, data, patch in self._blobs:
            if not patch and (lane not in kept or tick > kept[lane][0]):
                kept[lane] = tick, data

    def unbind(self, alias: int) -> None:
        self._entities[alias] = None

    def leave(self, alias: int) -> None:
        self._entities[alias] = None
        self._marks[alias * MARKS + SINCE] = 0
        self._free.push(alias)

    def track(self, alias: int) -> int:
        return self._marks[alias * MARKS + TRACK]

    def newest_value(self, alias: int, column: Column) -> Any:
        """Of a field that is made of numbers, whether or not it has been presented."""
        scratch = Table(self.table.scales, 0)
        for lane in range(column.lane, column.lane + column.lanes):
            scale = self.table.scales[lane]
            word = self._history.heads[self._history.head(alias) + lane]
            if scale is not None and scale.rounded:
                scratch.reals[lane] = scale.real_of(word)
            else:
                scratch.cells[lane] = word
        return column.load(scratch, 0)

    def newest(self, alias: int) -> int:
        return self._history.newest(alias)

    def update(self, source: BitReader, tick: int, jumped: bool) -> None:
        """Read an update from a frame. With `jumped`, its change includes a teleport."""
        alias = source.below(len(self._entities), 4)
        if self._marks[alias * MARKS + SINCE] == 0:
            raise Malformed("an update names a row that is not there")
        self._blobs.clear()
        self._recall(alias, self._history.newest(alias))
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            scale = self.table.scales[lane]
            if not source.flag():
                continue
            if scale is not None:
                self._words[lane] = scale.read(source)
            else:
                patch = source.flag()
                self._blobs.append((lane, source.blob(), patch))
        self._changed_at, self._rested = tick, tick - self.table.period
        self._jumped = tick if jumped else 0
        if jumped and tick == self._marks[alias * MARKS + SINCE]:  # it was sent whole just now
            self._teleport(alias)
        self._accept(alias, tick)

    def large_value(self, alias: int, lane: int, data: bytes, tick: int) -> None:
        if tick >= self._marks[alias * MARKS + SINCE]:
            self._blobs.clear()
            self._blobs.append((lane, data, False))
            self._changed.size = 0
            self._apply(alias, tick)

    def section(self, source: BitReader, tick: int, reference: int, wanted: bool) -> None:
        """Read a section of a state packet from its gap shift on; unless `wanted`, to skip it."""
        if self.table.reliable or self.table.once:
            raise Malformed("state arrived for fields that are not sent as state")
        gap_shift = source.bits(4)
        self._read_habit(source)
        alias = -1
        while True:
            gap = source.below(1 << 30, gap_shift)
            if gap == 0:
                return
            alias += gap
            age = source.below(1 << 30, 2) if source.flag() else tick - reference
            known = wanted and alias < len(self._entities)
            known = known and 0 < self._marks[alias * MARKS + SINCE] < tick
            placed = known and self._recall(alias, tick - age if age else -1)
            self._read_difference(source)
            if self.layout.smooth:
                self._read_timing(source, tick)
            if placed:
                self._accept(alias, tick)
            elif known and tick > self._history.newest(alias):
                entity = self._entities[alias]
                if entity is not None:
                    self._report.unplaced.append(entity)

    def _read_habit(self, source: BitReader) -> None:
        self._usual.size = 0
        for index in range(self.layout.count):
            lane = self.layout.lanes[index]
            usual = source.flag()
            if usual:
                self._usual.push(lane)
            if self.table.scales[lane] is None:
                self._shifts[lane] = -1
            else:
                self._shifts[lane] = source.below(63, 2) if usual else self.layout.unusual_shift

    def _recall(self, alias: int, tick: int) -> bool:
        """Take in hand the row as it was at `tick`, or zeros for -1, if that is remembered."""
        history = self._history
        if tick == -1:
            for lane in range(history.width):
                self._words[lane] = 0
        elif tick >= history.newest(alias):
            head = history.head(alias)
            for lane in range(history.width):
                self._words[lane] = history.heads[head + lane]
        else:
            found = history.find(alias, tick)
            if found < 0:
                return False
            for lane in range(history.width):
                self._words[lane] = history.log[found + lane]
        return True

    def _read_difference(self, source: BitReader) -> None:
        layout = self.layout
        if self._blobs:
            self._blobs.clear()
        lanes = self._usual
        if not source.flag():
            lanes = self._unusual
            lanes.size = 0
            for index in range(layout.count):
                if source.flag():
                    lanes.push(layout.lanes[index])
        for index in range(lanes.size):
            lane = lanes.items[index]
            shift = self._shifts[lane]
            if shift >= 0:
                self._words[lane] = source.difference(self._words[lane], shift)
            elif not source.flag():
                self._blobs.append((lane, source.blob(), False))

    def _read_timing(self, source: BitReader, tick: int) -> None:
        changed = self._changed_at = tick - source.below(tick, 0)
        self._rested = self._read_recent(source, changed) - self.table.period
        self._jumped = self._read_recent(source, changed)

    def _read_recent(self, source: BitReader, changed: int) -> int:
        if not source.flag():
            return 0
        ago = source.bits(self.layout.recent_bits)
        return changed - ago

    def _accept(self, alias: int, tick: int) -> None:
        if self.interpolator is not None:
            track = self.track(alias)
            self.interpolator.push(
                track, self._words, self._changed_at, self._rested, self._jumped, tick
            )
        history = self._history
        newest = history.newest(alias)
        if tick > newest:
            history.advance(alias, tick)
            self._save(history.head(alias))
            if self._marks[alias * MARKS + SUSPECT]:
                self._suspect_all()
            self._apply(alias, tick)
            if self._jumped > newest:
                self._teleport(alias)
        elif tick < newest:
            at = history.insert(alias, tick)
            for lane in range(history.width):
                history.log[at + lane] = self._words[lane]

    def _teleport(self, alias: int) -> None:
        """The record just presented has a teleport. A node that relays it makes one of its own."""
        entity = self._entities[alias]
        if entity is None or entity.store is None or not entity.alive:
            return
        if entity.epoch == self._marks[alias * MARKS + EPOCH] and self.layout.smooth:
            table = entity.store.tables[self.layout.group]
            if table.relayed:
                table.jump(entity.row)
                flush_writes(entity)
            else:
                table.jumped_at[entity.row] = self._jumped

    def _save(self, head: int) -> None:
        """Make the record in hand the newest, and list the numbers that it changes."""
        history = self._history
        changed = self._changed
        changed.size = 0
        for lane in range(history.width):
            changed.items[changed.size] = lane
            changed.size += history.heads[head + lane] != self._words[lane]
            history.heads[head + lane] = self._words[lane]

    def _suspect_all(self) -> None:
        """The object's values are not known to be the last record's: compare every one."""
        self._changed.size = 0
        for index in range(self.layout.count):
            self._changed.push(self.layout.lanes[index])

    def _apply(self, alias: int, tick: int) -> None:
        """Present the record in hand: all of it, or, if any of it is not valid, none."""
        if self.kept is not None:
            self._keep(alias, tick)
        entity = self._entities[alias]
        if entity is None or entity.store is None or not entity.alive:
            return
        if entity.epoch != self._marks[alias * MARKS + EPOCH]:
            return
        table = entity.store.tables[self.layout.group]  # the sender's objects may span worlds
        old = None
        if entity.store.watched:
            old = self._report.changes.setdefault(entity, {})
        try:
            self._check_numbers(table, entity.row)
            if self._blobs:
                self._apply_blobs(alias, table, entity.row, tick, old)
        except Malformed as error:
            self._marks[alias * MARKS + SUSPECT] = 1
            self._report.refused.append((entity, str(error)))
            return
        if self._changed.size:
            self._marks[alias * MARKS + SUSPECT] = 0
            self._apply_numbers(table, entity.row, old)
        if table.relayed:
            table.touch(entity.row)

    def _check_numbers(self, table: Table, row: int) -> None:
        for index in range(self._changed.size):
            lane = self._changed.items[index]
            scale = self.table.scales[lane]
            if scale is not None and not scale.admits(self._words[lane]):
                raise Malformed(f"{scale.label} is out of range")
            if self.from_player and scale is not None and scale.finite:
                number = scale.real_of(self._words[lane])
                if not scale.allows_player(number, table.reals[row * table.width + lane]):
                    raise Malformed(not_finite(scale.label, number))

    def _apply_blobs(
        self, alias: int, table: Table, row: int, tick: int, old: dict[str, Any] | None
    ) -> None:
        parsed = []
        for lane, data, patch in self._blobs:
            blobs = table.blobs[lane]
            if blobs is not None and tick > self._stamps[alias * table.width + lane]:
                if self.from_player:
                    parsed.append((lane, blobs, blobs.parse_from_player(row, data, patch)))
                else:
                    parsed.append((lane, blobs, blobs.parse(data, patch)))
        for lane, blobs, value in parsed:
            self._stamps[alias * table.width + lane] = tick
            blobs.receive(row, value, old)

    def _apply_numbers(self, table: Table, row: int, old: dict[str, Any] | None) -> None:
        careful = old is not None or table.relayed  # else a value may as well be overwritten
        for index in range(self._changed.size):
            lane = self._changed.items[index]
            at = row * table.width + lane
            scale = table.scales[lane]
            word = self._words[lane]
            if scale is None or (careful and word == table.word(scale, at)):
                continue
            if old is not None:
                column = self.layout.by_lane[lane]
                if column.name not in old:
                    old[column.name] = column.load(table, row)
            if scale.rounded:
                table.reals[at] = scale.real_of(word)
            else:
                table.cells[at] = word


def read_state(source: BitReader, decoders: Any, floor: int, frames: int) -> int:
    """Apply a state packet, unless it is from before tick `floor`, and return its tick.

    `decoders` gives the `DeltaDecoder` for a table's code, and `frames` is the last frame applied.
    """
    tick = source.counter()
    reference = tick - source.below(tick + 1, 1)
    while tick >= floor and source.flag():
        decoder: DeltaDecoder = decoders[source.below(1 << 30, 1)]
        needed = source.counter() if source.flag() else 0
        decoder.section(source, tick, reference, needed <= frames)
    return tick
