"""The rendezvous server: it registers rooms' members, introduces them, and relays for them.

An address is verified once it has returned a cookie that was sent there. Until then it costs no
memory here, and every answer to it is smaller than what it sent.
"""

import hashlib
import hmac
import logging
import math
import struct
from dataclasses import dataclass, field

from replicast.link.flood_protection import Cookies
from replicast.rendezvous import stun, wire
from replicast.rendezvous.codes import is_code
from replicast.rendezvous.limits import remember
from replicast.rendezvous.registry import RegisteredMember, Registry
from replicast.rendezvous.wire import MemberRole, RefusalCode, RendezvousKind
from replicast.system import (
    Address,
    MonotonicNetwork,
    NetworkBackend,
    RealNetwork,
    format_address,
    parse_address,
    run_loop,
)
from replicast.system.closable import Closable
from replicast.system.token_bucket import TokenBucket
from replicast.system.validation import setting
from replicast.transport.addresses import origin_of

log = logging.getLogger(__name__)

ENTRY_BURST = 120  # seconds of `entry_rate` that one IP address can save up
MAX_ORIGINS = 65_536  # addresses whose entry rate is tracked; the least recent is forgotten
MAX_MEMBERS = 100_000  # in all rooms together
SWEEP_INTERVAL = 0.5
BUSY_SLEEP, IDLE_SLEEP = 0.001, 0.01  # seconds between updates, while relaying and otherwise


@dataclass(slots=True)
class RendezvousStats:
    """A rendezvous's statistics. `rooms` and `members` are current, and the rest are totals."""

    rooms: int = field(default=0, metadata={"gauge": True})
    members: int = field(default=0, metadata={"gauge": True})
    bytes_sent: int = 0
    bytes_received: int = 0
    bytes_relayed: int = 0
    stun_answered: int = 0
    refused: int = 0
    """Entries that were turned down: wrong codes, and rooms or members past a limit."""
    packets_throttled: int = 0
    """Datagrams that were dropped for being over a rate."""
    packets_dropped: int = 0
    """Datagrams that were malformed, from strangers, or for nobody in the sender's room."""


