"""A computer pilot that uses the same keys as a person. It flies bots and players with no window.

It keeps no state. Its behaviour varies with sine waves of the match's clock, at a different phase
for each ship.
"""

import math
from typing import Final

import replicast as rc
from replicast.demos.arena.game import RANGE, SECOND, Item, Keys, Pickup, Ship, match_in
from replicast.demos.arena.terrain import MIDDLE, ROCKS, bearing, clearance

NAMES: Final = (
    *("Vega", "Rigel", "Altair", "Deneb", "Mira", "Castor"),
    *("Spica", "Pollux", "Sirius", "Capella", "Antares", "Electra"),
)
TURN: Final = 9.0  # degrees a tick
TREMOR: Final = 13.0  # degrees by which its aim wanders
STANDOFF: Final = 240.0  # the distance that it likes to fight at


def steer(ship: Ship) -> Keys:
    """Return the keys that a bot presses for this ship in this tick."""
    time = match_in(ship.net.world).clock / SECOND + ship.hue
    foe = min(
        _foes(ship),
        key=lambda foe: ship.pos.distance(foe.pos) / (2 if foe.holds(Item.CROWN) else 1),
        default=None,
    )
    to_foe = (foe.pos if foe else MIDDLE) - ship.pos
    course = _course(ship, to_foe, math.sin(time * 0.9))
    error = math.remainder(bearing(to_foe) + TREMOR * math.sin(time * 4.3) - ship.heading, 360)
    in_sight = to_foe.length() < min(RANGE, clearance(ship.pos, to_foe.normalized()))
    return Keys(
        up=course.y < -0.38,
        down=course.y > 0.38,
        left=course.x < -0.38,
        right=course.x > 0.38,
        aim=ship.heading + max(-TURN, min(TURN, error)),
        fire=foe is not None and in_sight and abs(error) < 20 and math.sin(time * 2.1) > -0.3,
        dash=ship.health < 50 and math.sin(time * 1.3) > 0.8,
        mine=math.sin(time * 0.7) > 0.99,
    )


def is_cornered(ship: Ship) -> bool:
    """Return whether an enemy is close enough for a bot to set off its nova."""
    return any(ship.pos.distance(foe.pos) < 130 for foe in _foes(ship))


def _foes(ship: Ship) -> list[Ship]:
    return [other for other in ship.net.world.all(Ship) if other is not ship and other.health]


def _course(ship: Ship, to_foe: rc.Vec2, circling: float) -> rc.Vec2:
    """Return the direction to fly: to a nearby pickup or around the enemy, avoiding the rocks."""
    world, ahead = ship.net.world, to_foe.normalized()
    course = ahead * (to_foe.length() / STANDOFF - 1) + rc.Vec2(-ahead.y, ahead.x) * circling
    course += (MIDDLE - ship.pos) / 450  # or fights drift to the walls
    for pickup in world.all(Pickup):
        lure = 500 if pickup.item is Item.CROWN else 170
        loose = pickup.holder is None and pickup.since <= match_in(world).clock
        if loose and ship.pos.distance(pickup.pos) < lure:
            course = pickup.pos - ship.pos
            break
    course = course.normalized()
    for centre, radius in ROCKS:
        if ship.pos.distance(centre) < radius + 45:
            out = (ship.pos - centre).normalized()
            course += out * 0.7 + rc.Vec2(-out.y, out.x) * 0.7
    return course.normalized()
