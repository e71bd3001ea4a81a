"""The simulation. It uses only `Fixed`, ints and the shared generator, so all peers agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Final

import replicast as rc
from replicast.lockstep import Fixed, Simulation, Started

WIDTH, HEIGHT = 1200, 760
STEPS: Final = 3  # in a turn
SPEED: Final = 2  # pixels per step
RANGE: Final = 40
SIGHT: Final = 80
SPACING: Final = 8
RELOAD: Final = 18  # steps
BUILD_TIME: Final = 9
UNIT_HEALTH, BASE_HEALTH = 30, 3000
GOLDEN_ANGLE: Final = Fixed.PI * (3 - Fixed(5).sqrt())


class Thing(rc.Replica):
    """Anything on the map that has a position and can be attacked."""

    x: Fixed = Fixed(0)
    y: Fixed = Fixed(0)
    health: int = UNIT_HEALTH


class Base(Thing):
    """A player's base, which builds replacements for lost units."""

    health: int = BASE_HEALTH
    army: int = 0  # the most units that it keeps
    razed: int = 0  # how many enemy bases its units have destroyed


class Unit(Thing):
    """A soldier that moves in a straight line and shoots at its target."""

    dx: Fixed = Fixed(0)
    dy: Fixed = Fixed(0)
    steps_left: int = 0
    marching: bool = False  # under orders, and so not looking for a fight
    target: Thing | None = None
    fired_at: int = -RELOAD


class Deploy(rc.Message):
    """Each player's first command, which sets the size of their army."""

    army: int = rc.field(min=1, max=5000)


class Move(rc.Message):
    """Orders units to move to a point, in formation."""

    units: list[Unit | None]
    x: int = rc.field(min=0, max=WIDTH)
    y: int = rc.field(min=0, max=HEIGHT)
    fight: bool = False  # whether to attack enemies on the way


class Attack(rc.Message):
    """Orders units to chase and shoot one enemy."""

    units: list[Unit | None]
    target: Thing | None


SCHEMA = rc.Schema("rts", [Thing, Base, Unit, Deploy, Move, Attack])


