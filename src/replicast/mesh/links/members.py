"""The peers that this one knows, and its link to each."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any, Final

from replicast.link import Cause, Channels, Connection, Counters, Endpoint, Link, Welcome
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.multiplexing import MultiplexedLink
from replicast.mesh.links.routing import SILENCE, RoutingSocket, address_of
from replicast.nodes.shared.observers import Tap
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.system import Address, NetworkBackend, Socket, format_address, parse_address
from replicast.transport.addresses import numeric

log = logging.getLogger(__name__)

LONG_PAUSE: Final = 1.0  # seconds between updates, after which we listen before we judge
BACKSTOP: Final = 4  # timeouts after which a link ends by itself, if no host has ruled on it


class Member:
    """Another peer, from its introduction on. It has a trunk once the two have shaken hands."""

    agreement: SharedSchema
    trunk: MultiplexedLink

    def __init__(self, player: Player, key: bytes) -> None:
        self.id = player.id
        self.player = player
        self.key = key
        self.account_hash = b""
        self.linked = False
        self.tap: Tap | None = None  # for its mail

    @property
    def link(self) -> Connection:
        return self.trunk.link

    @property
    def reachable(self) -> bool:
        return self.linked and self.link.ending is None

    def tell(self, word: tuple[Any, ...]) -> None:
        if self.reachable:
            self.trunk.post(multiplexing.WORDS, protocol.pack_word(word))

    def __repr__(self) -> str:
        return repr(self.player)


class PeerTable:
    def __init__(self, network: NetworkBackend, socket: Socket, counters: Counters) -> None:
        self.members: dict[int, Member] = {}
        self.switchboard = RoutingSocket(network, socket, counters)
        self.endpoint = Endpoint(network, self.switchboard, counters)
        self._network = network
        self._timeout = 0.0
        self._polled_at = self._excused_until = network.now
        self._interval = 0.0

    def __iter__(self) -> Iterator[Member]:
        """Those that have, or have had, a link."""
        return iter([member for member in self.members.values() if member.linked])

    def __contains__(self, member: Member) -> bool:
        return self.members.get(member.id) is member

    def set_timeout(self, timeout: float) -> None:
        self._timeout, self.endpoint.port.timeout = timeout, BACKSTOP * timeout
        self.switchboard.silence = min(SILENCE, timeout / 3)  # time for a relay to fail as well

    def add(self, player: Player, key: bytes, address: Address, heard: bool = False) -> Member:
        member = self.members[player.id] = Member(player, key)
        self.switchboard.place(member.id, self.switchboard.real(address), heard)
        return member

    def attach(self, member: Member, link: Link, agreement: SharedSchema) -> None:
        assert isinstance(link, Connection)
        link.address = address_of(member.id)
        member.trunk, member.agreement, member.linked = MultiplexedLink(link), agreement, True
        member.tell(protocol.ReachablePeers(tuple(sorted(self.switchboard.heard))))

    def welcome(self, member: Member, agreement: SharedSchema, payload: bytes) -> Welcome:
        return Welcome(payload, Channels(), lambda link: self.attach(member, link, agreement))

    def drop(self, member: Member, cause: Cause, detail: str = "") -> None:
        if self.members.pop(member.id, None) is not None:
            self.switchboard.retire(member.id)
            if member.linked:
                member.link.finish(self._network.now, cause, detail)

    def dissolve(self, detail: str) -> None:
        for member in self:
            member.link.close(self._network.now, Cause.CLOSED, detail)
        self.members.clear()
        self.switchboard.clear()

    def finish(self, now: float, detail: str) -> None:
        """Leave: each link ends once its reliable data has arrived."""
        self.endpoint.finish(now, detail)
        self.members.clear()

    def drain(self, now: float) -> bool:
        """After `finish`: go on sending, and return whether every link has ended."""
        self.switchboard.poll(now)
        return self.endpoint.drain(now)

    def card_of(self, member: Member) -> protocol.PeerInfo:
        name, where = member.player.name, self.whereabouts(member)
        return protocol.PeerInfo(member.id, name, member.key, where, member.account_hash)

    def whereabouts(self, member: Member) -> str:
        return format_address(self.real_address(member))

    def real_address(self, member: Member) -> Address:
        return self.switchboard.real(address_of(member.id))

    def broadcast(self, word: tuple[Any, ...]) -> None:
        for member in self:
            member.tell(word)

    # Running

    def receive(self, now: float) -> None:
        self.endpoint.receive(now)
        if now - self._polled_at > LONG_PAUSE > self._interval:
            self._excused_until = now + LONG_PAUSE
        self._interval, self._polled_at = now - self._polled_at, now
        for member in self:
            if not member.reachable:
                self.switchboard.shun(member.id)
            if member.link.address != address_of(member.id):  # it has proved a new address
                real = self.switchboard.real(member.link.address)
                self.switchboard.place(member.id, real, heard=True)
                member.link.address = address_of(member.id)
        if self.switchboard.poll(now):
            self.broadcast(protocol.ReachablePeers(tuple(sorted(self.switchboard.heard))))

    def is_silent(self, member: Member, now: float) -> bool:
        return now - member.link.last_heard > self._timeout

    def judge(self, member: Member, now: float) -> None:
        """End its link if it is long silent. Only a host, or its heir, judges everyone."""
        if member.reachable and self.is_silent(member, now) and now >= self._excused_until:
            member.link.close(now, Cause.TIMED_OUT, f"nothing was heard for {self._timeout:g} s")

    def flush(self, now: float) -> None:
        for member in self:
            member.link.send(now)


def as_seen_from_here(address: str, informant: Address) -> Address:
    """A peer that another knows by a loopback address is on that one's machine."""
    host, port = parse_address(address)
    ip, theirs = numeric(host), numeric(informant[0])
    if ip is not None and ip.is_loopback and theirs is not None and not theirs.is_loopback:
        return informant[0], port
    return host, port
