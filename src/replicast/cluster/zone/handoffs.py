"""Deciding on handoffs: the question to the other zone, and the moment of leaving.

    this zone                             the other
    Ask                              ->
                                     <-   Verdict       nothing has changed so far
    after a tick: pack, let go
    write the Departure                                 the commit
    Departure                        ->   write it as an Arrival, then unpack it
                                     <-   Receipt       now the Departure can be forgotten

The second half is the `Ledger`'s.
"""

from __future__ import annotations

import itertools
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import HandoffOut
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.neighbour import Neighbour
from replicast.cluster.zone.players import ZonePlayer
from replicast.cluster.zone.protocol import Deciding, HandoffAck, HandoffRequest, HandoffResponse
from replicast.cluster.zone.transfer import HandoffGroup, party_of
from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Refusal
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.login import Login
from replicast.nodes.server.seats import LOCAL
from replicast.nodes.shared.hello import DEFER_TIMEOUT
from replicast.nodes.shared.rpc import Respond
from replicast.objects import events
from replicast.replication.world_state import store_of

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

PATIENCE: Final = 3.0  # seconds that the other zone has to answer
RETRY: Final = 0.5  # seconds before a stray that was refused is offered again
PROMISE: Final = 1.0  # seconds that room is kept for players who were told that there is some
PER_TICK: Final = 256  # handoffs; further ones wait
MAX_PARCEL: Final = 12 << 20  # bytes


@dataclass(slots=True, eq=False)
class _Move:
    member: Entity | ZonePlayer
    zone: str
    respond: Respond | None  # None for a stray's
    rejoin: bool  # whether the player leaves here and joins there, and takes nothing along
    deadline: float
    asked: object = None  # the session that the question went in
    number: int = 0
    granted: bool = False


