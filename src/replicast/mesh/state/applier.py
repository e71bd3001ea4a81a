"""Applies the host's frames on a following peer, across changes of host."""

from __future__ import annotations

from typing import Any

from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.members import PeerTable
from replicast.mesh.state.direct_messages import DirectMessages
from replicast.mesh.state.managers import MeshClientManager
from replicast.mesh.state.merge import FieldVersions, Stamp
from replicast.mesh.state.visibility_log import newer
from replicast.nodes.client.applier import REASONS, FrameApplier
from replicast.nodes.client.batch import FrameBatch
from replicast.nodes.shared.message_codec import unpack_message
from replicast.objects.replica import SpawnReason
from replicast.replication import notes
from replicast.replication.receiver import SpawnRecord
from replicast.replication.world_state import delegable


class MeshFrameApplier(FrameApplier):
    """Applies the host's frames to a peer's world, and is kept from one host to the next.

    Unlike a client's applier, it never lets the host's copy of a row replace one that came
    directly from the object's owner.
    """

    def __init__(
        self,
        manager: MeshClientManager,
        peers: PeerTable,
        messages: DirectMessages,
        versions: FieldVersions,
        from_owner: Stamp,
    ) -> None:
        super().__init__(manager)
        self.term_downloaded = False
        self.outdated = False  # whether the next download is to replace all that this peer holds
        self._direct_sessions = manager.direct_sessions
        self._tombstones = manager.tombstones
        self._peers = peers
        self._messages = messages
        self._versions = versions
        self._from_owner = from_owner
        self._again = False  # whether the entering object is already held, under the same epoch
        self._replacing: FrameBatch | None = None  # the download that ended `outdated`

    def enter(self, entry: SpawnRecord) -> Entity | None:
        """Create or update an object, and have the direct sessions check their rows for it."""
        held = self._world_state.entities.get(entry.id)
        self._again = held is not None and not held.kept and held.epoch == entry.epoch
        self._again &= self._batch is not self._replacing
        entity = super().enter(entry)
        if entity is not None:
            entity.visibility = newer(entry.visibility, entity.visibility)
            direct = self._direct_sessions.get(entry.owner)
            resumed = self.downloaded and self._batch.download is not None
            returned = resumed or REASONS[entry.reason] is SpawnReason.CAME_INTO_VIEW
            straight = entity.player is not self._peers.host_player
            if direct is not None and straight and returned and not self._again:
                direct.resync(entry.id)
            for direct in self._direct_sessions.values():
                direct.review(entry.id)
        return entity

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Apply the host's copy of a row, unless the owner is already supplying that row.

        The host's copy of a direct row is only its starting value. A later copy could be older than
        what the owner has sent, or newer than what is still in flight.
        """
        peers, table, group = self._peers, decoder.table, decoder.layout.group
        straight = table.goes_straight() and table.right & delegable(entity)
        owner = peers.members.get(entity.owner)
        started = self._again and straight and owner is not None and not owner.absent
        supplied = self._batch is not self._replacing and self._from_owner(entity, group)
        if entity.player is not peers.host_player and (started or supplied):
            self._batch.lost_rows.pop((entity, group), None)
        else:
            self._versions.supersede(entity, group)
            super().bind(entity, decoder, alias)

    def leave(self, id: int, reason_code: int) -> None:
        """Remove an object, and keep a tombstone if it was destroyed."""
        self._tombstones.add(id, reason_code, self.receiver.frame_tick)
        super().leave(id, reason_code)

    def early_note(self, note: Any) -> None:
        """Handle a note that precedes a frame's objects, skipping players already known."""
        if isinstance(note, notes.Download):
            self.term_downloaded = True
            self._world_state.keys = dict.fromkeys(note.destroyed)
            if self.outdated:
                self._start_afresh()
        if isinstance(note, notes.TookOver) and self.downloaded:
            return  # this peer knows best which ids it has used
        if not isinstance(note, notes.Arrived) or note.player not in self.player_list.players:
            super().early_note(note)

    def _start_afresh(self) -> None:
        """Give up all that would make this peer's copy of an object outlast the download's."""
        self.outdated, self._replacing = False, self._batch
        self._versions.reset()
        self.level.revive()
        for entity in self._world_state.entities.values():
            entity.visibility = b""
            if entity.rights and not entity.proposed:
                self._client_manager.set_rights(entity, False)

    def note(self, note: Any) -> None:
        """Handle a note from the host, after any direct messages that must come before it."""
        host_player = self._peers.host_player
        if isinstance(note, notes.Post) and self.term_downloaded and host_player is not None:
            self._messages.flush(host_player.id)  # what it sent before it was the host
        if isinstance(note, notes.Departed):
            self._messages.flush(note.player)
        if isinstance(note, notes.KeyDestroyed):
            self._world_state.keys[note.key] = None
        if isinstance(note, notes.Barrier):
            self._messages.passed(note.number)
        else:
            super().note(note)

    def _message(self, post: notes.Post) -> Any:
        resolve = self._world_state.references.resolve
        return unpack_message(
            post, self._client_manager.agreement, resolve, self._peers.host_player
        )
