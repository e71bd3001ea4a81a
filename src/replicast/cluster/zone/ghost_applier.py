"""Applies what another zone sends of its objects to this zone's ghosts."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.protocol import GhostVisibility
from replicast.kernel.bits import NO_LIMIT
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import FATES
from replicast.nodes.shared.message_codec import unpack_message
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.storage.snapshots import unpack_groups

if TYPE_CHECKING:
    from replicast.cluster.zone.neighbour import Neighbour

log = logging.getLogger(__name__)


class GhostApplier:
    """What one session may do to the zone's world: its receiver's rights, and its listener."""

    def __init__(self, ghosts: Ghosts, source: Neighbour) -> None:
        self.receiver = Receiver(ghosts.host.world_state, source.agreement, self, NO_LIMIT)
        self._ghosts = ghosts
        self._source = source
        self._host = ghosts.host
        self._world_state = ghosts.host.world_state
        self._traits: dict[int, GhostVisibility] = {}
        self._renewed: dict[Entity, None] = {}  # entered or described, in the frame in hand
        self._leaving: dict[int, DespawnReason] = {}
        self._download = False
        self.downloaded = False

    def is_sending(self, id: int) -> bool:
        return id in self.receiver.holdings

    def _ours(self, id: int) -> Entity | None:
        entity = self._world_state.entities.get(id)
        return entity if entity and self._ghosts.sources.get(entity) == self._source.name else None

    # Frames

    def frame(self, data: bytes) -> int:
        late = self.receiver.read_frame(data)
        self._world_state.references.relink(self._host.report.changes)
        farewells = {note.target: note.post for note in late if isinstance(note, notes.Farewell)}
        for note in late:
            if not isinstance(note, notes.Farewell):
                self.note(note)
        if self._download:
            self.downloaded = True
            self._ghosts.abandon(self._source, set(self._renewed))
        self._apply_traits()
        leaving, self._leaving, self._download = self._leaving, {}, False
        for id, reason in leaving.items():
            self._left(id, reason, farewells.get(id))
        return 0

    def note(self, note: Any) -> None:
        self._source.note(note)

    def flush(self) -> None:
        report = self._host.report
        for entity, detail in report.refused:
            log.error(
                "%r sent a faulty %s: %s", self._source.name, entity.class_layout.name, detail
            )
        for entity in dict.fromkeys(report.unplaced):
            self._source.session.sender.post(notes.Refresh(entity.id))
        report.refused.clear()
        report.unplaced.clear()
        self._host.dispatch_changes()

    def described(self, traits: GhostVisibility) -> None:
        if self.is_sending(traits.target):
            self._traits[traits.target] = traits
            if ghost := self._ours(traits.target):
                self._renewed[ghost] = None

    def _apply_traits(self) -> None:
        """Before the next tick, so that no player is sent what the groups would forbid."""
        renewed = [(g, self._traits.get(g.id)) for g in self._renewed if self._ours(g.id) is g]
        self._renewed.clear()
        for ghost, traits in renewed:
            if ghost.tie is not None:
                self._world_state.untie(ghost)
            ghost.groups = (unpack_groups(traits.groups) or None) if traits else frozenset()
            self._world_state.scene.touched.append(ghost)
            if traits is not None:
                ghost.weight = traits.priority * ghost.class_layout.options.priority
                if ghost.player is not None:
                    self._introduce(ghost.owner, traits.owner)
        for ghost, traits in renewed:
            if traits is not None and (first := self._ours(traits.tie)) and first is not ghost:
                self._host.tie_ghosts([first, ghost])

    def _introduce(self, id: int, name: str) -> None:
        zone = self._ghosts.zone
        if id not in self._host.roster.hosted_players:
            world = zone._atlas._world_of(self._source.name)
            self._host.roster.directory.introduce(zone._people.player(id, name), world)

    def _left(self, id: int, reason: DespawnReason, farewell: notes.Post | None) -> None:
        self._traits.pop(id, None)
        ghost, resolve = self._ours(id), self._world_state.references.resolve
        if ghost is not None and reason is DespawnReason.OUT_OF_VIEW:
            self._ghosts.let_go(ghost)
        elif ghost is not None:
            message = farewell and unpack_message(farewell, self._source.agreement, resolve, None)
            self._ghosts.lay(ghost, reason, message)

    # Steps

    def early_note(self, note: Any) -> None:
        self._download = True
        self.receiver.reset()

    def enter(self, entry: SpawnRecord) -> Entity | None:
        ghosts, entity = self._ghosts, self._world_state.entities.get(entry.id)
        self._leaving.pop(entry.id, None)
        if entry.owner in self._host.roster.hosted_players:
            return None  # from before that player came here
        if entity is None:
            entity = self._make(entry)
        elif not is_ghost(entity) or (entry.epoch < entity.epoch and not self._ours(entry.id)):
            return None
        if entity is not None:
            entity.epoch = entry.epoch
            ghosts.hold(entity, self._source.name, self._owner(entry.owner))
            self._renewed[entity] = None
        return entity

    def _make(self, entry: SpawnRecord) -> Entity | None:
        parent_id = spawn_info.parent_in(entry.extra)
        parent = self._world_state.entities.get(parent_id)
        if parent_id and (parent is None or not is_ghost(parent)):
            return None
        return self._ghosts.zone._baggage.make(entry.agreed.index, entry.id, entry.extra)

    def _owner(self, id: int) -> Player | None:
        return self._ghosts.zone._people.player(id) if id else None

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        decoder.bind(alias, entity)

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """The values stand."""

    def leave(self, id: int, fate: int) -> None:
        self._leaving[id] = FATES[fate]

    def change_owner(self, id: int, owner: int) -> None:
        if (ghost := self._ours(id)) and owner in self._host.roster.hosted_players:
            self._ghosts.lay(ghost, DespawnReason.OUT_OF_VIEW)
        elif ghost:
            self._ghosts.hold(ghost, self._source.name, self._owner(owner))
