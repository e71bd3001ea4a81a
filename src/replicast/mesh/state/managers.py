"""A peer's two stewards, for following and for hosting, and where they differ from the usual."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.multiplexing import LANE_STATE
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.manager import FATES, NodeState, ObjectManager
from replicast.nodes.shared.rpc import Respond
from replicast.objects.class_layout import ClassLayout
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Signature
from replicast.schema.roles import OWNER

if TYPE_CHECKING:
    from replicast.mesh.state.mesh import MeshState

FINAL = (DespawnReason.DESTROYED, DespawnReason.OWNER_LEFT)


class Tombstones:
    """The objects seen destroyed that some other peer may still hold, and must not bring back."""

    def __init__(self) -> None:
        self._graves: dict[int, tuple[int, int]] = {}  # by id: its fate, and the host's tick

    def __contains__(self, id: int) -> bool:
        return id in self._graves

    def bury(self, id: int, fate: int, tick: int) -> None:
        if 0 <= fate < len(FATES) and FATES[fate] in FINAL:
            self._graves[id] = fate, tick

    def unbury(self, id: int) -> None:
        self._graves.pop(id, None)

    def settle(self, tick: int, unconfirmed: set[int]) -> None:
        self._graves = {
            id: grave for id, grave in self._graves.items() if grave[1] > tick or id in unconfirmed
        }

    def all(self) -> tuple[tuple[int, int], ...]:
        return tuple((id, fate) for id, (fate, _) in self._graves.items())


class MeshManager(ObjectManager):
    """In a mesh, whoever has authority over a class's objects may also make and destroy them."""

    def __init__(self, mesh: MeshState, node_state: NodeState | None) -> None:
        self.mesh = mesh
        super().__init__(mesh.node, mesh.schema, mesh.network, node_state)
        self.prioritizer = SendPrioritizer(LANE_STATE)

    def owner_spawns(self, class_layout: ClassLayout) -> bool:
        return class_layout.options.owner_spawn or class_layout.options.authority is OWNER

    def owner_despawns(self, class_layout: ClassLayout) -> bool:
        return class_layout.options.owner_despawn or class_layout.options.authority is OWNER

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        self.mesh.graves.unbury(entity.id)
        super().install(entity, world_state, index, former_id)

    def remove(self, entity: Entity, reason: DespawnReason) -> list[Entity]:
        leaving = super().remove(entity, reason)
        for each in leaving:
            self.mesh.graves.bury(each.id, each.fate, self.node.tick + 1)
        return leaving


class MeshClientManager(MeshManager, ClientManager):
    def resend(self, entity: Entity) -> None:
        super().resend(entity)
        for line in self.mesh.sidelines.values():
            line.resend(entity)

    def newest(self, entity: Entity, name: str) -> Any:
        line = self.mesh.sidelines.get(entity.owner)
        column: Column = entity.class_layout.columns[name]
        if line is not None and line.tick_of(entity, column.group):
            return line.newest(entity, column)
        return super().newest(entity, name)


class MeshHostManager(MeshManager, HostManager):
    me: Player
    roster: Roster
    tick_loop: TickLoop
    lenient_until = -math.inf

    def has_owned(self, entity: Entity, player: Player) -> bool:
        """A new host does not know who had what before, and gives the benefit of the doubt."""
        return self.network.now < self.lenient_until or super().has_owned(entity, player)

    def revoke(self, entity: Entity) -> None:
        """Every viewer needs the new epoch, to know whose state to take from now on."""
        super().revoke(entity)
        self.resend(entity)

    def resend(self, entity: Entity) -> None:
        for hosted_player in self.roster.hosted_players.values():
            if hosted_player.session.sender.view is not None:
                hosted_player.session.sender.view.refresh(entity)

    def pin(self, entity: Entity, hosted_player: HostedPlayer, shown: bool | None) -> None:
        super().pin(entity, hosted_player, shown)
        entity.world_state.scene.touched.append(entity)  # its terms have changed

    def route(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        respond: Respond | None,
        caller: Player | None = None,
    ) -> None:
        super().route(entity, signature, arguments, respond, caller or self.me)
