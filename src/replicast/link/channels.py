"""Holds a player's messages in both directions, so that they outlive any one connection."""

from collections.abc import Callable
from typing import NamedTuple

from replicast.kernel.channels.channels import ChannelsCore
from replicast.kernel.channels.send_stream import SendStream
from replicast.link.frames import Channel, Inbox
from replicast.link.reassembly import Reassembly, Received
from replicast.link.send_queues import UnorderedQueue
from replicast.link.streams import SavedStream

DEFAULT_LIMIT = 64 << 20


class SavedChannels(NamedTuple):
    """The state of a `Channels`, from which another process can continue it."""

    serials: tuple[int, ...]
    delivered: int
    ordered: SavedStream
    ordered_ends: tuple[int, ...]
    unordered: tuple[SavedStream, ...]
    received: Received


class Channels(ChannelsCore):
    """Queues messages, cuts them into frames, and reassembles the other side's messages.

    The sequence numbers live here and not in the connection. So when a new connection takes over,
    it sends again what was in flight, and the other side's `Channels` skips what it already has.
    """

    reassembly: Reassembly
    _unordered_queue: UnorderedQueue

    def __init__(self, *, backlog: int = DEFAULT_LIMIT, max_incoming: int = DEFAULT_LIMIT) -> None:
        super().__init__(backlog, UnorderedQueue(), Reassembly(max_incoming))
        self._evict: Callable[[], Inbox] | None = None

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

    def deliver_locally(self, other: "Channels", inbox: Inbox) -> None:
        """Deliver all that is queued to channels in this process, with no packets between."""
        for stream in (self._ordered, *self._unordered.values(), *self._sequenced.drain()):
            if data := stream.read_out():
                other.reassembly.add(stream.channel, stream.serial, stream.acked, data, inbox)
                if stream.channel != Channel.SEQUENCED:
                    self._acknowledge(stream, stream.acked, stream.end)
        self._unordered_queue = UnorderedQueue()
        self.busy = self.overflowed


def _save_stream(stream: SendStream) -> SavedStream:
    return SavedStream(stream.serial, stream.acked, stream.unacknowledged(), ())
