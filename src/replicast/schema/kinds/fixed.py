"""A `Fixed` in a field."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.tables.quantizer import Quantizer
from replicast.schema.fixed import Fixed, of_raw
from replicast.schema.kinds.base import Kind


class _AllNumbers:
    __getitem__ = staticmethod(of_raw)


class FixedPoint(Kind):
    """A column holds it as it does an enum: by its place among all the values that it may have."""

    form = "choice"
    exact = hashes_apart = True
    members = _AllNumbers()

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._scale = Quantizer(label, True)
        self.scales = [self._scale]

    def describe(self) -> str:
        return "Fixed"

    def index(self, value: Any) -> int:
        if type(value) is not Fixed and type(value) is not int:
            raise self.wrong_type("a Fixed or an int", value)
        raw: int = (value if type(value) is Fixed else Fixed(value))._raw
        if not -(2**63) <= raw < 2**63:
            raise ValueError(f"{self.label} must be within 2**31 of zero, not {value}")
        return raw

    def check(self, value: Any) -> Fixed:
        return of_raw(self.index(value))

    def write(self, out: BitWriter, value: Fixed) -> None:
        self._scale.write(out, value.raw % 2**64)

    def read(self, source: BitReader) -> Fixed:
        return of_raw(self._scale.int_of(self._scale.read(source)))

    def plain(self, value: Fixed, identify: Callable[[Any], object]) -> object:
        return value.raw
