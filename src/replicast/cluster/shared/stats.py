"""The statistics of gateways and zones."""

from dataclasses import dataclass, field, fields

from replicast.link import Counters
from replicast.objects.stats import Stats


@dataclass(slots=True)
class GatewayStats(Counters):
    """A gateway's totals since it started. Bytes and packets are those of its players' socket."""

    players: int = field(default=0, metadata={"gauge": True})
    """The number of players who are connected now."""
    refused: int = 0
    """The number of players that the gateway or a zone has refused."""
    crossings: int = 0
    """Times that a player's traffic passed from one zone to another."""
    bus_messages_sent: int = 0
    bus_messages_received: int = 0
    bus_bytes_sent: int = 0
    bus_bytes_received: int = 0


@dataclass(slots=True)
class ZoneStats(Stats):
    """A zone's totals since it took its lease. Bytes and packets are those of its players."""

    handoffs_sent: int = 0
    """Handoffs from this zone that have been committed."""
    handoffs_received: int = 0
    checkpoints: int = 0
    checkpoint_bytes: int = field(default=0, metadata={"gauge": True})
    """The size of the last checkpoint, in bytes."""
    checkpoint_time: float = 0.0
    """The seconds that taking the last checkpoint added to its tick."""
    bus_messages_sent: int = 0
    bus_messages_received: int = 0
    bus_bytes_sent: int = 0
    bus_bytes_received: int = 0

    def _add(self, other: "ZoneStats", levels: bool) -> None:
        for each in fields(self):
            ours, theirs = getattr(self, each.name), getattr(other, each.name)
            if isinstance(ours, int) and not each.metadata.get("gauge"):
                setattr(self, each.name, ours + theirs)
            elif levels:
                setattr(self, each.name, max(ours, theirs))
