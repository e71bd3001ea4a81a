"""One sender and one receiver, joined to a link. It outlives the link, so that a player can return.

A frame goes as one or more ordered messages, so that a large one can report its progress:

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
from replicast.replication.large_values import Slot
from replicast.replication.receiver import ENTRY_COST, Listener, Receiver
from replicast.replication.sender import Sender, TickOutput

LAST, MORE = b"\0", b"\1"
CHORE = -1  # in the inbox, in place of a channel
PIECE_BYTES = 16 << 10
PACKET_OVERHEAD = 40  # bytes of header, tag and tick, for planning
BEAT_INTERVAL = 0.2  # seconds after which the tick is sent even if nothing has changed
BUDGET_MARGIN = 0.97  # packets are charged after they are sent, so aim a little under
MAX_DEBT = 1.0  # seconds of budget that reliable data can take from later state
ACK_SHARE = 0.5  # of a budget is the most that acks are charged while they hold back all else
CHANNELS = {"unordered": Channel.UNORDERED, "unreliable": Channel.SEQUENCED}


class StateReader(Protocol):
    """A `Receiver`, or what stands in front of one."""

    def read_state(self, data: bytes) -> None: ...

    def queue_aside(self, data: bytes) -> None: ...

    def asides(self) -> Iterator[Any]: ...


class DeferredWork(Protocol):
    """What a listener has left unfinished of something that arrived."""

    def proceed(self) -> int:
        """Do some more, and return the cost."""

    def remains(self) -> bytes:
        """A frame that would finish it in another process, if any is needed."""


class SavedSession(NamedTuple):
    """The reliable part of one, in both directions. Views and state are not in it."""

    channels: SavedChannels
    inbox: tuple[tuple[int, bytes], ...]
    pieces: bytes
    frames_received: int
    asides: tuple[tuple[int, bytes], ...]
    frames_delivered: int
    undelivered: tuple[tuple[int, int], ...]  # each frame's tick, and its last piece's serial


class Session:
    def __init__(self, channels: Channels, sender: Sender, max_frame: int) -> None:
        self.channels = channels
        self.sender = sender
        self.link: Link | None = None
        self.inbox: deque[tuple[int, bytes]] = deque()
        self.inbox_bytes = 0
        self.progress = 0.0  # of the frame that is arriving
        self.budget: float | None = None  # bytes a second
        self.trailing_beats = 0  # ticks that are sent after the last change, to show that it was
        self.tap: Tap | None = None
        self._chore: DeferredWork | None = None
        self._trail = 0
        self._max_frame = max_frame
        self._pieces = bytearray()
        self._frame_ends: deque[int] = deque()  # the serial of each undelivered frame's last piece
        self._large: dict[int, Slot] = {}
        self._earlier_bytes = [0, 0]  # sent and received on former links
        self._credit = 0.0
        self._charged = 0
        self._ack_credit = 0.0
        self._blocked = False  # whether the last tick had no room, so that only acks have gone
        self._lead = 0  # bytes by which state, whose records are never cut, has passed its half
        self._beat_at = self._judge_at = -math.inf
        self._beat_tick = math.inf  # for a server that is stepped faster than the clock
        self._repeats = 0

    @property
    def bytes_sent(self) -> int:
        return self._earlier_bytes[0] + (self.link.bytes_sent if self.link else 0)

    @property
    def bytes_received(self) -> int:
        return self._earlier_bytes[1] + (self.link.bytes_received if self.link else 0)

    def attach(self, link: Link) -> None:
        self._earlier_bytes = [self.bytes_sent, self.bytes_received]
        self.link = link
        self.sender.restart()

    def set_budget(self, budget: float | None) -> None:
        self.budget = budget
        self.sender.rationed = budget is not None
        self._credit, self._charged = 0.0, self.bytes_sent
        if self.link is not None:
            self.link.quota = math.inf

    def save(self, receiver: Receiver) -> SavedSession:
        """For another process to go on with, so that no message is lost or repeated."""
        self.collect()
        inbox = [(int(kind), data) for kind, data in self.inbox if kind not in (STATE, CHORE)]
        if self._chore is not None and (frame := self._chore.remains()):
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
        """Into a session that has not been used."""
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
        """Take the link's news: what became of our packets, and what has arrived."""
        link, channels, sender = self.link, self.channels, self.sender
        if link is None:
            return
        if fates := link.fates:
            sender.land(fates)
            fates.clear()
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
        """Apply what has arrived, until it has cost `allowed` or it `is_late`. Returns the cost.

        Each frame is announced, with the state that followed it, before the next is applied.
        """
        cost = 0
        while self.inbox and cost < allowed:
            if self.inbox[0][0] in (Channel.ORDERED, CHORE):
                listener.flush()
            if not self.inbox or (cost and is_late and is_late()):  # a handler may have seen to it
                break
            kind, data = self.inbox.popleft()
            self.inbox_bytes -= len(data) + ENTRY_COST
            cost += 1 + len(data) // MAX_STATE
            if self.tap is not None and kind not in (Channel.ORDERED, CHORE):
                self.tap(False, "state" if kind == STATE else "aside", data)
            if kind == STATE:
                receiver.read_state(data)
                continue
            if kind == CHORE and self._chore is not None:
                chore, self._chore = self._chore, None
                cost += chore.proceed()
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

    def put_off(self, chore: DeferredWork) -> None:
        """Have `deliver` come back to it, when there is time, before anything else."""
        self._chore = chore
        self.inbox.appendleft((CHORE, b""))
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
        link = self.link
        if link is None:
            return
        room = (
            link.allowance(now) if self.budget is None else self._room(link, now, self.budget, dt)
        )
        if now >= self._judge_at:
            self._repeats, self._judge_at = repeats_for(link.loss), now + BEAT_INTERVAL
        if self.sender.backlog.active:
            self.sender.backlog.update(now, self.sender.delivered, self.channels.ordered_waiting)
        self.sender.prioritizer.resize(link.max_state)
        parcel, states = self.sender.publish(tick, room, self._repeats)
        if parcel is not None:
            self._queue(parcel)
        if states or (parcel is not None and parcel.frame):
            self._trail = self.trailing_beats
        if (
            not states
            and room > 0
            and (self._trail or now >= self._beat_at or tick >= self._beat_tick)
        ):
            states, self._trail = self.sender.beat(), max(0, self._trail - 1)
        if states:
            self._beat_at, self._beat_tick = now + BEAT_INTERVAL, tick + BEAT_INTERVAL / dt + 1
        if self.tap is not None:
            for state in states:
                self.tap(True, "state", state)
        if self.budget is None:
            link.send(now, states)
        else:
            self._send_rationed(link, now, states, room)

    def _send_rationed(self, link: Link, now: float, states: list[bytes], room: int) -> None:
        size, before = sum(map(len, states)), link.bytes_sent
        link.quota -= min(room, size)
        link.send(now, states)
        lead = self._lead + size - (link.bytes_sent - before - size)
        self._lead = min(max(lead, 0), MAX_STATE) if self.channels.busy else 0

    def send_queued_notes(self, tick: int) -> None:
        """Queue what has been posted, without waiting for a tick."""
        while self.sender.queued_notes:
            if parcel := self.sender.parcel(max(tick, 1), b""):
                self._queue(parcel)

    def publish_last(self, tick: int, player: object = None) -> None:
        """Queue all that is reliable and written, whatever the budget, as the session is ending."""
        for parcel in self.sender.publish_last(tick, player):
            self._queue(parcel)
        self.send_queued_notes(tick)

    def _room(self, link: Link, now: float, budget: float, dt: float) -> int:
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
        room = max(0, int(self._credit - overhead))
        link.quota, self._blocked = link.bytes_sent + room, room == 0
        if self.channels.busy:  # reliable data takes at most half from state
            room -= min(self.channels.waiting, (room + 1) // 2 + self._lead, room)
        return min(link.allowance(now), room)

    def _queue(self, parcel: TickOutput) -> None:
        if parcel.earlier_frame:
            self._queue(TickOutput(frame=parcel.earlier_frame))
        send, frame = self.channels.send, parcel.frame
        if self.tap is not None:
            self.tap(True, "frame", frame)
            for _, data in (*parcel.asides, *parcel.large):
                self.tap(True, "aside", data)
        self.channels.reserve(self.sender.parked_bytes)
        if frame:
            last = (len(frame) - 1) // PIECE_BYTES * PIECE_BYTES
            header = MORE + min(len(frame), 2**32 - 1).to_bytes(4, "little")
            for start in range(0, last, PIECE_BYTES):
                send(Channel.ORDERED, header + frame[start : start + PIECE_BYTES])
            self._frame_ends.append(send(Channel.ORDERED, LAST + frame[last:]))
        for delivery, data in parcel.asides:
            send(CHANNELS[delivery], data)
        for slot, data in parcel.large:
            self._large[send(Channel.UNORDERED, data)] = slot


def repeats_for(loss: float) -> int:
    """How often to repeat a record unasked, so that about one change in a hundred needs a resend.

    Below the first threshold, waiting for the few losses to be detected is the better bargain.
    """
    return 0 if loss < 0.07 else 1 if loss < 0.15 else 2 if loss < 0.24 else 3
