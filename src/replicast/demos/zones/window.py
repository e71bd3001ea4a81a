"""Draws what one client sees, with each craft in the colour of the zone that holds it."""

from typing import Final

import pygame

import replicast as rc
from replicast.demos.zones.game import SIDE, SIGHT, TILE, Craft, Ship

NIGHT: Final = pygame.Color(9, 12, 28)
TEXT: Final = "#aab4d4"
COLOURS: Final = {"0,0": "#4cc9f0", "1,0": "#ffb347", "0,1": "#ff7eb6", "1,1": "#56e0b0"}


class Window:
    """The pygame window that shows the four zones."""

    def __init__(self) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("replicast: zones")
        self.closed = False
        self._screen = pygame.display.set_mode((SIDE, SIDE))
        self._font = pygame.font.Font(None, 22)

    def pointer(self) -> rc.Vec2 | None:
        """Return the mouse position, or None if the mouse is outside the window."""
        return rc.Vec2(*pygame.mouse.get_pos()) if pygame.mouse.get_focused() else None

    def show(self, client: rc.Client) -> None:
        """Handle the window's events, and draw one frame of a client's world."""
        for event in pygame.event.get():
            escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            self.closed |= escape or event.type == pygame.QUIT
        for name, colour in COLOURS.items():
            left, top = (TILE * int(part) for part in name.split(","))
            shade = NIGHT.lerp(colour, 0.14 if name == client.zone else 0.06)
            self._screen.fill(shade, (left, top, TILE, TILE))
            self._write(f"zone {name}", colour, (left + 12, top + 10))
        for craft in client.world.all(Craft):
            self._draw(craft)
        status = f"Zone {client.zone}. Numbers count crossings. The mouse steers, and Esc ends."
        self._write(status, TEXT, (12, SIDE - 26))
        pygame.display.flip()

    def _draw(self, craft: Craft) -> None:
        colour, (x, y) = COLOURS.get(craft.zone, TEXT), craft.pos
        if not isinstance(craft, Ship):
            pygame.draw.aacircle(self._screen, colour, craft.pos, 3)
            return
        pygame.draw.aacircle(self._screen, colour, craft.pos, 9, 0 if craft.net.mine else 2)
        name = "you" if craft.net.mine else craft.net.owner.name if craft.net.owner else ""
        self._write(f"{name} ({craft.crossings})", colour, (x + 14, y - 7))
        if craft.net.mine:
            pygame.draw.aacircle(self._screen, NIGHT.lerp(TEXT, 0.3), craft.pos, SIGHT, 1)

    def _write(self, text: str, colour: str, at: tuple[float, float]) -> None:
        self._screen.blit(self._font.render(text, True, colour), at)
