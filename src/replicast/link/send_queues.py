"""The send queue of the UNORDERED channel, where each message is a stream."""

from collections import deque

from replicast.kernel.channels.send_stream import FrameWriter, SendStream
from replicast.link.streams import SentRanges


class UnorderedQueue:
    """Schedules the UNORDERED streams that have data to send, in one queue per size class.

    The queues take turns, so a small message never waits for a large one. Each queue is first come,
    first served, so that few large messages are half received at any time.
    """

    def __init__(self) -> None:
        self._queues: dict[int, deque[SendStream]] = {}  # in the order of their turns
        self.streams: set[int] = set()  # the serials of all that are queued

    def offer(self, stream: SendStream, *, urgent: bool) -> None:
        """Queue a stream if it has data to send. An `urgent` one goes to the front of its queue."""
        if stream.waiting and stream.serial not in self.streams:
            self.streams.add(stream.serial)
            queue = self._queues.setdefault(stream.end.bit_length() // 2, deque())
            queue.insert(0 if urgent else len(queue), stream)

    def fill(self, writer: FrameWriter, ranges: SentRanges) -> None:
        """Write frames until the packet is full, and add their ranges to `ranges`."""
        while self._queues:
            magnitude, queue = next(iter(self._queues.items()))
            space = writer.room
            queue[0].fill(writer, ranges)
            if writer.room == space:
                return
            if not queue[0].waiting:
                self.streams.remove(queue.popleft().serial)
            del self._queues[magnitude]
            if queue:
                self._queues[magnitude] = queue
