"""The classes and constants that the server and its clients share."""

from typing import Final

import replicast as rc
from replicast.demos.comparison import Rounding

WIDTH: Final = 1200
HEIGHT: Final = 750
FLOCKS: Final = 5
TICK_RATE: Final = 30
TIMEOUT: Final = 30.0  # seconds; generous, since all the processes share one machine

POS: Final = Rounding(precision=0.25)
HEADING: Final = Rounding(precision=5, wrap=360)
ROUNDED: Final = {"pos": POS, "heading": HEADING}


class Bird(rc.Replica):
    """One bird of a flock. Only the server writes its fields."""

    flock: int = rc.field(min=0, max=FLOCKS - 1)
    pos: rc.Vec2 = rc.field(precision=POS.precision)
    heading: float = rc.field(default=0.0, precision=HEADING.precision, wrap=HEADING.wrap)
    scared: bool = False


class Hawk(rc.Replica):
    """A player's hawk. The player writes its position, and the server keeps its score."""

    pos: rc.Vec2 = rc.field(precision=POS.precision, authority=rc.OWNER)
    caught: int = 0


SCHEMA: Final = rc.Schema("swarm", [Bird, Hawk])
