"""Limits the weight (decoding cost) of what players write, so that a host's tick stays short.

A field that a player may write is limited even when the host writes it, because a player who is
given the object sends the whole value back.
"""

from __future__ import annotations

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout
from replicast.schema.kinds.base import BYTES_PER_WEIGHT, MAX_WEIGHT, Kind, require_light
from replicast.schema.roles import HOST_RIGHT


class Quota:
    """Counts the objects and the weight that one player has added to a host's world."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.weight = 0
        self.objects = 0  # how many the player spawned, whoever owns them now

    @property
    def is_empty(self) -> bool:
        """Whether no objects and no weight are charged to the player."""
        return not self.weight and not self.objects


class QuotaExceeded(ValueError):
    """Raised when a write would take a player's total weight past `max_weight`.

    Unlike the other limits on weight, an honest client cannot check this one before it sends.
    """


class WeightCharges:
    """Charges the weight of each row of one field to the last player who made it heavier."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._rows: dict[int, tuple[Quota, int]] = {}

    def change(self, row: int, before: int, after: int, writer: Quota | None) -> None:
        """Update the charge for a row whose weight is about to change, or raise `QuotaExceeded`.

        `writer` is the quota of the player who makes the change, or None if no player does.
        """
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

    def withdraw(self, row: int, payer: Quota) -> int:
        """Cancel a row's charge and return its weight, if this player paid it. Else return 0."""
        paid_by, owed = self._rows.get(row, (None, 0))
        if paid_by is not payer:
            return 0
        self.cancel(row)
        return owed

    def restore(self, row: int, payer: Quota, owed: int) -> None:
        """Charge a player for a row as another host did, even if that passes their limit."""
        self.cancel(row)
        payer.weight += owed
        self._rows[row] = payer, owed

    def cancel(self, row: int) -> None:
        """Remove a row's charge, and give the weight back to the player who paid it."""
        if charge := self._rows.pop(row, None):
            charge[0].weight -= charge[1]


class WeightMeter:
    """Adds up the weight that a world has processed, so that a host can pause a heavy frame."""

    def __init__(self) -> None:
        self.read = 0  # the weight of the values that were decoded
        self.revisited = 0  # the weight of stored values that were copied, compared or linked
        self.wary = False  # limit every field, since a player's spawn also sets the host's fields
        self.account: Quota | None = None  # the quota of the player whose writes are being applied

    def unpack(self, size: int) -> None:
        """Count the bytes that decompressing or patching a value goes through."""
        self.revisited += size // BYTES_PER_WEIGHT


def unpacking_limit(kind: Kind, from_player: bool) -> int:
    """Return the most bytes that a compressed or patched value may unpack to."""
    heaviest = (MAX_WEIGHT + 2) * BYTES_PER_WEIGHT
    return min(kind.most_bytes, heaviest) if from_player else kind.most_bytes


def is_limited(layout: ClassLayout, column: Column) -> bool:
    """Return whether a field has a weight limit: its size varies, and a player may write it."""
    return (
        bool(column.kind.varies) and layout.groups[column.group].group_options.right != HOST_RIGHT
    )


def check_weight(column: Column, value: object) -> None:
    """Raise `ValueError` if a value is too heavy for one field."""
    require_light(column.kind.label, column.kind.weigh(value))


def check_weights(entity: Entity, every_field: bool = False) -> None:
    """Check the weight of each limited field, or of every field, of an object about to spawn."""
    layout: ClassLayout = entity.class_layout
    if not every_field and layout.rights == HOST_RIGHT:
        return
    for name, column in layout.columns.items():
        if column.kind.varies and (every_field or is_limited(layout, column)):
            check_weight(column, getattr(entity.body, name))
