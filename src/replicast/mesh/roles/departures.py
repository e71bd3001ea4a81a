"""How a host sees a peer off. Its objects first get the newest state that anybody has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.direct_grants import written_straight
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.merge import StateMerger, draw_up
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.storage.snapshots import imprint

RECALL_PATIENCE: Final = 3.0  # seconds that a departure waits for what the others hold


@dataclass
class _StateCollection:
    """The gathering of a departed player's objects."""

    ending: CloseReason
    deadline: float
    awaited: set[Member]
    inventory: StateMerger


class Departures:
    def __init__(self, mesh: MeshState, court: MeshTickLoop) -> None:
        self.recalls: dict[Member, _StateCollection] = {}
        self._mesh = mesh
        self._court = court

    def take(self, member: Member, remains: protocol.DepartedState) -> None:
        for gone, recall in self.recalls.items():
            if gone.id == remains.player and member in recall.awaited:
                recall.awaited.remove(member)
                recall.inventory.add(member.id, 0, remains.estate)

    def see_off(self, now: float) -> None:
        for member, hosted_player in list(self._court.hosted_players.items()):
            ending = member.link.ending
            if member in self.recalls:
                self._gather(member, hosted_player, now)
            elif hosted_player.gone:
                self._forget(member)
                self._mesh.circle.broadcast(protocol.PeerLeft(member.id, False))
            elif ending is not None and not hosted_player.session.inbox:
                self._recall(member, hosted_player, ending, now)
                self._gather(member, hosted_player, now)

    def unlink(self, member: Member) -> None:
        """End a peer's links but keep its player, whom the account's next login takes over."""
        member.link.close(self._mesh.network.now, Cause.REPLACED)
        self.recalls.pop(member, None)
        self._forget(member)
        self._mesh.circle.broadcast(protocol.PeerLeft(member.id, False))

    def _recall(
        self, member: Member, hosted_player: HostedPlayer, ending: CloseReason, now: float
    ) -> None:
        """Others may have had newer state from it than the host, which they are now asked for."""
        mesh, entities = self._mesh, written_straight(hosted_player)
        mesh.circle.broadcast(protocol.PeerLeft(member.id, bool(entities)))
        inventory = StateMerger(mesh.world_state.class_layouts)
        inventory.add(mesh.me.id, 0, draw_up(entities, self._court.stamp))
        awaited = {
            each for each, other in self._court.hosted_players.items() if entities and other.joined
        }
        self.recalls[member] = _StateCollection(ending, now + RECALL_PATIENCE, awaited, inventory)

    def _gather(self, member: Member, hosted_player: HostedPlayer, now: float) -> None:
        mesh, recall = self._mesh, self.recalls[member]
        if now < recall.deadline and any(each.reachable for each in recall.awaited):
            return
        del self.recalls[member]
        for entity in [] if hosted_player.gone else written_straight(hosted_player):
            newest = recall.inventory.objects.get(entity.id)
            if newest is not None and newest.snapshot.epoch == entity.epoch:
                self._republish(entity, newest.fields_beyond(mesh.me.id))
        mesh.world_state.references.relink(mesh.host.report.changes)
        mesh.host.dispatch_changes()
        mesh.mail.flush(member.id)
        mesh.host.roster.dismiss(hosted_player, recall.ending.reason, recall.ending.detail)
        self._forget(member)
        mesh.host.dispatcher.drain()

    def _republish(self, entity: Entity, fields: dict[str, bytes]) -> None:
        groups, columns = entity.class_layout.groups, entity.class_layout.columns
        theirs = {
            name: data
            for name, data in fields.items()
            if groups[columns[name].group].group_options.right & entity.delegated
        }
        try:
            old = self._mesh.host.report.changes.setdefault(entity, {})
            imprint(entity, theirs, old, by_player=True)
        except Malformed:
            self._mesh.node.stats.refused += 1

    def _forget(self, member: Member) -> None:
        self._court.forget(member)
        self._mesh.drop(member, Cause.CLOSED)
