"""Keys that share a hash, among which a set or dictionary can only search one by one.

Python salts the hashes of strings, and hardly any ints share one. But a sender can choose any
number of tuples, vectors or records that do, so a *crowd* of them is made heavy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Final

FREE_CROWD: Final = 16  # -1 and -2 share a hash, so this many cells of a grid in four dimensions do
CROWD_WEIGHT: Final = 1024  # of each key beyond those


class HashCounts:
    """How many of one collection's keys have each hash."""

    def __init__(self, keys: Iterable[Any]) -> None:
        self._counts = _count(keys)

    def growth(self, added: Iterable[Any], removed: Iterable[Any]) -> int:
        """What an edit would add to the weight of the crowds."""
        counts, changes = self._counts, _changes(added, removed).items()
        return sum(_weight(counts[at] + by) - _weight(counts[at]) for at, by in changes)

    def record(self, added: Iterable[Any], removed: Iterable[Any]) -> None:
        for at, by in _changes(added, removed).items():
            self._counts[at] += by
            if not self._counts[at]:
                del self._counts[at]


def weigh_crowds(keys: Collection[Any]) -> int:
    if len(keys) <= FREE_CROWD or len(counts := _count(keys)) > len(keys) - FREE_CROWD:
        return 0
    return sum(map(_weight, counts.values()))


def _weight(crowd: int) -> int:
    return max(0, crowd - FREE_CROWD) * CROWD_WEIGHT


def _count(keys: Iterable[Any]) -> Counter[str]:
    """By the hash as text, so that this table at least is salted."""
    return Counter(map(hex, map(hash, keys)))


def _changes(added: Iterable[Any], removed: Iterable[Any]) -> dict[str, int]:
    changes: dict[str, int] = {}
    for keys, by in (added, 1), (removed, -1):
        for at in map(hex, map(hash, keys)):
            changes[at] = changes.get(at, 0) + by
    return changes
