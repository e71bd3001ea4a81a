"""The game's own rules for who sees what. An object that a rule has not passed is not seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.read_set import ReadSet
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.declarations import require_finished
from replicast.schema.options import Rule

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer
    from replicast.nodes.server.manager import HostManager


@dataclass(frozen=True)
class _RuleResults:
    indices: list[int]  # of the stores that it covers
    rule: Rule
    interval: float | None  # in seconds


class VisibilityRules:
    def __init__(self, host: HostManager) -> None:
        self.rulings: list[_RuleResults] = []
        self._host = host
        self._reads: dict[WorldState, dict[int, ReadSet]] = {}  # by store
        # What is to be asked in this tick, by whom it is asked for; None stands for every player.
        self._everything: set[HostedPlayer | None] = set()
        self._named: dict[HostedPlayer | None, dict[Entity, None]] = {}
        self._final: dict[
            tuple[Entity, HostedPlayer], bool | Exception
        ] = {}  # of this tick's despawns

    def add(self, cls: type, rule: Rule, interval: float | None) -> None:
        class_layouts = self._host.schema._class_layouts
        indices = [
            index
            for index, class_layout in enumerate(class_layouts)
            if issubclass(class_layout.cls, cls)
        ]
        if not indices:
            raise TypeError(f"no class of the Schema is a {cls.__name__}")
        self.rulings.append(_RuleResults(indices, rule, interval))
        for world_state in self._host.world_states:
            self.cover(world_state)
        self.reconsider(None, None)

    def cover(self, world_state: WorldState) -> None:
        for ruling in self.rulings:
            for index in ruling.indices:
                world_state.stores[index].ruled = True
                world_state.scene.touched += world_state.members[index]

    def reconsider(self, entity: Entity | None, hosted_player: HostedPlayer | None) -> None:
        """At the end of this tick. None stands for all."""
        if not self.rulings:
            return
        if entity is None:
            self._everything.add(hosted_player)
        elif store_of(entity).ruled:
            self._named.setdefault(hosted_player, {})[entity] = None

    def judge_finally(self, entity: Entity) -> None:
        """Ask about an object that is being despawned. The answers count only if they fall due."""
        for hosted_player in self._host.hosted_players_in(entity.world_state):
            if hosted_player.interest_settings.interest.passed.get(entity.seat) >= 0:
                self._final[entity, hosted_player] = self._ask(entity, hosted_player)

    def apply(self, tick: int) -> None:
        final, self._final = self._final, {}
        for world_state in self._host.world_states:
            for entity in world_state.scene.touched:
                if entity.given and entity.alive:
                    self.reconsider(entity, None)
        self._reconsider_written()
        everything, self._everything = self._everything, set()
        named, self._named = self._named, {}
        ruled = {index for ruling in self.rulings for index in ruling.indices}
        timed = {index for r in self.rulings if self._is_due(r, tick) for index in r.indices}
        if not (everything or named or timed):
            return
        departed = {world_state: world_state.departed() for world_state in self._host.world_states}
        for hosted_player in list(self._host.roster.hosted_players.values()):
            if hosted_player.session.sender.view is None:
                continue
            world_state = hosted_player.world_state
            indices = ruled if None in everything or hosted_player in everything else timed
            due = [entity for index in sorted(indices) for entity in world_state.members[index]]
            due += [
                e for e in departed[world_state] if e.store is not None and e.store.index in indices
            ]
            asked = [*named.get(None, ()), *named.get(hosted_player, ())]
            due += [
                entity
                for entity in asked
                if entity.world_state is world_state and entity.store is not None
            ]
            self._judge(dict.fromkeys(due), hosted_player, final)

    def apply_at_once(self, hosted_player: HostedPlayer) -> None:
        """Ask about everything for one player, who will not be there at the end of the tick."""
        world_state = hosted_player.world_state
        ruled = sorted({index for ruling in self.rulings for index in ruling.indices})
        due = [entity for index in ruled for entity in world_state.members[index]]
        due += [e for e in world_state.departed() if e.store is not None and e.store.index in ruled]
        self._judge(
            due if hosted_player.session.sender.view is not None else (), hosted_player, self._final
        )

    def _reconsider_written(self) -> None:
        """Have the rules asked about each object in which a field that they read has changed."""
        self._reads = {
            world_state: self._reads.get(world_state, {}) for world_state in self._host.world_states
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
                        field.changes.inspect_lent(field.values)
                for entity in reads.take_written():
                    self.reconsider(entity, None)

    def _reads_of(self, entity: Entity) -> ReadSet:
        store, stores = store_of(entity), self._reads.setdefault(entity.world_state, {})
        if store.index not in stores:
            columns = entity.world_state.class_layouts[store.index].columns
            stores[store.index] = ReadSet(store, list(columns.values()))
        return stores[store.index]

    def _is_due(self, ruling: _RuleResults, tick: int) -> bool:
        interval = ruling.interval
        return (
            interval is not None and tick % max(1, round(interval / self._host.tick_loop.dt)) == 0
        )

    def _judge(
        self,
        entities: Iterable[Entity],
        hosted_player: HostedPlayer,
        final: dict[tuple[Entity, HostedPlayer], bool | Exception],
    ) -> None:
        """An object that was despawned in this tick is judged too: its last values are at stake."""
        interest_settings = (
            hosted_player.interest_settings
        )  # which a rule may replace, by moving the player
        for entity in entities:
            answer = final.get((entity, hosted_player), False)
            if entity.alive:
                (reads := self._reads_of(entity)).begin()
                answer = self._ask(entity, hosted_player)
                reads.end(entity.row, self._host.tick_loop.tick)
            if isinstance(answer, Exception):
                with self._host.guard():
                    raise answer
            interest_settings.set_passed(entity, answer is True)

    def _ask(self, entity: Entity, hosted_player: HostedPlayer) -> bool | Exception:
        index = store_of(entity).index
        try:
            rules = (ruling.rule for ruling in self.rulings if index in ruling.indices)
            return all(require_finished(rule(entity.body, hosted_player.player)) for rule in rules)
        except Exception as error:
            return error
