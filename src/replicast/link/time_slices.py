"""Limits how much of one update's time a sender may use.

Counting packets would not work, because one can cost a thousand times as much as the next. A
simulated clock stands still during an update, so there no slice runs out, and runs are repeatable.
"""

from collections.abc import Iterator

from replicast.system import NetworkBackend

SHARE = 0.004  # seconds
MOST_PER_DATAGRAM = SHARE / 10
"""The most time charged for one datagram. More than this means that the process was paused."""


def turns(network: NetworkBackend) -> Iterator[None]:
    """Yield at least once, and then until one time slice of `SHARE` seconds has passed."""
    deadline = network.now + SHARE
    yield
    while network.now < deadline:
        yield
