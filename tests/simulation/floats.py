"""NaN and infinity. The host writes plus infinity, and players try NaN and minus infinity."""

import math
from contextlib import suppress

import replicast as rc
from replicast.nodes.shared.message_codec import queued_note_for
from simulation.checker import Checker
from simulation.classes import kind
from simulation.script import action

FORBIDDEN = (math.nan, -math.inf)


@action(2)
def overcharge(turn):
    gun = turn.object("Gun")
    turn.node.correct(gun, **turn.pick([{"charge": math.inf}, {"shots": [0.5, math.inf]}]))


@action(2, by="client")
def write_a_forbidden_number(turn):
    gun, number = turn.object("Gun", mine=True), turn.pick(FORBIDDEN)
    turn.require(turn.node.ready and turn.machine.writes(gun, "charge"))
    attempts = [
        lambda: setattr(gun, "charge", number),
        lambda: setattr(gun, "shots", [number]),
        lambda: gun.shots.append(number),
        lambda: turn.node.send(turn.build.Reading(value=number)),
    ]
    with suppress(ValueError):
        turn.pick(attempts)()
        turn.game.fail(FiniteNumbers.promise, f"{turn.machine} was not stopped")


@action(1, by="client")
def forge_a_forbidden_number(turn):
    """A client with its own checks taken out, which only private parts can play."""
    turn.require(turn.machine.cheats and turn.node.ready)
    manager, reading = turn.node._manager, turn.build.Reading(value=turn.pick(FORBIDDEN))
    manager.sender.queued_notes.append(queued_note_for(reading, manager.agreement))


class FiniteNumbers(Checker):
    promise = "finite numbers"

    def saw(self, machine, event):
        numbers = []
        if isinstance(event, machine.build.Reading):
            numbers = [event.value]
        elif isinstance(event, rc.Spawned | rc.Changed) and kind(event.obj) == "Gun":
            numbers = [event.obj.charge, *event.obj.shots]
        if not all(number > -math.inf for number in numbers):
            self.fail(f"a handler on {machine} was given {numbers}")
