"""A playout buffer that spreads the work of another peer's large frame over several updates."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from replicast.kernel.bits import Malformed
from replicast.nodes.server.frame_slicer import PART_STEPS
from replicast.nodes.server.hosted_player import MAX_UPWARD
from replicast.nodes.shared.session import DeferredWork
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.receiver import ENTRY_COST, Listener
from replicast.replication.world_state import WorldState
from replicast.timeline.playout import ASIDE, FRAME, STATE, DelayedReceiver, Playout


class SlicedPlayout(Playout):
    """Holds another peer's state until it is due, and applies it in slices of limited time.

    A frame is read twice, on arrival and when it is due, and either reading may take several
    updates. For the first, this object is the session's `DeferredWork`.
    """

    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        receiver: DelayedReceiver,
        apply_frame: Callable[[bytes], Iterator[object]],
        apply_note: Callable[[Any], None],
        defer: Callable[[DeferredWork], None],
        is_late: Callable[[], bool],
    ) -> None:
        super().__init__(world_state, agreement, receiver, apply_note, apply_note)
        self.lookahead.from_player = receiver.from_player  # so it decompresses no steps
        self.lookahead.most_note_bytes = receiver.most_note_bytes
        self.lookahead.most_note_weight = receiver.most_note_weight
        self.behind = False  # whether something that is due has had to wait
        self._receiver = receiver
        self._apply_frame = apply_frame
        self._apply_note = apply_note
        self._put_off = defer
        self._held = 0  # bytes
        self._is_late = is_late
        self._arriving: tuple[bytes, Iterator[bool]] = b"", iter(())
        self._presenting: Iterator[object] = iter(())

    # On arrival

    def frame(self, data: bytes) -> int:
        """Start to read a frame that has just arrived. Return 0, as nothing is applied yet."""
        self._arriving = data, self.lookahead.open_frame(data)[1]
        return self.proceed()

    def proceed(self) -> int:
        """Read the next slice of the arriving frame, and queue the frame once it is all read."""
        data, steps = self._arriving
        if sum(islice(steps, PART_STEPS)) == PART_STEPS:
            self._put_off(self)
        else:
            self.lookahead.frames += 1
            self._hold(self.lookahead.frame_tick, FRAME, data)
        return 0

    def remains(self) -> bytes:
        """Return no bytes to save, because a direct session never moves to another process."""
        return b""

    def queue_aside(self, data: bytes) -> None:
        """Hold an aside until the latest tick that has arrived is due."""
        self._hold(self.lookahead.tick, ASIDE, data)

    def _hold(self, tick: int, kind: int, data: bytes) -> None:
        super()._hold(tick, kind, data)
        self._held += len(data) + ENTRY_COST
        if self._held > MAX_UPWARD:
            raise Malformed("more state waits for its tick than can be kept")

    # When it is due

    def present(self, time: float, listener: Listener) -> None:
        """Apply what is due by the tick `time`, stopping if this update's time runs out."""
        while not (behind := self._go_on()) and self._queue and self._queue[0][0] <= time:
            _, kind, _, data, frames = heapq.heappop(self._queue)
            self._held -= len(data) + ENTRY_COST
            if kind == FRAME:
                listener.flush()
            self._presenting = self._apply(kind, data, frames)
        self.behind = behind
        listener.flush()

    def _go_on(self) -> bool:
        """Continue with the item being applied, and return whether time ran out."""
        return any(self._is_late() for _ in self._presenting)

    def _apply(self, kind: int, data: bytes, frames: int) -> Iterator[object]:
        receiver = self._receiver
        if kind == STATE:
            receiver.read_state(data, frames)
        elif kind == FRAME:
            yield from self._apply_frame(data)
        else:
            receiver.queue_aside(data)
        while receiver.has_aside:
            if (note := receiver.take_aside()) is not None:
                self._apply_note(note)
            yield None
        yield None
