"""The interfaces that a transport implements to carry datagrams."""

from typing import Protocol

from replicast.transport.addresses import Address

RECEIVE_BATCH = 8192
"""The most datagrams that one `Socket.receive` returns, so that a flood cannot stop the game."""


class Socket(Protocol):
    """A socket sends and receives datagrams, and never blocks."""

    @property
    def address(self) -> Address:
        """The address that the socket is bound to, with the real port if 0 was asked for."""

    def send(self, data: bytes, to: Address) -> None:
        """Send one datagram. One that cannot be sent is lost, like any other."""

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return up to `RECEIVE_BATCH` datagrams that have arrived, each with its sender."""

    def close(self) -> None:
        """Free the address. Closing twice is harmless."""


class Transport(Protocol):
    """A transport makes the sockets for one way of carrying datagrams, such as UDP."""

    def listen(self, address: Address) -> Socket:
        """Return a socket bound to `address`, or raise an OSError that names the cause."""

    def open(self, remote: Address) -> Socket:
        """Return a socket on any free port that can reach `remote`."""
