"""The game of the flood benchmark, and the worst that one machine can send its server."""

import json
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import cache
from itertools import count

import replicast as rc
from replicast.kernel.bits import BitWriter
from replicast.link import MAX_STATE, Channel, Channels, Connection, Counters, Dial, Endpoint, wire
from replicast.nodes.shared import hello
from replicast.nodes.shared.session import LAST
from replicast.replication import notes
from replicast.replication.receiver import STEPS_PER_NOTE
from replicast.replication.sender import MAX_NOTES_UPWARD
from replicast.schema.kinds.base import (
    BYTES_PER_WEIGHT,
    COLLECTION_WEIGHT,
    MAX_ITEMS,
    MAX_WEIGHT,
    OBJECT_WEIGHT,
)
from replicast.schema.tracked.base import EDIT_WEIGHT
from replicast.system import RealNetwork, parse_address

DIALS = 64  # handshakes at a time
ROWS = 1000
OBJECTS = MAX_WEIGHT // OBJECT_WEIGHT  # references, or members of a set, in one value
LISTS = MAX_WEIGHT // COLLECTION_WEIGHT
NOWHERE = 1 << 30  # the first of the ids that no object has


class Drone(rc.Replica, authority=rc.OWNER):
    x: int = 0


class Decree(rc.Message, by=rc.HOST):
    pass


