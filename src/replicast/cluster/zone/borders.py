"""Which zones are to hold each of a zone's objects, and which objects have strayed out of it.

Only objects that moved in the tick are looked at, and most of those only to find that they are
still in the box within which nothing changes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from replicast.cluster.shared.tiles import TileLocation
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.transfer import HandoffGroup, party_of
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.replication.world_state import position_of, store_of

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

NOWHERE: Final = frozenset[str]()


class Borders:
    def __init__(self, zone: Zone) -> None:
        self.shared: dict[Entity, None] = {}  # those that every zone is to hold
        self.strays: dict[Entity, str] = {}  # with the tile that each is in
        self._zone = zone
        self._world_state = zone._manager.world_state
        self._tiles = zone._atlas.tiles if zone.bounds is not None else None
        self._places: dict[Entity, TileLocation] = {}
        self._holders: dict[Entity, frozenset[str]] = {}
        self._despawned: list[Entity] = []

    def survey(self) -> None:
        """After the tick's commit, and before its views are sent."""
        for entity in self._despawned:  # whose end the neighbours have now been sent
            self.forget(entity)
        self._despawned.clear()
        moved: dict[Entity, None] = {}
        for store in self._world_state.stores if self._tiles is not None else ():
            if store.axes:
                self._follow(store, moved)
        touched = dict.fromkeys(
            entity.parent or entity for entity in self._world_state.scene.touched
        )
        for entity in touched:
            if not entity.alive:
                self._despawned.append(entity)
            elif self._tiles and store_of(entity).axes and entity not in self._places:
                self._locate(entity, moved)
        groups = [entity.tie or [entity] for entity in moved | touched if entity.alive]
        for group in {id(group): group for group in groups if not is_ghost(group[0])}.values():
            self._assign(group, redescribe=any(member in touched for member in group))

    def _follow(self, store: ClassTables, moved: dict[Entity, None]) -> None:
        assert self._tiles is not None
        first, second = self._tiles._axes
        (xs, x_lane), (ys, y_lane) = store.axes[first], store.axes[min(second, len(store.axes) - 1)]
        x_reals, y_reals, x_width, y_width = xs.reals, ys.reals, xs.width, ys.width
        entities, places = store.entities, self._places
        for table in [xs] if xs is ys else [xs, ys]:
            for row in table.changed.items[: table.changed.size]:
                entity = entities[row]
                if entity is not None and (place := places.get(entity)) is not None:
                    left, top, right, bottom = place.box
                    x, y = x_reals[row * x_width + x_lane], y_reals[row * y_width + y_lane]
                    if not (left <= x <= right and top <= y <= bottom):
                        self._locate(entity, moved)

    def _locate(self, entity: Entity, moved: dict[Entity, None]) -> None:
        assert self._tiles is not None
        if is_ghost(entity):
            return
        place = self._places[entity] = self._tiles._place(position_of(entity))
        moved[entity] = None
        if place.tile == self._zone.name:
            self.strays.pop(entity, None)
        else:
            self.strays[entity] = place.tile

    def _assign(self, group: list[Entity], redescribe: bool) -> None:
        """Tied objects are relayed together, to wherever any of them is wanted."""
        zone, wanted = self._zone, NOWHERE
        for member in group:
            if member in self.shared:
                wanted = frozenset(zone._charter.zones)
            elif place := self._places.get(member):
                wanted |= place.near
        wanted -= {zone.name}
        for member in group:
            if redescribe:
                for name in sorted(wanted & self._holders.get(member, NOWHERE)):
                    zone._neighbours.named(name).describe(member)
            self._relay(member, wanted)

    def _relay(self, entity: Entity, wanted: frozenset[str]) -> None:
        for name in sorted(wanted ^ self._holders.pop(entity, NOWHERE)):
            self._zone._neighbours.named(name).choose(entity, name in wanted)
        if wanted:
            self._holders[entity] = wanted

    def forget(self, entity: Entity) -> None:
        """It is despawned, or another zone's."""
        self._relay(entity, NOWHERE)
        for table in (self._places, self.strays, self.shared):
            table.pop(entity, None)

    def leads(self, entity: Entity) -> bool:
        """Whether its party goes where it goes. Every zone picks the same one, so none disagree."""
        owner = entity.player and entity.player._hosted_player
        sight = owner and not owner.gone and owner.interest_settings.interest.sight
        if sight and sight.viewpoints and entity.tie is None:  # what is usual, found quickly
            anchor = sight.viewpoints[0].anchor
            if anchor is not entity and anchor.alive and anchor.player is entity.player:
                return False
        return _leader(party_of(entity)) is entity


def _leader(party: HandoffGroup) -> Entity | None:
    """What a player sees from, if that is theirs, or else the oldest id that has a position."""
    sights = [
        hosted_player.interest_settings.interest.sight for hosted_player in party.hosted_players
    ]
    anchors = [sight.viewpoints[0].anchor for sight in sights if sight and sight.viewpoints]
    candidates = [anchor for anchor in anchors if anchor in party.objects]
    candidates = candidates or [entity for entity in party.objects if store_of(entity).axes]
    return min(candidates, key=lambda entity: entity.id, default=None)
