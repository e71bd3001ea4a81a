"""Saves a host's settings for who sees what, so that the next host can restore them.

An object's settings travel with the object, as an `ObjectVisibility`, and the newest copy wins. A
player's settings go to that player as a `PlayerInterest`, and come back in the player's nomination.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import ObjectVisibility, PlayerInterest
from replicast.mesh.state.visibility_log import read_visibility
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.interest import (
    MAX_VIEWPOINTS,
    InterestSettings,
    restore_ties,
    restore_visibility,
)
from replicast.nodes.server.manager import HostManager
from replicast.objects.hierarchy import place_of
from replicast.objects.player import LEAST_BUDGET
from replicast.replication.sender import Sender
from replicast.replication.world_state import WorldState, store_of
from replicast.storage.groups import pack_groups, unpack_groups

DEFAULT_INTEREST = PlayerInterest(None, b"", 0.0)


class MeshInterestSettings(InterestSettings):
    """Holds a player's interest settings, and upholds the refusals of the previous host's rules.

    A new host may lack the values that made a rule refuse an object. So its rules cannot pass a
    `withheld` object until they too have refused it.
    """

    def __init__(self, world_state: WorldState, sender: Sender, player_id: int) -> None:
        super().__init__(world_state, sender, player_id)
        self.interest.meshed = True
        self.withheld: set[Entity] = set()

    def set_passed(self, entity: Entity, passed: bool) -> None:
        """Record what the rules have answered, unless the object is withheld."""
        if entity not in self.withheld:
            super().set_passed(entity, passed)
        elif not passed:
            self.withheld.remove(entity)


def visibility_of(
    entity: Entity, hosted_players: Iterable[HostedPlayer], host_id: int
) -> ObjectVisibility:
    """Return an object's groups, tie, priority and pins, and whom its rules have passed."""
    place = entity.inside and place_of(entity)
    index, pins, passed = entity.scene_index, [], []
    for hosted_player in hosted_players:
        id, interest = hosted_player.player.id, hosted_player.interest_settings.interest
        if (shown := interest.pins.get(index)) >= 0:
            pins.append((id, bool(shown)))
        if id == host_id or interest.passed.get(index) >= 0:
            passed.append(id)
    return ObjectVisibility(
        pack_groups(entity.groups or frozenset()),
        entity.tie[0].id if entity.tie else 0,
        entity.weight / entity.class_layout.options.priority,
        tuple(pins),
        tuple(passed) if store_of(entity).ruled else None,
        container=(place.container or entity).id if place else 0,
    )


def restore_objects(
    host: HostManager, entities: Iterable[Entity], viewers: Mapping[int, MeshInterestSettings]
) -> None:
    """Give each object the visibility that it carries. If that is unreadable, hide the object."""
    ties: list[tuple[Entity, int]] = []
    for entity in entities:
        visibility = read_visibility(entity.visibility)
        try:
            groups = None if visibility is None else unpack_groups(visibility.groups)
        except Malformed:
            groups = None
        if visibility is None or groups is None:
            for viewer in viewers.values():
                viewer.pin(entity, False)
            continue
        restore_visibility(entity, groups, visibility.priority)
        if entity.parent is None:
            ties.append((entity, visibility.tie))
        if visibility.passed is not None:
            for id, viewer in viewers.items():
                viewer.set_passed(entity, id in visibility.passed)
                if id not in visibility.passed:
                    viewer.withheld.add(entity)
        for id, shown in visibility.pins:
            if id in viewers:
                viewers[id].pin(entity, shown)
    restore_ties(ties, host.tie)


def interest_of(hosted_player: HostedPlayer) -> PlayerInterest:
    """Return a player's viewpoints, groups and bandwidth budget, to be saved."""
    interest = hosted_player.interest_settings.interest
    viewpoints = None
    if interest.sight is not None:
        points = interest.sight.viewpoints
        viewpoints = tuple((p.anchor.id, p.radius, p.reach - p.radius) for p in points)
    return PlayerInterest(
        viewpoints, pack_groups(interest.groups), hosted_player.session.budget or 0.0
    )


def restore_interest(hosted_player: HostedPlayer, interest: PlayerInterest) -> None:
    """Restore a player's viewpoints and groups. `restore_budget` restores the rest."""
    hosted_player.interest_settings.set_groups(unpack_groups(interest.groups))
    if interest.viewpoints is not None:
        hosted_player.interest_settings.narrow()
        for id, radius, margin in interest.viewpoints[:MAX_VIEWPOINTS]:
            if (anchor := hosted_player.world_state.entities.get(id)) and store_of(anchor).axes:
                hosted_player.interest_settings.see_around(anchor, radius, margin)


def restore_budget(hosted_player: HostedPlayer, interest: PlayerInterest) -> None:
    """Restore a player's bandwidth budget, unless the game has already set a new one.

    Call it after the new host's download has been sent, since a budget would delay part of that.
    """
    if interest.budget and hosted_player.session.budget is None:
        hosted_player.session.set_budget(max(interest.budget, LEAST_BUDGET))
