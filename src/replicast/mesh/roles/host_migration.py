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
        self._inventory = StateMerger(mesh.home.shapes)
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
        mesh.visitor.announcer.drain()
        self._rule(now)

    def _discard_the_unmade(self) -> None:
        """A report of an id that has yet to be used would take the place of the real object."""
        mesh, objects = self._mesh, self._inventory.objects
        limits = {member.id: pledge.last_made for member, pledge in self._pledges.items()}
        limits[mesh.me.id] = self._own.last_made
        for id in objects.keys() - mesh.home.entities.keys():
            maker = id >> SERIAL_BITS
            if not 0 < maker <= mesh.last_player or id > limits.get(maker, id):
                del objects[id]

    # As a follower

    def _catch_up_on_players(self, latest: protocol.Nomination) -> None:
        """One who has pledged has had a download, and so has joined, whoever has yet to hear."""
        mesh = self._mesh
        pledged = [(member.id, member.player.name) for member in self._pledges]
        for id, name in sorted({*latest.players, *pledged}):
            if id not in mesh.company.players and id in mesh.circle.members:
                mesh.company.arrive(id, name)

    def _catch_up_on_objects(self) -> None:
        mesh, visitor, home = self._mesh, self._mesh.visitor, self._mesh.home
        for pledge in self._all:
            home.keys.update(dict.fromkeys(pledge.destroyed_keys))
            for id, fate in pledge.graves:
                mesh.graves.bury(id, fate, self._tick)
        made = [
            entity
            for id, newest in self._inventory.objects.items()
            if id not in home.entities and id not in mesh.graves and (entity := self._make(newest))
        ]
        later: list[events.Event] = []
        fresh = set(made)
        for id, newest in self._inventory.objects.items():
            if id not in mesh.graves and (entity := home.entities.get(id)):
                happened = self._update(entity, newest)
                later += [] if entity in fresh else happened
        home.references.relink(visitor.report.changes)
        for entity in made:
            visitor.report.changes.pop(entity, None)
            visitor.announcer.spawned(entity, SpawnReason.DOWNLOADED)
        for event in later:
            visitor.announcer.announce(event)
        visitor.announce_changes()
        for id, fate in mesh.graves.all():
            if entity := home.entities.get(id):
                if (key := spawn_info.key_in(entity.extra)) is not None:
                    home.keys[key] = None
                visitor.retire(entity, FATES[fate])
                mesh.graves.bury(id, fate, self._tick)

    def _make(self, newest: MergedObject) -> Entity | None:
        mesh, image = self._mesh, newest.image
        index = next(i for i, shape in enumerate(mesh.home.shapes) if shape.name == image.cls)
        key, parent_id = spawn_info.key_in(image.extra), spawn_info.parent_in(image.extra)
        parent = mesh.home.entities.get(parent_id)
        if (parent is None) == mesh.home.shapes[index].is_component or (parent and parent.parent):
            return None
        level = mesh.follower.level
        entity = level.entity_for(key, index) if key is not None and level.has(key) else None
        entity = entity or mesh.visitor.make(index)
        mesh.visitor.take_in(entity, index, image.id, image.extra, parent)
        return entity

    def _update(self, entity: Entity, newest: MergedObject) -> list[events.Event]:
        """An owner that has the newest epoch keeps it, so that it never sees its writes undone."""
        mesh, image = self._mesh, newest.image
        happened: list[events.Event] = []
        if entity.shape.name != image.cls:
            return happened
        unaware = newest.holders.get(image.owner, image.epoch) != image.epoch
        ours = entity.owner == image.owner == mesh.me.id and not unaware
        fields = newest.fields_beyond(mesh.me.id)
        if ours:
            groups, columns = entity.shape.groups, entity.shape.columns
            written = [n for n in fields if groups[columns[n].group].manner.right & entity.rights]
            fields = {name: data for name, data in fields.items() if name not in written}
        try:
            imprint(entity, fields, mesh.visitor.report.changes.setdefault(entity, {}))
        except Malformed:
            mesh.node.stats.refused += 1
        entity.epoch, entity.terms, entity.proposed = image.epoch, newest.terms, False
        for name, ((_, stamp), _, _) in newest.values.items():
            group = entity.shape.columns[name].group
            if stamp > FROM_OWNER and store_of(entity).tables[group].goes_straight():
                mesh.ledger.close_row(entity, group, stamp)
        if entity.kept:
            entity.kept = False
            happened.append(events.ViewChanged(entity.body, True))
        if entity.owner != image.owner:
            happened.append(events.OwnerChanged(entity.body, entity.player))
            entity.player, entity.owner = mesh.company.player(image.owner), image.owner
        mesh.home.delegate(entity, entity.owner == mesh.me.id)
        return happened

    # As the host

    def _rule(self, now: float) -> None:
        mesh, host, home = self._mesh, self._mesh.host, self._mesh.home
        former_host, players = mesh.host_player, sorted(mesh.company.players.items())
        for member in list(mesh.circle.members.values()):
            if not member.linked or member.id not in mesh.company.players:
                mesh.drop(member, Cause.CLOSED, "the host changed during the join")
        reign = mesh.role = HostRole(mesh, self._tick)
        absent = self._seat(reign, [player for _, player in players])
        mesh.company.replace([])
        listed = {id for pledge in self._all for id, _ in pledge.players}
        for id in sorted(listed - reign.roster.guests.keys()):  # by those who missed their leaving
            reign.roster.directory.tell_of_leaving(Player(id, ""), Cause.TIMED_OUT)
        mesh.pledges.clear()
        mesh.ledger.clear()
        mesh.visitor.withdrawn.clear()
        self._take_in_hand(reign)
        restore_terms(host, home.entities.values(), reign.roster.guests)
        prospects = {reign.resident: self._own.prospect} | self._resume(reign)
        for guest, prospect in prospects.items():
            try:
                restore_prospect(guest, prospect)
            except Malformed as error:
                guest.refuse(str(error))
        host.rules.reconsider(None, None)
        host.lenient_until = now + mesh.constitution.timeout
        if former_host is not mesh.me:
            host.announcer.announce(events.HostChanged(mesh.me))
        reign.resident.hear_out(mesh.visitor.sender)
        for each in absent:
            reign.roster.dismiss(each, Cause.TIMED_OUT, "the player left while the host changed")
        self._open(reign, now)
        for guest, prospect in prospects.items():
            restore_budget(guest, prospect)

    def _seat(self, reign: HostRole, players: Iterable[Player]) -> list[HostedPlayer]:
        """Returns those who have gone with no link to say how."""
        mesh, absent = self._mesh, list[HostedPlayer]()
        for player in players:
            member = mesh.circle.members.get(player.id)
            if player is mesh.me:
                guest: HostedPlayer = reign.resident
            elif member is not None:
                joined_from = mesh.node._locate(mesh.circle.real_address(member))[0]
                identity = Identity(joined_from, self._accounts.get(member))
                guest = reign.court.enrol(member, "", identity)
            else:
                guest = self._stand_in(player)
                absent.append(guest)
                reign.roster.enrol(guest)
            reign.roster.seat(guest)
        return absent

    def _stand_in(self, player: Player) -> MeshPlayer:
        agreement = self._mesh.builds.agreement(b"")
        return MeshPlayer(self._mesh.host, player, "", agreement, Identity(""), None)

    def _take_in_hand(self, reign: HostRole) -> None:
        mesh, host, home = self._mesh, self._mesh.host, self._mesh.home
        long_gone = []
        for entity in list(home.entities.values()):
            player = entity.player
            if player is not None and player._guest is None:
                long_gone.append(guest := self._stand_in(player))
                guest.gone = True
            if (key := spawn_info.key_in(entity.extra)) is not None:
                home.keys[key] = entity
            entity.proposed = False
            host.assign(entity, player and player._guest)
            home.publish(entity)
        for guest in long_gone:
            host.announcer.later(host.orphan, guest, guest.owned)
        for key, obj in mesh.follower.level.unbound():
            if key not in home.keys:  # no survivor had it in view
                host.spawn(obj, home, None, key)
            elif home.keys[key] is None:
                mesh.follower.level.destroy(key)

    def _resume(self, reign: HostRole) -> dict[MeshPlayer, protocol.PlayerInterest]:
        mesh, prospects = self._mesh, {}
        for member, pledge in self._pledges.items():
            if isinstance(guest := reign.court.guests.get(member), MeshPlayer):
                known = mesh.home.entities
                unjudged = {
                    id for id in pledge.proposed if id not in known and id not in mesh.graves
                }
                made = (id for id in known if id >> SERIAL_BITS == member.id)
                guest.customs.resume(max([pledge.last_made, *made]), unjudged)
                prospects[guest] = pledge.prospect
        return prospects

    def _open(self, reign: HostRole, now: float) -> None:
        """The founding goes last, so that it has the despawns of the handlers that have run."""
        mesh = self._mesh

        def proclaim() -> None:
            for member in reign.court.guests:
                reign.proclaim(member, mesh.graves.all())

        reign.court.before_publishing = proclaim
        mesh.host.announcer.drain()
        reign.court.conclude(now)
        reign.departures.see_off(now)
