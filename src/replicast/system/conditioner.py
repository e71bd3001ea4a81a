"""Adds latency, loss and other faults to a network, for playtesting on real sockets."""

import heapq
import itertools
from collections.abc import Iterator
from random import Random

from replicast.system.faults import Conditions, FaultyRoute
from replicast.system.network import NetworkBackend
from replicast.system.wrappers import NetworkWrapper
from replicast.transport.addresses import Address
from replicast.transport.base import RECEIVE_BATCH, Socket

MAX_DELAYED = 65536  # datagrams held per socket and direction; further ones are lost
MAX_ROUTES = 4096  # peers remembered per socket and direction; the oldest is forgotten


class ConditionedNetwork(NetworkWrapper):
    """A network whose sockets suffer `conditions` both when they send and when they receive.

    There is no thread: a delayed datagram moves on in the first `send` or `receive` after its time.
    """

    def __init__(self, network: NetworkBackend, conditions: Conditions) -> None:
        self.conditions = conditions
        super().__init__(network)

    def listen(self, address: Address) -> Socket:
        """Bind a socket to `address`, and apply the conditions to its traffic."""
        return _ConditionedSocket(self._network.listen(address), self._network, self.conditions)

    def open(self, remote: Address) -> Socket:
        """Open a socket for reaching `remote`, and apply the conditions to its traffic."""
        return _ConditionedSocket(self._network.open(remote), self._network, self.conditions)


class _DelayLine:
    """Holds the datagrams that travel in one direction until their simulated arrival."""

    def __init__(self, conditions: Conditions, random: Random) -> None:
        self._conditions = conditions
        self._random = random
        self._routes: dict[Address, FaultyRoute] = {}
        self._held: list[tuple[float, int, bytes, Address]] = []
        self._order = itertools.count()

    def put(self, now: float, data: bytes, peer: Address) -> None:
        """Drop, delay or duplicate a datagram, as the conditions decide."""
        if peer not in self._routes:
            if len(self._routes) == MAX_ROUTES:
                del self._routes[next(iter(self._routes))]
            self._routes[peer] = FaultyRoute(self._conditions, self._random)
        for arrival in self._routes[peer].arrivals(now, len(data)):
            if len(self._held) < MAX_DELAYED:
                heapq.heappush(self._held, (arrival, next(self._order), data, peer))

    def due(self, now: float) -> Iterator[tuple[bytes, Address]]:
        """Remove and yield the datagrams whose delay is over, earliest first."""
        while self._held and self._held[0][0] <= now:
            yield heapq.heappop(self._held)[2:]


class _ConditionedSocket:
    """Wraps a socket, and passes its traffic through a delay line in each direction."""

    def __init__(self, socket: Socket, network: NetworkBackend, conditions: Conditions) -> None:
        self.address = socket.address
        self._socket = socket
        self._network = network
        random = Random(network.entropy(16))
        self._outward = _DelayLine(conditions, random)
        self._inward = _DelayLine(conditions, random)

    def send(self, data: bytes, to: Address) -> None:
        """Queue a datagram, and send those whose delay is over."""
        now = self._network.now
        self._outward.put(now, data, to)
        self._release(now)

    def receive(self) -> list[tuple[bytes, Address]]:
        """Read the real socket, and return the datagrams whose delay is over."""
        now = self._network.now
        self._release(now)
        for data, source in self._socket.receive():
            self._inward.put(now, data, source)
        return list(itertools.islice(self._inward.due(now), RECEIVE_BATCH))

    def close(self) -> None:
        """Send all delayed datagrams at once, and close the real socket."""
        self._release(float("inf"))  # or a connection's close message would never be sent
        self._socket.close()

    def _release(self, now: float) -> None:
        for data, to in self._outward.due(now):
            self._socket.send(data, to)
