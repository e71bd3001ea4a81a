"""The statistics that a node keeps about itself and about each player's connection."""

from dataclasses import dataclass

from replicast.link import Counters


@dataclass(slots=True)
class Stats(Counters):
    """Holds a node's totals since it started.

    Byte counts are of UDP payloads, including replicast's headers and handshakes.
    """

    refused: int = 0
    """How many spawns, writes, calls and messages were refused as unauthorized or malformed."""
    inputs_dropped: int = 0
    """On the host, how many inputs were dropped as invalid, mistimed or too many for the ticks."""
    inputs_missed: int = 0
    """On the host, ticks in which a player's input had not arrived."""
    corrections: int = 0
    """How many times the host disagreed with this node's prediction."""
    tick_time: float = 0.0
    """On the host, the seconds that the last tick took, the game's handlers included."""
    rtt: float = 0.0
    """On a client, the smoothed round trip in seconds."""
    loss: float = 0.0
    """On a client, the share of its recent packets that did not arrive."""


@dataclass(frozen=True, slots=True)
class PlayerStats:
    """Holds the measurements of one player's connection, as the host sees it."""

    bytes_sent: int
    bytes_received: int
    rtt: float
    loss: float
    refused: int
    backlog: int
    """Reliable bytes that the player has not acknowledged."""
