"""Checks that a zone can unpack the whole of a transfer, before it unpacks any of it.

If a transfer were half unpacked, the rest would be lost at the next checkpoint. A transfer that is
refused stays in the zone that packed it, or goes back there.
"""

from __future__ import annotations

from typing import Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import MOST_COUNTED, SavedPlayer, Transfer
from replicast.kernel.bits import Malformed
from replicast.nodes.server.interest import MAX_VIEWPOINTS
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.hello import ClientHello, unpack_hello
from replicast.objects.player import LEAST_BUDGET
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.world_state import WorldState
from replicast.storage.groups import unpack_groups
from replicast.storage.snapshots import ObjectSnapshot, check_fields

FARTHEST: Final = 1e150


def check_transfer(transfer: Transfer, world_state: WorldState) -> None:
    """Raise Malformed if any part of the transfer cannot be unpacked. Nothing is changed."""
    _require(0 <= transfer.tick < MOST_COUNTED, "its tick is out of range")
    indices = {
        class_layout.name: index for index, class_layout in enumerate(world_state.class_layouts)
    }
    for snapshot in transfer.snapshots.values():
        _require(snapshot.cls in indices, f"this build has no class {snapshot.cls!r:.80}")
        _check_snapshot(snapshot, transfer, world_state, indices[snapshot.cls])
    for saved in transfer.players.values():
        _check_player(saved)


def _check_snapshot(
    snapshot: ObjectSnapshot, transfer: Transfer, world_state: WorldState, index: int
) -> None:
    class_layout, parent = world_state.class_layouts[index], spawn_info.parent_in(snapshot.extra)
    _require(snapshot.id > 0 and snapshot.epoch < MOST_COUNTED, "an id or an epoch is out of range")
    _require(bool(parent) == class_layout.is_component, "only a component is part of an object")
    _require(not (parent and snapshot.tie), "a component is tied")
    if (whole := transfer.snapshots.get(parent)) is not None:
        _require(not spawn_info.parent_in(whole.extra), "a component is part of a component")
    if (held := world_state.entities.get(snapshot.id)) is not None:
        _require(
            held.class_layout is class_layout,
            f"its {class_layout.name} has the id of a {held.class_layout.name} here",
        )
    check_fields(class_layout, world_state.stores[index].tables, snapshot.fields)


def _check_player(saved: SavedPlayer) -> None:
    _require(0 < saved.id < MOST_PLAYERS, "a player's id is out of range")
    _require(protocol.player_in(saved.ticket) == saved.id, "a player has another's ticket")
    protocol.check_slot(saved.route.slot, saved.route.address)
    unpack_hello(ClientHello, saved.hello)
    unpack_groups(saved.groups)
    budget, viewpoints = saved.budget, saved.viewpoints or ()
    _require(budget is None or LEAST_BUDGET <= budget <= FARTHEST, "a budget is out of range")
    _require(len(viewpoints) <= MAX_VIEWPOINTS, "a player has too many viewpoints")
    distances = (distance for _, *both in viewpoints for distance in both)
    _require(all(0 <= each <= 2 * FARTHEST for each in distances), "a radius is out of range")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Malformed(f"a transfer cannot be unpacked: {otherwise}")
