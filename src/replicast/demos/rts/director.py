"""The parent process. It starts the peers, shows their figures, and compares their checksums."""

import argparse
import time
from typing import Final

from rich.console import Console
from rich.live import Live
from rich.table import Table

from replicast.demos import DemoError
from replicast.demos.display import plain_console
from replicast.demos.options import duration
from replicast.demos.processes import ChildProcesses, stop_requests
from replicast.demos.rts.game import SCHEMA, Rules
from replicast.demos.rts.peer import BUG_TURN, NAMES, REPORT_INTERVAL, Report, play
from replicast.lockstep import MatchFileError, Replay

WAIT_LIMIT: Final = 120.0  # seconds, for the match to start or a desync to be reported


def run(options: argparse.Namespace) -> bool:
    """Play a match or replay a file, and return whether the checksums agreed."""
    console = plain_console()
    if options.replay is not None:
        return _replay(console, options.replay)
    if options.desync and options.peers < 2:
        raise DemoError("a desync takes at least two --peers")
    console.print(
        f"{options.units:,} units on {options.peers} peers, over UDP with"
        f" {options.latency * 1000:g} ms of lag and {options.loss * 100:g}% loss each way."
    )
    if options.desync:
        console.print(f"{NAMES[options.peers - 1]} has a bug that shows in turn {BUG_TURN}.")
    with ChildProcesses(lambda text: console.print(text, style="yellow")) as children:
        director = Director(children, options)
        with Live(console=console, auto_refresh=False, transient=True) as live:
            director.play(live)
    console.print(director.table())
    return director.judge(console)


class Director:
    """Starts the peer processes, and collects their reports and checksums."""

    def __init__(self, children: ChildProcesses, options: argparse.Namespace) -> None:
        self._children = children
        self._options = argparse.Namespace(
            **{name: it for name, it in vars(options).items() if name not in ("command", "demo")}
        )
        self._checksums: dict[str, dict[int, int]] = {name: {} for name in NAMES[: options.peers]}
        self._reports: dict[str, Report] = {}

    def play(self, live: Live) -> None:
        """Start the peers, and show their figures until the match ends."""
        options, deadline = self._options, time.monotonic() + WAIT_LIMIT
        self._children.start(NAMES[0], play, 0, options, None)
        while not all(self._checksums.values()):
            if time.monotonic() > deadline:
                raise DemoError(f"the match did not start in {WAIT_LIMIT:g} s")
            self._listen(live)
        seconds = duration(options.seconds, self._has_window())
        if options.desync and options.seconds is None:
            seconds = max(seconds, WAIT_LIMIT)
        end = time.monotonic() + seconds
        with stop_requests() as requests:
            while time.monotonic() < end and not requests and not self._is_over():
                self._listen(live)

    def _has_window(self) -> bool:
        return self._reports[NAMES[0]].window is not None

    def _is_over(self) -> bool:
        """Return whether to stop.

        With a window, a desync report stays visible until it is closed.
        """
        reports = self._reports.values()
        stopped = not self._has_window() and all(report.desync for report in reports)
        return stopped or any(report.window is False for report in reports)

    def _listen(self, live: Live) -> None:
        for name, message in list(self._children.listen(REPORT_INTERVAL)):
            if isinstance(message, Report):
                self._reports[name] = message
                self._checksums[name] |= message.checksums
            else:
                for place in range(1, self._options.peers):
                    self._children.start(NAMES[place], play, place, self._options, message)
            if name == NAMES[0]:
                live.update(self.table(), refresh=True)

    def table(self) -> Table:
        """Build the table of each peer's latest figures."""
        table = Table(box=None)
        for heading in ("", "turns", "units", "stalls", "rollbacks", "bytes a turn", "checksum"):
            table.add_column(heading, justify="right")
        common = min(map(len, self._checksums.values()))
        for name, report in sorted(self._reports.items()):
            checksums, stats = self._checksums[name], report.stats
            counts = len(checksums), report.units, stats.stalls, stats.rollbacks
            per_turn = f"{stats.bytes_sent / len(checksums):,.0f}" if checksums else ""
            checksum = f"{checksums[common - 1]:08x}" if common else ""
            table.add_row(name, *(f"{count:,}" for count in counts), per_turn, checksum)
        return table

    def judge(self, console: Console) -> bool:
        """Print the result, and return whether all peers had equal checksums in every turn."""
        for text in dict.fromkeys(report.desync for report in self._reports.values()):
            if text is not None:
                console.print(text, style="red")
        common = min(map(len, self._checksums.values()))
        for turn in range(common):
            if len({checksums[turn] for checksums in self._checksums.values()}) > 1:
                console.print(f"The checksums differ from turn {turn}.", style="bold red")
                return False
        console.print(f"Equal checksums on every peer, for {common:,} turns.", style="bold green")
        return True


def _replay(console: Console, path: str) -> bool:
    try:
        Rules(replay := Replay(path, SCHEMA))
        replay.run()
    except OSError as error:
        raise DemoError(f"cannot read {path}: {error.strerror}") from None
    except MatchFileError as error:
        raise DemoError(str(error)) from None
    console.print(
        f"Replayed {replay.turn:,} turns to the recorded checksum, {replay.checksum:08x}."
    )
    return replay.damage is None
