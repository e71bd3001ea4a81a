"""A set that records the members removed and added."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from contextvars import ContextVar
from typing import Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader
from replicast.kernel.tables.entity import ReplicaBase
from replicast.schema.kinds.base import Resolve, as_id
from replicast.schema.tracked.base import STEP_BITS, Edit, TrackedKeys

EXCHANGE: Final = 1
CLEAR: Final = 2

SORTING: Final = ContextVar("SORTING", default=False)
"""Whether sets give their members in an order that is the same on every peer, as in a match."""


class TrackedSet(TrackedKeys, set[Any]):
    _known: set[Any]

    def __new__(cls, items: Iterable[Any] = (), /) -> Any:
        """Code that builds "another of the same type" gets a plain set."""
        return set(items)

    @classmethod
    def of(cls, kind: Any, items: Iterable[Any]) -> Self:
        self = set.__new__(cls)
        self._kind = kind
        set.update(self, items)
        self._known = set(self)
        return self

    def __iter__(self) -> Iterator[Any]:
        members = set.__iter__(self)
        return iter(sorted(members, key=self._rank)) if SORTING.get() else members

    def _rank(self, member: Any) -> tuple[int, Any]:
        if isinstance(member, ReplicaBase):
            return 0, member.__entity__.id
        if isinstance(member, int | str | bytes):
            return 0, member
        return 1, self._kind.item.pack(member)

    def _exchange(self, removed: AbstractSet[Any], added: AbstractSet[Any]) -> None:
        gone, new = removed & self._known, added - self._known
        if gone or new:
            self._record(gone, new)
        set.difference_update(self, removed)
        set.update(self, added)

    def _record(self, removed: AbstractSet[Any], added: AbstractSet[Any]) -> None:
        self._kind.require_room(len(self._known) - len(removed) + len(added))
        out = self._begin(EXCHANGE, added, removed)
        if out is not None:
            self._kind.write(out, removed)
            self._kind.write(out, added)
        self._known -= removed
        self._known |= added
        if self._census is not None:
            self._census.record(added, removed)

    def _new(self, items: Iterable[Any]) -> set[Any]:
        return {item for item in map(self._kind.check_key, items) if item not in self}

    def _present(self, items: Iterable[Any]) -> set[Any]:
        return {self._kind.as_held(item, self) for item in items if item in self}

    def add(self, item: Any) -> None:
        self.update([item])

    def discard(self, item: Any) -> None:
        self.difference_update([item])

    def remove(self, item: Any) -> None:
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        if SORTING.get():
            item = min(set.__iter__(self), key=self._rank)
        else:
            item = set.pop(self)  # which, unlike iterating, does not start over each time
            set.add(self, item)
        self._exchange({item}, set())
        return item

    def clear(self) -> None:
        if self or self._known or self._shadow():
            self._begin(CLEAR, (), self._known)
            self._become(set())

    def update(self, *others: Iterable[Any]) -> None:
        self._exchange(set(), self._new(item for other in others for item in other))

    def difference_update(self, *others: Iterable[Any]) -> None:
        self._exchange(self._present(item for other in others for item in other), set())

    def intersection_update(self, *others: Iterable[Any]) -> None:
        self._exchange(self - self.intersection(*others), set())

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        items = list(other)
        self._exchange(self._present(items), self._new(items))

    def __ior__(self, other: AbstractSet[Any]) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: AbstractSet[object]) -> Self:
        self.difference_update(other)
        return self

    def __iand__(self, other: AbstractSet[object]) -> Self:
        self.intersection_update(other)
        return self

    def __ixor__(self, other: AbstractSet[Any]) -> Self:  # type: ignore[misc]
        self.symmetric_difference_update(other)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return set, (list(self),)

    def __repr__(self) -> str:
        return repr(set(self))

    def _repeat(self, edit: Edit) -> None:
        if edit.removed is edit.target._known:
            self.clear()
        else:
            self._exchange(self._kind.link(edit.removed, as_id), self._kind.link(edit.added, as_id))

    def _replay(self, source: BitReader) -> None:
        if source.bits(STEP_BITS) == CLEAR:
            self.clear()
            return
        removed = set(self._kind.read_items(source)) & self._known
        self._exchange(removed, set(self._kind.read_items(source)) - self._known)

    def _become(self, other: set[Any]) -> None:
        set.clear(self)
        set.update(self, other)
        self._known, self._census = set(self), None

    def _relink(self, resolve: Resolve) -> None:
        if self._kind.has_references:
            gone = {item for item in self._known if self._kind.item.link(item, resolve) is None}
            self._exchange(gone, set())

    def _compare(self, most: int) -> Iterator[tuple[int, bool]]:
        if len(self) <= most or len(self) != len(self._known):
            yield len(self), self != self._known
            return
        members = list(self._known)
        while members:
            some = members[-most:]
            del members[-most:]
            yield len(some), not self.issuperset(self._known.intersection(some))

    def _catch_up(self) -> None:
        if self != self._known:
            removed, added = self._known - self, self - self._known
            set.difference_update(self, added)
            set.update(self, removed)
            self._exchange(removed, self._new(added))
