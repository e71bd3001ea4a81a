"""Bookkeeping for what is between zones: deliveries not acknowledged, and player slots reserved."""

from __future__ import annotations

import itertools
import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Final

from replicast.cluster.persistence.records import OUTBOX, ZoneDelivery
from replicast.schema.records import pack
from replicast.storage.changes import Records

log = logging.getLogger(__name__)

MAX_HELD: Final = 65_536  # deliveries that wait for one zone; further calls and messages fail
MAX_HELD_BYTES: Final = 64 << 20
RESERVATION_TIME: Final = 1.0  # seconds that a slot is kept for a player whose handoff was granted


class ZoneOutbox:
    """What has left this zone. Each delivery is stored until its destination acknowledges it."""

    def __init__(
        self, sent: dict[str, int], pending: Iterable[ZoneDelivery], records: Records
    ) -> None:
        self.pending: dict[str, deque[ZoneDelivery]] = {}  # by destination; no queue is empty
        self.has_unsaved = False  # whether a delivery is waiting for a checkpoint to be taken
        self._sent = sent  # by destination, the number of the last delivery
        self._committed = dict(sent)  # the same, for those that are in this zone's log
        self._records = records
        self._serials = itertools.count()
        self._keys: dict[str, deque[int]] = {}  # of the records of those in `pending`
        self._bytes = Counter[str]()
        self._full: set[str] = set()
        for delivery in pending:
            self._keep(delivery)

    def has_room(self, zone: str) -> bool:
        """Return whether another call or message may wait for a zone. The first no is logged."""
        room = len(self.pending.get(zone, ())) < MAX_HELD and self._bytes[zone] < MAX_HELD_BYTES
        if not room and zone not in self._full:
            self._full.add(zone)
            log.error("too much is waiting for the zone %r, so further calls to it fail", zone)
        return room

    def add(self, zone: str, transfer: bytes = b"", call: bytes = b"") -> None:
        """Give a packed transfer or call the next number for its destination, and keep it."""
        self._sent[zone] = number = self._sent.get(zone, 0) + 1
        self._keep(ZoneDelivery(zone, number, transfer, call))
        self.has_unsaved = True

    def _keep(self, delivery: ZoneDelivery) -> None:
        self.pending.setdefault(delivery.zone, deque()).append(delivery)
        self._bytes[delivery.zone] += len(delivery.call)
        self._keys.setdefault(delivery.zone, deque()).append(key := next(self._serials))
        self._records.put(OUTBOX, key, pack(delivery))

    def save(self) -> dict[str, int]:
        """Return the number of the last delivery to each zone, for a checkpoint."""
        self.has_unsaved = False
        return dict(self._sent)

    def commit(self, saved: dict[str, int]) -> Iterator[ZoneDelivery]:
        """Note that what `save` returned is durable, and yield what may now be sent."""
        before, self._committed = self._committed, saved
        for zone, queue in list(self.pending.items()):
            low, high = before.get(zone, 0), saved.get(zone, 0)
            newest = itertools.islice(reversed(queue), max(0, queue[-1].number - low))
            yield from [each for each in newest if each.number <= high][::-1]

    def deliverable(self, zone: str) -> list[ZoneDelivery]:
        """Return the deliveries to a zone that are committed, and not yet acknowledged."""
        committed = self._committed.get(zone, 0)
        return [each for each in self.pending.get(zone, ()) if each.number <= committed]

    def acknowledge(self, zone: str, number: int) -> None:
        """Forget the deliveries to a zone up to this number, which are now in that zone's log."""
        queue = self.pending.get(zone, deque())
        while queue and queue[0].number <= number:
            delivery = queue.popleft()
            self._bytes[zone] -= len(delivery.call)
            self._records.put(OUTBOX, self._keys[zone].popleft(), None)
        if not queue:
            self.pending.pop(zone, None)
            self._full.discard(zone)


class Reservations:
    """The player slots that this zone keeps free for handoffs that it has granted."""

    def __init__(self) -> None:
        self._expiries: dict[str, list[float]] = {}  # by zone of origin, one for each player

    def add(self, zone: str, players: int, now: float) -> None:
        """Reserve slots, for `RESERVATION_TIME`, for players who are coming from a zone."""
        self._expiries.setdefault(zone, []).extend([now + RESERVATION_TIME] * players)

    def fulfil(self, zone: str, players: int) -> None:
        """End a zone's oldest reservations, because that many of its players have arrived."""
        del self._expiries.get(zone, [])[:players]

    def count(self, now: float) -> int:
        """Drop the reservations that have expired, and return how many are left."""
        live = {zone: [t for t in times if t > now] for zone, times in self._expiries.items()}
        self._expiries = {zone: times for zone, times in live.items() if times}
        return sum(map(len, self._expiries.values()))
