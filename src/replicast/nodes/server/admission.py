"""Decides who may join, and answers a hello with a welcome or a refusal."""

from __future__ import annotations

import hmac
import itertools
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

from replicast.link import Cause, Deferral, Hello, Link, Refusal, Verdict, Welcome
from replicast.nodes.server.hosted_player import TICKET_ID_BYTES, HostedPlayer, Identity
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.hello import ClientHello, ServerWelcome, pack_hello
from replicast.nodes.shared.manager import ids_in
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects import events
from replicast.objects.player import Account, Player
from replicast.objects.requests import DEFER_TIMEOUT, JoinRequested, decision_of
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.receiver import MOST_PLAYERS
from replicast.system import Address, NetworkBackend, format_address

log = logging.getLogger(__name__)

PEER_TICKET: Final = b"peer"  # marks a peer's hello; no server issues this ticket


class Login:
    """Tracks one `JoinRequested` until the game has decided it.

    Meanwhile it takes no player slot.
    """

    def __init__(
        self, dispatcher: EventDispatcher, network: NetworkBackend, request: JoinRequested
    ) -> None:
        self._network = network
        self._deadline = network.now + DEFER_TIMEOUT
        self._decision = decision_of(request)
        dispatcher.ask(request)

    @property
    def account(self) -> Account | None:
        """The account that the game has admitted, if it named one."""
        return self._decision.account

    @property
    def refusal(self) -> Refusal | None:
        """The game's refusal, if it has given one."""
        refusal = self._decision.refusal
        return None if refusal is None else Refusal(Cause.REFUSED, refusal)

    def is_decided(self) -> bool:
        """Return whether there is an answer. A request that has waited too long is refused."""
        if not self._decision.final and self._network.now > self._deadline:
            self._decision.fail(f"the host did not decide within {DEFER_TIMEOUT:g} s")
        return self._decision.final

    def cancel(self) -> None:
        """Refuse the request because the client has gone. A later answer changes nothing."""
        self._decision.fail("the player has stopped waiting")

    def verdict(self, accept: Callable[[Login], Welcome | Refusal]) -> Verdict:
        """Return the answer to a handshake. `accept` is called only once the game has agreed."""

        def poll() -> Welcome | Refusal | None:
            return (self.refusal or accept(self)) if self.is_decided() else None

        return poll() or Deferral(poll, self.cancel)


def decide_admission(
    login: Login, roster: Roster, capacity: Callable[[], Refusal | None]
) -> HostedPlayer | Refusal | None:
    """Decide a login that the game has answered. Servers, mesh hosts and zones all use this.

    Returns a refusal, or the player whom the login takes over, or None for a new player.
    `capacity` says why there is no free slot. A takeover needs none, so it works in a full game.
    """
    return login.refusal or roster.accounts.get(login.account) or capacity()


class ServerAdmission:
    """Answers each hello that reaches a server, from a new player or a reconnecting one."""

    def __init__(
        self,
        host: HostManager,
        roster: Roster,
        locate: Callable[[Address], Address],
        first_block: int | None = None,
    ) -> None:
        """`locate` returns the real address behind one that the rendezvous has made up.

        `first_block` is the first block of ids that no earlier run of a saved game has used.
        """
        self.last_block = (first_block or 1) - 1
        self._locate = locate
        self._host = host
        self._roster = roster
        self._negotiator = SchemaNegotiator(host.schema)
        self._blocks = self._free_blocks()  # for players, and for the server's own objects
        host.node_state.serials = ids_in(itertools.chain([] if first_block else [0], self._blocks))

    def _free_blocks(self) -> Iterator[int]:
        while self.last_block + 1 < MOST_PLAYERS:
            self.last_block += 1
            yield self.last_block

    def admit(self, hello: Hello) -> Verdict:
        """Return the verdict on a hello.

        The game is asked even when the server is full, because the login may take over a player.
        """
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
        return login.verdict(partial(self._accept, greeting, agreement, address))

    def _accept(
        self,
        greeting: ClientHello,
        agreement: SharedSchema,
        address: Address,
        login: Login,
    ) -> Welcome | Refusal:
        roster = self._roster
        hosted = decide_admission(login, roster, lambda: roster.slots.refusal_for(address[0]))
        if isinstance(hosted, Refusal):
            return hosted
        if hosted is not None:
            roster.take_over(hosted, greeting, agreement)
        elif (id := next(self._blocks, None)) is None:
            return Refusal(Cause.FULL, "the server has used up its player ids, and must restart")
        else:
            identity = Identity(address[0], login.account)
            hosted = HostedPlayer(
                roster.services, Player(id, greeting.name), greeting, agreement, identity
            )
            if (world_state := roster.stored_accounts.world_of(login.account)) is not None:
                hosted.enter(world_state)
            roster.enrol(hosted)
        log.info("%r connected from %s", hosted.player, format_address(address))
        return self._welcome(hosted, events.Connected(hosted.player))

    def _readmit(self, greeting: ClientHello) -> Welcome | Refusal:
        """Give a reconnecting client its player back, if its ticket is still valid."""
        hosted = self._roster.tickets.get(greeting.ticket[:TICKET_ID_BYTES])
        away = self._roster.away
        if hosted is None:
            return Refusal(Cause.EXPIRED, "the grace period is over, or the server has restarted")
        if not hmac.compare_digest(hosted.ticket, greeting.ticket):
            return Refusal(Cause.REPLACED)
        if hosted not in away:  # the client noticed the silence before we did
            self._host.dispatcher.dispatch(events.Interrupted(hosted.player))
        away.pop(hosted, None)
        return self._welcome(hosted, events.Resumed(hosted.player))

    def _welcome(self, hosted: HostedPlayer, event: events.Event) -> Welcome:
        def accepted(link: Link) -> None:
            hosted.attach(link)
            self._host.dispatcher.dispatch(event)

        welcome = pack_hello(welcome_for(hosted, self._negotiator))
        return Welcome(welcome, hosted.session.channels, accepted)


def welcome_for(hosted: HostedPlayer, negotiator: SchemaNegotiator) -> ServerWelcome:
    """Return the welcome that tells a client its player id, its ticket and the host's settings."""
    limits = hosted.limits
    return ServerWelcome(
        hosted.player.id,
        limits.tick_rate,
        limits.grace,
        limits.timeout,
        hosted.ticket,
        hosted.world_state.name,
        negotiator.unless_same(hosted.hello.schema),
    )
