"""A list that logs every change as a splice: a start, a count removed, and the items inserted."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.identity import is_copy
from replicast.schema.kinds.base import Resolve, as_id
from replicast.schema.tracked.base import (
    DESCEND,
    STEP_BITS,
    Edit,
    Tracked,
    adopt,
    recorded,
    replay_in,
)

SPLICE: Final = 1
APPEND: Final = 2
SPARSE: Final = 4  # where fewer than one item in this many differs, each is a splice of its own
ITEMS_PER_COST: Final = 16  # a list is compared about so many times as fast as a dictionary


class TrackedList(Tracked, list[Any]):
    """The `list` that a field holds. It checks each change, and logs it for replication."""

    __record__: list[Any]

    def __new__(cls, items: Iterable[Any] = (), /) -> Any:
        """Return a plain list to code that builds another of the same type."""
        return list(items)

    @classmethod
    def of(cls, kind: Any, items: Iterable[Any]) -> Self:
        """Return a tracked list of this kind, from items that are already checked."""
        self = list.__new__(cls)
        self.__kind__, self.__record__ = kind, []
        self.__become__(items)
        return self

    def __splice__(self, start: int, stop: int, items: list[Any]) -> None:
        """Log and make one edit, which replaces the range from `start` to `stop` with `items`."""
        if start == stop and not items:
            return
        if len(self) != len(self.__record__):
            self._reconcile_own()
        self.__kind__.check_length(len(self) - (stop - start) + len(items))
        appending, edit = start == len(self), Edit(self, items, self.__record__[start:stop], start)
        out = self._open_edit(APPEND if appending else SPLICE, edit)
        if out is not None:
            if not appending:
                out.small(start, 3)
                out.small(stop - start, 0)
            self.__kind__.write(out, items)
        self._hold(start, stop, items)

    def _hold(self, start: int, stop: int, items: list[Any]) -> None:
        if self.__kind__.item.editable:
            for child in self.__record__[start:stop]:
                adopt(child, None)
            for at, child in enumerate(items, start):
                adopt(child, self, at)
        list.__setitem__(self, slice(start, stop), items)
        self.__record__[start:stop] = items

    def _replace(self, start: int, stop: int, items: list[Any]) -> None:
        """Check `items` and put them from `start` to `stop`, logging only what differs."""
        first, end = 0, len(items)
        while start < stop and first < end and self[start] is items[first]:
            start, first = start + 1, first + 1
        while start < stop and first < end and self[stop - 1] is items[end - 1]:
            stop, end = stop - 1, end - 1
        old, new = self[start:stop], items[first:end]
        common = min(len(old), len(new))
        differing = [at for at in range(common) if old[at] is not new[at]]
        if self.__kind__.item.editable or len(differing) * SPARSE >= common:
            self.__splice__(start, stop, self._checked(new, old))
            return
        singles = self._checked(new[at] for at in differing)
        tail = self._checked(new[common:])
        swaps = (Edit(self, [it], [old[at]]) for at, it in zip(differing, singles, strict=True))
        self.__precheck__(chain([Edit(self, tail, old[common:])], swaps))
        self.__splice__(start + common, stop, tail)
        for at, item in zip(differing, singles, strict=True):
            self.__splice__(start + at, start + at + 1, [item])

    def _position(self, index: SupportsIndex) -> int:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError("list index out of range")
        return position % len(self)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            at = self._position(index)
            if self[at] is not value or (value is None and self.__shadow__() is not None):
                self.__splice__(at, at + 1, self._checked([value]))
                self._keep_original(value, self[at])
        elif index.step in (None, 1):
            items = list(value)
            start, stop, _ = index.indices(len(self))
            self._replace(start, max(start, stop), items)
        else:
            items = list(self)
            items[index] = value
            self._replace(0, len(self), items)

    def __delitem__(self, index: Any) -> None:
        if not isinstance(index, slice):
            self.pop(index)
        elif index.step in (None, 1):
            self[index] = ()
        else:
            items = list(self)
            del items[index]
            self._replace(0, len(self), items)

    def append(self, item: Any) -> None:
        """Check an item, add it to the end, and log the edit."""
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        """Add items to the end as one edit. If any item is refused, none is added."""
        checked = self._checked(items)
        self.__splice__(len(self), len(self), checked)

    def insert(self, index: SupportsIndex, item: Any) -> None:
        """Check an item, insert it before `index`, and log the edit."""
        at = slice(operator.index(index), None).indices(len(self))[0]
        self.__splice__(at, at, self._checked([item]))

    def pop(self, index: SupportsIndex = -1) -> Any:
        """Remove and return the item at `index`, and log the edit."""
        item = self[at := self._position(index)]
        self.__splice__(at, at + 1, [])
        return item

    def remove(self, item: Any) -> None:
        """Remove the first item that equals `item`, and log the edit."""
        self.pop(self.index(item))

    def clear(self) -> None:
        """Remove every item, and log that as a single edit."""
        self.__splice__(0, len(self), [])

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        """Sort the list in place, as `list.sort` does, and log the part that changed."""
        if self.__shadow__() is None:
            self[:] = sorted(self, key=key, reverse=reverse)
        else:
            keys = list(self if key is None else map(key, self))
            self._reorder(sorted(range(len(self)), key=keys.__getitem__, reverse=reverse))

    def reverse(self) -> None:
        """Reverse the list in place, and log the part that changed."""
        if self.__shadow__() is None:
            self[:] = self[::-1]
        else:
            self._reorder(range(len(self))[::-1])

    def _reorder(self, order: Sequence[int]) -> None:
        """Reorder the items and the shadow's too, because absent objects all read as None here."""
        self._reconcile_own()
        items, shadow = [self[at] for at in order], self.__shadow__()
        if shadow is None:
            self[:] = items
        else:
            shadow.__splice__(0, len(shadow), [shadow[at] for at in order])
            self._hold(0, len(self), items)

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def __imul__(self, times: SupportsIndex) -> Self:
        self.__kind__.check_length(len(self) * operator.index(times))
        self[:] = list(self) * times
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)

    def _index_of(self, child: Tracked) -> int:
        """Return a child's index in the record, renumbering the children only if it has moved."""
        if child.__key__ >= len(self.__record__) or self.__record__[child.__key__] is not child:
            for at, each in self.__children__():
                each.__key__ = at
        index: int = child.__key__
        return index

    def __children__(self) -> Iterable[tuple[int, Tracked]]:
        items = self.__record__ if self.__kind__.item.editable else ()
        return ((at, item) for at, item in enumerate(items) if item is not None)

    def __recorded__(self, part: Any) -> Any:
        items = self.__record__ if part is self else part
        return list(map(recorded, items)) if self.__kind__.item.editable else items

    def _swap_children(self, one: Tracked, other: Tracked) -> None:
        first, second = self._index_of(one), self._index_of(other)
        if first < len(self) and self[first] is one:  # else heapq has moved it
            self._hold(first, first + 1, [other])
            self._hold(second, second + 1, [one])
            adopt(other, self, first)

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        out = self._open_edit(DESCEND, edit)
        if out is not None:
            out.small(self._index_of(child), 3)
        return out

    def __shadow_of__(self, child: Tracked) -> Any:
        shadow = self.__shadow__()
        return None if shadow is None else shadow[self._index_of(child)]

    __place_of__ = _index_of

    def __repeat__(self, edit: Edit, resolve: Resolve = as_id) -> None:
        items = [self.__kind__.item.link(item, resolve) for item in edit.added]
        self.__splice__(edit.start, edit.start + len(edit.removed), items)

    def __replay__(self, source: BitReader) -> None:
        step = source.bits(STEP_BITS)
        if step == DESCEND:
            child = self[at := source.below(len(self), 3)]
            adopt(child, self, at)  # so that the others need not be renumbered to find it
            replay_in(child, source)
            return
        start = stop = len(self)
        if step != APPEND:
            start = source.below(len(self) + 1, 3)
            stop = start + source.below(len(self) - start + 1, 0)
        self.__splice__(start, stop, self.__kind__.read_items(source))

    def __become__(self, other: Iterable[Any]) -> None:
        self._hold(0, max(len(self), len(self.__record__)), list(other))
        self._lend_nothing()

    def __relink__(self, resolve: Resolve) -> None:
        for at, item in enumerate(self):
            if isinstance(item, Tracked):
                item.__relink__(resolve)
            elif (linked := self.__kind__.item.link(item, resolve)) is not item:
                self._hold(at, at + 1, [linked])

    def __inverse__(self, edit: Edit, copy: Callable[[Any], Any]) -> Any:
        return slice(edit.start, edit.start + len(edit.added)), list(map(copy, edit.removed))

    def __undone__(self, inverses: list[Any]) -> list[Any]:
        items = self.__record__.copy()
        for added, removed in reversed(inverses):
            items[added] = removed
        return items

    def __compare__(self, most: int) -> Iterable[tuple[int, bool]]:
        return [(len(self) // ITEMS_PER_COST, not is_copy(self, self.__record__))]

    def _reconcile_own(self) -> None:
        if is_copy(self, self.__record__):
            return
        item = self.__kind__.item
        if item.exact and not item.has_references and self == self.__record__:
            list.__setitem__(self, slice(None), self.__record__)  # so that it is a copy again
        else:
            items = list(self)
            list.__setitem__(self, slice(None), self.__record__)
            self[:] = items
