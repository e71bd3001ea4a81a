"""The values with which an object begins: those given to its constructor, or else its defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.tables.column import Column


class FieldStart:
    """Checks the first value of one field, and knows its default."""

    def __init__(self, column: Column, make_default: Callable[[], Any], options: Any) -> None:
        """`make_default` raises if the field has no default. `options` are the field's."""
        kind = column.kind
        self.name = column.name
        self.required = not options.has_default
        self._check = kind.check
        self._make_default = make_default
        self._quantizer = kind.quantizers[0] if kind.form in ("real", "integer") else None
        immutable = kind.form != "blob" or (kind.exact and not kind.editable and not kind.polled)
        self._shared = immutable and not self.required and options.default_factory is None
        self._default = kind.check(make_default()) if self._shared else None

    def check(self, value: Any) -> Any:
        """Return the value as the field stores it, or raise TypeError or ValueError."""
        if self._quantizer is None:
            return self._check(value)
        if self._quantizer.integral:
            return self._quantizer.check_int(value)
        return self._quantizer.check_real(value)

    def default_value(self) -> Any:
        """Return the field's checked default, which is a new object unless it is immutable."""
        return self._default if self._shared else self.check(self._make_default())


class Constructor:
    """Lists the first values of one class's objects, in the order of its columns."""

    def __init__(self, fields: list[FieldStart]) -> None:
        self._fields = fields

    def values(self, given: dict[str, Any]) -> list[Any]:
        """Return each field's checked value from `given`, or else its default."""
        values = []
        for field in self._fields:
            if field.name in given:
                values.append(field.check(given[field.name]))
            else:
                values.append(field.default_value())
        return values

    def defaults(self) -> list[Any]:
        """Return each field's default, with None for a field that has none."""
        values = []
        for field in self._fields:
            values.append(None if field.required else field.default_value())
        return values
