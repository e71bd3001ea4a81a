"""What a player's channels do for every message and packet. `link.Channels` adds the rest."""

from __future__ import annotations

from collections import deque
from typing import Any

from replicast.kernel.channels.frames import ReassemblyCore
from replicast.kernel.channels.send_stream import FrameWriter, SendStream
from replicast.kernel.channels.sequenced import SequencedQueue

ORDERED = 0  # as in `link.Channel`
UNORDERED = 1
SEQUENCED = 2
TURNS = (ORDERED, SEQUENCED, ORDERED, UNORDERED)
"""Which channel gets first pick of each packet, when there is more to send than fits."""


class ChannelsCore:
    """The compiled base class of `link.Channels`, which queues messages and cuts them into frames.

    `unordered_queue` is an object of the link layer.
    """

    def __init__(self, backlog: int, unordered_queue: Any, reassembly: ReassemblyCore) -> None:
        self.backlog = backlog
        self.delivered = 0  # every ORDERED message up to this serial is in the other side's inbox
        self.unordered_done: list[int] = []  # the serials delivered; the caller clears it
        self.queued = 0  # reliable bytes that are not acknowledged yet
        self.acknowledged = 0  # reliable bytes in all, up to the first gap in each stream
        self.overflowed = False  # whether `queued` would have passed `backlog`; none is sent after
        self.busy = False  # False only if there is certainly nothing to send
        self.reassembly = reassembly

        self._serials = [0, 0, 0]
        self._ordered = SendStream(ORDERED)
        self._ordered_ends: deque[int] = deque()  # where each undelivered message ends
        self._unordered: dict[int, SendStream] = {}
        self._unordered_queue = unordered_queue
        self._sequenced = SequencedQueue()
        self._turn = 0

    def send(self, channel: int, data: bytes) -> int:
        """Queue a message, and return its serial: 1, 2, 3... on each channel."""
        serial = self._serials[channel] + 1
        self._serials[channel] = serial
        self.busy = True
        if channel == SEQUENCED:
            self._sequenced.push(serial, data)
        elif self.overflowed or self.queued + len(data) > self.backlog:
            self.overflowed = True
        elif channel == ORDERED:
            self.queued += self._ordered.write(data)
            self._ordered_ends.append(self._ordered.end)
        else:
            stream = SendStream(UNORDERED, serial)
            self._unordered[serial] = stream
            self.queued += stream.write(data)
            self._unordered_queue.offer(stream, urgent=False)
        return serial

    def reserve(self, size: int) -> None:
        """Mark an overflow if `size` more bytes, queued elsewhere, would exceed the backlog."""
        if self.queued + size > self.backlog:
            self.overflowed = self.busy = True

    # The rest is for the link that carries these channels.

    @property
    def waiting(self) -> int:
        """The approximate number of bytes, on all channels, that are waiting to be sent."""
        return self.sendable()

    def sendable(self) -> int:
        """Return `waiting`, at less cost to the kernel."""
        if not self.queued:
            return self._sequenced.size
        in_order = self._ordered.end - self._ordered.acked
        unordered = self.queued - in_order if self._has_unordered() else 0
        return self._ordered.sendable() + self._sequenced.size + unordered

    def _has_unordered(self) -> bool:
        return len(self._unordered) > 0 and len(self._unordered_queue.streams) > 0

    def fill(self, now: float, space: int) -> tuple[bytes, list[tuple[SendStream, int, int]]]:
        """Return up to `space` bytes of frames for one packet, and the ranges that they hold.

        Pass the ranges to `settle` once the packet is acknowledged or lost.
        """
        writer = FrameWriter(space)
        ranges = self.write_frames(now, writer)
        return writer.data, ranges

    def write_frames(self, now: float, writer: FrameWriter) -> list[tuple[SendStream, int, int]]:
        """Do what `fill` does, with a writer that has nothing in it yet."""
        ranges: list[tuple[SendStream, int, int]] = []
        ordered, sequenced = self._ordered, self._sequenced
        unordered = self.queued > 0 and self._has_unordered()
        if self.queued:
            if (sequenced.size or unordered) and not 0 < ordered.sendable() < writer.room:
                self._turn = (self._turn + 1) % len(TURNS)
                if TURNS[self._turn] == SEQUENCED:
                    sequenced.fill(now, writer)
                elif TURNS[self._turn] == UNORDERED:
                    self._unordered_queue.fill(writer, ranges)
            ordered.fill(writer, ranges)
        if sequenced.size:
            sequenced.fill(now, writer)
        if unordered:
            self._unordered_queue.fill(writer, ranges)
        reliable = self.queued > 0 and (ordered.sendable() > 0 or self._has_unordered())
        self.busy = reliable or sequenced.size > 0 or self.overflowed
        return ranges

    def defer(self, now: float) -> None:
        """Note that what is still queued could not be sent now."""
        if self._sequenced.size:
            self._sequenced.age(now)

    def settle(self, ranges: list[tuple[SendStream, int, int]], arrived: bool) -> None:
        """Mark a packet's ranges as acknowledged if it `arrived`, or else queue them again."""
        for stream, start, end in ranges:
            if arrived:
                self._acknowledge(stream, start, end)
            else:
                stream.lose(start, end)
            if stream.sendable():
                self.busy = True
                if stream is not self._ordered:
                    self._unordered_queue.offer(stream, urgent=True)

    def receive(self, frames: bytes, inbox: list[tuple[int, bytes]]) -> None:
        """Read a packet's frames, and add the messages that they complete to `inbox`.

        Raises ProtocolError if the frames are malformed or exceed the memory limit.
        """
        self.reassembly.read(frames, inbox)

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