class Pebble(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    x: int = 0

    @rc.call(to=rc.EVERYONE, by=rc.OWNER)
    def rattle(self) -> None:
        pass


class Sack(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    nested: list[list[int]] = rc.field(default_factory=list)
    members: set[int] = rc.field(default_factory=set)
    references: list[Drone | None] = rc.field(default_factory=list)
    text: str = ""

    def on_change(self, old: dict[str, object]) -> None:
        """To have one makes the server keep each former value."""


class Load(rc.Message):
    flags: list[list[bool]] = rc.field(default_factory=list)


SCHEMA = rc.Schema("flood", [Drone, Pebble, Sack, Decree, Load])
DECREE, LOAD = range(2)  # their codes, which go by name


class Flooder:
    """Each flood is a generator that yields between bursts."""

    def __init__(self, address: str) -> None:
        self.network, self.address = RealNetwork(), parse_address(address)
        self.name = address
        self.endpoint = Endpoint(self.network, self.network.open(self.address), Counters())

    def knocks(self) -> Iterator[None]:
        fields = wire.MAGIC, wire.PROTOCOL_VERSION, b"abc", bytes(32), bytes(16)
        knock = wire.KNOCK.pack(wire.HandshakeKind.KNOCK, *fields)
        while True:
            for _ in range(1000):
                self.endpoint.socket.send(knock, self.address)
            yield

    def hellos(self) -> Iterator[None]:
        """Descriptions of many sizes, so that some are just short enough to be parsed."""
        dials: list[Dial] = []
        for number in count():
            dials = [dial for dial in dials if not dial.ending]
            if len(dials) < DIALS:
                dials.append(self._dial(_description(hello.MAX_DESCRIPTION >> number % 6)))
            for dial in dials:
                dial.poll(self.network.now)
            yield

    def pieces(self) -> Iterator[None]:
        crumb = bytes([1 << 2 | Channel.ORDERED, 0, 1])  # its size and channel, offset and data
        frames = crumb * (MAX_STATE // len(crumb))

        def burst(link: Connection, number: int) -> None:
            for _ in range(100):
                packet = link._packets.seal(self.network.now, frames, None, None)
                self.endpoint.socket.send(packet, self.address)

        return self._as_client(burst)

    def messages(self) -> Iterator[None]:
        frame = _frame([notes.pack_note(notes.Post(DECREE, b""))] * MAX_NOTES_UPWARD, 0, 0)
        return self._as_client(lambda link, number: _keep_sending(link, frame))

    def steps(self) -> Iterator[None]:
        frame = _frame([], STEPS_PER_NOTE * MAX_NOTES_UPWARD // ROWS, ROWS)
        return self._as_client(lambda link, number: _keep_sending(link, frame))

    def records(self) -> Iterator[None]:
        """Each is older than the last, so that it has to be filed behind them."""
        opening, states = _frame([], 1, ROWS), [_state(NOWHERE - age) for age in range(500)]

        def burst(link: Connection, number: int) -> None:
            if number == 0:
                link.channels.send(Channel.ORDERED, opening)
            link.send(self.network.now, [states[(10 * number + n) % 500] for n in range(10)])

        return self._as_client(burst)

    def overweight(self) -> Iterator[None]:
        out = BitWriter()
        out.small(1, 1)
        out.small(MAX_ITEMS, 1)
        post = notes.Post(LOAD, out.take() + bytes(MAX_ITEMS // 8 + 1))
        frame = _frame([notes.pack_note(post)], 0, 0)
        return self._as_client(lambda link, number: _keep_sending(link, frame))

    def heavy_messages(self) -> Iterator[None]:
        out = BitWriter()
        out.small(LISTS, 1)
        for _ in range(LISTS):
            out.small(0, 1)
        frame = _frame([notes.pack_note(notes.Post(LOAD, out.take()))] * 60, 0, 0)
        return self._as_client(lambda link, number: _keep_sending(link, frame))

    # What an unmodified client can send

    def spawns(self) -> Iterator[None]:
        while True:
            client = yield from self._join()
            pebbles = [client.spawn(Pebble()) for _ in range(10_000)]
            while pebbles[-1].__entity__.proposed:
                yield _update(client)
            client.close()

    def despawns(self) -> Iterator[None]:
        client = yield from self._join()
        pebbles = [client.spawn(Pebble()) for _ in range(5000)]
        while pebbles[-1].__entity__.proposed:
            yield _update(client)
        for pebble in pebbles:
            client.despawn(pebble)
        while True:
            yield _update(client)

    def calls(self) -> Iterator[None]:
        client = yield from self._join()
        pebble = client.spawn(Pebble())
        while True:
            for _ in range(MAX_NOTES_UPWARD):
                pebble.rattle()
            yield _update(client)

    def nested(self) -> Iterator[None]:
        return self._writing("nested", lambda number, _: [[]] * (LISTS - number % 2))

    def members(self) -> Iterator[None]:
        return self._writing("members", lambda number, _: set(range(number, number + OBJECTS)))

    def references(self) -> Iterator[None]:
        return self._writing("references", lambda n, world: [world.get(1 + n % 2)] * OBJECTS)

    def text(self) -> Iterator[None]:
        size = MAX_WEIGHT * BYTES_PER_WEIGHT
        return self._writing("text", lambda number, _: "ab"[number % 2] * size)

    def edits(self) -> Iterator[None]:
        client = yield from self._join()
        sack = client.spawn(Sack(nested=[[]] * (LISTS - 1)))
        while True:
            yield _update(client)
            for _ in range(MAX_WEIGHT // (2 * EDIT_WEIGHT + COLLECTION_WEIGHT)):
                sack.nested.insert(0, sack.nested.pop(1))

    def _writing(self, name: str, value: Callable[[int, rc.World], object]) -> Iterator[None]:
        client = yield from self._join()
        sack = client.spawn(Sack())
        for number in count():
            setattr(sack, name, value(number, client.world))
            yield _update(client)
            while client._session.channels.queued > 1 << 20 and not client.closed:
                yield _update(client)

    def _join(self) -> Generator[None, None, rc.Client]:
        client = rc.Client(SCHEMA, self.name)
        while not client.ready:
            yield _update(client)
        return client

    def _dial(self, description: bytes) -> Dial:
        client_hello = hello.ClientHello("flooder", "", False, True, b"", description)
        options = {"hello": hello.pack_hello(client_hello), "endpoint": self.endpoint}
        return Dial(self.network, Counters(), self.address, channels=Channels(), **options)

    def _as_client(self, burst: Callable[[Connection, int], None]) -> Iterator[None]:
        while True:
            dial = self._dial(hello.pack_schema(SCHEMA))
            while not dial.connection and not dial.ending:
                dial.poll(self.network.now)
                yield
            link, numbers = dial.connection, count()
            while link and not link.ending:
                burst(link, next(numbers))
                link.send(self.network.now)
                self.endpoint.receive(self.network.now)
                link.inbox.clear()
                yield


def _update(client: rc.Client) -> None:
    client.update()
    time.sleep(0.001)


def _keep_sending(link: Connection, frame: bytes) -> None:
    if link.channels.queued < 1 << 20:
        link.channels.send(Channel.ORDERED, frame)


@cache
def _description(size: int) -> bytes:
    text = json.dumps({"game": "other", "classes": [[]] * (size // 3 - 20)}, separators=",:")
    return zlib.compress(text.encode())


def _frame(posts: list[bytes], rounds: int, rows: int) -> bytes:
    """It enters the same `rows` objects `rounds` times over."""
    head, out = BitWriter(), BitWriter()
    head.sized(1)
    head.small(len(posts), 0)
    for post in posts:
        head.blob(post)
    last = 0
    for id in [*range(NOWHERE, NOWHERE + rows)] * rounds:
        out.bits(1, 3)
        out.difference(id, last + 1, 0)
        out.bits(0b1_0_1_1_00_1, 7)  # class, reason, owner and epoch 0, no extra, and a row
        out.sized(0)
        last = id
    return LAST + head.take() + out.take()


def _state(tick: int) -> bytes:
    out = BitWriter()
    out.sized(tick)
    out.small(0, 1)
    out.flag(True)
    out.small(0, 1)
    out.bits(0b0_0001_0, 6)  # not early, a gap shift of 1, and no usual lane
    for _ in range(ROWS):
        out.bits(0b1_0_11, 4)  # the next alias, the packet's baseline, as usual
    out.small(0, 1)
    out.flag(False)
    return out.take()
