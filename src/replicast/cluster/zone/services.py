"""What a worker gives to each zone that it starts: settings, shared services and the bus."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import BusConnection
from replicast.cluster.persistence.config import ClusterClock, IdAllocator
from replicast.cluster.shared.process import Listener
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.shared.tiles import Tiles
from replicast.nodes.server.limits import HostLimits
from replicast.objects.schema import Schema
from replicast.system import NetworkBackend

TILED_WORLD: Final = "main"  # the name of the one world that all the tiles are parts of


class ZoneSettings(NamedTuple):
    """The settings of an `Atlas` that a running zone reads."""

    schema: Schema
    tiles: Tiles | None
    limits: HostLimits
    checkpoint_interval: float  # seconds
    lease: float
    zones: tuple[str, ...]  # those that this build has, without any that were retired

    def world_of(self, zone: str) -> str:
        """Return the name of a zone's world. Tiles share one, and any other zone has its own."""
        return TILED_WORLD if self.tiles is not None and self.tiles._bounds(zone) else zone


class ZoneServices(NamedTuple):
    """What all the zones of one worker share."""

    zones: tuple[str, ...]  # the names of all the zones in the cluster
    ids: IdAllocator
    clock: ClusterClock
    network: NetworkBackend
    connection: BusConnection
    listen: Callable[[str, Listener], None]
    ignore: Callable[[str, Listener], None]


class ZoneBus:
    """One zone's use of its worker's bus connection. It queues what arrives, and counts traffic."""

    def __init__(self, zone: str, services: ZoneServices, stats: ZoneStats) -> None:
        self.zone = zone
        self.inbox: list[tuple[Any, protocol.Datagrams]] = []
        self._services = services
        self._stats = stats
        self._subjects: set[str] = set()

    def listen(self, subject: str) -> None:
        """Start to queue the messages of a subject in `inbox`."""
        self._subjects.add(subject)
        self._services.listen(subject, self._receive)

    def ignore(self, subject: str) -> None:
        """Stop listening to a subject."""
        self._subjects.discard(subject)
        self._services.ignore(subject, self._receive)

    def close(self) -> None:
        """Stop listening to every subject. The zone can still publish."""
        for subject in sorted(self._subjects):
            self.ignore(subject)

    def post(self, subject: str, head: bytes, datagrams: protocol.Datagrams | None = None) -> None:
        """Publish an encoded message, with any datagrams that it carries."""
        protocol.post(self._services.connection, self._stats, subject, head, datagrams)

    def to_gateway(
        self, gateway: bytes, message: tuple[Any, ...], datagrams: protocol.Datagrams | None = None
    ) -> None:
        """Encode a message and publish it to one gateway."""
        self.post(protocol.gateway_subject(gateway), protocol.encode(message), datagrams)

    def _receive(self, message: Any, datagrams: protocol.Datagrams, size: int) -> None:
        self._stats.bus_messages_received += 1
        self._stats.bus_bytes_received += size
        self.inbox.append((message, datagrams))
