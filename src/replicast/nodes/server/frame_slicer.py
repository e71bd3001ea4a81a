"""Applies a client's frames in parts, between which the host can run its ticks.

An ordinary frame is one part. A larger one is applied as if it had been sent as several: its steps
in order, then its notes, then the asides that waited for it, one at a time. No step or note can be
heavier than `MAX_WEIGHT`, so no part takes long. A part never ends halfway through a move between
containers: it is extended to the move's end, or else the move is undone. Until the last part, what
the frame spawns is withheld from view if a later step could put it in a container.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

from replicast.kernel.sessions.sender import frame_of
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.validation import WriteValidator
from replicast.replication.weights import WeightMeter

PART_STEPS: Final = 512
PART_WEIGHT: Final = 8192  # of the values in those steps
MOST_EXTRA_PARTS: Final = 4  # how far a part is extended, to finish a move between containers
PART_NOTE_BYTES: Final = 2048  # notes are counted in bytes, as their weight is not yet known


class FrameSlicer:
    """Applies a client's frame in slices, so that a large frame cannot delay the host's tick.

    It is the session's `StateReader`, `Listener` and `DeferredWork`. The session calls `proceed`
    until the frame is finished.
    """

    def __init__(
        self, hosted: HostedPlayer, writes: WriteValidator, queue_note: Callable[[Any], None]
    ) -> None:
        self._hosted = hosted
        self._writes = writes
        self._queue_note = queue_note
        self._receiver = writes.receiver
        self._steps: Iterator[bool] | None = None  # of the frame that is being applied
        self._notes: deque[bytes] = deque()
        self._undoing = False  # whether the rest of the frame's edits of containers are undone

    def read_state(self, data: bytes) -> None:
        """Apply a state packet, and charge the player for the weight of its values."""
        with self._metered():
            self._receiver.read_state(data)

    def queue_aside(self, data: bytes) -> None:
        """Keep an aside until the frame that it depends on has been applied."""
        self._receiver.queue_aside(data)

    def asides(self) -> Iterator[Any]:
        """Yield at most one aside that is due. If more are due, the session comes back for them."""
        if self._steps is None and self._receiver.has_aside:
            with self._metered():
                note = self._receiver.take_aside()
            if self._receiver.has_aside:
                self._hosted.session.defer(self)
            if note is not None:
                yield note

    def note(self, note: Any) -> None:
        """Handle the note of an aside at once."""
        self._queue_note(note)
        self.flush()

    def flush(self) -> None:
        """Dispatch the events for everything that has been applied so far."""
        self._writes.flush()

    def frame(self, data: bytes) -> int:
        """Begin to apply a frame, and return how many steps and notes its first part had."""
        notes, self._steps = self._receiver.open_frame(data)
        self._notes += notes
        self._undoing = False
        return self.proceed()

    def proceed(self) -> int:
        """Apply the next part of the current frame, and return how many steps and notes it had."""
        if self._steps is None:
            return 0
        containment = self._hosted.world_state.containment
        with self._metered() as meter:
            steps, more = _apply(self._steps, meter, 1, lambda: True)
            if more and not self._undoing and containment.has_half_move():
                extra, more = _apply(
                    self._steps, meter, MOST_EXTRA_PARTS, containment.has_half_move
                )
                steps += extra
                self._undoing = more and containment.has_half_move()
        notes = [] if more else self._take_notes()
        self._writes.conclude(more, self._undoing)
        for note in notes:
            self._queue_note(note)
        if (more or self._notes) and not self._hosted.gone:  # a request's handler may kick them
            self._hosted.session.defer(self)
        else:
            self._steps = None
            self._receiver.frames += 1
        return steps + len(notes)

    @contextmanager
    def _metered(self) -> Iterator[WeightMeter]:
        """Weigh the values that are read inside the block, and charge the player for them."""
        meter = self._hosted.world_state.meter
        meter.read, meter.revisited, meter.wary = 0, 0, True
        meter.account = self._hosted.quota
        try:
            yield meter
        finally:
            meter.wary, meter.account = False, None
            self._hosted.charge(meter.read)

    def _take_notes(self) -> list[Any]:
        notes, size = [], 0
        while self._notes and size < PART_NOTE_BYTES:
            size += len(self._notes[0])
            notes.append(self._receiver.unpack(self._notes.popleft()))
        return notes

    def remains(self) -> bytes:
        """Return the unhandled notes of the current frame, as a frame for another host.

        Its steps are left out, because that host would not read them.
        """
        return b"" if self._steps is None else frame_of(self._receiver.frame_tick, self._notes, b"")


def _apply(
    steps: Iterator[bool], meter: WeightMeter, parts: int, goes_on: Callable[[], bool]
) -> tuple[int, bool]:
    """Apply at most so many parts' worth of steps. Return how many, and whether more follow."""
    count, more, most_weight = 0, False, meter.read + meter.revisited + parts * PART_WEIGHT
    for more in steps:
        count += 1
        full = count == parts * PART_STEPS or meter.read + meter.revisited > most_weight
        if more and (full or not goes_on()):
            break
    return count, more
