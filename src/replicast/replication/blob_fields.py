"""Decodes the values and patches that arrive for a blob field, and applies them."""

from __future__ import annotations

from functools import partial
from typing import Any

from replicast.kernel.bits import NO_LIMIT, BitReader, Malformed
from replicast.replication.blob_values import BlobValues
from replicast.replication.weights import (
    QuotaExceeded,
    unpacking_limit,
)
from replicast.replication.wrapping.packed_values import unwrap
from replicast.schema.finite import require_finite
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.tracked.base import Tracked, recorded, replay


class BlobField(BlobValues):
    """Holds a blob field's values like `BlobValues`, and also applies those that are received."""

    def unwrap(self, row: int, data: bytes, from_player: bool) -> bytes | None:
        """Return the packed value in a wrapped blob, or None if it patches another value."""
        base = partial(self._base_of_patch, row) if self._is_patchable else None
        try:
            return unwrap(data, unpacking_limit(self.kind, from_player), base, self._meter.unpack)
        except Malformed as error:
            raise self.kind.malformed(f"cannot be unwrapped: {error}") from None

    def _base_of_patch(self, row: int) -> bytes:
        unset = self.values[row] is None and self.kind is self.kind.required
        return b"" if unset else self.encode(row)

    def parse(self, data: bytes, patch: bool) -> Any:
        """Decode a received value, or prepare to read a patch, without applying it.

        The result is for `receive`. It holds whether the data is a patch, the value or the patch's
        reader, the value's weight, and whether a player sent it.
        """
        if patch and not self.kind.editable:
            raise self.kind.malformed("is not a collection, and cannot be edited")
        allowance = MAX_WEIGHT if self.limited or self._meter.wary else NO_LIMIT
        if patch:
            return True, BitReader(data, allowance), 0, False
        value, weight = self.kind.load(data, allowance)
        self._meter.read += weight
        return False, value, weight, False

    def parse_from_player(self, row: int, data: bytes, patch: bool) -> Any:
        """Decode like `parse`, and refuse a NaN or infinity that a player may not add."""
        _, value, weight, _ = self.parse(data, patch)
        if self.kind.finite and not patch:
            require_finite(self.kind, value, recorded(self._as_sent(row)), Malformed)
        return patch, value, weight, True

    def receive(self, row: int, parsed: Any, old: dict[str, Any] | None) -> None:
        """Apply what `parse` returned. If the value changes, put the former one in `old`."""
        patch, value, weight, from_player = parsed
        visits_whole_value = not patch or self.kind.has_references
        if self.kind.editable:
            self.catch_up(row, only_lists=patch)
        if self.limited and self._meter.wary and (visits_whole_value or old is not None):
            self._meter.revisited += self.weight(row)
        if not patch and self.kind.varies and self._meter.account is not None:
            try:
                self._charge(row, self.weight(row) if self.limited else 0, weight)
            except QuotaExceeded as error:
                raise Malformed(str(error)) from None
        elif self.limited and not patch:
            self.charges.cancel(row)  # a host's value counts against nobody
        if patch:
            self._patch(row, value, old, from_player)
        elif self.kind.has_references:
            self._set_shadow(row, value)
            self.relink(row, old)
            self.rewrite(row)
        elif self.values[row] is None or not self.kind.same(value, self.values[row]):
            self._replace_value(row, value, old)
            self.rewrite(row)
        if self.limited and not patch:
            self._weights[row] = weight
            if self.kind.polled and not self.kind.has_arrays:
                self._last_good[row] = self.kind.pack(value)
        if not self.table.relayed and (self.versions or self.packed[row] is not None):
            self.forget(row)

    def _record_before_edits(self, row: int, old: dict[str, Any] | None) -> None:
        """Put in `old` what will give the row's present contents, if a handler reads them."""
        value = self.values[row]
        if self.kind.polled or not isinstance(value, Tracked):  # its items may change unnoticed
            self._record_old_value(row, old)
        elif old is not None and self.name not in old:
            old[self.name] = self._edit_logs[row].former_value(value)

    def _patch(
        self, row: int, patch: BitReader, old: dict[str, Any] | None, from_player: bool
    ) -> None:
        """Replay received edits. They are recorded again, so a host forwards them as edits."""
        shadowed, allowance = self.kind.has_references, patch.allowance
        try:
            if not shadowed:
                self._record_before_edits(row, old)
            elif row not in self.shadows:
                raise ValueError("edits came before the whole")
            with self._trusted(row, from_player):
                replay(self._as_sent(row), patch)
        except ValueError as error:
            self.rewrite(row)
            raise Malformed(f"an edit of {self.kind.label} does not fit: {error}") from None
        finally:
            self._meter.read += allowance - patch.allowance
            if row in self.shadows:
                self._recount_references(row)
                self._link_edits(row, old)

    def _link_edits(self, row: int, old: dict[str, Any] | None) -> None:
        """Bring the game's value up to date with a shadow that has been edited."""
        self.relink(row, old)
