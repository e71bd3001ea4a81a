"""How fast to send: a rate set by queueing delay, and spent through a token bucket.

Wireless links lose packets that no slowing down would save, so ordinary loss is no signal here.
A bottleneck shows itself otherwise: its queue fills, and then *every* round trip is longer than the
shortest of late. Jitter lengthens only some. So time is cut into intervals, and one whose
shortest round trip is well above the base is congested. What was delivered in that interval is what
the bottleneck carries, and the rate drops to just under it, which drains the queue. After a clear
interval the rate grows, gently at first and then faster.

A bottleneck with almost no queue shows only as loss, so losing most packets counts as well.
"""

INITIAL_RATE = 1_250_000.0  # bytes a second; a game needs its full rate from the first tick
MIN_RATE = 4_000.0
MAX_RATE = 8_000_000.0

BURST_SECONDS = 0.05  # the bucket holds this much sending
MAX_BURST_SECONDS = 0.125  # or the time since the last refill, for a game that updates seldom
FULL_PACKET = 1200.0  # bytes
MIN_BURST = 2 * FULL_PACKET
STATE_SHARE = 0.5  # of the rate is kept for state while channel data waits

MIN_INTERVAL = 0.1  # seconds
BASE_WINDOW = 5.0  # seconds; the base is the shortest round trip in the last one or two of these
MIN_SAMPLES = 3
QUEUE_DELAY = 0.03  # seconds above the base, jitter aside, that mean a queue
JITTER_MARGIN = 3.0
INITIAL_JITTER = 0.015
JITTER_GAIN = 0.0625
GAP_GAIN = 0.25
OVERLOAD_LOSS = 0.55
OVERLOAD_PACKETS = 128  # fewer say too little about the loss

DRAIN = 0.85  # times the delivery rate, after a queue is seen
OVERLOAD_CUT = 1.25  # likewise after heavy loss, some of which may be random
MIN_GROWTH = 0.025  # in each clear interval after a cut, so as to meet the bottleneck gently
CAUTIOUS_RANGE = (
    1.5  # once the rate has grown this many times over, the bottleneck has evidently gone
)
ACCELERATION = 1.5  # and each clear interval multiplies the growth by this
MAX_GROWTH = 1.0
MAX_LEAD = 4.0  # the rate grows to at most this many times what is being delivered
DRAINING = 0.01  # seconds that a real queue shrinks by, at least, after a cut
FUTILE_CUTS = 2
DRAINED_QUEUE = 0.15  # seconds of queue at which sending goes on after a cut

NEVER = 1e300


