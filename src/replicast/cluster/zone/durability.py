"""What a zone writes to its log, and why an object is never in two zones or in none.

From the moment a departure is queued, the zone does nothing more with what is in it. If that write
is never made, the zone has lost its lease, and its next holder still has the objects. If it is,
the next holder finds it, and goes on offering it until the other zone has it in its own log.

The other zone takes departures in the order of their numbers, each once. It writes one before it
unpacks it, and a log's writes land in order, so no later departure can be durable without it.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from replicast.cluster.persistence.log import EntryKind, ZoneLog
from replicast.cluster.persistence.records import (
    RECORDS,
    HandoffIn,
    HandoffOut,
    PlayerLeft,
    Summary,
    Transfer,
    ZoneCheckpoint,
)
from replicast.cluster.persistence.recovery import RecoveredState
from replicast.cluster.persistence.versioning import stamped
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.neighbour import Neighbour
from replicast.cluster.zone.players import ZonePlayer
from replicast.cluster.zone.protocol import HandoffAck
from replicast.cluster.zone.transfer import party_of
from replicast.cluster.zone.transfer_check import screen
from replicast.nodes.shared.rpc import Respond

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)


class ZoneStore:
    def __init__(self, zone: Zone, journal: ZoneLog, estate: RecoveredState) -> None:
        self.sent = estate.sent
        self.founders = estate.founders
        self._zone = zone
        self._journal = journal
        self._received = estate.received  # queued for the log
        self._unpacked = dict(estate.received)
        self._committed = dict(estate.sent)
        self._outbox: dict[str, deque[HandoffOut]] = {}
        for departure in estate.outbox:
            self._outbox.setdefault(departure.zone, deque()).append(departure)
        self._arriving: deque[tuple[HandoffIn, Transfer]] = deque()
        self._durable = 0  # how many of those are
        self._newcomers: dict[ZonePlayer, bool | None] = {}  # whether each had joined when stored
        self._last_checkpoint = estate.checkpoint
        self._checkpoint_at = zone._network.now
        self._checkpointing = False

    def _record(
        self, record: HandoffOut | HandoffIn | PlayerLeft, then: Callable[[], None]
    ) -> None:
        self._journal.write(EntryKind.RECORDS, stamped(RECORDS.pack(record)), lambda _: then())

    # Departures

    def depart(self, zone: str, parcel: bytes, respond: Respond | None) -> None:
        self.sent[zone] = number = self.sent.get(zone, 0) + 1
        departure = HandoffOut(zone, number, parcel)
        self._outbox.setdefault(zone, deque()).append(departure)
        self._record(departure, partial(self._commit, departure, respond))

    def _commit(self, departure: HandoffOut, respond: Respond | None) -> None:
        self._committed[departure.zone] = departure.number
        self._zone._stats.handoffs_sent += 1
        self._zone._neighbours.named(departure.zone).tell(departure)
        if respond is not None:
            respond(True, None)

    def deliver_again(self, neighbour: Neighbour) -> None:
        for departure in self._outbox.get(neighbour.name, ()):
            if departure.number <= self._committed.get(neighbour.name, 0):
                neighbour.tell(departure)

    def acknowledge(self, zone: str, number: int) -> None:
        outbox = self._outbox.get(zone, deque())
        while outbox and outbox[0].number <= number:
            outbox.popleft()
        if not outbox:
            self._outbox.pop(zone, None)

    def acknowledged(self, zone: str) -> int:
        return self._outbox[zone][0].number - 1 if self.owes(zone) else self.sent.get(zone, 0)

    def owes(self, zone: str) -> bool:
        return zone in self._outbox

    def creditors(self) -> list[str]:
        return list(self._outbox)

    # Arrivals

    def arrive(self, neighbour: Neighbour, departure: HandoffOut) -> None:
        """Raises Malformed for one that cannot be unpacked, which then stays with its sender."""
        origin, number = neighbour.name, departure.number
        if number > self._received.get(origin, 0):
            screen(parcel := Transfer.unpack(departure.parcel), self._zone._manager.world_state)
            self._received[origin] = number
            self._arriving.append((arrival := HandoffIn(origin, number, departure.parcel), parcel))
            self._record(arrival, self._arrival_written)
        elif number <= self._unpacked.get(origin, 0):
            neighbour.tell(HandoffAck(number))

    def _arrival_written(self) -> None:
        self._durable += 1

    def unpack_arrivals(self) -> None:
        zone = self._zone
        while self._durable:
            self._durable -= 1
            (origin, number, _), parcel = self._arriving.popleft()
            zone._reach(parcel.tick)
            zone._handoffs.kept_promise(origin, len(parcel.travellers))
            zone._baggage.unpack(parcel, origin)
            self._unpacked[origin] = number
            zone._stats.handoffs_received += 1
            zone._neighbours.named(origin).tell(HandoffAck(number))
            hosted_players = zone._roster.hosted_players
            for hosted_player in (
                hosted_players[id] for id in parcel.travellers if id in hosted_players
            ):
                if not hosted_player.joined and isinstance(hosted_player, ZonePlayer):
                    self._newcomers[hosted_player] = False
            zone._manager.dispatcher.drain()

    # Players are stored as they come and go, so that a crash does not forget one

    def note_newcomer(self, hosted_player: ZonePlayer) -> None:
        self._newcomers[hosted_player] = None

    def note_parting(self, hosted_player: ZonePlayer) -> None:
        self._record(PlayerLeft(hosted_player.player.id), lambda: None)

    def after_tick(self, now: float) -> None:
        for hosted_player, stored in list(self._newcomers.items()):
            if hosted_player.gone or hosted_player.joined:
                del self._newcomers[hosted_player]
            else:
                self._newcomers[hosted_player] = False
            if not hosted_player.gone and hosted_player.joined is not stored:
                with self._zone._manager.guard():
                    party = party_of(hosted_player)
                    parcel = self._zone._baggage.pack(
                        party.everything(), party.hosted_players, live=False
                    )
                    self._record(HandoffIn("", 0, parcel.pack()), lambda: None)
        if now >= self._checkpoint_at and not self._checkpointing:
            with self._zone._manager.guard():
                self.checkpoint(EntryKind.CHECKPOINT)

    # Checkpoints

    def hurry(self) -> None:
        self._checkpoint_at = self._zone._network.now

    def checkpoint(self, kind: EntryKind) -> None:
        """It holds the effect of each write that is queued before it, and of none after."""
        zone, world_state = self._zone, self._zone._manager.world_state
        began = zone._network.now
        self._checkpoint_at = began + zone._atlas._checkpoint
        zone._people.sweep()
        entities = [entity for entity in world_state.entities.values() if not is_ghost(entity)]
        hosted_players = [
            hosted_player
            for hosted_player in zone._roster.hosted_players.values()
            if isinstance(hosted_player, ZonePlayer)
        ]
        own = zone._baggage.pack(entities, hosted_players, live=kind is EntryKind.FINAL)
        summary = Summary(
            schema=zone._people.negotiator.ours,
            sent=tuple(self.sent.items()),
            received=tuple(self._received.items()),
            founders=tuple(self.founders.items()),
            destroyed=tuple(key for key, entity in world_state.keys.items() if entity is None),
            sources=tuple(sorted(set(zone._ghosts.sources.values()))),
        )
        outbox = [departure for queue in self._outbox.values() for departure in queue]
        parcels = [own.pack(), *(arrival.parcel for arrival, _ in self._arriving)]
        data = stamped(ZoneCheckpoint(summary, outbox, parcels).pack())
        zone._stats.checkpoint_bytes = len(data)
        zone._stats.checkpoint_time = zone._network.now - began
        self._checkpointing = True
        self._journal.write(kind, data, self._checkpoint_written)

    def _checkpoint_written(self, number: int) -> None:
        if self._last_checkpoint:
            self._journal.trim(self._last_checkpoint)
        self._last_checkpoint, self._checkpointing = number, False
        self._zone._stats.checkpoints += 1
