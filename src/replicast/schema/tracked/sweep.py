"""Finds the dictionaries and sets that were changed without a call of their own methods.

`dict.update(field, ...)` and C extensions can do that. It is rare, so a field's collections are
compared with their records in turn, a little in each tick.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Final

from replicast.schema.tracked.base import Tracked, TrackedKeys

BUDGET: Final = 1024  # items that one tick compares
COLLECTION_COST: Final = 32  # what a collection counts for, besides its items
SHORTEST_ROUND: Final = 10  # ticks

Step = tuple[int, Tracked | None]  # a cost, and the collection if it differs


class Sweep:
    """Compares one field's collections with their records, across all objects, a few per tick."""

    def __init__(self) -> None:
        self._steps: Iterator[Step] | None = None
        self._ticks = 0  # since this round began

    def advance(self, values: list[Any]) -> list[Tracked]:
        """Do one tick's share, and return the collections that differ from their records."""
        self._ticks += 1
        if self._steps is None:
            if self._ticks < SHORTEST_ROUND:
                return []
            self._steps, self._ticks = _compare_all(values), 0
        changed, budget = [], BUDGET
        for cost, collection in self._steps:
            if collection is not None:
                changed.append(collection)
            if (budget := budget - cost) <= 0:
                return changed
        self._steps = None
        return changed


def _compare_all(values: list[Any]) -> Iterator[Step]:
    for value in values:
        if isinstance(value, Tracked):
            yield from _compare(value)
        else:
            yield 1, None


def _compare(collection: Tracked) -> Iterator[Step]:
    if isinstance(collection, TrackedKeys):
        for count, differs in collection.__compare__(BUDGET):
            yield COLLECTION_COST + count, collection if differs else None
            if differs:
                break
    else:
        yield COLLECTION_COST, None
    if collection.__kind__.item.has_keys:
        yield from _compare_all(collection.__recorded_items__())
