"""Links each object to the one container that it is in.

Several fields may name an object for a while: halfway through a batch of received edits, or in
stale copies such as ghosts and kept objects. So `Containment` lists every place that names an id,
and `relink` chooses among them. A host then removes the object from the places that lost.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from typing import Any, Final, NamedTuple, Protocol

from replicast.kernel.interest.proximity import SpatialIndex
from replicast.kernel.tables.entity import Contents, Entity
from replicast.kernel.tables.table import Table
from replicast.objects.hierarchy import container_of, depth_of, height_of, place_of
from replicast.replication.containment.rules import MAX_NESTING, ContentsManager
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.schema.tracked.former import FormerValue

UNKNOWN: Final = Contents(None, "a container that is not here")  # which nobody may see into
WITHHELD: Final = Contents(None, "a batch that is not all applied")  # nor into this
WITHHELD.conceals = False  # but its maker has the object already, and goes on writing it


class ContainingField(Protocol):
    """What `Containment` needs from a field with `contains=True`."""

    name: str
    table: Table
    classes: tuple[type, ...]

    def evict(self, row: int, id: int, keep_first: bool) -> None:
        """Remove an object from the row's value, except perhaps from the first slot that has it."""

    def overwrite(self, row: int, value: Any) -> None:
        """Replace the row's value, or its shadow if it has one, whoever has authority."""


class Place(Contents):
    """One containing field of one object, with how often its value names each id."""

    def __init__(self, container: Entity, label: str, field: ContainingField) -> None:
        super().__init__(container, label)
        self.entity = container
        self.field = field
        self.counts: dict[int, int] = {}


class RefusedWrite(NamedTuple):
    """Says why a player's edits of containers were undone."""

    container: Entity
    item: Entity | None
    detail: str
    may_be_late: bool  # whether the host may have moved the item while the edit was on its way


