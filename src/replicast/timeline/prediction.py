"""Runs a player's own objects ahead of the server, and replays when the server disagrees."""

from __future__ import annotations

from replicast.kernel.entity import Entity
from replicast.replication.home import Home, store_of
from replicast.replication.notes import Correction
from replicast.schema.agreement import Agreement
from replicast.timeline.actors import Actor, State
from replicast.timeline.inputs import Command, InputLog
from replicast.timeline.stage import Stage


class Predictor:
    def __init__(self, home: Home, agreement: Agreement, stage: Stage, log: InputLog) -> None:
        self.actors: dict[Entity, Actor] = {}
        self.latest = Correction(0, 0, 0, ())
        self.corrections = 0
        self._home = home
        self._agreement = agreement
        self._stage = stage
        self._log = log
        self._memory = 2 * log.capacity  # states that an object keeps while the server is silent
        self._unchecked = False
        self._jumps: dict[int, int] = {}  # by id: the tick of its last teleport

    def corrected(self, note: Correction) -> None:
        if note.tick > self.latest.tick:
            self.latest, self._unchecked = note, True
            self._log.applied(note.applied)

    def cast(self, enabled: bool) -> None:
        """Take on the objects that the server has given us exact values for, and let others go."""
        me = self._home.steward.player_id
        for entity in list(self.actors):
            if not enabled or not entity.alive or entity.owner != me:
                del self.actors[entity]
                self._stage.actors.pop(entity, None)
        for id, _, _ in self.latest.states if enabled else ():
            named = self._home.entities.get(id)
            if named and named not in self.actors and named.owner == me and named.shape.control:
                self.add(named)
                self._unchecked = True
        if self._unchecked and len(self.actors) > 1:  # those that interact need the server's order
            places = {id: place for place, (id, _, _) in enumerate(self.latest.states)}
            ordered = sorted(self.actors, key=lambda entity: places.get(entity.id, len(places)))
            self.actors = {entity: self.actors[entity] for entity in ordered}

    def add(self, entity: Entity) -> Actor:
        actor = self.actors[entity] = self._stage.actors[entity] = Actor(entity)
        return actor

    def run(self, command: Command) -> None:
        self._stage.number = command.number
        self._stage.step(list(self.actors.values()), command.input, False)
        self._stage.number = 0
        for actor in self.actors.values():
            actor.advance()
            actor.past[command.number] = actor.state
            if len(actor.past) > self._memory:
                del actor.past[next(iter(actor.past))]

    def reconcile(self) -> None:
        if not self._unchecked:
            return
        self._unchecked = False
        number, jumps = self.latest.applied, self._jumps
        self._jumps = {id: jumped for id, jumped, _ in self.latest.states}
        wrong = mistaken = False
        fresh = [actor for actor in self.actors.values() if not actor.past]
        for id, _, data in self.latest.states:
            named = self._home.entities.get(id)
            actor = None if named is None else self.actors.get(named)
            if actor is not None:
                truth = self._unpack(actor, data)
                differs = repr(truth) != repr(actor.past.get(number))  # as text, for NaN's sake
                wrong, mistaken = wrong or differs, mistaken or (differs and actor not in fresh)
                actor.past = {number: truth} | {n: s for n, s in actor.past.items() if n > number}
        self.corrections += mistaken
        if wrong:
            self._replay(number)
        for entity, actor in self.actors.items():
            if actor in fresh or self._jumps.get(entity.id, 0) > jumps.get(entity.id, 0):
                actor.reveal()

    def _unpack(self, actor: Actor, data: bytes) -> State:
        agreed = self._agreement.by_index[store_of(actor.entity).index]
        return actor.unpack(data, [column.name for column in agreed.predicted])

    def _replay(self, number: int) -> None:
        before = {actor: actor.state for actor in self.actors.values() if actor.past}
        starts = {}  # an object that was spawned after `number` starts from its birth
        for actor in before:
            start = max((n for n in actor.past if n <= number), default=min(actor.past))
            starts[actor], actor.state = start, actor.past[start]
            actor.write(actor.state)
        for command in self._log.unapplied:
            stepping = [actor for actor, start in starts.items() if start < command.number]
            self._stage.step(stepping, command.input, True)
            for actor in stepping:
                actor.past[command.number] = actor.state = actor.read()
        for actor, state in before.items():
            actor.hide(state)
