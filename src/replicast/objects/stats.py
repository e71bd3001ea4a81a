"""What a node has measured."""

from dataclasses import dataclass

from replicast.link import Counters


@dataclass(slots=True)
class Stats(Counters):
    """A node's totals since it started. Bytes are UDP payload, headers and handshakes included."""

    refused: int = 0
    """Spawns, writes, calls and messages that were received without the right, or malformed."""
    inputs_dropped: int = 0
    """On the host, inputs that were invalid, untimely, or more than there were ticks for."""
    inputs_missed: int = 0
    """On the host, ticks in which a player's input had not arrived."""
    corrections: int = 0
    """The times that the host disagreed with this node's prediction."""
    tick_time: float = 0.0
    """On the host, the seconds that the last tick took, the game's handlers included."""
    rtt: float = 0.0
    """On a client, the smoothed round trip in seconds."""
    loss: float = 0.0
    """On a client, the share of its recent packets that did not arrive."""


@dataclass(frozen=True, slots=True)
class PlayerStats:
    """One player's connection, as the host sees it."""

    bytes_sent: int
    bytes_received: int
    rtt: float
    loss: float
    refused: int
    backlog: int
    """Reliable bytes that the player has not acknowledged."""
