"""Tracks which fields refer to which objects, to update them as those objects come and go.

A field is listed under a target as soon as it refers to it. It stays listed when an edit removes
the reference, since finding that out would take a pass over the collection. An outdated entry only
costs a needless check, and a field's entries are rebuilt whenever their number has doubled.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeVar

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.schema.kinds.base import Id, Kind, Resolve

SLACK: Final = 16  # the number of outdated entries that any row may have


class Awaited(NamedTuple):
    """Identifies a target that is not spawned now, and so has no id until its next spawn."""

    known_as: int | Entity  # its last id, or its entity if it has never been spawned


class ReferringField(Protocol):
    """What `References` needs from a field whose values refer to objects, such as `BlobValues`."""

    table: Table
    shadows: dict[int, tuple[Any]]  # by row: the value with ids in place of objects
    partial: set[int]  # the rows whose shadows name objects that are absent

    def entity(self, row: int) -> Entity:
        """Return the entity that has this row."""

    def rewrite(self, row: int) -> None:
        """Have the row's whole value sent again."""

    def keep_ids(self, row: int, resolve: Resolve = ...) -> None:
        """Give the row a new shadow, so that it keeps the ids of absent objects."""

    def forget_target(self, row: int, obj: object) -> None:
        """Drop the row's references to `obj`, which is being spawned again."""

    def relink(self, row: int, old: dict[str, Any] | None) -> None:
        """Point the row's references at the objects that are here now."""

    def relink_targets(
        self, row: int, targets: Collection[Entity], old: dict[str, Any] | None
    ) -> None:
        """Do what `relink` does, for only the references to these objects."""

    def drop_ids(self, row: int, ids: Collection[int], old: dict[str, Any] | None) -> None:
        """Remove objects that will never be back from the row's shadow."""


_F = TypeVar("_F", bound=ReferringField)
Holder = tuple[_F, int]  # a field and a row
Target = int | Awaited


