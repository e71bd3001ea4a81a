"""Divides a map into square zones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from replicast.system.validation import setting

MAX_TILES: Final = 4096
SLACK: Final = 0.01  # of a tile's side: how far past a line an object goes before that counts

Box = tuple[float, float, float, float]  # left, top, right, bottom


class TileLocation(NamedTuple):
    """A position's tile, the tiles near it, and the box within which both stay the same."""

    tile: str
    near: frozenset[str]
    box: Box


class SavedTiles(NamedTuple):
    """The settings of a `Tiles`, as the cluster's configuration stores them."""

    columns: int
    rows: int
    size: float
    border: float
    origin: tuple[float, float]
    xz: bool

    def __repr__(self) -> str:
        sizes = f"size={self.size!r}, border={self.border!r}, origin={self.origin}"
        return f"Tiles({self.columns}, {self.rows}, {sizes}, plane={'xz' if self.xz else 'xy'!r})"


class Tiles:
    """A grid of `columns` by `rows` zones, named as in "2,0", each `size` wide, from `origin` on.

    Objects within `border` of a tile have ghosts in it, so make that the furthest that a player
    sees. The outer tiles go on for ever. `plane` says which two axes of a 3D position count.
    """

    def __init__(
        self,
        columns: int,
        rows: int,
        *,
        size: float,
        border: float,
        origin: Sequence[float] = (0, 0),
        plane: Literal["xy", "xz"] = "xy",
    ) -> None:
        if not all(type(n) is int and n > 0 for n in (columns, rows)) or columns * rows > MAX_TILES:
            counts = f"{columns!r} by {rows!r}"
            raise ValueError(f"a map has from 1 to {MAX_TILES:,} whole tiles, not {counts}")
        if plane not in ("xy", "xz") or len(origin) != 2:
            raise ValueError('plane is "xy" or "xz", and origin is a point of it')
        self._size = float(setting("size", size, 1e-9))
        self._border = float(setting("border", border, 0, size))
        self._origin = [float(setting("origin", value, -1e17, 1e17)) for value in origin]
        self._counts = columns, rows
        self._axes = 0, 1 if plane == "xy" else 2
        self._names = {f"{x},{y}": (x, y) for y in range(rows) for x in range(columns)}

    @property
    def names(self) -> list[str]:
        """The names of all the tiles, row by row."""
        return list(self._names)

    def at(self, position: Sequence[float]) -> str:
        """Return the name of the tile that holds a position."""
        return self._place(position).tile

    def _bounds(self, name: str) -> Box | None:
        if name not in self._names:
            return None
        (column, row), (x, y), size = self._names[name], self._origin, self._size
        return x + column * size, y + row * size, x + (column + 1) * size, y + (row + 1) * size

    def _around(self, name: str) -> list[str]:
        """Return the names of a tile and of the tiles that touch it."""
        x, y = self._names.get(name, (-2, -2))
        touching = (f"{x + dx},{y + dy}" for dx in (-1, 0, 1) for dy in (-1, 0, 1))
        return [each for each in touching if each in self._names]

    def _place(self, position: Sequence[float]) -> TileLocation:
        x, y = position[0], position[self._axes[1] if len(position) > 2 else 1]
        (column, columns, left, right), (row, rows, top, bottom) = map(self._along, (0, 1), (x, y))
        near = frozenset(f"{each},{other}" for each in columns for other in rows)
        return TileLocation(f"{column},{row}", near, (left, top, right, bottom))

    def _along(self, axis: int, value: float) -> tuple[int, range, float, float]:
        """Return, for one axis, the tile, the nearby tiles, and the range where both hold.

        The reach is the border plus twice the slack. A viewer may be one slack outside their tile,
        and an object may move one slack before its ghosts are updated.
        """
        size, last, slack = self._size, self._counts[axis] - 1, self._size * SLACK
        reach, low, high, tiles = self._border + 2 * slack, -math.inf, math.inf, []
        for shift in (-reach, 0, reach):
            start = self._origin[axis] - shift
            tile = int(min(max(0.0, (value - start) / size), last))  # NaN counts as the first
            low = max(low, start + tile * size) if tile > 0 else low
            high = min(high, start + (tile + 1) * size) if tile < last else high
            tiles.append(tile)
        return tiles[1], range(tiles[0], tiles[2] + 1), low - slack, high + slack

    def _plan(self) -> SavedTiles:
        (columns, rows), (x, y) = self._counts, self._origin
        return SavedTiles(columns, rows, self._size, self._border, (x, y), self._axes[1] == 2)

    def __repr__(self) -> str:
        return repr(self._plan())
