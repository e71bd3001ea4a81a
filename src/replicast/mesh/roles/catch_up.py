"""Brings the world of a peer that is about to host to the merged state, while it is a follower."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from contextlib import suppress

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.state.final_values import written_by
from replicast.mesh.state.merge import BACKUP, FROM_OWNER, MergedObject
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.rollback import DESTROYED, Rollback
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.objects import events
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.replication.weights import Quota, is_limited
from replicast.replication.world_state import store_of
from replicast.storage.snapshots import apply_snapshot


class ObjectCatchUp:
    """Spawns, updates and despawns this peer's objects, with the events that a follower gets."""

    def __init__(self, mesh: MeshState, tick: int, keep_alive: Callable[[], None]) -> None:
        """`keep_alive` is called often, since a large world takes seconds."""
        self._mesh = mesh
        self._keep_alive = keep_alive
        self._tick = tick
        self._quotas = defaultdict[int, Quota](lambda: Quota(mesh.settings.max_weight))
        self._indices = {each.name: i for i, each in enumerate(mesh.world_state.class_layouts)}
        self._trusted = {BACKUP, mesh.peers.host_player and mesh.peers.host_player.id}

    def apply(self, objects: Mapping[int, MergedObject], rollback: Rollback) -> None:
        """Make the world hold `objects`, apart from those that `rollback` has as destroyed."""
        mesh = self._mesh
        client_manager, world_state = mesh.client_manager, mesh.world_state
        self._roll_back(rollback)
        parents_first = sorted(
            objects.items(), key=lambda pair: bool(spawn_info.parent_in(pair[1].snapshot.extra))
        )
        made = [
            entity
            for id, merged in parents_first
            if id not in world_state.entities
            and id not in mesh.tombstones
            and (entity := self._make(merged))
        ]
        later: list[events.Event] = []
        fresh = set(made)
        for id, merged in objects.items():
            if id not in mesh.tombstones and (entity := world_state.entities.get(id)):
                happened = self._update(entity, merged)
                later += [] if entity in fresh else happened
        for entity, fields in rollback.final_values(world_state.entities):
            self._write(entity, fields, ())
        world_state.references.relink(client_manager.report.changes)
        for entity in made:
            client_manager.report.changes.pop(entity, None)
            client_manager.dispatcher.spawned(entity, SpawnReason.DOWNLOADED)
        for event in later:
            client_manager.dispatcher.dispatch(event)
        client_manager.report.unplaced.clear()  # the download corrects whatever was refused
        client_manager.dispatch_changes()
        for id, reason_code in mesh.tombstones.all():
            if entity := world_state.entities.get(id):
                if (key := spawn_info.key_in(entity.extra)) is not None:
                    world_state.keys[key] = None
                client_manager.retire(entity, DESPAWN_REASONS[reason_code])
                mesh.tombstones.add(id, reason_code, self._tick)

    def _roll_back(self, rollback: Rollback) -> None:
        """Despawn what was never spawned, and record what is destroyed and what no longer is."""
        mesh, world_state = self._mesh, self._mesh.world_state
        for id in rollback.undone:
            if entity := world_state.entities.get(id):
                mesh.client_manager.retire(entity, DespawnReason.DESTROYED)
            mesh.tombstones.add(id, DESTROYED, self._tick)
        for id in rollback.revived:
            mesh.tombstones.discard(id)
        for id, reason_code in rollback.destroyed.items():
            mesh.tombstones.add(id, reason_code, self._tick)
        for key in rollback.revived_keys:
            world_state.keys.pop(key, None)
        mesh.applier.level.revive(rollback.revived_keys)
        world_state.keys.update(rollback.destroyed_keys)

    def _make(self, merged: MergedObject) -> Entity | None:
        mesh, snapshot = self._mesh, merged.snapshot
        self._keep_alive()
        index = self._indices[snapshot.cls]
        key, parent_id = spawn_info.key_in(snapshot.extra), spawn_info.parent_in(snapshot.extra)
        parent = mesh.world_state.entities.get(parent_id)
        if (parent is None) == mesh.world_state.class_layouts[index].is_component or (
            parent and parent.parent
        ):
            return None
        level = mesh.applier.level
        entity = level.entity_for(key, index) if key is not None and level.has(key) else None
        entity = entity or mesh.client_manager.make(index)
        mesh.client_manager.adopt(
            entity, mesh.world_state, index, snapshot.id, snapshot.extra, parent
        )
        return entity

    def _update(self, entity: Entity, merged: MergedObject) -> list[events.Event]:
        """Apply the merged state to an object, and return the events that this causes.

        An owner that has the newest epoch keeps its own values, so its writes are never undone.
        """
        mesh, snapshot = self._mesh, merged.snapshot
        happened: list[events.Event] = []
        self._keep_alive()
        if entity.class_layout.name != snapshot.cls:
            return happened
        unaware = merged.holders.get(snapshot.owner, snapshot.epoch) != snapshot.epoch
        ours = entity.owner == snapshot.owner == mesh.me.id and not unaware
        fields = merged.fields_beyond(mesh.me.id)
        if ours:
            written = written_by(entity.class_layout, entity.rights, fields)
            fields = {name: data for name, data in fields.items() if name not in written}
        self._apply_fields(entity, merged, fields)
        entity.epoch, entity.visibility, entity.proposed = snapshot.epoch, merged.visibility, False
        for name, ((_, stamp), _, _) in merged.values.items():
            group = entity.class_layout.columns[name].group
            if stamp > FROM_OWNER and store_of(entity).tables[group].goes_straight():
                mesh.versions.close_row(entity, group, stamp)
        if entity.kept:
            entity.kept = False
            happened.append(events.ViewChanged(entity.body, True))
        if entity.owner != snapshot.owner:
            happened.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = mesh.player_list.player(snapshot.owner), snapshot.owner
        mesh.world_state.delegate(entity, entity.owner == mesh.me.id)
        return happened

    def _apply_fields(self, entity: Entity, merged: MergedObject, fields: dict[str, bytes]) -> None:
        """Write each valid field. A NaN, an infinity or a weight past the owner's `max_weight`
        takes two peers' word, or the host's.
        """
        doubted = [name for name in fields if merged.values[name][1] not in self._trusted]
        witnesses = {name: merged.witnesses(name) for name in doubted}
        doubted = [name for name, by in witnesses.items() if len(by) < 2 and not by & self._trusted]
        if not doubted:
            with suppress(Malformed):  # then nothing is written, and each is tried by itself
                old = self._mesh.client_manager.report.changes.setdefault(entity, {})
                apply_snapshot(entity, fields, old)
                return
        self._write(entity, fields, fields.keys() - doubted)

    def _write(self, entity: Entity, fields: dict[str, bytes], confirmed: Container[str]) -> None:
        mesh = self._mesh
        old = mesh.client_manager.report.changes.setdefault(entity, {})
        layout, meter = entity.class_layout, mesh.world_state.meter
        for name in filter(fields.__contains__, layout.columns):
            by_player = name not in confirmed
            if by_player and entity.owner and is_limited(layout, layout.columns[name]):
                meter.account = self._quotas[entity.owner]
            try:
                apply_snapshot(entity, {name: fields[name]}, old, by_player)
            except Malformed:
                mesh.node.stats.refused += 1
            finally:
                meter.account = None
