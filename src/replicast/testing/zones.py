"""Compares the zones of a cluster with each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.zone import Zone
from replicast.introspection import (
    border_of,
    ghosts_of,
    hosted_players_of,
    is_shared,
    world_state_of,
)
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import store_of
from replicast.testing.convergence import name_of


def disagreements(zones: list[Zone]) -> Iterator[str]:
    """Yield a description of each way in which the zones disagree.

    Each object must belong to one zone, each ghost must equal its original, and no zone may lack a
    ghost that it should have.
    """
    originals: dict[int, tuple[Zone, Entity]] = {}
    for zone in zones:
        for id, entity in world_state_of(zone.world).entities.items():
            first = None if is_ghost(entity) else originals.setdefault(id, (zone, entity))[0]
            if first not in (None, zone):
                yield f"{zone!r}: has {name_of(entity)}, and so has {first!r}"
    running = {zone.name for zone in zones}
    for zone in zones:
        held = world_state_of(zone.world).entities
        for ghost, source in ghosts_of(zone).items():
            if ghost.id in originals:
                yield from (f"{zone!r}: {each}" for each in _fields(ghost, *originals[ghost.id]))
            elif source in running:
                yield f"{zone!r}: holds a copy of {name_of(ghost)}, which no zone has"
        for id, (origin, entity) in originals.items():
            if id not in held and _is_due(entity.root(), origin, zone):
                yield f"{zone!r}: lacks {name_of(entity)}, of {origin!r}"


def _is_due(entity: Entity, origin: Zone, zone: Zone) -> bool:
    if entity.owner in hosted_players_of(zone):
        return False
    border, axes = border_of(origin), store_of(entity).axes
    if is_shared(origin, entity) or not (border and axes and origin.bounds and zone.bounds):
        return is_shared(origin, entity)
    tiled_axes, width = border
    tiled = (axes[min(axis, len(axes) - 1)] for axis in tiled_axes)
    x, y = (table.reals[entity.row * table.width + offset] for table, offset in tiled)
    left, top, right, bottom = zone.bounds
    return max(left - x, x - right, top - y, y - bottom) <= width


def _fields(ghost: Entity, origin: Zone, original: Entity) -> Iterator[str]:
    def identify(target: Any) -> int | None:
        id: int = target.__entity__.id
        both = id in ghost.world_state.entities and id in original.world_state.entities
        return id if target.__entity__.alive and both else None

    if (ghost.owner, ghost.groups) != (original.owner, original.groups):
        yield f"its copy of {name_of(ghost)} has another owner, or other groups, than in {origin!r}"
    for name in ghost.class_layout.columns.keys() & original.class_layout.columns.keys():
        group = ghost.class_layout.groups[ghost.class_layout.columns[name].group]
        if group.group_options.delivery != "once":
            here, there = (getattr(each.body, name) for each in (ghost, original))
            ours, theirs = (each.class_layout.columns[name].kind for each in (ghost, original))
            if ours.plain(here, identify) != theirs.plain(there, identify):
                yield f"{name_of(ghost)}.{name} is {here!r:.80}, but in {origin!r} {there!r:.80}"
