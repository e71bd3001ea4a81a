"""How birds fly. Points and velocities are complex numbers, the fastest vectors in plain Python.

A bird reacts to the average of the birds in its cell of a grid, so the work is linear in their
number. The grid shifts every tick, which keeps its lines from showing in the flock.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Final

from replicast.demos.swarm.game import FLOCKS, HEIGHT, WIDTH

CELL: Final = 36.0
SHIFTS: Final = 3  # a bird steers once in this many ticks
CRUISE: Final = 110.0  # units a second
DASH: Final = 210.0
SETTLING: Final = 0.25  # how much of the way back to cruising speed a calm bird goes in a turn
FEAR_RADIUS: Final = 75.0

# Accelerations, in units a second squared
HOMING: Final = 130.0
FEAR: Final = 1500.0
CROWDING: Final = 11.0  # for each neighbour
WHIM: Final = 170.0
ALIGNMENT: Final = 2.2  # for each unit a second of difference from the neighbours


@dataclass(slots=True, eq=False)
class Flyer:
    """The server's private flight state for one bird, which is not replicated."""

    flock: int
    place: complex
    velocity: complex
    scared: bool = False


def roam(seconds: float, phase: float) -> complex:
    """Return a point that wanders smoothly over the sky, on a different path for each phase."""
    x = math.sin(seconds * (0.17 + 0.013 * phase) + 2.4 * phase)
    y = math.sin(seconds * (0.29 - 0.011 * phase) + 4.1 * phase)
    return complex(WIDTH * (0.5 + 0.36 * x), HEIGHT * (0.5 + 0.3 * y))


class Sky:
    """The flocking simulation, which steers birds with their flock and away from hawks."""

    def __init__(self, birds: int) -> None:
        self._random = Random(1)
        self._seconds = 0.0
        self._ticks = 0
        self._crowding = CROWDING * min(2000 / birds, 4)  # so that a flock's size stays the same

    def hatch(self, flock: int) -> Flyer:
        """Create a bird near its flock's current goal."""
        place = roam(self._seconds, flock) + self._anywhere_within(90)
        return Flyer(flock, place, cmath.rect(CRUISE, flock))

    def steer(self, flyers: Sequence[Flyer], hawks: Sequence[complex], dt: float) -> list[Flyer]:
        """Steer the birds that are due in this tick, and return them."""
        self._seconds += dt
        self._ticks += 1
        goals = [roam(self._seconds, flock) for flock in range(FLOCKS)]
        turning = list(flyers[self._ticks % SHIFTS :: SHIFTS])
        for cell in self._cells(turning):
            centre = sum(flyer.place for flyer in cell) / len(cell)
            drift = sum(flyer.velocity for flyer in cell) / len(cell)
            crowding = self._crowding * SHIFTS * (len(cell) - 1)
            near = [hawk for hawk in hawks if abs(hawk - centre) < FEAR_RADIUS + CELL]
            for flyer in cell:
                force = (
                    HOMING * _unit(goals[flyer.flock] - flyer.place)
                    + ALIGNMENT * (drift - flyer.velocity)
                    + crowding * _unit(flyer.place - centre)
                    + self._anywhere_within(WHIM)
                )
                flyer.scared = False
                for hawk in near:
                    if abs(away := flyer.place - hawk) < FEAR_RADIUS:
                        force += FEAR * _unit(away)
                        flyer.scared = True
                velocity = flyer.velocity + force * dt * SHIFTS
                speed = abs(velocity)
                speed = min(speed, DASH) if flyer.scared else speed + (CRUISE - speed) * SETTLING
                flyer.velocity = speed * _unit(velocity)
        return turning

    def _cells(self, flyers: Sequence[Flyer]) -> list[list[Flyer]]:
        origin = self._anywhere_within(CELL)
        cells: dict[tuple[float, float], list[Flyer]] = {}
        for flyer in flyers:
            place = flyer.place - origin
            cells.setdefault((place.real // CELL, place.imag // CELL), []).append(flyer)
        return list(cells.values())

    def _anywhere_within(self, radius: float) -> complex:
        random = self._random.random
        return cmath.rect(radius * math.sqrt(random()), math.tau * random())


def _unit(vector: complex) -> complex:
    return vector / (abs(vector) or 1)
