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


def has_other_holder(container: Any, key: Any) -> bool:
    """Return whether anything but the container refers to `container[key]`."""
    return _count(container, key) > _HELD_ONCE


def is_held_by_game(container: Any, key: Any, only_lists: bool, ours: int = 0) -> bool:
    """Return whether the game holds a reference to `container[key]` or a collection inside it.

    The inner collections that it has let go of cease to be lent. `ours` is the number of references
    that the library has besides the container's. The collection must have been reconciled first.
    """
    if not isinstance(container[key], Tracked):
        return False
    ours += container[key].__child_count__  # each child refers to its parent
    held: bool = _count(container, key) > _HELD_ONCE + ours
    collection = container[key]
    if only_lists and collection.__lent__ is None:
        return held
    inner = collection.__suspects__(only_lists)
    # A collection holds each child twice: in itself, and in its record.
    kept = {at: inner[at] for at in inner if is_held_by_game(inner, at, only_lists, 2)}
    if collection.__lent__ is not None:
        collection.__lent__ = kept
        collection.__all_lent__ &= held  # an iterator or a view may yet give out any child
    return held or bool(kept)
