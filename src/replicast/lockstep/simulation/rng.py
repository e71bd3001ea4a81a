"""The MT19937 random generator, with methods whose results will never change between versions.

Python's `random` uses the same generator, but guarantees only the results of `random()`. Its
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
    """A generator's whole state. The block is immutable, so saving the state copies nothing."""

    block: bytes
    used: int


class Random:
    """A random generator that gives the same results on every platform and Python version.

    The seed is from 0 to 2**32 - 1, and works as it does for C++'s `std::mt19937(seed)`.
    """

    def __init__(self, seed: int = 5489) -> None:
        words = [checked_seed(seed)]
        for index in range(1, SIZE):
            words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + index) & WORD)
        self._block, self._used = BLOCK.pack(*words), SIZE
        self._words: Sequence[int] = words

    def uint32(self) -> int:
        """Return the generator's next 32-bit output.

        All the other methods are built on this one.
        """
        if self._used == SIZE:
            self._twist()
        word = self._words[self._used]
        self._used += 1
        word ^= word >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        return word ^ word >> 18

    def randrange(self, start: int, stop: int | None = None, /) -> int:
        """Return an integer from `start` up to but not including `stop`.

        With one argument, the range starts at 0.
        """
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
        """Return an integer from `low` to `high`, both included."""
        return self.randrange(low, high + 1)

    def random(self) -> float:
        """Return a float from 0 up to but not including 1, with 53 random bits."""
        return ((self.uint32() >> 5 << 26) + (self.uint32() >> 6)) / 2**53

    def uniform(self, low: Fixed | int = 0, high: Fixed | int = 1, /) -> Fixed:
        """Return a `Fixed` from `low` up to but not including `high`."""
        if not low < high:
            raise ValueError(f"there is no number from {low} up to {high}")
        return Fixed.from_raw(self.randrange(Fixed(low).raw, Fixed(high).raw))

    def choice(self, items: Sequence[_T], /, *, weights: Sequence[int] | None = None) -> _T:
        """Return one of the items. If `weights` is given, the chances are proportional to it."""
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
        """Return `count` of the items, chosen without replacement."""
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

    def _restore(self, state: RngState) -> None:
        if state.block is not self._block:
            self._words = BLOCK.unpack(state.block)
        self._block, self._used = state


def checked_seed(seed: int) -> int:
    """Return `seed`, or raise `ValueError` if it is not an integer from 0 to 2**32 - 1."""
    if type(seed) is not int or not 0 <= seed <= WORD:
        raise ValueError(f"a seed is a whole number from 0 to 2**32 - 1, not {seed!r}")
    return seed


def _ordered(items: Sequence[_T]) -> Sequence[_T]:
    if not isinstance(items, Sequence):
        name = type(items).__name__
        raise TypeError(f"a {name} may be in another order on another machine; sort it first")
    return items
