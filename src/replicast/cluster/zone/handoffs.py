"""Negotiates handoffs with other zones, and decides the moment at which each one leaves.

    this zone                           the other zone
    HandoffRequest                 ->
                                   <-   HandoffResponse    nothing has changed so far
    write the players' account entries
    after a tick: pack and release
    deliver the transfer           ->   unpack it

The last step is in `deliveries`, and begins with the checkpoint that commits the handoff.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import Transfer
from replicast.cluster.zone.accounts import AccountDirectory
from replicast.cluster.zone.admission import ZoneAdmission
from replicast.cluster.zone.borders import Borders
from replicast.cluster.zone.deliveries import Inbox
from replicast.cluster.zone.durability import ZoneStore
from replicast.cluster.zone.handoff_group import HandoffGroup, group_of, leads_group
from replicast.cluster.zone.handoff_state import Reservations
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.peering.neighbour import Neighbour
from replicast.cluster.zone.peering.neighbours import Neighbours
from replicast.cluster.zone.peering.protocol import Deciding, HandoffRequest, HandoffResponse
from replicast.cluster.zone.players import ZonePlayer
from replicast.cluster.zone.remote_calls import RemoteCalls
from replicast.cluster.zone.transfer import TransferCodec
from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Refusal
from replicast.nodes.server.admission import Login
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.accounts import stored_objects_of
from replicast.nodes.shared.rpc import Respond
from replicast.objects import events
from replicast.objects.requests import DEFER_TIMEOUT
from replicast.replication.containment.index import WITHHELD
from replicast.replication.world_state import store_of

log = logging.getLogger(__name__)

RESPONSE_TIMEOUT: Final = 3.0  # seconds that the other zone has to answer
RETRY: Final = 0.5  # seconds before a stray (an object outside this tile) is offered again
RETRY_UNREADABLE: Final = 10.0  # the same, for a stray that the other zone has sent back
PER_TICK: Final = 256  # handoffs that leave in one tick; further ones wait
MAX_TRANSFER: Final = 12 << 20  # bytes


@dataclass(slots=True, eq=False)
class _PendingHandoff:
    """A handoff that has been requested, and has not left this zone yet."""

    member: Entity | ZonePlayer
    zone: str
    respond: Respond | None  # None if the object crossed a border, and nobody asked
    rejoin: bool  # whether the player leaves here and joins there, and takes nothing along
    deadline: float
    asked: object = None  # the session that the request was sent in
    number: int = 0
    granted: bool = False


def _awaits_frame(handoff: _PendingHandoff) -> bool:
    """Return whether the rest of a player's frame may yet put one of the group in a container."""
    return any(entity.inside is WITHHELD for entity in group_of(handoff.member).objects)


