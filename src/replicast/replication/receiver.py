"""Reads the frames, asides and state packets of one `Sender`, as far as `Rights` allow."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from replicast.kernel.bits import NO_LIMIT, BitReader, Malformed
from replicast.kernel.delta.decoder import DeltaDecoder, read_state
from replicast.kernel.delta.steps import StepReader
from replicast.kernel.tables.entity import Entity
from replicast.objects.schema_comparison import AgreedClass, SharedSchema
from replicast.replication.download import open_steps
from replicast.replication.foreign_fields import table_as_sent
from replicast.replication.notes import EARLY, LargeValue, type_of, unpack_note
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import MOST_BLOCKS

MAX_WAITING_BYTES = 48 << 20  # the total size of the asides that arrived before their frames
ENTRY_COST = 64  # bytes of overhead counted for each entry in a queue
# A sender's limits on objects, steps and waiting asides are multiples of its limit on notes.
OBJECTS_PER_NOTE = 64
STEPS_PER_NOTE = 2 * OBJECTS_PER_NOTE  # one step removes an object, and one adds its replacement
ASIDES_PER_NOTE = 8  # limited because one frame can release all of them at once
MOST_PLAYERS = MOST_BLOCKS  # a player's id is also the number of their block of object ids


class SpawnRecord(NamedTuple):
    """Holds what a frame's enter step says about an object, apart from its rows."""

    id: int
    agreed: AgreedClass
    reason: int
    owner: int
    epoch: int
    extra: bytes
    visibility: bytes


class Rights(Protocol):
    """Decides which of a sender's steps are allowed, and applies them to the world."""

    def early_note(self, note: Any) -> None:
        """Apply a note that must take effect before the steps of its frame."""

    def enter(self, entry: SpawnRecord) -> Entity | None:
        """Return the entity that the following rows belong to, or None to ignore those rows."""

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Attach a row that has just been read to its entity, if the sender may write it."""

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Handle the sender's removal of one of an entity's rows."""

    def leave(self, id: int, despawn_reason: int) -> None:
        """Handle the sender's removal of an object. The reason is the leave step's code."""

    def change_owner(self, id: int, owner: int) -> None:
        """Handle a step that gives an object to the player with id `owner`, or 0 for nobody."""


class Listener(Protocol):
    """Applies the frames and notes that a session receives, and turns them into events."""

    def frame(self, data: bytes) -> int:
        """Apply a frame, and return how many steps and notes it had."""

    def note(self, note: Any) -> None:
        """Apply one decoded note."""

    def flush(self) -> None:
        """Dispatch the events for everything that has been applied since the last flush."""


@dataclass(slots=True)
class ReceivedObject:
    """Records an object that the sender has sent. `entity` is None if its rows are ignored."""

    id: int
    agreed: AgreedClass
    entity: Entity | None
    aliases: dict[int, int]  # by table


class _Decoders(dict[int, DeltaDecoder]):
    """Maps table numbers to decoders, and creates each decoder when it is first needed."""

    def __init__(self, make: Callable[[int], DeltaDecoder]) -> None:
        self._make = make

    def __missing__(self, code: int) -> DeltaDecoder:
        decoder = self[code] = self._make(code)
        return decoder


