"""Decides whether one player sees an object. The first line that applies decides:

    it is the player's own                              seen
    it was hidden, or shown, to the player              as asked
    its class is always visible                         seen
    it has groups, and the player is in none of them    forbidden
    the game's rule has not passed it                   forbidden
    it has a position, and the player has viewpoints    seen while near one
    otherwise                                           seen

Tied objects are seen when one is seen and none is forbidden. When one is the player's own, all
are seen but the forbidden.
A component is seen with its object, and contents with the field that holds them, unless they are
themselves forbidden.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.containers import IntMap
from replicast.kernel.interest.proximity import AreaOfInterest, SpatialIndex
from replicast.kernel.tables.entity import Contents, Entity

FORBIDDEN: Final = 0
FAR: Final = 1
SEEN: Final = 2
OWN: Final = 3


class InterestFilter:
    """Decides which objects are sent to one viewer.

    With `upward`, the viewer is the host or a peer, and is sent only what this node may write.
    """

    def __init__(self, player: int, upward: bool) -> None:
        self.player = player
        self.upward = upward
        self.sees_all = False  # for a viewer that is no player: every object and every row
        self.chosen: dict[Entity, None] | None = None  # or every row of just these objects
        self.meshed = False  # whether owners send the viewer their state themselves
        self.permits: dict[int, int] | None = None  # for a peer: the epoch granted, by object id
        self.sight: AreaOfInterest | None = None
        self.groups: frozenset[Any] = frozenset()
        self.pins = IntMap()  # by entity index: 1 if shown, 0 if hidden
        self.passed = IntMap()  # the entity indices that the game's rule allows
        self.access: Any = None  # asks the game's rules which containers the viewer may see into
        self.registered: dict[tuple[int, bool], bool] | None = None  # cached per tie in a review

    def wants(self, entity: Entity) -> bool:
        """Return whether the viewer should hold the object or, if it is despawned, should have."""
        if self.sees_all:
            return self.chosen is None or entity.root() in self.chosen
        if self.permits is not None:
            return entity.held_rights != 0 and self.permits.get(entity.id) == entity.epoch
        if self.upward:
            return entity.proposed or entity.held_rights != 0
        if entity.parent is not None:
            return self._verdict(entity) != FORBIDDEN and self.wants(entity.parent)
        if entity.inside is not None:
            return self._verdict(entity) != FORBIDDEN and self._sees_into(entity.inside)
        if entity.tie is None:
            return self._verdict(entity) >= SEEN
        if self._verdict(entity) == FORBIDDEN:
            return False
        if self.registered is None:
            return self._wants_tie(entity.tie, entity.alive)
        key = id(entity.tie), entity.alive
        if key not in self.registered:
            self.registered[key] = self._wants_tie(entity.tie, entity.alive)
        return self.registered[key]

    def _sees_into(self, contents: Contents) -> bool:
        container = contents.container
        if container is None or not self.wants(container):
            return False
        if contents.ruled:
            return self.access is not None and bool(self.access.allows(contents))
        return contents.shared or (contents.owner_only and container.owner == self.player)

    def _wants_tie(self, tie: list[Entity], alive: bool) -> bool:
        best = FORBIDDEN
        worst = OWN
        for member in tie:
            if alive and not member.alive:  # it leaves the tie at the end of the tick
                continue
            visibility = self._verdict(member)
            best = max(best, visibility)
            worst = min(worst, visibility)
        return best == OWN or (best == SEEN and worst != FORBIDDEN)

    def _verdict(self, entity: Entity) -> int:
        store = entity.store
        if entity.owner == self.player:
            return OWN
        if store is None or store.owner_only:
            return FORBIDDEN
        pin = self.pins.get(entity.scene_index) if self.pins.size else -1
        if pin >= 0:
            return SEEN if pin else FORBIDDEN
        if store.always_visible:
            return SEEN
        groups = entity.groups if entity.alive else entity.final_groups
        if groups is not None and groups.isdisjoint(self.groups):
            return FORBIDDEN
        if store.ruled and self.passed.get(entity.scene_index) < 0:
            return FORBIDDEN
        if self.sight is not None and store.axes and not self.sight.near(entity):
            return FAR
        return SEEN

    def concerning(self, scene: SpatialIndex, held: IntMap, waiting: IntMap) -> list[Entity]:
        """Return those of the tick's touched objects that may matter to this viewer.

        `held` and `waiting` have the entity indices of what the viewer has, and is about to get.
        """
        if not scene.touched or self.sight is None:
            return scene.touched
        index = scene.touched_index
        index.begin(scene.touched, self.player)
        index.match(held)
        index.match(waiting)
        index.match_list(self.sight.watched)
        index.match(self.pins)
        index.match(self.passed)
        return index.finish(scene.touched)

    def forget(self, entity: Entity) -> None:
        """Drop what is stored about a despawned object, so that its index can be reused."""
        self.pins.discard(entity.scene_index)
        self.passed.discard(entity.scene_index)
        if self.sight is not None:
            self.sight.forget(entity)

    def urgency(self, entity: Entity) -> float:
        """Return the object's send priority for this viewer, which falls with distance."""
        return entity.weight * (1.0 if self.sight is None else self.sight.closeness(entity))
