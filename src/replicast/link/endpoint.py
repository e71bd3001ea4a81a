"""Manages one socket and all the connections on it."""

from collections.abc import Callable

from replicast.kernel.packets.endpoint import EndpointCore
from replicast.link import wire
from replicast.link.connection import Connection
from replicast.link.disconnect import Cause
from replicast.link.keyexchange import KeyPair
from replicast.link.server_handshake import Admit, HandshakeAcceptor
from replicast.link.socket_context import Counters, SocketContext
from replicast.link.time_slices import MOST_PER_DATAGRAM, SHARE
from replicast.link.wire import ID, HandshakeKind
from replicast.system import RECEIVE_BATCH, Address, NetworkBackend, Socket

LONG_PAUSE = 2.0  # seconds between polls, after which timeouts are briefly suspended


class Endpoint(EndpointCore):
    """Reads a socket and hands each datagram to its connection or handshake.

    It can accept connections and be dialled from at once. `key` is its private key; without one it
    makes its own. A connection ends after `timeout` seconds of silence.
    """

    port: SocketContext[Connection]

    def __init__(
        self,
        network: NetworkBackend,
        socket: Socket,
        counters: Counters,
        *,
        key: bytes | None = None,
        timeout: float = 10.0,
    ) -> None:
        identity = KeyPair(network.entropy(wire.KEY_BYTES) if key is None else key)
        self.socket = socket
        self.public_key = identity.public
        port = SocketContext[Connection](network, socket, counters, identity, timeout)
        super().__init__(port, SHARE, MOST_PER_DATAGRAM)
        self.dials: dict[bytes, Callable[[bytes, Address, float], bool]] = {}
        """The handler of replies for each handshake that this side started, by its id."""
        self._acceptor: HandshakeAcceptor | None = None
        self._polled_at = self._excused_until = network.now
        self._interval = 0.0

    def listen(self, admit: Admit) -> None:
        """Accept connections. `admit` is called once for each, from inside `receive`."""
        self._acceptor = HandshakeAcceptor(self.port, admit)

    def receive(self, now: float) -> list[Connection]:
        """Poll, and return the connections with new messages, delivery reports or an ending."""
        self.poll(now)
        news = list(self.port.news)
        self.port.news.clear()
        return news

    def poll(self, now: float) -> None:
        """Read the socket and run the timers, leaving the results for the next `receive`."""
        datagrams = self.socket.receive()
        if datagrams:
            self.port.counters.packets_received += len(datagrams)
            self._dispatch(datagrams, now, self._acceptor is not None)
        if self._acceptor is not None:
            self._acceptor.poll(now)
        if now - self._polled_at > LONG_PAUSE > self._interval:
            self._excused_until = now + LONG_PAUSE / 2  # a clock may have jumped: listen first
        self._interval, self._polled_at = now - self._polled_at, now
        drained = len(datagrams) < RECEIVE_BATCH and now >= self._excused_until
        self._run_timers(now, drained)

    def finish(self, now: float, detail: str = "") -> None:
        """Take no more connections, and close each one once its reliable data has arrived."""
        if self._acceptor is not None:
            self._acceptor.close(now)
        self._acceptor = None
        for connection in self.port.connections.values():
            connection.finish(now, Cause.CLOSED, detail)

    def drain(self, now: float) -> bool:
        """Keep sending after `finish`, and return whether every connection has ended.

        Messages that arrive are dropped.
        """
        if self._has_open_connections():
            for connection in self.receive(now):
                connection.inbox.clear()
        return not self._has_open_connections()

    def _has_open_connections(self) -> bool:
        return any(each.ending is None for each in self.port.connections.values())

    def close(self, now: float) -> None:
        """Close every connection, then the socket."""
        for connection in self.port.connections.values():
            connection.close(now, Cause.CLOSED)
        self._acceptor = None
        self.socket.close()

    def _handle_handshake(self, datagram: bytes, source: Address, now: float) -> bool:
        if not 0 < len(datagram) <= wire.MAX_DATAGRAM:
            return False
        kind, acceptor = datagram[0], self._acceptor
        if kind == HandshakeKind.KNOCK:
            return acceptor is not None and acceptor.handle_knock(datagram, source, now)
        if kind == HandshakeKind.HELLO:
            return acceptor is not None and acceptor.handle_hello(datagram, source, now)
        dial = self.dials.get(datagram[ID])
        return dial is not None and dial(datagram, source, now)
