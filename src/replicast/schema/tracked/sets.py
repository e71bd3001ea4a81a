"""A set that logs the members that are removed and added."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
    """The `set` that a field holds. It checks each change, and logs it for replication."""

    __record__: set[Any]

    def __new__(cls, items: Iterable[Any] = (), /) -> Any:
        """Return a plain set to code that builds another of the same type."""
        return set(items)

    @classmethod
    def of(cls, kind: Any, items: Iterable[Any]) -> Self:
        """Return a tracked set of this kind, from members that are already checked."""
        self = set.__new__(cls)
        self.__kind__ = kind
        set.update(self, items)
        self.__record__ = set(self)
        return self

    def __iter__(self) -> Iterator[Any]:
        members = set.__iter__(self)
        return iter(sorted(members, key=self._rank)) if SORTING.get() else members

    def _rank(self, member: Any) -> tuple[int, Any]:
        if isinstance(member, ReplicaBase):
            return 0, member.__entity__.id
        if isinstance(member, int | str | bytes):  # which a union may mix
            return -isinstance(member, str) - 2 * isinstance(member, bytes), member
        return 1, self.__kind__.item.pack(member)

    def _remove_and_add(self, removed: AbstractSet[Any], added: AbstractSet[Any]) -> None:
        gone, new = removed & self.__record__, added - self.__record__
        if gone or new:
            self._log_edit(gone, new)
        set.difference_update(self, removed)
        set.update(self, added)

    def _log_edit(self, removed: AbstractSet[Any], added: AbstractSet[Any]) -> None:
        self.__kind__.check_length(len(self.__record__) - len(removed) + len(added))
        out = self._begin(EXCHANGE, added, removed)
        if out is not None:
            self.__kind__.write(out, removed)
            self.__kind__.write(out, added)
        self.__record__ -= removed
        self.__record__ |= added
        if self._hash_counts is not None:
            self._hash_counts.record(added, removed)

    def _new(self, items: Iterable[Any]) -> set[Any]:
        return {item for item in map(self.__kind__.check_key, items) if item not in self}

    def _present(self, items: Iterable[Any]) -> set[Any]:
        return {self.__kind__.as_held(item, self) for item in items if item in self}

    def add(self, item: Any) -> None:
        """Check a member and add it, logging the edit if it is new."""
        self.update([item])

    def discard(self, item: Any) -> None:
        """Remove a member if it is present, and log the edit."""
        self.difference_update([item])

    def remove(self, item: Any) -> None:
        """Remove a member and log the edit, or raise KeyError if it is not present."""
        if item not in self:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        """Remove and return some member. In a lockstep match, every peer gets the same one."""
        if not self:
            raise KeyError("pop from an empty set")
        if SORTING.get():
            item = min(set.__iter__(self), key=self._rank)
        else:
            item = set.pop(self)  # which, unlike iterating, does not start over each time
            set.add(self, item)
        self._remove_and_add({item}, set())
        return item

    def clear(self) -> None:
        """Remove every member, and log that as a single edit."""
        if self or self.__record__ or self.__shadow__():
            self._begin(CLEAR, (), self.__record__)
            self.__become__(set())

    def update(self, *others: Iterable[Any]) -> None:
        """Add the members of `others` as one edit. If any is refused, none is added."""
        self._remove_and_add(set(), self._new(item for other in others for item in other))

    def difference_update(self, *others: Iterable[Any]) -> None:
        """Remove the members of `others`, and log that as one edit."""
        self._remove_and_add(self._present(item for other in others for item in other), set())

    def intersection_update(self, *others: Iterable[Any]) -> None:
        """Keep only the members that are in all of `others`, and log that as one edit."""
        self._remove_and_add(self - self.intersection(*others), set())

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        """Remove the members of `other` that are present and add the rest, as one edit."""
        items = list(other)
        self._remove_and_add(self._present(items), self._new(items))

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

    def __repeat__(self, edit: Edit, resolve: Resolve = as_id) -> None:
        if edit.removed is edit.target.__record__:
            self.clear()
        else:
            self._remove_and_add(
                self.__kind__.link(edit.removed, resolve), self.__kind__.link(edit.added, resolve)
            )

    def __replay__(self, source: BitReader) -> None:
        if source.bits(STEP_BITS) == CLEAR:
            self.clear()
            return
        removed = set(self.__kind__.read_items(source)) & self.__record__
        self._remove_and_add(removed, set(self.__kind__.read_items(source)) - self.__record__)

    def __become__(self, other: set[Any]) -> None:
        set.clear(self)
        set.update(self, other)
        self.__record__, self._hash_counts = set(self), None

    def __relink__(self, resolve: Resolve) -> None:
        if self.__kind__.has_references:
            gone = {
                item for item in self.__record__ if self.__kind__.item.link(item, resolve) is None
            }
            self._remove_and_add(gone, set())

    def __inverse__(self, edit: Edit, copy: Callable[[Any], Any]) -> Any:
        return set(edit.added), set(edit.removed)

    def __undone__(self, inverses: list[Any]) -> set[Any]:
        members = self.__record__.copy()
        for added, removed in reversed(inverses):
            members -= added
            members |= removed
        return members

    def __compare__(self, most: int) -> Iterator[tuple[int, bool]]:
        if len(self) <= most or len(self) != len(self.__record__):
            yield len(self), self != self.__record__
            return
        members = list(self.__record__)
        while members:
            some = members[-most:]
            del members[-most:]
            yield len(some), not self.issuperset(self.__record__.intersection(some))

    def _reconcile_own(self) -> None:
        if self != self.__record__:
            removed, added = self.__record__ - self, self - self.__record__
            set.difference_update(self, added)
            set.update(self, removed)
            self._remove_and_add(removed, self._new(added))
