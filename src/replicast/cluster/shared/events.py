"""The events that a zone dispatches in addition to those of a server."""

from dataclasses import dataclass

from replicast.objects.events import Event
from replicast.objects.player import Player


@dataclass(frozen=True, slots=True)
class Entered(Event):
    """A player who is already in the game has entered this zone, with all that they own.

    `zone` is where they came from, or None if this zone has just been restored with them in it.
    """

    player: Player
    zone: str | None


@dataclass(frozen=True, slots=True)
class Exited(Event):
    """A player has been handed to `zone`, with all that they own. They have not left the game."""

    player: Player
    zone: str
