"""The depths at which a script can be written. Each, with a victim, makes a target."""

import functools

from fuzz.duel import game, mutation, script
from fuzz.duel.recording import record
from fuzz.duel.script import Cue, Kind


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


class Packets(Layer):
    scenes = game.SCENES[:4]

    def scripts(self, side):
        yield side.packets()


class Frames(Layer):
    def scripts(self, side):
        yield side.messages()
