"""How a host passes its role to another peer on purpose, and how it gives up its authority."""

from __future__ import annotations

from typing import Final

from replicast.link import Cause
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saved_interest import interest_of
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.shared import spawn_info
from replicast.replication.sender import Sender

PATIENCE: Final = 3  # timeouts to wait for a live peer's `HandoverReady`


class Handover:
    """Ends the host's term without loss, by first asking every follower to stop sending."""

    def __init__(self, mesh: MeshState, tick_loop: MeshTickLoop, now: float) -> None:
        self.awaited = set(tick_loop.hosted_players)
        self._mesh = mesh
        self._tick_loop = tick_loop
        self._deadline = now + PATIENCE * mesh.settings.timeout

    def request(self) -> None:
        """Ask the followers to stop sending."""
        self._mesh.peers.broadcast(protocol.HandoverRequest())

    def is_due(self, now: float) -> bool:
        """Return whether every follower has stopped, and all that they sent has been applied.

        Once the deadline has passed, this closes the links of the followers that have not stopped.
        Those who are away are not waited for. One who has just joined is first sent the world.
        """
        hosted_players, away = self._tick_loop.hosted_players, self._mesh.peers.away
        waiting = [each for each in hosted_players if each in self.awaited and each.id not in away]
        for member in waiting if now >= self._deadline else ():
            member.link.close(now, Cause.TIMED_OUT, "the peer held up a handover")
        return not waiting and not any(
            each.session.inbox or _is_due_a_download(each) for each in hosted_players.values()
        )

    def commit(self, successor: Member | None, now: float) -> None:
        """Send the final state, name any successor, and give up authority over the world."""
        mesh, host, tick_loop = self._mesh, self._mesh.host, self._tick_loop
        for hosted_player in tick_loop.hosted_players.values():
            host.calls.abandon(hosted_player.session.sender)
        host.dispatcher.drain()
        tick_loop.finish(now)
        if successor is not None:
            mesh.peers.broadcast(protocol.HandoverCommit(successor.id))
        mesh.versions.close_own_term(
            mesh.world_state.entities.values(), tick_loop.tick, tick_loop.stamp
        )
        with host.guard():
            mesh.interest = interest_of(tick_loop.own_player)._replace(tick=tick_loop.tick)
        for direct in list(mesh.direct_sessions.values()):
            direct.suspend()
        for member in list(tick_loop.hosted_players):
            tick_loop.forget(member)
        for hosted_player in host.roster.hosted_players.values():
            hosted_player.interest_settings.close()
            hosted_player.player._hosted_player = None
        mesh.player_list.replace(host.roster.players)
        mesh.previous_tick = tick_loop.tick
        mesh.client_manager.sender = Sender(mesh.client_manager.prioritizer)
        self._release_authority()

    def _release_authority(self) -> None:
        """Give up the host's rights over the world, and keep those that any player has."""
        mesh, world_state = self._mesh, self._mesh.world_state
        mesh.use_manager(mesh.client_manager)
        for entity in world_state.entities.values():
            if entity.player is not None:
                entity.player._hosted_player = None
            if (key := spawn_info.key_in(entity.extra)) is not None:
                mesh.applier.level.adopt(key, entity.body)
            world_state.delegate(entity, entity.owner == mesh.me.id)
        world_state.keys = {key: None for key, placed in world_state.keys.items() if placed is None}


def _is_due_a_download(player: HostedPlayer) -> bool:
    return not player.gone and player.session.sender.view is None and player.may_download
