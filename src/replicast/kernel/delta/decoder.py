"""Reads what one sender's `DeltaEncoder` writes for one table, and applies it to the objects.

Receiving and applying are separate steps. Every record that can be decoded is added to the history,
even if it is late or the sender may no longer write the object. Its packet will be acknowledged, so
the sender may use it as a baseline. Only the newest record is applied.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import grown, ints, words
from replicast.kernel.bits import BitReader, Malformed
from replicast.kernel.containers import IntList
from replicast.kernel.delta.section import SectionHeader
from replicast.kernel.delta.teleports import flush_writes
from replicast.kernel.delta.translator import Translator
from replicast.kernel.motion.interpolator import Interpolator
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.history import History
from replicast.kernel.tables.quantizer import not_finite
from replicast.kernel.tables.table import MARK, Table
from replicast.kernel.tables.wire_layout import WireLayout

SINCE: Final = 0  # the tick at which its row entered, or 0 while the alias is free
EPOCH: Final = 1  # its entity's epoch when the sender got the right to write it
REFUSED: Final = 2  # 1 if its last record was refused
TRACK: Final = 3  # its track in the interpolator
MARKS: Final = 4
ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF


class ReceivedChanges:
    """Collects the results of decoding, from which the layer above dispatches events."""

    def __init__(self) -> None:
        self.changes: dict[Entity, dict[str, Any]] = {}  # former values, by field
        self.refused: list[tuple[Entity, str]] = []
        self.unplaced: list[Entity] = []  # objects with a record whose baseline is not here


class DeltaDecoder:
    """Decodes one sender's records for one table, and keeps the baselines that they refer to."""

    def __init__(self, table: Table, layout: WireLayout, received: ReceivedChanges) -> None:
        self.table = table
        self.layout = layout
        self.interpolator: Interpolator | None = None  # receives every record as a sample
        self.kept: dict[int, dict[int, tuple[int, bytes]]] | None = None
        """For rows that may be bound late: by alias and offset, the newest blob and its tick."""
        self.from_player = False  # whether the sender may send only finite numbers
        self._received = received
        self._changed_at = self._rested = self._jumped = 0  # the timing of the current record
        self._history = History(table.width, 2 * table.window)
        self._history.untrusted = True
        self._entities: list[Entity | None] = []  # by alias
        self._free = IntList()
        self._marks = ints(MARKS)
        self._stamps = ints(table.width)  # by alias and offset: the tick of the blob last applied
        self._words = words(table.width)  # of the current record
        self._blobs: list[tuple[int, bytes, bool]] = []  # its blobs: offset, data, is a patch
        self._changed = IntList()  # the offsets at which it changes a number
        self._changed.reserve(table.width + 1)
        self._header = SectionHeader(layout, table.width)

    def enter(self, source: BitReader, tick: int) -> int:
        """Read a whole row and return its new alias. Call `bind` next to attach it to an object."""
        self._blobs.clear()
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            quantizer = self.table.quantizers[offset]
            if quantizer is not None:
                self._words[offset] = quantizer.read(source)
            else:
                self._blobs.append((offset, source.blob(), False))
        return self._add_row(tick)

    def retain(self, former: DeltaDecoder, alias: int, tick: int) -> int:
        """Take over a former view's row, as `enter` would. Its blobs stay in its object."""
        self._blobs.clear()
        head = former._history.head(alias)
        for offset in range(self.table.width):
            self._words[offset] = former._history.heads[head + offset]
        return self._add_row(tick)

    def _add_row(self, tick: int) -> int:
        if self._free.size == 0:
            self._free.push(len(self._entities))
            self._entities.append(None)
            if len(self._entities) * MARKS > len(self._marks):
                self._marks = grown(self._marks, 2 * len(self._marks))
                self._stamps = grown(self._stamps, 2 * len(self._stamps))
        alias = self._free.pop()
        for offset in range(self.table.width):
            self._stamps[alias * self.table.width + offset] = 0
        self._marks[alias * MARKS + SINCE] = tick
        self._save(self._history.start(alias, tick))
        if self.interpolator is not None:
            self._marks[alias * MARKS + TRACK] = self.interpolator.open(self._words, tick)
        if self.kept is not None:
            self.kept[alias] = {}
            self._keep(alias, tick)
        return alias

    def bind(self, alias: int, entity: Entity) -> None:
        """Apply the row just entered to `entity`, and later records too until its epoch changes."""
        self._entities[alias] = entity
        self._marks[alias * MARKS + EPOCH] = entity.epoch
        self._mark_all_changed()
        self._apply(alias, self._history.newest(alias))

    def bind_late(self, alias: int, entity: Entity) -> None:
        """Attach a row that entered earlier to `entity`, and apply it. `kept` must be set."""
        assert self.kept is not None
        self._blobs.clear()
        self._recall(alias, self._history.newest(alias))
        self.bind(alias, entity)
        for offset, (tick, data) in list(self.kept[alias].items()):
            self._stamps[alias * self.table.width + offset] = 0
            self.large_value(alias, offset, data, tick)

    def _keep(self, alias: int, tick: int) -> None:
        assert self.kept is not None
        kept = self.kept[alias]
        for offset, data, patch in self._blobs:
            if not patch and (offset not in kept or tick > kept[offset][0]):
                kept[offset] = tick, data

    def unbind(self, alias: int) -> None:
        """Stop applying a row's records to its object, but keep decoding them as baselines."""
        self._entities[alias] = None

    def leave(self, alias: int) -> None:
        """Forget a row that the sender has removed, and free its alias for reuse."""
        self._entities[alias] = None
        self._marks[alias * MARKS + SINCE] = 0
        self._free.push(alias)

    def track(self, alias: int) -> int:
        """Return the number of the row's track in the interpolator."""
        return self._marks[alias * MARKS + TRACK]

    def newest_value(self, alias: int, column: Column) -> Any:
        """Return the newest received value of a numeric field, whether or not it was applied."""
        scratch = Table(self.table.quantizers, 0)
        for offset in range(column.offset, column.offset + column.width):
            quantizer = self.table.quantizers[offset]
            word = self._history.heads[self._history.head(alias) + offset]
            if quantizer is not None and quantizer.rounded:
                scratch.reals[offset] = quantizer.real_of(word)
            elif isinstance(translator := self.table.blobs[offset], Translator):
                scratch.cells[offset] = translator.word(word, None)
            else:
                scratch.cells[offset] = word
        return column.load(scratch, 0)

    def newest(self, alias: int) -> int:
        """Return the tick of the newest record received for a row."""
        return self._history.newest(alias)

    def update(self, source: BitReader, tick: int, jumped: bool) -> None:
        """Read and apply a row's update from a reliable frame. `jumped` marks it as a teleport."""
        alias = source.below(len(self._entities), 4)
        if self._marks[alias * MARKS + SINCE] == 0:
            raise Malformed("an update names a row that is not there")
        self._blobs.clear()
        self._recall(alias, self._history.newest(alias))
        for index in range(self.layout.count):
            offset = self.layout.offsets[index]
            quantizer = self.table.quantizers[offset]
            if not source.flag():
                continue
            if quantizer is not None:
                self._words[offset] = quantizer.read(source)
            else:
                patch = source.flag()
                self._blobs.append((offset, source.blob(), patch))
        self._changed_at, self._rested = tick, tick - self.table.period
        self._jumped = tick if jumped else 0
        if jumped and tick == self._marks[alias * MARKS + SINCE]:  # it was sent whole just now
            self._teleport(alias)
        self._accept(alias, tick)

    def large_value(self, alias: int, offset: int, data: bytes, tick: int) -> None:
        """Apply a blob that was sent on its own, unless it is older than the row."""
        if tick >= self._marks[alias * MARKS + SINCE]:
            self._blobs.clear()
            self._blobs.append((offset, data, False))
            self._changed.size = 0
            self._apply(alias, tick)

    def section(self, source: BitReader, tick: int, reference: int, wanted: bool) -> None:
        """Read one section of a state packet, from its gap shift on.

        If `wanted` is false, the records are read only to skip them.
        """
        if self.table.reliable or self.table.once:
            raise Malformed("state arrived for fields that are not sent as state")
        header = self._header
        header.read(source)
        alias = -1
        while True:
            gap = source.below(1 << 30, header.gap_shift)
            if gap == 0:
                return
            alias += gap
            own = source.below(1 << 30, 2) if source.flag() else -1
            age = tick - reference if own < 0 or header.predicted else own
            times = (header.usual_times if own < 0 else own) if header.predicted else 0
            known = wanted and alias < len(self._entities)
            known = known and 0 < self._marks[alias * MARKS + SINCE] < tick
            placed = known and self._recall(alias, tick - age if age else -1)
            earlier = self._find_earlier(alias, tick - age) if placed and times else -1
            placed = placed and (times == 0 or earlier >= 0)
            self._read_difference(source, times, earlier)
            if self.layout.smooth:
                self._read_timing(source, tick)
            if placed:
                self._accept(alias, tick)
            elif known and tick > self._history.newest(alias):
                entity = self._entities[alias]
                if entity is not None:
                    self._received.unplaced.append(entity)

    def _find_earlier(self, alias: int, tick: int) -> int:
        """Return where the history has the version before the one of `tick`, or -1 if nowhere."""
        history = self._history
        if tick >= history.newest(alias):
            return history.find(alias, history.newest(alias) - 1)
        found = history.find(alias, tick)
        return history.before(found) if found >= 0 else -1

    def _recall(self, alias: int, tick: int) -> bool:
        """Load the row's words as of `tick` (zeros for -1). Return False if they have expired."""
        history = self._history
        if tick == -1:
            for offset in range(history.width):
                self._words[offset] = 0
        elif tick >= history.newest(alias):
            head = history.head(alias)
            for offset in range(history.width):
                self._words[offset] = history.heads[head + offset]
        else:
            found = history.find(alias, tick)
            if found < 0:
                return False
            for offset in range(history.width):
                self._words[offset] = history.log[found + offset]
        return True

    def _read_difference(self, source: BitReader, times: int, earlier: int) -> None:
        """Add a record to `_words`. It predicts `times` steps like that from version `earlier`."""
        header = self._header
        if self._blobs:
            self._blobs.clear()
        offsets = header.read_changed(source)
        for index in range(offsets.size):
            offset = offsets.items[index]
            word, shift = self._words[offset], header.shifts[offset]
            if times and header.error_shifts[offset] >= 0:
                shift = header.error_shifts[offset]
                if earlier >= 0:
                    word = (word + times * (word - self._history.log[earlier + offset])) & ALL_ONES
            if shift >= 0:
                self._words[offset] = source.difference(word, shift)
            elif not source.flag():
                self._blobs.append((offset, source.blob(), False))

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
            if self._marks[alias * MARKS + REFUSED]:
                self._mark_all_changed()
            self._apply(alias, tick)
            if self._jumped > newest:
                self._teleport(alias)
        elif tick < newest:
            at = history.insert(alias, tick)
            for offset in range(history.width):
                history.log[at + offset] = self._words[offset]

    def _teleport(self, alias: int) -> None:
        """Mark the record just applied as a teleport, so that a relaying node passes that on."""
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
        """Store the current record as the row's newest, and list the numbers that it changes."""
        history = self._history
        changed = self._changed
        changed.size = 0
        for offset in range(history.width):
            changed.items[changed.size] = offset
            changed.size += history.heads[head + offset] != self._words[offset]
            history.heads[head + offset] = self._words[offset]

    def _mark_all_changed(self) -> None:
        """List every word as changed, because the object may differ from the last record."""
        self._changed.size = 0
        for index in range(self.layout.count):
            self._changed.push(self.layout.offsets[index])

    def _apply(self, alias: int, tick: int) -> None:
        """Apply the current record to its object: all of it, or none if any part is invalid."""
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
            old = self._received.changes.setdefault(entity, {})
        try:
            self._check_numbers(table, entity.row)
            if self._blobs:
                self._apply_blobs(alias, table, entity.row, tick, old)
        except Malformed as error:
            self._marks[alias * MARKS + REFUSED] = 1
            self._received.refused.append((entity, str(error)))
            return
        if self._changed.size:
            self._marks[alias * MARKS + REFUSED] = 0
            self._apply_numbers(table, entity.row, old)
        if table.relayed:
            table.touch(entity.row)

    def _check_numbers(self, table: Table, row: int) -> None:
        for index in range(self._changed.size):
            offset = self._changed.items[index]
            quantizer = self.table.quantizers[offset]
            if quantizer is not None and not quantizer.admits(self._words[offset]):
                raise Malformed(f"{quantizer.label} is out of range")
            if self.from_player and quantizer is not None and quantizer.finite:
                number = quantizer.real_of(self._words[offset])
                if not quantizer.allows_player(number, table.reals[row * table.width + offset]):
                    raise Malformed(not_finite(quantizer.label, number))

    def _apply_blobs(
        self, alias: int, table: Table, row: int, tick: int, old: dict[str, Any] | None
    ) -> None:
        parsed = []
        for offset, data, patch in self._blobs:
            blobs = table.blobs[offset]
            if blobs is not None and tick > self._stamps[alias * table.width + offset]:
                translator = self.table.blobs[offset]
                if not patch and data.startswith(MARK):
                    reader = translator if isinstance(translator, Translator) else blobs
                    unwrapped = reader.unwrap(row, data, self.from_player)
                    if unwrapped is None:
                        entity = self._entities[alias]
                        assert entity is not None
                        self._received.unplaced.append(entity)
                        continue
                    data = unwrapped
                if isinstance(translator, Translator):
                    field = blobs if self.from_player else None
                    data, patch = translator.blob(alias, data, patch, field, row), False
                if self.from_player:
                    parsed.append((offset, blobs, blobs.parse_from_player(row, data, patch)))
                else:
                    parsed.append((offset, blobs, blobs.parse(data, patch)))
        for offset, blobs, value in parsed:
            self._stamps[alias * table.width + offset] = tick
            blobs.receive(row, value, old)

    def _apply_numbers(self, table: Table, row: int, old: dict[str, Any] | None) -> None:
        careful = old is not None or table.relayed  # else a value may as well be overwritten
        for index in range(self._changed.size):
            offset = self._changed.items[index]
            at = row * table.width + offset
            quantizer = table.quantizers[offset]
            if quantizer is not self.table.quantizers[offset]:  # the sender's enum differs
                translator: Any = self.table.blobs[offset]
                held = table.cells[at] if self.from_player else None
                self._words[offset] = translator.word(self._words[offset], held)
            word = self._words[offset]
            if quantizer is None or (careful and word == table.word(quantizer, at)):
                continue
            if old is not None:
                column = self.layout.by_offset[offset]
                if column.name not in old:
                    old[column.name] = column.load(table, row)
            if quantizer.rounded:
                table.reals[at] = quantizer.real_of(word)
            else:
                table.cells[at] = word


def read_state(source: BitReader, decoders: Any, floor: int, frames: int) -> int:
    """Apply a state packet, unless it is from before tick `floor`, and return its tick.

    `decoders` maps a table's code to its decoder, and `frames` numbers the last frame applied.
    """
    tick = source.counter()
    reference = tick - source.below(tick + 1, 1)
    while tick >= floor and source.flag():
        decoder: DeltaDecoder = decoders[source.below(1 << 30, 1)]
        needed = source.counter() if source.flag() else 0
        decoder.section(source, tick, reference, needed <= frames)
    return tick
