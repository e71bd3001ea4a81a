"""A socket on which every peer has a fixed virtual address, whether or not it needs a relay.

    probe     0x61
    relayed   0x60, hops left, from:24, to:24, a datagram

Peers tell each other whom they hear directly, so each knows the graph and sends to the next hop of
a shortest path. A relay cannot read what it forwards, which is encrypted end to end. The hop count
ends a loop while peers disagree on the graph, and the link's replay window drops duplicates.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final

from replicast.link import Counters
from replicast.system import Address, Lookup, NetworkBackend, NetworkWrapper, Resolved, Socket

RELAYED: Final = 0x60
PROBE: Final = b"\x61"
HEADER_BYTES: Final = 8
MAX_HOPS: Final = 8
SILENCE: Final = 1.0  # seconds after which a direct path counts as broken, at most
PROBES: Final = 4  # datagrams per direct path in that time; probes fill in when it is idle
LINGER: Final = 5.0  # seconds that a departed peer stays reachable, to be told why
URGENT: Final = 8  # datagrams to a peer that are sent twice, at each step of a change of host
DOMAIN: Final = ".mesh.invalid"


@dataclass(slots=True)
class RelayPath:
    """What the router knows of one peer: its address, its last traffic and whom it hears."""

    id: int
    real: Address
    heard_at: float = -math.inf
    sent_at: float = -math.inf
    hears: frozenset[int] | None = None  # the peers that it last said it hears directly
    expires_at: float = math.inf
    relays: bool = True
    urgent: int = 0  # how many of the next datagrams to it are sent twice


def address_of(id: int) -> Address:
    """Return the virtual address of the peer with this player id."""
    return f"peer-{id}{DOMAIN}", 1


class RoutingNetwork(NetworkWrapper):
    """A network that also resolves the virtual addresses of peers."""

    def lookup(self, address: Address) -> Lookup:
        """Resolve a virtual address to itself, and look up any other as usual."""
        return Resolved(address) if address[0].endswith(DOMAIN) else super().lookup(address)


class RoutingSocket:
    """Wraps a socket, and sends to each peer directly or else by way of other peers."""

    def __init__(self, network: NetworkBackend, socket: Socket, counters: Counters) -> None:
        self.me = 0
        self.silence = SILENCE
        self.heard: frozenset[int] = frozenset()  # the peers heard directly within `silence`
        self._network = network
        self._socket = socket
        self._counters = counters
        self._paths: dict[int, RelayPath] = {}
        self._by_address: dict[Address, RelayPath] = {}  # by both virtual and real address
        self._next_hops: dict[int, RelayPath] = {}

    @property
    def address(self) -> Address:
        """The address that the real socket is bound to."""
        return self._socket.address

    def close(self) -> None:
        """Close the real socket."""
        self._socket.close()

    # Peers

    def place(self, id: int, real: Address, heard: bool) -> None:
        """Record a peer's real address, when the peer is new or has moved."""
        path = self._paths.setdefault(id, RelayPath(id, real))
        self._forget_real(path)
        if path.expires_at != math.inf:  # the account's next login has the same id
            path = self._paths[id] = RelayPath(id, real)
        path.real, path.expires_at = real, math.inf
        path.heard_at = self._network.now if heard else path.heard_at
        self._by_address[address_of(id)] = self._by_address[real] = path
        self._find_routes()

    def retire(self, id: int) -> None:
        """Forget a departed peer after `LINGER` seconds, and stop relaying through it now."""
        self._paths[id].expires_at = self._network.now + LINGER
        self.stop_relaying(id)

    def stop_relaying(self, id: int) -> None:
        """Stop using a peer as a relay, however recently it was heard, as its link has ended."""
        if self._paths[id].relays:
            self._paths[id].relays = False
            self._find_routes()

    def resume_relaying(self, id: int) -> None:
        """Let a peer be a relay, as it has a new link."""
        if not self._paths[id].relays:
            self._paths[id].relays = True
            self._find_routes()

    def expedite(self, id: int) -> None:
        """Send the next few datagrams to a peer twice, since a loss would hold the game up."""
        self._paths[id].urgent = URGENT

    def clear(self) -> None:
        """Forget every peer and route."""
        for table in (self._paths, self._by_address, self._next_hops):
            table.clear()

    def real(self, address: Address) -> Address:
        """Return the real address behind a virtual one. Other addresses are returned as given."""
        path = self._by_address.get(address)
        return address if path is None else path.real

    def is_relayed(self, id: int) -> bool:
        """Return whether the current route to a peer goes through another peer."""
        return id in self._next_hops and self._next_hops[id].id != id

    def report(self, id: int, hears: frozenset[int]) -> None:
        """Record which peers the peer `id` says that it hears directly."""
        self._paths[id].hears = hears
        self._find_routes()

    def _forget_real(self, path: RelayPath) -> None:
        if self._by_address.get(path.real) is path:
            del self._by_address[path.real]

    def poll(self, now: float) -> bool:
        """Probe idle direct paths and notice broken ones. Return whether `heard` changed."""
        for path in list(self._paths.values()):
            if now >= path.expires_at:
                self._forget_real(path)
                del self._paths[path.id], self._by_address[address_of(path.id)]
                self._find_routes()
            elif path.expires_at == math.inf and now - path.sent_at >= self.silence / PROBES:
                self._send_extra(PROBE, path)
        heard = frozenset(
            id for id, path in self._paths.items() if now - path.heard_at < self.silence
        )
        if heard == self.heard:
            return False
        self.heard = heard
        self._find_routes()
        return True

    def _find_routes(self) -> None:
        """Prefer hops that both ends report, and fall back on those that only one end does.

        The fallback is needed because a report from beyond a broken path may be stale.
        """
        self._next_hops = self._search(mutual=False) | self._search(mutual=True)

    def _search(self, mutual: bool) -> dict[int, RelayPath]:
        hops: dict[int, RelayPath] = {}
        reached = [(self.me, self.heard)]
        for near, hears in reached:
            for id in sorted(hears.intersection(self._paths).difference(hops)):
                path = self._paths[id]
                if not mutual or path.hears is None or near in path.hears:
                    hops[id] = path if near == self.me else hops[near]
                    if path.relays:
                        reached.append((id, path.hears or frozenset()))
        return hops

    # Datagrams

    def send(self, data: bytes, to: Address) -> None:
        """Send a datagram to its address, or to the next hop if the peer needs a relay."""
        path = self._by_address.get(to)
        if path is None:
            if not to[0].endswith(DOMAIN):
                self._socket.send(data, to)
            return
        hop = self._next_hops.get(path.id, path)
        if hop is not path:
            ends = self.me.to_bytes(3, "little") + path.id.to_bytes(3, "little")
            data = bytes((RELAYED, MAX_HOPS)) + ends + data
            self._counters.bytes_sent += HEADER_BYTES
        hop.sent_at = self._network.now
        self._socket.send(data, hop.real)
        if path.urgent:
            path.urgent -= 1
            self._send_extra(data, hop)

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return the datagrams for this peer, and forward those that are for others.

        A datagram from a known peer has that peer's virtual address as its source.
        """
        arrived, now = [], self._network.now
        for data, source in self._socket.receive():
            path = self._by_address.get(source)
            if path is not None:
                path.heard_at, source = now, address_of(path.id)
            if data == PROBE:
                self._count_received(1, len(data))
            elif path is None or len(data) <= HEADER_BYTES or data[0] != RELAYED:
                arrived.append((data, source))
            elif (origin := self._unwrap(data)) is not None:
                arrived.append((data[HEADER_BYTES:], origin))
        return arrived

    def _unwrap(self, data: bytes) -> Address | None:
        """Return a relayed datagram's origin if it is for this peer. Otherwise forward it."""
        origin, target = int.from_bytes(data[2:5], "little"), int.from_bytes(data[5:8], "little")
        if origin in self._paths and target == self.me:
            self._count_received(0, HEADER_BYTES)
            return address_of(origin)
        self._count_received(1, len(data))
        hop = self._next_hops.get(target) or self._paths.get(target)
        if origin in self._paths and hop is not None and 1 < data[1] <= MAX_HOPS:
            self._send_extra(bytes((RELAYED, data[1] - 1)) + data[2:], hop)
        else:
            self._counters.packets_dropped += 1
        return None

    def _send_extra(self, data: bytes, path: RelayPath) -> None:
        self._counters.packets_sent += 1
        self._counters.bytes_sent += len(data)
        path.sent_at = self._network.now
        self._socket.send(data, path.real)

    def _count_received(self, packets: int, size: int) -> None:
        self._counters.packets_received += packets
        self._counters.bytes_received += size
