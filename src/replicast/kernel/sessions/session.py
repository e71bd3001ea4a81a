"""What a session does for every message and in every tick. `Session` adds the rest.

A frame is sent as one or more ordered messages, so that a large one can report its progress:

    piece   LAST, the rest of the frame  |  MORE, the frame's size:32, a part of it
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from replicast.kernel.bits import Malformed
from replicast.kernel.inputs.applier import InputApplierCore
from replicast.kernel.sessions.sender import SenderCore, TickOutput

ORDERED = 0  # as in `link.frames`
UNORDERED = 1
SEQUENCED = 2
STATE = 3
ENTRY_COST = 64  # as in `replication.receiver`
LAST, MORE = b"\0", b"\1"
PIECE_BYTES = 16 << 10
MOST_SIZE = 0xFFFFFFFF
DEFERRED = -1  # marks deferred work in the inbox, in place of a channel
HEARTBEAT_INTERVAL = 0.2  # seconds after which the tick is sent even if nothing has changed


class SessionCore:
    """The compiled base class of `Session`, which moves data between a link and a sender.

    `channels` and `link` are objects of the link layer, or a mesh's stand-ins for them. Each
    `max_state` bytes that are received cost as much as one more message.
    """

    def __init__(self, channels: Any, sender: SenderCore, max_frame: int, max_state: int) -> None:
        self.channels = channels
        self.sender = sender
        self.link: Any = None
        self.inputs: InputApplierCore | None = None  # on a host, while the player is there
        self.inbox: deque[tuple[int, bytes]] = deque()
        self.inbox_bytes = 0
        self.progress = 0.0  # of the frame that is arriving
        self.budget: float | None = None  # bytes a second
        self.trailing_beats = 0  # empty ticks sent after a change, to show that it was the last
        self.tap: Any = None
        self._deferred: Any = None
        self._max_frame = max_frame
        self._max_state = max_state
        self._pieces = bytearray()
        self._frame_ends: deque[int] = deque()  # the serial of each undelivered frame's last piece
        self._large: dict[int, Any] = {}
        self._heartbeats_left = 0
        self._heartbeat_at = self._repeats_due = -math.inf
        self._heartbeat_tick = math.inf  # for a server that is stepped faster than the clock
        self._repeats = 0

    # Receiving

    def collect(self) -> None:
        """Read from the link which packets were acknowledged or lost, and what has arrived."""
        self.collect_with(None, 0)

    def collect_with(self, inputs: InputApplierCore | None, tick: int) -> None:
        """Collect, and hand `inputs` the player's new inputs that nothing else came before."""
        link, sender = self.link, self.sender
        if link is None:
            return
        outcomes = link.outcomes
        if outcomes:
            SenderCore.apply_outcomes(sender, outcomes)
            del outcomes[:]
        ends = self._frame_ends if sender.frames > sender.delivered else None
        while ends and ends[0] <= self.channels.delivered:
            ends.popleft()
            SenderCore.frame_arrived(sender)
        done = self.channels.unordered_done
        if done:
            for serial in self._large.keys() & done:
                sender.large.in_flight.discard(self._large.pop(serial))
            del done[:]
        arrived = link.inbox
        if arrived:
            entries = arrived[:]
            del arrived[:]
            self._take(entries, None if self.inbox else inputs, tick)

    def _take(
        self, entries: list[tuple[int, bytes]], inputs: InputApplierCore | None, tick: int
    ) -> None:
        for entry in entries:
            kind, data = entry
            if inputs is not None and kind == SEQUENCED and inputs.is_new(data, tick):
                if self.tap is not None:
                    self.tap(False, "aside", data)
                if not inputs.take_new(tick):
                    inputs = None
            else:
                inputs = None
                self.inbox.append(entry)
                self.inbox_bytes += len(data) + ENTRY_COST

    def deliver(
        self,
        receiver: Any,
        listener: Any,
        allowed: float,
        is_late: Callable[[], bool] | None = None,
    ) -> int:
        """Apply what has arrived, until it has cost `allowed` or it `is_late`. Return the cost.

        `receiver` is a `StateReader`, and `listener` a `Listener`. The events of each frame, and of
        the state that followed it, are dispatched before the next frame is applied.
        """
        cost = 0
        while self.inbox and cost < allowed:
            kind = self.inbox[0][0]
            if kind in (ORDERED, DEFERRED):
                listener.flush()
            if not self.inbox:  # a handler has emptied it
                break
            if cost and is_late is not None and is_late():
                break
            kind, data = self.inbox.popleft()
            self.inbox_bytes -= len(data) + ENTRY_COST
            cost += 1 + len(data) // self._max_state
            if self.tap is not None and kind not in (ORDERED, DEFERRED):
                self.tap(False, "state" if kind == STATE else "aside", data)
            if kind == STATE:
                receiver.read_state(data)
                continue
            if kind == DEFERRED and self._deferred is not None:
                work, self._deferred = self._deferred, None
                cost += work.proceed()
            elif kind != ORDERED:
                receiver.queue_aside(data)
            else:
                frame = self._join(data)
                if frame is not None:
                    if self.tap is not None:
                        self.tap(False, "frame", frame)
                    cost += listener.frame(frame)
            for note in receiver.asides():
                listener.note(note)
        listener.flush()
        return cost

    def _join(self, piece: bytes) -> bytes | None:
        if piece[:1] == LAST:
            frame = bytes(self._pieces) + piece[1:] if self._pieces else piece[1:]
            del self._pieces[:]
            self.progress = 0.0
            return frame
        self._pieces += piece[5:]
        size = int.from_bytes(piece[1:5], "little")
        if not len(self._pieces) < size <= self._max_frame:
            raise Malformed(f"a frame is larger than it says, or than {self._max_frame:,} bytes")
        self.progress = len(self._pieces) / size
        return None

    # Sending

    def publish(self, now: float, tick: int, dt: float, correction: bytes | None = None) -> None:
        """Send one tick's frame, notes and state, as far as the link and the budget allow.

        `correction` is an unreliable aside to send with them.
        """
        link, sender = self.link, self.sender
        if link is None:
            return
        if self.budget is None:
            allowance = link.allowance(now)
        else:
            allowance = self._budget_allowance(link, now, self.budget, dt)
        if now >= self._repeats_due:
            self._repeats, self._repeats_due = repeats_for(link.loss), now + HEARTBEAT_INTERVAL
        if sender.backlog.active:
            sender.backlog.update(now, sender.delivered, self.channels.ordered_waiting)
        sender.prioritizer.resize(link.max_state)
        output, states = SenderCore.publish(sender, tick, allowance, self._repeats)
        if output is not None:
            SessionCore._queue(self, output)
        if correction is not None:
            self._queue_aside(SEQUENCED, correction)
        if states or (output is not None and output.frame):
            self._heartbeats_left = self.trailing_beats
        is_due = self._heartbeats_left or now >= self._heartbeat_at or tick >= self._heartbeat_tick
        if not states and allowance > 0 and is_due:
            states, self._heartbeats_left = sender.beat(), max(0, self._heartbeats_left - 1)
        if states:
            self._heartbeat_at = now + HEARTBEAT_INTERVAL
            self._heartbeat_tick = tick + HEARTBEAT_INTERVAL / dt + 1
        if self.tap is not None:
            for state in states:
                self.tap(True, "state", state)
        if self.budget is None:
            link.send(now, states)
        else:
            self._send_within_budget(link, now, states, allowance)

    def _queue(self, output: TickOutput) -> None:
        if self.sender.parked_bytes:
            self.channels.reserve(self.sender.parked_bytes)
        if output.earlier_frame:
            self._queue_frame(output.earlier_frame)
        self._queue_frame(output.frame)
        for delivery, data in output.asides:
            self._queue_aside(UNORDERED if delivery == "unordered" else SEQUENCED, data)
        for slot, data in output.large:
            self._large[self._queue_aside(UNORDERED, data)] = slot

    def _queue_frame(self, frame: bytes) -> None:
        if self.tap is not None:
            self.tap(True, "frame", frame)
        start = 0
        while len(frame) - start > PIECE_BYTES:
            size = int.to_bytes(min(len(frame), MOST_SIZE), 4, "little")
            self.channels.send(ORDERED, MORE + size + frame[start : start + PIECE_BYTES])
            start += PIECE_BYTES
        if frame:
            self._frame_ends.append(self.channels.send(ORDERED, LAST + frame[start:]))

    def _queue_aside(self, channel: int, data: bytes) -> Any:
        """Hand an aside to a channel, and return its serial there."""
        if self.tap is not None:
            self.tap(True, "aside", data)
        return self.channels.send(channel, data)

    # For the subclass

    def _budget_allowance(self, link: Any, now: float, budget: float, dt: float) -> int:
        raise NotImplementedError

    def _send_within_budget(
        self, link: Any, now: float, states: list[bytes], allowance: int
    ) -> None:
        raise NotImplementedError


def repeats_for(loss: float) -> int:
    """Return how often to repeat a record unasked, at this rate of packet loss.

    The aim is that about one change in a hundred needs a resend. Below the first threshold, it is
    cheaper to wait until the few losses are detected.
    """
    return 0 if loss < 0.07 else 1 if loss < 0.15 else 2 if loss < 0.24 else 3
