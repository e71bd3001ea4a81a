"""The rendezvous server: it seats members in rooms, introduces them, and relays between them.

An address is verified once it has returned a cookie that was sent there. Until then it costs no
memory here, and every answer to it is smaller than what it sent.
"""

import asyncio
import hashlib
import hmac
import logging
import math
import struct
from dataclasses import dataclass, field
from typing import Self

from replicast.link.cookies import Cookies
from replicast.rendezvous import stun, wire
from replicast.rendezvous.codes import is_code
from replicast.rendezvous.limits import Bucket, remember
from replicast.rendezvous.registry import RegisteredMember, Registry
from replicast.rendezvous.wire import MemberRole, RefusalCode, RendezvousKind
from replicast.system import (
    Address,
    MonotonicNetwork,
    NetworkBackend,
    RealNetwork,
    format_address,
    parse_address,
)
from replicast.system.interrupts import stop_requests
from replicast.system.validation import setting
from replicast.transport.addresses import origin_of

log = logging.getLogger(__name__)

ENTRY_BURST = 120  # seconds of `entry_rate` that one IP address can save up
MAX_HOUSEHOLDS = 65_536  # whose entries are counted; the one heard longest ago is forgotten
MAX_SEATS = 100_000  # in all rooms together
SWEEP_INTERVAL = 0.5
BUSY_SLEEP, IDLE_SLEEP = 0.001, 0.01  # seconds between updates, while relaying and otherwise


@dataclass(slots=True)
class RendezvousStats:
    """`rooms` and `members` are as they stand. The rest are totals since the start."""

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


