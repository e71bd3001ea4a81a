"""An object can be spawned again. Each life has an entity, and so an id, of its own."""

from __future__ import annotations

from replicast.kernel.tables.entity import Entity, ReplicaBase


def renew(obj: ReplicaBase) -> Entity:
    """The entity for an object's next life: a new one, with its values, if it has had a life."""
    former = obj.__entity__
    if not former.id:
        return former
    # The very collections, not copies, since the game may have them in hand.
    entity = Entity(
        former.class_layout, [getattr(obj, name) for name in former.class_layout.columns]
    )
    entity.locals, entity.groups, entity.weight = former.locals, former.groups, former.weight
    entity.parts = [part for part in parts_of(former) if part.fate_shared] or None
    entity.embody(obj)
    return entity


def parts_of(entity: Entity) -> list[Entity]:
    """Its components: once it is despawned, those that it had and that have not moved on."""
    parts = entity.parts or ()
    if entity.alive:
        return [part for part in parts if part.alive]
    return [part for part in parts if part.body.__entity__ is part]
