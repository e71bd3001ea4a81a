"""Which fields refer to which objects, so that references follow their targets in and out.

A field is entered under each target as soon as it names it. It is not struck off when an edit drops
the target, since finding out would take a pass over the collection: a needless entry costs only a
needless look, and the entries are counted afresh whenever they have doubled.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeVar

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.schema.kinds.base import Id, Kind, Resolve

SLACK: Final = 16  # needless entries that any field may have


class Awaited(NamedTuple):
    """The next life of an object that is not spawned now."""

    known_as: int | Entity  # the id of its last life, or its entity if it has had none


class ReferringField(Protocol):
    """What `References` asks of a field whose values refer to objects. `BlobField` is one."""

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


_F = TypeVar("_F", bound=ReferringField)
Holder = tuple[_F, int]  # a field and a row
Target = int | Awaited


class References(Generic[_F]):
    def __init__(
        self, entities: dict[int, Entity], departing: dict[int, Entity], world_key: object
    ) -> None:
        """`world_key` is what this world's entities have as their `world_state`.

        It is only compared by identity. A function for that test would cost a call on every read
        of a reference.
        """
        self.in_despawn_hook = False  # inside despawn hooks, where the departing still read
        self.awaiting: set[Holder[_F]] = set()  # those with a target that has no id to be sent by
        self._entities = entities
        self._departing = departing
        self._world_key = world_key
        self._holders: dict[Target, dict[Holder[_F], None]] = {}
        self._targets: dict[Holder[_F], dict[Target, None]] = {}
        self._counted: dict[Holder[_F], int] = {}  # how many targets it had when last counted
        self._stale: dict[Holder[_F], None] = {}
        self._erased: dict[
            Holder[_F], set[int]
        ] = {}  # the destroyed, in shadows that this node writes

    def resolve(self, target: Id, classes: tuple[type, ...]) -> Any:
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

    def is_gone(self, obj: Any) -> bool:
        entity: Entity = obj.__entity__
        if entity.world_state is self._world_key:
            return not entity.alive and not self.in_despawn_hook
        # It is another world's. An object that has no world may yet be spawned here.
        return entity.world_state is not None

    def unless_gone(self, obj: Any, classes: tuple[type, ...]) -> Any:
        return None if self.is_gone(obj) else obj

    def watch(self, field: _F, row: int, referents: Iterable[Any]) -> None:
        """Note all the ids or objects that a field now refers to."""
        holder = field, row
        for target in self._targets.pop(holder, ()):
            holders = self._holders[target]
            del holders[holder]
            if not holders:
                del self._holders[target]
        self._stale.pop(holder, None)
        self._counted.pop(holder, None)
        self.awaiting.discard(holder)
        self.add(field, row, referents)
        if holder in self._targets:
            self._counted[holder] = len(self._targets[holder])

    def add(self, field: _F, row: int, referents: Iterable[Any]) -> None:
        """Note some more."""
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
            self._targets.setdefault(holder, {})[target] = None
            self._holders.setdefault(target, {})[holder] = None

    def needs_count(self, field: _F, row: int) -> bool:
        holder = field, row
        if holder in self.awaiting:
            return True
        return len(self._targets.get(holder, ())) > 2 * self._counted.get(holder, 0) + SLACK

    def appeared(self, entity: Entity, former_id: int = 0) -> None:
        """`former_id` is the one that its object had in an earlier life."""
        if not self._holders:
            return
        self._stale |= self._holders.get(entity.id, {})
        waiting = self._holders.get(Awaited(former_id or entity), {})
        for field, row in list(self._holders.get(former_id, ())):
            if (field, row) not in waiting and field.entity(row) is not entity:
                field.forget_target(row, entity.body)
        for field, row in list(waiting):
            if row in field.shadows:
                field.keep_ids(row)
            self.add(field, row, [entity.body])
            field.rewrite(row)

    def retire(self, entity: Entity, destroyed: bool) -> None:
        """Fields keep the id of an object that is going, in case it returns, unless it cannot."""
        for field, row in list(self._holders.get(entity.id, ())):
            holder = field.entity(row)
            if not holder.alive:
                continue
            if not destroyed and row not in field.shadows:
                field.keep_ids(row)
            elif not destroyed:
                field.partial.add(row)
            elif row in field.shadows and holder.rights & field.table.right:
                self._erased.setdefault((field, row), set()).add(entity.id)

    def vanished(self, entity: Entity) -> None:
        self._stale |= self._holders.get(entity.id, {})

    def _erase(self) -> None:
        erased, self._erased = self._erased, {}
        for (field, row), ids in erased.items():
            if row in field.shadows and field.entity(row).alive:
                field.keep_ids(row, partial(_unless_among, ids))
                self._stale[field, row] = None

    def relink(self, changes: dict[Entity, dict[str, Any]]) -> None:
        """Update the fields whose targets came or went, noting former values in `changes`."""
        if self._erased and not self._departing:
            self._erase()
        stale, self._stale = self._stale, {}
        for field, row in stale:
            entity = field.entity(row)
            if not entity.alive:
                continue
            field.relink(row, changes.setdefault(entity, {}))


def _unless_among(ids: set[int], target: Any, classes: tuple[type, ...]) -> Any:
    return None if target in ids else target
