"""Finds the objects that a viewer's download must consider, without scanning the world.

A viewer that has no area of interest may see anything, so its download considers every object.
"""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import WorldState


def candidates(
    world_state: WorldState, interest: InterestFilter, owned: Iterable[Entity]
) -> list[Entity]:
    """Return a superset of the objects that `interest` wants.

    Components, and objects that are only wanted because they are tied to these, may be missing.
    """
    if interest.sight is None:
        return list(world_state.entities.values())
    found = [entity for entity in owned if entity.world_state is world_state]
    for members in _always_visible(world_state):
        found += members
    indices = [*interest.sight.entities(), *interest.pins.members()]
    return found + [
        entity for index in indices if (entity := world_state.scene.entities[index]) is not None
    ]


def expected_size(world_state: WorldState, interest: InterestFilter) -> int:
    """Estimate how many objects a download will hold, from the newest area of interest in use."""
    sizes = (sight.size() for sight in reversed(world_state.sights)) if interest.sight else ()
    near = next(filter(None, sizes), None)
    return (
        len(world_state.entities)
        if near is None
        else near + sum(map(len, _always_visible(world_state)))
    )


def _always_visible(world_state: WorldState) -> list[dict[Entity, object]]:
    """Return the objects of each class that is visible at any distance."""
    pairs = zip(world_state.stores, world_state.members, strict=True)
    return [members for store, members in pairs if store.always_visible or not store.axes]
