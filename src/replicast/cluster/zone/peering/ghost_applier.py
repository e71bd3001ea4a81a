"""Applies what another zone sends of its objects to this zone's ghosts."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.peering.protocol import GhostVisibility
from replicast.cluster.zone.players import ZonePlayers
from replicast.kernel.bits import NO_LIMIT
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.interest import restore_visibility
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.nodes.shared.message_codec import unpack_message
from replicast.objects.class_layout import layout_of
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.replication.sender import Sender
from replicast.storage.groups import unpack_groups

log = logging.getLogger(__name__)


class GhostApplier:
    """Applies the frames of one session with another zone, which may change only ghosts.

    It is the session's listener, and decides what its receiver may write. `sender` carries requests
    back to the source zone, and `on_note` is given the notes that are not about objects' lives.
    """

    def __init__(
        self,
        source: str,
        agreement: SharedSchema,
        sender: Sender,
        on_note: Callable[[Any], None],
        host: ZoneManager,
        players: ZonePlayers,
        ghosts: Ghosts,
    ) -> None:
        self.receiver = Receiver(host.world_state, agreement, self, NO_LIMIT)
        self._source = source
        self._agreement = agreement
        self._sender = sender
        self._on_note = on_note
        self._host = host
        self._world_state = host.world_state
        self._players = players
        self._ghosts = ghosts
        self._visibility: dict[int, GhostVisibility] = {}
        self._renewed: dict[Entity, None] = {}  # entered or given visibility in this frame
        self._leaving: dict[int, DespawnReason] = {}
        self._download = False  # whether the current frame starts the source's view afresh
        self.downloaded = False

    def is_sending(self, id: int) -> bool:
        """Return whether the source is sending this object, even if it is being ignored."""
        return id in self.receiver.received

    def _ghost(self, id: int) -> Entity | None:
        """Return the ghost with this id, provided that it comes from this source."""
        entity = self._world_state.entities.get(id)
        return entity if entity and self._ghosts.sources.get(entity) == self._source else None

    # Frames

    def frame(self, data: bytes) -> int:
        """Apply a whole frame: its objects, then its notes, then visibility, then despawns."""
        late = self.receiver.read_frame(data)
        self._world_state.references.relink(self._host.report.changes)
        farewells = {note.target: note.post for note in late if isinstance(note, notes.Farewell)}
        for note in late:
            if not isinstance(note, notes.Farewell):
                self.note(note)
        if self._download:
            self.downloaded = True
            self._ghosts.abandon(self._source, set(self._renewed))
        self._apply_visibility()
        leaving, self._leaving, self._download = self._leaving, {}, False
        for id, reason in leaving.items():
            self._left(id, reason, farewells.get(id))
        return 0

    def note(self, note: Any) -> None:
        """Pass a note from the source on to `on_note`."""
        self._on_note(note)

    def flush(self) -> None:
        """Log the values that were refused, and ask again for those that could not be applied."""
        report = self._host.report
        for entity, detail in report.refused:
            log.error("%r sent a faulty %s: %s", self._source, layout_of(entity).name, detail)
        for entity in dict.fromkeys(report.unplaced):
            self._sender.post(notes.Refresh(entity.id))
        report.refused.clear()
        report.unplaced.clear()
        self._host.dispatch_changes()

    def set_visibility(self, visibility: GhostVisibility) -> None:
        """Record who may see an object. It is applied at the end of the frame."""
        if self.is_sending(visibility.target) or visibility.target in self._leaving:
            self._visibility[visibility.target] = visibility
            if ghost := self._ghost(visibility.target):
                self._renewed[ghost] = None

    def _apply_visibility(self) -> None:
        """This runs before the next tick, so that no player is sent what the groups forbid."""
        renewed = [(g, self._visibility.get(g.id)) for g in self._renewed if self._ghost(g.id) is g]
        self._renewed.clear()
        for ghost, visibility in renewed:
            if ghost.tie is not None:
                self._world_state.untie(ghost)
            ghost.groups = frozenset()
            self._world_state.scene.touched.append(ghost)
            if visibility is not None:
                restore_visibility(ghost, unpack_groups(visibility.groups), visibility.priority)
                self._world_state.containment.expect(ghost, visibility.container)
                if ghost.player is not None:
                    self._players.introduce(ghost.owner, visibility.owner, self._source)
        for ghost, visibility in renewed:
            if (
                visibility is not None
                and (first := self._ghost(visibility.tie))
                and first is not ghost
            ):
                self._host.tie_ghosts([first, ghost])

    def _left(self, id: int, reason: DespawnReason, farewell: notes.Post | None) -> None:
        self._visibility.pop(id, None)
        ghost, resolve = self._ghost(id), self._world_state.references.resolve
        if ghost is not None and reason is DespawnReason.OUT_OF_VIEW:
            self._ghosts.linger(ghost)
        elif ghost is not None:
            message = farewell and unpack_message(farewell, self._agreement, resolve, None)
            self._ghosts.remove(ghost, reason, message)

    # What the receiver calls as it reads a frame

    def early_note(self, note: Any) -> None:
        """Start a download: the source is about to send all of its objects afresh."""
        self._download = True
        self.receiver.reset()

    def enter(self, entry: SpawnRecord) -> Entity | None:
        """Return the ghost for an object that has come into view, or None to ignore the object."""
        ghosts, entity = self._ghosts, self._world_state.entities.get(entry.id)
        self._leaving.pop(entry.id, None)
        if self._players.is_here(entry.owner):
            return None  # it was sent before that player came here
        if entity is None:
            entity = self._make(entry)
        elif not is_ghost(entity) or (entry.epoch < entity.epoch and not self._ghost(entry.id)):
            return None
        if entity is not None:
            entity.epoch = entry.epoch
            ghosts.hold(entity, self._source, self._owner(entry.owner))
            self._renewed[entity] = None
        return entity

    def _make(self, entry: SpawnRecord) -> Entity | None:
        parent_id = spawn_info.parent_in(entry.extra)
        parent = self._world_state.entities.get(parent_id)
        if parent_id and (parent is None or not is_ghost(parent)):
            return None
        return self._ghosts.create(entry.agreed.index, entry.id, entry.extra)

    def _owner(self, id: int) -> Player | None:
        return self._players.player(id) if id else None

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Have the decoder write the object's values straight into the ghost."""
        decoder.bind(alias, entity)

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Do nothing: a ghost keeps its last values when its source stops sending it."""

    def leave(self, id: int, despawn_reason: int) -> None:
        """Note that an object has left the source's view, to act on at the end of the frame."""
        self._leaving[id] = DESPAWN_REASONS[despawn_reason]

    def change_owner(self, id: int, owner: int) -> None:
        """Change a ghost's owner. If the new owner is in this zone, remove the stale ghost."""
        if (ghost := self._ghost(id)) and self._players.is_here(owner):
            self._ghosts.remove(ghost, DespawnReason.OUT_OF_VIEW)
        elif ghost:
            self._ghosts.hold(ghost, self._source, self._owner(owner))
