"""Manages one socket and all the connections on it."""

from collections.abc import Callable

from replicast.link import wire
from replicast.link.connection import Connection
from replicast.link.disconnect import Cause
from replicast.link.keyexchange import KeyPair
from replicast.link.server_handshake import Admit, HandshakeAcceptor
from replicast.link.socket_context import Counters, SocketContext
from replicast.link.time_slices import MOST_PER_DATAGRAM, SHARE
from replicast.link.wire import ID, SEALED, HandshakeKind
from replicast.system import RECEIVE_BATCH, Address, NetworkBackend, Socket

LONG_PAUSE = 2.0  # seconds between polls, after which timeouts are briefly suspended


class Endpoint:
    """Reads a socket and hands each datagram to its connection or handshake.

    It can accept connections and be dialled from at once. `key` is its private key; without one it
    makes its own. A connection ends after `timeout` seconds of silence.
    """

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
        self.port = SocketContext[Connection](network, socket, counters, identity, timeout)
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
        counters, connections = self.port.counters, self.port.connections
        datagrams = self.socket.receive()
        counters.packets_received += len(datagrams)
        if datagrams:
            self._dispatch(datagrams, now)
        if self._acceptor is not None:
            self._acceptor.poll(now)
        if now - self._polled_at > LONG_PAUSE > self._interval:
            self._excused_until = now + LONG_PAUSE / 2  # a clock may have jumped: listen first
        self._interval, self._polled_at = now - self._polled_at, now
        drained = len(datagrams) < RECEIVE_BATCH and now >= self._excused_until
        for gone in [
            key for key, each in connections.items() if not each.handle_time(now, drained)
        ]:
            del connections[gone]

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

    def _dispatch(self, datagrams: list[tuple[bytes, Address]], now: float) -> None:
        """Pass each datagram to its connection or handshake.

        On a listening endpoint, a sender that has used up its time slice loses its remaining
        datagrams. Handshakes and forged packets all share one slice, under the key None.
        """
        counters, connections = self.port.counters, self.port.connections
        network, timed = self.port.network, self._acceptor is not None
        spent: dict[Connection | None, float] = {}
        mark = network.now if timed else now
        for datagram, source in datagrams:
            counters.bytes_received += len(datagram)
            connection = connections.get(datagram[ID])
            sender = connection if connection is not None and datagram[0] >= SEALED else None
            if spent.get(sender, 0.0) >= SHARE:
                used = False
            elif sender is not None:
                used = sender.handle_packet(datagram, source, now)
                sender = sender if used else None
            else:
                used = self._handle_handshake(datagram, source, now)
            if not used:
                counters.packets_dropped += 1
            if timed:
                began, mark = mark, network.now
                spent[sender] = spent.get(sender, 0.0) + min(mark - began, MOST_PER_DATAGRAM)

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
