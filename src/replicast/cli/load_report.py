"""Summarizes a load test's results as percentiles, and prints them."""

from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from replicast.tools.load_test import FRAME, BotResults, percentile

SHARES = {"min": 0.0, "p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}


class Row(NamedTuple):
    """Describes how one measurement is titled, scaled and rounded in the printed table."""

    title: str
    factor: float = 1.0
    decimals: int = 1


ROWS = {
    "join": Row("Time to ready, ms", 1e3),
    "rtt": Row("Round trip, ms", 1e3),
    "loss": Row("Loss, %", 100),
    "silence": Row("Longest silence, ms", 1e3),
    "tick_rate": Row("Server's ticks a second"),
    "down": Row("Received, kB/s", 1e-3, 2),
    "up": Row("Sent, kB/s", 1e-3, 2),
    "objects": Row("Objects held", 1, 0),
    "frame": Row("Bots' own frame, ms", 1e3),
}


def summarize(results: BotResults, clients: int) -> dict[str, Any]:
    """Build the report that `--json` prints. Its units are seconds, bytes and fractions."""
    ordered = {name: sorted(results.samples[name]) for name in ROWS if results.samples[name]}
    return {
        "clients": clients,
        "joined": len(results.samples["join"]),
        "failures": dict(results.failures.most_common()),
        "full": results.full,
        "saturated": "frame" in ordered and percentile(ordered["frame"], 0.9) > FRAME,
        "percentiles": {
            name: {label: percentile(values, share) for label, share in SHARES.items()}
            for name, values in ordered.items()
        },
    }


def show(report: dict[str, Any], console: Console) -> None:
    """Print a report as a table, followed by the failures and any advice."""
    console.print(f"{report['joined']:,} of {report['clients']:,} bots joined.", style="bold")
    table = Table("For each bot", box=box.SIMPLE_HEAD)
    for label in SHARES:
        table.add_column(label, justify="right")
    for name, values in report["percentiles"].items():
        title, factor, decimals = ROWS[name]
        table.add_row(title, *(f"{value * factor:,.{decimals}f}" for value in values.values()))
    if report["joined"]:
        console.print(table)
    for why, count in report["failures"].items():
        console.print(f"{count:,} failed: {why}", style="red", soft_wrap=True)
    if report["full"]:
        advice = (
            "Raise the server's max_players. If the bots run on another machine, raise its"
            " max_per_address too, because they all come from one address."
        )
        console.print(f"There were too few player slots. {advice}", style="yellow", soft_wrap=True)
    if report["saturated"]:
        advice = "so these times are partly their own; use more --processes, or another machine"
        console.print(f"The bots could not keep up, {advice}.", style="yellow", soft_wrap=True)
