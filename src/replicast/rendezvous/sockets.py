"""A socket on which each other member of a room has one address, whatever path leads there.

A virtual address is made of the member's number, so it means the same to everyone in the room, and
peers can pass it on. Datagrams to and from any other address go by untouched.
"""

import logging
import math
import re
import struct

from replicast.rendezvous import wire
from replicast.rendezvous.client import RendezvousClient
from replicast.rendezvous.hole_punching import HolePuncher, RoomPath
from replicast.rendezvous.wire import RendezvousKind
from replicast.system import RECEIVE_BATCH, Address, NetworkBackend, Socket, format_address

log = logging.getLogger(__name__)

DOMAIN = ".room.invalid"  # no resolver knows it (RFC 6761)
POLL_INTERVAL = 0.02  # seconds between looks at the paths' timers
IDLE_AFTER = 15.0  # seconds without the game's traffic, after which a path is forgotten
MAX_PATHS = 4096  # further members cannot be reached until some are forgotten

_MEMBER = re.compile(r"member-([0-9]{1,5})" + re.escape(DOMAIN))


def virtual_address(number: int) -> Address:
    """Return the made-up address that stands for the room's member with `number`."""
    return f"member-{number}{DOMAIN}", 1


class RendezvousSocket:
    """Wraps a socket, and routes datagrams for a room's members directly or by relay."""

    def __init__(self, network: NetworkBackend, socket: Socket, client: RendezvousClient) -> None:
        self.address = socket.address
        self.client = client
        self._network = network
        self._socket = socket
        self._secret = network.entropy(32)
        self._punchers: dict[Address, HolePuncher] = {}
        self._arrived: list[tuple[bytes, Address]] = []
        self._polled_at = -math.inf
        self._closed = False

    @property
    def paths(self) -> dict[str, RoomPath]:
        """The current path to each member that this node talks to, by virtual address."""
        now = self._network.now
        return {format_address(to): each.describe(now) for to, each in self._punchers.items()}

    def locate(self, address: Address) -> Address:
        """Return the public address behind a virtual one if it is known, or else `address`."""
        puncher = self._punchers.get(address)
        return (puncher and puncher.public_address) or address

    def send(self, data: bytes, to: Address) -> None:
        """Send a datagram to a member by its best path, or to an ordinary address unchanged."""
        if not to[0].endswith(DOMAIN):
            self._socket.send(data, to)
            return
        now, puncher = self._network.now, self._punchers.get(to)
        if puncher is None and (name := _MEMBER.fullmatch(to[0])):
            puncher = self._puncher(int(name[1]), now)
        if puncher is not None:
            puncher.send(data, now)

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return the game's datagrams. Those from members come from their virtual addresses."""
        self.poll()
        arrived, self._arrived = self._arrived, []
        return arrived

    def poll(self) -> None:
        """Read the socket and run the timers, but keep the game's datagrams for `receive`."""
        if self._closed:
            return
        now = self._network.now
        for datagram, source in self._socket.receive():
            if not datagram or datagram[0] not in wire.FIRST_BYTES:
                self._arrived.append((datagram, source))
                continue
            try:
                self._handle(datagram, source, now)
            except (ValueError, struct.error) as error:
                log.debug("dropped a datagram from %s: %s", source, error)
        del self._arrived[RECEIVE_BATCH:]
        self.client.poll(now)
        if now - self._polled_at >= POLL_INTERVAL:
            self._polled_at = now
            for address, puncher in list(self._punchers.items()):
                if now - puncher.used_at > IDLE_AFTER:
                    del self._punchers[address]
                else:
                    puncher.poll(now)

    def close(self) -> None:
        """Leave the room, and close the wrapped socket."""
        if not self._closed:
            self._closed = True
            self.client.leave()
            self._punchers.clear()
            self._socket.close()

    def _puncher(self, number: int, now: float) -> HolePuncher | None:
        address = virtual_address(number)
        puncher = self._punchers.get(address)
        if puncher is None and len(self._punchers) < MAX_PATHS and number <= wire.MAX_NUMBER:
            puncher = HolePuncher(self._socket, self.client, number, self._secret, now)
            self._punchers[address] = puncher
        return puncher

    def _handle(self, datagram: bytes, source: Address, now: float) -> None:
        kind, client = datagram[0], self.client
        if kind in (RendezvousKind.DIRECT, RendezvousKind.RELAYED):
            self._unwrap(datagram, source, now)
        elif kind == RendezvousKind.PROBE:
            _, number, key, step, challenge, echo = wire.PROBE.unpack(datagram)
            puncher = self._punchers.get(virtual_address(number))
            if puncher is not None and key == puncher.key:
                puncher.handle_probe(step, challenge, echo, source, now)
        elif kind == RendezvousKind.STRANGER:
            if client.token.startswith(wire.STRANGER.unpack(datagram)[1]):
                client.renew()
        elif not datagram.startswith(client.token, 1):
            raise ValueError("it lacks our token")
        elif kind == RendezvousKind.INTRO and source == client.service:
            self._introduced(datagram, now)
        else:
            client.handle(datagram, source, now)

    def _unwrap(self, datagram: bytes, source: Address, now: float) -> None:
        """Unwrap a member's datagram if its tag is right.

        The tag only keeps out noise and blind forgery. The link authenticates the contents.
        """
        kind, number, tag = wire.CARRIED.unpack_from(datagram)
        sender, client = virtual_address(number), self.client
        if kind == RendezvousKind.RELAYED:
            genuine = source == client.service and client.token.startswith(tag)
        else:
            genuine = sender in self._punchers and self._punchers[sender].key.startswith(tag)
        if genuine:
            self._arrived.append((datagram[wire.CARRIED.size :], sender))

    def _introduced(self, datagram: bytes, now: float) -> None:
        _, _, number, key = wire.INTRO.unpack_from(datagram)
        listed = datagram[wire.INTRO.size :]
        public, *local = wire.unpack_addresses(listed, 1 + wire.MAX_LOCAL_ADDRESSES)
        lan = self._network.lan
        if lan.is_machine(public[0]) and (puncher := self._puncher(number, now)):
            local = [each for each in local if each != public and lan.may_be_local(each[0])]
            puncher.handle_intro(key, [public, *local], now)
