"""A client's connection to its server: made once, and again each time that it times out."""

from __future__ import annotations

from replicast.link import Cause, Channels, CloseReason, Counters, Dial
from replicast.nodes.client.gateway_connection import GatewayConnection
from replicast.nodes.shared.hello import ClientHello, ServerWelcome, pack_hello
from replicast.system import Address, NetworkBackend, format_address


class Reconnector:
    """Dials the server, and dials again from the same socket when the connection times out."""

    def __init__(
        self,
        network: NetworkBackend,
        counters: Counters,
        server: Address,
        hello: ClientHello,
        channels: Channels,
        pin: bytes | None,
        timeout: float,
    ) -> None:
        self._network = network
        self._counters = counters
        self._server = server
        self._hello = hello
        self._channels = channels
        self._first = self._dial = Dial(  # the first has the socket, which the others share
            network,
            counters,
            server,
            hello=pack_hello(hello),
            channels=channels,
            pin=pin,
            timeout=timeout,
        )

    @property
    def address(self) -> str:
        """The local address of the socket, or "" until it is open."""
        endpoint = self._first.endpoint
        return "" if endpoint is None else format_address(endpoint.socket.address)

    @property
    def ending(self) -> CloseReason | None:
        """Why the latest dial has failed, if it has."""
        ending = self._dial.ending
        if ending is None or self._dial is self._first or ending.reason is Cause.REPLACED:
            return ending
        if ending.reason is Cause.NO_ANSWER:
            detail = "the connection timed out, and the grace period passed with no answer"
            return CloseReason(Cause.TIMED_OUT, detail, remote=False)
        detail = "the grace period is over, or the server has restarted"
        return CloseReason(Cause.EXPIRED, detail, remote=False)

    def poll(self, now: float) -> Dial | None:
        """Receive datagrams. Returns the dial while it is connecting and once when it connects."""
        dial = self._dial
        if dial.connection is not None and dial.endpoint is not None:
            dial.endpoint.receive(now)
            return None
        dial.poll(now)
        return dial

    def limit_timeout(self, welcome: ServerWelcome) -> None:
        """Lower the timeout to the server's, since the grace period starts when that passes."""
        if welcome.grace and self._dial.endpoint is not None:
            port = self._dial.endpoint.port
            port.timeout = min(port.timeout, welcome.timeout)

    def to_gateway(self) -> GatewayConnection:
        """Hand over the connection and its channels, because the answer came from a gateway."""
        return GatewayConnection(
            self._network, self._counters, self._dial, self._server, self._hello
        )

    def redial(self, welcome: ServerWelcome) -> bool:
        """Dial again with the player's ticket. Returns False if a dial is already in progress."""
        if self._dial.connection is None:
            return False
        self._dial = Dial(
            self._network,
            self._counters,
            self._dial.connection.address,
            hello=pack_hello(self._hello._replace(ticket=welcome.ticket)),
            channels=self._channels,
            pin=self._first.server_key,
            timeout=welcome.grace,
            endpoint=self._first.endpoint,
        )
        return True

    def drain(self, now: float) -> bool:
        """Continue closing the connection gracefully, and return whether it has ended."""
        return self._dial.endpoint is None or self._dial.endpoint.drain(now)

    def close(self, now: float) -> None:
        """Close the connection and the socket at once."""
        self._dial.close(now)
        self._first.close(now)
