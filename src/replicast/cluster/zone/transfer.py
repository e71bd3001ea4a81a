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
from replicast.storage.snapshots import ObjectSnapshot, image_of, imprint

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

RESTORED_EPOCHS: Final = 1 << 12  # more than an object's epoch can have risen since it was stored


@dataclass(slots=True)
class HandoffGroup:
    objects: dict[Entity, None] = field(default_factory=dict)  # without their components
    guests: dict[ZonePlayer, None] = field(default_factory=dict)

    def everything(self) -> list[Entity]:
        ordered = sorted(self.objects, key=lambda entity: entity.order)
        return [each for entity in ordered for each in family(entity)]


def party_of(member: Entity | ZonePlayer) -> HandoffGroup:
    party, waiting = HandoffGroup(), [member]
    while waiting:
        if isinstance(each := waiting.pop(), ZonePlayer):
            if each not in party.guests and not each.gone:
                party.guests[each] = None
                waiting += each.owned
        elif each.alive and each not in party.objects:
            party.objects[each] = None
            waiting += [*(each.tie or ()), *([each.player._guest] if each.player else ())]
    return party


def _earlier_logins(
    guests: list[HostedPlayer], accounts: dict[Account | None, HostedPlayer]
) -> list[HostedPlayer]:
    """Those whose account has another player among `guests`, for whom `accounts` is put right."""
    by_age = [g for g in sorted(guests, key=lambda g: g.player.id) if g.account is not None]
    accounts.update((guest.account, guest) for guest in by_age)
    return [guest for guest in by_age if accounts[guest.account] is not guest]


