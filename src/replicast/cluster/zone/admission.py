"""A zone's answer to a new login: a new player, an account's player taken over, or a refusal.

An account's player may have moved to any zone. So a zone that does not have the player asks the
others on the bus, and makes a new one only if none of them answers in time.
"""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from replicast.cluster.bus import protocol
from replicast.cluster.zone.player_tunnels import Seat, route_of
from replicast.cluster.zone.players import ZonePlayer
from replicast.link import Cause, Refusal
from replicast.link.time_slices import turns
from replicast.nodes.server.hosted_player import TICKET_SECRET_BYTES, Identity
from replicast.nodes.server.login import Login
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account
from replicast.objects.requests import JoinRequested
from replicast.system import parse_address

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

MAX_WAITING: Final = 1024  # new players; further ones wait at their gateways
STALE_KNOCK: Final = 1.0  # seconds without a repeat, after which its player has given up
ABANDONED: Final = 5.0  # the same, once the game has been asked
SEARCH_TIME: Final = 0.5  # seconds that the other zones have to say that they hold an account


@dataclass(slots=True)
class _Applicant:
    knock: protocol.AttachRequest
    knocked_at: float
    hello: ClientHello
    agreement: SharedSchema
    login: Login
    search_ends: float = math.inf


class ZoneAdmission:
    """The logins that have knocked at a zone and have no answer yet."""

    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._host = zone._manager
        self._network = zone._network
        self._doorway = zone._doorway
        self._waiting: dict[
            Seat, tuple[protocol.AttachRequest, float]
        ] = {}  # and when each was last heard
        self._asked: dict[Seat, _Applicant] = {}

    def knocked(self, knock: protocol.AttachRequest) -> None:
        """Knocks are repeated, and may be late: the player may have come and gone since."""
        seat, now = (knock.gateway, knock.seat), self._network.now
        if self._doorway.readmit(knock):
            return
        if (applicant := self._asked.get(seat)) is not None:
            applicant.knocked_at = now
            deferred = protocol.encode(protocol.Deferred(knock.seat))
            self._zone._post(protocol.gateway_subject(knock.gateway), deferred)
        elif seat in self._waiting or len(self._waiting) + len(self._asked) < MAX_WAITING:
            self._waiting[seat] = knock, now

    def admit_some(self, now: float) -> None:
        """Once a tick, and for one share of it: reading another build's hello takes a while."""
        for seat in list(self._asked):
            self._advance(seat, now)
        for _ in turns(self._network):
            if not self._waiting or not self._has_ids():
                return
            knock, knocked_at = self._waiting.pop(seat := next(iter(self._waiting)))
            if now - knocked_at < STALE_KNOCK and (read := self._read(knock)):
                login = self.ask(read[0].name, read[0].token, knock.address)
                self._asked[seat] = _Applicant(knock, knocked_at, *read, login)
                self._advance(seat, now)

    def ask(self, name: str, token: str, address: str) -> Login:
        """Announce a `JoinRequested`."""
        return Login(self._host.dispatcher, self._network, JoinRequested(name, token, address))

    def objection(self, address: str) -> Refusal | None:
        """Why there is no seat for one more player from this address."""
        promised = self._zone._handoffs.expected()
        return self._host.roster.seats.objection(parse_address(address)[0], promised)

    def hear(self, message: protocol.AccountSought | protocol.AccountFound) -> None:
        """Take what another zone says of an account."""
        if isinstance(message, protocol.AccountFound):
            self._asked.pop((message.gateway, message.seat), None)
            self._doorway.passed_on((message.gateway, message.seat))
            return
        knock, hosted_player = message.knock, self._doorway.subjects.get(message.subject)
        if hosted_player is None or hosted_player.gone:
            return
        if not self._doorway.knows(knock) and (read := self._read(knock)):
            self._take_over(hosted_player, knock, *read)
        found = protocol.encode(protocol.AccountFound(knock.gateway, knock.seat))
        self._zone._post(protocol.zone_subject(message.zone), found)

    def _has_ids(self) -> bool:
        return bool(self._zone._ids.free or self._zone._ids.exhausted)

    def _read(self, knock: protocol.AttachRequest) -> tuple[ClientHello, SharedSchema] | None:
        read = self._zone._people.negotiator.read_hello(knock.hello)
        if isinstance(read, Refusal):
            self._doorway.refuse(route_of(knock), read)
            return None
        return read

    def _advance(self, seat: Seat, now: float) -> None:
        applicant = self._asked[seat]
        login, knock = applicant.login, applicant.knock
        if now - applicant.knocked_at > ABANDONED:
            self._asked.pop(seat).login.cancel()
            return
        if not login.is_decided():
            return
        refusal, hosted_player = login.refusal, self._host.roster.accounts.get(login.account)
        if refusal is None and isinstance(hosted_player, ZonePlayer):
            self._take_over(hosted_player, knock, applicant.hello, applicant.agreement)
        elif refusal is None and (self._is_seeking(applicant, now) or not self._has_ids()):
            return
        elif refusal := refusal or self._seat(applicant, login.account):
            self._doorway.refuse(route_of(knock), refusal)
        del self._asked[seat]

    def _is_seeking(self, applicant: _Applicant, now: float) -> bool:
        """Ask the other zones for the account in each tick, and say whether to wait for them."""
        zone, account = self._zone, applicant.login.account
        applicant.search_ends = min(applicant.search_ends, now + SEARCH_TIME)
        if account is None or len(zone._charter.zones) == 1 or now > applicant.search_ends:
            return False
        subject = protocol.account_subject(account)
        zone._post(
            subject, protocol.encode(protocol.AccountSought(zone.name, subject, applicant.knock))
        )
        return True

    def _seat(self, applicant: _Applicant, account: Account | None) -> Refusal | None:
        zone, knock = self._zone, applicant.knock
        if refusal := self.objection(knock.address):
            return refusal
        if not zone._ids.free:
            return Refusal(Cause.FULL, "the cluster has used up its player ids")
        id, secret = zone._ids.free.popleft(), self._network.entropy(TICKET_SECRET_BYTES)
        ticket = id.to_bytes(protocol.TICKET_ID_BYTES, "little") + secret
        identity = Identity(parse_address(knock.address)[0], account)
        hosted_player = zone._people.enrol(
            id, applicant.hello, applicant.agreement, ticket, identity
        )
        self._connect(hosted_player, knock)
        return None

    def _take_over(
        self,
        hosted_player: ZonePlayer,
        knock: protocol.AttachRequest,
        hello: ClientHello,
        agreement: SharedSchema,
    ) -> None:
        self._doorway.refuse(hosted_player.route, Refusal(Cause.REPLACED))  # its tunnel may be down
        self._host.roster.take_over(hosted_player, hello, agreement)
        hosted_player.session_id = self._network.entropy(8)
        self._connect(hosted_player, knock)

    def _connect(self, hosted_player: ZonePlayer, knock: protocol.AttachRequest) -> None:
        self._doorway.connect(hosted_player, route_of(knock))
        log.info("%r connected to %r from %s", hosted_player.player, self._zone.name, knock.address)
        self._host.dispatcher.dispatch(events.Connected(hosted_player.player))
        self._zone._ledger.note_newcomer(hosted_player)
