"""What the connections and handshakes on one socket have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from replicast.link.counters import Counters
from replicast.link.keyexchange import KeyPair
from replicast.link.wire import ID_BYTES, KEY_BYTES
from replicast.system import Address, NetworkBackend, Socket

if TYPE_CHECKING:
    from replicast.link.connection import Connection

SEND_BATCH = 32  # datagrams


class DatagramSink(ABC):
    """Where connections send their datagrams, and are listed while they have news."""

    def __init__(self, network: NetworkBackend, counters: Counters, timeout: float) -> None:
        self.entropy = network.entropy
        self.counters = counters
        self.timeout = timeout
        self.connections: dict[bytes, Connection] = {}
        self.news: dict[Connection, None] = {}  # an ordered set

    @abstractmethod
    def send(self, datagram: bytes, to: Address) -> None: ...


class SocketContext(DatagramSink):
    """A socket, its identity and counters, and the ids by which datagrams find their way in."""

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
        """Send in batches. A system call evicts what the work between two of them has cached."""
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
        while True:
            candidate = self.entropy(ID_BYTES)
            if candidate not in self.reserved and candidate not in self.connections:
                self.reserved.add(candidate)
                return candidate

    def ephemeral_key(self) -> KeyPair:
        return KeyPair(self.entropy(KEY_BYTES))
