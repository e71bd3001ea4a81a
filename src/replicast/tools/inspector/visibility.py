"""Explains in words why a player does or does not see an object. It mirrors `InterestFilter`."""

from __future__ import annotations

import math
from typing import Any, Final, NamedTuple

from replicast.introspection import rules_for
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import host_of
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import place_of
from replicast.replication.world_state import position_of, store_of, world_state_of
from replicast.schema.roles import OWNER

FORBIDDEN, FAR, SEEN, OWN = range(4)
MOST_GROUPS: Final = 5


class VisibilityReason(NamedTuple):
    """How visible an object is to a player, from `FORBIDDEN` to `OWN`, and the reason in words."""

    level: int
    why: str


def explain(entity: Entity, hosted: HostedPlayer) -> dict[str, Any]:
    """Return `sees`, whether the player has been sent the object, and `why`, what decided that."""
    sees = hosted.sees(entity)
    level, why = _obstacle(entity, hosted) or _visibility(entity, hosted)
    if level >= SEEN and not sees:
        why = f"{why}, but it is waiting to be sent: for the next tick, or for bandwidth"
    elif level < SEEN and sees:
        why = f"{why}, so it leaves their view with the next tick"
    return {"sees": sees, "why": why}


def withheld(entity: Entity, hosted: HostedPlayer) -> dict[str, str]:
    """Return the fields of a visible object that the player does not get as they are, and why."""
    view = hosted.session.sender.view
    agreed = hosted.agreement.by_index.get(store_of(entity).index)
    if view is None or agreed is None or not view.holds(entity):
        return {}
    notes = dict.fromkeys(layout_of(entity).columns, "their build lacks it")
    for group in layout_of(entity).groups:
        if group.group_options.host_only:
            notes |= {column.name: "only the host sees it" for column in group.columns}
    for code, layout in enumerate(agreed.layouts, agreed.first_table):
        options, feed = layout_of(entity).groups[layout.group].group_options, view.feed(code)
        if feed is not None and feed.alias_of(entity) >= 0:
            note = "they get a value of their own" if options.computed else ""
        else:
            note = "only its owner sees it" if options.visible is OWNER else "its rule hides it"
        notes |= {column.name: note for column in layout.columns}
    return {name: note for name, note in notes.items() if note}


def is_host_player(hosted: HostedPlayer) -> bool:
    """Return whether this is the hosting peer's own player."""
    return hosted.player.id == host_of(hosted).player_id


def _obstacle(entity: Entity, hosted: HostedPlayer) -> VisibilityReason | None:
    """Return what decides the matter before interest is considered, or None if nothing does."""
    if is_host_player(hosted):
        return VisibilityReason(OWN, "they are the host, which holds everything")
    if hosted.world_state is not world_state_of(entity):
        theirs, its = hosted.world_state.name, world_state_of(entity).name
        why = f"they are in the world {theirs!r}, and it is in {its!r}"
    elif not hosted.hello.replicate:
        why = "they connected with replicate=False, and are sent no objects"
    elif hosted.session.sender.view is None:
        cause = "held by hold()" if hosted.held else "loading" if hosted.loading else "next in line"
        why = f"their download has not begun: they are {cause}"
    elif store_of(entity).index not in hosted.agreement.by_index:
        why = f"their build of the game has no {layout_of(entity).name}"
    else:
        return None
    return VisibilityReason(FORBIDDEN, why)


def _visibility(entity: Entity, hosted: HostedPlayer) -> VisibilityReason:
    own = _own_visibility(entity, hosted)
    if entity.parent is not None and own.level != FORBIDDEN:
        level, why = _obstacle(entity.parent, hosted) or _visibility(entity.parent, hosted)
        return VisibilityReason(level, f"it is part of {label(entity.parent)}, of which: {why}")
    if (place := place_of(entity)) is not None and own.level != FORBIDDEN:
        if (container := place.container) is None:
            return VisibilityReason(FORBIDDEN, f"it is in {place.label}")
        level, why = _obstacle(container, hosted) or _visibility(container, hosted)
        if level >= SEEN and not hosted.interest_settings.interest.wants(entity):
            return VisibilityReason(FORBIDDEN, f"it is in {place.label}, which they may not see")
        return VisibilityReason(level, f"it is in {label(container)}, of which: {why}")
    tied = [(own, entity), *((_own_visibility(each, hosted), each) for each in entity.tie or ())]
    reason, decider = max(tied, key=lambda pair: pair[0].level)
    if reason.level != OWN or own.level == FORBIDDEN:
        barred = [pair for pair in tied if pair[0].level == FORBIDDEN]
        reason, decider = barred[0] if barred else (reason, decider)
    if decider is entity:
        return reason
    return VisibilityReason(reason.level, f"it is tied to {label(decider)}, of which: {reason.why}")


def _own_visibility(entity: Entity, hosted: HostedPlayer) -> VisibilityReason:
    interest = hosted.interest_settings.interest
    store, name = store_of(entity), layout_of(entity).name
    if entity.owner == interest.player:
        return VisibilityReason(OWN, "they own it")
    if store.owner_only:
        return VisibilityReason(FORBIDDEN, f"{name} has visible=rc.OWNER, and they do not own it")
    if (pin := interest.pins.get(entity.scene_index)) >= 0:
        shown = VisibilityReason(SEEN, "show() has shown it to them")
        return shown if pin else VisibilityReason(FORBIDDEN, "hide() has hidden it from them")
    if store.always_visible:
        return VisibilityReason(SEEN, f"{name} has always_visible=True")
    if entity.groups is not None and entity.groups.isdisjoint(interest.groups):
        groups = f"it is for the groups {_list(entity.groups)}"
        return VisibilityReason(FORBIDDEN, f"{groups}, and they are in {_list(interest.groups)}")
    if store.ruled and interest.passed.get(entity.scene_index) < 0:
        names = (getattr(it, "__name__", "with no name") for it in rules_for(hosted, store.index))
        rules = " or ".join(names)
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
    """Return an object's class and id, as in "Ship #12", for display."""
    return f"{layout_of(entity).name} #{entity.id}"
