"""Generates the game's pictures. Each is drawn large, scaled down for smooth edges, and cached."""

import functools
from random import Random
from typing import Final

import pygame

from replicast import Vec2
from replicast.demos.arena.game import Item
from replicast.demos.arena.terrain import HEIGHT, MIDDLE, ROCKS, WIDTH, direction

Colour = tuple[int, int, int]
WHITE: Final = (238, 243, 255)
GREY: Final = (135, 147, 182)
FINE: Final = 3  # pictures are drawn this many times larger, and then scaled down
ITEM_HUES: Final = {Item.CROWN: 45, Item.TRIDENT: 130, Item.SHIELD: 205, Item.NOVA: 310}
# The right half of each, from the top. The other half is its mirror image.
HULL: Final = ((0, -23), (5, -9), (8, -3), (18, 9), (18, 17), (8, 11), (5, 15), (0, 12))
SPINE: Final = ((0, -23), (5, -9), (6, 8), (0, 12))
CANOPY: Final = ((0, -11), (2.6, -3), (2, 2), (0, 3))
EMBLEMS: Final = {
    Item.CROWN: ((0, -9), (4, 0), (10, -6), (8, 7), (0, 7)),
    Item.TRIDENT: ((0, -11), (2, 1), (5, 0), (9, -8), (8, 4), (2, 6), (1.5, 11), (0, 11)),
    Item.SHIELD: ((0, -10), (8, -6), (7, 4), (0, 11)),
    Item.NOVA: ((0, -12), (2, -4), (7, -7), (4, -2), (12, 0), (4, 2), (7, 7), (2, 4), (0, 12)),
}


def tint(hue: int, light: float = 62) -> Colour:
    """Return a saturated colour with a hue in degrees and a lightness from 0 to 100."""
    colour = pygame.Color.from_hsla(hue % 360, 95, light, 100)
    return colour.r, colour.g, colour.b


def put(screen: pygame.Surface, picture: pygame.Surface, pos: Vec2, flags: int = 0) -> None:
    """Draw a picture centred on `pos`."""
    screen.blit(picture, picture.get_rect(center=pos), special_flags=flags)


def shine(screen: pygame.Surface, pos: Vec2, hue: int, radius: float, light: float = 50) -> None:
    """Add a round glow to the screen at `pos`."""
    put(screen, _glow(hue, max(1, int(radius)), int(light) // 5 * 5), pos, pygame.BLEND_RGB_ADD)


@functools.lru_cache(maxsize=4096)
def _glow(hue: int, radius: int, light: int) -> pygame.Surface:
    glow = pygame.Surface((2 * radius, 2 * radius))
    for ring in range(radius, 0, -1):
        colour = [part * (1 - (ring - 1) / radius) ** 2 for part in tint(hue, light)]
        pygame.draw.circle(glow, [int(part) for part in colour], (radius, radius), ring)
    return glow


@functools.lru_cache(maxsize=512)
def text(words: str, size: int, colour: Colour = WHITE) -> pygame.Surface:
    """Render a line of text.

    Players write some of it, so this guards against NULs and zero-width text, which SDL refuses.
    """
    font, words = _font(size * FINE), "".join(filter(str.isprintable, words))
    large = font.render(words if font.size(words)[0] else " ", True, colour)
    return pygame.transform.smoothscale_by(large, 1 / FINE)


@functools.cache
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, size)


@functools.lru_cache(maxsize=2048)
def ship(hue: int, heading: int, flashing: bool) -> pygame.Surface:
    """Return the picture of a ship at a heading in degrees. It is white while `flashing`."""
    large = pygame.Surface((52 * FINE, 52 * FINE), pygame.SRCALPHA)
    large.fill((*tint(hue), 0))
    for half, light in (HULL, 26), (SPINE, 58), (CANOPY, 94):
        corners = _mirrored(large, half, heading + 90)
        pygame.draw.polygon(large, WHITE if flashing else tint(hue, light), corners)
        pygame.draw.polygon(large, tint(hue, 72), corners, FINE + 1)
    return pygame.transform.smoothscale_by(large, 1 / FINE)


@functools.cache
def emblem(item: Item, size: int) -> pygame.Surface:
    """Return an item's icon, `size` pixels wide."""
    large, colour = pygame.Surface((28 * FINE,) * 2, pygame.SRCALPHA), tint(ITEM_HUES[item], 72)
    large.fill((*colour, 0))
    pygame.draw.polygon(large, colour, _mirrored(large, EMBLEMS[item], 0))
    return pygame.transform.smoothscale(large, (size, size))


def _mirrored(
    large: pygame.Surface, half: tuple[tuple[float, float], ...], turn: float
) -> list[pygame.Vector2]:
    corners = [*half, *((-x, y) for x, y in reversed(half))]
    return [pygame.Vector2(it).rotate(turn) * FINE + large.get_rect().center for it in corners]


def backdrop() -> pygame.Surface:
    """Return the picture of the empty arena, with its stars, rocks and walls."""
    rng, clouds = Random(4), pygame.Surface((WIDTH // 8, HEIGHT // 8))
    clouds.fill((5, 7, 18))
    for _ in range(70):
        x = rng.uniform(0, 160)
        pos = Vec2(x, 75 - x * 0.38 + rng.gauss(0, 17))
        shine(clouds, pos, int(290 - x * 0.6 + rng.gauss(0, 14)), rng.uniform(12, 40), 5)
    sky = pygame.transform.smoothscale(pygame.transform.gaussian_blur(clouds, 2), (WIDTH, HEIGHT))
    for _ in range(520):
        pos, size = Vec2(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT)), rng.random() ** 5
        shine(
            sky,
            pos,
            rng.choice((205, 220, 35)),
            1 + 3 * size,
            rng.uniform(12, 40) + 55 * size,
        )
    for radius in 60, 66:
        pygame.draw.aacircle(sky, (52, 56, 98), MIDDLE, radius, 1)
    for centre, radius in ROCKS:
        put(sky, _rock(radius, rng), centre)
    pygame.draw.rect(sky, (50, 66, 130), sky.get_rect(), 2)
    return sky


def _rock(radius: int, rng: Random) -> pygame.Surface:
    """Return the picture of a rock, with flat facets lit from the upper left."""
    size = (radius + 4) * FINE
    large, middle = pygame.Surface((2 * size, 2 * size), pygame.SRCALPHA), Vec2(size, size)
    turns = [turn + rng.uniform(-9, 9) for turn in range(0, 360, 30)]
    rim = [direction(turn) * radius * rng.uniform(0.96, 1.06) for turn in turns]
    ridge = [direction(turn + 15) * radius * rng.uniform(0.45, 0.7) for turn in turns]
    for at in range(len(turns)):
        a, b, c, d = rim[at - 1], rim[at], ridge[at - 1], ridge[at]
        for facet in (a, b, c), (b, c, d), (c, d, Vec2()):
            lit = 0.42 - sum(map(sum, facet)) / radius / 10 + rng.uniform(-0.06, 0.06)
            colour = pygame.Color(14, 16, 34).lerp((118, 126, 168), min(1, max(0, lit)))
            pygame.draw.polygon(large, colour, [middle + corner * FINE for corner in facet])
    return pygame.transform.smoothscale_by(large, 1 / FINE)
