"""Keeps a collection of references linked to its objects, at a cost that follows what changed.

A received edit is made in the shadow, and then repeated in the game's value. When a target comes or
goes, only the items that name it are replaced. Sets and keys find those by lookup, and lists and
dictionaries' values by a scan that runs in C.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import compress, count
from typing import Any, Final, Self

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.tables.entity import Entity
from replicast.replication.blob_fields import BlobField
from replicast.replication.edit_log import EditLog
from replicast.schema.kinds.base import Id, Resolve
from replicast.schema.kinds.composites import Reference
from replicast.schema.tracked.base import Edit, Tracked
from replicast.schema.tracked.dicts import TrackedDict

FEW: Final = 16  # targets that are always sought one by one
SPARSE: Final = 8  # more are too, in a flat collection with this many items for each of them

Old = dict[str, Any] | None  # where the former values of a change are put
Record = Callable[[Tracked, Edit], BitWriter | None]


class _RoutedLog(EditLog):
    """An `EditLog` that passes each edit to `route`, with the function that would record it."""

    route: Callable[[int, Tracked, Edit, Record], BitWriter | None]
    precheck: Callable[[int, list[Edit]], None]

    def __descend__(self, child: Tracked, edit: Edit) -> BitWriter | None:
        """Let the field handle an edit."""
        return self.route(self._row, child, edit, super().__descend__)

    def __precheck__(self, edits: Iterable[Edit]) -> None:
        """Raise if the field would refuse any of these edits, made in turn."""
        self.precheck(self._row, edits := list(edits))
        self.check_values(edits)

    def check_values(self, edits: Iterable[Edit]) -> None:
        """Raise if any of these edits, in turn, would be too heavy or add a NaN or infinity."""
        super().__precheck__(edits)

    def note_former(self, edit: Edit) -> None:
        """Remember how to undo an edit that is not recorded, for an `old` that is still in use."""
        if self._former is not None and (former := self._former()) is not None:
            former.note(edit)


class ReferringBlobField(BlobField):
    """Holds the values of a blob field that can refer to objects."""

    _relinking = False  # whether the edits being made only relink a value, and are not sent
    _receiving = False
    _old: Old = None

    def _put(self, row: int, value: Any) -> None:
        if self.kind.editable and row not in self._edit_logs:
            log = self._edit_logs[row] = _RoutedLog(self, row)
            log.route, log.precheck = self._route, self._precheck
        super()._put(row, value)

    def _log(self, row: int) -> _RoutedLog:
        log = self._edit_logs[row]
        assert isinstance(log, _RoutedLog)
        return log

    def _precheck(self, row: int, edits: list[Edit]) -> None:
        """Do nothing. A subclass overrides this to refuse the steps of a larger edit together."""

    def _route(self, row: int, child: Tracked, edit: Edit, record: Record) -> BitWriter | None:
        if not self._relinking:
            return self._edited(row, child, edit, record)
        added, removed, plain = edit.added, edit.removed, edit.kind.plain
        if len(added) != len(removed) or plain(added, id) != plain(removed, id):
            self._record_before_edits(row, self._old)
        self._log(row).note_former(edit)
        return None

    def _edited(self, row: int, child: Tracked, edit: Edit, record: Record) -> BitWriter | None:
        """Record an edit that is about to be made, and repeat a received one in the value."""
        out = record(child, edit)
        if self._receiving and (twin := self._twin(row, edit.target)) is not None:
            with self._unsent(self._old):
                twin.__repeat__(edit, self._resolver(row))
        return out

    def _patch(self, row: int, patch: BitReader, old: Old, from_player: bool) -> None:
        with self._repeating(old):
            super()._patch(row, patch, old, from_player)

    def _link_edits(self, row: int, old: Old) -> None:
        """Do nothing, since each edit has been repeated in the value as it was made."""

    @contextmanager
    def _repeating(self, old: Old) -> Iterator[None]:
        self._receiving, self._old = True, old
        try:
            yield
        finally:
            self._receiving, self._old = False, None

    @contextmanager
    def _unsent(self, old: Old) -> Iterator[None]:
        former, self._relinking, self._old = self._old, True, old
        try:
            yield
        finally:
            self._relinking, self._old = False, former

    def _resolver(self, row: int) -> Resolve:
        """Return what turns ids into objects, and notes that the row names one that is absent."""

        def resolve(target: Any, classes: tuple[type, ...]) -> Any:
            if not isinstance(target, Id):
                return self.references.unless_gone(target, classes)
            found = self.references.resolve(target, classes)
            if found is None or not found.__entity__.alive:
                self.partial.add(row)
            return found

        return resolve

    def _twin(self, row: int, shadow: Tracked) -> Any:
        """Return the part of the game's value that a part of the shadow stands for, or None."""
        parent = shadow.__parent__
        if not isinstance(parent, Tracked):
            return self.values[row]
        outer, place = self._twin(row, parent), parent.__place_of__(shadow)
        if isinstance(outer, TrackedDict):
            return outer.__record__.get(parent.__kind__.key.link(place, self._resolver(row)))
        return None if outer is None else outer.__record__[place]

    def _is_linked_by_item(self, row: int, targets: int = 1) -> bool:
        """Return whether to seek so many targets in the row, and not to relink all of it."""
        value = self.values[row]
        if not isinstance(value, Tracked) or (self, row) in self.references.awaiting:
            return False
        flat = not value.__kind__.item.editable
        return targets <= FEW or (flat and targets * SPARSE <= len(value.__record__))

    # Targets that come and go

    def relink_targets(self, row: int, targets: Collection[Entity], old: Old) -> None:
        """Point the row's references to these objects at what this node has now."""
        if not self._is_linked_by_item(row, len(targets)):
            self.relink(row, old)
            return
        self.catch_up(row, only_lists=True)
        if row in self.shadows:
            self._relink_shadowed(row, targets, old)
        else:
            self._drop_objects(row, [each.body for each in targets], self.references.unless_gone)
            self._forget_ids(row, self.references.absent(targets))

    def _forget_ids(self: Self, row: int, ids: list[int]) -> None:
        self.references.unlist(self, row, ids)

    def _relink_shadowed(self, row: int, targets: Collection[Entity], old: Old) -> None:
        shadow, resolve = self.shadows[row][0], self._resolver(row)
        if not all(each.alive for each in targets):
            self.partial.add(row)
        for part in _keyed_by_object(shadow):
            twin = self._twin(row, part)
            classes = part.__kind__.key.targets if twin is not None else ()
            for obj in [each.body for each in targets if isinstance(each.body, classes)]:
                key = Id(obj.__entity__.id)
                named = key in part.__record__ and resolve(key, classes) is obj
                if named and isinstance(twin, TrackedDict) and obj not in twin.__record__:
                    self.relink(row, old)  # only a whole pass puts the key in its order
                    return
                if named != (obj in twin.__record__):
                    with self._unsent(old):
                        edit = Edit(twin, {obj}, ()) if named else _without(twin, obj)
                        twin.__repeat__(edit, _unchanged)
        ids = self._still_named(row, [each.id for each in targets])
        for part, place in list(_items_naming(shadow, ids, None)) if ids else ():
            if (twin := self._twin(row, part)) is None:
                continue
            at = part.__kind__.key.link(place, resolve) if isinstance(part, dict) else place
            if isinstance(twin, list) or at in twin.__record__:
                with self._unsent(old):
                    item = part.__kind__.item.link(part.__record__[place], resolve)
                    twin.__repeat__(_with(twin, at, item), _unchanged)

    def _still_named(self, row: int, ids: Iterable[int]) -> set[int]:
        """Return those of the ids that the row may name."""
        return set(ids)

    def forget_target(self, row: int, obj: object) -> None:
        """Drop the row's references to `obj`, which is being spawned again as a new object."""
        if row in self.shadows or not self.entity(row).alive or not self._is_linked_by_item(row):
            super().forget_target(row, obj)
            return
        self.catch_up(row, only_lists=True)
        if self._drop_objects(row, [obj], lambda target, _: None if target is obj else target):
            self.rewrite(row)

    def _drop_objects(self, row: int, objects: list[Any], keep: Resolve) -> bool:
        """Drop the references to those objects that `keep` refuses. Return whether there were any.

        A host need not send the loss of an item, since its viewers see the despawn themselves.
        """
        value = self.values[row]
        gone = [obj for obj in objects if obj is not None and keep(obj, ()) is None]
        with self._trusted(row):
            keys = _drop_keys(value, gone)
        quietly: AbstractContextManager[None]
        quietly = self._unsent(None) if self.table.relayed else self._trusted(row)
        with quietly:
            return _drop_items(value, set(map(id, gone)), id, keep) or keys

    def drop_ids(self, row: int, ids: Collection[int], old: Old) -> None:
        """Remove objects that will never be back from the row's shadow, and send that."""
        if not self._is_linked_by_item(row, len(ids)):
            super().drop_ids(row, ids, old)
            return
        self.catch_up(row, only_lists=True)
        shadow, named = self.shadows[row][0], self._still_named(row, ids)
        with self._trusted(row), self._repeating(old):
            _drop_keys(shadow, [Id(each) for each in named])
            _drop_items(shadow, named, None, lambda it, _: None if it in named else it)


