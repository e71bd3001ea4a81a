"""A session joins one sender and one receiver to a link.

It outlives the link, so that a player can reconnect. A frame is sent as one or more ordered
messages, so that a large one can report its progress:

    piece   LAST, the rest of the frame  |  MORE, the frame's size:32, a part of it
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from replicast.kernel.bits import Malformed
from replicast.link import MAX_STATE, STATE, Channel, Channels, Link
from replicast.link.channels import SavedChannels
from replicast.nodes.shared.observers import Tap
from replicast.objects.player import Player
from replicast.replication.large_values import Slot
from replicast.replication.receiver import ENTRY_COST, Listener, Receiver
from replicast.replication.sender import Sender, TickOutput

LAST, MORE = b"\0", b"\1"
DEFERRED = -1  # marks deferred work in the inbox, in place of a channel
PIECE_BYTES = 16 << 10
PACKET_OVERHEAD = 40  # bytes of header, tag and tick, for planning
HEARTBEAT_INTERVAL = 0.2  # seconds after which the tick is sent even if nothing has changed
BUDGET_MARGIN = 0.97  # packets are charged after they are sent, so aim a little under
MAX_DEBT = 1.0  # seconds of budget that reliable data can take from later state
ACK_SHARE = 0.5  # the most of a budget that acks are charged while nothing else can be sent
CHANNELS = {"unordered": Channel.UNORDERED, "unreliable": Channel.SEQUENCED}


class StateReader(Protocol):
    """Takes a session's state packets and asides. It is a `Receiver`, or a buffer before one."""

    def read_state(self, data: bytes) -> None:
        """Take one state packet."""

    def queue_aside(self, data: bytes) -> None:
        """Keep an unordered or unreliable note until the frame that it follows has arrived."""

    def asides(self) -> Iterator[Any]:
        """Yield the kept notes whose frames have arrived."""


class DeferredWork(Protocol):
    """Finishes, in slices, something that a listener received and has only partly applied."""

    def proceed(self) -> int:
        """Apply another slice, and return its cost."""

    def remains(self) -> bytes:
        """Return a frame that would finish the work in another process, or empty bytes."""


class SavedSession(NamedTuple):
    """Holds a session's reliable data in both directions. It has no views or state packets."""

    channels: SavedChannels
    inbox: tuple[tuple[int, bytes], ...]
    pieces: bytes
    frames_received: int
    asides: tuple[tuple[int, bytes], ...]
    frames_delivered: int
    undelivered: tuple[tuple[int, int], ...]  # each frame's tick, and its last piece's serial