class Handoffs:
    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._host = zone._manager
        self._moves: dict[Entity | ZonePlayer, _Move] = {}
        self._by_number: dict[int, _Move] = {}
        self._numbers = itertools.count(1)
        self._resting: dict[Entity, float] = {}  # strays, until when
        self._promises: dict[str, list[float]] = {}  # by zone: when each player's room lapses
        self._deferred: list[tuple[Neighbour, HandoffRequest, Login]] = []

    def request(
        self,
        member: Entity | HostedPlayer,
        zone: str,
        respond: Respond | None,
        rejoin: bool = False,
    ) -> None:
        assert isinstance(member, Entity | ZonePlayer)
        move = _Move(member, zone, respond, rejoin, self._zone._network.now + PATIENCE)
        if zone not in self._zone._charter.zones:
            self._finish(move, f"there is no zone named {zone!r:.120}")
        elif zone == self._zone.name:
            self._finish(move, None)
        else:
            if member in self._moves:
                self._finish(self._moves[member], "it was asked to go elsewhere")
            self._moves[member] = move

    def _finish(self, move: _Move, refusal: str | None) -> None:
        if self._moves.get(move.member) is move:
            del self._moves[move.member]
        self._by_number.pop(move.number, None)
        if move.respond is not None:
            move.respond(True if refusal is None else None, refusal)
        elif refusal is not None and isinstance(move.member, Entity):
            self._resting[move.member] = self._zone._network.now + RETRY

    def abandon(self) -> None:
        for move in list(self._moves.values()):
            self._finish(move, "the zone has closed")

    # Leaving

    def run(self, now: float) -> None:
        """At the end of a tick, when all that it changed has been sent."""
        deferred, self._deferred = self._deferred, []
        for each in deferred:
            self._answer(*each)
        borders = self._zone._borders
        self._resting = {entity: until for entity, until in self._resting.items() if now < until}
        for entity, tile in borders.strays.items():
            if entity.alive and entity not in self._moves and entity not in self._resting:
                if borders.leads(entity):
                    self.request(entity, tile, None)
                else:
                    self._resting[entity] = now + RETRY
        done = 0
        for move in list(self._moves.values()):
            if self._moves.get(move.member) is not move:
                continue  # a handler of the last one's has seen to that
            if obstacle := self._obstacle(move, now):
                self._finish(move, obstacle)
            elif not move.granted:
                self._ask(move)
            elif (done := done + 1) <= PER_TICK:
                self._leave(move)

    def _obstacle(self, move: _Move, now: float) -> str | None:
        member = move.member
        if member.gone if isinstance(member, ZonePlayer) else not member.alive or is_ghost(member):
            return "it is not in this zone any more"
        strays = self._zone._borders.strays
        if isinstance(member, Entity) and move.respond is None and strays.get(member) != move.zone:
            return "it has turned back"
        if fault := self._zone._neighbours.named(move.zone).fault:
            return fault
        late = now > move.deadline and not move.granted
        return f"the zone {move.zone!r} is not running" if late else None

    def _ask(self, move: _Move) -> None:
        neighbour, member = self._zone._neighbours.named(move.zone), move.member
        neighbour.used_at = self._zone._network.now
        if neighbour.tunnel is None or move.asked is neighbour.session:
            return
        move.asked, move.number = neighbour.session, move.number or next(self._numbers)
        self._by_number[move.number] = move
        if move.rejoin and isinstance(member, ZonePlayer):
            joiner = member.hello.name, member.hello.token, member.route.address
            neighbour.tell(HandoffRequest(move.number, 1, joiner))
        else:
            neighbour.tell(HandoffRequest(move.number, len(party_of(member).hosted_players), None))

    def _leave(self, move: _Move) -> None:
        zone, member = self._zone, move.member
        if move.rejoin and isinstance(member, ZonePlayer):
            self._finish(move, None)
            self._part_with(member, move.zone)
            if member.gone:  # a handler of `Left` has kicked them
                return
            party, entities = HandoffGroup(hosted_players={member: None}), []
        else:
            entities = (party := party_of(member)).everything()
            if refusal := self._unfit(party, entities, zone._neighbours.named(move.zone)):
                self._finish(move, refusal)
                return
        packed = None
        with self._host.guard():  # a group may be of a kind that cannot be stored
            packed = self._pack(party, entities, move)
        if packed is None or len(packed) > MAX_PARCEL:
            log.error("%r could not pack a handoff of %d objects", zone.name, len(entities))
            self._finish(move, f"it cannot be stored, or takes over {MAX_PARCEL:,} bytes")
            return
        self._moves.pop(member, None)
        self._by_number.pop(move.number, None)
        zone._baggage.see_off(party, move.zone)
        zone._ledger.depart(move.zone, packed, None if move.rejoin else move.respond)
        self._host.dispatcher.drain()

    def _unfit(
        self, party: HandoffGroup, entities: list[Entity], neighbour: Neighbour
    ) -> str | None:
        if any(
            hosted_player.joined and not hosted_player.may_download
            for hosted_player in party.hosted_players
        ):
            return "its player is still loading, or is held"
        for entity in entities:
            if store_of(entity).index not in neighbour.agreement.by_index:
                return f"the build in the zone {neighbour.name!r} has no {entity.class_layout.name}"
        return None

    def _pack(self, party: HandoffGroup, entities: list[Entity], move: _Move) -> bytes:
        zone = self._zone
        parcel = zone._baggage.pack(entities, party.hosted_players, live=True)
        new_world = zone._atlas._world_of(move.zone) != zone.world.name
        for hosted_player in party.hosted_players:
            traveller = parcel.travellers[hosted_player.player.id]
            if new_world:
                traveller = traveller._replace(loading=hosted_player.hello.loading)
            if move.rejoin:
                traveller = traveller._replace(viewpoints=None, held=False)
            parcel.travellers[hosted_player.player.id] = traveller
        return parcel.pack()

    def _part_with(self, hosted_player: ZonePlayer, zone: str) -> None:
        """To the game here, a player who joins another zone has left."""
        host, player = self._host, hosted_player.player
        reason = events.Reason(f"the player went to the zone {zone!r}", Cause.MOVED)
        host.roster.players = tuple(each for each in host.roster.players if each is not player)
        host.dispatcher.dispatch(
            (events.Left if hosted_player.joined else events.Abandoned)(player, reason)
        )
        host.dispatcher.drain()
        hosted_player.joined, gone, hosted_player.gone = (
            False,
            hosted_player.gone,
            True,
        )  # so that nothing stays lent
        host.orphan(hosted_player, hosted_player.owned)
        host.dispatcher.drain()
        hosted_player.gone = gone

    # What the other zone says

    def hear(self, neighbour: Neighbour, contents: Any) -> None:
        match contents:
            case HandoffRequest(number, _, joiner):
                if joiner is not None:
                    protocol.check_seat(0, joiner[2])
                login = None if joiner is None else self._zone._logins.ask(*joiner)
                if not self._answer(neighbour, contents, login):
                    neighbour.tell(Deciding(number))
            case Deciding(number):
                if move := self._by_number.get(number):
                    move.deadline = self._zone._network.now + DEFER_TIMEOUT + PATIENCE
            case HandoffResponse(number, refusal):
                if (move := self._by_number.get(number)) and refusal is not None:
                    self._finish(move, refusal)
                elif move:
                    move.granted = True
            case HandoffOut():
                self._zone._ledger.arrive(neighbour, contents)
            case HandoffAck(number):
                self._zone._ledger.acknowledge(neighbour.name, number)
            case _:
                raise Malformed(f"a zone does not send {type(contents).__name__}")

    def _answer(self, neighbour: Neighbour, ask: HandoffRequest, login: Login | None) -> bool:
        """Send the verdict. Returns False if the game is still deciding, and tries again later."""
        if login is not None and not login.is_decided():
            self._deferred.append((neighbour, ask, login))
            return False
        refusal = (login and login.refusal) or self._objection(ask)
        if refusal is None:
            lapses = self._zone._network.now + PROMISE
            self._promises.setdefault(neighbour.name, []).extend([lapses] * ask.players)
        detail = None if refusal is None else refusal.detail or "the zone refused"
        neighbour.tell(HandoffResponse(ask.number, detail))
        return True

    def _objection(self, ask: HandoffRequest) -> Refusal | None:
        if ask.joiner is not None:
            return self._zone._logins.objection(ask.joiner[2])
        seats = self._host.roster.seats
        return seats.objection(LOCAL, self.expected() + ask.players - 1) if ask.players else None

    def kept_promise(self, zone: str, players: int) -> None:
        del self._promises.get(zone, [])[:players]

    def expected(self) -> int:
        """How many players have been promised room."""
        now = self._zone._network.now
        live = {zone: [t for t in times if t > now] for zone, times in self._promises.items()}
        self._promises = {zone: times for zone, times in live.items() if times}
        return sum(map(len, self._promises.values()))
