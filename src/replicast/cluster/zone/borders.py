"""Decides which zones hold a ghost of each object, and finds objects that have left this tile.

Only the objects that moved in a tick are looked at. Each has a box within which neither answer
changes, so most of them need only a comparison with that box.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from replicast.cluster.shared.tiles import TileLocation, Tiles
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.peering.neighbours import Neighbours
from replicast.cluster.zone.peering.rule_inputs import RuleInputs
from replicast.kernel.interest.boxes import moved_out
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.nodes.shared.manager import family
from replicast.objects.hierarchy import hierarchy
from replicast.replication.world_state import WorldState, position_of, store_of

NOWHERE: Final = frozenset[str]()


class Borders:
    """Tracks where one zone's objects are on the map. `tiles` is None unless the zone is a tile."""

    def __init__(
        self,
        zone: str,
        zones: tuple[str, ...],
        tiles: Tiles | None,
        world_state: WorldState,
        neighbours: Neighbours,
        on_shown: Callable[[Entity, frozenset[str]], None],
    ) -> None:
        self.shared: dict[Entity, None] = {}  # the objects that every zone is to hold
        self.strays: dict[Entity, str] = {}  # those outside this tile, with the tile each is in
        self._zone = zone
        self._zones = zones
        self._tiles = tiles
        self._world_state = world_state
        self._neighbours = neighbours
        self._on_shown = on_shown  # told of an object, and the zones that are to hold it
        self._places: dict[Entity, TileLocation] = {}
        self._holders: dict[Entity, frozenset[str]] = {}
        self._audiences: dict[Entity, object] = {}  # of those held, if they have groups or a tie
        self._despawned: list[Entity] = []
        self._rule_inputs = RuleInputs(world_state, self._holders.__contains__, self._resend)

    def before_commit(self) -> None:
        """Prepare a tick's commit, so that the ghosts get all that their rules may read."""
        if self._holders:
            self._rule_inputs.before_commit()

    def update(self) -> None:
        """Review the objects that moved or changed, after a tick's commit and before sending."""
        for entity in self._despawned:  # the neighbours were sent these despawns last tick
            self.forget(entity)
        self._despawned.clear()
        if self._holders:
            self._rule_inputs.after_commit()
        moved: dict[Entity, None] = {}
        for store in self._world_state.stores if self._tiles is not None else ():
            if store.axes:
                self._follow(store, moved)
        touched: dict[Entity, None] = {}
        for entity in self._world_state.scene.touched:
            touched[top := entity.parent or entity] = None
            if not entity.alive and entity.groups:  # which decide who gets its final values
                for name in sorted(self._holders.get(top.root(), NOWHERE)):
                    self._neighbours.named(name).describe(entity)
        for entity in [entity for entity in touched if entity.alive and entity.inside is not None]:
            del touched[entity]
            moved.pop(entity, None)
            self._follow_container(entity)
        for entity in touched:
            if not entity.alive:
                self._despawned.append(entity)
            elif self._tiles and store_of(entity).axes and entity not in self._places:
                self._locate(entity, moved)
        groups = [entity.tie or [entity] for entity in moved | touched if entity.alive]
        for group in {id(group): group for group in groups if not is_ghost(group[0])}.values():
            self._assign(group, redescribe=any(member in touched for member in group))

    def _follow_container(self, entity: Entity) -> None:
        """Send an object wherever its outermost container is sent, and nowhere else."""
        self.forget(entity)
        if zones := self._holders.get(entity.root()):
            self._describe(entity, zones, regrouped=True)
            self._on_shown(entity, zones)

    def _follow(self, store: ClassTables, moved: dict[Entity, None]) -> None:
        assert self._tiles is not None
        first, second = self._tiles._axes
        for entity in moved_out(store, first, min(second, len(store.axes) - 1), self._places):
            self._locate(entity, moved)

    def _locate(self, entity: Entity, moved: dict[Entity, None]) -> None:
        assert self._tiles is not None
        if is_ghost(entity):
            return
        place = self._places[entity] = self._tiles._place(position_of(entity))
        moved[entity] = None
        if place.tile == self._zone:
            self.strays.pop(entity, None)
        else:
            self.strays[entity] = place.tile

    def _assign(self, group: list[Entity], redescribe: bool) -> None:
        """Send tied objects together, to every zone that wants any of them."""
        wanted = NOWHERE
        for member in group:
            if member in self.shared:
                wanted = frozenset(self._zones)
            elif place := self._places.get(member):
                wanted |= place.near
        wanted -= {self._zone}
        audience = _audience_of(group) if wanted else None
        for member in group:
            regrouped = self._audiences.pop(member, None) != audience
            if audience is not None:
                self._audiences[member] = audience
            if redescribe or regrouped:
                self._describe(member, wanted & self._holders.get(member, NOWHERE), regrouped)
            self._relay(member, wanted)

    def _describe(self, entity: Entity, zones: frozenset[str], regrouped: bool) -> None:
        """Tell zones who may see a ghost. If that has changed, its values go in the same frame.

        A state packet could come before or after the frame, and show a value to the wrong players.
        """
        for neighbour in map(self._neighbours.named, sorted(zones)):
            neighbour.describe(entity)
            for each in hierarchy(entity) if regrouped else ():
                neighbour.resend(each)

    def _resend(self, entity: Entity, root: Entity) -> None:
        for name in sorted(self._holders[root]):
            self._neighbours.named(name).resend(entity)

    def _relay(self, entity: Entity, wanted: frozenset[str]) -> None:
        for name in sorted(wanted ^ self._holders.pop(entity, NOWHERE)):
            self._neighbours.named(name).choose(entity, name in wanted)
        if wanted:
            self._holders[entity] = wanted
            self._on_shown(entity, wanted)

    def forget(self, entity: Entity) -> None:
        """Stop tracking and sending an object that was despawned or handed off."""
        self._relay(entity, NOWHERE)
        for table in (self._places, self.strays, self.shared, self._audiences):
            table.pop(entity, None)


def _audience_of(group: list[Entity]) -> object:
    """Return a value that changes with the groups and the members of a tie, or None for neither."""
    groups = [(each, each.groups) for member in group for each in family(member) if each.groups]
    return (groups, tuple(group)) if groups or len(group) > 1 else None
