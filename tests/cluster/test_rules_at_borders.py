"""A rule that runs on a ghost never lets through a value that was written after its input."""

import pytest
from cluster.realm import Rig, atlas

import replicast as rc

SECRET = 7


class Gem(rc.Replica):
    cloaked: bool = False
    secret: int = rc.field(default=0, delivery="reliable")


class Badge(rc.Component):
    secret: int = rc.field(default=0, delivery="reliable")


class Spy(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(105, 50)
    cloaked: bool = False
    surely_cloaked: bool = rc.field(default=False, delivery="reliable")
    slowly_cloaked: bool = rc.field(default=False, rate=1)
    secret: int = rc.field(default=0, delivery="reliable")
    plain_secret: int = 0
    gems: list[Gem | None] = rc.field(default_factory=list, contains=True)


class Trader(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(105, 50)
    cloaked: bool = False
    secret: int = rc.field(default=0, delivery="reliable", visible=lambda it, _: not it.cloaked)
    gems: list[Gem | None] = rc.field(
        default_factory=list, contains=True, visible=lambda it, _: not it.cloaked
    )


class Chest(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(105, 50)
    gems: list[Gem | None] = rc.field(default_factory=list, contains=True)


def setup(zone):
    zone.rule(Spy)(lambda spy, _: not (spy.cloaked or spy.surely_cloaked or spy.slowly_cloaked))
    zone.rule(Gem)(lambda gem, _: not gem.cloaked)


def itself(obj):
    return obj


def gem(obj):
    return obj.gems[0]


def badge(obj):
    return obj.net.get(Badge)


CASES = {
    "a reliable secret": (Spy, itself, "cloaked", itself, "secret"),
    "a reliable input": (Spy, itself, "surely_cloaked", itself, "plain_secret"),
    "an input with a rate": (Spy, itself, "slowly_cloaked", itself, "plain_secret"),
    "one group": (Spy, itself, "cloaked", itself, "plain_secret"),
    "a component": (Spy, itself, "cloaked", badge, "secret"),
    "contents": (Spy, itself, "cloaked", gem, "secret"),
    "a rule on contents": (Chest, gem, "cloaked", gem, "secret"),
    "a field's rule": (Trader, itself, "cloaked", itself, "secret"),
    "a field's rule on contents": (Trader, itself, "cloaked", gem, "secret"),
}


@pytest.fixture(scope="module")
def border():
    schema = rc.Schema("spies", [Gem, Badge, Spy, Trader, Chest])
    rig = Rig(atlas(setup, schema, zones=[], tick_rate=10, lease=3, timeout=3), step=0.1)
    return rig, rig.join()


@pytest.mark.parametrize("despawn", [False, True], ids=["kept", "despawned"])
@pytest.mark.parametrize("case", CASES)
def test_a_secret_does_not_overtake_the_input_of_a_rule(border, case, despawn, monkeypatch):
    (rig, client), (cls, ruled, input, holder, name) = border, CASES[case]
    zone = rig["1,0"]
    obj = zone.spawn(cls(gems=[zone.spawn(Gem())]))
    obj.net.add(Badge())
    rig.net.run(0.6)
    rig.net.run_until(lambda: zone.tick % 10 == 1)  # so that a rate holds a write back
    copy = client.world.get(holder(obj).net.id)
    assert copy is not None

    setattr(ruled(obj), input, True)
    rig.bus.loss = 1
    rig.net.run(0.1)
    rig.bus.loss = 0
    setattr(holder(obj), name, SECRET)
    if despawn:
        zone.despawn(obj)
    for _ in range(12):
        rig.net.run(0.1)
        assert getattr(copy, name) != SECRET
    if not despawn:
        setattr(ruled(obj), input, False)
        rig.net.run_until(lambda: getattr(client.world.get(copy.net.id), name, 0) == SECRET, 2)
        zone.despawn(obj)
