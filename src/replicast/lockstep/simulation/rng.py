"""MT19937, and the ways of drawing from it that replicast fixes for good.

Python's `random` has the same generator, but promises to keep only `random()` as it is: its
ranges, choices and shuffles have changed between versions.
"""

from __future__ import annotations

import operator
import struct
from bisect import bisect_right
from collections.abc import MutableSequence, Sequence
from itertools import accumulate
from typing import Any, Final, NamedTuple, TypeVar

from replicast.schema.fixed import Fixed

_T = TypeVar("_T")
SIZE: Final = 624
MIDDLE: Final = 397
WORD: Final = 0xFFFFFFFF
BLOCK: Final = struct.Struct(f"<{SIZE}I")


class RngState(NamedTuple):
    """A generator's whole state. A block never changes, so saving one copies nothing."""

    block: bytes
    used: int


class Random:
    """Seeded as C++'s `std::mt19937(seed)` is, with a number from 0 to 2**32 - 1."""

    def __init__(self, seed: int = 5489) -> None:
        words = [checked_seed(seed)]
        for index in range(1, SIZE):
            words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + index) & WORD)
        self._block, self._used = BLOCK.pack(*words), SIZE
        self._words: Sequence[int] = words

    def uint32(self) -> int:
        """The generator's next output. Everything else is made of these."""
        if self._used == SIZE:
            self._twist()
        word = self._words[self._used]
        self._used += 1
        word ^= word >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        return word ^ word >> 18

    def randrange(self, start: int, stop: int | None = None, /) -> int:
        """From `start` up to but not including `stop`; with one argument, from 0."""
        start, stop = map(operator.index, (0, start) if stop is None else (start, stop))
        if stop <= start:
            raise ValueError(f"there is no integer from {start} to {stop - 1}")
        bits = (stop - start - 1).bit_length()
        while True:
            drawn = 0
            for shift in range(0, bits, 32):
                drawn |= self.uint32() << shift
            if (drawn := drawn & (1 << bits) - 1) < stop - start:
                return start + drawn

    def randint(self, low: int, high: int, /) -> int:
        """From `low` to `high`, both included."""
        return self.randrange(low, high + 1)

    def random(self) -> float:
        """From 0 up to 1, with 53 random bits."""
        return ((self.uint32() >> 5 << 26) + (self.uint32() >> 6)) / 2**53

    def uniform(self, low: Fixed | int = 0, high: Fixed | int = 1, /) -> Fixed:
        """Any `Fixed` from `low` up to `high`."""
        if not low < high:
            raise ValueError(f"there is no number from {low} up to {high}")
        return Fixed.from_raw(self.randrange(Fixed(low).raw, Fixed(high).raw))

    def choice(self, items: Sequence[_T], /, *, weights: Sequence[int] | None = None) -> _T:
        """One of the items, with chances in proportion to `weights` if there are any."""
        if not _ordered(items):
            raise IndexError("there is nothing to choose from")
        if weights is None:
            return items[self.randrange(len(items))]
        if len(weights) != len(items) or min(weights) < 0 or not any(weights):
            raise ValueError("each item needs a weight of 0 or more, and one must be above 0")
        totals = list(accumulate(map(operator.index, weights)))
        return items[bisect_right(totals, self.randrange(totals[-1]))]

    def shuffle(self, items: MutableSequence[Any], /) -> None:
        """Put the items in a random order, in place."""
        for last in range(len(_ordered(items)) - 1, 0, -1):
            other = self.randrange(last + 1)
            items[last], items[other] = items[other], items[last]

    def sample(self, items: Sequence[_T], count: int, /) -> list[_T]:
        """`count` of the items, each at most once."""
        if not 0 <= count <= len(_ordered(items)):
            raise ValueError(f"cannot take {count} of {len(items)} items")
        moved: dict[int, int] = {}
        taken = []
        for first in range(count):
            other = self.randrange(first, len(items))
            taken.append(items[moved.get(other, other)])
            moved[other] = moved.get(first, first)
        return taken

    def _twist(self) -> None:
        words = list(self._words)
        for index in range(SIZE):
            joined = words[index] & 0x80000000 | words[index + 1 - SIZE] & 0x7FFFFFFF
            twisted = joined >> 1 ^ (0x9908B0DF if joined & 1 else 0)
            words[index] = words[index + MIDDLE - SIZE] ^ twisted
        self._block, self._used, self._words = BLOCK.pack(*words), 0, words

    def _save(self) -> RngState:
        return RngState(self._block, self._used)

    def _restore(self, position: RngState) -> None:
        if position.block is not self._block:
            self._words = BLOCK.unpack(position.block)
        self._block, self._used = position


def checked_seed(seed: int) -> int:
    if type(seed) is not int or not 0 <= seed <= WORD:
        raise ValueError(f"a seed is a whole number from 0 to 2**32 - 1, not {seed!r}")
    return seed


def _ordered(items: Sequence[_T]) -> Sequence[_T]:
    if not isinstance(items, Sequence):
        name = type(items).__name__
        raise TypeError(f"a {name} may be in another order on another machine; sort it first")
    return items
