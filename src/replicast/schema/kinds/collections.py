"""Lists, sets and dictionaries, and the tuples and frozen sets of any length."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, Final

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter
from replicast.schema.kinds.base import (
    BYTES_PER_NUMBER,
    COLLECTION_WEIGHT,
    MAX_BYTES,
    MAX_ITEMS,
    Kind,
    NonFinite,
    Resolve,
)
from replicast.schema.kinds.composites import Reference
from replicast.schema.tracked.dicts import TrackedDict
from replicast.schema.tracked.hash_collisions import weigh_collisions
from replicast.schema.tracked.lending import LendingDict, LendingList
from replicast.schema.tracked.lists import TrackedList
from replicast.schema.tracked.sets import TrackedSet

KEY_WEIGHT: Final = 3  # what a key or member weighs beyond a list's item


class CollectionKind(Kind):
    """The kind of `tuple[item, ...]`, and the base of other collections: a count, then items.

    An item that takes no bits, such as an enum of one member, is given one bit. Otherwise a few
    bytes could make the receiver build millions of items.
    """

    name = "tuple"
    value_type: type | None = tuple
    accepts: tuple[type, ...] = (tuple, list)
    varies = True
    item_weight = COLLECTION_WEIGHT

    def __init__(self, label: str, most: int | None, item: Kind, *parts: Kind) -> None:
        super().__init__(label, item, *parts)
        self.item = item
        self.most = min(most or MAX_ITEMS, MAX_ITEMS)
        self._each = sum(part.item_weight for part in (item, *parts))
        self._is_flat = not any(part.varies for part in (item, *parts))

    @property
    def most_bytes(self) -> int:
        """A size that follows from the length limit, if the items do not vary in size."""
        flat = BYTES_PER_NUMBER * (self.most * self._each + 1)
        return min(flat, MAX_BYTES) if self._is_flat else MAX_BYTES

    def describe(self) -> str:
        """Return the collection's type as text, with its item type and any length limit."""
        limit = "" if self.most == MAX_ITEMS else f"(max_length={self.most})"
        return f"{self.name}[{self._describe_item()}]{limit}"

    def _describe_item(self) -> str:
        return self.item.describe() + (", ..." if self.name == "tuple" else "")

    def make(self, items: Iterable[Any]) -> Any:
        """Build a collection of this kind from items that are already checked."""
        return tuple(items)

    def check_length(self, count: int) -> None:
        """Raise ValueError if `count` items are more than this collection may hold."""
        if count > self.most:
            raise ValueError(f"{self.label} holds at most {self.most:,} items, not {count:,}")

    def check(self, value: Any) -> Any:
        """Check the collection's type, length and items, and return a copy of it."""
        if not isinstance(value, self.accepts):
            raise self.wrong_type(f"a {self.name}", value)
        self.check_length(len(value))  # type: ignore[arg-type]
        return self.make(self._check_items(value))

    def _check_items(self, value: Any) -> list[Any]:
        return [self.item.check(item) for item in value]

    def write(self, out: BitWriter, value: Collection[Any]) -> None:
        """Append the count and the items, and add their weight to the stream's."""
        out.small(len(value), 1)
        out.weight += len(value) * self._each
        for item in self._items(value):
            before = out.size
            self._write_item(out, item)
            if out.size == before:
                out.flag(False)

    def _items(self, value: Any) -> Iterable[Any]:
        items: Iterable[Any] = value
        return items

    def _write_item(self, out: BitWriter, item: Any) -> None:
        self.item.write(out, item)

    def same(self, one: Any, other: Any) -> bool:
        """Return whether two collections would have the same encoding, comparing lengths first."""
        return len(one) == len(other) and self._same_items(one, other)

    def _same_items(self, one: Any, other: Any) -> bool:
        if isinstance(self.item, CollectionKind):
            return all(map(self.item.same, one, other))
        return bool(one == other) if self.item.exact else super().same(one, other)

    def weigh(self, value: Any) -> int:
        """Return the collection's weight, without encoding it if all items weigh the same."""
        return len(value) * self._each if self._is_flat else super().weigh(value)

    def read(self, source: BitReader) -> Any:
        """Read a count and that many items, and build the collection from them."""
        return self.make(self.read_items(source))

    def read_items(self, source: BitReader) -> list[Any]:
        """Read a count, charge its weight, and return that many items as a list."""
        items, count = [], source.below(self.most + 1, 1)
        source.spend(count * self._each)
        for _ in range(count):
            before = source.left
            items.append(self._read_item(source))
            if source.left == before:
                source.flag()
        return items

    def _read_item(self, source: BitReader) -> Any:
        return self.item.read(source)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return a copy of the collection with `resolve` applied to the references in its items."""
        return self.make([self.item.link(item, resolve) for item in value])

    def references(self, value: Any) -> list[Any]:
        """Return the objects or ids that the items refer to."""
        items = value if self.has_references else ()
        return [target for item in items for target in self.item.references(item)]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return a list of the items' comparable forms."""
        return [self.item.plain(item, identify) for item in value]

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the items, regardless of their positions."""
        items = value if self.finite else ()
        return [found for item in items for found in self.item.non_finite(item)]


class List(CollectionKind):
    """The kind of `list[item]`, whose edits are tracked."""

    name = "list"
    value_type = list
    editable = has_lists = True

    def make(self, items: Iterable[Any]) -> Any:
        """Build a list that logs its edits, from items that are already checked."""
        return (LendingList if self.item.has_lists else TrackedList).of(self, items)


class Keyed(CollectionKind):
    """The base kind of sets and dictionaries, whose edits find an item by its key."""

    def __init__(self, label: str, most: int | None, key: Kind, *parts: Kind) -> None:
        """`parts` are the item's kind, then any other."""
        super().__init__(label, most, *parts)
        self.key = key
        self._each += KEY_WEIGHT

    def crowding(self, keys: Collection[Any]) -> int:
        """Return the extra weight of these keys that is due to hash collisions among them."""
        return 0 if self.key.hashes_apart else weigh_collisions(keys)

    def write(self, out: BitWriter, value: Collection[Any]) -> None:
        """Append the collection, and add the weight of its hash collisions to the stream's."""
        super().write(out, value)
        out.weight += self.crowding(value)

    def weigh(self, value: Any) -> int:
        """Return the collection's weight, including that of its hash collisions."""
        return super().weigh(value) + (self.crowding(value) if self._is_flat else 0)

    def read_items(self, source: BitReader) -> list[Any]:
        """Read the items and, if a player sent them, charge for hash collisions among the keys."""
        items = super().read_items(source)
        if not self.key.hashes_apart and source.allowance < NO_LIMIT // 2:
            source.spend(self.crowding(self._keys_of(items)))
        return items

    def _keys_of(self, items: list[Any]) -> list[Any]:
        return items

    def check_key(self, value: Any) -> Any:
        """Check a key or member, and refuse one that would not equal itself after being sent."""
        key = self.key.check(value)
        if not self.key.exact and self._changes_in_transit(key):
            reason = "it would not equal itself on arrival, as NaN and rounded numbers do not"
            raise ValueError(f"{self.label} cannot hold {key!r:.80} as a key or member: {reason}")
        return key

    def read_key(self, source: BitReader) -> Any:
        """Read a key or member, and raise `Malformed` if sending it again would change it."""
        key = self.key.read(source)
        if not self.key.exact and self._changes_in_transit(key):
            raise self.malformed("has a key or member that does not equal itself")
        return key

    def _changes_in_transit(self, key: Any) -> bool:
        return bool(self.key.unpack(self.key.pack(key)) != key)

    def as_held(self, value: Any, keys: Iterable[Any]) -> Any:
        """Return the key in `keys` that `value` is known to equal, such as 1 for 1.0."""
        try:
            return self.key.check(value)
        except (TypeError, ValueError):
            return next(key for key in keys if key == value)


