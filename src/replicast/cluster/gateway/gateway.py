"""The gateway, which relays between players' encrypted connections and the zones on the bus.

It knows no schema and keeps no durable state. Each client has a *slot*, which says which zone is at
the far end of its tunnel. While that zone is silent, the gateway repeats its `AttachRequest`.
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
from replicast.cluster.gateway.capacity import GatewayCapacity
from replicast.cluster.gateway.failover import EVERY_INTERFACE, FailoverList
from replicast.cluster.gateway.goodbyes import Goodbyes
from replicast.cluster.persistence.config import (
    ClusterClock,
    ClusterConfig,
    read_config,
    shared_key,
)
from replicast.cluster.shared.process import ClusterProcess
from replicast.cluster.shared.stats import GatewayStats
from replicast.link import Cause, Channel, Channels, Connection, Endpoint, Hello, Refusal, Welcome
from replicast.link.wire import ID
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.server.limits import check_per_address
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.nodes.shared.hello import Notice, pack_hello, parse_hello
from replicast.system import NetworkBackend, format_address, load_or_create_key, parse_address
from replicast.system.invites import format_invite, reachable_at
from replicast.system.validation import setting

log = logging.getLogger(__name__)

LEAD: Final = 1 / 3  # of a tick: how long before the zones need a batch it is sent
SILENCE: Final = 0.6  # seconds of silence from a client's zone, after which it asks to attach again
ATTACH_INTERVAL: Final = 0.2
MAINTENANCE_INTERVAL: Final = 0.05
CONFIG_INTERVAL: Final = 2.0
MAX_UPWARD: Final = 64  # datagrams from one player in one batch; further ones are lost
MAX_NOTICES: Final = 1 << 20  # bytes that may wait for one player


@dataclass(slots=True, eq=False)
class _ClientSlot:
    """A gateway's record of one client: its connection, its zone and its tunnel."""

    number: int
    connection: Connection
    request: protocol.AttachRequest
    zone: str  # the one that it asks for, and then the one that it is in
    heard_at: float
    requested_at: float = -math.inf
    tunnel: bytes = b""
    tick: int = 0
    player_gone: bool = False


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
        self._capacity = GatewayCapacity(most, check_per_address(max_per_address))
        self._advertised = advertised = None if advertise is None else parse_address(advertise)
        if advertised is not None and (advertised[0] in EVERY_INTERFACE or not advertised[1]):
            raise ValueError(f"advertise is an address that players can dial, not {advertise!r}")
        super().__init__(bus, network)
        try:
            key = None if key_file is None else load_or_create_key(key_file, self._network)
            self._socket = self._network.listen(where)
        except BaseException:
            self._connection.close()
            raise
        self._id = self._network.entropy(8)
        self._stats = GatewayStats()
        self._failover = FailoverList(self._id, advertised or self._socket.address)
        self._endpoint: Endpoint | None = None  # until it has its key and the configuration
        self._config: ClusterConfig
        self._clock: ClusterClock
        self._slots: dict[int, _ClientSlot] = {}
        self._goodbyes = Goodbyes(most)
        self._numbers = itertools.count(1)
        self._senders: dict[_ClientSlot, None] = {}  # with datagrams for the next batch
        self._batch = protocol.encode(protocol.TunnelBatch(self._id))
        self._batch_at = self._maintain_at = self._poll_at = -math.inf
        self._alone = type(bus) is LocalBus  # so no other process can replace this gateway
        self._tasks.append(self._start(key))
        self._network.attach(self)

    @property
    def address(self) -> str:
        """The "host:port" that the gateway's socket is bound to."""
        return format_address(self._socket.address)

    @property
    def ready(self) -> bool:
        """Whether it admits players: once it has found a cluster on the bus, until it drains."""
        return self._endpoint is not None and self._drain_by is None

    @property
    def public_key(self) -> str:
        """The gateway's public key in hex, which a client passes as `server_key`."""
        if self._endpoint is None:
            raise RuntimeError("the gateway has no key yet; update it until it is ready")
        return self._endpoint.public_key.hex()

    @property
    def invite(self) -> str:
        """The string that a client joins by: the address, "#", and `public_key`."""
        where = self._advertised or reachable_at(self._network.lan, self._socket.address)
        return format_invite(format_address(where), bytes.fromhex(self.public_key))

    @property
    def stats(self) -> GatewayStats:
        """The gateway's counts of players and traffic."""
        return self._stats

    def _start(self, key: bytes | None) -> Task[None]:
        bus, network = self._connection, self._network
        key = key or (yield from shared_key(bus, network))
        if (config := (yield from read_config(bus, network))) is None:
            log.info("a gateway on %s is waiting for its cluster's first worker", self.address)
        while config is None:
            yield from pause(network, ATTACH_INTERVAL)
            config = yield from read_config(bus, network)
        self._config, self._clock = config, ClusterClock(bus, network, config)
        self._listen(protocol.gateway_subject(self._id), self._hear)
        self._listen(protocol.GATEWAYS, self._hear)
        self._endpoint = Endpoint(network, self._socket, self._stats, key=key)
        self._endpoint.listen(self._admit)
        log.info("a gateway is listening on %s, with the invite %s", self.address, self.invite)
        while True:
            self._endpoint.port.timeout = self._config.timeout
            yield from pause(network, CONFIG_INTERVAL)
            self._config = (yield from read_config(bus, network)) or self._config

    # Players

    def _admit(self, hello: Hello) -> Welcome | Refusal:
        if isinstance(greeting := parse_hello(hello.payload), Refusal):
            return greeting
        number, zone = next(self._numbers) % 2**32, greeting.zone or self._config.start
        asking = b"" if greeting.ticket else hello.payload
        origin = format_address(hello.address)
        full = self._capacity.refusal_for(hello.address[0])
        request = protocol.AttachRequest(
            self._id,
            number,
            origin,
            greeting.ticket,
            greeting.attempt,
            asking,
            full.detail if full else "",
        )
        if refusal := self._check_admission(request, zone, hello.address[0]):
            self._stats.refused += 1
            return refusal

        def accepted(connection: Any) -> None:
            slot = self._slots[number] = _ClientSlot(
                number, connection, request, zone, self._network.now
            )
            connection.owner, connection.carried = slot, []
            self._capacity.take(number, hello.address[0])
            self._notify(slot)
            self._request_attach(slot, self._network.now)

        return Welcome(b"", Channels(backlog=MAX_NOTICES, max_incoming=1 << 10), accepted)

    def _check_admission(
        self, request: protocol.AttachRequest, zone: str, host: str
    ) -> Refusal | None:
        if request.ticket == PEER_TICKET:
            return Refusal(Cause.REFUSED, "this is a gateway, which a Client joins, not a Peer")
        if self._drain_by is not None:
            return Refusal(Cause.CLOSED, "the gateway is closing")
        if request.gateway_full and (request.ticket or not self._capacity.has_spare_for(host)):
            return Refusal(Cause.FULL, request.gateway_full)
        if not request.ticket and zone not in self._config.zones:
            return Refusal(Cause.NO_ZONE, f"there is no zone named {zone!r}")
        if len(protocol.encode(request)) > self._connection.max_payload:
            return Refusal(Cause.PROTOCOL, "the hello is larger than the cluster's bus allows")
        return None

    def _notify(self, slot: _ClientSlot, leg: bytes = b"") -> None:
        others = self._failover.addresses(slot.number)
        notice = Notice(self._config.timeout, self._config.grace, others, leg)
        slot.connection.channels.send(Channel.ORDERED, pack_hello(notice))
        slot.connection.send(self._network.now)

    def _request_attach(self, slot: _ClientSlot, now: float) -> None:
        ticket, slot.requested_at = slot.request.ticket, now
        subject = protocol.player_subject(ticket) if ticket else protocol.zone_subject(slot.zone)
        protocol.post(self._connection, self._stats, subject, protocol.encode(slot.request))

    # The bus

    def _hear(self, message: Any, datagrams: protocol.Datagrams, size: int) -> None:
        now, slots = self._network.now, self._slots
        self._stats.bus_messages_received += 1
        self._stats.bus_bytes_received += size
        for number, datagram in datagrams:
            if slot := slots.get(number):
                slot.connection.carry(now, datagram)
                if datagram[ID] == slot.tunnel:
                    slot.heard_at = now
        match message:
            case protocol.AttachAccepted(number) if number in slots:
                self._open(slots[number], message, now)
            case protocol.AttachAccepted(number):
                self._goodbyes.set_ticket((self._id, number), message.ticket)
            case protocol.PlayerGone(number) if number in slots:
                slots[number].player_gone = True
            case protocol.PlayerGone(number):
                self._goodbyes.confirm((self._id, number))
            case protocol.AttachRefused(number, cause, detail) if number in slots:
                self._stats.refused += 1
                reason = Cause(cause) if cause in set(Cause) else Cause.REFUSED
                slots[number].connection.close(now, reason, detail)
            case protocol.AttachRefused(number):
                self._goodbyes.confirm((self._id, number))
            case protocol.Goodbye(request) if request.gateway != self._id:
                self._goodbyes.add(request, now, self._config.timeout + self._config.grace)
            case protocol.Deferred(number) if number in slots:
                slots[number].heard_at = now
            case protocol.GatewayHeartbeat():
                self._failover.hear(message, now)

    def _open(self, slot: _ClientSlot, accepted: protocol.AttachAccepted, now: float) -> None:
        outdated = accepted.tick < slot.tick and now - slot.heard_at < SILENCE
        if accepted.tunnel != slot.tunnel and not outdated:
            self._stats.crossings += bool(slot.tunnel) and accepted.zone != slot.zone
            slot.zone, slot.tunnel, slot.tick = accepted.zone, accepted.tunnel, accepted.tick
            slot.request, slot.heard_at = (
                slot.request._replace(ticket=accepted.ticket, hello=b""),
                now,
            )
            self._notify(slot, accepted.notice)

    # Running

    def _update(self, now: float) -> None:
        if self._endpoint is None:
            return
        ticks = self._clock.read()
        due = ticks >= self._batch_at
        if due or now >= self._poll_at:  # the bus may wake it far more often
            self._poll_at = now + POLL_INTERVAL / 2
            self._read_players(self._endpoint, now)
        if due or self._drain_by is not None:
            self._batch_at = math.floor(ticks + LEAD) + 1 - LEAD
            self._send_batches()
        if now >= self._maintain_at:
            self._maintain_at = now + MAINTENANCE_INTERVAL
            self._maintain(self._endpoint, now)

    def _read_players(self, endpoint: Endpoint, now: float) -> None:
        for connection in endpoint.receive(now):
            connection.inbox.clear()
            if connection.carried:
                self._senders[connection.owner] = None
            if connection.ending is not None and connection.owner.number in self._slots:
                slot, ending = self._slots.pop(connection.owner.number), connection.ending
                self._capacity.free(slot.number)
                if ending.remote and ending.reason is Cause.CLOSED and not slot.player_gone:
                    self._goodbyes.add(slot.request, now, self._config.timeout + self._config.grace)
        self._stats.players = len(self._slots)

    def _send_batches(self) -> None:
        batches: dict[str, protocol.Datagrams] = {}
        for slot in self._senders:
            carried = slot.connection.carried or []
            datagrams = batches.setdefault(slot.zone, [])
            for datagram in carried[:MAX_UPWARD]:
                datagrams.append((slot.number, datagram))
            carried.clear()
        self._senders.clear()
        for zone, datagrams in batches.items():
            protocol.post(
                self._connection, self._stats, protocol.zone_subject(zone), self._batch, datagrams
            )

    def _maintain(self, endpoint: Endpoint, now: float) -> None:
        draining, config = self._drain_by is not None, self._config
        if heartbeat := self._failover.heartbeat(now, endpoint.public_key, draining):
            protocol.post(
                self._connection, self._stats, protocol.GATEWAYS, protocol.encode(heartbeat)
            )
        for request in self._goodbyes.due(now):
            self._say_goodbye(request, protocol.player_subject(request.ticket))
        changed, silence = self._failover.review(now), max(SILENCE, 3 / config.tick_rate)
        for slot in self._slots.values():
            if changed:
                self._notify(slot)
            slot.connection.send(now)
            if draining:
                slot.connection.finish(now, *self._close_reason())
            elif not slot.tunnel or now - slot.heard_at > silence:
                self._seek(slot, now)

    def _say_goodbye(self, request: protocol.AttachRequest, subject: str) -> None:
        goodbye = protocol.encode(protocol.Goodbye(request))
        protocol.post(self._connection, self._stats, subject, goodbye)

    def _seek(self, slot: _ClientSlot, now: float) -> None:
        waited, config = now - slot.heard_at, self._config
        if not slot.request.ticket and waited > config.timeout:
            self._stats.refused += 1
            slot.connection.close(now, Cause.NO_ZONE, f"the zone {slot.zone!r} is not running")
        elif waited > config.timeout + config.grace:
            slot.connection.close(now, Cause.EXPIRED, "no running zone has the player any more")
        elif now - slot.requested_at >= ATTACH_INTERVAL:
            self._request_attach(slot, now)

    def _close_reason(self) -> tuple[Cause, str]:
        if self._alone and not self._failover.addresses(0):
            return Cause.CLOSED, "the server was closed"
        return Cause.MOVED, "the gateway has closed"

    def _idle_time(self) -> float:
        if self._endpoint is None:
            return POLL_INTERVAL
        return min(self._clock.until(self._batch_at), POLL_INTERVAL)

    def _drained(self) -> bool:
        """A `LocalBus` loses nothing, and its zones may not run while this gateway closes."""
        owed = any(request.gateway == self._id for request in self._goodbyes.unconfirmed())
        return not self._slots and (self._alone or not owed)

    def _shut_down(self, now: float) -> None:
        for slot in self._slots.values():
            slot.connection.close(now, *self._close_reason())
        for request in self._goodbyes.unconfirmed():  # the other gateways go on repeating it
            self._say_goodbye(request, protocol.player_subject(request.ticket))
            self._say_goodbye(request, protocol.GATEWAYS)
        if self._endpoint is not None:
            goodbye = protocol.GatewayHeartbeat(self._id, "", self._endpoint.public_key)
            protocol.post(
                self._connection, self._stats, protocol.GATEWAYS, protocol.encode(goodbye)
            )
        self._socket.close()

    def __repr__(self) -> str:
        return f"<Gateway at {self.address}>"
