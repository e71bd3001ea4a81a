"""The player's window, which reads the controls and draws the game, on a client or a peer."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Final, TypeVar

import pygame

import replicast as rc
from replicast.demos.arena.game import MAX_CHAT, Keys, Match, Pickup, Ship
from replicast.demos.arena.hud import NetworkOverlay, draw_hud
from replicast.demos.arena.scene import Scene
from replicast.demos.arena.terrain import HEIGHT, MIDDLE, WIDTH, bearing

BINDINGS: Final = {
    "up": {pygame.K_w, pygame.K_UP},
    "down": {pygame.K_s, pygame.K_DOWN},
    "left": {pygame.K_a, pygame.K_LEFT},
    "right": {pygame.K_d, pygame.K_RIGHT},
    "dash": {pygame.K_SPACE},
    "fire": {pygame.BUTTON_LEFT},
    "mine": {pygame.BUTTON_RIGHT, pygame.K_q},
}
LATENCIES: Final = (0, 0.025, 0.075, 0.15)  # seconds, one way
LOSSES: Final = (0, 0.05, 0.15, 0.3)
STALL: Final = 0.6  # seconds that the match's clock stands still before the player is told
_T = TypeVar("_T")


class Cockpit:
    """The window in which a person plays.

    Call `steer` before each of the node's updates, and `draw` after it.
    """

    def __init__(self, node: rc.Client | rc.Peer, lag: rc.Conditions | None) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("replicast arena")
        self.closed = False
        self._screen = pygame.display.set_mode((WIDTH, HEIGHT), _window_flags())
        self._node = node
        self._lag = lag
        self._scene = Scene()
        self._overlay = NetworkOverlay(node, lag)
        self._held: set[int] = set()  # keys and mouse buttons
        self._pointer = MIDDLE
        self._draft: str | None = None  # the chat line being typed
        self._drawn_at = self._ticked_at = time.perf_counter()
        self._clock = 0
        pygame.mouse.set_visible(False)
        pygame.key.stop_text_input()  # or holding a letter may open a menu of accents

    def steer(self) -> None:
        """Handle the window's events, and set the node's input from the keys and the mouse."""
        ship = self._own_ship()
        tapped = set(self._held)  # a key can go down and up between two frames
        for event in pygame.event.get():
            self._handle(event, ship)
            tapped |= self._held
        pressed = {name: bool(keys & tapped) for name, keys in BINDINGS.items()}
        aim = bearing(self._pointer - ship.pos) if ship else None
        self._node.set_input(Keys(aim=aim, **pressed))

    def draw(self) -> None:
        """Draw one frame of the game and its overlays."""
        now, ship = time.perf_counter(), self._own_ship()
        elapsed, self._drawn_at = min(now - self._drawn_at, 0.1), now
        for match in self._node.world.all(Match):
            if match.clock != self._clock:
                self._clock, self._ticked_at = match.clock, now
            stalled = now > self._ticked_at + STALL
            with self._node.smoothed() if isinstance(self._node, rc.Peer) else nullcontext():
                self._scene.draw(self._screen, match, elapsed)
                draw_hud(self._screen, match, ship, self._draft, self._pointer, stalled)
        self._overlay.draw(self._screen, self._scene.ghosts)
        pygame.display.flip()

    def close(self) -> None:
        """Release all the controls, and close the window."""
        self._node.set_input(Keys())
        pygame.display.quit()

    def _own_ship(self) -> Ship | None:
        ships = self._node.world.all(Ship)
        return next((ship for ship in ships if ship.net.owner is self._node.player), None)

    def _handle(self, event: pygame.event.Event, ship: Ship | None) -> None:
        match event.type:
            case pygame.QUIT:
                self.closed = True
            case pygame.MOUSEMOTION:
                self._pointer = rc.Vec2(*event.pos)
            case pygame.MOUSEBUTTONDOWN:
                self._held.add(event.button)
            case pygame.MOUSEBUTTONUP:
                self._held.discard(event.button)
            case pygame.KEYUP:
                self._held.discard(event.key)
            case pygame.TEXTINPUT if self._draft is not None:
                self._draft = (self._draft + event.text)[:MAX_CHAT]
            case pygame.KEYDOWN if self._draft is not None:
                self._edit(event.key, self._draft, ship)
            case pygame.KEYDOWN:
                self._press(event.key)

    def _edit(self, key: int, draft: str, ship: Ship | None) -> None:
        if key == pygame.K_BACKSPACE:
            self._draft = draft[:-1]
        elif key in (pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_ESCAPE):
            self._draft = None
            pygame.key.stop_text_input()
            if ship and key != pygame.K_ESCAPE:
                ship.say(draft)

    def _press(self, key: int) -> None:
        node, lag = self._node, self._lag
        match key:
            case pygame.K_ESCAPE:
                self.closed = True
            case pygame.K_RETURN | pygame.K_KP_ENTER:
                self._draft = ""
                pygame.key.start_text_input()
            case pygame.K_e:
                for pickup in node.world.all(Pickup):
                    if pickup.net.owner is node.player:
                        pickup.trigger()
            case pygame.K_1 if lag:
                lag.latency = _after(lag.latency, LATENCIES)
                lag.jitter = lag.latency / 4
            case pygame.K_2 if lag:
                lag.loss = _after(lag.loss, LOSSES)
            case pygame.K_3:
                node.prediction = not node.prediction
            case pygame.K_4:
                node.smoothing = _after(node.smoothing, ("interpolate", "off", "ease"))
            case pygame.K_5:
                self._scene.ghosts = not self._scene.ghosts
            case _:
                self._held.add(key)


def _after(current: _T, choices: Sequence[_T]) -> _T:
    return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]


def _window_flags() -> int:
    """Return the flags for a resizable window, except on SDL's dummy driver, which cannot scale."""
    return 0 if pygame.display.get_driver() == "dummy" else pygame.SCALED | pygame.RESIZABLE
