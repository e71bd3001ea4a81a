"""Bookkeeping for handoffs in progress: those not yet acknowledged, and player slots reserved."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Final

from replicast.cluster.persistence.records import HandoffOut

RESERVATION_TIME: Final = 1.0  # seconds that a slot is kept for a player whose handoff was granted


class HandoffOutbox:
    """The handoffs that have left this zone, each kept until its destination acknowledges it."""

    def __init__(self, sent: dict[str, int], pending: Iterable[HandoffOut]) -> None:
        self.sent = sent  # by destination, the number of the last handoff
        self.committed = dict(sent)  # the same, for those that are in this zone's log
        self.pending: dict[str, deque[HandoffOut]] = {}  # by destination; no queue is empty
        for handoff in pending:
            self.pending.setdefault(handoff.zone, deque()).append(handoff)

    def add(self, zone: str, transfer: bytes) -> HandoffOut:
        """Give a packed transfer the next number for its destination, and keep it."""
        self.sent[zone] = number = self.sent.get(zone, 0) + 1
        self.pending.setdefault(zone, deque()).append(handoff := HandoffOut(zone, number, transfer))
        return handoff

    def deliverable(self, zone: str) -> list[HandoffOut]:
        """Return the handoffs to a zone that are committed, and not yet acknowledged."""
        committed = self.committed.get(zone, 0)
        return [handoff for handoff in self.pending.get(zone, ()) if handoff.number <= committed]

    def acknowledge(self, zone: str, number: int) -> None:
        """Forget the handoffs to a zone up to this number, which are now in that zone's log."""
        queue = self.pending.get(zone, deque())
        while queue and queue[0].number <= number:
            queue.popleft()
        if not queue:
            self.pending.pop(zone, None)

    def acknowledged(self, zone: str) -> int:
        """Return the number of the last handoff that a zone has acknowledged."""
        return self.pending[zone][0].number - 1 if zone in self.pending else self.sent.get(zone, 0)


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