class Rendezvous(Closable):
    """The server that hands out room codes, and connects players who are behind routers.

    `replicast rendezvous` runs one. Like a node, it works only when it is updated.

    - `max_rooms`, `max_rooms_per_ip` and `max_members` (of one room) bound what it keeps.
    - `entry_rate` is how often a second one IP address may open a room or try a code.
    - `relay_rate` is the bytes a second that it relays from one member, and `total_relay_rate` from
      all together. With 0 it relays nothing.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:3478",
        *,
        max_rooms: int = 10_000,
        max_rooms_per_ip: int = 32,
        max_members: int = 300,
        entry_rate: float = 1.0,
        relay_rate: float = 500_000,
        total_relay_rate: float = 10_000_000,
        network: NetworkBackend | None = None,
    ) -> None:
        self._stats = RendezvousStats()
        self._network = network = RealNetwork() if network is None else MonotonicNetwork(network)
        self._registry = Registry(
            network.entropy,
            max_rooms=setting("max_rooms", max_rooms, 1),
            max_rooms_per_ip=setting("max_rooms_per_ip", max_rooms_per_ip, 1),
            max_members=setting("max_members", max_members, 2, wire.MAX_NUMBER // 2),
            relay_rate=setting("relay_rate", relay_rate, 0),
        )
        self._entry_rate = setting("entry_rate", entry_rate, 1 / ENTRY_BURST)
        self._entries: dict[str, TokenBucket] = {}
        setting("total_relay_rate", total_relay_rate, 0)
        self._relayed = TokenBucket(total_relay_rate, total_relay_rate, network.now)
        self._stun = stun.StunResponder()
        self._cookies = Cookies(network)
        self._swept_at = self._relayed_at = -math.inf
        self._socket = network.listen(parse_address(address))
        self._closed = False
        network.attach(self)

    @property
    def address(self) -> str:
        """The server's "host:port", with the real port if port 0 was asked for."""
        return format_address(self._socket.address)

    @property
    def stats(self) -> RendezvousStats:
        """The server's counts of rooms, members and traffic."""
        return self._stats

    @property
    def closed(self) -> bool:
        """Whether the server has been closed."""
        return self._closed

    def update(self) -> None:
        """Answer and relay what has arrived. Never blocks."""
        now, stats = self._network.now, self.stats
        for datagram, source in self._socket.receive():
            stats.bytes_received += len(datagram)
            try:
                self._handle(datagram, source, now)
            except (ValueError, struct.error) as error:
                stats.packets_dropped += 1
                log.debug("dropped a datagram from %s: %s", source, error)
        if now - self._swept_at >= SWEEP_INTERVAL:
            self._swept_at = now
            self._registry.expire(now)
        stats.rooms, stats.members = len(self._registry.by_code), len(self._registry.by_token)

    def run(self) -> None:
        """Update until it is closed. Ctrl-C or SIGTERM closes it and returns."""
        run_loop.run(
            self.update,
            lambda: self._network.sleep(self._idle_time()),
            lambda: self.closed,
            self.close,
        )

    async def run_async(self) -> None:
        """Update in an asyncio task until it is closed. Cancelling the task closes it."""
        await run_loop.run_async(self.update, self._idle_time, lambda: self.closed, self.close)

    def close(self) -> None:
        """Free the port. Members rebuild their rooms at whichever rendezvous takes it next."""
        self._closed = True
        self._socket.close()
        self._network.detach(self)

    def _idle_time(self) -> float:
        return BUSY_SLEEP if self._network.now - self._relayed_at < 1 else IDLE_SLEEP

    def _handle(self, datagram: bytes, source: Address, now: float) -> None:
        """Process one datagram. Raise ValueError or struct.error if it must be dropped."""
        kind = datagram[0] if datagram else None
        if kind == RendezvousKind.RELAYED:
            self._relay(datagram, source, now)
        elif kind == RendezvousKind.ENTER:
            self._enter(datagram, source, now)
        elif kind == RendezvousKind.ASK:
            _, token, number = wire.ASK.unpack(datagram)
            self._introduce(self._sender(token, source), number, now)
        elif kind == RendezvousKind.LEAVE:
            member = self._registry.by_token.get(wire.LEAVE.unpack(datagram)[1])
            if member is not None and not member.left:
                member.left, member.heard_at = True, now
        elif kind not in stun.FIRST_BYTES:
            raise ValueError("its kind is unknown")
        elif answer := self._stun.answer(datagram, source):
            self.stats.stun_answered += 1
            self._send(answer, source)

    def _send(self, datagram: bytes, to: Address) -> None:
        self.stats.bytes_sent += len(datagram)
        self._socket.send(datagram, to)

    # Registration

    def _enter(self, datagram: bytes, source: Address, now: float) -> None:
        _, magic, version, token = wire.ENTER_PREFIX.unpack_from(datagram)
        if magic != wire.MAGIC:
            raise ValueError("it is not replicast's")
        if version != wire.VERSION:
            self._refuse(token, RefusalCode.VERSION, source)
            return
        cookie, role, code, number, key_hint = wire.ENTER.unpack_from(datagram)[4:]
        role, code = MemberRole(role), "" if code == wire.NO_CODE else code.decode()
        if (code and not is_code(code)) or len(datagram) > wire.MAX_ENTER:
            raise ValueError("its code is malformed, or it is too long")
        member = self._registry.by_token.get(token)
        known = member is not None and member.address == source
        if not known and not self._verify(cookie, source, token, now):
            return
        local = wire.unpack_addresses(datagram[wire.ENTER.size :], wire.MAX_LOCAL_ADDRESSES)
        member = member or self._admit(token, source, role, code, number, now)
        if member is None or member.left or not self._allow(member.requests, 1, now):
            return
        if member.address != source:
            self._registry.move(member, source)
        if member.role.in_mesh and role.in_mesh:
            member.role = role
        member.heard_at, member.local_addresses, member.key_hint = now, local, key_hint
        seated = wire.SEATED.pack(
            RendezvousKind.SEATED, token, member.room.code.encode(), member.number
        )
        contacts = () if member.role.answers else member.room.contacts(now, key_hint)
        self._send(seated + b"".join(map(wire.NUMBER.pack, contacts)), source)

    def _verify(self, cookie: bytes, source: Address, token: bytes, now: float) -> bool:
        """Return whether the cookie is valid. If it is not, send a valid one."""
        if fresh := self._cookies.challenge(cookie, token, source, now):
            self._send(wire.COOKIE.pack(RendezvousKind.COOKIE, token, fresh), source)
        return fresh is None

    def _admit(
        self, token: bytes, source: Address, role: MemberRole, code: str, number: int, now: float
    ) -> RegisteredMember | None:
        """Register a new member within its address's rate limit, or send it a refusal.

        Right codes count against the rate as wrong ones do, or a refusal would help to guess codes.
        """
        rate, sender = self._entry_rate, origin_of(source[0])
        entries = self._entries.get(sender) or TokenBucket(rate, rate * ENTRY_BURST, now)
        outcome: RegisteredMember | RefusalCode
        if not remember(self._entries, sender, entries, MAX_ORIGINS).take(1, now):
            outcome = RefusalCode.TOO_OFTEN
        elif len(self._registry.by_token) >= MAX_MEMBERS:
            outcome = RefusalCode.TOO_MANY_ROOMS
        else:
            outcome = self._registry.register(token, source, role, code, number, now)
        if isinstance(outcome, RegisteredMember):
            return outcome
        self._refuse(token, outcome, source)
        return None

    def _refuse(self, token: bytes, refusal: RefusalCode, to: Address) -> None:
        self.stats.refused += 1
        self._send(wire.REFUSED.pack(RendezvousKind.REFUSED, token, refusal), to)

    # Between members

    def _sender(self, proof: bytes, source: Address) -> RegisteredMember:
        """Return the member at `source`, if `proof` is its token or the start of it."""
        member = self._registry.by_address.get(source)
        if member is None or not hmac.compare_digest(member.token[: len(proof)], proof):
            self._send(wire.STRANGER.pack(RendezvousKind.STRANGER, proof), source)
            raise ValueError("its sender is not a member")
        return member

    def _introduce(self, member: RegisteredMember, number: int, now: float) -> None:
        """Send two members each other's addresses at once, as hole punching needs both to send."""
        other = member.neighbour(number)
        if other is None:
            raise ValueError("it asks for nobody in its room")
        if not self._allow(member.requests, 1, now):
            return
        tokens = b"".join(sorted([member.token, other.token]))
        key = hashlib.blake2s(tokens, digest_size=wire.KEY_BYTES).digest()
        for to, about in (member, other), (other, member):
            addresses = wire.pack_addresses([about.address, *about.local_addresses])
            intro = wire.INTRO.pack(RendezvousKind.INTRO, to.token, about.number, key)
            self._send(intro + addresses, to.address)

    def _relay(self, datagram: bytes, source: Address, now: float) -> None:
        _, number, tag = wire.CARRIED.unpack_from(datagram)
        member, size = self._sender(tag, source), len(datagram)
        other = member.neighbour(number)
        if other is None or size > wire.MAX_DATAGRAM:
            raise ValueError("it is too long, or for nobody in its room")
        if self._allow(member.relayed, size, now) and self._allow(self._relayed, size, now):
            self._relayed_at = now
            self.stats.bytes_relayed += size
            header = wire.CARRIED.pack(RendezvousKind.RELAYED, member.number, other.token)
            self._send(header + datagram[wire.CARRIED.size :], other.address)

    def _allow(self, bucket: TokenBucket, amount: int, now: float) -> bool:
        allowed = bucket.take(amount, now)
        self.stats.packets_throttled += not allowed
        return allowed