class Rendezvous:
    """What `replicast rendezvous` runs. Like a node, it works only when it is updated.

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
        self._rooms = Registry(
            network.entropy,
            max_rooms=setting("max_rooms", max_rooms, 1),
            max_rooms_per_ip=setting("max_rooms_per_ip", max_rooms_per_ip, 1),
            max_members=setting("max_members", max_members, 2, wire.MAX_NUMBER // 2),
            relay_rate=setting("relay_rate", relay_rate, 0),
        )
        self._entry_rate = setting("entry_rate", entry_rate, 1 / ENTRY_BURST)
        self._entries: dict[str, Bucket] = {}
        setting("total_relay_rate", total_relay_rate, 0)
        self._relayed = Bucket(total_relay_rate, total_relay_rate, network.now)
        self._stun = stun.StunResponder()
        self._cookies = Cookies(network)
        self._swept_at = self._relayed_at = -math.inf
        self._socket = network.listen(parse_address(address))
        self._closed = False
        network.attach(self)

    @property
    def address(self) -> str:
        """Its socket's "host:port", with the real port if port 0 was asked for."""
        return format_address(self._socket.address)

    @property
    def stats(self) -> RendezvousStats:
        """What it has counted."""
        return self._stats

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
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
            self._rooms.expire(now)
        stats.rooms, stats.members = len(self._rooms.by_code), len(self._rooms.by_token)

    def run(self) -> None:
        """Update until it is closed. Ctrl-C or SIGTERM closes it and returns."""
        with self, stop_requests() as requests:
            while not self.closed and not requests:
                self.update()
                self._network.sleep(self._idle_time())

    async def run_async(self) -> None:
        """`run` for asyncio. Cancelling it closes the rendezvous."""
        with self:
            while not self.closed:
                self.update()
                await asyncio.sleep(self._idle_time())

    def close(self) -> None:
        """Free the port. Members rebuild their rooms at whichever rendezvous takes it next."""
        self._closed = True
        self._socket.close()
        self._network.detach(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _idle_time(self) -> float:
        return BUSY_SLEEP if self._network.now - self._relayed_at < 1 else IDLE_SLEEP

    def _handle(self, datagram: bytes, source: Address, now: float) -> None:
        """Raises ValueError or struct.error if the datagram is of no use."""
        kind = datagram[0] if datagram else None
        if kind == RendezvousKind.RELAYED:
            self._relay(datagram, source, now)
        elif kind == RendezvousKind.ENTER:
            self._enter(datagram, source, now)
        elif kind == RendezvousKind.ASK:
            _, token, number = wire.ASK.unpack(datagram)
            self._introduce(self._sender(token, source), number, now)
        elif kind == RendezvousKind.LEAVE:
            seat = self._rooms.by_token.get(wire.LEAVE.unpack(datagram)[1])
            if seat is not None and not seat.left:
                seat.left, seat.heard_at = True, now
        elif kind not in stun.FIRST_BYTES:
            raise ValueError("its kind is unknown")
        elif answer := self._stun.answer(datagram, source):
            self.stats.stun_answered += 1
            self._send(answer, source)

    def _send(self, datagram: bytes, to: Address) -> None:
        self.stats.bytes_sent += len(datagram)
        self._socket.send(datagram, to)

    # Seating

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
        seat = self._rooms.by_token.get(token)
        known = seat is not None and seat.address == source
        if not known and not self._verify(cookie, source, token, now):
            return
        local = wire.unpack_addresses(datagram[wire.ENTER.size :], wire.MAX_LOCAL_ADDRESSES)
        seat = seat or self._admit(token, source, role, code, number, now)
        if seat is None or seat.left or not self._allow(seat.requests, 1, now):
            return
        if seat.address != source:
            self._rooms.move(seat, source)
        if seat.role.in_mesh and role.in_mesh:
            seat.role = role
        seat.heard_at, seat.local_addresses, seat.key_hint = now, local, key_hint
        seated = wire.SEATED.pack(
            RendezvousKind.SEATED, token, seat.room.code.encode(), seat.number
        )
        contacts = () if seat.role.answers else seat.room.contacts(now, key_hint)
        self._send(seated + b"".join(map(wire.NUMBER.pack, contacts)), source)

    def _verify(self, cookie: bytes, source: Address, token: bytes, now: float) -> bool:
        """Whether the cookie is good. If it is not, a good one is sent."""
        if fresh := self._cookies.challenge(cookie, token, source, now):
            self._send(wire.COOKIE.pack(RendezvousKind.COOKIE, token, fresh), source)
        return fresh is None

    def _admit(
        self, token: bytes, source: Address, role: MemberRole, code: str, number: int, now: float
    ) -> RegisteredMember | None:
        """Right codes count against the rate as wrong ones do, or a refusal would be a hint."""
        rate, sender = self._entry_rate, origin_of(source[0])
        entries = self._entries.get(sender) or Bucket(rate, rate * ENTRY_BURST, now)
        outcome: RegisteredMember | RefusalCode
        if not remember(self._entries, sender, entries, MAX_HOUSEHOLDS).take(1, now):
            outcome = RefusalCode.TOO_OFTEN
        elif len(self._rooms.by_token) >= MAX_SEATS:
            outcome = RefusalCode.TOO_MANY_ROOMS
        else:
            outcome = self._rooms.seat(token, source, role, code, number, now)
        if isinstance(outcome, RegisteredMember):
            return outcome
        self._refuse(token, outcome, source)
        return None

    def _refuse(self, token: bytes, refusal: RefusalCode, to: Address) -> None:
        self.stats.refused += 1
        self._send(wire.REFUSED.pack(RendezvousKind.REFUSED, token, refusal), to)

    # Between members

    def _sender(self, proof: bytes, source: Address) -> RegisteredMember:
        """The seat at an address, given its token or the start of it."""
        seat = self._rooms.by_address.get(source)
        if seat is None or not hmac.compare_digest(seat.token[: len(proof)], proof):
            self._send(wire.STRANGER.pack(RendezvousKind.STRANGER, proof), source)
            raise ValueError("its sender has no seat")
        return seat

    def _introduce(self, seat: RegisteredMember, number: int, now: float) -> None:
        """Both are told at once, since a hole opens only when both ends send."""
        other = seat.neighbour(number)
        if other is None:
            raise ValueError("it asks for nobody in its room")
        if not self._allow(seat.requests, 1, now):
            return
        tokens = b"".join(sorted([seat.token, other.token]))
        key = hashlib.blake2s(tokens, digest_size=wire.KEY_BYTES).digest()
        for to, about in (seat, other), (other, seat):
            addresses = wire.pack_addresses([about.address, *about.local_addresses])
            intro = wire.INTRO.pack(RendezvousKind.INTRO, to.token, about.number, key)
            self._send(intro + addresses, to.address)

    def _relay(self, datagram: bytes, source: Address, now: float) -> None:
        _, number, tag = wire.CARRIED.unpack_from(datagram)
        seat, size = self._sender(tag, source), len(datagram)
        other = seat.neighbour(number)
        if other is None or size > wire.MAX_DATAGRAM:
            raise ValueError("it is too long, or for nobody in its room")
        if self._allow(seat.relayed, size, now) and self._allow(self._relayed, size, now):
            self._relayed_at = now
            self.stats.bytes_relayed += size
            header = wire.CARRIED.pack(RendezvousKind.RELAYED, seat.number, other.token)
            self._send(header + datagram[wire.CARRIED.size :], other.address)

    def _allow(self, bucket: Bucket, amount: int, now: float) -> bool:
        allowed = bucket.take(amount, now)
        self.stats.packets_throttled += not allowed
        return allowed
