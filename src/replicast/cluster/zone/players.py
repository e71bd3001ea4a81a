"""The players that a zone knows: its own, and those whose objects or calls come from other zones.

A player in another zone is marked as gone, like a player who has disconnected, so game code needs
no special case. The `Player` object is kept, and is reused if the player returns.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from typing import Final

from replicast.cluster.persistence.records import GatewayRoute, SavedConnection, SavedPlayer
from replicast.cluster.zone.manager import ZoneManager
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Pipe
from replicast.nodes.server.hosted_player import BURST, HostedPlayer, HostServices, Identity
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared.hello import ClientHello, pack_hello, unpack_hello
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects.player import Account, Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.world_state import store_of
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.groups import pack_groups, unpack_groups
from replicast.system import parse_address

MAX_SAVED_CONNECTION: Final = 4 << 20  # bytes in flight, beyond which a session starts afresh
MAX_PINS: Final = 10_000  # for one player; beyond it, those of absent objects are dropped


class ZonePlayer(HostedPlayer):
    """A hosted player who is reached through a gateway, and who can move to another zone."""

    route: GatewayRoute
    last_zone = ""  # once they are gone: the zone that last had them, if any
    unstored_ticket = b""  # a takeover's ticket, while a crash would bring back the one before

    def __init__(
        self,
        services: HostServices,
        player: Player,
        hello: ClientHello,
        agreement: SharedSchema,
        identity: Identity,
    ) -> None:
        former = player._hosted_player
        super().__init__(services, player, hello, agreement, identity)
        self.owned = former.owned if isinstance(former, ZonePlayer) else {}
        self.session_id = services.network.entropy(8)
        self.pins: dict[int, bool] = {}  # by id, since the objects come and go
        self.pins_kept = 0  # how many were left when those of absent objects were last dropped
        self.attach(unplugged := Pipe(self.session.channels))
        unplugged.ending = CloseReason(Cause.TIMED_OUT, "", remote=False)

    @property
    def burst_used(self) -> int:
        """How many messages the player has sent beyond their rate, and not yet made up for."""
        self._credit.refill(self._services.network.now)
        return max(0, round(self.limits.message_rate * BURST - self._credit.tokens))

    def confirm_ticket(self, ticket: bytes) -> None:
        """Note that the player has been stored with this ticket, so a client may be given it."""
        if ticket == self.unstored_ticket:
            self.unstored_ticket = b""


def zone_player(player: Player) -> ZonePlayer:
    """Return the state that a zone keeps for one of its `Player` objects."""
    hosted = player._hosted_player
    assert isinstance(hosted, ZonePlayer)
    return hosted


class ZonePlayers:
    """Keeps one `Player` for each id, and saves and restores players for handoffs and the log."""

    def __init__(self, host: ZoneManager, roster: Roster, world_of: Callable[[str], str]) -> None:
        self.negotiator = SchemaNegotiator(host.schema)
        self._host = host
        self._roster = roster
        self._world_of = world_of
        self._build = zlib.crc32(self.negotiator.ours)
        self._players: dict[int, Player] = {}
        self._pinning: dict[ZonePlayer, None] = {}

    def is_here(self, id: int) -> bool:
        """Return whether the player with this id is in this zone."""
        return id in self._roster.hosted_players

    def player(self, id: int, name: str = "") -> Player:
        """Return the `Player` with this id. One that is new to this zone starts out as gone."""
        player = self._players.get(id)
        if player is None:
            player = self._players[id] = Player(id, name)
            hello = ClientHello(name, "", False, False, b"", b"")
            absent = ZonePlayer(
                self._roster.services, player, hello, self.negotiator.agreement(b""), Identity("")
            )
            absent.gone = True
            absent.interest_settings.close()
        player._name = player._name or name
        return player

    def enrol(
        self,
        id: int,
        hello: ClientHello,
        agreement: SharedSchema,
        ticket: bytes,
        identity: Identity,
    ) -> ZonePlayer:
        """Add a new or arriving player to the roster, reusing their `Player` if there is one."""
        player = self._players.setdefault(id, Player(id, hello.name))
        player._name = hello.name
        hosted = ZonePlayer(self._roster.services, player, hello, agreement, identity)
        hosted.ticket = ticket
        self._roster.enrol(hosted)
        for entity in list(hosted.owned):  # what stayed theirs when they last left
            self._host.redelegate(entity, hosted)
        return hosted

    def introduce(self, id: int, name: str, zone: str) -> None:
        """Tell this zone's clients of a player in another zone, who owns a ghost here."""
        if not self.is_here(id):
            self._roster.directory.introduce(self.player(id, name), self._world_of(zone))

    def withdraw(self, player: Player, cause: Cause) -> None:
        """Tell this zone's clients that a player has left, if they know of one who is not here."""
        directory = self._roster.directory
        if zone_player(player).gone and player in directory.known:
            directory.forget(player)
            directory.tell_of_leaving(player, cause)

    def sweep(self) -> None:
        """Forget the players who are gone, own nothing here, and are not known to any client."""
        known = self._roster.directory.known
        self._pinning = {hosted: None for hosted in self._pinning if not hosted.gone}
        self._players = {
            id: player
            for id, player in self._players.items()
            if not (hosted := zone_player(player)).gone or hosted.owned or player in known
        }

    # A pin is the effect of `hide` or `show`. It holds in any zone that has both player and object.

    def pin(self, player: Player, id: int, shown: bool | None) -> None:
        """Remember that an object is shown to a player or hidden from them. None forgets it."""
        hosted = zone_player(player)
        hosted.pins.pop(id, None)
        if shown is not None:
            if len(hosted.pins) >= max(MAX_PINS, 2 * hosted.pins_kept):
                here = self._host.world_state.entities
                hosted.pins = {id: shown for id, shown in hosted.pins.items() if id in here}
                hosted.pins_kept = len(hosted.pins)
            hosted.pins[id] = shown
            self._pinning[hosted] = None

    def apply_pins(self, entity: Entity) -> None:
        """Hide or show an object that has just appeared here, as the players' pins say."""
        for hosted in self._pinning:
            if entity.id in hosted.pins and not hosted.gone:
                hosted.interest_settings.pin(entity, hosted.pins[entity.id])

    # Saving and restoring

    def save(self, hosted: ZonePlayer, tick: int, with_session: bool) -> SavedPlayer:
        """Return a player's record. After `with_session`, their session must not be used here."""
        sight = hosted.interest_settings.interest.sight
        points = [p for p in sight.viewpoints if p.anchor.alive] if sight else []
        viewpoints = tuple((p.anchor.id, p.radius, p.reach - p.radius) for p in points)
        budget = hosted.session.budget
        return SavedPlayer(
            id=hosted.player.id,
            hello=pack_hello(hosted.hello),
            ticket=hosted.ticket,
            route=hosted.route,
            joined=hosted.joined,
            held=hosted.held,
            loading=hosted.loading,
            budget=None if budget is None else float(budget),
            groups=pack_groups(hosted.interest_settings.interest.groups),
            viewpoints=viewpoints if sight else None,
            pins=tuple(hosted.pins.items()),
            last_made=hosted.last_made,
            connection=self._save_connection(hosted, tick) if with_session else None,
        )

    def _save_connection(self, hosted: ZonePlayer, tick: int) -> SavedConnection | None:
        session, handler = hosted.session, self._roster.handlers[hosted]
        for entity, (maker, _) in self._host.accepted.items():
            if maker is hosted:
                hosted.confirm_spawn(entity)
        session.send_queued_notes(tick)
        channels = session.channels
        if channels.overflowed or channels.queued + session.inbox_bytes > MAX_SAVED_CONNECTION:
            return None
        return SavedConnection(
            id=hosted.session_id,
            build=self._build,
            saved=session.save(handler.receiver),
            unconfirmed_moves=hosted.unconfirmed_moves,
            last_input=handler.inputs.queue.applied,
            rtt=hosted.link.rtt,
            silence=self._host.network.now - hosted.link.last_heard,
        )

    def _usable_connection(self, saved: SavedPlayer) -> SavedConnection | None:
        """Return the saved connection, unless it is from a build with other class numbers."""
        connection = saved.connection
        return connection if connection and connection.build == self._build else None

    def restore(self, saved: SavedPlayer, accounts: Mapping[int, Account]) -> ZonePlayer:
        """Enrol a saved player and resume their session. This runs before their objects arrive."""
        hello: ClientHello = unpack_hello(ClientHello, saved.hello)
        identity = Identity(parse_address(saved.route.address)[0], accounts.get(saved.id))
        agreement = self.negotiator.agreement(hello.schema)
        hosted = self.enrol(saved.id, hello, agreement, saved.ticket, identity)
        hosted.route, hosted.held, hosted.loading = saved.route, saved.held, saved.loading
        hosted.interest_settings.set_groups(unpack_groups(saved.groups))
        handler = self._roster.handlers[hosted]
        queue = handler.inputs.queue
        hosted.last_made = max(saved.last_made, saved.id << SERIAL_BITS)
        handler.receiver.deaf, hosted.unconfirmed_moves = True, 1
        if connection := self._usable_connection(saved):
            hosted.session_id = connection.id
            hosted.session.load(connection.saved, handler.receiver)
            hosted.session.sender.eager = not hosted.loading
            hosted.unconfirmed_moves += connection.unconfirmed_moves
            queue.newest = queue.applied = connection.last_input
        hosted.session.set_budget(saved.budget)
        return hosted

    def finish_restoring(
        self, hosted: ZonePlayer, saved: SavedPlayer, carried: tuple[int, ...]
    ) -> None:
        """Restore what a player sees, now that their objects are here, and tell their client."""
        roster, entities = self._roster, self._host.world_state.entities
        if saved.viewpoints is not None:
            hosted.interest_settings.narrow()
        for id, radius, margin in saved.viewpoints or ():
            if id in entities and store_of(entities[id]).axes:
                hosted.interest_settings.see_around(entities[id], radius, margin)
        for id, shown in saved.pins:
            self.pin(hosted.player, id, shown)
            if id in entities:
                hosted.interest_settings.pin(entities[id], shown)
        if saved.joined:
            roster.directory.introduce(hosted.player, hosted.world_state.name)
            roster.players += (hosted.player,)
            hosted.joined = True
        known = tuple((each.id, each.name) for each in roster.directory.known if hosted.joined)
        intact = self._usable_connection(saved) is not None
        hosted.session.sender.post(notes.Crossed(hosted.world_state.name, known, carried, intact))
        if hosted.joined:
            roster.directory.resume_reader(
                hosted.player, hosted.session.sender, hosted.world_state.name
            )
