"""Finds the objects that go with an object: its components, and the contents of its fields."""

from __future__ import annotations

from operator import attrgetter

from replicast.kernel.tables.entity import Contents, Entity

_by_order = attrgetter("order")


def hierarchy(entity: Entity) -> list[Entity]:
    """Return an object with its components and contents, and theirs, each after its holder.

    These share an owner, a world and a zone, so they are handed off and stored together. The order
    is the same on every peer of a match.
    """
    found = [entity]
    for each in found:
        if each.parts:
            found += (part for part in each.parts if part.alive)
        for contents in each.contents or ():
            found += sorted(contents.members, key=_by_order)
    return found


def contents_of(entity: Entity) -> list[Entity]:
    """Return the objects that are directly in an object's fields, or in its components'."""
    places = (place for each in (entity, *(entity.parts or ())) for place in each.contents or ())
    return sorted((member for place in places for member in place.members), key=_by_order)


def place_of(entity: Entity) -> Contents | None:
    """Return the contents that an object is among, whose container may be unknown here."""
    place = entity.inside
    return place if place is None or place.container is None or entity in place.members else None


def container_of(entity: Entity) -> Entity | None:
    """Return the object or component that has this object in a `contains=True` field, or None."""
    contents = place_of(entity)
    container = None if contents is None else contents.container
    return None if container is None or (container.kept and not entity.kept) else container


def require_outside(entity: Entity, what: str) -> None:
    """Raise ValueError if an object is in a container. `what` is as in "given"."""
    if entity.inside is not None and container_of(entity) is not None:
        where = f"this {entity.class_layout.name} is in {entity.inside.label}"
        raise ValueError(f"{where}, and is {what} only with its container; take it out first")


def holders_of(entity: Entity) -> list[Entity]:
    """Return an object, then its parent or container, and so on outwards."""
    found = [entity]
    while holder := found[-1].parent or container_of(found[-1]):
        found.append(holder)
    return found


def outermost(entity: Entity) -> Entity:
    """Return the object whose hierarchy this one is in, which may be itself."""
    return holders_of(entity)[-1]


def depth_of(entity: Entity) -> int:
    """Return how many containers an object is inside."""
    return sum(each.parent is None for each in holders_of(entity)) - 1


def height_of(entity: Entity) -> int:
    """Return how many levels of contents an object has."""
    levels = {entity: 0}
    for each in hierarchy(entity)[1:]:
        holder = each.parent or (each.inside and each.inside.container) or entity
        levels[each] = levels[holder] + (each.parent is None)
    return max(levels.values())
