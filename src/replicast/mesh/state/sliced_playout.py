"""A playout for what another peer sends, which stops between parts when its time is up.

A frame is read twice, on arrival and when it is due, and either reading may take several updates.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from replicast.kernel.bits import Malformed
from replicast.nodes.server.frame_slicer import PART_STEPS
from replicast.nodes.server.hosted_player import MAX_UPWARD
from replicast.objects.negotiation import SharedSchema
from replicast.replication.receiver import ENTRY_COST, Listener
from replicast.replication.world_state import WorldState
from replicast.timeline.playout import ASIDE, FRAME, STATE, Playout

if TYPE_CHECKING:
    from replicast.mesh.state.direct_session import DirectSession


class SlicedPlayout(Playout):
    """It is also its session's chore."""

    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        line: DirectSession,
        is_late: Callable[[], bool],
    ) -> None:
        super().__init__(world_state, agreement, line, line.note, line.note)
        self.scout.most_note_bytes = line.most_note_bytes
        self.scout.most_note_weight = line.most_note_weight
        self.behind = False  # whether something that is due has had to wait
        self._line = line
        self._held = 0  # bytes
        self._is_late = is_late
        self._arriving: tuple[bytes, Iterator[bool]] = b"", iter(())
        self._presenting: Iterator[object] = iter(())

    # On arrival

    def frame(self, data: bytes) -> int:
        self._arriving = data, self.scout.open_frame(data)[1]
        return self.proceed()

    def proceed(self) -> int:
        data, steps = self._arriving
        if sum(islice(steps, PART_STEPS)) == PART_STEPS:
            self._line.session.put_off(self)
        else:
            self.scout.frames += 1
            self._hold(self.scout.frame_tick, FRAME, data)
        return 0

    def remains(self) -> bytes:
        """Nothing: a sideline never moves to another process."""
        return b""

    def queue_aside(self, data: bytes) -> None:
        self._hold(self.scout.tick, ASIDE, data)

    def _hold(self, tick: int, kind: int, data: bytes) -> None:
        super()._hold(tick, kind, data)
        self._held += len(data) + ENTRY_COST
        if self._held > MAX_UPWARD:
            raise Malformed("more state waits for its tick than can be kept")

    # When it is due

    def present(self, time: float, listener: Listener) -> None:
        while not (behind := self._go_on()) and self._queue and self._queue[0][0] <= time:
            _, kind, _, data, frames = heapq.heappop(self._queue)
            self._held -= len(data) + ENTRY_COST
            if kind == FRAME:
                listener.flush()
            self._presenting = self._apply(kind, data, frames)
        self.behind = behind
        listener.flush()

    def _go_on(self) -> bool:
        """Returns whether it had to stop."""
        return any(self._is_late() for _ in self._presenting)

    def _apply(self, kind: int, data: bytes, frames: int) -> Iterator[object]:
        line = self._line
        if kind == STATE:
            line.read_state(data, frames)
        elif kind == FRAME:
            yield from line.apply_frame(data)
        else:
            line.queue_aside(data)
        while line.has_aside:
            if (note := line.take_aside()) is not None:
                line.note(note)
            yield None
        yield None
