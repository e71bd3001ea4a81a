"""Why a player does or does not see an object, in words. It follows the kernel's `Interest`."""

from __future__ import annotations

import math
from typing import Any, Final, NamedTuple

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.replication.world_state import position_of, store_of
from replicast.schema.roles import OWNER

FORBIDDEN, FAR, SEEN, OWN = range(4)
MOST_GROUPS: Final = 5


class VisibilityReason(NamedTuple):
    standing: int
    why: str


def explain(entity: Entity, hosted_player: HostedPlayer) -> dict[str, Any]:
    """`sees` is what the player has been sent, and `why` the setting that decided it."""
    sees = hosted_player.sees(entity)
    standing, why = _obstacle(entity, hosted_player) or _verdict(entity, hosted_player)
    if standing >= SEEN and not sees:
        why = f"{why}, but it is waiting to be sent: for the next tick, or for bandwidth"
    elif standing < SEEN and sees:
        why = f"{why}, so it leaves their view with the next tick"
    return {"sees": sees, "why": why}


def withheld(entity: Entity, hosted_player: HostedPlayer) -> dict[str, str]:
    """The fields of an object in view that a player does not get as they are, and why."""
    view = hosted_player.session.sender.view
    agreed = hosted_player.agreement.by_index.get(store_of(entity).index)
    if view is None or agreed is None or not view.holds(entity):
        return {}
    notes = dict.fromkeys(entity.class_layout.columns, "their build lacks it")
    for code, layout in enumerate(agreed.layouts, agreed.first_table):
        group_options, feed = (
            entity.class_layout.groups[layout.group].group_options,
            view.feed(code),
        )
        if feed is not None and feed.alias_of(entity) >= 0:
            note = "they get a value of their own" if group_options.computed else ""
        else:
            note = (
                "only its owner sees it" if group_options.visible is OWNER else "its rule hides it"
            )
        notes |= {column.name: note for column in layout.columns}
    return {name: note for name, note in notes.items() if note}


def is_resident(hosted_player: HostedPlayer) -> bool:
    """Whether they are a hosting peer's own player."""
    return hosted_player.player.id == hosted_player.host.player_id


def _obstacle(entity: Entity, hosted_player: HostedPlayer) -> VisibilityReason | None:
    """What comes before any question of interest."""
    if is_resident(hosted_player):
        return VisibilityReason(OWN, "they are the host, which holds everything")
    if hosted_player.world_state is not entity.world_state:
        theirs, its = hosted_player.world_state.name, entity.world_state.name
        why = f"they are in the world {theirs!r}, and it is in {its!r}"
    elif not hosted_player.hello.replicate:
        why = "they connected with replicate=False, and are sent no objects"
    elif hosted_player.session.sender.view is None:
        cause = (
            "held by hold()"
            if hosted_player.held
            else "loading"
            if hosted_player.loading
            else "next in line"
        )
        why = f"their download has not begun: they are {cause}"
    elif store_of(entity).index not in hosted_player.agreement.by_index:
        why = f"their build of the game has no {entity.class_layout.name}"
    else:
        return None
    return VisibilityReason(FORBIDDEN, why)


def _verdict(entity: Entity, hosted_player: HostedPlayer) -> VisibilityReason:
    own = _alone(entity, hosted_player)
    if entity.parent is not None and own.standing != FORBIDDEN:
        standing, why = _obstacle(entity.parent, hosted_player) or _verdict(
            entity.parent, hosted_player
        )
        return VisibilityReason(standing, f"it is part of {label(entity.parent)}, of which: {why}")
    tied = [(own, entity), *((_alone(each, hosted_player), each) for each in entity.tie or ())]
    verdict, decider = max(tied, key=lambda pair: pair[0].standing)
    if verdict.standing != OWN or own.standing == FORBIDDEN:
        barred = [pair for pair in tied if pair[0].standing == FORBIDDEN]
        verdict, decider = barred[0] if barred else (verdict, decider)
    if decider is entity:
        return verdict
    return VisibilityReason(
        verdict.standing, f"it is tied to {label(decider)}, of which: {verdict.why}"
    )


def _alone(entity: Entity, hosted_player: HostedPlayer) -> VisibilityReason:
    interest, store, name = (
        hosted_player.interest_settings.interest,
        store_of(entity),
        entity.class_layout.name,
    )
    if entity.owner == interest.player:
        return VisibilityReason(OWN, "they own it")
    if store.owner_only:
        return VisibilityReason(FORBIDDEN, f"{name} has visible=rc.OWNER, and they do not own it")
    if (pin := interest.pins.get(entity.seat)) >= 0:
        shown = VisibilityReason(SEEN, "show() has shown it to them")
        return shown if pin else VisibilityReason(FORBIDDEN, "hide() has hidden it from them")
    if store.always_visible:
        return VisibilityReason(SEEN, f"{name} has always_visible=True")
    if entity.groups is not None and entity.groups.isdisjoint(interest.groups):
        groups = f"it is for the groups {_list(entity.groups)}"
        return VisibilityReason(FORBIDDEN, f"{groups}, and they are in {_list(interest.groups)}")
    if store.ruled and interest.passed.get(entity.seat) < 0:
        rulings = [r for r in hosted_player.host.rules.rulings if store.index in r.indices]
        rules = " or ".join(getattr(r.rule, "__name__", "with no name") for r in rulings)
        return VisibilityReason(FORBIDDEN, f"the rule {rules} refused it when last asked")
    if interest.sight is None or not store.axes:
        lack = "they have no viewpoint" if store.axes else f"{name} has no position"
        return VisibilityReason(SEEN, f"nothing hides it, and {lack} to limit their view")
    return VisibilityReason(
        SEEN if interest.sight.near(entity) else FAR, _distance(entity, interest.sight)
    )


def _distance(entity: Entity, sight: Any) -> str:
    if not sight.viewpoints:
        return "they see only around viewpoints, and have none left"
    place = (*position_of(entity), 0.0)[:3]
    distances = [(math.dist(place, (p.x, p.y, p.z)), p) for p in sight.viewpoints]
    distance, point = min(distances, key=lambda pair: pair[0] - pair[1].radius)
    margin = sight.near(entity) and distance > point.radius
    where = "within" if distance <= point.radius else "in the margin of" if margin else "beyond"
    viewpoint = f"their viewpoint {label(point.anchor)}"
    return f"it is {distance:,.1f} from {viewpoint}, {where} its radius of {point.radius:g}"


def _list(groups: frozenset[Any]) -> str:
    names = sorted(f"{group!r:.40}" for group in groups)
    return ", ".join(names[:MOST_GROUPS]) + ", …" * (len(names) > MOST_GROUPS) or "none"


def label(entity: Entity) -> str:
    return f"{entity.class_layout.name} #{entity.id}"
