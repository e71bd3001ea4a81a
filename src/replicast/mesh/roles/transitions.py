"""Drives a peer's current role, and makes every change from one role to another.

    from         to          when                                          by
                 hosting     the peer starts a game                        start
                 joining     the peer joins a game                         join
    joining      following   the host has let the peer in                  Follow
    either       joining     the host fails before the world has arrived   Rejoin
    following    hosting     the host is lost, and this peer is elected    TakeOver
    hosting      following   the peer has handed over, or been replaced    StepDown

A follower that goes from one host to the next keeps its role.
"""

from __future__ import annotations

from collections.abc import Callable

from replicast.kernel.bits import Malformed
from replicast.link import Cause, CloseReason, Hello, Refusal, Verdict
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.base import (
    Disconnect,
    Follow,
    PeerRole,
    Rejoin,
    StepDown,
    TakeOver,
    Transition,
)
from replicast.mesh.roles.dialling import Dialler
from replicast.mesh.roles.election import prevailing_host
from replicast.mesh.roles.following import FollowerRole, outlives
from replicast.mesh.roles.host_migration import HostMigration
from replicast.mesh.roles.hosting import HostRole
from replicast.mesh.roles.joining import JoiningRole, Pins
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saving import MeshSaving
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SchemaMismatch
from replicast.rendezvous.network import RendezvousNetwork
from replicast.system import Address


