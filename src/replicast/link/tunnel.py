"""A connection whose datagrams are carried by another connection, a bus, or both in turn.

A tunnel has its own acks, retransmission and congestion control from end to end, so its carriers
need keep nothing and may lose anything. It has no handshake and no keys. The carriers are trusted
to know who is at each end, and to keep the traffic private.
"""

from collections.abc import Callable

from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.socket_context import Counters, DatagramSink
from replicast.link.wire import ID, TOO_LARGE
from replicast.system import Address, NetworkBackend

FIRST_RTT = 0.1  # seconds, where nothing better is known


class _TunnelSink(DatagramSink[Connection]):
    """Passes a tunnel's outgoing datagrams to a callback instead of a socket."""

    carry: Callable[[bytes], object]

    def send(self, datagram: bytes, to: Address) -> None:
        """Give a datagram to the carrier, which needs no address."""
        self.carry(datagram)


class Tunnel(Connection):
    """One end of a tunnel, which sends its datagrams by calling `carry`.

    Both ends have the same `id`, which tells their datagrams from those of an earlier tunnel.
    """

    def __init__(
        self,
        network: NetworkBackend,
        channels: Channels,
        id: bytes,
        carry: Callable[[bytes], object],
        *,
        timeout: float,
        address: Address = ("tunnel", 0),
        rtt: float = FIRST_RTT,
    ) -> None:
        sink = _TunnelSink(network, Counters(), timeout)
        sink.carry = carry
        self.id = id
        super().__init__(
            sink, network.now, address, channels, keys=None, local_id=id, remote_id=id, rtt=rtt
        )

    def is_for(self, datagram: bytes) -> bool:
        """Return whether a datagram bears this tunnel's id."""
        return datagram[ID] == self.id

    def take(self, datagram: bytes, now: float) -> bool:
        """Process a datagram from the carrier.

        Returns False if it is another tunnel's, a duplicate, or the carrier's notice of a size
        limit.
        """
        if datagram[ID] != self.id:
            return False
        if len(datagram) == TOO_LARGE.size and not datagram[0]:
            if (size := TOO_LARGE.unpack(datagram)[2]) < self.datagram_size:
                self._packets.mtu.limit(size)
            return False
        return self.handle_packet(datagram, self.address, now)
