"""Logs edits of nested collections to their field's patch, and replays patches when received.

    patch   for each edit: 1:1, then for each collection on the way to it DESCEND and a key, then
            the edit itself; at the end 0:1

Every method checks its values, then asks its parent for the stream (which raises without
authority), and only then changes anything. A collection that no spawned object holds has no parent.
A collection has only one parent, so assigning one copies it, unless it is only being moved.

`heapq` and `dict.update(field, ...)` change a collection without calling its methods. So each keeps
a *record*, which is a copy of its contents as its own methods left them. Only the record is ever
sent, and `__reconcile__` turns any difference between the two into ordinary edits.

Games hold these collections, so they have no public members beyond the built-in type's. What their
parents and the rest of the library use has dunder names, like a replica's `__entity__`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, Final, NamedTuple, Protocol

from replicast.kernel.bits import BitReader, BitWriter
from replicast.schema.kinds.base import Kind, Resolve, as_id
from replicast.schema.tracked.hash_collisions import HashCounts

DESCEND: Final = 0
STEP_BITS: Final = 2
EDIT_WEIGHT: Final = 16  # of an edit in a patch, apart from the values in it


class Edit(NamedTuple):
    """Describes a pending edit: the items that are about to enter and leave the `target`."""

    target: Tracked
    added: Collection[Any]
    removed: Collection[Any]
    start: int = 0  # in a list

    @property
    def kind(self) -> Kind:
        """The kind of the collection that is being edited."""
        kind: Kind = self.target.__kind__
        return kind

    @property
    def growth(self) -> int:
        """The weight that this edit adds to its collection, which is negative if it shrinks."""
        return self.target.__growth__(self.added, self.removed)


class Parent(Protocol):
    """What a tracked collection needs from its holder, which is a field or another collection."""

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        """Write the path to `child` for an edit, and return the patch stream, or None if unsent."""

    def __precheck__(self, edits: Iterable[Edit]) -> None:
        """Raise if any of these edits, in turn, would be too heavy or add a NaN or infinity."""

    def __shadow_of__(self, child: Tracked) -> Any:
        """Return the shadow of `child`, or None if it has none. See `Tracked.__shadow__`."""


class Tracked:
    """The base of the collections that log their edits, so that only the edits are sent."""

    __kind__: Any
    __record__: Any
    __parent__: Parent | None = None
    __key__: Any = None  # its key in a dictionary, or where it was last seen in a list
    __child_count__ = 0
    # If it holds lists: the children that the game may have, by their ids. See `lending`.
    __lent__: dict[int, Tracked] | None = None
    __all_lent__ = False

    def _begin(
        self, step: int, added: Collection[Any], removed: Collection[Any]
    ) -> BitWriter | None:
        return self._open_edit(step, Edit(self, added, removed))

    def __growth__(self, added: Collection[Any], removed: Collection[Any]) -> int:
        """Return the weight that an edit would add to this collection."""
        kind: Kind = self.__kind__
        gain = kind.weigh(added) if added else 0
        return gain - kind.weigh(self.__recorded__(removed)) if removed else gain

    def __recorded__(self, part: Any) -> Any:
        """Return this collection, or some of its items, without any unreconciled changes."""
        return self.__record__ if part is self else part

    def __places__(self) -> Iterable[Any]:
        """Return the indices or keys that the record has now."""
        return range(len(self.__record__))

    def __inverse__(self, edit: Edit, copy: Callable[[Any], Any]) -> Any:
        """Return what `__undone__` needs to undo a pending edit. It keeps a `copy` of each item."""
        raise NotImplementedError

    def __undone__(self, inverses: list[Any]) -> Any:
        """Return a built-in, shallow copy of the record as it was before these, its last edits."""
        raise NotImplementedError

    def _open_edit(self, step: int, edit: Edit) -> BitWriter | None:
        out = None if self.__parent__ is None else self.__parent__.__descend__(self, edit)
        if out is not None:
            out.bits(step, STEP_BITS)
        return out

    def __precheck__(self, edits: Iterable[Edit]) -> None:
        """Raise if the field would refuse any of these edits, made in turn."""
        if self.__parent__ is not None:
            self.__parent__.__precheck__(edits)

    def __shadow__(self) -> Any:
        """Return this collection's shadow, or None if it has none.

        A shadow is a copy with ids in place of references. A field keeps one while it refers to
        objects that this node does not have, because those all read as None.
        """
        return None if self.__parent__ is None else self.__parent__.__shadow_of__(self)

    def __shadow_of__(self, child: Tracked) -> Any:
        """Return the part of this collection's shadow that corresponds to `child`, or None."""
        raise NotImplementedError

    def __place_of__(self, child: Tracked) -> Any:
        """Return the index or key that a child has in this collection."""
        return child.__key__

    def __repeat__(self, edit: Edit, resolve: Resolve = as_id) -> None:
        """Make an edit of a value in its shadow, or the reverse, with `resolve` for references."""
        raise NotImplementedError

    def _checked(self, items: Iterable[Any], leaving: Iterable[Any] = ()) -> list[Any]:
        """Check items and return them as they will be stored.

        A nested collection is copied, unless it is among those `leaving` or has no parent.
        """
        kind = self.__kind__.item
        if not kind.editable:
            return [kind.check(item) for item in items]
        moving, placed = {id(child) for child in leaving}, set()
        checked = []
        for item in items:
            ours = isinstance(item, Tracked) and item.__kind__ is kind.required
            if ours and id(item) not in placed and (item.__parent__ is None or id(item) in moving):
                item.__reconcile__()
                placed.add(id(item))
                checked.append(item)
            else:
                checked.append(kind.check(item))
        return checked

    def _keep_original(self, original: Any, copy: Any) -> None:
        """After `a[i] = a[j]`, move the original and leave the copy, so that a swap keeps both."""
        if isinstance(original, Tracked) and original.__parent__ is self and original is not copy:
            original.__reconcile__()
            self._swap_children(original, copy)

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        """Write the path to `child` for an edit, and return the patch stream, or None if unsent."""
        raise NotImplementedError

    def _swap_children(self, one: Tracked, other: Tracked) -> None:
        """Exchange the places of two equal children, which needs no entry in the patch."""
        raise NotImplementedError

    def __children__(self) -> Iterable[tuple[Any, Tracked]]:
        """Return the key and value of each collection that is directly inside this one."""
        return ()

    def __replay__(self, source: BitReader) -> None:
        """Read one edit from a patch, and apply it."""
        raise NotImplementedError

    def __become__(self, other: Any) -> None:
        """Replace the contents with those of another collection, without logging an edit."""
        raise NotImplementedError

    def _lend_nothing(self) -> None:
        """Note that all the children are new, so that the game has none of them."""
        if self.__kind__.item.has_lists:
            self.__lent__ = {}

    def __relink__(self, resolve: Resolve) -> None:
        """Resolve the references again, in place. Only the loss of a member or key is logged."""
        raise NotImplementedError

    def _reconcile_own(self) -> None:
        """Log the changes that bypassed this collection's methods, or undo them and raise."""
        raise NotImplementedError

    def __reconcile__(self, only_lists: bool = False) -> None:
        """Log the changes that bypassed the methods of this collection or of those inside it.

        With `only_lists`, it looks only at the lists that the game may have had in its hands.
        """
        if not only_lists or isinstance(self, list):
            self._reconcile_own()
        if self.__child_count__:
            for child in list(self.__suspects__(only_lists).values()):
                child.__reconcile__(only_lists)

    def __lend__(self, item: Any) -> None:
        """Note that the game has been given an item, which `heapq` may therefore change."""
        if self.__lent__ is not None and getattr(item, "__parent__", None) is self:
            self.__lent__[id(item)] = item

    def __suspects__(self, only_lists: bool) -> dict[int, Tracked]:
        """Return, by their ids, the children that `__reconcile__` has to look at."""
        if only_lists and not self.__all_lent__:
            return self.__lent__ or {}
        every = {id(child): child for _, child in self.__children__()}
        if self.__lent__ is not None:
            self.__lent__ = every
        return every

    def __compare__(self, most: int) -> Iterable[tuple[int, bool]]:
        """Compare the collection with its record, in steps of `most` items if it is slow.

        Each step yields its cost in items, and whether they differ. The collection may be edited
        between steps.
        """
        raise NotImplementedError


