"""Who may see what, from what the game has asked for and nothing of replicast's own."""

import enum
import math
from dataclasses import dataclass, field

from simulation.classes import is_ally, kind, places_of

ROUNDING = 0.05  # a distance this near to a limit may fall on either side


class Standing(enum.IntEnum):
    FORBIDDEN = enum.auto()
    FAR = enum.auto()
    EITHER = enum.auto()  # in a viewpoint's margin
    SEEN = enum.auto()
    OWN = enum.auto()


@dataclass
class PlayerInterest:
    pins: dict = field(default_factory=dict)
    viewpoints: dict | None = None

    def look_from(self, anchor, radius, margin):
        self.viewpoints = (self.viewpoints or {}) | {anchor: (radius, margin)}


class Interest:
    def __init__(self):
        self.fog = 0
        self.limited = set()  # the players who have ever had a viewpoint or a budget
        self.ties = {}  # the ids that each id is tied to, its own included
        self._interests = {}
        self._trails = {}  # where each object with a rate has been in its last period

    def trace(self, objects, ticks):
        trails = self._trails
        self._trails = {obj: [*trails.get(obj, ())[-ticks:], _position(obj)] for obj in objects}

    def _places(self, obj):
        return {_position(obj), *self._trails.get(obj, ())}

    def of(self, player):
        return self._interests.setdefault(player.id, PlayerInterest())

    def moved(self, player):
        """Their viewpoints stay behind, and having had any still keeps far objects from them."""
        had_viewpoints = self.of(player).viewpoints is not None
        self._interests[player.id] = PlayerInterest(viewpoints={} if had_viewpoints else None)

    def tie(self, *objects):
        ids = {id for obj in objects for id in self.ties.get(obj.net.id, [obj.net.id])}
        self.ties |= dict.fromkeys(ids, ids)

    def untie(self, obj):
        self.ties.pop(obj.net.id, set()).discard(obj.net.id)

    def despawned(self, obj, players):
        self.untie(obj)
        for player in players:
            if (self.of(player).viewpoints or {}).pop(obj, None):
                player.stop_seeing_around(obj)

    def passes(self, obj, player):
        """The game's rule."""
        if kind(obj) == "Rock":
            return (obj.net.id + self.fog + player.id) % 4 > 0
        return kind(obj) != "Scout" or obj.cloak != player.id % 3

    def sees(self, player, obj, anywhere=False):
        """True, False, or None where either is right. With `anywhere`, distance does not count."""
        net = obj.net
        if net.parent is not None:
            allowed = self._standing(player, obj) is not Standing.FORBIDDEN
            return allowed and self.sees(player, net.parent, anywhere)
        for container, name in places_of(obj) if kind(obj) == "Loot" else ():
            owners, allies = container.net.owner is player, name == "drawers"
            opened = (
                is_ally(container, player) if allies else owners or name not in ("safe", "right")
            )
            allowed = opened and self._standing(player, obj) is not Standing.FORBIDDEN
            return allowed and self.sees(player, container, anywhere)
        members = filter(None, map(net.world.get, self.ties.get(net.id, [net.id])))
        standings = [self._standing(player, member) for member in members]
        best = max(standings)
        if self._standing(player, obj) is Standing.FORBIDDEN:
            return False
        if best is not Standing.OWN and Standing.FORBIDDEN in standings:
            return False
        return anywhere or (None if best is Standing.EITHER else best >= Standing.SEEN)

    def _standing(self, player, obj):
        interest, net = self.of(player), obj.net
        if net.owner is player:
            return Standing.OWN
        if kind(obj) in ("Diary", "Cache"):
            return Standing.FORBIDDEN
        if (pin := interest.pins.get(net.id)) is not None:
            return Standing.SEEN if pin else Standing.FORBIDDEN
        if (net.groups and not net.groups & player.groups) or not self.passes(obj, player):
            return Standing.FORBIDDEN
        if interest.viewpoints is None or _position(obj) is None:
            return Standing.SEEN
        standing = Standing.FAR
        for anchor, (radius, margin) in interest.viewpoints.items():
            distances = [math.dist(a, b) for a in self._places(obj) for b in self._places(anchor)]
            if max(distances) < radius - ROUNDING:
                return Standing.SEEN
            if min(distances) < radius + margin + ROUNDING:
                standing = Standing.EITHER
        return standing


def _position(obj):
    if kind(obj) == "Rock":
        return obj.x, obj.y, 0
    return (*obj.pos, 0)[:3] if hasattr(obj, "pos") else None
