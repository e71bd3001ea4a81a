"""The recent past of a set of rows: the baselines that differences are taken from.

Each row's newest words sit in `heads`. When they are replaced, the old ones move to the end of one
log that all rows share, linked from newest to oldest. The log is a ring that overwrites what is
older than `keep` ticks, so memory follows the rate of change, and a row at rest costs nothing.

    head     tick, older, words...
    entry    tick, older, until, memo key, memo start, memo size, words...

`older` numbers an entry; numbers only rise, so a link to an overwritten entry is recognised.

Where the ticks are another node's word, they need not rise, and the ring would grow without end.
A `wary` history has a largest size, and follows no link further back than `keep` ticks.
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
MAX_WARY_BYTES: Final = 64 << 20


class History:
    def __init__(self, width: int, keep: int) -> None:
        self.width = width
        self.keep = keep
        self.wary = False
        self.capacity = 8
        self._head_size = HEAD_WORDS + width
        self._entry_size = ENTRY_WORDS + width
        self._first = self._next = 1
        self.heads = words(self._head_size)
        self._head_marks = as_ints(self.heads)
        self.log = words(self.capacity * self._entry_size)
        self._log_marks = as_ints(self.log)

    def start(self, row: int, tick: int) -> int:
        """Give `row` a past that begins at `tick`. Returns where in `heads` its words go."""
        at = row * self._head_size
        if at >= len(self.heads):
            self.heads = grown(self.heads, 2 * at)
            self._head_marks = as_ints(self.heads)
        self._head_marks[at + TICK] = tick
        self._head_marks[at + OLDER] = 0
        return at + HEAD_WORDS

    def head(self, row: int) -> int:
        """Where in `heads` the row's newest words are."""
        return row * self._head_size + HEAD_WORDS

    def newest(self, row: int) -> int:
        return self._head_marks[row * self._head_size + TICK]

    def previous(self, row: int) -> int:
        """The tick of the words before the newest; if forgotten, a tick no earlier than theirs."""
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
            for lane in range(self.width):
                self.log[entry + ENTRY_WORDS + lane] = self.heads[at + HEAD_WORDS + lane]
            self._head_marks[at + TICK] = tick
            self._head_marks[at + OLDER] = self._next - 1

    def insert(self, row: int, tick: int) -> int:
        """Make room for words that arrived after newer ones. Returns where in `log` they go."""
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
        """Where in `log` the words are that stood at `tick`, before the newest; -1 if forgotten."""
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
        return self.wary and self._log_marks[entry + TICK] < self.newest(row) - self.keep

    def after(self, row: int, found: int) -> int:
        """Where in `log` the words are that followed those found; -1 if they are the newest."""
        later = -1
        number = self._head_marks[row * self._head_size + OLDER]
        while self._place(number) + ENTRY_WORDS != found:
            later = self._place(number) + ENTRY_WORDS
            number = self._log_marks[later - ENTRY_WORDS + OLDER]
        return later

    def tick_of(self, found: int) -> int:
        return self._log_marks[found - ENTRY_WORDS + TICK]

    def until(self, found: int) -> int:
        """The tick at which the words that `find` found were replaced."""
        return self._log_marks[found - ENTRY_WORDS + UNTIL]

    # An entry remembers where the difference from it was encoded, for the next viewer to reuse.

    def memo_size(self, found: int, key: int) -> int:
        """The size in bits of the encoding remembered under `key`, or 0."""
        entry = found - ENTRY_WORDS
        return self._log_marks[entry + MEMO_SIZE] if self._log_marks[entry + MEMO_KEY] == key else 0

    def memo_start(self, found: int) -> int:
        return self._log_marks[found - ENTRY_WORDS + MEMO_START]

    def remember(self, found: int, key: int, start: int, size: int) -> None:
        entry = found - ENTRY_WORDS
        self._log_marks[entry + MEMO_KEY] = key
        self._log_marks[entry + MEMO_START] = start
        self._log_marks[entry + MEMO_SIZE] = size

    def _place(self, number: int) -> int:
        return (number & (self.capacity - 1)) * self._entry_size

    def _append(self, until: int) -> int:
        if self._next - self._first == self.capacity:
            expired = self._log_marks[self._place(self._first) + UNTIL] < until - self.keep
            if expired or (self.wary and 2 * 8 * len(self.log) > MAX_WARY_BYTES):
                self._first += 1
            else:
                self._grow()
        entry = self._place(self._next)
        self._next += 1
        self._log_marks[entry + UNTIL] = until
        self._log_marks[entry + MEMO_KEY] = 0
        return entry

    def _grow(self) -> None:
        # With the ring laid twice end to end, every entry is where the wider mask looks for it.
        size = len(self.log)
        self.log = grown(self.log, 2 * size)
        self.log[size:] = self.log[:size]
        self._log_marks = as_ints(self.log)
        self.capacity *= 2
