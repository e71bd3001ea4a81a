"""A peer's term as the host."""

from __future__ import annotations

from typing import Any

from replicast.link import Cause, Hello, Refusal, Verdict
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.admission import MeshAdmission
from replicast.mesh.roles.departures import Departures
from replicast.mesh.roles.handover import Handover
from replicast.mesh.roles.hosted_players import HostOwnPlayer, MeshRequestHandler
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.accounts import account_in, hash_of
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.builder import build_host
from replicast.nodes.server.hosted_player import WORK_PER_UPDATE, Identity
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.replication.sender import QueuedNote


class HostRole:
    def __init__(self, mesh: MeshState, tick: int) -> None:
        host = mesh.host
        self.roster, self.court = build_host(
            host,
            mesh.limits,
            "the game",
            lambda _, roster: MeshTickLoop(mesh, roster, tick),
            MeshRequestHandler,
        )
        host.roster, host.tick_loop = self.roster, self.court
        mesh.put_in_charge(host)
        mesh.host_player = mesh.me
        account = account_in(mesh.account_proof, hash_of(mesh.account_proof))
        self.court.resident = self.resident = HostOwnPlayer(
            host, mesh.negotiator.agreement(b""), account
        )
        self.roster.enrol(self.resident)
        self.resident.handler = self.roster.handlers[self.resident]
        del self.roster.downloads[self.resident]
        self.heir: Member | None = None
        self.departures = Departures(mesh, self.court)
        self._mesh = mesh
        self._doorman = MeshAdmission(mesh, self._bring_in, self.departures.unlink, self._obstacle)
        self._handover: Handover | None = None
        if mesh.node._input is not None:
            self.resident.sample(mesh.node._input)

    # Arrivals

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        return self._obstacle() or self._doorman.admit(hello, greeting, agreement)

    def _obstacle(self) -> Refusal | None:
        return None if self.heir is None else Refusal(Cause.NOT_HOST, "the game is between hosts")

    def _bring_in(self, member: Member, token: str, identity: Identity) -> None:
        self.court.enrol(member, token, identity)
        self.proclaim(member, ())
        self._mesh.host.dispatcher.dispatch(events.Connected(member.player))

    def proclaim(self, member: Member, graves: tuple[tuple[int, int], ...]) -> None:
        mesh = self._mesh
        members = tuple(each.id for each in self.court.hosted_players)
        member.tell(protocol.NewTerm(mesh.term, self.court.tick, members, graves))
        member.tell(protocol.JoinableChanged(mesh.joinable))

    def hear(self, member: Member, word: Any) -> None:
        match word:
            case protocol.Linked():
                self._doorman.linked(member)
            case protocol.DepartedState():
                self.departures.take(member, word)
            case protocol.HandoverReady() if self._handover is not None:
                self._handover.unceased.discard(member)
            case _:
                self._mesh.refuse(member, f"only the host sends {type(word).__name__}")

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        if member in self.court.hosted_players:
            self.court.hosted_players[member].session.sender.queued_notes.append(queued_note)
        return True

    # Running

    def receive(self, now: float) -> None:
        mesh = self._mesh
        for member in mesh.circle:
            mesh.circle.judge(member, now)
            if member in mesh.pledges and member.reachable:
                del mesh.pledges[member]  # it has no host to have lost
        for line in list(mesh.sidelines.values()):
            line.catch_up(WORK_PER_UPDATE)
        self._doorman.update(now)
        self.court.receive(now, list(self.court.hosted_players.values()))
        self.departures.see_off(now)
        if self.heir is not None:
            self._hand_over(self.heir, now)

    def _hand_over(self, heir: Member, now: float) -> None:
        if self._handover is None:
            for member in list(self._doorman.waiting):
                self._doorman.turn_away(member, Cause.CLOSED, "the host is handing over")
            self._handover = Handover(self._mesh, self.court, now)
        if self._handover.is_due(now) and not self.departures.recalls:
            self._handover.abdicate(heir, now)

    def send(self, now: float, due: int) -> None:
        for _ in range(due):
            if not self._mesh.node._closing:
                self.court.run(now)

    def close(self, now: float) -> None:
        if self.court.hosted_players:
            self.court.finish(now)
