"""The values with which an object begins: those given to its constructor, or else its defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity, ReplicaBase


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
    """Gives each new object of one class its entity and its first values."""

    def __init__(
        self,
        class_layout: Any,
        fields: list[FieldStart],
        refuse: Callable[[dict[str, Any]], Exception],
    ) -> None:
        """`refuse` returns the error for arguments that include an unknown name."""
        self._class_layout = class_layout
        self._fields = fields
        self._locals: dict[str, Any] = class_layout.locals
        self._refuse = refuse

    def construct(self, replica: ReplicaBase, given: dict[str, Any]) -> None:
        """Set up an object with the checked values of `given`, and defaults for the rest."""
        values, used = [], 0
        for field in self._fields:
            if field.name in given:
                values.append(field.check(given[field.name]))
                used += 1
            else:
                values.append(field.default_value())
        entity = self._entity(values)
        for name in self._locals:
            if name in given and entity.locals is not None:
                entity.locals[name] = given[name]
                used += 1
        if used < len(given):
            raise self._refuse(given)
        entity.attach_replica(replica)

    def blank(self, replica: ReplicaBase) -> None:
        """Set up an object with its defaults, to hold values that are about to arrive."""
        self._entity(self.defaults()).attach_replica(replica)

    def _entity(self, values: list[Any]) -> Entity:
        entity = Entity(self._class_layout, values)
        if self._locals:
            entity.locals = self._class_layout.make_locals()
        return entity

    def defaults(self) -> list[Any]:
        """Return each field's default, with None for a field that has none."""
        values = []
        for field in self._fields:
            values.append(None if field.required else field.default_value())
        return values
