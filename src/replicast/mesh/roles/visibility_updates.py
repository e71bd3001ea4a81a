"""The host's side of saving who sees what. `state/saved_interest.py` restores it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.state.managers import MeshHostManager
from replicast.mesh.state.saved_interest import interest_of, visibility_of
from replicast.mesh.state.visibility_log import read_visibility
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.shared import spawn_info
from replicast.replication.world_state import WorldState, store_of


class VisibilityUpdates:
    """Tells the followers of each change to who sees what, before the frame that applies it."""

    def __init__(self, host: MeshHostManager, world_state: WorldState) -> None:
        self._host = host
        self._world_state = world_state
        self._interests: dict[HostedPlayer, protocol.PlayerInterest] = {}  # as last sent
        self._groups: dict[HostedPlayer, frozenset[object]] = {}
        self.restricted: list[Entity] = []  # those that the last `send` may have hidden from anyone
        self._former_holders: Mapping[int, Collection[int]] = {}

    def resume(self, holders: Mapping[int, Collection[int]]) -> None:
        """Start from restored settings. `holders` has the players that hold each object, by id."""
        self._former_holders = holders
        for hosted_player in self._host.roster.hosted_players.values():
            self._groups[hosted_player] = hosted_player.interest_settings.interest.groups

    def forget(self, hosted_player: HostedPlayer) -> None:
        """Discard what a departed peer has been told."""
        self._interests.pop(hosted_player, None)
        self._groups.pop(hosted_player, None)

    def send(self, followers: Mapping[Member, HostedPlayer], tick: int) -> list[Entity]:
        """Send the changes of `tick`, before it is published. Return the objects that changed."""
        entities, holders = self._world_state.entities, self._former_holders
        self.restricted = []
        changed = self._update_objects(followers.values(), tick)
        changed += [e for id in holders if (e := entities.get(id)) and e.visibility]
        self._former_holders = {}
        for member, viewer in followers.items():
            is_new = viewer not in self._interests
            placed = self._world_state.keys.values() if is_new else ()
            records = tuple(
                protocol.VisibilityRecord(entity.id, key, entity.visibility)
                for entity in dict.fromkeys([*changed, *(e for e in placed if e and e.visibility)])
                if (key := spawn_info.key_in(entity.extra)) is not None
                or viewer.sees(entity)
                or member.id in holders.get(entity.id, ())
            )
            if records:
                member.tell(protocol.VisibilityChanged(records))
            with self._host.guard():
                self._send_interest(member, followers, tick)
        return changed

    def _update_objects(self, viewers: Collection[HostedPlayer], tick: int) -> list[Entity]:
        """Save the visibility of the objects that may have a new one, and return those that do."""
        host, changed = self._host, []
        touched = list(self._world_state.scene.touched)
        for viewer in viewers if host.rules.registered else ():
            if view := viewer.session.sender.view:
                touched += [e for e in view.touched if e.alive and store_of(e).ruled]
        hosted_players = list(host.roster.hosted_players.values())
        ties = {id(one.tie or one): one.tie or [one] for one in touched}
        for entity in dict.fromkeys(each for tie in ties.values() for each in tie):
            with host.guard():
                if entity.alive:
                    saved = read_visibility(entity.visibility)
                    visibility = visibility_of(entity, hosted_players, host.me.id)
                    if saved is None or visibility != saved._replace(tick=0):
                        entity.visibility = protocol.pack_control(visibility._replace(tick=tick))
                        changed.append(entity)
                        if saved is None or not _reprioritizes(saved, visibility):
                            self.restricted.append(entity)
        return changed

    def _send_interest(
        self, member: Member, followers: Mapping[Member, HostedPlayer], tick: int
    ) -> None:
        viewer = followers[member]
        if (interest := interest_of(viewer)) == self._interests.get(viewer):
            return
        self._interests[viewer] = interest
        member.tell(interest._replace(tick=tick))
        groups = viewer.interest_settings.interest.groups
        if lost := self._groups.get(viewer, groups) - groups:
            held = filter(viewer.sees, self._world_state.entities.values())
            self.restricted += [e for e in held if lost & ((e.parent or e).groups or frozenset())]
            for each in followers:
                each.tell(protocol.GroupsRevoked(member.id, tick))
        self._groups[viewer] = groups


def _reprioritizes(old: protocol.ObjectVisibility, new: protocol.ObjectVisibility) -> bool:
    return new._replace(priority=old.priority, tick=old.tick) == old
