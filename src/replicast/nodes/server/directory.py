"""Tells a host's clients which players there are, and which of them share their world."""

from __future__ import annotations

from replicast.link import Cause
from replicast.objects.player import Player
from replicast.replication import notes
from replicast.replication.sender import QueuedNote, Sender


class PlayerDirectory:
    """Keeps each client's list of players up to date.

    A *reader* is a client that is sent the changes to the list.
    """

    def __init__(self) -> None:
        self.known: dict[Player, QueuedNote] = {}  # with the note that introduces each
        self._worlds: dict[Player, str] = {}  # by name, for each of those
        self._readers: dict[Player, Sender] = {}

    def add_reader(self, player: Player, sender: Sender, world: str) -> None:
        """Send the whole list to a player's new client, and add the player to the others' lists."""
        sender.queued_notes += self.known.values()
        self.resume_reader(player, sender, world)

    def resume_reader(self, player: Player, sender: Sender, world: str) -> None:
        """Do what `add_reader` does, for a client that was sent the list in another way."""
        self._readers[player] = sender
        if elsewhere := [each.id for each, name in self._worlds.items() if name != world]:
            sender.post(notes.Whereabouts((), tuple(id for id in elsewhere if id != player.id)))
        self.introduce(player, world)

    def remove_reader(self, player: Player) -> None:
        """Stop sending changes to a player's client."""
        self._readers.pop(player, None)

    def introduce(self, player: Player, world: str) -> None:
        """Tell the clients of a new player, or that a known player has moved to `world`."""
        former, self._worlds[player] = self._worlds.get(player), world
        if former == world:
            return
        if former is None:
            self.known[player] = _queued_note(notes.Arrived(player.id, player.name))
            self._broadcast(self.known[player])
        came, went = notes.Whereabouts((player.id,), ()), notes.Whereabouts((), (player.id,))
        comes, goes = _queued_note(came), _queued_note(went)
        for reader, sender in self._readers.items():
            theirs = self._worlds[reader]
            if reader is player and former is not None:
                sender.post(notes.Whereabouts(self._ids_in(world), self._ids_in(former)))
            elif (theirs == world) != (former in (None, theirs)):
                sender.queued_notes.append(comes if theirs == world else goes)

    def forget(self, player: Player) -> None:
        """Leave a player out of the list that new clients get."""
        self.known.pop(player, None)
        self._worlds.pop(player, None)

    def tell_of_leaving(self, player: Player, cause: Cause) -> None:
        """Tell the clients that a player has left."""
        self._broadcast(_queued_note(notes.Departed(player.id, cause.value)))

    def _ids_in(self, world: str) -> tuple[int, ...]:
        return tuple(player.id for player, name in self._worlds.items() if name == world)

    def _broadcast(self, queued_note: QueuedNote) -> None:
        for sender in self._readers.values():
            sender.queued_notes.append(queued_note)


def _queued_note(note: tuple[object, ...]) -> QueuedNote:
    return QueuedNote(notes.pack_note(note))
