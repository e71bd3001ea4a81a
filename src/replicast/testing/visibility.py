"""What a player may see, worked out the slow and obvious way, without the kernel's shortcuts."""

from __future__ import annotations

import math

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.objects.hierarchy import place_of
from replicast.replication.per_viewer import sees_group
from replicast.replication.world_state import store_of
from replicast.schema.roles import OWNER

FORBIDDEN, FAR, ON_THE_EDGE, SEEN, OWN = range(5)


def must_see(entity: Entity, hosted: HostedPlayer) -> bool | None:
    """Return whether a player must see an object.

    Returns None for an object in the margin of a viewpoint, where either answer is right.
    """
    if store_of(entity).index not in hosted.agreement.by_index or not hosted.hello.replicate:
        return False
    if entity.parent is not None:
        return _level(entity, hosted) != FORBIDDEN and must_see(entity.parent, hosted)
    if (place := place_of(entity)) is not None:
        container = place.container
        if container is None or _level(entity, hosted) == FORBIDDEN:
            return False
        seen, group = must_see(container, hosted), container.class_layout.groups[place.group]
        return seen if seen is False or sees_group(container, group, hosted.player) else False
    levels = [_level(member, hosted) for member in entity.tie or [entity]]
    best = max(levels)
    if _level(entity, hosted) == FORBIDDEN or (best != OWN and FORBIDDEN in levels):
        return False
    return None if best == ON_THE_EDGE else best >= SEEN


def _level(entity: Entity, hosted: HostedPlayer) -> int:
    interest, options = hosted.interest_settings.interest, entity.class_layout.options
    if entity.player is hosted.player:
        return OWN
    if options.visible is OWNER:
        return FORBIDDEN
    if (pin := interest.pins.get(entity.scene_index)) >= 0:
        return SEEN if pin else FORBIDDEN
    if options.always_visible:
        return SEEN
    if entity.groups and not entity.groups & interest.groups:
        return FORBIDDEN
    if store_of(entity).ruled and interest.passed.get(entity.scene_index) < 0:
        return FORBIDDEN  # a rule's last answer stands until it is asked again
    if interest.sight is None or options.position is None:
        return SEEN
    level = FAR
    for point in interest.sight.viewpoints:
        anchor = point.anchor.site()
        centre = _position(anchor) if point.anchor.alive else (point.x, point.y, point.z)
        distance = math.dist(centre, _position(entity))
        slack = _rounding(entity) + _rounding(anchor) + 1e-9 * point.reach
        if distance + slack <= point.radius:
            return SEEN
        if distance - slack <= point.reach:
            level = ON_THE_EDGE
    return level


def _fields(entity: Entity) -> list[str]:
    position = entity.class_layout.options.position
    return [position] if isinstance(position, str) else list(position)


def _position(entity: Entity) -> tuple[float, ...]:
    values = [getattr(entity.body, name) for name in _fields(entity)]
    return (*(values[0] if len(values) == 1 else values), 0.0)[:3]


def _rounding(entity: Entity) -> float:
    """Return the position's rounding error: a move too small to send does not update the grid."""
    return 2.0 * max(
        entity.class_layout.fields[name].options.precision or 0 for name in _fields(entity)
    )
