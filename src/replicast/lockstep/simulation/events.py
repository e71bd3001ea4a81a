"""What a match tells the game, beside the events that nodes have too."""

from __future__ import annotations

from dataclasses import dataclass

from replicast.lockstep.simulation.state_diff import Difference
from replicast.objects.events import Event
from replicast.objects.player import Player
from replicast.objects.replica import Replica

# Part of the simulation: they happen at the same step on every peer, and again after a rollback.


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The first thing in turn 0. `Joined` follows, for each player."""

    seed: int


@dataclass(frozen=True, slots=True)
class PauseChanged(Event):
    """`player` has paused the match, or resumed it."""

    paused: bool
    player: Player


# About the simulation: they are this peer's own, and their handlers can change nothing in it.


@dataclass(frozen=True, slots=True)
class Confirmed(Event):
    """A turn has run with everyone's real commands, and will not run again."""

    turn: int
    checksum: int


@dataclass(frozen=True, slots=True)
class Waiting(Event):
    """The game cannot go on without these players' commands. With none, it has gone on."""

    players: tuple[Player, ...]


@dataclass(frozen=True, slots=True)
class RolledBack(Event):
    """The game has gone back to the start of `turn`, and is about to run on from there."""

    turn: int
    removed: tuple[Replica, ...]
    """Those that had been spawned since. They get no `Despawned`."""
    revived: tuple[Replica, ...]
    """Those that had been despawned since. They get no `Spawned`."""


@dataclass(frozen=True, slots=True)
class Desync(Event):
    """The peers no longer have the same game, and have stopped. `str()` gives the report."""

    turn: int
    """The first after which they differ."""
    stopped_at: int
    """The turn that nobody has run."""
    minority: tuple[Player, ...]
    """All but the largest group that agrees. Of two as large, that with the senior player."""
    differences: tuple[Difference, ...]
    """Between that group and the first of the minority: the first hundred."""
    cheaters: tuple[Player, ...] = ()
    """Those who signed different commands for different peers."""

    def __str__(self) -> str:
        lines = [f"Desync in turn {self.turn}; stopped before turn {self.stopped_at}."]
        if self.cheaters:
            lines.append(f"Sent different commands to different peers: {_names(self.cheaters)}.")
        if self.minority:
            lines.append(f"In the minority: {_names(self.minority)}.")
        return "\n".join([*lines, *_listed(self.differences)])


class NondeterminismError(RuntimeError):
    """In a sync test, a step came out differently when it was run again."""

    def __init__(self, turn: int, tick: int, differences: tuple[Difference, ...]) -> None:
        heading = f"tick {tick}, in turn {turn}, came out differently when it was run again:"
        super().__init__("\n".join([heading, *_listed(differences)]))
        self.turn = turn
        self.tick = tick
        self.differences = differences


def _names(players: tuple[Player, ...]) -> str:
    return ", ".join(f"{player.name!r} (player {player.id})" for player in players)


def _listed(differences: tuple[Difference, ...], most: int = 5) -> list[str]:
    more = [f"  and {len(differences) - most} more"] if len(differences) > most else []
    return [*(f"  {difference}" for difference in differences[:most]), *more]
