"""A gateway: players' encrypted connections on one side, and the bus on the other.

It knows no schema and keeps nothing that matters. For each player it has a *seat*, which says which
zone is at the far end of their tunnel. While no zone is heard there, it knocks.
"""

from __future__ import annotations

import itertools
import logging
import math
import os
from dataclasses import dataclass
from typing import Any, Final

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import MessageBus, Task, pause
from replicast.cluster.bus.local import LocalBus
from replicast.cluster.gateway.failover import EVERY_INTERFACE, FailoverList
from replicast.cluster.persistence.config import (
    ClusterClock,
    ClusterConfig,
    read_charter,
    shared_key,
)
from replicast.cluster.shared.process import ClusterProcess
from replicast.cluster.shared.stats import GatewayStats
from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channel, Channels, Connection, Endpoint, Hello, Refusal, Welcome
from replicast.link.wire import ID
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.server.seats import Seats, check_per_address
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.nodes.shared.hello import ClientHello, Notice, pack_greeting, unpack_greeting
from replicast.system import NetworkBackend, format_address, load_or_create_key, parse_address
from replicast.system.invites import format_invite, reachable_at
from replicast.system.validation import setting

log = logging.getLogger(__name__)

LEAD: Final = 1 / 3  # of a tick: how long before the zones need a batch it is sent
SILENCE: Final = 0.6  # seconds without a word from a seat's zone, after which it knocks
KNOCK_INTERVAL: Final = 0.2
CHORES_INTERVAL: Final = 0.05
CHARTER_INTERVAL: Final = 2.0
MAX_UPWARD: Final = 64  # datagrams from one player in one batch; further ones are lost
MAX_NOTICES: Final = 1 << 20  # bytes that may wait for one player


@dataclass(slots=True, eq=False)
class _ClientSlot:
    number: int
    connection: Connection
    knock: protocol.AttachRequest
    zone: str  # the one that it asks for, and then the one that it is in
    heard_at: float
    knocked_at: float = -math.inf
    tunnel: bytes = b""
    tick: int = 0


