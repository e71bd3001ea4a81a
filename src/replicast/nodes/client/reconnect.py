"""A client's connection to its server: made once, and again each time that it times out."""

from __future__ import annotations

from replicast.link import Cause, Channels, CloseReason, Counters, Dial
from replicast.nodes.client.gateway_connection import GatewayConnection
from replicast.nodes.shared.hello import ClientHello, ServerWelcome, pack_greeting
from replicast.system import Address, NetworkBackend, format_address


class Reconnector:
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
            hello=pack_greeting(hello),
            channels=channels,
            pin=pin,
            timeout=timeout,
        )

    @property
    def address(self) -> str:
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
        """Receive. Returns a dial that is not yet connected, or was not until now."""
        dial = self._dial
        if dial.connection is not None and dial.endpoint is not None:
            dial.endpoint.receive(now)
            return None
        dial.poll(now)
        return dial

    def heed(self, welcome: ServerWelcome) -> None:
        """The grace period starts by the server's timeout, so ours must be no longer."""
        if welcome.grace and self._dial.endpoint is not None:
            port = self._dial.endpoint.port
            port.timeout = min(port.timeout, welcome.timeout)

    def into_cluster(self) -> GatewayConnection:
        """A gateway has answered, and not a server. The channels stay with its connection."""
        return GatewayConnection(
            self._network, self._counters, self._dial, self._server, self._hello
        )

    def redial(self, welcome: ServerWelcome) -> bool:
        """Ask for the player's place again. False if it is asking already."""
        if self._dial.connection is None:
            return False
        self._dial = Dial(
            self._network,
            self._counters,
            self._dial.connection.address,
            hello=pack_greeting(self._hello._replace(ticket=welcome.ticket)),
            channels=self._channels,
            pin=self._first.server_key,
            timeout=welcome.grace,
            endpoint=self._first.endpoint,
        )
        return True

    def drain(self, now: float) -> bool:
        """Once its connection is finishing: go on, and return whether that has ended."""
        return self._dial.endpoint is None or self._dial.endpoint.drain(now)

    def close(self, now: float) -> None:
        self._dial.close(now)
        self._first.close(now)
