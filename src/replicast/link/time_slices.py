"""How much of one update's time a sender may take.

Counting packets would not do: one can cost a thousand times as much as the next. A simulated clock
stands still during an update, so there no share ever runs out, and a run stays repeatable.
"""

from collections.abc import Iterator

from replicast.system import NetworkBackend

SHARE = 0.004  # seconds
MOST_PER_DATAGRAM = SHARE / 10
"""None takes longer to read: more is a pause of the process, and not the sender's doing."""


def turns(network: NetworkBackend) -> Iterator[None]:
    """Yields once, and then for as long as one share lasts."""
    deadline = network.now + SHARE
    yield
    while network.now < deadline:
        yield