class Gateway(ClusterProcess):
    """Listens for clients on `address`, and joins them to the zones on `bus`.

    - `advertise` is the address at which the players of other gateways can reach it when theirs
      fails. By default it is `address`, unless that is every interface.
    - `max_per_address` is how many players may come from one IP address, or one IPv6 /64. By
      default it is half of `max_players`, and at least 32. Loopback has no such limit.
    - `key_file` holds its private key. Without one, gateways share a key that the bus keeps.
    - `network` replaces the real one.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:7777",
        *,
        bus: MessageBus,
        advertise: str | None = None,
        max_players: int = 4096,
        max_per_address: int | None = None,
        key_file: str | os.PathLike[str] | None = None,
        network: NetworkBackend | None = None,
    ) -> None:
        where, most = parse_address(address), setting("max_players", max_players, 1)
        self._capacity = Seats("the gateway", most, check_per_address(max_per_address))
        self._advertised = advertised = None if advertise is None else parse_address(advertise)
        if advertised is not None and (advertised[0] in EVERY_INTERFACE or not advertised[1]):
            raise ValueError(f"advertise is an address that players can dial, not {advertise!r}")
        super().__init__(bus, network)
        try:
            key = None if key_file is None else load_or_create_key(key_file, self._network)
            self._socket = self._network.listen(where)
        except BaseException:
            self._line.close()
            raise
        self._id = self._network.entropy(8)
        self._stats = GatewayStats()
        self._fellows = FailoverList(self._id, advertised or self._socket.address)
        self._endpoint: Endpoint | None = None  # until it has its key and the cluster's charter
        self._charter: ClusterConfig
        self._metronome: ClusterClock
        self._seats: dict[int, _ClientSlot] = {}
        self._numbers = itertools.count(1)
        self._talkers: dict[_ClientSlot, None] = {}  # with datagrams for the next batch
        self._batch = protocol.encode(protocol.TunnelBatch(self._id))
        self._batch_at = self._chores_at = self._poll_at = -math.inf
        self._alone = type(bus) is LocalBus  # so nothing will take its place
        self._tasks.append(self._start(key))
        self._network.attach(self)

    @property
    def address(self) -> str:
        """Its socket's "host:port"."""
        return format_address(self._socket.address)

    @property
    def ready(self) -> bool:
        """Whether it admits players: once it has found a cluster on the bus, until it drains."""
        return self._endpoint is not None and self._drain_by is None

    @property
    def public_key(self) -> str:
        """What a client gives as `server_key`."""
        if self._endpoint is None:
            raise RuntimeError("the gateway has no key yet; update it until it is ready")
        return self._endpoint.public_key.hex()

    @property
    def invite(self) -> str:
        """One string for a client to join by: the address, "#", and `public_key`."""
        where = self._advertised or reachable_at(self._network.lan, self._socket.address)
        return format_invite(format_address(where), bytes.fromhex(self.public_key))

    @property
    def stats(self) -> GatewayStats:
        """What it has measured."""
        return self._stats

    def _start(self, key: bytes | None) -> Task[None]:
        line, network = self._line, self._network
        key = key or (yield from shared_key(line, network))
        if (charter := (yield from read_charter(line, network))) is None:
            log.info("a gateway on %s is waiting for its cluster's first worker", self.address)
        while charter is None:
            yield from pause(network, KNOCK_INTERVAL)
            charter = yield from read_charter(line, network)
        self._charter, self._metronome = charter, ClusterClock(line, network, charter)
        self._listen(protocol.gateway_subject(self._id), self._hear)
        self._listen(protocol.GATEWAYS, self._hear)
        self._endpoint = Endpoint(network, self._socket, self._stats, key=key)
        self._endpoint.listen(self._admit)
        log.info("a gateway is listening on %s, with the invite %s", self.address, self.invite)
        while True:
            self._endpoint.port.timeout = self._charter.timeout
            yield from pause(network, CHARTER_INTERVAL)
            self._charter = (yield from read_charter(line, network)) or self._charter

    # Players

    def _admit(self, hello: Hello) -> Welcome | Refusal:
        try:
            greeting: ClientHello = unpack_greeting(ClientHello, hello.payload)
        except Malformed as error:
            return Refusal(Cause.PROTOCOL, f"the hello cannot be read: {error}")
        number, zone = next(self._numbers) % 2**32, greeting.zone or self._charter.start
        asking = b"" if greeting.ticket else hello.payload
        origin = format_address(hello.address)
        knock = protocol.AttachRequest(
            self._id, number, origin, greeting.ticket, greeting.attempt, asking
        )
        if refusal := self._objection(knock, zone, hello.address[0]):
            self._stats.refused += 1
            return refusal

        def accepted(connection: Any) -> None:
            seat = self._seats[number] = _ClientSlot(
                number, connection, knock, zone, self._network.now
            )
            connection.owner, connection.carried = seat, []
            self._capacity.take(hello.address[0])
            self._notify(seat)
            self._knock(seat, self._network.now)

        return Welcome(b"", Channels(backlog=MAX_NOTICES, max_incoming=1 << 10), accepted)

    def _objection(self, knock: protocol.AttachRequest, zone: str, host: str) -> Refusal | None:
        if knock.ticket == PEER_TICKET:
            return Refusal(Cause.REFUSED, "this is a gateway, which a Client joins, not a Peer")
        if self._drain_by is not None:
            return Refusal(Cause.CLOSED, "the gateway is closing")
        if refusal := self._capacity.objection(host):
            return refusal
        if not knock.ticket and zone not in self._charter.zones:
            return Refusal(Cause.NO_ZONE, f"there is no zone named {zone!r}")
        if len(protocol.encode(knock)) > self._line.max_payload:
            return Refusal(Cause.PROTOCOL, "the hello is larger than the cluster's bus allows")
        return None

    def _notify(self, seat: _ClientSlot, leg: bytes = b"") -> None:
        others = self._fellows.addresses(seat.number)
        notice = Notice(self._charter.timeout, self._charter.grace, others, leg)
        seat.connection.channels.send(Channel.ORDERED, pack_greeting(notice))
        seat.connection.send(self._network.now)

    def _knock(self, seat: _ClientSlot, now: float) -> None:
        ticket, seat.knocked_at = seat.knock.ticket, now
        subject = protocol.player_subject(ticket) if ticket else protocol.zone_subject(seat.zone)
        protocol.post(self._line, self._stats, subject, protocol.encode(seat.knock))

    # The bus

    def _hear(self, message: Any, cargo: protocol.Cargo, size: int) -> None:
        now, seats = self._network.now, self._seats
        self._stats.bus_messages_received += 1
        self._stats.bus_bytes_received += size
        for number, datagram in cargo:
            if seat := seats.get(number):
                seat.connection.carry(now, datagram)
                if datagram[ID] == seat.tunnel:
                    seat.heard_at = now
        match message:
            case protocol.AttachAccepted(number) if number in seats:
                self._open(seats[number], message, now)
            case protocol.AttachRefused(number, cause, detail) if number in seats:
                self._stats.refused += 1
                reason = Cause(cause) if cause in set(Cause) else Cause.REFUSED
                seats[number].connection.close(now, reason, detail)
            case protocol.Deferred(number) if number in seats:
                seats[number].heard_at = now
            case protocol.GatewayHeartbeat():
                self._fellows.hear(message, now)

    def _open(self, seat: _ClientSlot, opened: protocol.AttachAccepted, now: float) -> None:
        outdated = opened.tick < seat.tick and now - seat.heard_at < SILENCE
        if opened.tunnel != seat.tunnel and not outdated:
            self._stats.crossings += bool(seat.tunnel) and opened.zone != seat.zone
            seat.zone, seat.tunnel, seat.tick = opened.zone, opened.tunnel, opened.tick
            seat.knock, seat.heard_at = seat.knock._replace(ticket=opened.ticket, hello=b""), now
            self._notify(seat, opened.notice)

    # Running

    def _update(self, now: float) -> None:
        if self._endpoint is None:
            return
        ticks = self._metronome.read()
        due = ticks >= self._batch_at
        if due or now >= self._poll_at:  # the bus may wake it far more often
            self._poll_at = now + POLL_INTERVAL / 2
            self._read_players(self._endpoint, now)
        if due or self._drain_by is not None:
            self._batch_at = math.floor(ticks + LEAD) + 1 - LEAD
            self._send_batches()
        if now >= self._chores_at:
            self._chores_at = now + CHORES_INTERVAL
            self._do_chores(self._endpoint, now)

    def _read_players(self, endpoint: Endpoint, now: float) -> None:
        for connection in endpoint.receive(now):
            connection.inbox.clear()
            if connection.carried:
                self._talkers[connection.owner] = None
            if connection.ending is not None and connection.owner.number in self._seats:
                del self._seats[connection.owner.number]
                self._capacity.free(parse_address(connection.owner.knock.address)[0])
        self._stats.players = len(self._seats)

    def _send_batches(self) -> None:
        batches: dict[str, protocol.Cargo] = {}
        for seat in self._talkers:
            carried = seat.connection.carried or []
            cargo = batches.setdefault(seat.zone, [])
            for datagram in carried[:MAX_UPWARD]:
                cargo.append((seat.number, datagram))
            carried.clear()
        self._talkers.clear()
        for zone, cargo in batches.items():
            protocol.post(self._line, self._stats, protocol.zone_subject(zone), self._batch, cargo)

    def _do_chores(self, endpoint: Endpoint, now: float) -> None:
        draining, charter = self._drain_by is not None, self._charter
        if presence := self._fellows.presence(now, endpoint.public_key, draining):
            protocol.post(self._line, self._stats, protocol.GATEWAYS, protocol.encode(presence))
        changed, silence = self._fellows.review(now), max(SILENCE, 3 / charter.tick_rate)
        for seat in self._seats.values():
            if changed:
                self._notify(seat)
            seat.connection.send(now)
            if draining:
                seat.connection.finish(now, *self._farewell())
            elif not seat.tunnel or now - seat.heard_at > silence:
                self._seek(seat, now)

    def _seek(self, seat: _ClientSlot, now: float) -> None:
        waited, charter = now - seat.heard_at, self._charter
        if not seat.knock.ticket and waited > charter.timeout:
            self._stats.refused += 1
            seat.connection.close(now, Cause.NO_ZONE, f"the zone {seat.zone!r} is not running")
        elif waited > charter.timeout + charter.grace:
            seat.connection.close(now, Cause.EXPIRED, "no running zone has the player any more")
        elif now - seat.knocked_at >= KNOCK_INTERVAL:
            self._knock(seat, now)

    def _farewell(self) -> tuple[Cause, str]:
        if self._alone and not self._fellows.addresses(0):
            return Cause.CLOSED, "the server was closed"
        return Cause.MOVED, "the gateway has closed"

    def _idle_time(self) -> float:
        if self._endpoint is None:
            return POLL_INTERVAL
        return min(self._metronome.until(self._batch_at), POLL_INTERVAL)

    def _drained(self) -> bool:
        return not self._seats

    def _shut_down(self, now: float) -> None:
        for seat in self._seats.values():
            seat.connection.close(now, *self._farewell())
        if self._endpoint is not None:
            goodbye = protocol.GatewayHeartbeat(self._id, "", self._endpoint.public_key)
            protocol.post(self._line, self._stats, protocol.GATEWAYS, protocol.encode(goodbye))
        self._socket.close()

    def __repr__(self) -> str:
        return f"<Gateway at {self.address}>"
