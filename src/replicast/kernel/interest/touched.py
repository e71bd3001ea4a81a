"""Sorts a tick's touched objects, so that a viewer with viewpoints skips those far from it.

Most objects are seen only by their owner, from nearby, or by request. Reviewing one can then change
nothing for a viewer that does not own it and has no note of it in any of its sets. Such an object
is listed under its index and its owner, and a viewer takes only what matches its own.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.containers import IntList, IntMap
from replicast.kernel.tables.entity import Entity

LOOKUP_COST: Final = 4  # how many slots of a set can be scanned for the cost of one lookup


class TouchedIndex:
    """Finds the positions, in a world's list of touched objects, that concern one viewer."""

    def __init__(self) -> None:
        self._count = 0  # how many of the list are indexed
        self._everywhere = IntList()  # the positions that concern every viewer
        self._links = IntList()  # pairs: a position, and the link before it for the same key
        self._keys = IntList()  # the entity indices that have links
        self._by_index = IntList()  # by entity index: its last link, or 0
        self._by_owner: dict[int, int] = {}
        self._scratch = IntList()
        self._found: list[int] = []

    def clear(self) -> None:
        """Forget everything, because the list has been emptied."""
        for index in range(self._keys.size):
            self._by_index.items[self._keys.items[index]] = 0
        self._count = self._everywhere.size = self._links.size = self._keys.size = 0
        self._by_owner.clear()

    def begin(self, touched: list[Entity], player: int) -> None:
        """Begin a search with the objects that concern everyone, and those that `player` owns."""
        while self._count < len(touched):
            self._add(touched[self._count], self._count)
            self._count += 1
        self._found = []
        for index in range(self._everywhere.size):
            self._found.append(self._everywhere.items[index])
        self._take(self._by_owner.get(player, 0))

    def match(self, indices: IntMap) -> None:
        """Add to the search the objects whose entity indices are keys of `indices`."""
        if indices.size == 0:
            return
        if self._keys.size * LOOKUP_COST < indices.slots():
            for index in range(self._keys.size):
                if indices.get(self._keys.items[index]) >= 0:
                    self._take(self._by_index.items[self._keys.items[index]])
            return
        indices.list_keys(self._scratch)
        self.match_list(self._scratch)

    def match_list(self, indices: IntList) -> None:
        """Add to the search the objects whose entity indices are in `indices`."""
        links = self._by_index.items
        for index in range(indices.size if self._keys.size else 0):
            key = indices.items[index]
            if 0 <= key < len(links) and links[key]:
                self._take(links[key])

    def finish(self, touched: list[Entity]) -> list[Entity]:
        """Return the objects that the search found, in the order of `touched`."""
        self._found.sort()
        entities, last = [], -1
        for position in self._found:
            if position != last:
                entities.append(touched[position])
            last = position
        return entities

    def _add(self, entity: Entity, position: int) -> None:
        whole = entity.root()
        store = whole.store
        bounded = store is not None and len(store.axes) > 0 and not store.always_visible
        if not bounded or whole.tie is not None or entity.scene_index < 0:
            self._everywhere.push(position)
            return
        self._list_under(entity.scene_index, position)
        if whole is not entity:
            self._list_under(whole.scene_index, position)
        self._by_owner[whole.owner] = self._link(position, self._by_owner.get(whole.owner, 0))

    def _list_under(self, key: int, position: int) -> None:
        self._by_index.reserve(key + 1)
        if self._by_index.items[key] == 0:
            self._keys.push(key)
        self._by_index.items[key] = self._link(position, self._by_index.items[key])

    def _link(self, position: int, before: int) -> int:
        self._links.push(position)
        self._links.push(before)
        return self._links.size

    def _take(self, link: int) -> None:
        while link:
            self._found.append(self._links.items[link - 2])
            link = self._links.items[link - 1]
