"""The `Zone`, which builds a zone's parts, routes messages between them, and runs its ticks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.config import IdBlocks
from replicast.cluster.persistence.log import ZoneLog
from replicast.cluster.persistence.log_store import LogStore
from replicast.cluster.persistence.records import SHARED, RecoveredState, Transfer, ZoneDelivery
from replicast.cluster.shared.restricted_server import RestrictedServer
from replicast.cluster.shared.stats import ZoneStats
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
from replicast.cluster.zone.neighbour import Neighbour
from replicast.cluster.zone.neighbours import Neighbours
from replicast.cluster.zone.player_tunnels import PlayerTunnels
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers, zone_player
from replicast.cluster.zone.protocol import DeliveryAck
from replicast.cluster.zone.remote_calls import RemoteCalls
from replicast.cluster.zone.services import ZoneBus, ZoneServices, ZoneSettings
from replicast.cluster.zone.startup import set_up_and_restore
from replicast.cluster.zone.transfer import TransferCodec
from replicast.cluster.zone.tunnel import LocalEnd
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import MAX_CATCH_UP
from replicast.nodes.shared.manager import ids_in
from replicast.objects.hierarchy import require_outside
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.requests import OwnerRequested
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.schema.calls import Reply
from replicast.storage.stored_fields import StoredFields
from replicast.storage.world_changes import WorldChanges

_R = TypeVar("_R", bound=Replica)


class Zone(RestrictedServer):
    """A server for one part of a cluster's world, whose players connect through gateways.

    A `Worker` creates the zone, passes it to the `Atlas`'s `setup`, and updates it. Objects and
    players can move between zones.
    """

    _manager: ZoneManager
    _stats: ZoneStats
    _neighbours: Neighbours
    _has_ticked = False

    def __init__(
        self,
        name: str,
        settings: ZoneSettings,
        services: ZoneServices,
        log: ZoneLog,
        recovered: RecoveredState,
        id_block: int,
    ) -> None:
        self._name, self._tiles, self._log, self._clock = name, settings.tiles, log, services.clock
        self._place, self._world_name = f"the zone {name!r}", settings.world_of(name)
        super().__init__(settings.schema, network=services.network, **vars(settings.limits))
        host = self._manager
        self._blocks = IdBlocks(services.ids, id_block)
        host.node_state.serials = ids_in(self._blocks)
        host.calls.numbers = host.node_state.serials  # a late answer may come to another zone
        host.dispatcher.add(OwnerRequested, None, self._guard_ghosts)
        self._build_parts(settings, services, recovered)
        self._reach_tick(max(recovered.contents.tick, int(self._clock.read()), 1))

    def _create_manager(self, schema: Schema, tick_rate: float) -> ZoneManager:
        self._stats = ZoneStats()
        return ZoneManager(self, schema, self._network, self._world_name, tick_rate)

    def _build_parts(
        self, settings: ZoneSettings, services: ZoneServices, recovered: RecoveredState
    ) -> None:
        """Build the parts from the bottom up. A part reaches a later one only by a callback."""
        name, zones, network, stats = self._name, services.zones, self._network, self._stats
        host, roster, tick_loop = self._manager, self._roster, self._tick_loop
        bus = self._bus = ZoneBus(name, services, stats)
        fields = StoredFields(host.world_state.class_layouts)
        changes = WorldChanges(host.world_state, fields, self._remark_on, spawn_info.key_in)
        records, log_store = changes.records, LogStore(self._log, recovered.base, changes.copy)
        outbox = self._outbox = ZoneOutbox(recovered.sent, recovered.outbox, records)
        reservations = self._reservations = Reservations()
        self._changes, host.world_state.before_commit = changes, changes.before_commit
        players = ZonePlayers(host, roster, settings.world_of)
        ghosts = self._ghosts = Ghosts(
            host, players, lambda id: self._neighbours.request_resend(id)
        )
        timeout = settings.limits.timeout + settings.limits.grace
        incarnations = ((self.epoch, count) for count in itertools.count(1))
        local = LocalEnd(bus, network, host.schema, players.negotiator.ours, timeout, incarnations)

        def create_neighbour(other: str) -> Neighbour:
            return Neighbour(other, local, host, tick_loop, players, ghosts, outbox, self._route)

        neighbours = self._neighbours = Neighbours(create_neighbour, ghosts, outbox)
        tiles = None if self.bounds is None else self._tiles
        borders = self._borders = Borders(
            name, zones, tiles, host.world_state, neighbours, lambda it: self._store.note_shown(it)
        )
        crossings = self._crossings = Crossings(
            host, players, lambda zone, message: neighbours.named(zone).tell(message)
        )
        tunnels = PlayerTunnels(
            self.epoch, bus, network, roster, host.dispatcher, players.negotiator, crossings, stats
        )
        transfers = TransferCodec(
            host, roster, tick_loop, players, ghosts, borders, tunnels, fields
        )
        self._players, self._tunnels, self._transfers = players, tunnels, transfers
        calls = self._calls = RemoteCalls(
            name, recovered.departed, records, host, players, ghosts, outbox, self._send
        )
        inbox = self._inbox = Inbox(
            recovered.received,
            records,
            log_store,
            outbox,
            neighbours,
            transfers,
            calls,
            self._enter,
        )
        store = self._store = ZoneStore(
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
        )
        accounts = self._accounts = AccountDirectory(
            bus, settings, services, outbox, tunnels.subjects.__contains__, lambda: self.ready
        )
        logins = self._logins = ZoneAdmission(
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
        self._handoffs = Handoffs(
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
            rejoin=partial(self._handoffs.request, rejoin=True),
        )

    @property
    def name(self) -> str:
        """The zone's name, as the atlas gives it."""
        return self._name

    @property
    def epoch(self) -> int:
        """A number that is higher each time that a worker takes the zone over."""
        return self._log.epoch

    @property
    def bounds(self) -> tuple[float, float, float, float] | None:
        """A tile's two least coordinates, then its two greatest. It is None for any other zone."""
        return None if self._tiles is None else self._tiles._bounds(self._name)

    @property
    def ready(self) -> bool:
        """Whether the zone is open and sure of its lease. It runs no ticks while this is False."""
        return not self.closed and self._log.holds(self._network.now)

    @property
    def stats(self) -> ZoneStats:
        """The statistics of a server, with those of handoffs, checkpoints and the bus."""
        return self._stats

    def ghosts(self, cls: type[_R]) -> list[_R]:
        """Return the read-only copies that this zone holds of other zones' objects of a class."""
        return [obj for obj in World.all(self.world, cls) if is_ghost(obj.__entity__)]

    def share(self, obj: Replica) -> None:
        """Give every zone a ghost of an object, wherever the object is."""
        self._borders.shared[entity := self._own_object(obj, "shared")] = None
        entity.world_state.scene.touched.append(entity)

    def unshare(self, obj: Replica) -> None:
        """Undo `share`, so that only the tiles near the object hold a ghost of it."""
        self._borders.shared.pop(entity := self._own_object(obj, "unshared"), None)
        entity.world_state.scene.touched.append(entity)

    def hand_off(self, what: Replica | Player, /, zone: str) -> Reply[bool]:
        """Move an object or a player to another zone, with all that is tied to it or owned with it.

        It stays here as usual until the other zone agrees. The reply is done once the handoff has
        been committed, or fails with the reason.
        """
        self._require_open()
        if not isinstance(zone, str):
            raise TypeError(f"hand_off takes an object or a player, then a name, not {zone!r}")
        is_player = isinstance(what, Player)
        member = (
            self._manager.hosted_player_of(what)
            if is_player
            else self._own_object(what, "handed off")
        )
        reply: Reply[bool] = Reply()
        self._handoffs.request(member, zone, reply._settle)
        return reply

    def checkpoint(self) -> None:
        """Store the zone at the end of this tick, or as soon after as the log can take it."""
        self._store.checkpoint_soon()

    def _own_object(self, obj: object, what: str) -> Entity:
        entity = self._manager.require_own(self._manager.entity_of(obj), what)
        if entity.parent is not None:
            raise ValueError(
                f"{entity.class_layout.name} is a component, and is {what} with its object"
            )
        require_outside(entity, what)
        return entity

    # Where a zone differs from a server

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send a message to one player, to several, or to all who are in this zone.

        A player who is named in `to` may be in another zone, and the message is then forwarded.
        """
        if to is None:
            super().send(message)
        else:
            self._send(message, list(to) if isinstance(to, Iterable) else [to], 0)

    def _send(self, message: Message, players: list[Player], hops: int) -> None:
        super().send(message, players)
        for hosted in map(zone_player, dict.fromkeys(players)):
            if hosted.gone and hosted.last_zone:
                self._calls.forward(message, hosted.player, hosted.last_zone, hops)

    def untie(self, obj: Replica) -> None:
        """Take an object out of its tie. It raises AuthorityError for a ghost."""
        self._manager.require_own(self._manager.entity_of(obj), "untied")
        super().untie(obj)

    def _guard_ghosts(self, request: OwnerRequested[Replica]) -> None:
        if is_ghost(request.obj.__entity__):
            request.refuse("it is in another zone")

    # Starting

    def _start(self, setup: Callable[[Zone], object], recovered: RecoveredState) -> None:
        """Run the game's `setup`, restore the stored state, and begin to listen on the bus."""
        name, run_setup = self._name, partial(setup, self)
        set_up_and_restore(
            name, run_setup, recovered, self._manager, self._borders, self._transfers
        )
        self._inbox.restore(recovered.inbox, recovered.intact)
        self._manager.world_state.commit(self.tick, True)  # or the first tick would do it all
        if self._manager.dispatcher.errors:
            self._manager.dispatcher.raise_errors()
        self._store.open(recovered.setup_ids, self.tick)
        for other in self._outbox.pending:
            self._neighbours.named(other)
        if self._roster.hosted_players:
            around = self._tiles._around(name) if self._tiles else ()
            others = sorted({*recovered.sources, *around} - {name})
            self._neighbours.await_views(others, self._network.now)
        self._bus.listen(protocol.zone_subject(name))
        self._begin(False)
        self._network.detach(self)  # a simulated network updates the worker, and not the zone

    def _reach_tick(self, tick: int) -> None:
        self._tick_loop.tick = max(self._tick_loop.tick, tick)
        self._clock.reach(tick)

    # Running

    def _update(self, now: float) -> None:
        inbox, self._bus.inbox = self._bus.inbox, []
        if not self._log.holds(now):
            return
        for message, datagrams in inbox:
            match message:
                case protocol.TunnelBatch(gateway):
                    self._tunnels.take(gateway, datagrams)
                case protocol.ZoneMessage():
                    self._neighbours.named(message.zone).hear(message, datagrams, now)
                case protocol.AttachRequest():
                    self._logins.receive(message)
                case protocol.Goodbye(request):
                    self._tunnels.hear_goodbye(request)
                case protocol.AccountSought() | protocol.AccountFound():
                    self._logins.hear(message)
                case protocol.AccountQuery() | protocol.AccountAbsent():
                    self._accounts.hear(message)
        self._accounts.poll()
        self._inbox.apply_durable()
        if inbox:
            self._neighbours.receive()
            self._inbox.flush()
        due = int(self._clock.read()) - self.tick
        if self._neighbours.are_awaited(now):
            self._tick_loop.tick, due = self.tick + max(due, 0), 0
        self._tick_loop.tick += max(0, due - MAX_CATCH_UP)
        for _ in range(min(due, MAX_CATCH_UP)):
            if self.ready:
                self._run_tick(self._network.now)
        self._manager.dispatcher.drain()
        if self._log.holds(now := self._network.now):
            self._neighbours.flush(now)

    def _route(self, neighbour: Neighbour, contents: Any) -> None:
        """Pass a message from another zone to the part that handles it."""
        match contents:
            case PlayerCrossing() | LateAnswer():
                self._crossings.hear(contents)
            case ZoneDelivery():
                self._inbox.receive(neighbour.name, contents)
            case DeliveryAck(number):
                self._outbox.acknowledge(neighbour.name, number)
            case _:
                self._handoffs.hear(neighbour, contents)

    def _enter(self, transfer: Transfer, origin: str, intact: bool) -> None:
        """Unpack a handoff from another zone, so that time never goes back for its players."""
        self._reach_tick(transfer.tick)
        self._reservations.fulfil(origin, len(transfer.players))
        self._transfers.unpack(transfer, origin, intact)
        self._stats.handoffs_received += 1
        for hosted in map(self._roster.hosted_players.get, transfer.players):
            if isinstance(hosted, ZonePlayer) and not hosted.joined:
                self._store.note_new_player(hosted)
        self._manager.dispatcher.drain()

    def _remark_on(self, entity: Entity) -> bytes | None:
        return None if is_ghost(entity) else SHARED if entity in self._borders.shared else b""

    def _committed(self, now: float) -> None:
        self._changes.after_commit()
        self._borders.update()
        self._neighbours.publish(now)

    def _run_tick(self, now: float) -> None:
        self._has_ticked = True
        self._blocks.top_up()
        for hosted in self._tunnels.run_timers(now):
            self._logins.note_player_left(hosted)
        self._logins.admit_some(now)
        self._neighbours.run_timers(now)
        self._ghosts.run_timers(now)
        self._tick_loop.receive(now, list(self._roster.hosted_players.values()))
        self._tick_loop.run(now)
        if self._log.holds(now := self._network.now):  # the game may have taken a long time
            self._tunnels.flush(now, self.tick)
            self._handoffs.run(now)
            self._store.after_tick(self._network.now, self.tick)

    def _shut_down(self, now: float) -> None:
        """Store the zone. Its players stay connected, and carry on with its next holder."""
        self._bus.close()
        self._handoffs.abandon()
        if self._log.holds(now):
            self._tick_loop.finish(now)
            self._tunnels.flush(now, self.tick)
            self._neighbours.flush(now)
        if not self._log.lost:
            self._store.checkpoint(self.tick, last=True)

    def __repr__(self) -> str:
        return f"<Zone {self._name!r} of epoch {self.epoch}>"
