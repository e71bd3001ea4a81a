"""Adds weight for keys that share a hash, which a set or dictionary must search one by one.

Python salts the hashes of strings, and hardly any ints share a hash. But a sender can choose any
number of tuples, vectors or records that do, and so make every lookup slow.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Final

# How many keys may share a hash at no cost. -1 and -2 do, and so do 16 cells of a 4D grid.
FREE_COLLISIONS: Final = 16
COLLISION_WEIGHT: Final = 1024  # of each key beyond those


class HashCounts:
    """Counts how many of one collection's keys have each hash."""

    def __init__(self, keys: Iterable[Any]) -> None:
        self._counts = _count(keys)

    def growth(self, added: Iterable[Any], removed: Iterable[Any]) -> int:
        """Return the weight that adding and removing these keys would add through collisions."""
        counts, changes = self._counts, _changes(added, removed).items()
        return sum(_weight(counts[at] + by) - _weight(counts[at]) for at, by in changes)

    def record(self, added: Iterable[Any], removed: Iterable[Any]) -> None:
        """Update the counts after these keys were added and removed."""
        for at, by in _changes(added, removed).items():
            self._counts[at] += by
            if not self._counts[at]:
                del self._counts[at]


def weigh_collisions(keys: Collection[Any]) -> int:
    """Return the extra weight that these keys have because too many of them share a hash."""
    if len(keys) <= FREE_COLLISIONS or len(counts := _count(keys)) > len(keys) - FREE_COLLISIONS:
        return 0
    return sum(map(_weight, counts.values()))


def _weight(count: int) -> int:
    return max(0, count - FREE_COLLISIONS) * COLLISION_WEIGHT


def _count(keys: Iterable[Any]) -> Counter[str]:
    """Count keys by hash. The hashes are made strings, so that this table itself is salted."""
    return Counter(map(hex, map(hash, keys)))


def _changes(added: Iterable[Any], removed: Iterable[Any]) -> dict[str, int]:
    changes: dict[str, int] = {}
    for keys, by in (added, 1), (removed, -1):
        for at in map(hex, map(hash, keys)):
            changes[at] = changes.get(at, 0) + by
    return changes