class References(Generic[_F]):
    """Indexes one world's references by target, and relinks them when a target comes or goes."""

    def __init__(
        self, entities: dict[int, Entity], departing: dict[int, Entity], world_key: object
    ) -> None:
        """`world_key` is what this world's entities have as their `world_state`.

        It is only compared by identity. A function for that test would cost a call on every read
        of a reference.
        """
        self.in_despawn_hook = False  # in a despawn hook, departing objects do not read as None
        self.awaiting: set[Holder[_F]] = set()  # the rows that refer to an unspawned object
        self.on_stale: Callable[[], object] = tuple  # called when a write leaves work for `relink`
        self._entities = entities
        self._departing = departing
        self._world_key = world_key
        self.holders: dict[Target, dict[Holder[_F], None]] = {}  # the rows that name each target
        self._targets: dict[Holder[_F], dict[Target, None]] = {}
        self._counted: dict[Holder[_F], int] = {}  # each row's targets at its last `watch`
        self._stale: dict[Holder[_F], None] = {}  # the rows that `relink` must update
        self._moved: dict[Holder[_F], dict[Entity, None]] = {}  # the targets that came or went
        self.after_relink: Callable[[], None] | None = None
        # The ids of destroyed objects, to be removed from the shadows that this node writes.
        self._destroyed_ids: dict[Holder[_F], set[int]] = {}

    def resolve(self, target: Id, classes: tuple[type, ...]) -> Any:
        """Return the object with this id, or None if it is absent or not one of `classes`."""
        entity = self._entities.get(target) or self._departing.get(target)
        return entity.body if entity is not None and isinstance(entity.body, classes) else None

    def link(self, kind: Kind, shadow: Any) -> tuple[Any, bool]:
        """Return a value with objects for its ids, and whether all those objects are here."""
        complete = True

        def resolve(target: Any, classes: tuple[type, ...]) -> Any:
            nonlocal complete
            if not isinstance(target, Id):
                return self.unless_gone(target, classes)
            complete = complete and target in self._entities
            return self.resolve(target, classes)

        return kind.link(shadow, resolve), complete

    def absent(self, targets: Iterable[Entity]) -> list[int]:
        """Return those ids of the targets that no object has now, not even a newer copy."""
        return [each.id for each in targets if each.id not in self._entities]

    def is_gone(self, obj: Any) -> bool:
        """Return whether a reference to `obj` reads as None: it is despawned or elsewhere."""
        entity: Entity = obj.__entity__
        if entity.world_state is self._world_key:
            return not entity.alive and not self.in_despawn_hook
        # An object in another world is gone. One that has no world may yet be spawned here.
        return entity.world_state is not None

    def unless_gone(self, obj: Any, classes: tuple[type, ...]) -> Any:
        """Return `obj`, or None if it is gone. `classes` is unused, and makes this a `Resolve`."""
        return None if self.is_gone(obj) else obj

    def watch(self, field: _F, row: int, referents: Iterable[Any]) -> None:
        """Replace the targets that are listed for a row with `referents`, as ids or objects."""
        holder = field, row
        self.unlist(field, row, list(self._targets.get(holder, ())))
        self._targets.pop(holder, None)
        self._stale.pop(holder, None)
        self._counted.pop(holder, None)
        self.awaiting.discard(holder)
        self.add(field, row, referents)
        if holder in self._targets:
            self._counted[holder] = len(self._targets[holder])
        else:
            self._moved.pop(holder, None)

    def unlist(self, field: _F, row: int, targets: Iterable[Target]) -> None:
        """Stop listing a row under targets that it no longer refers to."""
        holder = field, row
        for target in targets:
            if holder in (holders := self.holders.get(target, {})):
                del holders[holder], self._targets[holder][target]
                if not holders:
                    del self.holders[target]

    def add(self, field: _F, row: int, referents: Iterable[Any]) -> None:
        """List more targets for a row, as ids or objects, and keep those already listed."""
        holder = field, row
        for referent in referents:
            target: Target = referent
            if not isinstance(referent, Id):
                entity = referent.__entity__
                target = entity.id if entity.alive else Awaited(entity.id or entity)
                if not entity.alive:
                    self.awaiting.add(holder)
                if entity.world_state is not None and not (
                    entity.alive and entity.world_state is self._world_key
                ):
                    self._stale[holder] = None
                    self.on_stale()
            self._targets.setdefault(holder, {})[target] = None
            self.holders.setdefault(target, {})[holder] = None

    def needs_count(self, field: _F, row: int) -> bool:
        """Return whether a row's targets should be listed again with `watch`.

        That is so when the list has doubled, or when a target is not spawned.
        """
        holder = field, row
        if holder in self.awaiting:
            return True
        return len(self._targets.get(holder, ())) > 2 * self._counted.get(holder, 0) + SLACK

    def appeared(self, entity: Entity, former_id: int = 0) -> None:
        """Update the fields that refer to an object which has just been added to the world.

        `former_id` is the id that the same Python object had when it was last spawned, or 0.
        """
        if not self.holders:
            return
        self._mark(entity)
        waiting = self.holders.get(Awaited(former_id or entity), {})
        for field, row in list(self.holders.get(former_id, ())):
            if (field, row) not in waiting and field.entity(row) is not entity:
                field.forget_target(row, entity.body)
        for field, row in list(waiting):
            if row in field.shadows:
                field.keep_ids(row)
            self.add(field, row, [entity.body])
            field.rewrite(row)

    def retire(self, entity: Entity, destroyed: bool) -> None:
        """Prepare the fields that refer to an object which is leaving the world.

        They keep its id in case it comes back into view, unless it is `destroyed`.
        """
        if entity.id not in self.holders:
            return
        for field, row in list(self.holders[entity.id]):
            holder = field.entity(row)
            if not holder.alive:
                continue
            if not destroyed and row not in field.shadows:
                field.keep_ids(row)
            elif not destroyed:
                field.partial.add(row)
            elif row in field.shadows and holder.rights & field.table.right:
                self._destroyed_ids.setdefault((field, row), set()).add(entity.id)

    def replaced(self, entity: Entity) -> None:
        """Mark the fields that refer to an entity which has been given another Python object."""
        self._stale |= self.holders.get(entity.id, {})

    def vanished(self, entity: Entity) -> None:
        """Mark the fields that refer to a departed object, so that `relink` updates them."""
        self._mark(entity)

    def _mark(self, entity: Entity) -> None:
        for holder in self.holders.get(entity.id, ()):
            self._moved.setdefault(holder, {})[entity] = None

    def _clear_destroyed_ids(self, changes: dict[Entity, dict[str, Any]]) -> None:
        destroyed_ids, self._destroyed_ids = self._destroyed_ids, {}
        for (field, row), ids in destroyed_ids.items():
            if row in field.shadows and field.entity(row).alive:
                field.drop_ids(row, ids, changes.setdefault(field.entity(row), {}))

    def relink(self, changes: dict[Entity, dict[str, Any]]) -> None:
        """Update the fields whose targets came or went, and put former values in `changes`."""
        if self._destroyed_ids and not self._departing:
            self._clear_destroyed_ids(changes)
        if self._stale or self._moved:
            self._relink_marked(changes)
        if self.after_relink is not None:
            self.after_relink()

    def _relink_marked(self, changes: dict[Entity, dict[str, Any]]) -> None:
        stale, self._stale, moved, self._moved = self._stale, {}, self._moved, {}
        for (field, row), targets in (moved | stale).items():
            entity = field.entity(row)
            if entity.alive and targets is None:
                field.relink(row, changes.setdefault(entity, {}))
            elif entity.alive and targets:
                field.relink_targets(row, targets, changes.setdefault(entity, {}))
