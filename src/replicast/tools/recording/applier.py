"""Applies records to a world. However many they are, a client's `FrameApplier` sees one frame.

So a seek, which is a keyframe and the ticks after it, is announced as the difference between where
it began and where it ended, and an object that exists at both stays the same Python object.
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
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.tools.recording.file import KEYFRAME, Record


class _RecordReceiver(Receiver):
    def __init__(self, reel: RecordApplier, client_manager: ClientManager) -> None:
        super().__init__(client_manager.world_state, client_manager.agreement, reel, NO_LIMIT)
        self.records: Iterable[Record] = ()
        self._reel = reel

    def read_frame(self, data: bytes) -> list[Any]:
        late = []
        for record in self.records:
            parts = record.parts
            if record.kind == KEYFRAME:
                self.frames = 0
                self._reel.set_scene(json.loads(parts[0]))
                parts = parts[1:]
            if parts[0]:
                late += self._reel.sift(super().read_frame(parts[0]))
            for state in parts[1:]:
                self.read_state(state)
        return late + self._reel.call_the_roll()


class RecordApplier(FrameApplier):
    def __init__(self, client_manager: ClientManager) -> None:
        super().__init__(client_manager)
        self.receiver = self._splicer = _RecordReceiver(self, client_manager)
        self._seeking = False
        self._present: dict[int, str] = {}  # the players, as the records read so far have them
        self._elsewhere: set[int] = set()  # those of them who are in other worlds
        self._causes: dict[int, str] = {}
        for store in client_manager.world_state.stores:
            store.kept = False

    def play(self, records: Iterable[Record], *, seeking: bool) -> None:
        self._splicer.records, self._seeking = records, seeking
        self.frame(b"")
        self.flush()
        self._world_state.finish_tick()
        self._client_manager.sender.queued_notes.clear()  # there is nobody to write to

    # Players

    def set_scene(self, setting: dict[str, Any]) -> None:
        self._world_state.name = str(setting["world"])
        self._present = {int(id): str(name) for id, name in setting["players"]}
        self._elsewhere = set(map(int, setting.get("elsewhere", ())))

    def early_note(self, note: Any) -> None:
        if isinstance(note, notes.Arrived):
            self._present[note.player] = note.name
        elif isinstance(note, notes.Whereabouts):
            self._elsewhere = set(note.elsewhere)
        else:
            super().early_note(note)

    def sift(self, late: list[Any]) -> list[Any]:
        """The notes to announce: none of those that a seek passes over."""
        kept = []
        for note in late:
            if isinstance(note, notes.Departed):
                self._present.pop(note.player, None)
                self._causes[note.player] = note.cause
            elif not self._seeking:
                kept.append(note)
        return kept

    def call_the_roll(self) -> list[notes.Departed]:
        """Announce who has come, and return who has gone."""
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
            batch.events = [e for e in batch.events if self._is_news(e, batch)]
            self._restore_order()
        super()._dispatch(batch, late, gone)

    def _is_news(self, event: Any, batch: FrameBatch) -> bool:
        entity: Entity = event.obj.__entity__
        return entity.alive and entity not in batch.spawns

    def _restore_order(self) -> None:
        """An object that a seek brings back takes its old place in `world.all`."""
        world_state = self._world_state
        for members in world_state.members:
            members.clear()
        for id in self.receiver.holdings:
            if (entity := world_state.entities.get(id)) is not None and entity.store is not None:
                entity.order = world_state.changes = world_state.changes + 1
                world_state.members[entity.store.index][entity] = entity.body

    def _invoke(self, note: notes.Invoke) -> None:
        entity = self._world_state.entities.get(note.target) or self._world_state.departing.get(
            note.target
        )
        if entity is not None and entity.class_layout.calls:  # a stand-in has none
            super()._invoke(note)
