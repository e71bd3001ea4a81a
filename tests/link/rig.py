"""The least that a server and a client need to be, to exercise the link."""

from collections.abc import Callable

from replicast.link import (
    STATE,
    Channel,
    Channels,
    Connection,
    Counters,
    Dial,
    Endpoint,
    Hello,
    Refusal,
    Welcome,
)
from replicast.system import NetworkBackend, format_address, parse_address
from replicast.testing.simulator import NetworkSimulator

BAD = {"latency": 0.05, "jitter": 0.025, "loss": 0.3, "duplicate": 0.05}


class Side:
    """One end of a connection, and all that has come out of it."""

    def __init__(self, link: Connection) -> None:
        self.link = link
        self.received: dict[int, list[bytes]] = {kind: [] for kind in (*Channel, STATE)}
        self.outcomes: list[int] = []
        self.states_sent = 0
        self.tick: Callable[[float], list[bytes]] = lambda now: []
        self._next_tick = 0.0

    def send(self, data: bytes, channel: Channel = Channel.ORDERED) -> int:
        return self.link.channels.send(channel, data)

    def drain(self) -> None:
        for kind, data in self.link.inbox:
            self.received[kind].append(data)
        self.outcomes += self.link.outcomes
        self.link.inbox.clear()
        self.link.outcomes.clear()

    def transmit(self, now: float) -> None:
        states = []
        if now >= self._next_tick - 1e-6:
            self._next_tick = now + 1 / 30
            states = self.tick(now)
        self.states_sent += len(states)
        self.link.send(now, states)


class Host:
    def __init__(self, net: NetworkBackend, address: str = "server:7777", **options) -> None:
        self.net = net
        self.counters = Counters()
        self.endpoint = Endpoint(net, net.listen(parse_address(address)), self.counters, **options)
        self.address = format_address(self.endpoint.socket.address)
        self.hellos: list[Hello] = []
        self.sides: list[Side] = []
        self.welcome = b"welcome"
        self.refusal: Refusal | None = None
        self.channels: Callable[[], Channels] = Channels
        self.endpoint.listen(self._admit)
        net.attach(self)

    def update(self) -> None:
        for connection in self.endpoint.receive(self.net.now):
            if connection.owner:
                connection.owner.drain()
        for side in self.sides:
            side.transmit(self.net.now)

    def _admit(self, hello: Hello) -> Welcome | Refusal:
        self.hellos.append(hello)
        return self.refusal or Welcome(self.welcome, self.channels(), self._accepted)

    def _accepted(self, connection: Connection) -> None:
        connection.owner = Side(connection)
        self.sides.append(connection.owner)


class Dialer:
    def __init__(self, net: NetworkBackend, address: str = "server:7777", **options) -> None:
        self.net = net
        self.counters = Counters()
        options = {"hello": b"hello", "channels": Channels(), **options}
        self.dial = Dial(net, self.counters, parse_address(address), **options)
        self.side: Side | None = None
        net.attach(self)

    @property
    def address(self) -> str:
        return format_address(self.dial.endpoint.socket.address)

    @property
    def settled(self) -> bool:
        return bool(self.side or self.dial.ending)

    def update(self) -> None:
        now = self.net.now
        self.dial.poll(now)
        if self.dial.connection is not None:
            self.side = self.side or Side(self.dial.connection)
            self.dial.endpoint.receive(now)
            self.side.drain()
            self.side.transmit(now)


class Pair:
    """A connected server and client."""

    def __init__(self, **conditions) -> None:
        self.net = NetworkSimulator(**conditions)
        self.host = Host(self.net)
        self.dialer = Dialer(self.net)
        self.net.run_until(lambda: self.dialer.side)
        self.server, self.client = self.host.sides[0], self.dialer.side

    def record(self) -> list[tuple[bytes, str, str]]:
        """Every datagram sent from now on, with its source and destination."""
        log: list[tuple[bytes, str, str]] = []
        self.net.tap(lambda *datagram: log.append(datagram))
        return log

    def download(self, size: int, channel: Channel = Channel.ORDERED, timeout: float = 60) -> float:
        """The seconds that it takes to get `size` bytes to the client."""
        start, before = self.net.now, len(self.client.received[channel])
        data = self.net.entropy(size)
        self.server.send(data, channel)
        self.net.run_until(lambda: len(self.client.received[channel]) > before, timeout)
        assert self.client.received[channel][-1] == data
        return self.net.now - start
