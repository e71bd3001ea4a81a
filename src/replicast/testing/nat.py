"""Home routers and local networks, for the simulated network."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from replicast.system import Address, Interface, Socket

NatKind = Literal["cone", "symmetric"]

MAPPING_LIFETIME = 30.0  # seconds that a mapping admits replies after the last datagram out
FIRST_PORT = 20_000
BROADCAST = "255.255.255.255"


@dataclass(slots=True)
class _Mapping:
    """One public port of a router: the socket behind it, and where that socket has sent."""

    inside: Address
    sent_at: dict[Address, float] = field(default_factory=dict)  # by destination


class Router:
    """A simulated NAT, which gives its machines one public host and lets in only replies.

    A "cone" router shows a socket at one public port to everyone, so a port that the rendezvous has
    seen works for others too. A "symmetric" one picks a new port for each destination.
    """

    def __init__(self, host: str, kind: NatKind) -> None:
        if kind not in get_args(NatKind):
            raise ValueError(f"a NAT is one of {get_args(NatKind)}, not {kind!r}")
        self.host = host
        self._kind = kind
        self._ports: dict[tuple[Address, Address | None], int] = {}
        self._mappings: dict[int, _Mapping] = {}
        self._next_port = FIRST_PORT

    def outward(self, inside: Address, to: Address, now: float) -> Address:
        """Return the public source address of an outgoing datagram, and allow replies to it."""
        key = inside, to if self._kind == "symmetric" else None
        if key not in self._ports:
            self._ports[key], self._mappings[self._next_port] = self._next_port, _Mapping(inside)
            self._next_port += 1
        self._mappings[self._ports[key]].sent_at[to] = now
        return self.host, self._ports[key]

    def inside(self, port: int) -> Address | None:
        """Return the private address that a public port maps to, or None."""
        return self._mappings[port].inside if port in self._mappings else None

    def admits(self, source: Address, port: int, now: float) -> bool:
        """Return whether `port` has sent to `source` recently enough to let its datagram in."""
        sent_at = self._mappings[port].sent_at.get(source) if port in self._mappings else None
        return sent_at is not None and now - sent_at < MAPPING_LIFETIME

    def forget(self, inside: Address) -> None:
        """Drop a socket's mappings, as a router that restarts does."""
        for key in [key for key in self._ports if key[0] == inside]:
            del self._mappings[self._ports.pop(key)]


class SimulatedLan:
    """A simulated local network: the machines behind one router, or all that have no router."""

    def __init__(self, listen: Callable[[Address], Socket], serials: Iterator[int]) -> None:
        self._listen = listen
        self._serials = serials

    def interfaces(self, bound: str) -> list[Interface]:
        """Return the machine's one interface, which has the simulated broadcast address."""
        return [Interface(bound, BROADCAST)]

    def bind(self, address: Address) -> Socket:
        """Open a socket on a port that others may share, by giving it a machine of its own."""
        port = address[1]
        return self._listen((f"browser-{next(self._serials)}", port) if port else address)

    def is_machine(self, host: str) -> bool:
        """Return whether `host` names one machine, and is not the broadcast address."""
        return host != BROADCAST

    may_be_local = is_machine
