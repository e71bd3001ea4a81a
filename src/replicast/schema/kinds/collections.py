"""Lists, sets and dictionaries, and the tuples and frozen sets of any length."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, Final

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter
from replicast.schema.kinds.base import COLLECTION_WEIGHT, MAX_ITEMS, Kind, NonFinite, Resolve
from replicast.schema.kinds.composites import Reference
from replicast.schema.tracked.dicts import TrackedDict
from replicast.schema.tracked.hash_collisions import weigh_crowds
from replicast.schema.tracked.lists import TrackedList
from replicast.schema.tracked.sets import TrackedSet

KEY_WEIGHT: Final = 3  # what a key or member weighs beyond a list's item


class CollectionKind(Kind):
    """A count, then the items. As it stands, this is `tuple[item, ...]`.

    An item that takes no bits (an enum of one member) is given one, so that a few bytes cannot
    make the receiver build millions.
    """

    name = "tuple"
    accepts: tuple[type, ...] = (tuple, list)
    varies = True
    breadth = COLLECTION_WEIGHT

    def __init__(self, label: str, most: int | None, item: Kind, *parts: Kind) -> None:
        super().__init__(label, item, *parts)
        self.item = item
        self.most = min(most or MAX_ITEMS, MAX_ITEMS)
        self._each = sum(part.breadth for part in (item, *parts))
        self._is_flat = not any(part.varies for part in (item, *parts))

    def describe(self) -> str:
        limit = "" if self.most == MAX_ITEMS else f"(max_length={self.most})"
        return f"{self.name}[{self._describe_item()}]{limit}"

    def _describe_item(self) -> str:
        return self.item.describe() + (", ..." if self.name == "tuple" else "")

    def make(self, items: Iterable[Any]) -> Any:
        """A value of this kind, from items that are already checked."""
        return tuple(items)

    def require_room(self, count: int) -> None:
        if count > self.most:
            raise ValueError(f"{self.label} holds at most {self.most:,} items, not {count:,}")

    def check(self, value: Any) -> Any:
        if not isinstance(value, self.accepts):
            raise self.wrong_type(f"a {self.name}", value)
        self.require_room(len(value))  # type: ignore[arg-type]
        return self.make(self._check_items(value))

    def _check_items(self, value: Any) -> list[Any]:
        return [self.item.check(item) for item in value]

    def write(self, out: BitWriter, value: Collection[Any]) -> None:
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
        return len(one) == len(other) and self._same_items(one, other)

    def _same_items(self, one: Any, other: Any) -> bool:
        if isinstance(self.item, CollectionKind):
            return all(map(self.item.same, one, other))
        return bool(one == other) if self.item.exact else super().same(one, other)

    def weigh(self, value: Any) -> int:
        return len(value) * self._each if self._is_flat else super().weigh(value)

    def read(self, source: BitReader) -> Any:
        return self.make(self.read_items(source))

    def read_items(self, source: BitReader) -> list[Any]:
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
        return self.make([self.item.link(item, resolve) for item in value])

    def references(self, value: Any) -> list[Any]:
        items = value if self.has_references else ()
        return [target for item in items for target in self.item.references(item)]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return [self.item.plain(item, identify) for item in value]

    def non_finite(self, value: Any) -> list[NonFinite]:
        items = value if self.finite else ()
        return [found for item in items for found in self.item.non_finite(item)]


class List(CollectionKind):
    name = "list"
    editable = has_lists = True

    def make(self, items: Iterable[Any]) -> Any:
        return TrackedList.of(self, items)


class Keyed(CollectionKind):
    """A collection whose edits find their place by equality: a set or a dictionary."""

    def __init__(self, label: str, most: int | None, key: Kind, *parts: Kind) -> None:
        """`parts` are the item's kind, then any other."""
        super().__init__(label, most, *parts)
        self.key = key
        self._each += KEY_WEIGHT

    def crowding(self, keys: Collection[Any]) -> int:
        return 0 if self.key.hashes_apart else weigh_crowds(keys)

    def write(self, out: BitWriter, value: Collection[Any]) -> None:
        super().write(out, value)
        out.weight += self.crowding(value)

    def weigh(self, value: Any) -> int:
        return super().weigh(value) + (self.crowding(value) if self._is_flat else 0)

    def read_items(self, source: BitReader) -> list[Any]:
        items = super().read_items(source)
        if not self.key.hashes_apart and source.allowance < NO_LIMIT // 2:
            source.spend(self.crowding(self._keys_of(items)))
        return items

    def _keys_of(self, items: list[Any]) -> list[Any]:
        return items

    def check_key(self, value: Any) -> Any:
        key = self.key.check(value)
        if not self.key.exact and self._is_elusive(key):
            reason = "it would not equal itself on arrival, as NaN and rounded numbers do not"
            raise ValueError(f"{self.label} cannot hold {key!r:.80} as a key or member: {reason}")
        return key

    def read_key(self, source: BitReader) -> Any:
        key = self.key.read(source)
        if not self.key.exact and self._is_elusive(key):
            raise self.malformed("has a key or member that does not equal itself")
        return key

    def _is_elusive(self, key: Any) -> bool:
        return bool(self.key.unpack(self.key.pack(key)) != key)

    def as_held(self, value: Any, keys: Iterable[Any]) -> Any:
        """The one of `keys` that `value` is known to equal: 1 for 1.0."""
        try:
            return self.key.check(value)
        except (TypeError, ValueError):
            return next(key for key in keys if key == value)


