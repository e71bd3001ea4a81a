"""The sockets of the simulated network."""

from collections.abc import Callable

from replicast.system import RECEIVE_BATCH, Address, FaultyRoute
from replicast.testing.nat import Router

THIS_MACHINE = ("127.0.0.1", "localhost", "0.0.0.0", "::1", "::")


class SimulatedSocket:
    """A simulated UDP socket, which calls the simulator to carry and deliver datagrams."""

    def __init__(
        self,
        address: Address,
        router: Router | None,
        carry: "Callable[[SimulatedSocket, bytes, Address], None]",
        deliver: Callable[[], None],
        release: "Callable[[SimulatedSocket], None]",
    ) -> None:
        self.address = address
        self.router = router
        self.outward = canonical(address)
        self.buffer: list[tuple[bytes, Address]] = []
        self.routes: dict[Address, FaultyRoute] = {}
        self.uplink: FaultyRoute | None = None  # which all that it sends must pass
        self.downlink: FaultyRoute | None = None
        self._carry, self._deliver, self._release = carry, deliver, release
        self._open = True

    def send(self, data: bytes, to: Address) -> None:
        """Send a datagram, unless the socket is closed."""
        if self._open:
            self._carry(self, data, to)

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return a batch of the datagrams that have arrived, each with its source."""
        if not self._open:
            return []
        self._deliver()
        batch, self.buffer = self.buffer[:RECEIVE_BATCH], self.buffer[RECEIVE_BATCH:]
        return batch

    def close(self) -> None:
        """Close the socket and free its address."""
        if self._open:
            self._release(self)
            self._open = False


def canonical(address: Address) -> Address:
    """Map every name of this machine to one, so that "localhost" finds a server on "0.0.0.0"."""
    return (THIS_MACHINE[0], address[1]) if address[0] in THIS_MACHINE else address
