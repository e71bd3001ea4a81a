"""Packing objects and players into a parcel, and taking a parcel's into a zone.

What moves together is a *party*: an object with its components, all that is tied to it, its owner,
all that its owner owns, and so on. So a player is always in the zone that has their objects.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final

from replicast.cluster.persistence.records import Transfer
from replicast.cluster.shared.events import Entered, Exited
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.players import ZonePlayer
from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Refusal
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import family
from replicast.objects import events
from replicast.objects.negotiation import SchemaMismatch
from replicast.objects.player import Account
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.storage.snapshots import ObjectSnapshot, imprint, snapshot_of

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

RESTORED_EPOCHS: Final = 1 << 12  # more than an object's epoch can have risen since it was stored


@dataclass(slots=True)
class HandoffGroup:
    objects: dict[Entity, None] = field(default_factory=dict)  # without their components
    hosted_players: dict[ZonePlayer, None] = field(default_factory=dict)

    def everything(self) -> list[Entity]:
        ordered = sorted(self.objects, key=lambda entity: entity.order)
        return [each for entity in ordered for each in family(entity)]


def party_of(member: Entity | ZonePlayer) -> HandoffGroup:
    party, waiting = HandoffGroup(), [member]
    while waiting:
        if isinstance(each := waiting.pop(), ZonePlayer):
            if each not in party.hosted_players and not each.gone:
                party.hosted_players[each] = None
                waiting += each.owned
        elif each.alive and each not in party.objects:
            party.objects[each] = None
            waiting += [*(each.tie or ()), *([each.player._hosted_player] if each.player else ())]
    return party


def _earlier_logins(
    hosted_players: list[HostedPlayer], accounts: dict[Account | None, HostedPlayer]
) -> list[HostedPlayer]:
    """Return the players whose account has a later one among these, and update `accounts`."""
    by_age = [g for g in sorted(hosted_players, key=lambda g: g.player.id) if g.account is not None]
    accounts.update((hosted_player.account, hosted_player) for hosted_player in by_age)
    return [
        hosted_player
        for hosted_player in by_age
        if accounts[hosted_player.account] is not hosted_player
    ]


class TransferCodec:
    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._host = zone._manager
        self._world_state = zone._manager.world_state
        self._indices = {
            class_layout.name: index
            for index, class_layout in enumerate(self._world_state.class_layouts)
        }

    def pack(
        self, entities: Iterable[Entity], hosted_players: Collection[ZonePlayer], live: bool
    ) -> Transfer:
        """`live` takes the players' sessions too, which must then be used no more here."""
        zone, parcel = self._zone, Transfer(self._zone.tick)
        for entity in entities:
            parcel.snapshots[entity.id] = snapshot_of(entity)
            if entity.player is not None:
                parcel.owners[entity.owner] = entity.player.name
            if entity in zone._borders.shared:
                parcel.shared.add(entity.id)
        parcel.travellers = {g.player.id: zone._people.traveller(g, live) for g in hosted_players}
        accounts = (
            (hosted_player.player.id, hosted_player.account) for hosted_player in hosted_players
        )
        parcel.accounts = {id: account for id, account in accounts if account is not None}
        return parcel

    def see_off(self, party: HandoffGroup, destination: str) -> None:
        """The objects stay as ghosts, for their new zone to take up if they are still near."""
        zone, host, entities = self._zone, self._host, party.everything()
        for hosted_player in party.hosted_players:
            hosted_player.whereabouts = destination
            zone._doorway.departed(hosted_player)
            host.roster.unseat(hosted_player)
            host.calls.abandon(hosted_player.session.sender)
            hosted_player.session.inbox.clear()
            hosted_player.link.inbox.clear()
            zone._ghosts.review(hosted_player.player, Cause.MOVED)
        for entity in entities:
            if entity.player is not None:
                entity.player._hosted_player.disown(entity)
            zone._borders.forget(entity)
            host.roster.accepted.pop(entity, None)
            host._former_owners.pop(entity, None)
            host.mirrors.discard(entity)
            entity.epoch += 1
            zone._ghosts.hold(entity, destination, entity.player)
            zone._ghosts.let_go(entity)
        self._world_state.changes += 1
        for hosted_player in party.hosted_players:
            if hosted_player.joined:
                host.dispatcher.dispatch(Exited(hosted_player.player, destination))
        for entity in reversed(entities):
            host.dispatcher.despawned(entity, DespawnReason.OUT_OF_VIEW, None)

    def unpack(self, parcel: Transfer, origin: str | None, intact: bool = True) -> None:
        """`origin` is None for what comes from the zone's own log."""
        zone, host = self._zone, self._host
        # Two logins of one account can miss each other, as when a zone is down. The later stays.
        present = [host.roster.accounts.get(account) for account in parcel.accounts.values()]
        hosted_players = self._receive_players(parcel)
        rivals = _earlier_logins([*filter(None, present), *hosted_players], host.roster.accounts)
        snapshots = sorted(
            parcel.snapshots.values(), key=lambda i: spawn_info.parent_in(i.extra) != 0
        )
        found = [(self._take(i, parcel, intact, origin), i) for i in snapshots if self._fits(i)]
        for entity, snapshot in found:
            for part in [p for p in entity.parts or () if p.alive and is_ghost(p)]:
                zone._ghosts.lay(part, DespawnReason.OUT_OF_VIEW)
            if snapshot.id in parcel.shared:
                zone._borders.shared[entity] = None
        self._tie(found)
        self._world_state.changes += 1
        self._world_state.references.relink({})
        for hosted_player in hosted_players:
            traveller = parcel.travellers[hosted_player.player.id]
            zone._ghosts.lay_those_of(hosted_player.player)
            zone._people.settle(hosted_player, traveller, tuple(self._carried(hosted_player)))
            told = (
                Entered(hosted_player.player, origin)
                if hosted_player.joined
                else events.Connected(hosted_player.player)
            )
            host.dispatcher.dispatch(told)
            zone._doorway.arrived(hosted_player, traveller.conversation)
        for rival in rivals:
            host.roster.dismiss(rival, Cause.REPLACED, "")
        for owner in {entity.player: None for entity, _ in found if entity.player is not None}:
            if owner._hosted_player.gone:
                host.orphan(owner._hosted_player, owner._hosted_player.owned)

    def _carried(self, hosted_player: ZonePlayer) -> list[int]:
        return [entity.id for entity in party_of(hosted_player).everything()]

    def _receive_players(self, parcel: Transfer) -> list[ZonePlayer]:
        hosted_players = []
        for traveller in parcel.travellers.values():
            try:
                hosted_players.append(self._zone._people.receive(traveller, parcel.accounts))
            except (SchemaMismatch, Malformed) as error:
                refusal = Refusal(Cause.SCHEMA, f"the schemas differ: {error}")
                self._zone._doorway.refuse(traveller.route, refusal)
        return hosted_players

    def _fits(self, snapshot: ObjectSnapshot) -> bool:
        parent = spawn_info.parent_in(snapshot.extra)
        return not parent or parent in self._world_state.entities

    def make(self, index: int, id: int, extra: bytes) -> Entity:
        """An object with its defaults, whose values are about to be filled in."""
        host, world_state = self._host, self._world_state
        entity = host.make(index)
        entity.id, entity.extra = id, extra
        entity.parent = world_state.entities.get(spawn_info.parent_in(extra))
        host.install(entity, world_state, index)
        if entity.parent is not None:
            entity.parent.parts = [*(entity.parent.parts or ()), entity]
        if (key := spawn_info.key_in(extra)) is not None and world_state.keys.get(key) is None:
            world_state.keys[key] = entity
        world_state.publish(entity)
        host.rules.reconsider(entity, None)
        self._zone._people.appeared(entity)
        return entity

    def _take(
        self, snapshot: ObjectSnapshot, parcel: Transfer, intact: bool, origin: str | None
    ) -> Entity:
        """An object that is here already, as a ghost or from `setup`, stays the same object."""
        zone, host = self._zone, self._host
        entity = self._world_state.entities.get(snapshot.id)
        if entity is None:
            entity = self.make(self._indices[snapshot.cls], snapshot.id, snapshot.extra)
        if is_ghost(entity):
            zone._ghosts.release(entity, Cause.MOVED)
            reason = SpawnReason.DOWNLOADED if origin is None else SpawnReason.CAME_INTO_VIEW
            host.dispatcher.spawned(entity, reason)
        if entity.tie is not None:
            self._world_state.untie(entity)
        owner = snapshot.owner and zone._people.player(
            snapshot.owner, parcel.owners.get(snapshot.owner, "")
        )
        entity.given |= bool(entity.born) and entity.owner != snapshot.owner
        host.assign(entity, owner._hosted_player if owner else None)
        entity.epoch = snapshot.epoch + (1 if intact else RESTORED_EPOCHS)
        entity.groups = snapshot.groups or None
        entity.weight = snapshot.priority * entity.class_layout.options.priority
        imprint(entity, snapshot.fields, None)
        self._world_state.scene.touched.append(entity)
        return entity

    def _tie(self, found: list[tuple[Entity, ObjectSnapshot]]) -> None:
        ties: dict[int, list[Entity]] = {}
        for entity, snapshot in found:
            if snapshot.tie:
                ties.setdefault(snapshot.tie, []).append(entity)
        for tie in ties.values():
            self._host.tie(tie)
