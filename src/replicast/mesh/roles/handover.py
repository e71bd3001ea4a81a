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
        self.unceased = set(court.guests)
        self._mesh = mesh
        self._court = court
        self._deadline = now + PATIENCE * mesh.constitution.timeout
        mesh.circle.broadcast(protocol.HandoverRequest())

    def is_due(self, now: float) -> bool:
        guests = self._court.guests
        waiting = [member for member in guests if member in self.unceased]
        for member in waiting if now >= self._deadline else ():
            member.link.close(now, Cause.TIMED_OUT, "the peer held up a handover")
        return not waiting and not any(guest.session.inbox for guest in guests.values())

    def abdicate(self, heir: Member, now: float) -> None:
        mesh, host, court = self._mesh, self._mesh.host, self._court
        for guest in court.guests.values():
            host.calls.abandon(guest.session.sender)
        host.announcer.drain()
        court.finish(now)
        mesh.circle.broadcast(protocol.HandoverCommit(heir.id))
        mesh.ledger.abdicate(mesh.home.entities.values(), court.tick, court.stamp)
        with host.guard():
            mesh.prospect = prospect_of(court.resident)
        for line in list(mesh.sidelines.values()):
            line.suspend()
        for member in list(court.guests):
            court.forget(member)
        for guest in host.roster.guests.values():
            guest.outlook.close()
            guest.player._guest = None
        mesh.company.replace(host.roster.players)
        mesh.heard = court.tick
        mesh.visitor.sender = Sender(mesh.visitor.docket)
        self._let_go()
        mesh.career.step_down(heir)

    def _let_go(self) -> None:
        """Keep of the world only the rights that any player has."""
        mesh, home = self._mesh, self._mesh.home
        mesh.put_in_charge(mesh.visitor)
        for entity in home.entities.values():
            if entity.player is not None:
                entity.player._guest = None
            if (key := spawn_info.key_in(entity.extra)) is not None:
                mesh.follower.level.adopt(key, entity.body)
            home.delegate(entity, entity.owner == mesh.me.id)
        home.keys = {key: None for key, placed in home.keys.items() if placed is None}
