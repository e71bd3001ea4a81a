"""Makes the links between peers, and replaces those that have stalled."""

from __future__ import annotations

from typing import Final

from replicast.link import Cause, Channels, CloseReason, Dial
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.links.routing import RoutingNetwork, address_of
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.shared.hello import ClientHello, pack_hello
from replicast.system import Address

RETRY: Final = 0.2  # seconds before a peer that has refused is asked again


def dial_to(
    mesh: MeshState, address: Address, hello: bytes, pin: bytes | None, timeout: float
) -> Dial:
    """Start a handshake from the socket that all of the peer's links share."""
    return Dial(
        RoutingNetwork(mesh.network),
        mesh.node.stats,
        address,
        hello=hello,
        channels=Channels(),
        pin=pin,
        timeout=timeout,
        endpoint=mesh.peers.endpoint,
    )


def has_stalled(member: Member) -> bool:
    """Return whether a member's link has ended because the network did not carry its data."""
    ending = member.link.ending if member.linked else None
    return ending is not None and ending.reason is Cause.STALLED


class Dialler:
    """Keeps dialling each member that this peer has to link with, until the host drops it."""

    def __init__(self, mesh: MeshState, hello: ClientHello) -> None:
        self._mesh = mesh
        self._hello = hello
        self._dials: dict[Member, Dial | float] = {}  # a float is a time to retry

    def update(self, now: float) -> CloseReason | None:
        """Advance the handshakes. Return a member's refusal if its schema is incompatible."""
        members, refusal = self._mesh.peers.members.values(), None
        wanted = [each for each in members if each.dialled and not each.linked]
        for member in [each for each in self._dials if each not in wanted]:
            if isinstance(dial := self._dials.pop(member), Dial):
                dial.close(now)
        for member in wanted:
            refusal = self._advance(member, now) or refusal
        return refusal

    def _advance(self, member: Member, now: float) -> CloseReason | None:
        mesh, dial = self._mesh, self._dials.get(member, now)
        if not isinstance(dial, Dial):
            if now < dial:
                return None
            ticket = PEER_TICKET + mesh.me.id.to_bytes(3, "little")
            hello = pack_hello(self._hello._replace(token="", ticket=ticket))
            dial = dial_to(mesh, address_of(member.id), hello, member.key, mesh.settings.timeout)
            self._dials[member] = dial
        dial.poll(now)
        if dial.connection is not None:
            del self._dials[member]
            mesh.peers.attach(member, dial.connection, mesh.negotiator.agreement(dial.welcome))
        elif dial.ending is not None:
            self._dials[member] = now + RETRY
            return dial.ending if dial.ending.reason is Cause.SCHEMA else None
        return None

    def close(self, now: float) -> None:
        """Cancel the handshakes that are in progress."""
        while self._dials:
            if isinstance(dial := self._dials.popitem()[1], Dial):
                dial.close(now)


class FollowerLinks:
    """Has a follower's stalled links dialled again, and tells the host of each new link."""

    def __init__(self, mesh: MeshState) -> None:
        self._mesh = mesh
        self._unlinked: set[Member] = set()

    def update(self, host: Member) -> None:
        """Forget the links that have stalled, and report the members that have been linked."""
        mesh = self._mesh
        for member in mesh.peers.members.values():
            if member is not host and has_stalled(member):
                if direct := mesh.direct_sessions.get(member.id):
                    direct.suspend()
                mesh.direct_sessions.pop(member.id, None)
                member.linked = False
            if not member.linked:
                self._unlinked.add(member)
        for member in [each for each in self._unlinked if each.linked or each not in mesh.peers]:
            self._unlinked.remove(member)
            if member in mesh.peers:
                host.tell(protocol.Relinked(member.id))