class Pacer:
    """Sets one connection's sending rate, and keeps the token bucket that enforces it."""

    def __init__(self, now: float) -> None:
        self.rate = INITIAL_RATE
        self.growth = MAX_GROWTH
        self.cautious_below = 0.0
        self.tokens = INITIAL_RATE * BURST_SECONDS  # negative when in debt
        self.state_tokens = self.tokens * STATE_SHARE
        self.refilled_at = now

        self.base_rtt = NEVER
        self.window_rtt = NEVER  # the shortest in the present window
        self.window_ends = now + BASE_WINDOW
        self.last_rtt = 0.0
        self.sampled_at = -NEVER
        self.jitter = INITIAL_JITTER
        self.ack_gap = 0.0  # the usual seconds between two looks at the path

        self.cut_at = -NEVER
        self.cut_rtt = NEVER  # the shortest round trip in the last interval, if that was congested
        self.futile_cuts = 0
        self.clear_delivery = 0.0  # bytes a second, in the last interval without a queue
        self.packets = 0
        self.lost_packets = 0
        self.begin_interval(now)

    def begin_interval(self, now: float) -> None:
        """Start a new interval over which the round trip and the delivery rate are measured."""
        self.began_at = now
        self.shortest_rtt = NEVER
        self.samples = 0
        self.sent_bytes = self.delivered_bytes = 0
        self.near_limit = False  # whether the sender came near the limit

    def refill(self, now: float) -> None:
        """Add the tokens (bytes) that the rate has earned since the last refill."""
        elapsed = now - self.refilled_at
        if elapsed <= 0.0:
            return
        self.refilled_at = now
        earned = self.rate * elapsed
        depth = max(MIN_BURST, self.rate * max(BURST_SECONDS, min(elapsed, MAX_BURST_SECONDS)))
        self.tokens = min(self.tokens + earned, depth)
        self.state_tokens = min(self.state_tokens + earned * STATE_SHARE, depth * STATE_SHARE)

    def spend(self, size: int, state_size: int) -> None:
        """Take a packet's bytes from the bucket. The debt is capped at one second's worth.

        A state may exceed its allowance by one record. That excess is owed too, or else large
        records would use a slow line's whole rate and no channel data would ever be sent.
        """
        self.sent_bytes += size
        self.tokens = max(self.tokens - size, -self.rate)
        self.state_tokens = max(self.state_tokens - state_size, -FULL_PACKET)
        if self.tokens < self.rate * BURST_SECONDS * 0.5:
            self.near_limit = True

    def is_underused(self) -> bool:
        """Return whether the rate is uncut and far from used, and the last ack met no queue."""
        return not self.sees_queue() and self.rate >= INITIAL_RATE and not self.near_limit

    def sees_queue(self) -> bool:
        """Return whether the last round trip was longer than jitter and polling explain."""
        return self.last_rtt > self.queued_rtt()

    def queued_rtt(self) -> float:
        """Return the round trip, in seconds, above which the path is taken to have a queue.

        A datagram waits in a socket until its reader's next update. That delay is not a queue, and
        it lasts no longer than the usual gap between acks.
        """
        return self.base_rtt + QUEUE_DELAY + max(JITTER_MARGIN * self.jitter, self.ack_gap)

    def drained_load(self) -> int:
        """Return how many bytes are in flight at this rate when the path's queue is short."""
        return int(self.rate * (self.base_rtt + DRAINED_QUEUE) + MIN_BURST)

    def on_delivered(self, size: int) -> None:
        """Count `size` acknowledged bytes toward this interval's delivery rate."""
        self.delivered_bytes += size

    def on_tallied(self, lost: bool) -> None:
        """Count one packet, lost or not, toward the check for heavy loss."""
        self.packets += 1
        self.lost_packets += lost

    def on_round_trip(self, now: float, rtt: float, sent_at: float) -> None:
        """Take a round-trip sample, and adjust the rate if that completes an interval."""
        if now >= self.window_ends:
            self.base_rtt = self.base_rtt if self.window_rtt == NEVER else self.window_rtt
            self.window_rtt, self.window_ends = NEVER, now + BASE_WINDOW
        self.base_rtt = min(self.base_rtt, rtt)
        self.window_rtt = min(self.window_rtt, rtt)
        self.shortest_rtt = min(self.shortest_rtt, rtt)
        if now == self.sampled_at:  # acks read together are one look at the path
            return
        # Jitter takes the round trip down as often as up, while a filling queue only takes it up.
        fall = min(max(self.last_rtt - rtt, 0.0), self.jitter * 4.0 + QUEUE_DELAY)
        self.jitter += (2.0 * fall - self.jitter) * JITTER_GAIN
        gap = min(now - self.sampled_at, 2.0 * self.ack_gap + MIN_INTERVAL)  # ignore an outage
        self.ack_gap += (gap - self.ack_gap) * GAP_GAIN
        self.last_rtt = rtt
        self.sampled_at = now
        self.samples += 1
        # The latest round trip would not do: in a filling queue it grows as fast as time passes.
        length = max(MIN_INTERVAL, self.shortest_rtt)
        if sent_at <= self.cut_at:  # the last cut has not had its effect yet
            self.packets = self.lost_packets = 0
            self.begin_interval(now)
        elif self.samples >= MIN_SAMPLES and now - self.began_at >= length:
            self.adjust_rate(now)
            self.begin_interval(now)

    def adjust_rate(self, now: float) -> None:
        """Cut the rate if the finished interval showed a queue or heavy loss, or else raise it."""
        delivery_rate = self.delivered_bytes / (now - self.began_at)
        queued_rtt = self.queued_rtt()
        # On a slow line even one packet takes a while. But a cut must not excuse the delay that
        # it failed to remove, or the rate would stay as low as that excuse needs.
        if self.is_draining():
            queued_rtt += FULL_PACKET / self.rate
        if self.shortest_rtt > queued_rtt:
            self.on_queue(now, delivery_rate)
            return
        self.cut_rtt = NEVER
        self.futile_cuts = 0
        self.clear_delivery = delivery_rate
        if self.is_overloaded():
            self.cut(now, delivery_rate * OVERLOAD_CUT)
        elif self.last_rtt <= queued_rtt:  # or else a queue may just have begun
            self.grow(delivery_rate)

    def grow(self, delivery_rate: float) -> None:
        """Raise the rate. It passes the initial rate only while the sender is really using it."""
        ceiling = max(INITIAL_RATE, delivery_rate * MAX_LEAD if self.near_limit else 0.0)
        if self.rate < ceiling:
            self.rate = min(self.rate * (1.0 + self.growth), ceiling, MAX_RATE)
        if self.rate >= min(self.cautious_below, ceiling):
            self.growth = min(self.growth * ACCELERATION, MAX_GROWTH)

    def regrow(self) -> None:
        """Resume fast growth, because recent losses were caused by packet size and not by load."""
        self.growth = MAX_GROWTH
        self.packets = self.lost_packets = 0

    def is_overloaded(self) -> bool:
        """Return whether most of a large enough sample of packets was lost, and start a new one."""
        if self.packets < OVERLOAD_PACKETS:
            return False
        overloaded = self.lost_packets > self.packets * OVERLOAD_LOSS
        self.packets = self.lost_packets = 0
        return overloaded

    def is_draining(self) -> bool:
        """Return whether the last interval found no queue, or its queue has since shrunk."""
        return self.shortest_rtt < self.cut_rtt - DRAINING

    def on_queue(self, now: float, delivery_rate: float) -> None:
        """Cut the rate, unless cuts have not helped: then the route itself has become longer.

        A sender that uses less than the least rate did not cause the delay, and keeps its rate.
        """
        self.futile_cuts = 0 if self.is_draining() else self.futile_cuts + 1
        self.cut_rtt = self.shortest_rtt
        if self.futile_cuts >= FUTILE_CUTS:
            self.base_rtt = self.window_rtt = self.shortest_rtt
            self.rate = max(self.rate, min(self.clear_delivery, INITIAL_RATE))
            self.growth = MAX_GROWTH * 0.5
        elif max(delivery_rate, self.sent_bytes / (now - self.began_at)) >= MIN_RATE:
            self.cut(now, delivery_rate * DRAIN)

    def cut(self, now: float, rate: float) -> None:
        """Lower the rate to at most `rate` bytes a second, and make it grow back slowly."""
        self.rate = max(MIN_RATE, min(self.rate, rate))
        self.growth = MIN_GROWTH
        self.cautious_below = self.rate * CAUTIOUS_RANGE
        self.tokens = max(-self.rate, min(self.tokens, MIN_BURST))
        self.cut_at = now
