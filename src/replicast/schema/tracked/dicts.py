"""A dictionary that records each key set or deleted. Order of insertion is replicated too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final, Self, SupportsIndex

from replicast.kernel.bits import BitReader, BitWriter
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

if TYPE_CHECKING:
    from replicast.schema.kinds.base import Resolve

PUT: Final = 1
DELETE: Final = 2
CLEAR: Final = 3


class TrackedDict(TrackedKeys, dict[Any, Any]):
    def __new__(cls, /, *pairs: Any, **more: Any) -> Any:
        """Code that builds "another of the same type", as `fromkeys` does, gets a plain one."""
        return dict(*pairs, **more)

    @classmethod
    def of(cls, kind: Any, pairs: Iterable[tuple[Any, Any]]) -> Self:
        self = dict.__new__(cls)
        self._kind = kind
        self._become(dict(pairs))
        return self

    def _putting(self, key: Any, item: Any) -> Edit:
        return Edit(self, {key: item}, {key: self[key]} if key in self else {})

    def _put(self, key: Any, item: Any) -> None:
        kind = self._kind
        kind.require_room(len(self) + (key not in self))
        out = self._ascend(PUT, self._putting(key, item))
        if out is not None:
            kind.key.write(out, key)
            kind.item.write(out, item)
        if self._census is not None and key not in self:
            self._census.record([key], ())
        adopt(self.get(key), None)
        self._hold(key, item)

    def _hold(self, key: Any, item: Any) -> None:
        adopt(item, self, key)
        dict.__setitem__(self, key, item)

    def _record_deletion(self, key: Any) -> None:
        out = self._begin(DELETE, {}, {key: self[key]})
        if out is not None:
            self._kind.key.write(out, key)
        if self._census is not None:
            self._census.record((), [key])
        adopt(self[key], None)

    def _delete(self, key: Any) -> None:
        self._record_deletion(key)
        dict.__delitem__(self, key)

    def __setitem__(self, key: Any, item: Any) -> None:
        if key not in self or self[key] is not item:
            key = self._kind.check_key(key)
            self._put(key, *self._checked([item]))
            self._prefer(item, self[key])

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._delete(self._kind.as_held(key, self))

    def update(self, other: Any = (), /, **more: Any) -> None:
        given = dict(other, **more)
        changes = {k: item for k, item in given.items() if k not in self or self[k] is not item}
        keys = [self._kind.check_key(key) for key in changes]
        items = self._checked(changes.values())
        self._kind.require_room(len(self) + sum(key not in self for key in keys))
        self._foresee(map(self._putting, keys, items))
        if not self._kind.key.hashes_apart:  # the new keys may crowd each other
            replaced = {key: self[key] for key in keys if key in self}
            self._foresee([Edit(self, dict(zip(keys, items, strict=True)), replaced)])
        for key, item in zip(keys, items, strict=True):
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
        if self:
            self._begin(CLEAR, {}, self)
            self._become({})

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _children(self) -> Iterable[tuple[Any, Tracked]]:
        pairs = self.items() if self._kind.item.editable else ()
        return ((key, item) for key, item in pairs if item is not None)

    def _recorded(self, part: Any) -> Any:
        return {key: recorded(it) for key, it in part.items()} if self._kind.has_lists else part

    def _trade(self, one: Tracked, other: Tracked) -> None:
        first, second = one._key, other._key
        self._hold(first, other)
        self._hold(second, one)

    def _descend(self, child: Tracked, edit: Edit) -> BitWriter | None:
        out = self._ascend(DESCEND, edit)
        if out is not None:
            self._kind.key.write(out, child._key)
        return out

    def _replay(self, source: BitReader) -> None:
        step = source.bits(STEP_BITS)
        if step == CLEAR:
            self.clear()
            return
        key = self._kind.read_key(source)
        if step == DESCEND:
            replay_in(self.get(key), source)
        elif step == PUT:
            self._put(key, self._kind.item.read(source))
        elif key in self:
            self._delete(key)

    def _become(self, other: dict[Any, Any]) -> None:
        for _, child in self._children():
            adopt(child, None)
        dict.clear(self)
        dict.update(self, other)
        self._census = None
        for key, child in self._children():
            adopt(child, self, key)

    def _relink(self, resolve: Resolve) -> None:
        for key, item in list(self.items()):
            if self._kind.key.has_references and self._kind.key.link(key, resolve) is None:
                self._delete(key)
            elif isinstance(item, Tracked):
                item._relink(resolve)
            else:
                dict.__setitem__(self, key, self._kind.item.link(item, resolve))
