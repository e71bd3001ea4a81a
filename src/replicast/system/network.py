"""The seam between replicast and the world. Real and simulated networks both fit it."""

from dataclasses import dataclass
from typing import Protocol

from replicast.transport.addresses import Address

RECEIVE_BATCH = 8192
"""The most datagrams that one `Socket.receive` returns, so that a flood cannot stop the game."""


class Socket(Protocol):
    """Sends and receives datagrams, and never blocks."""

    @property
    def address(self) -> Address:
        """Where it is bound, with the real port if port 0 was asked for."""

    def send(self, data: bytes, to: Address) -> None:
        """Send one datagram. One that cannot be sent is lost, like any other."""

    def receive(self) -> list[tuple[bytes, Address]]:
        """What has arrived and who sent it, up to `RECEIVE_BATCH` datagrams."""

    def close(self) -> None:
        """Free the address. Closing twice is harmless."""


class Lookup(Protocol):
    """A host name on its way to becoming addresses."""

    def poll(self) -> list[Address] | None:
        """The addresses, best first, or None for "not yet". Raises OSError if there are none."""


@dataclass(frozen=True, slots=True)
class Resolved:
    """A lookup whose answer was known from the start."""

    address: Address

    def poll(self) -> list[Address]:
        return [self.address]


@dataclass(frozen=True, slots=True)
class Interface:
    """One of this machine's addresses, and the one that reaches all its neighbours there."""

    host: str
    broadcast: str | None


class Lan(Protocol):
    """What it takes to find and reach machines on the local network."""

    def interfaces(self, bound: str) -> list[Interface]:
        """Those that a socket bound to this host serves. Loopback counts only if it is alone."""

    def bind(self, address: Address) -> Socket:
        """A socket for broadcasts, in or out, which shares its port with others of its kind."""

    def is_machine(self, host: str) -> bool:
        """Whether a host that came from outside is one machine's address, and needs no lookup."""

    def may_be_local(self, host: str) -> bool:
        """Whether, beyond that, a neighbour could have it. A stranger's word for it is unproven."""


class SimulatedNode(Protocol):
    """A node, as a network that drives its nodes sees it."""

    @property
    def address(self) -> str: ...

    def update(self) -> object: ...


class Closing(Protocol):
    """A node that has been closed, and whose last reliable data is still on its way."""

    def poll(self) -> bool:
        """Send and receive. Returns True once nothing is left to wait for."""

    def close(self) -> None:
        """Say goodbye to whoever is left, and close the socket."""


class NetworkBackend(Protocol):
    """All that a node needs from outside its process."""

    @property
    def now(self) -> float:
        """Monotonic seconds."""

    @property
    def lan(self) -> Lan: ...

    def entropy(self, n: int) -> bytes:
        """`n` random bytes."""

    def listen(self, address: Address) -> Socket:
        """A socket bound to `address`. Raises OSError, naming the address and the cause."""

    def open(self, remote: Address) -> Socket:
        """A socket on any free port, fit for talking to `remote`."""

    def lookup(self, address: Address) -> Lookup:
        """Start resolving a host name, without blocking."""

    def sleep(self, seconds: float) -> None:
        """Let time pass."""

    def attach(self, node: SimulatedNode) -> None:
        """Make a node known, so that a simulation can update it."""

    def detach(self, node: SimulatedNode) -> None:
        """Forget a node that has closed."""

    def linger(self, address: Address, closing: Closing) -> None:
        """Poll `closing` until it is done, then close it, without the game's help.

        Its socket is at `address`, which a later `listen` gets all the same.
        """
