"""Lets a game send a type that replicast does not know, by writing and reading its bits."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.vectors.portable_math import encoded_nan

_T = TypeVar("_T")
_DOUBLE = struct.Struct("<d")


class Writer:
    """Appends values to a bit stream. A `Reader` reads them back in the same order."""

    def __init__(self) -> None:
        self._out = BitWriter()

    def write_bits(self, value: int, count: int) -> None:
        """Write an integer from 0 to 2**count - 1 in exactly `count` bits, at most 64."""
        if not 0 <= count <= 64 or not 0 <= value < 1 << count:
            raise ValueError(f"{value} does not fit in {count} bits")
        self._out.bits(value, count)

    def write_bool(self, value: bool) -> None:
        """Write a boolean as one bit."""
        self._out.flag(bool(value))

    def write_int(self, value: int) -> None:
        """Write a signed 64-bit integer. Numbers near zero take few bits."""
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"{value} does not fit in a signed 64-bit integer")
        self._out.difference(value % 2**64, 0, 3)

    def write_float(self, value: float) -> None:
        """Write a float exactly, in 64 bits."""
        value = value if value == value else encoded_nan(value)
        self._out.bits(int.from_bytes(_DOUBLE.pack(value), "little"), 64)

    def write_bytes(self, value: bytes) -> None:
        """Write a byte string together with its length."""
        self._out.blob(bytes(value))

    def write_str(self, value: str) -> None:
        """Write a string as UTF-8, together with its length."""
        self._out.blob(value.encode())

    def take(self) -> bytes:
        """Return what has been written, padded to whole bytes, and empty the writer."""
        return self._out.take()


class Reader:
    """Reads what a `Writer` wrote. Reading past the end raises ValueError."""

    def __init__(self, data: bytes) -> None:
        self._source = BitReader(bytes(data))

    def read_bits(self, count: int) -> int:
        """Read an integer that `write_bits` wrote with the same `count`."""
        return self._source.bits(count)

    def read_bool(self) -> bool:
        """Read a boolean that `write_bool` wrote."""
        return self._source.flag()

    def read_int(self) -> int:
        """Read a signed integer that `write_int` wrote."""
        word = self._source.difference(0, 3)
        return word - 2**64 if word >> 63 else word

    def read_float(self) -> float:
        """Read a float that `write_float` wrote."""
        return float(_DOUBLE.unpack(self._source.bits(64).to_bytes(8, "little"))[0])

    def read_bytes(self) -> bytes:
        """Read a byte string that `write_bytes` wrote."""
        return self._source.blob()

    def read_str(self) -> str:
        """Read a string that `write_str` wrote."""
        return self._source.blob().decode()


@dataclass(frozen=True)
class Codec(Generic[_T]):
    """Tells replicast how to write and read values of `type`. Pass it to `field(codec=...)`.

    A value might be changed in place, so it is encoded every tick and sent when its bits differ.
    Pass `immutable=True` if that cannot happen, and the value is encoded only when it is assigned.
    """

    type: type[_T]
    _: KW_ONLY
    write: Callable[[Writer, _T], object]
    read: Callable[[Reader], _T]
    immutable: bool = False