class TrackedKeys(Tracked):
    """The base of tracked sets and dictionaries, whose weight includes their hash collisions."""

    _hash_counts: HashCounts | None = None  # counted when an edit is first weighed

    def __growth__(self, added: Collection[Any], removed: Collection[Any]) -> int:
        kind, alone = self.__kind__, super().__growth__(added, removed)
        if kind.key.hashes_apart:
            return alone
        self._hash_counts = self._hash_counts or HashCounts(self.__record__)
        counted: int = kind.crowding(added) - kind.crowding(removed)
        return alone - counted + self._hash_counts.growth(added, removed)


def adopt(child: object, parent: Parent | None, key: object = None) -> None:
    """Set the parent and key of `child`, if it is a tracked collection. None detaches it."""
    if not isinstance(child, Tracked):
        return
    if isinstance(former := child.__parent__, Tracked):
        former.__child_count__ -= 1
        if former.__lent__:
            former.__lent__.pop(id(child), None)
    child.__parent__ = parent
    child.__key__ = key
    if isinstance(parent, Tracked):
        parent.__child_count__ += 1
        parent.__lend__(child)  # the game may have moved it here, and still hold it


def recorded(value: Any) -> Any:
    """Return a value without the changes that its collections have not yet reconciled."""
    return value.__recorded__(value) if isinstance(value, Tracked) else value


def untracked(value: Any) -> Any:
    """Return a deep copy of a value in which every tracked collection is a built-in one."""
    if not isinstance(value, Tracked):
        return value
    if isinstance(value, dict):
        return {key: untracked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untracked(item) for item in value]
    assert isinstance(value, set)
    return set(value)


def replay(root: object, source: BitReader) -> None:
    """Apply all the edits of a received patch to the collection `root`."""
    while source.flag():
        source.spend(EDIT_WEIGHT)
        replay_in(root, source)


def replay_in(child: object, source: BitReader) -> None:
    """Apply a patch's next edit to `child`, or raise ValueError if it is not a collection."""
    if not isinstance(child, Tracked):
        raise ValueError("an edit names a collection that is not there")
    child.__replay__(source)
