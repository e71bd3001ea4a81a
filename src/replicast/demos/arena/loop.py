"""The game loop, and who is at the controls: a person at a window, or else a bot."""

import time
from collections.abc import Callable, Sequence
from typing import Final, Protocol

from rich.console import Console

import replicast as rc
from replicast.demos.arena import bots
from replicast.demos.arena.game import Keys, Ship
from replicast.demos.display import try_window
from replicast.demos.processes import stop_requests

FRAME: Final = 1 / 60


class Pilot(Protocol):
    closed: bool

    def steer(self) -> None: ...

    def draw(self) -> None: ...

    def close(self) -> None: ...


class Autopilot:
    closed = False

    def __init__(self, node: rc.Client | rc.Peer) -> None:
        self._node = node

    def steer(self) -> None:
        for ship in self._node.world.all(Ship):
            if ship.net.owner is self._node.player:
                self._node.set_input(bots.steer(ship))

    def draw(self) -> None:
        """Nobody is looking."""

    def close(self) -> None:
        self._node.set_input(Keys())


def open_window(
    node: rc.Client | rc.Peer, lag: rc.Conditions | None, console: Console
) -> Pilot | None:
    def make() -> Pilot:
        from replicast.demos.arena.client import Cockpit

        return Cockpit(node, lag)

    return try_window(make, lambda text: console.print(text, style="dim"))


def play(nodes: Sequence[rc.Node], pilot: Pilot | None, seconds: float) -> None:
    """Until the time is up, the window is closed, or Ctrl-C is pressed."""
    with stop_requests() as requests:
        run_until(nodes, lambda: bool(requests or (pilot and pilot.closed)), seconds, pilot)
    if pilot:
        pilot.close()


def run_until(
    nodes: Sequence[rc.Node], done: Callable[[], object], seconds: float, pilot: Pilot | None = None
) -> None:
    """Read the keys, update, draw, rest. It also ends if a connection does."""
    end = time.monotonic() + seconds
    while (began := time.monotonic()) < end and not any(node.closed for node in nodes):
        if pilot:
            pilot.steer()
        for node in nodes:
            node.update()
        if pilot:
            pilot.draw()
        if done():
            return
        time.sleep(max(0, began + FRAME - time.monotonic()))
