"""A dictionary that records each key set or deleted. Order of insertion is replicated too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from operator import is_
from typing import Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader, BitWriter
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


class TrackedDict(TrackedKeys, dict[Any, Any]):
    _known: dict[Any, Any]

    def __new__(cls, /, *pairs: Any, **more: Any) -> Any:
        """Code that builds "another of the same type", as `fromkeys` does, gets a plain one."""
        return dict(*pairs, **more)

    @classmethod
    def of(cls, kind: Any, pairs: Iterable[tuple[Any, Any]]) -> Self:
        self = dict.__new__(cls)
        self._kind, self._known = kind, {}
        self._become(dict(pairs))
        return self

    def _held_at(self, key: Any) -> dict[Any, Any]:
        return {key: self._known[key]} if key in self._known else {}

    def _put(self, key: Any, item: Any) -> None:
        kind, known = self._kind, self._known
        kind.require_room(len(known) + (key not in known))
        out = self._begin(PUT, {key: item}, self._held_at(key))
        if out is not None:
            kind.key.write(out, key)
            kind.item.write(out, item)
        if self._census is not None and key not in known:
            self._census.record([key], ())
        adopt(known.get(key), None)
        self._hold(key, item)

    def _hold(self, key: Any, item: Any) -> None:
        adopt(item, self, key)
        dict.__setitem__(self, key, item)
        self._known[key] = item

    def _record_deletion(self, key: Any) -> None:
        if key not in self._known:
            return
        out = self._begin(DELETE, {}, self._held_at(key))
        if out is not None:
            self._kind.key.write(out, key)
        if self._census is not None:
            self._census.record((), [key])
        adopt(self._known.pop(key), None)

    def _delete(self, key: Any) -> None:
        self._record_deletion(key)
        dict.pop(self, key, None)

    def __setitem__(self, key: Any, item: Any) -> None:
        if (
            key not in self
            or self[key] is not item
            or (item is None and self._shadow() is not None)
        ):
            key = self._kind.check_key(key)
            self._put(key, *self._checked([item]))
            self._prefer(item, self[key])

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._delete(self._kind.as_held(key, self))

    def update(self, other: Any = (), /, **more: Any) -> None:
        given = dict(other, **more)
        self._apply({k: it for k, it in given.items() if k not in self or self[k] is not it}, {})

    def _apply(self, changes: dict[Any, Any], leaving: dict[Any, Any]) -> None:
        """Delete the pairs that are `leaving`, then put `changes`: all of that, or none."""
        keys = [self._kind.check_key(key) for key in changes]
        new = dict(zip(keys, self._checked(changes.values(), leaving.values()), strict=True))
        old = {key: self._known[key] for key in new if key in self._known and key not in leaving}
        self._kind.require_room(len(self._known) - len(leaving) - len(old) + len(new))
        puts = (Edit(self, {k: it}, {k: old[k]} if k in old else {}) for k, it in new.items())
        self._foresee(chain([Edit(self, {}, leaving)], puts))
        if not self._kind.key.hashes_apart:  # the new keys may crowd each other
            self._foresee([Edit(self, new, leaving | old)])
        for key in leaving:
            self._delete(key)
        for key, item in new.items():
            self._put(key, item)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, /, *default: Any) -> Any:
        if key not in self and default:
            return default[0]
        item = self[key]
        del self[key]
        return item

    def popitem(self) -> tuple[Any, Any]:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        self._record_deletion(next(reversed(self)))
        return dict.popitem(self)

    def clear(self) -> None:
        if self or self._known or self._shadow():
            self._begin(CLEAR, {}, self._known)
            self._become({})

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _children(self) -> Iterable[tuple[Any, Tracked]]:
        pairs = self._known.items() if self._kind.item.editable else ()
        return ((key, item) for key, item in pairs if item is not None)

    def _recorded(self, part: Any) -> Any:
        pairs = self._known if part is self else part
        return {k: recorded(it) for k, it in pairs.items()} if self._kind.item.editable else pairs

    def _recorded_items(self) -> list[Any]:
        return list(self._known.values())

    def _trade(self, one: Tracked, other: Tracked) -> None:
        first, second = one._key, other._key
        if self.get(first) is one:  # else it has been replaced behind our back
            self._hold(first, other)
            self._hold(second, one)

    def _descend(self, child: Tracked, edit: Edit) -> BitWriter | None:
        out = self._ascend(DESCEND, edit)
        if out is not None:
            self._kind.key.write(out, child._key)
        return out

    def _shadow_of(self, child: Tracked) -> Any:
        shadow = self._shadow()
        return None if shadow is None else shadow[self._kind.key.link(child._key, as_id)]

    def _repeat(self, edit: Edit) -> None:
        if edit.removed is edit.target._known:
            self.clear()
        elif edit.added:
            self._put(*self._kind.link(edit.added, as_id).popitem())
        else:
            self._delete(*self._kind.link(edit.removed, as_id))

    def _replay(self, source: BitReader) -> None:
        step = source.bits(STEP_BITS)
        if step == CLEAR:
            self.clear()
            return
        key = self._kind.read_key(source)
        if step == DESCEND:
            replay_in(self._known.get(key), source)
        elif step == PUT:
            self._put(key, self._kind.item.read(source))
        else:
            self._delete(key)

    def _become(self, other: dict[Any, Any]) -> None:
        for _, child in self._children():
            adopt(child, None)
        dict.clear(self)
        dict.update(self, other)
        self._known, self._census = dict(other), None
        for key, child in self._children():
            adopt(child, self, key)

    def _relink(self, resolve: Resolve) -> None:
        for key, item in list(self._known.items()):
            if self._kind.key.has_references and self._kind.key.link(key, resolve) is None:
                self._delete(key)
            elif isinstance(item, Tracked):
                item._relink(resolve)
            else:
                self._hold(key, self._kind.item.link(item, resolve))

    def _is_as_recorded(self) -> bool:
        """Compares by identity, since equal values may still differ: 0.0 and -0.0, 1 and True."""
        known = self._known
        return (
            len(self) == len(known)
            and all(map(is_, self.values(), known.values()))
            and all(map(is_, self, known))
        )

    def _compare(self, most: int) -> Iterator[tuple[int, bool]]:
        if len(self) <= most or len(self) != len(self._known):
            yield len(self), not self._is_as_recorded()
            return
        keys, known_keys = list(self), list(self._known)
        while keys:
            some, in_record = keys[-most:], known_keys[-most:]
            del keys[-most:], known_keys[-most:]
            same = all(map(is_, map(self.get, some), map(self._known.get, some)))
            yield len(some), not (same and all(map(is_, some, in_record)))

    def _catch_up(self) -> None:
        """Keys keep their places up to the first that has moved. The rest are put again."""
        if self._is_as_recorded():
            return
        wanted, known, rest = dict(self), self._known, iter(self._known)
        dict.clear(self)
        dict.update(self, known)
        nested = self._kind.item.editable  # a collection must leave one key to come to another
        staying = set(
            takewhile(lambda k: k in rest and (not nested or wanted[k] is known[k]), wanted)
        )
        self._apply(
            {key: it for key, it in wanted.items() if key not in staying or it is not known[key]},
            {key: it for key, it in known.items() if key not in staying},
        )
