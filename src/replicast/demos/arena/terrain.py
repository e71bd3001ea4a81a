"""The arena's walls and rocks. They never change, so every node has them and nothing is sent."""

import math
from collections.abc import Sequence
from random import Random
from typing import Final

from replicast import Vec2

WIDTH: Final = 1280
HEIGHT: Final = 720
BELOW_PANELS: Final = 260
MIDDLE: Final = Vec2(WIDTH / 2, HEIGHT / 2)
BOUNCE: Final = 0.6  # the share of its speed that a ship keeps
ROCKS: Final = (
    (Vec2(330, 215), 56),
    (Vec2(950, 505), 56),
    (Vec2(455, 490), 42),
    (Vec2(825, 230), 42),
    (Vec2(150, 430), 30),
    (Vec2(1130, 290), 30),
    (Vec2(590, 125), 26),
    (Vec2(690, 595), 26),
)


def direction(degrees: float) -> Vec2:
    """Return the unit vector at an angle in degrees."""
    return Vec2(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))


def bearing(way: Sequence[float]) -> float:
    """Return a vector's angle in degrees, from 0 up to 360."""
    return math.degrees(math.atan2(way[1], way[0])) % 360


def distance_to(start: Vec2, way: Vec2, centre: Vec2, radius: float) -> float:
    """Return the distance along a ray to a circle, or infinity if the ray misses it."""
    offset = centre - start
    along = offset.dot(way)
    depth = radius**2 - (offset.dot(offset) - along**2)
    return max(0, along - math.sqrt(depth)) if along > 0 and depth >= 0 else math.inf


def clearance(start: Vec2, way: Vec2) -> float:
    """Return how far a ray goes before it meets a rock."""
    return min(distance_to(start, way, centre, radius) for centre, radius in ROCKS)


def collide(pos: Vec2, velocity: Vec2, radius: float) -> tuple[Vec2, Vec2]:
    """Return a circle's position and velocity after it bounces off any wall or rock it overlaps."""
    overlaps = [
        (radius - pos.x, Vec2(1, 0)),
        (radius - pos.y, Vec2(0, 1)),
        (radius + pos.x - WIDTH, Vec2(-1, 0)),
        (radius + pos.y - HEIGHT, Vec2(0, -1)),
    ]
    for centre, size in ROCKS:
        if (depth := size + radius - pos.distance(centre)) > 0:
            overlaps.append((depth, (pos - centre).normalized()))
    for depth, outward in overlaps:
        if depth > 0:
            pos += outward * depth
            velocity -= outward * min(0, velocity.dot(outward)) * (1 + BOUNCE)
    return pos, velocity


def open_spot(rng: Random, away_from: Sequence[Vec2]) -> Vec2:
    """Return a random place clear of the rocks and panels.

    Of a few candidates, it picks the farthest from `away_from`.
    """
    spots = [
        Vec2(rng.uniform(60, WIDTH - 60), rng.uniform(BELOW_PANELS, HEIGHT - 60)) for _ in range(8)
    ]
    spot = max(spots, key=lambda spot: min(map(spot.distance, away_from), default=0))
    return collide(spot, Vec2(), 40)[0]
