"""Keeps each field that a player may write light enough for a host to read within a tick.

The limit holds whoever writes it, since an owner sends the whole value back when it is given one.
"""

from __future__ import annotations

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout
from replicast.schema.kinds.base import require_light
from replicast.schema.roles import HOST_RIGHT


class Quota:
    """What one player has added to a host's world: objects, and the weight of their values."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.weight = 0
        self.objects = 0  # that the player made, whoever owns them now

    @property
    def is_empty(self) -> bool:
        """Whether nothing is charged to it."""
        return not self.weight and not self.objects


class QuotaExceeded(ValueError):
    """Unlike other refusals, one that an honest client cannot foresee."""


class WeightCharges:
    """Who pays for each row of one field: the last player to have made it heavier."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._rows: dict[int, tuple[Quota, int]] = {}

    def change(self, row: int, before: int, after: int, writer: Quota | None) -> None:
        """Allow for a change of weight that is about to be made, or raise."""
        payer, owed = self._rows.get(row, (None, 0))
        if writer is not None and after > before:
            if writer.weight + after - before > writer.most:
                raise QuotaExceeded(
                    f"{self._label} would take the weight of all that this player has written"
                    f" past max_weight, which is {writer.most:,}"
                )
            payer, owed = writer, (owed if payer is writer else 0) + after - before
        elif after < before:
            owed -= before - after
        self.cancel(row)
        if payer is not None and (owed := min(owed, after)) > 0:
            payer.weight += owed
            self._rows[row] = payer, owed

    def cancel(self, row: int) -> None:
        if charge := self._rows.pop(row, None):
            charge[0].weight -= charge[1]


class WeightMeter:
    """The weight of the values that one world has had to go through."""

    def __init__(self) -> None:
        self.read = 0
        self.revisited = 0  # of those that were here, to copy, compare or link them
        self.wary = False  # whether every field is limited, as the host's are when a player spawns
        self.account: Quota | None = None  # of the player whose writes are being applied


def is_limited(layout: ClassLayout, column: Column) -> bool:
    return (
        bool(column.kind.varies) and layout.groups[column.group].group_options.right != HOST_RIGHT
    )


def check_weight(column: Column, value: object) -> None:
    require_light(column.kind.label, column.kind.weigh(value))


def check_weights(entity: Entity, every_field: bool = False) -> None:
    """Of an object that is about to be spawned."""
    layout: ClassLayout = entity.class_layout
    for name, column in layout.columns.items():
        if column.kind.varies and (every_field or is_limited(layout, column)):
            check_weight(column, getattr(entity.body, name))
