"""Evaluates the game's visibility rules. A player sees an object only if all its rules pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.read_set import ReadSet
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.objects.class_layout import ClassLayout
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.declarations import require_finished
from replicast.schema.options import Rule

_Answers = dict[tuple[Entity, HostedPlayer], bool | Exception]


@dataclass(frozen=True)
class _RegisteredRule:
    """One of the game's rules, with the classes that it covers and how often it is repeated."""

    indices: list[int]  # of the classes that it covers
    rule: Rule
    interval: float | None  # in seconds

    def is_due(self, tick: int, dt: float) -> bool:
        """Return whether the rule's `rate` calls for it to be evaluated in this tick."""
        return self.interval is not None and tick % max(1, round(self.interval / dt)) == 0


class VisibilityRules:
    """Evaluates the game's rules for the pairs of object and player that are due in each tick."""

    def __init__(
        self,
        class_layouts: Sequence[ClassLayout],
        world_states: Sequence[WorldState],
        occupied_worlds: Collection[WorldState],
        hosted_players: Mapping[int, HostedPlayer],
        guard: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.registered: list[_RegisteredRule] = []
        self._class_layouts = class_layouts
        self._world_states = world_states
        self._occupied_worlds = occupied_worlds  # a player who enters another has it all evaluated
        self._hosted_players = hosted_players
        self._guard = guard
        self._reads: dict[WorldState, dict[int, ReadSet]] = {}  # by store
        # What to evaluate in this tick, by player. The key None stands for every player.
        self._everything: set[HostedPlayer | None] = set()
        self._named: dict[HostedPlayer | None, dict[Entity, None]] = {}
        self._final: _Answers = {}  # for the objects despawned in this tick

    def add(self, cls: type, rule: Rule, interval: float | None) -> None:
        """Register a rule for `cls` and its subclasses, to be repeated every `interval` seconds."""
        indices = [
            index
            for index, class_layout in enumerate(self._class_layouts)
            if issubclass(class_layout.cls, cls)
        ]
        if not indices:
            raise TypeError(f"no class of the Schema is a {cls.__name__}")
        self.registered.append(_RegisteredRule(indices, rule, interval))
        for world_state in self._world_states:
            self.cover(world_state)
        self.reconsider(None, None)

    def cover(self, world_state: WorldState) -> None:
        """Mark the classes that have rules in a world, so that their objects need a pass to be
        seen.
        """
        for each in self.registered:
            for index in each.indices:
                world_state.stores[index].ruled = True
                world_state.scene.touched += world_state.members[index]

    def reconsider(self, entity: Entity | None, hosted: HostedPlayer | None) -> None:
        """Have the rules evaluated at the end of this tick. None means every object or player."""
        if not self.registered:
            return
        if entity is None:
            self._everything.add(hosted)
        elif store_of(entity).ruled:
            self._named.setdefault(hosted, {})[entity] = None

    def evaluate_finally(self, entity: Entity) -> None:
        """Evaluate the rules for an object that is being despawned.

        The results are used only if the object is due for evaluation in this tick.
        """
        for hosted in list(self._hosted_players.values()):
            passed = hosted.interest_settings.interest.passed
            if hosted.world_state is entity.world_state and passed.get(entity.scene_index) >= 0:
                self._final[entity, hosted] = self._ask(entity, hosted)

    def apply(self, tick: int, dt: float) -> None:
        """Evaluate the rules that are due in this tick, and update what each player sees."""
        final, self._final = self._final, {}
        for world_state in self._occupied_worlds:
            for entity in world_state.scene.touched:
                if entity.given and entity.alive:
                    self.reconsider(entity, None)
        self._reconsider_written()
        everything, self._everything = self._everything, set()
        named, self._named = self._named, {}
        ruled = {index for each in self.registered for index in each.indices}
        timed = {index for r in self.registered if r.is_due(tick, dt) for index in r.indices}
        if not (everything or named or timed):
            return
        departed = {world_state: world_state.departed() for world_state in self._occupied_worlds}
        for hosted in list(self._hosted_players.values()):
            if hosted.session.sender.view is None:
                continue
            world_state = hosted.world_state
            indices = ruled if None in everything or hosted in everything else timed
            due = [entity for index in sorted(indices) for entity in world_state.members[index]]
            due += [
                e for e in departed[world_state] if e.store is not None and e.store.index in indices
            ]
            asked = [*named.get(None, ()), *named.get(hosted, ())]
            due += [
                entity
                for entity in asked
                if entity.world_state is world_state and entity.store is not None
            ]
            self._evaluate(dict.fromkeys(due), hosted, final, tick)

    def apply_at_once(self, hosted: HostedPlayer, tick: int) -> None:
        """Evaluate every rule now for one player, who will be gone by the end of the tick."""
        world_state = hosted.world_state
        ruled = sorted({index for each in self.registered for index in each.indices})
        due = [entity for index in ruled for entity in world_state.members[index]]
        due += [e for e in world_state.departed() if e.store is not None and e.store.index in ruled]
        self._evaluate(
            due if hosted.session.sender.view is not None else (), hosted, self._final, tick
        )

    def _reconsider_written(self) -> None:
        """Reconsider each object in which a field that the rules read has changed."""
        self._reads = {
            world_state: self._reads.get(world_state, {}) for world_state in self._occupied_worlds
        }
        for world_state, stores in self._reads.items():
            for index, reads in stores.items():
                for field in world_state.fields[index]:
                    if (
                        world_state.class_layouts[index].columns[field.name].index
                        not in reads.fields
                    ):
                        continue
                    if field.kind.polled:
                        field.inspect()
                    else:
                        field.changes.reconcile_held(field.values)
                for entity in reads.take_written():
                    self.reconsider(entity, None)

    def _reads_of(self, entity: Entity) -> ReadSet:
        store, stores = store_of(entity), self._reads.setdefault(entity.world_state, {})
        if store.index not in stores:
            columns = entity.world_state.class_layouts[store.index].columns
            stores[store.index] = ReadSet(store, list(columns.values()))
        return stores[store.index]

    def _evaluate(
        self,
        entities: Iterable[Entity],
        hosted: HostedPlayer,
        final: _Answers,
        tick: int,
    ) -> None:
        """Evaluate the rules for these objects and one player.

        An object that was despawned in this tick is included, because the result decides whether
        the player is sent its last values.
        """
        interest_settings = hosted.interest_settings  # a rule may replace it by moving the player
        for entity in entities:
            answer = final.get((entity, hosted), False)
            if entity.alive:
                (reads := self._reads_of(entity)).begin()
                answer = self._ask(entity, hosted)
                reads.end(entity.row, tick)
            if isinstance(answer, Exception):
                with self._guard():
                    raise answer
            interest_settings.set_passed(entity, answer is True)

    def _ask(self, entity: Entity, hosted: HostedPlayer) -> bool | Exception:
        index = store_of(entity).index
        try:
            rules = (each.rule for each in self.registered if index in each.indices)
            return all(require_finished(rule(entity.body, hosted.player)) for rule in rules)
        except Exception as error:
            return error
