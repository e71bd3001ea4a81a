"""A host's giving way to another. First all stop sending to it, so that nothing sent is lost."""

from __future__ import annotations

from typing import Final

from replicast.link import Cause
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saved_interest import prospect_of
from replicast.nodes.shared import spawn_info
from replicast.replication.sender import Sender

PATIENCE: Final = 3  # timeouts for a peer that is heard, but has yet to say that it has stopped


class Handover:
    def __init__(self, mesh: MeshState, court: MeshTickLoop, now: float) -> None:
        self.unceased = set(court.hosted_players)
        self._mesh = mesh
        self._court = court
        self._deadline = now + PATIENCE * mesh.constitution.timeout
        mesh.circle.broadcast(protocol.HandoverRequest())

    def is_due(self, now: float) -> bool:
        hosted_players = self._court.hosted_players
        waiting = [member for member in hosted_players if member in self.unceased]
        for member in waiting if now >= self._deadline else ():
            member.link.close(now, Cause.TIMED_OUT, "the peer held up a handover")
        return not waiting and not any(
            hosted_player.session.inbox for hosted_player in hosted_players.values()
        )

    def abdicate(self, heir: Member, now: float) -> None:
        mesh, host, court = self._mesh, self._mesh.host, self._court
        for hosted_player in court.hosted_players.values():
            host.calls.abandon(hosted_player.session.sender)
        host.dispatcher.drain()
        court.finish(now)
        mesh.circle.broadcast(protocol.HandoverCommit(heir.id))
        mesh.ledger.abdicate(mesh.world_state.entities.values(), court.tick, court.stamp)
        with host.guard():
            mesh.prospect = prospect_of(court.resident)
        for line in list(mesh.sidelines.values()):
            line.suspend()
        for member in list(court.hosted_players):
            court.forget(member)
        for hosted_player in host.roster.hosted_players.values():
            hosted_player.interest_settings.close()
            hosted_player.player._hosted_player = None
        mesh.player_list.replace(host.roster.players)
        mesh.heard = court.tick
        mesh.client_manager.sender = Sender(mesh.client_manager.prioritizer)
        self._let_go()
        mesh.career.step_down(heir)

    def _let_go(self) -> None:
        """Keep of the world only the rights that any player has."""
        mesh, world_state = self._mesh, self._mesh.world_state
        mesh.put_in_charge(mesh.client_manager)
        for entity in world_state.entities.values():
            if entity.player is not None:
                entity.player._hosted_player = None
            if (key := spawn_info.key_in(entity.extra)) is not None:
                mesh.follower.level.adopt(key, entity.body)
            world_state.delegate(entity, entity.owner == mesh.me.id)
        world_state.keys = {key: None for key, placed in world_state.keys.items() if placed is None}