class Rules:
    """The game's handlers.

    They keep all state in the world, where it is checksummed and rolled back.
    """

    def __init__(self, game: Simulation) -> None:
        self._game = game
        game.on(Started)(self._create_bases)
        game.on(Deploy)(self._deploy)
        game.on(Move)(self._move)
        game.on(Attack)(self._attack)
        game.on(rc.Tick)(self._tick)

    def _create_bases(self, event: Started) -> None:
        players = self._game.players
        for place, player in enumerate(players):
            angle = Fixed.PI * (2 * place + 1) / len(players) + Fixed.PI / 2
            x, y = WIDTH // 2 + 490 * angle.cos(), HEIGHT // 2 + 270 * angle.sin()
            self._game.spawn(Base(x=x, y=y), owner=player)

    # Commands. A player can name any unit, so each handler checks who owns it.

    def _deploy(self, command: Deploy) -> None:
        for base in self._game.world.all(Base):
            if base.net.owner is command.net.sender and not base.army:
                base.army = command.army
                for place in range(command.army):
                    self._build(base, place)

    def _move(self, command: Move) -> None:
        for place, unit in enumerate(_own(command.units, command)):
            unit.target, unit.marching = None, not command.fight
            _send(unit, *_in_formation(Fixed(command.x), Fixed(command.y), place))

    def _attack(self, command: Attack) -> None:
        if command.target is not None and command.target.net.owner is not command.net.sender:
            for unit in _own(command.units, command):
                unit.target, unit.marching = command.target, True

    # Each step

    def _tick(self, event: rc.Tick) -> None:
        units = self._game.world.all(Unit)
        for unit in units:
            if unit.steps_left:
                unit.x += unit.dx
                unit.y += unit.dy
                unit.steps_left -= 1
        if event.tick % STEPS == 0:
            self._fight(units, event.tick)
            self._jostle(units)
        if event.tick % BUILD_TIME == 0:
            armies = Counter(unit.net.owner for unit in units)
            for base in self._game.world.all(Base):
                if armies[base.net.owner] < base.army:
                    self._build(base, self._game.random.randrange(base.army))

    def _build(self, base: Base, place: int) -> None:
        unit = self._game.spawn(Unit(x=base.x, y=base.y), owner=base.net.owner)
        _send(unit, *_in_formation(base.x, base.y, place + 20))

    def _fight(self, units: list[Unit], tick: int) -> None:
        grid = SpatialGrid(self._game.world.all(Thing))
        for unit in units:
            if unit.target is None and not (unit.marching and unit.steps_left):
                unit.target, unit.marching = grid.nearest_enemy(unit), False
            if (target := unit.target) is None:
                continue
            if (target.x - unit.x).hypot(target.y - unit.y) > RANGE:
                _send(unit, target.x, target.y)
            else:
                unit.steps_left = 0
                if tick - unit.fired_at >= RELOAD:
                    unit.fired_at = tick
                    self._hit(target, unit)
        for unit in units:  # despawn last, so that two units can kill each other
            if unit.health <= 0:
                self._game.despawn(unit)

    def _jostle(self, units: list[Unit]) -> None:
        """Nudge each unit that stands on the same spot as another."""
        taken: set[tuple[int, int]] = set()
        for unit in units:
            if (spot := (unit.x // SPACING, unit.y // SPACING)) in taken and unit.net.alive:
                unit.x += self._game.random.randint(-SPEED, SPEED)
                unit.y += self._game.random.randint(-SPEED, SPEED)
            taken.add(spot)

    def _hit(self, target: Thing, attacker: Unit) -> None:
        target.health -= self._game.random.randint(2, 6)
        if isinstance(target, Base) and target.health <= 0:
            target.health = BASE_HEALTH
            for base in self._game.world.all(Base):
                base.razed += base.net.owner is attacker.net.owner


class SpatialGrid:
    """Sorts objects into squares to find nearby enemies quickly.

    Its lists keep spawn order, so ties break the same way on every peer.
    """

    def __init__(self, things: list[Thing]) -> None:
        self._squares: dict[tuple[int, int], dict[object, list[tuple[int, int, Thing]]]] = {}
        for thing in things:
            x, y = int(thing.x), int(thing.y)
            armies = self._squares.setdefault((x // SIGHT, y // SIGHT), defaultdict(list))
            armies[thing.net.owner].append((x, y, thing))

    def nearest_enemy(self, unit: Unit) -> Thing | None:
        """Return the closest enemy within sight of a unit, or None."""
        x, y, own = int(unit.x), int(unit.y), unit.net.owner
        nearest, least = None, SIGHT**2
        for column in range(x // SIGHT - 1, x // SIGHT + 2):
            for row in range(y // SIGHT - 1, y // SIGHT + 2):
                for owner, army in self._squares.get((column, row), {}).items():
                    for other_x, other_y, other in army if owner is not own else ():
                        if (squared := (other_x - x) ** 2 + (other_y - y) ** 2) < least:
                            nearest, least = other, squared
        return nearest


def _own(units: list[Unit | None], command: rc.Message) -> Iterator[Unit]:
    return (unit for unit in units if unit is not None and unit.net.owner is command.net.sender)


def _in_formation(x: Fixed, y: Fixed, place: int) -> tuple[Fixed, Fixed]:
    """Return the position of the unit numbered `place` in a sunflower spiral around a point."""
    radius, angle = SPACING * Fixed(place).sqrt(), GOLDEN_ANGLE * place
    x, y = x + radius * angle.cos(), y + radius * angle.sin()
    return min(max(x, Fixed(0)), Fixed(WIDTH)), min(max(y, Fixed(0)), Fixed(HEIGHT))


def _send(unit: Unit, x: Fixed, y: Fixed) -> None:
    dx, dy = x - unit.x, y - unit.y
    unit.steps_left = steps = dx.hypot(dy) // SPEED + 1
    unit.dx, unit.dy = dx / steps, dy / steps
