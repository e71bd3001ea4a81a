"""Interpolates one smooth field along the shortest path between two values."""

from __future__ import annotations

from typing import Any

from replicast.kernel.arrays import reals
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.history import History
from replicast.kernel.tables.quantizer import Quantizer


class Blend:
    """Interpolates a number, vector or rotation, without allocating.

    Put the start in `value` and the target in `step`, call `aim` and then `move`, and read the
    result from `value`.
    """

    def __init__(self, column: Column) -> None:
        self.offset = column.offset
        self.count = column.width
        self.scale: Quantizer = column.kind.quantizers[0]
        self.value = reals(self.count)
        self.step = reals(self.count)
        self._snap = column.snap
        self._rotation = column.width == 4  # only a quaternion has four
        self._vector = getattr(column.kind, "vector", None)

    def span(self, history: History, row: int, before: int, later: int) -> None:
        """Take `value` from the words at `before` in the log, and `step` from those at `later`.

        A `later` of -1 stands for the row's newest words, and a `before` of -1 for `later`.
        """
        head = history.head(row)
        for part in range(self.count):
            offset = self.offset + part
            word = history.heads[head + offset] if later < 0 else history.log[later + offset]
            self.step[part] = self.scale.real_of(word)
            if before >= 0:
                word = history.log[before + offset]
            self.value[part] = self.scale.real_of(word)

    def aim(self) -> bool:
        """Turn `step` from a target into the shortest difference from `value`.

        Return False if the difference is not finite, or is so large that the field should snap.
        """
        wrap = self.scale.wrap
        sign = 1.0
        if self._rotation:  # q and -q are one rotation; take the nearer
            alignment = 0.0
            for part in range(self.count):
                alignment += self.value[part] * self.step[part]
            sign = -1.0 if alignment < 0 else 1.0
        length = 0.0
        for part in range(self.count):
            step = sign * self.step[part] - self.value[part]
            if wrap:
                step = (step + wrap / 2) % wrap - wrap / 2
            self.step[part] = step
            length += step * step
        return length - length == 0 and length <= self._snap * self._snap  # finite, and near

    def move(self, share: float) -> None:
        """Add the fraction `share` of `step` to `value`, and wrap, clamp or normalize the sum."""
        quantizer = self.scale
        length = 0.0
        for part in range(self.count):
            value = self.value[part] + self.step[part] * share
            if quantizer.wrap:
                value %= quantizer.wrap
                value = 0.0 if value == quantizer.wrap else value
            self.value[part] = min(max(value, quantizer.low), quantizer.high)
            length += value * value
        if self._rotation and length > 0:
            length = length**0.5
            for part in range(self.count):
                self.value[part] /= length

    # The same, on a field's values

    def way(self, start: Any, end: Any) -> list[float] | None:
        """Return the shortest difference from `start` to `end`, or None if it should snap."""
        for part in range(self.count):
            self.value[part] = start if self._vector is None else start[part]
            self.step[part] = end if self._vector is None else end[part]
        return [self.step[part] for part in range(self.count)] if self.aim() else None

    def along(self, start: Any, way: list[float], share: float) -> Any:
        """Return the field value that lies the fraction `share` along `way` from `start`."""
        for part in range(self.count):
            self.value[part] = start if self._vector is None else start[part]
            self.step[part] = way[part]
        self.move(share)
        if self._vector is None:
            return self.value[0]
        return self._vector(*[self.value[part] for part in range(self.count)])
