"""A small game that keeps every counter turning, and checks what it is sent as it goes.

It remembers nothing of a player who has left, so that any memory which stays is replicast's.
"""

import logging
from contextlib import contextmanager
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler

import replicast as rc

TILE = 100  # ships fly to and fro over x = TILE, which in a cluster is a border
PATIENCE = 60  # seconds for a reply


class Keys(rc.Input):
    steer: int = rc.field(default=0, min=-20, max=20)
    fire: bool = False


class Shot(rc.Replica):
    """Predicted, and so named by an input's number."""


class Kite(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    height: int = 0
    tail: list[int] = rc.field(default_factory=list)


class Ship(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(TILE - 10, 50), smooth=True, predicted=True)
    firing: bool = rc.field(default=False, predicted=True)
    kite: Kite | None = None
    score: int = rc.field(default=0, visible=rc.OWNER)

    @rc.predict
    def fly(self, keys: Keys, dt: float) -> None:
        self.pos = rc.Vec2(min(max(self.pos.x + keys.steer, TILE - 40), TILE + 40), 50)
        if keys.fire and not self.firing:
            self.net.node.spawn(Shot(), owner=self.net.owner)
        self.firing = keys.fire

    @rc.call(timeout=PATIENCE)
    def moor(self, kite: Kite | None, number: int) -> int:
        self.kite, self.score = kite, number
        return -number

    @rc.call(to=rc.OWNER)
    def hail(self, number: int) -> int:
        return -number


class Flag(rc.Replica, authority=rc.OWNER, orphans="host"):
    """Passed from player to player, which raises its epoch."""

    waves: int = 0


class Ordered(rc.Message):
    number: int


class Unordered(rc.Message, delivery="unordered"):
    number: int


class Unreliable(rc.Message, delivery="unreliable"):
    number: int


MESSAGES = [Ordered, Unordered, Unreliable]
SCHEMA = rc.Schema("soak", [Keys, Shot, Kite, Ship, Flag, *MESSAGES])


@dataclass
class MessageExchange:
    """With one other node. Each number goes once in every delivery."""

    sent: int = 0
    ordered: int = 0
    unordered: int = 0  # all up to this have come
    early: set[int] = field(default_factory=set)
    unreliable: int = 0

    def write(self, node, to):
        self.sent += 1
        for cls in MESSAGES:
            node.send(cls(number=self.sent), to)

    def read(self, message):
        number = message.number
        if isinstance(message, Ordered):
            assert number == self.ordered + 1, f"{message} came after {self.ordered}"
            self.ordered = number
        elif isinstance(message, Unreliable):
            assert number > self.unreliable, f"{message} came after {self.unreliable}"
            self.unreliable = number
        else:
            assert number > self.unordered and number not in self.early, f"{message} came twice"
            self.early.add(number)
            while self.unordered + 1 in self.early:
                self.unordered += 1
                self.early.remove(self.unordered)

    def assert_has_all_of(self, other):
        assert self.ordered == self.unordered == other.sent, f"{self} lacks some of {other.sent}"
        assert self.unreliable > other.sent - 20, f"{self} hears nothing unreliable"


class Hosting:
    """What a host does. The zones of a cluster share one."""

    def __init__(self):
        self.messages = {}  # by player id

    def setup(self, node):
        @node.on(rc.Joined)
        def welcome(event):
            if is_host(node):
                ship = node.spawn(Ship(), owner=event.player)
                event.player.see_around(ship, radius=50)

        if not isinstance(node, rc.Peer):  # where players write to each other instead
            node.on(rc.Joined)(lambda e: self.messages.setdefault(e.player.id, MessageExchange()))
            node.on(rc.Left)(lambda event: self.messages.pop(event.player.id))
            for cls in MESSAGES:
                node.on(cls)(lambda message: self.messages[message.net.sender.id].read(message))

    def act(self, node, beat):
        for shot in node.world.all(Shot):
            node.despawn(shot)
        players = node.players
        for player in players:
            if player.id in self.messages:
                self.messages[player.id].write(node, player)
        for flag in node.world.all(Flag) if players and beat % 4 == 0 else ():
            node.give(flag, players[beat // 4 % len(players)])


class Playing:
    """What a client or a peer does."""

    def __init__(self, node):
        self.node = node
        self.messages = {}  # by player id, or 0 for the server
        self.replies = {}  # that are awaited, by the number that was asked about
        self.answers = self.shots = 0
        self.guesses = []  # predicted shots, with the ids that they had at first
        self._kite = None
        for cls in MESSAGES:
            node.on(cls)(lambda message: self._with(message.net.sender).read(message))
        node.on(rc.Left)(lambda event: self.messages.pop(event.player.id, None))
        node.on(rc.Spawned, Shot)(self._fired)

    def _with(self, player):
        return self.messages.setdefault(player.id if player else 0, MessageExchange())

    def _fired(self, event):
        if event.obj.net.mine:
            self.guesses.append((event.obj, event.obj.net.id))

    def act(self, beat):
        node = self.node
        node.set_input(Keys(steer=2 if beat // 8 % 2 else -2, fire=beat % 2 == 0))
        for player in node.players if isinstance(node, rc.Peer) else [None]:
            if player is not node.player:
                self._with(player).write(node, player)
        if self._kite is None or not self._kite.net.alive:
            self._kite = node.spawn(Kite(), owner=node.player)
        self._kite.height += 1
        self._kite.tail.append(beat)
        for flag in node.world.all(Flag):
            if flag.net.owner is node.player:
                flag.waves += 1
        for ship in node.world.all(Ship):
            if ship.net.owner is node.player:
                self.replies[beat] = ship.moor(self._kite, beat)
        if beat % 3 == 0:
            node.despawn(self._kite)
        self.collect()

    def rest(self):
        self.node.set_input(Keys())

    def collect(self):
        for number, reply in list(self.replies.items()):
            if reply.done:
                assert self.replies.pop(number).result() == -number
                self.answers += 1
        self.shots += sum(shot.net.id != id for shot, id in self.guesses)
        self.guesses = [(shot, id) for shot, id in self.guesses if shot.net.id == id]
        self.guesses = [guess for guess in self.guesses if guess[0].net.alive]


def is_host(node):
    return not isinstance(node, rc.Peer) or node.is_host


@contextmanager
def no_warnings():
    """A host only logs what its handlers raise over a player's message, so the log is checked."""
    log, heard = logging.getLogger("replicast"), BufferingHandler(1 << 30)
    heard.setLevel(logging.WARNING)
    heard.addFilter(lambda record: "not compiled" not in str(record.msg))
    log.addHandler(heard)
    try:
        yield
    finally:
        log.removeHandler(heard)
        assert not heard.buffer, heard.format(heard.buffer[0])
