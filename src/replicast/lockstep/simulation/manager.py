"""The steward of a simulation's objects. Every peer has one, and each has all the authority."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
from replicast.nodes.shared.manager import ObjectManager, family
from replicast.nodes.shared.rpc import Respond
from replicast.objects.events import OwnerChanged
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.respawn import renew
from replicast.objects.schema import Schema
from replicast.replication.world_state import store_of
from replicast.schema.calls import Signature
from replicast.schema.errors import AuthorityError, CallError, SchemaError
from replicast.schema.tracked.sets import SORTING
from replicast.system import NetworkBackend


class SimulationManager(ObjectManager):
    hosting = True
    replicates = False

    def __init__(self, node: Any, schema: Schema, network: NetworkBackend) -> None:
        super().__init__(node, schema, network)
        self.cast: dict[int, Player] = {}  # all who have ever played
        self.board = RollbackWorldState(schema, self, self.cast.__getitem__)
        self.world_states.append(self.board)
        self.random = Random(0)
        self.counters = SimulationCounters()
        self.hooks: dict[str, tuple[Any, Any]] = {}  # the game's own state: save and restore
        self.simulating = False
        self.repeating = False
        self.sorts_sets = True
        self._spawned: list[Entity] = []  # those that have no origin yet
        self._inexact = {
            index: column.kind.label
            for index, class_layout in enumerate(schema._class_layouts)
            for column in class_layout.columns.values()
            if column.kind.form == "blob" and "precision=" in column.kind.describe()
        }

    @property
    def replaying(self) -> bool:
        return self.repeating

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """Only inside this can anything be changed."""
        self.board.inspect_lent()
        self.board.set_writable(True)
        self.simulating = True
        sorting = SORTING.set(self.sorts_sets)
        try:
            yield
        finally:
            SORTING.reset(sorting)
            self.simulating = False
            self.board.set_writable(False)

    def require_simulating(self, what: str) -> None:
        if not self.simulating:
            raise AuthorityError(f"{what} {OUTSIDE}")

    # Lives

    def spawn(self, obj: Replica, owner: Player | None) -> None:
        self.check_spawnable(obj)
        entity = self._create(obj, owner, None)
        parts, entity.parts = entity.parts, None
        for part in parts or ():
            self.attach(entity, part.body)

    def attach(self, entity: Entity, component: Component) -> None:
        entity.parts = [*(entity.parts or ()), self._create(component, entity.player, entity)]

    def _create(self, obj: Replica, owner: Player | None, parent: Entity | None) -> Entity:
        self.require_simulating(f"a {type(obj).__name__} is spawned")
        index, former_id = self.factory.index_of(type(obj)), obj.__entity__.id
        if index in self._inexact:
            advice = "a match saves such a value as it would be sent; leave out the precision"
            raise SchemaError(f"{self._inexact[index]} would not be restored exactly: {advice}")
        entity = renew(obj)
        self.counters = self.counters._replace(last_id=self.counters.last_id + 1)
        entity.id, entity.parent = self.counters.last_id, parent
        self.board.install(entity, index, former_id)
        self._assign(entity, owner)
        self._spawned.append(entity)
        self.dispatcher.spawned(entity, SpawnReason.CREATED)
        return entity

    def attribute_spawns(self, *cause: object) -> None:
        """Give origins to the objects spawned since the last call. No two causes may be equal."""
        if self._spawned:
            assign_origins(self._spawned, cause)
            self.board.origins |= {entity.origin: entity for entity in self._spawned}
            self._spawned.clear()

    def despawn(self, entity: Entity, reason: DespawnReason) -> None:
        self.require_simulating(f"a {entity.class_layout.name} is despawned")
        self.retire(entity, reason)

    def give(self, entity: Entity, owner: Player | None) -> None:
        self.require_simulating(f"a {entity.class_layout.name} is given away")
        former = entity.player
        for each in family(entity) if former is not owner else ():
            self._assign(each, owner)
            self.dispatcher.dispatch(OwnerChanged(each.body, former))

    def _assign(self, entity: Entity, owner: Player | None) -> None:
        entity.player, entity.owner = owner, owner.id if owner else 0
        self.board.identify(entity)

    def orphan(self, player: Player) -> None:
        """Their owner has left. Each object goes as its class says."""
        for entity in [obj.__entity__ for obj in self.board.world if obj.net.owner is player]:
            if entity.class_layout.options.orphans == "host":
                self.give(entity, None)
            elif entity.class_layout.options.orphans == "despawn":
                self.despawn(entity, DespawnReason.OWNER_LEFT)

    def dispatch_changes(self) -> None:
        """Nothing is received, so these are only the objects whose references have let go."""
        for entity in self.report.changes:
            for field in self.board.fields[store_of(entity).index]:
                if field.kind.has_references:
                    field.rewrite(entity.row)
        self.report.changes.clear()

    def teleport(self, entity: Entity) -> None:
        """Nothing is interpolated."""

    def route(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        respond: Respond | None,
    ) -> None:
        raise CallError(f"{signature.label} is a call, and a match has only commands")

    # Checkpoints

    def save(self) -> Checkpoint:
        with self.unlocked():
            sheets, rows = self.board.save()
        tracked = tuple([(name, self._saved(name)) for name in self.hooks])
        return Checkpoint(State(sheets, self.counters, self.random._save(), tracked), rows)

    def _saved(self, name: str) -> bytes:
        with self.guard():
            data = self.hooks[name][0]()
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"saving {name!r} must give bytes, not {type(data).__name__}")
            return bytes(data)
        return b""

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        with self.unlocked():
            self.board.restore(state.sheets, checkpoint.rows)
        self.counters = state.counters
        self.random._restore(state.generator)
        for name, data in state.tracked:
            with self.guard():
                self.hooks[name][1](data)

    def load(self, state: State, origins: dict[int, int]) -> None:
        """Take on what another machine saved. If that is `Malformed`, nothing changes."""
        objects = objects_in(self.schema, state)
        players = {saved.owner for saved in objects.values() if saved.owner}
        if not players.union(state.counters.players) <= self.cast.keys():
            raise Malformed("a snapshot names a player who never played")
        if (theirs := [name for name, _ in state.tracked]) != list(self.hooks):
            raise Malformed(f"a snapshot tracks {theirs!r:.200}, and this game {list(self.hooks)}")
        former = list(self.board.entities.values())
        rows = [self._blanks(at, each.identities, origins) for at, each in enumerate(state.sheets)]
        self.restore(Checkpoint(state, tuple(rows)))
        for entity in former:
            self.dispatcher.despawned(entity, DespawnReason.OUT_OF_VIEW, None)
        for id in sorted(objects):
            self.dispatcher.spawned(self.board.entities[id], SpawnReason.DOWNLOADED)

    def _blanks(self, index: int, identities: bytes, origins: dict[int, int]) -> Rows:
        rows: list[Entity | None] = []
        for id, _, _ in IDENTITY.iter_unpack(identities):
            rows.append(entity := self.make(index) if id else None)
            if entity is not None:
                entity.id, entity.origin = id, origins.get(id, 0)
        return tuple(rows)
