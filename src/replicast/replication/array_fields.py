"""Holds a field's NumPy arrays, and finds the edits that the game makes to them in place.

The game gets a plain array, which any code may write to. So each has a *record*: its bytes as last
accepted, which is all that is ever sent. An array is compared with its record in each tick in which
the game has read it or still holds it. A view holds its array, so it counts too.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from replicast.kernel.vectors.portable_math import CANONICAL_NANS
from replicast.replication.blob_fields import BlobField
from replicast.schema.finite import require_finite
from replicast.schema.kinds.arrays import Array
from replicast.schema.tracked.external_refs import has_other_holder


class ArrayField(BlobField):
    """Holds an array for each row. It is read-only on a node that may not write the field."""

    @cached_property
    def _records(self) -> dict[int, bytes]:
        return {}

    @cached_property
    def _array_kind(self) -> Array:
        kind = self.kind.required
        assert isinstance(kind, Array)
        return kind

    def read(self, row: int) -> Any:
        """Return a row's array to the game, and compare it until the game has let go of it."""
        if self.values[row] is not None:
            self.changes.lent[row] = None
            self.follow_rights(row)
        return self.values[row]

    def follow_rights(self, row: int) -> None:
        """Make a row's array read-only if this node may not write it, and otherwise writeable."""
        if (array := self.values[row]) is not None:
            entity = self.entity(row)
            array.flags.writeable = not entity.alive or bool(entity.rights & self.table.right)

    def assign(self, row: int, value: Any) -> None:
        """Store a copy of an array. The field's own array, as after `+=`, stays where it is."""
        if value is None or value is not self.values[row]:
            super().assign(row, value)
        else:
            self._reconcile(row)

    def refill(self, row: int, value: Any) -> None:
        """Set a row's value. Its array is overwritten in place, since the game may hold it."""
        if value is None or self.values[row] is None:
            self._put(row, value)
        else:
            self._records[row] = value.tobytes()
            self._array_kind.fill(self.values[row], self._records[row])

    def release(self, row: int) -> None:
        """Clear the row, and leave its array to the despawned object."""
        array = self.values[row]
        self._put(row, None)
        if array is not None:
            array.flags.writeable = True
        super().release(row)

    def inspect(self) -> None:
        """Accept the edits that were made in place. Call it before a commit."""
        self.reconcile_held()

    def reconcile_held(self) -> None:
        """Compare the arrays that the game has read, and forget those that it no longer holds."""
        for row in list(self.changes.lent):
            held = has_other_holder(self.values, row)
            self.catch_up(row)
            if not held:
                del self.changes.lent[row]

    def catch_up(self, row: int, only_lists: bool = False) -> None:
        """Accept one array's edits now. An edit that is not allowed is undone and reported."""
        if row in self.changes.lent and not self._records[row].startswith(self.values[row]):
            with self._guard():
                self._reconcile(row)

    def receive(self, row: int, parsed: Any, old: dict[str, Any] | None) -> None:
        """Apply a received array, after reporting any local edit that it would hide."""
        self.catch_up(row)
        super().receive(row, parsed, old)

    def encode(self, row: int) -> bytes:
        """Return the row's accepted value as bytes, whether or not it has been committed."""
        if row in self._final_bytes:
            return self._final_bytes[row]
        if self.kind is self._array_kind and not CANONICAL_NANS.get():
            return self._records.get(row, b"")
        return self.kind.pack(self._as_sent(row))

    def _reconcile(self, row: int) -> None:
        entity, kind, data = self.entity(row), self._array_kind, self.values[row].tobytes()
        if not entity.alive or data == self._records[row]:
            return
        try:
            if not entity.rights & self.table.right:
                raise self.refusal_to_write(entity, self.name)
            edited = kind.checked_view(data)
            if not self.table.relayed:
                require_finite(kind, edited, self._as_sent(row))
        except Exception:
            kind.fill(self.values[row], self._records[row])
            raise
        self._records[row] = data
        self.rewrite(row)

    def _as_sent(self, row: int) -> Any:
        return self._array_kind.view(self._records[row]) if row in self._records else None

    def _put(self, row: int, value: Any) -> None:
        if self.values[row] is not None:
            self.values[row].flags.writeable = False  # or later edits of it would be lost
        self.values[row] = value
        if value is None:
            self._records.pop(row, None)
            self.changes.lent.pop(row, None)
        else:
            self._records[row] = value.tobytes()
            self.changes.lent[row] = None  # the game may have kept it from before the spawn

    def _replace_value(self, row: int, value: Any, old: dict[str, Any] | None) -> None:
        if old is not None and value is not self.values[row]:
            old.setdefault(self.name, self._as_sent(row))
        self.refill(row, value)
