"""How a new host restores who sees what. Where its sources disagree, it takes what shows less."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import protocol
from replicast.mesh.roles.hosted_players import MeshPlayer
from replicast.mesh.state.backup_store import WholeTick
from replicast.mesh.state.managers import MeshHostManager
from replicast.mesh.state.saved_interest import restore_interest, restore_objects
from replicast.mesh.state.visibility_log import VisibilityLog, read_visibility
from replicast.nodes.server.spawns import SpawnValidator
from replicast.nodes.shared import spawn_info
from replicast.objects.hierarchy import container_of
from replicast.objects.replica import DespawnReason
from replicast.storage.groups import pack_groups, unpack_groups

NOBODY: Final = "replicast.nobody"  # the group of an object whose two sets of groups share none


class VisibilityRecovery:
    """Combines the settings of a backup's tick with the later ones that survivors have heard of.

    The backup's values may be secrets that were cleared before a later `show`. So a later setting
    may hide more than the backup's, and never less.
    """

    def __init__(
        self, host: MeshHostManager, log: VisibilityLog, whole: WholeTick | None, tick: int
    ) -> None:
        self._host = host
        self._log = log
        self._whole = whole or WholeTick()
        self._tick = tick

    def hear(self, nomination: protocol.Nomination) -> None:
        """Take in the changes that one survivor has heard of."""
        self._log.add(nomination.visibility)
        for player, tick in nomination.revocations:
            self._log.revoke(player, min(tick, self._tick))

    def restore_objects(self, entities: Collection[Entity]) -> None:
        """Give each object its groups, tie, pins and the answers of its rules."""
        has_containers = any(each.containing for each in self._host.world_states[0].class_layouts)
        for entity in entities:
            self._log.update(entity, spawn_info.key_in(entity.extra))
            saved = self._whole.objects.get(entity.id)
            if saved is not None and saved.visibility != entity.visibility:
                entity.visibility = self._narrower(saved.visibility, entity.visibility)
            if has_containers:
                self._screen_content(entity, saved is not None)
        viewers = {
            id: each.interest_settings
            for id, each in self._host.roster.hosted_players.items()
            if isinstance(each, MeshPlayer)
        }
        restore_objects(self._host, entities, viewers)

    def _screen_content(self, entity: Entity, backed_up: bool) -> None:
        """Keep an object from view if it was last known to be in a container, and now is in none.

        It is despawned if that container has gone. With a backup, only its owner can have taken it
        out of one that remains.
        """
        visibility, world_state = read_visibility(entity.visibility), entity.world_state
        if visibility is None or not visibility.container or container_of(entity) is not None:
            return
        gone = visibility.container not in world_state.entities
        if gone or not backed_up or visibility.container == entity.id:
            world_state.containment.expect_container(entity)
        if gone:
            self._host.dispatcher.later(self._despawn_content, entity)

    def resume_withheld(self, proposed: Iterable[int], spawns: SpawnValidator | None) -> None:
        """Take over those of a player's spawns that the former host withheld, in mid-frame.

        `spawns` is None for this peer's own player, whose containers are all here already.
        """
        world_state, withheld = self._host.world_states[0], []
        for entity in filter(None, map(world_state.entities.get, proposed)):
            visibility = read_visibility(entity.visibility)
            if visibility and visibility.container == entity.id and not container_of(entity):
                world_state.containment.expect(entity, 0)
                withheld.append(entity)
        if spawns is not None and withheld:
            spawns.inherit_withheld(withheld)

    def _despawn_content(self, entity: Entity) -> None:
        if entity.alive and container_of(entity) is None:
            self._host.despawn(entity, DespawnReason.DESTROYED)

    def _narrower(self, saved: bytes, heard: bytes) -> bytes:
        old, new = read_visibility(saved), read_visibility(heard)
        if old is None or new is None:
            return saved if old is None else heard  # an unreadable one hides the object
        pins = {id: shown for id, shown in old.pins if not shown or (id, True) in new.pins}
        pins |= {id: False for id, shown in new.pins if not shown}
        groups = old.groups or new.groups
        if old.groups and new.groups and not (groups := _common(old.groups, new.groups)):
            groups = pack_groups(frozenset([NOBODY]))
        passed = old.passed if new.passed is None else new.passed
        if old.passed is not None and new.passed is not None:
            passed = tuple(id for id in old.passed if id in new.passed)
        return protocol.pack_control(
            old._replace(groups=groups, pins=tuple(pins.items()), passed=passed, tick=self._tick)
        )

    def restore_player(self, player: MeshPlayer, heard: protocol.PlayerInterest) -> None:
        """Restore a player's viewpoints and groups. One who lost a group, unawares, has none."""
        interest, as_of = heard, heard.tick
        if (saved := self._whole.interests.get(player.player.id)) is not None:
            interest, as_of = saved, max(heard.tick, self._whole.tick)
            if heard.tick > self._whole.tick:
                viewpoints = heard.viewpoints if saved.viewpoints is None else saved.viewpoints
                groups = _common(saved.groups, heard.groups)
                interest = heard._replace(viewpoints=viewpoints, groups=groups)
        if self._log.revocations.get(player.player.id, 0) > as_of:
            interest = interest._replace(groups=b"")
        try:
            restore_interest(player, interest)
        except Malformed as error:
            player.refuse(str(error))

    def hide_unheld(self, player: MeshPlayer, holders: Mapping[int, Container[int]]) -> None:
        """Hide each object that a player lacks, since with no backup nothing says why they do."""
        for object_id, ids in holders.items():
            entity = player.world_state.entities.get(object_id)
            if entity is not None and entity.parent is None and player.player.id not in ids:
                player.interest_settings.pin(entity, False)

    def screen_newcomer(
        self, player: MeshPlayer, holders: Mapping[int, Container[int]], revived: Container[int]
    ) -> None:
        """Hide what may have been hidden from a player who joined after the backup's tick.

        That is each object which they lack, if they should have it or it is hidden from another.
        Nobody need have heard of that `hide`, since nobody need see the object.
        """
        id, settings = player.player.id, player.interest_settings
        if id in (self._whole.host, *self._whole.players):
            return
        for object_id in self._whole.objects:
            entity = player.world_state.entities.get(object_id)
            if entity is None or id in holders.get(object_id, ()):
                continue
            visibility = read_visibility(entity.visibility)
            hidden = visibility is None or not all(shown for _, shown in visibility.pins)
            if hidden or (settings.interest.wants(entity) and object_id not in revived):
                settings.pin(entity, False)


def _common(first: bytes, second: bytes) -> bytes:
    """Return the groups that are in both packed sets, or none if either is unreadable."""
    try:
        return pack_groups(unpack_groups(first) & unpack_groups(second))
    except (Malformed, TypeError):
        return b""
