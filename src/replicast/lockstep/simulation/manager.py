"""The object manager of a simulation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.lockstep.simulation.checkpoint import (
    IDENTITY,
    Checkpoint,
    Rows,
    SimulationCounters,
    State,
)
from replicast.lockstep.simulation.origins import assign_origins
from replicast.lockstep.simulation.rng import Random
from replicast.lockstep.simulation.state_diff import objects_in
from replicast.lockstep.simulation.world_state import OUTSIDE, RollbackWorldState
from replicast.nodes.shared.authority import AuthorityManager
from replicast.nodes.shared.rpc import Invocation
from replicast.objects.class_layout import layout_of
from replicast.objects.handlers import EventSource
from replicast.objects.hierarchy import contents_of
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.respawn import add_part, renew
from replicast.objects.schema import Schema
from replicast.replication.containment.rules import EntryCheck
from replicast.replication.world_state import store_of
from replicast.schema.errors import AuthorityError, CallError, SchemaError
from replicast.schema.tracked.sets import SORTING
from replicast.system import NetworkBackend


class SimulationManager(AuthorityManager[Player]):
    """Spawns, despawns, saves and restores a simulation's objects.

    Every peer has its own manager, with authority over all objects.
    """

    replicates = False

    def __init__(self, simulation: EventSource, schema: Schema, network: NetworkBackend) -> None:
        # `net.node` is declared as a `Node`. In a match it is the simulation, which acts as one.
        super().__init__(cast(Node, simulation), schema, network)
        self.all_players: dict[int, Player] = {}  # everyone who has ever played, by id
        self.world_state = RollbackWorldState(schema, self, self.all_players.__getitem__)
        self.world_states.append(self.world_state)
        self.random = Random(0)
        self.counters = SimulationCounters()
        self.hooks: dict[str, tuple[Callable[[], object], Callable[[bytes], object]]] = {}
        self.simulating = False
        self.repeating = False
        self.sorts_sets = True
        self._spawned: list[Entity] = []  # new objects that have no origin yet
        self._inexact = {
            index: column.kind.label
            for index, class_layout in enumerate(schema._class_layouts)
            for column in class_layout.columns.values()
            if column.kind.form == "blob" and "precision=" in column.kind.describe()
        }

    @property
    def replaying(self) -> bool:
        """Whether a rollback or a sync test is repeating the current step."""
        return self.repeating

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Allow changes to the world, which is read-only outside this context."""
        self.world_state.reconcile_held()
        self.world_state.set_writable(True)
        self.simulating = True
        sorting = SORTING.set(self.sorts_sets)
        try:
            yield
        finally:
            SORTING.reset(sorting)
            self.simulating = False
            self.world_state.set_writable(False)

    def require_simulating(self, what: str) -> None:
        """Raise `AuthorityError` about the action `what` unless the simulation is running."""
        if not self.simulating:
            raise AuthorityError(f"{what} {OUTSIDE}")

    # Spawning and despawning

    def spawn(self, obj: Replica, owner: Player | None) -> None:
        """Add an object and its components to the world, with the next ids."""
        self.check_spawnable(obj)
        if obj.__entity__.parts or obj.__entity__.class_layout.containing:
            EntryCheck(self).spawning(obj.__entity__)
        entity = self._create(obj, owner, None)
        if entity.contents:
            self.fill(entity)
        if entity.parts:
            self.spawn_parts(entity)

    def spawn_content(self, obj: Replica, container: Entity) -> None:
        """Spawn an object with the same owner as its container."""
        self.spawn(obj, container.player)

    def attach(self, entity: Entity, component: Component) -> None:
        """Add a component to a spawned object."""
        if component.__entity__.class_layout.containing:
            EntryCheck(self).spawning(component.__entity__, entity)
        add_part(entity, part := self._create(component, entity.player, entity))
        if part.contents:
            self.fill(part)

    def _create(self, obj: Replica, owner: Player | None, parent: Entity | None) -> Entity:
        self.require_simulating(f"a {type(obj).__name__} is spawned")
        index, former_id = self.factory.index_of(type(obj)), obj.__entity__.id
        if index in self._inexact:
            advice = "a match saves such a value as it would be sent; leave out the precision"
            raise SchemaError(f"{self._inexact[index]} would not be restored exactly: {advice}")
        entity = renew(obj)
        self.counters = self.counters._replace(last_id=self.counters.last_id + 1)
        entity.id, entity.parent = self.counters.last_id, parent
        self.world_state.install(entity, index, former_id)
        self.reassign(entity, owner)
        self._spawned.append(entity)
        self.dispatcher.spawned(entity, SpawnReason.CREATED)
        return entity

    def attribute_spawns(self, *cause: object) -> None:
        """Give origins to the objects spawned since the last call. No two causes may be equal."""
        if self._spawned:
            assign_origins(self._spawned, cause)
            self.world_state.origins |= {entity.origin: entity for entity in self._spawned}
            self._spawned.clear()

    def despawn(self, entity: Entity, reason: DespawnReason) -> None:
        """Remove an object, its components and its contents from the world."""
        self.require_simulating(f"a {entity.class_layout.name} is despawned")
        contents = contents_of(entity) if entity.contents or entity.parts else None
        self.retire(entity, reason)
        if contents:
            self.despawn_contents(contents, reason)

    def give(self, entity: Entity, owner: Player | None) -> None:
        """Change the owner of an object and its components, and dispatch `OwnerChanged`."""
        self.require_simulating(f"a {layout_of(entity).name} is given away")
        if entity.player is not owner:
            super().give(entity, owner)

    def owner_of(self, entity: Entity) -> Player | None:
        """Return the player who owns an object, or None."""
        owner: Player | None = entity.player
        return owner

    def reassign(self, entity: Entity, owner: Player | None) -> None:
        """Set one entity's owner, which is part of the state that a checkpoint saves."""
        entity.player, entity.owner = owner, owner.id if owner else 0
        self.world_state.identify(entity)

    def orphan(self, player: Player) -> None:
        """Apply each class's `orphans` policy to the objects of a player who has left."""
        for entity in [obj.__entity__ for obj in self.world_state.world if obj.net.owner is player]:
            if entity.alive:
                self.apply_orphan_policy(entity)

    def dispatch_changes(self) -> None:
        """Mark for saving the reference fields that were cleared because their target despawned.

        A simulation receives no state, so these are the only changes that are ever reported.
        """
        for entity in self.report.changes:
            for field in self.world_state.fields[store_of(entity).index]:
                if field.kind.has_references:
                    field.rewrite(entity.row)
        self.report.changes.clear()

    def teleport(self, entity: Entity) -> None:
        """Do nothing, since a simulation does not interpolate."""

    def route(self, call: Invocation) -> None:
        """Raise `CallError`, since a match has commands and no remote calls."""
        raise CallError(f"{call.signature.label} is a call, and a match has only commands")

    # Checkpoints

    def save(self) -> Checkpoint:
        """Return a checkpoint of the world, the counters, the generator and the tracked state."""
        with self.unlocked():
            class_states, rows = self.world_state.save()
        tracked = tuple([(name, self._saved(name)) for name in self.hooks])
        return Checkpoint(State(class_states, self.counters, self.random._save(), tracked), rows)

    def _saved(self, name: str) -> bytes:
        with self.guard():
            data = self.hooks[name][0]()
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"saving {name!r} must give bytes, not {type(data).__name__}")
            return bytes(data)
        return b""

    def restore(self, checkpoint: Checkpoint) -> None:
        """Return to a checkpoint, without dispatching any events."""
        state = checkpoint.state
        with self.unlocked():
            self.world_state.restore(state.class_states, checkpoint.rows)
        self.counters = state.counters
        self.random._restore(state.generator)
        for name, data in state.tracked:
            with self.guard():
                self.hooks[name][1](data)

    def load(self, state: State, origins: dict[int, int]) -> None:
        """Replace the world with a state from another machine.

        If that raises `Malformed`, nothing has changed.
        """
        objects = objects_in(self.schema, state)
        players = {saved.owner for saved in objects.values() if saved.owner}
        if not players.union(state.counters.players) <= self.all_players.keys():
            raise Malformed("a snapshot names a player who never played")
        if (theirs := [name for name, _ in state.tracked]) != list(self.hooks):
            raise Malformed(f"a snapshot tracks {theirs!r:.200}, and this game {list(self.hooks)}")
        former = list(self.world_state.entities.values())
        rows = [
            self._blanks(at, it.identities, origins) for at, it in enumerate(state.class_states)
        ]
        self.restore(Checkpoint(state, tuple(rows)))
        for entity in former:
            self.dispatcher.despawned(entity, DespawnReason.OUT_OF_VIEW, None)
        for id in sorted(objects):
            self.dispatcher.spawned(self.world_state.entities[id], SpawnReason.DOWNLOADED)

    def _blanks(self, index: int, identities: bytes, origins: dict[int, int]) -> Rows:
        rows: list[Entity | None] = []
        for id, _, _ in IDENTITY.iter_unpack(identities):
            rows.append(entity := self.make(index) if id else None)
            if entity is not None:
                entity.id, entity.origin = id, origins.get(id, 0)
        return tuple(rows)
