"""Decides which objects exist under a new host, and which of a crashed host's last acts are undone.

A backup's tick is whole, so the host's later spawns, despawns and gifts are undone with its later
writes. What players did by their own authority stands: their spawns and their despawns.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import protocol
from replicast.mesh.state.backup_store import WholeTick
from replicast.mesh.state.final_values import written_by
from replicast.mesh.state.merge import MergedObject
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.objects.replica import DespawnReason
from replicast.replication.world_state import delegable
from replicast.schema.kinds.composites import SERIAL_BITS

DESTROYED: Final = DESPAWN_REASONS.index(DespawnReason.DESTROYED)


class Rollback:
    """Sorts the objects that the survivors and the backup know of by what becomes of them."""

    def __init__(self, nominations: Mapping[int, protocol.Nomination]) -> None:
        """Start as if there were no backup: whatever any survivor saw destroyed stays so."""
        self._nominations = nominations
        self.destroyed = {id: code for n in nominations.values() for id, code in n.tombstones}
        self.destroyed_keys = {key: None for n in nominations.values() for key in n.destroyed_keys}
        self.revived: set[int] = set()  # their despawn is undone
        self.revived_keys: list[str] = []
        self.undone: list[int] = []  # their spawn is
        self.undecided: list[int] = []  # players' spawns whose acceptance is

    def return_to(
        self,
        whole: WholeTick,
        objects: dict[int, MergedObject],
        hosts: Container[int],
        spawnable: Container[str],
    ) -> None:
        """Undo what `hosts` did after the tick, and take what no longer exists from `objects`.

        `spawnable` is the names of the classes that players may spawn.
        """
        self._revive(whole)
        for id, merged in list(objects.items()):
            if id in whole.objects or id in self.destroyed:
                continue
            snapshot, maker = merged.snapshot, id >> SERIAL_BITS
            if not whole.precedes(id) and not whole.complete:
                continue  # it was hidden from the standby
            proposed = maker not in hosts and not spawn_info.parent_in(snapshot.extra)
            if whole.precedes(id) and proposed and snapshot.cls in spawnable:
                self.undecided.append(id)
                if snapshot.owner != maker:
                    snapshot.owner, snapshot.epoch = maker, snapshot.epoch + 1
            else:
                self.undone.append(id)
                del objects[id]

    def _revive(self, whole: WholeTick) -> None:
        by_owners = {
            final.id
            for player, nomination in self._nominations.items()
            for final in nomination.despawned
            if final.id in whole.objects and whole.objects[final.id].snapshot.owner == player
        }
        for id, saved in whole.objects.items():
            if id in by_owners or spawn_info.parent_in(saved.snapshot.extra) in by_owners:
                self.destroyed.setdefault(id, DESTROYED)
                continue
            if self.destroyed.pop(id, None) is not None:
                self.revived.add(id)
            if (key := spawn_info.key_in(saved.snapshot.extra)) in self.destroyed_keys:
                del self.destroyed_keys[key]
                self.revived_keys.append(key)

    def final_values(
        self, entities: Mapping[int, Entity]
    ) -> Iterator[tuple[Entity, dict[str, bytes]]]:
        """Yield each of `entities` that its owner has despawned, with the owner's last writes."""
        for player, nomination in self._nominations.items():
            for id, epoch, fields in nomination.despawned:
                entity = entities.get(id) if id in self.destroyed else None
                if entity is not None and (entity.owner, entity.epoch) == (player, epoch):
                    yield entity, written_by(entity.class_layout, delegable(entity), dict(fields))
