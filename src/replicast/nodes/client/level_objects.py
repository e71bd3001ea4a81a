"""The level objects that a client has loaded itself, waiting to be bound to the server's."""

from __future__ import annotations

import logging

from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Despawned, Unmatched
from replicast.objects.replica import DespawnReason, Replica
from replicast.objects.respawn import renew
from replicast.replication import notes

log = logging.getLogger(__name__)


class LevelObjects:
    def __init__(self, client_manager: ClientManager) -> None:
        self._client_manager = client_manager
        self._placed: dict[str, Replica] = {}
        self._offered: set[int] = set()  # the id() of each of those
        self._reported: set[str] = set()

    def place(self, obj: Replica, key: str, downloaded: bool) -> None:
        self._client_manager.check_spawnable(obj)
        if key in self._placed:
            raise ValueError(
                f"an object is already placed with the key {spawn_info.key_from(key)!r}"
            )
        if id(obj) in self._offered:
            raise ValueError(f"this {type(obj).__name__} is already placed, with another key")
        self._placed[key] = obj
        self._offered.add(id(obj))
        if downloaded:
            self._client_manager.sender.post(notes.Placed(key))

    def has(self, key: str) -> bool:
        return key in self._placed

    def adopt(self, key: str, obj: Replica) -> None:
        """An object that this node placed, or took over, while it was the host."""
        self._offered.discard(id(self._placed.get(key)))
        self._placed[key] = obj
        self._offered.add(id(obj))

    def unbound(self) -> list[tuple[str, Replica]]:
        return [(key, obj) for key, obj in self._placed.items() if not obj.net.alive]

    def entity_for(self, key: str, index: int) -> Entity | None:
        """The server's object stays out of the world until this client has placed its own."""
        obj = self._placed.get(key)
        if (
            obj is None
            or obj.net.alive
            or self._client_manager.factory.index_of(type(obj)) != index
        ):
            self.report(key, placed_here=False)
            return None
        entity = renew(obj)
        entity.parts = None  # the server's components take their place
        return entity

    def downloaded(self, destroyed: tuple[str, ...]) -> None:
        """Ask about the rest: they are out of view, or the server does not have them."""
        for key in destroyed:
            self.destroy(key)
        for key, obj in self._placed.items():
            if not obj.net.alive:
                self._client_manager.sender.post(notes.Placed(key))

    def destroy(self, key: str) -> None:
        self._reported.discard(key)
        obj = self._placed.get(key)
        if obj is None or obj.net.alive:
            return
        self._offered.remove(id(self._placed.pop(key)))
        if not obj.net.id or obj.__entity__.fate:  # else it has just been announced
            dispatcher = self._client_manager.dispatcher
            dispatcher.later(obj.on_despawn, DespawnReason.DESTROYED)
            dispatcher.dispatch(Despawned(obj, DespawnReason.DESTROYED))

    def report(self, key: str, *, placed_here: bool) -> None:
        if key not in self._reported:
            self._reported.add(key)
            event = Unmatched(spawn_info.key_from(key), placed_here)
            lacking = "the host" if placed_here else "this node"
            log.warning("%s has placed no such object with the key %r", lacking, event.key)
            self._client_manager.dispatcher.dispatch(event)

    def leave(self, keep_placed: bool) -> None:
        """Keys belong to a world."""
        self._reported.clear()
        if not keep_placed:
            self._placed.clear()
            self._offered.clear()
