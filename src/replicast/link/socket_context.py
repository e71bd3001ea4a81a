"""The state that all the connections and handshakes on one socket share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from replicast.link.keyexchange import KeyPair
from replicast.link.wire import ID_BYTES, KEY_BYTES
from replicast.system import Address, NetworkBackend, Socket

SEND_BATCH = 32  # datagrams


_C = TypeVar("_C")  # the class of the connections


@dataclass(slots=True)
class Counters:
    """An endpoint's totals since it started. Bytes are UDP payload, handshakes included."""

    bytes_sent: int = 0
    bytes_received: int = 0
    packets_sent: int = 0
    packets_received: int = 0
    packets_dropped: int = 0
    """Packets that were received but not used: malformed, duplicated, replayed or forged."""
    address_changes: int = 0
    """Times that a connection followed its peer to a new address."""


class DatagramSink(ABC, Generic[_C]):
    """Sends connections' datagrams, and lists the connections by id.

    A connection adds itself to `news` when it has something for its owner to read.
    """

    def __init__(self, network: NetworkBackend, counters: Counters, timeout: float) -> None:
        self.entropy = network.entropy
        self.counters = counters
        self.timeout = timeout
        self.connections: dict[bytes, _C] = {}
        self.news: dict[_C, None] = {}  # an ordered set

    @abstractmethod
    def send(self, datagram: bytes, to: Address) -> None:
        """Send one of a connection's datagrams to `to`."""


class SocketContext(DatagramSink[_C]):
    """Holds a socket with its key pair, its counters and the connection ids in use on it."""

    def __init__(
        self,
        network: NetworkBackend,
        socket: Socket,
        counters: Counters,
        key: KeyPair,
        timeout: float,
    ) -> None:
        super().__init__(network, counters, timeout)
        self.network = network
        self.socket = socket
        self.key = key
        self.reserved: set[bytes] = set()  # the ids of handshakes
        self._held: list[tuple[bytes, Address]] | None = None

    def send(self, datagram: bytes, to: Address) -> None:
        """Count a datagram and send it, or hold it for the next batch while `batching`."""
        counters = self.counters
        counters.packets_sent += 1
        counters.bytes_sent += len(datagram)
        if self._held is None:
            self.socket.send(datagram, to)
        else:
            self._held.append((datagram, to))
            if len(self._held) == SEND_BATCH:
                self._release(self._held)

    @contextmanager
    def batching(self) -> Iterator[None]:
        """Send datagrams in batches inside the block.

        Each system call evicts the CPU's caches, so it is faster to make many in a row.
        """
        held: list[tuple[bytes, Address]] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            self._release(held)

    def _release(self, held: list[tuple[bytes, Address]]) -> None:
        for datagram, to in held:
            self.socket.send(datagram, to)
        held.clear()

    def reserve_id(self) -> bytes:
        """Reserve and return a random id that no connection or handshake here is using."""
        while True:
            candidate = self.entropy(ID_BYTES)
            if candidate not in self.reserved and candidate not in self.connections:
                self.reserved.add(candidate)
                return candidate

    def ephemeral_key(self) -> KeyPair:
        """Return a new random key pair for one handshake."""
        return KeyPair(self.entropy(KEY_BYTES))
