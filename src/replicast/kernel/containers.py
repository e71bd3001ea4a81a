"""A list, a map and a heap of machine integers, for loops that must not allocate."""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, reals

GOLDEN_RATIO: Final = 0x9E3779B97F4A7C15
DENSE: Final = 4  # an array of this many slots for each key is no larger than the hash table
ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF


class IntList:
    """A growable list of integers. The first `size` entries of `items` are in use."""

    def __init__(self) -> None:
        self.items = ints(8)
        self.size = 0

    def reserve(self, size: int) -> None:
        """Grow `items`, if necessary, so that it can hold `size` entries."""
        if size > len(self.items):
            self.items = grown(self.items, 2 * size)

    def push(self, item: int) -> None:
        """Append an item to the end of the list."""
        if self.size == len(self.items):
            self.reserve(self.size + 1)
        self.items[self.size] = item
        self.size += 1

    def pop(self) -> int:
        """Remove and return the last item. The list must not be empty."""
        self.size -= 1
        return self.items[self.size]


class IntMap:
    """A hash table with linear probing, from non-negative integers to non-negative integers."""

    def __init__(self) -> None:
        self.size = 0
        self._hashed = 0
        self._mask = 7
        self._pairs = ints(16)  # key + 1, or 0 where empty; then the value
        self._span = 0  # keys below it are not hashed, but index `_dense`
        self._dense = self._pairs  # value + 1, or 0

    def expect(self, count: int, span: int) -> None:
        """Prepare for `count` more keys below `span`.

        If the map is empty and the keys will be dense, it stores them in a plain array.
        """
        if self.size == 0 and count * DENSE >= span:
            self._span, self._dense = span, ints(span)
        elif span > self._span:
            self._reserve(self._hashed + count)

    def get(self, key: int) -> int:
        """Return the value stored under `key`, or -1 if there is none."""
        if 0 <= key < self._span:
            return self._dense[key] - 1
        at = self._find(key)
        return self._pairs[2 * at + 1] if self._pairs[2 * at] else -1

    def put(self, key: int, value: int) -> None:
        """Store `value` under `key`, replacing any earlier value."""
        if 0 <= key < self._span:
            self.size += self._dense[key] == 0
            self._dense[key] = value + 1
        else:
            self._put_hashed(key, value)

    def _put_hashed(self, key: int, value: int) -> None:
        at = self._find(key)
        self._pairs[2 * at + 1] = value
        if self._pairs[2 * at] == 0:
            self._pairs[2 * at] = key + 1
            self.size += 1
            self._hashed += 1
            if 2 * self._hashed > self._mask:
                self._reserve(self._hashed)

    def discard(self, key: int) -> None:
        """Remove `key` if it is present."""
        if 0 <= key < self._span:
            self.size -= self._dense[key] != 0
            self._dense[key] = 0
            return
        hole = self._find(key)
        if self._pairs[2 * hole] == 0:
            return
        self.size -= 1
        self._hashed -= 1
        at = (hole + 1) & self._mask
        while self._pairs[2 * at]:  # move up whatever had probed past the hole
            bucket = self._bucket(self._pairs[2 * at] - 1)
            if (at - bucket) & self._mask >= (at - hole) & self._mask:
                self._pairs[2 * hole] = self._pairs[2 * at]
                self._pairs[2 * hole + 1] = self._pairs[2 * at + 1]
                hole = at
            at = (at + 1) & self._mask
        self._pairs[2 * hole] = 0

    def members(self) -> list[int]:
        """Return all the keys, in no particular order."""
        found = []
        for at in range(self._span):
            if self._dense[at]:
                found.append(at)
        for at in range(self._mask + 1):
            if self._pairs[2 * at]:
                found.append(self._pairs[2 * at] - 1)
        return found

    def slots(self) -> int:
        """Return how many slots `list_keys` must look at."""
        return self._span + self._mask + 1

    def list_keys(self, keys: IntList) -> None:
        """Fill `keys` with all the keys, in no particular order."""
        keys.reserve(self.size + 1)
        size = 0
        for at in range(self._span):
            keys.items[size] = at
            size += self._dense[at] != 0  # no branch to mispredict
        for at in range(self._mask + 1):
            keys.items[size] = self._pairs[2 * at] - 1
            size += self._pairs[2 * at] != 0
        keys.size = size

    def _bucket(self, key: int) -> int:
        return (((key * GOLDEN_RATIO) & ALL_ONES) >> 32) & self._mask

    def _find(self, key: int) -> int:
        at = self._bucket(key)
        while self._pairs[2 * at] and self._pairs[2 * at] != key + 1:
            at = (at + 1) & self._mask
        return at

    def _reserve(self, size: int) -> None:
        if 2 * size <= self._mask:
            return
        old = self._pairs
        while 2 * size > self._mask:
            self._mask = 2 * self._mask + 1
        self._pairs = ints(2 * (self._mask + 1))
        for index in range(len(old) >> 1):
            if old[2 * index]:
                at = self._find(old[2 * index] - 1)
                self._pairs[2 * at] = old[2 * index]
                self._pairs[2 * at + 1] = old[2 * index + 1]


class Heap:
    """A priority queue of integers, in which the item with the highest rank comes out first."""

    def __init__(self) -> None:
        self.size = 0
        self._ranks = reals(8)
        self._items = ints(8)

    def push(self, item: int, rank: float) -> None:
        """Add an item, with the rank that decides when it comes out."""
        if self.size == len(self._items):
            self._items = grown(self._items, 2 * self.size)
            self._ranks = grown(self._ranks, 2 * self.size)
        at = self.size
        self.size += 1
        while at and self._ranks[(at - 1) >> 1] < rank:
            self._move((at - 1) >> 1, at)
            at = (at - 1) >> 1
        self._ranks[at] = rank
        self._items[at] = item

    def pop(self) -> int:
        """Remove and return the item with the highest rank. The heap must not be empty."""
        top = self._items[0]
        self.size -= 1
        at = 0
        while 2 * at + 1 < self.size:
            child = 2 * at + 1
            if child + 1 < self.size and self._ranks[child + 1] > self._ranks[child]:
                child += 1
            if self._ranks[child] <= self._ranks[self.size]:
                break
            self._move(child, at)
            at = child
        self._move(self.size, at)
        return top

    def item(self, place: int) -> int:
        """Return the item at `place` (below `size`), for iterating in no particular order."""
        return self._items[place]

    def _move(self, source: int, target: int) -> None:
        self._ranks[target] = self._ranks[source]
        self._items[target] = self._items[source]
