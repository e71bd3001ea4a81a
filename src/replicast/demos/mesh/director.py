"""Runs a game on this machine: starts the peers, kills the host halfway, and compares the rest."""

import argparse
import math
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Final

from rich.console import Console

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.arena.game import printable
from replicast.demos.arena.loop import Pilot, open_window, run_until
from replicast.demos.arena.results import conclude
from replicast.demos.display import plain_console
from replicast.demos.mesh import bot_process, check
from replicast.demos.mesh.bot_process import LOOPBACK, Order, handle_order
from replicast.demos.mesh.check import Reports
from replicast.demos.mesh.peer import create_peer, require_open, settings_in
from replicast.demos.options import duration
from replicast.demos.processes import ChildProcesses, stop_requests

NAMES: Final = ("ada", "bo", "cy", "dee", "eli", "fay", "gus", "hal", "ida", "jo", "kit", "lou")
YOU: Final = "your peer"
KILL_AFTER: Final = 10.0  # seconds before the kill, in a game with no set end
WAIT_LIMIT: Final = 30.0  # seconds; generous, so that a busy machine passes too
SURVEY_PERIOD: Final = 0.05


def run(options: argparse.Namespace) -> bool:
    """Play the whole scenario, and return whether the surviving peers match."""
    console = plain_console()
    with ExitStack() as stack:
        children = stack.enter_context(
            ChildProcesses(lambda text: console.print(text, style="yellow"))
        )
        director = Director(options, console, children)
        director.gather(stack)
        director.play()
        return director.compare()


class Director:
    """Drives the bot processes through the scenario.

    It keeps updating the window's peer whenever it waits.
    """

    def __init__(
        self, options: argparse.Namespace, console: Console, children: ChildProcesses
    ) -> None:
        self._options = options
        self._console = console
        self._children = children
        self._joined: list[str] = []  # the processes that are in the game
        self._own: list[rc.Peer] = []  # the window's peer, if there is a window
        self._window: Pilot | None = None

    def gather(self, stack: ExitStack) -> None:
        """Start the peers and wait until all have joined.

        The window's peer joins second, so that it becomes the next host.
        """
        options = self._options
        names = NAMES[: options.peers]
        self._start(names if options.headless else names[:-1])
        self._join(names[:1], None)
        invite = self._survey()[NAMES[0]].invite
        if not options.headless:
            peer, lag = create_peer(settings_in(options), options.name, LOOPBACK, invite)
            stack.enter_context(peer)
            if window := open_window(peer, lag, self._console):
                self._own, self._window = [peer], window
                self._wait(math.inf, lambda: peer.ready)
            else:
                self._start(names[-1:])
        self._join(names[1 : options.peers - len(self._own)], invite)
        self._expect("the game did not start", WAIT_LIMIT, check.disputes, check.shipless)

    def _start(self, names: Iterable[str]) -> None:
        for name in names:
            self._children.start(name, bot_process.main, settings_in(self._options), name)

    def _join(self, names: Iterable[str], join: str | None) -> None:
        for name in names:
            self._children.tell(name, join)
            self._joined.append(name)

    def play(self) -> None:
        """Play for the requested time, and kill the host halfway through."""
        seconds = duration(self._options.seconds, bool(self._window))
        with stop_requests() as requests:
            self._console.print(f"{self._options.peers} peers are playing, and {NAMES[0]} hosts.")

            def is_cut_short() -> bool:
                return bool(requests or (self._window and self._window.closed))

            self._wait(KILL_AFTER if seconds == math.inf else seconds / 2, is_cut_short)
            if not is_cut_short():
                self._kill_the_host()
                self._wait(seconds / 2, is_cut_short)
        if self._window:
            self._window.close()
            self._window = None

    def _kill_the_host(self) -> None:
        say, failure = self._console.print, "play did not resume"
        before = self._expect("the game broke up by itself", 0, check.disputes)
        [host] = check.hosts(before)
        if host == YOU:
            raise DemoError("the game changed hosts by itself")
        say(f"Killing {host} (pid {self._children.pid(host)}).")
        self._children.kill(host)
        self._joined.remove(host)
        killed_at = time.monotonic()
        after = self._expect(failure, self._options.timeout + WAIT_LIMIT, check.disputes)
        gap, [successor] = time.monotonic() - killed_at, check.hosts(after)
        timeout = self._options.timeout
        say(f"All follow {successor} after {gap:.1f} s, with a timeout of {timeout:g} s.")
        bots = [after[name].player for name in self._joined]  # a person may sit still
        self._expect(failure, WAIT_LIMIT, lambda now: check.stalls(after, now, bots))
        self._expect("the game did not survive", 0, lambda now: check.losses(before, now))
        say("Play has resumed, with the same match, pickups and ships.")

    def compare(self) -> bool:
        """Pause the match, print the scores, and return whether every peer matches the host."""

        def mismatches(reports: Reports) -> Iterable[str]:
            return check.hosts(reports) and [
                fault for verdict in check.verdicts(reports).values() for fault in verdict.faults
            ]

        self._survey(Order.PAUSE)
        reports, _ = self._watch(self._options.settle, check.disputes, mismatches)
        if disputes := list(check.disputes(reports)):
            raise DemoError(f"the peers disagree: {'; '.join(disputes)}")
        [host] = check.hosts(reports)
        ships = [fields for fields in reports[host].world.values() if "score" in fields]
        for ship in sorted(ships, key=lambda ship: -ship["score"]):
            self._console.print(f"{ship['score']:4}  {printable(ship['name'])}")
        return conclude(self._console, check.verdicts(reports), f"the host, {host}")

    # Waiting

    def _expect(
        self, failure: str, seconds: float, *checks: Callable[[Reports], Iterable[str]]
    ) -> Reports:
        reports, faults = self._watch(seconds, *checks)
        if faults:
            raise DemoError(f"{failure}: {'; '.join(faults[:5])}")
        return reports

    def _watch(
        self, seconds: float, *checks: Callable[[Reports], Iterable[str]]
    ) -> tuple[Reports, list[str]]:
        """Poll the peers until the checks pass or time runs out.

        Return the last reports and faults.
        """
        reports = self._survey()
        deadline = time.monotonic() + seconds
        while True:
            faults = [fault for check in checks for fault in check(reports)]
            if not faults or time.monotonic() >= deadline:
                return reports, faults
            self._wait(SURVEY_PERIOD, lambda: False)
            reports = self._survey()

    def _survey(self, order: Order = Order.REPORT) -> Reports:
        reports = {YOU: handle_order(self._own[0], order)} if self._own else {}
        for name in self._joined:
            self._children.tell(name, order)

        def is_complete() -> bool:
            reports.update(self._children.listen(0))
            return reports.keys() >= set(self._joined)

        run_until(self._own, is_complete, 4 * WAIT_LIMIT, self._window)
        for peer in self._own:
            require_open(peer)
        if silent := [name for name in self._joined if name not in reports]:
            raise DemoError(f"{' and '.join(silent)} did not answer")
        return reports

    def _wait(self, seconds: float, done: Callable[[], object]) -> None:
        """Wait for `done` or for `seconds`, and raise at once if a child process fails."""
        run_until(self._own, lambda: [*self._children.listen(0)] or done(), seconds, self._window)
