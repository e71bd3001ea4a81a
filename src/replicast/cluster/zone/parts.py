"""Builds a zone's parts, and routes what other processes send to the part that handles it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.log import ZoneLog
from replicast.cluster.persistence.log_store import LogStore
from replicast.cluster.persistence.records import SHARED, RecoveredState, Transfer, ZoneDelivery
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.account_deletion import AccountDeletions
from replicast.cluster.zone.account_objects import ClusterAccountRecords
from replicast.cluster.zone.accounts import AccountDirectory
from replicast.cluster.zone.admission import ZoneAdmission
from replicast.cluster.zone.borders import Borders
from replicast.cluster.zone.crossing.crossings import Crossings
from replicast.cluster.zone.crossing.messages import LateAnswer, PlayerCrossing
from replicast.cluster.zone.deliveries import Inbox
from replicast.cluster.zone.durability import ZoneStore
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_state import Reservations, ZoneOutbox
from replicast.cluster.zone.handoffs import Handoffs
from replicast.cluster.zone.manager import ZoneHooks, ZoneManager, is_ghost
from replicast.cluster.zone.peering.neighbour import Neighbour
from replicast.cluster.zone.peering.neighbours import Neighbours
from replicast.cluster.zone.peering.protocol import DeliveryAck
from replicast.cluster.zone.peering.tunnel import LocalEnd
from replicast.cluster.zone.player_tunnels import PlayerTunnels
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers
from replicast.cluster.zone.remote_calls import RemoteCalls
from replicast.cluster.zone.services import ZoneBus, ZoneServices, ZoneSettings
from replicast.cluster.zone.transfer import TransferCodec
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared import spawn_info
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.replication.containment.index import WITHHELD
from replicast.storage.world_changes import WorldChanges


class ZoneParts:
    """All that a zone has beyond the parts of a server.

    They are built from the bottom up, and a part reaches a later one only by a callback. `is_ready`
    says whether the zone is sure of its lease, and `send` gives a forwarded message to players.
    """

    neighbours: Neighbours

    def __init__(
        self,
        name: str,
        settings: ZoneSettings,
        services: ZoneServices,
        log: ZoneLog,
        recovered: RecoveredState,
        host: ZoneManager,
        roster: Roster,
        tick_loop: TickLoop,
        stats: ZoneStats,
        is_ready: Callable[[], bool],
        send: Callable[[Message, list[Player], int], None],
    ) -> None:
        zones, network = services.zones, host.network
        self._host, self._roster, self._tick_loop = host, roster, tick_loop
        self._stats, self._clock = stats, services.clock
        bus = self.bus = ZoneBus(name, services, stats)
        fields = host.stored_fields
        changes = WorldChanges(host.world_state, fields, self._remark_on, spawn_info.key_in)
        records, log_store = changes.records, LogStore(log, recovered.base, changes.copy)
        outbox = self.outbox = ZoneOutbox(recovered.sent, recovered.outbox, records)
        reservations = self._reservations = Reservations()
        self._changes, host.world_state.before_commit = changes, self._before_commit
        players = ZonePlayers(host, roster, settings.world_of)
        ghosts = self.ghosts = Ghosts(host, players, lambda id: self.neighbours.request_resend(id))
        timeout = settings.limits.timeout + settings.limits.grace
        incarnations = ((log.epoch, count) for count in itertools.count(1))
        local = LocalEnd(bus, network, host.schema, players.negotiator.ours, timeout, incarnations)

        def create_neighbour(other: str) -> Neighbour:
            return Neighbour(other, local, host, tick_loop, players, ghosts, outbox, self._route)

        neighbours = self.neighbours = Neighbours(create_neighbour, ghosts, outbox)
        tiles = settings.tiles if settings.tiles and name in settings.tiles.names else None
        borders = self.borders = Borders(
            name, zones, tiles, host.world_state, neighbours, self._note_shown
        )
        crossings = self._crossings = Crossings(
            host, players, lambda zone, message: neighbours.named(zone).tell(message)
        )
        tunnels = PlayerTunnels(
            log.epoch, bus, network, roster, host.dispatcher, players.negotiator, crossings, stats
        )
        transfers = TransferCodec(
            host, roster, tick_loop, players, ghosts, borders, tunnels, fields
        )
        self.tunnels, self.transfers = tunnels, transfers
        calls = self.calls = RemoteCalls(
            name, recovered.departed, records, host, players, ghosts, outbox, send
        )
        inbox = self.inbox = Inbox(
            recovered.received,
            records,
            log_store,
            outbox,
            neighbours,
            transfers,
            calls,
            self._enter,
        )
        store = self.store = ZoneStore(
            log_store,
            changes,
            settings.checkpoint_interval,
            host,
            players,
            ghosts,
            neighbours,
            transfers,
            outbox,
            inbox,
            stats,
            roster.stored_accounts.settle_all,
        )
        returns = host.account_records = self._returns = ClusterAccountRecords(
            services.connection,
            network,
            records,
            store.after_checkpoint,
            roster.hosted_players,
            lambda id: (held := host.world_state.entities.get(id)) is not None and is_ghost(held),
        )
        returns.restore(recovered.returns)
        accounts = self._accounts = AccountDirectory(
            bus,
            settings,
            services,
            outbox,
            tunnels.subjects.__contains__,
            is_ready,
            returns.is_returning,
        )
        self.deletions = AccountDeletions(bus, services, roster, accounts, returns)
        logins = self.logins = ZoneAdmission(
            bus,
            network,
            services.ids,
            roster,
            host.dispatcher,
            players,
            tunnels,
            reservations,
            store,
            accounts,
        )
        self.handoffs = Handoffs(
            name,
            zones,
            settings.world_of,
            host,
            roster,
            neighbours,
            borders,
            transfers,
            store,
            inbox,
            calls,
            logins,
            reservations,
            accounts,
        )
        host.hooks = ZoneHooks(
            senders=neighbours.senders,
            committed=self._committed,
            resend=neighbours.resend,
            changed=changes.note,
            send_farewell=neighbours.send_farewell,
            call_source=calls.call,
            broadcast=neighbours.broadcast,
            remember_pin=players.pin,
            rejoin=partial(self.handoffs.request, rejoin=True),
        )

    def reach_tick(self, tick: int) -> None:
        """Move the zone's tick and the cluster's clock forward to a tick, if they are behind."""
        self._tick_loop.tick = max(self._tick_loop.tick, tick)
        self._clock.reach(tick)

    def receive(self, inbox: list[tuple[Any, protocol.Datagrams]], now: float) -> None:
        """Handle messages from the bus, and apply the deliveries that have become durable."""
        for message, datagrams in inbox:
            match message:
                case protocol.TunnelBatch(gateway):
                    self.tunnels.take(gateway, datagrams)
                case protocol.ZoneMessage():
                    self.neighbours.named(message.zone).hear(message, datagrams, now)
                case protocol.AttachRequest():
                    self.logins.receive(message)
                case protocol.Goodbye(request):
                    self.tunnels.hear_goodbye(request)
                case protocol.AccountSought() | protocol.AccountFound():
                    self.logins.hear(message)
                case protocol.AccountQuery() | protocol.AccountAbsent():
                    self._accounts.hear(message)
                case protocol.AccountDeleted():
                    self.deletions.hear(message)
        self._accounts.poll()
        self._returns.poll()
        self.inbox.apply_durable()
        if inbox:
            self.neighbours.receive()
            self.inbox.flush()

    def _route(self, neighbour: Neighbour, contents: Any) -> None:
        """Pass a message from another zone to the part that handles it."""
        match contents:
            case PlayerCrossing() | LateAnswer():
                self._crossings.hear(contents)
            case ZoneDelivery():
                self.inbox.receive(neighbour.name, contents)
            case DeliveryAck(number):
                self.outbox.acknowledge(neighbour.name, number)
            case _:
                self.handoffs.hear(neighbour, contents)

    def _enter(self, transfer: Transfer, origin: str, intact: bool) -> None:
        """Unpack a handoff from another zone, so that time never goes back for its players."""
        self.reach_tick(transfer.tick)
        self._reservations.fulfil(origin, len(transfer.players))
        self.transfers.unpack(transfer, origin, intact)
        self._stats.handoffs_received += 1
        self.store.note_arrived(transfer.snapshots)
        for hosted in map(self._roster.hosted_players.get, transfer.players):
            if isinstance(hosted, ZonePlayer) and not hosted.joined:
                self.store.note_new_player(hosted)
        self._host.dispatcher.drain()

    def _remark_on(self, entity: Entity) -> bytes | None:
        if entity.inside is WITHHELD and not (entity.contents or entity.parts):
            return None  # after a crash it would be in no container, and so in view
        return None if is_ghost(entity) else SHARED if entity in self.borders.shared else b""

    def _before_commit(self) -> None:
        self.borders.before_commit()
        self._changes.before_commit()

    def _committed(self, now: float) -> None:
        self._changes.after_commit()
        self.borders.update()
        self.neighbours.publish(now)

    def _note_shown(self, entity: Entity, zones: frozenset[str]) -> None:
        self.store.note_shown(entity, zones)