class FrozenSet(Keyed):
    """The kind of `frozenset[item]`.

    Members are written sorted, so the hash seed does not matter.
    """

    name = "frozenset"
    value_type: type | None = frozenset
    accepts = (AbstractSet,)

    def __init__(self, label: str, most: int | None, item: Kind) -> None:
        super().__init__(label, most, item, item)

    def _same_items(self, one: Any, other: Any) -> bool:
        return bool(one == other if self.item.exact else self.pack(one) == self.pack(other))

    def make(self, items: Iterable[Any]) -> Any:
        """Build a frozen set from members that are already checked."""
        return frozenset(items)

    def _check_items(self, value: Any) -> list[Any]:
        return [self.check_key(item) for item in value]

    def _items(self, value: Any) -> Iterable[Any]:
        return sorted(value, key=self.item.pack) if len(value) > 1 else value

    def _read_item(self, source: BitReader) -> Any:
        return self.read_key(source)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return a copy with references resolved, leaving out members whose object is absent."""
        linked = [self.item.link(item, resolve) for item in value]
        return self.make(item for item in linked if not missing(self.item, item))

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return a sorted list of the members' comparable forms, leaving out absent objects."""
        items = [self.item.plain(item, identify) for item in value]
        return sorted((item for item in items if not missing(self.item, item)), key=repr)


