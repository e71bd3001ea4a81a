"""What the terminal is told: who comes and goes, the scores, and the outcome of the check."""

from collections.abc import Mapping

from rich.console import Console

import replicast as rc
from replicast.demos.arena.check import Verdict
from replicast.demos.arena.game import Ship, printable


def title(player: rc.Player) -> str:
    return f"player {player.id} {printable(player.name)}".strip()


def tell_of_players(console: Console, node: rc.Node) -> None:
    node.on(rc.Joined)(lambda event: console.print(f"{title(event.player)} joined"))
    node.on(rc.Left)(lambda event: console.print(f"{title(event.player)} left"))


def print_scores(console: Console, world: rc.World) -> None:
    for ship in sorted(world.all(Ship), key=lambda ship: -ship.score):
        console.print(f"{ship.score:4}  {printable(ship.name)}")


def is_clean(verdict: Verdict | None) -> bool:
    return verdict is not None and not verdict.faults


def conclude(console: Console, verdicts: Mapping[str, Verdict | None], source: str) -> bool:
    """Say how each player compares with `source`, and return whether all match it."""
    for name, verdict in sorted(verdicts.items()):
        if verdict is None:
            console.print(f"{name} was not compared in time", style="red")
        elif verdict.faults:
            console.print(f"{name} differs from {source}:", style="red")
            for fault in verdict.faults:
                console.print(f"  {printable(fault)[:200]}")
        else:
            kind = "values" if verdict.final else "reliable values"
            console.print(f"{name} matches {source}: {verdict.values} {kind}")
    converged = all(map(is_clean, verdicts.values()))
    if not verdicts:
        console.print("No player is here to compare.")
    elif converged:
        console.print("Converged.", style="bold green")
    else:
        console.print("Not converged.", style="bold red")
    return converged
