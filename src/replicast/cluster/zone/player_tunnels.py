"""A zone's end of its players' tunnels. It sends each gateway one batch of datagrams a tick."""

from __future__ import annotations

import hmac
import math
from collections import OrderedDict
from functools import partial
from typing import Final

from replicast.cluster.bus import protocol
from replicast.cluster.persistence.records import GatewayRoute, SavedConnection
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.crossing.crossings import Crossings
from replicast.cluster.zone.players import ZonePlayer
from replicast.cluster.zone.services import ZoneBus
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Refusal, Tunnel
from replicast.link.time_slices import SHARE
from replicast.link.tunnel import FIRST_RTT
from replicast.link.wire import ID_BYTES
from replicast.nodes.server.admission import welcome_for
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.hello import Leg, pack_hello
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects import events
from replicast.system import NetworkBackend, parse_address

REPEAT: Final = 0.1  # seconds between repeats of an `AttachAccepted`, until the client is heard
LATEST_REQUEST: Final = 30.0  # seconds that the bus may delay a request that was given up
MAX_SLOTS_REMEMBERED: Final = 16_384
Slot = tuple[bytes, int]  # a gateway's id, and a client's number at that gateway


def route_of(request: protocol.AttachRequest) -> GatewayRoute:
    """Return where the client of an attach request is connected."""
    return GatewayRoute(request.gateway, request.slot, request.address, request.attempt)


