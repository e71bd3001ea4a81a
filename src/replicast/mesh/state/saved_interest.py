"""A host's settings for who sees what, in a form that the next host can take up.

An object carries its own `ObjectVisibility`. What concerns a player goes to that player,
as a `PlayerInterest`, and comes back in their pledge.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import ObjectVisibility, PlayerInterest, pack_word, unpack_word
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.interest import MAX_VIEWPOINTS, restore_ties, restore_visibility
from replicast.nodes.server.manager import HostManager
from replicast.objects.player import LEAST_BUDGET
from replicast.replication.world_state import store_of
from replicast.storage.snapshots import pack_groups, unpack_groups

NO_PROSPECT = PlayerInterest(None, b"", 0.0)
_PLAIN = ObjectVisibility(b"", 0, 1.0, ())


def terms_of(entity: Entity, hosted_players: Iterable[HostedPlayer]) -> bytes:
    pins = (
        (hosted_player.player.id, hosted_player.interest_settings.interest.pins.get(entity.seat))
        for hosted_player in hosted_players
    )
    terms = ObjectVisibility(
        pack_groups(entity.groups or frozenset()),
        entity.tie[0].id if entity.tie else 0,
        entity.weight / entity.class_layout.options.priority,
        tuple((id, bool(shown)) for id, shown in pins if shown >= 0),
    )
    return b"" if terms == _PLAIN else pack_word(terms)


def restore_terms(
    host: HostManager, entities: Iterable[Entity], hosted_players: Mapping[int, HostedPlayer]
) -> None:
    ties: list[tuple[Entity, int]] = []
    for entity in entities:
        try:
            terms = unpack_word(entity.terms) if entity.terms else _PLAIN
            groups = unpack_groups(terms.groups) if isinstance(terms, ObjectVisibility) else None
        except Malformed:
            continue
        if groups is None:
            continue
        restore_visibility(entity, groups, terms.priority)
        if entity.parent is None:
            ties.append((entity, terms.tie))
        for id, shown in terms.pins:
            if id in hosted_players:
                hosted_players[id].interest_settings.pin(entity, shown)
    restore_ties(ties, host.tie)


def prospect_of(hosted_player: HostedPlayer) -> PlayerInterest:
    interest = hosted_player.interest_settings.interest
    viewpoints = None
    if interest.sight is not None:
        points = interest.sight.viewpoints
        viewpoints = tuple((p.anchor.id, p.radius, p.reach - p.radius) for p in points)
    return PlayerInterest(
        viewpoints, pack_groups(interest.groups), hosted_player.session.budget or 0.0
    )


def restore_prospect(hosted_player: HostedPlayer, prospect: PlayerInterest) -> None:
    """All but the budget, which would put off part of the download that is about to go."""
    hosted_player.interest_settings.set_groups(unpack_groups(prospect.groups))
    if prospect.viewpoints is not None:
        hosted_player.interest_settings.narrow()
        for id, radius, margin in prospect.viewpoints[:MAX_VIEWPOINTS]:
            if (anchor := hosted_player.world_state.entities.get(id)) and store_of(anchor).axes:
                hosted_player.interest_settings.see_around(anchor, radius, margin)


def restore_budget(hosted_player: HostedPlayer, prospect: PlayerInterest) -> None:
    if prospect.budget and hosted_player.session.budget is None:
        hosted_player.session.set_budget(max(prospect.budget, LEAST_BUDGET))
