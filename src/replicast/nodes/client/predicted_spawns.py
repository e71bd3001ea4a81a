"""Objects that a client's prediction spawns, until the server's own take their place.

Both sides name such a spawn by the player, the input's number and its place among that input's
spawns. The client's object then gets the server's id, and stays the same Python object.
"""

from __future__ import annotations

from dataclasses import dataclass

from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason, Replica, SpawnReason
from replicast.replication.notes import Correction
from replicast.replication.receiver import SpawnRecord


@dataclass(slots=True)
class _PredictedSpawn:
    """An object that a predicted step has spawned, with the number of that step's input."""

    entity: Entity
    number: int
    applied_at: int = 0  # a tick by which the server had applied its input
    frames: int | None = None  # the frame by which the server had sent that input's spawns


class PredictedSpawns:
    """Tracks predicted spawns until the server either confirms them or turns out not to."""

    def __init__(self, manager: ClientManager) -> None:
        self.pending: dict[bytes, _PredictedSpawn] = {}
        self._manager = manager
        self._number = self._ordinal = 0

    def spawn(self, obj: Replica, owner: Player | None, number: int) -> Entity:
        """Spawn an object locally for the input with this number, and return its entity."""
        manager = self._manager
        manager.check_spawnable(obj)
        self._ordinal = self._ordinal + 1 if number == self._number else 0
        self._number = number
        entity = manager.create(obj, manager.world_state)
        entity.parts = None  # the server's components come with the server's object
        entity.player, entity.owner = owner, owner.id if owner else 0
        cause = spawn_info.with_cause(manager.player_id, number, self._ordinal)
        self.pending[cause] = _PredictedSpawn(entity, number)
        manager.dispatcher.spawned(entity, SpawnReason.CREATED)
        return entity

    def match(self, entry: SpawnRecord) -> None:
        """If an arriving object was predicted, give its id to the predicted object."""
        predicted, world_state = self.pending.get(entry.extra), self._manager.world_state
        if (
            predicted is not None
            and entry.id
            not in world_state.entities  # or it is a resent object whose number has wrapped
            and predicted.entity.alive
            and predicted.entity.store is world_state.stores[entry.agreed.index]
        ):
            del self.pending[entry.extra], world_state.entities[predicted.entity.id]
            predicted.entity.id = entry.id
            world_state.entities[entry.id] = predicted.entity
            world_state.references.appeared(predicted.entity)

    def withdraw(self, latest: Correction, frames: int) -> None:
        """Despawn the predicted objects that the server turns out not to have spawned.

        `frames` is the number of the server's frames that have been presented.
        """
        for cause, predicted in list(self.pending.items()):
            if not predicted.applied_at and predicted.number <= latest.applied:
                predicted.applied_at = latest.tick
            elif predicted.frames is None and 0 < predicted.applied_at < latest.tick:
                predicted.frames = latest.frames
            if not predicted.entity.alive or (
                predicted.frames is not None and predicted.frames <= frames
            ):
                self._withdraw(cause)

    def withdraw_all(self) -> None:
        """Despawn every predicted object that the server has not confirmed."""
        for cause in list(self.pending):
            self._withdraw(cause)

    def _withdraw(self, cause: bytes) -> None:
        if (entity := self.pending.pop(cause).entity).alive:
            detail = "it was predicted, but the host did not spawn it"
            self._manager.retire(entity, DespawnReason.REFUSED, None, detail)
