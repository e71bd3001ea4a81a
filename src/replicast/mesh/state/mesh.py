"""What a peer keeps from one term to the next, and the update that drives its present role."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Hello, Refusal, Verdict
from replicast.link.wire import KEY_BYTES
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member, PeerTable, as_seen_from_here
from replicast.mesh.state.applier import MeshFrameApplier
from replicast.mesh.state.direct_messages import DirectMessages
from replicast.mesh.state.direct_session import DirectSession
from replicast.mesh.state.managers import MeshClientManager, MeshHostManager, Tombstones
from replicast.mesh.state.merge import FieldVersions, owners_stamp
from replicast.mesh.state.saved_interest import NO_PROSPECT
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.shared.manager import ObjectManager
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.replication.sender import QueuedNote
from replicast.system import NetworkBackend, Socket
from replicast.transport.addresses import AddressError

if TYPE_CHECKING:
    from replicast.mesh.peer import Peer
    from replicast.mesh.roles.transitions import RoleMachine
    from replicast.nodes.shared.hello import ClientHello

log = logging.getLogger(__name__)

HOST_IS_AT, WITH_KEY = "the host is at ", ", with the key "


class PeerRole(Protocol):
    """Joining, following or hosting."""

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        """Answer a stranger who asks to join."""

    def hear(self, member: Member, word: Any) -> None: ...

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Send a game's message on its way, unless it has to wait."""

    def receive(self, now: float) -> None: ...

    def send(self, now: float, due: int) -> None:
        """Run `due` ticks, which may be none, and send."""

    def close(self, now: float) -> None: ...


class MeshExtension(Protocol):
    """Something that has its own bytes carried between peers, as a lockstep match does."""

    def receive(self, player: Player, data: bytes) -> None: ...

    def update(self, now: float) -> None: ...

    def close(self) -> None:
        """The peer is closing. What is transmitted now is sent once."""


