"""Finds the collections that were changed without a call of their own methods.

`dict.update(field, ...)` and C extensions can do that. It is rare, so a field's collections are
compared with their records in turn, a little in each tick. Between ticks the sweep refers to lists
and dictionaries weakly, or it would seem that the game still held them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final
from weakref import ref

from replicast.schema.tracked.base import Tracked

BUDGET: Final = 1024  # items that one tick compares
COLLECTION_COST: Final = 32  # what a collection counts for, besides its items
SHORTEST_ROUND: Final = 10  # ticks

Step = tuple[int, "ref[Tracked] | None"]  # a cost, and the collection if it differs


class Sweep:
    """Compares one field's collections with their records, across all objects, a few per tick."""

    def __init__(self) -> None:
        self._steps: Iterator[Step] | None = None
        self._ticks = 0  # since this round began
        self._budget = 0  # negative after a large collection, which later ticks pay for

    def advance(self, values: list[Any]) -> list[Tracked]:
        """Do one tick's share, and return the collections that differ from their records."""
        self._ticks += 1
        self._budget = min(self._budget, 0) + BUDGET
        if self._budget <= 0 or (self._steps is None and self._ticks < SHORTEST_ROUND):
            return []
        if self._steps is None:
            self._steps, self._ticks = _compare_all(values), 0
        changed = []
        for cost, found in self._steps:
            if found is not None and (collection := found()) is not None:
                changed.append(collection)
            self._budget -= cost
            if self._budget <= 0:
                return changed
        self._steps = None
        return changed


def _compare_all(values: list[Any]) -> Iterator[Step]:
    for row in range(len(values)):
        yield from _compare(values[row])


def _compare(value: Any) -> Iterable[Step]:
    if not isinstance(value, Tracked):
        return [(1, None)]
    places = value.__places__() if value.__kind__.item.editable else ()
    return _steps(ref(value), value.__compare__(BUDGET), places)


def _steps(
    found: ref[Tracked], comparison: Iterable[tuple[int, bool]], places: Iterable[Any]
) -> Iterator[Step]:
    for count, differs in comparison:
        yield COLLECTION_COST + count, found if differs else None
        if differs:
            break
    for place in places:
        yield from _compare(_item_at(found(), place))


def _item_at(collection: Tracked | None, place: Any) -> Any:
    try:
        return None if collection is None else collection.__record__[place]
    except LookupError:  # it has been removed since the sweep reached its collection
        return None
