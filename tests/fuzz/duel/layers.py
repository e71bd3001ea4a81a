"""The depths at which a script can be written. Each, with a victim, makes a target."""

import functools

from fuzz.duel import game, mutation, script
from fuzz.duel.recording import record
from fuzz.duel.script import Cue, Kind
from replicast.nodes.shared.hello import Leg, Notice, ServerWelcome
from replicast.schema.records import pack, unpack


class Layer:
    scenes = game.SCENES

    def __init__(self, victim):
        self.victim = victim

    def opening(self, side):
        """What is performed before each input, to bring the victim this far."""
        return side.cues[: side.connected_at]

    def scripts(self, side):
        raise NotImplementedError

    def seeds(self):
        for scene in self.scenes:
            with mutation.watching():
                side = record(scene)[self.victim.address]
            yield from map(script.pack, self.scripts(side))

    def feed(self, data):
        self.victim().endure(self.opening(record()[self.victim.address]) + script.unpack(data))

    def mutate(self, data, random):
        """Much of a corpus is cut short by its first fault, so half of the work is on seeds."""
        cues = list(random.choice([script.unpack(data), random.choice(self._originals)]))
        for _ in range(random.randint(1, 3)):
            mutation.alter(cues, random, random.choice(self._originals))
        return script.pack(cues)

    @functools.cached_property
    def _originals(self):
        return [script.unpack(seed) for seed in self.seeds()]


class Datagrams(Layer):
    scenes = game.SCENES[:1]

    def opening(self, side):
        return []

    def scripts(self, side):
        cues = side.cues[: side.connected_at + 4]
        yield cues
        yield [Cue(Kind.STRAY, cue.data) if cue.kind is Kind.DATAGRAM else cue for cue in cues]
        yield [*cues[: side.greeting_at], *[Cue(Kind.UPDATE, b"\xff")] * 3, *cues]


class Greetings(Layer):
    scenes = game.SCENES[:1]

    def opening(self, side):
        return side.cues[: side.greeting_at]

    def scripts(self, side):
        rest = side.messages()[:10]
        yield [Cue(Kind.GREETING, side.greeting()), *rest]
        yield [Cue(Kind.DESCRIPTION, game.SCHEMA._description.encode()), *rest]
        yield side.parts()[:8]
        if self.victim.address == game.CLIENT:
            yield Cue(Kind.GREETING, b"\0full the server is full"), Cue(Kind.UPDATE)
            yield _through_a_gateway(side)


def _through_a_gateway(side):
    """An empty welcome, a notice of the zone's, and then the zone's packets in a tunnel."""
    leg = Leg(b"tun", b"session", "north", 1, unpack(ServerWelcome, side.greeting()[1:]))
    notice = pack(Notice(1.0, 5.0, ("gateway:7777",), pack(leg)))
    with mutation.watching():
        unpack(Leg, unpack(Notice, notice).leg)
    cues = [Cue(Kind.GREETING, b"\1"), Cue(Kind.UPDATE), Cue(Kind.ORDERED, notice)]
    for number, (kind, data) in enumerate(side.packets()[:6], start=10):
        carried = bytes([0x88, number, 0]) + data[:1] + leg.tunnel + data[1:]
        cues.append(Cue(kind, carried if kind is Kind.PACKET else data))
    return [*cues, *[Cue(Kind.UPDATE, b"\x20")] * 3]


class Packets(Layer):
    scenes = game.SCENES[:4]

    def scripts(self, side):
        yield side.packets()


class Frames(Layer):
    def scripts(self, side):
        yield side.messages()
