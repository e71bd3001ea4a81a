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
        self._host = zone._manager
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
        hosted_player = self.subjects.get(protocol.player_subject(ticket))
        if hosted_player is None or hosted_player.gone:
            return True
        if (
            not hmac.compare_digest(hosted_player.ticket, ticket)
            and hosted_player.account is not None
        ):
            self.refuse(route, Refusal(Cause.REPLACED))
        elif (
            not hmac.compare_digest(hosted_player.ticket, ticket)
            or route.attempt < hosted_player.route.attempt
        ):
            self.refuse(route, Refusal(Cause.EXPIRED, "the player is on another connection"))
        elif route[:2] == hosted_player.route[:2] and hosted_player.link.ending is None:
            self._unheard[hosted_player] = -math.inf
        elif (
            hosted_player.link.ending is None or hosted_player.link.ending.reason is Cause.TIMED_OUT
        ):
            self._readmit(hosted_player, route)
        return True

    def connect(self, hosted_player: ZonePlayer, route: GatewayRoute) -> None:
        """Open a tunnel to the client of a login that has just been admitted."""
        hosted_player.route = route
        self._expect(hosted_player)
        self._open(hosted_player, FIRST_RTT)

    def passed_on(self, seat: Seat) -> None:
        """Another zone has taken this seat's login, so its late knocks start no second one."""
        self._remember(seat, b"")

    def refuse(self, route: GatewayRoute, refusal: Refusal) -> None:
        refused = protocol.AttachRefused(route.seat, refusal.reason, refusal.detail[:500])
        self._zone._post(protocol.gateway_subject(route.gateway), protocol.encode(refused))

    def _readmit(self, hosted_player: ZonePlayer, route: GatewayRoute) -> None:
        """If the client has left a gateway that was closing, there is nothing to announce."""
        roster, rtt = self._host.roster, hosted_player.link.rtt or FIRST_RTT
        if hosted_player in roster.away:
            del roster.away[hosted_player]
            self._host.dispatcher.dispatch(events.Resumed(hosted_player.player))
        self._tunnels.pop(hosted_player.route[:2], None)
        hosted_player.session.collect()
        hosted_player.route = route
        self._open(hosted_player, rtt)

    # Coming from and going to other zones

    def arrived(self, hosted_player: ZonePlayer, conversation: SavedConnection | None) -> None:
        """Their silence so far counts, or a player who is away could drift on for ever."""
        limits, now = hosted_player.limits, self._network.now
        silence = conversation.silence if conversation else limits.timeout
        self._expect(hosted_player)
        if silence < limits.timeout:
            self._open(hosted_player, conversation.rtt if conversation else FIRST_RTT)
        else:
            hosted_player.away_until = now + limits.timeout + limits.grace - silence
            self._host.roster.away[hosted_player] = None
            self._host.dispatcher.dispatch(events.Interrupted(hosted_player.player))
        hosted_player.link.last_heard = now - silence

    def departed(self, hosted_player: ZonePlayer) -> None:
        """Their tunnel ends without a word: the next zone opens another."""
        self._tunnels.pop(hosted_player.route[:2], None)
        self._forget(hosted_player)

    def _expect(self, hosted_player: ZonePlayer) -> None:
        subjects = self._expected[hosted_player] = [protocol.player_subject(hosted_player.ticket)]
        if hosted_player.account is not None:
            subjects.append(protocol.account_subject(hosted_player.account))
        for subject in subjects:
            if subject not in self.subjects:
                self._zone._listen(subject)
            self.subjects[subject] = hosted_player
        self._remember(hosted_player.route[:2], hosted_player.ticket)

    def _remember(self, seat: Seat, ticket: bytes) -> None:
        until = self._network.now + self._host.roster.limits.timeout + LATEST_KNOCK
        self._admitted[seat] = ticket, until
        self._admitted.move_to_end(seat)
        if len(self._admitted) > MAX_SEATS_REMEMBERED:
            self._admitted.popitem(last=False)

    def _forget(self, hosted_player: ZonePlayer) -> None:
        for subject in self._expected.pop(hosted_player):
            if self.subjects.get(subject) is hosted_player:
                del self.subjects[subject]
                self._zone._ignore(subject)

    def _open(self, hosted_player: ZonePlayer, rtt: float) -> None:
        gateway, seat, address, _ = hosted_player.route
        tunnel = self._tunnels[gateway, seat] = Tunnel(
            self._network,
            hosted_player.session.channels,
            self._network.entropy(ID_BYTES),
            partial(self._carry, gateway, seat),
            timeout=hosted_player.limits.timeout,
            address=parse_address(address),
            rtt=rtt,
        )
        hosted_player.attach(tunnel)
        self._unheard[hosted_player] = -math.inf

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
        if len(self._expected) > len(self._host.roster.hosted_players):
            for hosted_player in [
                hosted_player for hosted_player in self._expected if hosted_player.gone
            ]:
                self._forget(hosted_player)
                self._zone._ledger.note_parting(hosted_player)

    def flush(self, now: float) -> None:
        for hosted_player, due in list(self._unheard.items()):
            heard = hosted_player.link.bytes_received and due > -math.inf
            if heard or hosted_player.whereabouts or hosted_player.link.ending is not None:
                del self._unheard[hosted_player]
            elif now >= due:
                self._unheard[hosted_player] = now + REPEAT
                self._tell_gateway(hosted_player)
        batches, self._cargo, stats = self._cargo, {}, self._zone._stats
        for gateway, cargo in batches.items():
            stats.packets_sent += len(cargo)
            stats.bytes_sent += sum(len(datagram) for _, datagram in cargo)
            self._zone._post(
                protocol.gateway_subject(gateway),
                protocol.encode(protocol.TunnelBatch(gateway)),
                cargo,
            )

    def _tell_gateway(self, hosted_player: ZonePlayer) -> None:
        zone, link = self._zone, hosted_player.link
        assert isinstance(link, Tunnel)
        welcome = welcome_for(hosted_player, zone._people.negotiator)
        leg = pack_greeting(Leg(link.id, hosted_player.session_id, zone.name, zone.epoch, welcome))
        opened = protocol.AttachAccepted(
            hosted_player.route.seat, zone.name, zone.tick, link.id, hosted_player.ticket, leg
        )
        zone._post(protocol.gateway_subject(hosted_player.route.gateway), protocol.encode(opened))
