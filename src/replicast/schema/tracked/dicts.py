"""A dictionary that logs each key that is set or deleted. Insertion order is replicated too."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain, count, takewhile
from typing import Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.identity import is_copy
from replicast.schema.kinds.base import Resolve, as_id
from replicast.schema.tracked.base import (
    DESCEND,
    STEP_BITS,
    Edit,
    Tracked,
    TrackedKeys,
    adopt,
    recorded,
    replay_in,
)

PUT: Final = 1
DELETE: Final = 2
CLEAR: Final = 3
_RANKS: Final = count()


class TrackedDict(TrackedKeys, dict[Any, Any]):
    """The `dict` that a field holds. It checks each change, and logs it for replication."""

    __record__: dict[Any, Any]
    # Numbers that rise in the keys' order, so that undoing a deletion can put the key in its place.
    _ranks: dict[Any, int] | None = None

    def __new__(cls, /, *pairs: Any, **more: Any) -> Any:
        """Return a plain dict to code that builds another of the same type, as `fromkeys` does."""
        return dict(*pairs, **more)

    @classmethod
    def of(cls, kind: Any, pairs: Iterable[tuple[Any, Any]]) -> Self:
        """Return a tracked dictionary of this kind, from pairs that are already checked."""
        self = dict.__new__(cls)
        self.__kind__, self.__record__ = kind, {}
        self.__become__(dict(pairs))
        return self

    def _held_at(self, key: Any) -> dict[Any, Any]:
        return {key: self.__record__[key]} if key in self.__record__ else {}

    def _put(self, key: Any, item: Any) -> None:
        kind, record = self.__kind__, self.__record__
        kind.check_length(len(record) + (key not in record))
        out = self._begin(PUT, {key: item}, self._held_at(key))
        if out is not None:
            kind.key.write(out, key)
            kind.item.write(out, item)
        if self._hash_counts is not None and key not in record:
            self._hash_counts.record([key], ())
        if self._ranks is not None and key not in record:
            self._ranks[key] = next(_RANKS)
        adopt(record.get(key), None)
        self._hold(key, item)

    def _hold(self, key: Any, item: Any) -> None:
        adopt(item, self, key)
        dict.__setitem__(self, key, item)
        self.__record__[key] = item

    def _record_deletion(self, key: Any) -> None:
        if key not in self.__record__:
            return
        out = self._begin(DELETE, {}, self._held_at(key))
        if out is not None:
            self.__kind__.key.write(out, key)
        if self._hash_counts is not None:
            self._hash_counts.record((), [key])
        if self._ranks is not None:
            del self._ranks[key]
        adopt(self.__record__.pop(key), None)

    def _delete(self, key: Any) -> None:
        self._record_deletion(key)
        dict.pop(self, key, None)

    def __setitem__(self, key: Any, item: Any) -> None:
        if (
            key not in self
            or self[key] is not item
            or (item is None and self.__shadow__() is not None)
        ):
            key = self.__kind__.check_key(key)
            self._put(key, *self._checked([item]))
            self._keep_original(item, self[key])

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._delete(self.__kind__.as_held(key, self))

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Set several keys, as `dict.update` does. If any pair is refused, none is set."""
        given = dict(other, **more)
        self._apply({k: it for k, it in given.items() if k not in self or self[k] is not it}, {})

    def _apply(self, changes: dict[Any, Any], leaving: dict[Any, Any]) -> None:
        """Delete the pairs that are `leaving` and then set `changes`, or do neither and raise."""
        keys = [self.__kind__.check_key(key) for key in changes]
        new = dict(zip(keys, self._checked(changes.values(), leaving.values()), strict=True))
        old = {
            key: self.__record__[key]
            for key in new
            if key in self.__record__ and key not in leaving
        }
        self.__kind__.check_length(len(self.__record__) - len(leaving) - len(old) + len(new))
        puts = (Edit(self, {k: it}, {k: old[k]} if k in old else {}) for k, it in new.items())
        self.__precheck__(chain([Edit(self, {}, leaving)], puts))
        if not self.__kind__.key.hashes_apart:  # the new keys may have colliding hashes
            self.__precheck__([Edit(self, new, leaving | old)])
        for key in leaving:
            self._delete(key)
        for key, item in new.items():
            self._put(key, item)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        """Set a missing key to `default`, and return the stored value, which may be a copy."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, /, *default: Any) -> Any:
        """Remove a key and return its value, as `dict.pop` does, and log the deletion."""
        if key not in self and default:
            return default[0]
        item = self[key]
        del self[key]
        return item

    def popitem(self) -> tuple[Any, Any]:
        """Remove and return the pair that was inserted last, and log the deletion."""
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        self._record_deletion(next(reversed(self)))
        return dict.popitem(self)

    def clear(self) -> None:
        """Remove every key, and log that as a single edit."""
        if self or self.__record__ or self.__shadow__():
            self._begin(CLEAR, {}, self.__record__)
            self.__become__({})

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __children__(self) -> Iterable[tuple[Any, Tracked]]:
        pairs = self.__record__.items() if self.__kind__.item.editable else ()
        return ((key, item) for key, item in pairs if item is not None)

    def __recorded__(self, part: Any) -> Any:
        pairs = self.__record__ if part is self else part
        return (
            {k: recorded(it) for k, it in pairs.items()} if self.__kind__.item.editable else pairs
        )

    def __places__(self) -> Iterable[Any]:
        return list(self.__record__)

    def _swap_children(self, one: Tracked, other: Tracked) -> None:
        first, second = one.__key__, other.__key__
        if self.get(first) is one:  # else it has been replaced without a call of our methods
            self._hold(first, other)
            self._hold(second, one)

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        out = self._open_edit(DESCEND, edit)
        if out is not None:
            self.__kind__.key.write(out, child.__key__)
        return out

    def __shadow_of__(self, child: Tracked) -> Any:
        shadow = self.__shadow__()
        return None if shadow is None else shadow[self.__kind__.key.link(child.__key__, as_id)]

    def __repeat__(self, edit: Edit, resolve: Resolve = as_id) -> None:
        if edit.removed is edit.target.__record__:
            self.clear()
        elif edit.added:
            if pairs := self.__kind__.link(edit.added, resolve):  # unless its key is absent
                self._put(*pairs.popitem())
        else:
            for key in self.__kind__.link(edit.removed, resolve):
                self._delete(key)

    def __replay__(self, source: BitReader) -> None:
        step = source.bits(STEP_BITS)
        if step == CLEAR:
            self.clear()
            return
        key = self.__kind__.read_key(source)
        if step == DESCEND:
            replay_in(self.__record__.get(key), source)
        elif step == PUT:
            self._put(key, self.__kind__.item.read(source))
        else:
            self._delete(key)

    def __become__(self, other: dict[Any, Any]) -> None:
        for _, child in self.__children__():
            adopt(child, None)
        dict.clear(self)
        self.__record__, self._hash_counts, self._ranks = dict(other), None, None
        dict.update(self, self.__record__)
        for key, child in self.__children__():
            adopt(child, self, key)
        self._lend_nothing()

    def __relink__(self, resolve: Resolve) -> None:
        for key, item in list(self.__record__.items()):
            if self.__kind__.key.has_references and self.__kind__.key.link(key, resolve) is None:
                self._delete(key)
            elif isinstance(item, Tracked):
                item.__relink__(resolve)
            else:
                self._hold(key, self.__kind__.item.link(item, resolve))

    def __inverse__(self, edit: Edit, copy: Callable[[Any], Any]) -> Any:
        removed = {key: copy(self.__record__[key]) for key in edit.removed}
        if edit.added:
            return [key for key in edit.added if key not in removed], removed, {}
        if self._ranks is None:
            self._ranks = {key: next(_RANKS) for key in self.__record__}
        return [], removed, {key: self._ranks[key] for key in removed}

    def __undone__(self, inverses: list[Any]) -> dict[Any, Any]:
        pairs, former_ranks = self.__record__.copy(), {}
        for new_keys, removed, ranks in reversed(inverses):
            for key in new_keys:
                del pairs[key]
            pairs.update(removed)
            former_ranks.update(ranks)
        if not former_ranks:
            return pairs
        ranks = (self._ranks or {}) | former_ranks
        return {key: pairs[key] for key in sorted(pairs, key=ranks.__getitem__)}

    def __compare__(self, most: int) -> Iterable[tuple[int, bool]]:
        return [(len(self), not is_copy(self, self.__record__))]

    def _reconcile_own(self) -> None:
        """Log the changes that bypassed the methods.

        Keys keep their places up to the first one that has moved. The rest are deleted and set
        again.
        """
        if is_copy(self, self.__record__):
            return
        wanted, record, rest = dict(self), self.__record__, iter(self.__record__)
        dict.clear(self)
        dict.update(self, record)
        nested = self.__kind__.item.editable  # a collection must leave one key to come to another
        staying = set(
            takewhile(lambda k: k in rest and (not nested or wanted[k] is record[k]), wanted)
        )
        self._apply(
            {key: it for key, it in wanted.items() if key not in staying or it is not record[key]},
            {key: it for key, it in record.items() if key not in staying},
        )
