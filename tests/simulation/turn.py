"""What an action is given: a node to act on, dice, and ways to choose."""

import contextlib
from random import Random

import replicast as rc
from simulation.classes import everything, kind
from simulation.closing import Closing
from simulation.script import TABLE


class Pass(Exception):
    """There is nothing to do this action with."""


class Turn:
    def __init__(self, game, line):
        self.game = game
        self.dice = Random(line.seed)
        self._line = line
        self._said = []

    def schedule(self):
        """Act now, between updates, or in the middle of whatever the node next announces."""
        game, by = self.game, TABLE[self._line.action].by
        with contextlib.suppress(Pass):
            self.require(by != "fate" or not game.promises[Closing].pending)
            self.machine = self.pick(game.clients) if by == "client" else game.host
            self.node, self.build = self.machine.node, self.machine.build
            if by != "fate" and self.dice.random() < 0.5:
                self.machine.turns.append(self)
            else:
                self.take()

    def take(self):
        with contextlib.suppress(Pass):
            self.require(self.machine.running)
            self.game.server_turns += TABLE[self._line.action].by == "server"
            TABLE[self._line.action].run(self)
            self.game.note(self.machine, self._line.action, *self._said)

    def say(self, *things):
        """Add to this turn's line in the trace."""
        self._said += things

    def stamp(self):
        return self.game.stamp(self.machine)

    def require(self, condition):
        if not condition:
            raise Pass

    def pick(self, choices):
        self.require(choices)
        return choices[int(self.dice.random() * len(choices))]

    def world(self):
        return self.pick([self.node.world, *self.machine.worlds])

    def object(self, *kinds, world=None, mine=False):
        objects = [
            obj
            for obj in everything(world or self.world())
            if (kind(obj) in kinds if kinds else kind(obj) != "Beacon")
            and (obj.net.mine or not mine)
        ]
        self.say(obj := self.pick(objects))
        return obj

    def player(self):
        self.say(player := self.pick(self.node.players))
        return player

    def player_or_none(self):
        self.say(player := self.pick([None, *self.node.players]))
        return player


def brief(thing):
    """For the trace: an object without its values, and an event with no more than that."""
    if isinstance(thing, rc.Replica):
        return f"{kind(thing)}#{thing.net.id}"
    if isinstance(thing, rc.Message):
        return f"{kind(thing)}({getattr(thing, 'n', '')})"
    if isinstance(thing, rc.Changed):
        return f"Changed({brief(thing.obj)}, {', '.join(thing.old)})"
    if isinstance(thing, rc.JoinRequested):
        return f"JoinRequested({thing.token}, {thing.address})"
    if fields := getattr(thing, "__match_args__", None):
        return f"{kind(thing)}({', '.join(brief(getattr(thing, name)) for name in fields)})"
    return str(thing)
