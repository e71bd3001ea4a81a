"""A session joins one sender and one receiver to a link.

It outlives the link, so that a player can reconnect. `SessionCore` has the work of each tick.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from replicast.kernel.sessions.session import DEFERRED, LAST, SessionCore
from replicast.link import MAX_STATE, STATE, Channel, Channels, Link
from replicast.link.channels import SavedChannels
from replicast.nodes.shared.observers import Tap
from replicast.objects.player import Player
from replicast.replication.large_values import Slot
from replicast.replication.receiver import ENTRY_COST, Receiver
from replicast.replication.sender import Sender

PACKET_OVERHEAD = 40  # bytes of header, tag and tick, for planning
BUDGET_MARGIN = 0.97  # packets are charged after they are sent, so aim a little under
MAX_DEBT = 1.0  # seconds of budget that reliable data can take from later state
ACK_SHARE = 0.5  # the most of a budget that acks are charged while nothing else can be sent
CHANNELS = {"unordered": Channel.UNORDERED, "unreliable": Channel.SEQUENCED}  # by delivery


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


class Session(SessionCore):
    """Carries frames, notes and state packets between this node and one other, within a budget."""

    channels: Channels
    sender: Sender
    link: Link | None
    tap: Tap | None
    _deferred: DeferredWork | None
    _large: dict[int, Slot]

    def __init__(self, channels: Channels, sender: Sender, max_frame: int) -> None:
        super().__init__(channels, sender, max_frame, MAX_STATE)
        self._earlier_bytes = [0, 0]  # sent and received on former links
        self._credit = 0.0
        self._charged = 0
        self._ack_credit = 0.0
        self._blocked = False  # whether the last tick had no allowance, so only acks were sent
        self._lead = 0  # bytes by which state exceeded its half, since records are never split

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

    def defer(self, work: DeferredWork) -> None:
        """Have `deliver` continue this work, when it has time, before it applies anything else."""
        self._deferred = work
        self.inbox.appendleft((DEFERRED, b""))
        self.inbox_bytes += ENTRY_COST

    # Sending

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
