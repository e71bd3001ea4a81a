"""Models network faults, both for the simulator and for conditions on real sockets."""

import math
from dataclasses import dataclass
from random import Random

HEADER_BYTES = 28  # IPv4 and UDP, which a bottleneck has to carry too
QUEUE_SECONDS = 0.25
MIN_QUEUE_BYTES = 4000
REORDER_DELAY = (0.01, 0.05)  # how long a reordered datagram is held back, in seconds

_SECONDS = (0.0, math.inf, "a number of seconds, 0 or more")
_PROBABILITY = (0.0, 1.0, "a probability from 0 to 1 (0.1 is 10%)")
_RANGES = {
    "latency": _SECONDS,
    "jitter": _SECONDS,
    "loss": _PROBABILITY,
    "burst": (1.0, math.inf, "a number of packets, 1 or more"),
    "duplicate": _PROBABILITY,
    "reorder": _PROBABILITY,
    "bandwidth": (1.0, math.inf, "a number of bytes per second, 1 or more, or None for no limit"),
    "queue": _SECONDS,
    "mtu": (68, math.inf, "a number of bytes, 68 or more, or None for no limit"),
}
_OPTIONAL = ("bandwidth", "mtu")


@dataclass(kw_only=True, slots=True)
class Conditions:
    """Describes the faults of a network, in each direction. Any field can change at any time."""

    latency: float = 0.0
    """The one-way delay of each datagram, in seconds."""
    jitter: float = 0.0
    """Each datagram's latency varies by up to this much either way, uniformly."""
    loss: float = 0.0
    """The share of datagrams that are lost."""
    burst: float = 1.0
    """The mean length of a run of losses. At 1, losses are independent."""
    duplicate: float = 0.0
    """The share of datagrams that arrive twice."""
    reorder: float = 0.0
    """The share of datagrams that are held back 10 to 50 ms, so that others overtake them."""
    bandwidth: float | None = None
    """The most bytes per second from one address to another, or None for no limit."""
    queue: float = QUEUE_SECONDS
    """How many seconds of traffic may queue for `bandwidth`. Any more is lost."""
    mtu: int | None = None
    """The largest IP packet, in bytes, including 28 of headers. Larger ones are lost."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _RANGES:
            raise AttributeError(f"there is no condition {name!r}, only {', '.join(_RANGES)}")
        if value is not None or name not in _OPTIONAL:
            low, high, meaning = _RANGES[name]
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise TypeError(f"{name} must be {meaning}, not {value!r}")
            if not (low <= value <= high and math.isfinite(value)):
                raise ValueError(f"{name} must be {meaning}, not {value!r}")
        object.__setattr__(self, name, value)


class FaultyRoute:
    """Decides if and when each datagram arrives, in one direction between two addresses."""

    __slots__ = ("_conditions", "_drained_at", "_losing", "_random")

    def __init__(self, conditions: Conditions, random: Random) -> None:
        self._conditions = conditions
        self._random = random
        self._losing = False
        self._drained_at = -math.inf  # when the bottleneck will have sent all that it holds

    def arrivals(self, now: float, size: int) -> list[float]:
        """Return the arrival times of a datagram sent now: none if lost, two if duplicated."""
        conditions = self._conditions
        if conditions.mtu is not None and size + HEADER_BYTES > conditions.mtu:
            return []
        departure = now
        if conditions.bandwidth is not None:
            start = max(now, self._drained_at)
            if start - now > max(conditions.queue, MIN_QUEUE_BYTES / conditions.bandwidth):
                return []
            departure = self._drained_at = start + (size + HEADER_BYTES) / conditions.bandwidth
        if conditions.loss and self._loses():
            return []
        if conditions.duplicate and self._random.random() < conditions.duplicate:
            return [departure + self._delay(), departure + self._delay()]
        return [departure + self._delay()]

    def _loses(self) -> bool:
        """Decide if a datagram is lost, by a Gilbert model with the set loss and burst length."""
        loss, burst = self._conditions.loss, self._conditions.burst
        if burst * (1 - loss) <= 1:  # chance alone makes runs at least that long
            odds = loss
        elif self._losing:
            odds = 1 - 1 / burst
        else:
            odds = loss / (burst * (1 - loss))
        self._losing = self._random.random() < odds
        return self._losing

    def _delay(self) -> float:
        conditions = self._conditions
        delay = conditions.latency
        if conditions.jitter:
            delay = max(0.0, delay + self._random.uniform(-conditions.jitter, conditions.jitter))
        if conditions.reorder and self._random.random() < conditions.reorder:
            delay += self._random.uniform(*REORDER_DELAY)
        return delay
