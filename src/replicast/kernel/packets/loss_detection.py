"""Loss detection: decides whether each sent packet arrived, and estimates round trip and loss.

A packet is lost when it is *overtaken* (one sent well after it has been acknowledged) or *overdue*
(its ack should have come by now). Both margins follow the measured jitter. The decision is final
for the packet's contents, which are sent again or superseded, because speed matters more to a game
than never being wrong. A late ack still corrects the estimates.
"""

from array import array
from collections.abc import Callable
from typing import Any

from replicast.kernel.packets.acks import Ack
from replicast.kernel.packets.mtu import PathMtu
from replicast.kernel.packets.pacing import Pacer
from replicast.kernel.packets.window import Window

WINDOW = 1024  # packets remembered; one that is still in flight when its slot is needed is lost
MAX_IN_FLIGHT = 896  # the budget stops short of that

IN_FLIGHT = 0
ARRIVED = 1
OVERTAKEN = 2
OVERDUE = 3

# A slot's fields in `marks`.
STATUS = 0
REPORTS = 1  # whether it has an ack
SIZE = 2  # 0 for a packet that asks for no ack
LENGTH = 3  # of the whole datagram
FRAMED = 4  # whether it has channel data
MARKS = 5
# In `counts`.
LOAD = 0  # the bytes in flight once it had been sent
DELIVERED = 1  # `delivered` when it was sent
STATE = 2
COUNTS = 3
# In `times`.
SENT_AT = 0
GRACE = 1  # seconds for which the peer may hold the ack
TIMES = 2

NO_STATE = -1
LOSS_CREDIT = 2  # times the bytes delivered may count as carried, since random loss is not load

RTT_GAIN = 0.125
DEVIATION_GAIN = 0.125
INITIAL_DEVIATION = 0.02
OVERDUE_DEVIATIONS = 3.5
OVERTAKE_DEVIATIONS = 3.0
ACK_GRACE = 0.04  # seconds: time for the next tick's ack to stand in for a lost one
MAX_ACK_LAG = 0.25
REORDER_STEP = 0.01  # each packet wrongly thought overtaken widens the margin by this
MAX_REORDER = 0.08
REORDER_DECAY = 0.998
LOSS_DECAY = 0.995  # the estimate spans about 200 packets
LOSS_PRIOR = 2.0  # packets taken to have arrived, so that one early loss does not read as 100%

CLEAR_LOSS = 0.002  # what one loss decays to in about 200 packets
CLEAR_SAMPLES = 16  # round trips measured before a path can count as clear

MIN_STALL = 0.5  # seconds without an ack before a peer counts as silent
STALL_DEADLINES = 3.0

NEVER = 1e300


