# cython: boundscheck=False
"""Finds the objects that are near one player's viewpoints.

An object becomes near inside a viewpoint's radius, and stops being near only outside the radius
plus the margin, so an object on the edge does not flicker.

Most objects are far from both edges, and move little in a tick. A full *scan* therefore lists the
objects that are near or within a *skin* distance of it, and notes how far each is from the edge
that it would cross next. After that, each tick only adds to the *travel*, which is the most by
which any distance can have changed. An object is checked again when the travel exceeds its distance
from the edge, or when it jumps. When the travel exceeds the skin, there is a new scan. The result
is exactly the same as checking every object in every tick.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, reals
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.interest.grid import Grid
from replicast.kernel.interest.touched import TouchedIndex
from replicast.kernel.tables.entity import Entity

SKIN: Final = 0.25  # of a cell's side
VAST: Final = 1e300  # squares stop here, so that their differences are numbers
SPARE_WATCHES: Final = 64


class SpatialIndex:
    """Holds one world's objects by index, its grid, and scratch space that its viewers share."""

    def __init__(self) -> None:
        self.entities: list[Entity | None] = []
        self.touched: list[Entity] = []  # spawned, despawned or otherwise to be looked at again
        self.touched_index = TouchedIndex()
        self.grid: Grid | None = None  # made when the first viewpoint is
        self.ties = 0
        self.cells = IntList()
        self.stamp = 0  # the number of the current scan
        # By entity index: the last scan that listed the object, and lower bounds on how far it is
        # outside every radius, and inside some viewpoint's reach.
        self.marks = ints(1)
        self.outside = reals(1)
        self.inside = reals(1)


class Viewpoint:
    """A point from which a player sees.

    It follows `anchor`, or the container that this is in, and stays put once that is despawned.
    """

    def __init__(self, anchor: Entity, radius: float, margin: float) -> None:
        self.anchor = anchor
        self.radius = radius
        self.reach = radius + margin
        self.x = self.y = self.z = float("nan")

    def distance(self, x: float, y: float, z: float) -> float:
        """Return the squared distance from this viewpoint to a point."""
        dx, dy, dz = x - self.x, y - self.y, z - self.z
        square = dx * dx + dy * dy + dz * dz
        return VAST if square > VAST else square


