"""Runs a player's own objects ahead of the server, and replays when the server disagrees."""

from __future__ import annotations

from replicast.kernel.tables.entity import Entity
from replicast.objects.negotiation import SharedSchema
from replicast.replication.notes import Correction
from replicast.replication.receiver import Receiver
from replicast.replication.world_state import WorldState, store_of
from replicast.timeline.inputs import InputLog, NumberedInput
from replicast.timeline.movement import MovementRunner
from replicast.timeline.predicted_object import PredictedObject, State
from replicast.timeline.transitions import Transitions


class Predictor:
    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        stage: MovementRunner,
        log: InputLog,
        presenter: Receiver,
        transitions: Transitions,
    ) -> None:
        self.actors: dict[Entity, PredictedObject] = {}
        self.latest = Correction(0, 0, 0, ())
        self.corrections = 0
        self._world_state = world_state
        self._agreement = agreement
        self._stage = stage
        self._log = log
        self._memory = 2 * log.capacity  # states that an object keeps while the server is silent
        self._unchecked = False
        self._presenter = presenter
        self._transitions = transitions
        self._awaited: tuple[int, int] | None = None  # the id and tick of a teleport, until shown

    def corrected(self, note: Correction) -> None:
        if note.tick > self.latest.tick:
            self.latest, self._unchecked = note, True
            self._log.applied(note.applied)

    def candidates(self) -> list[Entity]:
        """The objects that the server has given exact values for, and that are not predicted."""
        named = (self._world_state.entities.get(id) for id, _, _ in self.latest.states)
        return [entity for entity in named if entity is not None and entity not in self.actors]

    def lead_over(self, tick: float) -> float:
        """About how many ticks the prediction is ahead of the server's `tick`."""
        return len(self._log.unapplied) + 1 + self.latest.tick - tick

    def cast(self, enabled: bool) -> None:
        """Take on the objects that the server has given us exact values for, and let others go."""
        me = self._world_state.manager.player_id
        for entity in list(self.actors):
            if not enabled or not entity.alive or entity.owner != me:
                self._release(entity)
        self._await_teleport()
        for named in self.candidates() if enabled and not self._awaited else ():
            if named.owner == me and named.class_layout.control:
                self.add(named)
                self._transitions.enter(named)
                self._unchecked = True
        if self._unchecked and len(self.actors) > 1:  # those that interact need the server's order
            places = {id: place for place, (id, _, _) in enumerate(self.latest.states)}
            ordered = sorted(self.actors, key=lambda entity: places.get(entity.id, len(places)))
            self.actors = {entity: self.actors[entity] for entity in ordered}

    def _release(self, entity: Entity) -> None:
        """A predicted teleport that the server has not confirmed is undone by a jump."""
        actor = self.actors.pop(entity)
        self._stage.actors.pop(entity, None)
        if actor.jumped_in > min(actor.past, default=0):
            self._transitions.cancel(entity)
        else:
            self._transitions.leave(actor)

    def _await_teleport(self) -> None:
        """A correction that has a teleport waits until the rest of that tick is presented.

        Only one teleport is waited for at a time, so that a run of them cannot stop corrections.
        """
        if self._awaited is None:
            teleports = ((id, tick) for id, tick, _ in self.latest.states if tick)
            self._awaited = next((each for each in teleports if not self._is_shown(*each)), None)
        elif self._is_shown(*self._awaited):
            self._awaited = None

    def _is_shown(self, id: int, tick: int) -> bool:
        entity = self._world_state.entities.get(id)
        if entity is None or not entity.class_layout.control:
            return True
        groups = {column.group for column in entity.class_layout.control.columns if column.smooth}
        newest = max((self._presenter.tick_of(entity, group) for group in groups), default=0)
        return not 0 < newest < tick

    def add(self, entity: Entity) -> PredictedObject:
        actor = self.actors[entity] = self._stage.actors[entity] = PredictedObject(entity)
        return actor

    def run(self, command: NumberedInput) -> None:
        self._stage.number = command.number
        self._stage.step(list(self.actors.values()), command.input, False)
        self._stage.number = 0
        for actor in self.actors.values():
            actor.advance()
            if actor.jumped:
                actor.jumped_in = command.number
                self._transitions.cancel(actor.entity)
            actor.past[command.number] = actor.state
            if len(actor.past) > self._memory:
                del actor.past[next(iter(actor.past))]

    def reconcile(self) -> None:
        if not self._unchecked or self._awaited:
            return
        self._unchecked = False
        number, teleported = self.latest.applied, []
        wrong = mistaken = False
        fresh = [actor for actor in self.actors.values() if not actor.past]
        for id, teleport, data in self.latest.states:
            named = self._world_state.entities.get(id)
            actor = None if named is None else self.actors.get(named)
            if actor is not None:
                if teleport > actor.teleport:
                    actor.teleport = teleport
                    teleported.append(actor)
                truth = self._unpack(actor, data)
                differs = repr(truth) != repr(actor.past.get(number))  # as text, for NaN's sake
                wrong, mistaken = wrong or differs, mistaken or (differs and actor not in fresh)
                actor.past = {number: truth} | {n: s for n, s in actor.past.items() if n > number}
        self.corrections += mistaken
        if wrong:
            self._replay(number)
        for actor in (*fresh, *teleported):
            actor.reveal()
        for actor in teleported:
            if actor not in fresh:
                self._transitions.cancel(actor.entity)

    def _unpack(self, actor: PredictedObject, data: bytes) -> State:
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
