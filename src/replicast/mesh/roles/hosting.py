"""The role of the peer that is the host."""

from __future__ import annotations

from typing import Any

from replicast.link import Cause, Hello, Refusal, Verdict
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.admission import MeshAdmission
from replicast.mesh.roles.base import (
    StepDown,
    Transition,
)
from replicast.mesh.roles.departures import Departures
from replicast.mesh.roles.handover import Handover
from replicast.mesh.roles.hosted_players import HostOwnPlayer, MeshRequestHandler
from replicast.mesh.roles.nomination import likely_successors, make_nomination
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.accounts import account_in, hash_of
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.builder import build_host
from replicast.nodes.server.hosted_player import WORK_PER_UPDATE, Identity
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.sender import QueuedNote


class HostRole:
    """Runs one term as the host: admission, ticks, departures and any handover."""

    def __init__(self, mesh: MeshState, tick: int) -> None:
        host = mesh.host
        self.roster, self.tick_loop = build_host(
            host,
            mesh.limits,
            "the game",
            lambda _, roster: MeshTickLoop(mesh, roster, tick),
            MeshRequestHandler,
        )
        host.roster, host.tick_loop = self.roster, self.tick_loop
        host.first_tick = tick
        mesh.use_manager(host)
        mesh.peers.host_player = mesh.me
        account = account_in(mesh.account_proof, hash_of(mesh.account_proof))
        self.tick_loop.own_player = self.own_player = HostOwnPlayer(
            host, mesh.negotiator.agreement(b""), account
        )
        self.roster.enrol(self.own_player)
        self.own_player.handler = self.roster.handlers[self.own_player]
        del self.roster.downloads[self.own_player]
        self.successor: Member | None = None
        self.departures = Departures(mesh, self.tick_loop)
        self._mesh = mesh
        self._admission = MeshAdmission(
            mesh, self._add_player, self.departures.unlink, self._obstacle
        )
        self._handover: Handover | None = None
        if (input := mesh.hooks.latest_input()) is not None:
            self.own_player.sample(input)

    # Arrivals

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        """Accept or refuse a joiner. During a handover, every joiner is told to try again."""
        return self._obstacle() or self._admission.admit(hello, greeting, agreement)

    def _obstacle(self) -> Refusal | None:
        return (
            None if self.successor is None else Refusal(Cause.NOT_HOST, "the game is between hosts")
        )

    def _add_player(self, member: Member, token: str, identity: Identity) -> None:
        self.tick_loop.enrol(member, token, identity)
        self.send_new_term(member, ())
        self._mesh.dispatcher.dispatch(events.Connected(member.player))

    def send_new_term(self, member: Member, tombstones: tuple[tuple[int, int], ...]) -> None:
        """Tell a member that this peer is its host, and whether the game is joinable."""
        mesh = self._mesh
        members = tuple(each.id for each in self.tick_loop.hosted_players)
        member.tell(protocol.NewTerm(mesh.term, self.tick_loop.tick, members, tombstones))
        member.tell(protocol.JoinableChanged(mesh.joinable))
        member.tell(protocol.Announced(mesh.announcement.value))

    def hear(self, member: Member, message: Any) -> None:
        """Handle a follower's control message, and refuse those that only a host may send."""
        match message:
            case protocol.Linked():
                self._admission.linked(member)
            case protocol.DepartedState():
                self.departures.take(member, message)
            case protocol.HandoverReady() if self._handover is not None:
                self._handover.awaited.discard(member)
            case _:
                self._mesh.refuse(member, f"only the host sends {type(message).__name__}")

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Queue a message for the member's next frame. It never has to wait, so return True."""
        if member in self.tick_loop.hosted_players:
            self.tick_loop.hosted_players[member].session.sender.queued_notes.append(queued_note)
        return True

    # Running

    def receive(self, now: float) -> Transition | None:
        """Apply what the followers have sent, and advance joins, departures and a handover."""
        mesh = self._mesh
        mesh.peers.check_timeouts(now)
        for member in mesh.peers:
            if member in mesh.nominations and member.reachable:
                del mesh.nominations[member]  # this peer is already the host
        for direct in list(mesh.direct_sessions.values()):
            direct.catch_up(WORK_PER_UPDATE)
        self._admission.update(now)
        self.tick_loop.receive(now, list(self.tick_loop.hosted_players.values()))
        self.departures.update(now)
        return None if self.successor is None else self._hand_over(self.successor, now)

    def _hand_over(self, successor: Member, now: float) -> StepDown | None:
        if self._handover is None:
            for member in list(self._admission.waiting):
                self._admission.reject(member, Cause.CLOSED, "the host is handing over")
            self._handover = Handover(self._mesh, self.tick_loop, now)
        if self._handover.is_due(now) and not self.departures.collections:
            self._handover.commit(successor, now)
            return StepDown(successor)
        return None

    def send(self, now: float, due: int) -> None:
        """Run `due` ticks, stopping early if the game closes the peer."""
        for _ in range(due):
            if not self._mesh.node.closed:
                self.tick_loop.run(now)

    def close(self, now: float) -> None:
        """Send the followers the final state, and the next host all that it could not see."""
        mesh, tick_loop = self._mesh, self.tick_loop
        if not tick_loop.hosted_players:
            return
        tick_loop.finish(now)
        players = tick_loop.hosted_players.items()
        downloaded = [member for member, each in players if each.session.sender.view is not None]
        for member in likely_successors(mesh.peers, downloaded):
            member.tell(make_nomination(mesh, tick_loop.tick, tick_loop.stamp))
