"""Zeroed arrays of machine numbers, which compiled code indexes without touching Python."""

from __future__ import annotations

from typing import TypeVar

_Item = TypeVar("_Item", int, float)


def ints(count: int) -> memoryview[int]:
    """Return a zeroed array of `count` signed 64-bit integers."""
    return memoryview(bytearray(8 * count)).cast("q")


def words(count: int) -> memoryview[int]:
    """Return a zeroed array of `count` unsigned 64-bit integers."""
    return memoryview(bytearray(8 * count)).cast("Q")


def reals(count: int) -> memoryview[float]:
    """Return a zeroed array of `count` 64-bit floats."""
    return memoryview(bytearray(8 * count)).cast("d")


def as_ints(array: memoryview[int]) -> memoryview[int]:
    """Return a view that reads the array's memory as signed integers."""
    return memoryview(array).cast("B").cast("q")


def as_reals(array: memoryview[int]) -> memoryview[float]:
    """Return a view that reads the array's memory as floats."""
    return memoryview(array).cast("B").cast("d")


def grown(array: memoryview[_Item], count: int) -> memoryview[_Item]:
    """Return a copy of the array, padded with zeros to `count` items.

    An array is never resized in place, because NumPy may hold a view of it.
    """
    old = memoryview(array)
    memory = bytearray(8 * count)
    memory[: old.nbytes] = old.cast("B")
    return memoryview(memory).cast(old.format)  # type: ignore[call-overload,no-any-return]
