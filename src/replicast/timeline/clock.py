"""A client's estimate of the server's tick, which never goes back and changes pace gently.

Each packet carries the tick in which it was sent. That tick minus the local time is constant, apart
from jitter. Its mean gives the tick that is arriving now, and its spread gives how far behind that
tick it is safe to draw.
"""

from __future__ import annotations

import math
from typing import Final

MEMORY: Final = 0.8  # seconds that the mean and the spread are taken over
MAX_GAIN: Final = 0.2  # the most weight that one sample has, once there are enough
FIRST_SPREAD: Final = 0.01  # seconds
OUTLIER: Final = 0.25  # seconds of error that are too many to be jitter
STREAK: Final = 3  # samples in a row that show that time itself has shifted, or is racing
RACING: Final = 10  # times the tick rate, for a server that a test steps as fast as it can
STALL: Final = 0.5  # seconds between updates that may be a jump of the local clock
SLEW: Final = 0.5  # the share by which the pace changes for each second of error
GENTLE: Final = 0.05  # seconds of error, beyond which that share grows
MAX_SLEW: Final = 0.25
SNAP: Final = 0.4  # seconds of error that are not worth slewing through
COAST: Final = 1.0  # seconds that the clock runs on in silence
MAX_RTT: Final = 2.0  # seconds; a longer one was measured across a pause
SPREADS: Final = 2.5  # multiples of the jitter's spread that the drawing delay covers
MAX_DELAY: Final = 0.35  # seconds, or two ticks if those are longer


class Clock:
    """Estimates the server's current tick, the tick that is arriving, and the tick to draw."""

    def __init__(self, rate: float, period: int) -> None:
        """`rate` is in ticks a second. `period` is the longest smooth-field interval, in ticks."""
        self.heard = 0  # the newest tick that has arrived
        self.present = 0.0  # the tick that the server is at
        self.arrival = 0.0  # the tick that would be arriving now, with no jitter
        self.drawn = 0.0
        self._rate = rate
        self._period = period
        self._max_delay = max(MAX_DELAY * rate, 2)
        self._offset = 0.0
        self._spread = FIRST_SPREAD * rate
        self._samples = 0
        self._late = self._racing = 0  # samples in a row that were very late, or very fast
        self._now = self._heard_at = 0.0

    @property
    def started(self) -> bool:
        """Whether any tick has arrived yet."""
        return self.heard > 0

    def sample(self, tick: int, now: float) -> None:
        """Update the estimate from the newest tick that has arrived.

        Older ticks are not sampled, because they may have waited while the process was paused.
        """
        if not self.started:
            self._now = self._heard_at = now
            self.present, self.arrival, self.drawn = tick, tick, tick - self._delay(0)
        stalled = now - self._now > max(STALL, 2 / self._rate)
        if tick > self.heard:
            self._learn(tick, now, stalled)
        elif stalled:  # a pause would have left packets waiting, so that time has not passed
            self._offset -= (now - self._now) * self._rate

    def _learn(self, tick: int, now: float, stalled: bool) -> None:
        gap, error = now - self._heard_at, tick - now * self._rate - self._offset
        outlier = max(OUTLIER * self._rate, 2)
        self._late = self._late + 1 if error < -outlier else 0
        self._racing = self._racing + 1 if tick - self.heard > RACING * gap * self._rate else 0
        shifted = error > outlier or self._late >= (1 if stalled else STREAK)
        if not self.started or shifted or self._racing >= STREAK:
            self._offset, self._samples, self._late = self._offset + error, 1, 0
        elif not self._late:
            self._samples += 1
            gain = min(1 - math.exp(-gap / MEMORY), MAX_GAIN)
            self._offset += error * max(gain, 1 / self._samples)
            self._spread += (abs(error) - self._spread) * max(gain, 0.5 / self._samples)
        self.heard, self._heard_at = tick, now

    def _delay(self, loss: float) -> float:
        """Return the drawing delay in ticks: one period, more to cover loss, and the jitter."""
        wanted = self._period * (3 if loss > 0.15 else 2) + SPREADS * self._spread
        return min(wanted, self._max_delay)

    def advance(self, now: float, rtt: float, loss: float) -> float:
        """Advance the three estimates to `now`, and return the seconds that have passed."""
        elapsed, self._now = max(now - self._now, 0), now
        target = now * self._rate + self._offset
        horizon = self.heard + max(COAST * self._rate, 3)

        def follow(time: float, lead: float, lag: float) -> float:
            """Advance one estimate, up to the horizon and at most `lag` behind the newest tick."""
            moved = min(self._slew(time, target + lead, elapsed), horizon + lead)
            return max(time, moved, self.heard - (0 if self._racing >= STREAK else lag))

        self.present = follow(self.present, min(rtt, MAX_RTT) / 2 * self._rate, self._max_delay)
        self.arrival = follow(self.arrival, 0, self._max_delay)
        self.drawn = follow(self.drawn, -self._delay(loss), 2 * self._max_delay)
        return elapsed

    def _slew(self, time: float, target: float, elapsed: float) -> float:
        step = elapsed * self._rate
        if abs(target - time - step) > max(SNAP * self._rate, 3):
            return target
        error = (target - time - step) / self._rate
        slew = error * SLEW * (1 + abs(error) / GENTLE)
        return time + step * (1 + min(max(slew, -MAX_SLEW), MAX_SLEW))
