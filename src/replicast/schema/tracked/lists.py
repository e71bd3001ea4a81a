"""A list whose every change is a splice: a start, a count removed, and the items put there."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader, BitWriter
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


class TrackedList(Tracked, list[Any]):
    _known: list[Any]

    def __new__(cls, items: Iterable[Any] = (), /) -> Any:
        """Code that builds "another of the same type" gets a plain list."""
        return list(items)

    @classmethod
    def of(cls, kind: Any, items: Iterable[Any]) -> Self:
        self = list.__new__(cls)
        self._kind, self._known = kind, []
        self._become(items)
        return self

    def _splice(self, start: int, stop: int, items: list[Any]) -> None:
        if start == stop and not items:
            return
        if len(self) != len(self._known):
            self._catch_up()
        self._kind.require_room(len(self) - (stop - start) + len(items))
        appending, edit = start == len(self), Edit(self, items, self._known[start:stop], start)
        out = self._ascend(APPEND if appending else SPLICE, edit)
        if out is not None:
            if not appending:
                out.small(start, 3)
                out.small(stop - start, 0)
            self._kind.write(out, items)
        self._hold(start, stop, items)

    def _hold(self, start: int, stop: int, items: list[Any]) -> None:
        if self._kind.item.editable:
            for child in self._known[start:stop]:
                adopt(child, None)
            for at, child in enumerate(items, start):
                adopt(child, self, at)
        list.__setitem__(self, slice(start, stop), items)
        self._known[start:stop] = items

    def _replace(self, start: int, stop: int, items: list[Any]) -> None:
        """Check `items` and put them from `start` to `stop`, recording only what differs."""
        first, end = 0, len(items)
        while start < stop and first < end and self[start] is items[first]:
            start, first = start + 1, first + 1
        while start < stop and first < end and self[stop - 1] is items[end - 1]:
            stop, end = stop - 1, end - 1
        old, new = self[start:stop], items[first:end]
        common = min(len(old), len(new))
        differing = [at for at in range(common) if old[at] is not new[at]]
        if self._kind.item.editable or len(differing) * SPARSE >= common:
            self._splice(start, stop, self._checked(new, old))
            return
        singles = self._checked(new[at] for at in differing)
        tail = self._checked(new[common:])
        swaps = (Edit(self, [it], [old[at]]) for at, it in zip(differing, singles, strict=True))
        self._foresee(chain([Edit(self, tail, old[common:])], swaps))
        self._splice(start + common, stop, tail)
        for at, item in zip(differing, singles, strict=True):
            self._splice(start + at, start + at + 1, [item])

    def _position(self, index: SupportsIndex) -> int:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError("list index out of range")
        return position % len(self)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            at = self._position(index)
            if self[at] is not value or (value is None and self._shadow() is not None):
                self._splice(at, at + 1, self._checked([value]))
                self._prefer(value, self[at])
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
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        checked = self._checked(items)
        self._splice(len(self), len(self), checked)

    def insert(self, index: SupportsIndex, item: Any) -> None:
        at = slice(operator.index(index), None).indices(len(self))[0]
        self._splice(at, at, self._checked([item]))

    def pop(self, index: SupportsIndex = -1) -> Any:
        item = self[at := self._position(index)]
        self._splice(at, at + 1, [])
        return item

    def remove(self, item: Any) -> None:
        self.pop(self.index(item))

    def clear(self) -> None:
        self._splice(0, len(self), [])

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        if self._shadow() is None:
            self[:] = sorted(self, key=key, reverse=reverse)
        else:
            keys = list(self if key is None else map(key, self))
            self._reorder(sorted(range(len(self)), key=keys.__getitem__, reverse=reverse))

    def reverse(self) -> None:
        if self._shadow() is None:
            self[:] = self[::-1]
        else:
            self._reorder(range(len(self))[::-1])

    def _reorder(self, order: Sequence[int]) -> None:
        """Move the shadow's items too, since absent objects all read as None here."""
        self._catch_up()
        items, shadow = [self[at] for at in order], self._shadow()
        if shadow is None:
            self[:] = items
        else:
            shadow._splice(0, len(shadow), [shadow[at] for at in order])
            self._hold(0, len(self), items)

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def __imul__(self, times: SupportsIndex) -> Self:
        self._kind.require_room(len(self) * operator.index(times))
        self[:] = list(self) * times
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)

    def _index_of(self, child: Tracked) -> int:
        """Where it is in the record. Children are renumbered only once one is not where it was."""
        if child._key >= len(self._known) or self._known[child._key] is not child:
            for at, each in self._children():
                each._key = at
        index: int = child._key
        return index

    def _children(self) -> Iterable[tuple[int, Tracked]]:
        items = self._known if self._kind.item.editable else ()
        return ((at, item) for at, item in enumerate(items) if item is not None)

    def _recorded(self, part: Any) -> Any:
        items = self._known if part is self else part
        return list(map(recorded, items)) if self._kind.item.editable else items

    def _trade(self, one: Tracked, other: Tracked) -> None:
        first, second = self._index_of(one), self._index_of(other)
        if first < len(self) and self[first] is one:  # else heapq has moved it
            self._hold(first, first + 1, [other])
            self._hold(second, second + 1, [one])
            adopt(other, self, first)

    def _descend(self, child: Tracked, edit: Edit) -> BitWriter | None:
        out = self._ascend(DESCEND, edit)
        if out is not None:
            out.small(self._index_of(child), 3)
        return out

    def _shadow_of(self, child: Tracked) -> Any:
        shadow = self._shadow()
        return None if shadow is None else shadow[self._index_of(child)]

    def _repeat(self, edit: Edit) -> None:
        items = [self._kind.item.link(item, as_id) for item in edit.added]
        self._splice(edit.start, edit.start + len(edit.removed), items)

    def _replay(self, source: BitReader) -> None:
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
        self._splice(start, stop, self._kind.read_items(source))

    def _become(self, other: Iterable[Any]) -> None:
        self._hold(0, max(len(self), len(self._known)), list(other))

    def _relink(self, resolve: Resolve) -> None:
        for at, item in enumerate(self):
            if isinstance(item, Tracked):
                item._relink(resolve)
            elif (linked := self._kind.item.link(item, resolve)) is not item:
                self._hold(at, at + 1, [linked])

    def _catch_up(self) -> None:
        if self._kind.item.exact:
            unchanged = self == self._known
        else:  # equal items may still differ: 0.0 and -0.0, or a field that is not compared
            unchanged = len(self) == len(self._known) and all(map(operator.is_, self, self._known))
        if not unchanged:
            items = list(self)
            list.__setitem__(self, slice(None), self._known)
            self[:] = items
