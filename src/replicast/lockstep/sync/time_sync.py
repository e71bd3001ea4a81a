"""When steps run, and how far ahead commands are sent.

A peer that is ahead of the others is the one that waits, or rolls back, all the time. So each
stretches or shortens its steps toward the mean position of the rest. Going by the slowest instead
would turn the noise in those measures into a game that runs slow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from replicast.lockstep.simulation.turns import MOST_DELAY, MatchSettings
from replicast.lockstep.sync.protocol import STAMPS, InputPacket

MOST_AT_ONCE: Final = 8  # steps in one update, not counting those that are run again
MOST_STRETCH: Final = 0.2  # of a step
SETTLING: Final = 1.0  # seconds in which a lead is worked off, beside a round trip
SMOOTHING: Final = 0.125
CALM: Final = 3.0  # seconds for which a shorter delay must have been enough
EPSILON: Final = 1e-9


class PeerTiming:
    """How far away one other player is, and how far behind."""

    def __init__(self) -> None:
        self.rtt: float | None = None
        self.deviation = 0.0
        self.lead = 0.0
        self._stamp: int | None = None
        self._heard_at = 0.0

    def hear(self, beat: InputPacket, now: float, position: float) -> None:
        self._stamp, self._heard_at = beat.stamp, now
        if beat.echo is None:
            return
        rtt = max((stamp_at(now) - beat.echo + STAMPS // 2) % STAMPS - STAMPS // 2, 0) / 1000
        if self.rtt is None:
            self.rtt = rtt
        self.deviation += SMOOTHING * (abs(rtt - self.rtt) - self.deviation)
        self.rtt += SMOOTHING * (rtt - self.rtt)
        lead = position - beat.position / 1000 - self.rtt / 2
        self.lead += SMOOTHING * (min(max(lead, -SETTLING), SETTLING) - self.lead)

    def echo(self, now: float) -> int | None:
        return (
            None if self._stamp is None else (self._stamp + stamp_at(now - self._heard_at)) % STAMPS
        )


def stamp_at(seconds: float) -> int:
    return round(seconds * 1000) % STAMPS


class TimeSync:
    def __init__(self, terms: MatchSettings, delay: int | None, window: int, now: float) -> None:
        """With no `delay`, it follows the latency."""
        self.delay = 2 if delay is None else delay
        self._fixed = delay is not None
        self._terms = terms
        self._window = window
        self._due = now
        self._needed_at = now  # when the present delay last was

    def is_due(self, now: float) -> bool:
        self._due = max(self._due, now - MOST_AT_ONCE * self._terms.dt)
        return now >= self._due - EPSILON

    def hold(self, now: float) -> None:
        """Time spent waiting for others is not made up: they have lost it too."""
        self._due = now

    def stepped(self, gauges: Sequence[PeerTiming]) -> None:
        leads = [gauge.lead / (SETTLING + gauge.rtt) for gauge in gauges if gauge.rtt is not None]
        stretch = sum(leads) / len(leads) if leads else 0
        self._due += self._terms.dt * (1 + min(max(stretch, -MOST_STRETCH), MOST_STRETCH))

    def position(self, steps: int, now: float) -> float:
        """Seconds of the game, given how many steps have run."""
        dt = self._terms.dt
        return (steps + 1) * dt - min(max(self._due - now, 0), dt)

    def follow(self, gauges: Sequence[PeerTiming], now: float) -> None:
        """Make the delay enough for a record to reach everyone at its third try.

        A record is sealed one step before its turn ends, which pays for one of the repeats. With
        rollback, half the window is left to cover the latency, and half for what is unusual.
        """
        trips = [gauge.rtt / 2 + 2 * gauge.deviation for gauge in gauges if gauge.rtt is not None]
        if self._fixed or not trips:
            return
        turns = 1 + math.ceil((max(trips) + self._terms.dt) / self._terms.turn_length)
        needed = min(max(turns - self._window // 2, 0), MOST_DELAY)
        if needed >= self.delay or now - self._needed_at > CALM:
            self.delay, self._needed_at = needed, now
