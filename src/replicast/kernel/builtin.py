"""The few operations on built-in containers that Python's syntax cannot make fast.

A kernel module imports this as `builtin`, and its .pxd cimports `c_builtin` under the same name.
Compiled, each call is then the inline function there, which must behave like the one here.
"""

from __future__ import annotations

from operator import is_
from typing import Any, TypeVar

_T = TypeVar("_T")
_new_tuple: Any = tuple.__new__


def size(items: Any) -> int:
    """Return the length of a tuple, which may be of a subclass."""
    return tuple.__len__(items)


def item(items: Any, index: int) -> float:
    """Return one item of a tuple of numbers, which may be of a subclass."""
    number: float = tuple.__getitem__(items, index)
    return number


def make(cls: type[_T], count: int, x: Any, y: Any, z: Any, w: Any) -> _T:
    """Return an instance of a subclass of tuple that holds the first `count` of these items."""
    made: _T = _new_tuple(cls, (x, y, z, w)[:count])
    return made


def of_reals(cls: type[_T], count: int, x: float, y: float, z: float, w: float) -> _T:
    """Do what `make` does, for floats that compiled code has as machine numbers."""
    return make(cls, count, x, y, z, w)


def same_list(one: list[Any], other: list[Any]) -> bool:
    """Return whether two lists hold the very same objects, in the same order."""
    return len(one) == len(other) and all(map(is_, list.__iter__(one), list.__iter__(other)))


def same_dict(one: dict[Any, Any], other: dict[Any, Any]) -> bool:
    """Return whether two dictionaries hold the very same keys and values, in the same order."""
    return (
        len(one) == len(other)
        and all(map(is_, dict.keys(one), dict.keys(other)))
        and all(map(is_, dict.values(one), dict.values(other)))
    )
