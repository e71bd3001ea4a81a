"""The objects that are to enter one viewer's view, and the order in which they do."""

from __future__ import annotations

from operator import attrgetter
from typing import Final

from replicast.kernel.containers import Heap, IntMap
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.interest.proximity import SpatialIndex
from replicast.kernel.tables.entity import Entity

AT_ONCE: Final = 0  # in place of the tick since which an object has waited
MANY_EXPIRED: Final = 64  # objects despawned on the list, since it was last empty
OLDEST_EVERY: Final = 8  # turns, while the newest go first

_by_order: Final = attrgetter("order")


class Waitlist:
    """Queues the objects that have yet to be sent to a viewer.

    An object leaves the queue together with its parent or container, its components, its contents
    and the objects tied to it.
    """

    def __init__(self, spatial_index: SpatialIndex, interest: InterestFilter) -> None:
        self.since = IntMap()  # by entity index: the tick since which it has waited, or AT_ONCE
        self._spatial_index = spatial_index
        self._interest = interest
        self._heap = Heap()
        # A host takes a player's spawns only in the order of their ids.
        self._strictly_ordered = interest.upward and interest.permits is None
        self._expired = 0
        self._turns = 0

    def has(self, entity: Entity) -> bool:
        """Return whether the object is waiting."""
        if entity.scene_index < 0 or self.since.get(entity.scene_index) < 0:
            return False
        return self._spatial_index.entities[entity.scene_index] is entity

    def add(self, entity: Entity, tick: int, at_once: bool) -> None:
        """Queue an object. One that is already queued keeps its place, unless `at_once` is set."""
        if self.since.size == 0:
            self._expired = 0
        if at_once:
            self.since.put(entity.scene_index, AT_ONCE)
        elif self.since.get(entity.scene_index) < 0:
            self.since.put(entity.scene_index, tick)

    def hurry(self, entity: Entity) -> None:
        """If the object is waiting, make it enter in this tick, whatever the budget."""
        if self.has(entity):
            self.since.put(entity.scene_index, AT_ONCE)

    def discard(self, entity: Entity) -> None:
        """Remove an object from the queue, if it is there."""
        if self.since.size and self.has(entity):
            self.since.discard(entity.scene_index)
            self._expired += not entity.alive

    def take(self, tick: int, most: int, whole_ticks: bool) -> list[Entity]:
        """Remove and return the objects that must go at once, and others until there are `most`.

        A negative `most` takes all. The most urgent objects go first. With `whole_ticks`, objects
        that began to wait in the same tick stay together instead, and the ticks go in order.
        """
        taken: list[Entity] = []
        heap = self._heap
        newest_first = whole_ticks and most > 0 and self._prefers_newest()
        for entity_index in self.since.members():
            entity = self._spatial_index.entities[entity_index]
            since = self.since.get(entity_index)
            if entity is None or since < 0:  # it has been taken with its tie
                continue
            if most < 0 or since == AT_ONCE:
                self._choose(entity, taken)
            elif most > 0 and whole_ticks:
                heap.push(entity_index, since if newest_first else -since)
            elif most > 0:
                heap.push(entity_index, (tick - since + 1) * self._interest.urgency(entity))
        unfinished = -1  # the tick whose objects are being taken
        while heap.size:
            entity_index = heap.pop()
            entity, since = self._spatial_index.entities[entity_index], self.since.get(entity_index)
            if entity is None or since < 0:
                continue
            if len(taken) >= most and since != unfinished:
                break
            unfinished = since if whole_ticks else -1
            self._choose(entity, taken)
        heap.size = 0
        if self.since.size == 0 and self.since.slots() > 16 * len(taken) + 64:
            self.since = IntMap()  # or every later turn would scan a download's worth of slots
        return self._in_order(taken)

    def _prefers_newest(self) -> bool:
        """Return whether to send the newest objects first, because many are despawned waiting.

        The oldest would then be despawned almost as soon as they were seen. They still get some
        turns, so that a long-lived object does not wait for ever.
        """
        if self._strictly_ordered or self._expired < MANY_EXPIRED:
            return False
        self._turns += 1
        return self._turns % OLDEST_EVERY != 0

    def take_these(self, entities: list[Entity]) -> list[Entity]:
        """Dequeue these objects ahead of their turn, and return them in spawn order."""
        taken: list[Entity] = []
        for entity in entities:
            self._choose(entity, taken)
        return self._in_order(taken)

    def _choose(self, entity: Entity, taken: list[Entity]) -> None:
        if not self.has(entity):
            return
        self.since.discard(entity.scene_index)
        taken.append(entity)
        holder = entity.holder()
        if holder is not None:
            self._choose(holder, taken)
        self._choose_held_by(entity, taken)
        if entity.tie is not None:
            for other in entity.tie:
                if self.has(other):  # not by recursion, which would go over the tie again
                    self.since.discard(other.scene_index)
                    taken.append(other)
                    self._choose_held_by(other, taken)

    def _choose_held_by(self, entity: Entity, taken: list[Entity]) -> None:
        if entity.parts is not None:
            for part in entity.parts:
                self._choose(part, taken)
        if entity.contents is not None:
            for contents in entity.contents:
                for member in contents.members:
                    self._choose(member, taken)

    def _in_order(self, taken: list[Entity]) -> list[Entity]:
        """Sort objects by spawn order. If the order is strict, first add all older waiting ones."""
        if self.since.size and self._strictly_ordered:
            newest = 0
            for entity in taken:
                if entity.proposed:
                    newest = max(newest, entity.order)
            for entity_index in self.since.members():
                other = self._spatial_index.entities[entity_index]
                if other is not None and other.alive and other.order < newest:
                    self._choose(other, taken)
        taken.sort(key=_by_order)
        return taken