class Session:
    """Carries frames, notes and state packets between this node and one other, within a budget."""

    def __init__(self, channels: Channels, sender: Sender, max_frame: int) -> None:
        self.channels = channels
        self.sender = sender
        self.link: Link | None = None
        self.inbox: deque[tuple[int, bytes]] = deque()
        self.inbox_bytes = 0
        self.progress = 0.0  # of the frame that is arriving
        self.budget: float | None = None  # bytes a second
        self.trailing_beats = 0  # empty ticks sent after a change, to show that it was the last
        self.tap: Tap | None = None
        self._deferred: DeferredWork | None = None
        self._heartbeats_left = 0
        self._max_frame = max_frame
        self._pieces = bytearray()
        self._frame_ends: deque[int] = deque()  # the serial of each undelivered frame's last piece
        self._large: dict[int, Slot] = {}
        self._earlier_bytes = [0, 0]  # sent and received on former links
        self._credit = 0.0
        self._charged = 0
        self._ack_credit = 0.0
        self._blocked = False  # whether the last tick had no allowance, so only acks were sent
        self._lead = 0  # bytes by which state exceeded its half, since records are never split
        self._heartbeat_at = self._repeats_due = -math.inf
        self._heartbeat_tick = math.inf  # for a server that is stepped faster than the clock
        self._repeats = 0

    @property
    def bytes_sent(self) -> int:
        """How many bytes have been sent, on this link and all former ones."""
        return self._earlier_bytes[0] + (self.link.bytes_sent if self.link else 0)

    @property
    def bytes_received(self) -> int:
        """How many bytes have been received, on this link and all former ones."""
        return self._earlier_bytes[1] + (self.link.bytes_received if self.link else 0)

    def attach(self, link: Link) -> None:
        """Carry on over a new link."""
        self._earlier_bytes = [self.bytes_sent, self.bytes_received]
        self.link = link
        self.sender.restart()

    def set_budget(self, budget: float | None) -> None:
        """Limit sending to `budget` bytes a second, or remove the limit with None."""
        self.budget = budget
        self.sender.rationed = budget is not None
        self._credit, self._charged = 0.0, self.bytes_sent
        if self.link is not None:
            self.link.quota = math.inf

    def save(self, receiver: Receiver) -> SavedSession:
        """Save the session for another process to continue, with no message lost or repeated."""
        self.collect()
        inbox = [(int(kind), data) for kind, data in self.inbox if kind not in (STATE, DEFERRED)]
        if self._deferred is not None and (frame := self._deferred.remains()):
            inbox.insert(0, (int(Channel.ORDERED), LAST + frame))
        return SavedSession(
            self.channels.save(),
            tuple(inbox),
            bytes(self._pieces),
            receiver.frames,
            receiver.waiting,
            self.sender.delivered,
            tuple(zip(self.sender.undelivered, self._frame_ends, strict=True)),
        )

    def load(self, saved: SavedSession, receiver: Receiver) -> None:
        """Restore a saved session into this one, which must not have been used."""
        self.channels.load(saved.channels)
        self.inbox += saved.inbox
        self.inbox_bytes = sum(len(data) + ENTRY_COST for _, data in saved.inbox)
        self._pieces += saved.pieces
        receiver.frames = saved.frames_received
        for frame, note in saved.asides:
            receiver.wait_for(frame, note)
        self.sender.delivered = saved.frames_delivered
        self.sender.frames = saved.frames_delivered + len(saved.undelivered)
        for tick, end in saved.undelivered:
            self.sender.undelivered.append(tick)
            self._frame_ends.append(end)

    # Receiving

    def collect(self) -> None:
        """Read from the link which packets were acknowledged or lost, and what has arrived."""
        link, channels, sender = self.link, self.channels, self.sender
        if link is None:
            return
        if outcomes := link.outcomes:
            sender.apply_outcomes(outcomes)
            outcomes.clear()
        while self._frame_ends and self._frame_ends[0] <= channels.delivered:
            self._frame_ends.popleft()
            sender.frame_arrived()
        if channels.unordered_done:
            for serial in self._large.keys() & channels.unordered_done:
                sender.large.in_flight.discard(self._large.pop(serial))
            channels.unordered_done.clear()
        if link.inbox:
            for entry in link.inbox:
                self.inbox.append(entry)
                self.inbox_bytes += len(entry[1]) + ENTRY_COST
            link.inbox.clear()

    def deliver(
        self,
        receiver: StateReader,
        listener: Listener,
        allowed: float,
        is_late: Callable[[], bool] | None = None,
    ) -> int:
        """Apply what has arrived, until it has cost `allowed` or it `is_late`. Return the cost.

        The events of each frame, and of the state that followed it, are dispatched before the next
        frame is applied.
        """
        cost = 0
        while self.inbox and cost < allowed:
            if self.inbox[0][0] in (Channel.ORDERED, DEFERRED):
                listener.flush()
            if not self.inbox or (cost and is_late and is_late()):  # a handler may empty it
                break
            kind, data = self.inbox.popleft()
            self.inbox_bytes -= len(data) + ENTRY_COST
            cost += 1 + len(data) // MAX_STATE
            if self.tap is not None and kind not in (Channel.ORDERED, DEFERRED):
                self.tap(False, "state" if kind == STATE else "aside", data)
            if kind == STATE:
                receiver.read_state(data)
                continue
            if kind == DEFERRED and self._deferred is not None:
                work, self._deferred = self._deferred, None
                cost += work.proceed()
            elif kind != Channel.ORDERED:
                receiver.queue_aside(data)
            elif (frame := self._join(data)) is not None:
                if self.tap is not None:
                    self.tap(False, "frame", frame)
                cost += listener.frame(frame)
            for note in receiver.asides():
                listener.note(note)
        listener.flush()
        return cost

    def defer(self, work: DeferredWork) -> None:
        """Have `deliver` continue this work, when it has time, before it applies anything else."""
        self._deferred = work
        self.inbox.appendleft((DEFERRED, b""))
        self.inbox_bytes += ENTRY_COST

    def _join(self, piece: bytes) -> bytes | None:
        if piece[:1] == LAST:
            frame = bytes(self._pieces) + piece[1:] if self._pieces else piece[1:]
            self._pieces.clear()
            self.progress = 0.0
            return frame
        self._pieces += piece[5:]
        size = int.from_bytes(piece[1:5], "little")
        if not len(self._pieces) < size <= self._max_frame:
            raise Malformed(f"a frame is larger than it says, or than {self._max_frame:,} bytes")
        self.progress = len(self._pieces) / size
        return None

    # Sending

    def publish(self, now: float, tick: int, dt: float) -> None:
        """Send one tick's frame, notes and state, as far as the link and the budget allow."""
        link = self.link
        if link is None:
            return
        allowance = (
            link.allowance(now)
            if self.budget is None
            else self._budget_allowance(link, now, self.budget, dt)
        )
        if now >= self._repeats_due:
            self._repeats, self._repeats_due = repeats_for(link.loss), now + HEARTBEAT_INTERVAL
        if self.sender.backlog.active:
            self.sender.backlog.update(now, self.sender.delivered, self.channels.ordered_waiting)
        self.sender.prioritizer.resize(link.max_state)
        output, states = self.sender.publish(tick, allowance, self._repeats)
        if output is not None:
            self._queue(output)
        if states or (output is not None and output.frame):
            self._heartbeats_left = self.trailing_beats
        if (
            not states
            and allowance > 0
            and (self._heartbeats_left or now >= self._heartbeat_at or tick >= self._heartbeat_tick)
        ):
            states, self._heartbeats_left = self.sender.beat(), max(0, self._heartbeats_left - 1)
        if states:
            self._heartbeat_at, self._heartbeat_tick = (
                now + HEARTBEAT_INTERVAL,
                tick + HEARTBEAT_INTERVAL / dt + 1,
            )
        if self.tap is not None:
            for state in states:
                self.tap(True, "state", state)
        if self.budget is None:
            link.send(now, states)
        else:
            self._send_within_budget(link, now, states, allowance)

    def _send_within_budget(
        self, link: Link, now: float, states: list[bytes], allowance: int
    ) -> None:
        size, before = sum(map(len, states)), link.bytes_sent
        link.quota -= min(allowance, size)
        link.send(now, states)
        lead = self._lead + size - (link.bytes_sent - before - size)
        self._lead = min(max(lead, 0), MAX_STATE) if self.channels.busy else 0

    def send_queued_notes(self, tick: int) -> None:
        """Hand the sender's queued notes to the channels, without waiting for a tick."""
        while self.sender.queued_notes:
            if output := self.sender.build_output(max(tick, 1), b""):
                self._queue(output)

    def publish_last(self, tick: int, player: Player | None = None) -> None:
        """Queue all the reliable data that is written, whatever the budget, as the session ends."""
        for output in self.sender.publish_last(tick, player):
            self._queue(output)
        self.send_queued_notes(tick)

    def _budget_allowance(self, link: Link, now: float, budget: float, dt: float) -> int:
        """Charge the budget for what was sent, and return the bytes that this tick may use."""
        spent, self._charged = self.bytes_sent - self._charged, self.bytes_sent
        income = budget * dt * BUDGET_MARGIN
        # The peer decides how many acks we send. They must not use up a small budget for ever.
        self._ack_credit = min(self._ack_credit + income * ACK_SHARE, budget * ACK_SHARE)
        if self._blocked:
            spent = min(spent, int(self._ack_credit))
            self._ack_credit -= spent
        ceiling = max(2 * income, 4 * PACKET_OVERHEAD)  # what one tick leaves, the next may use
        self._credit = min(max(self._credit - spent, -budget * MAX_DEBT) + income, ceiling)
        overhead = PACKET_OVERHEAD * (1 + self._credit // link.max_state)
        allowance = max(0, int(self._credit - overhead))
        link.quota, self._blocked = link.bytes_sent + allowance, allowance == 0
        if self.channels.busy:  # reliable data takes at most half from state
            allowance -= min(self.channels.waiting, (allowance + 1) // 2 + self._lead, allowance)
        return min(link.allowance(now), allowance)

    def _queue(self, output: TickOutput) -> None:
        if output.earlier_frame:
            self._queue(TickOutput(frame=output.earlier_frame))
        send, frame = self.channels.send, output.frame
        if self.tap is not None:
            self.tap(True, "frame", frame)
            for _, data in (*output.asides, *output.large):
                self.tap(True, "aside", data)
        self.channels.reserve(self.sender.parked_bytes)
        if frame:
            last = (len(frame) - 1) // PIECE_BYTES * PIECE_BYTES
            header = MORE + min(len(frame), 2**32 - 1).to_bytes(4, "little")
            for start in range(0, last, PIECE_BYTES):
                send(Channel.ORDERED, header + frame[start : start + PIECE_BYTES])
            self._frame_ends.append(send(Channel.ORDERED, LAST + frame[last:]))
        for delivery, data in output.asides:
            send(CHANNELS[delivery], data)
        for slot, data in output.large:
            self._large[send(Channel.UNORDERED, data)] = slot


def repeats_for(loss: float) -> int:
    """Return how often to repeat a record unasked, at this rate of packet loss.

    The aim is that about one change in a hundred needs a resend. Below the first threshold, it is
    cheaper to wait until the few losses are detected.
    """
    return 0 if loss < 0.07 else 1 if loss < 0.15 else 2 if loss < 0.24 else 3
