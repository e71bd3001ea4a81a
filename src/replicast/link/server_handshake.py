"""The server's side of the handshake.

The server spends effort in proportion to what a sender has proved. An unknown sender gets a cookie
that is smaller than its KNOCK, which costs one hash and no memory. A sender that returns the cookie
can receive at its address, and is queued for a key exchange. After the key exchange, its hello is
passed to the game. Addresses take turns at each step, and each has a share of the queues, so one
cannot shut out the others.

Only the client retransmits. It keeps doing so while the game is deciding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from replicast.link import wire
from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.disconnect import Cause, encode_ending
from replicast.link.flood_protection import Cookies, FairQueue
from replicast.link.hello_exchange import HelloExchange, check_hello_size
from replicast.link.keyexchange import Responder, Secrets
from replicast.link.pipes import Link
from replicast.link.socket_context import SocketContext
from replicast.link.time_slices import turns
from replicast.link.wire import HandshakeKind
from replicast.system import Address, format_address
from replicast.transport.addresses import is_this_machine, origin_of

EXCHANGES_PER_CALL = 32  # steps of key exchange in one `receive`, about 0.25 ms each
REST = 3  # the pause after that work and the answers, as a multiple of their duration
LONGEST_REST = 0.1  # seconds, since the time may have been a handler's, or another process's
MAX_QUEUED = 4096  # knocks, and hellos, that wait for key exchange; further ones are dropped
MAX_QUEUED_EACH = 512  # of those, from one address
MAX_HANDSHAKES = 2048  # then the address that has the most loses its longest silent one
HANDSHAKE_PATIENCE = 10.0  # seconds of silence after which one is forgotten
ANSWER_INTERVAL = 0.05  # seconds between answers to one handshake's hellos


@dataclass(frozen=True, slots=True)
class Hello:
    """A client's request to join, with the public key that the client has proved to hold."""

    payload: bytes
    address: Address
    key: bytes


@dataclass(frozen=True, slots=True)
class Welcome:
    """Admits a client. `accepted` is called at once with the connection that has `channels`."""

    payload: bytes
    channels: Channels
    accepted: Callable[[Link], None]

    def __post_init__(self) -> None:
        check_hello_size(self.payload)


@dataclass(frozen=True, slots=True)
class Refusal:
    """Refuses a client, with a cause and a sentence to show to the player."""

    reason: Cause
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Deferral:
    """A verdict that is not known yet. `cancel` is called if the client goes away.

    `poll` is called each time the client repeats its hello, until it returns a verdict. So a client
    that has given up is never welcomed.
    """

    poll: Callable[[], Welcome | Refusal | None]
    cancel: Callable[[], None]


Verdict = Welcome | Refusal | Deferral
Admit = Callable[[Hello], Verdict]


@dataclass(slots=True, eq=False)
class _Handshake:
    """The server's record of one handshake that is in progress."""

    knock: tuple[bytes, Address]
    address: Address
    local_id: bytes
    remote_id: bytes
    echo: bytes
    offer: bytes
    offered_at: float
    heard_at: float
    exchange: Responder | tuple[Secrets, HelloExchange]  # before and after Noise's third message
    origin: str  # of the address that it proved first
    answered_at: float = -math.inf
    rtt: float = 0.0


