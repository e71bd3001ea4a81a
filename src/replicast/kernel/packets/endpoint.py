"""What an endpoint does for every datagram and every connection. `link.Endpoint` adds the rest."""

from __future__ import annotations

from typing import Any

from replicast.kernel.packets.connection import ConnectionCore

SEALED = 0x80  # as in `link.wire`
ID_END = 4  # a connection's id follows the first byte


class EndpointCore:
    """The compiled base class of `link.Endpoint`, which hands datagrams to their connections.

    `port` is an object of the link layer. A sender may use `share` seconds of one poll, and is
    charged at most `most_per_datagram` for each datagram.
    """

    def __init__(self, port: Any, share: float, most_per_datagram: float) -> None:
        self.port = port
        self._connections: dict[bytes, ConnectionCore] = port.connections
        self._share = share
        self._most_per_datagram = most_per_datagram

    def _dispatch(self, datagrams: list[tuple[bytes, Any]], now: float, timed: bool) -> None:
        """Pass each datagram to its connection or handshake.

        If they are `timed`, a sender that has used up its time slice loses its remaining datagrams.
        Handshakes and forged packets all share one slice, under the key None.
        """
        counters, network = self.port.counters, self.port.network
        spent: dict[ConnectionCore | None, float] = {}
        mark = network.now if timed else now
        size = 0
        for datagram, _ in datagrams:
            size += len(datagram)
        counters.bytes_received += size
        for datagram, source in datagrams:
            sealed = len(datagram) > 0 and datagram[0] >= SEALED
            sender = self._connections.get(datagram[1:ID_END]) if sealed else None
            before = spent.get(sender, 0.0)
            if before >= self._share:
                used = False
            elif sender is None:
                used = self._handle_handshake(datagram, source, now)
            else:
                used = ConnectionCore.handle_packet(sender, datagram, source, now)
                if not used:
                    sender, before = None, spent.get(None, 0.0)
            if not used:
                counters.packets_dropped += 1
            if timed:
                began = mark
                mark = network.now
                spent[sender] = before + min(mark - began, self._most_per_datagram)

    def _run_timers(self, now: float, drained: bool) -> None:
        """Run every connection's timers, and forget the connections that are over."""
        over = []
        for key, connection in self._connections.items():
            if not ConnectionCore.handle_time(connection, now, drained):
                over.append(key)
        for key in over:
            del self._connections[key]

    def _handle_handshake(self, datagram: bytes, source: Any, now: float) -> bool:
        raise NotImplementedError
