"""Draws the world straight from the replicas, which are smooth already, and adds the sparks."""

import math
import random
from dataclasses import dataclass
from typing import Final

import pygame

from replicast import Vec2
from replicast.demos.arena import art
from replicast.demos.arena.game import HEALTH, Beam, Blast, Item, Match, Mine, Pickup, Ship
from replicast.demos.arena.terrain import direction

BEAM_SECONDS: Final = 0.16
BLAST_SECONDS: Final = 0.45
MAX_SPARKS: Final = 900


@dataclass(slots=True)
class _Spark:
    """One particle of an explosion or an engine trail."""

    pos: pygame.Vector2
    velocity: pygame.Vector2
    hue: int
    life: float  # seconds


class Scene:
    """Draws the arena and its objects, and local effects such as sparks and screen shake."""

    def __init__(self) -> None:
        self.ghosts = False  # whether to mark each ship's latest received position
        self._backdrop = art.backdrop()
        self._sparks: list[_Spark] = []
        # Each effect, with the time when it began.
        self._cues: list[tuple[float, Beam | Blast]] = []
        self._time = 0.0
        self._shake = 0.0

    def draw(self, screen: pygame.Surface, match: Match, elapsed: float) -> None:
        """Advance the effects by `elapsed` seconds, and draw one frame."""
        world = match.net.world
        self._time += elapsed
        while match.cues:
            self._begin(match.cues.popleft())
        screen.blit(self._backdrop, (0, 0))
        for mine in world.all(Mine):
            self._draw_mine(screen, mine)
        self._draw_sparks(screen, elapsed)
        self._cues = [(began, cue) for began, cue in self._cues if self._time < began + 1]
        for began, cue in self._cues:
            if isinstance(cue, Beam):
                _draw_beam(screen, cue, 1 - (self._time - began) / BEAM_SECONDS)
            else:
                _draw_blast(screen, cue, 1 - (self._time - began) / BLAST_SECONDS)
        for ship in world.all(Ship):
            if ship.health:
                self._draw_ship(screen, ship, match)
        for pickup in world.all(Pickup):
            if pickup.holder or pickup.since <= match.clock:
                self._draw_pickup(screen, pickup)
        self._shake *= math.exp(-9 * elapsed)
        screen.scroll(*(round(random.uniform(-1, 1) * self._shake) for _ in "xy"))

    def _begin(self, cue: Beam | Blast) -> None:
        self._cues.append((self._time, cue))
        if isinstance(cue, Blast):
            self._shake = max(self._shake, min(cue.radius / 20, 10))
            self._scatter(cue.pos, cue.hue, 60, cue.radius * 6)
            self._scatter(cue.pos, 35, 30, cue.radius * 3)
        elif cue.hit:
            self._scatter(cue.end, 40, 10, 320)

    def _scatter(self, pos: Vec2, hue: int, count: int, speed: float) -> None:
        for _ in range(count):
            velocity = pygame.Vector2(speed * random.random(), 0).rotate(random.uniform(0, 360))
            self._sparks.append(
                _Spark(pygame.Vector2(pos), velocity, hue, random.uniform(0.3, 0.8))
            )

    def _draw_sparks(self, screen: pygame.Surface, elapsed: float) -> None:
        self._sparks = [spark for spark in self._sparks[-MAX_SPARKS:] if spark.life > 0]
        for spark in self._sparks:
            art.shine(
                screen, Vec2(*spark.pos), spark.hue, 2 + 13 * spark.life, 20 + 80 * spark.life
            )
            spark.pos += spark.velocity * elapsed
            spark.velocity *= math.exp(-3.5 * elapsed)
            spark.life -= elapsed

    def _draw_ship(self, screen: pygame.Surface, ship: Ship, match: Match) -> None:
        pos, tail = ship.pos, ship.pos - direction(ship.heading) * 15
        if (speed := ship.velocity.length()) > 40:
            self._sparks.append(
                _Spark(
                    pygame.Vector2(tail), pygame.Vector2(), ship.hue, min(0.8, 0.3 + speed / 1500)
                )
            )
        art.shine(screen, pos, ship.hue, 58, 20)
        art.shine(screen, tail, ship.hue, random.uniform(13, 18), 80)
        flashing = match.clock < ship.hurt_at + 2 or (ship.protected and match.clock % 8 < 2)
        art.put(screen, art.ship(ship.hue, round(ship.heading / 2) * 2, flashing), pos)
        art.put(screen, art.text(ship.name, 18, art.tint(ship.hue, 80)), pos + Vec2(0, 44))
        bar = pygame.Rect(pos + Vec2(-18, 31), (36, 3))
        screen.fill((44, 50, 82), bar)
        screen.fill(art.tint(ship.health + 10), (bar.topleft, (36 * ship.health / HEALTH, 3)))
        if self.ghosts:
            pygame.draw.aacircle(screen, art.WHITE, ship.net.latest("pos"), 20, 1)

    def _draw_mine(self, screen: pygame.Surface, mine: Mine) -> None:
        hue = mine.layer.hue if mine.layer else 0
        art.shine(screen, mine.pos, hue, 24 + 5 * math.sin(self._time * 7), 35)
        for turn in 0, 60, 120:
            spike = direction(turn + self._time * 60) * 10
            pygame.draw.aaline(screen, art.tint(hue, 75), mine.pos - spike, mine.pos + spike)
        pygame.draw.aacircle(screen, art.tint(hue, 18), mine.pos, 6)
        pygame.draw.aacircle(screen, art.tint(hue, 75), mine.pos, 6, 1)

    def _draw_pickup(self, screen: pygame.Surface, pickup: Pickup) -> None:
        item, holder, hue = pickup.item, pickup.holder, art.ITEM_HUES[pickup.item]
        if holder is None:
            pos = pickup.pos + Vec2(0, 3 * math.sin(self._time * 3 + hue))
            pygame.draw.aacircle(screen, art.tint(hue, 55), pos, 20, 1)
            art.put(screen, art.text(item, 16, art.tint(hue, 75)), pos + Vec2(0, 31))
        elif item is Item.SHIELD:
            pygame.draw.aacircle(screen, art.tint(hue, 75), holder.pos, 28, 2)
            return
        elif item is Item.CROWN:
            pos = holder.pos + Vec2(0, -37)
        else:
            pos = holder.pos + direction(self._time * 200 + hue) * 36
        size = 18 if holder and item is not Item.CROWN else 28
        art.shine(screen, pos, hue, size * 1.7, 35)
        art.put(screen, art.emblem(item, size), pos)


def _draw_beam(screen: pygame.Surface, beam: Beam, strength: float) -> None:
    if strength > 0:
        hue, way = beam.ship.hue, (beam.end - beam.ship.pos).normalized()
        muzzle = beam.ship.pos + way * 22
        for along in range(0, int(muzzle.distance(beam.end)), 5):
            art.shine(screen, muzzle + way * along, hue, 10, 30 * strength)
        pygame.draw.aaline(screen, art.tint(hue, 45 + 50 * strength), muzzle, beam.end)
        art.shine(screen, muzzle, hue, 24, 85 * strength)
        art.shine(screen, beam.end, hue, 34 if beam.hit else 12, 85 * strength)


def _draw_blast(screen: pygame.Surface, blast: Blast, strength: float) -> None:
    if strength > 0:
        radius = blast.radius * (1 - strength**3)
        art.shine(screen, blast.pos, blast.hue, min(blast.radius * 1.3, 130), 85 * strength)
        colour = art.tint(blast.hue, 20 + 65 * strength)
        pygame.draw.aacircle(screen, colour, blast.pos, radius, 1 + int(5 * strength))
