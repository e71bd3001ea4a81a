"""Decides when a zone takes a checkpoint, and puts the zone's own records in it.

A checkpoint is one atomic write of all that has changed, up to the end of a tick: objects, players,
the outbox and the inbox. Nothing in the outbox is sent before its checkpoint is durable. So after a
crash, other zones have seen the effects of exactly the ticks that the restored zone has run.
The same goes for a new object that they can call, since a call on it may be a payment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from replicast.cluster.persistence.log_store import LogStore
from replicast.cluster.persistence.records import PLAYERS, PROGRESS, SETUP, Progress, Setup
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.deliveries import Inbox
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.manager import ZoneManager
from replicast.cluster.zone.peering.neighbours import Neighbours
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers
from replicast.cluster.zone.transfer import TransferCodec
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.rpc import Respond
from replicast.objects.hierarchy import hierarchy
from replicast.schema.records import pack
from replicast.storage.world_changes import WorldChanges


class ZoneStore:
    """Takes a zone's checkpoints: at each interval, and as soon as anything waits for one."""

    def __init__(
        self,
        store: LogStore,
        changes: WorldChanges,
        interval: float,
        host: ZoneManager,
        players: ZonePlayers,
        ghosts: Ghosts,
        neighbours: Neighbours,
        transfers: TransferCodec,
        outbox: ZoneOutbox,
        inbox: Inbox,
        stats: ZoneStats,
        settle_leavers: Callable[[], None],
    ) -> None:
        self._settle_leavers = settle_leavers
        self._store = store
        self._changes = changes
        self._records = changes.records
        self._interval = interval
        self._host = host
        self._players = players
        self._ghosts = ghosts
        self._neighbours = neighbours
        self._transfers = transfers
        self._outbox = outbox
        self._inbox = inbox
        self._stats = stats
        self._stored_players: dict[int, object] = {}  # by id, to tell whether each has changed
        self._joining: set[ZonePlayer] = set()  # stored before they had joined
        self._waiting: list[Callable[[], None]] = []  # to call after the next checkpoint
        self._holding: set[str] = set()  # the zones whose sessions wait for the next checkpoint
        self._held_by_write: set[str] = set()  # the same, for the one that is being written
        self._arrived: dict[int, int] = {}  # by id: the checkpoint that each arrived after
        self._tick = self._durable_tick = 0  # of the latest checkpoint, and the latest written
        self._due_at = self._sweep_at = host.network.now

    def depart(self, zone: str, transfer: bytes, respond: Respond | None) -> None:
        """Add a handoff to the outbox, and call `respond` once it has been committed."""

        def committed() -> None:
            self._stats.handoffs_sent += 1
            if respond is not None:
                respond(True, None)

        self._outbox.add(zone, transfer=transfer)
        self._waiting.append(committed)

    def note_new_player(self, hosted: ZonePlayer) -> None:
        """Have a new player stored after this tick, and again once they have joined."""
        self._waiting.append(partial(hosted.confirm_ticket, hosted.ticket))
        if not hosted.joined:
            self._joining.add(hosted)

    def note_player_left(self, hosted: ZonePlayer, then: Callable[[], None]) -> None:
        """Store that a player has left the game, and call `then` once no restore can undo that."""
        self._waiting.append(then)

    def after_checkpoint(self, then: Callable[[], None]) -> None:
        """Have a checkpoint taken after this tick, and call `then` once it is durable."""
        self._waiting.append(then)

    def note_shown(self, entity: Entity, zones: frozenset[str]) -> None:
        """Hold back the sessions with these zones until a new, callable object has been stored."""
        for each in hierarchy(entity):
            is_stored = each.born <= self._durable_tick or each.id in self._arrived
            if each.class_layout.calls and not is_stored:
                covered = self._held_by_write if each.born <= self._tick else set()
                for name in sorted(zones - self._holding - covered):
                    (neighbour := self._neighbours.named(name)).hold()
                    self._waiting.append(neighbour.release)
                    self._holding.add(name)

    def note_arrived(self, ids: Iterable[int]) -> None:
        """Note objects that a handoff has brought. They are new here, but are in the log."""
        self._arrived |= dict.fromkeys(ids, self._tick)

    def checkpoint_soon(self) -> None:
        """Make the next checkpoint due now."""
        self._due_at = self._host.network.now

    def open(self, setup_ids: dict[str, int], tick: int) -> None:
        """Take the first checkpoint, which holds the whole zone."""
        setup = Setup(self._players.negotiator.ours, tuple(setup_ids.items()))
        self._records.put(SETUP, 0, pack(setup))
        self.checkpoint(tick)

    def after_tick(self, now: float, tick: int) -> None:
        """Take a checkpoint if one is wanted and the last has been written, or else compact."""
        if joined := {hosted for hosted in self._joining if hosted.joined or hosted.gone}:
            self._joining -= joined
            self._due_at = now
        if now >= self._sweep_at:
            self._sweep_at = now + self._interval
            self._players.sweep()
        wanted = now >= self._due_at or bool(self._waiting) or self._outbox.has_unsaved
        if self._changes.prepare(wanted and not self._store.busy):
            self.checkpoint(tick)
            self._stats.checkpoint_time = self._host.network.now - now
        elif not wanted:
            self._store.compact()

    def checkpoint(self, tick: int, last: bool = False) -> None:
        """Queue a checkpoint now. The `last` holds the players' sessions, and ends the lease."""
        self._due_at, self._tick = self._host.network.now + self._interval, tick
        self._settle_leavers()
        self._inbox.flush()
        self._save_players(last)
        sent, received = self._outbox.save(), self._inbox.received
        sources = tuple(self._ghosts.source_zones())
        progress = Progress(tick, tuple(sent.items()), tuple(received.items()), sources)
        self._records.put(PROGRESS, 0, pack(progress))
        waiting, self._waiting = self._waiting, []
        self._held_by_write, self._holding = self._holding, set()
        self._store.write(self._changes.take(), partial(self._written, tick, sent, waiting), last)

    def _save_players(self, with_sessions: bool) -> None:
        former, self._stored_players = self._stored_players, {}
        for id, hosted in self._host.hosted_players.items():
            assert isinstance(hosted, ZonePlayer)
            self._stored_players[id] = state = _state_of(hosted)
            if former.pop(id, None) != state or with_sessions:
                transfer = self._transfers.pack((), [hosted], live=with_sessions)
                self._records.put(PLAYERS, id, transfer.pack())
        for id in former:
            self._records.put(PLAYERS, id, None)

    def _written(self, tick: int, sent: dict[str, int], waiting: list[Callable[[], None]]) -> None:
        self._durable_tick = tick
        self._arrived = {id: after for id, after in self._arrived.items() if after >= tick}
        self._stats.checkpoints += 1
        self._stats.checkpoint_bytes = self._store.last_size
        for delivery in self._outbox.commit(sent):
            self._neighbours.named(delivery.zone).tell(delivery)
        for then in waiting:
            then()


def _state_of(hosted: ZonePlayer) -> object:
    """Return a value that changes whenever the player's record would, and is quicker to make."""
    interest = hosted.interest_settings.interest
    viewpoints = tuple(interest.sight.viewpoints) if interest.sight else None
    login = hosted.hello, hosted.ticket, hosted.route, hosted.account
    stage = hosted.joined, hosted.held, hosted.loading, hosted.last_made
    return login, stage, hosted.session.budget, interest.groups, viewpoints, hosted.pins.copy()
