"""The values of one group of fields, for every object of one class in one world.

A group is the fields that share authority, delivery, rate and visibility. An object is a row, and
each number in it is a lane. `cells` holds what the game wrote, exactly. Once a tick `commit` turns
the rows that were touched into wire words, and `history` keeps those; a write that rounds to the
same words ends there. A value that is not a number lives in its lane's `Blobs`, and its word is the
tick at which it last changed.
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
DENSE: Final = 32  # with one row in this many touched, scanning for them costs less than it saves
REST: Final = 3  # periods
PATIENCE: Final = 8  # how many windows of history are kept while some viewer is short of bytes
FULL_SAMPLE: Final = 64  # changed rows that are all tallied, to find the usual change
SPARSE_SAMPLE: Final = 16  # beyond those, one in this many is
PATIENT_ENTRIES: Final = 1 << 19


class Blobs:
    """One lane's Python values, by row. A subclass knows how to turn them into bytes and back."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.packed: list[bytes | None] = []  # the whole value as last committed, if known
        self.patches: dict[int, bytes] = {}  # the edits that the last commit found

    def read(self, row: int) -> Any:
        return self.values[row]

    def assign(self, row: int, value: Any) -> None:
        raise NotImplementedError

    def commit(self, row: int) -> bool:
        """Bring `packed` and `patches` up to date, and say whether the value has changed."""
        raise NotImplementedError

    def pack(self, row: int) -> bytes:
        raise NotImplementedError

    def encode(self, row: int) -> bytes:
        """The whole value as it is now, whether or not that has been committed."""
        raise NotImplementedError

    def parse(self, data: bytes, patch: bool) -> Any:
        """Decode and check what arrived, changing nothing."""
        raise NotImplementedError

    def parse_from_player(self, row: int, data: bytes, patch: bool) -> Any:
        """Like `parse`, and also refuse what a player may not write to that row."""
        raise NotImplementedError

    def receive(self, row: int, parsed: Any, old: dict[str, Any] | None) -> None:
        """Apply what `parse` returned. If the value changes, note the former one in `old`."""
        raise NotImplementedError


