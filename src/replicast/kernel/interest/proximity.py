# cython: boundscheck=False
"""Which objects are near one player's viewpoints.

An object comes near inside a viewpoint's radius, and stops being near only outside the radius plus
the margin, so one that hovers on the edge does not flicker.

Most objects are far from either edge, and move little in a tick. So a *survey* lists all that are
within a skin of being near, and notes how far each is from the edge that matters to it. From then
on the sight only adds up the *travel*, the most by which any distance can have changed, and looks
again at an object once that has used up its distance, or if it jumps. When the travel has used up
the skin, it is time for another survey. The result is exactly that of looking at all, every tick.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import grown, ints, reals
from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.interest.grid import Grid
from replicast.kernel.tables.entity import Entity

SKIN: Final = 0.25  # of a cell's side
VAST: Final = 1e300  # squares stop here, so that their differences are numbers
SPARE_WATCHES: Final = 64


class SpatialIndex:
    """The objects of one world by seat, and the scratch space that its viewers take turns with."""

    def __init__(self) -> None:
        self.seats: list[Entity | None] = []
        self.touched: list[Entity] = []  # spawned, despawned or otherwise to be looked at again
        self.grid: Grid | None = None  # made when the first viewpoint is
        self.ties = 0
        self.cells = IntList()
        self.stamp = 0  # of the survey in hand
        # By seat: the last survey that listed it, and no more than how far it is outside every
        # radius, and inside some reach.
        self.marks = ints(1)
        self.outside = reals(1)
        self.inside = reals(1)


class Viewpoint:
    """Follows `anchor` while that lives, and then stays where it last was."""

    def __init__(self, anchor: Entity, radius: float, margin: float) -> None:
        self.anchor = anchor
        self.radius = radius
        self.reach = radius + margin
        self.x = self.y = self.z = float("nan")

    def distance(self, x: float, y: float, z: float) -> float:
        """The square of it."""
        dx, dy, dz = x - self.x, y - self.y, z - self.z
        square = dx * dx + dy * dy + dz * dz
        return VAST if square > VAST else square


class AreaOfInterest:
    def __init__(self, scene: SpatialIndex) -> None:
        self.viewpoints: list[Viewpoint] = []
        self._scene = scene
        self._near = IntMap()
        self._watched = IntList()  # the seats that are near or nearly so, some perhaps twice
        self._alarms = reals(8)  # for each, the travel at which to look again
        self._surveyed = 0  # how many there were after the survey
        self._skin = self._travel = 0.0
        self._version = -1  # these three are the grid's, as of the last look
        self._drift = 0.0
        self._jumps = 0

    def invalidate(self) -> None:
        self._version = -1

    def near(self, entity: Entity) -> bool:
        return self._near.get(entity.seat) >= 0

    def size(self) -> int:
        return self._near.size

    def seats(self) -> list[int]:
        """Those of the objects that are near."""
        return self._near.members()

    def forget(self, entity: Entity) -> None:
        """The entity is gone. Its seat's next holder must come near by its own position."""
        self._near.discard(entity.seat)

    def look(self, crossed: list[Entity]) -> None:
        """Append the objects that came near, or ceased to be, since the last look."""
        scene = self._scene
        grid = scene.grid
        if grid is None or grid.version == self._version:
            return
        if len(scene.marks) < len(scene.seats):
            scene.marks = grown(scene.marks, 2 * len(scene.seats))
            scene.outside, scene.inside = reals(len(scene.marks)), reals(len(scene.marks))
        self._travel += self._move_viewpoints(grid) + (grid.drift - self._drift)
        missed = self._version < 0 or grid.jumps - self._jumps > len(grid.jumpers)
        cluttered = self._watched.size > 2 * self._surveyed + SPARE_WATCHES
        if missed or cluttered or not self._travel < self._skin:
            self._survey(grid, crossed)
        else:
            self._watch_jumpers(grid)
            self._answer_alarms(grid, crossed)
        self._version, self._drift, self._jumps = grid.version, grid.drift, grid.jumps

    def _move_viewpoints(self, grid: Grid) -> float:
        """Returns at least the longest of their moves."""
        longest = 0.0
        for point in self.viewpoints:
            seat = point.anchor.seat
            if seat >= 0:
                x, y = grid.coordinate(seat, 0), grid.coordinate(seat, 1)
                z = grid.coordinate(seat, 2)
                move = abs(x - point.x) + abs(y - point.y) + abs(z - point.z)
                longest = max(longest, move if move < VAST else VAST)  # NaN too
                point.x, point.y, point.z = x, y, z
        return longest

    def _survey(self, grid: Grid, crossed: list[Entity]) -> None:
        scene, watched = self._scene, self._watched
        scene.stamp += 1
        self._skin, self._travel = max(SKIN * grid.side, 1 / VAST), 0.0
        count, watched.size = watched.size, 0
        for index in range(count):
            if self._near.get(watched.items[index]) >= 0:
                self._list(watched.items[index])
        for point in self.viewpoints:
            scene.cells.size = 0
            grid.search(point.x, point.y, point.z, point.reach + self._skin, scene.cells)
            for index in range(scene.cells.size):
                cell = grid.cells[scene.cells.items[index]]
                self._survey_cell(grid, point, cell.seats)
        self._surveyed = watched.size
        for index in range(watched.size):
            self._alarms[index] = self._judge(watched.items[index], crossed)

    def _survey_cell(self, grid: Grid, point: Viewpoint, seats: IntList) -> None:
        for index in range(seats.size):
            seat = seats.items[index]
            distance = self._distance(grid, point, seat)
            if self._in_skin(point, distance):
                self._list(seat)
                self._measure(seat, point, distance)

    def _list(self, seat: int) -> None:
        if self._scene.marks[seat] != self._scene.stamp:
            self._scene.marks[seat] = self._scene.stamp
            self._watch(seat)
            self._clear(seat)

    def _watch(self, seat: int) -> None:
        if self._watched.size == len(self._alarms):
            self._alarms = grown(self._alarms, 2 * self._watched.size)
        self._alarms[self._watched.size] = 0.0
        self._watched.push(seat)

    def _watch_jumpers(self, grid: Grid) -> None:
        ring = len(grid.jumpers)
        for point in self.viewpoints:
            for jump in range(self._jumps, grid.jumps):
                slot = jump & (ring - 1)
                for end in range(2):
                    at = 6 * slot + 3 * end
                    x, y, z = grid.jump_ends[at], grid.jump_ends[at + 1], grid.jump_ends[at + 2]
                    if self._in_skin(point, point.distance(x, y, z)):
                        self._watch(grid.jumpers[slot])
                        break

    def _answer_alarms(self, grid: Grid, crossed: list[Entity]) -> None:
        travel = self._travel
        for index in range(self._watched.size):
            if self._alarms[index] <= travel:
                seat = self._watched.items[index]
                self._clear(seat)
                for point in self.viewpoints:
                    self._measure(seat, point, self._distance(grid, point, seat))
                self._alarms[index] = travel + self._judge(seat, crossed)

    def _distance(self, grid: Grid, point: Viewpoint, seat: int) -> float:
        at = 3 * seat
        return point.distance(grid.points[at], grid.points[at + 1], grid.points[at + 2])

    def _in_skin(self, point: Viewpoint, distance: float) -> bool:
        return distance <= (point.reach + self._skin) * (point.reach + self._skin)

    def _clear(self, seat: int) -> None:
        self._scene.outside[seat] = self._skin
        self._scene.inside[seat] = -1.0

    def _measure(self, seat: int, point: Viewpoint, distance: float) -> None:
        """d - r is (d**2 - r**2) / (d + r), and within the skin d + r is at most `span`."""
        scene = self._scene
        span = min(2 * (point.reach + self._skin), VAST)
        outside = (distance - min(point.radius * point.radius, VAST)) / span
        inside = (min(point.reach * point.reach, VAST) - distance) / span
        if outside < scene.outside[seat]:  # never for NaN
            scene.outside[seat] = outside
        if inside > scene.inside[seat]:
            scene.inside[seat] = inside

    def _judge(self, seat: int, crossed: list[Entity]) -> float:
        """Act on what was measured, and return the travel for which the verdict is sure to hold."""
        scene = self._scene
        was_near = self._near.get(seat) >= 0
        near = scene.inside[seat] >= 0 if was_near else scene.outside[seat] <= 0
        if near != was_near:
            if near:
                self._near.put(seat, 0)
            else:
                self._near.discard(seat)
            entity = scene.seats[seat]
            if entity is not None:
                crossed.append(entity)
        return scene.inside[seat] if near else scene.outside[seat]

    def closeness(self, entity: Entity) -> float:
        """1 at a viewpoint, or with no position; a quarter at the radius and beyond."""
        grid = self._scene.grid
        if entity.parent is not None:
            entity = entity.parent
        if grid is None or entity.store is None or not entity.store.axes:
            return 1.0
        best = 0.25
        x, y = grid.coordinate(entity.seat, 0), grid.coordinate(entity.seat, 1)
        z = grid.coordinate(entity.seat, 2)
        for point in self.viewpoints:
            distance = point.distance(x, y, z)
            inner = point.radius * point.radius
            if distance < inner:
                best = max(best, 1 / (1 + 3 * (distance / inner)))
        return best