class Receiver(StepReader):
    """Decodes what one sender writes into a world, and tracks that sender's objects and rows."""

    received: dict[int, ReceivedObject]
    _rights: Rights
    _decoders: _Decoders

    early_kinds: tuple[type, ...] = EARLY  # of the notes that go to `Rights.early_note`

    def __init__(
        self, world_state: WorldState, agreement: SharedSchema, rights: Rights, limit: int
    ) -> None:
        """`limit` is the most notes in a frame. The limits on steps and objects scale with it."""
        decoders, types = _Decoders(self.make_decoder), (SpawnRecord, ReceivedObject)
        super().__init__(agreement.classes, rights, decoders, types, MOST_PLAYERS)
        self.frames = 0  # how many frames have been applied
        self.tick = 0  # the newest tick in any frame or state packet
        self.from_player = False  # whether the checks for NaN and infinity apply to the sender
        self.most_note_bytes = NO_LIMIT  # in one frame, unless it has only one note
        self.most_note_weight = NO_LIMIT
        self._world_state = world_state
        self._agreement = agreement
        self.note_limit = limit
        self._view_start_tick = 0
        self._source = BitReader()
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._waiting_bytes = 0

    def make_decoder(self, code: int) -> DeltaDecoder:
        """Create the decoder for a table number, or raise `Malformed` if there is no such table."""
        if not 0 <= code < len(self._agreement.tables):
            raise Malformed("a table is not in the schema")
        agreed, layout = self._agreement.tables[code]
        table = table_as_sent(self._world_state, agreed, layout, self._agreement.warn)
        decoder = DeltaDecoder(table, layout, self._world_state.manager.report)
        decoder.from_player = self.from_player
        return decoder

    def reset(self) -> None:
        """Start a new view at the current frame: forget all rows, and ignore earlier packets."""
        self._view_start_tick = self.frame_tick
        for received in self.received.values():
            for code in received.aliases:
                self.row_dropped(received.id, code)
        self._decoders.clear()
        self.received.clear()

    def read_state(self, data: bytes, frames: int = NO_LIMIT) -> None:
        """Apply a state packet.

        If the packet has been held back, `frames` is the number of frames that arrived before it.
        """
        if self.deaf:
            return
        self._source.load(data)
        tick = read_state(
            self._source, self._decoders, self._view_start_tick, min(frames, self.frames)
        )
        if tick > self.tick:
            self.tick = tick

    def read_frame(self, data: bytes) -> list[Any]:
        """Apply the early notes and the steps, and return the other notes."""
        self.frames += 1
        notes = [self.unpack(note) for note in self._read_notes(data)]
        self.apply_steps()
        return notes

    def open_frame(self, data: bytes) -> tuple[list[bytes], Iterator[bool]]:
        """Apply a frame's early notes, and return its other notes and an iterator over its steps.

        The notes are still packed. The iterator applies one step each time that it is advanced. The
        caller must count the frame in `frames`.
        """
        return self._read_notes(data), self._each_step()

    def _read_notes(self, data: bytes) -> list[bytes]:
        source = BitReader(data)
        self.frame_tick = tick = source.counter()
        if tick == 0:
            raise Malformed("a frame has no tick")
        self.tick = max(self.tick, tick)
        packed = [source.blob() for _ in range(source.below(self.note_limit + 1, 0))]
        if len(packed) > 1 and sum(map(len, packed)) > self.most_note_bytes:
            raise Malformed("a frame has more bytes of messages than may go together")
        late = []
        for note in packed:
            if type_of(note) in self.early_kinds:
                self._rights.early_note(self.unpack(note))
            else:
                late.append(note)
        source.bits(source.left % 8)
        if not self.from_player:
            open_steps(data, source)
        limit = self.note_limit
        self.begin_steps(source, STEPS_PER_NOTE * limit, OBJECTS_PER_NOTE * limit)
        return late

    def unpack(self, note: bytes) -> Any:
        """Decode a note, and raise `Malformed` if it is heavier than `most_note_weight`."""
        return unpack_note(note, self.most_note_weight)

    def _each_step(self) -> Iterator[bool]:
        """Apply the frame's steps, and yield after each one whether another follows."""
        while self.has_step():
            yield self.apply_step()

    def decoder(self, code: int) -> DeltaDecoder:
        """Return the decoder for a table number, and create it if this is its first use."""
        return self._decoders[code]

    def tick_of(self, entity: Entity, group: int) -> int:
        """Return the sender's tick of the values held for an object's group, or 0 if none."""
        received = self.received.get(entity.id)
        for code, alias in (
            received.aliases.items() if received and received.entity is entity else ()
        ):
            if (decoder := self._decoders[code]).layout.group == group:
                return decoder.newest(alias)
        return 0

    def row_ticks(self) -> Iterator[tuple[Entity, int, int]]:
        """Yield the entity, the group and the sender's tick for each row of each live object."""
        for received in self.received.values():
            if received.entity is not None and received.entity.alive:
                for code, alias in received.aliases.items():
                    decoder = self._decoders[code]
                    yield received.entity, decoder.layout.group, decoder.newest(alias)

    def row_of(self, id: int, code: int) -> tuple[Entity, DeltaDecoder, int] | None:
        """Return a row's entity, decoder and alias, or None if the row or its object is gone."""
        received = self.received.get(id)
        if received and received.entity and received.entity.alive and code in received.aliases:
            return received.entity, self._decoders[code], received.aliases[code]
        return None

    # Asides

    def queue_aside(self, data: bytes) -> None:
        """Queue a received aside until the frame that it depends on has been applied."""
        self.wait_for(*split_aside(data))

    @property
    def waiting(self) -> tuple[tuple[int, bytes], ...]:
        """The queued asides, each as the number of the frame that it needs and its packed note."""
        return tuple(self._waiting)

    def wait_for(self, frame: int, note: bytes) -> None:
        """Queue a packed note until `frame` frames have been applied. Raise if too many wait."""
        self._waiting.append((frame, note))
        self._waiting_bytes += len(note) + ENTRY_COST
        too_many = len(self._waiting) > ASIDES_PER_NOTE * self.note_limit
        if too_many or self._waiting_bytes > MAX_WAITING_BYTES:
            raise Malformed("too many messages wait for a frame that does not come")

    def asides(self) -> Iterator[Any]:
        """Yield the queued notes whose frames have been applied, in order of arrival.

        A `LargeValue` is applied here, and is not yielded.
        """
        while self.has_aside:
            if (note := self.take_aside()) is not None:
                yield note

    @property
    def has_aside(self) -> bool:
        """Whether the oldest queued aside is ready, because its frame has been applied."""
        return bool(self._waiting) and self._waiting[0][0] <= self.frames

    def take_aside(self) -> Any:
        """Remove and return the oldest aside's note. Apply a large value, and return None."""
        data = self._waiting.popleft()[1]
        self._waiting_bytes -= len(data) + ENTRY_COST
        note = self.unpack(data)
        if not isinstance(note, LargeValue):
            return note
        self._apply_large(note)
        return None

    def _apply_large(self, note: LargeValue) -> None:
        received = self.received.get(note.target)
        if received is None or note.table not in received.aliases:
            return
        entity, decoder = received.entity, self._decoders[note.table]
        if not 0 <= note.field < len(decoder.layout.columns):
            raise Malformed("a large value names no field")
        if entity is None or note.epoch == entity.epoch or not decoder.table.relayed:
            offset = decoder.layout.columns[note.field].offset
            decoder.large_value(received.aliases[note.table], offset, note.data, note.tick)


def split_aside(data: bytes) -> tuple[int, bytes]:
    """Split an aside into the number of the frame that it waits for, and its packed note."""
    source = BitReader(data[:16])
    size = source.left
    return source.counter(), data[(size - source.left + 7) // 8 :]
