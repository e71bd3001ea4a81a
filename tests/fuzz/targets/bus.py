"""Gateways and zones lie to each other on the bus: in messages, envelopes, parcels and frames."""

import contextlib

from fuzz.forgery import topics_of
from fuzz.lies import Plot, mutate, plots  # noqa: F401
from fuzz.targets._zones import ACTS, PARTS, Cluster
from replicast.cluster import ClusterError, envelopes, wire
from replicast.cluster.local import LocalLine
from replicast.cluster.parcels import Departure, Parcel
from replicast.replication import notes

KINDS = [wire.Presence, wire.Knock, wire.Opened, wire.Batch, wire.Across, Departure]
KINDS += [envelopes.Traits, envelopes.Echo, envelopes.Forward, envelopes.Ask, envelopes.Verdict]
KINDS += [envelopes.Receipt, notes.Invoke, notes.Answer, notes.Crossed, notes.Download]
TOPICS = topics_of(KINDS, ACTS) + [f"published {act}" for act in ACTS]
TOPICS += [f"Departure.parcel{part}" for part in PARTS]
INSIDES = {"Departure.parcel": (Parcel.unpack, Parcel.pack)}


def seeds():
    return plots(TOPICS)


def feed(data):
    def publish(real, line, subject, message):
        real(line, subject, cluster.plot.tell(f"published {cluster.act}", message))

    refused = contextlib.suppress(ClusterError) if data else contextlib.nullcontext()
    with refused, Cluster(Plot(data, TOPICS, INSIDES), KINDS) as cluster:
        cluster.intercept(LocalLine, "publish", publish)
        assert cluster.run() or data, "a stale scene"
