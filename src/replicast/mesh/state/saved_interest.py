"""Saves a host's settings for who sees what, so that the next host can restore them.

An object's settings travel with the object, as an `ObjectVisibility`. A player's settings go to
that player as a `PlayerInterest`, and come back in the player's nomination.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import (
    ObjectVisibility,
    PlayerInterest,
    pack_control,
    unpack_control,
)
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.interest import MAX_VIEWPOINTS, restore_ties, restore_visibility
from replicast.nodes.server.manager import HostManager
from replicast.objects.player import LEAST_BUDGET
from replicast.replication.world_state import store_of
from replicast.storage.snapshots import pack_groups, unpack_groups

DEFAULT_INTEREST = PlayerInterest(None, b"", 0.0)
_PLAIN = ObjectVisibility(b"", 0, 1.0, ())


def visibility_of(entity: Entity, hosted_players: Iterable[HostedPlayer]) -> bytes:
    """Pack an object's groups, tie, priority and pins. The defaults pack to no bytes."""
    pins = (
        (
            hosted_player.player.id,
            hosted_player.interest_settings.interest.pins.get(entity.scene_index),
        )
        for hosted_player in hosted_players
    )
    visibility = ObjectVisibility(
        pack_groups(entity.groups or frozenset()),
        entity.tie[0].id if entity.tie else 0,
        entity.weight / entity.class_layout.options.priority,
        tuple((id, bool(shown)) for id, shown in pins if shown >= 0),
    )
    return b"" if visibility == _PLAIN else pack_control(visibility)


def restore_objects(
    host: HostManager, entities: Iterable[Entity], hosted_players: Mapping[int, HostedPlayer]
) -> None:
    """Give each object the visibility that it carries, skipping any that is unreadable."""
    ties: list[tuple[Entity, int]] = []
    for entity in entities:
        try:
            visibility = unpack_control(entity.visibility) if entity.visibility else _PLAIN
            groups = (
                unpack_groups(visibility.groups)
                if isinstance(visibility, ObjectVisibility)
                else None
            )
        except Malformed:
            continue
        if groups is None:
            continue
        restore_visibility(entity, groups, visibility.priority)
        if entity.parent is None:
            ties.append((entity, visibility.tie))
        for id, shown in visibility.pins:
            if id in hosted_players:
                hosted_players[id].interest_settings.pin(entity, shown)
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
