"""Keeps each field that a player may write light enough for a host to read within a tick.

The limit holds whoever writes it, since an owner sends the whole value back when it is given one.
"""

from __future__ import annotations

from replicast.kernel.column import Column
from replicast.kernel.entity import Entity
from replicast.schema.kinds.base import require_light
from replicast.schema.roles import HOST_RIGHT
from replicast.schema.shape import Shape


class Meter:
    """The weight of the values that one world has had to go through."""

    def __init__(self) -> None:
        self.read = 0
        self.revisited = 0  # of those that were here, to copy, compare or link them
        self.wary = False  # whether every field is limited, as the host's are when a player spawns


def is_limited(shape: Shape, column: Column) -> bool:
    return bool(column.kind.varies) and shape.groups[column.group].manner.right != HOST_RIGHT


def check_weight(column: Column, value: object) -> None:
    require_light(column.kind.label, column.kind.weigh(value))


def check_weights(entity: Entity, every_field: bool = False) -> None:
    """Of an object that is about to be spawned."""
    for name, column in entity.shape.columns.items():
        if column.kind.varies and (every_field or is_limited(entity.shape, column)):
            check_weight(column, getattr(entity.body, name))