class MeshState:
    career: RoleMachine
    role: PeerRole

    def __init__(
        self,
        node: Peer,
        schema: Schema,
        network: NetworkBackend,
        socket: Socket,
        constitution: protocol.MeshSettings,
        limits: HostLimits,
    ) -> None:
        self.node = node
        self.schema = schema
        self.network = network
        self.negotiator = SchemaNegotiator(schema)
        self.circle = PeerTable(network, socket, node.stats)
        self.graves = Tombstones()
        self.client_manager = MeshClientManager(self, None)
        self.client_manager.agreement = self.negotiator.agreement(
            b""
        )  # until there is a host to follow
        self.host = MeshHostManager(self, self.client_manager.node_state)
        self.manager: ObjectManager = self.client_manager
        self.world_state = self.client_manager.world_state
        self.world_state.name = "main"
        self.follower = MeshFrameApplier(self)
        self.player_list = self.follower.player_list
        self.mail = DirectMessages(self)
        self.ledger = FieldVersions()
        self.sidelines: dict[int, DirectSession] = {}
        self.rider: MeshExtension | None = None
        self.constitution = constitution
        self.limits = limits  # for when it hosts
        self.host_player: Player | None = None
        self.term = 0
        self.tick = 0  # its own, which stamps what it sends, and is the game's while it hosts
        self.heard = 0  # the last tick of a former term
        self.last_player = 0
        self.joinable = True
        self.account_proof = b""
        self.prospect = NO_PROSPECT
        self.pledges: dict[
            Member, protocol.Nomination
        ] = {}  # from those who take us for the next host
        self.circle.set_timeout(constitution.timeout)
        self.circle.endpoint.listen(self._admit)

    @property
    def me(self) -> Player:
        assert self.client_manager.player is not None
        return self.client_manager.player

    @property
    def reason(self) -> events.Reason | None:
        return self.node.reason

    def become(self, player: Player, constitution: protocol.MeshSettings) -> None:
        """Take the identity, and the settings, that the host has given."""
        self.client_manager.player = self.host.me = player
        self.client_manager.player_id = self.host.player_id = self.circle.switchboard.me = player.id
        self.last_player = max(self.last_player, player.id)
        self.constitution = constitution
        self.limits = replace(
            self.limits, tick_rate=constitution.tick_rate, timeout=constitution.timeout
        )
        self.circle.set_timeout(constitution.timeout)
        self.world_state.set_tick_rate(constitution.tick_rate)
        self.node._start_ticking(constitution.tick_rate)

    def put_in_charge(self, manager: ObjectManager) -> None:
        self.manager = self.node._manager = manager
        self.world_state.change_hands(manager)

    # Members

    def meet(self, card: protocol.PeerInfo, host: Member) -> Member:
        """Take the host's introduction of a peer."""
        members = self.circle.members
        if card.id in (0, self.me.id, *members) or len(members) >= protocol.MAX_PEERS:
            raise Malformed("a peer is introduced twice, or is one too many")
        if len(card.key) != KEY_BYTES:
            raise Malformed("a peer is introduced with no proper key")
        try:
            address = as_seen_from_here(card.address, self.circle.real_address(host))
        except AddressError as error:
            raise Malformed(str(error)) from None
        self.last_player = max(self.last_player, card.id)
        member = self.circle.add(self.player_list.named(card.id, card.name), card.key, address)
        member.account_hash = card.account_hash
        return member

    def sideline(self, member: Member) -> DirectSession | None:
        if member.id not in self.sidelines and member.reachable and member in self.circle:
            self.sidelines[member.id] = DirectSession(self, member)
        return self.sidelines.get(member.id)

    def from_owner(self, entity: Entity, group: int) -> int:
        """The owner's stamp, if this peer's copy of a row came straight from there; else 0."""
        line = self.sidelines.get(entity.owner)
        tick = line.tick_of(entity, group) if line else 0
        return owners_stamp(tick) or self.ledger.last_word(entity, group)

    def is_playing(self, member: Member) -> bool:
        return self.node.ready and member.player in self.node.players

    def drop(self, member: Member, cause: Cause, detail: str = "") -> None:
        if line := self.sidelines.get(member.id):
            line.suspend()
            del self.sidelines[member.id]
        self.pledges.pop(member, None)
        self.circle.drop(member, cause, detail)

    def refuse(self, member: Member, detail: str) -> None:
        log.debug("refused from %r: %s", member, detail)
        self.node.stats.refused += 1
        self.manager.dispatcher.dispatch(events.Violation(member.player, detail))

    @contextmanager
    def blaming(self, member: Member) -> Iterator[None]:
        """What cannot be read ends the link to whoever sent it."""
        try:
            yield
        except Malformed as error:
            if member.link.ending is None or member.link.ending.reason is not Cause.PROTOCOL:
                self.refuse(member, str(error))
            member.link.close(self.network.now, Cause.PROTOCOL, f"the protocol was broken: {error}")
            if line := self.sidelines.pop(member.id, None):
                line.abandon()

    def disconnect(self, ending: CloseReason) -> None:
        self.node._disconnect(ending)

    def _admit(self, hello: Hello) -> Verdict:
        read = self.negotiator.read_hello(hello.payload)
        if isinstance(read, Refusal):
            return read
        greeting, agreement = read
        if not greeting.ticket.startswith(PEER_TICKET):
            return Refusal(Cause.REFUSED, "this is a Peer, which a Peer joins, not a Client")
        if greeting.ticket == PEER_TICKET:
            return self.role.admit(hello, greeting, agreement)
        id = int.from_bytes(greeting.ticket[len(PEER_TICKET) :], "little")
        member = self.circle.members.get(id)
        if member is None or member.linked or member.key != hello.key:
            return Refusal(Cause.NOT_HOST, "the host has not introduced this peer")
        return self.circle.welcome(member, agreement, self.negotiator.unless_same(greeting.schema))

    # Running

    def receive(self, now: float) -> None:
        self.circle.receive(now)
        for member in self.circle:
            self.sideline(member)
            with self.blaming(member):
                for lane, _, data in member.trunk.sort():
                    if self.reason is None and member in self.circle:
                        self._take(member, lane, data)
        self.mail.deliver()
        if self.reason is None:
            self.role.receive(now)
        if self.rider is not None and self.node.ready:
            with self.manager.guard():
                self.rider.update(now)

    def _take(self, member: Member, lane: int, data: bytes) -> None:
        if lane == multiplexing.MAIL:
            self.mail.receive(member, data)
        elif lane == multiplexing.RIDERS:
            if self.rider is not None:
                self.rider.receive(member.player, data)
        elif isinstance(word := protocol.unpack_word(data), protocol.ReachablePeers):
            self.circle.switchboard.report(member.id, frozenset(word.players[: protocol.MAX_PEERS]))
        elif isinstance(word, protocol.Nomination):
            self.pledges[member] = word
        elif isinstance(word, protocol.NominationWithdrawn):
            self.pledges.pop(member, None)
        else:
            self.role.hear(member, word)

    def send(self, now: float, due: int) -> None:
        self.mail.dispatch()
        if self.reason is None:
            self.role.send(now, due)
        self.circle.flush(now)
