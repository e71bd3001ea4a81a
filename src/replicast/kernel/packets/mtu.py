"""Path MTU discovery: the size of datagram that one direction of a connection carries.

Routers often drop a datagram that is too large without telling the sender, so the only evidence is
that large packets are lost while smaller ones arrive. Random loss can look like that for a moment.
A suspected size is therefore tested with padded probes, as in RFC 8899. A failed probe counts only
if a smaller packet arrives after it, so an outage or a paused peer proves nothing.

When a size fails the test, the limit drops to the floor, where data flows again at once. More
probes then raise it step by step, and go on trying the next step for as long as there is one.
"""

from collections.abc import Sequence

SMALL = 128  # bytes; the handshake needs more, so the loss of a smaller packet is never suspicious
SUSPICIOUS_LOSSES = 4  # with no packet of their size arriving since
PROBES_TO_LOWER = 5
PROBES_TO_FAIL = 50  # at or below the floor, where the connection ends
TEST_INTERVAL = 0.2  # seconds between probes of a suspected size, at the least
FIRST_RAISE_INTERVAL = 0.25  # seconds between probes of the next step; it doubles with each
LAST_RAISE_INTERVAL = 16.0


class PathMtu:
    """Chooses the largest datagram to send from `steps`, which are sizes in rising order."""

    def __init__(self, steps: Sequence[int]) -> None:
        self.steps = list(steps)
        self.floor = steps[0]
        self.size = steps[len(steps) - 1]
        self.next_size = 0  # the step above `size`, if there is one
        self.impassable = 0  # a size at or below the floor that the path does not carry

        self.losses: list[int] = []  # sizes, each larger than any packet that has arrived since
        self.suspect = 0  # the size that is being tested
        self.failures = 0
        self.probing = False  # whether a probe has been sent since the last failure
        self.missed = False  # whether a packet of the suspected size has been lost since then
        self.probe_number = 0
        self.answered = True  # whether the last probe, or a later packet, has been acknowledged
        self.probed_at = -1e300
        self.raise_interval = FIRST_RAISE_INTERVAL

    def verify(self, now: float) -> None:
        """Test the present size soon, so that it is settled before a game depends on it."""
        self.suspect, self.probed_at = self.size, now

    def on_ack(self, newest: int) -> None:
        """Note the highest packet number that the peer has acknowledged."""
        self.answered = newest >= self.probe_number

    def on_lost(self, size: int) -> None:
        """Note a lost datagram. Losses and arrivals are reported in the order of sending."""
        if self.suspect:
            self.missed = self.missed or (self.probing and self.suspect <= size <= self.size)
        elif SMALL < size <= self.size:
            self.losses.append(size)
            if len(self.losses) > SUSPICIOUS_LOSSES:
                self.losses.remove(min(self.losses))

    def on_arrived(self, size: int) -> None:
        """Note an acknowledged datagram."""
        if 0 < self.next_size <= size:
            self.limit(size)
        elif self.suspect:
            self.judge(size)
        elif self.losses:
            self.losses = [lost for lost in self.losses if lost > size]
            if len(self.losses) == SUSPICIOUS_LOSSES:
                self.suspect = max(self.losses)

    def judge(self, arrived: int) -> None:
        """Update the test of a suspected size, given that a datagram of `arrived` bytes got
        through.
        """
        if arrived >= self.suspect:
            self.end_test()
        elif self.missed:
            self.failures += 1
            self.probing = self.missed = False
            if self.suspect > self.floor and self.failures >= PROBES_TO_LOWER:
                self.limit(self.floor)
            elif self.failures >= PROBES_TO_FAIL:
                self.impassable = self.suspect

    def end_test(self) -> None:
        """Stop testing the suspected size, and forget the losses that raised the suspicion."""
        self.losses = []
        self.suspect = self.failures = 0
        self.probing = self.missed = False

    def limit(self, size: int) -> None:
        """Use the largest step that is at most `size`, and begin to probe the one above it."""
        self.size, self.next_size = self.floor, 0
        for step in self.steps:
            if step > max(size, self.floor):
                self.next_size = step
                break
            self.size = step
        self.raise_interval = FIRST_RAISE_INTERVAL
        self.end_test()

    def take_probe(self, now: float, number: int) -> int:
        """Return the size of the probe to send now as packet `number`, or 0 if none is due.

        Only one is in flight at a time, so probes add little to a slow line or a silent peer.
        """
        if self.suspect:
            if not self.answered or now - self.probed_at < TEST_INTERVAL:
                return 0
            self.probing = True
        elif self.next_size and self.answered and now - self.probed_at >= self.raise_interval:
            self.raise_interval = min(2.0 * self.raise_interval, LAST_RAISE_INTERVAL)
        else:
            return 0
        self.probed_at, self.probe_number, self.answered = now, number, False
        return self.suspect or self.next_size
