"""Writes a zone's log, in such a way that an object is never in two zones or in none.

Once an outgoing handoff is queued for the log, the zone does nothing more with what is in it. If
that write is never made, the zone has lost its lease, and its next holder still has the objects. If
it is made, the next holder finds it, and keeps sending it until the other zone has logged it.

The other zone takes handoffs in the order of their numbers, each once. It logs a handoff before it
unpacks it. A log's writes land in order, so no later handoff can be durable without that one.

A handoff that cannot be read is logged as an empty one, in the same write as a handoff that takes
its bytes back to the sender.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable
from functools import partial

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
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_group import group_of
from replicast.cluster.zone.handoff_state import HandoffOutbox, Reservations
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.neighbour import Neighbour
from replicast.cluster.zone.neighbours import Neighbours
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers
from replicast.cluster.zone.protocol import HandoffAck
from replicast.cluster.zone.transfer import TransferCodec
from replicast.cluster.zone.transfer_check import check_transfer
from replicast.kernel.bits import Malformed
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared.rpc import Respond

log = logging.getLogger(__name__)


class ZoneStore:
    """Writes a zone's handoffs, new and departed players, and checkpoints to its log."""

    def __init__(
        self,
        log: ZoneLog,
        recovered: RecoveredState,
        checkpoint_interval: float,
        host: ZoneManager,
        roster: Roster,
        players: ZonePlayers,
        ghosts: Ghosts,
        neighbours: Neighbours,
        transfers: TransferCodec,
        outbox: HandoffOutbox,
        reservations: Reservations,
        stats: ZoneStats,
    ) -> None:
        self.sent_back: list[int] = []  # the ids of objects that another zone could not read
        self._log = log
        self._interval = checkpoint_interval
        self._host = host
        self._roster = roster
        self._players = players
        self._ghosts = ghosts
        self._neighbours = neighbours
        self._transfers = transfers
        self._outbox = outbox
        self._reservations = reservations
        self._stats = stats
        self._setup_ids = recovered.setup_ids
        self._received = recovered.received  # by origin, the last handoff queued for the log
        self._unpacked = dict(recovered.received)
        self._arriving: deque[tuple[HandoffIn, Transfer]] = deque()
        self._durable = 0  # how many of those are in the log
        self._new_players: dict[ZonePlayer, bool | None] = {}  # joined when stored; None if never
        self._last_checkpoint = recovered.checkpoint
        self._checkpoint_at = self._host.network.now
        self._checkpointing = False

    def _record(
        self, record: HandoffOut | HandoffIn | PlayerLeft, then: Callable[[], None]
    ) -> None:
        self._log.write(EntryKind.RECORDS, stamped(RECORDS.pack(record)), lambda _: then())

    # Outgoing handoffs

    def depart(self, zone: str, transfer: bytes, respond: Respond | None) -> None:
        """Log an outgoing handoff. Once that is durable, send the handoff and call `respond`."""
        handoff = self._outbox.add(zone, transfer)
        self._record(handoff, partial(self._commit, handoff, respond))

    def _commit(self, handoff: HandoffOut, respond: Respond | None) -> None:
        self._outbox.committed[handoff.zone] = handoff.number
        self._stats.handoffs_sent += 1
        self._neighbours.named(handoff.zone).tell(handoff)
        if respond is not None:
            respond(True, None)

    # Incoming handoffs

    def arrive(self, neighbour: Neighbour, handoff: HandoffOut) -> None:
        """Log an incoming handoff, or acknowledge a repeat of one that is already unpacked.

        One that cannot be unpacked is sent back. If it has already been sent back, no zone can take
        it: this raises Malformed, and it stays in the other zone's log.
        """
        origin, number = neighbour.name, handoff.number
        if number > self._received.get(origin, 0):
            data, returned = handoff.transfer, b""
            try:
                if returned := (transfer := Transfer.unpack(data)).returned:
                    transfer = Transfer.unpack(data := returned)
                check_transfer(transfer, self._host.world_state)
            except Malformed as error:
                if returned:
                    raise
                log.error("a handoff from %r cannot be read, and is sent back: %s", origin, error)
                self.depart(origin, Transfer(returned=data).pack(), None)
                data = (transfer := Transfer()).pack()
            if returned:
                self.sent_back += transfer.snapshots
            self._received[origin] = number
            self._arriving.append((arrival := HandoffIn(origin, number, data), transfer))
            self._record(arrival, self._arrival_written)
        elif number <= self._unpacked.get(origin, 0):
            neighbour.tell(HandoffAck(number))

    def _arrival_written(self) -> None:
        self._durable += 1

    def unpack_arrivals(self, reach_tick: Callable[[int], None]) -> None:
        """Unpack and acknowledge the incoming handoffs that are now durable.

        `reach_tick` is first given the tick at which each was packed, so that time never goes back
        for its players.
        """
        while self._durable:
            self._durable -= 1
            (origin, number, _), transfer = self._arriving.popleft()
            reach_tick(transfer.tick)
            self._reservations.fulfil(origin, len(transfer.players))
            self._transfers.unpack(transfer, origin)
            self._unpacked[origin] = number
            self._stats.handoffs_received += 1
            self._neighbours.named(origin).tell(HandoffAck(number))
            for id in transfer.players:
                hosted = self._roster.hosted_players.get(id)
                if isinstance(hosted, ZonePlayer) and not hosted.joined:
                    self._new_players[hosted] = False
            self._host.dispatcher.drain()

    # Players are stored as they come and go, so that a crash does not forget one

    def note_new_player(self, hosted: ZonePlayer) -> None:
        """Have a new player logged after this tick, and again once they have joined."""
        self._new_players[hosted] = None

    def note_player_left(self, hosted: ZonePlayer, then: Callable[[], None]) -> None:
        """Log that a player has left the game, and call `then` once no restore can undo that."""
        self._record(PlayerLeft(hosted.player.id), then)

    def after_tick(self, now: float) -> None:
        """Log the players who are new or have just joined, and write a checkpoint if one is due."""
        for hosted, stored in list(self._new_players.items()):
            if hosted.gone or hosted.joined:
                del self._new_players[hosted]
            else:
                self._new_players[hosted] = False
            if not hosted.gone and hosted.joined is not stored:
                with self._host.guard():
                    group = group_of(hosted)
                    transfer = self._transfers.pack(group.entities(), group.players, live=False)
                    self._record(
                        HandoffIn("", 0, transfer.pack()),
                        partial(hosted.confirm_ticket, hosted.ticket),
                    )
        if now >= self._checkpoint_at and not self._checkpointing:
            with self._host.guard():
                self.checkpoint(EntryKind.CHECKPOINT)

    # Checkpoints

    def checkpoint_soon(self) -> None:
        """Make the next checkpoint due now."""
        self._checkpoint_at = self._host.network.now

    def checkpoint(self, kind: EntryKind) -> None:
        """Queue a checkpoint, which has the effect of exactly the writes queued before it."""
        world_state = self._host.world_state
        began = self._host.network.now
        self._checkpoint_at = began + self._interval
        self._players.sweep()
        entities = [entity for entity in world_state.entities.values() if not is_ghost(entity)]
        hosted_players = [
            hosted
            for hosted in self._roster.hosted_players.values()
            if isinstance(hosted, ZonePlayer)
        ]
        own = self._transfers.pack(entities, hosted_players, live=kind is EntryKind.FINAL)
        summary = Summary(
            schema=self._players.negotiator.ours,
            sent=tuple(self._outbox.sent.items()),
            received=tuple(self._received.items()),
            setup_ids=tuple(self._setup_ids.items()),
            destroyed=tuple(key for key, entity in world_state.keys.items() if entity is None),
            sources=tuple(sorted(set(self._ghosts.sources.values()))),
        )
        outbox = [handoff for queue in self._outbox.pending.values() for handoff in queue]
        transfers = [own.pack(), *(arrival.transfer for arrival, _ in self._arriving)]
        data = stamped(ZoneCheckpoint(summary, outbox, transfers).pack())
        self._stats.checkpoint_bytes = len(data)
        self._stats.checkpoint_time = self._host.network.now - began
        self._checkpointing = True
        self._log.write(kind, data, self._checkpoint_written)

    def _checkpoint_written(self, number: int) -> None:
        if self._last_checkpoint:
            self._log.trim(self._last_checkpoint)
        self._last_checkpoint, self._checkpointing = number, False
        self._stats.checkpoints += 1
