"""Moves other players' objects by their owners' inputs, between the server's states.

Each object starts from the last state that was presented, and is run forward to the tick that is
being drawn.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.objects.input import Input
from replicast.replication.world_state import store_of
from replicast.timeline.movement import MovementRunner
from replicast.timeline.playout import DelayedReceiver
from replicast.timeline.predicted_object import PredictedObject, last_teleport
from replicast.timeline.transitions import Transitions

OVERDUE: Final = 0.4  # of a window: by then a state that was lost would have been sent again


@dataclass
class _RemoteObject:
    """Another player's object that is being simulated, with that player's recent inputs."""

    predicted: PredictedObject
    stride: int  # ticks, in whole periods of its fields, between looks for a state that never came
    tick: int  # the tick that it has been run to
    based_on: int = -1  # the tick of the state that it last started from
    commands: dict[int, Input | None] = field(default_factory=dict)  # by the tick that they begin

    def command_at(self, tick: int) -> Input | None:
        """Return the input that applies at `tick`, or the oldest known if `tick` is earlier."""
        return self.commands[
            max((t for t in self.commands if t <= tick), default=min(self.commands))
        ]


class RemotePredictor:
    """Simulates other players' objects from the inputs that the server relays."""

    def __init__(
        self,
        movement: MovementRunner,
        receiver: DelayedReceiver,
        transitions: Transitions,
        window: int,
    ) -> None:
        """`window` is the number of ticks in about one second."""
        self._movement = movement
        self._receiver = receiver
        self._transitions = transitions
        self._window = window
        self._overdue = math.ceil(OVERDUE * window)
        self._remotes: dict[Entity, _RemoteObject] = {}

    def command(self, entity: Entity, tick: int, input: Input | None) -> None:
        """Record the input that an object's owner applies from `tick` onward."""
        if entity not in self._remotes:
            predicted, tables = PredictedObject(entity), store_of(entity).tables
            period = max((tables[column.group].period for column in predicted.columns), default=1)
            stride = math.ceil(self._overdue / period) * period
            self._remotes[entity] = _RemoteObject(predicted, stride, tick - 1)
        remote = self._remotes[entity]
        remote.commands[tick] = input
        forgotten = tick - remote.stride - self._window
        for old in [old for old in remote.commands if old < forgotten][:-1]:
            del remote.commands[old]

    def select_objects(self, enabled: bool, me: int, time: float) -> None:
        """Simulate the objects that another player is steering, and release the rest.

        The server repeats an input that has not changed, so an old input means that its player has
        gone. `me` is this client's player id.
        """
        for entity, remote in list(self._remotes.items()):
            steered = entity.owner not in (0, me) and time - max(remote.commands) <= self._window
            if enabled and steered and entity.alive and not entity.kept:
                if self._movement.objects.get(entity) is not remote.predicted:
                    self._movement.objects[entity] = remote.predicted
                    self._transitions.enter(entity)
            else:
                del self._remotes[entity]
                if self._movement.objects.get(entity) is remote.predicted:
                    del self._movement.objects[entity]
                    self._transitions.leave(remote.predicted)

    def draw(self, time: float, elapsed: float) -> None:
        """Run each object forward to the tick `time`, and write the values to draw."""
        now = int(time)
        for remote in self._remotes.values():
            predicted = remote.predicted
            unchanged_at = (now - self._overdue) // remote.stride * remote.stride
            based_on = max(self._state_tick(predicted), unchanged_at)
            self._run(remote, now, False)
            if based_on != remote.based_on or predicted.teleport != last_teleport(predicted.entity):
                self._rebase(remote, based_on)
            self._movement.draw([predicted], remote.command_at(now + 1), time - now, elapsed)

    def _rebase(self, remote: _RemoteObject, based_on: int) -> None:
        predicted, ran = remote.predicted, remote.tick
        known, predicted.teleport = predicted.teleport, last_teleport(predicted.entity)
        before, predicted.state = predicted.state, predicted.presented
        predicted.write(predicted.state)
        remote.based_on, remote.tick = based_on, max(based_on, min(remote.commands) - 1)
        self._run(remote, ran, True)
        if predicted.teleport != known:
            predicted.snap()
        else:
            predicted.smooth_correction(before)

    def _run(self, remote: _RemoteObject, now: int, replaying: bool) -> None:
        longest = remote.stride + self._overdue
        for tick in range(max(remote.tick, now - longest) + 1, now + 1):
            self._movement.step([remote.predicted], remote.command_at(tick), replaying)
            if not replaying:
                remote.predicted.advance()
        remote.predicted.state, remote.tick = remote.predicted.read(), max(remote.tick, now)

    def _state_tick(self, predicted: PredictedObject) -> int:
        holding = self._receiver.received.get(predicted.entity.id)
        groups = {column.group for column in predicted.columns}
        rows = holding.aliases.items() if holding else ()
        decoders = [(self._receiver.decoder(code), alias) for code, alias in rows]
        teleport = last_teleport(predicted.entity)  # which does not wait for the rate
        ticks = (  # a row that is sent at a reduced rate, or sent again, is older than its packet
            max(newest - newest % decoder.table.period, min(teleport, newest))
            for decoder, alias in decoders
            if decoder.layout.group in groups
            for newest in [decoder.newest(alias)]
        )
        return max(ticks, default=0)
