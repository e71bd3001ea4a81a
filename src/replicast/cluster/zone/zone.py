"""A zone: a server whose players come through gateways, and whose objects may come and go."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.config import IdBlocks
from replicast.cluster.persistence.log import EntryKind, ZoneLog
from replicast.cluster.persistence.recovery import RecoveredState
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.admission import ZoneAdmission
from replicast.cluster.zone.borders import Borders
from replicast.cluster.zone.durability import ZoneStore
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoffs import Handoffs
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.neighbours import Neighbours
from replicast.cluster.zone.player_tunnels import PlayerTunnels
from replicast.cluster.zone.players import ZonePlayers
from replicast.cluster.zone.startup import found
from replicast.cluster.zone.transfer import TransferCodec
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.server import Server
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.base import MAX_CATCH_UP, Node
from replicast.nodes.shared.manager import ids_in
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.requests import OwnerRequested
from replicast.schema.calls import Reply

if TYPE_CHECKING:
    from replicast.cluster.worker import Worker

_R = TypeVar("_R", bound=Replica)


class Zone(Server):
    """What an `Atlas`'s `setup` is given. A `Worker` makes it, and updates it."""

    _manager: ZoneManager
    _stats: ZoneStats

    def __init__(
        self, worker: Worker, name: str, journal: ZoneLog, estate: RecoveredState, block: int
    ) -> None:
        atlas = self._atlas = worker._atlas
        Node.__init__(self, atlas.schema, worker._network, None)
        self._name, self._worker, self._journal = name, worker, journal
        self._charter, self._ids, self._metronome = worker._charter, worker._ids, worker._metronome
        self._stats = ZoneStats()
        self._dt = 1 / atlas._limits.tick_rate
        self._manager = host = ZoneManager(self, atlas._world_of(name), atlas._limits.tick_rate)
        host.roster = self._roster = Roster(host, atlas._limits, f"the zone {name!r}")
        host.tick_loop = self._tick_loop = TickLoop(host, atlas._limits.tick_rate)
        self._blocks = IdBlocks(self._ids, block)
        host.node_state.serials = ids_in(self._blocks)
        host.calls.numbers = host.node_state.serials  # a late answer may come to another zone
        host.dispatcher.add(OwnerRequested, None, self._guard_ghosts)
        self._rules = host.rules
        self._lives = itertools.count(1)
        self._subjects: set[str] = set()
        self._mail: list[tuple[Any, protocol.Cargo]] = []
        self._people = ZonePlayers(host)
        self._ghosts = Ghosts(self)
        self._baggage = TransferCodec(self)
        self._borders = Borders(self)
        self._doorway = PlayerTunnels(self)
        self._logins = ZoneAdmission(self)
        self._neighbours = Neighbours(self)
        self._handoffs = Handoffs(self)
        self._ledger = ZoneStore(self, journal, estate)
        self._reach(max(estate.contents.tick, int(self._metronome.read())))

    @property
    def name(self) -> str:
        """As in the atlas."""
        return self._name

    @property
    def epoch(self) -> int:
        """Higher each time that the zone is taken over."""
        return self._journal.epoch

    @property
    def bounds(self) -> tuple[float, float, float, float] | None:
        """A tile's least two coordinates, then its greatest. None for a zone that is not a tile."""
        tiles = self._atlas.tiles
        return None if tiles is None else tiles._bounds(self._name)

    @property
    def ready(self) -> bool:
        """False while it cannot be sure of its lease. It runs no ticks then."""
        return not self.closed and self._journal.holds(self._network.now)

    @property
    def stats(self) -> ZoneStats:
        """A server's statistics, with handoffs, checkpoints and the bus."""
        return self._stats

    @property
    def address(self) -> str:
        """It has no socket."""
        return ""

    def ghosts(self, cls: type[_R]) -> list[_R]:
        """Like `world.all`, for the read-only replicas that it holds of other zones' objects."""
        return self._manager.world_state.world._ghosts(cls)

    def share(self, obj: Replica) -> None:
        """Give every zone a ghost of an object, wherever it is."""
        self._borders.shared[entity := self._whole(obj, "shared")] = None
        entity.world_state.scene.touched.append(entity)

    def unshare(self, obj: Replica) -> None:
        """Undo `share`."""
        self._borders.shared.pop(entity := self._whole(obj, "unshared"), None)
        entity.world_state.scene.touched.append(entity)

    def hand_off(self, what: Replica | Player, /, zone: str) -> Reply[bool]:
        """Move an object or a player to another zone, with all that is tied to it or owned with it.

        It is here as usual until the other zone agrees. The reply is done when the handoff has been
        committed, or fails with the reason.
        """
        self._require_open()
        if not isinstance(zone, str):
            raise TypeError(f"hand_off takes an object or a player, then a name, not {zone!r}")
        is_player = isinstance(what, Player)
        member = (
            self._manager.hosted_player_of(what) if is_player else self._whole(what, "handed off")
        )
        reply: Reply[bool] = Reply()
        self._handoffs.request(member, zone, reply._settle)
        return reply

    def checkpoint(self) -> None:
        """Store the zone at the end of this tick, without waiting for its time."""
        self._ledger.hurry()

    def _whole(self, obj: object, what: str) -> Entity:
        entity = self._manager.own(self._manager.entity_of(obj), what)
        if entity.parent is not None:
            raise ValueError(
                f"{entity.class_layout.name} is a component, and is {what} with its object"
            )
        return entity

    # Where a zone differs from a server

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send to one player, to several, or to all of this zone. One may be in another zone."""
        if to is None:
            super().send(message)
        else:
            self._send(message, list(to) if isinstance(to, Iterable) else [to], 0)

    def _send(self, message: Message, players: list[Player], hops: int) -> None:
        super().send(message, players)
        for hosted_player in map(self._people.resident, dict.fromkeys(players)):
            if hosted_player.gone and hosted_player.whereabouts:
                self._neighbours.named(hosted_player.whereabouts).forward(
                    message, hosted_player.player, hops
                )

    def untie(self, obj: Replica) -> None:
        self._manager.own(self._manager.entity_of(obj), "untied")
        super().untie(obj)

    def _guard_ghosts(self, request: OwnerRequested[Replica]) -> None:
        if is_ghost(request.obj.__entity__):
            request.refuse("it is in another zone")

    def _lacks(self, what: str) -> NoReturn:
        raise TypeError(f"a zone has no {what}")

    @property
    def public_key(self) -> NoReturn:
        self._lacks("key: clients pin the gateways'")

    @property
    def invite(self) -> NoReturn:
        self._lacks("invite: clients join by a gateway's")

    def local_client(self, name: str = "", **options: Any) -> NoReturn:
        self._lacks("local clients: connect one to a gateway")

    def add_world(self, name: str) -> NoReturn:
        self._lacks("further worlds: give the Atlas more zones")

    def step(self) -> NoReturn:
        self._lacks("steps of its own: it ticks with the whole cluster")

    def run(self) -> NoReturn:
        self._lacks("loop of its own: return from setup, and its worker runs it")

    # Starting

    def _start(self, estate: RecoveredState) -> None:
        found(self, estate)
        self._ledger.checkpoint(EntryKind.CHECKPOINT)
        for name in self._ledger.creditors():
            self._neighbours.named(name)
        if estate.contents.travellers:
            tiles = self._atlas.tiles
            around = tiles._around(self._name) if tiles else ()
            self._neighbours.await_views(sorted({*estate.sources, *around}))
        self._listen(protocol.zone_subject(self._name))
        self._begin(False)
        self._network.detach(self)  # it is its worker that a simulated network updates

    def _reach(self, tick: int) -> None:
        self._tick_loop.tick = max(self._tick_loop.tick, tick)
        self._metronome.reach(tick)

    # The bus

    def _listen(self, subject: str) -> None:
        self._subjects.add(subject)
        self._worker._listen(subject, self._hear)

    def _ignore(self, subject: str) -> None:
        self._subjects.discard(subject)
        self._worker._ignore(subject, self._hear)

    def _hear(self, message: Any, cargo: protocol.Cargo, size: int) -> None:
        self._stats.bus_messages_received += 1
        self._stats.bus_bytes_received += size
        self._mail.append((message, cargo))

    def _post(self, subject: str, head: bytes, cargo: protocol.Cargo | None = None) -> None:
        protocol.post(self._worker._line, self._stats, subject, head, cargo)

    # Running

    def _update(self, now: float) -> None:
        mail, self._mail = self._mail, []
        if not self._journal.holds(now):
            return
        for message, cargo in mail:
            match message:
                case protocol.TunnelBatch(gateway):
                    self._doorway.take(gateway, cargo)
                case protocol.ZoneMessage():
                    self._neighbours.hear(message, cargo, now)
                case protocol.AttachRequest():
                    self._logins.knocked(message)
                case protocol.AccountSought() | protocol.AccountFound():
                    self._logins.hear(message)
        self._ledger.unpack_arrivals()
        if mail:
            self._neighbours.receive()
        due = int(self._metronome.read()) - self.tick
        if self._neighbours.are_awaited(now):
            self._tick_loop.tick, due = self.tick + max(due, 0), 0
        self._tick_loop.tick += max(0, due - MAX_CATCH_UP)
        for _ in range(min(due, MAX_CATCH_UP)):
            if self.ready:
                self._run_tick(self._network.now)
        self._manager.dispatcher.drain()
        if self._journal.holds(now := self._network.now):
            self._neighbours.flush(now)

    def _run_tick(self, now: float) -> None:
        self._blocks.top_up()
        self._doorway.run_timers(now)
        self._logins.admit_some(now)
        self._neighbours.run_timers(now)
        self._ghosts.tidy(now)
        self._tick_loop.receive(now, list(self._roster.hosted_players.values()))
        self._tick_loop.run(now)
        if self._journal.holds(now := self._network.now):  # the game may have taken a long time
            self._doorway.flush(now)
            self._handoffs.run(now)
            self._ledger.after_tick(now)

    def _shut_down(self, now: float) -> None:
        """Its players stay connected, and whoever takes the zone next goes on with them."""
        for subject in sorted(self._subjects):
            self._ignore(subject)
        self._handoffs.abandon()
        if self._journal.holds(now):
            self._tick_loop.finish(now)
            self._doorway.flush(now)
            self._neighbours.flush(now)
        if not self._journal.lost:
            self._ledger.checkpoint(EntryKind.FINAL)

    def _linger(self) -> None:
        """It has no socket."""

    def _see_off(self) -> None:
        """Nobody has left."""

    def __repr__(self) -> str:
        return f"<Zone {self._name!r} of epoch {self.epoch}>"
