"""Networks that are another network, but for one thing."""

from replicast.system.network import Closing, Lan, Lookup, NetworkBackend, SimulatedNode, Socket
from replicast.transport.addresses import Address


class NetworkWrapper:
    def __init__(self, network: NetworkBackend) -> None:
        self._network = network

    @property
    def now(self) -> float:
        return self._network.now

    @property
    def lan(self) -> Lan:
        return self._network.lan

    def entropy(self, n: int) -> bytes:
        return self._network.entropy(n)

    def listen(self, address: Address) -> Socket:
        return self._network.listen(address)

    def open(self, remote: Address) -> Socket:
        return self._network.open(remote)

    def lookup(self, address: Address) -> Lookup:
        return self._network.lookup(address)

    def sleep(self, seconds: float) -> None:
        self._network.sleep(seconds)

    def attach(self, node: SimulatedNode) -> None:
        self._network.attach(node)

    def detach(self, node: SimulatedNode) -> None:
        self._network.detach(node)

    def linger(self, address: Address, closing: Closing) -> None:
        self._network.linger(address, closing)


class MonotonicNetwork(NetworkWrapper):
    """When the clock is set back, this one goes on from where it was."""

    def __init__(self, network: NetworkBackend) -> None:
        super().__init__(network)
        self._last = network.now
        self._lost = 0.0

    @property
    def now(self) -> float:
        reading = self._network.now
        if reading < self._last:
            self._lost += self._last - reading
        self._last = reading
        return reading + self._lost
