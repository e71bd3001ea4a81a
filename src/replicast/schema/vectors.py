"""Immutable vectors and rotations. They are tuples, so any engine takes them as they are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from replicast.schema.portable_math import sin_cos, total


class _Vector(tuple[float, ...]):
    """The base of vectors and rotations: an immutable tuple of floats with named components."""

    __slots__ = ()

    @property
    def x(self) -> float:
        """The first component, along the x axis."""
        return self[0]

    @property
    def y(self) -> float:
        """The second component, along the y axis."""
        return self[1]

    if TYPE_CHECKING:  # a field annotated `Vec2` reads as one, and takes any sequence of numbers

        def __get__(self, instance: object, owner: type | None = None) -> Self:
            """Tell type checkers that reading a vector field gives the vector."""

        def __set__(self, instance: object, value: Iterable[float]) -> None:
            """Tell type checkers that a vector field converts what it is given."""

    else:  # type checkers would take a `__setattr__` to allow any name

        def __setattr__(self, name: str, value: object) -> None:
            advice = "assign a new one to the field, as in ship.pos += (1, 0)"
            raise AttributeError(f"a {type(self).__name__} is immutable; {advice}")

    def length(self) -> float:
        """Return the Euclidean length."""
        return math.hypot(*self)

    def dot(self, other: Iterable[float]) -> float:
        """Return the dot product with another vector of the same size."""
        return total(a * b for a, b in zip(self, other, strict=True))

    def normalized(self) -> Self:
        """Return a vector with the same direction and length 1. A zero vector stays zero."""
        length = self.length()
        return self._of(part / length for part in self) if length else self

    def _of(self, parts: Iterable[float]) -> Self:
        return tuple.__new__(type(self), parts)

    def __getnewargs__(self) -> tuple[float, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(self)}"


class _Point(_Vector):
    """A vector whose `+` adds components and whose `*` scales them, unlike a tuple's."""

    __slots__ = ()

    def distance(self, other: Iterable[float]) -> float:
        """Return the straight-line distance to another point."""
        return math.dist(self, other)

    def lerp(self, other: Iterable[float], share: float) -> Self:
        """Return the point that lies the fraction `share` of the way from this one to `other`."""
        return self._of(a + (b - a) * share for a, b in zip(self, other, strict=True))

    def __add__(self, other: Iterable[float]) -> Self:  # type: ignore[override]
        return self._of(a + b for a, b in zip(self, other, strict=True))

    def __radd__(self, other: Iterable[float]) -> Self:
        return self + other

    def __sub__(self, other: Iterable[float]) -> Self:
        return self._of(a - b for a, b in zip(self, other, strict=True))

    def __rsub__(self, other: Iterable[float]) -> Self:
        return -self + other

    def __mul__(self, factor: float) -> Self:  # type: ignore[override]
        scale = _number(factor)
        return self._of(part * scale for part in self)

    def __rmul__(self, factor: float) -> Self:  # type: ignore[override]
        return self * factor

    def __truediv__(self, divisor: float) -> Self:
        return self._of(part / divisor for part in self)

    def __neg__(self) -> Self:
        return self._of(-part for part in self)


class Vec2(_Point):
    """An immutable point or direction in the plane. `+` adds any pair, and `*` scales."""

    __slots__ = ()

    def __new__(cls, x: float = 0.0, y: float = 0.0) -> Self:
        return tuple.__new__(cls, (_number(x), _number(y)))


class Vec3(_Point):
    """An immutable point or direction in space. `+` adds any triple, and `*` scales."""

    __slots__ = ()

    def __new__(cls, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Self:
        return tuple.__new__(cls, (_number(x), _number(y), _number(z)))

    @property
    def z(self) -> float:
        """The third component, along the z axis."""
        return self[2]

    def cross(self, other: Iterable[float]) -> Vec3:
        """Return the cross product, which is perpendicular to this vector and to `other`."""
        (a, b, c), (x, y, z) = self, other
        return Vec3(b * z - c * y, c * x - a * z, a * y - b * x)


class Quat(_Vector):
    """A rotation, in the order x, y, z, w. `Quat()` is no rotation; `a * b` is b, then a."""

    __slots__ = ()

    def __new__(cls, x: float = 0.0, y: float = 0.0, z: float = 0.0, w: float = 1.0) -> Self:
        return tuple.__new__(cls, (_number(x), _number(y), _number(z), _number(w)))

    @classmethod
    def from_axis_angle(cls, axis: Sequence[float], radians: float) -> Self:
        """Return the rotation by `radians` around `axis`, following the right-hand rule."""
        sine, cosine = sin_cos(radians / 2)
        x, y, z = Vec3(*axis).normalized() * sine
        return cls(x, y, z, cosine)

    @property
    def z(self) -> float:
        """The third component of the quaternion's vector part."""
        return self[2]

    @property
    def w(self) -> float:
        """The quaternion's scalar part, which is the cosine of half the angle of rotation."""
        return self[3]

    def rotate(self, vector: Sequence[float]) -> Vec3:
        """Return a three-dimensional vector turned by this rotation."""
        axis = Vec3(*self[:3])
        twice = axis.cross(vector) * 2
        return twice * self.w + axis.cross(twice) + vector

    def __mul__(self, other: Quat) -> Quat:  # type: ignore[override]
        mine, theirs = Vec3(*self[:3]), Vec3(*other[:3])
        x, y, z = theirs * self.w + mine * other.w + mine.cross(theirs)
        return Quat(x, y, z, self.w * other.w - mine.dot(theirs))


def _number(value: Any) -> float:
    if not isinstance(value, str | bytes):  # which float() would parse
        try:
            return float(value)
        except TypeError:
            pass
    raise TypeError(f"a vector is made of numbers and scaled by one, not {type(value).__name__}")
