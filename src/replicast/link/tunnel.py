"""A connection whose datagrams something else carries: another connection, a bus, or both in turn.

It has acks, resending and congestion control of its own, from end to end, so those who carry it
need keep nothing and may lose anything. It has no handshake and no keys: the carriers are trusted
to know who is at each end, and to keep it private.
"""

from collections.abc import Callable

from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.counters import Counters
from replicast.link.socket_context import DatagramSink
from replicast.link.wire import ID, TOO_LARGE
from replicast.system import Address, NetworkBackend

FIRST_RTT = 0.1  # seconds, where nothing better is known


class _TunnelSink(DatagramSink):
    carry: Callable[[bytes], object]

    def send(self, datagram: bytes, to: Address) -> None:
        self.carry(datagram)


class Tunnel(Connection):
    """Both ends have the same `id`, which tells its datagrams from those of an earlier tunnel."""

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
        duct = _TunnelSink(network, Counters(), timeout)
        duct.carry = carry
        self.id = id
        super().__init__(
            duct, network.now, address, channels, keys=None, local_id=id, remote_id=id, rtt=rtt
        )

    def is_for(self, datagram: bytes) -> bool:
        return datagram[ID] == self.id

    def take(self, datagram: bytes, now: float) -> bool:
        """Returns False if it is another tunnel's, a copy, or the carrier's own notice."""
        if datagram[ID] != self.id:
            return False
        if len(datagram) == TOO_LARGE.size and not datagram[0]:
            if (size := TOO_LARGE.unpack(datagram)[2]) < self.datagram_size:
                self._packets.mtu.limit(size)
            return False
        return self.handle_packet(datagram, self.address, now)
