"""The page's sections "Greetings" and "Notes", and what joins the other parts."""

import json
import zlib

from .bits import Reader, Writer
from .link import ORDERED, RESEND, SEQUENCED, STATE, VERSION, C, Channels, Connection, Handshake
from .link import ending as read_ending
from .schema import Agreement
from .values import Number, parse
from .world import World
from .wrapping import decompress

HELLO = parse("tuple[str, str, bool, bool, bytes, bytes, str, int]")
WELCOME = parse("tuple[int, float, float, float, bytes, str, bytes]")
POST = "tuple[int, bytes]"
NOTES = {
    code: (name, parse(f"tuple[{fields}]"))
    for code, name, fields in [
        (0, "Post", "int, bytes"),
        (1, "Invoke", "int, int, int, int, bytes"),
        (2, "Answer", "int, str | None, bytes"),
        (3, "LargeValue", "int, int, int, int, int, bytes"),
        (4, "Arrived", "int, str"),
        (5, "Departed", "int, str"),
        (6, "Relocated", "str"),
        (7, "Download", "tuple[str, ...]"),
        (8, "Farewell", f"int, {POST}"),
        (9, "Denied", "int, str"),
        (10, "Forgotten", "int"),
        (11, "KeyDestroyed", "str"),
        (12, "KeyUnknown", "str"),
        (13, "Audit", "int, int, tuple[int | None, ...]"),
        (14, "Loaded", "str"),
        (15, "Placed", "str"),
        (16, "Despawn", f"int, {POST} | None"),
        (17, "Give", "int, int"),
        (18, "Claim", "int, int"),
        (19, "Refresh", "int"),
        (20, "Unseen", "int"),
        (21, "Correction", "int, int, int, tuple[tuple[int, int, bytes], ...]"),
        (22, "Command", f"int, int, {POST} | None"),
        (23, "Inputs", "int, bytes"),
        (24, "Viewing", "int"),
        (29, "Whereabouts", "tuple[int, ...], tuple[int, ...]"),
        (30, "TookOver", "int"),
    ]
}
CODES = {name: code for code, (name, _) in NOTES.items()}
EARLY = ("Arrived", "Relocated", "Download", "Denied", "Whereabouts", "TookOver")


def pack_note(name, *fields):
    out = Writer()
    out.small(CODES[name], 1)
    NOTES[CODES[name]][1].write(out, fields)
    return out.bytes()


def read_note(source):
    name, kind = NOTES[source.small(1)]
    fields = kind.read(source)
    source.end()
    return name, *fields


