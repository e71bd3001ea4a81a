"""Decides when a field's collections are compared with their records."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from replicast.schema.kinds.base import Kind
from replicast.schema.tracked.external_refs import is_held_by_game
from replicast.schema.tracked.sweep import Sweep


class ChangeFinder:
    """Finds the changes that the game made to one field's collections without their methods.

    A list is compared with its record in every tick in which the game holds a reference to it. A
    dictionary or set is left to a `Sweep`, or with `prompt` is treated like a list. The sweep also
    covers an inner list that C code took without its collection's methods. `guard` reports a change
    that is refused.
    """

    def __init__(
        self, kind: Kind, prompt: bool, guard: Callable[[], AbstractContextManager[object]]
    ) -> None:
        self.needs_reads = kind.editable if prompt else kind.has_lists
        self.lent: dict[int, None] = {}  # the rows that the game has read, or still holds
        self._only_lists = not prompt
        inner = getattr(kind.required, "item", None)
        swept = kind.has_keys or (inner is not None and inner.has_lists)
        self._sweep = Sweep() if swept and not prompt else None
        self._guard = guard

    def start(self, row: int, value: Any) -> None:
        """Note a row's new value, which the game may have changed or kept before the spawn."""
        if self._sweep is not None or self.needs_reads:
            self._reconcile(value, False)
        if self.needs_reads:
            self.lent[row] = None

    def reconcile_held(self, values: list[Any]) -> None:
        """Reconcile the rows that the game has read, and forget those that it no longer holds."""
        only_lists = self._only_lists
        for row in list(self.lent):
            if self._reconcile(values[row], only_lists) and not is_held_by_game(
                values, row, only_lists
            ):
                del self.lent[row]

    def sweep(self, values: list[Any]) -> None:
        """Compare this tick's share of dictionaries and sets, and reconcile those that differ."""
        for collection in self._sweep.advance(values) if self._sweep else ():
            self._reconcile(collection, False)

    def catch_up(self, row: int, value: Any, only_lists: bool) -> None:
        """Reconcile one row now, if it may have changed: all of it, or only its lists."""
        if row in self.lent or (self._sweep is not None and not only_lists):
            self._reconcile(value, only_lists)

    def _reconcile(self, value: Any, only_lists: bool) -> bool:
        """Reconcile a value, and return False if a change was refused and therefore undone."""
        with self._guard():
            if value is not None:
                value.__reconcile__(only_lists)
            return True
        return False
