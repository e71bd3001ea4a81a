"""Bad conditions laid over another network, for playtesting on real sockets."""

import heapq
import itertools
from collections.abc import Iterator
from random import Random

from replicast.system.faults import Conditions, FaultyRoute
from replicast.system.network import RECEIVE_BATCH, NetworkBackend, Socket
from replicast.system.wrappers import NetworkWrapper
from replicast.transport.addresses import Address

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
        return _ConditionedSocket(self._network.listen(address), self._network, self.conditions)

    def open(self, remote: Address) -> Socket:
        return _ConditionedSocket(self._network.open(remote), self._network, self.conditions)


class _DelayLine:
    """The datagrams on their way in one direction."""

    def __init__(self, conditions: Conditions, random: Random) -> None:
        self._conditions = conditions
        self._random = random
        self._routes: dict[Address, FaultyRoute] = {}
        self._held: list[tuple[float, int, bytes, Address]] = []
        self._order = itertools.count()

    def put(self, now: float, data: bytes, peer: Address) -> None:
        if peer not in self._routes:
            if len(self._routes) == MAX_ROUTES:
                del self._routes[next(iter(self._routes))]
            self._routes[peer] = FaultyRoute(self._conditions, self._random)
        for arrival in self._routes[peer].arrivals(now, len(data)):
            if len(self._held) < MAX_DELAYED:
                heapq.heappush(self._held, (arrival, next(self._order), data, peer))

    def due(self, now: float) -> Iterator[tuple[bytes, Address]]:
        while self._held and self._held[0][0] <= now:
            yield heapq.heappop(self._held)[2:]


class _ConditionedSocket:
    def __init__(self, socket: Socket, network: NetworkBackend, conditions: Conditions) -> None:
        self.address = socket.address
        self._socket = socket
        self._network = network
        random = Random(network.entropy(16))
        self._outward = _DelayLine(conditions, random)
        self._inward = _DelayLine(conditions, random)

    def send(self, data: bytes, to: Address) -> None:
        now = self._network.now
        self._outward.put(now, data, to)
        self._release(now)

    def receive(self) -> list[tuple[bytes, Address]]:
        now = self._network.now
        self._release(now)
        for data, source in self._socket.receive():
            self._inward.put(now, data, source)
        return list(itertools.islice(self._inward.due(now), RECEIVE_BATCH))

    def close(self) -> None:
        self._release(float("inf"))  # or a goodbye would never leave
        self._socket.close()

    def _release(self, now: float) -> None:
        for data, to in self._outward.due(now):
            self._socket.send(data, to)
