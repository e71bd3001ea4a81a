"""What a cluster stores is altered, and summed afresh: it is restored, or is a `ClusterError`."""

import contextlib
import zlib

from fuzz.lies import Plot, mutate, plots  # noqa: F401
from fuzz.targets._zones import PARTS, Cluster
from replicast.cluster import ClusterError
from replicast.cluster.bus.base import LogEntry
from replicast.cluster.bus.local import LocalConnection
from replicast.cluster.persistence import log as zone_log
from replicast.cluster.persistence.config import ClusterConfig
from replicast.cluster.persistence.records import Progress, Setup, Transfer, ZoneDelivery
from replicast.storage.world_changes import WorldChanges

KINDS = [ClusterConfig, Setup, Progress, ZoneDelivery]
TOPICS = ["ClusterConfig", "Setup", "Progress", "ZoneDelivery", "ZoneDelivery.transfer"]
TOPICS += ["values", "values", "values"]
TOPICS += [f"final transfer{part}" for part in PARTS if "snapshots" not in part]
TOPICS += ["charter", "key", "ids", "header", "last header", "entry"]
INSIDES = {"ZoneDelivery.transfer": (Transfer.unpack, Transfer.pack)}


def seeds():
    return plots(TOPICS)


def with_header(plot, topic, entry):
    def seal(header):
        head = zone_log.HEADER.pack(*header)
        return head + zone_log.CHECK.pack(zlib.crc32(head)) + entry[zone_log.OVERHEAD :]

    return plot.tell(topic, zone_log.header_of(LogEntry(0, entry)), seal)


def feed(data):
    plot = Plot(data, TOPICS, INSIDES)

    def append(real, connection, log, entry, after):
        if not log.startswith("zone."):
            return real(connection, log, plot.tell(log, entry), after)
        entry = with_header(plot, "header" if cluster.act == "join" else "last header", entry)
        return real(connection, log, plot.tell("entry", entry), after)

    def save_player(real, transfer):
        return (
            plot.tell("final transfer", transfer, real)
            if cluster.act == "drain"
            else real(transfer)
        )

    def take(real, world_changes):
        changes = real(world_changes)
        changes.written = [
            each._replace(values=[plot.tell("values", value) for _, value in each.items()])
            for each in changes.written
        ]
        return changes

    refused = contextlib.suppress(ClusterError) if data else contextlib.nullcontext()
    with refused, Cluster(plot, KINDS) as cluster:
        cluster.intercept(LocalConnection, "append", append)
        cluster.intercept(Transfer, "pack", save_player)
        cluster.intercept(WorldChanges, "take", take)
        assert cluster.run() or data, "a stale scene"
