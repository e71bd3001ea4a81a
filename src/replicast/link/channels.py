"""Holds a player's messages in both directions, so that they outlive any one connection."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from replicast.kernel.packets.send_stream import FrameWriter, SendStream
from replicast.link.frames import Channel, Inbox, read_frames
from replicast.link.reassembly import Reassembly, Received
from replicast.link.send_queues import SequencedQueue, UnorderedQueue
from replicast.link.streams import SavedStream, SentRanges

DEFAULT_LIMIT = 64 << 20
TURNS = (Channel.ORDERED, Channel.SEQUENCED, Channel.ORDERED, Channel.UNORDERED)
"""Which channel gets first pick of each packet, when there is more to send than fits."""


class SavedChannels(NamedTuple):
    """The state of a `Channels`, from which another process can continue it."""

    serials: tuple[int, ...]
    delivered: int
    ordered: SavedStream
    ordered_ends: tuple[int, ...]
    unordered: tuple[SavedStream, ...]
    received: Received


class Channels:
    """Queues messages, cuts them into frames, and reassembles the other side's messages.

    The sequence numbers live here and not in the connection. So when a new connection takes over,
    it sends again what was in flight, and the other side's `Channels` skips what it already has.
    """

    def __init__(self, *, backlog: int = DEFAULT_LIMIT, max_incoming: int = DEFAULT_LIMIT) -> None:
        self.backlog = backlog
        self.delivered = 0
        """Every ORDERED message up to this serial has reached the other side's inbox."""
        self.unordered_done: list[int] = []
        """The serials of the UNORDERED messages that were delivered. The caller clears it."""
        self.queued = 0
        """The number of reliable bytes that are not acknowledged yet."""
        self.acknowledged = 0
        """The total of reliable bytes acknowledged, up to the first gap in each stream."""
        self.overflowed = False
        """Whether `queued` would have passed `backlog`. Messages are dropped from then on."""
        self.busy = False
        """False only if there is certainly nothing to send."""

        self._serials = [0] * len(Channel)
        self._ordered = SendStream(Channel.ORDERED)
        self._ordered_ends: deque[int] = deque()  # where each undelivered message ends
        self._unordered: dict[int, SendStream] = {}
        self._unordered_queue = UnorderedQueue()
        self._sequenced = SequencedQueue()
        self._turn = 0
        self.reassembly = Reassembly(max_incoming)
        self._evict: Callable[[], Inbox] | None = None

    def send(self, channel: Channel, data: bytes) -> int:
        """Queue a message, and return its serial: 1, 2, 3... on each channel."""
        self._serials[channel] = serial = self._serials[channel] + 1
        self.busy = True
        if channel == Channel.SEQUENCED:
            self._sequenced.push(serial, data)
        elif self.overflowed or self.queued + len(data) > self.backlog:
            self.overflowed = True
        elif channel == Channel.ORDERED:
            self.queued += self._ordered.write(data)
            self._ordered_ends.append(self._ordered.end)
        else:
            stream = self._unordered[serial] = SendStream(Channel.UNORDERED, serial)
            self.queued += stream.write(data)
            self._unordered_queue.offer(stream, urgent=False)
        return serial

    def reserve(self, size: int) -> None:
        """Mark an overflow if `size` more bytes, queued elsewhere, would exceed the backlog."""
        if self.queued + size > self.backlog:
            self.overflowed = self.busy = True

    def save(self) -> SavedChannels:
        """Return the state that another process needs to take over without losing a message."""
        return SavedChannels(
            tuple(self._serials),
            self.delivered,
            _save_stream(self._ordered),
            tuple(self._ordered_ends),
            tuple(_save_stream(stream) for stream in self._unordered.values()),
            self.reassembly.save(),
        )

    def load(self, saved: SavedChannels) -> None:
        """Restore a saved state. These channels must not have been used yet."""
        self._serials, self.delivered = list(saved.serials), saved.delivered
        self._ordered.resume(saved.ordered.offset, saved.ordered.data)
        self._ordered_ends.extend(saved.ordered_ends)
        for each in saved.unordered:
            stream = self._unordered[each.serial] = SendStream(Channel.UNORDERED, each.serial)
            stream.resume(each.offset, each.data)
            self._unordered_queue.offer(stream, urgent=False)
        self.reassembly.load(saved.received)
        self.queued = sum(len(each.data) for each in (saved.ordered, *saved.unordered))
        self.busy = True

    # The rest is for the link that carries these channels.

    def attach(self, evict: Callable[[], Inbox]) -> Inbox:
        """Move to a new link, and return the messages that the old link left unread.

        The old link's `evict` is called now. The new link's is called when it is replaced too.
        """
        unread = []
        if self._evict is not None:
            unread = self._evict()
            self._sequenced.drain()  # they have waited through an outage
        self._evict = evict
        return unread

    @property
    def ordered_sent(self) -> int:
        """The number of ORDERED messages that have been queued so far."""
        return self.delivered + len(self._ordered_ends)

    @property
    def ordered_received(self) -> int:
        """The number of ORDERED messages that have been received so far."""
        return self.reassembly.ordered_count

    @property
    def ordered_waiting(self) -> int:
        """The number of bytes of ORDERED messages that are waiting to be sent."""
        return self._ordered.waiting

    @property
    def waiting(self) -> int:
        """The approximate number of bytes, on all channels, that are waiting to be sent."""
        ordered = self._ordered
        unordered = (
            self.queued - (ordered.end - ordered.acked) if self._unordered_queue.streams else 0
        )
        return ordered.waiting + self._sequenced.size + unordered

    def fill(self, now: float, space: int) -> tuple[bytes, SentRanges]:
        """Return up to `space` bytes of frames for one packet, and the ranges that they hold.

        Pass the ranges to `settle` once the packet is acknowledged or lost.
        """
        writer = FrameWriter(space)
        ranges: SentRanges = []
        ordered, sequenced, unordered = self._ordered, self._sequenced, self._unordered_queue
        contested = sequenced.size or unordered.streams
        if contested and not 0 < ordered.waiting < space:
            self._turn = (self._turn + 1) % len(TURNS)
            if TURNS[self._turn] is Channel.SEQUENCED:
                sequenced.fill(now, writer)
            elif TURNS[self._turn] is Channel.UNORDERED:
                unordered.fill(writer, ranges)
        ordered.fill(writer, ranges)
        if contested:
            sequenced.fill(now, writer)
            unordered.fill(writer, ranges)
        self.busy = bool(ordered.waiting or sequenced.size or unordered.streams or self.overflowed)
        return writer.data, ranges

    def defer(self, now: float) -> None:
        """Note that what is still queued could not be sent now."""
        if self._sequenced.size:
            self._sequenced.age(now)

    def settle(self, ranges: SentRanges, arrived: bool) -> None:
        """Mark a packet's ranges as acknowledged if it `arrived`, or else queue them again."""
        for stream, start, end in ranges:
            if arrived:
                self._acknowledge(stream, start, end)
            else:
                stream.lose(start, end)
            if stream.waiting:
                self.busy = True
                if stream is not self._ordered:
                    self._unordered_queue.offer(stream, urgent=True)

    def receive(self, frames: bytes, inbox: Inbox) -> None:
        """Read a packet's frames, and add the messages that they complete to `inbox`.

        Raises ProtocolError if the frames are malformed or exceed the memory limit.
        """
        for channel, serial, offset, data in read_frames(frames):
            self.reassembly.add(channel, serial, offset, data, inbox)

    def deliver_locally(self, other: "Channels", inbox: Inbox) -> None:
        """Deliver all that is queued to channels in this process, with no packets between."""
        for stream in (self._ordered, *self._unordered.values(), *self._sequenced.drain()):
            if data := stream.read_out():
                other.reassembly.add(stream.channel, stream.serial, stream.acked, data, inbox)
                if stream.channel != Channel.SEQUENCED:
                    self._acknowledge(stream, stream.acked, stream.end)
        self._unordered_queue = UnorderedQueue()
        self.busy = self.overflowed

    def _acknowledge(self, stream: SendStream, start: int, end: int) -> None:
        freed = stream.acknowledge(start, end)
        self.queued -= freed
        self.acknowledged += freed
        if stream is self._ordered:
            while self._ordered_ends and self._ordered_ends[0] <= stream.acked:
                self._ordered_ends.popleft()
                self.delivered += 1
        elif stream.acked == stream.end:
            del self._unordered[stream.serial]
            self.unordered_done.append(stream.serial)


def _save_stream(stream: SendStream) -> SavedStream:
    return SavedStream(stream.serial, stream.acked, stream.unacknowledged(), ())
