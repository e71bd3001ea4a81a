"""The send queues of the UNORDERED and SEQUENCED channels, where each message is a stream."""

from collections import deque

from replicast.kernel.packets.send_stream import FrameWriter, SendStream
from replicast.link.frames import Channel
from replicast.link.streams import ENTRY_COST, SentRanges

SEQUENCED_BACKLOG = 1 << 20  # bytes; beyond it the oldest unsent messages are dropped
SEQUENCED_PATIENCE = 0.25  # seconds that a message may wait to start, before it is dropped
USUAL_FRAME_HEADER = 8  # bytes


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


class SequencedQueue:
    """Holds unsent SEQUENCED messages, and drops the oldest when they are late or too many."""

    def __init__(self) -> None:
        self.size = 0
        self._fresh: deque[SendStream] = deque()  # not yet held up
        self._held: deque[tuple[float, SendStream]] = deque()  # older, each with its deadline

    def push(self, serial: int, data: bytes) -> None:
        """Queue a message, dropping older ones to stay within `SEQUENCED_BACKLOG`."""
        if len(data) > SEQUENCED_BACKLOG:
            return
        while self.size and self.size + len(data) > SEQUENCED_BACKLOG:
            self._pop()
        stream = SendStream(Channel.SEQUENCED, serial)
        self.size += stream.write(data) + ENTRY_COST
        self._fresh.append(stream)

    def age(self, now: float) -> None:
        """Start the clock on new messages, and drop those that have waited too long to start."""
        while self._fresh:
            self._held.append((now + SEQUENCED_PATIENCE, self._fresh.popleft()))
        while self._held:
            deadline, stream = self._held[0]
            if now <= deadline or stream.waiting < stream.end:
                break
            self._pop()

    def fill(self, now: float, writer: FrameWriter) -> None:
        """Write the oldest messages into a packet, as far as they fit."""
        if not self.size:
            return
        self.age(now)
        while self._held:
            stream = self._held[0][1]
            if writer.data and stream.waiting + USUAL_FRAME_HEADER > writer.room:
                return  # cutting a message in two would double its risk of being lost
            stream.fill(writer, [])
            if stream.waiting:
                return
            self._pop()

    def drain(self) -> list[SendStream]:
        """Remove and return all the queued messages, oldest first."""
        return [self._pop() for _ in range(len(self._held) + len(self._fresh))]

    def _pop(self) -> SendStream:
        stream = self._held.popleft()[1] if self._held else self._fresh.popleft()
        self.size -= stream.end + ENTRY_COST
        return stream
