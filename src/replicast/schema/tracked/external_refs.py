"""Detects whether the game still holds a reference to a field's list.

`heapq` changes a list without calling its methods, so a list that the game has read must be
compared with its record. Comparing every list for ever would make idle objects cost time, and
comparing once would miss `self.queue = ship.queue`. So a list is compared for as long as its
reference count shows a holder other than ourselves.
"""

from __future__ import annotations

import sys
from typing import Any, Final

from replicast.schema.tracked.base import Tracked


def _count(container: Any, key: Any) -> int:
    return sys.getrefcount(container[key])


_HELD_ONCE: Final = _count([object()], 0)  # measured, since it differs between Python versions


def is_held_by_game(container: Any, key: Any, only_lists: bool) -> bool:
    """Return whether the game holds a reference to `container[key]` or a collection inside it.

    The collection must have been reconciled first.
    """
    if not isinstance(container[key], Tracked):
        return False
    inner_keys = [inner for inner, _ in container[key].__children__()]
    ours = len(inner_keys)  # each child refers to its parent,
    ours += isinstance(container, Tracked)  # and a collection holds its items again in its record
    if _count(container, key) > _HELD_ONCE + ours:
        return True
    collection = container[key]
    deeper = collection.__kind__.item.has_lists or not only_lists
    return deeper and any(is_held_by_game(collection, inner, only_lists) for inner in inner_keys)
