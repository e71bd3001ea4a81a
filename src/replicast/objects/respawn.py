"""Gives each spawn of an object a new entity, and keeps the list of an entity's components."""

from __future__ import annotations

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity, ReplicaBase


def renew(obj: ReplicaBase) -> Entity:
    """Return the entity for an object's next spawn.

    If the object was spawned before, this is a new entity with the same values.
    """
    former = obj.__entity__
    if not former.id:
        return former
    columns: dict[str, Column] = former.class_layout.columns
    # Collections are not copied, because the game may still hold references to them.
    entity = Entity(former.class_layout, [getattr(obj, name) for name in columns])
    entity.locals, entity.groups, entity.weight = former.locals, former.groups, former.weight
    entity.parts = [part for part in parts_of(former) if part.reason_shared] or None
    entity.attach_replica(obj)
    return entity


def add_part(entity: Entity, part: Entity) -> None:
    """Make `part` the last of an entity's components."""
    part.parent, entity.parts = entity, [*(entity.parts or ()), part]


def parts_of(entity: Entity) -> list[Entity]:
    """Return an entity's components.

    For a despawned entity, these are the ones that it had and that have not been spawned again
    since.
    """
    parts = entity.parts or ()
    if entity.alive:
        return [part for part in parts if part.alive]
    return [part for part in parts if part.body.__entity__ is part]
