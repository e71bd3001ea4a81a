"""Chooses the tick at which one sender's objects are shown, and interpolates between states."""

from __future__ import annotations

import math
from typing import Final, Literal

from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.receiver import Listener
from replicast.timeline.clock import Clock
from replicast.timeline.playout import Playout

Smoothing = Literal["interpolate", "ease", "off"]
EXTRAPOLATION: Final = 0.15  # seconds that a moving object is carried on when nothing arrives
SETTLE_TIME: Final = 0.6  # seconds after its last update at which an object stands at that value
EASE: Final = 0.07  # seconds in which an eased value covers two thirds of the way


class Interpolation:
    """Drives the clock and the interpolators for the objects that come from one sender."""

    def __init__(
        self, playout: Playout, agreement: SharedSchema, listener: Listener, rate: float
    ) -> None:
        periods = [
            interpolator.table.period
            for code, interpolator in playout.interpolators.items()
            if not ((control := agreement.tables[code][0].class_layout.control) and control.shared)
        ]
        self.playout = playout
        self.clock = Clock(rate, max(periods, default=1))
        self.elapsed = 0.0  # seconds, in the last `advance`
        self.due = math.inf  # the tick up to which things are to be presented
        self._listener = listener
        self._rate = rate

    def advance(self, now: float, rtt: float, loss: float, smoothing: Smoothing) -> None:
        """Advance the clock to `now`, and set `due` to the tick that is to be drawn."""
        clock, playout = self.clock, self.playout
        starved = (
            playout.lookahead.tick > playout.state_tick + self._rate / 2
        )  # only frames are arriving
        first = playout.state_tick and not clock.started  # a frame may be newer than this state
        clock.sample(playout.lookahead.tick if starved or first else playout.state_tick, now)
        self.elapsed = clock.advance(now, rtt, loss) if clock.started else 0.0
        delayed = smoothing == "interpolate" and clock.started and bool(playout.interpolators)
        self.due = clock.drawn if delayed else math.inf

    def restore(self) -> None:
        """Put the received values back in place of the drawn ones. Call it before `present`."""
        for interpolator in self.playout.interpolators.values():
            interpolator.restore()

    def present(self, time: float) -> None:
        """Apply everything in the playout buffer that is due by the tick `time`."""
        self.playout.present(time, self._listener)

    def draw(self, smoothing: Smoothing) -> None:
        """Write the interpolated or eased value of every smooth field into its object."""
        clock, settle_ticks = self.clock, max(SETTLE_TIME * self._rate, 2)
        for interpolator in self.playout.interpolators.values():
            if self.due < math.inf:
                interpolator.draw(self.due, clock.heard, EXTRAPOLATION * self._rate, settle_ticks)
            else:
                share = 1 - math.exp(-self.elapsed / EASE) if smoothing == "ease" else 1.0
                interpolator.ease(clock.arrival, share, settle_ticks)
