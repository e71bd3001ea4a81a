"""A queue in which no sender can keep the others waiting."""

from collections.abc import Hashable
from typing import Generic, TypeVar

_T = TypeVar("_T", bound=Hashable)


class FairQueue(Generic[_T]):
    """Holds distinct items by sender, and gives out one of each sender's in turn.

    It holds at most `most` items in all, and `most_each` of one sender.
    """

    def __init__(self, most: int, most_each: int) -> None:
        self._most = most
        self._most_each = most_each
        self._senders: dict[str, dict[_T, None]] = {}  # whose turn is next comes first
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def put(self, sender: str, item: _T) -> bool:
        """Returns False, and drops the item, if it is a copy or there is no space."""
        items = self._senders.get(sender, {})
        if self._size >= self._most or len(items) >= self._most_each or item in items:
            return False
        self._senders.setdefault(sender, items)[item] = None
        self._size += 1
        return True

    def take(self) -> _T:
        """The oldest item of the sender whose turn it is."""
        sender = next(iter(self._senders))
        items = self._senders.pop(sender)
        del items[item := next(iter(items))]
        if items:
            self._senders[sender] = items
        self._size -= 1
        return item
