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
        former = player._hosted_player
        super().__init__(host, player, hello, agreement, identity)
        self.owned = former.owned if former else {}
        self.session_id = host.network.entropy(8)
        self.pins: dict[int, bool] = {}  # by id, since the objects come and go
        self.pins_kept = 0  # when those of absent objects were last dropped
        self.attach(unplugged := Pipe(self.session.channels))
        unplugged.ending = CloseReason(Cause.TIMED_OUT, "", remote=False)


class ZonePlayers:
    def __init__(self, host: ZoneManager) -> None:
        self.negotiator = SchemaNegotiator(host.schema)
        self._host = host
        self._build = zlib.crc32(self.negotiator.ours)
        self._players: dict[int, Player] = {}
        self._pinning: dict[ZonePlayer, None] = {}

    def resident(self, player: object) -> ZonePlayer:
        hosted_player = self._host.hosted_player_of(player)
        assert isinstance(hosted_player, ZonePlayer)
        return hosted_player

    def player(self, id: int, name: str = "") -> Player:
        player = self._players.get(id)
        if player is None:
            player = self._players[id] = Player(id, name)
            hello = ClientHello(name, "", False, False, b"", b"")
            absent = ZonePlayer(
                self._host, player, hello, self.negotiator.agreement(b""), Identity("")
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
        player = self._players.setdefault(id, Player(id, hello.name))
        player._name = hello.name
        hosted_player = ZonePlayer(self._host, player, hello, agreement, identity)
        hosted_player.ticket = ticket
        self._host.roster.enrol(hosted_player)
        for entity in list(hosted_player.owned):  # what stayed theirs when they last left
            self._host.redelegate(entity, hosted_player)
        return hosted_player

    def sweep(self) -> None:
        """Forget those of whom nothing is left here."""
        known = self._host.roster.directory.known
        self._pinning = {
            hosted_player: None for hosted_player in self._pinning if not hosted_player.gone
        }
        self._players = {
            id: player
            for id, player in self._players.items()
            if not player._hosted.gone or player._hosted.owned or player in known
        }

    # `hide` and `show` hold wherever the player and the object meet

    def pin(self, hosted_player: ZonePlayer, id: int, shown: bool | None) -> None:
        hosted_player.pins.pop(id, None)
        if shown is not None:
            if len(hosted_player.pins) >= max(MAX_PINS, 2 * hosted_player.pins_kept):
                here = self._host.world_state.entities
                hosted_player.pins = {
                    id: shown for id, shown in hosted_player.pins.items() if id in here
                }
                hosted_player.pins_kept = len(hosted_player.pins)
            hosted_player.pins[id] = shown
            self._pinning[hosted_player] = None

    def appeared(self, entity: Entity) -> None:
        for hosted_player in self._pinning:
            if entity.id in hosted_player.pins and not hosted_player.gone:
                hosted_player.interest_settings.pin(entity, hosted_player.pins[entity.id])

    # Travelling

    def traveller(self, hosted_player: ZonePlayer, with_session: bool) -> SavedPlayer:
        sight = hosted_player.interest_settings.interest.sight
        points = [p for p in sight.viewpoints if p.anchor.alive] if sight else []
        viewpoints = tuple((p.anchor.id, p.radius, p.reach - p.radius) for p in points)
        budget = hosted_player.session.budget
        return SavedPlayer(
            id=hosted_player.player.id,
            hello=pack_greeting(hosted_player.hello),
            ticket=hosted_player.ticket,
            route=hosted_player.route,
            joined=hosted_player.joined,
            held=hosted_player.held,
            loading=hosted_player.loading,
            budget=None if budget is None else float(budget),
            groups=pack_groups(hosted_player.interest_settings.interest.groups),
            viewpoints=viewpoints if sight else None,
            pins=tuple(hosted_player.pins.items()),
            last_made=hosted_player.last_made,
            conversation=self._conversation(hosted_player) if with_session else None,
        )

    def _conversation(self, hosted_player: ZonePlayer) -> SavedConnection | None:
        session, validator, roster = (
            hosted_player.session,
            hosted_player.validator,
            self._host.roster,
        )
        for entity, (maker, _) in roster.accepted.items():
            if maker is validator:
                validator.confirmed(entity)
        session.send_queued_notes(self._host.node.tick)
        channels = session.channels
        if channels.overflowed or channels.queued + session.inbox_bytes > MAX_CONVERSATION:
            return None
        return SavedConnection(
            id=hosted_player.session_id,
            build=self._build,
            saved=session.save(validator.receiver),
            unconfirmed_moves=validator.unconfirmed_moves,
            last_input=hosted_player.controls.queue.applied,
            rtt=hosted_player.link.rtt,
            silence=self._host.network.now - hosted_player.link.last_heard,
        )

    def usable(self, traveller: SavedPlayer) -> SavedConnection | None:
        """Another build numbers classes and messages differently."""
        conversation = traveller.conversation
        return conversation if conversation and conversation.build == self._build else None

    def receive(self, traveller: SavedPlayer, accounts: Mapping[int, Account]) -> ZonePlayer:
        """The first half of an arrival, before their objects are here."""
        hello: ClientHello = unpack_greeting(ClientHello, traveller.hello)
        identity = Identity(parse_address(traveller.route.address)[0], accounts.get(traveller.id))
        agreement = self.negotiator.agreement(hello.schema)
        hosted_player = self.enrol(traveller.id, hello, agreement, traveller.ticket, identity)
        hosted_player.route, hosted_player.held, hosted_player.loading = (
            traveller.route,
            traveller.held,
            traveller.loading,
        )
        hosted_player.interest_settings.set_groups(unpack_groups(traveller.groups))
        validator, queue = hosted_player.validator, hosted_player.controls.queue
        hosted_player.last_made = max(traveller.last_made, traveller.id << SERIAL_BITS)
        validator.receiver.deaf, validator.unconfirmed_moves = True, 1
        if conversation := self.usable(traveller):
            hosted_player.session_id = conversation.id
            hosted_player.session.load(conversation.saved, validator.receiver)
            hosted_player.session.sender.eager = not hosted_player.loading
            validator.unconfirmed_moves += conversation.unconfirmed_moves
            queue.newest = queue.applied = conversation.last_input
        hosted_player.session.set_budget(traveller.budget)
        return hosted_player

    def settle(
        self, hosted_player: ZonePlayer, traveller: SavedPlayer, carried: tuple[int, ...]
    ) -> None:
        """The second half: what they see, and the note that tells their client."""
        roster, entities = self._host.roster, self._host.world_state.entities
        if traveller.viewpoints is not None:
            hosted_player.interest_settings.narrow()
        for id, radius, margin in traveller.viewpoints or ():
            if id in entities and store_of(entities[id]).axes:
                hosted_player.interest_settings.see_around(entities[id], radius, margin)
        for id, shown in traveller.pins:
            self.pin(hosted_player, id, shown)
            if id in entities:
                hosted_player.interest_settings.pin(entities[id], shown)
        if traveller.joined:
            roster.directory.introduce(hosted_player.player, hosted_player.world_state.name)
            roster.players += (hosted_player.player,)
            hosted_player.joined = True
        known = tuple(
            (each.id, each.name) for each in roster.directory.known if hosted_player.joined
        )
        intact = self.usable(traveller) is not None
        hosted_player.session.sender.post(
            notes.Crossed(hosted_player.world_state.name, known, carried, intact)
        )
        if hosted_player.joined:
            roster.directory.resume_reader(
                hosted_player.player, hosted_player.session.sender, hosted_player.world_state.name
            )
