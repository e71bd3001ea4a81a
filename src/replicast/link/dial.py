"""Makes a client's connection, from the name lookup to the server's welcome or refusal."""

from replicast.link.channels import Channels
from replicast.link.client_handshake import ClientHandshake
from replicast.link.connection import Connection
from replicast.link.disconnect import Cause, CloseReason
from replicast.link.endpoint import LONG_PAUSE, Endpoint
from replicast.link.hello_exchange import check_hello_size
from replicast.link.server_handshake import HANDSHAKE_PATIENCE
from replicast.link.socket_context import Counters
from replicast.link.wire import KEY_BYTES
from replicast.system import Address, Lookup, NetworkBackend, format_address

STAGGER = 0.25  # seconds that an address has to itself before the next is tried beside it
OVERTIME = 1.0  # seconds allowed past the deadline after each answer, as we may have been slow
LONGEST_DECISION = 60.0  # seconds that a server which keeps answering can add to the deadline
MAX_ADDRESSES = 8  # of one name; further ones are not tried


class Dial:
    """Connects to a server. Call `poll` until `connection` or `ending` is set.

    A name's addresses are tried side by side, and the first to finish the key exchange gets the
    hello. With a `pin`, only a server that holds that key gets it. Without an `endpoint`, the dial
    opens its own, with `key` as its private key. `timeout` is the seconds for which it tries, and
    then for which the connection on its own endpoint may be silent.
    """

    def __init__(
        self,
        network: NetworkBackend,
        counters: Counters,
        address: Address,
        *,
        hello: bytes,
        channels: Channels,
        pin: bytes | None = None,
        timeout: float = 10.0,
        key: bytes | None = None,
        endpoint: Endpoint | None = None,
    ) -> None:
        check_hello_size(hello)
        if pin is not None and len(pin) != KEY_BYTES:
            raise ValueError(f"a pinned key is {KEY_BYTES} bytes, not {len(pin)}")
        if key is not None and len(key) != KEY_BYTES:
            raise ValueError(f"a private key is {KEY_BYTES} bytes, not {len(key)}")
        self.endpoint = endpoint
        self.connection: Connection | None = None
        self.welcome = b""
        self.server_key = b""
        self.ending: CloseReason | None = None

        self._network = network
        self._counters = counters
        self._address = address
        self._hello = hello
        self._channels = channels
        self._pin = pin
        self._timeout = timeout
        self._key = key
        self._shared = endpoint
        self._lookup: Lookup | None = network.lookup(address)
        self._untried: list[Address] = []
        self._attempts: list[ClientHandshake] = []
        self._chosen: ClientHandshake | None = None
        self._socket_error = ""
        self._deadline: float | None = None  # set by the first poll: a game may load in between
        self._next_attempt_at = self._polled_at = network.now
        self._start_attempts(network.now)

    def poll(self, now: float) -> None:
        """Advance the lookup and the handshakes, and give up once the timeout has passed."""
        if self.connection is not None or self.ending is not None:
            return
        pause, self._polled_at = now - self._polled_at, now
        if self._deadline is None:
            self._deadline, pause = now + self._timeout, 0.0
        self._deadline += max(0.0, pause - LONG_PAUSE)  # a loading screen is no fault of the server
        if self._chosen is None:
            self._start_attempts(now)
        for attempt in list(self._attempts):
            if attempt in self._attempts:
                self._drive(attempt, now)
        if self.connection is not None or self.ending is not None:
            return
        if pause > HANDSHAKE_PATIENCE - LONG_PAUSE and (forgotten := self._chosen):
            self._chosen = None
            self._drop_attempts(now)
            self._attempts.append(
                ClientHandshake(forgotten.endpoint, forgotten.address, self._pin, now)
            )
        elif now >= self._deadline and not any(self._is_alive(a, now) for a in self._attempts):
            self._give_up(now)

    def _is_alive(self, attempt: ClientHandshake, now: float) -> bool:
        """Return whether an attempt has just made progress, or its server is still deciding."""
        assert self._deadline is not None
        patient = now < self._deadline + LONGEST_DECISION
        deciding = patient and now - attempt.answered_at < self._timeout
        return deciding or now - attempt.advanced_at < OVERTIME

    def close(self, now: float) -> None:
        """Stop trying, or close the connection. An endpoint of the dial's own is closed too."""
        if self.connection is not None:
            self.connection.close(now, Cause.CLOSED)
        elif self.ending is None:
            self._fail(
                now, CloseReason(Cause.CLOSED, "closed before it had connected", remote=False)
            )
        if self.endpoint is not None and self._shared is None:
            self.endpoint.close(now)

    def _start_attempts(self, now: float) -> None:
        """Collect the lookup's answer, and start on the next address when its time has come."""
        if self._lookup is not None:
            try:
                found = self._lookup.poll()
            except OSError as error:
                self._fail(now, CloseReason(Cause.UNKNOWN_HOST, str(error), remote=False))
                return
            if found is None:
                return
            self._lookup, self._untried = None, found[:MAX_ADDRESSES]
        while self._untried and now >= self._next_attempt_at:
            address = self._untried.pop(0)
            try:
                endpoint = self._shared or self._open(address)
            except OSError as error:  # an IPv6 address on a machine without IPv6, for one
                self._socket_error = f" (no socket for {format_address(address)}: {error})"
                continue
            self.endpoint = self.endpoint or endpoint
            self._attempts.append(ClientHandshake(endpoint, address, self._pin, now))
            self._next_attempt_at = now + STAGGER
        if not self._attempts and not self._untried:
            self._give_up(now)

    def _open(self, address: Address) -> Endpoint:
        socket = self._network.open(address)
        return Endpoint(self._network, socket, self._counters, key=self._key, timeout=self._timeout)

    def _drive(self, attempt: ClientHandshake, now: float) -> None:
        attempt.endpoint.poll(now)
        if attempt.server_key is not None and self._chosen is None:
            self._chosen, self.endpoint = attempt, attempt.endpoint
            self._drop_attempts(now, keep=attempt)
            attempt.send_hello(self._hello)
        attempt.poll(now)
        if attempt.ending is not None:
            self._fail(now, attempt.ending)
        elif attempt.welcome is not None and attempt.server_key is not None:
            self.welcome, self.server_key = attempt.welcome, attempt.server_key
            self.connection = attempt.connect(self._channels, now)
            self._drop_attempts(now)

    def _give_up(self, now: float) -> None:
        where, waited = format_address(self._address), f"{self._timeout:g} s"
        if self._lookup is not None:
            detail = f"looking up {self._address[0]!r} took more than {waited}"
            self._fail(now, CloseReason(Cause.UNKNOWN_HOST, detail, remote=False))
            return
        if self._chosen is not None:
            detail = f"{where} answered, but did not finish the handshake within {waited}"
        elif self._attempts:
            detail = f"no answer from {where} in {waited}; is a game there, and its UDP port open?"
        else:
            detail = f"cannot reach {where}{self._socket_error}"
        self._fail(now, CloseReason(Cause.NO_ANSWER, detail, remote=False))

    def _fail(self, now: float, ending: CloseReason) -> None:
        self.ending = ending
        self._drop_attempts(now)

    def _drop_attempts(self, now: float, keep: ClientHandshake | None = None) -> None:
        """Discard attempts and close their sockets. `endpoint` stays open until `close`."""
        for attempt in self._attempts:
            if attempt is not keep:
                attempt.release()
                if attempt.endpoint is not self.endpoint:
                    attempt.endpoint.close(now)
        self._attempts = [keep] if keep else []
