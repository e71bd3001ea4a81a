"""Moves what is charged to a player's quota from one zone to the next, with their objects."""

from __future__ import annotations

from collections.abc import Iterator

from replicast.cluster.zone.crossing.messages import QuotaUse
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.players import ZonePlayer
from replicast.kernel.tables.entity import Entity
from replicast.replication.blob_fields import BlobField
from replicast.replication.weights import WeightCharges
from replicast.replication.world_state import store_of


def withdraw_use(host: ZoneManager, hosted: ZonePlayer, leaving: list[Entity]) -> QuotaUse:
    """Take the charges for the objects that are leaving off a player's quota, and return them."""
    made = [entity for entity in leaving if host.is_charged_to(entity, hosted.quota)]
    for entity in made:
        host.charge(entity, None)
    weights = tuple(
        (entity.id, name, weight)
        for entity in (leaving if hosted.quota.weight else ())
        for name, charges in _charges_of(entity)
        if (weight := charges.withdraw(entity.row, hosted.quota))
    )
    gifts = tuple(sorted(entity.id for entity in hosted.gifts))
    return QuotaUse(tuple(entity.id for entity in made), gifts, weights, hosted.burst_used)


def restore_use(host: ZoneManager, hosted: ZonePlayer, use: QuotaUse) -> None:
    """Charge an arriving player what the former zone had charged for the objects that came too."""

    def own(id: int) -> Entity | None:
        entity = host.world_state.entities.get(id)
        return None if entity is None or is_ghost(entity) else entity

    for entity in filter(None, map(own, use.made)):
        host.charge(entity, hosted.quota)
    hosted.gifts.update(entity for entity in map(own, use.gifts) if entity in hosted.owned)
    for id, name, weight in use.weights:
        if (found := own(id)) and (charges := dict(_charges_of(found)).get(name)):
            charges.restore(found.row, hosted.quota, weight)
    hosted.spend(use.messages)


def _charges_of(entity: Entity) -> Iterator[tuple[str, WeightCharges]]:
    tables = store_of(entity).tables
    for name, column in entity.class_layout.columns.items():
        if isinstance(values := tables[column.group].blobs[column.offset], BlobField):
            yield name, values.charges
