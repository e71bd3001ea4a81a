"""Checksums of what a viewer ought to hold, to catch a replica that has gone wrong."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.replication.large_values import LargeValues
from replicast.replication.notes import Audit, pack_note
from replicast.replication.world_state import store_of
from replicast.schema.tracked.base import recorded

SAMPLE = 64  # objects in one audit; the next goes on where it stopped
SHARE = 1 / 16  # of the room, which audits may take from the game


def checksum(entity: Entity, column: Column, holds: Callable[[Entity], bool]) -> int:
    return _digest(column, column.load(store_of(entity).tables[column.group], entity.row), holds)


def _digest(column: Column, value: Any, holds: Callable[[Entity], bool]) -> int:
    """A reference counts as its target's id if the viewer holds that, and otherwise as None."""

    def identify(target: Any) -> int | None:
        return int(target.__entity__.id) if holds(target.__entity__) else None

    return zlib.crc32(ascii(column.kind.plain(value, identify)).encode())


class Auditor:
    def __init__(self, period: int) -> None:
        self._period = period
        self._queue: list[Entity] = []
        self._credit = 0.0  # bytes

    def notes(self, view: View, large: LargeValues, allowance: int) -> Iterator[bytes]:
        """Call this at each tick that has room. On a narrow link, an audit has fewer objects."""
        self._credit += allowance * SHARE
        if view.tick % self._period:
            return
        self._queue = self._queue or [entity for entity in view.held() if entity is not None]
        for _ in range(SAMPLE):
            if not self._queue or self._credit <= 0:
                break
            for note in _notes_on(self._queue.pop(), view, large):
                self._credit -= len(note)
                yield note
        self._credit = min(self._credit, 0.0)


def _notes_on(entity: Entity, view: View, large: LargeValues) -> Iterator[bytes]:
    for baselines, row in _settled_rows(view, entity) if view.holds(entity) else ():
        checksums = tuple(
            None
            if large.is_busy((entity, baselines, column.offset))
            else _digest(column, recorded(column.load(baselines.table, row)), view.holds)
            for column in baselines.encoder.layout.columns
        )
        yield pack_note(Audit(entity.id, baselines.code, checksums))


def _settled_rows(view: View, entity: Entity) -> Iterator[tuple[TableBaselines, int]]:
    """Only rows that the viewer has acknowledged in their present state can be compared."""
    for baselines in view.baselines_of(entity):
        alias = baselines.alias_of(entity)
        row = baselines.row(alias) if alias >= 0 else -1
        if row >= 0 and not baselines.behind(alias) and not baselines.table.is_touched(row):
            yield baselines, row
