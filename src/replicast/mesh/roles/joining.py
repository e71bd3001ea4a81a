"""Joining, from the joiner's side: find the host, wait for a turn, and link with every member."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import Any, Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channels, CloseReason, Dial, Hello, Refusal
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member, as_seen_from_here
from replicast.mesh.links.routing import RoutingNetwork, address_of
from replicast.mesh.state.mesh import HOST_IS_AT, WITH_KEY, MeshState
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.shared.hello import ClientHello, pack_greeting
from replicast.objects.negotiation import SchemaMismatch, SharedSchema
from replicast.objects.player import Player
from replicast.replication.sender import QueuedNote
from replicast.system import Address
from replicast.transport.addresses import AddressError

RETRY: Final = 0.2  # seconds before asking again a peer that knows of no host
ATTEMPT: Final = 2.0  # seconds for one address, once some peer has shown that the game exists
PATIENCE: Final = 3  # timeouts that a joiner then goes on looking for the host
FRESH_STARTS: Final = 4  # hosts, newly named, for each of which its patience begins again
MAX_LEADS: Final = protocol.MAX_PEERS

# If the first peer is trusted: its key, which loopback can do without, and those that it and the
# host vouch for. No other peer is tried.
Pins = dict[Address, bytes | None] | None


class JoiningRole:
    def __init__(
        self, mesh: MeshState, hello: ClientHello, leads: Iterable[Address], pins: Pins, again: bool
    ) -> None:
        """`leads` are where to knock. `again` is for a join whose host failed halfway."""
        self._mesh = mesh
        self._hello = hello
        self._pins = pins
        self._leads = deque(dict.fromkeys(leads), MAX_LEADS)
        self._deadline = self._patience() if again else math.inf
        self._fresh_starts = FRESH_STARTS
        self._knock_at = -math.inf
        self._guide: Address | None = None  # the peer that has just answered, if one has
        self._dial: Dial | None = None
        self._host: Member | None = None
        self._dials: dict[Member, Dial | float] | None = None  # a time to try again
        self._linked = False
        self._greeting = pack_greeting(hello)

    def _patience(self) -> float:
        return self._mesh.network.now + PATIENCE * self._mesh.constitution.timeout

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Refusal:
        """A host that has restarted may be pointed to itself, until the others miss it."""
        if hello.key == self._mesh.circle.endpoint.public_key and self._deadline == math.inf:
            advice = "give join= another peer's address, or leave it out to start a game"
            return Refusal(Cause.REFUSED, f"this peer was told to join itself; {advice}")
        return Refusal(Cause.NOT_HOST, "that peer has not joined a game yet")

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        return False

    def send(self, now: float, due: int) -> None:
        """A joiner has nothing to publish."""

    def close(self, now: float) -> None:
        for dial in (self._dial, *(self._dials or {}).values()):
            if isinstance(dial, Dial):
                dial.close(now)

    def receive(self, now: float) -> None:
        try:
            if self._host is None:
                self._knock(now)
            else:
                self._link_up(self._host, now)
        except (Malformed, AddressError) as error:
            self._mesh.disconnect(
                CloseReason(Cause.PROTOCOL, f"the protocol was broken: {error}", False)
            )
        except SchemaMismatch as error:
            self._mesh.disconnect(CloseReason(Cause.SCHEMA, f"the schemas differ: {error}", False))

    def _dial_to(self, address: Address, hello: bytes, pin: bytes | None, timeout: float) -> Dial:
        mesh = self._mesh
        return Dial(
            RoutingNetwork(mesh.network),
            mesh.node.stats,
            address,
            hello=hello,
            channels=Channels(),
            pin=pin,
            timeout=timeout,
            endpoint=mesh.circle.endpoint,
        )

    # Finding the host

    def _knock(self, now: float) -> None:
        if self._dial is None and now >= self._knock_at:
            timeout = self._mesh.constitution.timeout
            timeout = timeout if self._deadline == math.inf else min(timeout, ATTEMPT)
            pin = None if self._pins is None else self._pins[self._leads[0]]
            self._dial = self._dial_to(self._leads[0], self._greeting, pin, timeout)
        if (dial := self._dial) is None:
            return
        dial.poll(now)
        if dial.connection is not None:
            self._dial = None
            self._admitted(dial)
        elif dial.ending is not None:
            self._dial = None
            self._turned_away(dial.ending, now)

    def _turned_away(self, ending: CloseReason, now: float) -> None:
        if ending.reason is Cause.NOT_HOST:
            self._deadline = min(self._deadline, self._patience())
        elif self._deadline == math.inf or ending.remote:
            room = self._mesh.node._room
            self._mesh.disconnect(ending if room is None else room.explain(ending))
            return
        if now >= self._deadline:
            self._mesh.disconnect(CloseReason(Cause.NOT_HOST, "", ending.remote))
            return
        informant = self._leads[0]
        self._leads.rotate(-1)
        if not ending.remote and self._guide is not None and self._guide in self._leads:
            self._leads.remove(self._guide)
            self._leads.appendleft(self._guide)  # which is alive, and will know who has taken over
        self._guide = informant if ending.remote else None
        self._knock_at = now + RETRY
        if ending.detail.startswith(HOST_IS_AT):
            lead = self._directed(ending.detail, informant)
            if lead in self._leads:
                self._leads.remove(lead)
            else:
                self._knock_at = now
                if self._fresh_starts:
                    self._fresh_starts -= 1
                    self._deadline = self._patience()
            self._leads.appendleft(lead)

    def _directed(self, detail: str, informant: Address) -> Address:
        where, _, key = detail.removeprefix(HOST_IS_AT).partition(WITH_KEY)
        lead = as_seen_from_here(where, informant)
        if self._pins is not None:
            try:
                self._pins[lead] = bytes.fromhex(key)
            except ValueError:
                raise Malformed("the host's key cannot be read") from None
        return lead

    def _admitted(self, dial: Dial) -> None:
        mesh, link, word = self._mesh, dial.connection, protocol.unpack_word(dial.welcome)
        assert link is not None
        if not isinstance(word, protocol.Admitted) or len({0, word.host.id, word.player}) < 3:
            raise Malformed("the host's welcome cannot be read")
        agreement = mesh.negotiator.agreement(word.schema)
        if self._pins is None:
            self._leads += [as_seen_from_here(address, link.address) for address in word.others]
        mesh.become(Player(word.player, self._hello.name), word.constitution)
        player = mesh.player_list.named(word.host.id, word.host.name)
        self._host = mesh.circle.add(player, dial.server_key, link.address, heard=True)
        self._host.account_hash, mesh.account_proof = word.host.account_hash, word.account_proof
        mesh.circle.attach(self._host, link, agreement)

    # Meeting the others

    def hear(self, member: Member, word: Any) -> None:
        mesh = self._mesh
        if member is not self._host:
            return  # a successor's word, which is for those who had joined
        match word:
            case protocol.PeersToLink(cards):
                self._dials = {mesh.meet(card, member): -math.inf for card in cards}
            case protocol.PeerLeft(id) if id in mesh.circle.members:
                gone = mesh.circle.members[id]
                if isinstance(dial := (self._dials or {}).pop(gone, None), Dial):
                    dial.close(mesh.network.now)
                mesh.drop(gone, Cause.CLOSED)
            case protocol.NewTerm():
                mesh.career.follow(member, word)

    def _link_up(self, host: Member, now: float) -> None:
        mesh = self._mesh
        mesh.circle.judge(host, now)
        if (ending := host.link.ending) is not None:
            self.close(now)
            mesh.career.rejoin(ending, self._leads)
        elif self._dials is not None:
            for member, dial in list(self._dials.items()):
                self._link_with(member, dial, now)
            if not self._dials and not self._linked:
                self._linked = True
                host.tell(protocol.Linked())

    def _link_with(self, member: Member, dial: Dial | float, now: float) -> None:
        mesh = self._mesh
        assert self._dials is not None
        if not isinstance(dial, Dial):
            if now < dial:
                return
            ticket = PEER_TICKET + mesh.me.id.to_bytes(3, "little")
            hello = pack_greeting(self._hello._replace(token="", ticket=ticket))
            timeout = mesh.constitution.timeout
            dial = self._dial_to(address_of(member.id), hello, member.key, timeout)
            self._dials[member] = dial
        dial.poll(now)
        if dial.connection is not None:
            del self._dials[member]
            mesh.circle.attach(member, dial.connection, mesh.negotiator.agreement(dial.welcome))
        elif dial.ending is not None and dial.ending.reason is Cause.SCHEMA:
            mesh.disconnect(dial.ending)
        elif dial.ending is not None:  # the host decides when to give up
            self._dials[member] = now + RETRY