class Stranger:
    """Give it datagrams with `receive`, and send those of `datagrams`."""

    def __init__(self, description, random, *, name="", loading=False, version=VERSION):
        self.description, self.random, self.version = description, random, version
        self.name, self.loading = name, loading
        self.channels, self.world, self.ticket = Channels(), None, b""
        self.notes, self.ready = [], False
        self._pieces, self._asides, self._tick = b"", [], 0
        self.dial()

    def dial(self):
        packed = zlib.compress(json.dumps(self.description).encode())
        hello = HELLO.pack((self.name, "", self.loading, True, self.ticket, packed, "", 0))
        self.handshake = Handshake(hello, self.random, self.version)
        self.connection = self.refusal = None
        self._resend_at = 0

    def datagrams(self, now):
        if self.connection:
            return [] if self.connection.ending else list(self.connection.datagrams(now))
        if self.refusal or now < self._resend_at:
            return []
        self._resend_at = now + RESEND
        return self.handshake.datagrams()

    def receive(self, datagram, now):
        if datagram[1:4] != self.handshake.id:
            return
        if datagram[0] >= 0x80 and self.connection:
            for channel, data in self.connection.receive(datagram, now):
                self._deliver(channel, data)
        elif datagram[0] < 0x80 and self.handshake.verdict is None:
            self.handshake.receive(datagram)
            if (verdict := self.handshake.verdict) and verdict[0] == 1:
                self._welcomed(*WELCOME.unpack(verdict[1:]))
            elif verdict:
                self.refusal = read_ending(verdict[1:])

    def _welcomed(self, player, tick_rate, grace, timeout, ticket, world, schema):
        self.connection = Connection(self.handshake, self.channels)
        self.player, self.tick_rate, self.ticket, self.world_name = player, tick_rate, ticket, world
        self.theirs = json.loads(zlib.decompress(schema)) if schema else self.description
        if self.world is None:
            self.agreement = Agreement(self.description, self.theirs)
            self.world = World(self.agreement, tick_rate)

    def _deliver(self, channel, data):
        if channel == STATE:
            self.world.read_state(data)
        elif channel != ORDERED:
            source = Reader(data)
            frame = source.sized()
            source.align()
            self._asides.append((frame, read_note(source)))
        elif data[0] == 1:
            self.world.met["piece"] += 1
            self._pieces += data[5:]
        else:
            self._frame(self._pieces + data[1:])
            self._pieces = b""
        while self._asides and self._asides[0][0] <= self.world.frames:
            self._note(self._asides.pop(0)[1])

    def _frame(self, data):
        source = Reader(data)
        tick = source.sized()
        notes = [read_note(Reader(source.blob())) for _ in range(source.small(0))]
        source.align()
        if (steps := data[source.at // 8 :])[1:] and steps[0] == 0:
            self.world.met["compressed steps"] += 1
            source = Reader(decompress(steps[1:]))
        self.world.frames += 1
        for note in (note for note in notes if note[0] in EARLY):
            self._note(note)
            if note[0] in ("Relocated", "Download"):
                self.world.start_view(tick)
                self.ready = note[0] == "Download"
            if note[0] == "Relocated":
                self.send(pack_note("Relocated", ""))
        self.world.read_steps(source, tick)
        for note in (note for note in notes if note[0] not in EARLY):
            self._note(note)

    def _note(self, note):
        self.notes.append(note)
        if note[0] == "LargeValue":
            self.world.large_value(*note[1:])

    def heard(self, name):
        return [note[1:] for note in self.notes if note[0] == name]

    # Messages and inputs

    def read_post(self, post):
        name, (fields, kind) = list(self.agreement.messages.items())[post[0]]
        return name, dict(zip(fields, kind.unpack(post[1]), strict=True))

    def post(self, name, **values):
        fields, kind = self.agreement.messages[name]
        return list(self.agreement.messages).index(name), kind.pack([values[f] for f in fields])

    def send_input(self, number, post):
        out = Writer()
        out.small(1, 2)
        out.small(0, 0)
        out.small(2 * 16, 6)
        out.flag(False)
        out.small(post[0], 0)
        out.blob(post[1])
        self.send_aside(SEQUENCED, pack_note("Inputs", number, out.bytes()))

    def exact_values(self, cls, data):
        source, values = Reader(data), {}
        for name, kind in self.agreement.predicted[cls].items():
            words = [
                source.bits(64) if source.flag() else source.small(2) for _ in range(kind.lanes)
            ]
            values[name] = (Number(False, kind.lanes) if kind.k else kind).value(words)
        source.end()
        return values

    # Sending

    def send(self, *notes, enter=None):
        """One frame. `enter` is an id, a class, an epoch and the values of some of its tables."""
        self._tick += 1
        out = Writer()
        out.sized(self._tick)
        out.small(len(notes), 0)
        for note in notes:
            out.blob(note)
        out.align()
        if enter:
            self._write_enter(out, *enter)
            out.bits(0, 3)
        self.channels.send(ORDERED, b"\0" + out.bytes())

    def _write_enter(self, out, id, cls, epoch, values):
        out.bits(1, 3)
        out.step(id, 1, 0)
        out.small(self.agreement.classes.index(cls), 0)
        out.bits(0, 2)
        out.small(self.player, 0)
        out.small(epoch, 0)
        out.flag(False)
        for code in self.agreement.tables_of(cls):
            fields = self.agreement.tables[code].fields
            out.flag(present := fields.keys() <= values.keys())
            for name, kind in fields.items() if present else ():
                kind.write(out, values[name]) if kind.lanes else out.blob(kind.pack(values[name]))

    def send_aside(self, channel, note):
        out = Writer()
        out.sized(0)
        self.channels.send(channel, out.bytes() + note)

    def close(self, detail):
        body = b"\0" + bytes(8) + f"closed {detail}".encode()
        return [self.connection.seal(C, body) for _ in range(5)]
