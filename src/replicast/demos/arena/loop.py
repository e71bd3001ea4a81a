"""The game loop, and the pilots that it drives: a person at a window, or a bot."""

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
    """Whatever controls the local player's ship. It sets `closed` to end the game."""

    closed: bool

    def steer(self) -> None:
        """Set the node's input, before an update."""

    def draw(self) -> None:
        """Show the game, after an update."""

    def close(self) -> None:
        """Release the controls when the game ends."""


class Autopilot:
    """A pilot that lets a bot fly the local player's ship, with no window."""

    closed = False

    def __init__(self, node: rc.Client | rc.Peer) -> None:
        self._node = node

    def steer(self) -> None:
        """Set the node's input to the keys that the bot chooses."""
        for ship in self._node.world.all(Ship):
            if ship.net.owner is self._node.player:
                self._node.set_input(bots.steer(ship))

    def draw(self) -> None:
        """Do nothing, since there is no window."""

    def close(self) -> None:
        """Release all the keys."""
        self._node.set_input(Keys())


def open_window(
    node: rc.Client | rc.Peer, lag: rc.Conditions | None, console: Console
) -> Pilot | None:
    """Open the game's window, or print why that is impossible and return None."""

    def make() -> Pilot:
        from replicast.demos.arena.client import Cockpit

        return Cockpit(node, lag)

    return try_window(make, lambda text: console.print(text, style="dim"))


def play(nodes: Sequence[rc.Node], pilot: Pilot | None, seconds: float) -> None:
    """Run the game until the time is up, the window is closed, or Ctrl-C is pressed."""
    with stop_requests() as requests:
        run_until(nodes, lambda: bool(requests or (pilot and pilot.closed)), seconds, pilot)
    if pilot:
        pilot.close()


def run_until(
    nodes: Sequence[rc.Node], done: Callable[[], object], seconds: float, pilot: Pilot | None = None
) -> None:
    """Run frames until `done` is true, `seconds` have passed, or one of the nodes closes."""
    end = time.perf_counter() + seconds
    while (began := time.perf_counter()) < end and not any(node.closed for node in nodes):
        if pilot:
            pilot.steer()
        for node in nodes:
            node.update()
        if pilot:
            pilot.draw()
        if done():
            return
        time.sleep(max(0, began + FRAME - time.perf_counter()))
