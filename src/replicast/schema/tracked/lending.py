"""Collections of lists, which note the items that the game has taken out of them.

`heapq` can only change a list that the game has had in its hands. So those alone are compared with
their records in a tick, and editing one list among many costs no pass over the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.schema.tracked.dicts import TrackedDict
from replicast.schema.tracked.lists import TrackedList

_list_item = list.__getitem__
_dict_item = dict.__getitem__


def _lending_all(method: Callable[..., Any]) -> Any:
    """Wrap a built-in method whose result gives access to every item."""

    def lend(self: LendingList | LendingDict, /, *arguments: Any) -> Any:
        self.__all_lent__ = True
        return method(self, *arguments)

    return lend


class LendingList(TrackedList):
    """A tracked list whose items are lists, or hold some."""

    def __getitem__(self, index: Any) -> Any:
        found = _list_item(self, index)
        if type(index) is slice:
            for item in found:
                self.__lend__(item)
        else:
            self.__lend__(found)
        return found

    __iter__ = _lending_all(list.__iter__)
    __reversed__ = _lending_all(list.__reversed__)
    __add__ = _lending_all(list.__add__)
    __radd__ = _lending_all(lambda self, other: NotImplemented)  # the other list then does it
    __mul__ = __rmul__ = _lending_all(list.__mul__)
    copy = _lending_all(list.copy)


class LendingDict(TrackedDict):
    """A tracked dictionary whose values are lists, or hold some."""

    def __getitem__(self, key: Any) -> Any:
        self.__lend__(item := _dict_item(self, key))
        return item

    def get(self, key: Any, default: Any = None, /) -> Any:
        """Return a key's value, or `default` if the key is missing."""
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Any:
        """Iterate as usual. Overriding this makes `dict()`, `copy` and `**` use `__getitem__`."""
        return dict.__iter__(self)

    values = _lending_all(dict.values)
    items = _lending_all(dict.items)
