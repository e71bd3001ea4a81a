"""A peer's follower, which goes on from one host to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.applier import REASONS, FrameApplier
from replicast.nodes.shared.message_codec import unpack_message
from replicast.objects.replica import SpawnReason
from replicast.replication import notes
from replicast.replication.receiver import SpawnRecord
from replicast.replication.world_state import delegable

if TYPE_CHECKING:
    from replicast.mesh.state.mesh import MeshState


class MeshFrameApplier(FrameApplier):
    def __init__(self, mesh: MeshState) -> None:
        super().__init__(mesh.client_manager)
        self.term_downloaded = False
        self._mesh = mesh
        self._again = False  # whether the object in hand is one that we have, under the same epoch

    def enter(self, entry: SpawnRecord) -> Entity | None:
        held = self._world_state.entities.get(entry.id)
        self._again = held is not None and not held.kept and held.epoch == entry.epoch
        entity = super().enter(entry)
        if entity is not None:
            entity.terms = entry.terms
            line = self._mesh.sidelines.get(entry.owner)
            resumed = self.downloaded and self._batch.download is not None
            returned = resumed or REASONS[entry.reason] is SpawnReason.CAME_INTO_VIEW
            straight = entity.player is not self._mesh.host_player
            if line is not None and straight and returned and not self._again:
                line.doubt(entry.id)
            for line in self._mesh.sidelines.values():
                line.review(entry.id)
        return entity

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """The host's copy of a row that goes straight is only a start, which is never made twice.

        A later copy could be older than what the owner has sent, or newer than what is on its way.
        """
        mesh, table, group = self._mesh, decoder.table, decoder.layout.group
        straight = table.goes_straight() and table.right & delegable(entity)
        started = self._again and straight and entity.owner in mesh.circle.members
        if entity.player is not mesh.host_player and (started or mesh.from_owner(entity, group)):
            self._batch.lost_rows.pop((entity, group), None)
        else:
            mesh.ledger.supersede(entity, group)
            super().bind(entity, decoder, alias)

    def leave(self, id: int, fate: int) -> None:
        self._mesh.graves.bury(id, fate, self.receiver.frame_tick)
        super().leave(id, fate)

    def early_note(self, note: Any) -> None:
        if isinstance(note, notes.Download):
            self.term_downloaded = True
            self._world_state.keys = dict.fromkeys(note.destroyed)
        if not isinstance(note, notes.Arrived) or note.player not in self.player_list.players:
            super().early_note(note)

    def note(self, note: Any) -> None:
        mesh = self._mesh
        if isinstance(note, notes.Post) and self.term_downloaded and mesh.host_player is not None:
            mesh.mail.flush(mesh.host_player.id)  # what it sent before it was the host
        if isinstance(note, notes.Departed):
            mesh.mail.flush(note.player)
        if isinstance(note, notes.KeyDestroyed):
            self._world_state.keys[note.key] = None
        if isinstance(note, notes.Barrier):
            mesh.mail.passed(note.number)
        else:
            super().note(note)

    def _message(self, post: notes.Post) -> Any:
        resolve = self._world_state.references.resolve
        return unpack_message(post, self._client_manager.agreement, resolve, self._mesh.host_player)
