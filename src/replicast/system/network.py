"""The interfaces between replicast and the outside, which real and simulated networks share."""

from dataclasses import dataclass
from typing import Protocol

from replicast.system.stores import OpenStore, StoreLocation
from replicast.transport.addresses import Address
from replicast.transport.base import Socket, Transport


class Lookup(Protocol):
    """A lookup resolves one host name in the background."""

    def poll(self) -> list[Address] | None:
        """Return the addresses, best first, or None if still waiting. Raise OSError on failure."""


@dataclass(frozen=True, slots=True)
class Resolved:
    """A lookup whose answer is known from the start."""

    address: Address

    def poll(self) -> list[Address]:
        """Return the known address."""
        return [self.address]


@dataclass(frozen=True, slots=True)
class Interface:
    """One of this machine's IP addresses, with its network's broadcast address if it has one."""

    host: str
    broadcast: str | None


class Lan(Protocol):
    """Finds and reaches machines on the local network."""

    def interfaces(self, bound: str) -> list[Interface]:
        """Return the interfaces that a socket bound to the host `bound` serves.

        Loopback is listed only if there is no other.
        """

    def bind(self, address: Address) -> Socket:
        """Return a socket that sends and receives broadcasts, and shares its port."""

    def is_machine(self, host: str) -> bool:
        """Return whether an untrusted `host` is a single machine's IP address, not a name."""

    def may_be_local(self, host: str) -> bool:
        """Return whether a machine on the local network could have the address `host`.

        This only checks the address's range. It does not prove that a peer is really there.
        """


class SimulatedNode(Protocol):
    """Describes a node as far as a simulated network needs it in order to run it."""

    @property
    def address(self) -> str:
        """The node's own "host:port"."""

    def update(self) -> object:
        """Do the node's work that is due, without blocking."""


class Closing(Protocol):
    """A node that has been closed, and whose last reliable data is still being delivered."""

    def poll(self) -> bool:
        """Send and receive. Returns True once nothing is left to wait for."""

    def close(self) -> None:
        """Close the remaining connections, and then the socket."""


class NetworkBackend(Transport, Protocol):
    """Gives a node all that it needs from outside: sockets, time, entropy and lookup."""

    @property
    def now(self) -> float:
        """The time in seconds, on a clock that never goes back."""

    @property
    def lan(self) -> Lan:
        """The object that finds machines on the local network."""

    def entropy(self, n: int) -> bytes:
        """Return `n` random bytes."""

    def lookup(self, address: Address) -> Lookup:
        """Start resolving a host name, without blocking."""

    def open_store(self, location: StoreLocation) -> OpenStore:
        """Open a saved game's store for writing, or raise `StoreError`."""

    def sleep(self, seconds: float) -> None:
        """Wait for `seconds`, in real or simulated time."""

    def attach(self, node: SimulatedNode) -> None:
        """Make a node known, so that a simulation can update it."""

    def detach(self, node: SimulatedNode) -> None:
        """Forget a node that has closed."""

    def linger(self, address: Address, closing: Closing) -> None:
        """Poll `closing` until it is done and then close it, without the game's help.

        Its socket is bound to `address`. A later `listen` on that address still succeeds.
        """
