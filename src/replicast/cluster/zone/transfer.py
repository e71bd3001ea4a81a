"""Packs objects and players into a `Transfer`, and unpacks one into a zone."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Final

from replicast.cluster.persistence.records import Transfer
from replicast.cluster.persistence.transfer_check import check_transfer
from replicast.cluster.shared.events import Entered, Exited
from replicast.cluster.zone.borders import Borders
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_group import HandoffGroup, group_of
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.player_tunnels import PlayerTunnels
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers, zone_player
from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Refusal
from replicast.nodes.server.interest import restore_ties, restore_visibility
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared import spawn_info
from replicast.objects import events
from replicast.objects.hierarchy import container_of
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.objects.schema_comparison import SchemaMismatch
from replicast.storage.snapshots import ObjectSnapshot, apply_snapshot
from replicast.storage.stored_fields import StoredFields

RESTORED_EPOCHS: Final = 1 << 12  # more than an object's epoch can have risen since it was stored


class TransferCodec:
    """Moves objects and players out of a zone and into it, for handoffs and for checkpoints."""

    def __init__(
        self,
        host: ZoneManager,
        roster: Roster,
        tick_loop: TickLoop,
        players: ZonePlayers,
        ghosts: Ghosts,
        borders: Borders,
        tunnels: PlayerTunnels,
        fields: StoredFields,
    ) -> None:
        self._host = host
        self._world_state = host.world_state
        self._roster = roster
        self._tick_loop = tick_loop
        self._players = players
        self._ghosts = ghosts
        self._borders = borders
        self._tunnels = tunnels
        self._fields = fields
        self._indices = {
            class_layout.name: index
            for index, class_layout in enumerate(self._world_state.class_layouts)
        }

    def pack(
        self, entities: Iterable[Entity], hosted_players: Collection[ZonePlayer], live: bool
    ) -> Transfer:
        """Save objects and players. `live` saves their sessions too, ending their use here."""
        transfer = Transfer(self._tick_loop.tick)
        for entity in entities:
            transfer.snapshots[entity.id] = self._fields.snapshot_of(entity)
            if entity.player is not None:
                transfer.owners[entity.owner] = entity.player.name
            if entity in self._borders.shared:
                transfer.shared.add(entity.id)
        for hosted in hosted_players:
            transfer.players[hosted.player.id] = self._players.save(hosted, transfer.tick, live)
            if hosted.account is not None:
                transfer.accounts[hosted.player.id] = hosted.account
                if hosted.has_stored_objects and self._host.schema._stores_orphans:
                    transfer.supplied.add(hosted.player.id)
        return transfer

    def check(self, transfer: Transfer) -> None:
        """Make a decoded transfer ready for `unpack`, or raise Malformed if any of it is unfit."""
        for snapshot in transfer.snapshots.values():
            self._fields.convert(snapshot)
        check_transfer(transfer, self._world_state)

    def release(self, group: HandoffGroup, destination: str) -> None:
        """Give up a group that has been packed for another zone, and tell the game.

        The objects linger as ghosts, which their new zone takes up if they are still near this one.
        """
        host, entities = self._host, group.entities()
        for hosted in group.players:
            hosted.last_zone = destination
            self._tunnels.departed(hosted, entities)
            self._roster.remove(hosted)
            host.calls.abandon(hosted.session.sender)
            hosted.session.inbox.clear()
            hosted.link.inbox.clear()
            self._ghosts.review(hosted.player, Cause.MOVED)
        for entity in entities:
            if entity.player is not None:
                zone_player(entity.player).disown(entity)
            self._borders.forget(entity)
            self._host.accepted.pop(entity, None)
            host.relinquish(entity)
            if container := container_of(entity):
                self._world_state.containment.expect(entity, container.id)
            self._ghosts.hold(entity, destination, entity.player)
            self._ghosts.linger(entity)
        self._world_state.changes += 1
        for hosted in group.players:
            if hosted.joined:
                host.dispatcher.dispatch(Exited(hosted.player, destination))
        for entity in reversed(entities):
            host.dispatcher.despawned(entity, DespawnReason.OUT_OF_VIEW, None)

    def unpack(self, transfer: Transfer, origin: str | None, intact: bool = True) -> None:
        """Make a transfer's objects and players this zone's own, and tell the game.

        `origin` is the zone that it comes from, or None if it is from this zone's log. `intact` is
        False after a crash, when the objects may have changed since they were stored.
        """
        host = self._host
        hosted_players = self._restore_players(transfer)
        snapshots = sorted(
            transfer.snapshots.values(), key=lambda each: spawn_info.parent_in(each.extra) != 0
        )
        taken = [
            (self._take(each, transfer, intact, origin), each)
            for each in snapshots
            if self._has_parent(each)
        ]
        for entity, snapshot in taken:
            for part in [p for p in entity.parts or () if p.alive and is_ghost(p)]:
                self._ghosts.remove(part, DespawnReason.OUT_OF_VIEW)
            if snapshot.id in transfer.shared:
                self._borders.shared[entity] = None
        restore_ties(((entity, snapshot.tie) for entity, snapshot in taken), self._host.tie)
        self._world_state.changes += 1
        self._world_state.references.relink({})
        for hosted in hosted_players:
            saved = transfer.players[hosted.player.id]
            self._ghosts.remove_owned_by(hosted.player)
            self._ghosts.remove_abandoned()
            carried = tuple(entity.id for entity in group_of(hosted).entities())
            self._players.finish_restoring(hosted, saved, carried)
            event = (
                Entered(hosted.player, origin) if hosted.joined else events.Connected(hosted.player)
            )
            host.dispatcher.dispatch(event)
            self._tunnels.arrived(hosted, saved.connection)
        for owner in {entity.player: None for entity, _ in taken if entity.player is not None}:
            if (hosted := zone_player(owner)).gone:
                host.orphan(hosted, hosted.owned)

    def _restore_players(self, transfer: Transfer) -> list[ZonePlayer]:
        hosted_players = []
        for saved in transfer.players.values():
            try:
                hosted_players.append(self._players.restore(saved, transfer.accounts))
                hosted_players[-1].has_stored_objects = saved.id in transfer.supplied
            except (SchemaMismatch, Malformed) as error:
                refusal = Refusal(Cause.SCHEMA, f"the schemas differ: {error}")
                self._tunnels.refuse(saved.route, refusal)
        return hosted_players

    def _has_parent(self, snapshot: ObjectSnapshot) -> bool:
        """Return False for a component whose object is missing, and True for anything else."""
        parent = spawn_info.parent_in(snapshot.extra)
        return not parent or parent in self._world_state.entities

    def _take(
        self, snapshot: ObjectSnapshot, transfer: Transfer, intact: bool, origin: str | None
    ) -> Entity:
        """Restore one object. If it is here as a ghost or from `setup`, that object is reused."""
        host = self._host
        entity = self._world_state.entities.get(snapshot.id)
        if entity is None:
            entity = self._ghosts.create(self._indices[snapshot.cls], snapshot.id, snapshot.extra)
        if is_ghost(entity):
            self._ghosts.release(entity, Cause.MOVED)
            reason = SpawnReason.DOWNLOADED if origin is None else SpawnReason.CAME_INTO_VIEW
            host.dispatcher.spawned(entity, reason)
        self._world_state.containment.expect(entity, 0)
        if entity.tie is not None:
            self._world_state.untie(entity)
        owner = snapshot.owner and self._players.player(
            snapshot.owner, transfer.owners.get(snapshot.owner, "")
        )
        entity.given |= bool(entity.born) and entity.owner != snapshot.owner
        host.assign(entity, zone_player(owner) if owner else None)
        entity.epoch = snapshot.epoch + (1 if intact else RESTORED_EPOCHS)
        restore_visibility(entity, snapshot.groups, snapshot.priority)
        apply_snapshot(entity, snapshot.fields, None)
        self._fields.keep_unknown(entity, snapshot)
        self._world_state.scene.touched.append(entity)
        return entity
