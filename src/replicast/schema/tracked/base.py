"""How an edit finds its way from a nested collection to its field, and back on the other side.

    patch   for each edit: 1:1, then for each collection on the way to it DESCEND and a key, then
            the edit itself; at the end 0:1

Every method checks its values, then asks its parent for the stream (which raises without
authority), and only then changes anything. A collection that no spawned object holds has no parent.
A collection has one place, so checking one makes a copy, unless it is only moving.

`heapq` and `dict.update(field, ...)` change a collection without calling its methods. So each keeps
a record, `_known`, of its contents as its own methods left them. Only the record is ever sent, and
`_catch_up` turns a difference between the two into ordinary edits.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Final, NamedTuple, Protocol

from replicast.kernel.bits import BitReader, BitWriter
from replicast.schema.kinds.base import Kind, Resolve
from replicast.schema.tracked.hash_collisions import HashCounts

DESCEND: Final = 0
STEP_BITS: Final = 2
EDIT_WEIGHT: Final = 16  # of an edit in a patch, apart from the values in it


class Edit(NamedTuple):
    """What is about to enter and to leave a collection."""

    target: Tracked
    added: Collection[Any]
    removed: Collection[Any]
    start: int = 0  # in a list

    @property
    def kind(self) -> Kind:
        kind: Kind = self.target._kind
        return kind

    @property
    def growth(self) -> int:
        return self.target._growth(self.added, self.removed)


class Parent(Protocol):
    def _descend(self, child: Tracked, edit: Edit) -> BitWriter | None:
        """The stream for an edit in `child`, with the way to it written; None if nobody listens."""

    def _foresee(self, edits: Iterable[Edit]) -> None:
        """Raise if any of these edits, made in turn, would be refused for its weight or numbers."""

    def _shadow_of(self, child: Tracked) -> Any:
        """The collection that has the ids of the absent objects in `child`, or None."""


class Tracked:
    _kind: Any
    _known: Any
    _parent: Parent | None = None
    _key: Any = None  # its key in a dictionary, or where it was last seen in a list

    def _begin(
        self, step: int, added: Collection[Any], removed: Collection[Any]
    ) -> BitWriter | None:
        return self._ascend(step, Edit(self, added, removed))

    def _growth(self, added: Collection[Any], removed: Collection[Any]) -> int:
        """What an edit would add to its weight."""
        kind: Kind = self._kind
        gain = kind.weigh(added) if added else 0
        return gain - kind.weigh(self._recorded(removed)) if removed else gain

    def _recorded(self, part: Any) -> Any:
        """Itself or some of its items, as the records have them."""
        return self._known if part is self else part

    def _recorded_items(self) -> list[Any]:
        """A copy of the items in its record; for a dictionary, of the values."""
        return list(self._known)

    def _ascend(self, step: int, edit: Edit) -> BitWriter | None:
        out = None if self._parent is None else self._parent._descend(self, edit)
        if out is not None:
            out.bits(step, STEP_BITS)
        return out

    def _foresee(self, edits: Iterable[Edit]) -> None:
        if self._parent is not None:
            self._parent._foresee(edits)

    def _shadow(self) -> Any:
        """Its counterpart with ids for references, if its field names objects that are absent."""
        return None if self._parent is None else self._parent._shadow_of(self)

    def _shadow_of(self, child: Tracked) -> Any:
        raise NotImplementedError

    def _repeat(self, edit: Edit) -> None:
        """Make the edit that is about to be made in the collection whose shadow this is."""
        raise NotImplementedError

    def _checked(self, items: Iterable[Any], leaving: Iterable[Any] = ()) -> list[Any]:
        """Items as they will be held. Those that are `leaving`, or have left, are not copied."""
        kind = self._kind.item
        if not kind.editable:
            return [kind.check(item) for item in items]
        moving, placed = {id(child) for child in leaving}, set()
        checked = []
        for item in items:
            ours = isinstance(item, Tracked) and item._kind is kind.required
            if ours and id(item) not in placed and (item._parent is None or id(item) in moving):
                item._catch_up_within()
                placed.add(id(item))
                checked.append(item)
            else:
                checked.append(kind.check(item))
        return checked

    def _prefer(self, original: Any, copy: Any) -> None:
        """After `a[i] = a[j]`, move the original and leave the copy, so that a swap keeps both."""
        if isinstance(original, Tracked) and original._parent is self and original is not copy:
            original._catch_up_within()
            self._trade(original, copy)

    def _descend(self, child: Tracked, edit: Edit) -> BitWriter | None:
        raise NotImplementedError

    def _trade(self, one: Tracked, other: Tracked) -> None:
        """Exchange the places of two equal children, which needs no record."""
        raise NotImplementedError

    def _children(self) -> Iterable[tuple[Any, Tracked]]:
        """The collections directly inside it, with their keys."""
        return ()

    def _replay(self, source: BitReader) -> None:
        """Read one edit and make it."""
        raise NotImplementedError

    def _become(self, other: Any) -> None:
        """Take over another collection's contents, without a record."""
        raise NotImplementedError

    def _relink(self, resolve: Resolve) -> None:
        """Replace references in place. Only the loss of a member or key is recorded."""
        raise NotImplementedError

    def _catch_up(self) -> None:
        """Record the changes that were made behind its back, or undo them and raise."""
        raise NotImplementedError

    def _catch_up_within(self, only_lists: bool = False) -> None:
        """Also in the collections inside it, or in those of them that are or hold lists."""
        self._catch_up()
        for _, child in self._children() if self._kind.item.has_lists or not only_lists else ():
            child._catch_up_within(only_lists)


class TrackedKeys(Tracked):
    """A set or dictionary, in which a key's weight depends on the others."""

    _census: HashCounts | None = None  # taken when an edit is first weighed

    def _growth(self, added: Collection[Any], removed: Collection[Any]) -> int:
        kind, alone = self._kind, super()._growth(added, removed)
        if kind.key.hashes_apart:
            return alone
        self._census = self._census or HashCounts(self._known)
        counted: int = kind.crowding(added) - kind.crowding(removed)
        return alone - counted + self._census.growth(added, removed)

    def _compare(self, most: int) -> Iterator[tuple[int, bool]]:
        """Compare it with its record, `most` items at a time. It may be edited between steps.

        Each step gives the number of items, and whether they differ.
        """
        raise NotImplementedError


def adopt(child: object, parent: Parent | None, key: object = None) -> None:
    if isinstance(child, Tracked):
        child._parent = parent
        child._key = key


def recorded(value: Any) -> Any:
    """Return a value without the changes that its collections have yet to catch up on."""
    return value._recorded(value) if isinstance(value, Tracked) else value


def untracked(value: Any) -> Any:
    """A copy made of the built-in collections."""
    if not isinstance(value, Tracked):
        return value
    if isinstance(value, dict):
        return {key: untracked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [untracked(item) for item in value]
    assert isinstance(value, set)
    return set(value)


def replay(root: object, source: BitReader) -> None:
    while source.flag():
        source.spend(EDIT_WEIGHT)
        replay_in(root, source)


def replay_in(child: object, source: BitReader) -> None:
    if not isinstance(child, Tracked):
        raise ValueError("an edit names a collection that is not there")
    child._replay(source)
