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
    entity: Entity
    number: int
    applied_at: int = 0  # a tick by which the server had applied its input
    frames: int | None = None  # and the frame by which it had said what that spawned


class PredictedSpawns:
    def __init__(self, client_manager: ClientManager) -> None:
        self.guesses: dict[bytes, _PredictedSpawn] = {}
        self._client_manager = client_manager
        self._number = self._ordinal = 0

    def spawn(self, obj: Replica, owner: Player | None, number: int) -> Entity:
        client_manager = self._client_manager
        client_manager.check_spawnable(obj)
        self._ordinal = self._ordinal + 1 if number == self._number else 0
        self._number = number
        entity = client_manager.create(obj, client_manager.world_state)
        entity.parts = None  # the server's components come with the server's object
        entity.player, entity.owner = owner, owner.id if owner else 0
        cause = spawn_info.with_cause(client_manager.player_id, number, self._ordinal)
        self.guesses[cause] = _PredictedSpawn(entity, number)
        client_manager.dispatcher.spawned(entity, SpawnReason.CREATED)
        return entity

    def match(self, entry: SpawnRecord) -> None:
        """If the object that is entering was predicted, have the prediction be it."""
        guess, world_state = self.guesses.get(entry.extra), self._client_manager.world_state
        if (
            guess is not None
            and entry.id
            not in world_state.entities  # an old object, sent afresh, whose number has wrapped
            and guess.entity.alive
            and guess.entity.store is world_state.stores[entry.agreed.index]
        ):
            del self.guesses[entry.extra], world_state.entities[guess.entity.id]
            guess.entity.id = entry.id
            world_state.entities[entry.id] = guess.entity
            world_state.references.appeared(guess.entity)

    def withdraw(self, latest: Correction, frames: int) -> None:
        """Despawn what the server has turned out not to spawn. `frames` have been presented."""
        for cause, guess in list(self.guesses.items()):
            if not guess.applied_at and guess.number <= latest.applied:
                guess.applied_at = latest.tick
            elif guess.frames is None and 0 < guess.applied_at < latest.tick:
                guess.frames = latest.frames
            if not guess.entity.alive or (guess.frames is not None and guess.frames <= frames):
                self._withdraw(cause)

    def withdraw_all(self) -> None:
        for cause in list(self.guesses):
            self._withdraw(cause)

    def _withdraw(self, cause: bytes) -> None:
        if (entity := self.guesses.pop(cause).entity).alive:
            detail = "it was predicted, but the host did not spawn it"
            self._client_manager.retire(entity, DespawnReason.REFUSED, None, detail)
