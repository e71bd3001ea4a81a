"""A client's connection to a cluster: a link to a gateway, and through it a tunnel to a zone.

Either can be replaced independently of the other. A new zone introduces itself with a `Leg`, and a
new gateway is dialled with the player's ticket. The session's channels outlive both.
"""

from __future__ import annotations

import math
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channels, CloseReason, Counters, Dial, Tunnel
from replicast.link.tunnel import FIRST_RTT
from replicast.link.wire import ID_BYTES
from replicast.nodes.shared.hello import ClientHello, Leg, Notice, pack_hello, unpack_hello
from replicast.system import Address, NetworkBackend, parse_address

DIAL_TIME: Final = 1.0  # seconds that one gateway has to answer, before the next is tried
PAUSE: Final = 0.1  # seconds between a gateway's refusal and the next dial
MAX_EARLY: Final = 64  # datagrams that are kept when they arrive before their tunnel's leg
RETRYABLE: Final = (
    Cause.TIMED_OUT,
    Cause.MOVED,
)  # after these, another gateway is tried


class GatewayConnection:
    """Keeps a client connected to a gateway, and carries its tunnel to the current zone."""

    def __init__(
        self,
        network: NetworkBackend,
        counters: Counters,
        dial: Dial,
        address: Address,
        hello: ClientHello,
    ) -> None:
        """Take over `dial`, which has connected to the gateway at `address`."""
        assert dial.connection is not None and dial.endpoint is not None
        self.ending: CloseReason | None = None
        self.silent = False  # whether the zone has not been heard for its timeout
        self._network = network
        self._counters = counters
        self._hello = hello
        self._key = dial.server_key
        self._endpoint = dial.endpoint
        self._connection = dial.connection
        self._connection.carried = []
        self._dial: Dial | None = None
        self._first = self._current = address
        self._notice = Notice(self._endpoint.port.timeout, 0, (), b"")
        self._has_notice = False
        self._untried: list[Address] = []
        self._lost_at = self._dial_at = math.inf
        self._tunnel: Tunnel | None = None
        self._early: list[bytes] = []
        self._heard_at = math.inf

    def poll(self, now: float) -> list[Leg]:
        """Receive from the gateway, and return each new leg, which the caller passes to `open`."""
        self._endpoint.receive(now)
        legs = []
        for _, data in self._connection.inbox:
            self._notice = notice = unpack_hello(Notice, data)
            self._has_notice, port = True, self._endpoint.port
            port.timeout = min(port.timeout, notice.timeout)
            if notice.leg:
                legs.append(unpack_hello(Leg, notice.leg))
        self._connection.inbox.clear()
        if self._connection.ending is not None and self.ending is None:
            self._replace(self._connection.ending, now)
        return legs

    def open(self, leg: Leg, channels: Channels) -> Tunnel:
        """Open and return a tunnel to the zone of `leg`, in place of the previous tunnel."""
        if len(leg.tunnel) != ID_BYTES:
            raise Malformed(f"a tunnel's id is {ID_BYTES} bytes, not {len(leg.tunnel)}")
        self._hello = self._hello._replace(ticket=leg.welcome.ticket)
        rtt = FIRST_RTT if self._tunnel is None else self._tunnel.rtt
        self._tunnel = Tunnel(
            self._network, channels, leg.tunnel, self._carry, timeout=math.inf, rtt=rtt
        )
        self._heard_at = self._network.now
        return self._tunnel

    def receive(self, now: float) -> None:
        """Pass the datagrams that the gateway has relayed to the tunnel, and run its timers."""
        tunnel, carried = self._tunnel, self._connection.carried
        assert carried is not None
        arrived = self._early + carried
        carried.clear()
        self._early = [d for d in arrived if tunnel is None or not tunnel.is_for(d)][-MAX_EARLY:]
        if tunnel is None:
            return
        for datagram in arrived:
            if tunnel.take(datagram, now):
                self._heard_at = now
        tunnel.handle_time(now, True)
        self.silent = now - self._heard_at > self._notice.timeout
        if tunnel.ending is not None and tunnel.ending.reason is not Cause.TIMED_OUT:
            self.ending = tunnel.ending

    def send(self, now: float) -> None:
        """Send whatever is waiting on the connection to the gateway."""
        self._connection.send(now)

    def drain(self, now: float, leg: Leg | None) -> bool:
        """Continue closing the tunnel of `leg` gracefully, and return whether it has ended."""
        tunnel = self._tunnel
        if tunnel is None or leg is None or tunnel.ending is not None or self.ending is not None:
            return True
        try:
            for later in self.poll(now):  # the player was crossing a border
                channels = tunnel.channels if later.session == leg.session else Channels()
                (tunnel := self.open(later, channels)).finish(now)
        except Malformed:
            return True
        self.receive(now)
        tunnel.inbox.clear()
        self.send(now)
        return tunnel.ending is not None

    def close(self, now: float) -> None:
        """Close the tunnel, the connection and any dial in progress at once."""
        if self._dial is not None:
            self._dial.close(now)
        if self._tunnel is not None:
            self._tunnel.close(now)
        self._connection.close(now)

    def _carry(self, datagram: bytes) -> None:
        self._connection.carry(self._network.now, datagram)

    def _replace(self, ending: CloseReason, now: float) -> None:
        """Try the gateways in turn, for as long as the zone would keep the player."""
        if self._lost_at == math.inf:
            self._lost_at = self._dial_at = now
            self._untried = []
        dial, grace = self._dial, self._notice.grace
        if ending.reason not in RETRYABLE:
            self.ending = ending
        elif ending.reason is Cause.TIMED_OUT and not self._has_notice:
            detail = f"the gateway failed during the join: {ending.detail}"
            self.ending = CloseReason(Cause.NO_ANSWER, detail, remote=False)
        elif now - self._lost_at >= grace:
            detail = f"{ending.detail}, and no gateway answered within the grace period"
            self.ending = CloseReason(Cause.TIMED_OUT, detail, remote=False)
        elif dial is None and now >= self._dial_at:
            self._dial = self._dial_next()
        elif dial is not None:
            dial.poll(now)
            if dial.connection is not None:
                self._connection, self._dial, self._lost_at = dial.connection, None, math.inf
                self._connection.carried = []
            elif dial.ending is not None:
                self._dial, self._dial_at = None, now + PAUSE

    def _dial_next(self) -> Dial:
        if not self._untried:
            try:
                others = [parse_address(address) for address in self._notice.gateways]
            except ValueError as error:
                raise Malformed(str(error)) from None
            self._untried = list(dict.fromkeys([*others, self._first, self._current]))
            self._untried.sort(key=lambda address: address == self._current)
        self._current = self._untried.pop(0)
        self._hello = self._hello._replace(attempt=self._hello.attempt + 1)
        return Dial(
            self._network,
            self._counters,
            self._current,
            hello=pack_hello(self._hello),
            channels=Channels(),
            pin=self._key,
            timeout=DIAL_TIME,
            endpoint=self._endpoint,
        )
