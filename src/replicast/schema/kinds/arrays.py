"""NumPy arrays of one type and shape. NumPy is imported only when such a field is declared."""

from __future__ import annotations

import math
import sys
import typing
from collections.abc import Callable
from typing import Any, Final

from replicast.kernel.vectors.portable_math import CANONICAL_NANS
from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import BYTES_PER_WEIGHT, MAX_BYTES, LengthPrefixed, NonFinite

ITEM_TYPES: Final = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
)
MAX_DIMENSIONS: Final = 16
_EXAMPLE: Final = "tiles: NDArray[np.uint8] = rc.field(shape=(64, 64))"


def is_array(cls: Any) -> bool:
    """Return whether this is NumPy's array class, without importing NumPy."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and cls is numpy.ndarray


def item_type_of(hint: Any) -> str:
    """Return the name of the item type in an array's annotation, or "" if it has no exact one."""
    dtype = typing.get_args(hint)[1:]
    scalar = typing.get_args(dtype[0])[:1] if dtype else ()
    numpy = sys.modules["numpy"]
    return next((name for name in ITEM_TYPES if (numpy.dtype(name).type,) == scalar), "")


class Array(LengthPrefixed):
    """The kind of a NumPy array, which is sent as its items in C order, little-endian."""

    has_arrays = polled = True

    def __init__(self, label: str, item_type: str, shape: object, finite: bool = True) -> None:
        super().__init__(label)
        try:
            import numpy as np  # NumPy is optional
        except ImportError as error:
            raise ImportError(f"{label} is an array, and needs NumPy: pip install numpy") from error
        if item_type not in ITEM_TYPES:
            wanted = "a bool, or an integer or float of a stated size"
            raise SchemaError(f"{label}: an array's item type is {wanted}, as in {_EXAMPLE}")
        self.shape = _checked_shape(label, shape)
        self.item_type = item_type
        self._numpy: Any = np
        self._dtype = np.dtype(item_type).newbyteorder("<")
        self._size = self._dtype.itemsize * math.prod(self.shape)
        self.finite = finite and self._dtype.kind == "f"
        if self._size > MAX_BYTES:
            raise SchemaError(f"{label} takes {self._size:,} bytes; the limit is {MAX_BYTES:,}")

    @property
    def most_bytes(self) -> int:
        """The size of every packed value."""
        return self._size

    def describe(self) -> str:
        """Return the item type and the shape as text."""
        return f"array({self.item_type}, {', '.join(map(str, self.shape))})"

    def check(self, value: Any) -> Any:
        """Return a copy of an array that has the field's shape and item type."""
        if not isinstance(value, self._numpy.ndarray):
            raise self.wrong_type(f"a NumPy array of {self.item_type}", value)
        if value.dtype.newbyteorder("<") != self._dtype:
            wanted = f"an array of {self.item_type}, not of {value.dtype}"
            raise TypeError(f"{self.label} takes {wanted}; convert it with astype()")
        if value.shape != self.shape:
            raise ValueError(f"{self.label} takes the shape {self.shape}, not {value.shape}")
        copy = self._numpy.array(value, self._dtype, order="C")
        if self.item_type == "bool":  # one that was made from raw bytes may hold any of them
            copy[...] = copy.view("u1") != 0
        return copy

    def pack(self, value: Any) -> bytes:
        """Return the array's items as bytes."""
        if self._dtype.kind == "f" and CANONICAL_NANS.get():
            value = value.copy()
            value[self._numpy.isnan(value)] = math.nan
        return bytes(value.tobytes())

    def unpack(self, data: bytes) -> Any:
        """Return a new array with these items, or raise `Malformed` if they do not fit."""
        return self.checked_view(data).copy()

    def checked_view(self, data: bytes) -> Any:
        """Return `view(data)`, or raise `Malformed` if the bytes are not such an array."""
        if len(data) != self._size:
            raise self.malformed(f"has {len(data):,} bytes, and must have {self._size:,}")
        if self.item_type == "bool" and data.translate(None, b"\0\1"):
            raise self.malformed("has a bool that is neither 0 nor 1")
        return self.view(data)

    def view(self, data: bytes) -> Any:
        """Return a read-only array that shares the memory of a packed value."""
        return self._numpy.ndarray(self.shape, self._dtype, data)

    def fill(self, array: Any, data: bytes) -> None:
        """Overwrite an array's items with a packed value, even if the array is read-only."""
        writeable, array.flags.writeable = array.flags.writeable, True
        self._numpy.frombuffer(array, "u1")[:] = self._numpy.frombuffer(data, "u1")
        array.flags.writeable = writeable

    def link(self, value: Any, resolve: object) -> Any:
        """Return a copy of the array, which has no references."""
        return value.copy()

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return the array's bytes, because arrays compare item by item."""
        return self.pack(value)

    def weigh(self, value: Any) -> int:
        """Return the weight of every value, which is proportional to its size in bytes."""
        return self._size // BYTES_PER_WEIGHT

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return each sort of NaN or infinity in the array, once however often it occurs."""
        found = self._numpy.unique(value[~self._numpy.isfinite(value)]) if self.finite else ()
        return [NonFinite(self.label, str(float(number))) for number in found]

    def changed_items(self, value: Any, former: Any) -> Any:
        """Return the items of `value` whose bits differ from those of `former` in that place."""
        bits = f"u{self._dtype.itemsize}"
        return value[value.view(bits) != former.view(bits)]


def _checked_shape(label: str, shape: object) -> tuple[int, ...]:
    if shape is None:
        raise SchemaError(f"{label}: an array needs a shape, as in {_EXAMPLE}")
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not 0 < len(sizes) <= MAX_DIMENSIONS or not all(type(n) is int and n > 0 for n in sizes):
        raise SchemaError(f"{label}: a shape is 1 to {MAX_DIMENSIONS} positive ints, not {shape!r}")
    return sizes