class RoleMachine:
    """Holds a peer's current role, passes it what arrives, and applies its transitions."""

    role: PeerRole

    def __init__(
        self,
        mesh: MeshState,
        hello: ClientHello,
        room: RendezvousNetwork | None,
        disconnect: Callable[[CloseReason], None],
        saving: MeshSaving,
    ) -> None:
        self._saving = saving
        self._mesh = mesh
        self._hello = hello
        self._room = room
        self._disconnect = disconnect
        self._pins: Pins = None
        self._dialler = Dialler(mesh, hello)
        mesh.peers.endpoint.listen(self._admit)

    # Changing role

    def start(self) -> None:
        """Start a new or saved game, with this peer as its first host."""
        mesh = self._mesh
        mesh.become(Player(self._saving.first_player, self._hello.name), mesh.settings)
        self.role = role = HostRole(mesh, self._saving.first_tick)
        self._saving.start_game(role.own_player)
        role.roster.mark_joined(role.own_player)
        mesh.applier.ready = mesh.applier.downloaded = True
        mesh.dispatcher.dispatch(events.Joined(mesh.me))
        mesh.dispatcher.dispatch(events.Ready())

    def join(self, lead: Address, key: bytes | None, pinned: bool) -> None:
        """Start to join a game through the peer at `lead`, whose public key is `key` if known.

        With `pinned`, the hello goes only to that peer and to those that it vouches for.
        """
        self._pins = {lead: key} if pinned else None
        self._start_joining([lead], again=False)

    def apply(self, transition: Transition | None) -> None:
        """Make the change of role that the current role has asked for, if there is one."""
        mesh = self._mesh
        match transition:
            case Follow(host, new_term):
                self.role = follower = FollowerRole(mesh)
                follower.follow(host, new_term)
            case Rejoin(ending, leads) if outlives(ending):
                self._rejoin(leads)
            case Rejoin(ending) | Disconnect(ending):
                self._disconnect(ending)
            case TakeOver(own):
                self._take_over(own)
            case StepDown(successor):
                self.role = FollowerRole(mesh, successor.id if successor else 0)

    def _take_over(self, own: protocol.Nomination) -> None:
        """Become the host. The term starts without the peers that are silent or outdated."""
        mesh, now, nominations = self._mesh, self._mesh.network.now, dict(self._mesh.nominations)
        for member in mesh.peers:
            outdated = member.absent or member.standing.outdated or mesh.applier.outdated
            member.absent = outdated or member not in nominations
        mesh.nominations = {member: it for member, it in nominations.items() if not member.absent}
        proofs = {
            id: proof for each in (own, *mesh.nominations.values()) for id, proof in each.proofs
        }
        proofs |= {member.id: each.account_proof for member, each in nominations.items()}
        migration = HostMigration(mesh, own)
        migration.catch_up()
        self.role = hosting = HostRole(mesh, migration.tick)
        self._saving.inherit(migration.offline_accounts)
        migration.start_term(hosting, now)
        hosting.absences.restore_accounts(migration.proofs | proofs)
        hosting.absences.update(now)
        self._saving.take_over()
        mesh.nominations = {member: it for member, it in nominations.items() if member.absent}

    def _rejoin(self, leads: list[Address]) -> None:
        peers = self._mesh.peers
        if self._pins is not None:
            known = {peers.real_address(it): it.key for it in peers.members.values()}
            self._pins |= known
            leads = list(dict.fromkeys([*leads, *known]))
        peers.close_all("the host changed during the join")
        peers.host_player, peers.away = None, frozenset()
        self._mesh.direct_sessions.clear()
        self._start_joining(leads[1:] + leads[:1], again=True)

    def _start_joining(self, leads: list[Address], again: bool) -> None:
        self.role = JoiningRole(self._mesh, self._hello, self._room, leads, self._pins, again)

    # Running the current role

    def _admit(self, hello: Hello) -> Verdict:
        negotiator, peers = self._mesh.negotiator, self._mesh.peers
        read = negotiator.read_hello(hello.payload)
        if isinstance(read, Refusal):
            return read
        greeting, agreement = read
        if not greeting.ticket.startswith(PEER_TICKET):
            return Refusal(Cause.REFUSED, "this is a Peer, which a Peer joins, not a Client")
        if greeting.ticket == PEER_TICKET:
            return self.role.admit(hello, greeting, agreement)
        member = peers.members.get(int.from_bytes(greeting.ticket[len(PEER_TICKET) :], "little"))
        if member is None or member.linked or member.key != hello.key:
            return Refusal(Cause.NOT_HOST, "the host has not introduced this peer")
        ours = negotiator.unless_same(greeting.schema)
        return peers.welcome(member, agreement if ours else negotiator.agreement(b""), ours)

    def receive(self, now: float) -> None:
        """Read every link, then update the role and the extension.

        A transition takes effect before the next message is read.
        """
        mesh = self._mesh
        mesh.peers.receive(now)
        for member in mesh.peers:
            mesh.direct_session(member)
            with mesh.blaming(member):
                for tag, _, data in member.mux.sort():
                    if mesh.node.reason is None and member in mesh.peers:
                        self._take(member, tag, data)
        mesh.messages.deliver()
        if (ending := mesh.peers.expulsion(now)) is not None:
            self._disconnect(ending)
        self._dial(now)
        if mesh.node.reason is None:
            self.apply(self.role.receive(now))
        if mesh.node.reason is None and mesh.node.ready:
            live = not isinstance(self.role, FollowerRole) or self.role.has_host
            mesh.peers.declare(mesh.term, live, mesh.applier.outdated)
            mesh.report_absences()
        if mesh.extension is not None and mesh.node.ready:
            with mesh.dispatcher.guard():
                mesh.extension.update(now)

    def _dial(self, now: float) -> None:
        """Advance the handshakes with members. Only a joiner gives up over one that fails."""
        try:
            ending = self._dialler.update(now)
        except Malformed as error:
            ending = CloseReason(Cause.PROTOCOL, f"the protocol was broken: {error}", False)
        except SchemaMismatch as error:
            ending = CloseReason(Cause.SCHEMA, f"the schemas differ: {error}", False)
        if ending is not None and isinstance(self.role, JoiningRole):
            self._disconnect(ending)

    def close(self, now: float) -> None:
        """Cancel the handshakes with members, and let the role send its last data."""
        self._dialler.close(now)
        if self._mesh.node.reason is None:
            self.role.close(now)

    def _take(self, member: Member, tag: int, data: bytes) -> None:
        mesh = self._mesh
        if tag == multiplexing.MESSAGES:
            mesh.messages.receive(member, data)
        elif tag == multiplexing.EXTENSION:
            if mesh.extension is not None:
                mesh.extension.receive(member.player, data)
        elif isinstance(message := protocol.unpack_control(data), protocol.ReachablePeers):
            mesh.peers.router.report(member.id, frozenset(message.players[: protocol.MAX_PEERS]))
        elif isinstance(message, protocol.Nomination):
            mesh.nominations[member] = message
        elif isinstance(message, protocol.Standing):
            most = protocol.MAX_PEERS
            absent, unlinked = message.absent[:most], message.unlinked[:most]
            member.standing = message._replace(absent=absent, unlinked=unlinked)
            member.followed &= member.claims_to_host
        elif isinstance(message, protocol.Replaced) and (member.followed or member.claims_to_host):
            member.has_replaced_us = True  # which counts later, if this peer's side gives way
            if member.followed or member.id == prevailing_host(mesh, mesh.network.now):
                self._disconnect(CloseReason(Cause.REPLACED, "", True))
        else:
            if isinstance(message, protocol.NominationWithdrawn):
                mesh.nominations.pop(member, None)
            self.apply(self.role.hear(member, message))

    def send(self, now: float, due: int) -> None:
        """Send the queued messages, let the role run `due` ticks, and flush every link."""
        mesh = self._mesh
        mesh.messages.dispatch(self.role.carry)
        if mesh.node.reason is None:
            self.role.send(now, due)
        mesh.peers.flush(now)