class Set(FrozenSet):
    """The kind of `set[item]`, whose edits are tracked."""

    name = "set"
    value_type = set
    editable = has_keys = True

    def make(self, items: Iterable[Any]) -> Any:
        """Build a set that logs its edits, from members that are already checked."""
        return TrackedSet.of(self, items)


class Dict(Keyed):
    """The kind of `dict[key, item]`, whose edits are tracked and whose order is kept."""

    name = "dict"
    value_type = dict
    accepts = (Mapping,)
    editable = has_keys = True

    def __init__(self, label: str, most: int | None, key: Kind, item: Kind) -> None:
        super().__init__(label, most, key, item, key)

    def _keys_of(self, items: list[Any]) -> list[Any]:
        return [key for key, _ in items]

    def _same_items(self, one: Any, other: Any) -> bool:
        return self.pack(one) == self.pack(other)  # since their order counts

    def _describe_item(self) -> str:
        return f"{self.key.describe()}, {self.item.describe()}"

    def make(self, items: Iterable[Any]) -> Any:
        """Build a dictionary that logs its edits, from pairs that are already checked."""
        return (LendingDict if self.item.has_lists else TrackedDict).of(self, items)

    def _check_items(self, value: Any) -> list[Any]:
        return [(self.check_key(key), self.item.check(item)) for key, item in value.items()]

    def _items(self, value: Mapping[Any, Any]) -> Iterable[Any]:
        return value.items()

    def _write_item(self, out: BitWriter, item: tuple[Any, Any]) -> None:
        self.key.write(out, item[0])
        self.item.write(out, item[1])

    def _read_item(self, source: BitReader) -> Any:
        return self.read_key(source), self.item.read(source)

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return a copy with its references resolved, leaving out keys whose object is absent."""
        pairs = [
            (self.key.link(key, resolve), self.item.link(item, resolve))
            for key, item in value.items()
        ]
        return self.make(pair for pair in pairs if not missing(self.key, pair[0]))

    def references(self, value: Any) -> list[Any]:
        """Return the objects or ids that the keys and the values refer to."""
        keys = [key for key in value if key is not None] if self.key.has_references else []
        return keys + super().references(value.values())

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return a list of comparable key-value pairs, leaving out keys whose object is absent."""
        pairs = [
            (self.key.plain(key, identify), self.item.plain(item, identify))
            for key, item in value.items()
        ]
        return [pair for pair in pairs if not missing(self.key, pair[0])]

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the keys, and those in the values with their keys."""
        keys, pairs = value if self.key.finite else (), value.items() if self.item.finite else ()
        return [found for key in keys for found in self.key.non_finite(key)] + [
            found.within(self.key.pack(key))
            for key, item in pairs
            for found in self.item.non_finite(item)
        ]


def missing(kind: Kind, key: object) -> bool:
    """Return whether a key or member refers to an unseen or despawned object, and is left out."""
    return key is None and isinstance(kind, Reference)
