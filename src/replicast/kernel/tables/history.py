"""Recent values of a table's rows, from which deltas are encoded and decoded.

Each row's newest words are in `heads`. When they are replaced, the old ones move to the end of one
log that all rows share, linked from newest to oldest. The log is a ring that overwrites what is
older than `keep` ticks, so memory follows the rate of change, and a row at rest costs nothing.

    head     tick, older, words...
    entry    tick, older, until, memo key, memo start, memo size, words...

`older` numbers an entry; numbers only rise, so a link to an overwritten entry is recognised.

When another node supplies the ticks, they may not rise, and the ring could grow without limit. An
`untrusted` history therefore has a maximum size, and follows no link older than `keep` ticks.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import as_ints, grown, words

TICK: Final = 0
OLDER: Final = 1
HEAD_WORDS: Final = 2
UNTIL: Final = 2
MEMO_KEY: Final = 3
MEMO_START: Final = 4
MEMO_SIZE: Final = 5
ENTRY_WORDS: Final = 6
DOUBLING_LIMIT: Final = 4096  # entries; a larger ring grows by this many, or by a quarter
MAX_UNTRUSTED_BYTES: Final = 64 << 20


class History:
    """Keeps the values that rows of `width` words have had during the last `keep` ticks."""

    def __init__(self, width: int, keep: int) -> None:
        self.width = width
        self.keep = keep
        self.untrusted = False
        self.capacity = 8
        self._head_size = HEAD_WORDS + width
        self._entry_size = ENTRY_WORDS + width
        self._first = self._next = 1
        self._origin = 1  # the number of the entry at the start of `log`, on the oldest entry's lap
        self.heads = words(self._head_size)
        self._head_marks = as_ints(self.heads)
        self.log = words(self.capacity * self._entry_size)
        self._log_marks = as_ints(self.log)

    def start(self, row: int, tick: int) -> int:
        """Begin a new history for `row` at `tick`, and return the position for its words in
        `heads`.
        """
        at = row * self._head_size
        if at >= len(self.heads):
            self.heads = grown(self.heads, 2 * at)
            self._head_marks = as_ints(self.heads)
        self._head_marks[at + TICK] = tick
        self._head_marks[at + OLDER] = 0
        return at + HEAD_WORDS

    def head(self, row: int) -> int:
        """Return the position in `heads` of the row's newest words."""
        return row * self._head_size + HEAD_WORDS

    def newest(self, row: int) -> int:
        """Return the tick of the row's newest words."""
        return self._head_marks[row * self._head_size + TICK]

    def previous(self, row: int) -> int:
        """Return the tick of the row's second-newest words, or an upper bound if they expired."""
        number = self._head_marks[row * self._head_size + OLDER]
        if number < self._first:
            return max(0, self.newest(row) - 1) if number else 0
        return self._log_marks[self._place(number) + TICK]

    def advance(self, row: int, tick: int) -> None:
        """Move the row's words into the log, so that the caller can write those of `tick`."""
        at = row * self._head_size
        if self._head_marks[at + TICK] != tick:
            entry = self._append(tick)
            self._log_marks[entry + TICK] = self._head_marks[at + TICK]
            self._log_marks[entry + OLDER] = self._head_marks[at + OLDER]
            for offset in range(self.width):
                self.log[entry + ENTRY_WORDS + offset] = self.heads[at + HEAD_WORDS + offset]
            self._head_marks[at + TICK] = tick
            self._head_marks[at + OLDER] = self._next - 1

    def insert(self, row: int, tick: int) -> int:
        """Add an entry for words that arrived after newer ones. Return its position in `log`."""
        found = self.find(row, tick)
        if found >= 0 and self.tick_of(found) == tick:
            return found
        entry = self._append(self.newest(row))
        at = row * self._head_size
        newer = -1
        number = self._head_marks[at + OLDER]
        while number >= self._first and self._log_marks[self._place(number) + TICK] > tick:
            newer = self._place(number)
            if self._is_last(row, newer):
                return entry + ENTRY_WORDS  # unlinked, as nothing would find it
            number = self._log_marks[newer + OLDER]
        self._log_marks[entry + TICK] = tick
        self._log_marks[entry + OLDER] = number
        if newer < 0:
            self._head_marks[at + OLDER] = self._next - 1
        else:
            self._log_marks[newer + OLDER] = self._next - 1
        return entry + ENTRY_WORDS

    def find(self, row: int, tick: int) -> int:
        """Return the position in `log` of the words that the row had at `tick`, or -1 if expired.

        Only the log is searched, so `tick` should be earlier than the row's newest tick.
        """
        number = self._head_marks[row * self._head_size + OLDER]
        while number >= self._first:
            entry = self._place(number)
            if self._log_marks[entry + TICK] <= tick:
                return entry + ENTRY_WORDS
            if self._is_last(row, entry):
                break
            number = self._log_marks[entry + OLDER]
        return -1

    def _is_last(self, row: int, entry: int) -> bool:
        return self.untrusted and self._log_marks[entry + TICK] < self.newest(row) - self.keep

    def after(self, row: int, found: int) -> int:
        """Return the position in `log` of the entry after `found`, or -1 if the head does."""
        later = -1
        number = self._head_marks[row * self._head_size + OLDER]
        while self._place(number) + ENTRY_WORDS != found:
            later = self._place(number) + ENTRY_WORDS
            number = self._log_marks[later - ENTRY_WORDS + OLDER]
        return later

    def before(self, found: int) -> int:
        """Return the position in `log` of the entry that `found` replaced, or -1 if it is gone."""
        number = self._log_marks[found - ENTRY_WORDS + OLDER]
        return self._place(number) + ENTRY_WORDS if number >= self._first else -1

    def changes_since(self, row: int, found: int) -> int:
        """Return how many times the row has changed since it had the words at `found`."""
        count = 1
        entry = self._place(self._head_marks[row * self._head_size + OLDER])
        while entry + ENTRY_WORDS != found:
            entry = self._place(self._log_marks[entry + OLDER])
            count += 1
        return count

    def tick_of(self, found: int) -> int:
        """Return the tick at which the entry that `find` returned became current."""
        return self._log_marks[found - ENTRY_WORDS + TICK]

    def until(self, found: int) -> int:
        """Return the tick at which the entry that `find` returned was replaced."""
        return self._log_marks[found - ENTRY_WORDS + UNTIL]

    # Each entry caches where the delta from it was encoded, so that other viewers can reuse it.

    def memo_size(self, found: int, key: int) -> int:
        """Return the size in bits of the entry's delta cached under `key`, or 0 if none is."""
        entry = found - ENTRY_WORDS
        return self._log_marks[entry + MEMO_SIZE] if self._log_marks[entry + MEMO_KEY] == key else 0

    def memo_start(self, found: int) -> int:
        """Return the bit position of the entry's cached delta in the encoder's buffer."""
        return self._log_marks[found - ENTRY_WORDS + MEMO_START]

    def remember(self, found: int, key: int, start: int, size: int) -> None:
        """Cache the position and size, in bits, of the delta from this entry, under `key`."""
        entry = found - ENTRY_WORDS
        self._log_marks[entry + MEMO_KEY] = key
        self._log_marks[entry + MEMO_START] = start
        self._log_marks[entry + MEMO_SIZE] = size

    def _place(self, number: int) -> int:
        slot = number - self._origin
        return (slot if slot < self.capacity else slot - self.capacity) * self._entry_size

    def _append(self, until: int) -> int:
        if self._next - self._first == self.capacity:
            expired = self._log_marks[self._place(self._first) + UNTIL] < until - self.keep
            if expired or (self.untrusted and 2 * 8 * len(self.log) > MAX_UNTRUSTED_BYTES):
                self._first += 1
                if self._first - self._origin == self.capacity:
                    self._origin = self._first
            else:
                self._grow()
        entry = self._place(self._next)
        self._next += 1
        self._log_marks[entry + UNTIL] = until
        self._log_marks[entry + MEMO_KEY] = 0
        return entry

    def _grow(self) -> None:
        """Move the full ring into a larger one, with its oldest entry first."""
        old, split, size = self.log, self._place(self._first), len(self.log)
        self.capacity += max(min(self.capacity, DOUBLING_LIMIT), self.capacity // 4)
        self.log = words(self.capacity * self._entry_size)
        self.log[: size - split] = old[split:]
        self.log[size - split : size] = old[:split]
        self._log_marks = as_ints(self.log)
        self._origin = self._first
