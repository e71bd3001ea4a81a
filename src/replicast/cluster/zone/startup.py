"""Starts a zone: runs the game's `setup`, then restores the stored state over what that spawned.

A server's code spawns its level and keeps references to the objects. So that the same code can be
restored, those objects get the ids that they first had. They are then treated like any object that
is already here: they take the stored values, or are removed if they are not stored.
"""

from __future__ import annotations

from collections.abc import Callable

from replicast.cluster.persistence.records import RecoveredState
from replicast.cluster.persistence.setup_objects import SetupObjects
from replicast.cluster.zone.borders import Borders
from replicast.cluster.zone.manager import ZoneManager
from replicast.cluster.zone.transfer import TransferCodec
from replicast.nodes.shared import spawn_info
from replicast.objects.replica import DespawnReason
from replicast.storage.world_changes import is_saved


def set_up_and_restore(
    zone: str,
    setup: Callable[[], object],
    recovered: RecoveredState,
    host: ZoneManager,
    borders: Borders,
    transfers: TransferCodec,
) -> None:
    """Run `setup`, then apply `recovered`."""
    world_state, stored = host.world_state, recovered.contents
    known = set(recovered.setup_ids.values())
    setup_objects = host.setup_objects = SetupObjects(recovered.setup_ids)
    setup()
    host.dispatcher.drain()
    host.setup_objects = None
    setup_objects.check(zone)
    transfers.check(stored)
    for entity in list(world_state.entities.values()):
        if (
            entity.alive
            and entity.id in known
            and entity.id not in stored.snapshots
            and is_saved(entity)
        ):
            world_state.keys.pop(spawn_info.key_in(entity.extra) or "", None)
            host.retire(entity, DespawnReason.OUT_OF_VIEW)
    for key in recovered.destroyed:
        world_state.keys.setdefault(key, None)
    for id in stored.snapshots.keys() - stored.shared:
        if spawned := world_state.entities.get(id):
            borders.shared.pop(spawned, None)
    transfers.unpack(stored, None, recovered.intact)
    host.dispatcher.drain()
