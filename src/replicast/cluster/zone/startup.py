"""Starting a zone: the game's `setup`, and then what is stored, in the place of what that spawned.

A server's code spawns its level and keeps the objects in hand. So that the same code can be
restored, those *founders* get the ids that they first had, and are then treated as any object that
is here already: they take the stored values, or go if they are not stored.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from replicast.cluster.persistence.recovery import RecoveredState
from replicast.cluster.zone.setup_objects import Founders
from replicast.cluster.zone.transfer_check import screen
from replicast.nodes.shared import spawn_info
from replicast.objects.replica import DespawnReason

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone


def found(zone: Zone, estate: RecoveredState) -> None:
    host, stored = zone._manager, estate.contents
    known = set(estate.founders.values())
    founders = host.founders = Founders(estate.founders)
    zone._atlas._setup(zone)
    host.dispatcher.drain()
    host.founders = None
    founders.check(zone.name)
    screen(stored, host.world_state)
    for entity in list(host.world_state.entities.values()):
        if entity.alive and entity.id in known and entity.id not in stored.snapshots:
            host.world_state.keys.pop(spawn_info.key_in(entity.extra) or "", None)
            host.retire(entity, DespawnReason.OUT_OF_VIEW)
    for key in estate.destroyed:
        host.world_state.keys.setdefault(key, None)
    for id in stored.snapshots.keys() - stored.shared:
        if founder := host.world_state.entities.get(id):
            zone._borders.shared.pop(founder, None)
    zone._baggage.unpack(stored, None, estate.intact)
    host.dispatcher.drain()
    if host.dispatcher.errors:
        host.dispatcher.raise_errors()
