"""Draws one client's replicas exactly as they arrive, with no smoothing."""

import math
import time
from typing import Final

import pygame

import replicast as rc
from replicast.demos.swarm.game import HEIGHT, TICK_RATE, WIDTH, Bird, Hawk

NIGHT: Final = (9, 12, 28)
FLOCK_COLOURS: Final = ("#4cc9f0", "#7b8cff", "#c77dff", "#ff7eb6", "#56e0b0")
SCARED: Final = "#fff3c4"
HAWK: Final = "#ffb347"
TEXT: Final = "#aab4d4"
TRAIL_FADE: Final = 90  # of 255, each frame
TURNS: Final = 72  # pictures of a bird, around the circle
BIRD_OUTLINE: Final = ((5, 0), (-4, 3), (-2, 0), (-4, -3))
BIRD_SIZE: Final = 12


class Window:
    """The pygame window that shows the birds and hawks."""

    def __init__(self, title: str) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption(title)
        self.closed = False
        self._screen = pygame.display.set_mode((WIDTH, HEIGHT))
        self._font = pygame.font.Font(None, 22)
        self._sky = pygame.Surface((WIDTH, HEIGHT))
        self._sky.fill(NIGHT)
        self._dusk = self._sky.copy()
        self._dusk.set_alpha(TRAIL_FADE)
        self._calm = [_pictures(colour) for colour in FLOCK_COLOURS]
        self._scared = _pictures(SCARED)
        self._due = 0.0

    def pointer(self) -> tuple[int, int] | None:
        """Return the mouse position, or None if the mouse is outside the window."""
        return pygame.mouse.get_pos() if pygame.mouse.get_focused() else None

    def show(self, client: rc.Client) -> None:
        """Draw a frame, if one is due."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = max(self._due + 1 / TICK_RATE, now)
        for event in pygame.event.get():
            escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            self.closed |= escape or event.type == pygame.QUIT
        self._draw_birds(client.world.all(Bird))
        for hawk in client.world.all(Hawk):
            self._draw_hawk(hawk)
        status = (
            f"{len(client.world):,} objects, {client.stats.rtt * 1000:.0f} ms round trip."
            " Your hawk follows the mouse. Esc ends."
            if client.ready
            else f"Joining: {client.progress:.0%}"
        )
        self._screen.blit(self._font.render(status, True, TEXT), (14, HEIGHT - 28))
        pygame.display.flip()

    def _draw_birds(self, birds: list[Bird]) -> None:
        sky, half = self._sky, BIRD_SIZE / 2
        sky.blit(self._dusk, (0, 0))
        for bird in birds:
            x, y = bird.pos
            pictures = self._scared if bird.scared else self._calm[bird.flock]
            sky.blit(pictures[round(bird.heading / 360 * TURNS) % TURNS], (x - half, y - half))
        self._screen.blit(sky, (0, 0))

    def _draw_hawk(self, hawk: Hawk) -> None:
        owner = hawk.net.owner
        name = "you" if hawk.net.mine else owner.name if owner else ""
        pygame.draw.circle(self._screen, HAWK, hawk.pos, 9, 0 if hawk.net.mine else 2)
        label = self._font.render(f"{name}: {hawk.caught}", True, HAWK)
        self._screen.blit(label, hawk.pos + rc.Vec2(14, -7))


def _pictures(colour: str) -> list[pygame.Surface]:
    """Return a picture of a bird at each heading, drawn large and scaled down for smooth edges."""
    scale, pictures = 4, []
    middle = pygame.Vector2(BIRD_SIZE / 2)
    for turn in range(TURNS):
        large = pygame.Surface((BIRD_SIZE * scale,) * 2, pygame.SRCALPHA)
        corners = (
            pygame.Vector2(each).rotate_rad(math.tau * turn / TURNS) for each in BIRD_OUTLINE
        )
        pygame.draw.polygon(large, colour, [(middle + corner) * scale for corner in corners])
        pictures.append(pygame.transform.smoothscale(large, (BIRD_SIZE, BIRD_SIZE)))
    return pictures
