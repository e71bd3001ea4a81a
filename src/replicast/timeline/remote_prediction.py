"""Others' objects that a client moves by their owners' commands, between the server's states.

A puppet is the last state that was presented, run on to the tick that is being drawn.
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
    actor: PredictedObject
    stride: int  # ticks, in whole periods of its fields, between looks for a state that never came
    tick: int  # that it has been run to
    based_on: int = -1  # the tick of the state that it last started from
    commands: dict[int, Input | None] = field(default_factory=dict)  # by the tick that they begin

    def command_at(self, tick: int) -> Input | None:
        return self.commands[
            max((t for t in self.commands if t <= tick), default=min(self.commands))
        ]


class RemotePredictor:
    def __init__(
        self,
        stage: MovementRunner,
        receiver: DelayedReceiver,
        transitions: Transitions,
        window: int,
    ) -> None:
        """`window` is about a second's ticks."""
        self._stage = stage
        self._receiver = receiver
        self._transitions = transitions
        self._window = window
        self._overdue = math.ceil(OVERDUE * window)
        self._puppets: dict[Entity, _RemoteObject] = {}

    def command(self, entity: Entity, tick: int, input: Input | None) -> None:
        if entity not in self._puppets:
            actor, tables = PredictedObject(entity), store_of(entity).tables
            period = max((tables[column.group].period for column in actor.columns), default=1)
            stride = math.ceil(self._overdue / period) * period
            self._puppets[entity] = _RemoteObject(actor, stride, tick - 1)
        puppet = self._puppets[entity]
        puppet.commands[tick] = input
        forgotten = tick - puppet.stride - self._window
        for old in [old for old in puppet.commands if old < forgotten][:-1]:
            del puppet.commands[old]

    def cast(self, enabled: bool, me: int, time: float) -> None:
        """The server repeats a command that stands, so one that is old has lost its player."""
        for entity, puppet in list(self._puppets.items()):
            steered = entity.owner not in (0, me) and time - max(puppet.commands) <= self._window
            if enabled and steered and entity.alive and not entity.kept:
                if self._stage.actors.get(entity) is not puppet.actor:
                    self._stage.actors[entity] = puppet.actor
                    self._transitions.enter(entity)
            else:
                del self._puppets[entity]
                if self._stage.actors.get(entity) is puppet.actor:
                    del self._stage.actors[entity]
                    self._transitions.leave(puppet.actor)

    def draw(self, time: float, elapsed: float) -> None:
        now = int(time)
        for puppet in self._puppets.values():
            actor = puppet.actor
            unchanged_at = (now - self._overdue) // puppet.stride * puppet.stride
            based_on = max(self._state_tick(actor), unchanged_at)
            self._run(puppet, now, False)
            if based_on != puppet.based_on or actor.teleport != last_teleport(actor.entity):
                self._rebase(puppet, based_on)
            self._stage.draw([actor], puppet.command_at(now + 1), time - now, elapsed)

    def _rebase(self, puppet: _RemoteObject, based_on: int) -> None:
        actor, ran = puppet.actor, puppet.tick
        known, actor.teleport = actor.teleport, last_teleport(actor.entity)
        before, actor.state = actor.state, actor.presented
        actor.write(actor.state)
        puppet.based_on, puppet.tick = based_on, max(based_on, min(puppet.commands) - 1)
        self._run(puppet, ran, True)
        if actor.teleport != known:
            actor.reveal()
        else:
            actor.hide(before)

    def _run(self, puppet: _RemoteObject, now: int, replaying: bool) -> None:
        longest = puppet.stride + self._overdue
        for tick in range(max(puppet.tick, now - longest) + 1, now + 1):
            self._stage.step([puppet.actor], puppet.command_at(tick), replaying)
            if not replaying:
                puppet.actor.advance()
        puppet.actor.state, puppet.tick = puppet.actor.read(), max(puppet.tick, now)

    def _state_tick(self, actor: PredictedObject) -> int:
        holding = self._receiver.holdings.get(actor.entity.id)
        groups = {column.group for column in actor.columns}
        rows = holding.aliases.items() if holding else ()
        decoders = [(self._receiver.decoder(code), alias) for code, alias in rows]
        teleport = last_teleport(actor.entity)  # which does not wait for the rate
        ticks = (  # a row that is sent at a reduced rate, or sent again, is older than its packet
            max(newest - newest % decoder.table.period, min(teleport, newest))
            for decoder, alias in decoders
            if decoder.layout.group in groups
            for newest in [decoder.newest(alias)]
        )
        return max(ticks, default=0)
