"""The list of players on a node that follows a host."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from replicast.link import Cause, CloseReason
from replicast.nodes.client.manager import ClientManager
from replicast.objects import events
from replicast.objects.player import Player


class PlayerList:
    """Keeps one `Player` object for each id, and dispatches `Joined` and `Left`."""

    def __init__(self, manager: ClientManager) -> None:
        self.players: dict[int, Player] = {}  # in the order of their joining
        self._manager = manager
        self._absent = WeakValueDictionary[int, Player]()  # while anything still refers to them

    def player(self, id: int) -> Player | None:
        """Return the player with this id, even one who is absent. The host's id, 0, gives None."""
        if id in (0, self._manager.player_id):
            return self._manager.player if id else None
        return self.players.get(id) or self._absent.setdefault(id, Player(id, ""))

    def named(self, id: int, name: str) -> Player:
        """Return the player with this id, after setting their name."""
        player = self.player(id) or Player(id, name)
        player._name = name
        return player

    def arrive(self, id: int, name: str) -> None:
        """Add a player to the list, and dispatch `Joined`."""
        player = self.players[id] = self.named(id, name)
        self._absent.pop(id, None)
        player._world_state = self._manager.world_state
        self._manager.dispatcher.dispatch(events.Joined(player))

    def locate(self, here: Iterable[int], elsewhere: Iterable[int]) -> None:
        """Record which players are in this node's world, and which are in other worlds."""
        for ids, world_state in (here, self._manager.world_state), (elsewhere, None):
            for player in filter(None, map(self.players.get, ids)):
                player._world_state = world_state

    def depart(self, id: int, cause_name: str) -> None:
        """Remove a player and fire `Left`.

        Call it from the dispatcher's queue, so that earlier events still find the player listed.
        """
        player = self.players.pop(id, None)
        if player is not None:
            self._absent[id] = player
            cause = Cause(cause_name) if cause_name in set(Cause) else Cause.CLOSED
            reason = events.Reason(CloseReason(cause, "", True).detail, cause)
            self._manager.dispatcher.fire(events.Left(player, reason))

    def replace(self, players: Iterable[Player]) -> None:
        """Replace the list with no events. While a peer is the host, its roster has the players."""
        self._absent.update(self.players)
        self.players = {player.id: player for player in players}
