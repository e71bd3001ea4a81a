"""A server's answer to a hello: a new player, one who is coming back, or a refusal."""

from __future__ import annotations

import itertools
import logging
from typing import Final

from replicast.link import Cause, Hello, Link, Refusal, Welcome
from replicast.nodes import events
from replicast.nodes.builds import Builds
from replicast.nodes.greetings import ClientHello, ServerWelcome, pack_greeting
from replicast.nodes.guest import Guest
from replicast.nodes.host import Host
from replicast.nodes.player import Player
from replicast.nodes.steward import ids_in
from replicast.replication.receiver import MOST_PLAYERS
from replicast.system import format_address

log = logging.getLogger(__name__)

PEER_TICKET: Final = b"peer"  # which no server hands out


class Reception:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._roster = host.roster
        self._builds = Builds(host.schema)
        self._blocks = iter(range(1, MOST_PLAYERS))  # for players, and for the server's own objects
        host.premises.serials = ids_in(itertools.chain([0], self._blocks))

    def admit(self, hello: Hello) -> Welcome | Refusal:
        read, roster = self._builds.read_hello(hello.payload), self._roster
        if isinstance(read, Refusal):
            return read
        greeting, agreement = read
        if greeting.ticket == PEER_TICKET:
            return Refusal(Cause.REFUSED, "this is a Server, which a Client joins, not a Peer")
        if greeting.ticket:
            return self._readmit(greeting)
        if len(roster.guests) >= roster.limits.max_players:
            return Refusal(Cause.FULL, f"the server is full, with {len(roster.guests)} players")
        request = events.JoinRequested(greeting.name, greeting.token, format_address(hello.address))
        self._host.announcer.fire(request)
        if request.refusal is not None:
            return Refusal(Cause.REFUSED, request.refusal)
        if (id := next(self._blocks, None)) is None:
            return Refusal(Cause.FULL, "the server has used up its player ids, and must restart")
        guest = Guest(self._host, Player(id, greeting.name), greeting, agreement)
        roster.enrol(guest)
        log.info("%r connected from %s", guest.player, request.address)
        return self._welcome(guest, events.Connected(guest.player))

    def _readmit(self, greeting: ClientHello) -> Welcome | Refusal:
        guest, away = self._roster.tickets.get(greeting.ticket), self._roster.away
        if guest is None:
            return Refusal(Cause.EXPIRED, "the grace period is over, or the server has restarted")
        if guest not in away:  # the client noticed the silence before we did
            self._host.announcer.announce(events.Interrupted(guest.player))
        away.pop(guest, None)
        return self._welcome(guest, events.Resumed(guest.player))

    def _welcome(self, guest: Guest, event: events.Event) -> Welcome:
        def accepted(link: Link) -> None:
            guest.attach(link)
            self._host.announcer.announce(event)

        welcome = pack_greeting(welcome_for(guest, self._builds))
        return Welcome(welcome, guest.session.channels, accepted)


def welcome_for(guest: Guest, builds: Builds) -> ServerWelcome:
    limits = guest.limits
    return ServerWelcome(
        guest.player.id,
        limits.tick_rate,
        limits.grace,
        limits.timeout,
        guest.ticket,
        guest.home.name,
        builds.unless_same(guest.hello.schema),
    )
