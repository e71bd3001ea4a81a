"""A player's messages, in both directions. They outlive any one connection."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from replicast.kernel.packets.send_stream import FrameWriter, SendStream
from replicast.link.frames import Channel, Inbox, read_frames
from replicast.link.reassembly import Reassembly, Received
from replicast.link.send_queues import SequencedQueue, UnorderedQueue
from replicast.link.streams import Cargo, SavedStream

DEFAULT_LIMIT = 64 << 20
TURNS = (Channel.ORDERED, Channel.SEQUENCED, Channel.ORDERED, Channel.UNORDERED)
"""Which channel gets first pick of each packet, when there is more to send than fits."""


class SavedChannels(NamedTuple):
    serials: tuple[int, ...]
    delivered: int
    ordered: SavedStream
    ordered_ends: tuple[int, ...]
    unordered: tuple[SavedStream, ...]
    received: Received


class Channels:
    """Queues messages, cuts them into frames, and puts the other side's together again.

    The sequence numbers live here and not in the connection. So when a new connection takes over,
    it sends again what was in flight, and the other side's `Channels` skips what it already has.
    """

    def __init__(self, *, backlog: int = DEFAULT_LIMIT, max_incoming: int = DEFAULT_LIMIT) -> None:
        self.backlog = backlog
        self.delivered = 0
        """Every ORDERED message up to this serial has reached the other side's inbox."""
        self.unordered_done: list[int] = []
        """The serials of UNORDERED messages that have, for the caller to drain."""
        self.queued = 0
        """Reliable bytes that are not acknowledged yet."""
        self.acknowledged = 0
        """Reliable bytes that have been acknowledged, with all before them in their stream."""
        self.overflowed = False
        """Whether `queued` would have passed `backlog`. Messages are dropped from then on."""
        self.busy = False
        """False only if there is certainly nothing to send."""

        self._serials = [0] * len(Channel)
        self._ordered = SendStream(Channel.ORDERED)
        self._ordered_ends: deque[int] = deque()  # where each undelivered message ends
        self._unordered: dict[int, SendStream] = {}
        self._lanes = UnorderedQueue()
        self._sequenced = SequencedQueue()
        self._turn = 0
        self._reassembly = Reassembly(max_incoming)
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
            self._lanes.offer(stream, urgent=False)
        return serial

    def reserve(self, size: int) -> None:
        """Overflow unless `size` bytes, which are held elsewhere for later, would fit too."""
        if self.queued + size > self.backlog:
            self.overflowed = self.busy = True

    def save(self) -> SavedChannels:
        """All that another process needs to go on in this one's place, with nothing lost."""
        return SavedChannels(
            tuple(self._serials),
            self.delivered,
            _tail_of(self._ordered),
            tuple(self._ordered_ends),
            tuple(_tail_of(stream) for stream in self._unordered.values()),
            self._reassembly.save(),
        )

    def load(self, saved: SavedChannels) -> None:
        """Into channels that have not been used."""
        self._serials, self.delivered = list(saved.serials), saved.delivered
        self._ordered.resume(saved.ordered.offset, saved.ordered.data)
        self._ordered_ends.extend(saved.ordered_ends)
        for tail in saved.unordered:
            stream = self._unordered[tail.serial] = SendStream(Channel.UNORDERED, tail.serial)
            stream.resume(tail.offset, tail.data)
            self._lanes.offer(stream, urgent=False)
        self._reassembly.load(saved.received)
        self.queued = sum(len(tail.data) for tail in (saved.ordered, *saved.unordered))
        self.busy = True

    # The rest is for the link that carries these channels.

    def attach(self, evict: Callable[[], Inbox]) -> Inbox:
        """Pass to a new link, whose `evict` will be called when it is replaced in its turn.

        Returns the messages that the old link acknowledged and nobody has read yet.
        """
        unread = []
        if self._evict is not None:
            unread = self._evict()
            self._sequenced.drain()  # they have waited through an outage
        self._evict = evict
        return unread

    @property
    def ordered_sent(self) -> int:
        return self.delivered + len(self._ordered_ends)

    @property
    def ordered_received(self) -> int:
        return self._reassembly.ordered_count

    @property
    def ordered_waiting(self) -> int:
        """How many bytes of ORDERED messages want to be sent."""
        return self._ordered.waiting

    @property
    def waiting(self) -> int:
        """About how many bytes want to be sent."""
        ordered = self._ordered
        unordered = self.queued - (ordered.end - ordered.acked) if self._lanes.streams else 0
        return ordered.waiting + self._sequenced.size + unordered

    def fill(self, now: float, room: int) -> tuple[bytes, Cargo]:
        """The frames for one packet, and what to hand to `settle` once its fate is known."""
        writer = FrameWriter(room)
        cargo: Cargo = []
        ordered, sequenced, lanes = self._ordered, self._sequenced, self._lanes
        contested = sequenced.size or lanes.streams
        if contested and not 0 < ordered.waiting < room:
            self._turn = (self._turn + 1) % len(TURNS)
            if TURNS[self._turn] is Channel.SEQUENCED:
                sequenced.fill(now, writer)
            elif TURNS[self._turn] is Channel.UNORDERED:
                lanes.fill(writer, cargo)
        ordered.fill(writer, cargo)
        if contested:
            sequenced.fill(now, writer)
            lanes.fill(writer, cargo)
        self.busy = bool(ordered.waiting or sequenced.size or lanes.streams or self.overflowed)
        return writer.data, cargo

    def defer(self, now: float) -> None:
        """Note that what is still queued could not be sent now."""
        if self._sequenced.size:
            self._sequenced.age(now)

    def settle(self, cargo: Cargo, arrived: bool) -> None:
        for stream, start, end in cargo:
            if arrived:
                self._acknowledge(stream, start, end)
            else:
                stream.lose(start, end)
            if stream.waiting:
                self.busy = True
                if stream is not self._ordered:
                    self._lanes.offer(stream, urgent=True)

    def receive(self, frames: bytes, inbox: Inbox) -> None:
        """Take in a packet's frames. Raises Violation if they are malformed or over the limit."""
        for channel, serial, offset, data in read_frames(frames):
            self._reassembly.add(channel, serial, offset, data, inbox)

    def pour(self, other: "Channels", inbox: Inbox) -> None:
        """Deliver all that is queued to channels in this process, with no packets between."""
        for stream in (self._ordered, *self._unordered.values(), *self._sequenced.drain()):
            if data := stream.read_out():
                other._reassembly.add(stream.channel, stream.serial, stream.acked, data, inbox)
                if stream.channel != Channel.SEQUENCED:
                    self._acknowledge(stream, stream.acked, stream.end)
        self._lanes = UnorderedQueue()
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


def _tail_of(stream: SendStream) -> SavedStream:
    return SavedStream(stream.serial, stream.acked, stream.unacknowledged(), ())
