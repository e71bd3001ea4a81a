"""A computer player. It runs outside the simulation, so it may use any source of randomness."""

import random
from typing import Final

from replicast.demos.rts.game import Attack, Base, Move, Unit
from replicast.lockstep import Match

EAGERNESS: Final = 0.15  # the chance of an order in each turn
SQUADS: Final = 4


def give_orders(match: Match) -> None:
    """Now and then, send some idle units to the middle, at an enemy, or at a base."""
    if random.random() > EAGERNESS:
        return
    units, bases = match.world.all(Unit), match.world.all(Base)
    mine = [unit for unit in units if unit.net.mine]
    idle = [unit for unit in mine if not unit.steps_left and unit.target is None]
    enemies = [thing for thing in (*units, *bases) if not thing.net.mine]
    if not enemies or len(idle) * 2 * SQUADS <= len(mine):
        return
    squad: list[Unit | None] = [*idle[: len(mine) // SQUADS + 1]]
    if random.random() < 0.2:
        match.issue(Attack(units=squad, target=random.choice(enemies)))
    else:
        goal = random.choice([base for base in bases if not base.net.mine] or enemies)
        goal = random.choice([goal, random.choice(enemies)])
        match.issue(Move(units=squad, x=int(goal.x), y=int(goal.y), fight=True))
