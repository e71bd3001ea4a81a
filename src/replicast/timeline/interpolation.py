"""One sender's objects on the player's screen: which tick is shown, and what lies between."""

from __future__ import annotations

import math
from typing import Final, Literal

from replicast.objects.negotiation import SharedSchema
from replicast.replication.receiver import Listener
from replicast.timeline.clock import Clock
from replicast.timeline.playout import Playout

Smoothing = Literal["interpolate", "ease", "off"]
EXTRAPOLATION: Final = 0.15  # seconds that a moving object is carried on when nothing arrives
PATIENCE: Final = 0.6  # seconds after its last update at which an object stands at that value
EASE: Final = 0.07  # seconds in which an eased value covers two thirds of the way


class Interpolation:
    def __init__(
        self, playout: Playout, agreement: SharedSchema, listener: Listener, rate: float
    ) -> None:
        periods = [
            interpolator.table.period
            for code, interpolator in playout.smoothers.items()
            if not ((control := agreement.tables[code][0].class_layout.control) and control.shared)
        ]
        self.playout = playout
        self.clock = Clock(rate, max(periods, default=1))
        self.elapsed = 0.0  # seconds, in the last `advance`
        self.due = math.inf  # the tick up to which things are to be presented
        self._listener = listener
        self._rate = rate

    def advance(self, now: float, rtt: float, loss: float, smoothing: Smoothing) -> None:
        clock, playout = self.clock, self.playout
        starved = playout.scout.tick > playout.state_tick + self._rate / 2  # of all but frames
        first = playout.state_tick and not clock.started  # a later frame has told the time so far
        clock.sample(playout.scout.tick if starved or first else playout.state_tick, now)
        self.elapsed = clock.advance(now, rtt, loss) if clock.started else 0.0
        delayed = smoothing == "interpolate" and clock.started and bool(playout.smoothers)
        self.due = clock.drawn if delayed else math.inf

    def restore(self) -> None:
        """Take off what was drawn. Nothing may be presented while drawn values cover it."""
        for interpolator in self.playout.smoothers.values():
            interpolator.restore()

    def present(self, time: float) -> None:
        self.playout.present(time, self._listener)

    def draw(self, smoothing: Smoothing) -> None:
        clock, patience = self.clock, max(PATIENCE * self._rate, 2)
        for interpolator in self.playout.smoothers.values():
            if self.due < math.inf:
                interpolator.draw(self.due, clock.heard, EXTRAPOLATION * self._rate, patience)
            else:
                share = 1 - math.exp(-self.elapsed / EASE) if smoothing == "ease" else 1.0
                interpolator.ease(clock.arrival, share, patience)
