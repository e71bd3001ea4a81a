"""A peer's two object managers, one for following and one for hosting, and its tombstones."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.multiplexing import MAX_SUBLINK_STATE
from replicast.mesh.state.direct_session import DirectSession
from replicast.mesh.state.final_values import OwnDespawns
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.manager import DESPAWN_REASONS, NodeState, ObjectManager
from replicast.nodes.shared.rpc import Invocation
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason
from replicast.objects.schema import Schema
from replicast.replication.world_state import WorldState
from replicast.schema.roles import OWNER
from replicast.storage.groups import pack_groups
from replicast.system import NetworkBackend

FINAL = (DespawnReason.DESTROYED, DespawnReason.OWNER_LEFT)


class Tombstones:
    """Remembers destroyed objects, so that another peer's stale copy cannot bring one back."""

    def __init__(self) -> None:
        self._tombstones: dict[int, tuple[int, int]] = {}  # by id: despawn reason, host's tick
        self.own = OwnDespawns()

    def __contains__(self, id: object) -> bool:
        return id in self._tombstones

    def add(self, id: int, reason_code: int, tick: int) -> None:
        """Record a despawn at `tick`, if its reason means that the object is gone for good."""
        if 0 <= reason_code < len(DESPAWN_REASONS) and DESPAWN_REASONS[reason_code] in FINAL:
            self._tombstones[id] = reason_code, tick

    def discard(self, id: int) -> None:
        """Forget an object's tombstone, if it has one."""
        if self._tombstones.pop(id, None) is not None:
            self.own.discard(id)

    def clear(self) -> None:
        """Forget every tombstone."""
        self._tombstones.clear()
        self.own.keep(())

    def prune(self, tick: int, unconfirmed: set[int]) -> None:
        """Forget the despawns up to `tick`, except those of the ids in `unconfirmed`."""
        self._tombstones = {
            id: entry
            for id, entry in self._tombstones.items()
            if entry[1] > tick or id in unconfirmed
        }
        self.own.keep(self._tombstones)

    def all(self) -> tuple[tuple[int, int], ...]:
        """Return each destroyed object's id, with the wire code of its despawn reason."""
        return tuple((id, reason_code) for id, (reason_code, _) in self._tombstones.items())


class MeshManager(ObjectManager):
    """The base of a peer's two managers. It keeps tombstones, and gives owners more rights.

    In a mesh, a player with authority over a class's objects may also spawn and despawn them.
    """

    def __init__(
        self,
        node: Node,
        schema: Schema,
        network: NetworkBackend,
        node_state: NodeState | None,
        tombstones: Tombstones,
    ) -> None:
        super().__init__(node, schema, network, node_state)
        self.tombstones = tombstones
        self.prioritizer = SendPrioritizer(MAX_SUBLINK_STATE)

    def owner_spawns(self, class_layout: ClassLayout) -> bool:
        """Return whether a player may spawn their own objects of this class."""
        return class_layout.options.owner_spawn or class_layout.options.authority is OWNER

    def owner_despawns(self, class_layout: ClassLayout) -> bool:
        """Return whether a player may despawn their own objects of this class."""
        return class_layout.options.owner_despawn or class_layout.options.authority is OWNER

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        """Add an object to the world, and discard any tombstone for its id."""
        self.tombstones.discard(entity.id)
        super().install(entity, world_state, index, former_id)

    def remove(self, entity: Entity, reason: DespawnReason) -> list[Entity]:
        """Remove an object and its components, and keep tombstones if they were destroyed."""
        leaving = super().remove(entity, reason)
        for each in leaving:
            self.tombstones.add(each.id, each.despawn_reason, self.node.tick + 1)
        return leaving


class MeshClientManager(MeshManager, ClientManager):
    """Manages a peer's objects while it follows a host, and holds its direct sessions."""

    def __init__(
        self, node: Node, schema: Schema, network: NetworkBackend, tombstones: Tombstones
    ) -> None:
        super().__init__(node, schema, network, None, tombstones)
        self.direct_sessions: dict[int, DirectSession] = {}  # by the other peer's player id

    def despawn(self, entity: Entity, message: Message | None) -> None:
        """Despawn one of this player's objects, and keep its final values for a next host."""
        mine = entity.owner == self.player_id and self.owner_despawns(entity.class_layout)
        if mine and not entity.kept:
            self.mirrors.flush(entity)
            self.tombstones.own.add(entity)
        super().despawn(entity, message)

    def resend(self, entity: Entity) -> None:
        """Send an object again in full, to the host and to each viewer."""
        super().resend(entity)
        for direct in self.direct_sessions.values():
            direct.resend(entity)

    def newest(self, entity: Entity, name: str) -> Any:
        """Return a field's latest value that has arrived, from the owner or else the host."""
        direct = self.direct_sessions.get(entity.owner)
        column: Column = entity.class_layout.columns[name]
        if direct is not None and direct.tick_of(entity, column.group):
            return direct.newest(entity, column)
        return super().newest(entity, name)


class MeshHostManager(MeshManager, HostManager):
    """Manages a peer's objects while it is the host, much as a server's manager does."""

    me: Player
    roster: Roster
    tick_loop: TickLoop
    first_tick = 0  # of this peer's current term as the host
    lenient_until = -math.inf

    def has_owned(self, entity: Entity, player: Player) -> bool:
        """Return whether a player has lately owned an object.

        A new host does not know the former owners, so for a while it assumes that they have.
        """
        return self.network.now < self.lenient_until or super().has_owned(entity, player)

    def check_groups(self, groups: frozenset[Hashable]) -> None:
        """Raise TypeError for a group that cannot be passed to the next host."""
        pack_groups(groups)

    def revoke(self, entity: Entity) -> None:
        """Take an object from its owner, and resend it so that viewers learn the new epoch."""
        super().revoke(entity)
        self.resend(entity)
        entity.world_state.scene.touched.append(entity)  # so do the backups

    def resend(self, entity: Entity) -> None:
        """Send an object again in full to every player who sees it."""
        for hosted_player in self.roster.hosted_players.values():
            if hosted_player.session.sender.view is not None:
                hosted_player.session.sender.view.refresh(entity)

    def pin(self, entity: Entity, hosted_player: HostedPlayer, shown: bool | None) -> None:
        """Show or hide an object for one player, and have its `ObjectVisibility` updated."""
        super().pin(entity, hosted_player, shown)
        entity.world_state.scene.touched.append(entity)

    def route(self, call: Invocation) -> None:
        """Route a remote call. By default its caller is the host's own player."""
        call.caller = call.caller or self.me
        super().route(call)
