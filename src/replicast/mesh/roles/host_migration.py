"""How a peer becomes the host, once all that it can hear have pledged.

It first catches up as a follower, so that its game hears of what it had missed in the usual way.
Then it takes the world in hand, and sends the others a download, which they apply in place.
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
from replicast.mesh.state.saved_interest import restore_budget, restore_prospect, restore_terms
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import FATES
from replicast.objects import events
from replicast.objects.player import Account, Player
from replicast.objects.replica import SpawnReason
from replicast.replication.world_state import store_of
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.snapshots import imprint

MOST_AHEAD: Final = 1 << 16  # terms or players by which one pledge may be ahead of another
MOST_TICKS_AHEAD: Final = 1 << 32


def _check_plausible(pledge: protocol.Nomination, own: protocol.Nomination) -> None:
    """The next term counts on from the highest numbers, so none may be near its limit."""
    ahead = max(pledge.term - own.term, pledge.last_player - own.last_player)
    if ahead > MOST_AHEAD or pledge.tick - own.tick > MOST_TICKS_AHEAD:
        raise Malformed("a pledge is from far in the future")


class HostMigration:
    def __init__(self, mesh: MeshState, own: protocol.Nomination) -> None:
        self._mesh = mesh
        self._own = own
        self._pledges: dict[Member, protocol.Nomination] = {}
        self._accounts: dict[Member, Account | None] = {}
        self._inventory = StateMerger(mesh.world_state.class_layouts)
        self._inventory.add(mesh.me.id, own.frame_tick, own.estate)
        for member, pledge in sorted(mesh.pledges.items(), key=lambda pair: pair[0].id):
            with mesh.blaming(member):
                _check_plausible(pledge, own)
                self._accounts[member] = account_in(pledge.account_proof, member.account_hash)
                self._inventory.add(member.id, pledge.frame_tick, pledge.estate)
                self._pledges[member] = pledge
        self._all = [own, *self._pledges.values()]
        self._tick = max(pledge.tick for pledge in self._all) + 1

    def complete(self, now: float) -> None:
        mesh = self._mesh
        latest = max(self._all, key=lambda pledge: (pledge.term, pledge.frame_tick))
        mesh.term, mesh.joinable = latest.term + 1, latest.joinable
        mesh.last_player = max(pledge.last_player for pledge in self._all)
        self._discard_the_unmade()
        self._catch_up_on_players(latest)
        self._catch_up_on_objects()
        mesh.mail.flush(None)
        for line in list(mesh.sidelines.values()):
            line.suspend()
        mesh.client_manager.dispatcher.drain()
        self._rule(now)

    def _discard_the_unmade(self) -> None:
        """A report of an id that has yet to be used would take the place of the real object."""
        mesh, objects = self._mesh, self._inventory.objects
        limits = {member.id: pledge.last_made for member, pledge in self._pledges.items()}
        limits[mesh.me.id] = self._own.last_made
        for id in objects.keys() - mesh.world_state.entities.keys():
            maker = id >> SERIAL_BITS
            if not 0 < maker <= mesh.last_player or id > limits.get(maker, id):
                del objects[id]

    # As a follower

    def _catch_up_on_players(self, latest: protocol.Nomination) -> None:
        """One who has pledged has had a download, and so has joined, whoever has yet to hear."""
        mesh = self._mesh
        pledged = [(member.id, member.player.name) for member in self._pledges]
        for id, name in sorted({*latest.players, *pledged}):
            if id not in mesh.player_list.players and id in mesh.circle.members:
                mesh.player_list.arrive(id, name)

    def _catch_up_on_objects(self) -> None:
        mesh, client_manager, world_state = (
            self._mesh,
            self._mesh.client_manager,
            self._mesh.world_state,
        )
        for pledge in self._all:
            world_state.keys.update(dict.fromkeys(pledge.destroyed_keys))
            for id, fate in pledge.graves:
                mesh.graves.bury(id, fate, self._tick)
        made = [
            entity
            for id, newest in self._inventory.objects.items()
            if id not in world_state.entities
            and id not in mesh.graves
            and (entity := self._make(newest))
        ]
        later: list[events.Event] = []
        fresh = set(made)
        for id, newest in self._inventory.objects.items():
            if id not in mesh.graves and (entity := world_state.entities.get(id)):
                happened = self._update(entity, newest)
                later += [] if entity in fresh else happened
        world_state.references.relink(client_manager.report.changes)
        for entity in made:
            client_manager.report.changes.pop(entity, None)
            client_manager.dispatcher.spawned(entity, SpawnReason.DOWNLOADED)
        for event in later:
            client_manager.dispatcher.dispatch(event)
        client_manager.dispatch_changes()
        for id, fate in mesh.graves.all():
            if entity := world_state.entities.get(id):
                if (key := spawn_info.key_in(entity.extra)) is not None:
                    world_state.keys[key] = None
                client_manager.retire(entity, FATES[fate])
                mesh.graves.bury(id, fate, self._tick)

    def _make(self, newest: MergedObject) -> Entity | None:
        mesh, snapshot = self._mesh, newest.snapshot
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
        level = mesh.follower.level
        entity = level.entity_for(key, index) if key is not None and level.has(key) else None
        entity = entity or mesh.client_manager.make(index)
        mesh.client_manager.take_in(entity, index, snapshot.id, snapshot.extra, parent)
        return entity

    def _update(self, entity: Entity, newest: MergedObject) -> list[events.Event]:
        """An owner that has the newest epoch keeps it, so that it never sees its writes undone."""
        mesh, snapshot = self._mesh, newest.snapshot
        happened: list[events.Event] = []
        if entity.class_layout.name != snapshot.cls:
            return happened
        unaware = newest.holders.get(snapshot.owner, snapshot.epoch) != snapshot.epoch
        ours = entity.owner == snapshot.owner == mesh.me.id and not unaware
        fields = newest.fields_beyond(mesh.me.id)
        if ours:
            groups, columns = entity.class_layout.groups, entity.class_layout.columns
            written = [
                n for n in fields if groups[columns[n].group].group_options.right & entity.rights
            ]
            fields = {name: data for name, data in fields.items() if name not in written}
        try:
            imprint(entity, fields, mesh.client_manager.report.changes.setdefault(entity, {}))
        except Malformed:
            mesh.node.stats.refused += 1
        entity.epoch, entity.terms, entity.proposed = snapshot.epoch, newest.terms, False
        for name, ((_, stamp), _, _) in newest.values.items():
            group = entity.class_layout.columns[name].group
            if stamp > FROM_OWNER and store_of(entity).tables[group].goes_straight():
                mesh.ledger.close_row(entity, group, stamp)
        if entity.kept:
            entity.kept = False
            happened.append(events.ViewChanged(entity.body, True))
        if entity.owner != snapshot.owner:
            happened.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = mesh.player_list.player(snapshot.owner), snapshot.owner
        mesh.world_state.delegate(entity, entity.owner == mesh.me.id)
        return happened

    # As the host

    def _rule(self, now: float) -> None:
        mesh, host, world_state = self._mesh, self._mesh.host, self._mesh.world_state
        former_host, players = mesh.host_player, sorted(mesh.player_list.players.items())
        for member in list(mesh.circle.members.values()):
            if not member.linked or member.id not in mesh.player_list.players:
                mesh.drop(member, Cause.CLOSED, "the host changed during the join")
        reign = mesh.role = HostRole(mesh, self._tick)
        absent = self._seat(reign, [player for _, player in players])
        mesh.player_list.replace([])
        listed = {id for pledge in self._all for id, _ in pledge.players}
        for id in sorted(
            listed - reign.roster.hosted_players.keys()
        ):  # by those who missed their leaving
            reign.roster.directory.tell_of_leaving(Player(id, ""), Cause.TIMED_OUT)
        mesh.pledges.clear()
        mesh.ledger.clear()
        mesh.client_manager.withdrawn.clear()
        self._take_in_hand(reign)
        restore_terms(host, world_state.entities.values(), reign.roster.hosted_players)
        prospects = {reign.resident: self._own.prospect} | self._resume(reign)
        for hosted_player, prospect in prospects.items():
            try:
                restore_prospect(hosted_player, prospect)
            except Malformed as error:
                hosted_player.refuse(str(error))
        host.rules.reconsider(None, None)
        host.lenient_until = now + mesh.constitution.timeout
        if former_host is not mesh.me:
            host.dispatcher.dispatch(events.HostChanged(mesh.me))
        reign.resident.hear_out(mesh.client_manager.sender)
        for each in absent:
            reign.roster.dismiss(each, Cause.TIMED_OUT, "the player left while the host changed")
        self._open(reign, now)
        for hosted_player, prospect in prospects.items():
            restore_budget(hosted_player, prospect)

    def _seat(self, reign: HostRole, players: Iterable[Player]) -> list[HostedPlayer]:
        """Returns those who have gone with no link to say how."""
        mesh, absent = self._mesh, list[HostedPlayer]()
        for player in players:
            member = mesh.circle.members.get(player.id)
            if player is mesh.me:
                hosted_player: HostedPlayer = reign.resident
            elif member is not None:
                joined_from = mesh.node._locate(mesh.circle.real_address(member))[0]
                identity = Identity(joined_from, self._accounts.get(member))
                hosted_player = reign.court.enrol(member, "", identity)
            else:
                hosted_player = self._stand_in(player)
                absent.append(hosted_player)
                reign.roster.enrol(hosted_player)
            reign.roster.seat(hosted_player)
        return absent

    def _stand_in(self, player: Player) -> MeshPlayer:
        agreement = self._mesh.negotiator.agreement(b"")
        return MeshPlayer(self._mesh.host, player, "", agreement, Identity(""), None)

    def _take_in_hand(self, reign: HostRole) -> None:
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
        for key, obj in mesh.follower.level.unbound():
            if key not in world_state.keys:  # no survivor had it in view
                host.spawn(obj, world_state, None, key)
            elif world_state.keys[key] is None:
                mesh.follower.level.destroy(key)

    def _resume(self, reign: HostRole) -> dict[MeshPlayer, protocol.PlayerInterest]:
        mesh, prospects = self._mesh, {}
        for member, pledge in self._pledges.items():
            if isinstance(hosted_player := reign.court.hosted_players.get(member), MeshPlayer):
                known = mesh.world_state.entities
                unjudged = {
                    id for id in pledge.proposed if id not in known and id not in mesh.graves
                }
                made = (id for id in known if id >> SERIAL_BITS == member.id)
                reign.roster.handlers[hosted_player].spawns.resume(
                    max([pledge.last_made, *made]), unjudged
                )
                prospects[hosted_player] = pledge.prospect
        return prospects

    def _open(self, reign: HostRole, now: float) -> None:
        """The founding goes last, so that it has the despawns of the handlers that have run."""
        mesh = self._mesh

        def proclaim() -> None:
            for member in reign.court.hosted_players:
                reign.proclaim(member, mesh.graves.all())

        reign.court.before_publishing = proclaim
        mesh.host.dispatcher.drain()
        reign.court.conclude(now)
        reign.departures.see_off(now)
