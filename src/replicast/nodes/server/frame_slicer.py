"""Feeds what a player has sent to `Customs` in parts, between which the host can run its ticks.

An ordinary frame is one part. A larger one is applied as if it had been sent as several: its steps
in order, then its notes, then the asides that waited for it, one at a time. No step or note can be
heavier than `MAX_WEIGHT`, so no part takes long.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Final

from replicast.replication.receiver import Receiver
from replicast.replication.sender import frame_of
from replicast.replication.weights import WeightMeter

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer

PART_STEPS: Final = 512
PART_WEIGHT: Final = 8192  # of the values in those steps
PART_NOTE_BYTES: Final = 2048  # whose weight is not known until they are handled


class FrameSlicer:
    """Its session's reader, listener and chore."""

    def __init__(self, hosted_player: HostedPlayer) -> None:
        self._hosted_player = hosted_player
        self._steps: Iterator[bool] | None = None  # of the frame in hand
        self._notes: deque[bytes] = deque()

    @property
    def _receiver(self) -> Receiver:
        return self._hosted_player.validator.receiver

    def read_state(self, data: bytes) -> None:
        with self._metered():
            self._receiver.read_state(data)

    def queue_aside(self, data: bytes) -> None:
        self._receiver.queue_aside(data)

    def asides(self) -> Iterator[Any]:
        if self._steps is None and self._receiver.has_aside:
            with self._metered():
                note = self._receiver.take_aside()
            if self._receiver.has_aside:
                self._hosted_player.session.put_off(self)
            if note is not None:
                yield note

    def note(self, note: Any) -> None:
        self._hosted_player.validator.note(note)
        self.flush()

    def flush(self) -> None:
        self._hosted_player.validator.flush()

    def frame(self, data: bytes) -> int:
        notes, self._steps = self._receiver.open_frame(data)
        self._notes += notes
        return self.proceed()

    def proceed(self) -> int:
        """Apply the next part of the frame in hand, and return how many steps and notes it had."""
        if self._steps is None:
            return 0
        steps, more = 0, False
        with self._metered() as meter:
            for more in self._steps:
                steps += 1
                if more and (steps == PART_STEPS or meter.read + meter.revisited > PART_WEIGHT):
                    break
        notes = [] if more else self._take_notes()
        self._hosted_player.validator.conclude(notes)
        if (
            more or self._notes
        ) and not self._hosted_player.gone:  # a request's handler may kick them
            self._hosted_player.session.put_off(self)
        else:
            self._steps = None
            self._receiver.frames += 1
        return steps + len(notes)

    @contextmanager
    def _metered(self) -> Iterator[WeightMeter]:
        meter = self._hosted_player.world_state.meter
        meter.read, meter.revisited, meter.wary = 0, 0, True
        meter.account = self._hosted_player.quota
        try:
            yield meter
        finally:
            meter.wary, meter.account = False, None
            self._hosted_player.charge(meter.read)

    def _take_notes(self) -> list[Any]:
        notes, size = [], 0
        while self._notes and size < PART_NOTE_BYTES:
            size += len(self._notes[0])
            notes.append(self._receiver.unpack(self._notes.popleft()))
        return notes

    def remains(self) -> bytes:
        """The frame in hand, for another host. That one would not read its steps."""
        return b"" if self._steps is None else frame_of(self._receiver.frame_tick, self._notes, b"")
