"""The events that a match dispatches, in addition to those that it shares with nodes."""

from __future__ import annotations

from dataclasses import dataclass

from replicast.lockstep.simulation.state_diff import Difference
from replicast.objects.events import Event
from replicast.objects.player import Player
from replicast.objects.replica import Replica

# These events are part of the simulation. They happen at the same step on every peer, and happen
# again after a rollback.


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The match has started.

    This is the first event of turn 0, and `Joined` follows for each player.
    """

    seed: int


@dataclass(frozen=True, slots=True)
class PauseChanged(Event):
    """`player` has paused the match, or resumed it."""

    paused: bool
    player: Player


# These events are local to one peer, so their handlers may not change the simulation.


@dataclass(frozen=True, slots=True)
class Confirmed(Event):
    """A turn has run with everyone's real commands, and will not run again."""

    turn: int
    checksum: int


@dataclass(frozen=True, slots=True)
class Waiting(Event):
    """The game is waiting for these players' commands. An empty tuple means that it has resumed."""

    players: tuple[Player, ...]


@dataclass(frozen=True, slots=True)
class RolledBack(Event):
    """The game has gone back to the start of `turn`, and is about to run on from there."""

    turn: int
    removed: tuple[Replica, ...]
    """The objects spawned since that turn, which are now gone. They get no `Despawned` event."""
    revived: tuple[Replica, ...]
    """The objects despawned since that turn, which are now back. They get no `Spawned` event."""


@dataclass(frozen=True, slots=True)
class Desync(Event):
    """The peers' states have diverged, and the match has stopped.

    `str()` gives a readable report.
    """

    turn: int
    """The first turn after which the states differ."""
    stopped_at: int
    """The first turn that no peer has run."""
    minority: tuple[Player, ...]
    """The players outside the largest group that agrees.

    In a tie, the group with the earliest player counts as the largest.
    """
    differences: tuple[Difference, ...]
    """The first hundred differences between the largest group and the first minority player."""
    cheaters: tuple[Player, ...] = ()
    """The players who signed different commands for different peers."""

    def __str__(self) -> str:
        lines = [f"Desync in turn {self.turn}; stopped before turn {self.stopped_at}."]
        if self.cheaters:
            lines.append(f"Sent different commands to different peers: {_names(self.cheaters)}.")
        if self.minority:
            lines.append(f"In the minority: {_names(self.minority)}.")
        return "\n".join([*lines, *_listed(self.differences)])


class NondeterminismError(RuntimeError):
    """Raised by a sync test when a step gives a different state the second time that it runs."""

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