class Table:
    def __init__(self, scales: list[Quantizer | None], window: int) -> None:
        self.scales = scales
        self.blobs: list[Blobs | None] = [None] * len(scales)
        self.width = len(scales)
        self.window = window
        self.right = 0  # which of an entity's rights lets it be written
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
        self.changed = IntList()  # the rows that the last commit changed, or made
        self.changed_at = ints(0)
        self.moving_since = ints(0)
        self.jumped_at = ints(0)  # the tick of each row's last teleport, committed or presented
        self.jumping: set[int] = set()  # the rows whose next commit is a teleport
        self.teleports: dict[int, dict[int, None]] = {}  # by recent tick: the rows that jumped
        self.shifts = ints(self.width)  # for lanes that usually change: the best `small` shift + 1
        self.memo_key = 0
        self.cells = words(0)
        self._marks = ints(0)
        self._touched = IntList()
        self._exact = ints(self.width)  # 1 for a lane whose cell is its word
        for lane in range(self.width):
            scale = scales[lane]
            self._exact[lane] = scale is not None and not scale.rounded
        self._counts = ints(self.width)
        self._lengths = ints(self.width)
        self.reserve(0)

    def goes_straight(self) -> bool:
        """Whether in a mesh an owner sends it to every viewer itself, and not through the host."""
        return not (self.reliable or self.once or self.owner_only or self.personal)

    def reserve(self, row: int) -> None:
        if row < len(self._marks):
            return
        rows = max(4, 2 * row)
        self.cells = grown(self.cells, rows * self.width)
        self.ints = as_ints(self.cells)
        self.reals = as_reals(self.cells)
        self._marks = grown(self._marks, rows)
        self.changed_at = grown(self.changed_at, rows)
        self.moving_since = grown(self.moving_since, rows)
        self.jumped_at = grown(self.jumped_at, rows)
        for blobs in self.blobs:
            if blobs is not None:
                blobs.values += [None] * (rows - len(blobs.values))
                blobs.packed += [None] * (rows - len(blobs.packed))

    def keep_blobs(self, lane: int, blobs: Blobs) -> None:
        self.blobs[lane] = blobs
        blobs.values = [None] * len(self._marks)
        blobs.packed = [None] * len(self._marks)

    def touch(self, row: int) -> None:
        if self._marks[row] == CLEAN:
            self._marks[row] = TOUCHED
            self._touched.push(row)
        elif self._marks[row] == CLOSED:
            self._marks[row] = TOUCHED

    def touch_blob(self, row: int, lane: int) -> None:
        self.cells[row * self.width + lane] = 1
        self.touch(row)

    def touch_many(self, rows: memoryview[int]) -> None:
        for index in range(len(rows)):
            self.touch(rows[index])

    def open(self, row: int) -> None:
        """Start publishing `row`: the next commit takes all of it, whatever the group's rate."""
        self.touch(row)
        self._marks[row] = NEW

    def jump(self, row: int) -> None:
        """This tick's change to `row` is a teleport, which does not wait for the group's rate."""
        self.jumping.add(row)
        self.touch(row)
        self.hurry(row)

    def rested(self, before: int, tick: int) -> bool:
        """Whether changes at these two ticks are separate movements. A short gap is only jitter."""
        return tick - before > REST * self.period

    def hurry(self, row: int) -> None:
        """Have the next commit take any write to `row`, whatever the group's rate."""
        if self._marks[row] == TOUCHED:
            self._marks[row] = URGENT

    def is_touched(self, row: int) -> bool:
        return self._marks[row] != CLEAN

    def stamp(self, row: int, lane: int) -> int:
        """The tick at which a blob last changed."""
        return self.history.heads[self.history.head(row) + lane]

    def close(self, row: int) -> None:
        """Forget any write to `row` that has not been committed."""
        if self._marks[row] != CLEAN:
            self._marks[row] = CLOSED

    def commit(self, tick: int, force: bool) -> None:
        """Record the touched rows as of `tick`. Between the ticks of its rate, only new ones."""
        self.changed.size = 0
        if self._touched.size == 0:
            return
        patient = self.starved >= 0 and tick - self.starved < PATIENCE * self.window
        patient = patient and self.history.capacity < PATIENT_ENTRIES
        self.history.keep = PATIENCE * self.window if patient else self.window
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

    def _commit_jumps(self, tick: int) -> None:
        """Record the teleports that moved something, and forget those that no rewind can reach."""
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
        """Rows taken in order are fetched ahead by the processor, here and in all that follows."""
        touched = self._touched
        touched.reserve(touched.size + 1)
        size = 0
        for row in range(len(self._marks)):
            touched.items[size] = row
            size += self._marks[row] != CLEAN

    def commit_new(self, row: int, tick: int) -> None:
        head = self.history.start(row, tick)
        for lane in range(self.width):
            self.history.heads[head + lane] = self._commit_lane(row, lane, tick, tick)
        self.changed_at[row] = self.moving_since[row] = tick
        self.jumped_at[row] = 0
        self.changed.push(row)

    def _commit_row(self, row: int, tick: int) -> None:
        history = self.history
        head = history.head(row)
        changed = False
        sampled = self.changed.size < FULL_SAMPLE or not self.changed.size & (SPARSE_SAMPLE - 1)
        at = row * self.width
        for lane in range(self.width):
            old = history.heads[head + lane]
            if self._exact[lane] and self.cells[at + lane] == old:
                continue
            scale = self.scales[lane]
            if scale is None:
                word = self._commit_lane(row, lane, old, tick) if self.cells[at + lane] else old
            else:
                word = self.word(scale, at + lane)
            if word != old:
                if not changed:
                    history.advance(row, tick)
                    changed = True
                history.heads[head + lane] = word
                if sampled:
                    self._tally(lane, (word - old) & ALL_ONES)
        if self.timed and changed and self.rested(self.changed_at[row], tick):
            self.moving_since[row] = tick
        if changed and self.changed_at[row] != tick:
            self.changed_at[row] = tick
            self.changed.push(row)

    def word(self, scale: Quantizer, at: int) -> int:
        """What the wire would carry for the number in cell `at`."""
        return scale.word_of(self.reals[at]) if scale.rounded else self.cells[at]

    def _commit_lane(self, row: int, lane: int, old: int, tick: int) -> int:
        at = row * self.width + lane
        scale = self.scales[lane]
        if scale is not None:
            return self.word(scale, at)
        if self.cells[at] == 0:
            return old
        self.cells[at] = 0
        blobs = self.blobs[lane]
        return tick if blobs is not None and blobs.commit(row) else old

    def _tally(self, lane: int, step: int) -> None:
        if step >> 63:
            step ^= ALL_ONES
        length = 1
        while step >> 4:
            step >>= 4
            length += 4
        length += (step > 0) + (step > 1) + (step > 3) + (step > 7)
        self._counts[lane] += 1
        self._lengths[lane] += length

    def _choose_shifts(self) -> None:
        """Describe the usual change: which lanes it has, and about how many bits each needs."""
        most = 0
        for lane in range(self.width):
            most = max(most, self._counts[lane])
        if most == 0:
            return
        for lane in range(self.width):
            count = self._counts[lane]
            usual = 2 * count > most
            self.shifts[lane] = min(63, (self._lengths[lane] + count // 2) // count) if usual else 0
            self._counts[lane] = self._lengths[lane] = 0