def _unchanged(target: Any, classes: tuple[type, ...]) -> Any:
    return target


def _with(collection: Tracked, place: Any, item: Any) -> Edit:
    """Return the edit that replaces the item at an index or key."""
    former = collection.__record__[place]
    if isinstance(collection, dict):
        return Edit(collection, {place: item}, {place: former})
    return Edit(collection, [item], [former], place)


def _without(collection: Tracked, key: Any) -> Edit:
    """Return the edit that removes a member or key."""
    record = collection.__record__
    return Edit(collection, (), {key: record[key]} if isinstance(record, dict) else {key})


def _drop_keys(root: Tracked, keys: list[Any]) -> bool:
    found = False
    for part in _keyed_by_object(root):
        for key in keys:
            if isinstance(key, (Id, *part.__kind__.key.targets)) and key in part.__record__:
                part.__repeat__(_without(part, key), _unchanged)
                found = True
    return found


def _drop_items(
    root: Tracked, names: set[int], name_of: Callable[[Any], int] | None, keep: Resolve
) -> bool:
    found = list(_items_naming(root, names, name_of)) if names else []
    for part, place in found:
        item = part.__kind__.item.link(part.__record__[place], keep)
        part.__repeat__(_with(part, place, item), _unchanged)
    return bool(found)


