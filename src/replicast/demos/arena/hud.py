"""Draws the scores, the chat, the network figures and the key help over the game."""

import time
from collections import deque
from typing import Final

import pygame

import replicast as rc
from replicast.demos.arena.art import GREY, ITEM_HUES, WHITE, Colour, emblem, put, text, tint
from replicast.demos.arena.game import (
    DASH_TICKS,
    GOAL,
    MAX_NAME,
    MINE_TICKS,
    Item,
    Line,
    Match,
    Pickup,
    Ship,
    printable,
)
from replicast.demos.arena.terrain import HEIGHT, MIDDLE, WIDTH, direction

MARGIN: Final = 14
ROW: Final = 18
SAMPLE_SECONDS: Final = 0.25
HELP: Final = (
    "WASD fly     mouse aim and fire     Space dash     Q mine     Enter chat     Esc quit"
)
HINTS: Final = {
    Item.CROWN: "a point a second, but no repairs",
    Item.TRIDENT: "three beams",
    Item.SHIELD: "half damage",
    Item.NOVA: "press E to set it off",
}


class NetworkOverlay:
    """The panel that shows the network's figures, and the switches on the number keys."""

    def __init__(self, node: rc.Client | rc.Peer, lag: rc.Conditions | None) -> None:
        self._node = node
        self._lag = lag
        self._traffic: deque[tuple[float, int, int]] = deque(maxlen=5)  # when, bytes in and out

    def draw(self, screen: pygame.Surface, ghosts: bool) -> None:
        """Draw the panel.

        `ghosts` is whether the ships' latest received states are being marked.
        """
        node, lag, stats, now = self._node, self._lag, self._node.stats, time.monotonic()
        if not self._traffic or now > self._traffic[-1][0] + SAMPLE_SECONDS:
            self._traffic.append((now, stats.bytes_received, stats.bytes_sent))
        span, down, up = (b - a for a, b in zip(self._traffic[0], self._traffic[-1], strict=True))
        scale = 1000 * (span or 1)
        figures = {
            "round trip": f"{stats.rtt * 1000:.0f} ms",
            "loss": f"{stats.loss:.0%}",
            "in / out": f"{down / scale:.1f} / {up / scale:.1f} kB/s",
            "corrections": str(stats.corrections),
            "[1]  add lag": f"{lag.latency * 2000:.0f} ms" if lag else "no network",
            "[2]  add loss": f"{lag.loss:.0%}" if lag else "no network",
            "[3]  prediction": "on" if node.prediction else "off",
            "[4]  smoothing": node.smoothing,
            "[5]  latest states": "marked" if ghosts else "hidden",
        }
        if isinstance(node, rc.Peer) and node.ready:
            name = printable(node.host.name)[:MAX_NAME] or f"pilot {node.host.id}"
            host = "you" if node.is_host else name
            figures = {"host": host, "peers": str(len(node.players)), **figures}
            if node.is_host:  # these figures describe the link to the host
                figures["round trip"] = figures["loss"] = "-"
        box = _panel(screen, MARGIN, 215, len(figures))
        for row, (name, value) in enumerate(figures.items()):
            colour = tint(20) if value == "off" else WHITE
            _write(screen, name, GREY, topleft=(box.left, box.top + row * ROW))
            _write(screen, value, colour, topright=(box.right, box.top + row * ROW))


def draw_hud(
    screen: pygame.Surface,
    match: Match,
    own: Ship | None,
    draft: str | None,
    pointer: rc.Vec2,
    stalled: bool,
) -> None:
    """Draw the scores, chat, banner, equipment and crosshair."""
    _draw_scores(screen, match.net.world.all(Ship), own)
    _draw_chat(screen, match.net.world.all(Line), draft)
    put(screen, text(HELP, 18, GREY), rc.Vec2(MIDDLE.x, HEIGHT - 16))
    if match.paused:
        _draw_banner(screen, "The host has ended the game", WHITE)
    elif stalled:
        _draw_banner(screen, "Waiting for the host", WHITE)
    elif match.winner:
        _draw_banner(screen, f"{match.winner.name} wins the round", tint(match.winner.hue, 72))
    elif own and not own.health and own.attacker:
        _draw_banner(screen, f"Destroyed by {own.attacker.name}", tint(own.attacker.hue, 72))
    if own:
        _draw_kit(screen, own)
    for turn in range(0, 360, 90):
        way = direction(turn)
        pygame.draw.line(screen, WHITE, pointer + way * 5, pointer + way * 11, 2)


