"""How a peer becomes the host, once every peer that it can reach has nominated it.

It first catches up as a follower, so that its game gets the usual events for what it had missed.
Then it takes authority over the world, and sends the others a download, which they apply in place.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.hosted_players import MeshPlayer
from replicast.mesh.roles.hosting import HostRole
from replicast.mesh.state.accounts import account_in
from replicast.mesh.state.merge import FROM_OWNER, MergedObject, StateMerger
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saved_interest import restore_budget, restore_interest, restore_objects
from replicast.mesh.state.visibility_log import VisibilityLog
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.objects import events
from replicast.objects.player import Account, Player
from replicast.objects.replica import SpawnReason
from replicast.replication.world_state import store_of
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.snapshots import apply_snapshot

MOST_AHEAD: Final = 1 << 16  # terms or player ids by which a nomination may be ahead of ours
MOST_TICKS_AHEAD: Final = 1 << 32


def _check_plausible(nomination: protocol.Nomination, own: protocol.Nomination) -> None:
    """Refuse a nomination with huge counters, since the next term continues from the highest."""
    ahead = max(nomination.term - own.term, nomination.last_player - own.last_player)
    if ahead > MOST_AHEAD or nomination.tick - own.tick > MOST_TICKS_AHEAD:
        raise Malformed("a nomination is from far in the future")


class HostMigration:
    """Merges the state in the nominations into this peer's world, and starts the next term."""

    def __init__(self, mesh: MeshState, own: protocol.Nomination) -> None:
        self._mesh = mesh
        self._own = own
        self._previous_host = mesh.peers.host_player
        self._nominations: dict[Member, protocol.Nomination] = {}
        self._accounts: dict[Member, Account | None] = {}
        self._merger = StateMerger(mesh.world_state.class_layouts)
        self._merger.add(mesh.me.id, own.frame_tick, own.held)
        for member, nomination in sorted(mesh.nominations.items(), key=lambda pair: pair[0].id):
            with mesh.blaming(member):
                _check_plausible(nomination, own)
                self._accounts[member] = account_in(nomination.account_proof, member.account_hash)
                self._merger.add(member.id, nomination.frame_tick, nomination.held)
                self._nominations[member] = nomination
        self._all = [own, *self._nominations.values()]
        self.tick = max(nomination.tick for nomination in self._all) + 1

    def catch_up(self) -> None:
        """Bring the players and objects up to date with the nominations, while still a follower."""
        mesh = self._mesh
        latest = max(self._all, key=lambda nomination: (nomination.term, nomination.frame_tick))
        mesh.term, mesh.joinable = latest.term + 1, latest.joinable
        mesh.last_player = max(nomination.last_player for nomination in self._all)
        self._discard_unused_ids()
        self._catch_up_on_players(latest)
        self._catch_up_on_objects()
        mesh.messages.flush(None)
        for direct in list(mesh.direct_sessions.values()):
            direct.suspend()
        mesh.dispatcher.drain()
        for member in list(mesh.peers.members.values()):
            if not member.linked or member.id not in mesh.player_list.players:
                mesh.drop(member, Cause.CLOSED, "the host changed during the join")

    def _discard_unused_ids(self) -> None:
        """Ignore reported objects with ids not yet used, which would displace the real ones."""
        mesh, objects = self._mesh, self._merger.objects
        limits = {
            member.id: nomination.last_made for member, nomination in self._nominations.items()
        }
        limits[mesh.me.id] = self._own.last_made
        for id in objects.keys() - mesh.world_state.entities.keys():
            maker = id >> SERIAL_BITS
            if not 0 < maker <= mesh.last_player or id > limits.get(maker, id):
                del objects[id]

    # As a follower

    def _catch_up_on_players(self, latest: protocol.Nomination) -> None:
        """Add the missing players. A peer that nominates has had a download, and so has joined."""
        mesh = self._mesh
        nominators = [(member.id, member.player.name) for member in self._nominations]
        for id, name in sorted({*latest.players, *nominators}):
            if id not in mesh.player_list.players and id in mesh.peers.members:
                mesh.player_list.arrive(id, name)

    def _catch_up_on_objects(self) -> None:
        mesh = self._mesh
        client_manager, world_state = mesh.client_manager, mesh.world_state
        for nomination in self._all:
            world_state.keys.update(dict.fromkeys(nomination.destroyed_keys))
            for id, reason_code in nomination.tombstones:
                mesh.tombstones.add(id, reason_code, self.tick)
        made = [
            entity
            for id, merged in self._merger.objects.items()
            if id not in world_state.entities
            and id not in mesh.tombstones
            and (entity := self._make(merged))
        ]
        later: list[events.Event] = []
        fresh = set(made)
        for id, merged in self._merger.objects.items():
            if id not in mesh.tombstones and (entity := world_state.entities.get(id)):
                happened = self._update(entity, merged)
                later += [] if entity in fresh else happened
        world_state.references.relink(client_manager.report.changes)
        for entity in made:
            client_manager.report.changes.pop(entity, None)
            client_manager.dispatcher.spawned(entity, SpawnReason.DOWNLOADED)
        for event in later:
            client_manager.dispatcher.dispatch(event)
        client_manager.dispatch_changes()
        for id, reason_code in mesh.tombstones.all():
            if entity := world_state.entities.get(id):
                if (key := spawn_info.key_in(entity.extra)) is not None:
                    world_state.keys[key] = None
                client_manager.retire(entity, DESPAWN_REASONS[reason_code])
                mesh.tombstones.add(id, reason_code, self.tick)

    def _make(self, merged: MergedObject) -> Entity | None:
        mesh, snapshot = self._mesh, merged.snapshot
        index = next(
            i
            for i, class_layout in enumerate(mesh.world_state.class_layouts)
            if class_layout.name == snapshot.cls
        )
        key, parent_id = spawn_info.key_in(snapshot.extra), spawn_info.parent_in(snapshot.extra)
        parent = mesh.world_state.entities.get(parent_id)
        if (parent is None) == mesh.world_state.class_layouts[index].is_component or (
            parent and parent.parent
        ):
            return None
        level = mesh.applier.level
        entity = level.entity_for(key, index) if key is not None and level.has(key) else None
        entity = entity or mesh.client_manager.make(index)
        mesh.client_manager.adopt(
            entity, mesh.world_state, index, snapshot.id, snapshot.extra, parent
        )
        return entity

    def _update(self, entity: Entity, merged: MergedObject) -> list[events.Event]:
        """Apply the merged state to an object, and return the events that this causes.

        An owner that has the newest epoch keeps its own values, so its writes are never undone.
        """
        mesh, snapshot = self._mesh, merged.snapshot
        happened: list[events.Event] = []
        if entity.class_layout.name != snapshot.cls:
            return happened
        unaware = merged.holders.get(snapshot.owner, snapshot.epoch) != snapshot.epoch
        ours = entity.owner == snapshot.owner == mesh.me.id and not unaware
        fields = merged.fields_beyond(mesh.me.id)
        if ours:
            groups, columns = entity.class_layout.groups, entity.class_layout.columns
            written = [
                n for n in fields if groups[columns[n].group].group_options.right & entity.rights
            ]
            fields = {name: data for name, data in fields.items() if name not in written}
        self._apply_fields(entity, merged, fields)
        entity.epoch, entity.visibility, entity.proposed = snapshot.epoch, merged.visibility, False
        for name, ((_, stamp), _, _) in merged.values.items():
            group = entity.class_layout.columns[name].group
            if stamp > FROM_OWNER and store_of(entity).tables[group].goes_straight():
                mesh.versions.close_row(entity, group, stamp)
        if entity.kept:
            entity.kept = False
            happened.append(events.ViewChanged(entity.body, True))
        if entity.owner != snapshot.owner:
            happened.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = mesh.player_list.player(snapshot.owner), snapshot.owner
        mesh.world_state.delegate(entity, entity.owner == mesh.me.id)
        return happened

    def _apply_fields(self, entity: Entity, merged: MergedObject, fields: dict[str, bytes]) -> None:
        """Write each valid field. A NaN or an infinity takes two peers' word, or the host's."""
        mesh, trusted = self._mesh, self._previous_host and self._previous_host.id
        old = mesh.client_manager.report.changes.setdefault(entity, {})
        for name in filter(fields.__contains__, entity.class_layout.columns):
            witnesses = merged.witnesses(name)
            unconfirmed = len(witnesses) < 2 and trusted not in witnesses
            try:
                apply_snapshot(entity, {name: fields[name]}, old, by_player=unconfirmed)
            except Malformed:
                mesh.node.stats.refused += 1

    # As the host

    def start_term(self, role: HostRole, now: float) -> None:
        """Give the new `role` its players and objects, and send the followers the first frame."""
        mesh, host = self._mesh, self._mesh.host
        absent = self._add_players(
            role, [each for _, each in sorted(mesh.player_list.players.items())]
        )
        mesh.player_list.replace([])
        listed = {id for nomination in self._all for id, _ in nomination.players}
        # Some followers may have missed a player's leaving under the previous host.
        for id in sorted(listed - role.roster.hosted_players.keys()):
            role.roster.directory.tell_of_leaving(Player(id, ""), Cause.TIMED_OUT)
        mesh.nominations.clear()
        mesh.versions.clear()
        mesh.client_manager.withdrawn.clear()
        self._take_authority(role)
        interests = {role.own_player: self._own.interest} | self._resume(role)
        self._restore_visibility(role, interests)
        host.lenient_until = now + mesh.settings.timeout
        if self._previous_host is not mesh.me:
            host.dispatcher.dispatch(events.HostChanged(mesh.me))
        role.own_player.handle_pending(mesh.client_manager.sender)
        for each in absent:
            role.roster.dismiss(each, Cause.TIMED_OUT, "the player left while the host changed")
        self._open(role, now)
        for hosted_player, interest in interests.items():
            restore_budget(hosted_player, interest)

    def _restore_visibility(
        self, role: HostRole, interests: dict[MeshPlayer, protocol.PlayerInterest]
    ) -> None:
        """Restore who sees what. A player who has lost a group, unawares, is left in none."""
        mesh, log = self._mesh, self._mesh.visibility
        for nomination in self._all:
            log.add(nomination.visibility)
            for player, tick in nomination.revocations:
                log.revoke(player, min(tick, self.tick))
        entities = mesh.world_state.entities.values()
        for entity in entities:
            log.update(entity, spawn_info.key_in(entity.extra))
        viewers = {
            id: each.interest_settings
            for id, each in role.roster.hosted_players.items()
            if isinstance(each, MeshPlayer)
        }
        restore_objects(mesh.host, entities, viewers)
        for hosted_player, interest in interests.items():
            stale = log.revocations.get(hosted_player.player.id, 0) > interest.tick
            try:
                restore_interest(
                    hosted_player, interest._replace(groups=b"") if stale else interest
                )
            except Malformed as error:
                hosted_player.refuse(str(error))
        mesh.visibility = VisibilityLog()
        holders = {id: merged.holders for id, merged in self._merger.objects.items()}
        role.tick_loop.visibility.resume(holders)
        mesh.host.rules.reconsider(None, None)

    def _add_players(self, role: HostRole, players: Iterable[Player]) -> list[HostedPlayer]:
        """Put the players in the roster, and return those with no link, who must be dismissed."""
        mesh, absent = self._mesh, list[HostedPlayer]()
        for player in players:
            member = mesh.peers.members.get(player.id)
            if player is mesh.me:
                hosted_player: HostedPlayer = role.own_player
            elif member is not None:
                joined_from = mesh.hooks.locate(mesh.peers.real_address(member))[0]
                identity = Identity(joined_from, self._accounts.get(member))
                hosted_player = role.tick_loop.enrol(member, "", identity)
            else:
                hosted_player = self._stand_in(player)
                absent.append(hosted_player)
                role.roster.enrol(hosted_player)
            role.roster.mark_joined(hosted_player)
        return absent

    def _stand_in(self, player: Player) -> MeshPlayer:
        agreement = self._mesh.negotiator.agreement(b"")
        return MeshPlayer(self._mesh.host, player, "", agreement, Identity(""), None)

    def _take_authority(self, role: HostRole) -> None:
        mesh, host, world_state = self._mesh, self._mesh.host, self._mesh.world_state
        long_gone = []
        for entity in list(world_state.entities.values()):
            player = entity.player
            if player is not None and player._hosted_player is None:
                long_gone.append(hosted_player := self._stand_in(player))
                hosted_player.gone = True
            if (key := spawn_info.key_in(entity.extra)) is not None:
                world_state.keys[key] = entity
            entity.proposed = False
            host.assign(entity, player and player._hosted_player)
            world_state.publish(entity)
        for hosted_player in long_gone:
            host.dispatcher.later(host.orphan, hosted_player, hosted_player.owned)
        for key, obj in mesh.applier.level.unbound():
            if key not in world_state.keys:  # no survivor had it in view
                host.spawn(obj, world_state, None, key)
            elif world_state.keys[key] is None:
                mesh.applier.level.destroy(key)

    def _resume(self, role: HostRole) -> dict[MeshPlayer, protocol.PlayerInterest]:
        mesh, interests = self._mesh, {}
        for member, nomination in self._nominations.items():
            if isinstance(hosted_player := role.tick_loop.hosted_players.get(member), MeshPlayer):
                known = mesh.world_state.entities
                unjudged = {
                    id
                    for id in nomination.proposed
                    if id not in known and id not in mesh.tombstones
                }
                made = (id for id in known if id >> SERIAL_BITS == member.id)
                spawns = role.roster.handlers[hosted_player].spawns
                spawns.resume(max([nomination.last_made, *made]), unjudged)
                interests[hosted_player] = nomination.interest
        return interests

    def _open(self, role: HostRole, now: float) -> None:
        """Run the handlers and publish. `NewTerm` is sent last, to include their despawns."""
        mesh = self._mesh

        def send_new_term() -> None:
            for member in role.tick_loop.hosted_players:
                role.send_new_term(member, mesh.tombstones.all())

        role.tick_loop.before_publishing = send_new_term
        mesh.dispatcher.drain()
        role.tick_loop.conclude(now)
        role.departures.update(now)
