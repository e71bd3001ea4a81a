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
    """An object is taken from it together with its parent, its components and its ties."""

    def __init__(self, scene: SpatialIndex, interest: InterestFilter) -> None:
        self.since = IntMap()  # by seat: the tick since which it has waited, or AT_ONCE
        self._scene = scene
        self._interest = interest
        self._heap = Heap()
        # A host takes a player's spawns only in the order of their ids.
        self._strictly_ordered = interest.upward and interest.permits is None
        self._expired = 0
        self._turns = 0

    def has(self, entity: Entity) -> bool:
        """Return whether the object is waiting."""
        if entity.seat < 0 or self.since.get(entity.seat) < 0:
            return False
        return self._scene.seats[entity.seat] is entity

    def add(self, entity: Entity, tick: int, at_once: bool) -> None:
        """List an object. One that is listed keeps its place, unless it is to go at once."""
        if self.since.size == 0:
            self._expired = 0
        if at_once:
            self.since.put(entity.seat, AT_ONCE)
        elif self.since.get(entity.seat) < 0:
            self.since.put(entity.seat, tick)

    def hurry(self, entity: Entity) -> None:
        """If the object is waiting, have it enter in this tick whatever that costs."""
        if self.has(entity):
            self.since.put(entity.seat, AT_ONCE)

    def discard(self, entity: Entity) -> None:
        """Strike an object off the list, if it is there."""
        if self.since.size and self.has(entity):
            self.since.discard(entity.seat)
            self._expired += not entity.alive

    def take(self, tick: int, most: int, whole_ticks: bool) -> list[Entity]:
        """Take those that go at once, and others until there are `most`; all if that is negative.

        The most urgent go first. With `whole_ticks`, those that began to wait in the same tick
        stay together instead, and the ticks go in order.
        """
        taken: list[Entity] = []
        heap = self._heap
        newest_first = whole_ticks and most > 0 and self._prefers_newest()
        for seat in self.since.members():
            entity = self._scene.seats[seat]
            since = self.since.get(seat)
            if entity is None or since < 0:  # it has been taken with its tie
                continue
            if most < 0 or since == AT_ONCE:
                self._choose(entity, taken)
            elif most > 0 and whole_ticks:
                heap.push(seat, since if newest_first else -since)
            elif most > 0:
                heap.push(seat, (tick - since + 1) * self._interest.urgency(entity))
        unfinished = -1  # the tick whose objects are being taken
        while heap.size:
            seat = heap.pop()
            entity, since = self._scene.seats[seat], self.since.get(seat)
            if entity is None or since < 0:
                continue
            if len(taken) >= most and since != unfinished:
                break
            unfinished = since if whole_ticks else -1
            self._choose(entity, taken)
        heap.size = 0
        return self._in_order(taken)

    def _prefers_newest(self) -> bool:
        """Where objects die waiting, the oldest are about to, and would be seen for no time.

        They still get some turns, so that one that lives on does not wait for ever.
        """
        if self._strictly_ordered or self._expired < MANY_EXPIRED:
            return False
        self._turns += 1
        return self._turns % OLDEST_EVERY != 0

    def take_these(self, entities: list[Entity]) -> list[Entity]:
        """Take these waiting objects ahead of their turn."""
        taken: list[Entity] = []
        for entity in entities:
            self._choose(entity, taken)
        return self._in_order(taken)

    def _choose(self, entity: Entity, taken: list[Entity]) -> None:
        if not self.has(entity):
            return
        self.since.discard(entity.seat)
        taken.append(entity)
        if entity.parent is not None:
            self._choose(entity.parent, taken)
        if entity.parts is not None:
            for other in entity.parts:
                self._choose(other, taken)
        if entity.tie is not None:
            for other in entity.tie:
                self._choose(other, taken)

    def _in_order(self, taken: list[Entity]) -> list[Entity]:
        """Sort them by spawn. Where none may overtake, first take all that are older."""
        if self.since.size and self._strictly_ordered:
            newest = 0
            for entity in taken:
                if entity.proposed:
                    newest = max(newest, entity.order)
            for seat in self.since.members():
                other = self._scene.seats[seat]
                if other is not None and other.alive and other.order < newest:
                    self._choose(other, taken)
        taken.sort(key=_by_order)
        return taken
