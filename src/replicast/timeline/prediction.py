"""Runs a player's own objects ahead of the server, and replays when the server disagrees."""

from __future__ import annotations

from replicast.kernel.inputs.queue import NumberedInput
from replicast.kernel.tables.entity import Entity
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.notes import Correction
from replicast.replication.receiver import Receiver
from replicast.replication.world_state import WorldState, store_of
from replicast.timeline.inputs import InputLog
from replicast.timeline.movement import MovementRunner
from replicast.timeline.predicted_object import PredictedObject, State
from replicast.timeline.transitions import Transitions


class Predictor:
    """Predicts the player's own objects, and reconciles them with the server's corrections."""

    def __init__(
        self,
        world_state: WorldState,
        agreement: SharedSchema,
        movement: MovementRunner,
        log: InputLog,
        receiver: Receiver,
        transitions: Transitions,
    ) -> None:
        self.objects: dict[Entity, PredictedObject] = {}
        self.latest = Correction(0, 0, 0, ())
        self.corrections = 0
        self._world_state = world_state
        self._agreement = agreement
        self._movement = movement
        self._log = log
        self._memory = 2 * log.capacity  # states that an object keeps while the server is silent
        self._unchecked = False
        self._receiver = receiver
        self._transitions = transitions
        self._awaited: tuple[int, int] | None = None  # the id and tick of a teleport, until shown

    def on_correction(self, note: Correction) -> None:
        """Keep a correction if it is the newest, and forget the inputs that it covers."""
        if note.tick > self.latest.tick:
            self.latest, self._unchecked = note, True
            self._log.applied(note.applied)

    def candidates(self) -> list[Entity]:
        """Return the objects that the latest correction names and that are not yet predicted."""
        named = (self._world_state.entities.get(id) for id, _, _ in self.latest.states)
        return [entity for entity in named if entity is not None and entity not in self.objects]

    def lead_over(self, tick: float) -> float:
        """Return about how many ticks the prediction is ahead of the server's `tick`."""
        return len(self._log.unapplied) + 1 + self.latest.tick - tick

    def select_objects(self, enabled: bool) -> None:
        """Start predicting the player's objects that have a correction, and release any others."""
        me = self._world_state.manager.player_id
        for entity in list(self.objects):
            if not enabled or not entity.alive or entity.owner != me:
                self._release(entity)
        self._await_teleport()
        for named in self.candidates() if enabled and not self._awaited else ():
            if named.owner == me and named.class_layout.control:
                self.add(named)
                self._transitions.enter(named)
                self._unchecked = True
        if self._unchecked and len(self.objects) > 1:  # those that interact need the server's order
            places = {id: place for place, (id, _, _) in enumerate(self.latest.states)}
            ordered = sorted(self.objects, key=lambda entity: places.get(entity.id, len(places)))
            self.objects = {entity: self.objects[entity] for entity in ordered}

    def _release(self, entity: Entity) -> None:
        """Stop predicting an object. It jumps back if it made a teleport that is unconfirmed."""
        predicted = self.objects.pop(entity)
        self._movement.objects.pop(entity, None)
        if predicted.jumped_in > min(predicted.past, default=0):
            self._transitions.cancel(entity)
        else:
            self._transitions.leave(predicted)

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
        newest = max((self._receiver.tick_of(entity, group) for group in groups), default=0)
        return not 0 < newest < tick

    def add(self, entity: Entity) -> PredictedObject:
        """Start predicting an object from its current values."""
        predicted = self.objects[entity] = self._movement.objects[entity] = PredictedObject(entity)
        return predicted

    def run(self, command: NumberedInput) -> None:
        """Step every predicted object with a new input, and remember the resulting states."""
        self._movement.number = command.number
        self._movement.step(list(self.objects.values()), command.input, False)
        self._movement.number = 0
        for predicted in self.objects.values():
            predicted.advance()
            if predicted.jumped:
                predicted.jumped_in = command.number
                self._transitions.cancel(predicted.entity)
            predicted.past[command.number] = predicted.state
            if len(predicted.past) > self._memory:
                del predicted.past[next(iter(predicted.past))]

    def reconcile(self) -> None:
        """Compare the latest correction with what was predicted, and replay if they differ."""
        if not self._unchecked or self._awaited:
            return
        self._unchecked = False
        number, teleported = self.latest.applied, []
        wrong = mistaken = False
        fresh = [predicted for predicted in self.objects.values() if not predicted.past]
        for id, teleport, data in self.latest.states:
            named = self._world_state.entities.get(id)
            predicted = None if named is None else self.objects.get(named)
            if predicted is not None:
                if teleport > predicted.teleport:
                    predicted.teleport = teleport
                    teleported.append(predicted)
                truth = self._unpack(predicted, data)
                differs = repr(truth) != repr(predicted.past.get(number))  # as text, for NaN's sake
                wrong, mistaken = wrong or differs, mistaken or (differs and predicted not in fresh)
                predicted.past = {number: truth} | {
                    n: s for n, s in predicted.past.items() if n > number
                }
        self.corrections += mistaken
        if wrong:
            self._replay(number)
        for predicted in (*fresh, *teleported):
            predicted.snap()
        for predicted in teleported:
            if predicted not in fresh:
                self._transitions.cancel(predicted.entity)

    def _unpack(self, predicted: PredictedObject, data: bytes) -> State:
        agreed = self._agreement.by_index[store_of(predicted.entity).index]
        return predicted.unpack(data, [column.name for column in agreed.predicted])

    def _replay(self, number: int) -> None:
        before = {
            predicted: predicted.state for predicted in self.objects.values() if predicted.past
        }
        starts = {}  # an object that was spawned after `number` starts from its birth
        for predicted in before:
            start = max((n for n in predicted.past if n <= number), default=min(predicted.past))
            starts[predicted], predicted.state = start, predicted.past[start]
            predicted.write(predicted.state)
        for command in self._log.unapplied:
            stepping = [predicted for predicted, start in starts.items() if start < command.number]
            self._movement.step(stepping, command.input, True)
            for predicted in stepping:
                predicted.past[command.number] = predicted.state = predicted.read()
        for predicted, state in before.items():
            predicted.smooth_correction(state)
