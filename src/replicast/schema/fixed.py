"""Fixed-point numbers, whose every operation is integer arithmetic and so the same everywhere."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import ClassVar, Final, overload

BITS: Final = 32
ONE: Final = 1 << BITS

# Trigonometry works with 64 bits after the point, so that only the last rounding shows.
_FINE: Final = 64
_HALF_PI: Final = 0x1921FB54442D1846A
_SINE_SERIES: Final = [(-1) ** n * (1 << _FINE) // math.factorial(2 * n + 1) for n in range(10)]
_ATAN_SERIES: Final = [(-1) ** n * (1 << _FINE) // (2 * n + 1) for n in range(9)]


class Fixed:
    """A number in steps of 2**-32. It mixes with ints, and never with floats.

    `*` and `/` round toward zero, so that a mirrored game plays the mirrored way. Arithmetic does
    not overflow; a field holds values up to 2**31 either side of zero.
    """

    __slots__ = ("_raw",)
    _raw: int
    PI: ClassVar[Fixed]

    def __init__(self, value: int | float | str | Fraction | Fixed = 0, /) -> None:
        """Make the Fixed nearest to `value`, which may be a string such as "0.1" or "1/3"."""
        if isinstance(value, int | Fixed):
            self._raw = _raw_of(value)
            return
        try:
            self._raw = round(Fraction(value) * ONE)
        except (ValueError, ArithmeticError):
            raise ValueError(f"a Fixed is a finite number, not {value!r}") from None

    @staticmethod
    def from_raw(raw: int, /) -> Fixed:
        """Return the Fixed that equals `raw` steps of 2**-32."""
        if type(raw) is not int:
            raise TypeError(f"from_raw takes an int, not {type(raw).__name__}")
        return of_raw(raw)

    @property
    def raw(self) -> int:
        """The number as an integer count of steps of 2**-32."""
        return self._raw

    # Arithmetic

    def __add__(self, other: Fixed | int) -> Fixed:
        return of_raw(self._raw + _raw_of(other))

    __radd__ = __add__

    def __sub__(self, other: Fixed | int) -> Fixed:
        return of_raw(self._raw - _raw_of(other))

    def __rsub__(self, other: int) -> Fixed:
        return of_raw(_raw_of(other) - self._raw)

    def __mul__(self, other: Fixed | int) -> Fixed:
        product = self._raw * _raw_of(other)
        return of_raw(product >> BITS if product >= 0 else -(-product >> BITS))

    __rmul__ = __mul__

    def __truediv__(self, other: Fixed | int) -> Fixed:
        return _quotient(self._raw, _raw_of(other))

    def __rtruediv__(self, other: int) -> Fixed:
        return _quotient(_raw_of(other), self._raw)

    def __floordiv__(self, other: Fixed | int) -> int:
        return self._raw // _raw_of(other)

    def __rfloordiv__(self, other: int) -> int:
        return _raw_of(other) // self._raw

    def __mod__(self, other: Fixed | int) -> Fixed:
        return of_raw(self._raw % _raw_of(other))

    def __rmod__(self, other: int) -> Fixed:
        return of_raw(_raw_of(other) % self._raw)

    def __pow__(self, power: int) -> Fixed:
        if not isinstance(power, int):
            raise TypeError(f"a Fixed's power is an int, not {power!r}; for a root, use sqrt()")
        exact, scale = self._raw ** abs(power), ONE ** abs(power)
        return _quotient(exact, scale) if power >= 0 else _quotient(scale, exact)

    def __neg__(self) -> Fixed:
        return of_raw(-self._raw)

    def __pos__(self) -> Fixed:
        return self

    def __abs__(self) -> Fixed:
        return self if self._raw >= 0 else -self

    # Comparisons are exact, so they may be with floats too

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed | int | float):
            return NotImplemented
        return self._raw == _scaled(other)

    def __lt__(self, other: Fixed | float) -> bool:
        return self._raw < _scaled(other)

    def __le__(self, other: Fixed | float) -> bool:
        return self._raw <= _scaled(other)

    def __gt__(self, other: Fixed | float) -> bool:
        return self._raw > _scaled(other)

    def __ge__(self, other: Fixed | float) -> bool:
        return self._raw >= _scaled(other)

    def __hash__(self) -> int:
        return hash(Fraction(self._raw, ONE))

    # Conversions

    def __bool__(self) -> bool:
        return self._raw != 0

    def __float__(self) -> float:
        return self._raw / ONE

    def __trunc__(self) -> int:
        return self._raw >> BITS if self._raw >= 0 else -(-self._raw >> BITS)

    __int__ = __trunc__

    def __floor__(self) -> int:
        return self._raw >> BITS

    def __ceil__(self) -> int:
        return -(-self._raw >> BITS)

    @overload
    def __round__(self) -> int: ...
    @overload
    def __round__(self, digits: int) -> Fixed: ...
    def __round__(self, digits: int | None = None) -> int | Fixed:
        exact = Fraction(self._raw, ONE)
        return round(exact) if digits is None else Fixed(round(exact, digits))

    def __str__(self) -> str:
        """Return the shortest decimal text that converts back to this number."""
        exact = Fraction(abs(self._raw), ONE)
        digits = next(n for n in range(11) if Fixed(round(exact, n))._raw == abs(self._raw))
        whole, part = divmod(round(exact * 10**digits), 10**digits)
        return f"{'-' * (self._raw < 0)}{whole}" + (f".{part:0{digits}}" if digits else "")

    def __repr__(self) -> str:
        return f"Fixed('{self}')"

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else str(self)

    # Roots and trigonometry

    def sqrt(self) -> Fixed:
        """Return the square root, rounded down."""
        if self._raw < 0:
            raise ValueError(f"{self} has no square root")
        return of_raw(math.isqrt(self._raw << BITS))

    def hypot(self, other: Fixed | int) -> Fixed:
        """Return the length of the vector (self, other), rounded down."""
        return of_raw(math.isqrt(self._raw**2 + _raw_of(other) ** 2))

    def sin(self) -> Fixed:
        """Return the sine of this angle, which is in radians."""
        return _coarse(_sine(self._raw << _FINE - BITS))

    def cos(self) -> Fixed:
        """Return the cosine of this angle, which is in radians."""
        return _coarse(_sine((abs(self._raw) << _FINE - BITS) + _HALF_PI))

    def tan(self) -> Fixed:
        """Return the tangent of this angle, which is in radians."""
        angle = self._raw << _FINE - BITS
        return _quotient(_sine(angle), _sine(abs(angle) + _HALF_PI))

    def atan2(self, x: Fixed | int = 1) -> Fixed:
        """Return the angle of the point (x, self) in radians, from -pi to pi: `y.atan2(x)`."""
        return _angle(self._raw, _raw_of(x))

    def asin(self) -> Fixed:
        """Return the angle that has this sine, in radians from -pi/2 to pi/2."""
        return _angle(self._raw << BITS, self._complement())

    def acos(self) -> Fixed:
        """Return the angle that has this cosine, in radians from 0 to pi."""
        return _angle(self._complement(), self._raw << BITS)

    def _complement(self) -> int:
        if abs(self._raw) > ONE:
            raise ValueError(f"a sine or cosine is from -1 to 1, not {self}")
        return math.isqrt(ONE**2 - self._raw**2 << 2 * BITS)


def of_raw(raw: int) -> Fixed:
    """Return the Fixed that equals `raw` steps of 2**-32, without checking the argument."""
    number = object.__new__(Fixed)
    number._raw = raw
    return number


def _raw_of(number: Fixed | int) -> int:
    if isinstance(number, Fixed):
        return number._raw
    if isinstance(number, int):
        return number << BITS
    advice = "write Fixed(x) to bring one in, or float(x) to draw with one"
    raise TypeError(f"a Fixed mixes with ints, not with {type(number).__name__}; {advice}")


def _scaled(number: Fixed | float) -> float:
    return number * ONE if isinstance(number, float) else _raw_of(number)


def _quotient(above: int, below: int) -> Fixed:
    size = (abs(above) << BITS) // abs(below)
    return of_raw(size if (above < 0) == (below < 0) else -size)


def _coarse(fine: int) -> Fixed:
    size = (abs(fine) + (1 << _FINE - BITS - 1)) >> _FINE - BITS
    return of_raw(size if fine >= 0 else -size)


def _odd_series(x: int, coefficients: list[int]) -> int:
    square, total = x * x >> _FINE, 0
    for coefficient in reversed(coefficients):
        total = coefficient + (total * square >> _FINE)
    return total * x >> _FINE


def _sine(angle: int) -> int:
    quarter, rest = divmod(abs(angle), _HALF_PI)
    size = _odd_series(_HALF_PI - rest if quarter & 1 else rest, _SINE_SERIES)
    return -size if bool(quarter & 2) != (angle < 0) else size


def _angle(y: int, x: int) -> Fixed:
    if not x and not y:
        return of_raw(0)
    rise, run = abs(y) << _FINE, abs(x) << _FINE
    for _ in range(3):  # each halves the angle, until the series is short
        run += math.isqrt(run * run + rise * rise)
    angle = 8 * _odd_series((rise << _FINE) // run, _ATAN_SERIES)
    angle = 2 * _HALF_PI - angle if x < 0 else angle
    return _coarse(-angle if y < 0 else angle)


Fixed.PI = _coarse(2 * _HALF_PI)
