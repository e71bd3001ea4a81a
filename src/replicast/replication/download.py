"""What a first download has to look at. With viewpoints, that is not the whole world."""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import WorldState


def candidates(
    world_state: WorldState, interest: InterestFilter, owned: Iterable[Entity]
) -> list[Entity]:
    """At least all that `interest` wants, but for what is tied to them and their components."""
    if interest.sight is None:
        return list(world_state.entities.values())
    found = [entity for entity in owned if entity.world_state is world_state]
    for members in _unplaced(world_state):
        found += members
    indices = [*interest.sight.entities(), *interest.pins.members()]
    return found + [
        entity for index in indices if (entity := world_state.scene.entities[index]) is not None
    ]


def expected_size(world_state: WorldState, interest: InterestFilter) -> int:
    """About how many objects it will hold. One sight is taken to be much like the last."""
    sizes = (sight.size() for sight in reversed(world_state.sights)) if interest.sight else ()
    near = next(filter(None, sizes), None)
    return (
        len(world_state.entities) if near is None else near + sum(map(len, _unplaced(world_state)))
    )


def _unplaced(world_state: WorldState) -> list[dict[Entity, object]]:
    """The members of the classes that are seen at any distance."""
    pairs = zip(world_state.stores, world_state.members, strict=True)
    return [members for store, members in pairs if store.always_visible or not store.axes]
