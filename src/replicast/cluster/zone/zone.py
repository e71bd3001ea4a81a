"""The `Zone`, which is the server that a game sees, and runs the ticks of its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.config import IdBlocks
from replicast.cluster.persistence.log import ZoneLog
from replicast.cluster.persistence.records import RecoveredState
from replicast.cluster.shared.restricted_server import RestrictedServer
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.parts import ZoneParts
from replicast.cluster.zone.players import zone_player
from replicast.cluster.zone.services import ZoneServices, ZoneSettings
from replicast.cluster.zone.startup import set_up_and_restore
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.base import MAX_CATCH_UP
from replicast.nodes.shared.manager import ids_in
from replicast.objects.hierarchy import require_outside
from replicast.objects.message import Message
from replicast.objects.player import Account, Player
from replicast.objects.replica import Replica
from replicast.objects.requests import OwnerRequested, checked_account
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.schema.calls import Reply

_R = TypeVar("_R", bound=Replica)


class Zone(RestrictedServer):
    """A server for one part of a cluster's world, whose players connect through gateways.

    A `Worker` creates the zone, passes it to the `Atlas`'s `setup`, and updates it. Objects and
    players can move between zones.
    """

    _manager: ZoneManager
    _stats: ZoneStats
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
        server = host, self._roster, self._tick_loop, self._stats
        self._parts = ZoneParts(
            name, settings, services, log, recovered, *server, lambda: self.ready, self._send
        )
        self._restored, self._after_checkpoint = (
            bool(recovered.base),
            self._parts.store.after_checkpoint,
        )
        self._parts.reach_tick(max(recovered.contents.tick, int(self._clock.read()), 1))

    def _create_manager(self, schema: Schema, tick_rate: float) -> ZoneManager:
        self._stats = ZoneStats()
        return ZoneManager(self, schema, self._network, self._world_name, tick_rate)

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
        self._parts.borders.shared[entity := self._own_object(obj, "shared")] = None
        entity.world_state.scene.touched.append(entity)

    def unshare(self, obj: Replica) -> None:
        """Undo `share`, so that only the tiles near the object hold a ghost of it."""
        self._parts.borders.shared.pop(entity := self._own_object(obj, "unshared"), None)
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
        self._parts.handoffs.request(member, zone, reply._settle)
        return reply

    def checkpoint(self) -> None:
        """Store the zone at the end of this tick, or as soon after as the log can take it."""
        self._parts.store.checkpoint_soon()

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
                self._parts.calls.forward(message, hosted.player, hosted.last_zone, hops)

    def delete_account(self, account: Account) -> Reply[None]:
        """Destroy an account's objects for good, and kick its player from whichever zone.

        The reply is done once that is durable. If it fails, call this again.
        """
        super().delete_account(account)
        return self._parts.deletions.start(checked_account(account))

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
        name, parts, run_setup = self._name, self._parts, partial(setup, self)
        set_up_and_restore(
            name, run_setup, recovered, self._manager, parts.borders, parts.transfers
        )
        parts.inbox.restore(recovered.inbox, recovered.intact)
        self._manager.world_state.commit(self.tick, True)  # or the first tick would do it all
        if self._manager.dispatcher.errors:
            self._manager.dispatcher.raise_errors()
        parts.store.open(recovered.setup_ids, self.tick)
        for other in parts.outbox.pending:
            parts.neighbours.named(other)
        if self._roster.hosted_players:
            around = self._tiles._around(name) if self._tiles else ()
            others = sorted({*recovered.sources, *around} - {name})
            parts.neighbours.await_views(others, self._network.now)
        parts.bus.listen(protocol.zone_subject(name))
        self._begin(False)
        self._network.detach(self)  # a simulated network updates the worker, and not the zone

    # Running

    def _update(self, now: float) -> None:
        parts = self._parts
        inbox, parts.bus.inbox = parts.bus.inbox, []
        if not self._log.holds(now):
            return
        parts.receive(inbox, now)
        due = int(self._clock.read()) - self.tick
        if parts.neighbours.are_awaited(now):
            self._tick_loop.tick, due = self.tick + max(due, 0), 0
        self._tick_loop.tick += max(0, due - MAX_CATCH_UP)
        for _ in range(min(due, MAX_CATCH_UP)):
            if self.ready:
                self._run_tick(self._network.now)
        self._manager.dispatcher.drain()
        if self._log.holds(now := self._network.now):
            parts.neighbours.flush(now)

    def _run_tick(self, now: float) -> None:
        parts, self._has_ticked = self._parts, True
        self._blocks.top_up()
        for hosted in parts.tunnels.run_timers(now):
            parts.logins.note_player_left(hosted)
        parts.logins.admit_some(now)
        parts.deletions.advance()
        parts.neighbours.run_timers(now)
        parts.ghosts.run_timers(now)
        self._tick_loop.receive(now, list(self._roster.hosted_players.values()))
        self._tick_loop.run(now)
        if self._log.holds(now := self._network.now):  # the game may have taken a long time
            parts.tunnels.flush(now, self.tick)
            parts.handoffs.run(now)
            parts.store.after_tick(self._network.now, self.tick)

    def _shut_down(self, now: float) -> None:
        """Store the zone. Its players stay connected, and carry on with its next holder."""
        parts = self._parts
        parts.bus.close()
        parts.handoffs.abandon()
        if self._log.holds(now):
            self._tick_loop.finish(now)
            parts.tunnels.flush(now, self.tick)
            parts.neighbours.flush(now)
        if not self._log.lost:
            parts.store.checkpoint(self.tick, last=True)
        self._fail_saves()
        parts.deletions.abandon()

    def __repr__(self) -> str:
        return f"<Zone {self._name!r} of epoch {self.epoch}>"
