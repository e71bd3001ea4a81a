"""The peers that this one knows, and its link to each."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from typing import Any, Final

from replicast.link import (
    Cause,
    Channels,
    CloseReason,
    Connection,
    Counters,
    Endpoint,
    Link,
    Welcome,
)
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.multiplexing import MultiplexedLink
from replicast.mesh.links.routing import SILENCE, RoutingSocket, address_of
from replicast.nodes.shared.observers import Tap
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.system import Address, NetworkBackend, Socket, format_address, parse_address
from replicast.transport.addresses import numeric

log = logging.getLogger(__name__)

LONG_PAUSE: Final = 1.0  # seconds between updates, after which timeouts are put off for as long
BACKSTOP: Final = 4  # timeouts beyond the grace period, after which a link ends by itself
HEARS_NOBODY: Final = "nothing was heard from any peer"


class Member:
    """Another peer that this one knows of. It has a link once the two have shaken hands."""

    agreement: SharedSchema
    mux: MultiplexedLink

    def __init__(self, player: Player, key: bytes) -> None:
        self.id = player.id
        self.player = player
        self.key = key
        self.account_hash = b""
        self.account_proof = b""  # known only to a host
        self.linked = False
        self.dialled = False  # whether it is for this peer to dial the other
        self.standing = protocol.Standing()  # as it last reported
        self.absent = False  # whether this peer's term goes on without it
        self.followed = False  # whether this peer has followed it in the term that it still claims
        self.has_replaced_us = False  # whether it has said so as the host of another side
        self.tap: Tap | None = None  # observes its direct messages

    @property
    def link(self) -> Connection:
        """The encrypted connection to this peer. It exists only once `linked` is True."""
        return self.mux.link

    @property
    def reachable(self) -> bool:
        """Whether there is a link to this peer that has not ended."""
        return self.linked and self.link.ending is None

    @property
    def claims_to_host(self) -> bool:
        """Whether this peer says that it is a host, which need not make it ours."""
        return self.standing.live and self.standing.host == self.id

    def tell(self, message: tuple[Any, ...]) -> None:
        """Send a control message to this peer, or do nothing if it is unreachable."""
        if self.reachable:
            self.mux.post(multiplexing.CONTROL, protocol.pack_control(message))

    def __repr__(self) -> str:
        return repr(self.player)


class PeerTable:
    """The other peers in the game, and the socket and endpoint that their links share."""

    def __init__(self, network: NetworkBackend, socket: Socket, counters: Counters) -> None:
        self.members: dict[int, Member] = {}
        self.host_player: Player | None = None  # between hosts, it is still the previous one
        self.standing = protocol.Standing()  # this peer's own
        self.isolated = False  # whether it hears none of several peers
        self.away: frozenset[int] = frozenset()  # the players in a grace period, says the host
        self.router = RoutingSocket(network, socket, counters)
        self.endpoint = Endpoint(network, self.router, counters)
        self._network = network
        self._replaced: list[Connection] = []  # the links that have yet to deliver `Replaced`
        self._timeout = self._grace = 0.0
        self._before_pause: list[Member] = []  # the members before a pause past the timeout
        self._woke_at = self._pause = -math.inf
        self._polled_at = self._excused_until = network.now
        self._interval = 0.0

    def __iter__(self) -> Iterator[Member]:
        """Iterate over the members that have a link, including links that have ended."""
        return iter([member for member in self.members.values() if member.linked])

    def __contains__(self, member: Member) -> bool:
        return self.members.get(member.id) is member

    def set_timeout(self, timeout: float, grace: float) -> None:
        """Set the seconds of silence after which a peer is away, and then those until it is lost.

        A link stays open through the grace period, so that nothing on it is lost.
        """
        self._timeout, self._grace = timeout, grace
        self.endpoint.port.timeout = BACKSTOP * timeout + grace
        self.router.silence = min(SILENCE, timeout / 3)  # leaves time for a relay to fail too

    def add(self, player: Player, key: bytes, address: Address, heard: bool = False) -> Member:
        """Add a peer that has no link yet. `heard` says that it has just reached us directly."""
        self.insert(member := Member(player, key), address, heard)
        return member

    def insert(self, member: Member, address: Address, heard: bool) -> None:
        """Add a member that has been made elsewhere, as `add` does."""
        self.members[member.id] = member
        self.router.place(member.id, self.router.real(address), heard)

    def attach(self, member: Member, link: Link, agreement: SharedSchema) -> None:
        """Give a member its new link, and tell it this peer's standing and whom it hears."""
        assert isinstance(link, Connection)
        link.address = address_of(member.id)
        member.mux, member.agreement, member.linked = MultiplexedLink(link), agreement, True
        self.router.resume_relaying(member.id)
        member.tell(protocol.ReachablePeers(tuple(sorted(self.router.heard))))
        member.tell(self.standing)

    def welcome(self, member: Member, agreement: SharedSchema, payload: bytes) -> Welcome:
        """Return a handshake reply that accepts a member, and attaches the resulting link."""
        return Welcome(payload, Channels(), lambda link: self.attach(member, link, agreement))

    def drop(self, member: Member, cause: Cause, detail: str = "") -> None:
        """Remove a member. Its link ends once the reliable data on it has arrived."""
        if self.members.pop(member.id, None) is not None:
            self.router.retire(member.id)
            if member.linked:
                member.link.finish(self._network.now, cause, detail)

    def replace(self, member: Member) -> None:
        """Remove a member whose account has logged in again, and tell it so.

        The link stays open until it has heard, or else it would play on as a game of its own.
        """
        now, address = self._network.now, self.real_address(member)
        member.tell(protocol.Replaced())
        self.router.expedite(member.id)
        member.link.send(now)  # by a relay if it needs one, which it is about to lose
        member.link.address = address  # its id is about to name the next login
        del self.members[member.id]
        self.router.retire(member.id)
        self._replaced.append(member.link)
        if len(self._replaced) > protocol.MAX_PEERS:
            self._replaced.pop(0).close(now, Cause.REPLACED)

    def close_all(self, detail: str) -> None:
        """Close every link at once and forget every member, so that a join can start over."""
        for member in self:
            member.link.close(self._network.now, Cause.CLOSED, detail)
        self.members.clear()
        self.router.clear()

    def finish(self, now: float, detail: str) -> None:
        """Start to leave the game. Each link ends once its reliable data has arrived."""
        while self._replaced:
            self._replaced.pop().close(now, Cause.REPLACED)
        self.endpoint.finish(now, detail)
        self.members.clear()

    def drain(self, now: float) -> bool:
        """Keep sending after `finish`, and return whether every link has ended."""
        self.router.poll(now)
        return self.endpoint.drain(now)

    def info_of(self, member: Member) -> protocol.PeerInfo:
        """Return the record with which the host introduces a member to the others."""
        name, where = member.player.name, self.address_text(member)
        return protocol.PeerInfo(member.id, name, member.key, where, member.account_hash)

    def address_text(self, member: Member) -> str:
        """Return a member's real address as "host:port"."""
        return format_address(self.real_address(member))

    def real_address(self, member: Member) -> Address:
        """Return the address that a member's socket has, as seen from this peer."""
        return self.router.real(address_of(member.id))

    def broadcast(self, message: tuple[Any, ...]) -> None:
        """Send a control message to every reachable member."""
        for member in self:
            member.tell(message)

    def declare(self, term: int, live: bool, outdated: bool) -> None:
        """Tell every member this peer's standing, if it has changed."""
        host = self.host_player.id if self.host_player else 0
        absent = tuple(member.id for member in self.members.values() if member.absent)
        away = (self.members[id] for id in sorted(self.away) if id in self.members)
        unlinked = tuple(member.id for member in away if not member.linked)
        standing = protocol.Standing(term, host, live, outdated, self.isolated, absent, unlinked)
        if standing != self.standing:
            self.standing = standing
            self.broadcast(standing)

    # Running

    def receive(self, now: float) -> None:
        """Read the socket, update the routes, and report changes in who is heard directly."""
        self.endpoint.receive(now)
        if now - self._polled_at > LONG_PAUSE > self._interval:
            self._excused_until = now + LONG_PAUSE
            if now - self._polled_at > self._timeout:
                self._before_pause = list(self)
                self._woke_at, self._pause = now, now - self._polled_at
        self._interval, self._polled_at = now - self._polled_at, now
        for member in self:
            if not member.reachable:
                self.router.stop_relaying(member.id)
            if member.link.address != address_of(member.id):  # the link has verified a new address
                real = self.router.real(member.link.address)
                self.router.place(member.id, real, heard=True)
                member.link.address = address_of(member.id)
        if self.router.poll(now):
            self.broadcast(protocol.ReachablePeers(tuple(sorted(self.router.heard))))
        self._notice_isolation(now)

    def _notice_isolation(self, now: float) -> None:
        """Take the silence of all of several peers to be a fault here, and not at each of them."""
        if self.router.heard and not self.isolated:
            return
        members = [member for member in self if member.reachable]
        if self.router.heard:
            self.isolated, self._excused_until = False, now + LONG_PAUSE
        elif not members:
            self.isolated = False
        elif self._grace and not self.is_excused(now):
            # The silence of each began at about the same time, so the first timeout decides.
            expected = [member for member in members if member.id not in self.away]
            self.isolated |= len(expected) > 1 and any(self.is_silent(m, now) for m in expected)

    def is_excused(self, now: float) -> bool:
        """Return whether this peer is just back from a pause or an outage, and knows too little."""
        return now < self._excused_until

    def is_present(self, member: Member, now: float) -> bool:
        """Return whether a member can be expected to answer."""
        failing = self.is_silent(member, now) if member.reachable else True
        excused = member.reachable and self.is_excused(now)
        return excused or not (failing or member.standing.isolated)

    def expulsion(self, now: float) -> CloseReason | None:
        """Return why this peer is out of the game, if the others dropped it while it was paused."""
        if not self._before_pause:
            return None
        endings = [member.link.ending for member in self._before_pause]
        if now - self._woke_at <= self._timeout and not all(endings):
            return None
        self._before_pause = []
        if any(member.reachable and not self.is_silent(member, now) for member in self):
            return None
        for ending in filter(None, endings):
            if ending.remote and ending.reason in (Cause.KICKED, Cause.REPLACED):
                return ending
        all_left = all(ending and ending.reason is Cause.CLOSED for ending in endings)
        expired = self._pause > self._timeout + self._grace and not all_left
        return CloseReason(Cause.EXPIRED, "", False) if expired else None

    def is_silent(self, member: Member, now: float) -> bool:
        """Return whether nothing has come from a member for longer than the timeout."""
        return now - member.link.last_heard > self._timeout

    def check_timeout(self, member: Member, now: float, grace: bool = True) -> None:
        """Close a member's link if it has timed out, unless this peer has just been paused.

        A follower checks only the host. The host, or a candidate, calls `check_timeouts`. There is
        no `grace` during a join.
        """
        patience = self._timeout + self._grace * grace
        if member.reachable and self._has_timed_out(member, now, patience):
            member.link.close(now, Cause.TIMED_OUT, f"nothing was heard for {patience:g} s")

    def check_timeouts(self, now: float) -> None:
        """Close the links that have timed out.

        If several peers are all silent, the fault is likely to be here. Their links then end
        together, with a detail that tells them to go on without this peer.
        """
        members = [member for member in self if member.reachable]
        if len(members) < 2 or self.router.heard:
            for member in members:
                self.check_timeout(member, now)
        elif all(self._has_timed_out(each, now, self._timeout + self._grace) for each in members):
            for member in members:
                member.link.close(now, Cause.TIMED_OUT, HEARS_NOBODY)

    def _has_timed_out(self, member: Member, now: float, patience: float) -> bool:
        return now - member.link.last_heard > patience and not self.is_excused(now)

    def flush(self, now: float) -> None:
        """Send what is queued on every link."""
        for member in self:
            member.link.send(now)
        for link in list(self._replaced):
            link.inbox.clear()
            link.send(now)
            if link.ending is not None or not link.channels.queued:
                link.close(now, Cause.REPLACED)
                self._replaced.remove(link)


def as_seen_from_here(address: str, informant: Address) -> Address:
    """Parse an address that the peer at `informant` gave, and make it usable from here.

    A loopback address means the informant's machine, so it takes the informant's IP address.
    """
    host, port = parse_address(address)
    ip, theirs = numeric(host), numeric(informant[0])
    if ip is not None and ip.is_loopback and theirs is not None and not theirs.is_loopback:
        return informant[0], port
    return host, port
