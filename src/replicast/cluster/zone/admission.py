"""Answers a new login: with a new player, by taking over the account's player, or with a refusal.

An account's player may have moved to any zone. So a zone that does not have the player offers the
login to the others on the bus, and makes a new player only if the `AccountDirectory` allows it.
"""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.config import IdAllocator
from replicast.cluster.zone.accounts import AccountClaim, AccountDirectory
from replicast.cluster.zone.durability import ZoneStore
from replicast.cluster.zone.handoff_state import Reservations
from replicast.cluster.zone.player_tunnels import PlayerTunnels, Slot, route_of
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers, zone_player
from replicast.cluster.zone.services import ZoneBus
from replicast.link import Cause, Refusal
from replicast.link.time_slices import turns
from replicast.nodes.server.admission import Login, decide_admission
from replicast.nodes.server.hosted_player import TICKET_SECRET_BYTES, Identity
from replicast.nodes.server.limits import LOCAL
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.player import Account
from replicast.objects.requests import JoinRequested
from replicast.objects.schema_comparison import SharedSchema
from replicast.system import NetworkBackend, parse_address

log = logging.getLogger(__name__)

MAX_WAITING: Final = 1024  # new players; further ones wait at their gateways
STALE_REQUEST: Final = 1.0  # seconds without a repeat, after which its player has given up
ABANDONED: Final = 5.0  # the same, once the game has been asked
SEARCH_TIME: Final = 10.0  # seconds that a login waits to learn whether its account has a player


@dataclass(slots=True)
class _PendingLogin:
    """A login that the game has been asked about, and that has not been answered yet."""

    request: protocol.AttachRequest
    heard_at: float
    hello: ClientHello
    agreement: SharedSchema
    login: Login
    search_ends: float = math.inf
    claim: AccountClaim | None = None
    confirmed: bool = True  # whether the gateway has repeated the request since the game decided


