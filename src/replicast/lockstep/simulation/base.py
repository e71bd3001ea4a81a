"""What a game's rules are written against, so that they serve a live match and a replay alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    """The base of `Match` and `Replay`: a world that changes only in its own handlers."""

    def __init__(self, schema: Schema, network: NetworkBackend, sync_test: bool) -> None:
        self._manager = self._keeper = SimulationManager(self, schema, network)
        self._engine = Stepper(self._keeper, sync_test)

    @property
    def world(self) -> World:
        """The simulation's objects, which are apart from any node's."""
        return self._keeper.board.world

    @property
    def players(self) -> Sequence[Player]:
        """Those who play in this turn, in the order that their commands run."""
        return [self._keeper.cast[id] for id in self._keeper.counters.players]

    @property
    def random(self) -> Random:
        """The generator that all share. Only the simulation may draw from it."""
        self._keeper.require_simulating("the shared generator is used")
        return self._keeper.random

    @property
    def turn(self) -> int:
        """The turn that is running or, between turns, the next. The first is 0."""
        return self._engine.turn

    @property
    def tick(self) -> int:
        """How many steps have run, not counting those of a pause."""
        return self._keeper.counters.tick

    @property
    def paused(self) -> bool:
        """Whether a player has stopped the ticks."""
        return self._keeper.counters.paused

    @property
    def replaying(self) -> bool:
        """Whether a rollback or a sync test is running a step again: the time to skip a sound."""
        return self._keeper.repeating

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Inside the simulation: create an object, with the same id on every peer."""
        self._keeper.spawn(obj, self._known(owner))
        return obj

    def despawn(self, obj: Replica) -> None:
        """Inside the simulation: destroy an object."""
        self._keeper.despawn(self._keeper.entity_of(obj), DespawnReason.DESTROYED)

    def give(self, obj: Replica, player: Player | None) -> None:
        """Inside the simulation: make `player` its owner, or with None, nobody."""
        entity = self._keeper.entity_of(obj)
        if entity.parent is not None:
            raise ValueError(
                f"{entity.class_layout.name} is a component; give the object that has it"
            )
        self._keeper.give(entity, self._known(player))

    def _known(self, player: Player | None) -> Player | None:
        if player is not None and self._keeper.cast.get(getattr(player, "id", 0)) is not player:
            raise ValueError(f"{player!r} is not a player of this match; take one from its players")
        return player

    def register(self, cls: type[_R], maker: Callable[[], _R]) -> None:
        """Make the objects of `cls` in a snapshot from a subclass, or with a function."""
        self._keeper.factory.register(cls, maker)

    def track(
        self, name: str, *, save: Callable[[], bytes], restore: Callable[[bytes], object]
    ) -> None:
        """Have state that is not in replicas rolled back, checksummed and sent to joiners."""
        if self._engine.opened:
            raise RuntimeError(f"{name!r} must be tracked before the match starts")
        if not isinstance(name, str) or not callable(save) or not callable(restore):
            raise TypeError("track takes a name and two functions: track('fog', save=, restore=)")
        if name in self._keeper.hooks:
            raise ValueError(f"{name!r} is already tracked")
        self._keeper.hooks[name] = save, restore
