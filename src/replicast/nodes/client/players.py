"""The players, as a node that follows a host has them."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakValueDictionary

from replicast.link import Cause, CloseReason
from replicast.nodes.client.manager import ClientManager
from replicast.objects import events
from replicast.objects.player import Player


class PlayerList:
    def __init__(self, client_manager: ClientManager) -> None:
        self.players: dict[int, Player] = {}  # in the order of their joining
        self._client_manager = client_manager
        self._absent = WeakValueDictionary[int, Player]()  # while anything still refers to them

    def player(self, id: int) -> Player | None:
        """One object for each id, whether or not that player is here. None for the host's 0."""
        if id in (0, self._client_manager.player_id):
            return self._client_manager.player if id else None
        return self.players.get(id) or self._absent.setdefault(id, Player(id, ""))

    def named(self, id: int, name: str) -> Player:
        player = self.player(id) or Player(id, name)
        player._name = name
        return player

    def arrive(self, id: int, name: str) -> None:
        player = self.players[id] = self.named(id, name)
        self._absent.pop(id, None)
        player._world_state = self._client_manager.world_state
        self._client_manager.dispatcher.dispatch(events.Joined(player))

    def locate(self, here: Iterable[int], elsewhere: Iterable[int]) -> None:
        """Note which players are in this node's world."""
        for ids, world_state in (here, self._client_manager.world_state), (elsewhere, None):
            for player in filter(None, map(self.players.get, ids)):
                player._world_state = world_state

    def depart(self, id: int, cause_name: str) -> None:
        """From the announcer's queue, so that the player is listed until `Left` is heard."""
        player = self.players.pop(id, None)
        if player is not None:
            self._absent[id] = player
            cause = Cause(cause_name) if cause_name in set(Cause) else Cause.CLOSED
            reason = events.Reason(CloseReason(cause, "", True).detail, cause)
            self._client_manager.dispatcher.fire(events.Left(player, reason))

    def replace(self, players: Iterable[Player]) -> None:
        """With no announcement: while a peer is the host, its roster has the players."""
        self._absent.update(self.players)
        self.players = {player.id: player for player in players}
