"""Draws the world and turns mouse input into commands. It never changes the world directly."""

import time
from typing import Final

import pygame

from replicast.demos.rts.game import (
    BASE_HEALTH,
    HEIGHT,
    UNIT_HEALTH,
    WIDTH,
    Attack,
    Base,
    Move,
    Thing,
    Unit,
)
from replicast.lockstep import Match

GROUND, GRID, PANEL, TEXT, WHITE = "#17211c", "#1d2a23", "#0c120f", "#c5d3c9", "#ffffff"
COLOURS: Final = (
    *("#4cc9f0", "#ff6b6b", "#ffd166", "#8ce99a"),
    *("#c77dff", "#ff9f5a", "#f783ac", "#d8dee9"),
)
HELP: Final = (
    "Drag: select    A: all    Right click: move or attack    Shift: fight on the way"
    "    P: pause    Esc: end"
)
BAR: Final = 30  # the height of the status bar
FRAME: Final = 1 / 60
BASE_SIZE: Final = 18
REACH: Final = 10  # pixels within which a click hits
FLASH: Final = 4  # steps for which a shot is drawn
MARK_TIME: Final = 0.4  # seconds for which an order's marker is drawn
NOTICEABLE: Final = 0.4  # seconds of waiting before the window names the missing players


class Window:
    """The pygame window in which a person selects units and gives orders."""

    def __init__(self, match: Match) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("replicast rts")
        self.closed = False
        self._match = match
        self._screen = pygame.display.set_mode((WIDTH, HEIGHT + BAR))
        self._font = pygame.font.Font(None, 22)
        self._selected: list[Unit] = []
        self._dragged_from: tuple[int, int] | None = None
        self._order = (0, 0), 0.0  # the last order's position, and when its marker expires
        self._due = self._moved_at = 0.0

    def show(self) -> None:
        """Take the player's input and draw a frame, if one is due."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + FRAME
        self._selected = [unit for unit in self._selected if unit.net.alive]
        for event in pygame.event.get():
            self._handle(event, now)
        self._draw_world()
        self._draw_orders(now)
        self._draw_status(now)
        pygame.display.flip()

    # Input

    def _handle(self, event: pygame.Event, now: float) -> None:
        match, key = self._match, event.key if event.type == pygame.KEYDOWN else None
        mine = [unit for unit in match.world.all(Unit) if unit.net.mine]
        if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
            self.closed = True
        elif key == pygame.K_a:
            self._selected = mine
        elif key == pygame.K_p and match.player is not None:
            match.resume() if match.paused else match.pause()
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self._dragged_from = event.pos
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            box = _box(self._dragged_from or event.pos, event.pos).inflate(REACH, REACH)
            self._selected = [unit for unit in mine if box.collidepoint(_place(unit))]
            self._dragged_from = None
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_RIGHT:
            self._command(event.pos[0], event.pos[1], now)

    def _command(self, x: int, y: int, now: float) -> None:
        units: list[Unit | None] = [*self._selected]
        if not units:
            return
        self._order = (x, y), now + MARK_TIME  # an instant marker hides the input delay
        for thing in self._match.world.all(Thing):
            reach = BASE_SIZE + REACH if isinstance(thing, Base) else REACH
            if not thing.net.mine and _place(thing).distance_to((x, y)) <= reach:
                self._match.issue(Attack(units=units, target=thing))
                return
        fight = bool(pygame.key.get_mods() & pygame.KMOD_SHIFT)
        x, y = min(max(x, 0), WIDTH), min(max(y, 0), HEIGHT)
        self._match.issue(Move(units=units, x=x, y=y, fight=fight))

    # Drawing

    def _draw_world(self) -> None:
        screen, match = self._screen, self._match
        screen.fill(GROUND)
        for at in range(0, WIDTH, 80):
            pygame.draw.line(screen, GRID, (at, 0), (at, HEIGHT))
            pygame.draw.line(screen, GRID, (0, at), (WIDTH, at))
        for unit in match.world.all(Unit):
            colour, place = _colour(unit), _place(unit)
            if unit.target is not None and match.tick - unit.fired_at < FLASH:
                pygame.draw.aaline(screen, colour.lerp(WHITE, 0.5), place, _place(unit.target))
            worn = colour.lerp(GROUND, 0.6 * (1 - min(max(unit.health / UNIT_HEALTH, 0), 1)))
            pygame.draw.circle(screen, worn, place, 4)
        for base in match.world.all(Base):
            self._draw_base(base)

    def _draw_base(self, base: Base) -> None:
        colour, box = _colour(base), pygame.Rect(0, 0, 2 * BASE_SIZE, 2 * BASE_SIZE)
        box.center = round(base.x), round(base.y)
        pygame.draw.rect(self._screen, PANEL, box, border_radius=6)
        filled = box.inflate(-8, -8)
        filled.height, bottom = filled.height * base.health // BASE_HEALTH, filled.bottom
        filled.bottom = bottom
        pygame.draw.rect(self._screen, colour, filled, border_radius=3)
        pygame.draw.rect(self._screen, colour, box, 2, border_radius=6)
        name = "you" if base.net.mine else base.net.owner.name if base.net.owner else ""
        label = self._font.render(f" {name}: {base.razed} razed ", True, colour, PANEL)
        self._screen.blit(label, label.get_rect(midbottom=(box.centerx, box.top - 4)))

    def _draw_orders(self, now: float) -> None:
        for unit in self._selected:
            pygame.draw.circle(self._screen, WHITE, _place(unit), 6, 1)
        if self._dragged_from is not None:
            pygame.draw.rect(
                self._screen, WHITE, _box(self._dragged_from, pygame.mouse.get_pos()), 1
            )
        place, until = self._order
        if now < until:
            pygame.draw.circle(self._screen, WHITE, place, 4 + 40 * (until - now), 2)

    def _draw_status(self, now: float) -> None:
        match, screen = self._match, self._screen
        screen.fill(PANEL, (0, HEIGHT, WIDTH, BAR))
        figures = f"turn {match.turn:,}    checksum {match.checksum or 0:08x}"
        label = self._font.render(f"{len(match.world.all(Unit)):,} units    {figures}", True, TEXT)
        screen.blit(label, (WIDTH - 340, HEIGHT + 8))
        screen.blit(self._font.render(HELP, True, TEXT), (12, HEIGHT + 8))
        if not match.waiting_for:
            self._moved_at = now
        if notice := self._notice(waited=now - self._moved_at):
            label = self._font.render(notice, True, WHITE)
            box = label.get_rect(center=(WIDTH // 2, HEIGHT // 2))
            pygame.draw.rect(screen, PANEL, box.inflate(40, 30), border_radius=8)
            screen.blit(label, box)

    def _notice(self, waited: float) -> str:
        match = self._match
        if match.desync is not None:
            return str(match.desync)
        if not match.turn:
            return f"{len(match.players)} peers are here."
        if waited > NOTICEABLE:
            return f"Waiting for {', '.join(player.name for player in match.waiting_for)}."
        return "Paused." if match.paused else ""


def _place(thing: Thing) -> pygame.Vector2:
    return pygame.Vector2(float(thing.x), float(thing.y))


def _colour(thing: Thing) -> pygame.Color:
    owner = thing.net.owner
    return pygame.Color(COLOURS[(owner.id - 1) % len(COLOURS)] if owner else TEXT)


def _box(corner: tuple[int, int], other: tuple[int, int]) -> pygame.Rect:
    box = pygame.Rect(corner, (other[0] - corner[0], other[1] - corner[1]))
    box.normalize()
    return box
