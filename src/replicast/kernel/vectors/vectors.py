"""Immutable vectors and rotations. They are tuples, so any engine takes them as they are.

A compiled class cannot derive from `tuple`. So the operators are in compiled classes that hold no
data, which the vectors inherit beside `tuple`. Components are combined by Python's own operators,
so the bits are the same whether or not this is compiled. Their `__module__` is the public one,
because pickles name it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from replicast.kernel import builtin
from replicast.kernel.vectors.portable_math import sin_cos, total

_V = TypeVar("_V")


def _number(value: Any) -> Any:
    if type(value) is float:
        return value
    if not isinstance(value, (str, bytes)):  # which float() would parse
        try:
            return float(value)
        except TypeError:
            pass
    raise TypeError(f"a vector is made of numbers and scaled by one, not {type(value).__name__}")


def _parts(other: Any, count: int) -> Any:
    """Return the other operand as a tuple, or raise ValueError if it is of another size."""
    parts = other if isinstance(other, tuple) else tuple(other)
    if builtin.size(parts) != count:
        raise ValueError(f"this vector has {count} components, and the other has {len(parts)}")
    return parts


def _add(a: Any, b: Any) -> Any:
    return a + b


def _subtract(a: Any, b: Any) -> Any:
    return a - b


def _rise(a: Any, b: Any) -> Any:
    return b - a


def _multiply(a: Any, b: Any) -> Any:
    return a * b


def _divide(a: Any, b: Any) -> Any:
    return a / b


def _negate(a: Any, b: Any) -> Any:
    return -a


def _pairwise(point: _V, operation: Callable[[Any, Any], Any], other: Any) -> _V:
    """Combine each component of a point with the same one of `other`."""
    count = builtin.size(point)
    parts = _parts(other, count)
    x = operation(builtin.item(point, 0), builtin.item(parts, 0))
    y = operation(builtin.item(point, 1), builtin.item(parts, 1))
    z = operation(builtin.item(point, 2), builtin.item(parts, 2)) if count > 2 else None
    return builtin.make(type(point), count, x, y, z, None)


def _each(vector: _V, operation: Callable[[Any, Any], Any], number: Any) -> _V:
    """Combine each component of a vector with one number."""
    count = builtin.size(vector)
    x = operation(builtin.item(vector, 0), number)
    y = operation(builtin.item(vector, 1), number)
    z = operation(builtin.item(vector, 2), number) if count > 2 else None
    w = operation(builtin.item(vector, 3), number) if count > 3 else None
    return builtin.make(type(vector), count, x, y, z, w)


class _Components:
    """Names the components that all vectors and rotations have."""

    __slots__ = ()

    @property
    def x(self) -> float:
        """The first component, along the x axis."""
        return builtin.item(self, 0)

    @property
    def y(self) -> float:
        """The second component, along the y axis."""
        return builtin.item(self, 1)


class _Arithmetic(_Components):
    """Makes `+` add components and `*` scale them, unlike a tuple's."""

    __slots__ = ()

    def __add__(self, other: Iterable[float]) -> Self:
        return _pairwise(self, _add, other)

    def __iadd__(self, other: Iterable[float]) -> Self:  # which Python calls faster than `__add__`
        return _pairwise(self, _add, other)

    def __radd__(self, other: Iterable[float]) -> Self:
        return self + other

    def __sub__(self, other: Iterable[float]) -> Self:
        return _pairwise(self, _subtract, other)

    def __isub__(self, other: Iterable[float]) -> Self:
        return _pairwise(self, _subtract, other)

    def __rsub__(self, other: Iterable[float]) -> Self:
        return -self + other

    def __mul__(self, factor: float) -> Self:
        return _each(self, _multiply, _number(factor))

    def __rmul__(self, factor: float) -> Self:
        return self * factor

    def __truediv__(self, divisor: float) -> Self:
        return _each(self, _divide, divisor)

    def __neg__(self) -> Self:
        return _each(self, _negate, None)