class ZoneAdmission:
    """Holds the logins that have reached a zone, until each is admitted or refused."""

    def __init__(
        self,
        bus: ZoneBus,
        network: NetworkBackend,
        ids: IdAllocator,
        roster: Roster,
        dispatcher: EventDispatcher,
        players: ZonePlayers,
        tunnels: PlayerTunnels,
        reservations: Reservations,
        store: ZoneStore,
        accounts: AccountDirectory,
    ) -> None:
        self._bus = bus
        self._network = network
        self._ids = ids
        self._roster = roster
        self._dispatcher = dispatcher
        self._players = players
        self._tunnels = tunnels
        self._reservations = reservations
        self._store = store
        self._accounts = accounts
        self._waiting: dict[Slot, tuple[protocol.AttachRequest, float]] = {}  # and when last heard
        self._asked: dict[Slot, _PendingLogin] = {}

    def receive(self, request: protocol.AttachRequest) -> None:
        """Take a gateway's request, which may be a repeat, or so late that its player has left."""
        slot, now = (request.gateway, request.slot), self._network.now
        if self._tunnels.readmit(request):
            return
        if (pending := self._asked.get(slot)) is not None:
            pending.heard_at, pending.confirmed = now, True
            self._bus.to_gateway(request.gateway, protocol.Deferred(request.slot))
        elif slot in self._waiting or len(self._waiting) + len(self._asked) < MAX_WAITING:
            self._waiting[slot] = request, now

    def admit_some(self, now: float) -> None:
        """Advance the logins, within one share of a tick, as a hello can be slow to read."""
        present = (zone_player(each.player) for each in self._roster.hosted_players.values())
        for hosted in self._accounts.find_replaced(present):
            self._roster.dismiss(hosted, Cause.REPLACED, "the account has a newer player")
        for slot in list(self._asked):
            self._advance(slot, now)
        for _ in turns(self._network):
            if not self._waiting or not self._has_ids():
                return
            request, heard_at = self._waiting.pop(slot := next(iter(self._waiting)))
            if now - heard_at < STALE_REQUEST and (read := self._read(request)):
                login = self.ask(read[0].name, read[0].token, request.address)
                self._asked[slot] = _PendingLogin(request, heard_at, *read, login)
                self._advance(slot, now)

    def ask(self, name: str, token: str, address: str) -> Login:
        """Dispatch a `JoinRequested`, and return the login that will hold the game's decision."""
        return Login(self._dispatcher, self._network, JoinRequested(name, token, address))

    def refusal_for(self, address: str | None, players: int = 1) -> Refusal | None:
        """Return why this many more players cannot come in, or None if they can.

        `address` is None for players who cross a border, to whom no limit per address applies.
        """
        origin = LOCAL if address is None else parse_address(address)[0]
        reserved = self._reservations.count(self._network.now)
        return self._roster.slots.refusal_for(origin, reserved + players - 1)

    def hear(self, message: protocol.AccountSought | protocol.AccountFound) -> None:
        """Handle another zone's search for an account, or its answer to this zone's search."""
        if isinstance(message, protocol.AccountFound):
            self._drop((message.gateway, message.slot))
            self._tunnels.passed_on((message.gateway, message.slot))
            return
        request, hosted = message.request, self._tunnels.subjects.get(message.subject)
        if hosted is None or hosted.gone:
            return
        if not self._tunnels.knows(request) and (read := self._read(request)):
            self._take_over(hosted, request, *read)
        found = protocol.encode(protocol.AccountFound(request.gateway, request.slot))
        self._bus.post(protocol.zone_subject(message.zone), found)

    def note_player_left(self, hosted: ZonePlayer) -> None:
        """Log that a player has left. Once that is durable, free their account and gateway."""

        def stored() -> None:
            self._accounts.release(hosted)
            self._bus.to_gateway(hosted.route.gateway, protocol.PlayerGone(hosted.route.slot))

        self._accounts.note_leaving(hosted)
        self._store.note_player_left(hosted, stored)

    def _no_room_for(self, request: protocol.AttachRequest) -> Refusal | None:
        if request.gateway_full:
            return Refusal(Cause.FULL, request.gateway_full)
        return self.refusal_for(request.address)

    def _has_ids(self) -> bool:
        return bool(self._ids.free or self._ids.exhausted)

    def _read(self, request: protocol.AttachRequest) -> tuple[ClientHello, SharedSchema] | None:
        read = self._players.negotiator.read_hello(request.hello)
        if isinstance(read, Refusal):
            self._tunnels.refuse(route_of(request), read)
            return None
        return read

    def _advance(self, slot: Slot, now: float) -> None:
        pending = self._asked[slot]
        login, request = pending.login, pending.request
        if now - pending.heard_at > ABANDONED:
            login.cancel()
            self._drop(slot)
            return
        pending.confirmed &= login.is_decided()
        if not pending.confirmed:  # the client may have given up while the game was deciding
            return
        outcome = decide_admission(login, self._roster, lambda: self._no_room_for(request))
        if isinstance(outcome, ZonePlayer):
            self._take_over(outcome, request, pending.hello, pending.agreement)
        elif login.refusal is not None:
            self._tunnels.refuse(route_of(request), login.refusal)
        elif login.account is not None and not self._is_new(pending, login.account, now):
            if now <= pending.search_ends:
                return
            detail = (
                pending.claim.obstacle if pending.claim else "the cluster has no player id free"
            )
            self._tunnels.refuse(route_of(request), Refusal(Cause.NO_ZONE, detail))
            self._tunnels.passed_on(slot)
        elif pending.claim is None and not self._has_ids():
            return
        elif isinstance(refusal := outcome or self._enrol(pending, login.account), Refusal):
            self._tunnels.refuse(route_of(request), refusal)
        self._drop(slot)

    def _drop(self, slot: Slot) -> None:
        if (pending := self._asked.pop(slot, None)) and pending.claim:
            self._accounts.end(pending.claim)

    def _is_new(self, pending: _PendingLogin, account: Account, now: float) -> bool:
        """Return whether the account is known to have no player. Until then, keep looking."""
        pending.search_ends = min(pending.search_ends, now + SEARCH_TIME)
        if now - pending.heard_at > STALE_REQUEST:
            return False
        if pending.claim is None and self._has_ids():
            id = self._ids.free.popleft() if self._ids.free else 0
            pending.claim = self._accounts.claim(account, id)
        if pending.claim is not None and self._accounts.advance(pending.claim):
            return True
        subject = protocol.account_subject(account)
        sought = protocol.AccountSought(self._bus.zone, subject, pending.request)
        self._bus.post(subject, protocol.encode(sought))
        return False

    def _enrol(self, pending: _PendingLogin, account: Account | None) -> Refusal | None:
        request, free = pending.request, self._ids.free
        id = pending.claim.player if pending.claim else free.popleft() if free else 0
        if not id:
            return Refusal(Cause.FULL, "the cluster has used up its player ids")
        secret = self._network.entropy(TICKET_SECRET_BYTES)
        ticket = id.to_bytes(protocol.TICKET_ID_BYTES, "little") + secret
        identity = Identity(parse_address(request.address)[0], account)
        hosted = self._players.enrol(id, pending.hello, pending.agreement, ticket, identity)
        self._connect(hosted, request)
        return None

    def _take_over(
        self,
        hosted: ZonePlayer,
        request: protocol.AttachRequest,
        hello: ClientHello,
        agreement: SharedSchema,
    ) -> None:
        self._tunnels.refuse(hosted.route, Refusal(Cause.REPLACED))  # the tunnel may be down
        self._roster.take_over(hosted, hello, agreement)
        hosted.session_id, hosted.unstored_ticket = self._network.entropy(8), hosted.ticket
        self._connect(hosted, request)

    def _connect(self, hosted: ZonePlayer, request: protocol.AttachRequest) -> None:
        self._tunnels.connect(hosted, route_of(request))
        log.info("%r connected to %r from %s", hosted.player, self._bus.zone, request.address)
        self._dispatcher.dispatch(events.Connected(hosted.player))
        self._store.note_new_player(hosted)
