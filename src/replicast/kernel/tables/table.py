"""Storage for one group of fields, for every object of one class in one world.

A group is the fields that share authority, delivery, rate and visibility. Each object is a row of
64-bit words, and each number has a fixed offset in the row. `cells` holds exactly what the game
wrote. Once per tick, `commit` converts the touched rows to wire words and stores them in `history`.
A write that rounds to the same words is not sent.

A value that is not a number is called a blob, and is kept in the `Blobs` for its offset. Its word
is the tick at which it last changed.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import as_ints, as_reals, grown, ints, words
from replicast.kernel.containers import IntList
from replicast.kernel.tables.history import History
from replicast.kernel.tables.quantizer import Quantizer

CLEAN: Final = 0
TOUCHED: Final = 1
NEW: Final = 2
URGENT: Final = 3
CLOSED: Final = 4  # still in the list of touched rows, but to be skipped
ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF
ONE: Final = 1
DENSE: Final = 32  # with one row in this many touched, scanning for them costs less than it saves
REST: Final = 3  # periods without a change, after which a row counts as at rest
PATIENCE: Final = 8  # how many windows of history are kept while some viewer is short of bytes
FULL_SAMPLE: Final = 64  # changed rows that are all tallied, to find the usual change
SPARSE_SAMPLE: Final = 16  # beyond those, one in this many is
PATIENT_ENTRIES: Final = 1 << 19
SMALL_HISTORY: Final = 1 << 13  # entries; up to this size, a whole window is kept in any case
SPARE_TICKS: Final = 2  # of history, beyond the oldest baseline in use
MARK: Final = b"\xf5\xc1rc\x9d\x1a\xe7"  # begins a wrapped blob: compressed, or a patch of bytes


class Blobs:
    """Holds one non-numeric field's Python values, by row. A subclass encodes and decodes them."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.packed: list[bytes | None] = []  # the whole value as last committed, if known
        self.patches: dict[int, bytes] = {}  # the edits that the last commit found
        self.plain = False  # whether nothing else is kept by row, so that rows need no hooks

    def start(self, row: int, value: Any) -> None:
        """Take the checked value of an object that is being spawned, unless the field is plain."""

    def read(self, row: int) -> Any:
        """Return a row's value to the game. A subclass may note or resolve the value first."""
        return self.values[row]

    def assign(self, row: int, value: Any) -> None:
        """Check a value that the game has assigned, and store it in the row."""
        raise NotImplementedError

    def commit(self, row: int) -> bool:
        """Update `packed` and `patches` for the row, and return whether its value has changed."""
        raise NotImplementedError

    def pack(self, row: int) -> bytes:
        """Return the row's whole committed value as bytes, when `packed` does not have it."""
        raise NotImplementedError

    def whole(self, row: int) -> bytes:
        """Return what `pack` would, in the form in which it is sent."""
        raise NotImplementedError

    def change(self, row: int, largest_inline: int) -> bytes | None:
        """Return the row's last change, when `packed` lacks it, or None if it is sent apart."""
        raise NotImplementedError

    def unwrap(self, row: int, data: bytes, from_player: bool) -> bytes | None:
        """Return the packed value in a wrapped blob, or None if it patches another value."""
        raise NotImplementedError

    def encode(self, row: int) -> bytes:
        """Return the row's current value as bytes, whether or not it has been committed."""
        raise NotImplementedError

    def parse(self, data: bytes, patch: bool) -> Any:
        """Decode and check a received value or patch, without applying it."""
        raise NotImplementedError

    def parse_from_player(self, row: int, data: bytes, patch: bool) -> Any:
        """Decode like `parse`, and also refuse what a player may not write to that row."""
        raise NotImplementedError

    def receive(self, row: int, parsed: Any, old: dict[str, Any] | None) -> None:
        """Apply what `parse` returned. If the value changes, put the former one in `old`."""
        raise NotImplementedError


