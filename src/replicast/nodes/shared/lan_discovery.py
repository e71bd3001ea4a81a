"""Finds games on the local network, without a rendezvous.

A game that wants to be found broadcasts a beacon once a second, and browsers only listen. The game
therefore reads no discovery traffic, and nobody can make it answer.
"""

import logging
import math
from dataclasses import dataclass, field
from struct import Struct

from replicast.objects.schema import Schema
from replicast.rendezvous.wire import MAGIC, VERSION, RendezvousKind
from replicast.system import (
    Address,
    MonotonicNetwork,
    NetworkBackend,
    RealNetwork,
    Socket,
    format_address,
)
from replicast.system.closable import Closable
from replicast.system.invites import format_invite
from replicast.system.keys import KEY_BYTES

log = logging.getLogger(__name__)

LAN_PORT = 47_800
BEACON_INTERVAL = 1.0  # seconds
SCAN_INTERVAL = 10.0  # seconds between looks at the interfaces, which are slow on Windows
FORGET_AFTER = 4.5  # seconds without a beacon
MAX_NAME = 100  # characters
MAX_GAMES = 1024  # further ones are not listed until some have gone
GOODBYE_COPIES = 2

# Kind, magic, version, the game's public key and the beacon's own id, the game's port (0 for
# "gone"), whether it is a mesh, players, most players. The schema's name, a zero byte and the
# game's name follow.
BEACON = Struct("<B4sH40sH?II")
MAX_COUNT = 0xFFFF_FFFF


@dataclass(frozen=True, slots=True)
class LanGame:
    """Describes a game that a `LanBrowser` has found.

    Join it by its `invite`: as a `Peer` if `mesh` is True, and otherwise as a `Client`.
    """

    name: str
    address: str
    player_count: int
    max_players: int
    mesh: bool
    invite: str = field(default="", compare=False)


class Beacon:
    """Broadcasts a game's name and port on each local network that the game listens on."""

    def __init__(
        self, network: NetworkBackend, schema: Schema, name: str, address: Address, *, mesh: bool
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"lan is the name to list the game under, not {name!r}")
        if len(name) > MAX_NAME:
            raise ValueError(f"lan has at most {MAX_NAME} characters, not {len(name):,}")
        self._network = network
        self._id = network.entropy(8)
        self._key = b""
        self._mesh = mesh
        self._names = _prefix(schema) + name.encode(errors="replace")
        self._socket: Socket | None = None
        self._broadcasts: list[str] = []
        self._due = self._scan_due = -math.inf
        if ":" in address[0] and address[0] != "::":
            raise ValueError("games on a LAN are found by IPv4 broadcast; listen on 0.0.0.0 or ::")

    def poll(self, now: float, bound: Address, key: bytes, players: int, max_players: int) -> None:
        """Send a beacon if one is due.

        `bound` is the game socket's address, with the host name and the port resolved.
        """
        self._key = key
        if now >= self._scan_due:
            self._scan_due = now + SCAN_INTERVAL
            self._scan_interfaces("0.0.0.0" if bound[0] == "::" else bound[0])
        if now >= self._due:
            self._due = now + BEACON_INTERVAL
            self._broadcast(bound[1], players, int(min(max_players, MAX_COUNT)))

    def stop(self) -> None:
        """Tell browsers that the game has gone. The next `poll` lists it again."""
        if self._socket is not None:
            for _ in range(GOODBYE_COPIES):
                self._broadcast(0, 0, 0)
            self._socket.close()
            self._socket, self._due, self._scan_due = None, -math.inf, -math.inf

    def _scan_interfaces(self, host: str) -> None:
        lan = self._network.lan
        self._broadcasts = [each.broadcast for each in lan.interfaces(host) if each.broadcast]
        try:
            self._socket = self._socket or lan.bind((host, 0))
        except OSError as error:  # the interface may come back
            log.warning("the game is not shown on the LAN: %s", error)

    def _broadcast(self, port: int, players: int, max_players: int) -> None:
        fields = MAGIC, VERSION, self._key + self._id, port, self._mesh, players, max_players
        for host in self._broadcasts:
            if self._socket is not None:
                self._socket.send(
                    BEACON.pack(RendezvousKind.BEACON, *fields) + self._names, (host, LAN_PORT)
                )


class LanBrowser(Closable):
    """Lists the games on the local network whose schema has the same name as yours.

    Call `update` often.
    """

    def __init__(self, schema: Schema, *, network: NetworkBackend | None = None) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a browser's first argument is a Schema, not {type(schema).__name__}")
        self._network = RealNetwork() if network is None else MonotonicNetwork(network)
        self._prefix = _prefix(schema)
        self._heard: dict[bytes, tuple[float, LanGame]] = {}
        self._socket = self._network.lan.bind(("0.0.0.0", LAN_PORT))
        self._network.attach(self)

    @property
    def address(self) -> str:
        """The "host:port" of the browser's own socket."""
        return format_address(self._socket.address)

    @property
    def games(self) -> list[LanGame]:
        """The games, in the order that they were found.

        Anyone on the network can forge an entry.
        """
        return [game for _, game in self._heard.values()]

    def update(self) -> None:
        """Read the beacons that have arrived, and forget games that are silent. Never blocks."""
        now = self._network.now
        for datagram, source in self._socket.receive():
            if datagram.startswith(self._prefix, BEACON.size):
                self._hear(datagram, source[0], now)
        self._heard = {id: each for id, each in self._heard.items() if now < each[0] + FORGET_AFTER}

    def close(self) -> None:
        """Stop listening, and close the browser's socket."""
        self._socket.close()
        self._network.detach(self)

    def _hear(self, datagram: bytes, host: str, now: float) -> None:
        kind, magic, version, id, port, mesh, players, most = BEACON.unpack_from(datagram)
        if (kind, magic, version) != (RendezvousKind.BEACON, MAGIC, VERSION):
            return
        if port == 0:
            self._heard.pop(id, None)
        elif id in self._heard or len(self._heard) < MAX_GAMES:
            text = datagram[BEACON.size + len(self._prefix) :].decode(errors="replace")
            name = "".join(c if c.isprintable() else " " for c in text[:MAX_NAME])
            address = format_address((host, port))
            invite = format_invite(address, id[:KEY_BYTES])
            self._heard[id] = now, LanGame(name, address, players, most, mesh, invite)


def _prefix(schema: Schema) -> bytes:
    return schema.name[:MAX_NAME].encode(errors="replace") + b"\0"
