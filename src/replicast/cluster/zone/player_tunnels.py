"""A zone's end of its players' tunnels: opening them, and one batch a tick for each gateway."""

from __future__ import annotations

import hmac
import math
from collections import OrderedDict
from functools import partial
from typing import TYPE_CHECKING, Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import GatewayRoute, SavedConnection
from replicast.cluster.zone.players import ZonePlayer
from replicast.link import Cause, Refusal, Tunnel
from replicast.link.time_slices import SHARE
from replicast.link.tunnel import FIRST_RTT
from replicast.link.wire import ID_BYTES
from replicast.nodes.server.admission import welcome_for
from replicast.nodes.shared.hello import Leg, pack_greeting
from replicast.objects import events
from replicast.system import parse_address

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

REPEAT: Final = 0.1  # seconds between repeats of an `Opened`, until its client is heard
LATEST_KNOCK: Final = 30.0  # seconds that the bus may hold one, after its gateway has given up
MAX_SEATS_REMEMBERED: Final = 16_384
Seat = tuple[bytes, int]  # a gateway, and its number there


def route_of(knock: protocol.AttachRequest) -> GatewayRoute:
    """Where the knock's client is connected."""
    return GatewayRoute(knock.gateway, knock.seat, knock.address, knock.attempt)


class PlayerTunnels:
    def __init__(self, zone: Zone) -> None:
        self._zone = zone
        self._host = zone._steward
        self._network = zone._network
        self._tunnels: dict[Seat, Tunnel] = {}
        self._unheard: dict[ZonePlayer, float] = {}  # with when to tell their gateway next
        self._admitted = OrderedDict[Seat, tuple[bytes, float]]()  # its ticket, and until when
        self._spent: dict[Tunnel, float] = {}  # seconds, on each one's datagrams in this tick
        self.subjects: dict[str, ZonePlayer] = {}  # those of its players and of their accounts
        self._expected: dict[ZonePlayer, list[str]] = {}
        self._cargo: dict[bytes, protocol.Cargo] = {}

    # Knocks

    def knows(self, knock: protocol.AttachRequest) -> bool:
        """Whether the knock's seat has been given a player lately."""
        return (knock.gateway, knock.seat) in self._admitted

    def readmit(self, knock: protocol.AttachRequest) -> bool:
        """Answer the knock of a player who has been admitted. Returns False for a new login's."""
        if not knock.ticket and not self.knows(knock):
            return False
        route = route_of(knock)
        ticket = knock.ticket or self._admitted[route[:2]][0]
        guest = self.subjects.get(protocol.player_subject(ticket))
        if guest is None or guest.gone:
            return True
        if not hmac.compare_digest(guest.ticket, ticket) and guest.account is not None:
            self.refuse(route, Refusal(Cause.REPLACED))
        elif not hmac.compare_digest(guest.ticket, ticket) or route.attempt < guest.route.attempt:
            self.refuse(route, Refusal(Cause.EXPIRED, "the player is on another connection"))
        elif route[:2] == guest.route[:2] and guest.link.ending is None:
            self._unheard[guest] = -math.inf
        elif guest.link.ending is None or guest.link.ending.reason is Cause.TIMED_OUT:
            self._readmit(guest, route)
        return True

    def connect(self, guest: ZonePlayer, route: GatewayRoute) -> None:
        """Open a tunnel to the client of a login that has just been admitted."""
        guest.route = route
        self._expect(guest)
        self._open(guest, FIRST_RTT)

    def passed_on(self, seat: Seat) -> None:
        """Another zone has taken this seat's login, so its late knocks start no second one."""
        self._remember(seat, b"")

    def refuse(self, route: GatewayRoute, refusal: Refusal) -> None:
        refused = protocol.AttachRefused(route.seat, refusal.reason, refusal.detail[:500])
        self._zone._post(protocol.gateway_subject(route.gateway), protocol.encode(refused))

    def _readmit(self, guest: ZonePlayer, route: GatewayRoute) -> None:
        """If the client has left a gateway that was closing, there is nothing to announce."""
        roster, rtt = self._host.roster, guest.link.rtt or FIRST_RTT
        if guest in roster.away:
            del roster.away[guest]
            self._host.announcer.announce(events.Resumed(guest.player))
        self._tunnels.pop(guest.route[:2], None)
        guest.session.collect()
        guest.route = route
        self._open(guest, rtt)

    # Coming from and going to other zones

    def arrived(self, guest: ZonePlayer, conversation: SavedConnection | None) -> None:
        """Their silence so far counts, or a player who is away could drift on for ever."""
        limits, now = guest.limits, self._network.now
        silence = conversation.silence if conversation else limits.timeout
        self._expect(guest)
        if silence < limits.timeout:
            self._open(guest, conversation.rtt if conversation else FIRST_RTT)
        else:
            guest.away_until = now + limits.timeout + limits.grace - silence
            self._host.roster.away[guest] = None
            self._host.announcer.announce(events.Interrupted(guest.player))
        guest.link.last_heard = now - silence

    def departed(self, guest: ZonePlayer) -> None:
        """Their tunnel ends without a word: the next zone opens another."""
        self._tunnels.pop(guest.route[:2], None)
        self._forget(guest)

    def _expect(self, guest: ZonePlayer) -> None:
        subjects = self._expected[guest] = [protocol.player_subject(guest.ticket)]
        if guest.account is not None:
            subjects.append(protocol.account_subject(guest.account))
        for subject in subjects:
            if subject not in self.subjects:
                self._zone._listen(subject)
            self.subjects[subject] = guest
        self._remember(guest.route[:2], guest.ticket)

    def _remember(self, seat: Seat, ticket: bytes) -> None:
        until = self._network.now + self._host.roster.limits.timeout + LATEST_KNOCK
        self._admitted[seat] = ticket, until
        self._admitted.move_to_end(seat)
        if len(self._admitted) > MAX_SEATS_REMEMBERED:
            self._admitted.popitem(last=False)

    def _forget(self, guest: ZonePlayer) -> None:
        for subject in self._expected.pop(guest):
            if self.subjects.get(subject) is guest:
                del self.subjects[subject]
                self._zone._ignore(subject)

    def _open(self, guest: ZonePlayer, rtt: float) -> None:
        gateway, seat, address, _ = guest.route
        tunnel = self._tunnels[gateway, seat] = Tunnel(
            self._network,
            guest.session.channels,
            self._network.entropy(ID_BYTES),
            partial(self._carry, gateway, seat),
            timeout=guest.limits.timeout,
            address=parse_address(address),
            rtt=rtt,
        )
        guest.attach(tunnel)
        self._unheard[guest] = -math.inf

    # Datagrams

    def take(self, gateway: bytes, cargo: protocol.Cargo) -> None:
        """A player who has had their share of the tick loses the rest, as on a server."""
        network, stats = self._network, self._zone._stats
        tunnels, spent = self._tunnels, self._spent
        now = mark = network.now
        for seat, datagram in cargo:
            stats.bytes_received += len(datagram)
            tunnel = tunnels.get((gateway, seat))
            if tunnel is None or (used := spent.get(tunnel, 0.0)) >= SHARE:
                stats.packets_dropped += 1
                continue
            stats.packets_dropped += not tunnel.take(datagram, now)
            began, mark = mark, network.now
            spent[tunnel] = used + mark - began
        stats.packets_received += len(cargo)

    def _carry(self, gateway: bytes, seat: int, datagram: bytes) -> None:
        self._cargo.setdefault(gateway, []).append((seat, datagram))

    def run_timers(self, now: float) -> None:
        self._spent.clear()
        while self._admitted and next(iter(self._admitted.values()))[1] < now:
            self._admitted.popitem(last=False)
        for seat in [seat for seat, t in self._tunnels.items() if not t.handle_time(now, True)]:
            del self._tunnels[seat]
        if len(self._expected) > len(self._host.roster.guests):
            for guest in [guest for guest in self._expected if guest.gone]:
                self._forget(guest)
                self._zone._ledger.note_parting(guest)

    def flush(self, now: float) -> None:
        for guest, due in list(self._unheard.items()):
            heard = guest.link.bytes_received and due > -math.inf
            if heard or guest.whereabouts or guest.link.ending is not None:
                del self._unheard[guest]
            elif now >= due:
                self._unheard[guest] = now + REPEAT
                self._tell_gateway(guest)
        batches, self._cargo, stats = self._cargo, {}, self._zone._stats
        for gateway, cargo in batches.items():
            stats.packets_sent += len(cargo)
            stats.bytes_sent += sum(len(datagram) for _, datagram in cargo)
            self._zone._post(
                protocol.gateway_subject(gateway),
                protocol.encode(protocol.TunnelBatch(gateway)),
                cargo,
            )

    def _tell_gateway(self, guest: ZonePlayer) -> None:
        zone, link = self._zone, guest.link
        assert isinstance(link, Tunnel)
        welcome = welcome_for(guest, zone._people.builds)
        leg = pack_greeting(Leg(link.id, guest.session_id, zone.name, zone.epoch, welcome))
        opened = protocol.AttachAccepted(
            guest.route.seat, zone.name, zone.tick, link.id, guest.ticket, leg
        )
        zone._post(protocol.gateway_subject(guest.route.gateway), protocol.encode(opened))
