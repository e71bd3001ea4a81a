"""The level objects that a client has loaded itself, waiting to be bound to the server's."""

from __future__ import annotations

import logging
from collections.abc import Iterable

from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Despawned, Unmatched
from replicast.objects.replica import DespawnReason, Replica
from replicast.objects.respawn import renew
from replicast.replication import notes

log = logging.getLogger(__name__)


class LevelObjects:
    """Holds the objects that the game has placed, by key, and matches them with the host's."""

    def __init__(self, manager: ClientManager) -> None:
        self._manager = manager
        self._placed: dict[str, Replica] = {}
        self._destroyed: dict[str, Replica] = {}
        self._offered: set[int] = set()  # the id() of each of those
        self._reported: set[str] = set()

    def place(self, obj: Replica, key: str, downloaded: bool) -> None:
        """Register an object under `key`. If the world is `downloaded`, ask the host about it."""
        self._manager.check_spawnable(obj)
        if key in self._placed:
            raise ValueError(
                f"an object is already placed with the key {spawn_info.key_from(key)!r}"
            )
        if id(obj) in self._offered:
            raise ValueError(f"this {type(obj).__name__} is already placed, with another key")
        self._placed[key] = obj
        self._offered.add(id(obj))
        if downloaded:
            self._manager.sender.post(notes.Placed(key))

    def has(self, key: str) -> bool:
        """Return whether an object is placed with this key."""
        return key in self._placed

    def adopt(self, key: str, obj: Replica) -> None:
        """Register an object that this node placed, or took over, while it was the host."""
        self._offered.discard(id(self._placed.get(key)))
        self._placed[key] = obj
        self._offered.add(id(obj))

    def unbound(self) -> list[tuple[str, Replica]]:
        """Return the key and object of each placed object that is not in the world."""
        return [(key, obj) for key, obj in self._placed.items() if not obj.net.alive]

    def entity_for(self, key: str, index: int) -> Entity | None:
        """Return the placed object to use for the host's object with this key and class index.

        If there is none, this reports the key and returns None. The host's object then stays out of
        the world until the game places its own.
        """
        obj = self._placed.get(key)
        if obj is None or obj.net.alive or self._manager.factory.index_of(type(obj)) != index:
            self.report(key, placed_here=False)
            return None
        entity = renew(obj)
        entity.parts = None  # the server's components take their place
        return entity

    def downloaded(self, destroyed: tuple[str, ...]) -> None:
        """Drop the keys that the host has destroyed, and ask about the other unbound objects.

        Those are either out of view or unknown to the host.
        """
        for key in destroyed:
            self.destroy(key)
        for key, obj in self._placed.items():
            if not obj.net.alive:
                self._manager.sender.post(notes.Placed(key))

    def destroy(self, key: str) -> None:
        """Drop an unbound object that the host has destroyed, and tell the game."""
        self._reported.discard(key)
        obj = self._placed.get(key)
        if obj is None or obj.net.alive:
            return
        self._destroyed[key] = self._placed.pop(key)
        self._offered.remove(id(obj))
        if not obj.net.id or obj.__entity__.despawn_reason:  # else its despawn was just dispatched
            dispatcher = self._manager.dispatcher
            dispatcher.later(obj.on_despawn, DespawnReason.DESTROYED)
            dispatcher.dispatch(Despawned(obj, DespawnReason.DESTROYED))

    def revive(self, keys: Iterable[str] | None = None) -> None:
        """Place destroyed objects again, by default all, for a host that may still have them."""
        for key in list(self._destroyed) if keys is None else keys:
            obj = self._destroyed.pop(key, None)
            if (
                obj is not None
                and key not in self._placed
                and id(obj) not in self._offered
                and not obj.net.alive
            ):
                self.adopt(key, obj)

    def report(self, key: str, *, placed_here: bool) -> None:
        """Log and dispatch `Unmatched`, once per key, for a key that only one side has placed."""
        if key not in self._reported:
            self._reported.add(key)
            event = Unmatched(spawn_info.key_from(key), placed_here)
            lacking = "the host" if placed_here else "this node"
            log.warning("%s has placed no such object with the key %r", lacking, event.key)
            self._manager.dispatcher.dispatch(event)

    def leave(self, keep_placed: bool) -> None:
        """Forget the keys of the world that is being left; with `keep_placed`, keep the objects."""
        self._reported.clear()
        if not keep_placed:
            self._placed.clear()
            self._destroyed.clear()
            self._offered.clear()