class Containment:
    """Indexes one world's containers by what they name, and keeps `Entity.inside` up to date."""

    def __init__(
        self,
        entities: dict[int, Entity],
        scene: SpatialIndex,
        manager: ContentsManager,
        guard: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.manager = manager
        self.unfinished = False  # whether `finish` has anything to do
        self.classes: tuple[type, ...] = ()  # those that some field may contain
        # The places that a player has written in this batch, each with its former value.
        self.proposed: dict[Place, FormerValue] = {}
        self._entities = entities
        self._scene = scene
        self._guard = guard
        self._places: dict[int, dict[Place, None]] = {}  # by id, the newest last
        self._outdated: dict[int, None] = {}  # the ids whose link may be wrong
        self._expected: dict[Entity, int] = {}  # the container's id, according to another node
        self._withheld: set[Entity] = set()
        self._disputed: dict[int, None] = {}  # the ids that may be named more than once
        self._taken_out: dict[Entity, None] = {}
        self._moving: list[int] = []  # the ids that those proposals may have moved only halfway

    def count(self, place: Place, id: int, change: int) -> None:
        """Record that a place names an object more often, or less."""
        before = place.counts.get(id, 0)
        if (after := before + change) > 0:
            place.counts[id] = after
            self._places.setdefault(id, {})[place] = None
        elif before:
            del place.counts[id], self._places[id][place]
            if not self._places[id]:
                del self._places[id]
        self._outdated[id] = None
        self.unfinished = True
        if self.proposed:
            self._moving.append(id)

    def review(self, ids: Iterable[int]) -> None:
        """Have the next `relink` look at these objects again."""
        reviewed = dict.fromkeys(ids)
        self._outdated |= reviewed
        if self.proposed:  # a new host's copy may name an object already that is yet to come
            self._moving += reviewed
        self.unfinished |= bool(self._outdated)

    def expect(self, entity: Entity, container_id: int) -> None:
        """Note the container that an object is in according to another node, or 0 for none.

        Nobody sees the object while that container is missing, or does not name it.
        """
        if container_id:
            self._expected[entity] = container_id
        elif self._expected.pop(entity, None) is None:
            return
        self.review([entity.id])

    def expect_container(self, entity: Entity) -> None:
        """Keep one of the host's own objects from view until some container names it."""
        self.expect(entity, -1)

    def withhold(self, entities: Collection[Entity]) -> None:
        """Keep objects from view until a container names them, or until `release`."""
        self._withheld.update(entities)
        self.review(entity.id for entity in entities)
        self.relink()

    def release(self, entities: Collection[Entity]) -> None:
        """Make ordinary objects of withheld ones that no container has named."""
        self._withheld.difference_update(entities)
        self.review(entity.id for entity in entities)
        self.relink()

    def set_manager(self, manager: ContentsManager) -> None:
        """Switch managers. A new host's copies may be of different ages, so it checks them all."""
        self.manager = manager
        self._expected.clear()
        self._withheld.clear()
        self._disputed = dict.fromkeys(self._places)
        self.review([*self._places, *(e.id for e in self._entities.values() if e.inside)])

    # Linking

    def relink(self) -> None:
        """Link the objects whose places have changed, and have them follow their containers."""
        if self._outdated and not self.proposed:
            self._follow(self._link_outdated())

    def _link_outdated(self) -> list[Entity]:
        outdated, self._outdated = self._outdated, {}
        moves = []
        for id in sorted(outdated):  # the same order on every peer of a match
            if (entity := self._entities.get(id)) is not None:
                place, present = self._choose(entity), place_of(entity)
                if place is not present:
                    moves.append((entity, place))
                    if present is UNKNOWN or present is WITHHELD:
                        entity.inside = None
                    elif present is not None:  # it is seen as before until the tick ends
                        del present.members[entity]
                        self._taken_out[entity] = None
        for entity, place in moves:  # only now, since a bag may swap with the bag around it
            if place is not None:
                self._link(entity, place)
        return [entity for entity, _ in moves]

    def _choose(self, entity: Entity) -> Contents | None:
        places, present = list(self._places.get(entity.id, ())), place_of(entity)
        expected = self._expected.get(entity, 0)
        if self._is_copy(entity):
            places = [p for p in places if p.entity.id == expected and self._is_copy(p.entity)]
        else:
            places = [place for place in places if not self._is_copy(place.entity)]
        if not places or entity.parent is not None:
            return UNKNOWN if expected else WITHHELD if entity in self._withheld else None
        if len(places) > 1 or places[0].counts[entity.id] > 1:
            self._disputed[entity.id] = None
        if not self._is_copy(entity):
            self._expected.pop(entity, None)
            self._withheld.discard(entity)
        return max(
            reversed(places),
            key=lambda p: (not p.entity.kept, p.entity.owner == entity.owner, p is present),
        )

    def _is_copy(self, entity: Entity) -> bool:
        """Return whether this is a host's read-only copy of another zone's object."""
        return self.manager.hosting and not entity.rights and not entity.delegated

    def _link(self, entity: Entity, place: Contents) -> None:
        if (container := place.container) is not None and container.is_seen_with(entity):
            if entity in _around(container):
                self._disputed[entity.id] = None
                return
            _around(container)[-1].inside = None  # it was taken out of `entity` in this tick
        entity.inside = place
        if container is not None:
            place.members[entity] = None

    def _follow(self, moved: Iterable[Entity]) -> None:
        for entity in moved if self.manager.hosting else ():
            self._scene.touched.append(entity)
            if self._scene.grid is not None:
                self._scene.grid.version += 1  # a viewpoint may have moved with it
            if entity.alive and not self._is_copy(entity):
                self.manager.follow_container(entity)

    def finish(self) -> None:
        """End a tick: leave each object in one place, and release those that were taken out."""
        self.undo_proposals()
        self.review(self._disputed)
        self.relink()
        disputed, self._disputed = self._disputed, {}
        for id in sorted(disputed):
            if (entity := self._entities.get(id)) is not None and not self._is_copy(entity):
                self._settle_dispute(entity)
        self.relink()
        self.release_taken_out()
        self.unfinished = bool(self._disputed)

    def release_taken_out(self) -> None:
        """Make ordinary objects of those that were taken out, and not put anywhere else."""
        for entity in self._taken_out:
            if entity.alive and place_of(entity) is None:
                entity.inside = None
        self._taken_out.clear()

    def _settle_dispute(self, entity: Entity) -> None:
        hosting = self.manager.hosting
        for place in list(self._places.get(entity.id, ())):
            container, right = place.entity, place.field.table.right
            if self._is_copy(container) or not (hosting or container.rights & right):
                continue
            chosen = place is place_of(entity)
            if place.counts[entity.id] > 1 if chosen else hosting:
                place.field.evict(container.row, entity.id, chosen)
                if hosting and container.delegated & right:
                    self.manager.revoke(container)
                elif chosen:
                    with self._guard():
                        raise ValueError(_left_twice(place, entity))
        if hosting:
            self.manager.follow_container(entity)

    # What players write

    def has_half_move(self) -> bool:
        """Return whether a player's edits so far may be only half of a move.

        That is so if they leave an object in no place or in two, or name one that is yet to come.
        """
        while self._moving:
            id = self._moving[-1]
            entity, named = self._entities.get(id), len(self._places.get(id, ()))
            placed = entity is not None and place_of(entity) not in (None, WITHHELD)
            if named > 0 if entity is None else named != 1 and placed:
                return True
            self._moving.pop()
        return False

    def proposed_places(self) -> dict[int, Place]:
        """Return where a player's edits so far would put each object that they move, by its id."""
        return {
            id: place
            for id in self._outdated
            for place in self._places.get(id, ())
            if place in self.proposed
        }

    def judge_proposals(self) -> RefusedWrite | None:
        """Accept all of one player's edits of containers, or else undo them all and say why."""
        named = self.proposed_places()
        for id in [id for id in named if id not in self._entities]:  # despawned, or made up
            del named[id]
            for place in [place for place in self._places[id] if place in self.proposed]:
                place.field.evict(place.entity.row, id, False)
                if id >> SERIAL_BITS == place.entity.owner:  # the player may have it still
                    self.manager.revoke(place.entity)
        faults = (self._fault_of(self._entities[id], place) for id, place in named.items())
        refusal, moved = next(filter(None, faults), None), []
        if refusal is None:
            moved = self._link_outdated()
            faults = (_misplaced(self._entities[id], place) for id, place in named.items())
            refusal = next(filter(None, faults), None)
        if refusal is not None:
            self.undo_proposals()
            moved += self._link_outdated()
        self.proposed.clear()
        self._moving.clear()
        self._follow(moved)
        return refusal

    def _fault_of(self, item: Entity, place: Place) -> RefusedWrite | None:
        container, name = place.entity, item.class_layout.name
        others = [each for each in self._places[item.id] if not self._is_copy(each.entity)]
        if item.parent is not None or not isinstance(item.body, place.field.classes):
            return RefusedWrite(container, None, f"{place.label} cannot contain a {name}", False)
        if item.player is not container.player or self._is_copy(item):
            detail = f"{place.label} cannot take a {name} that is not the player's own"
            return RefusedWrite(container, item, detail, False)
        if len(others) > 1 or place.counts[item.id] > 1:
            detail = f"{place.label} cannot take a {name} that is in {others[0].label}"
            return RefusedWrite(container, item, detail, True)
        return None

    def undo_proposals(self) -> None:
        """Restore the containers that a player has written in this batch, and tell the player."""
        proposed, self.proposed, self._moving = self.proposed, {}, []
        for place, former in proposed.items():
            if place.entity.alive:
                place.field.overwrite(place.entity.row, former.read())
                self.manager.revoke(place.entity)


def _around(entity: Entity) -> list[Entity]:
    """Return an object and all that holds it, even by way of a kept container."""
    found = [entity]
    while holder := found[-1].parent or ((place := place_of(found[-1])) and place.container):
        found.append(holder)
    return found


def _misplaced(item: Entity, place: Place) -> RefusedWrite | None:
    if container_of(item) is None:
        why = "which would then contain itself"
    elif depth_of(item) + height_of(item) > MAX_NESTING:
        why = f"as containers nest at most {MAX_NESTING} deep"
    else:
        return None
    detail = f"{place.label} cannot take this {item.class_layout.name}, {why}"
    return RefusedWrite(place.entity, None, detail, False)


def _left_twice(place: Place, entity: Entity) -> str:
    name = entity.class_layout.name
    return f"{place.label} had the same {name} in two slots when the tick ended; it keeps the first"
