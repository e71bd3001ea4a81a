"""Decides when steps run, and how long the input delay is.

A peer that runs ahead of the others stalls or rolls back all the time. Each peer therefore
lengthens or shortens its steps to approach the mean position of the others. Following the slowest
peer instead would turn measurement noise into a game that runs slow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from replicast.lockstep.simulation.turns import MOST_DELAY, MatchSettings
from replicast.lockstep.sync.protocol import STAMPS, InputPacket

MOST_AT_ONCE: Final = 8  # steps in one update, not counting those that are run again
MOST_STRETCH: Final = 0.2  # the largest fraction by which a step's length is adjusted
SETTLING: Final = 1.0  # a lead is corrected over this many seconds plus a round trip
SMOOTHING: Final = 0.125
DELAY_HOLD: Final = 3.0  # seconds for which a shorter delay must suffice before it is used
EPSILON: Final = 1e-9


class PeerTiming:
    """Estimates the round-trip time to another player, and this peer's lead over it, in seconds."""

    def __init__(self) -> None:
        self.rtt: float | None = None
        self.deviation = 0.0
        self.lead = 0.0
        self._stamp: int | None = None
        self._heard_at = 0.0

    def receive(self, packet: InputPacket, now: float, position: float) -> None:
        """Update the estimates from a packet. `position` is this peer's game time, in seconds."""
        self._stamp, self._heard_at = packet.stamp, now
        if packet.echo is None:
            return
        rtt = max((stamp_at(now) - packet.echo + STAMPS // 2) % STAMPS - STAMPS // 2, 0) / 1000
        if self.rtt is None:
            self.rtt = rtt
        self.deviation += SMOOTHING * (abs(rtt - self.rtt) - self.deviation)
        self.rtt += SMOOTHING * (rtt - self.rtt)
        lead = position - packet.position / 1000 - self.rtt / 2
        self.lead += SMOOTHING * (min(max(lead, -SETTLING), SETTLING) - self.lead)

    def echo(self, now: float) -> int | None:
        """Return the other player's last stamp plus the time since it arrived, if there is one."""
        held = stamp_at(now - self._heard_at)
        return None if self._stamp is None else (self._stamp + held) % STAMPS


def stamp_at(seconds: float) -> int:
    """Convert seconds to a wrapping timestamp in milliseconds."""
    return round(seconds * 1000) % STAMPS


class TimeSync:
    """Schedules steps so that this peer keeps pace with the others, and adapts the input delay."""

    def __init__(self, settings: MatchSettings, delay: int | None, window: int, now: float) -> None:
        """Schedule the first step for `now`. If `delay` is None, the delay follows the latency."""
        self.delay = 2 if delay is None else delay
        self._fixed = delay is not None
        self._settings = settings
        self._window = window
        self._due = now
        self._needed_at = now  # when the current delay was last needed

    def is_due(self, now: float) -> bool:
        """Return whether a step is due. A backlog beyond `MOST_AT_ONCE` steps is dropped."""
        self._due = max(self._due, now - MOST_AT_ONCE * self._settings.dt)
        return now >= self._due - EPSILON

    def hold(self, now: float) -> None:
        """Restart the schedule from now.

        Time spent waiting is not made up, since the other peers lost it too.
        """
        self._due = now

    def stepped(self, timings: Sequence[PeerTiming]) -> None:
        """Schedule the next step: later if this peer is ahead, and sooner if it is behind."""
        leads = [
            timing.lead / (SETTLING + timing.rtt) for timing in timings if timing.rtt is not None
        ]
        stretch = sum(leads) / len(leads) if leads else 0
        self._due += self._settings.dt * (1 + min(max(stretch, -MOST_STRETCH), MOST_STRETCH))

    def position(self, steps: int, now: float) -> float:
        """Return the game time in seconds, given how many steps have run."""
        dt = self._settings.dt
        return (steps + 1) * dt - min(max(self._due - now, 0), dt)

    def adjust_delay(self, timings: Sequence[PeerTiming], now: float) -> None:
        """Set an automatic delay long enough for a record to reach every player on its third send.

        A record is sealed one step before its turn ends, which leaves time for one of the resends.
        With rollback, half of the window covers normal latency, and the other half is kept for
        spikes.
        """
        trips = [
            timing.rtt / 2 + 2 * timing.deviation for timing in timings if timing.rtt is not None
        ]
        if self._fixed or not trips:
            return
        turns = 1 + math.ceil((max(trips) + self._settings.dt) / self._settings.turn_length)
        needed = min(max(turns - self._window // 2, 0), MOST_DELAY)
        if needed >= self.delay or now - self._needed_at > DELAY_HOLD:
            self.delay, self._needed_at = needed, now