class Handoffs:
    """Asks other zones to take objects and players, and answers their requests to do the same."""

    def __init__(
        self,
        zone: str,
        zones: tuple[str, ...],
        world_of: Callable[[str], str],
        host: ZoneManager,
        roster: Roster,
        neighbours: Neighbours,
        borders: Borders,
        transfers: TransferCodec,
        store: ZoneStore,
        inbox: Inbox,
        calls: RemoteCalls,
        admission: ZoneAdmission,
        reservations: Reservations,
        accounts: AccountDirectory,
    ) -> None:
        self._zone = zone
        self._zones = zones
        self._world_of = world_of
        self._host = host
        self._roster = roster
        self._neighbours = neighbours
        self._borders = borders
        self._transfers = transfers
        self._store = store
        self._inbox = inbox
        self._calls = calls
        self._admission = admission
        self._reservations = reservations
        self._accounts = accounts
        self._pending: dict[Entity | ZonePlayer, _PendingHandoff] = {}
        self._by_number: dict[int, _PendingHandoff] = {}
        self._numbers = itertools.count(1)
        self._retry_at: dict[int, float] = {}  # by id, when each stray may be tried again
        self._deferred: list[tuple[Neighbour, HandoffRequest, Login]] = []

    def request(
        self,
        member: Entity | HostedPlayer,
        zone: str,
        respond: Respond | None,
        rejoin: bool = False,
    ) -> None:
        """Start to move an object or a player, with their group, to another zone.

        `respond` is told the outcome. With `rejoin`, the player goes alone, and joins the other
        zone as a new player would. A request replaces any earlier one for the same object or
        player.
        """
        assert isinstance(member, Entity | ZonePlayer)
        handoff = _PendingHandoff(
            member, zone, respond, rejoin, self._host.network.now + RESPONSE_TIMEOUT
        )
        if zone not in self._zones:
            self._finish(handoff, f"there is no zone named {zone!r:.120}")
        elif zone == self._zone:
            self._finish(handoff, None)
        else:
            if member in self._pending:
                self._finish(self._pending[member], "it was asked to go elsewhere")
            self._pending[member] = handoff

    def _finish(self, handoff: _PendingHandoff, refusal: str | None) -> None:
        if self._pending.get(handoff.member) is handoff:
            del self._pending[handoff.member]
        self._by_number.pop(handoff.number, None)
        if handoff.respond is not None:
            handoff.respond(True if refusal is None else None, refusal)
        elif refusal is not None and isinstance(handoff.member, Entity):
            self._retry_at[handoff.member.id] = self._host.network.now + RETRY

    def abandon(self) -> None:
        """Fail every handoff that has not left yet, because the zone is closing."""
        for handoff in list(self._pending.values()):
            self._finish(handoff, "the zone has closed")

    # Leaving

    def run(self, now: float) -> None:
        """Advance each handoff, and start one for each stray, after a tick has been sent."""
        deferred, self._deferred = self._deferred, []
        for each in deferred:
            self._answer(*each)
        self._retry_at = {id: until for id, until in self._retry_at.items() if now < until}
        while self._inbox.sent_back:
            self._retry_at[self._inbox.sent_back.pop()] = now + RETRY_UNREADABLE
        for entity, tile in self._borders.strays.items():
            if entity.alive and entity not in self._pending and entity.id not in self._retry_at:
                if leads_group(entity):
                    self.request(entity, tile, None)
                else:
                    self._retry_at[entity.id] = now + RETRY
        done = 0
        for handoff in list(self._pending.values()):
            if self._pending.get(handoff.member) is not handoff:
                continue  # a handler that ran for an earlier handoff has ended this one
            if obstacle := self._obstacle(handoff, now):
                self._finish(handoff, obstacle)
            elif not handoff.granted:
                self._ask(handoff)
            elif done < PER_TICK and not _awaits_frame(handoff) and self._prepare_accounts(handoff):
                done += 1
                self._leave(handoff)
        if done:  # handlers have run since the tick's commit, and the checkpoint comes next
            self._host.world_state.inspect()

    def _obstacle(self, handoff: _PendingHandoff, now: float) -> str | None:
        member = handoff.member
        if member.gone if isinstance(member, ZonePlayer) else not member.alive or is_ghost(member):
            return "it is not in this zone any more"
        strays = self._borders.strays
        if (
            isinstance(member, Entity)
            and handoff.respond is None
            and strays.get(member) != handoff.zone
        ):
            return "it has turned back"
        if fault := self._neighbours.named(handoff.zone).fault:
            return fault
        late = now > handoff.deadline and not handoff.granted
        return f"the zone {handoff.zone!r} is not running" if late else None

    def _ask(self, handoff: _PendingHandoff) -> None:
        neighbour, member = self._neighbours.named(handoff.zone), handoff.member
        neighbour.used_at = self._host.network.now
        if neighbour.tunnel is None or handoff.asked is neighbour.session:
            return
        handoff.asked, handoff.number = neighbour.session, handoff.number or next(self._numbers)
        self._by_number[handoff.number] = handoff
        if handoff.rejoin and isinstance(member, ZonePlayer):
            joiner = member.hello.name, member.hello.token, member.route.address
            neighbour.tell(HandoffRequest(handoff.number, 1, joiner))
        else:
            neighbour.tell(HandoffRequest(handoff.number, len(group_of(member).players), None))

    def _prepare_accounts(self, handoff: _PendingHandoff) -> bool:
        """Return whether every account that would leave can be found in the other zone."""
        member = handoff.member
        alone = handoff.rejoin and isinstance(member, ZonePlayer)
        players = [each for each in group_of(member).players if each is member or not alone]
        ready = [self._accounts.prepare_handoff(each, handoff.zone) for each in players]
        return all(ready)

    def _leave(self, handoff: _PendingHandoff) -> None:
        member = handoff.member
        if handoff.rejoin and isinstance(member, ZonePlayer):
            self._finish(handoff, None)
            self._dispatch_leaving(member, handoff.zone)
            if member.gone:  # a handler of `Left` has kicked them
                return
            group = HandoffGroup(dict.fromkeys(stored_objects_of(member)), {member: None})
            entities = group.entities()
        else:
            entities = (group := group_of(member)).entities()
            if refusal := self._why_unfit(group, entities, self._neighbours.named(handoff.zone)):
                self._finish(handoff, refusal)
                return
        packed = None
        with self._host.guard():  # a field's codec is the game's code
            packed = self._pack(group, entities, handoff)
        if packed is None or len(packed) > MAX_TRANSFER:
            log.error("%r could not pack a handoff of %d objects", self._zone, len(entities))
            self._finish(handoff, f"it cannot be stored, or takes over {MAX_TRANSFER:,} bytes")
            return
        try:
            self._transfers.check(Transfer.unpack(packed))
        except Malformed as error:  # so it could not be taken back either
            log.error("%r keeps a handoff that cannot be read: %s", self._zone, error)
            self._finish(handoff, f"it cannot be read: {error}")
            return
        self._pending.pop(member, None)
        self._by_number.pop(handoff.number, None)
        self._transfers.release(group, handoff.zone)
        self._calls.note_departed((entity.id for entity in entities), handoff.zone)
        self._store.depart(handoff.zone, packed, None if handoff.rejoin else handoff.respond)
        self._host.dispatcher.drain()

    def _why_unfit(
        self, group: HandoffGroup, entities: list[Entity], neighbour: Neighbour
    ) -> str | None:
        if any(hosted.joined and not hosted.may_download for hosted in group.players):
            return "its player is still loading, or is held"
        for entity in entities:
            if store_of(entity).index not in neighbour.agreement.by_index:
                return f"the build in the zone {neighbour.name!r} has no {entity.class_layout.name}"
        return None

    def _pack(self, group: HandoffGroup, entities: list[Entity], handoff: _PendingHandoff) -> bytes:
        transfer = self._transfers.pack(entities, group.players, live=True)
        new_world = self._world_of(handoff.zone) != self._host.world_state.name
        for hosted in group.players:
            saved = transfer.players[hosted.player.id]
            if new_world:
                saved = saved._replace(loading=hosted.hello.loading)
            if handoff.rejoin:
                saved = saved._replace(viewpoints=None, held=False)
            transfer.players[hosted.player.id] = saved
        return transfer.pack()

    def _dispatch_leaving(self, hosted: ZonePlayer, zone: str) -> None:
        """Tell the game that a player who joins another zone has left, and orphan their objects."""
        host, player = self._host, hosted.player
        reason = events.Reason(f"the player went to the zone {zone!r}", Cause.MOVED)
        self._roster.players = tuple(each for each in self._roster.players if each is not player)
        host.dispatcher.dispatch(
            (events.Left if hosted.joined else events.Abandoned)(player, reason)
        )
        host.dispatcher.drain()
        gone = hosted.gone
        hosted.joined, hosted.gone = False, True  # so that no rights stay delegated to them
        carried = set(stored_objects_of(hosted))
        host.orphan(hosted, [entity for entity in hosted.owned if entity not in carried])
        host.dispatcher.drain()
        hosted.gone = gone

    # What the other zone says

    def hear(self, neighbour: Neighbour, contents: Any) -> None:
        """Handle another zone's request or response. Raise Malformed for any other message."""
        match contents:
            case HandoffRequest(number, _, joiner):
                if joiner is not None:
                    protocol.check_slot(0, joiner[2])
                login = None if joiner is None else self._admission.ask(*joiner)
                if not self._answer(neighbour, contents, login):
                    neighbour.tell(Deciding(number))
            case Deciding(number):
                if handoff := self._by_number.get(number):
                    handoff.deadline = self._host.network.now + DEFER_TIMEOUT + RESPONSE_TIMEOUT
            case HandoffResponse(number, refusal):
                if (handoff := self._by_number.get(number)) and refusal is not None:
                    self._finish(handoff, refusal)
                elif handoff:
                    handoff.granted = True
            case _:
                raise Malformed(f"a zone does not send {type(contents).__name__}")

    def _answer(self, neighbour: Neighbour, request: HandoffRequest, login: Login | None) -> bool:
        """Send the response, or return False and try again later if the game is still deciding."""
        if login is not None and not login.is_decided():
            self._deferred.append((neighbour, request, login))
            return False
        refusal = (login and login.refusal) or self._refusal_for(request)
        if refusal is None:
            self._reservations.add(neighbour.name, request.players, self._host.network.now)
        detail = None if refusal is None else refusal.detail or "the zone refused"
        neighbour.tell(HandoffResponse(request.number, detail))
        return True

    def _refusal_for(self, request: HandoffRequest) -> Refusal | None:
        if request.joiner is not None:
            return self._admission.refusal_for(request.joiner[2])
        return self._admission.refusal_for(None, request.players) if request.players else None
