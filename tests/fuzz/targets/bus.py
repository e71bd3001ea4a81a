"""Gateways and zones lie to each other on the bus: in messages, envelopes, transfers and frames."""

import contextlib

from fuzz.forgery import topics_of
from fuzz.lies import Plot, mutate, plots  # noqa: F401
from fuzz.targets._zones import ACTS, PARTS, Cluster
from replicast.cluster import ClusterError
from replicast.cluster.bus import protocol as wire
from replicast.cluster.bus.local import LocalConnection
from replicast.cluster.persistence.records import (
    Transfer,
    ZoneAnswer,
    ZoneCall,
    ZoneDelivery,
    ZonePost,
)
from replicast.cluster.zone.peering import protocol
from replicast.replication import notes

KINDS = [
    wire.GatewayHeartbeat,
    wire.AttachRequest,
    wire.AttachAccepted,
    wire.TunnelBatch,
    wire.ZoneMessage,
    ZoneDelivery,
]
KINDS += [
    protocol.GhostVisibility,
    protocol.BroadcastCall,
    ZoneCall,
    ZonePost,
    protocol.HandoffRequest,
    protocol.HandoffResponse,
]
KINDS += [protocol.DeliveryAck, notes.Invoke, ZoneAnswer, notes.Crossed, notes.Download]
TOPICS = topics_of(KINDS, ACTS) + [f"published {act}" for act in ACTS]
TOPICS += [f"ZoneDelivery.transfer{part}" for part in PARTS]
INSIDES = {"ZoneDelivery.transfer": (Transfer.unpack, Transfer.pack)}


def seeds():
    return plots(TOPICS)


def feed(data):
    def publish(real, connection, subject, message):
        real(connection, subject, cluster.plot.tell(f"published {cluster.act}", message))

    refused = contextlib.suppress(ClusterError) if data else contextlib.nullcontext()
    with refused, Cluster(Plot(data, TOPICS, INSIDES), KINDS) as cluster:
        cluster.intercept(LocalConnection, "publish", publish)
        assert cluster.run() or data, "a stale scene"