class TransferCodec:
    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._host = zone._steward
        self._home = zone._steward.home
        self._indices = {shape.name: index for index, shape in enumerate(self._home.shapes)}

    def pack(
        self, entities: Iterable[Entity], guests: Collection[ZonePlayer], live: bool
    ) -> Transfer:
        """`live` takes the players' sessions too, which must then be used no more here."""
        zone, parcel = self._zone, Transfer(self._zone.tick)
        for entity in entities:
            parcel.images[entity.id] = image_of(entity)
            if entity.player is not None:
                parcel.owners[entity.owner] = entity.player.name
            if entity in zone._borders.shared:
                parcel.shared.add(entity.id)
        parcel.travellers = {g.player.id: zone._people.traveller(g, live) for g in guests}
        accounts = ((guest.player.id, guest.account) for guest in guests)
        parcel.accounts = {id: account for id, account in accounts if account is not None}
        return parcel

    def see_off(self, party: HandoffGroup, destination: str) -> None:
        """The objects stay as ghosts, for their new zone to take up if they are still near."""
        zone, host, entities = self._zone, self._host, party.everything()
        for guest in party.guests:
            guest.whereabouts = destination
            zone._doorway.departed(guest)
            host.roster.unseat(guest)
            host.calls.abandon(guest.session.sender)
            guest.session.inbox.clear()
            guest.link.inbox.clear()
            zone._ghosts.review(guest.player, Cause.MOVED)
        for entity in entities:
            if entity.player is not None:
                entity.player._guest.disown(entity)
            zone._borders.forget(entity)
            host.roster.accepted.pop(entity, None)
            host._former_owners.pop(entity, None)
            host.mirrors.discard(entity)
            entity.epoch += 1
            zone._ghosts.hold(entity, destination, entity.player)
            zone._ghosts.let_go(entity)
        self._home.changes += 1
        for guest in party.guests:
            if guest.joined:
                host.announcer.announce(Exited(guest.player, destination))
        for entity in reversed(entities):
            host.announcer.despawned(entity, DespawnReason.OUT_OF_VIEW, None)

    def unpack(self, parcel: Transfer, origin: str | None, intact: bool = True) -> None:
        """`origin` is None for what comes from the zone's own log."""
        zone, host = self._zone, self._host
        # Two logins of one account can miss each other, as when a zone is down. The later stays.
        present = [host.roster.accounts.get(account) for account in parcel.accounts.values()]
        guests = self._receive_players(parcel)
        rivals = _earlier_logins([*filter(None, present), *guests], host.roster.accounts)
        images = sorted(parcel.images.values(), key=lambda i: spawn_info.parent_in(i.extra) != 0)
        found = [(self._take(i, parcel, intact, origin), i) for i in images if self._fits(i)]
        for entity, image in found:
            for part in [p for p in entity.parts or () if p.alive and is_ghost(p)]:
                zone._ghosts.lay(part, DespawnReason.OUT_OF_VIEW)
            if image.id in parcel.shared:
                zone._borders.shared[entity] = None
        self._tie(found)
        self._home.changes += 1
        self._home.references.relink({})
        for guest in guests:
            traveller = parcel.travellers[guest.player.id]
            zone._ghosts.lay_those_of(guest.player)
            zone._people.settle(guest, traveller, tuple(self._carried(guest)))
            told = Entered(guest.player, origin) if guest.joined else events.Connected(guest.player)
            host.announcer.announce(told)
            zone._doorway.arrived(guest, traveller.conversation)
        for rival in rivals:
            host.roster.dismiss(rival, Cause.REPLACED, "")
        for owner in {entity.player: None for entity, _ in found if entity.player is not None}:
            if owner._guest.gone:
                host.orphan(owner._guest, owner._guest.owned)

    def _carried(self, guest: ZonePlayer) -> list[int]:
        return [entity.id for entity in party_of(guest).everything()]

    def _receive_players(self, parcel: Transfer) -> list[ZonePlayer]:
        guests = []
        for traveller in parcel.travellers.values():
            try:
                guests.append(self._zone._people.receive(traveller, parcel.accounts))
            except (SchemaMismatch, Malformed) as error:
                refusal = Refusal(Cause.SCHEMA, f"the schemas differ: {error}")
                self._zone._doorway.refuse(traveller.route, refusal)
        return guests

    def _fits(self, image: ObjectSnapshot) -> bool:
        parent = spawn_info.parent_in(image.extra)
        return not parent or parent in self._home.entities

    def make(self, index: int, id: int, extra: bytes) -> Entity:
        """An object with its defaults, whose values are about to be filled in."""
        host, home = self._host, self._home
        entity = host.make(index)
        entity.id, entity.extra = id, extra
        entity.parent = home.entities.get(spawn_info.parent_in(extra))
        host.install(entity, home, index)
        if entity.parent is not None:
            entity.parent.parts = [*(entity.parent.parts or ()), entity]
        if (key := spawn_info.key_in(extra)) is not None and home.keys.get(key) is None:
            home.keys[key] = entity
        home.publish(entity)
        host.rules.reconsider(entity, None)
        self._zone._people.appeared(entity)
        return entity

    def _take(
        self, image: ObjectSnapshot, parcel: Transfer, intact: bool, origin: str | None
    ) -> Entity:
        """An object that is here already, as a ghost or from `setup`, stays the same object."""
        zone, host = self._zone, self._host
        entity = self._home.entities.get(image.id)
        if entity is None:
            entity = self.make(self._indices[image.cls], image.id, image.extra)
        if is_ghost(entity):
            zone._ghosts.release(entity, Cause.MOVED)
            reason = SpawnReason.DOWNLOADED if origin is None else SpawnReason.CAME_INTO_VIEW
            host.announcer.spawned(entity, reason)
        if entity.tie is not None:
            self._home.untie(entity)
        owner = image.owner and zone._people.player(image.owner, parcel.owners.get(image.owner, ""))
        entity.given |= bool(entity.born) and entity.owner != image.owner
        host.assign(entity, owner._guest if owner else None)
        entity.epoch = image.epoch + (1 if intact else RESTORED_EPOCHS)
        entity.groups = image.groups or None
        entity.weight = image.priority * entity.shape.options.priority
        imprint(entity, image.fields, None)
        self._home.scene.touched.append(entity)
        return entity

    def _tie(self, found: list[tuple[Entity, ObjectSnapshot]]) -> None:
        ties: dict[int, list[Entity]] = {}
        for entity, image in found:
            if image.tie:
                ties.setdefault(image.tie, []).append(entity)
        for tie in ties.values():
            self._host.tie(tie)
