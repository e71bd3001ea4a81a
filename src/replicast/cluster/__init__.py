"""Runs a world that is too large for one process, as zones behind gateways, joined by a bus."""

from replicast.cluster.atlas import Atlas
from replicast.cluster.bus.base import ClusterError
from replicast.cluster.bus.local import LocalBus
from replicast.cluster.bus.nats import NatsBus
from replicast.cluster.gateway.gateway import Gateway
from replicast.cluster.shared.events import Entered, Exited
from replicast.cluster.shared.stats import GatewayStats, ZoneStats
from replicast.cluster.shared.tiles import Tiles
from replicast.cluster.worker import Worker
from replicast.cluster.zone.zone import Zone

__all__ = [
    "Atlas",
    "ClusterError",
    "Entered",
    "Exited",
    "Gateway",
    "GatewayStats",
    "LocalBus",
    "NatsBus",
    "Tiles",
    "Worker",
    "Zone",
    "ZoneStats",
]
