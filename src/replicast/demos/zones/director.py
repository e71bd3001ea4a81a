"""Runs the clients, and checks that no craft was lost or duplicated and that all worlds agree."""

from __future__ import annotations

import argparse
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Final

from rich.console import Console
from rich.table import Table

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.comparison import Rounding
from replicast.demos.display import plain_console, try_window
from replicast.demos.options import duration
from replicast.demos.processes import ChildProcesses, stop_requests
from replicast.demos.zones import cluster, game
from replicast.demos.zones.cluster import Crafts, ZoneReport, crafts_of

if TYPE_CHECKING:
    from replicast.demos.zones.window import Window

FRAME: Final = 1 / 60
WAIT_LIMIT: Final = 60.0  # seconds for the cluster to start, and to answer
POSITION: Final = Rounding(game.PRECISION)


class Pilot:
    """One client and the autopilot that steers its ship."""

    def __init__(self, number: int, invite: str) -> None:
        self.client = rc.Client(game.schema, invite, name=f"pilot {number}", timeout=WAIT_LIMIT)
        self.goal: rc.Vec2 | None = None  # where the mouse points, if a person is steering
        self.lost_ship = False
        self._rng = random.Random(number)
        self._waypoint = rc.Vec2(game.TILE, game.TILE)
        self.client.on(rc.Despawned, game.Ship)(self._despawned)

    def _despawned(self, event: rc.Despawned[game.Ship]) -> None:
        self.lost_ship |= event.obj.net.owner is self.client.player

    @property
    def ship(self) -> game.Ship | None:
        """This client's own ship, or None until it arrives."""
        return next((ship for ship in self.client.world.all(game.Ship) if ship.net.mine), None)

    def fly(self, moving: bool) -> None:
        """Steer towards the goal or a random waypoint if `moving`, and update the client."""
        towards = rc.Vec2()
        if moving and (ship := self.ship):
            if ship.pos.distance(self._waypoint) < 20:
                self._waypoint = rc.Vec2(*(self._rng.uniform(0, game.SIDE) for _ in "xy"))
            way = (self._waypoint if self.goal is None else self.goal) - ship.pos
            towards = way / max(math.hypot(*way), 30)
        self.client.set_input(game.Steer(towards=towards))
        self.client.update()
        if self.client.reason is not None:
            raise DemoError(f"{self.client!r} was disconnected: {self.client.reason}")


class Director:
    """Runs the clients in this process, and talks to the cluster's processes."""

    def __init__(self, children: ChildProcesses, url: str | None) -> None:
        self.pilots: list[Pilot] = []
        self._children = children
        self._names = cluster.start(children, url)

    def answers(self) -> list[Any]:
        """Wait for one message from each server process, and return them all."""
        heard: dict[str, Any] = {}

        def all_in() -> bool:
            heard.update(self._children.listen(0))
            return len(heard) == len(self._names)

        self.wait(all_in, "the cluster's answer")
        return [heard[name] for name in self._names]

    def zone_reports(self) -> list[ZoneReport]:
        """Ask every zone for its report."""
        for name in self._names:
            self._children.tell(name, None)
        return sorted(zone for zones in self.answers() for zone in zones)

    def frame(self, moving: bool) -> None:
        """Update every client once, and sleep for the rest of the frame."""
        began = time.perf_counter()
        for pilot in self.pilots:
            pilot.fly(moving)
        time.sleep(max(0, began + FRAME - time.perf_counter()))

    def wait(self, done: Callable[[], bool], what: str) -> None:
        """Keep the clients running until `done` is true, or raise `DemoError` about `what`."""
        deadline = time.monotonic() + WAIT_LIMIT
        while not done():
            if time.monotonic() > deadline:
                raise DemoError(f"{what} did not come within {WAIT_LIMIT:g} s")
            self.frame(moving=False)

    def set_still(self, still: bool) -> None:
        """Stop or restart the drones in all zones."""
        world = self.pilots[0].client.world
        self.wait(lambda: bool(world.all(game.Weather)), "the weather")
        world.all(game.Weather)[0].calm(still)


def run(options: argparse.Namespace) -> bool:
    """Start the cluster, fly the ships, and return whether the final check passed."""
    console = plain_console()
    with ChildProcesses(console.print) as children, ExitStack() as stack:
        director = Director(children, options.bus)
        invites = [invite for started in director.answers() for invite in started.invites]
        for number in range(options.pilots):
            director.pilots.append(pilot := Pilot(number + 1, invites[number % len(invites)]))
            stack.enter_context(pilot.client)
        director.wait(lambda: all(pilot.client.ready for pilot in director.pilots), "a download")
        where = "on NATS, in 6 processes" if options.bus else "in one process"
        console.print(f"4 zones and 2 gateways {where}. Ctrl-C ends the flight.")
        director.set_still(False)
        _play(director, options, console)
        director.set_still(True)
        deadline = time.monotonic() + options.settle
        while (faults := list(_faults(director.pilots, zones := director.zone_reports()))) and (
            time.monotonic() < deadline
        ):
            director.frame(moving=False)
    _report(console, zones, faults, len(director.pilots))
    return not faults


def _play(director: Director, options: argparse.Namespace, console: Console) -> None:
    window = None if options.headless else try_window(_window, console.print)
    end = time.monotonic() + duration(options.seconds, bool(window))
    with stop_requests() as requests:
        while time.monotonic() < end and not requests and not (window and window.closed):
            director.frame(moving=True)
            if window is not None:
                director.pilots[0].goal = window.pointer()
                window.show(director.pilots[0].client)


def _window() -> Window:
    from replicast.demos.zones.window import Window

    return Window()


def _faults(pilots: list[Pilot], zones: list[ZoneReport]) -> Iterator[str]:
    truth: Crafts = {id: fields for zone in zones for id, fields in zone.crafts.items()}
    for id, count in Counter(id for zone in zones for id in zone.crafts).items():
        if count > 1:
            yield f"craft {id} is in {count} zones"
    drones = sum(fields["owner"] is None for fields in truth.values())
    if drones != (made := len(game.atlas.zones) * game.DRONES_PER_ZONE):
        yield f"there are {drones} drones, of {made}"
    for pilot in pilots:
        name, ship = pilot.client.player.name, pilot.ship
        if ship is None or pilot.lost_ship or ship.net.id not in truth:
            yield f"{name} lost their ship"
            continue
        held, centre = crafts_of(pilot.client.world.all(game.Craft)), truth[ship.net.id]["pos"]
        for id, fields in truth.items():
            if id not in held and math.dist(fields["pos"], centre) < game.SIGHT - 1:
                yield f"{name} lacks craft {id}, which is in sight"
        for id, fields in held.items():
            real = truth.get(id)
            near = real is not None and POSITION.allows(fields["pos"], real["pos"])
            if real is None or not near or fields | {"pos": real["pos"]} != real:
                yield f"{name} has craft {id} as {fields}, but its zone has {real}"


def _report(console: Console, zones: list[ZoneReport], faults: list[str], pilots: int) -> None:
    table = Table("zone", "players", "crafts", "handoffs from it", box=None)
    for zone in zones:
        table.add_row(zone.zone, *map(str, (zone.players, len(zone.crafts), zone.handoffs)))
    console.print(table)
    for fault in faults[:10]:
        console.print(fault, style="red")
    if not faults:
        total = sum(len(zone.crafts) for zone in zones)
        verdict = (
            f"Each of {total} crafts is in one zone, and all {pilots} clients match the zones."
        )
        console.print(verdict, style="green")
