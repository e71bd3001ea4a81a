"""Repeats the goodbyes of clients who have quit, because the bus or a handoff may lose one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from replicast.cluster.bus.protocol import AttachRequest

FIRST_REPEAT: Final = 0.2  # seconds, in which the client's own last datagrams arrive first
INTERVAL: Final = 0.5
Slot = tuple[bytes, int]  # a gateway's id, and a client's number at that gateway


@dataclass(slots=True)
class _Goodbye:
    """One client's goodbye, with the times at which it is next sent and is given up."""

    request: AttachRequest
    due: float
    until: float


class Goodbyes:
    """Holds each goodbye until a zone confirms it, or its player would have timed out anyway.

    It holds `most` of them, and beyond that drops the oldest. Some may be from a gateway that has
    closed, whose confirmations do not come here.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._by_slot: dict[Slot, _Goodbye] = {}

    def add(self, request: AttachRequest, now: float, patience: float) -> None:
        """Start to repeat the goodbye of the client that made this request."""
        goodbye = _Goodbye(request, now + FIRST_REPEAT, now + patience)
        self._by_slot[request.gateway, request.slot] = goodbye
        if len(self._by_slot) > self._most:
            del self._by_slot[next(iter(self._by_slot))]

    def set_ticket(self, slot: Slot, ticket: bytes) -> None:
        """Record the ticket of a client who quit just as a zone was admitting them."""
        if goodbye := self._by_slot.get(slot):
            goodbye.request = goodbye.request._replace(ticket=ticket, hello=b"")

    def confirm(self, slot: Slot) -> None:
        """Forget a goodbye, because its player's departure is stored, or it has no player."""
        self._by_slot.pop(slot, None)

    def unconfirmed(self) -> list[AttachRequest]:
        """Return the requests of the admitted clients whose goodbyes are still being repeated."""
        return [each.request for each in self._by_slot.values() if each.request.ticket]

    def due(self, now: float) -> list[AttachRequest]:
        """Return the requests of the clients whose goodbyes are to be sent now."""
        self._by_slot = {slot: each for slot, each in self._by_slot.items() if now < each.until}
        due = [each for each in self._by_slot.values() if each.request.ticket and now >= each.due]
        for each in due:
            each.due = now + INTERVAL
        return [each.request for each in due]
