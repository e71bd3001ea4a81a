"""The interface that a game's rules use, so that they run in a live match and in a replay."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from replicast.lockstep.simulation.manager import SimulationManager
from replicast.lockstep.simulation.rng import Random
from replicast.lockstep.simulation.stepper import Stepper
from replicast.objects.handlers import EventSource
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason, Replica
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.system import NetworkBackend

_R = TypeVar("_R", bound=Replica)


class Simulation(EventSource):
    """A deterministic world that only its own handlers may change.

    It is the base of `Match` and `Replay`.
    """

    _manager: SimulationManager

    def __init__(
        self, schema: Schema, network: NetworkBackend, sync_test: bool, known: Mapping[int, Player]
    ) -> None:
        self._manager = SimulationManager(self, schema, network)
        self._stepper = Stepper(self._manager, sync_test, known)

    @property
    def world(self) -> World:
        """The simulation's objects. They are separate from the replicated world of any node."""
        return self._manager.world_state.world

    @property
    def players(self) -> Sequence[Player]:
        """The players in this turn, in the order in which their commands run."""
        return [self._manager.all_players[id] for id in self._manager.counters.players]

    @property
    def random(self) -> Random:
        """The random generator that all peers share. Use it only inside the simulation."""
        self._manager.require_simulating("the shared generator is used")
        return self._manager.random

    @property
    def turn(self) -> int:
        """The number of the running turn or, between turns, of the next one. The first is 0."""
        return self._stepper.turn

    @property
    def tick(self) -> int:
        """The number of steps that have run, not counting steps during a pause."""
        return self._manager.counters.tick

    @property
    def paused(self) -> bool:
        """Whether a player has stopped the ticks."""
        return self._manager.counters.paused

    @property
    def replaying(self) -> bool:
        """Whether a rollback or a sync test is repeating a step.

        Skip sounds and other effects while this is true.
        """
        return self._manager.repeating

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Add an object to the world, with the same id on every peer.

        Call it only inside the simulation.
        """
        self._manager.spawn(obj, self._known(owner))
        return obj

    def despawn(self, obj: Replica) -> None:
        """Destroy an object. Call it only inside the simulation."""
        self._manager.despawn(self._manager.entity_of(obj), DespawnReason.DESTROYED)

    def give(self, obj: Replica, player: Player | None) -> None:
        """Make `player` the object's owner, or pass None for no owner.

        Call it only inside the simulation.
        """
        self._manager.give(self._manager.entity_to_give(obj), self._known(player))

    def _known(self, player: Player | None) -> Player | None:
        players = self._manager.all_players
        if player is not None and players.get(getattr(player, "id", 0)) is not player:
            raise ValueError(f"{player!r} is not a player of this match; take one from its players")
        return player

    def register(self, cls: type[_R], maker: Callable[[], _R]) -> None:
        """Use `maker`, a subclass or a function, to create the objects of `cls` in a snapshot."""
        self._manager.factory.register(cls, maker)

    def track(
        self, name: str, *, save: Callable[[], bytes], restore: Callable[[bytes], object]
    ) -> None:
        """Add state that is kept outside replicas to rollbacks, checksums and snapshots.

        `save` returns the state as bytes, and `restore` sets the state from those bytes. Call this
        before the match starts.
        """
        if self._stepper.opened:
            raise RuntimeError(f"{name!r} must be tracked before the match starts")
        if not isinstance(name, str) or not callable(save) or not callable(restore):
            raise TypeError("track takes a name and two functions: track('fog', save=, restore=)")
        if name in self._manager.hooks:
            raise ValueError(f"{name!r} is already tracked")
        self._manager.hooks[name] = save, restore
