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
    return f"member-{number}{DOMAIN}", 1


class RendezvousSocket:
    def __init__(
        self, network: NetworkBackend, socket: Socket, membership: RendezvousClient
    ) -> None:
        self.address = socket.address
        self.membership = membership
        self._network = network
        self._socket = socket
        self._secret = network.entropy(32)
        self._finders: dict[Address, HolePuncher] = {}
        self._arrived: list[tuple[bytes, Address]] = []
        self._polled_at = -math.inf
        self._closed = False

    @property
    def paths(self) -> dict[str, RoomPath]:
        now = self._network.now
        return {format_address(to): each.describe(now) for to, each in self._finders.items()}

    def locate(self, address: Address) -> Address:
        """A member's public address, if it is known yet. Any other address stands for itself."""
        finder = self._finders.get(address)
        return (finder and finder.public_address) or address

    def send(self, data: bytes, to: Address) -> None:
        if not to[0].endswith(DOMAIN):
            self._socket.send(data, to)
            return
        now, finder = self._network.now, self._finders.get(to)
        if finder is None and (name := _MEMBER.fullmatch(to[0])):
            finder = self._finder(int(name[1]), now)
        if finder is not None:
            finder.send(data, now)

    def receive(self) -> list[tuple[bytes, Address]]:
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
        self.membership.poll(now)
        if now - self._polled_at >= POLL_INTERVAL:
            self._polled_at = now
            for address, finder in list(self._finders.items()):
                if now - finder.used_at > IDLE_AFTER:
                    del self._finders[address]
                else:
                    finder.poll(now)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.membership.leave()
            self._finders.clear()
            self._socket.close()

    def _finder(self, number: int, now: float) -> HolePuncher | None:
        address = virtual_address(number)
        finder = self._finders.get(address)
        if finder is None and len(self._finders) < MAX_PATHS and number <= wire.MAX_NUMBER:
            finder = HolePuncher(self._socket, self.membership, number, self._secret, now)
            self._finders[address] = finder
        return finder

    def _handle(self, datagram: bytes, source: Address, now: float) -> None:
        kind, me = datagram[0], self.membership
        if kind in (RendezvousKind.DIRECT, RendezvousKind.RELAYED):
            self._unwrap(datagram, source, now)
        elif kind == RendezvousKind.PROBE:
            _, number, key, step, challenge, echo = wire.PROBE.unpack(datagram)
            finder = self._finders.get(virtual_address(number))
            if finder is not None and key == finder.key:
                finder.handle_probe(step, challenge, echo, source, now)
        elif kind == RendezvousKind.STRANGER:
            if me.token.startswith(wire.STRANGER.unpack(datagram)[1]):
                me.renew()
        elif not datagram.startswith(me.token, 1):
            raise ValueError("it lacks our token")
        elif kind == RendezvousKind.INTRO and source == me.service:
            self._introduced(datagram, now)
        else:
            me.handle(datagram, source, now)

    def _unwrap(self, datagram: bytes, source: Address, now: float) -> None:
        """The tag only keeps out noise and blind forgery. The link authenticates what is inside."""
        kind, number, tag = wire.CARRIED.unpack_from(datagram)
        sender, me = virtual_address(number), self.membership
        if kind == RendezvousKind.RELAYED:
            genuine = source == me.service and me.token.startswith(tag)
        else:
            genuine = sender in self._finders and self._finders[sender].key.startswith(tag)
        if genuine:
            self._arrived.append((datagram[wire.CARRIED.size :], sender))

    def _introduced(self, datagram: bytes, now: float) -> None:
        _, _, number, key = wire.INTRO.unpack_from(datagram)
        listed = datagram[wire.INTRO.size :]
        public, *local = wire.unpack_addresses(listed, 1 + wire.MAX_LOCAL_ADDRESSES)
        lan = self._network.lan
        if lan.is_machine(public[0]) and (finder := self._finder(number, now)):
            local = [each for each in local if each != public and lan.may_be_local(each[0])]
            finder.handle_intro(key, [public, *local], now)
