"""The classes that every node shares: the objects, the controls, and the method that flies a ship.

All of the game's state is in these fields, and every deadline is a value of `Match.clock`. Any node
that holds the world could therefore take over the game.
"""

import enum
from collections import deque
from typing import Final, NamedTuple

import replicast as rc
from replicast.demos.arena.terrain import MIDDLE, clearance, collide, direction, distance_to
from replicast.demos.comparison import Rounding

SECOND: Final = 30  # ticks
GOAL: Final = 60  # points that win a round
HEALTH: Final = 100
RADIUS: Final = 17.0  # of a ship
THRUST: Final = 1250.0
DRAG: Final = 3.6  # the share of its speed that a ship loses in a second
DASH: Final = 620.0
RANGE: Final = 480.0  # of a beam
BEAM_WIDTH: Final = 5.0
BEAM_DAMAGE: Final = 18
SPREAD: Final = (0, -7, 7)  # degrees, of the trident's beams
GUN_TICKS: Final = 7
DASH_TICKS: Final = 45
MINE_TICKS: Final = 90
MAX_NAME: Final = 16
MAX_CHAT: Final = 80
MAX_LINES: Final = 7

PLACE: Final = Rounding(precision=0.1)
ANGLE: Final = Rounding(precision=0.5, wrap=360)
SPEED: Final = Rounding(precision=8)
ROUNDED: Final = {"pos": PLACE, "heading": ANGLE, "velocity": SPEED}


class Keys(rc.Input):
    """The controls that a player holds during one tick. `aim` is in degrees."""

    up: bool = False
    down: bool = False
    left: bool = False
    right: bool = False
    fire: bool = False
    mine: bool = False
    dash: bool = False
    aim: float | None = rc.field(default=None, precision=ANGLE.precision, wrap=ANGLE.wrap)


class Beam(NamedTuple):
    """A shot that is waiting to be drawn."""

    ship: "Ship"
    end: rc.Vec2
    hit: bool


class Blast(NamedTuple):
    """An explosion that is waiting to be drawn."""

    pos: rc.Vec2
    hue: int
    radius: float


class Match(rc.Replica):
    """The single object that holds the game's clock and the state of the round."""

    clock: int = 0
    paused: bool = False
    crowd: int = rc.field(delivery="reliable")  # bots make the ships up to this many
    winner: "Ship | None" = rc.field(default=None, delivery="reliable")
    resumes: int = 0  # when the next round starts, if this one is over
    cues: deque[Beam | Blast] = rc.local(default_factory=lambda: deque(maxlen=256))  # to be drawn

    @rc.call(to=rc.EVERYONE, delivery="unreliable")
    def blast(self, pos: rc.Vec2, hue: int, radius: float) -> None:
        """Queue an explosion to be drawn on every node."""
        self.cues.append(Blast(pos, hue, radius))

    def announce(self, about: "Ship", text: str) -> None:
        """Add a line about a ship to the chat, and remove the oldest lines beyond the limit."""
        node = self.net.node
        node.spawn(Line(who=about.name, hue=about.hue, text=text, made=self.clock))
        for line in node.world.all(Line)[:-MAX_LINES]:
            node.despawn(line)


class Line(rc.Replica):
    """A line of chat or news.

    It is an object and not a message, so that late joiners see it too.
    """

    who: str
    hue: int
    text: str
    made: int


