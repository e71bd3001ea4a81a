"""What the rendezvous uses to keep strangers' demands within bounds."""

from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class Bucket:
    """Allows `rate` a second, and saves up to `burst`."""

    __slots__ = ("_burst", "_filled_at", "_level", "_rate")

    def __init__(self, rate: float, burst: float, now: float) -> None:
        self._rate = rate
        self._level = self._burst = burst
        self._filled_at = now

    def take(self, amount: float, now: float) -> bool:
        self._level = min(self._level + (now - self._filled_at) * self._rate, self._burst)
        self._filled_at = now
        if self._level < amount:
            return False
        self._level -= amount
        return True


def remember(table: dict[_K, _V], key: _K, value: _V, most: int) -> _V:
    """Put an entry in a table that, at `most` entries, forgets the one put longest ago."""
    table.pop(key, None)
    if len(table) >= most:
        del table[next(iter(table))]
    table[key] = value
    return value
