"""Holds what arrives until its tick is drawn, so that everything happens in step with the motion.

The bytes are read twice. A *scout* reads them on arrival and touches no object: it only feeds the
smoothers, which need the states ahead. The client's real receiver reads them when they are due.
Both meet the same rows in the same order, which is how a row finds its track. They also skip the
same states, those that overtook their frame, so what is drawn agrees with what is presented.
"""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Final

from replicast.kernel.bits import BitReader
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.motion.interpolator import Interpolator
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.negotiation import SharedSchema
from replicast.replication import notes
from replicast.replication.receiver import Listener, Receiver, SpawnRecord, split_aside
from replicast.replication.world_state import WorldState

FRAME: Final = 0  # within a tick, these are due in this order
STATE: Final = 1
ASIDE: Final = 2


class _LookaheadReceiver(Receiver):
    """A receiver with the right to nothing."""

    def __init__(
        self, playout: Playout, world_state: WorldState, agreement: SharedSchema, limit: int
    ) -> None:
        super().__init__(world_state, agreement, self, limit)
        self.tracks: dict[tuple[int, int], deque[int]] = {}  # by id and table, oldest first
        self._smoothers = playout.smoothers

    def make_decoder(self, code: int) -> DeltaDecoder:
        decoder = super().make_decoder(code)
        decoder.interpolator = self._smoothers.get(code)
        return decoder

    def row_added(self, id: int, code: int, alias: int, entity: Entity | None) -> None:
        if code in self._smoothers:
            self.tracks.setdefault((id, code), deque()).append(self.decoder(code).track(alias))

    def early_note(self, note: Any) -> None:
        if isinstance(note, notes.Download | notes.Relocated | notes.Crossed):
            self.reset()

    def enter(self, entry: SpawnRecord) -> None: ...
    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None: ...
    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None: ...
    def leave(self, id: int, fate: int) -> None: ...
    def change_owner(self, id: int, owner: int) -> None: ...


class DelayedReceiver(Receiver):
    """The client's real receiver, which binds each row to the track that the scout opened."""

    playout: Playout

    def row_added(self, id: int, code: int, alias: int, entity: Entity | None) -> None:
        if interpolator := self.playout.smoothers.get(code):
            interpolator.bind(self.playout.scout.tracks[id, code][0], entity)

    def row_dropped(self, id: int, code: int) -> None:
        if interpolator := self.playout.smoothers.get(code):
            tracks = self.playout.scout.tracks
            interpolator.close(tracks[id, code].popleft())
            if not tracks[id, code]:
                del tracks[id, code]


class Playout:
    """To a session, this is both the receiver and its listener."""

    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        presenter: DelayedReceiver,
        corrected: Callable[[notes.Correction], None],
        foreseen: Callable[[notes.Command], None],
    ) -> None:
        """The two functions are given their notes on arrival. A command is presented as well."""
        self.smoothers = {
            code: Interpolator(world_state.stores[agreed.index].tables[layout.group], layout)
            for code, (agreed, layout) in enumerate(agreement.tables)
            if layout.smooth
        }
        self.scout = _LookaheadReceiver(self, world_state, agreement, presenter._limit)
        self.state_tick = 0  # of what is never sent again, and so tells the time: not of frames
        self._presenter = presenter
        self._corrected = corrected
        self._foreseen = foreseen
        # The tick, the kind, a serial, the data, and how many frames had arrived before it.
        self._queue: list[tuple[int, int, int, bytes, int]] = []
        self._serials = itertools.count()
        presenter.playout = self

    def read_state(self, data: bytes) -> None:
        self.scout.read_state(data)
        tick = BitReader(data[:16]).counter()
        self.state_tick = max(self.state_tick, tick)
        self._hold(tick, STATE, data)

    def frame(self, data: bytes) -> int:
        for note in self.scout.read_frame(data):
            if isinstance(note, notes.Command):
                self._foreseen(note)
        self._hold(self.scout.frame_tick, FRAME, data)
        return 0

    def queue_aside(self, data: bytes) -> None:
        note = split_aside(data)[1]
        if notes.type_of(note) is notes.Correction:
            correction = notes.unpack_note(note)
            self.state_tick = max(self.state_tick, correction.tick)
            self.scout.tick = max(self.scout.tick, correction.tick)
            self._corrected(correction)
        else:
            self._hold(self.scout.tick, ASIDE, data)

    def asides(self) -> Iterator[Any]:
        return iter(())

    def note(self, note: Any) -> None:
        raise NotImplementedError("no aside is due on arrival")

    def flush(self) -> None:
        """Nothing has been applied, so there is nothing to announce."""

    def _hold(self, tick: int, kind: int, data: bytes) -> None:
        heapq.heappush(self._queue, (tick, kind, next(self._serials), data, self.scout.frames))

    def present(self, time: float, listener: Listener) -> None:
        """Apply and announce all that is due by `time`."""
        queue, presenter = self._queue, self._presenter
        while queue and queue[0][0] <= time:
            _, kind, _, data, frames = heapq.heappop(queue)
            if kind == STATE:
                presenter.read_state(data, frames)
                continue
            if kind == FRAME:
                listener.flush()
                listener.frame(data)
            else:
                presenter.queue_aside(data)
            for note in presenter.asides():
                listener.note(note)
        listener.flush()

    def newest(self, entity: Entity, column: Column) -> Any:
        """The last value of a numeric field to have arrived; None if its row is not held."""
        holding = self.scout.holdings.get(entity.id)
        for code, alias in holding.aliases.items() if holding else ():
            decoder = self.scout.decoder(code)
            if any(each.name == column.name for each in decoder.layout.columns):
                return decoder.newest_value(alias, column)
        return None
