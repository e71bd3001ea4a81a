"""The game's own rules for who sees what. An object that a rule has not passed is not seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.read_set import ReadSet
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.declarations import require_finished
from replicast.schema.fields import Rule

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
        shapes = self._host.schema._shapes
        indices = [index for index, shape in enumerate(shapes) if issubclass(shape.cls, cls)]
        if not indices:
            raise TypeError(f"no class of the Schema is a {cls.__name__}")
        self.rulings.append(_RuleResults(indices, rule, interval))
        for home in self._host.homes:
            self.cover(home)
        self.reconsider(None, None)

    def cover(self, home: WorldState) -> None:
        for ruling in self.rulings:
            for index in ruling.indices:
                home.stores[index].ruled = True
                home.scene.touched += home.members[index]

    def reconsider(self, entity: Entity | None, guest: HostedPlayer | None) -> None:
        """At the end of this tick. None stands for all."""
        if not self.rulings:
            return
        if entity is None:
            self._everything.add(guest)
        elif store_of(entity).ruled:
            self._named.setdefault(guest, {})[entity] = None

    def judge_finally(self, entity: Entity) -> None:
        """Ask about an object that is being despawned. The answers count only if they fall due."""
        for guest in self._host.guests_in(entity.home):
            if guest.outlook.interest.passed.get(entity.seat) >= 0:
                self._final[entity, guest] = self._ask(entity, guest)

    def apply(self, tick: int) -> None:
        final, self._final = self._final, {}
        for home in self._host.homes:
            for entity in home.scene.touched:
                if entity.given and entity.alive:
                    self.reconsider(entity, None)
        self._reconsider_written()
        everything, self._everything = self._everything, set()
        named, self._named = self._named, {}
        ruled = {index for ruling in self.rulings for index in ruling.indices}
        timed = {index for r in self.rulings if self._is_due(r, tick) for index in r.indices}
        if not (everything or named or timed):
            return
        departed = {home: home.departed() for home in self._host.homes}
        for guest in list(self._host.roster.guests.values()):
            if guest.session.sender.view is None:
                continue
            home = guest.home
            indices = ruled if None in everything or guest in everything else timed
            due = [entity for index in sorted(indices) for entity in home.members[index]]
            due += [e for e in departed[home] if e.store is not None and e.store.index in indices]
            asked = [*named.get(None, ()), *named.get(guest, ())]
            due += [entity for entity in asked if entity.home is home and entity.store is not None]
            self._judge(dict.fromkeys(due), guest, final)

    def apply_at_once(self, guest: HostedPlayer) -> None:
        """Ask about everything for one player, who will not be there at the end of the tick."""
        home = guest.home
        ruled = sorted({index for ruling in self.rulings for index in ruling.indices})
        due = [entity for index in ruled for entity in home.members[index]]
        due += [e for e in home.departed() if e.store is not None and e.store.index in ruled]
        self._judge(due if guest.session.sender.view is not None else (), guest, self._final)

    def _reconsider_written(self) -> None:
        """Have the rules asked about each object in which a field that they read has changed."""
        self._reads = {home: self._reads.get(home, {}) for home in self._host.homes}
        for home, stores in self._reads.items():
            for index, reads in stores.items():
                for field in home.fields[index]:
                    if home.shapes[index].columns[field.name].index not in reads.fields:
                        continue
                    if field.kind.polled:
                        field.inspect()
                    else:
                        field.changes.inspect_lent(field.values)
                for entity in reads.take_written():
                    self.reconsider(entity, None)

    def _reads_of(self, entity: Entity) -> ReadSet:
        store, stores = store_of(entity), self._reads.setdefault(entity.home, {})
        if store.index not in stores:
            columns = entity.home.shapes[store.index].columns
            stores[store.index] = ReadSet(store, list(columns.values()))
        return stores[store.index]

    def _is_due(self, ruling: _RuleResults, tick: int) -> bool:
        interval = ruling.interval
        return interval is not None and tick % max(1, round(interval / self._host.rounds.dt)) == 0

    def _judge(
        self,
        entities: Iterable[Entity],
        guest: HostedPlayer,
        final: dict[tuple[Entity, HostedPlayer], bool | Exception],
    ) -> None:
        """An object that was despawned in this tick is judged too: its last values are at stake."""
        outlook = guest.outlook  # which a rule may replace, by moving the player
        for entity in entities:
            answer = final.get((entity, guest), False)
            if entity.alive:
                (reads := self._reads_of(entity)).begin()
                answer = self._ask(entity, guest)
                reads.end(entity.row, self._host.rounds.tick)
            if isinstance(answer, Exception):
                with self._host.guard():
                    raise answer
            outlook.set_passed(entity, answer is True)

    def _ask(self, entity: Entity, guest: HostedPlayer) -> bool | Exception:
        index = store_of(entity).index
        try:
            rules = (ruling.rule for ruling in self.rulings if index in ruling.indices)
            return all(require_finished(rule(entity.body, guest.player)) for rule in rules)
        except Exception as error:
            return error
