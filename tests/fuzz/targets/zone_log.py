"""What a cluster stores is altered, and summed afresh: it is restored, or is a `ClusterError`."""

import contextlib
import zlib

from fuzz.lies import Plot, mutate, plots  # noqa: F401
from fuzz.targets._zones import PARTS, Cluster
from replicast.cluster import ClusterError, journal
from replicast.cluster.bus import Entry
from replicast.cluster.charter import Charter
from replicast.cluster.local import LocalLine
from replicast.cluster.parcels import Arrival, Checkpoint, Parcel, Summary

KINDS = [Charter, Summary, Arrival]
TOPICS = ["Charter", "Summary", "Summary", "Arrival", "Checkpoint", "Arrival.parcel"]
TOPICS += [f"final parcel{part}" for part in PARTS]
TOPICS += ["charter", "key", "ids", "header", "last header", "entry"]
INSIDES = dict.fromkeys(["Arrival.parcel", "Checkpoint.parcels"], (Parcel.unpack, Parcel.pack))


def seeds():
    return plots(TOPICS)


def with_header(plot, topic, entry):
    def seal(header):
        head = journal.HEADER.pack(*header)
        return head + journal.CHECK.pack(zlib.crc32(head)) + entry[journal.OVERHEAD :]

    return plot.tell(topic, journal.header_of(Entry(0, entry)), seal)


def feed(data):
    plot = Plot(data, TOPICS, INSIDES)

    def append(real, line, log, entry, after):
        if not log.startswith("zone."):
            return real(line, log, plot.tell(log, entry), after)
        entry = with_header(plot, "header" if cluster.act == "join" else "last header", entry)
        return real(line, log, plot.tell("entry", entry), after)

    def store(real, checkpoint):
        if cluster.act == "drain":
            own = plot.tell("final parcel", Parcel.unpack(checkpoint.parcels[0]), Parcel.pack)
            checkpoint = checkpoint._replace(parcels=[own, *checkpoint.parcels[1:]])
        return plot.tell("Checkpoint", checkpoint, real)

    refused = contextlib.suppress(ClusterError) if data else contextlib.nullcontext()
    with refused, Cluster(plot, KINDS) as cluster:
        cluster.intercept(LocalLine, "append", append)
        cluster.intercept(Checkpoint, "pack", store)
        assert cluster.run() or data, "a stale scene"
