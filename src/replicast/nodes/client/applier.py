"""Applies the host's frames on a client or a peer, and announces each as one batch:

joins, spawns, changes of view and owner, changes, messages and calls, despawns, leaves, `Ready`.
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
from replicast.nodes.client.resync import ResyncRequests
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import FATES
from replicast.nodes.shared.message_codec import unpack_message, unpack_values
from replicast.nodes.shared.rpc import responder, signature_of
from replicast.objects import events
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.replication.sender import QueuedNote, routes_for
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.kinds.composites import LAST_SERIAL

REASONS: Final = (*SpawnReason, SpawnReason.CREATED)  # by their two bits on the wire
ECHO: Final = QueuedNote(
    notes.pack_note(notes.Relocated(""))
)  # all before it was for the former world


class FrameApplier:
    receiver: Receiver

    def __init__(self, visitor: ClientManager) -> None:
        self.company = PlayerList(visitor)
        self.level = LevelObjects(visitor)
        self.ready = False
        self.downloaded = False
        self.has_loaded = False  # whether the game has said so, and the server is yet to be told
        self.loaded = False  # whether the server has been told so, of this world
        self._moves = 0
        self._visitor = visitor
        self._home = visitor.home
        self._announcer = visitor.announcer
        self._started = False
        self._batch = FrameBatch(self._visitor)
        self._repairs = ResyncRequests(visitor)

    @property
    def tick(self) -> int:
        return self.receiver.tick if self._started else 0

    def start(self) -> None:
        self._started = True
        cinema, agreement = self._visitor.cinema, self._visitor.agreement
        self.receiver = (
            cinema.presenter if cinema else Receiver(self._home, agreement, self, NO_LIMIT)
        )

    # Batches

    def frame(self, data: bytes) -> int:
        batch = self._batch = FrameBatch(self._visitor)
        withdrawn, holdings = self._visitor.withdrawn, self.receiver.holdings
        unconfirmed = [id for id in withdrawn if id in holdings]
        late = self.receiver.read_frame(data)
        if batch.download is not None:  # what it leaves out has left, with no step to say so
            withdrawn.difference_update(id for id in unconfirmed if id not in holdings)
            for entity in self._home.entities.values():
                if entity not in batch.entered and not entity.proposed:
                    batch.leaving.setdefault(entity, (DespawnReason.OUT_OF_VIEW, ""))
        gone = batch.conclude(may_keep=batch.download is None and self.downloaded)
        self._home.references.relink(self._visitor.report.changes)
        self._announce(batch, late, gone)
        return 0

    def _announce(self, batch: FrameBatch, late: list[Any], gone: list[Entity]) -> None:
        announcer = self._announcer
        for entity, reason in batch.spawns.items():
            self._visitor.report.changes.pop(entity, None)
            announcer.spawned(entity, reason)
        for event in batch.events:
            announcer.announce(event)
        self._visitor.announce_changes()
        farewells = {note.target: note.post for note in late if isinstance(note, notes.Farewell)}
        for note in late:
            if isinstance(note, notes.Post | notes.Invoke | notes.Answer):
                self.note(note)
        for entity in gone:
            post = farewells.get(entity.id)
            detail = batch.leaving[entity][1] if entity in batch.leaving else ""
            announcer.despawned(entity, FATES[entity.fate], post and self._message(post), detail)
        for note in late:
            if not isinstance(note, notes.Post | notes.Invoke | notes.Answer | notes.Farewell):
                self.note(note)
        for id in batch.unlisted:
            announcer.later(self.company.depart, id, Cause.MOVED)
        if batch.download is not None:
            self.level.downloaded(batch.download.destroyed)
            if not self.downloaded:
                self.downloaded = True
                announcer.later(self._become_ready)

    def _become_ready(self) -> None:
        self.ready = True
        self._announcer.fire(events.Ready())

    def flush(self) -> None:
        report = self._visitor.report
        if report.refused or report.unplaced:
            self._repairs.take_report()
        if report.changes:
            self._visitor.announce_changes()
        self._announcer.drain()

    # Steps

    def enter(self, entry: SpawnRecord) -> Entity | None:
        if entry.extra and self._visitor.cinema is not None:
            self._visitor.cinema.foresight.match(entry)
        batch, entity = self._batch, self._home.entities.get(entry.id)
        self._repairs.awaited.discard(entry.id)
        if entity is None:
            entity = self._make(entry)
            if entity is None:
                return None
            batch.spawns[entity] = REASONS[entry.reason]
            entity.player, entity.owner = self.company.player(entry.owner), entry.owner
        elif entity.store is not self._home.stores[entry.agreed.index]:
            raise Malformed("an object has changed its class")
        batch.entered.add(entity)
        batch.leaving.pop(entity, None)
        if entity.kept:
            entity.kept = False
            batch.events.append(events.ViewChanged(entity.body, True))
        if entity not in batch.spawns:
            for code in entry.agreed.tables:
                intake = self.receiver.intake(code)
                batch.lost_rows[entity, intake.layout.group] = intake
        self._set_owner(entity, entry.owner)
        if entity.rights and entity.epoch == entry.epoch and entry.owner == self._visitor.player_id:
            batch.still_mine.add(entity)
        else:
            entity.epoch = entry.epoch
            self._visitor.set_rights(entity, entry.owner == self._visitor.player_id)
        if entity.proposed:
            entity.proposed = False
            self._home.scene.touched.append(entity)
        return entity

    def _make(self, entry: SpawnRecord) -> Entity | None:
        key, parent_id = spawn_info.key_in(entry.extra), spawn_info.parent_in(entry.extra)
        parent = self._home.entities.get(parent_id)
        if entry.id in self._visitor.withdrawn or (parent_id and parent is None):
            return None
        index = entry.agreed.index
        entity = self._visitor.make(index) if key is None else self.level.entity_for(key, index)
        if entity is not None:
            self._visitor.take_in(entity, index, entry.id, entry.extra, parent)
        return entity

    def _set_owner(self, entity: Entity, owner: int) -> None:
        if owner != entity.owner:
            self._batch.events.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = self.company.player(owner), owner

    def bind(self, entity: Entity, intake: DeltaDecoder, alias: int) -> None:
        self._batch.lost_rows.pop((entity, intake.layout.group), None)
        if not (entity in self._batch.still_mine and entity.rights & intake.table.right):
            intake.bind(alias, entity)

    def unbind(self, entity: Entity, intake: DeltaDecoder) -> None:
        self._batch.lost_rows[entity, intake.layout.group] = intake

    def leave(self, id: int, fate: int) -> None:
        self._visitor.withdrawn.discard(id)
        self._repairs.awaited.discard(id)
        if entity := self._home.entities.get(id):
            self._batch.leaving[entity] = FATES[fate], ""

    def change_owner(self, id: int, owner: int) -> None:
        if entity := self._home.entities.get(id):
            self._set_owner(entity, owner)

    # Notes

    def early_note(self, note: Any) -> None:
        match note:
            case notes.Arrived(id, name) if id in self._batch.unlisted:
                del self._batch.unlisted[id]
            case notes.Arrived(id, name):
                self.company.arrive(id, name)
            case notes.Whereabouts(here, elsewhere):
                self.company.locate(here, elsewhere)
            case notes.TookOver(last_made):
                first = (last_made & LAST_SERIAL) + 1
                self._visitor.premises.serials = iter(range(first, LAST_SERIAL + 1))
            case notes.Denied(id, reason):
                self._visitor.withdrawn.discard(id)
                entity = self._home.entities.get(id)
                if entity is not None and entity.proposed:
                    self._batch.leaving[entity] = DespawnReason.REFUSED, reason
            case notes.Download():
                self._batch.download = note
                self._repairs.awaited.clear()
                self.receiver.reset()
            case notes.Relocated(name):
                self.receiver.reset()
                self._visitor.sender.letters.append(ECHO)
                self._relocate(name, set())
            case notes.Crossed():
                self._cross(note)

    def _cross(self, note: notes.Crossed) -> None:
        """The next download updates in place all that is in both zones' views."""
        visitor, carried = self._visitor, set(note.carried)
        self.receiver.reset()
        if note.world != self._home.name:
            self._relocate(note.world, carried)
        elif self.loaded:
            visitor.sender.post(notes.Loaded(note.world))
        for entity in self._home.entities.values():
            if note.intact and entity.id in carried:
                entity.epoch += 1
            elif entity.proposed and not note.intact:
                self._batch.leaving[entity] = DespawnReason.REFUSED, "the zone was restored"
            elif entity.rights and not entity.proposed:
                self._visitor.set_rights(entity, False)
        self.open_view()
        visitor.sender.letters.insert(0, ECHO)  # in the very frame that begins the new view
        self._batch.unlisted = dict.fromkeys(self.company.players)
        for id, name in note.players:
            self.early_note(notes.Arrived(id, name))
        self.company.locate(self.company.players, ())

    def open_view(self) -> None:
        """Start afresh to send the server what this client writes."""
        routes = routes_for(self._home, self._visitor.agreement)
        self._visitor.sender.open(self._home, routes, InterestFilter(0, True), None)

    def _relocate(self, name: str, spared: set[int]) -> None:
        for entity in [e for e in self._home.entities.values() if e.parent is None]:
            if entity.id not in spared:
                self._visitor.retire(entity, DespawnReason.OUT_OF_VIEW)
        self._visitor.withdrawn.clear()
        has_level = self.downloaded or self._moves > 0  # or else it is loading the one it goes to
        self.level.leave(keep_placed=not has_level)
        self.ready = self.downloaded = self.loaded = False
        self.has_loaded &= not has_level
        self._home.name = name
        self._moves += 1
        self._announcer.later(self._announce_move, name, self._moves)

    def _announce_move(self, name: str, number: int) -> None:
        """Of several moves in one batch, the game hears of the last, whose level it is to load."""
        if number == self._moves:
            self._announcer.fire(events.Moved(name))

    def note(self, note: Any) -> None:
        visitor, resolve = self._visitor, self._home.references.resolve
        match note:
            case notes.Post():
                self._announcer.announce(self._message(note))
            case notes.Invoke():
                self._invoke(note)
            case notes.Answer():
                visitor.calls.answered(visitor.sender, note, resolve)
            case notes.Departed(id, cause):
                self._announcer.later(self.company.depart, id, cause)
            case notes.Unseen(id):
                if (entity := self._home.entities.get(id)) and entity.proposed:
                    visitor.retire(entity, DespawnReason.OUT_OF_VIEW)
                elif id not in self.receiver.holdings:
                    visitor.withdrawn.discard(id)
            case notes.Forgotten(id):
                visitor.withdrawn.discard(id)
                if entity := self._home.entities.get(id):
                    visitor.retire(entity, DespawnReason.DESTROYED)
            case notes.KeyDestroyed(key):
                self.level.destroy(key)
            case notes.KeyUnknown(key):
                self.level.report(key, placed_here=True)
            case notes.Command() if visitor.cinema is not None:
                visitor.cinema.command(note)
            case notes.Audit():
                self._repairs.audit(note, self.receiver)
            case _:
                raise Malformed(f"only a client sends {type(note).__name__}")

    def _message(self, post: notes.Post) -> Any:
        return unpack_message(post, self._visitor.agreement, self._home.references.resolve, None)

    def _invoke(self, note: notes.Invoke) -> None:
        visitor, home = self._visitor, self._home
        entity = home.entities.get(note.target) or home.departing.get(note.target)
        if entity is None:
            if note.question:
                visitor.sender.post(notes.Answer(note.question, "the object is gone", b""))
            return
        signature = signature_of(note, entity, visitor.agreement)
        arguments = unpack_values(signature.parameters, note.arguments, home.references.resolve)
        respond = responder(visitor.sender, note.question, signature.result, MAX_WEIGHT)
        visitor.calls.run(entity, signature, arguments, self.company.player(note.caller), respond)
