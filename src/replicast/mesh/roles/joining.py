"""The joiner's side of joining a mesh. `admission.py` has the host's side."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import Any, Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, CloseReason, Dial, Hello, Refusal
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member, as_seen_from_here
from replicast.mesh.links.protocol import HOST_IS_AT, WITH_KEY
from replicast.mesh.roles.base import (
    Disconnect,
    Follow,
    Rejoin,
    Transition,
)
from replicast.mesh.roles.dialling import RETRY, dial_to
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.shared.hello import ClientHello, pack_hello
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SchemaMismatch, SharedSchema
from replicast.rendezvous.network import RendezvousNetwork
from replicast.replication.sender import QueuedNote
from replicast.system import Address
from replicast.transport.addresses import AddressError

ATTEMPT: Final = 2.0  # seconds to try each address, once some peer has shown that the game exists
PATIENCE: Final = 3  # timeouts for which a joiner then keeps looking for the host
FRESH_STARTS: Final = 4  # times that a redirect to a new host may restart that wait
MAX_LEADS: Final = protocol.MAX_PEERS

# The only peers that a pinned join may contact, with their keys: the first peer, which needs no
# key on loopback, and those that it or the host vouches for. None if the join is not pinned.
Pins = dict[Address, bytes | None] | None


class JoiningRole:
    """The role of a new peer, which finds the host, waits its turn and links with each member."""

    def __init__(
        self,
        mesh: MeshState,
        hello: ClientHello,
        room: RendezvousNetwork | None,
        leads: Iterable[Address],
        pins: Pins,
        again: bool,
    ) -> None:
        """Try the addresses in `leads`. `again` says that a host failed during an earlier try."""
        self._mesh = mesh
        self._hello = hello
        self._room = room
        self._pins = pins
        self._leads = deque(dict.fromkeys(leads), MAX_LEADS)
        self._deadline = self._patience() if again else math.inf
        self._fresh_starts = FRESH_STARTS
        self._retry_at = -math.inf
        self._guide: Address | None = None  # the peer that has just answered, if one has
        self._dial: Dial | None = None
        self._host: Member | None = None
        self._linking = False  # whether its turn has come, and it has yet to say `Linked`
        self._greeting = pack_hello(hello)

    def _patience(self) -> float:
        return self._mesh.network.now + PATIENCE * self._mesh.settings.timeout

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Refusal:
        """Refuse another joiner, since this peer is not in a game yet.

        A peer that reaches itself gets a final error only if it was told to join itself. A host
        that has restarted may be redirected to itself until the others notice that it has gone.
        """
        if hello.key == self._mesh.peers.endpoint.public_key and self._deadline == math.inf:
            advice = "give join= another peer's address, or leave it out to start a game"
            return Refusal(Cause.REFUSED, f"this peer was told to join itself; {advice}")
        return Refusal(Cause.NOT_HOST, "that peer has not joined a game yet")

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Return False, so that the game's messages wait until the join is complete."""
        return False

    def send(self, now: float, due: int) -> None:
        """Do nothing, because a joiner has no state to send."""

    def close(self, now: float) -> None:
        """Cancel the handshake with the host, if one is in progress."""
        if self._dial is not None:
            self._dial.close(now)

    def receive(self, now: float) -> Transition | None:
        """Advance the search for the host, or once admitted, the handshakes with the members."""
        try:
            return self._find_host(now) if self._host is None else self._link_up(self._host, now)
        except (Malformed, AddressError) as error:
            ending = CloseReason(Cause.PROTOCOL, f"the protocol was broken: {error}", False)
        except SchemaMismatch as error:
            ending = CloseReason(Cause.SCHEMA, f"the schemas differ: {error}", False)
        return Disconnect(ending)

    # Finding the host

    def _find_host(self, now: float) -> Disconnect | None:
        if self._dial is None and now >= self._retry_at:
            timeout = self._mesh.settings.timeout
            timeout = timeout if self._deadline == math.inf else min(timeout, ATTEMPT)
            pin = None if self._pins is None else self._pins[self._leads[0]]
            self._dial = dial_to(self._mesh, self._leads[0], self._greeting, pin, timeout)
        if (dial := self._dial) is None:
            return None
        dial.poll(now)
        if dial.connection is not None:
            self._dial = None
            self._admitted(dial)
        elif dial.ending is not None:
            self._dial = None
            return self._refused(dial.ending, now)
        return None

    def _refused(self, ending: CloseReason, now: float) -> Disconnect | None:
        if ending.reason is Cause.NOT_HOST:
            self._deadline = min(self._deadline, self._patience())
        elif self._deadline == math.inf or ending.remote:
            return Disconnect(ending if self._room is None else self._room.explain(ending))
        if now >= self._deadline:
            return Disconnect(CloseReason(Cause.NOT_HOST, "", ending.remote))
        informant = self._leads[0]
        self._leads.rotate(-1)
        if not ending.remote and self._guide is not None and self._guide in self._leads:
            self._leads.remove(self._guide)
            self._leads.appendleft(self._guide)  # it is alive, and will know the new host
        self._guide = informant if ending.remote else None
        self._retry_at = now + RETRY
        if ending.detail.startswith(HOST_IS_AT):
            lead = self._directed(ending.detail, informant)
            if lead in self._leads:
                self._leads.remove(lead)
            else:
                self._retry_at = now
                if self._fresh_starts:
                    self._fresh_starts -= 1
                    self._deadline = self._patience()
            self._leads.appendleft(lead)
        return None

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
        mesh, link, message = self._mesh, dial.connection, protocol.unpack_control(dial.welcome)
        assert link is not None
        if (
            not isinstance(message, protocol.Admitted)
            or len({0, message.host.id, message.player}) < 3
        ):
            raise Malformed("the host's welcome cannot be read")
        agreement = mesh.negotiator.agreement(message.schema)
        if self._pins is None:
            self._leads += [as_seen_from_here(address, link.address) for address in message.others]
        mesh.become(Player(message.player, self._hello.name), message.settings)
        player = mesh.player_list.named(message.host.id, message.host.name)
        self._host = mesh.peers.add(player, dial.server_key, link.address, heard=True)
        self._host.dialled = True
        self._host.account_hash, mesh.account_proof = (
            message.host.account_hash,
            message.account_proof,
        )
        mesh.peers.attach(self._host, link, agreement)

    # Meeting the others

    def hear(self, member: Member, message: Any) -> Transition | None:
        """Handle a control message from the host. `NewTerm` completes the join."""
        mesh = self._mesh
        if member is not self._host:
            return None  # a new host's messages are for the peers that had already joined
        match message:
            case protocol.PeersToLink(infos):
                self._linking = True
                for info in infos:
                    mesh.add_member(info, member).dialled = True
            case protocol.PeersAway(away):
                mesh.peers.away = frozenset(away)
            case protocol.PeerLeft(id) if id in mesh.peers.members:
                mesh.drop(mesh.peers.members[id], Cause.CLOSED)
            case protocol.NewTerm():
                return Follow(member, message)
        return None

    def _link_up(self, host: Member, now: float) -> Transition | None:
        """Tell the host once every member is linked, but for those who are away."""
        peers = self._mesh.peers
        peers.check_timeout(host, now, grace=False)
        if (ending := host.link.ending) is not None:
            return Rejoin(ending, list(self._leads))
        if self._linking and all(it.linked or it.id in peers.away for it in peers.members.values()):
            self._linking = False
            host.tell(protocol.Linked())
        return None
