"""A server's answer to a hello: a new player, one who is coming back, or a refusal."""

from __future__ import annotations

import hmac
import itertools
import logging
from collections.abc import Callable
from functools import partial
from typing import Final

from replicast.link import Cause, Hello, Link, Refusal, Verdict, Welcome
from replicast.nodes.server.hosted_player import TICKET_ID_BYTES, HostedPlayer, Identity
from replicast.nodes.server.login import Login
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared.hello import ClientHello, ServerWelcome, pack_greeting
from replicast.nodes.shared.manager import ids_in
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account, Player
from replicast.objects.requests import JoinRequested
from replicast.replication.receiver import MOST_PLAYERS
from replicast.system import Address, format_address

log = logging.getLogger(__name__)

PEER_TICKET: Final = b"peer"  # which no server hands out


class ServerAdmission:
    def __init__(self, host: HostManager, locate: Callable[[Address], Address]) -> None:
        """`locate` gives the real address behind one that a room has made up."""
        self._locate = locate
        self._host = host
        self._roster = host.roster
        self._negotiator = SchemaNegotiator(host.schema)
        self._blocks = iter(range(1, MOST_PLAYERS))  # for players, and for the server's own objects
        host.node_state.serials = ids_in(itertools.chain([0], self._blocks))

    def admit(self, hello: Hello) -> Verdict:
        """The game is asked even when the server is full, since an account may have a seat."""
        read = self._negotiator.read_hello(hello.payload)
        if isinstance(read, Refusal):
            return read
        greeting, agreement = read
        if greeting.ticket == PEER_TICKET:
            return Refusal(Cause.REFUSED, "this is a Server, which a Client joins, not a Peer")
        if greeting.ticket:
            return self._readmit(greeting)
        address = self._locate(hello.address)
        request = JoinRequested(greeting.name, greeting.token, format_address(address))
        login = Login(self._host.dispatcher, self._host.network, request)
        return login.verdict(partial(self._seat, greeting, agreement, address))

    def _seat(
        self,
        greeting: ClientHello,
        agreement: SharedSchema,
        address: Address,
        account: Account | None,
    ) -> Welcome | Refusal:
        roster = self._roster
        if (hosted_player := roster.accounts.get(account)) is not None:
            roster.take_over(hosted_player, greeting, agreement)
        elif refusal := roster.seats.objection(address[0]):
            return refusal
        elif (id := next(self._blocks, None)) is None:
            return Refusal(Cause.FULL, "the server has used up its player ids, and must restart")
        else:
            identity = Identity(address[0], account)
            hosted_player = HostedPlayer(
                self._host, Player(id, greeting.name), greeting, agreement, identity
            )
            roster.enrol(hosted_player)
        log.info("%r connected from %s", hosted_player.player, format_address(address))
        return self._welcome(hosted_player, events.Connected(hosted_player.player))

    def _readmit(self, greeting: ClientHello) -> Welcome | Refusal:
        hosted_player, away = (
            self._roster.tickets.get(greeting.ticket[:TICKET_ID_BYTES]),
            self._roster.away,
        )
        if hosted_player is None:
            return Refusal(Cause.EXPIRED, "the grace period is over, or the server has restarted")
        if not hmac.compare_digest(hosted_player.ticket, greeting.ticket):
            return Refusal(Cause.REPLACED)
        if hosted_player not in away:  # the client noticed the silence before we did
            self._host.dispatcher.dispatch(events.Interrupted(hosted_player.player))
        away.pop(hosted_player, None)
        return self._welcome(hosted_player, events.Resumed(hosted_player.player))

    def _welcome(self, hosted_player: HostedPlayer, event: events.Event) -> Welcome:
        def accepted(link: Link) -> None:
            hosted_player.attach(link)
            self._host.dispatcher.dispatch(event)

        welcome = pack_greeting(welcome_for(hosted_player, self._negotiator))
        return Welcome(welcome, hosted_player.session.channels, accepted)


def welcome_for(hosted_player: HostedPlayer, negotiator: SchemaNegotiator) -> ServerWelcome:
    limits = hosted_player.limits
    return ServerWelcome(
        hosted_player.player.id,
        limits.tick_rate,
        limits.grace,
        limits.timeout,
        hosted_player.ticket,
        hosted_player.world_state.name,
        negotiator.unless_same(hosted_player.hello.schema),
    )
