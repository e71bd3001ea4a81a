"""What vector arithmetic costs on a spawned replica, against a plain object with a pygame vector.

Each statement is timed in runs of 20,000, taking turns with pygame, and the best run counts.
The replica's field has a precision. pygame changes its vector in place, where replicast reads the
field, makes a new vector, checks it, stores it and marks the object as changed.
"""

import os
import time
import timeit

import replicast as rc
from replicast.testing import Network

from ..check import RunFailed
from ..figures import Baseline, Figure, Sample, Times, Unit

NANOSECONDS = Unit("ns", 1e-9)
RUNS_OF_EACH, TIMES = 15, 20_000
STATEMENTS = {
    "step": "ship.pos += (dx, 0)",
    "integrate": "ship.pos += ship.velocity * dx",
    "component": "ship.pos.x",
    "make": "Vector(dx, dx)",
}
TARGETS = {"step": Times(2)}
FIGURES = [
    Figure(
        "vectors",
        statement,
        name,
        NANOSECONDS,
        Baseline("pygame", metric=f"{name}_pygame"),
        first=TARGETS.get(name),
    )
    for name, statement in STATEMENTS.items()
]


class Ship(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01)
    velocity: rc.Vec2 = rc.field(default=rc.Vec2(1, 2), precision=0.01)


class Sprite:
    def __init__(self, vector: type) -> None:
        self.pos, self.velocity = vector(), vector(1, 2)


def measure(seed: int) -> Sample:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from pygame import Vector2  # here, since every benchmark's process imports this module

    sample: Sample = {}
    with rc.Server(rc.Schema("vectors", [Ship]), "server:1", network=Network(seed=seed)) as server:
        ship, sprite = server.spawn(Ship()), Sprite(Vector2)
        contenders = {"": (ship, rc.Vec2), "_pygame": (sprite, Vector2)}
        for name, statement in STATEMENTS.items():
            for _ in range(RUNS_OF_EACH):
                for suffix, given in contenders.items():
                    seconds = _time(statement, *given)
                    sample[name + suffix] = min(seconds, sample.get(name + suffix, seconds))
        if ship.pos != tuple(sprite.pos):
            raise RunFailed(f"the ship ended at {ship.pos}, and pygame's at {sprite.pos}")
    return sample


def _time(statement: str, ship: object, vector: type) -> float:
    setup, names = "ship, Vector, dx = given", {"given": (ship, vector, 0.5)}
    return timeit.timeit(statement, setup, time.process_time, TIMES, names) / TIMES