class AreaOfInterest:
    """Keeps the set of objects that are near any of one player's viewpoints."""

    def __init__(self, spatial_index: SpatialIndex) -> None:
        self.viewpoints: list[Viewpoint] = []
        self._spatial_index = spatial_index
        self._near = IntMap()
        self.watched = IntList()  # the entity indices that are near or nearly so, some twice
        self._recheck_at = reals(8)  # for each, the travel at which to look again
        self._scanned = 0  # how many there were after the last scan
        self._skin = self._travel = 0.0
        self._version = -1  # these three are the grid's, as of the last look
        self._drift = 0.0
        self._jumps = 0

    def invalidate(self) -> None:
        """Make the next `look` do a full scan, as it must after the viewpoints change."""
        self._version = -1

    def near(self, entity: Entity) -> bool:
        """Return whether the object was near a viewpoint at the last `look`."""
        return self._near.get(entity.scene_index) >= 0

    def size(self) -> int:
        """Return how many objects are near."""
        return self._near.size

    def entities(self) -> list[int]:
        """Return the entity indices of the objects that are near."""
        return self._near.members()

    def forget(self, entity: Entity) -> None:
        """Forget a despawned object, so that the next with its index does not start as near."""
        self._near.discard(entity.scene_index)

    def look(self, crossed: list[Entity]) -> None:
        """Append to `crossed` the objects that became or stopped being near since the last call."""
        spatial_index = self._spatial_index
        grid = spatial_index.grid
        if grid is None or grid.version == self._version:
            return
        if len(spatial_index.marks) < len(spatial_index.entities):
            spatial_index.marks = grown(spatial_index.marks, 2 * len(spatial_index.entities))
            spatial_index.outside, spatial_index.inside = (
                reals(len(spatial_index.marks)),
                reals(len(spatial_index.marks)),
            )
        self._travel += self._move_viewpoints(grid) + (grid.drift - self._drift)
        missed = self._version < 0 or grid.jumps - self._jumps > len(grid.jumpers)
        cluttered = self.watched.size > 2 * self._scanned + SPARE_WATCHES
        if missed or cluttered or not self._travel < self._skin:
            self._scan(grid, crossed)
        else:
            self._watch_jumpers(grid)
            self._recheck_due(grid, crossed)
        self._version, self._drift, self._jumps = grid.version, grid.drift, grid.jumps

    def _move_viewpoints(self, grid: Grid) -> float:
        """Move the viewpoints to their anchors, and return an upper bound on the longest move."""
        longest = 0.0
        for point in self.viewpoints:
            entity_index = point.anchor.site().scene_index if point.anchor.scene_index >= 0 else -1
            if entity_index >= 0:
                x, y = grid.coordinate(entity_index, 0), grid.coordinate(entity_index, 1)
                z = grid.coordinate(entity_index, 2)
                move = abs(x - point.x) + abs(y - point.y) + abs(z - point.z)
                longest = max(longest, move if move < VAST else VAST)  # NaN too
                point.x, point.y, point.z = x, y, z
        return longest

    def _scan(self, grid: Grid, crossed: list[Entity]) -> None:
        spatial_index, watched = self._spatial_index, self.watched
        spatial_index.stamp += 1
        self._skin, self._travel = max(SKIN * grid.side, 1 / VAST), 0.0
        count, watched.size = watched.size, 0
        for index in range(count):
            if self._near.get(watched.items[index]) >= 0:
                self._list(watched.items[index])
        for point in self.viewpoints:
            spatial_index.cells.size = 0
            grid.search(point.x, point.y, point.z, point.reach + self._skin, spatial_index.cells)
            for index in range(spatial_index.cells.size):
                cell = grid.cells[spatial_index.cells.items[index]]
                self._scan_cell(grid, point, cell.members)
        self._scanned = watched.size
        for index in range(watched.size):
            self._recheck_at[index] = self._update_nearness(watched.items[index], crossed)

    def _scan_cell(self, grid: Grid, point: Viewpoint, indices: IntList) -> None:
        for index in range(indices.size):
            entity_index = indices.items[index]
            distance = self._distance(grid, point, entity_index)
            if self._in_skin(point, distance):
                self._list(entity_index)
                self._measure(entity_index, point, distance)

    def _list(self, entity_index: int) -> None:
        if self._spatial_index.marks[entity_index] != self._spatial_index.stamp:
            self._spatial_index.marks[entity_index] = self._spatial_index.stamp
            self._watch(entity_index)
            self._clear(entity_index)

    def _watch(self, entity_index: int) -> None:
        if self.watched.size == len(self._recheck_at):
            self._recheck_at = grown(self._recheck_at, 2 * self.watched.size)
        self._recheck_at[self.watched.size] = 0.0
        self.watched.push(entity_index)

    def _watch_jumpers(self, grid: Grid) -> None:
        ring, ends = len(grid.jumpers), grid.jump_ends
        for point in self.viewpoints:
            limit = (point.reach + self._skin) * (point.reach + self._skin)
            for jump in range(self._jumps, grid.jumps):
                at = 6 * (jump & (ring - 1))
                left = point.distance(ends[at], ends[at + 1], ends[at + 2])
                reached = point.distance(ends[at + 3], ends[at + 4], ends[at + 5])
                if left <= limit or reached <= limit:
                    self._watch(grid.jumpers[jump & (ring - 1)])

    def _recheck_due(self, grid: Grid, crossed: list[Entity]) -> None:
        travel = self._travel
        for index in range(self.watched.size):
            if self._recheck_at[index] <= travel:
                entity_index = self.watched.items[index]
                self._clear(entity_index)
                for point in self.viewpoints:
                    self._measure(entity_index, point, self._distance(grid, point, entity_index))
                self._recheck_at[index] = travel + self._update_nearness(entity_index, crossed)

    def _distance(self, grid: Grid, point: Viewpoint, entity_index: int) -> float:
        at = 3 * entity_index
        return point.distance(grid.points[at], grid.points[at + 1], grid.points[at + 2])

    def _in_skin(self, point: Viewpoint, distance: float) -> bool:
        return distance <= (point.reach + self._skin) * (point.reach + self._skin)

    def _clear(self, entity_index: int) -> None:
        self._spatial_index.outside[entity_index] = self._skin
        self._spatial_index.inside[entity_index] = -1.0

    def _measure(self, entity_index: int, point: Viewpoint, distance: float) -> None:
        """Update the bounds on an object's distance from the edges, given its squared `distance`.

        No square root is needed: d - r is (d**2 - r**2) / (d + r), and within the skin d + r is at
        most `span`.
        """
        spatial_index = self._spatial_index
        span = min(2 * (point.reach + self._skin), VAST)
        outside = (distance - min(point.radius * point.radius, VAST)) / span
        inside = (min(point.reach * point.reach, VAST) - distance) / span
        if outside < spatial_index.outside[entity_index]:  # never for NaN
            spatial_index.outside[entity_index] = outside
        if inside > spatial_index.inside[entity_index]:
            spatial_index.inside[entity_index] = inside

    def _update_nearness(self, entity_index: int, crossed: list[Entity]) -> float:
        """Decide whether an object is near, and return the travel for which that stays certain."""
        spatial_index = self._spatial_index
        was_near = self._near.get(entity_index) >= 0
        near = (
            spatial_index.inside[entity_index] >= 0
            if was_near
            else spatial_index.outside[entity_index] <= 0
        )
        if near != was_near:
            if near:
                self._near.put(entity_index, 0)
            else:
                self._near.discard(entity_index)
            entity = spatial_index.entities[entity_index]
            if entity is not None:
                crossed.append(entity)
        return spatial_index.inside[entity_index] if near else spatial_index.outside[entity_index]

    def closeness(self, entity: Entity) -> float:
        """Return a priority factor that falls from 1 at a viewpoint to 0.25 at its radius.

        An object without a position gets 1.
        """
        grid = self._spatial_index.grid
        entity = entity.site()
        if grid is None or entity.store is None or not entity.store.axes:
            return 1.0
        best = 0.25
        x, y = grid.coordinate(entity.scene_index, 0), grid.coordinate(entity.scene_index, 1)
        z = grid.coordinate(entity.scene_index, 2)
        for point in self.viewpoints:
            distance = point.distance(x, y, z)
            inner = point.radius * point.radius
            if distance < inner:
                best = max(best, 1 / (1 + 3 * (distance / inner)))
        return best