def _keyed_by_object(collection: Tracked) -> Iterator[Tracked]:
    """Yield the sets of references, and the dictionaries with such keys, outermost first."""
    kind = collection.__kind__
    if not isinstance(collection, list) and kind.key.has_references:
        yield collection
    if kind.item.has_keys and kind.item.has_references:
        for _, child in list(collection.__children__()):
            if isinstance(child, Tracked):
                yield from _keyed_by_object(child)


def _items_naming(
    collection: Tracked, names: Container[int], name_of: Callable[[Any], int] | None
) -> Iterator[tuple[Tracked, Any]]:
    """Yield the innermost collection, and the index or key, of each item that names a target.

    `name_of` turns a reference into one of `names`. With None, the references are ids already.
    """
    kind, record = collection.__kind__.item, collection.__record__
    if isinstance(record, set) or not kind.has_references:
        return
    places, items = (record, record.values()) if isinstance(record, dict) else (count(), record)
    if isinstance(kind, Reference):
        hits = map(names.__contains__, items if name_of is None else map(name_of, items))
        yield from ((collection, place) for place in compress(places, hits))
        return
    for place, item in zip(places, items, strict=False):
        if isinstance(item, Tracked):
            yield from _items_naming(item, names, name_of)
        elif any((name_of(it) if name_of else it) in names for it in kind.references(item)):
            yield collection, place
