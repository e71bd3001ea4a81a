"""What a first download has to look at. With viewpoints, that is not the whole world."""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import WorldState


def candidates(home: WorldState, interest: InterestFilter, owned: Iterable[Entity]) -> list[Entity]:
    """At least all that `interest` wants, but for what is tied to them and their components."""
    if interest.sight is None:
        return list(home.entities.values())
    found = [entity for entity in owned if entity.home is home]
    for members in _unplaced(home):
        found += members
    seats = [*interest.sight.seats(), *interest.pins.members()]
    return found + [entity for seat in seats if (entity := home.scene.seats[seat]) is not None]


def expected_size(home: WorldState, interest: InterestFilter) -> int:
    """About how many objects it will hold. One sight is taken to be much like the last."""
    sizes = (sight.size() for sight in reversed(home.sights)) if interest.sight else ()
    near = next(filter(None, sizes), None)
    return len(home.entities) if near is None else near + sum(map(len, _unplaced(home)))


def _unplaced(home: WorldState) -> list[dict[Entity, object]]:
    """The members of the classes that are seen at any distance."""
    pairs = zip(home.stores, home.members, strict=True)
    return [members for store, members in pairs if store.always_visible or not store.axes]
