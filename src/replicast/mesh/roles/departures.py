"""How the host removes a peer that has left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Channels, CloseReason, Pipe
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.direct_grants import written_directly
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.final_values import written_by
from replicast.mesh.state.merge import StateMerger, held_objects
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.storage.snapshots import apply_snapshot

COLLECTION_TIMEOUT: Final = 3.0  # seconds to wait for the other peers' copies of the objects


@dataclass
class _StateCollection:
    """The progress of collecting a departed player's objects from the other peers."""

    ending: CloseReason
    deadline: float
    awaited: set[Member]
    merger: StateMerger


class Departures:
    """Dismisses departed peers, after giving their objects the newest state that any peer has."""

    def __init__(self, mesh: MeshState, tick_loop: MeshTickLoop) -> None:
        self.collections: dict[Member, _StateCollection] = {}
        self._mesh = mesh
        self._tick_loop = tick_loop

    def take(self, member: Member, state: protocol.DepartedState) -> None:
        """Merge a member's copies of a departed player's objects, if they were asked for."""
        for gone, collection in self.collections.items():
            if gone.id == state.player and member in collection.awaited:
                collection.awaited.remove(member)
                collection.merger.add(member.id, 0, state.held, member.agreement.our_names)

    def take_final_values(self, member: Member, final: protocol.FinalValues) -> None:
        """Apply the last writes to an object that its owner despawned between two terms."""
        mesh = self._mesh
        entity, owner = (
            mesh.world_state.entities.get(final.id),
            self._tick_loop.hosted_players.get(member),
        )
        if entity and owner and entity.player is owner.player and entity.epoch == final.epoch:
            renames = dict(member.agreement.our_names.values()).get(entity.class_layout.name, {})
            self._republish(entity, {renames.get(name, name): it for name, it in final.fields})
            mesh.world_state.references.relink(mesh.host.report.changes)
            mesh.host.dispatch_changes()

    def update(self, now: float) -> None:
        """Start a collection for each link that has ended, and finish those that are complete."""
        for member, hosted_player in list(self._tick_loop.hosted_players.items()):
            ending = member.link.ending
            if member in self.collections:
                self._finish_collection(member, hosted_player, now)
            elif hosted_player.gone:
                self._forget(member)
                self._mesh.peers.broadcast(protocol.PeerLeft(member.id, False))
            elif ending is not None and not hosted_player.session.inbox:
                self._start_collection(member, hosted_player, ending, now)
                self._finish_collection(member, hosted_player, now)

    def unlink(self, member: Member) -> None:
        """End a peer's links but keep its player, for the account's next login to take over."""
        hosted_player = self._tick_loop.hosted_players[member]
        hosted_player.link, hosted_player.session.link = Pipe(Channels()), None
        self._mesh.peers.replace(member)
        self.collections.pop(member, None)
        self._forget(member)
        self._mesh.peers.broadcast(protocol.PeerLeft(member.id, False))

    def _start_collection(
        self, member: Member, hosted_player: HostedPlayer, ending: CloseReason, now: float
    ) -> None:
        """Ask the followers for a departed peer's state, as theirs may be newer than ours."""
        mesh, entities = self._mesh, written_directly(hosted_player)
        mesh.peers.broadcast(protocol.PeerLeft(member.id, bool(entities)))
        merger = StateMerger(mesh.world_state.class_layouts)
        merger.add(mesh.me.id, 0, held_objects(entities, self._tick_loop.stamp), {})
        awaited = {
            each
            for each, other in self._tick_loop.hosted_players.items()
            if entities and other.joined and not each.absent
        }
        self.collections[member] = _StateCollection(
            ending, now + COLLECTION_TIMEOUT, awaited, merger
        )

    def _finish_collection(self, member: Member, hosted_player: HostedPlayer, now: float) -> None:
        mesh, collection = self._mesh, self.collections[member]
        collection.awaited = {it for it in collection.awaited if it.reachable and not it.absent}
        if now < collection.deadline and collection.awaited:
            return
        del self.collections[member]
        for entity in [] if hosted_player.gone else written_directly(hosted_player):
            merged = collection.merger.objects.get(entity.id)
            if merged is not None and merged.snapshot.epoch == entity.epoch:
                self._republish(entity, merged.fields_beyond(mesh.me.id))
        mesh.world_state.references.relink(mesh.host.report.changes)
        mesh.host.dispatch_changes()
        mesh.messages.flush(member.id)
        mesh.host.roster.dismiss(hosted_player, collection.ending.reason, collection.ending.detail)
        self._forget(member)
        mesh.dispatcher.drain()

    def _republish(self, entity: Entity, fields: dict[str, bytes]) -> None:
        theirs = written_by(entity.class_layout, entity.delegated, fields)
        try:
            old = self._mesh.host.report.changes.setdefault(entity, {})
            apply_snapshot(entity, theirs, old, by_player=True)
        except Malformed:
            self._mesh.node.stats.refused += 1

    def _forget(self, member: Member) -> None:
        self._tick_loop.forget(member)
        self._mesh.drop(member, Cause.CLOSED)
