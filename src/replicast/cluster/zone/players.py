"""The players that a zone knows: its own, and those whose objects or calls reach it from elsewhere.

One who is elsewhere has a guest that is gone, as one who has left does. So the game can treat the
two alike, and a player who comes back is the same `Player`.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from replicast.cluster.persistence.records import GatewayRoute, SavedConnection, SavedPlayer
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Pipe
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.shared.hello import ClientHello, pack_greeting, unpack_greeting
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account, Player
from replicast.replication import notes
from replicast.replication.world_state import store_of
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.snapshots import pack_groups, unpack_groups
from replicast.system import parse_address

if TYPE_CHECKING:
    from replicast.cluster.zone.manager import ZoneManager

MAX_CONVERSATION: Final = 4 << 20  # bytes on their way, beyond which a session is not carried
MAX_PINS: Final = 10_000  # for one player; beyond it, those of absent objects are dropped


class ZonePlayer(HostedPlayer):
    route: GatewayRoute
    whereabouts = ""  # once they are gone: the zone that last had them, if any

    def __init__(
        self,
        host: ZoneManager,
        player: Player,
        hello: ClientHello,
        agreement: SharedSchema,
        identity: Identity,
    ) -> None:
        former = player._guest
        super().__init__(host, player, hello, agreement, identity)
        self.owned = former.owned if former else {}
        self.session_id = host.network.entropy(8)
        self.pins: dict[int, bool] = {}  # by id, since the objects come and go
        self.pins_kept = 0  # when those of absent objects were last dropped
        self.attach(unplugged := Pipe(self.session.channels))
        unplugged.ending = CloseReason(Cause.TIMED_OUT, "", remote=False)


class ZonePlayers:
    def __init__(self, host: ZoneManager) -> None:
        self.builds = SchemaNegotiator(host.schema)
        self._host = host
        self._build = zlib.crc32(self.builds.ours)
        self._players: dict[int, Player] = {}
        self._pinning: dict[ZonePlayer, None] = {}

    def resident(self, player: object) -> ZonePlayer:
        guest = self._host.guest_of(player)
        assert isinstance(guest, ZonePlayer)
        return guest

    def player(self, id: int, name: str = "") -> Player:
        player = self._players.get(id)
        if player is None:
            player = self._players[id] = Player(id, name)
            hello = ClientHello(name, "", False, False, b"", b"")
            absent = ZonePlayer(self._host, player, hello, self.builds.agreement(b""), Identity(""))
            absent.gone = True
            absent.outlook.close()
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
        player = self._players.setdefault(id, Player(id, hello.name))
        player._name = hello.name
        guest = ZonePlayer(self._host, player, hello, agreement, identity)
        guest.ticket = ticket
        self._host.roster.enrol(guest)
        for entity in list(guest.owned):  # what stayed theirs when they last left
            self._host.redelegate(entity, guest)
        return guest

    def sweep(self) -> None:
        """Forget those of whom nothing is left here."""
        known = self._host.roster.directory.known
        self._pinning = {guest: None for guest in self._pinning if not guest.gone}
        self._players = {
            id: player
            for id, player in self._players.items()
            if not player._hosted.gone or player._hosted.owned or player in known
        }

    # `hide` and `show` hold wherever the player and the object meet

    def pin(self, guest: ZonePlayer, id: int, shown: bool | None) -> None:
        guest.pins.pop(id, None)
        if shown is not None:
            if len(guest.pins) >= max(MAX_PINS, 2 * guest.pins_kept):
                here = self._host.home.entities
                guest.pins = {id: shown for id, shown in guest.pins.items() if id in here}
                guest.pins_kept = len(guest.pins)
            guest.pins[id] = shown
            self._pinning[guest] = None

    def appeared(self, entity: Entity) -> None:
        for guest in self._pinning:
            if entity.id in guest.pins and not guest.gone:
                guest.outlook.pin(entity, guest.pins[entity.id])

    # Travelling

    def traveller(self, guest: ZonePlayer, with_session: bool) -> SavedPlayer:
        sight = guest.outlook.interest.sight
        points = [p for p in sight.viewpoints if p.anchor.alive] if sight else []
        viewpoints = tuple((p.anchor.id, p.radius, p.reach - p.radius) for p in points)
        budget = guest.session.budget
        return SavedPlayer(
            id=guest.player.id,
            hello=pack_greeting(guest.hello),
            ticket=guest.ticket,
            route=guest.route,
            joined=guest.joined,
            held=guest.held,
            loading=guest.loading,
            budget=None if budget is None else float(budget),
            groups=pack_groups(guest.outlook.interest.groups),
            viewpoints=viewpoints if sight else None,
            pins=tuple(guest.pins.items()),
            last_made=guest.last_made,
            conversation=self._conversation(guest) if with_session else None,
        )

    def _conversation(self, guest: ZonePlayer) -> SavedConnection | None:
        session, customs, roster = guest.session, guest.customs, self._host.roster
        for entity, (maker, _) in roster.accepted.items():
            if maker is customs:
                customs.confirmed(entity)
        session.send_letters(self._host.node.tick)
        channels = session.channels
        if channels.overflowed or channels.queued + session.inbox_bytes > MAX_CONVERSATION:
            return None
        return SavedConnection(
            id=guest.session_id,
            build=self._build,
            saved=session.save(customs.receiver),
            unconfirmed_moves=customs.unconfirmed_moves,
            last_input=guest.controls.queue.applied,
            rtt=guest.link.rtt,
            silence=self._host.network.now - guest.link.last_heard,
        )

    def usable(self, traveller: SavedPlayer) -> SavedConnection | None:
        """Another build numbers classes and messages differently."""
        conversation = traveller.conversation
        return conversation if conversation and conversation.build == self._build else None

    def receive(self, traveller: SavedPlayer, accounts: Mapping[int, Account]) -> ZonePlayer:
        """The first half of an arrival, before their objects are here."""
        hello: ClientHello = unpack_greeting(ClientHello, traveller.hello)
        identity = Identity(parse_address(traveller.route.address)[0], accounts.get(traveller.id))
        agreement = self.builds.agreement(hello.schema)
        guest = self.enrol(traveller.id, hello, agreement, traveller.ticket, identity)
        guest.route, guest.held, guest.loading = traveller.route, traveller.held, traveller.loading
        guest.outlook.set_groups(unpack_groups(traveller.groups))
        customs, queue = guest.customs, guest.controls.queue
        guest.last_made = max(traveller.last_made, traveller.id << SERIAL_BITS)
        customs.receiver.deaf, customs.unconfirmed_moves = True, 1
        if conversation := self.usable(traveller):
            guest.session_id = conversation.id
            guest.session.load(conversation.saved, customs.receiver)
            guest.session.sender.eager = not guest.loading
            customs.unconfirmed_moves += conversation.unconfirmed_moves
            queue.newest = queue.applied = conversation.last_input
        guest.session.set_budget(traveller.budget)
        return guest

    def settle(self, guest: ZonePlayer, traveller: SavedPlayer, carried: tuple[int, ...]) -> None:
        """The second half: what they see, and the note that tells their client."""
        roster, entities = self._host.roster, self._host.home.entities
        if traveller.viewpoints is not None:
            guest.outlook.narrow()
        for id, radius, margin in traveller.viewpoints or ():
            if id in entities and store_of(entities[id]).axes:
                guest.outlook.see_around(entities[id], radius, margin)
        for id, shown in traveller.pins:
            self.pin(guest, id, shown)
            if id in entities:
                guest.outlook.pin(entities[id], shown)
        if traveller.joined:
            roster.directory.introduce(guest.player, guest.home.name)
            roster.players += (guest.player,)
            guest.joined = True
        known = tuple((each.id, each.name) for each in roster.directory.known if guest.joined)
        intact = self.usable(traveller) is not None
        guest.session.sender.post(notes.Crossed(guest.home.name, known, carried, intact))
        if guest.joined:
            roster.directory.resume_reader(guest.player, guest.session.sender, guest.home.name)
