"""A game on this machine: start the peers, kill the host halfway, and compare the survivors."""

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
from replicast.demos.mesh.bot_process import LOOPBACK, Order, obey
from replicast.demos.mesh.check import Reports
from replicast.demos.mesh.peer import require_open, settings_in, take_seat
from replicast.demos.options import duration
from replicast.demos.processes import ChildProcesses, stop_requests

NAMES: Final = ("ada", "bo", "cy", "dee", "eli", "fay", "gus", "hal", "ida", "jo", "kit", "lou")
YOU: Final = "your peer"
FIRST_ACT: Final = 10.0  # seconds before the kill, in a game with no set end
PATIENCE: Final = 30.0  # seconds for what should take one, so that a busy machine passes too
SURVEY_PERIOD: Final = 0.05


def run(options: argparse.Namespace) -> bool:
    console = plain_console()
    with ExitStack() as stack:
        crew = stack.enter_context(ChildProcesses(lambda text: console.print(text, style="yellow")))
        director = Director(options, console, crew)
        director.gather(stack)
        director.play()
        return director.compare()


class Director:
    """Whatever it waits for, it keeps the window's own peer running."""

    def __init__(self, options: argparse.Namespace, console: Console, crew: ChildProcesses) -> None:
        self._options = options
        self._console = console
        self._crew = crew
        self._aboard: list[str] = []  # the processes that are in the game
        self._own: list[rc.Peer] = []  # the window's peer, if there is a window
        self._window: Pilot | None = None

    def gather(self, stack: ExitStack) -> None:
        """The window's peer joins second, so that it is the next host."""
        options = self._options
        names = NAMES[: options.peers]
        self._start(names if options.headless else names[:-1])
        self._board(names[:1], None)
        invite = self._survey()[NAMES[0]].invite
        if not options.headless:
            peer, lag = take_seat(settings_in(options), options.name, LOOPBACK, invite)
            stack.enter_context(peer)
            if window := open_window(peer, lag, self._console):
                self._own, self._window = [peer], window
                self._wait(math.inf, lambda: peer.ready)
            else:
                self._start(names[-1:])
        self._board(names[1 : options.peers - len(self._own)], invite)
        self._expect("the game did not start", PATIENCE, check.disputes, check.shipless)

    def _start(self, names: Iterable[str]) -> None:
        for name in names:
            self._crew.start(name, bot_process.main, settings_in(self._options), name)

    def _board(self, names: Iterable[str], join: str | None) -> None:
        for name in names:
            self._crew.tell(name, join)
            self._aboard.append(name)

    def play(self) -> None:
        seconds = duration(self._options.seconds, bool(self._window))
        with stop_requests() as requests:
            self._console.print(f"{self._options.peers} peers are playing, and {NAMES[0]} hosts.")

            def is_cut_short() -> bool:
                return bool(requests or (self._window and self._window.closed))

            self._wait(FIRST_ACT if seconds == math.inf else seconds / 2, is_cut_short)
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
        say(f"Killing {host} (pid {self._crew.pid(host)}).")
        self._crew.kill(host)
        self._aboard.remove(host)
        killed_at = time.monotonic()
        after = self._expect(failure, self._options.timeout + PATIENCE, check.disputes)
        gap, [heir] = time.monotonic() - killed_at, check.hosts(after)
        say(f"All follow {heir} after {gap:.1f} s, with a timeout of {self._options.timeout:g} s.")
        bots = [after[name].player for name in self._aboard]  # a person may sit still
        self._expect(failure, PATIENCE, lambda now: check.stalls(after, now, bots))
        self._expect("the game did not survive", 0, lambda now: check.losses(before, now))
        say("Play has resumed, with the same match, pickups and ships.")

    def compare(self) -> bool:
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
        """Survey until the checks find no fault, or for this long. Returns the last of both."""
        reports = self._survey()
        deadline = time.monotonic() + seconds
        while True:
            faults = [fault for check in checks for fault in check(reports)]
            if not faults or time.monotonic() >= deadline:
                return reports, faults
            self._wait(SURVEY_PERIOD, lambda: False)
            reports = self._survey()

    def _survey(self, order: Order = Order.REPORT) -> Reports:
        reports = {YOU: obey(self._own[0], order)} if self._own else {}
        for name in self._aboard:
            self._crew.tell(name, order)

        def is_complete() -> bool:
            reports.update(self._crew.listen(0))
            return reports.keys() >= set(self._aboard)

        run_until(self._own, is_complete, 4 * PATIENCE, self._window)
        for peer in self._own:
            require_open(peer)
        if silent := [name for name in self._aboard if name not in reports]:
            raise DemoError(f"{' and '.join(silent)} did not answer")
        return reports

    def _wait(self, seconds: float, done: Callable[[], object]) -> None:
        """Listening brings up a process's failure at once."""
        run_until(self._own, lambda: [*self._crew.listen(0)] or done(), seconds, self._window)
