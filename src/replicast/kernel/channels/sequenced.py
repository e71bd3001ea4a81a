"""The send queue of the SEQUENCED channel, where a message goes whole if it fits."""

from __future__ import annotations

from replicast.kernel.channels.send_stream import FrameWriter, SendStream

SEQUENCED = 2  # as in `link.Channel`
ENTRY_COST = 128  # as in `link.streams`
SEQUENCED_BACKLOG = 1 << 20  # bytes; beyond it the oldest unsent messages are dropped
SEQUENCED_PATIENCE = 0.25  # seconds that a message may wait to start, before it is dropped
USUAL_FRAME_HEADER = 8  # bytes


class SequencedQueue:
    """Holds unsent SEQUENCED messages, and drops the oldest when they are late or too many."""

    def __init__(self) -> None:
        self.size = 0
        self._messages: list[tuple[int, bytes]] = []  # with their serials, oldest first
        self._deadlines: list[float] = []  # of the first few, which have been held up
        self._begun: SendStream | None = None  # the first, if it is being sent in pieces

    def push(self, serial: int, data: bytes) -> None:
        """Queue a message, dropping older ones to stay within `SEQUENCED_BACKLOG`."""
        if len(data) > SEQUENCED_BACKLOG:
            return
        while self.size and self.size + len(data) > SEQUENCED_BACKLOG:
            self._pop()
        self.size += len(data) + ENTRY_COST
        self._messages.append((serial, data))

    def age(self, now: float) -> None:
        """Start the clock on new messages, and drop those that have waited too long to start."""
        while len(self._deadlines) < len(self._messages):
            self._deadlines.append(now + SEQUENCED_PATIENCE)
        self._drop_late(now)

    def _drop_late(self, now: float) -> None:
        while self._begun is None and self._deadlines and now > self._deadlines[0]:
            self._pop()

    def fill(self, now: float, writer: FrameWriter) -> None:
        """Write the oldest messages into a packet, as far as they fit."""
        self._drop_late(now)
        while self.size:
            serial, data = self._messages[0]
            if self._begun is not None or not writer.add_whole(serial, data):
                stream = self._first_stream()
                if writer.data and stream.sendable() + USUAL_FRAME_HEADER > writer.room:
                    break  # cutting a message in two would double its risk of being lost
                stream.fill(writer, [])
                if stream.sendable():
                    self._begun = stream if stream.sendable() < stream.end else None
                    break
            self._pop()
        if self.size:
            self.age(now)

    def drain(self) -> list[SendStream]:
        """Remove and return all the queued messages, oldest first."""
        streams = []
        while self.size:
            streams.append(self._first_stream())
            self._pop()
        return streams

    def _first_stream(self) -> SendStream:
        if self._begun is not None:
            return self._begun
        serial, data = self._messages[0]
        stream = SendStream(SEQUENCED, serial)
        stream.write(data)
        return stream

    def _pop(self) -> None:
        data = self._messages.pop(0)[1]
        if self._deadlines:
            self._deadlines.pop(0)
        self.size -= len(data) + ENTRY_COST
        self._begun = None
