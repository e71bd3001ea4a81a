"""The playout buffer, which holds what arrives until its tick is drawn.

This keeps events in step with the interpolated motion. The bytes are read twice. A lookahead
receiver, the *scout*, reads them on arrival and touches no object: it only feeds the interpolators,
which need the states ahead. The client's real receiver reads them when they are due. Both meet the
same rows in the same order, which is how a row finds its track. They also skip the same states,
those that overtook their frame, so what is drawn agrees with what is presented.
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
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.receiver import Listener, Receiver, SpawnRecord, split_aside
from replicast.replication.retained import start_view
from replicast.replication.world_state import WorldState

FRAME: Final = 0  # within a tick, these are due in this order
STATE: Final = 1
ASIDE: Final = 2


class _LookaheadReceiver(Receiver):
    """Reads data on arrival to feed the interpolators, and changes no object."""

    early_kinds = (notes.Retained, notes.Download, notes.Relocated)

    def __init__(
        self,
        interpolators: dict[int, Interpolator],
        world_state: WorldState,
        agreement: SharedSchema,
        limit: int,
    ) -> None:
        super().__init__(world_state, agreement, self, limit)
        self.tracks: dict[tuple[int, int], deque[int]] = {}  # by id and table, oldest first
        self._interpolators = interpolators
        self._retained: notes.Retained | None = None

    def read_commands(self, frame: bytes) -> list[notes.Command]:
        """Apply a frame's steps, and return its commands. Other notes stay packed until due."""
        self.frames += 1
        packed = self._read_notes(frame)
        commands = [self.unpack(note) for note in packed if notes.type_of(note) is notes.Command]
        self.apply_steps()
        return commands

    def make_decoder(self, code: int) -> DeltaDecoder:
        """Return a table's decoder, connected to the table's interpolator if it has one."""
        decoder = super().make_decoder(code)
        decoder.interpolator = self._interpolators.get(code)
        return decoder

    def row_added(self, id: int, code: int, alias: int, entity: Entity | None) -> None:
        """Open an interpolation track for a new row."""
        if code in self._interpolators:
            self.tracks.setdefault((id, code), deque()).append(self.decoder(code).track(alias))

    def early_note(self, note: Any) -> None:
        """Forget all rows but the retained ones when the sender starts a new view."""
        if isinstance(note, notes.Retained):
            self._retained = note
        elif isinstance(note, notes.Download | notes.Relocated):
            start_view(self, self, self._retained)
            self._retained = None

    def enter(self, entry: SpawnRecord) -> None:
        """Ignore an object that enters the view."""

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Leave the row unbound, so that it writes to no object."""

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Do nothing, since no row is bound."""

    def leave(self, id: int, despawn_reason: int) -> None:
        """Ignore an object that leaves the view."""

    def change_owner(self, id: int, owner: int) -> None:
        """Ignore a change of owner."""


class DelayedReceiver(Receiver):
    """Reads data when it is due, and binds each row to the track that was opened on its arrival."""

    # A `Playout` shares these two when it is made.
    interpolators: dict[int, Interpolator]
    tracks: dict[tuple[int, int], deque[int]]

    def row_added(self, id: int, code: int, alias: int, entity: Entity | None) -> None:
        """Bind the oldest track of a new row to its object."""
        if interpolator := self.interpolators.get(code):
            interpolator.bind(self.tracks[id, code][0], entity)

    def row_dropped(self, id: int, code: int) -> None:
        """Close the oldest track of a row that has been removed."""
        if interpolator := self.interpolators.get(code):
            interpolator.close(self.tracks[id, code].popleft())
            if not self.tracks[id, code]:
                del self.tracks[id, code]


class Playout:
    """Queues frames, states and asides by tick. A session uses it as its reader and listener."""

    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        receiver: DelayedReceiver,
        on_correction: Callable[[notes.Correction], None],
        on_command: Callable[[notes.Command], None],
    ) -> None:
        """The two callbacks get their notes on arrival. A command is also applied when due."""
        self.interpolators = {
            code: Interpolator(world_state.stores[agreed.index].tables[layout.group], layout)
            for code, (agreed, layout) in enumerate(agreement.tables)
            if layout.smooth
        }
        self.lookahead = _LookaheadReceiver(
            self.interpolators, world_state, agreement, receiver.note_limit
        )
        self.state_tick = 0  # sets the clock; frames do not count, since they may be resent
        self._receiver = receiver
        self._on_correction = on_correction
        self._on_command = on_command
        # The tick, the kind, a serial, the data, and how many frames had arrived before it.
        self._queue: list[tuple[int, int, int, bytes, int]] = []
        self._serials = itertools.count()
        receiver.interpolators, receiver.tracks = self.interpolators, self.lookahead.tracks

    def read_state(self, data: bytes) -> None:
        """Feed a state packet to the interpolators, and queue it until its tick is due."""
        self.lookahead.read_state(data)
        tick = BitReader(data[:16]).counter()
        self.state_tick = max(self.state_tick, tick)
        self._hold(tick, STATE, data)

    def frame(self, data: bytes) -> int:
        """Read ahead in a frame, and queue it until its tick is due. Returns a cost of 0."""
        for command in self.lookahead.read_commands(data):
            self._on_command(command)
        self._hold(self.lookahead.frame_tick, FRAME, data)
        return 0

    def queue_aside(self, data: bytes) -> None:
        """Pass a correction on at once, or queue any other aside for the newest tick."""
        note = split_aside(data)[1]
        if notes.type_of(note) is notes.Correction:
            correction = notes.unpack_note(note)
            self.state_tick = max(self.state_tick, correction.tick)
            self.lookahead.tick = max(self.lookahead.tick, correction.tick)
            self._on_correction(correction)
        else:
            self._hold(self.lookahead.tick, ASIDE, data)

    def asides(self) -> Iterator[Any]:
        """Return no asides, since they are delivered by `present`."""
        return iter(())

    def note(self, note: Any) -> None:
        """Raise, since `asides` never yields a note for the session to deliver."""
        raise NotImplementedError("no aside is due on arrival")

    def flush(self) -> None:
        """Do nothing, since nothing is applied on arrival."""

    def _hold(self, tick: int, kind: int, data: bytes) -> None:
        heapq.heappush(self._queue, (tick, kind, next(self._serials), data, self.lookahead.frames))

    @property
    def next_tick(self) -> int | None:
        """The tick of the first thing that is waiting, or None if nothing is."""
        return self._queue[0][0] if self._queue else None

    def present(self, time: float, listener: Listener) -> None:
        """Apply everything that is due by the tick `time`, and have `listener` dispatch it."""
        queue, receiver = self._queue, self._receiver
        while queue and queue[0][0] <= time:
            _, kind, _, data, frames = heapq.heappop(queue)
            if kind == STATE:
                receiver.read_state(data, frames)
                continue
            if kind == FRAME:
                listener.flush()
                listener.frame(data)
            else:
                receiver.queue_aside(data)
            for note in receiver.asides():
                listener.note(note)
        listener.flush()

    def newest(self, entity: Entity, column: Column) -> Any:
        """Return a numeric field's newest received value; None for another field or no row."""
        holding = None if column.kind.form == "blob" else self.lookahead.received.get(entity.id)
        for code, alias in holding.aliases.items() if holding else ():
            decoder = self.lookahead.decoder(code)
            if any(each.name == column.name for each in decoder.layout.columns):
                return decoder.newest_value(alias, column)
        return None
