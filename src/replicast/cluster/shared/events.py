"""What a zone tells the game beyond what a server does."""

from dataclasses import dataclass

from replicast.objects.events import Event
from replicast.objects.player import Player


@dataclass(frozen=True, slots=True)
class Entered(Event):
    """A player who has joined already is now this zone's, with all that they own.

    `zone` is where they came from, or None if this zone has just been restored with them in it.
    """

    player: Player
    zone: str | None


@dataclass(frozen=True, slots=True)
class Exited(Event):
    """A player has been handed to `zone`, with all that they own. They have not left the game."""

    player: Player
    zone: str
