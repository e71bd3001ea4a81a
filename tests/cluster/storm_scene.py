"""Draws the size of a storm from its seed. Most are small and short, so that a seed is cheap."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scene:
    """How large a storm is, and how long it lasts."""

    rows: int  # of two tiles each
    caves: tuple[str, ...]
    players: int
    ships: int  # that each zone's `setup` spawns
    tick_rate: int
    steps: int  # in a tick
    rounds: int  # one in each tick
    faults: int
    logins: int
    lull: float  # seconds after the last round, during which stalls go on and nothing is judged

    @property
    def step(self):
        return 1 / (self.tick_rate * self.steps)


SMALL = Scene(1, (), 2, 3, 10, 2, rounds=12, faults=0, logins=0, lull=0)  # and calm
LARGE = Scene(2, ("cave",), 3, 4, 20, 3, rounds=120, faults=14, logins=2, lull=6)


def draw_scene(dice):
    roll, pick = dice.random(), dice.choice
    if roll < 0.015:
        return LARGE
    if roll < 0.115:
        rows, caves = pick([(1, ("cave",)), (1, ("cave",)), (2, ())])
        return Scene(rows, caves, pick([2, 3]), 3, 10, pick([2, 3]), 30, 7, 1, pick([0, 0, 2.5]))
    players, rounds, faults = pick([1, 2]), dice.randint(10, 16), dice.randint(2, 5)
    return Scene(1, (), players, 3, 10, 2, rounds, faults, pick([0, 0, 1]), pick([0] * 7 + [1]))
