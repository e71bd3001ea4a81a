"""Sends checksums of the values that a viewer should hold, so that it can detect a wrong copy."""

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

SAMPLE = 64  # the most objects in one audit; the next audit continues from there
SHARE = 1 / 16  # the fraction of each tick's byte allowance that audits may use


def checksum(entity: Entity, column: Column, holds: Callable[[Entity], bool]) -> int:
    """Return the checksum of one field's current value, to compare with an `Audit` note.

    `holds` says whether the viewer has a given object, which matters for references.
    """
    return _digest(column, column.load(store_of(entity).tables[column.group], entity.row), holds)


def _digest(column: Column, value: Any, holds: Callable[[Entity], bool]) -> int:
    """Return a value's CRC. A reference counts as its id if the viewer has the target, or None."""

    def identify(target: Any) -> int | None:
        return int(target.__entity__.id) if holds(target.__entity__) else None

    return zlib.crc32(ascii(column.kind.plain(value, identify)).encode())


class Auditor:
    """Audits a sample of one viewer's objects every `period` ticks, within a byte budget."""

    def __init__(self, period: int) -> None:
        self._period = period
        self._queue: list[Entity] = []
        self._credit = 0.0  # the bytes that audits may still use

    def notes(self, view: View, large: LargeValues, allowance: int) -> Iterator[bytes]:
        """Yield this tick's packed `Audit` notes. Call it in every tick that may send some bytes.

        `allowance` is the tick's budget in bytes. On a slow connection, an audit covers fewer
        objects.
        """
        self._credit += allowance * SHARE
        if view.tick % self._period:
            return
        self._queue = self._queue or [entity for entity in view.held() if entity is not None]
        for _ in range(SAMPLE):
            if not self._queue or self._credit <= 0:
                break
            for note in _audit_notes(self._queue.pop(), view, large):
                self._credit -= len(note)
                yield note
        self._credit = min(self._credit, 0.0)


def _audit_notes(entity: Entity, view: View, large: LargeValues) -> Iterator[bytes]:
    for baselines, row in _acknowledged_rows(view, entity) if view.holds(entity) else ():
        checksums = tuple(
            None
            if large.is_busy((entity, baselines, column.offset))
            else _digest(column, recorded(column.load(baselines.table, row)), view.holds)
            for column in baselines.encoder.layout.columns
        )
        yield pack_note(Audit(entity.id, baselines.code, checksums))


def _acknowledged_rows(view: View, entity: Entity) -> Iterator[tuple[TableBaselines, int]]:
    """Yield the rows whose current values the viewer has acknowledged. Others may differ."""
    for baselines in view.baselines_of(entity):
        alias = baselines.alias_of(entity)
        row = baselines.row(alias) if alias >= 0 else -1
        if row >= 0 and not baselines.behind(alias) and not baselines.table.is_touched(row):
            yield baselines, row
