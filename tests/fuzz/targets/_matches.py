"""A lockstep game that runs from any state, and how to get inside what its peers say."""

import contextlib
import zlib

from lockstep.arena import SCHEMA, Build, Poke, Shield, Unit, _poke, describe

import replicast as rc
from replicast.lockstep.simulation.checkpoint import State
from replicast.lockstep.simulation.turns import TurnInput
from replicast.schema.records import pack, unpack

__all__ = ["INSIDES", "PARTS", "SCHEMA", "STATE", "act", "rules"]

STATE = (
    lambda data: unpack(State, zlib.decompress(data)),
    lambda state: zlib.compress(pack(state), 1),
)
_RECORD = lambda data: unpack(TurnInput, data), pack
INSIDES = {"JoinSnapshot.state": STATE, "Turn.records": _RECORD}
PARTS = ["state.class_states", "state.class_states.identities", "state.counters", "roster.slots"]


def rules(game):
    game.track("nothing", save=bytes, restore=len)
    game.on(rc.Left)(lambda event: describe(game))

    @game.on(rc.Joined)
    def welcome(event):
        with contextlib.suppress(OverflowError):  # declared, for a world that has run out of ids
            unit = game.spawn(Unit(name=event.player.name, chores=[1]), owner=event.player)
            unit.net.add(Shield())
            unit.target = game.world.all(Unit)[0]

    @game.on(Poke)
    def poke(command):
        if command.unit is not None:
            _poke(game, command.unit, command.how, command.net.sender)

    return game


def act(match):
    if match.player is not None and not match.closed:
        unit = next(iter(match.world.all(Unit)), None)
        match.issue(Poke(unit=unit, how=match.turn % 7) if unit else Build())
