"""Float functions that give the same bits on every platform and in every version of Python.

They use only ints and the operations whose results IEEE 754 defines exactly. Sines are rounded to
the nearest float, so they nearly always equal what the `math` module gives. Lengths need nothing
here, because CPython computes `math.hypot` itself in extended precision, without the C library.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

NAN_WORD: Final = 0x7FF8_0000_0000_0000
_NAN: Final[float] = struct.unpack("<d", NAN_WORD.to_bytes(8, "little"))[0]

PLATFORM_MATH: Final = ContextVar("platform_math", default=False)
"""True while replaying a match file that was recorded with the platform's own functions."""
CANONICAL_NANS: Final = ContextVar("canonical_nans", default=False)
"""True while a simulation's values are encoded for a checksum."""


@contextmanager
def using(switch: ContextVar[bool], value: bool) -> Iterator[None]:
    """Set one of this module's switches for the length of a block."""
    token = switch.set(value)
    try:
        yield
    finally:
        switch.reset(token)


def encoded_nan(nan: float) -> float:
    """Return the NaN to encode in place of this one, whose sign depends on the processor."""
    return _NAN if CANONICAL_NANS.get() else nan


def total(numbers: Iterable[float]) -> float:
    """Add numbers from left to right, which `sum` does only before Python 3.12."""
    if PLATFORM_MATH.get():
        return sum(numbers)
    result = 0.0
    for number in numbers:
        result += number
    return result


def sin_cos(radians: float) -> tuple[float, float]:
    """Return the sine and the cosine of an angle."""
    if PLATFORM_MATH.get() or not radians or not math.isfinite(radians):
        return math.sin(radians), math.cos(radians)
    exponent = math.frexp(radians)[1]
    bits, halvings = 160 + abs(exponent), max(exponent + 8, 0)
    above, below = abs(float(radians)).as_integer_ratio()
    angle, one = (above << bits - halvings) // below, 1 << bits
    sine, term, power, square = 0, angle, 1, angle * angle >> bits
    while term:  # the Taylor series, in fixed point
        sine += term
        power += 2
        term = -(term * square >> bits) // (power * (power - 1))
    cosine = math.isqrt(one * one - sine * sine)
    for _ in range(halvings):
        sine, cosine = sine * cosine >> bits - 1, (cosine + sine) * (cosine - sine) >> bits
    return (sine if radians > 0 else -sine) / one, cosine / one
