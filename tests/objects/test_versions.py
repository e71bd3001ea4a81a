import enum

import pytest
from games import ADDRESS, copy_of, join, record, serve, settle

import replicast as rc
from replicast.testing import Network


def old_build():
    class Ship(rc.Replica, authority=rc.OWNER):
        name: str
        x: float = 0.0
        cargo: list[str] = rc.field(default_factory=list)

    class Chat(rc.Message):
        text: str

    return Ship, Chat


def new_build():
    class Asteroid(rc.Replica):
        pass

    class Ship(rc.Replica, authority=rc.OWNER):
        armour: int = 5
        cargo: list[str] = rc.field(default_factory=list)
        badges: set[int] = rc.field(default_factory=set)
        x: float = 0.0
        mined: Asteroid | None = rc.field(default=None, authority=rc.HOST)
        name: str

    class Chat(rc.Message):
        channel: int = 1
        text: str

    class Boom(rc.Message):
        pass

    return Ship, Chat, Asteroid, Boom


@pytest.mark.parametrize("builds", [(old_build, new_build), (new_build, old_build)])
def test_builds_that_differ_by_additions_play_together(net, builds):
    ours, theirs = (build() for build in builds)
    server, _ = serve(net, *ours)
    client = join(net, rc.Schema("test", theirs))
    heard = record(server, ours[1])
    ship = server.spawn(ours[0](name="a", cargo=["ore"]), owner=server.players[0])
    settle(net)
    copy_of(ship, client).x = 2.5
    copy_of(ship, client).cargo.append("ice")
    client.send(theirs[1](text="hi"))
    settle(net)
    assert (ship.x, ship.cargo, heard) == (2.5, ["ore", "ice"], [ours[1](text="hi")])
    assert [obj.armour for obj in (ship, copy_of(ship, client)) if hasattr(obj, "armour")] == [5]


def test_what_a_build_lacks_is_sent_only_to_the_others(net):
    ship_class, _, asteroid, boom = classes = new_build()
    server, schema = serve(net, *classes)
    old, new = join(net, rc.Schema("test", old_build()), "old"), join(net, schema, "new")
    booms = record(new, boom)
    ship = server.spawn(ship_class(name="a", mined=server.spawn(asteroid())))
    settle(net)
    ship.badges.add(1)
    ship.armour, ship.x = 9, 1.0
    server.send(boom())
    settle(net)
    assert (len(old.world), len(new.world), len(booms)) == (1, 2, 1)
    assert (copy_of(ship, old).x, copy_of(ship, new).badges) == (1.0, {1})


def ship(annotations, options=None, **defaults):
    body = {"__annotations__": annotations, **defaults}
    return type(rc.Replica)("Ship", (rc.Replica,), body, **options or {})


TEAM = enum.Enum("Team", "RED BLUE")


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        (ship({"x": int, "team": TEAM}), "Ship.x"),
        (ship({"x": float, "team": TEAM}, x=rc.field(precision=0.1)), "Ship.x"),
        (ship({"x": float, "team": TEAM}, x=rc.field(authority=rc.OWNER)), "Ship.x"),
        (ship({"x": float, "team": TEAM}, x=rc.field(smooth=True)), "Ship.x"),
        (ship({"team": TEAM}), "Ship.x"),
        (ship({"x": float, "team": TEAM, "fuel": int}), "Ship.fuel"),
        (ship({"x": float, "team": enum.Enum("Team", "RED GREEN")}), "Ship.team"),
        (ship({"x": float, "team": TEAM}, {"keep": True}), "keep is the default on the host"),
    ],
)
def test_any_other_difference_is_refused_by_name(theirs, named):
    net = Network(seed=1)
    serve(net, ship({"x": float, "team": TEAM}))
    client = rc.Client(rc.Schema("test", [theirs]), ADDRESS, network=net)
    net.run_until(lambda: client.closed)
    assert named in str(client.reason)
