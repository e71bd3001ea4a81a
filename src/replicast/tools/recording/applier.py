"""Applies a recording's records to a world, as one frame however many records there are.

A seek applies a keyframe and the ticks after it. Its events are therefore only the difference
between where it began and where it ended, and an object that exists at both stays the same Python
object.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from replicast.kernel.bits import NO_LIMIT
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.batch import FrameBatch
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.objects.class_layout import layout_of
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.tools.recording.file import KEYFRAME, Record


class RecordApplier(FrameApplier):
    """A `FrameApplier` that reads records from a file in place of frames from a host."""

    def __init__(self, manager: ClientManager) -> None:
        super().__init__(manager)
        self.receiver = Receiver(self._world_state, manager.agreement, self, NO_LIMIT)
        self._records: Iterable[Record] = ()
        self._seeking = False
        self._present: dict[int, str] = {}  # the players, as the records read so far have them
        self._elsewhere: set[int] = set()  # those of them who are in other worlds
        self._causes: dict[int, str] = {}
        for store in manager.world_state.stores:
            store.kept = False

    def play(self, records: Iterable[Record], *, seeking: bool) -> None:
        """Apply `records` and dispatch their events. With `seeking`, skip messages and calls."""
        self._records, self._seeking = records, seeking
        self.frame(b"")
        self.flush()
        self._world_state.finish_tick()
        self._client_manager.sender.queued_notes.clear()  # there is nobody to write to

    def _read_frame(self, data: bytes) -> list[Any]:
        late = []
        for record in self._records:
            parts = record.parts
            if record.kind == KEYFRAME:
                self.receiver.frames = 0
                self._apply_keyframe_header(json.loads(parts[0]))
                parts = parts[1:]
            if parts[0]:
                late += self._filter_notes(self.receiver.read_frame(parts[0]))
            for state in parts[1:]:
                self.receiver.read_state(state)
        return late + self._reconcile_players()

    # Players

    def _apply_keyframe_header(self, header: dict[str, Any]) -> None:
        self._world_state.name = str(header["world"])
        self._present = {int(id): str(name) for id, name in header["players"]}
        self._elsewhere = set(map(int, header.get("elsewhere", ())))

    def early_note(self, note: Any) -> None:
        """Track the players without dispatching events yet, and apply other notes as usual."""
        if isinstance(note, notes.Arrived):
            self._present[note.player] = note.name
        elif isinstance(note, notes.Whereabouts):
            self._elsewhere = set(note.elsewhere)
        else:
            super().early_note(note)

    def _filter_notes(self, late: list[Any]) -> list[Any]:
        """Record departures, and return the other notes to dispatch. A seek dispatches none."""
        kept = []
        for note in late:
            if isinstance(note, notes.Departed):
                self._present.pop(note.player, None)
                self._causes[note.player] = note.cause
            elif not self._seeking:
                kept.append(note)
        return kept

    def _reconcile_players(self) -> list[notes.Departed]:
        """Dispatch `Joined` for each new player, and return a note for each who has left."""
        present, causes, self._causes = self._present, self._causes, {}
        player_list = self.player_list
        for id in [id for id in present if id not in player_list.players]:
            player_list.arrive(id, present[id])
        gone = [id for id in player_list.players if id not in present]
        player_list.players = {id: player_list.players[id] for id in (*present, *gone)}
        player_list.locate(present.keys() - self._elsewhere, self._elsewhere)
        return [notes.Departed(id, causes.get(id, Cause.CLOSED.value)) for id in gone]

    # Objects

    def _make(self, entry: SpawnRecord) -> Entity | None:
        key = spawn_info.key_in(entry.extra)
        unplaced = key is not None and not self.level.has(key)  # and so like any other object
        return super()._make(entry._replace(extra=b"") if unplaced else entry)

    def _dispatch(self, batch: FrameBatch, late: list[Any], gone: list[Entity]) -> None:
        if self._seeking:
            passing = batch.spawns.keys() & gone
            gone = [entity for entity in gone if entity not in passing]
            for entity in passing:
                del batch.spawns[entity]
                self._client_manager.report.changes.pop(entity, None)
            batch.events = [e for e in batch.events if self._is_relevant(e, batch)]
            self._restore_order()
        super()._dispatch(batch, late, gone)

    def _is_relevant(self, event: Any, batch: FrameBatch) -> bool:
        entity: Entity = event.obj.__entity__
        return entity.alive and entity not in batch.spawns

    def _restore_order(self) -> None:
        """Put each object that a seek brings back in its original place in `world.all`."""
        world_state = self._world_state
        for members in world_state.members:
            members.clear()
        for id in self.receiver.received:
            if (entity := world_state.entities.get(id)) is not None and entity.store is not None:
                entity.order = world_state.changes = world_state.changes + 1
                world_state.members[entity.store.index][entity] = entity.body

    def _invoke(self, note: notes.Invoke) -> None:
        world_state = self._world_state
        entity = world_state.entities.get(note.target) or world_state.departing.get(note.target)
        if entity is not None and layout_of(entity).calls:  # a stand-in has none
            super()._invoke(note)
