"""Applies the host's frames on a client or a peer, and dispatches each frame's events together.

The order is: joins, spawns, changes of view and owner, field changes, messages and calls, despawns,
leaves, and `Ready`.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.nodes.client.batch import FrameBatch
from replicast.nodes.client.level_objects import LevelObjects
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.client.players import PlayerList
from replicast.nodes.client.presentation import Presentation
from replicast.nodes.client.resync import ResyncRequests
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.nodes.shared.message_codec import unpack_message
from replicast.nodes.shared.rpc import read_call, responder
from replicast.objects import events
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.replication.retained import start_view
from replicast.replication.sender import QueuedNote, encodings_for
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.kinds.composites import LAST_SERIAL

REASONS: Final = (*SpawnReason, SpawnReason.CREATED)  # by their two bits on the wire
# Tells the host that everything sent before it was meant for the former world.
RELOCATION_ACK: Final = QueuedNote(notes.pack_note(notes.Relocated("")))


class FrameApplier:
    """Applies the host's frames and notes to the local world, and turns them into events.

    The `Receiver` decodes a frame, and calls this object for each step and note in it.
    """

    receiver: Receiver

    def __init__(self, manager: ClientManager) -> None:
        self.player_list = PlayerList(manager)
        self.level = LevelObjects(manager)
        self.presentation: Presentation | None = None
        self.ready = False
        self.downloaded = False
        self.has_loaded = False  # the game has called loaded(); the server is yet to be told
        self.loaded = False  # the server has been told that this world's level is loaded
        self._moves = 0
        self._client_manager = manager
        self._world_state = manager.world_state
        self._dispatcher = manager.dispatcher
        self._started = False
        self._batch = FrameBatch(self._client_manager)
        self._resync = ResyncRequests(manager)

    @property
    def tick(self) -> int:
        """The newest tick that has been applied, or 0 before the host has answered."""
        return self.receiver.tick if self._started else 0

    def start(self, presentation: Presentation | None) -> None:
        """Begin a session with a host. With a `presentation`, frames wait until they are due."""
        self._started = True
        if presentation is None:
            agreement = self._client_manager.agreement
            self.receiver = Receiver(self._world_state, agreement, self, NO_LIMIT)
        else:
            self.presentation, self.receiver = presentation, presentation.receiver
            self._client_manager.movement = presentation.movement
            self._client_manager.playout = presentation.playout

    def drop_presentation(self) -> None:
        """Stop interpolating and predicting, because the session with the host has ended."""
        self.presentation = self._client_manager.movement = self._client_manager.playout = None

    # Batches

    def frame(self, data: bytes) -> int:
        """Apply one frame and dispatch its events. Returns 0, since a host has no work limit."""
        batch = self._batch = FrameBatch(self._client_manager)
        withdrawn, received = self._client_manager.withdrawn, self.receiver.received
        unconfirmed = [id for id in withdrawn if id in received]
        late = self._read_frame(data)
        if batch.download is not None:  # an object that a download omits is out of view
            withdrawn.difference_update(id for id in unconfirmed if id not in received)
            for entity in self._world_state.entities.values():
                if entity not in batch.entered and not entity.proposed:
                    batch.leaving.setdefault(entity, (DespawnReason.OUT_OF_VIEW, ""))
        gone = batch.finish(may_keep=batch.download is None and self.downloaded)
        self._world_state.references.relink(self._client_manager.report.changes)
        self._dispatch(batch, late, gone)
        return 0

    def _read_frame(self, data: bytes) -> list[Any]:
        return self.receiver.read_frame(data)

    def _dispatch(self, batch: FrameBatch, late: list[Any], gone: list[Entity]) -> None:
        dispatcher = self._dispatcher
        for entity, reason in batch.spawns.items():
            self._client_manager.report.changes.pop(entity, None)
            dispatcher.spawned(entity, reason)
        for event in batch.events:
            dispatcher.dispatch(event)
        self._client_manager.dispatch_changes()
        farewells = {note.target: note.post for note in late if isinstance(note, notes.Farewell)}
        for note in late:
            if isinstance(note, notes.Post | notes.Invoke | notes.Answer):
                self.note(note)
        for entity in gone:
            post = farewells.get(entity.id)
            detail = batch.leaving[entity][1] if entity in batch.leaving else ""
            dispatcher.despawned(
                entity, DESPAWN_REASONS[entity.despawn_reason], post and self._message(post), detail
            )
        for note in late:
            if not isinstance(note, notes.Post | notes.Invoke | notes.Answer | notes.Farewell):
                self.note(note)
        for id in batch.unlisted:
            dispatcher.later(self.player_list.depart, id, Cause.MOVED)
        if batch.download is not None:
            self.level.downloaded(batch.download.destroyed)
            if not self.downloaded:
                self.downloaded = True
                dispatcher.later(self._become_ready)

    def _become_ready(self) -> None:
        self.ready = True
        self._dispatcher.fire(events.Ready())

    def flush(self) -> None:
        """Dispatch the field changes applied so far, and run the handlers of all queued events."""
        report = self._client_manager.report
        if report.refused or report.unplaced:
            self._resync.request_reported()
        if report.changes:
            self._client_manager.dispatch_changes()
        self._dispatcher.drain()

    # Steps

    def enter(self, entry: SpawnRecord) -> Entity | None:
        """Create or update an object that the host has sent, and return it; None to ignore it."""
        if entry.extra and self.presentation is not None:
            self.presentation.predicted_spawns.match(entry)
        batch, entity = self._batch, self._world_state.entities.get(entry.id)
        self._resync.awaited.discard(entry.id)
        if entity is None:
            return self._spawn(entry)
        if entity.store is not self._world_state.stores[entry.agreed.index]:
            raise Malformed("an object has changed its class")
        batch.entered.add(entity)
        batch.leaving.pop(entity, None)
        if entity.kept:
            entity.kept = False
            batch.events.append(events.ViewChanged(entity.body, True))
        if entity not in batch.spawns:
            for code in entry.agreed.tables:
                decoder = self.receiver.decoder(code)
                batch.lost_rows[entity, decoder.layout.group] = decoder
        self._set_owner(entity, entry.owner)
        mine = entry.owner == self._client_manager.player_id
        if mine and entity.rights and entity.epoch == entry.epoch:
            batch.still_mine.add(entity)
        else:
            entity.epoch = entry.epoch
            self._client_manager.set_rights(entity, mine)
        if entity.proposed:
            entity.proposed = False
            self._world_state.scene.touched.append(entity)
        return entity

    def _spawn(self, entry: SpawnRecord) -> Entity | None:
        entity = self._make(entry)
        if entity is not None:
            self._batch.spawns[entity] = REASONS[entry.reason]
            self._batch.entered.add(entity)
            entity.epoch = entry.epoch
            if entry.owner:
                entity.player, entity.owner = self.player_list.player(entry.owner), entry.owner
                self._client_manager.set_rights(
                    entity, entry.owner == self._client_manager.player_id
                )
        return entity

    def _make(self, entry: SpawnRecord) -> Entity | None:
        manager, index, key, parent = self._client_manager, entry.agreed.index, None, None
        if entry.extra:
            key, parent_id = spawn_info.key_in(entry.extra), spawn_info.parent_in(entry.extra)
            parent = self._world_state.entities.get(parent_id)
            if parent_id and parent is None:
                return None
        if entry.id in manager.withdrawn:
            return None
        entity = manager.make(index) if key is None else self.level.entity_for(key, index)
        if entity is not None:
            manager.adopt(entity, self._world_state, index, entry.id, entry.extra, parent)
        return entity

    def _set_owner(self, entity: Entity, owner: int) -> None:
        if owner != entity.owner:
            self._batch.events.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = self.player_list.player(owner), owner

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Bind a received row to its object, unless the row holds this client's own writes."""
        batch = self._batch
        if batch.lost_rows:
            batch.lost_rows.pop((entity, decoder.layout.group), None)
        if not (entity in batch.still_mine and entity.rights & decoder.table.right):
            decoder.bind(alias, entity)

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Note that the host has withdrawn a row, whose fields revert at the end of the frame."""
        self._batch.lost_rows[entity, decoder.layout.group] = decoder

    def leave(self, id: int, despawn_reason: int) -> None:
        """Note that an object was despawned or has left the view. It goes at the frame's end."""
        self._client_manager.withdrawn.discard(id)
        self._resync.awaited.discard(id)
        if entity := self._world_state.entities.get(id):
            self._batch.leaving[entity] = DESPAWN_REASONS[despawn_reason], ""

    def change_owner(self, id: int, owner: int) -> None:
        """Record an object's new owner, and queue `OwnerChanged`."""
        if entity := self._world_state.entities.get(id):
            self._set_owner(entity, owner)

    # Notes

    def early_note(self, note: Any) -> None:
        """Apply a note that must take effect before the frame's objects are read."""
        match note:
            case notes.Arrived(id, name) if id in self._batch.unlisted:
                del self._batch.unlisted[id]
            case notes.Arrived(id, name):
                self.player_list.arrive(id, name)
            case notes.Whereabouts(here, elsewhere):
                self.player_list.locate(here, elsewhere)
            case notes.TookOver(last_made):
                first = (last_made & LAST_SERIAL) + 1
                self._client_manager.node_state.serials = iter(range(first, LAST_SERIAL + 1))
            case notes.Denied(id, reason):
                self._client_manager.withdrawn.discard(id)
                entity = self._world_state.entities.get(id)
                if entity is not None and entity.proposed:
                    self._batch.leaving[entity] = DespawnReason.REFUSED, reason
            case notes.Retained():
                self._batch.retained = note
            case notes.Download():
                self._batch.download = note
                self._resync.awaited.clear()
                retained, self._batch.retained = self._batch.retained, None
                self._batch.entered.update(start_view(self.receiver, self, retained))
            case notes.Relocated(name):
                self.receiver.reset()
                self._client_manager.sender.queued_notes.append(RELOCATION_ACK)
                self._relocate(name, set())
            case notes.Crossed():
                self._cross(note)

    def _cross(self, note: notes.Crossed) -> None:
        """Enter another zone. The next download keeps or updates what both zones show."""
        manager, carried = self._client_manager, set(note.carried)
        if note.world != self._world_state.name:
            self.receiver.reset()
            self._relocate(note.world, carried)
        elif self.loaded:
            manager.sender.post(notes.Loaded(note.world))
        for entity in self._world_state.entities.values():
            if note.intact and entity.id in carried:
                entity.epoch += 1
            elif entity.proposed and not note.intact:
                self._batch.leaving[entity] = DespawnReason.REFUSED, "the zone was restored"
            elif entity.rights and not entity.proposed:
                self._client_manager.set_rights(entity, False)
        self.open_view()
        # The acknowledgement must be in the same frame that begins the new view.
        manager.sender.queued_notes.insert(0, RELOCATION_ACK)
        self._batch.unlisted = dict.fromkeys(self.player_list.players)
        for id, name in note.players:
            self.early_note(notes.Arrived(id, name))
        self.player_list.locate(self.player_list.players, ())

    def open_view(self) -> None:
        """Open a new view, through which the host is sent the fields that this client writes."""
        encodings = encodings_for(self._world_state, self._client_manager.agreement)
        self._client_manager.sender.open(
            self._world_state, encodings, InterestFilter(0, True), None
        )

    def _relocate(self, name: str, spared: set[int]) -> None:
        for entity in [e for e in self._world_state.entities.values() if e.parent is None]:
            if entity.id not in spared:
                self._client_manager.retire(entity, DespawnReason.OUT_OF_VIEW)
        self._client_manager.withdrawn.clear()
        has_level = self.downloaded or self._moves > 0  # or else it is loading the one it goes to
        self.level.leave(keep_placed=not has_level)
        self.ready = self.downloaded = self.loaded = False
        self.has_loaded &= not has_level
        self._world_state.name = name
        self._moves += 1
        self._dispatcher.later(self._dispatch_move, name, self._moves)

    def _dispatch_move(self, name: str, number: int) -> None:
        """Fire `Moved` only for the last move of a batch, whose level the game must load."""
        if number == self._moves:
            self._dispatcher.fire(events.Moved(name))

    def note(self, note: Any) -> None:
        """Apply a note that takes effect after the frame's objects, such as a message or a call."""
        manager, resolve = self._client_manager, self._world_state.references.resolve
        match note:
            case notes.Post():
                self._dispatcher.dispatch(self._message(note))
            case notes.Invoke():
                self._invoke(note)
            case notes.Answer():
                manager.calls.answered(manager.sender, note, manager.agreement, resolve)
            case notes.Departed(id, cause):
                self._dispatcher.later(self.player_list.depart, id, cause)
            case notes.Unseen(id):
                if (entity := self._world_state.entities.get(id)) and entity.proposed:
                    manager.retire(entity, DespawnReason.OUT_OF_VIEW)
                elif id not in self.receiver.received:
                    manager.withdrawn.discard(id)
            case notes.Forgotten(id):
                manager.withdrawn.discard(id)
                if entity := self._world_state.entities.get(id):
                    manager.retire(entity, DespawnReason.DESTROYED)
            case notes.KeyDestroyed(key):
                self.level.destroy(key)
            case notes.KeyUnknown(key):
                self.level.report(key, placed_here=True)
            case notes.Command() if self.presentation is not None:
                self.presentation.command(note)
            case notes.Audit():
                self._resync.audit(note, self.receiver)
            case _:
                raise Malformed(f"only a client sends {type(note).__name__}")

    def _message(self, post: notes.Post) -> Any:
        return unpack_message(
            post, self._client_manager.agreement, self._world_state.references.resolve, None
        )

    def _invoke(self, note: notes.Invoke) -> None:
        manager, world_state = self._client_manager, self._world_state
        entity = world_state.entities.get(note.target) or world_state.departing.get(note.target)
        sender, resolve = manager.sender, world_state.references.resolve
        if call := read_call(note, entity, sender, manager.agreement, resolve):
            call.respond = responder(sender, note.question, call.signature.result, MAX_WEIGHT)
            call.caller = self.player_list.player(note.caller)
            manager.calls.run(call)
