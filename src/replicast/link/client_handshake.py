"""The client's side of the handshake, with one address."""

import math
from collections import deque
from dataclasses import dataclass

from replicast.link import wire
from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.disconnect import Cause, CloseReason, decode_ending
from replicast.link.endpoint import Endpoint
from replicast.link.hello_exchange import HelloExchange
from replicast.link.keyexchange import Initiator, Secrets
from replicast.link.wire import HandshakeKind
from replicast.system import Address, format_address

RESEND_INTERVAL = 0.1  # seconds
SLOW_RESEND_INTERVAL = 0.25
SLOW_AFTER = 2.0  # seconds without progress
ERROR_DELAY = 0.5  # seconds that an unauthenticated error waits for a valid offer
NO_COOKIE = bytes(wire.COOKIE_BYTES)
MAX_COOKIES = 4  # a forged one cannot be told from a true one, so the latest few are all tried
MAX_EARLY = 256  # packets kept that overtook the welcome; further ones are lost


@dataclass(frozen=True, slots=True)
class _Offer:
    """The ids and keys that result from the server's OFFER."""

    remote_id: bytes
    third: bytes
    secrets: Secrets
    hellos: HelloExchange


class ClientHandshake:
    """Sends KNOCK until the server sends OFFER, and then HELLO until it sends VERDICT.

    The hello waits for `send_hello`, so that if several addresses answer, only one receives it.
    """

    def __init__(self, endpoint: Endpoint, address: Address, pin: bytes | None, now: float) -> None:
        self.endpoint = endpoint
        self.address = address
        self.server_key: bytes | None = None  # known once a good offer has come
        self.welcome: bytes | None = None
        self.ending: CloseReason | None = None

        self._context = context = endpoint.port
        self._pin = pin
        self._id = context.reserve_id()
        self._initiator = Initiator(context.key, context.ephemeral_key(), self._id)
        self._echo = self._initiator.first[: wire.ECHO_BYTES]
        self._cookies: deque[bytes] = deque(maxlen=MAX_COOKIES)
        self._offer: _Offer | None = None
        self._sending_hello = False
        self._pending_error: tuple[float, CloseReason] | None = None
        self._early: list[tuple[bytes, Address]] = []
        self._step_began = now
        self.advanced_at = -math.inf
        self.answered_at = -math.inf  # when the server last acknowledged the hello
        self._resend_at = -math.inf
        self._rtt = math.inf
        endpoint.dials[self._id] = self._handle

    def poll(self, now: float) -> None:
        """Send whatever the current step calls for, if it is time."""
        if self._pending_error is not None and now >= self._pending_error[0]:
            self.ending = self._pending_error[1]
        if self.ending is not None or self.welcome is not None or now < self._resend_at:
            return
        slow = now - self._step_began > SLOW_AFTER
        self._resend_at = now + (SLOW_RESEND_INTERVAL if slow else RESEND_INTERVAL)
        if self._offer is None:
            fields = wire.MAGIC, wire.PROTOCOL_VERSION, self._id, self._initiator.first
            for cookie in self._cookies or [NO_COOKIE]:
                self._context.send(
                    wire.KNOCK.pack(HandshakeKind.KNOCK, *fields, cookie), self.address
                )
        elif self._sending_hello:
            offer = self._offer
            cookie = self._cookies[-1] if self._cookies else NO_COOKIE
            header = wire.HELLO.pack(HandshakeKind.HELLO, offer.remote_id, cookie, offer.third)
            for datagram in offer.hellos.write(header):
                self._context.send(datagram, self.address)

    def send_hello(self, hello: bytes) -> None:
        """Start sending the hello. The server's offer must have arrived."""
        assert self._offer is not None
        self._offer.hellos.set_payload(hello)
        self._sending_hello = True

    def connect(self, channels: Channels, now: float) -> Connection:
        """Create the connection after a welcome, and give it the packets that arrived early."""
        assert self._offer is not None
        connection = Connection(
            self._context,
            now,
            self.address,
            channels,
            keys=self._offer.secrets.keys,
            local_id=self._id,
            remote_id=self._offer.remote_id,
            rtt=self._rtt,
        )
        for datagram, source in self._early:
            if not connection.handle_packet(datagram, source, now):
                self._context.counters.packets_dropped += 1
        return connection

    def release(self) -> None:
        """Stop receiving this handshake's datagrams, and free its reserved id."""
        self.endpoint.dials.pop(self._id, None)
        self._context.reserved.discard(self._id)

    def _handle(self, datagram: bytes, source: Address, now: float) -> bool:
        kind, size = datagram[0], len(datagram)
        if kind == HandshakeKind.COOKIE and size == wire.COOKIE.size:
            return self._handle_cookie(datagram, now)
        if kind == HandshakeKind.MISMATCH and size == wire.MISMATCH.size:
            return self._handle_mismatch(datagram, now)
        if kind == HandshakeKind.OFFER and size == wire.OFFER.size:
            return self._offer is None and self._handle_offer(datagram, now)
        if kind == HandshakeKind.VERDICT:
            return self._handle_verdict(datagram, now)
        if kind >= wire.SEALED and self._sending_hello and len(self._early) < MAX_EARLY:
            self._early.append((datagram, source))
            return True
        return False

    def _handle_cookie(self, datagram: bytes, now: float) -> bool:
        _, _, echo, cookie = wire.COOKIE.unpack(datagram)
        if echo != self._echo or cookie in self._cookies:
            return False
        self._cookies.append(cookie)
        self._advance(now)
        return True

    def _handle_mismatch(self, datagram: bytes, now: float) -> bool:
        _, _, echo, version = wire.MISMATCH.unpack(datagram)
        if echo != self._echo or self._offer is not None:
            return False
        detail = (
            f"{format_address(self.address)} speaks version {version} of replicast's protocol and "
            f"this side speaks version {wire.PROTOCOL_VERSION}; update the older one"
        )
        self._pending_error = self._pending_error or (
            now + ERROR_DELAY,
            CloseReason(Cause.VERSION, detail, remote=True),
        )
        return True

    def _handle_offer(self, datagram: bytes, now: float) -> bool:
        outcome = self._initiator.finish(wire.OFFER.unpack(datagram)[2])
        if outcome is None:
            return False
        remote_id, third, secrets = outcome
        if self._pin is not None and secrets.remote_key != self._pin:
            detail = (
                f"{format_address(self.address)} has the key {secrets.remote_key.hex()}, not the "
                "one that was given; if the game has restarted, ask for a new invite"
            )
            ending = CloseReason(Cause.WRONG_KEY, detail, remote=False)
            self._pending_error = self._pending_error or (now + ERROR_DELAY, ending)
            return True
        self._offer = _Offer(remote_id, third, secrets, HelloExchange(secrets.keys))
        self.server_key = secrets.remote_key
        self._pending_error = None
        self._advance(now)
        return True

    def _handle_verdict(self, datagram: bytes, now: float) -> bool:
        if self._offer is None or not self._offer.hellos.read(datagram, wire.VERDICT.size):
            return False
        self.answered_at = now
        verdict = self._offer.hellos.take()
        if verdict is not None:
            self._advance(now)
            if verdict.startswith(wire.WELCOMED):
                self.welcome = verdict[1:]
            else:
                self.ending = decode_ending(verdict[1:])
        return True

    def _advance(self, now: float) -> None:
        """Record that a step is done. The quickest step is the best estimate of the round trip."""
        self._rtt = min(self._rtt, now - self._step_began)
        self.advanced_at = self._step_began = self._resend_at = now
