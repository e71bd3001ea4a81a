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
DOUBT = 0.5  # seconds that bad news which anyone could have sent waits for better
NO_COOKIE = bytes(wire.COOKIE_BYTES)
MAX_COOKIES = 4  # a forged one cannot be told from a true one, so the latest few are all tried
MAX_EARLY = 256  # packets kept that overtook the welcome; further ones are lost


@dataclass(frozen=True, slots=True)
class _Offer:
    """What the server's offer settled."""

    remote_id: bytes
    third: bytes
    secrets: Secrets
    greetings: HelloExchange


class ClientHandshake:
    """Knocks until it gets an offer, then says hello until it gets a verdict.

    The hello waits for `greet`, so that of several addresses that answer, only one is greeted.
    """

    def __init__(self, endpoint: Endpoint, address: Address, pin: bytes | None, now: float) -> None:
        self.endpoint = endpoint
        self.address = address
        self.server_key: bytes | None = None  # known once a good offer has come
        self.welcome: bytes | None = None
        self.ending: CloseReason | None = None

        self._port = port = endpoint.port
        self._pin = pin
        self._id = port.reserve_id()
        self._initiator = Initiator(port.key, port.ephemeral_key(), self._id)
        self._echo = self._initiator.first[: wire.ECHO_BYTES]
        self._cookies: deque[bytes] = deque(maxlen=MAX_COOKIES)
        self._session: _Offer | None = None
        self._greeting = False
        self._doubt: tuple[float, CloseReason] | None = None
        self._early: list[tuple[bytes, Address]] = []
        self._step_began = now
        self.advanced_at = -math.inf
        self.answered_at = -math.inf  # when the server last showed that it has the hello in hand
        self._resend_at = -math.inf
        self._rtt = math.inf
        endpoint.dials[self._id] = self._handle

    def poll(self, now: float) -> None:
        """Send whatever the current step calls for, if it is time."""
        if self._doubt is not None and now >= self._doubt[0]:
            self.ending = self._doubt[1]
        if self.ending is not None or self.welcome is not None or now < self._resend_at:
            return
        slow = now - self._step_began > SLOW_AFTER
        self._resend_at = now + (SLOW_RESEND_INTERVAL if slow else RESEND_INTERVAL)
        if self._session is None:
            fields = wire.MAGIC, wire.PROTOCOL_VERSION, self._id, self._initiator.first
            for cookie in self._cookies or [NO_COOKIE]:
                self._port.send(wire.KNOCK.pack(HandshakeKind.KNOCK, *fields, cookie), self.address)
        elif self._greeting:
            session = self._session
            cookie = self._cookies[-1] if self._cookies else NO_COOKIE
            header = wire.HELLO.pack(HandshakeKind.HELLO, session.remote_id, cookie, session.third)
            for datagram in session.greetings.write(header):
                self._port.send(datagram, self.address)

    def greet(self, hello: bytes) -> None:
        assert self._session is not None
        self._session.greetings.say(hello)
        self._greeting = True

    def connect(self, channels: Channels, now: float) -> Connection:
        """Make the connection that the welcome allows."""
        assert self._session is not None
        connection = Connection(
            self._port,
            now,
            self.address,
            channels,
            keys=self._session.secrets.keys,
            local_id=self._id,
            remote_id=self._session.remote_id,
            rtt=self._rtt,
        )
        for datagram, source in self._early:
            if not connection.handle_packet(datagram, source, now):
                self._port.counters.packets_dropped += 1
        return connection

    def release(self) -> None:
        self.endpoint.dials.pop(self._id, None)
        self._port.reserved.discard(self._id)

    def _handle(self, datagram: bytes, source: Address, now: float) -> bool:
        kind, size = datagram[0], len(datagram)
        if kind == HandshakeKind.COOKIE and size == wire.COOKIE.size:
            return self._handle_cookie(datagram, now)
        if kind == HandshakeKind.MISMATCH and size == wire.MISMATCH.size:
            return self._handle_mismatch(datagram, now)
        if kind == HandshakeKind.OFFER and size == wire.OFFER.size:
            return self._session is None and self._handle_offer(datagram, now)
        if kind == HandshakeKind.VERDICT:
            return self._handle_verdict(datagram, now)
        if kind >= wire.SEALED and self._greeting and len(self._early) < MAX_EARLY:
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
        if echo != self._echo or self._session is not None:
            return False
        detail = (
            f"{format_address(self.address)} speaks version {version} of replicast's protocol and "
            f"this side speaks version {wire.PROTOCOL_VERSION}; update the older one"
        )
        self._doubt = self._doubt or (now + DOUBT, CloseReason(Cause.VERSION, detail, remote=True))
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
            self._doubt = self._doubt or (now + DOUBT, ending)
            return True
        self._session = _Offer(remote_id, third, secrets, HelloExchange(secrets.keys))
        self.server_key = secrets.remote_key
        self._doubt = None
        self._advance(now)
        return True

    def _handle_verdict(self, datagram: bytes, now: float) -> bool:
        if self._session is None or not self._session.greetings.read(datagram, wire.VERDICT.size):
            return False
        self.answered_at = now
        verdict = self._session.greetings.take()
        if verdict is not None:
            self._advance(now)
            if verdict.startswith(wire.WELCOMED):
                self.welcome = verdict[1:]
            else:
                self.ending = decode_ending(verdict[1:])
        return True

    def _advance(self, now: float) -> None:
        """A step is done. Each takes a round trip at least, so the quickest is the best guess."""
        self._rtt = min(self._rtt, now - self._step_began)
        self.advanced_at = self._step_began = self._resend_at = now
