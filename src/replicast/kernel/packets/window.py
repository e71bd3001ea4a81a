"""The congestion window: how many bytes may be on their way, whatever the rate allows.

The pacer needs a few round trips to measure a bottleneck, and at its first rate it would put many
seconds of a slow line's traffic into a router's queue in that time. The window bounds that queue.
It is a multiple of what the path has just carried in one round trip. Bytes that were lost at random
count as carried, but those that were sent into an outage do not.

Bytes are in flight until the peer acknowledges their packet or any later one. A packet that is
merely overdue may be waiting in a queue, so it still counts. Keep-alives are always sent, and so a
window whose packets were all lost opens again.
"""

FIRST_WINDOW = 16 << 10  # bytes: half a second of a 256 kbit/s line
STATE_WINDOW = 128 << 10  # bytes, states included; a game needs its full rate from the first tick
CLEAR_GAIN = 3  # times what was carried, while round trips show no queue
QUEUED_GAIN = 2
MEMORY = 1.0  # seconds for which a clear path is trusted to carry as much again


class Window:
    """Limits the channel data in flight, and all data in flight."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.channel_in_flight = 0
        self.limit = STATE_WINDOW
        self.channel_limit = FIRST_WINDOW
        self.trusted_until = 0.0

    def add(self, size: int, has_frames: bool) -> None:
        """Count a packet's bytes as in flight, or with a negative `size` as no longer so."""
        self.in_flight += size
        if has_frames:
            self.channel_in_flight += size

    def state_space(self) -> int:
        """Return the bytes of state that may be sent."""
        return max(0, self.limit - self.in_flight)

    def admits_frames(self) -> bool:
        """Return whether a packet of channel data may be sent."""
        return self.channel_in_flight < self.channel_limit and self.in_flight < self.limit

    def on_clear(self, now: float, carried: int) -> None:
        """Note that the path carried this many bytes in a round trip that met no queue."""
        limit = max(FIRST_WINDOW, CLEAR_GAIN * carried)
        if limit >= self.channel_limit or now >= self.trusted_until:
            self.channel_limit, self.trusted_until = limit, now + MEMORY
        self.limit = max(STATE_WINDOW, self.channel_limit)

    def on_queued(self, carried: int) -> None:
        """Note that the path carried this many bytes in a round trip that met a queue."""
        self.limit = self.channel_limit = max(FIRST_WINDOW, QUEUED_GAIN * carried)

    def drain(self, limit: int) -> None:
        """Hold everything back until only `limit` bytes are in flight, or the next ack."""
        self.limit = min(self.limit, limit)
