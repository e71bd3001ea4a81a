"""Prints how to join, who joins and leaves, the scores, and the final check."""

from collections.abc import Mapping

from rich.console import Console

import replicast as rc
from replicast.demos.arena.check import Verdict
from replicast.demos.arena.game import Ship, printable


def title(player: rc.Player) -> str:
    """Return a player's id and name, in a form that is safe to print."""
    return f"player {player.id} {printable(player.name)}".strip()


def tell_how_to_join(
    console: Console, demo: str, invite: str, rendezvous: str | None = None
) -> None:
    """Print the command that joins by `invite`, on a line of its own.

    zsh takes "#" and an IPv6 address's brackets for patterns, so the values are quoted. Double
    quotes are the only kind that bash, zsh, cmd and PowerShell all understand.
    """
    command = f'replicast demo {demo} --join "{invite}"'
    if rendezvous is not None:
        command += f' --rendezvous "{rendezvous}"'
    if invite.startswith(("127.", "[::1]")):
        console.print("To join from this machine (listen on 0.0.0.0 to let others in), run:")
    else:
        console.print("To join, a friend runs:")
    console.print(f"  {command}", style="bold")


def tell_of_players(console: Console, node: rc.Node) -> None:
    """Print a line whenever a player joins, leaves, stops answering or comes back."""
    node.on(rc.Joined)(lambda event: console.print(f"{title(event.player)} joined"))
    node.on(rc.Left)(lambda event: console.print(f"{title(event.player)} left"))
    node.on(rc.Interrupted)(lambda event: console.print(f"{title(event.player)} is not answering"))
    node.on(rc.Resumed)(lambda event: console.print(f"{title(event.player)} is back"))


def print_scores(console: Console, world: rc.World) -> None:
    """Print each ship's score, highest first."""
    for ship in sorted(world.all(Ship), key=lambda ship: -ship.score):
        console.print(f"{ship.score:4}  {printable(ship.name)}")


def is_clean(verdict: Verdict | None) -> bool:
    """Return whether a verdict has arrived and has no faults."""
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
