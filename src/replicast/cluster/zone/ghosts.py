"""Tracks a zone's ghosts, which are read-only copies of other zones' objects.

Around a handoff two zones may both be sending an object, or for a moment neither. An object's epoch
rises with each handoff, so the zone that sends the higher epoch has it now. A ghost that its source
stops sending *lingers* for a moment, so that the next source can take it up without a gap for its
viewers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Final

from replicast.cluster.zone.manager import ZoneManager
from replicast.cluster.zone.players import ZonePlayers, zone_player
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.nodes.shared import spawn_info
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason

LINGER: Final = 1.0  # seconds


class Ghosts:
    """The ghosts of one zone, with the zone that each comes from.

    `request_resend(id)` asks each zone that is sending an object to send all of it again.
    """

    def __init__(
        self, host: ZoneManager, players: ZonePlayers, request_resend: Callable[[int], None]
    ) -> None:
        self.sources: dict[Entity, str] = {}
        self.lingering: dict[Entity, float] = {}  # until when, soonest first
        self._abandoned: dict[Entity, None] = {}  # those of them that a crash may have undone
        self._host = host
        self._players = players
        self._request_resend = request_resend
        self._by_source = Counter[str]()
        self._by_owner = Counter[Player]()
        self._to_review: dict[Player, Cause] = {}

    def any_from(self, source: str) -> bool:
        """Return whether some ghost comes from the named zone."""
        return self._by_source[source] > 0

    def source_zones(self) -> list[str]:
        """Return the names of the zones that some ghost comes from."""
        return sorted(+self._by_source)

    def create(self, index: int, id: int, extra: bytes) -> Entity:
        """Install an object that another zone made, with default values and no rights to it."""
        host, world_state = self._host, self._host.world_state
        parent = world_state.entities.get(spawn_info.parent_in(extra))
        entity = host.adopt(host.make(index), world_state, index, id, extra, parent)
        if (key := spawn_info.key_in(extra)) is not None and world_state.keys.get(key) is None:
            world_state.keys[key] = entity
        world_state.publish(entity)
        host.rules.reconsider(entity, None)
        self._players.apply_pins(entity)
        return entity

    def hold(self, entity: Entity, source: str, owner: Player | None) -> None:
        """Make an object a ghost, or change the source and the owner of a ghost."""
        self.release(entity, Cause.MOVED)
        if entity.player is not owner:
            entity.player, entity.owner = owner, owner.id if owner else 0
            entity.given = bool(entity.born)
            entity.world_state.scene.touched.append(entity)
        entity.rights = entity.delegated = 0
        self.sources[entity] = source
        self._by_source[source] += 1
        if owner is not None:
            self._by_owner[owner] += 1
            zone_player(owner).last_zone = source

    def release(self, entity: Entity, cause: Cause) -> None:
        """Stop tracking an object as a ghost. `cause` is passed to `review` for its owner."""
        self.lingering.pop(entity, None)
        self._abandoned.pop(entity, None)
        if entity in self.sources:
            self._by_source[self.sources.pop(entity)] -= 1
            if (owner := entity.player) is not None:
                self._by_owner[owner] -= 1
                self.review(owner, cause)

    def review(self, player: Player, cause: Cause) -> None:
        """Tell clients in the next tick that a player has left, unless they own a ghost here."""
        self._to_review[player] = cause

    def linger(self, ghost: Entity) -> None:
        """Remove a ghost after `LINGER` seconds, unless some zone takes it up before then.

        What any other zone has sent of it was ignored until now, so that zone must send it again.
        """
        if ghost not in self.lingering:
            self.lingering[ghost] = self._host.network.now + LINGER
        self._request_resend(ghost.id)

    def abandon(self, source: str, spared: set[Entity]) -> None:
        """Let all the ghosts from one zone linger, except those in `spared`."""
        for ghost, name in self.sources.items():
            if name == source and ghost not in spared:
                self.linger(ghost)
                self._abandoned[ghost] = None

    def remove_abandoned(self) -> None:
        """Remove the ghosts that `abandon` has left to linger, because a player is arriving.

        The crash that undid such an object also undid the `hide` that kept it from the player.
        """
        for ghost in list(self._abandoned):
            if ghost.alive:
                self.remove(ghost, DespawnReason.OUT_OF_VIEW)

    def remove(self, ghost: Entity, reason: DespawnReason, message: Message | None = None) -> None:
        """Remove a ghost and its components from the world at once."""
        for each in self._host.remove_ghost(ghost, reason, message):
            self._host.world_state.containment.expect(each, 0)
            self.release(each, Cause.CLOSED if reason is DespawnReason.OWNER_LEFT else Cause.MOVED)

    def remove_owned_by(self, player: Player) -> None:
        """Remove an arriving player's ghosts. All that they own came along, so those are stale."""
        if not self._by_owner[player]:
            return
        for ghost in [ghost for ghost in self.sources if ghost.player is player]:
            if ghost.alive:
                self.remove(ghost, DespawnReason.OUT_OF_VIEW)

    def run_timers(self, now: float) -> None:
        """Remove the ghosts that have finished lingering, and carry out each `review`."""
        while self.lingering and next(iter(self.lingering.values())) <= now:
            self.remove(next(iter(self.lingering)), DespawnReason.OUT_OF_VIEW)
        to_review, self._to_review = self._to_review, {}
        for player, cause in to_review.items():
            if not self._by_owner[player]:
                del self._by_owner[player]
                self._players.withdraw(player, cause)