def _draw_scores(screen: pygame.Surface, ships: list[Ship], own: Ship | None) -> None:
    box = _panel(screen, WIDTH - MARGIN - 270, 270, len(ships) + 1)
    rows: list[tuple[Colour, str, object, object, object]]
    rows = [(GREY, f"first to {GOAL}", "kills", "lost", "score")]
    for ship in sorted(ships, key=lambda ship: -ship.score):
        name = ship.name + (" (you)" if ship is own else "" if ship.net.owner else " (bot)")
        rows.append((tint(ship.hue, 74), name, ship.kills, ship.deaths, ship.score))
    for row, (colour, name, *numbers) in enumerate(rows):
        top = box.top + row * ROW
        _write(screen, name, colour, topleft=(box.left, top))
        for inset, number in zip((84, 48, 0), numbers, strict=True):
            shade = GREY if inset or not row else WHITE
            _write(screen, str(number), shade, topright=(box.right - inset, top))


def _draw_chat(screen: pygame.Surface, lines: list[Line], draft: str | None) -> None:
    top = HEIGHT - 50
    if draft is not None:
        _write(screen, f"say: {draft}_", WHITE, topleft=(MARGIN, top))
    for line in reversed(lines):
        top -= ROW
        who = _write(screen, line.who, tint(line.hue, 74), topleft=(MARGIN, top))
        _write(screen, line.text, WHITE if line.text[:1] == ":" else GREY, topleft=who.topright)


def _draw_kit(screen: pygame.Surface, own: Ship) -> None:
    """Draw the ship's cooldowns and the items that it holds."""
    right, top = WIDTH - MARGIN, HEIGHT - 28
    for name, wait in ("mine", own.mine_wait / MINE_TICKS), ("dash", own.dash_wait / DASH_TICKS):
        screen.fill((44, 50, 82), (right - 90, top + 3, 90, 6))
        screen.fill(GREY if wait else tint(own.hue), (right - 90, top + 3, 90 * (1 - wait), 6))
        _write(screen, name, GREY, topright=(right - 98, top))
        top -= ROW
    for pickup in own.net.world.all(Pickup):
        if pickup.holder is own:
            item, top = pickup.item, top - 6
            _write(screen, HINTS[item], tint(ITEM_HUES[item], 74), topright=(right - 26, top))
            put(screen, emblem(item, 20), rc.Vec2(right - 10, top + 6))
            top -= ROW
    if own.health:  # an arrow marks the player's own ship
        tip = own.pos + direction(own.heading) * 44
        wings = [tip + direction(own.heading + turn) * 9 for turn in (140, -140)]
        pygame.draw.polygon(screen, WHITE, [tip, *wings])


def _draw_banner(screen: pygame.Surface, words: str, colour: Colour) -> None:
    put(screen, text(words, 54, colour), MIDDLE - (0, 110))


def _panel(screen: pygame.Surface, left: int, width: int, rows: int) -> pygame.Rect:
    """Darken a box at the top of the screen, and return the part of it to write in."""
    glass = pygame.Surface((width, rows * ROW + 15), pygame.SRCALPHA)
    pygame.draw.rect(glass, (8, 11, 28, 140), glass.get_rect(), border_radius=8)
    pygame.draw.rect(glass, (90, 110, 190, 90), glass.get_rect(), 1, border_radius=8)
    return screen.blit(glass, (left, MARGIN)).inflate(-22, -20)


def _write(
    screen: pygame.Surface, words: str, colour: Colour, **at: tuple[int, int]
) -> pygame.Rect:
    picture = text(words, 19, colour)
    screen.blit(picture, box := picture.get_rect(**at))
    return box
