"""Finds the objects and players that must change zone together.

A group is an object with its hierarchy of components and contents, all that is tied to it, its
owner, all that its owner owns, and so on. A player is therefore always in the zone that has their
objects.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from replicast.cluster.zone.players import ZonePlayer, zone_player
from replicast.kernel.tables.entity import Entity
from replicast.objects.hierarchy import hierarchy, outermost
from replicast.replication.world_state import store_of


@dataclass(slots=True)
class HandoffGroup:
    """The objects and players that one handoff moves."""

    objects: dict[Entity, None] = field(default_factory=dict)  # only the outermost
    players: dict[ZonePlayer, None] = field(default_factory=dict)

    def entities(self) -> list[Entity]:
        """Return the objects in the order of their spawns, each with its hierarchy."""
        ordered = sorted(self.objects, key=lambda entity: entity.order)
        return [each for entity in ordered for each in hierarchy(entity)]


def group_of(member: Entity | ZonePlayer) -> HandoffGroup:
    """Return the group that an object or a player belongs to."""
    group, waiting = HandoffGroup(), [member]
    while waiting:
        if isinstance(each := waiting.pop(), ZonePlayer):
            if each not in group.players and not each.gone:
                group.players[each] = None
                waiting += each.owned
        elif each.alive and (each := outermost(each)) not in group.objects:
            group.objects[each] = None
            waiting += [*(each.tie or ()), *([zone_player(each.player)] if each.player else ())]
    return group


def leads_group(entity: Entity) -> bool:
    """Return whether this object's position decides which tile its whole group is in.

    The leader is the object that a player of the group sees from, if it is in the group. Otherwise
    it is the object with the lowest id that has a position. Every zone picks the same leader, so
    two zones never pass a group back and forth.
    """
    owner = zone_player(entity.player) if entity.player else None
    sight = owner.interest_settings.interest.sight if owner and not owner.gone else None
    if sight and sight.viewpoints and entity.tie is None:  # a shortcut for the usual case
        anchor = outermost(sight.viewpoints[0].anchor)
        placed = anchor.alive and store_of(anchor).axes
        if anchor is not entity and placed and anchor.player is entity.player:
            return False
    group = group_of(entity)
    sights = [hosted.interest_settings.interest.sight for hosted in group.players]
    anchors = [
        outermost(sight.viewpoints[0].anchor) for sight in sights if sight and sight.viewpoints
    ]
    candidates = [anchor for anchor in anchors if anchor in group.objects and store_of(anchor).axes]
    candidates = candidates or [each for each in group.objects if store_of(each).axes]
    return min(candidates, key=lambda each: each.id, default=None) is entity
