"""Network backends that wrap another backend and change one thing about it."""

from replicast.system.network import Closing, Lan, Lookup, NetworkBackend, SimulatedNode
from replicast.system.stores import OpenStore, StoreLocation
from replicast.transport.addresses import Address
from replicast.transport.base import Socket


class NetworkWrapper:
    """Forwards every call to another network. A subclass overrides what it changes."""

    def __init__(self, network: NetworkBackend) -> None:
        self._network = network

    @property
    def now(self) -> float:
        """The wrapped network's time, in seconds."""
        return self._network.now

    @property
    def lan(self) -> Lan:
        """The wrapped network's access to the local network."""
        return self._network.lan

    def entropy(self, n: int) -> bytes:
        """Return `n` random bytes from the wrapped network."""
        return self._network.entropy(n)

    def listen(self, address: Address) -> Socket:
        """Bind a socket to `address` on the wrapped network."""
        return self._network.listen(address)

    def open(self, remote: Address) -> Socket:
        """Open a socket for reaching `remote` on the wrapped network."""
        return self._network.open(remote)

    def lookup(self, address: Address) -> Lookup:
        """Start resolving a host name on the wrapped network."""
        return self._network.lookup(address)

    def open_store(self, location: StoreLocation) -> OpenStore:
        """Open a saved game's store as the wrapped network does."""
        return self._network.open_store(location)

    def sleep(self, seconds: float) -> None:
        """Let `seconds` pass on the wrapped network."""
        self._network.sleep(seconds)

    def attach(self, node: SimulatedNode) -> None:
        """Make a node known to the wrapped network, so that a simulation can update it."""
        self._network.attach(node)

    def detach(self, node: SimulatedNode) -> None:
        """Tell the wrapped network that a node has closed."""
        self._network.detach(node)

    def linger(self, address: Address, closing: Closing) -> None:
        """Have the wrapped network finish a closed node's deliveries."""
        self._network.linger(address, closing)


class MonotonicNetwork(NetworkWrapper):
    """Wraps a network so that its time never goes back, even if its clock does."""

    def __init__(self, network: NetworkBackend) -> None:
        super().__init__(network)
        self._last = network.now
        self._lost = 0.0

    @property
    def now(self) -> float:
        """The wrapped network's time in seconds, plus all that its clock has been set back."""
        reading = self._network.now
        if reading < self._last:
            self._lost += self._last - reading
        self._last = reading
        return reading + self._lost
