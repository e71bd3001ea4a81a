"""Carries handoffs, calls, replies and messages between zones, each exactly once and in order.

    this zone                                the other zone
    add it to the outbox
    checkpoint                                                this commits it, with its causes
    ZoneDelivery                        ->   write it to the inbox, then apply it
                                        <-   DeliveryAck
    checkpoint: out of the outbox            checkpoint: out of the inbox, with its effects

A restored zone sends its outbox again, and applies its inbox again. Deliveries are numbered, so a
repeat is only acknowledged. A handoff that cannot be read goes back in a delivery of its own.
"""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from replicast.cluster.persistence.log_store import LogStore
from replicast.cluster.persistence.records import CALLS, INBOX, Transfer, ZoneDelivery
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.peering.neighbours import Neighbours
from replicast.cluster.zone.peering.protocol import DeliveryAck
from replicast.cluster.zone.remote_calls import RemoteCalls
from replicast.cluster.zone.transfer import TransferCodec
from replicast.kernel.bits import Malformed
from replicast.schema.records import pack
from replicast.storage.changes import Records

log = logging.getLogger(__name__)


class _Arrival(NamedTuple):
    """A delivery that has been received and decoded. Its `zone` is where it came from."""

    key: int  # of its record
    delivery: ZoneDelivery
    contents: Any  # a transfer, one of `CALLS`, or None for a handoff that cannot be read


class Inbox:
    """Stores what other zones deliver, and then applies it.

    `unpack(transfer, origin, intact)` makes a handoff's objects and players this zone's own.
    """

    def __init__(
        self,
        received: dict[str, int],
        records: Records,
        store: LogStore,
        outbox: ZoneOutbox,
        neighbours: Neighbours,
        transfers: TransferCodec,
        calls: RemoteCalls,
        unpack: Callable[[Transfer, str, bool], None],
    ) -> None:
        self.received = received  # by origin, the number of the last delivery
        self.sent_back: list[int] = []  # the ids of objects that another zone could not read
        self._applied = dict(received)
        self._records = records
        self._store = store
        self._outbox = outbox
        self._neighbours = neighbours
        self._transfers = transfers
        self._calls = calls
        self._unpack = unpack
        self._keys = itertools.count()
        self._unwritten: list[_Arrival] = []
        self._durable: deque[_Arrival] = deque()

    def restore(self, deliveries: Iterable[ZoneDelivery], intact: bool) -> None:
        """Apply the deliveries that were in the stored inbox, or raise Malformed."""
        for delivery in deliveries:
            contents = self._read(delivery)
            if isinstance(contents, Transfer) and not intact:
                contents.drop_sessions()
            self._apply(delivery, contents, intact)

    def receive(self, origin: str, delivery: ZoneDelivery) -> None:
        """Take a delivery, or acknowledge a repeat of one that has been applied.

        If it cannot be read and cannot be sent back, this raises Malformed. It then stays in the
        other zone's outbox.
        """
        if delivery.number > self.received.get(origin, 0):
            delivery = delivery._replace(zone=origin)
            self._unwritten.append(_Arrival(next(self._keys), delivery, self._read(delivery)))
            self.received[origin] = delivery.number
        elif delivery.number <= self._applied.get(origin, 0):
            self._neighbours.named(origin).tell(DeliveryAck(delivery.number))

    def _read(self, delivery: ZoneDelivery) -> Any:
        if delivery.call:
            return CALLS.unpack(delivery.call)
        returned = b""
        try:
            if returned := (transfer := Transfer.unpack(delivery.transfer)).returned:
                transfer = Transfer.unpack(returned)
                self.sent_back += transfer.snapshots
            self._transfers.check(transfer)
        except Malformed as error:
            if returned:
                raise
            log.error(
                "a handoff from %r cannot be read, and is sent back: %s", delivery.zone, error
            )
            return None
        return transfer

    def flush(self) -> None:
        """Write what has been received. It needs no checkpoint, as it has had no effect yet."""
        if self._unwritten:
            arrivals, self._unwritten = self._unwritten, []
            changes = self._records.put_ahead(INBOX, {it.key: pack(it.delivery) for it in arrivals})
            self._store.write_ahead(changes, partial(self._durable.extend, arrivals))

    def apply_durable(self) -> None:
        """Apply and acknowledge the deliveries that are now in the log."""
        origins: dict[str, int] = {}
        while self._durable:
            key, delivery, contents = self._durable.popleft()
            self._records.put(INBOX, key, None)
            self._applied[delivery.zone] = origins[delivery.zone] = delivery.number
            self._apply(delivery, contents, True)
        for origin, number in origins.items():
            self._neighbours.named(origin).tell(DeliveryAck(number))

    def _apply(self, delivery: ZoneDelivery, contents: Any, intact: bool) -> None:
        if contents is None:
            self._outbox.add(delivery.zone, transfer=Transfer(returned=delivery.transfer).pack())
            self._calls.note_returned(delivery.transfer, delivery.zone)
        elif isinstance(contents, Transfer):
            self._calls.note_arrived(contents.snapshots)
            self._unpack(contents, delivery.zone, intact)
        else:
            self._calls.apply(contents)
