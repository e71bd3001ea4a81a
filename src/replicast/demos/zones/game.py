"""The game. It has no code for moving objects between zones, because the cluster does that."""

import math
import random
from typing import Final

import replicast as rc
from replicast.cluster import Atlas, Tiles, Zone

TILE: Final = 350
SIDE: Final = 2 * TILE
SIGHT: Final = 170
SPEED: Final = 170.0
DRONES_PER_ZONE: Final = 40
PRECISION: Final = 0.01


class Steer(rc.Input):
    """The direction in which a pilot wants to fly."""

    towards: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01)  # of length 1 at most


class Weather(rc.Replica):
    """A switch that stops the drones.

    One zone holds it and shares it, so any pilot can call it from any zone.
    """

    still: bool = False

    @rc.call(by=rc.EVERYONE)
    def calm(self, still: bool) -> None:
        """Stop or restart the drones."""
        self.still = still


class Craft(rc.Replica, position="pos"):
    """Anything that flies. It records its zone, and how many borders it has crossed."""

    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=PRECISION, smooth=True)
    zone: str = ""
    crossings: int = 0

    def on_spawn(self, reason: rc.SpawnReason) -> None:
        """Record this craft's zone, and count a crossing if it came from another."""
        if isinstance(node := self.net.node, Zone):
            self.zone = node.name
            self.crossings += reason is rc.SpawnReason.CAME_INTO_VIEW


class Drone(Craft):
    """A craft with no owner, which drifts across the map."""

    velocity: rc.Vec2 = rc.Vec2()

    def drift(self, dt: float) -> None:
        """Move for one tick, and bounce off the edges of the map."""
        self.pos += self.velocity * dt
        (x, y), (dx, dy) = self.pos, self.velocity
        if not (0 < x < SIDE and 0 < y < SIDE):
            self.velocity = rc.Vec2(_inwards(x, dx), _inwards(y, dy))


class Ship(Craft):
    """A player's craft, whose position that player's client predicts."""

    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=PRECISION, smooth=True, predicted=True)

    @rc.predict
    def fly(self, steer: Steer, dt: float) -> None:
        """Move the ship by one tick of input, keeping it on the map."""
        x, y = self.pos + steer.towards * (SPEED * dt / max(1, math.hypot(*steer.towards)))
        self.pos = rc.Vec2(min(max(x, 0), SIDE), min(max(y, 0), SIDE))


def _inwards(place: float, speed: float) -> float:
    return speed if 0 < place < SIDE else math.copysign(speed, SIDE / 2 - place)


def setup(zone: Zone) -> None:
    """Fill a new zone with drones, and register its handlers."""
    left, top, right, bottom = zone.bounds or (0, 0, SIDE, SIDE)
    rng = random.Random(zone.name)

    def anywhere() -> rc.Vec2:
        return rc.Vec2(rng.uniform(left, right), rng.uniform(top, bottom))

    for _ in range(DRONES_PER_ZONE):
        velocity = rc.Vec2(rng.uniform(-60, 60), rng.uniform(-60, 60))
        zone.spawn(Drone(pos=anywhere(), velocity=velocity))
    if zone.name == "0,0":
        zone.share(zone.spawn(Weather()))

    @zone.on(rc.Joined)
    def welcome(event: rc.Joined) -> None:
        event.player.see_around(zone.spawn(Ship(pos=anywhere()), owner=event.player), SIGHT)

    @zone.on(rc.Tick)
    def drift(tick: rc.Tick) -> None:
        if not any(weather.still for weather in zone.world.all(Weather) + zone.ghosts(Weather)):
            for drone in zone.world.all(Drone):
                drone.drift(tick.dt)


schema = rc.Schema("zones", [Steer, Weather, Drone, Ship])
atlas = Atlas(schema, setup, tiles=Tiles(2, 2, size=TILE, border=SIGHT), grace=5)