class PlayerTunnels:
    """Opens a tunnel to each player's client through its gateway, and carries the datagrams."""

    def __init__(
        self,
        epoch: int,
        bus: ZoneBus,
        network: NetworkBackend,
        roster: Roster,
        dispatcher: EventDispatcher,
        negotiator: SchemaNegotiator,
        crossings: Crossings,
        stats: ZoneStats,
    ) -> None:
        self._epoch = epoch
        self._bus = bus
        self._network = network
        self._roster = roster
        self._dispatcher = dispatcher
        self._negotiator = negotiator
        self._crossings = crossings
        self._stats = stats
        self._tunnels: dict[Slot, Tunnel] = {}
        self._unheard: dict[ZonePlayer, float] = {}  # with when to tell their gateway next
        self._admitted = OrderedDict[Slot, tuple[bytes, float]]()  # its ticket, and until when
        self._spent: dict[Tunnel, float] = {}  # seconds spent on each tunnel in this tick
        self.subjects: dict[str, ZonePlayer] = {}  # the bus subjects of players and their accounts
        self._subjects_of: dict[ZonePlayer, list[str]] = {}
        self._players_of: dict[str, dict[ZonePlayer, None]] = {}  # by subject, in order of arrival
        self._datagrams: dict[bytes, protocol.Datagrams] = {}

    # Attach requests

    def knows(self, request: protocol.AttachRequest) -> bool:
        """Return whether the request's slot has recently been given a player."""
        return (request.gateway, request.slot) in self._admitted

    def readmit(self, request: protocol.AttachRequest) -> bool:
        """Answer the request of a player who was already admitted. Return False for a new login."""
        if not request.ticket and not self.knows(request):
            return False
        route = route_of(request)
        ticket = request.ticket or self._admitted[route[:2]][0]
        hosted = self.subjects.get(protocol.player_subject(ticket))
        if hosted is None or hosted.gone:
            return True
        current = hmac.compare_digest(hosted.ticket, ticket)
        if not current and hosted.account is not None:
            self.refuse(route, Refusal(Cause.REPLACED))
        elif not current or route.attempt < hosted.route.attempt:
            self.refuse(route, Refusal(Cause.EXPIRED, "the player is on another connection"))
        elif route[:2] == hosted.route[:2] and hosted.link.ending is None:
            self._unheard[hosted] = -math.inf
        elif hosted.link.ending is None or hosted.link.ending.reason is Cause.TIMED_OUT:
            self._readmit(hosted, route)
        return True

    def connect(self, hosted: ZonePlayer, route: GatewayRoute) -> None:
        """Open a tunnel to the client of a login that has just been admitted."""
        hosted.route = route
        self._listen_for(hosted)
        self._open(hosted, FIRST_RTT)

    def passed_on(self, slot: Slot) -> None:
        """Note that this slot's login has ended here, so that late requests start no other."""
        self._remember(slot, b"")

    def refuse(self, route: GatewayRoute, refusal: Refusal) -> None:
        """Tell a gateway to turn one of its clients away."""
        refused = protocol.AttachRefused(route.slot, refusal.reason, refusal.detail[:500])
        self._bus.to_gateway(route.gateway, refused)

    def hear_goodbye(self, request: protocol.AttachRequest) -> None:
        """End the link of a player whose client has quit, unless they have a newer connection."""
        hosted = self.subjects.get(protocol.player_subject(request.ticket))
        if hosted is None or not hmac.compare_digest(hosted.ticket, request.ticket):
            return
        link = hosted.link
        is_open = link.ending is None or link.ending.reason is Cause.TIMED_OUT
        if is_open and not hosted.gone and request.attempt >= hosted.route.attempt:
            self._tunnels.pop(hosted.route[:2], None)
            hosted.route, link.ending = (
                route_of(request),
                CloseReason(Cause.CLOSED, "", remote=True),
            )

    def _readmit(self, hosted: ZonePlayer, route: GatewayRoute) -> None:
        """Move a player to a new route. `Resumed` is dispatched only after an `Interrupted`."""
        roster, rtt = self._roster, hosted.link.rtt or FIRST_RTT
        if hosted in roster.away:
            del roster.away[hosted]
            self._dispatcher.dispatch(events.Resumed(hosted.player))
        self._tunnels.pop(hosted.route[:2], None)
        hosted.session.collect()
        hosted.route = route
        self._open(hosted, rtt)

    # Coming from and going to other zones

    def arrived(self, hosted: ZonePlayer, connection: SavedConnection | None) -> None:
        """Open a tunnel to a player from another zone or from the log, or mark them as away.

        Their silence so far counts. Otherwise a player who is away, and whose objects keep crossing
        borders, would never time out.
        """
        limits, now = hosted.limits, self._network.now
        silence = connection.silence if connection else limits.timeout
        self._crossings.arrive(hosted)
        self._listen_for(hosted)
        if silence < limits.timeout:
            self._open(hosted, connection.rtt if connection else FIRST_RTT)
        else:
            hosted.away_until = now + limits.timeout + limits.grace - silence
            self._roster.away[hosted] = None
            self._dispatcher.dispatch(events.Interrupted(hosted.player))
        hosted.link.last_heard = now - silence

    def departed(self, hosted: ZonePlayer, leaving: list[Entity]) -> None:
        """Drop a handed-off player's tunnel without telling the client. The next zone opens one."""
        self._crossings.depart(hosted, leaving)
        self._tunnels.pop(hosted.route[:2], None)
        self._forget(hosted)

    def _listen_for(self, hosted: ZonePlayer) -> None:
        subjects = self._subjects_of[hosted] = [protocol.player_subject(hosted.ticket)]
        if hosted.account is not None:
            subjects.append(protocol.account_subject(hosted.account))
        for subject in subjects:
            if subject not in self._players_of:
                self._bus.listen(subject)
            self._players_of.setdefault(subject, {})[hosted] = None
            self._list(subject)
        self._remember(hosted.route[:2], hosted.ticket)

    def _list(self, subject: str) -> None:
        """Give a subject, and with it an account, to the first of its players who is still here.

        A zone that ran again after a long stop can send a player whose account has a newer one.
        Both are then here until the stale one has been dismissed.
        """
        hosted = self.subjects[subject] = min(self._players_of[subject], key=lambda it: it.gone)
        is_account = subject in self._subjects_of[hosted][1:]
        if is_account and not hosted.gone:
            self._roster.accounts[hosted.account] = hosted

    def _remember(self, slot: Slot, ticket: bytes) -> None:
        until = self._network.now + self._roster.limits.timeout + LATEST_REQUEST
        self._admitted[slot] = ticket, until
        self._admitted.move_to_end(slot)
        if len(self._admitted) > MAX_SLOTS_REMEMBERED:
            self._admitted.popitem(last=False)

    def _forget(self, hosted: ZonePlayer) -> None:
        for subject in self._subjects_of.pop(hosted):
            del self._players_of[subject][hosted]
            if self._players_of[subject]:
                self._list(subject)
            else:
                del self.subjects[subject], self._players_of[subject]
                self._bus.ignore(subject)

    def _open(self, hosted: ZonePlayer, rtt: float) -> None:
        gateway, slot, address, _ = hosted.route
        tunnel = self._tunnels[gateway, slot] = Tunnel(
            self._network,
            hosted.session.channels,
            self._network.entropy(ID_BYTES),
            partial(self._carry, gateway, slot),
            timeout=hosted.limits.timeout,
            address=parse_address(address),
            rtt=rtt,
        )
        hosted.attach(tunnel)
        self._unheard[hosted] = -math.inf

    # Datagrams

    def take(self, gateway: bytes, datagrams: protocol.Datagrams) -> None:
        """Pass a gateway's datagrams to their tunnels.

        As on a server, a player whose datagrams have used their share of the tick loses the rest.
        """
        network, stats = self._network, self._stats
        tunnels, spent = self._tunnels, self._spent
        now = mark = network.now
        for slot, datagram in datagrams:
            stats.bytes_received += len(datagram)
            tunnel = tunnels.get((gateway, slot))
            if tunnel is None or (used := spent.get(tunnel, 0.0)) >= SHARE:
                stats.packets_dropped += 1
                continue
            stats.packets_dropped += not tunnel.take(datagram, now)
            began, mark = mark, network.now
            spent[tunnel] = used + mark - began
        stats.packets_received += len(datagrams)

    def _carry(self, gateway: bytes, slot: int, datagram: bytes) -> None:
        self._datagrams.setdefault(gateway, []).append((slot, datagram))

    def run_timers(self, now: float) -> list[ZonePlayer]:
        """Run the tunnels' timers, and return the players who have left since the last call."""
        self._spent.clear()
        while self._admitted and next(iter(self._admitted.values()))[1] < now:
            self._admitted.popitem(last=False)
        for slot in [slot for slot, t in self._tunnels.items() if not t.handle_time(now, True)]:
            del self._tunnels[slot]
        if len(self._subjects_of) <= len(self._roster.hosted_players):
            return []
        left = [hosted for hosted in self._subjects_of if hosted.gone]
        for hosted in left:
            self._forget(hosted)
        return left

    def flush(self, now: float, tick: int) -> None:
        """Tell gateways of new tunnels, and send each gateway its batch of datagrams."""
        self._crossings.poll(now)
        for hosted, due in list(self._unheard.items()):
            heard = hosted.link.bytes_received and due > -math.inf
            if heard or hosted.last_zone or hosted.link.ending is not None:
                del self._unheard[hosted]
            elif hosted.unstored_ticket:  # or the gateway would take the zone for stopped
                self._bus.to_gateway(hosted.route.gateway, protocol.Deferred(hosted.route.slot))
                hosted.link.last_heard = now  # the client cannot answer before it has been told
            elif now >= due:
                self._unheard[hosted] = now + REPEAT
                self._tell_gateway(hosted, tick)
        batches, self._datagrams, stats = self._datagrams, {}, self._stats
        for gateway, datagrams in batches.items():
            stats.packets_sent += len(datagrams)
            stats.bytes_sent += sum(len(datagram) for _, datagram in datagrams)
            self._bus.to_gateway(gateway, protocol.TunnelBatch(gateway), datagrams)

    def _tell_gateway(self, hosted: ZonePlayer, tick: int) -> None:
        zone, link, route = self._bus.zone, hosted.link, hosted.route
        assert isinstance(link, Tunnel)
        welcome = welcome_for(hosted, self._negotiator)
        leg = pack_hello(Leg(link.id, hosted.session_id, zone, self._epoch, welcome))
        accepted = protocol.AttachAccepted(route.slot, zone, tick, link.id, hosted.ticket, leg)
        self._bus.to_gateway(route.gateway, accepted)
