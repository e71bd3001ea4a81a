"""The kind that handles `Fixed` numbers in fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.tables.quantizer import Quantizer
from replicast.schema.fixed import Fixed, of_raw
from replicast.schema.kinds.base import Kind


class _AllNumbers:
    """Stands in for an enum's list of members: indexing it with a raw count gives that Fixed."""

    __getitem__ = staticmethod(of_raw)


class FixedPoint(Kind):
    """The kind of `Fixed`. A column stores it like an enum, with its raw count as the index."""

    form = "choice"
    value_type = Fixed
    exact = hashes_apart = True
    members = _AllNumbers()

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._quantizer = Quantizer(label, True)
        self.quantizers = [self._quantizer]

    def describe(self) -> str:
        """Return "Fixed", as this type takes no options."""
        return "Fixed"

    def index(self, value: Any) -> int:
        """Check a Fixed or an int, and return the raw count of steps that a column stores."""
        if type(value) is not Fixed and type(value) is not int:
            raise self.wrong_type("a Fixed or an int", value)
        raw: int = (value if type(value) is Fixed else Fixed(value))._raw
        if not -(2**63) <= raw < 2**63:
            raise ValueError(f"{self.label} must be within 2**31 of zero, not {value}")
        return raw

    def check(self, value: Any) -> Fixed:
        """Return a Fixed or an int as a Fixed, if it is within 2**31 of zero."""
        return of_raw(self.index(value))

    def write(self, out: BitWriter, value: Fixed) -> None:
        """Append the number's raw count of steps as a signed integer."""
        self._quantizer.write(out, value.raw % 2**64)

    def read(self, source: BitReader) -> Fixed:
        """Read a raw count of steps, and return it as a Fixed."""
        return of_raw(self._quantizer.int_of(self._quantizer.read(source)))

    def plain(self, value: Fixed, identify: Callable[[Any], object]) -> object:
        """Return the number's raw count of steps."""
        return value.raw