class HandshakeAcceptor:
    """Answers handshakes, and makes a connection for each client that `admit` welcomes."""

    def __init__(self, context: SocketContext[Connection], admit: Admit) -> None:
        self._context = context
        self._admit = admit
        self._cookies = Cookies(context.network)
        self._handshakes: dict[bytes, _Handshake] = {}  # by our id, longest silent first
        self._by_knock: dict[tuple[bytes, Address], _Handshake] = {}
        self._admitted: dict[tuple[bytes, Address], bytes] = {}  # each connection's id, by knock
        self._by_origin: dict[str, dict[_Handshake, None]] = {}  # longest silent first
        # The work that `poll` has to do.
        self._knocks = FairQueue[tuple[bytes, Address]](MAX_QUEUED, MAX_QUEUED_EACH)
        self._hellos = FairQueue[tuple[bytes, Address]](MAX_QUEUED, MAX_QUEUED_EACH)
        self._unanswered = FairQueue[_Handshake](MAX_QUEUED, MAX_HANDSHAKES)
        self._deferred: dict[_Handshake, Deferral] = {}
        self._hello_is_next = True
        self._rested_at = -math.inf

    def handle_knock(self, datagram: bytes, source: Address, now: float) -> bool:
        """Answer a KNOCK or queue it for key exchange. Return False if it is dropped."""
        if len(datagram) < wire.KNOCK_PREFIX.size:
            return False
        _, magic, version, client_id, echo = wire.KNOCK_PREFIX.unpack_from(datagram)
        if magic != wire.MAGIC:
            return False
        if version != wire.PROTOCOL_VERSION:
            reply = wire.MISMATCH.pack(
                HandshakeKind.MISMATCH, client_id, echo, wire.PROTOCOL_VERSION
            )
            self._context.send(reply, source)
            return True
        if len(datagram) != wire.KNOCK.size:
            return False
        body, cookie = datagram[: -wire.COOKIE_BYTES], datagram[-wire.COOKIE_BYTES :]
        if self._is_duplicate((body, source)):
            return False
        if not self._check_cookie(cookie, source, client_id, echo, now):
            return True
        if handshake := self._by_knock.get((body, source)):
            self._context.send(handshake.offer, source)
            return True
        return self._knocks.put(_origin(source), (body, source))

    def handle_hello(self, datagram: bytes, source: Address, now: float) -> bool:
        """Take in one part of a client's hello. Return False if it is dropped."""
        handshake = self._handshakes.get(datagram[wire.ID])
        if handshake is None or len(datagram) < wire.HELLO.size:
            return False
        if isinstance(handshake.exchange, Responder):
            return self._hellos.put(handshake.origin, (datagram, source))
        _, hellos = handshake.exchange
        if not hellos.read(datagram, wire.HELLO.size):
            return False
        if source != handshake.address and hellos.is_newest:
            cookie = wire.HELLO.unpack_from(datagram)[2]
            if self._check_cookie(cookie, source, handshake.remote_id, handshake.echo, now):
                handshake.address = source
        handshake.heard_at = now
        self._handshakes[handshake.local_id] = self._handshakes.pop(handshake.local_id)
        of_origin = self._by_origin[handshake.origin]
        of_origin[handshake] = of_origin.pop(handshake)
        self._unanswered.put(handshake.origin, handshake)
        return True

    def poll(self, now: float) -> None:
        """Do a bounded amount of queued work, check deferrals, and expire silent handshakes.

        One hello may overrun its time slice, so the work is followed by a pause in proportion.
        """
        if self._hellos or self._knocks or self._unanswered:
            network = self._context.network
            if (began := network.now) >= self._rested_at:
                self._exchange_keys(now)
                self._answer_hellos(now)
                ended = network.now
                self._rested_at = ended + min(REST * (ended - began), LONGEST_REST)
        while self._handshakes:
            oldest = next(iter(self._handshakes.values()))
            if now - oldest.heard_at < HANDSHAKE_PATIENCE:
                break
            self._forget(oldest)

    def close(self, now: float) -> None:
        """Refuse the clients that are still waiting for the game's decision."""
        while self._deferred:
            handshake, deferral = self._deferred.popitem()
            deferral.cancel()
            self._decide(handshake, Refusal(Cause.CLOSED), now)
            self._send_answer(handshake, now)

    def _exchange_keys(self, now: float) -> None:
        """Finish and start exchanges alternately, so that bad hellos cannot starve knocks."""
        budget = EXCHANGES_PER_CALL
        for _ in turns(self._context.network):
            if budget and self._hellos and (self._hello_is_next or not self._knocks):
                steps = self._finish_exchange(*self._hellos.take(), now)
                budget, self._hello_is_next = budget - steps, not steps
            elif budget and self._knocks:
                self._start_exchange(*self._knocks.take(), now)
                budget, self._hello_is_next = budget - 1, True
            else:
                break

    def _answer_hellos(self, now: float) -> None:
        for _ in turns(self._context.network):
            if not self._unanswered:
                break
            if (handshake := self._unanswered.take()).local_id in self._handshakes:
                self._answer(handshake, now)

    def _forget(self, handshake: _Handshake) -> None:
        del self._handshakes[handshake.local_id], self._by_knock[handshake.knock]
        del self._by_origin[handshake.origin][handshake]
        if not self._by_origin[handshake.origin]:
            del self._by_origin[handshake.origin]
        if deferral := self._deferred.pop(handshake, None):
            deferral.cancel()
        self._context.reserved.remove(handshake.local_id)

    def _is_duplicate(self, knock: tuple[bytes, Address]) -> bool:
        """Return whether a knock is a duplicate from a client that already has its offer."""
        if handshake := self._by_knock.get(knock):
            return not isinstance(handshake.exchange, Responder)
        return self._admitted.get(knock) in self._context.connections

    def _remember(self, handshake: _Handshake) -> None:
        """Record an admitted client's knock, so that duplicates of it are ignored.

        Records of ended connections are removed once they outnumber the others.
        """
        connections = self._context.connections
        if len(self._admitted) > 2 * len(connections):
            self._admitted = {k: id for k, id in self._admitted.items() if id in connections}
        self._admitted[handshake.knock] = handshake.local_id

    def _check_cookie(
        self, cookie: bytes, source: Address, client_id: bytes, echo: bytes, now: float
    ) -> bool:
        """Return whether the cookie is valid. If it is not, send a valid one."""
        if fresh := self._cookies.challenge(cookie, client_id + echo, source, now):
            self._context.send(
                wire.COOKIE.pack(HandshakeKind.COOKIE, client_id, echo, fresh), source
            )
        return fresh is None

    def _start_exchange(self, body: bytes, source: Address, now: float) -> None:
        context = self._context
        _, _, _, client_id, first, _ = wire.KNOCK.unpack(body + bytes(wire.COOKIE_BYTES))
        local_id = context.reserve_id()
        responder = Responder(context.key, context.ephemeral_key(), client_id, first, local_id)
        second = responder.respond()
        if second is None:
            context.reserved.remove(local_id)
            context.counters.packets_dropped += 1
            return
        offer = wire.OFFER.pack(HandshakeKind.OFFER, client_id, second)
        handshake = _Handshake(
            knock=(body, source),
            address=source,
            local_id=local_id,
            remote_id=client_id,
            echo=first[: wire.ECHO_BYTES],
            offer=offer,
            offered_at=now,
            heard_at=now,
            exchange=responder,
            origin=_origin(source),
        )
        self._handshakes[local_id] = self._by_knock[body, source] = handshake
        self._by_origin.setdefault(handshake.origin, {})[handshake] = None
        if len(self._handshakes) > MAX_HANDSHAKES:
            most = max(self._by_origin.values(), key=len)
            self._forget(next(iter(most)))
        context.send(offer, source)

    def _finish_exchange(self, datagram: bytes, source: Address, now: float) -> int:
        """Finish a hello's key exchange. Return 1, or 0 if there was none left to do."""
        handshake = self._handshakes.get(datagram[wire.ID])
        steps = 0
        if handshake is not None and isinstance(handshake.exchange, Responder):
            steps = 1
            secrets = handshake.exchange.finish(wire.HELLO.unpack_from(datagram)[3])
            if secrets is None:
                self._context.counters.packets_dropped += 1
                return steps
            handshake.exchange = secrets, HelloExchange(secrets.keys)
        if not self.handle_hello(datagram, source, now):
            self._context.counters.packets_dropped += 1
        return steps

    def _answer(self, handshake: _Handshake, now: float) -> None:
        assert not isinstance(handshake.exchange, Responder)
        secrets, hellos = handshake.exchange
        if (payload := hellos.take()) is not None:
            handshake.rtt = now - handshake.offered_at
            verdict = self._admit(Hello(payload, handshake.address, secrets.remote_key))
            if isinstance(verdict, Deferral):
                self._deferred[handshake] = verdict
            else:
                self._decide(handshake, verdict, now)
        elif handshake in self._deferred and (decided := self._deferred[handshake].poll()):
            del self._deferred[handshake]
            self._decide(handshake, decided, now)
        elif now - handshake.answered_at < ANSWER_INTERVAL:
            return
        self._send_answer(handshake, now)

    def _send_answer(self, handshake: _Handshake, now: float) -> None:
        assert not isinstance(handshake.exchange, Responder)
        _, hellos = handshake.exchange
        handshake.answered_at = now
        for datagram in hellos.write(wire.VERDICT.pack(HandshakeKind.VERDICT, handshake.remote_id)):
            self._context.send(datagram, handshake.address)

    def _decide(self, handshake: _Handshake, verdict: Welcome | Refusal, now: float) -> None:
        assert not isinstance(handshake.exchange, Responder)
        secrets, hellos = handshake.exchange
        if isinstance(verdict, Refusal):
            hellos.set_payload(wire.REFUSED + encode_ending(verdict.reason, verdict.detail))
            return
        connection = Connection(
            self._context,
            now,
            handshake.address,
            verdict.channels,
            keys=secrets.keys,
            local_id=handshake.local_id,
            remote_id=handshake.remote_id,
            rtt=handshake.rtt,
        )
        self._remember(handshake)
        verdict.accepted(connection)
        hellos.set_payload(wire.WELCOMED + verdict.payload)


def _origin(source: Address) -> str:
    """Return the key for fair queuing. Loopback sockets count separately, for load tests."""
    return format_address(source) if is_this_machine(source[0]) else origin_of(source[0])