class SentPackets:
    """Tracks the packets that we have sent, in a ring indexed by packet number."""

    def __init__(
        self, pacer: Pacer, mtu: PathMtu, rtt: float, settle: Callable[[Any, bool], None]
    ) -> None:
        self.pacer = pacer
        self.mtu = mtu
        self.window = Window()
        self.settle = settle  # called with each packet's contents, and whether it arrived
        self.outcomes: list[int] = []  # `n` if state `n` arrived, and `~n` if it was lost
        self.settled = False  # whether `settle` has been called since this was last cleared

        self.next_number = 0
        self.next_state = 0
        self.newest_acked = -1
        self.newest_reporter = -1  # the newest acknowledged packet that itself held an ack
        self.overtake_cursor = 0  # no packet below this is in flight
        self.overdue_cursor = 0  # no packet below this that awaits an ack is in flight
        self.window_cursor = 0  # no packet below this counts against the window
        self.stall_end = 0  # the first packet sent since the peer was last silent
        self.delivered = 0  # bytes that have been acknowledged
        self.unanswered_since = NEVER
        self.answered_at = -NEVER  # when `newest_acked` last rose

        self.rtt = rtt
        self.deviation = INITIAL_DEVIATION
        self.rtt_samples = 0
        self.ack_lag = 0.0  # how much longer than a round trip the first packet of an ack waits
        self.reorder = 0.0
        self.weight = LOSS_PRIOR
        self.lost_weight = 0.0

        # The ring. A packet's fields are side by side, as each array costs a cache miss to reach.
        self.marks = array("H", [ARRIVED] + [0] * (MARKS - 1)) * WINDOW
        self.counts = array("q", [0]) * (COUNTS * WINDOW)
        self.times = array("d", [0.0]) * (TIMES * WINDOW)
        self.contents: dict[int, object] = {}  # by slot, for packets in flight that have any

    def loss(self) -> float:
        """Return the estimated fraction of recent packets that were lost, from 0 to 1."""
        return max(0.0, self.lost_weight / self.weight)

    def deadline(self) -> float:
        """Return how many seconds after sending a packet its ack is overdue."""
        return self.rtt + OVERDUE_DEVIATIONS * self.deviation + self.ack_lag + ACK_GRACE

    def free_slots(self) -> int:
        """Return how many more packets may be sent before too many are in flight."""
        return MAX_IN_FLIGHT - (self.next_number - self.overdue_cursor)

    def is_unanswered(self, now: float) -> bool:
        """Return whether the first data packet sent since the last ack is overdue."""
        return now - self.unanswered_since > self.deadline()

    def is_stalled(self, now: float) -> bool:
        """Return whether acks have been missing for so long that the peer counts as silent."""
        return now - self.unanswered_since > max(MIN_STALL, STALL_DEADLINES * self.deadline())

    def record_sent(
        self,
        now: float,
        length: int,
        size: int,
        reports: bool,
        has_frames: bool,
        has_state: bool,
        contents: object,
    ) -> None:
        """Record the next packet, a datagram of `length` bytes.

        `size` is what it counts as against the send rate, with overhead. It is 0 for a bare ack.
        """
        slot = self.next_number & (WINDOW - 1)
        if self.marks[slot * MARKS + STATUS] == IN_FLIGHT:
            self.resolve(slot, OVERDUE)
        self.leave_window(self.next_number - WINDOW)
        self.window.add(size, has_frames)
        self.counts[slot * COUNTS + LOAD] = self.window.in_flight
        self.counts[slot * COUNTS + DELIVERED] = self.delivered
        self.marks[slot * MARKS + LENGTH] = length
        self.marks[slot * MARKS + FRAMED] = has_frames
        self.marks[slot * MARKS + STATUS] = IN_FLIGHT
        self.marks[slot * MARKS + REPORTS] = reports
        self.marks[slot * MARKS + SIZE] = size
        self.times[slot * TIMES + SENT_AT] = now
        self.times[slot * TIMES + GRACE] = 0.0
        self.counts[slot * COUNTS + STATE] = self.next_state if has_state else NO_STATE
        if contents is not None:
            self.contents[slot] = contents
        self.next_state += has_state
        self.next_number += 1
        self.overtake_cursor = max(self.overtake_cursor, self.next_number - WINDOW)
        self.overdue_cursor = max(self.overdue_cursor, self.next_number - WINDOW)
        if size:
            self.unanswered_since = min(self.unanswered_since, now)

    def leave_window(self, newest: int) -> None:
        """Stop counting the packets up to `newest` against the window."""
        while self.window_cursor <= newest:
            slot = self.window_cursor & (WINDOW - 1)
            size = self.marks[slot * MARKS + SIZE]
            self.window.add(-size, self.marks[slot * MARKS + FRAMED] == 1)
            self.window_cursor += 1

    def allow_ack_delay(self, seconds: float) -> None:
        """Allow the ack of the packet just sent to come this many seconds later than usual."""
        slot = (self.next_number - 1) & (WINDOW - 1)
        self.times[slot * TIMES + GRACE] = seconds

    def is_clear(self) -> bool:
        """Return whether the path has been measured enough, and shows neither loss nor load."""
        known = self.rtt_samples >= CLEAR_SAMPLES and self.overtake_cursor > self.newest_acked
        return known and self.loss() < CLEAR_LOSS and self.pacer.is_underused()

    def on_ack(self, ack: Ack, now: float) -> None:
        """Process the peer's ack: resolve packets, and update the round trip, pacer and window."""
        first_sent_at = NEVER
        for index in range(ack.count - 1, -1, -1):
            number = ack.numbers[index]
            slot = number & (WINDOW - 1)
            if number >= self.next_number - WINDOW and self.marks[slot * MARKS + STATUS] != ARRIVED:
                if self.marks[slot * MARKS + SIZE] and not self.times[slot * TIMES + GRACE]:
                    first_sent_at = min(first_sent_at, self.times[slot * TIMES + SENT_AT])
                if self.marks[slot * MARKS + REPORTS]:
                    self.newest_reporter = max(self.newest_reporter, number)
                self.on_arrived(number)

        newest = ack.numbers[0]
        if newest <= self.newest_acked:
            return
        self.newest_acked = newest
        if self.is_stalled(now):
            self.stall_end = self.next_number
        self.unanswered_since, self.answered_at = NEVER, now
        self.leave_window(newest)
        self.mtu.on_ack(newest)
        if newest < self.next_number - WINDOW:
            return
        slot = newest & (WINDOW - 1)
        sent_at = self.times[slot * TIMES + SENT_AT]
        self.find_overtaken(sent_at)
        if ack.delay >= 0.0:
            rtt = max(0.0, now - sent_at - ack.delay)
            self.measure(rtt)
            self.pacer.on_round_trip(now, rtt, sent_at)
            if first_sent_at != NEVER:
                lag = min(now - first_sent_at - rtt, MAX_ACK_LAG)
                self.ack_lag += (lag - self.ack_lag) * max(RTT_GAIN, 1.0 / self.rtt_samples)
        self.resize_window(now, self.carried_with(newest), sent_at)

    def carried_with(self, number: int) -> int:
        """Return the bytes that the path carried in the round trip of a packet just acknowledged.

        Data that piled up while the peer was silent took longer than that, and does not count.
        """
        if number < self.stall_end:
            return 0
        slot = number & (WINDOW - 1)
        delivered = self.delivered - self.counts[slot * COUNTS + DELIVERED]
        return min(self.counts[slot * COUNTS + LOAD], LOSS_CREDIT * delivered)

    def resize_window(self, now: float, carried: int, sent_at: float) -> None:
        """Resize the window after the path took `carried` bytes in one round trip."""
        if not self.pacer.sees_queue():
            self.window.on_clear(now, carried)
            return
        self.window.on_queued(carried)
        if sent_at <= self.pacer.cut_at:
            self.window.drain(self.pacer.drained_load())

    def on_arrived(self, number: int) -> None:
        """Note that a packet arrived, and correct the estimates if it had been declared lost."""
        slot = number & (WINDOW - 1)
        self.delivered += self.marks[slot * MARKS + SIZE]
        self.pacer.on_delivered(self.marks[slot * MARKS + SIZE])
        if self.marks[slot * MARKS + STATUS] == IN_FLIGHT:
            self.resolve(slot, ARRIVED)
            return
        if number < self.overtake_cursor:  # it has been tallied as lost
            age = float(self.overtake_cursor - 1 - number)
            self.lost_weight -= LOSS_DECAY**age
        if self.marks[slot * MARKS + STATUS] == OVERTAKEN:
            self.reorder = min(self.reorder + REORDER_STEP, MAX_REORDER)
        self.marks[slot * MARKS + STATUS] = ARRIVED

    def measure(self, rtt: float) -> None:
        """Smooth the round trip as TCP does, but start with a plain mean to settle sooner."""
        self.rtt_samples += 1
        if self.rtt_samples > 1:
            self.deviation += (abs(rtt - self.rtt) - self.deviation) * DEVIATION_GAIN
        self.rtt += (rtt - self.rtt) * max(RTT_GAIN, 1.0 / self.rtt_samples)
        self.reorder *= REORDER_DECAY

    def find_overtaken(self, newest_sent_at: float) -> None:
        """Declare lost each packet that was sent well before the newest acknowledged one."""
        horizon = newest_sent_at - OVERTAKE_DEVIATIONS * self.deviation - self.reorder
        while self.overtake_cursor <= self.newest_acked:
            slot = self.overtake_cursor & (WINDOW - 1)
            if self.marks[slot * MARKS + STATUS] == IN_FLIGHT:
                if self.times[slot * TIMES + SENT_AT] >= horizon:
                    break
                self.resolve(slot, OVERTAKEN)
            self.tally(slot)
            self.overtake_cursor += 1

    def tally(self, slot: int) -> None:
        """Add one packet to the loss and MTU statistics.

        Packets are counted in the order of sending. Counting them as they are resolved would
        mislead, because losses are detected late and in batches.
        """
        status = self.marks[slot * MARKS + STATUS]
        self.weight = self.weight * LOSS_DECAY + 1.0
        self.lost_weight = self.lost_weight * LOSS_DECAY + (0.0 if status == ARRIVED else 1.0)
        if self.marks[slot * MARKS + SIZE] and status != OVERDUE:  # silence says nothing of load
            self.pacer.on_tallied(status == OVERTAKEN)
        if status == ARRIVED:
            before = self.mtu.size
            self.mtu.on_arrived(self.marks[slot * MARKS + LENGTH])
            if self.mtu.size < before:
                self.pacer.regrow()
        else:
            self.mtu.on_lost(self.marks[slot * MARKS + LENGTH])

    def find_overdue(self, now: float) -> None:
        """Declare lost each packet whose ack should have arrived by `now`."""
        horizon = now - self.deadline() - self.reorder
        # While acks for earlier packets keep coming, the later ones are behind those in a queue.
        queued = self.answered_at - self.rtt >= horizon and self.pacer.sees_queue()
        end = self.newest_acked if queued else self.next_number
        while self.overdue_cursor < end:
            slot = self.overdue_cursor & (WINDOW - 1)
            if self.marks[slot * MARKS + STATUS] == IN_FLIGHT and self.marks[slot * MARKS + SIZE]:
                sent_at = self.times[slot * TIMES + SENT_AT]
                if sent_at + self.times[slot * TIMES + GRACE] >= horizon:
                    break
                self.resolve(slot, OVERDUE)
            self.overdue_cursor += 1

    def abandon(self) -> None:
        """Declare every packet in flight lost, because no more acks will come."""
        self.find_overdue(NEVER)

    def release(self) -> None:
        """Free the ring, and keep only the estimates."""
        self.marks, self.counts, self.times = array("H"), array("q"), array("d")
        self.contents = {}

    def resolve(self, slot: int, status: int) -> None:
        """Set a packet's outcome, and report it for the state and the frames that it carried."""
        arrived = status == ARRIVED
        self.marks[slot * MARKS + STATUS] = status
        state = self.counts[slot * COUNTS + STATE]
        if state != NO_STATE:
            self.outcomes.append(state if arrived else ~state)
        contents = self.contents.pop(slot, None) if self.contents else None
        if contents is not None:
            self.settled = True
            self.settle(contents, arrived)
