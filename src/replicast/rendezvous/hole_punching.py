"""Finds the path to one other member: the relay at first, and a direct path once one works.

A home router lets a datagram in only from an address that it has seen one go out to. So both ends,
introduced at the same moment, probe all of each other's addresses for a while: the first probes are
dropped but open each router, and the later ones pass. A path is used only once a secret sent along
it has come back, so nobody can point a game's traffic at a third party.
"""

import hashlib
import math
from dataclasses import dataclass
from typing import Literal

from replicast.rendezvous import wire
from replicast.rendezvous.client import RendezvousClient
from replicast.rendezvous.wire import RendezvousKind
from replicast.system import Address, Socket, format_address

PROBE_INTERVAL = 0.15  # seconds, while punching or while a path is unconfirmed
ASK_INTERVAL = 0.5  # seconds between requests for an introduction, while punching
ROUND = 4.0  # seconds of punching at a time
FIRST_BACKOFF, MAX_BACKOFF = 5.0, 60.0  # seconds between rounds that fail, doubling
CHECK_AFTER = 0.5  # seconds since its last proof after which a direct path is probed again
UNCONFIRMED_AFTER = 1.2  # ... after which the relay is used beside it, and punching starts over
ABANDON_AFTER = 10.0  # ... after which it is given up
LAST_STEP = 2  # a probe, its answer, and the answer's answer prove a path to both ends


@dataclass(frozen=True, slots=True)
class RoomPath:
    """Says how another member of the room is reached, and its public address if known yet."""

    kind: Literal["local", "direct", "relayed"]
    public_address: str | None


class HolePuncher:
    """Picks the path to the member with this `number`, and keeps it open."""

    def __init__(
        self, socket: Socket, client: RendezvousClient, number: int, secret: bytes, now: float
    ) -> None:
        self.key = b""  # shared with the other member; empty until they are introduced
        self.used_at = now
        self._socket = socket
        self._client = client
        self._number = number
        self._secret = secret
        self._candidates: list[Address] = []  # its public address, then its local ones
        self._direct: Address | None = None
        self._proved_at = self._probed_at = self._asked_at = -math.inf
        self._round_ends = self._backoff_ends = -math.inf
        self._backoff = FIRST_BACKOFF

    @property
    def public_address(self) -> Address | None:
        """The member's address as the rendezvous sees it, or None if unknown yet."""
        return self._candidates[0] if self._candidates else None

    def describe(self, now: float) -> RoomPath:
        """Return which kind of path is in use now."""
        public = self.public_address and format_address(self.public_address)
        if self._direct is None or self._is_unconfirmed(now):
            return RoomPath("relayed", public)
        return RoomPath("local" if self._is_local(self._direct) else "direct", public)

    def send(self, data: bytes, now: float) -> None:
        """Send a datagram by the direct path, or by the relay if there is none.

        While a direct path is unconfirmed both are used, because the relay may be down as well.
        """
        self.used_at, client = now, self._client
        if self._direct is not None:
            self._socket.send(
                wire.CARRIED.pack(RendezvousKind.DIRECT, client.number, self.key) + data,
                self._direct,
            )
        if self._is_unconfirmed(now):
            client.send(
                wire.CARRIED.pack(RendezvousKind.RELAYED, self._number, client.token) + data
            )

    def poll(self, now: float) -> None:
        """Send the probes and requests for an introduction that are due, and drop a dead path."""
        if self._direct is not None and now - self._proved_at > ABANDON_AFTER:
            self._direct = None
        if self._is_unconfirmed(now):
            if now >= self._backoff_ends:
                self._start_round(now)
            if now < self._round_ends and now - self._asked_at >= ASK_INTERVAL:
                self._asked_at, client = now, self._client
                client.send(wire.ASK.pack(RendezvousKind.ASK, client.token, self._number))
        if now - self._probed_at >= PROBE_INTERVAL:
            for address in self._worth_probing(now):
                self._probed_at = now
                self._probe(address, 0, b"")

    def handle_intro(self, key: bytes, candidates: list[Address], now: float) -> None:
        """Store the other member's addresses, and start probing them if necessary.

        The other member may have asked for the introduction, and both ends must probe at once.
        """
        if key != self.key:
            self._direct, self._proved_at = None, -math.inf
        news = (key, candidates) != (self.key, self._candidates)
        self.key, self._candidates = key, candidates
        if news or (self._is_unconfirmed(now) and now >= self._round_ends + ASK_INTERVAL):
            self._start_round(now)

    def handle_probe(
        self, step: int, challenge: bytes, echo: bytes, source: Address, now: float
    ) -> None:
        """Answer a probe, and adopt its path if it echoes our challenge and is an improvement.

        The answer goes to the probe's source, which need not be a known candidate.
        """
        if step < LAST_STEP:
            self._probe(source, step + 1, challenge)
        if echo != self._challenge_for(source):
            return
        if source == self._direct or self._is_unconfirmed(now) or self._is_better(source):
            self._direct, self._proved_at = source, now
            self._backoff, self._backoff_ends = FIRST_BACKOFF, -math.inf

    def _start_round(self, now: float) -> None:
        self._round_ends = now + ROUND
        self._backoff_ends = self._round_ends + self._backoff
        self._backoff = min(self._backoff * 2, MAX_BACKOFF)

    def _worth_probing(self, now: float) -> list[Address]:
        addresses = []
        if now < self._round_ends:
            addresses = [
                a for a in self._candidates if self._is_unconfirmed(now) or self._is_better(a)
            ]
        overdue = now - self._proved_at >= CHECK_AFTER
        if self._direct is not None and overdue and self._direct not in addresses:
            addresses.append(self._direct)
        return [a for a in addresses if ":" in self._socket.address[0] or ":" not in a[0]]

    def _probe(self, to: Address, step: int, echo: bytes) -> None:
        fields = self._client.number, self.key, step, self._challenge_for(to), echo
        self._socket.send(wire.PROBE.pack(RendezvousKind.PROBE, *fields), to)

    def _challenge_for(self, address: Address) -> bytes:
        subject = f"{self._number} {address}".encode()
        return hashlib.blake2s(subject, key=self._secret, digest_size=wire.NONCE_BYTES).digest()

    def _is_unconfirmed(self, now: float) -> bool:
        return now - self._proved_at > UNCONFIRMED_AFTER

    def _is_local(self, address: Address) -> bool:
        return address[0] != self._candidates[0][0]

    def _is_better(self, address: Address) -> bool:
        """Return whether `address` is on the local network while the current path is not."""
        return self._is_local(address) and not (self._direct and self._is_local(self._direct))
