"""The server's side of the handshake.

Work is done in order of what the sender has proved. A stranger gets a cookie, smaller than its
knock, and costs one hash and no memory. Whoever returns the cookie can receive at that address, and
is queued for a key exchange. Whoever finishes that has its hello put to the game.

The client does all the repeating: the server only ever answers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from replicast.link import wire
from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.cookies import Cookies
from replicast.link.endings import Cause, encode_ending
from replicast.link.greetings import Greetings, check_greeting
from replicast.link.keyexchange import Responder, Secrets
from replicast.link.pipes import Link
from replicast.link.port import Port
from replicast.link.shares import turns
from replicast.link.wire import Kind
from replicast.system import Address

EXCHANGES_PER_CALL = 32  # steps of key exchange in one `receive`, about 0.25 ms each
REST = 3  # times as long as that work and the answers took, before any more is done
LONGEST_REST = 0.1  # seconds, since the time may have been a handler's, or another process's
MAX_QUEUED = 4096  # knocks, and hellos, waiting for theirs; further ones are dropped
MAX_HANDSHAKES = 2048  # the one heard from longest ago is forgotten
HANDSHAKE_PATIENCE = 10.0  # seconds of silence after which one is forgotten
ANSWER_INTERVAL = 0.05  # seconds between answers to one handshake's hellos
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Hello:
    """A client that asks to join, and the public key that it has proved to hold."""

    payload: bytes
    address: Address
    key: bytes


@dataclass(frozen=True, slots=True)
class Welcome:
    """Yes. `accepted` is called at once with the connection that now carries `channels`."""

    payload: bytes
    channels: Channels
    accepted: Callable[[Link], None]

    def __post_init__(self) -> None:
        check_greeting(self.payload)


@dataclass(frozen=True, slots=True)
class Refusal:
    """No, and why."""

    reason: Cause
    detail: str = ""


Admit = Callable[[Hello], Welcome | Refusal]


@dataclass(slots=True, eq=False)
class _Handshake:
    knock: tuple[bytes, Address]
    address: Address
    local_id: bytes
    remote_id: bytes
    echo: bytes
    offer: bytes
    offered_at: float
    heard_at: float
    exchange: Responder | tuple[Secrets, Greetings]  # before and after Noise's third message
    answered_at: float = -math.inf


class Admission:
    """Takes knocks and hellos, and makes connections of those that `admit` welcomes."""

    def __init__(self, port: Port, admit: Admit) -> None:
        self._port = port
        self._admit = admit
        self._cookies = Cookies(port.network)
        self._handshakes: dict[bytes, _Handshake] = {}  # by our id, longest silent first
        self._by_knock: dict[tuple[bytes, Address], _Handshake] = {}
        self._admitted: dict[tuple[bytes, Address], bytes] = {}  # each connection's id, by knock
        # Ordered sets of the work that `poll` has to do.
        self._knocks: dict[tuple[bytes, Address], None] = {}
        self._hellos: dict[tuple[bytes, Address], None] = {}
        self._unanswered: dict[_Handshake, None] = {}
        self._rested_at = -math.inf

    def handle_knock(self, datagram: bytes, source: Address, now: float) -> bool:
        """Returns False if the datagram is of no use, as `handle_hello` does."""
        if len(datagram) < wire.KNOCK_PREFIX.size:
            return False
        _, magic, version, client_id, echo = wire.KNOCK_PREFIX.unpack_from(datagram)
        if magic != wire.MAGIC:
            return False
        if version != wire.PROTOCOL_VERSION:
            reply = wire.MISMATCH.pack(Kind.MISMATCH, client_id, echo, wire.PROTOCOL_VERSION)
            self._port.send(reply, source)
            return True
        if len(datagram) != wire.KNOCK.size:
            return False
        body, cookie = datagram[: -wire.COOKIE_BYTES], datagram[-wire.COOKIE_BYTES :]
        if self._is_spent((body, source)):
            return False
        if not self._check_cookie(cookie, source, client_id, echo, now):
            return True
        if handshake := self._by_knock.get((body, source)):
            self._port.send(handshake.offer, source)
            return True
        return _enqueue(self._knocks, body, source)

    def handle_hello(self, datagram: bytes, source: Address, now: float) -> bool:
        handshake = self._handshakes.get(datagram[wire.ID])
        if handshake is None or len(datagram) < wire.HELLO.size:
            return False
        if isinstance(handshake.exchange, Responder):
            return _enqueue(self._hellos, datagram, source)
        _, greetings = handshake.exchange
        if not greetings.read(datagram, wire.HELLO.size):
            return False
        if source != handshake.address and greetings.is_newest:
            cookie = wire.HELLO.unpack_from(datagram)[2]
            if self._check_cookie(cookie, source, handshake.remote_id, handshake.echo, now):
                handshake.address = source
        handshake.heard_at = now
        self._handshakes[handshake.local_id] = self._handshakes.pop(handshake.local_id)
        self._unanswered[handshake] = None
        return True

    def poll(self, now: float) -> None:
        """Do a bounded amount of work, then rest in proportion: one hello may overrun a share."""
        if self._hellos or self._knocks or self._unanswered:
            network = self._port.network
            if (began := network.now) >= self._rested_at:
                self._exchange_keys(now)
                self._answer_hellos(now)
                ended = network.now
                self._rested_at = ended + min(REST * (ended - began), LONGEST_REST)
        self._forget(now)

    def _exchange_keys(self, now: float) -> None:
        """Finishing comes before starting."""
        budget = EXCHANGES_PER_CALL
        for _ in turns(self._port.network):
            if budget and self._hellos:
                budget -= self._finish_exchange(*_dequeue(self._hellos), now)
            elif budget and self._knocks:
                self._start_exchange(*_dequeue(self._knocks), now)
                budget -= 1
            else:
                break

    def _answer_hellos(self, now: float) -> None:
        for _ in turns(self._port.network):
            if not self._unanswered:
                break
            self._answer(_dequeue(self._unanswered), now)

    def _forget(self, now: float) -> None:
        while self._handshakes:
            oldest = next(iter(self._handshakes.values()))
            crowded = len(self._handshakes) > MAX_HANDSHAKES
            if not crowded and now - oldest.heard_at < HANDSHAKE_PATIENCE:
                break
            del self._handshakes[oldest.local_id], self._by_knock[oldest.knock]
            self._unanswered.pop(oldest, None)
            self._port.reserved.remove(oldest.local_id)

    def _is_spent(self, knock: tuple[bytes, Address]) -> bool:
        """Whether its sender is known to have had the offer, so that this can only be a copy."""
        if handshake := self._by_knock.get(knock):
            return not isinstance(handshake.exchange, Responder)
        return self._admitted.get(knock) in self._port.connections

    def _remember(self, handshake: _Handshake) -> None:
        """Keep a knock while its connection lasts. The others are swept once they are the most."""
        connections = self._port.connections
        if len(self._admitted) > 2 * len(connections):
            self._admitted = {k: id for k, id in self._admitted.items() if id in connections}
        self._admitted[handshake.knock] = handshake.local_id

    def _check_cookie(
        self, cookie: bytes, source: Address, client_id: bytes, echo: bytes, now: float
    ) -> bool:
        """Whether the cookie is good. If it is not, a good one is sent."""
        if fresh := self._cookies.challenge(cookie, client_id + echo, source, now):
            self._port.send(wire.COOKIE.pack(Kind.COOKIE, client_id, echo, fresh), source)
        return fresh is None

    def _start_exchange(self, body: bytes, source: Address, now: float) -> None:
        port = self._port
        _, _, _, client_id, first, _ = wire.KNOCK.unpack(body + bytes(wire.COOKIE_BYTES))
        local_id = port.reserve_id()
        responder = Responder(port.key, port.ephemeral_key(), client_id, first, local_id)
        second = responder.respond()
        if second is None:
            port.reserved.remove(local_id)
            port.counters.packets_dropped += 1
            return
        offer = wire.OFFER.pack(Kind.OFFER, client_id, second)
        self._handshakes[local_id] = self._by_knock[body, source] = _Handshake(
            knock=(body, source),
            address=source,
            local_id=local_id,
            remote_id=client_id,
            echo=first[: wire.ECHO_BYTES],
            offer=offer,
            offered_at=now,
            heard_at=now,
            exchange=responder,
        )
        port.send(offer, source)

    def _finish_exchange(self, datagram: bytes, source: Address, now: float) -> int:
        """Returns the steps of key exchange that it took: none, if an earlier hello did them."""
        handshake = self._handshakes.get(datagram[wire.ID])
        steps = 0
        if handshake is not None and isinstance(handshake.exchange, Responder):
            steps = 1
            secrets = handshake.exchange.finish(wire.HELLO.unpack_from(datagram)[3])
            if secrets is None:
                self._port.counters.packets_dropped += 1
                return steps
            handshake.exchange = secrets, Greetings(secrets.keys)
        if not self.handle_hello(datagram, source, now):
            self._port.counters.packets_dropped += 1
        return steps

    def _answer(self, handshake: _Handshake, now: float) -> None:
        assert not isinstance(handshake.exchange, Responder)
        secrets, greetings = handshake.exchange
        payload = greetings.take()
        if payload is not None:
            greetings.say(self._judge(handshake, payload, secrets, now))
        elif now - handshake.answered_at < ANSWER_INTERVAL:
            return
        handshake.answered_at = now
        for datagram in greetings.write(wire.VERDICT.pack(Kind.VERDICT, handshake.remote_id)):
            self._port.send(datagram, handshake.address)

    def _judge(self, handshake: _Handshake, payload: bytes, secrets: Secrets, now: float) -> bytes:
        verdict = self._admit(Hello(payload, handshake.address, secrets.remote_key))
        if isinstance(verdict, Refusal):
            return wire.REFUSED + encode_ending(verdict.reason, verdict.detail)
        connection = Connection(
            self._port,
            now,
            handshake.address,
            verdict.channels,
            keys=secrets.keys,
            local_id=handshake.local_id,
            remote_id=handshake.remote_id,
            rtt=now - handshake.offered_at,
        )
        self._remember(handshake)
        verdict.accepted(connection)
        return wire.WELCOMED + verdict.payload


def _enqueue(queue: dict[tuple[bytes, Address], None], datagram: bytes, source: Address) -> bool:
    if len(queue) >= MAX_QUEUED or (datagram, source) in queue:
        return False
    queue[datagram, source] = None
    return True


def _dequeue(queue: dict[_T, None]) -> _T:
    first = next(iter(queue))
    del queue[first]
    return first
