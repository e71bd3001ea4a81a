"""The role of the peer that is the host."""

from __future__ import annotations

from typing import Any, Final

from replicast.link import Cause, Hello, Refusal, Verdict
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.absences import Absences
from replicast.mesh.roles.admission import MeshAdmission
from replicast.mesh.roles.base import (
    StepDown,
    Transition,
)
from replicast.mesh.roles.departures import Departures
from replicast.mesh.roles.election import concede, is_contested, prevailing_host
from replicast.mesh.roles.handover import Handover
from replicast.mesh.roles.hosted_players import HostOwnPlayer, MeshRequestHandler
from replicast.mesh.roles.nomination import likely_successors, make_nomination
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.accounts import account_in, hash_of
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.builder import build_host
from replicast.nodes.server.hosted_player import WORK_PER_UPDATE, HostedPlayer, Identity
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.sender import QueuedNote
from replicast.schema.kinds.composites import LAST_SERIAL, SERIAL_BITS

SKIPPED_IDS: Final = 1 << 14  # at each new login of an account


class HostRole:
    """Runs one term as the host: admission, ticks, absences, departures and any handover."""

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
        mesh.peers.host_player, mesh.applier.outdated = mesh.me, False
        mesh.peers.declare(mesh.term, live=True, outdated=False)
        account = account_in(mesh.account_proof, hash_of(mesh.account_proof))
        self.tick_loop.own_player = self.own_player = HostOwnPlayer(
            host, mesh.negotiator.agreement(b""), account
        )
        self.roster.enrol(self.own_player)
        self.own_player.handler = self.roster.handlers[self.own_player]
        del self.roster.downloads[self.own_player]
        self.successor: Member | None = None
        self.departures = Departures(mesh, self.tick_loop)
        self.absences = Absences(mesh, self.tick_loop, self._announce_again)
        self._mesh = mesh
        self._admission = MeshAdmission(
            mesh, self._add_player, self.departures.unlink, self._obstacle, self._make_way
        )
        self._handover: Handover | None = None
        self._has_given_way = False  # a deferred login may still be answered after that
        if (input := mesh.hooks.latest_input()) is not None:
            self.own_player.sample(input)

    # Arrivals

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        """Accept or refuse a joiner. While the host may change, each is told to try again."""
        return self._obstacle() or self._admission.admit(hello, greeting, agreement)

    def _obstacle(self) -> Refusal | None:
        ending = self.successor is not None or self._has_given_way
        if not ending and not is_contested(self._mesh, self._mesh.network.now):
            return None
        return Refusal(Cause.NOT_HOST, "the game is between hosts")

    def _make_way(self) -> Refusal:
        """Hand over, so that the next host can give this peer's player to its account's login."""
        for member, hosted_player in self.tick_loop.hosted_players.items():
            if hosted_player.ready and hosted_player.player.connected and member.reachable:
                self.successor = member
                return Refusal(Cause.NOT_HOST, "the game is between hosts")
        return Refusal(Cause.REFUSED, "this account is hosting the game, and no peer can take over")

    def _add_player(self, member: Member, token: str, identity: Identity) -> None:
        if (former := self.roster.hosted_players.get(member.id)) is not None:
            self._skip_ids(former)
        self.tick_loop.enrol(member, token, identity, joining=True)
        self.absences.update(self._mesh.network.now)
        self.send_new_term(member, ())
        self._mesh.dispatcher.dispatch(events.Connected(member.player))

    def _skip_ids(self, hosted_player: HostedPlayer) -> None:
        """Keep an account's next login from using an object id that its former peer has used.

        Other peers may have been told of ids that never reached this host.
        """
        mesh, block = self._mesh, hosted_player.player.id
        ids = [*mesh.world_state.entities, *(id for id, _ in mesh.tombstones.all())]
        last = max([hosted_player.last_made, *(id for id in ids if id >> SERIAL_BITS == block)])
        hosted_player.last_made = min(last + SKIPPED_IDS, last | LAST_SERIAL)

    def _announce_again(self, member: Member) -> None:
        mesh, joiner = self._mesh, self._admission.turn
        others = [*self.tick_loop.hosted_players, *([joiner] if joiner else [])]
        infos = tuple(mesh.peers.info_of(each) for each in others if each in mesh.peers)
        self.send_new_term(member, mesh.tombstones.all(), infos)

    def send_new_term(
        self,
        member: Member,
        tombstones: tuple[tuple[int, int], ...],
        infos: tuple[protocol.PeerInfo, ...] = (),
        intact: bool = True,
        revived_keys: tuple[str, ...] = (),
    ) -> None:
        """Tell a member that this peer is its host. `infos` are for a member that is returning."""
        if member.absent:
            return
        mesh, tick, tag = self._mesh, self.tick_loop.tick, self.tick_loop.sublinks[member].tag
        members = tuple(each.id for each in self.tick_loop.hosted_players)
        changing = tuple(
            id for id in self.roster.hosted_players if id not in (mesh.me.id, *members)
        )
        details = tombstones, tag, infos, intact, revived_keys, changing
        member.tell(protocol.NewTerm(mesh.term, tick, members, *details))
        member.tell(self.absences.status)
        member.tell(protocol.JoinableChanged(mesh.joinable))
        member.tell(protocol.Announced(mesh.announcement.value))

    def hear(self, member: Member, message: Any) -> None:
        """Handle a follower's control message, and refuse those that only a host may send."""
        match message:
            case protocol.Linked():
                self._admission.linked(member)
            case protocol.DepartedState():
                self.departures.take(member, message)
            case protocol.FinalValues():
                self.departures.take_final_values(member, message)
            case protocol.HandoverReady() if self._handover is not None:
                self._handover.awaited.discard(member)
            case protocol.NominationWithdrawn():
                self.absences.give_up(member)
            case protocol.Relinked(id):
                self._grant_again(member, id)
            case _ if not member.claims_to_host and not member.absent:
                self._mesh.refuse(member, f"only the host sends {type(message).__name__}")

    def _grant_again(self, member: Member, other: int) -> None:
        """Send two newly linked peers their grants. A joiner has none yet."""
        pair = [self.roster.hosted_players.get(id) for id in (member.id, other)]
        if all(each is not None and each.joined for each in pair):
            for each in filter(None, pair):
                self.tick_loop.grants.forget(each)

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Queue a message for the member's next frame. It never has to wait, so return True."""
        if member in self.tick_loop.hosted_players:
            self.tick_loop.hosted_players[member].session.sender.queued_notes.append(queued_note)
        return True

    # Running

    def receive(self, now: float) -> Transition | None:
        """Apply what the followers have sent, and advance joins, departures and a handover."""
        mesh = self._mesh
        if self.absences.status.absent and prevailing_host(mesh, now):
            return self._give_way(now)
        mesh.peers.check_timeouts(now)
        self.absences.update(now)
        if self._handover is None and not mesh.peers.is_excused(now):
            self.absences.readmit(now)
        for direct in list(mesh.direct_sessions.values()):
            direct.catch_up(WORK_PER_UPDATE)
        self._admission.update(now)
        self.tick_loop.receive(now, list(self.tick_loop.hosted_players.values()))
        self.departures.update(now)
        return None if self.successor is None else self._hand_over(self.successor, now)

    def _give_way(self, now: float) -> StepDown:
        """End a term that the game has left behind."""
        self._has_given_way = True
        self._admission.turn_away("the host is handing over")
        Handover(self._mesh, self.tick_loop, now).commit(None, now)
        concede(self._mesh)
        return StepDown(None)

    def _hand_over(self, successor: Member, now: float) -> StepDown | None:
        if self._admission.is_taking_over:
            return None  # the player would be lost with the login
        if self._handover is None:
            self._admission.turn_away("the host is handing over")
            self._handover = Handover(self._mesh, self.tick_loop, now)
            self._handover.request()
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
            mesh.peers.router.expedite(member.id)
