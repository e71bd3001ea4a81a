"""Validates the state that a client sends: it may write only the fields that it has a right to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from replicast.kernel.bits import Malformed
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.spawns import SpawnValidator
from replicast.objects.class_layout import layout_of
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.replication.sender import MAX_NOTE_BYTES_UPWARD, MAX_NOTES_UPWARD
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.kinds.composites import SERIAL_BITS

NOTE_WEIGHT: Final = 2 * MAX_WEIGHT  # packed values are weighed again, as bytes, with their note


class WriteValidator:
    """Owns one client's `Receiver`, and tells it which objects and rows the client may write."""

    def __init__(self, host: HostManager, hosted: HostedPlayer, spawns: SpawnValidator) -> None:
        self.receiver = Receiver(hosted.world_state, hosted.agreement, self, MAX_NOTES_UPWARD)
        self.receiver.from_player = True
        self.receiver.most_note_weight = NOTE_WEIGHT
        self.receiver.most_note_bytes = MAX_NOTE_BYTES_UPWARD
        self._host = host
        self._hosted = hosted
        self._spawns = spawns

    def conclude(self, more: bool, undo: bool) -> None:
        """Finish a batch whose steps have been applied: decide its spawns, and queue its events.

        `more` says that its frame has further steps, and `undo` rejects its edits of containers.
        """
        containment = self._hosted.world_state.containment
        if containment.proposed:
            moved = containment.proposed_places()
            if undo:
                containment.undo_proposals()
                containment.relink()
            else:
                self._judge_containers()
            self._spawns.refuse_unplaced(moved)
        faults = dict(self._host.report.refused)
        self._hosted.world_state.references.relink(self._host.report.changes)
        self._spawns.conclude(faults, more)
        self._host.dispatch_changes()

    def _judge_containers(self) -> None:
        """Accept or undo the batch's edits of containers. A late one is no violation."""
        refusal = self._hosted.world_state.containment.judge_proposals()
        if refusal is None or refusal.may_be_late:
            return
        if refusal.item is None or not self._host.has_owned(refusal.item, self._hosted.player):
            self._host.report.refused.append((refusal.container, refusal.detail))

    def flush(self) -> None:
        """Report refused writes, dispatch events, and undo the writes whose handlers raised."""
        report = self._host.report
        if self._hosted.world_state.containment.proposed:
            self._judge_containers()
        for _, detail in report.refused:
            self._hosted.refuse(detail)
        report.refused.clear()
        for entity in dict.fromkeys(report.unplaced):
            if entity.alive and entity.player is self._hosted.player:
                self._host.revoke(entity)  # the owner restarts from the host's values
        report.unplaced.clear()
        self._host.dispatch_changes()
        self._host.dispatcher.drain(self._hosted.player)
        while self._host.dispatcher.unchecked:
            self._undo(*self._host.dispatcher.unchecked.pop())

    def _undo(self, entity: Entity, old: Mapping[str, Any]) -> None:
        """Restore fields whose `Changed` handler raised, so that the write is not passed on."""
        columns, groups = layout_of(entity).columns, layout_of(entity).groups
        theirs = [n for n in old if groups[columns[n].group].group_options.right & entity.delegated]
        if entity.alive and theirs:
            with self._host.guard():
                self._host.correct(entity, {name: old[name] for name in theirs})

    # The receiver's `Rights` protocol

    def enter(self, entry: SpawnRecord) -> Entity | None:
        """Return the object that the following rows write, or None if they are to be ignored."""
        hosted = self._hosted
        if self._spawns.take_id(entry.id):
            return self._spawns.begin(entry)
        entity = hosted.world_state.entities.get(entry.id)
        if entity is None or entry.epoch < entity.epoch:
            return None  # it was despawned or given away while this was in flight
        rightful = entity.player is hosted.player and entry.epoch == entity.epoch
        if not rightful or hosted.world_state.stores[entry.agreed.index] is not entity.store:
            hosted.refuse(f"a write to a {layout_of(entity).name} that is not theirs")
            return None
        return entity

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Let a row write to the object, if the client has the right to those fields."""
        writable = entity.delegated & decoder.table.right
        if writable or entity in self._spawns.pending:  # a spawn proposes the host's fields too
            decoder.bind(alias, entity)
        elif entity.id >> SERIAL_BITS != self._hosted.player.id:  # a spawn's rows may be repeated
            self._hosted.refuse(
                f"a write to {decoder.layout.columns[0].kind.label}, which is the host's"
            )
        if not writable:
            decoder.unbind(alias)
        if self._spawns.pending.get(entity):
            self._spawns.pending[entity] -= 1

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Do nothing. When a client stops writing a row, its last values stay."""

    def leave(self, id: int, reason: int) -> None:
        """Do nothing. The client has only stopped writing the object; it despawns with a note."""

    def change_owner(self, id: int, owner: int) -> None:
        """Raise Malformed, because only the host changes an object's owner."""
        raise Malformed("only the host says who owns an object")

    def early_note(self, note: Any) -> None:
        """Take the client's confirmation of a move to another world.

        Any other note is malformed.
        """
        if not isinstance(note, notes.Relocated) or not self._hosted.unconfirmed_moves:
            raise Malformed(f"only the host sends {type(note).__name__}")
        self._hosted.unconfirmed_moves -= 1
        if self.receiver.deaf and not self._hosted.unconfirmed_moves:
            self.receiver.deaf = False
            self.receiver.reset()