class Table:
    """Stores one group of fields for all objects of a class, and tracks which rows change."""

    def __init__(self, quantizers: list[Quantizer | None], window: int) -> None:
        self.quantizers = quantizers
        self.blobs: list[Blobs | None] = [None] * len(quantizers)
        self.width = len(quantizers)
        self.window = window
        self.right = 0  # the bit in an entity's rights that allows writing this table
        self.period = 1  # in ticks
        self.reliable = False
        self.once = False
        self.owner_only = False
        self.personal = False  # whether the game decides, viewer by viewer, what is sent
        self.timed = False  # whether viewers are told when rows began to move, and jumped
        self.relayed = False  # whether what is received here is sent on
        self.tracks_reads = False  # whether `Blobs.read` sees each read of a dictionary or set
        self.starved = -1  # the last tick at which a viewer had to leave rows unsent
        self.history = History(self.width, window)
        self._lag = self._former_lag = 0  # the oldest baseline's age, in this window and the last
        self._lag_window = 0
        self.changed = IntList()  # the rows that the last commit changed, or made
        self.changed_at = ints(0)
        self.last_change = -1  # the highest of those ticks
        self.changed_last = words(0)  # a bit for each row that changed then, which fits in a cache
        self.moving_since = ints(0)
        self.jumped_at = ints(0)  # the tick of each row's last teleport, committed or presented
        self.jumping: set[int] = set()  # the rows whose next commit is a teleport
        self.teleports: dict[int, dict[int, None]] = {}  # by recent tick: the rows that jumped
        self.shifts = ints(
            self.width
        )  # by offset, if it usually changes: the best `small` shift + 1
        self.memo_key = 0
        self.cells = words(0)
        self._marks = ints(0)
        self._touched = IntList()
        self._exact = ints(self.width)  # 1 at each offset whose cell needs no rounding
        for offset in range(self.width):
            quantizer = quantizers[offset]
            self._exact[offset] = quantizer is not None and not quantizer.rounded
        self._counts = ints(self.width)
        self._lengths = ints(self.width)
        self.reserve(0)

    def goes_straight(self) -> bool:
        """Return whether, in a mesh, owners send this table directly and not through the host."""
        return not (self.reliable or self.once or self.owner_only or self.personal)

    def reserve(self, row: int) -> None:
        """Grow the table's arrays, if necessary, so that `row` exists."""
        if row < len(self._marks):
            return
        rows = max(4, 2 * row)
        self.cells = grown(self.cells, rows * self.width)
        self.ints = as_ints(self.cells)
        self.reals = as_reals(self.cells)
        self._marks = grown(self._marks, rows)
        self.changed_at = grown(self.changed_at, rows)
        self.changed_last = grown(self.changed_last, (rows + 63) >> 6)
        self.moving_since = grown(self.moving_since, rows)
        self.jumped_at = grown(self.jumped_at, rows)
        for blobs in self.blobs:
            if blobs is not None:
                blobs.values += [None] * (rows - len(blobs.values))
                blobs.packed += [None] * (rows - len(blobs.packed))

    def keep_blobs(self, offset: int, blobs: Blobs) -> None:
        """Use `blobs` to store the non-numeric field at `offset`."""
        self.blobs[offset] = blobs
        blobs.values = [None] * len(self._marks)
        blobs.packed = [None] * len(self._marks)

    def touch(self, row: int) -> None:
        """Mark a row as written, so that the next commit that is due examines it."""
        if self._marks[row] == CLEAN:
            self._marks[row] = TOUCHED
            self._touched.push(row)
        elif self._marks[row] == CLOSED:
            self._marks[row] = TOUCHED

    def touch_blob(self, row: int, offset: int) -> None:
        """Mark a row as written, and flag its non-numeric field at `offset` as changed."""
        self.cells[row * self.width + offset] = 1
        self.touch(row)

    def open(self, row: int) -> None:
        """Start publishing `row`. The next commit takes all of it, whatever the group's rate."""
        self.touch(row)
        self._marks[row] = NEW

    def jump(self, row: int) -> None:
        """Mark this tick's change to `row` as a teleport, which ignores the group's rate."""
        self.jumping.add(row)
        self.touch(row)
        self.hurry(row)

    def rested(self, before: int, tick: int) -> bool:
        """Return whether changes at two ticks are far enough apart to be separate movements."""
        return tick - before > REST * self.period

    def hurry(self, row: int) -> None:
        """Make the next commit take any pending write to `row`, whatever the group's rate."""
        if self._marks[row] == TOUCHED:
            self._marks[row] = URGENT

    def is_touched(self, row: int) -> bool:
        """Return whether the row may have been written since it was last committed."""
        return self._marks[row] != CLEAN

    def written_since(self, tick: int) -> list[int]:
        """Return the rows that a commit after `tick` changed, or that await a commit."""
        rows = []
        for row in range(len(self._marks)):
            if self.changed_at[row] > tick or self._marks[row] != CLEAN:
                rows.append(row)
        return rows

    def touched_rows(self) -> IntList:
        """Return the rows that may have been written since they were last committed."""
        return self._touched

    def stamp(self, row: int, offset: int) -> int:
        """Return the tick at which the blob at this row and offset last changed."""
        return self.history.heads[self.history.head(row) + offset]

    def close(self, row: int) -> None:
        """Forget any write to `row` that has not been committed."""
        if self._marks[row] != CLEAN:
            self._marks[row] = CLOSED

    def commit(self, tick: int, force: bool) -> None:
        """Record the touched rows in the history as of `tick`, and list them in `changed`.

        Between the ticks of the group's rate, only new and urgent rows are taken, unless `force` is
        set.
        """
        self.changed.size = 0
        if self._touched.size == 0:
            return
        self.history.keep = self._ticks_to_keep(tick)
        for blobs in self.blobs:
            if blobs is not None:
                blobs.patches.clear()
        due = force or tick % self.period == 0
        if self._touched.size * DENSE > len(self._marks):
            self._sort_touched()
        waiting = 0
        for index in range(self._touched.size):
            row = self._touched.items[index]
            mark = self._marks[row]
            if mark == TOUCHED and not due:
                self._touched.items[waiting] = row
                waiting += 1
                continue
            self._marks[row] = CLEAN
            if mark == NEW:
                self.commit_new(row, tick)
            elif mark != CLOSED:
                self._commit_row(row, tick)
        self._touched.size = waiting
        if self.jumping:
            self._commit_jumps(tick)
        self._choose_shifts()

    def need_history(self, ticks: int) -> None:
        """Note that a viewer may need a baseline that was replaced this many ticks ago."""
        self._lag = max(self._lag, ticks)

    def _ticks_to_keep(self, tick: int) -> int:
        """Return how far back the history must reach.

        A large one keeps only what its viewers have lately needed, unless rewinds read it. A
        baseline that is missed costs only bytes, as its row is then sent against zeros.
        """
        if tick - self._lag_window >= self.window:
            self._lag_window, self._former_lag, self._lag = tick, self._lag, 0
        patient = self.starved >= 0 and tick - self.starved < PATIENCE * self.window
        if patient and self.history.capacity < PATIENT_ENTRIES:
            return PATIENCE * self.window
        if self.timed or self.history.capacity < SMALL_HISTORY:
            return self.window
        return min(self.window, max(self._lag, self._former_lag) + SPARE_TICKS)

    def _commit_jumps(self, tick: int) -> None:
        """Record the teleports that changed a row, and forget those too old for any rewind."""
        for row in sorted(self.jumping):
            if self.changed_at[row] == tick:
                self.jumped_at[row] = tick
                self.teleports.setdefault(tick, {})[row] = None
        self.jumping.clear()
        for old in list(self.teleports):
            if old >= tick - self.window - 1:
                break
            del self.teleports[old]

    def _sort_touched(self) -> None:
        """Put the touched rows in order, so that the processor can prefetch them in later loops."""
        touched = self._touched
        touched.reserve(touched.size + 1)
        size = 0
        for row in range(len(self._marks)):
            touched.items[size] = row
            size += self._marks[row] != CLEAN

    def commit_new(self, row: int, tick: int) -> None:
        """Start the history of a newly spawned row with all of its current values."""
        head = self.history.start(row, tick)
        for offset in range(self.width):
            self.history.heads[head + offset] = self._commit_word(row, offset, tick, tick)
        self.moving_since[row] = tick
        self.jumped_at[row] = 0
        self._list_changed(row, tick)

    def _list_changed(self, row: int, tick: int) -> None:
        if tick != self.last_change:
            self.last_change = tick
            for index in range(len(self.changed_last)):
                self.changed_last[index] = 0
        self.changed_last[row >> 6] |= ONE << (row & 63)
        self.changed_at[row] = tick
        self.changed.push(row)

    def _commit_row(self, row: int, tick: int) -> None:
        history = self.history
        head = history.head(row)
        changed = False
        sampled = self.changed.size < FULL_SAMPLE or not self.changed.size & (SPARSE_SAMPLE - 1)
        at = row * self.width
        for offset in range(self.width):
            old = history.heads[head + offset]
            if self._exact[offset] and self.cells[at + offset] == old:
                continue
            quantizer = self.quantizers[offset]
            if quantizer is None:
                word = self._commit_word(row, offset, old, tick) if self.cells[at + offset] else old
            else:
                word = self.word(quantizer, at + offset)
            if word != old:
                if not changed:
                    history.advance(row, tick)
                    changed = True
                history.heads[head + offset] = word
                if sampled:
                    self._tally(offset, (word - old) & ALL_ONES)
        if self.timed and changed and self.rested(self.changed_at[row], tick):
            self.moving_since[row] = tick
        if changed and self.changed_at[row] != tick:
            self._list_changed(row, tick)

    def word(self, quantizer: Quantizer, at: int) -> int:
        """Return the wire word for the number in cell `at`."""
        return quantizer.word_of(self.reals[at]) if quantizer.rounded else self.cells[at]

    def _commit_word(self, row: int, offset: int, old: int, tick: int) -> int:
        at = row * self.width + offset
        quantizer = self.quantizers[offset]
        if quantizer is not None:
            return self.word(quantizer, at)
        if self.cells[at] == 0:
            return old
        self.cells[at] = 0
        blobs = self.blobs[offset]
        return tick if blobs is not None and blobs.commit(row) else old

    def _tally(self, offset: int, step: int) -> None:
        if step >> 63:
            step ^= ALL_ONES
        length = 1
        while step >> 4:
            step >>= 4
            length += 4
        length += (step > 0) + (step > 1) + (step > 3) + (step > 7)
        self._counts[offset] += 1
        self._lengths[offset] += length

    def _choose_shifts(self) -> None:
        """Work out which words usually change, and about how many bits each change needs."""
        most = 0
        for offset in range(self.width):
            most = max(most, self._counts[offset])
        if most == 0:
            return
        for offset in range(self.width):
            count = self._counts[offset]
            usual = 2 * count > most
            self.shifts[offset] = (
                min(63, (self._lengths[offset] + count // 2) // count) if usual else 0
            )
            self._counts[offset] = self._lengths[offset] = 0
