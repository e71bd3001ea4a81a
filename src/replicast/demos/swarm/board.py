"""The table of live figures that the terminal shows."""

from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import Final

from rich import box
from rich.table import Table

from replicast.demos.swarm.reports import Report

SERVER: Final = "server"
REPORTS_KEPT: Final = 9  # two seconds' worth, over which rates are taken
_FIGURES = ("objects", "kB/s in", "kB/s out", "round trip", "loss", "tick", "flocking")


class Board:
    """Keeps each process's recent reports, and formats them as a table."""

    def __init__(self, clients: Sequence[str]) -> None:
        self._reports = {name: deque[Report](maxlen=REPORTS_KEPT) for name in (SERVER, *clients)}

    def add(self, name: str, report: Report) -> None:
        """Store a report from the named process."""
        self._reports[name].append(report)

    @property
    def latest(self) -> list[Report]:
        """The newest report from each process that has sent one."""
        return [reports[-1] for reports in self._reports.values() if reports]

    @property
    def ready(self) -> bool:
        """Whether the server and all the clients have reported that they are ready."""
        return sum(report.ready for report in self.latest) == len(self._reports)

    def table(self, caption: str = "") -> Table:
        """Build the table, with one row for each process."""
        table = Table(box=box.SIMPLE_HEAD, caption=caption or None, collapse_padding=True)
        table.add_column("process", style="bold")
        for heading in _FIGURES:
            table.add_column(heading, justify="right")
        for name, reports in self._reports.items():
            table.add_row(name, *_figures(reports, name == SERVER))
        return table


def _figures(reports: Sequence[Report], serving: bool) -> list[str]:
    if not reports or not reports[-1].ready:
        return ["joining" if reports else "starting"]
    first, last = reports[0], reports[-1]
    seconds = last.time - first.time or 1
    traffic = [
        f"{last.objects:,}",
        f"{(last.bytes_received - first.bytes_received) / seconds / 1000:,.1f}",
        f"{(last.bytes_sent - first.bytes_sent) / seconds / 1000:,.1f}",
    ]
    if not serving:
        return [*traffic, f"{last.rtt * 1000:.0f} ms", f"{last.loss:.0%}"]
    tick = median(report.tick_time for report in reports)
    flocking = median(report.game_time for report in reports)
    return [*traffic, "", "", f"{tick * 1000:.1f} ms", f"{flocking * 1000:.1f} ms"]
