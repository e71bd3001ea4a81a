"""How a peer becomes the host, once every peer that it can reach has nominated it.

A host that closed or handed over has sent its last tick in its nomination. After a crash, the peer
starts from the whole tick in its backup, and without one from the newest of the survivors' copies.

It first catches up as a follower, so that its game gets the usual events for what it had missed.
Then it takes authority over the world, and sends the others a download, which they apply in place.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.catch_up import ObjectCatchUp
from replicast.mesh.roles.hosted_players import MeshPlayer
from replicast.mesh.roles.hosting import HostRole
from replicast.mesh.roles.visibility_recovery import VisibilityRecovery
from replicast.mesh.state.accounts import account_in, hash_of
from replicast.mesh.state.backup_store import KEYS_KEPT
from replicast.mesh.state.merge import StateMerger
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.offline_accounts import unpack_records
from replicast.mesh.state.rollback import Rollback
from replicast.mesh.state.saved_interest import restore_budget
from replicast.mesh.state.visibility_log import VisibilityLog
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.ownership import host_fields
from replicast.objects import events
from replicast.objects.player import Account, Player
from replicast.objects.replica import DespawnReason
from replicast.objects.requests import SpawnRequested
from replicast.replication import notes
from replicast.schema.kinds.composites import SERIAL_BITS

MOST_AHEAD: Final = 1 << 16  # terms or player ids by which a nomination may be ahead of ours
MOST_TICKS_AHEAD: Final = 1 << 32
KEEP_ALIVE_INTERVAL: Final = 0.1  # seconds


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
        self._flushed_at = mesh.network.now
        self._previous_host = mesh.peers.host_player
        self._nominations: dict[Member, protocol.Nomination] = {}
        self._accounts: dict[Member, Account | None] = {}
        for member, nomination in sorted(mesh.nominations.items(), key=lambda pair: pair[0].id):
            with mesh.blaming(member):
                _check_plausible(nomination, own)
                self._accounts[member] = account_in(nomination.account_proof, member.account_hash)
                self._nominations[member] = nomination
        handed_on = self._was_handed_on()
        keys = (key for each in self._nominations.values() for key in each.backup_keys[-KEYS_KEPT:])
        self._whole = whole = None if handed_on else mesh.backup.restore(keys)
        mesh.backup.discard()
        self._keep_alive()
        self.proofs = whole.proofs if whole else {}  # of the accounts, by player id
        self.offline_accounts = (
            unpack_records(whole.offline.items()) if whole and whole.complete else None
        )
        if handed_on and self._previous_host is not None:
            last = self._by_player()[self._previous_host.id]
            self.offline_accounts, self.proofs = unpack_records(last.offline), dict(last.proofs)
        self._merely_merged = whole is None and not handed_on
        self._intact = handed_on or (whole is not None and whole.complete)
        self._merger = self._merge()
        self._all = [own, *self._nominations.values()]
        self._rollback = Rollback(self._by_player())
        self.tick = max(whole.tick if whole else 0, *(each.tick for each in self._all)) + 1

    def _keep_alive(self) -> None:
        """Let the links send, so that the followers do not give up during a long takeover."""
        if (now := self._mesh.network.now) > self._flushed_at + KEEP_ALIVE_INTERVAL:
            self._flushed_at = now
            self._mesh.peers.flush(now)

    def _by_player(self) -> dict[int, protocol.Nomination]:
        others = {member.id: nomination for member, nomination in self._nominations.items()}
        return {self._mesh.me.id: self._own} | others

    def _was_handed_on(self) -> bool:
        """Return whether the last host is among the nominators, with all of its last tick."""
        nominations = self._by_player()
        hosts = nominations.get(self._previous_host.id) if self._previous_host else None
        return hosts is not None and hosts.term >= self._own.term

    def _merge(self) -> StateMerger:
        mesh, merger = self._mesh, StateMerger(self._mesh.world_state.class_layouts)
        if self._whole is not None:
            merger.start_from(self._whole, self._by_player())
        merger.add(mesh.me.id, self._own.frame_tick, self._own.held, {})
        unread, self._nominations = self._nominations, {}
        for member, nomination in unread.items():
            with mesh.blaming(member):
                merger.add(
                    member.id, nomination.frame_tick, nomination.held, member.agreement.our_names
                )
                self._nominations[member] = nomination
        return merger

    def catch_up(self) -> None:
        """Bring the players and objects up to date with the nominations, while still a follower."""
        mesh = self._mesh
        latest = max(self._all, key=lambda nomination: (nomination.term, nomination.frame_tick))
        mesh.term, mesh.joinable = latest.term + 1, latest.joinable
        mesh.last_player = max(nomination.last_player for nomination in self._all)
        self._discard_unused_ids()
        self._catch_up_on_players(latest)
        self._roll_back()
        catch_up = ObjectCatchUp(mesh, self.tick, self._keep_alive)
        catch_up.apply(self._merger.objects, self._rollback)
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
        saved = self._whole.objects if self._whole else {}
        for id in objects.keys() - mesh.world_state.entities.keys() - saved.keys():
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

    def _roll_back(self) -> None:
        if (whole := self._whole) is None:
            return
        mesh = self._mesh
        hosts = {whole.host} - self._by_player().keys()
        hosts |= {self._previous_host.id} if self._previous_host else set()
        layouts = mesh.world_state.class_layouts
        spawnable = {each.name for each in layouts if mesh.host.owner_spawns(each)}
        self._rollback.return_to(whole, self._merger.objects, hosts, spawnable)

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
        self._keep_alive()
        self._take_authority(role)
        interests = {role.own_player: self._own.interest} | self._resume(role)
        self._restore_visibility(role, interests)
        self._keep_alive()
        host.lenient_until = now + mesh.settings.timeout
        if self._previous_host is not mesh.me:
            host.dispatcher.dispatch(events.HostChanged(mesh.me, self._intact))
        for id in self._rollback.undecided:
            if entity := mesh.world_state.entities.get(id):
                host.dispatcher.later(self._decide_again, entity)
        role.own_player.handle_pending(mesh.client_manager.sender)
        for each in absent:
            role.roster.dismiss(each, Cause.TIMED_OUT, "the player left while the host changed")
        role.roster.stored_accounts.bring_back_all(role.roster.hosted_players.values())
        self._open(role, now)
        for hosted_player, interest in interests.items():
            restore_budget(hosted_player, interest)

    def _restore_visibility(
        self, role: HostRole, interests: dict[MeshPlayer, protocol.PlayerInterest]
    ) -> None:
        mesh = self._mesh
        recovery = VisibilityRecovery(mesh.host, mesh.visibility, self._whole, self.tick)
        holders = {id: merged.holders for id, merged in self._merger.objects.items()}
        for nomination in self._all:
            recovery.hear(nomination)
        recovery.restore_objects(mesh.world_state.entities.values())
        recovery.resume_withheld(self._own.proposed, None)
        for member, nomination in self._nominations.items():
            if (maker := role.tick_loop.hosted_players.get(member)) is not None:
                recovery.resume_withheld(nomination.proposed, role.roster.handlers[maker].spawns)
        for hosted_player, interest in interests.items():
            recovery.restore_player(hosted_player, interest)
            if self._merely_merged and hosted_player is not role.own_player:
                recovery.hide_unheld(hosted_player, holders)
            recovery.screen_newcomer(hosted_player, holders, self._rollback.revived)
        mesh.visibility = VisibilityLog()
        role.tick_loop.visibility.resume(holders)
        mesh.host.rules.reconsider(None, None)

    def _decide_again(self, entity: Entity) -> None:
        """Treat a player's spawn as new, because what the former host wrote to it is undone."""
        host, class_layout = self._mesh.host, entity.class_layout
        if not entity.alive or entity.player is None:
            return
        proposed = {name: getattr(entity.body, name) for name in host_fields(class_layout)}
        for name in proposed.keys() & class_layout.defaults.keys():
            setattr(entity.body, name, class_layout.defaults[name]())
        request = SpawnRequested(entity.body, entity.player, proposed)
        host.dispatcher.ask(request)
        if request.refusal is not None and entity.alive:
            host.despawn(entity, DespawnReason.DESTROYED)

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
            if hosted_player.account is None:  # which their objects need if they never return
                hosted_player.account = self._account_of(player)
            role.roster.mark_joined(hosted_player)
        return absent

    def _account_of(self, player: Player) -> Account | None:
        """Return the account of a player, as they or the last host gave it."""
        for member, account in self._accounts.items():
            if member.id == player.id:
                return account
        with suppress(Malformed):
            return account_in(proof := self.proofs.get(player.id, b""), hash_of(proof))
        return None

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
                hosted_player.gone, hosted_player.account = True, self._account_of(player)
            if (key := spawn_info.key_in(entity.extra)) is not None:
                world_state.keys[key] = entity
            entity.proposed = False
            host.assign(entity, player and player._hosted_player)
            world_state.publish(entity)
        for hosted_player in long_gone:
            host.dispatcher.later(host.roster.stored_accounts.leave, hosted_player)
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
                for id in (each.id for each in nomination.despawned if each.id in known):
                    hosted_player.session.sender.post(notes.Denied(id, "its gift was undone"))
                interests[hosted_player] = nomination.interest
        return interests

    def _open(self, role: HostRole, now: float) -> None:
        """Run the handlers and publish. `NewTerm` is sent last, to include their despawns."""
        mesh, revived_keys = self._mesh, tuple(self._rollback.revived_keys)

        def send_new_term() -> None:
            role.absences.update(now)  # the download must find the followers aware of who is absent
            for member in role.tick_loop.hosted_players:
                role.send_new_term(member, mesh.tombstones.all(), (), self._intact, revived_keys)
                mesh.peers.router.expedite(member.id)

        role.tick_loop.before_publishing = send_new_term
        mesh.dispatcher.drain()
        role.tick_loop.conclude(now)
        role.departures.update(now)
