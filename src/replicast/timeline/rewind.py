"""Lag compensation: a world as one player saw it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, TypeVar

from replicast.kernel.column import Column
from replicast.kernel.entity import Entity
from replicast.kernel.rewinder import Rewinder
from replicast.kernel.view import View
from replicast.replication.home import Home
from replicast.replication.world import World
from replicast.schema.replica import Replica
from replicast.schema.roles import HOST_RIGHT
from replicast.schema.shape import Shape

NOBODY: Final = -1  # where 0 would be the server
_R = TypeVar("_R", bound=Replica)


class Past:
    """What `rewind` gives. While it lasts, smooth fields read as they were drawn at `tick`."""

    def __init__(self, world: World, tick: float, saw: Callable[[Entity], bool]) -> None:
        self.tick = tick
        self._world = world
        self._saw = saw

    def all(self, cls: type[_R]) -> list[_R]:
        """The objects of a class that are still here, and that the player could see then."""
        return [obj for obj in self._world.all(cls) if self._saw(obj.__entity__)]


def held_at(view: View, tick: int) -> Callable[[Entity], bool]:
    """Returns a test of whether a view had been sent an object, and still held it, at `tick`."""
    log = view.log
    if tick < log.opened_at and not log.continued:
        return lambda entity: False
    changed, born_by = log.held_at(tick), max(tick, log.opened_at)
    return lambda entity: (
        0 < entity.born <= born_by and changed.get(entity.seat, view.holds(entity))
    )


class TimeMachine:
    def __init__(self, home: Home) -> None:
        self._away = False
        self._rewinders: list[tuple[Rewinder, bool]] = []  # and whether an owner sees the present
        for shape, store in zip(home.shapes, home.stores, strict=True):
            for group, table in zip(shape.groups, store.tables, strict=True):
                for ahead in (False, True):
                    columns = [
                        c for c in group.columns if c.smooth and _is_ahead(shape, c) == ahead
                    ]
                    if columns:
                        self._rewinders.append((Rewinder(store, table, columns), ahead))

    @contextmanager
    def at(self, tick: float, player_id: int) -> Iterator[None]:
        """Show smooth fields as a player saw them, or with NOBODY as the host draws them."""
        if self._away:
            raise RuntimeError("this world is rewound already; end that block first")
        self._away = True
        try:
            for rewinder, ahead in self._rewinders:
                rewinder.go(tick, player_id if ahead else NOBODY, player_id == NOBODY)
            yield
        finally:
            for rewinder, _ in self._rewinders:
                rewinder.back()
            self._away = False


def _is_ahead(shape: Shape, column: Column) -> bool:
    """Whether its owner predicts or writes a field. Any other, the owner too sees in the past."""
    written = shape.groups[column.group].manner.right != HOST_RIGHT
    return written or shape.fields[column.name].options.predicted
