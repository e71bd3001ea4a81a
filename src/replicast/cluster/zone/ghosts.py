"""The objects that a zone holds for other zones, and which of those zones each comes from.

Around a handoff two zones may both be sending an object, or for a moment neither. An object's epoch
rises with each handoff, so the higher one says who has it now. And a ghost that its source has let
go *lingers* for a moment, so that the next source finds it there, and its viewers see no gap.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Final

from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason
from replicast.replication import notes

if TYPE_CHECKING:
    from replicast.cluster.zone.neighbour import Neighbour
    from replicast.cluster.zone.zone import Zone

LINGER: Final = 1.0  # seconds


class Ghosts:
    def __init__(self, zone: Zone) -> None:
        self.sources: dict[Entity, str] = {}
        self.lingering: dict[Entity, float] = {}  # until when, soonest first
        self.zone = zone
        self.host = zone._manager
        self._counts = Counter[str]()  # by source
        self._owners = Counter[Player]()
        self._strangers: dict[Player, Cause] = {}  # whom clients may now have no reason to know

    def source_of(self, ghost: Entity) -> Neighbour:
        return self.zone._neighbours.named(self.sources[ghost])

    def are_from(self, neighbour: Neighbour) -> bool:
        return self._counts[neighbour.name] > 0

    def hold(self, entity: Entity, source: str, owner: Player | None) -> None:
        """Make it a ghost, or say anew whose it is."""
        self.release(entity, Cause.MOVED)
        if entity.player is not owner:
            entity.player, entity.owner = owner, owner.id if owner else 0
            entity.given = bool(entity.born)
            entity.world_state.scene.touched.append(entity)
        entity.rights = entity.delegated = 0
        self.sources[entity] = source
        self._counts[source] += 1
        if owner is not None:
            self._owners[owner] += 1
            self.zone._people.resident(owner).whereabouts = source

    def release(self, entity: Entity, cause: Cause) -> None:
        """It is a ghost no more."""
        self.lingering.pop(entity, None)
        if entity in self.sources:
            self._counts[self.sources.pop(entity)] -= 1
            if (owner := entity.player) is not None:
                self._owners[owner] -= 1
                self.review(owner, cause)

    def review(self, player: Player, cause: Cause) -> None:
        self._strangers[player] = cause

    def let_go(self, ghost: Entity) -> None:
        """Any other zone that is sending it is asked to start again, since it was not heeded."""
        if ghost not in self.lingering:
            self.lingering[ghost] = self.zone._network.now + LINGER
        for other in self.zone._neighbours.all.values():
            if other.tunnel is not None and other.haunting.is_sending(ghost.id):
                other.session.sender.post(notes.Refresh(ghost.id))

    def abandon(self, source: Neighbour, spared: set[Entity]) -> None:
        for ghost, name in self.sources.items():
            if name == source.name and ghost not in spared:
                self.let_go(ghost)

    def lay(self, ghost: Entity, reason: DespawnReason, message: Message | None = None) -> None:
        for each in self.host.lay(ghost, reason, message):
            self.release(each, Cause.CLOSED if reason is DespawnReason.OWNER_LEFT else Cause.MOVED)

    def lay_those_of(self, player: Player) -> None:
        """A player has come with all that they own, so whatever else seems theirs is stale."""
        if not self._owners[player]:
            return
        for ghost in [ghost for ghost in self.sources if ghost.player is player]:
            if ghost.alive:
                self.lay(ghost, DespawnReason.OUT_OF_VIEW)

    def tidy(self, now: float) -> None:
        directory = self.host.roster.directory
        while self.lingering and next(iter(self.lingering.values())) <= now:
            self.lay(next(iter(self.lingering)), DespawnReason.OUT_OF_VIEW)
        strangers, self._strangers = self._strangers, {}
        for player, cause in strangers.items():
            if not self._owners[player]:
                del self._owners[player]
                if player._hosted.gone and player in directory.known:
                    directory.forget(player)
                    directory.tell_of_leaving(player, cause)
