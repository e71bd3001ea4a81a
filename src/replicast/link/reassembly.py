"""Reassembles the channels' incoming frames into whole messages, within a memory limit."""

from typing import NamedTuple

from replicast.kernel.channels.frames import ProtocolError, ReassemblyCore
from replicast.link.frames import Channel, Inbox
from replicast.link.streams import ENTRY_COST, ReceiveStream, SavedStream

MAX_PARTIAL_SEQUENCED = 4  # half-received SEQUENCED messages; the oldest is given up


class Received(NamedTuple):
    """The saved state of a `Reassembly`."""

    ordered: SavedStream
    ordered_count: int
    unordered: tuple[SavedStream, ...]
    highest_unordered: int
    last_sequenced: int


class Reassembly(ReassemblyCore):
    """Turns frames into messages, and raises ProtocolError if it must hold over `limit` bytes."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit
        self._held = 0
        self.ordered_count = 0
        self._ordered = ReceiveStream(limit)
        # An UNORDERED serial up to the highest seen has been delivered unless it is listed here.
        self._unordered: dict[int, ReceiveStream | None] = {}
        self._highest_unordered = 0
        self._sequenced: dict[int, ReceiveStream] = {}

    def save(self) -> Received:
        """Return the state that another process needs. Partial SEQUENCED messages are left out."""
        partial = tuple(
            (s or ReceiveStream(0)).save(serial) for serial, s in self._unordered.items()
        )
        marks = self._highest_unordered, self._last_sequenced
        return Received(self._ordered.save(0), self.ordered_count, partial, *marks)

    def load(self, saved: Received) -> None:
        """Restore the state that `save` returned."""
        ordered, self.ordered_count, partial, self._highest_unordered, self._last_sequenced = saved
        self._ordered = ReceiveStream(self._limit).load(ordered)
        streams = {each.serial: ReceiveStream(self._limit).load(each) for each in partial}
        self._unordered = dict(streams)
        self._held = self._ordered.held + sum(s.held + ENTRY_COST for s in streams.values())

    def add(self, channel: int, serial: int, offset: int, data: bytes, inbox: Inbox) -> None:
        """Take in one frame, and append the messages that it completes to `inbox`."""
        if channel == Channel.ORDERED:
            for message in self._feed(self._ordered, offset, data):
                inbox.append((Channel.ORDERED, message))
                self.ordered_count += 1
        elif channel == Channel.UNORDERED:
            self._add_unordered(serial, offset, data, inbox)
        elif serial > self._last_sequenced:
            self._add_sequenced(serial, offset, data, inbox)

    def _add_unordered(self, serial: int, offset: int, data: bytes, inbox: Inbox) -> None:
        if serial > self._highest_unordered:
            self._charge(ENTRY_COST * (serial - self._highest_unordered))
            self._unordered |= dict.fromkeys(range(self._highest_unordered + 1, serial + 1))
            self._highest_unordered = serial
        if serial not in self._unordered:
            return
        stream = self._unordered[serial] = self._unordered[serial] or ReceiveStream(self._limit)
        if messages := self._feed(stream, offset, data):
            inbox.append((Channel.UNORDERED, messages[0]))
            del self._unordered[serial]
            self._held -= stream.held + ENTRY_COST

    def _add_sequenced(self, serial: int, offset: int, data: bytes, inbox: Inbox) -> None:
        partial = self._sequenced
        if serial not in partial:
            partial[serial] = ReceiveStream(self._limit)
        if messages := self._feed(partial[serial], offset, data):
            inbox.append((Channel.SEQUENCED, messages[0]))
            self._last_sequenced = serial
        self._give_up_sequenced()

    def _give_up_sequenced(self) -> None:
        """Drop the half-received messages that are overtaken, or too many."""
        partial = self._sequenced
        while partial and (
            len(partial) > MAX_PARTIAL_SEQUENCED or min(partial) <= self._last_sequenced
        ):
            self._held -= partial.pop(min(partial)).held
        self._is_joining = bool(partial)

    def _feed(self, stream: ReceiveStream, offset: int, data: bytes) -> list[bytes]:
        before = stream.held
        messages = stream.add(offset, data)
        self._charge(stream.held - before)
        return messages

    def _charge(self, size: int) -> None:
        self._held += size
        if self._held > self._limit:
            raise ProtocolError(
                f"unfinished messages take more than the limit, {self._limit:,} bytes"
            )
