"""Whether a zone can take a parcel in, decided before any of it is.

A parcel that was half unpacked would lose the rest at the next checkpoint. One that is refused
stays in the log that holds it, for a build that can read it.
"""

from __future__ import annotations

from typing import Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import MOST_COUNTED, SavedPlayer, Transfer
from replicast.kernel.bits import Malformed
from replicast.nodes.server.interest import MAX_VIEWPOINTS
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.hello import ClientHello, unpack_greeting
from replicast.objects.player import LEAST_BUDGET
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.world_state import WorldState
from replicast.storage.snapshots import ObjectSnapshot, check_fields, unpack_groups

FARTHEST: Final = 1e150


def screen(parcel: Transfer, world_state: WorldState) -> None:
    """Raises Malformed, and changes nothing."""
    _require(0 <= parcel.tick < MOST_COUNTED, "its tick is out of range")
    indices = {
        class_layout.name: index for index, class_layout in enumerate(world_state.class_layouts)
    }
    for snapshot in parcel.snapshots.values():
        _require(snapshot.cls in indices, f"this build has no class {snapshot.cls!r:.80}")
        _screen_snapshot(snapshot, parcel, world_state, indices[snapshot.cls])
    for traveller in parcel.travellers.values():
        _screen_traveller(traveller)


def _screen_snapshot(
    snapshot: ObjectSnapshot, parcel: Transfer, world_state: WorldState, index: int
) -> None:
    class_layout, parent = world_state.class_layouts[index], spawn_info.parent_in(snapshot.extra)
    _require(snapshot.id > 0 and snapshot.epoch < MOST_COUNTED, "an id or an epoch is out of range")
    _require(bool(parent) == class_layout.is_component, "only a component is part of an object")
    _require(not (parent and snapshot.tie), "a component is tied")
    if (whole := parcel.snapshots.get(parent)) is not None:
        _require(not spawn_info.parent_in(whole.extra), "a component is part of a component")
    if (held := world_state.entities.get(snapshot.id)) is not None:
        _require(
            held.class_layout is class_layout,
            f"its {class_layout.name} has the id of a {held.class_layout.name} here",
        )
    check_fields(class_layout, world_state.stores[index].tables, snapshot.fields)


def _screen_traveller(traveller: SavedPlayer) -> None:
    _require(0 < traveller.id < MOST_PLAYERS, "a player's id is out of range")
    _require(protocol.player_in(traveller.ticket) == traveller.id, "a player has another's ticket")
    protocol.check_seat(traveller.route.seat, traveller.route.address)
    unpack_greeting(ClientHello, traveller.hello)
    unpack_groups(traveller.groups)
    budget, viewpoints = traveller.budget, traveller.viewpoints or ()
    _require(budget is None or LEAST_BUDGET <= budget <= FARTHEST, "a budget is out of range")
    _require(len(viewpoints) <= MAX_VIEWPOINTS, "a player has too many viewpoints")
    distances = (distance for _, *both in viewpoints for distance in both)
    _require(all(0 <= each <= 2 * FARTHEST for each in distances), "a radius is out of range")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Malformed(f"a parcel cannot be unpacked: {otherwise}")
