"""The parent process. It starts the others, shows their figures, and compares them at the end."""

import argparse
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from rich.console import Console
from rich.live import Live

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.comparison import Snapshot, differences
from replicast.demos.display import plain_console
from replicast.demos.options import duration
from replicast.demos.processes import ChildProcesses, stop_requests
from replicast.demos.swarm.board import SERVER, Board
from replicast.demos.swarm.client import play
from replicast.demos.swarm.game import ROUNDED
from replicast.demos.swarm.reports import FREEZE, REPORT_INTERVAL, Report, ViewReport
from replicast.demos.swarm.server import serve

WAIT_LIMIT: Final = 120.0  # seconds, for everyone to join or for a process to answer
DIFFERENCES_SHOWN: Final = 3


def run(options: argparse.Namespace) -> bool:
    """Run the server and the clients, and return whether every client matched the server."""
    console = plain_console()
    console.print(
        f"{options.birds:,} birds and {options.clients} hawks, over UDP with"
        f" {options.latency * 1000:g} ms of lag and {options.loss * 100:g}% loss each way."
    )
    with ChildProcesses(lambda text: console.print(text, style="yellow")) as children:
        director = Director(children, [f"client {n + 1}" for n in range(options.clients)])
        with _live_display(console) as live:
            director.start(options, windowed=not options.headless)
            director.await_joining(live)
            director.play(live, options.seconds)
        truth, faults = director.compare(options.settle)
    _print_result(console, truth, faults)
    return not any(faults.values())


class Director:
    """Starts the server and client processes, and collects their reports and snapshots."""

    def __init__(self, children: ChildProcesses, clients: Sequence[str]) -> None:
        self._children = children
        self._clients = clients
        self._board = Board(clients)
        self._snapshots: dict[str, Snapshot] = {}
        self._redraw_at = 0.0

    def start(self, options: argparse.Namespace, windowed: bool) -> None:
        """Start the processes. If `windowed`, the first client opens a window."""
        lag = options.latency
        conditions = rc.Conditions(latency=lag, jitter=lag / 4, loss=options.loss)
        self._children.start(SERVER, serve, options.birds)
        for name in self._clients:
            self._children.start(
                name, play, name, conditions, windowed and name == self._clients[0]
            )

    def await_joining(self, live: Live) -> None:
        """Wait until every client has joined and downloaded the world."""
        deadline = time.monotonic() + WAIT_LIMIT
        while not self._board.ready:
            if time.monotonic() > deadline:
                raise DemoError(f"the clients did not join in {WAIT_LIMIT:g} s; try fewer --birds")
            self._listen()
            self._draw(live, "Starting.")

    def play(self, live: Live, seconds: float | None) -> None:
        """Show the live table until time is up, the window closes or Ctrl-C is pressed."""
        end = time.monotonic() + duration(seconds, self._viewing(ViewReport.OPEN))
        with stop_requests() as requests:
            while (left := end - time.monotonic()) > 0:
                self._listen()
                if requests or self._viewing(ViewReport.CLOSED):
                    break
                until = "Close the window" if left == math.inf else f"Wait {math.ceil(left)} s"
                self._draw(live, f"{until} or press Ctrl-C to compare the worlds.")
        live.update(self._board.table())

    def compare(self, settle: float) -> tuple[Snapshot, dict[str, list[str]]]:
        """Stop the game, and compare the worlds until they match or `settle` seconds pass.

        Return the server's snapshot and each client's differences.
        """
        deadline = time.monotonic() + settle
        while True:
            copies = self._freeze(self._clients)
            truth = self._freeze([SERVER])[SERVER]
            faults = {name: list(differences(copies[name], truth, ROUNDED)) for name in copies}
            if not any(faults.values()) or time.monotonic() >= deadline:
                return truth, faults
            time.sleep(REPORT_INTERVAL)

    def _freeze(self, names: Sequence[str]) -> dict[str, Snapshot]:
        self._snapshots.clear()
        for name in names:
            self._children.tell(name, FREEZE)
        deadline = time.monotonic() + WAIT_LIMIT
        while silent := [name for name in names if name not in self._snapshots]:
            if time.monotonic() > deadline:
                raise DemoError(f"{silent[0]} has not answered for {WAIT_LIMIT:g} s")
            self._listen()
        return {name: self._snapshots[name] for name in names}

    def _listen(self) -> None:
        for name, message in self._children.listen(REPORT_INTERVAL):
            if isinstance(message, Report):
                self._board.add(name, message)
            elif isinstance(message, str):  # the server's invite
                for client in self._clients:
                    self._children.tell(client, message)
            else:
                self._snapshots[name] = message

    def _viewing(self, viewing: ViewReport) -> bool:
        return any(report.viewing is viewing for report in self._board.latest)

    def _draw(self, live: Live, caption: str) -> None:
        if (now := time.monotonic()) >= self._redraw_at:
            self._redraw_at = now + REPORT_INTERVAL
            live.update(self._board.table(caption), refresh=True)


@contextmanager
def _live_display(console: Console) -> Iterator[Live]:
    try:
        with Live(console=console, auto_refresh=False) as live:
            yield live
    finally:
        if not console.is_terminal:
            console.line()  # outside a terminal, `Live` does not end its last line


def _print_result(console: Console, truth: Snapshot, faults: dict[str, list[str]]) -> None:
    values = sum(map(len, truth.values()))
    for name, found in faults.items():
        if found:
            console.print(f"{name} has {len(found):,} differences from the server:", style="red")
            for difference in found[:DIFFERENCES_SHOWN]:
                console.print(f"  {difference}")
        else:
            console.print(f"{name} matches the server: {len(truth):,} objects, {values:,} values")
    if any(faults.values()):
        console.print("Not converged.", style="bold red")
    else:
        console.print("Converged.", style="bold green")