class FrozenSet(Keyed):
    """Written in sorted order, so that the bytes do not depend on the hash seed."""

    name = "frozenset"
    accepts = (AbstractSet,)

    def __init__(self, label: str, most: int | None, item: Kind) -> None:
        super().__init__(label, most, item, item)

    def _same_items(self, one: Any, other: Any) -> bool:
        return bool(one == other if self.item.exact else self.pack(one) == self.pack(other))

    def make(self, items: Iterable[Any]) -> Any:
        return frozenset(items)

    def _check_items(self, value: Any) -> list[Any]:
        return [self.check_key(item) for item in value]

    def _items(self, value: Any) -> Iterable[Any]:
        return sorted(value, key=self.item.pack) if len(value) > 1 else value

    def _read_item(self, source: BitReader) -> Any:
        return self.read_key(source)

    def link(self, value: Any, resolve: Resolve) -> Any:
        linked = [self.item.link(item, resolve) for item in value]
        return self.make(item for item in linked if not missing(self.item, item))

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        items = [self.item.plain(item, identify) for item in value]
        return sorted((item for item in items if not missing(self.item, item)), key=repr)


class Set(FrozenSet):
    name = "set"
    editable = has_keys = True

    def make(self, items: Iterable[Any]) -> Any:
        return TrackedSet.of(self, items)


class Dict(Keyed):
    name = "dict"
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
        return TrackedDict.of(self, items)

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
        pairs = [
            (self.key.link(key, resolve), self.item.link(item, resolve))
            for key, item in value.items()
        ]
        return self.make(pair for pair in pairs if not missing(self.key, pair[0]))

    def references(self, value: Any) -> list[Any]:
        keys = [key for key in value if key is not None] if self.key.has_references else []
        return keys + super().references(value.values())

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        pairs = [
            (self.key.plain(key, identify), self.item.plain(item, identify))
            for key, item in value.items()
        ]
        return [pair for pair in pairs if not missing(self.key, pair[0])]

    def non_finite(self, value: Any) -> list[NonFinite]:
        keys, pairs = value if self.key.finite else (), value.items() if self.item.finite else ()
        return [found for key in keys for found in self.key.non_finite(key)] + [
            found.within(self.key.pack(key))
            for key, item in pairs
            for found in self.item.non_finite(item)
        ]


def missing(kind: Kind, key: object) -> bool:
    """A member or key whose target is unseen or gone is left out, where a value reads None."""
    return key is None and isinstance(kind, Reference)
