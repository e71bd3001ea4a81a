"""Random play, compared tick by tick with a model that knows nothing of the library's insides."""

import math
import random
from dataclasses import dataclass, field

import pytest
from games import join, serve, settle
from replication.watching import TICK

import replicast as rc
from replicast.testing import Network


class Flat(rc.Replica, position="pos"):
    pos: rc.Vec2


class Solid(rc.Replica, position="pos"):
    pos: rc.Vec3


class Ruled(Flat):
    pass


class Beacon(Flat, always_visible=True):
    pass


class Kept(Solid, keep=True):
    pass


def place(obj):
    return (*obj.pos, 0)[:3]


@dataclass
class Viewer:
    client: rc.Client
    player: rc.Player
    points: dict | None = None
    near: set = field(default_factory=set)
    pins: dict = field(default_factory=dict)
    banned: set = field(default_factory=set)

    def look(self, objects):
        self.near = {
            obj
            for obj in objects
            for anchor, (radius, margin) in (self.points or {}).items()
            if math.dist(place(obj), place(anchor)) <= radius + margin * (obj in self.near)
        }

    def standing(self, obj):
        if obj.net.owner is self.player:
            return "own"
        if obj in self.pins:
            return "seen" if self.pins[obj] else "forbidden"
        if isinstance(obj, Beacon):
            return "seen"
        if obj.net.groups and not obj.net.groups & self.player.groups:
            return "forbidden"
        if isinstance(obj, Ruled) and obj in self.banned:
            return "forbidden"
        return "seen" if self.points is None or obj in self.near else "far"

    def sees(self, member, tie):
        if self.standing(member) == "forbidden":
            return False
        standings = {self.standing(obj) for obj in tie}
        return "own" in standings or ("seen" in standings and "forbidden" not in standings)

    def held(self):
        return {obj.net.id for obj in self.client.world.all(rc.Replica) if obj.net.in_view}


class Play:
    def __init__(self, net, seed):
        self.rng = random.Random(seed)
        self.server, schema = serve(net, Flat, Solid, Ruled, Beacon, Kept)
        clients = [join(net, schema, name) for name in "abc"]
        self.viewers = [Viewer(*pair) for pair in zip(clients, self.server.players, strict=True)]
        self.server.rule(Ruled)(lambda obj, player: obj not in self.viewers[player.id - 1].banned)
        self.ties = {}  # every live object's
        for _ in range(40):
            self.spawn(None, None)

    def tick(self):
        actions = [self.walk] * 6 + [self.teleport, self.spawn, self.despawn, self.watch]
        actions += [self.unwatch, self.pin, self.group, self.ban, self.give, self.tie, self.untie]
        for action in self.rng.choices(actions, k=self.rng.choice([0, 1, 6])):
            action(self.rng.choice(list(self.ties)), self.rng.choice(self.viewers))
        self.server.step()
        for viewer in self.viewers:
            viewer.look(self.ties)

    def expected(self, viewer):
        return {obj.net.id for obj, tie in self.ties.items() if viewer.sees(obj, tie)}

    def somewhere(self, cls):
        return [self.rng.uniform(-100, 100) for _ in range(3 if issubclass(cls, Solid) else 2)]

    def spawn(self, *_):
        cls = self.rng.choice([Flat, Flat, Solid, Solid, Ruled, Ruled, Beacon, Kept])
        obj = self.server.spawn(cls(pos=self.somewhere(cls)))
        self.ties[obj] = {obj}

    def despawn(self, obj, _):
        self.server.despawn(obj)
        self.ties.pop(obj).remove(obj)

    def walk(self, obj, _):
        obj.pos = [each + self.rng.uniform(-15, 15) for each in obj.pos]

    def teleport(self, obj, _):
        obj.pos = self.somewhere(type(obj))

    def watch(self, obj, viewer):
        radius, margin = self.rng.choice([0, 3, 40, 40, 90, 1e4]), self.rng.choice([0, 20])
        viewer.player.see_around(obj, radius, margin=margin)
        alive = {anchor: size for anchor, size in (viewer.points or {}).items() if anchor.net.alive}
        viewer.points = alive | {obj: (radius, margin)}

    def unwatch(self, _, viewer):
        if viewer.points:
            anchor = self.rng.choice(list(viewer.points))
            viewer.player.stop_seeing_around(anchor)
            del viewer.points[anchor]

    def pin(self, obj, viewer):
        viewer.pins[obj] = shown = self.rng.choice([True, False, None])
        calls = {True: self.server.show, False: self.server.hide}
        calls.get(shown, self.server.reset_visibility)(obj, viewer.player)
        if shown is None:
            del viewer.pins[obj]

    def group(self, obj, viewer):
        self.rng.choice([obj.net, viewer.player]).groups = self.rng.sample(
            range(3), self.rng.randrange(3)
        )

    def ban(self, obj, viewer):
        viewer.banned ^= {obj}
        self.server.reconsider(*self.rng.choice([(obj, viewer.player), (obj,), ()]))

    def give(self, obj, viewer):
        self.server.give(obj, self.rng.choice([viewer.player, None, None]))

    def tie(self, obj, _):
        other = self.rng.choice(list(self.ties))
        self.server.tie(obj, other)
        tie = self.ties[obj] | self.ties[other]
        self.ties |= dict.fromkeys(tie, tie)

    def untie(self, obj, _):
        self.server.untie(obj)
        self.ties[obj].remove(obj)
        self.ties[obj] = {obj}


@pytest.mark.parametrize("seed", range(8))
def test_every_client_holds_what_the_model_says_after_every_tick(seed):
    net = Network(seed=seed)
    play = Play(net, seed)
    net.pause(play.server)

    for tick in range(200):
        play.tick()
        net.run(TICK)
        for viewer in play.viewers:
            assert viewer.held() == play.expected(viewer), f"tick {tick}"


@pytest.mark.parametrize("budget", [None, 1000])
def test_every_client_comes_to_hold_what_the_model_says(net, budget):
    play = Play(net, 100)
    for viewer in play.viewers:
        viewer.player.budget = budget

    for _ in range(3):
        for _ in range(60):
            play.tick()
            net.run(TICK / 2)
        settle(net, 8)
        for viewer in play.viewers:
            assert viewer.held() == play.expected(viewer)