class _Vector(_Components, tuple[float, ...]):
    """The base of vectors and rotations: an immutable tuple of floats with named components."""

    __slots__ = ()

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
        count = builtin.size(self)
        parts = _parts(other, count)
        products = [builtin.item(self, at) * builtin.item(parts, at) for at in range(count)]
        return total(products)

    def normalized(self) -> Self:
        """Return a vector with the same direction and length 1. A zero vector stays zero."""
        length = self.length()
        return _each(self, _divide, length) if length else self

    def __getnewargs__(self) -> tuple[float, ...]:
        return tuple(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__reduce_ex__(self, 2)  # the earlier ones would take it for its compiled base

    def __repr__(self) -> str:
        return f"{type(self).__name__}{tuple(self)}"


class _Point(_Arithmetic, _Vector):  # type: ignore[misc]
    """The base of the vectors that are points or directions."""

    __slots__ = ()

    def distance(self, other: Iterable[float]) -> float:
        """Return the straight-line distance to another point."""
        return math.dist(self, other)

    def lerp(self, other: Iterable[float], share: float) -> Self:
        """Return the point that lies the fraction `share` of the way from this one to `other`."""
        step = _each(_pairwise(self, _rise, other), _multiply, share)
        return _pairwise(self, _add, step)


class Vec2(_Point):
    """An immutable point or direction in the plane. `+` adds any pair, and `*` scales."""

    __slots__ = ()
    __module__ = "replicast"

    def __new__(cls, x: float = 0.0, y: float = 0.0) -> Self:
        return builtin.make(cls, 2, _number(x), _number(y), None, None)


class Vec3(_Point):
    """An immutable point or direction in space. `+` adds any triple, and `*` scales."""

    __slots__ = ()
    __module__ = "replicast"

    def __new__(cls, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Self:
        return builtin.make(cls, 3, _number(x), _number(y), _number(z), None)

    @property
    def z(self) -> float:
        """The third component, along the z axis."""
        return builtin.item(self, 2)

    def cross(self, other: Iterable[float]) -> Vec3:
        """Return the cross product, which is perpendicular to this vector and to `other`."""
        (a, b, c), (x, y, z) = self, other
        return Vec3(b * z - c * y, c * x - a * z, a * y - b * x)


class Quat(_Vector):
    """A rotation, in the order x, y, z, w. `Quat()` is no rotation; `a * b` is b, then a."""

    __slots__ = ()
    __module__ = "replicast"

    def __new__(cls, x: float = 0.0, y: float = 0.0, z: float = 0.0, w: float = 1.0) -> Self:
        return builtin.make(cls, 4, _number(x), _number(y), _number(z), _number(w))

    @classmethod
    def from_axis_angle(cls, axis: Sequence[float], radians: float) -> Self:
        """Return the rotation by `radians` around `axis`, following the right-hand rule."""
        sine, cosine = sin_cos(radians / 2)
        x, y, z = Vec3(*axis).normalized() * sine
        return cls(x, y, z, cosine)

    @property
    def z(self) -> float:
        """The third component of the quaternion's vector part."""
        return builtin.item(self, 2)

    @property
    def w(self) -> float:
        """The quaternion's scalar part, which is the cosine of half the angle of rotation."""
        return builtin.item(self, 3)

    def rotate(self, vector: Sequence[float]) -> Vec3:
        """Return a three-dimensional vector turned by this rotation."""
        axis = Vec3(*self[:3])
        twice = axis.cross(vector) * 2
        return twice * self.w + axis.cross(twice) + vector

    def __mul__(self, other: Quat) -> Quat:  # type: ignore[override]
        mine, theirs = Vec3(*self[:3]), Vec3(*other[:3])
        x, y, z = theirs * self.w + mine * other.w + mine.cross(theirs)
        return Quat(x, y, z, self.w * other.w - mine.dot(theirs))