class Ship(rc.Replica):
    """A spaceship. A player owns it, or a bot flies it if it has no owner."""

    name: str = rc.field(max_length=MAX_NAME, delivery="reliable")
    hue: int = rc.field(min=0, max=359, delivery="reliable")
    score: int = rc.field(default=0, delivery="reliable")
    kills: int = rc.field(default=0, delivery="reliable")
    deaths: int = rc.field(default=0, delivery="reliable")

    health: int = rc.field(default=HEALTH, min=0, max=HEALTH)
    attacker: "Ship | None" = None
    hurt_at: int = 0
    returns: int = 0  # when the wrecked ship respawns, or when it last did

    pos: rc.Vec2 = rc.field(precision=PLACE.precision, smooth=True, predicted=True)
    velocity: rc.Vec2 = rc.field(default=rc.Vec2(), precision=SPEED.precision, predicted=True)
    heading: float = rc.field(
        default=0.0, precision=ANGLE.precision, wrap=ANGLE.wrap, smooth=True, predicted=True
    )
    gun_wait: int = rc.field(default=0, predicted=True)
    dash_wait: int = rc.field(default=0, predicted=True)
    mine_wait: int = rc.field(default=0, predicted=True)
    beams: int = rc.field(default=0, predicted=True)  # fired so far
    beams_shown: int = rc.local(default=0)

    @rc.predict
    def fly(self, keys: Keys, dt: float) -> None:
        """Apply one tick of input. This runs on the server, and ahead of it on the ship's owner."""
        if not self.health or match_in(self.net.world).paused:
            return
        self.gun_wait = max(0, self.gun_wait - 1)
        self.dash_wait = max(0, self.dash_wait - 1)
        self.mine_wait = max(0, self.mine_wait - 1)
        if keys.aim is not None:
            self.heading = keys.aim
        push = rc.Vec2(keys.right - keys.left, keys.down - keys.up).normalized()
        velocity = self.velocity * (1 - DRAG * dt) + push * THRUST * dt
        if keys.dash and not self.dash_wait:
            self.dash_wait = DASH_TICKS
            velocity += (push if any(push) else direction(self.heading)) * DASH
        if keys.mine and not self.mine_wait:
            self.mine_wait = MINE_TICKS
            self.net.node.spawn(Mine(pos=self.pos, layer=self), self.net.owner)
        if keys.fire and not self.gun_wait:
            self.gun_wait = GUN_TICKS
            for turn in SPREAD if self.holds(Item.TRIDENT) else SPREAD[:1]:
                self.beams += 1
                if not self.net.replaying:
                    self._shoot(direction(self.heading + turn))
        self.pos, self.velocity = collide(self.pos + velocity * dt, velocity, RADIUS)

    def _shoot(self, way: rc.Vec2) -> None:
        """Fire a beam, and test it against the other ships where the shooter saw them."""
        reach, victim = min(RANGE, clearance(self.pos, way)), None
        with self.net.node.rewind(self.net.owner) as past:
            for ship in past.all(Ship):
                distance = distance_to(self.pos, way, ship.pos, RADIUS + BEAM_WIDTH)
                if ship is not self and ship.health and distance < reach:
                    reach, victim = distance, ship
        end = self.pos + way * reach
        if self.net.predicting:
            self._show_beam(self.beams, end, victim is not None)
            return
        self.flash(self.beams, end, victim is not None)
        if victim:
            victim.hurt(BEAM_DAMAGE, self)

    @rc.call(to=rc.EVERYONE, delivery="unreliable")
    def flash(self, number: int, end: rc.Vec2, hit: bool) -> None:
        """Show a beam on every node that has not already predicted it."""
        if number > self.beams_shown:  # else it was shown when it was predicted
            self._show_beam(number, end, hit)

    def _show_beam(self, number: int, end: rc.Vec2, hit: bool) -> None:
        self.beams_shown = number
        match_in(self.net.world).cues.append(Beam(self, end, hit))

    @rc.call(by=rc.OWNER)
    def say(self, text: str) -> None:
        """Post a chat line from the ship's owner."""
        if text := printable(text[:MAX_CHAT]):
            match_in(self.net.world).announce(self, f": {text}")

    def hurt(self, damage: int, attacker: "Ship | None") -> None:
        """Take damage, unless the ship is protected. A shield halves the damage."""
        if self.health and not self.protected:
            self.health = max(0, self.health - (damage // 2 if self.holds(Item.SHIELD) else damage))
            self.attacker, self.hurt_at = attacker, match_in(self.net.world).clock

    @property
    def protected(self) -> bool:
        """Whether the ship is invulnerable, as it is just after it appears and between rounds."""
        match = match_in(self.net.world)
        return match.clock < max(self.returns + SECOND, match.resumes)

    def holds(self, item: "Item") -> bool:
        """Return whether the ship is carrying this kind of item."""
        return any(it.item is item and it.holder is self for it in self.net.world.all(Pickup))


class Mine(rc.Replica):
    """A mine that a ship has laid.

    `Ship.fly` spawns it, so its player sees it without waiting for the server.
    """

    pos: rc.Vec2 = rc.field(precision=PLACE.precision)
    layer: Ship | None
    laid: int = 0


class Item(enum.StrEnum):
    """The kinds of pickup."""

    CROWN = "crown"
    TRIDENT = "trident"
    SHIELD = "shield"
    NOVA = "nova"


class Pickup(rc.Replica, orphans="host"):
    """An item that ships can collect. The player whose ship holds it is its owner."""

    item: Item = rc.field(delivery="reliable")
    holder: Ship | None = rc.field(default=None, delivery="reliable")
    pos: rc.Vec2 = rc.field(default=MIDDLE, precision=PLACE.precision)
    since: int = 0  # when it was taken, or when it appears
    triggered: bool = False

    @rc.call(by=rc.OWNER)
    def trigger(self) -> None:
        """Set the item off, if it is a nova. Only its owner may call this."""
        self.triggered = self.item is Item.NOVA


def match_in(world: rc.World) -> Match:
    """Return the world's one `Match` object."""
    return world.all(Match)[0]


def printable(text: str) -> str:
    """Remove unprintable characters and surrounding spaces from text that a player wrote."""
    return "".join(filter(str.isprintable, text)).strip()


CLASSES: Final = (Keys, Match, Line, Ship, Mine, Pickup)
