"""Range checks for numbers, and their conversion to the 64-bit words that go on the wire.

The word is an integer's two's complement, an exact float's IEEE 754 bits, or a rounded float's
count of steps. One `Quantizer` checks a game's assignment and a sender's word alike.
"""

from __future__ import annotations

import math
import operator
import sys
from typing import Any, Final

from replicast.kernel.arrays import as_reals, words
from replicast.kernel.bits import BitReader, BitWriter

ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF
LEAST: Final = -(2**63)
MOST_STEPS: Final = 2**50  # any more, and a float could not tell neighbouring steps apart
FLOAT_MAX: Final = sys.float_info.max


def as_signed(word: int) -> int:
    """Return the signed integer whose two's complement is this 64-bit word."""
    if word >> 63:
        magnitude = word ^ ALL_ONES
        return -magnitude - 1
    return word


def not_finite(label: str, number: object) -> str:
    """Return the error message for a player who writes NaN or infinity to a field."""
    advice = "declare it with rc.field(finite=False) to allow that"
    return f"{label} must be finite when a player writes it, not {number}; {advice}"


class Quantizer:
    """Checks one kind of number against its range, and rounds, encodes and decodes it."""

    def __init__(
        self,
        label: str,
        integral: bool,
        low: float | None = None,
        high: float | None = None,
        precision: float | None = None,
        wrap: float | None = None,
        finite: bool = True,
    ) -> None:
        self.label = label
        self.integral = integral
        self.rounded = precision is not None
        self.wrap = wrap or 0.0
        self.low = -math.inf if low is None else low
        self.high = math.inf if high is None else high
        self._word = words(1)
        self._real = as_reals(self._word)
        self._bounded = precision is not None or low is not None or high is not None or bool(wrap)
        self._steps_per_unit = 1.0
        if integral:
            self.least = 0 if wrap else LEAST if low is None else int(low)
            self.most = int(wrap) - 1 if wrap else 2**63 - 1 if high is None else int(high)
        elif precision is not None:
            self._divide(precision)
        closed = bool(wrap) or (low is not None and high is not None)
        span = operator.sub(self.most, self.least) if integral or self.rounded else None
        self._width = span.bit_length() if closed and span is not None else -1
        # Whether its range admits a NaN or an infinity that a player may not write.
        self.finite = finite and not integral and not wrap and self.high - self.low == math.inf

    def _divide(self, precision: float) -> None:
        if self.wrap:  # the period is divided into whole steps, none longer than `precision`
            steps = math.ceil(self.wrap / precision - 1e-9)
            self._steps_per_unit = steps / self.wrap
            self.least, self.most = 0, steps - 1
        else:
            self._steps_per_unit = 1 / precision
            self.low = max(self.low, -MOST_STEPS * precision, -FLOAT_MAX)
            self.high = min(self.high, MOST_STEPS * precision, FLOAT_MAX)
            self.least, self.most = self._steps(self.low), self._steps(self.high)

    def check_int(self, value: Any) -> int:
        """Return the value as an int, wrapped if need be, or raise TypeError or ValueError."""
        if type(value) is not int:
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise TypeError(f"{self.label} takes an int, not {type(value).__name__}")
            value = operator.index(value)
        if self.wrap:
            value = value % (self.most + 1)
        try:
            number: int = value
        except OverflowError:
            raise self._outside(value) from None
        if number < self.least or number > self.most:
            raise self._outside(value)
        return number

    def check_real(self, value: Any) -> float:
        """Return the value as a float, wrapped if need be, or raise TypeError or ValueError."""
        number: float = value if type(value) is float else self._to_real(value)
        if self._bounded:
            if self.wrap and number - number == 0:  # that is, finite
                number %= self.wrap
                return 0.0 if number == self.wrap else number
            if self.wrap or not self.low <= number <= self.high:
                raise self._outside(value)
        return number

    def check_write(self, value: Any, held: float, by_player: bool) -> float:
        """Check a float that will replace `held`, including the limit on what players may write."""
        number = self.check_real(value)
        if by_player and not self.allows_player(number, held):
            raise ValueError(not_finite(self.label, number))
        return number

    def allows_player(self, number: float, held: float) -> bool:
        """Return whether a player may replace `held` with `number`.

        A player may leave a NaN or an infinity unchanged, but may not introduce one.
        """
        if not self.finite or number - number == 0:
            return True
        return number == held or (number != number and held != held)

    def _to_real(self, value: Any) -> float:
        if isinstance(value, bool) or not hasattr(value, "__float__"):
            raise TypeError(f"{self.label} takes a float, not {type(value).__name__}")
        try:
            return float(value)
        except OverflowError:
            raise self._outside(value) from None

    def _outside(self, value: Any) -> ValueError:
        shown = "so large a number" if isinstance(value, int) and abs(value) >> 256 else value
        if self.integral:
            allowed = f"from {self.least} to {self.most}"
        elif self.wrap:
            allowed = "finite"
        else:
            allowed = f"from {self.low:g} to {self.high:g}"
        return ValueError(f"{self.label} must be {allowed}, not {shown}")

    def _steps(self, number: float) -> int:
        scaled = number * self._steps_per_unit
        steps = int(abs(scaled) + 0.5)
        return steps if scaled >= 0 else -steps

    def word_of(self, number: float) -> int:
        """Return the wire word for a float that has passed `check_real`."""
        if not self.rounded:
            self._real[0] = number
            return self._word[0]
        steps = self._steps(number)
        return 0 if self.wrap and steps > self.most else steps & ALL_ONES

    def real_of(self, word: int) -> float:
        """Return the float that a wire word stands for."""
        if not self.rounded:
            self._word[0] = word
            return self._real[0]
        return min(max(as_signed(word) / self._steps_per_unit, self.low), self.high)

    def int_of(self, word: int) -> int:
        """Return the integer that a wire word stands for."""
        return as_signed(word)

    def admits(self, word: int) -> bool:
        """Return whether a wire word is in range, so that a correct sender could have sent it."""
        if self.rounded:
            return self.least <= as_signed(word) <= self.most
        return self.admits_exactly(word)

    def admits_exactly(self, word: int) -> bool:
        """Return whether an unrounded word, as a table stores it, is in range."""
        if self.integral:
            return self.least <= as_signed(word) <= self.most
        self._word[0] = word
        number = self._real[0]
        if self.wrap:
            return 0 <= number < self.wrap
        return not self._bounded or self.low <= number <= self.high

    def write(self, out: BitWriter, word: int) -> None:
        """Append a word to the stream, using fewer bits where the range or the value allows."""
        if self._width >= 0:
            out.bits((word - self.least) & ALL_ONES, self._width)
        elif self.integral or self.rounded:
            out.sized(((word << 1) & ALL_ONES) ^ (ALL_ONES if word >> 63 else 0))
        elif (word << 32) & ALL_ONES:
            out.flag(False)
            out.bits(word, 64)
        else:  # zero, and most floats that a person would type
            out.flag(True)
            out.bits(word >> 32, 32)

    def read(self, source: BitReader) -> int:
        """Read a word that `write` wrote. The caller checks its range with `admits`."""
        if self._width >= 0:
            return (source.bits(self._width) + self.least) & ALL_ONES
        if self.integral or self.rounded:
            folded = source.sized()
            return (folded >> 1) ^ (ALL_ONES if folded & 1 else 0)
        return source.bits(32) << 32 if source.flag() else source.bits(64)
