"""The settings that decide what one player sees. The kernel's `InterestFilter` applies them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.interest.proximity import AreaOfInterest, Viewpoint
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import layout_of
from replicast.replication.sender import Sender
from replicast.replication.world_state import WorldState, store_of, world_state_of

MAX_VIEWPOINTS = 1024


class InterestSettings:
    """Holds one player's viewpoints, groups, and hidden or shown objects, for one world.

    Each change marks the objects that the player's view must review.
    """

    def __init__(self, world_state: WorldState, sender: Sender, player_id: int) -> None:
        self.interest = InterestFilter(player_id, False)
        self._world_state = world_state
        self.sender = sender
        self._closed = False

    def see_around(self, entity: Entity, radius: float, margin: float) -> None:
        """Add a viewpoint that follows an object, or replace the one that already does."""
        self._require_here(entity)
        if not store_of(entity).axes:
            raise ValueError(f"{layout_of(entity).name} has no position; declare it with position=")
        if self._closed:
            return
        sight = self.narrow()
        others = [p for p in sight.viewpoints if p.anchor.alive and p.anchor is not entity]
        if len(others) >= MAX_VIEWPOINTS:
            raise ValueError(f"a player has at most {MAX_VIEWPOINTS} viewpoints")
        self._look_from(sight, [*others, Viewpoint(entity, radius, margin)])

    def narrow(self) -> AreaOfInterest:
        """From now on, let the player see an object that has a position only near a viewpoint."""
        if self.interest.sight is None:
            self.interest.sight = AreaOfInterest(self._world_state.scene)
            self._world_state.sights.append(self.interest.sight)
            self._review_all()
        return self.interest.sight

    def stop_seeing_around(self, obj: object) -> None:
        """Remove the viewpoint that follows `obj`, if there is one."""
        if sight := self.interest.sight:
            self._look_from(sight, [p for p in sight.viewpoints if p.anchor.body is not obj])

    def _look_from(self, sight: AreaOfInterest, viewpoints: list[Viewpoint]) -> None:
        sight.viewpoints = viewpoints
        sight.invalidate()
        self._world_state.sights_changed = True

    def set_groups(self, groups: frozenset[Hashable]) -> None:
        """Replace the player's visibility groups."""
        if groups != self.interest.groups:
            self.interest.groups = groups
            self._review_all()

    def pin(self, entity: Entity, shown: bool | None) -> None:
        """Always show an object (True), always hide it (False), or undo either (None)."""
        self._require_here(entity)
        if shown is None:
            self.interest.pins.discard(entity.scene_index)
        else:
            self.interest.pins.put(entity.scene_index, shown)
        self._review(entity)

    def set_passed(self, entity: Entity, passed: bool) -> None:
        """Record whether the game's visibility rules let the player see an object."""
        if passed != (self.interest.passed.get(entity.scene_index) >= 0):
            if passed:
                self.interest.passed.put(entity.scene_index, 1)
            else:
                self.interest.passed.discard(entity.scene_index)
            self._review(entity)

    def close(self) -> None:
        """Stop tracking the viewpoints, because the player has left this world."""
        if self.interest.sight is not None and not self._closed:
            self._world_state.sights.remove(self.interest.sight)
        self._closed = True

    def _require_here(self, entity: Entity) -> None:
        if world_state_of(entity) is not self._world_state:
            its, theirs = world_state_of(entity).name, self._world_state.name
            worlds = f"world {its!r}, and the player is in {theirs!r}"
            raise ValueError(f"this {layout_of(entity).name} is in {worlds}")

    def _review(self, entity: Entity) -> None:
        if self.sender.view is not None and not self._closed:
            self.sender.view.touched.append(entity)

    def _review_all(self) -> None:
        if self.sender.view is not None and not self._closed:
            self.sender.view.touched.extend(self._world_state.entities.values())


def restore_visibility(entity: Entity, groups: frozenset[Hashable], priority: float) -> None:
    """Give an object the groups and the relative priority that another host saved for it."""
    entity.groups = groups or None
    entity.weight = priority * layout_of(entity).options.priority


def restore_ties(saved: Iterable[tuple[Entity, int]], tie: Callable[[list[Entity]], None]) -> None:
    """Call `tie` for each set of objects that were saved with the same tie id. 0 means no tie."""
    ties: dict[int, list[Entity]] = {}
    for entity, id in saved:
        if id:
            ties.setdefault(id, []).append(entity)
    for members in ties.values():
        tie(members)
