"""The demos' final check, on the swarm's own classes."""

import pytest
from games import ADDRESS, join

import replicast as rc
from replicast.demos.comparison import differences, snapshot
from replicast.demos.swarm.game import ROUNDED, SCHEMA, Bird, Hawk
from replicast.demos.swarm.server import Swarm


def compare(client, server):
    return list(differences(snapshot(client.world), snapshot(server.world), ROUNDED))


@pytest.fixture
def server(net):
    return rc.Server(SCHEMA, ADDRESS, network=net)


def test_a_swarm_differs_while_it_flies_and_matches_once_it_stops(net, server):
    swarm = Swarm(server, 50)
    server.on(rc.Joined)(swarm.welcome)
    fly = server.on(rc.Tick)(swarm.fly)
    client = join(net, SCHEMA)
    [hawk] = client.world.all(Hawk)
    for _ in range(40):
        hawk.pos = server.world.all(Bird)[0].pos
        net.run(0.1)
    server.step()
    assert compare(client, server)

    server.off(fly)
    net.run(3)
    assert compare(client, server) == []
    assert hawk.caught > 0
    assert len(client.world.all(Bird)) == 50


@pytest.mark.parametrize(
    ("name", "value"), [("flock", 1), ("pos", (10, 20.2)), ("heading", 3.0), ("scared", True)]
)
def test_any_one_field_that_differs_is_named(net, server, name, value):
    bird = server.spawn(Bird(flock=0, pos=rc.Vec2(10, 20)))
    client = join(net, SCHEMA)
    setattr(bird, name, value)
    [difference] = compare(client, server)
    assert difference.startswith(f"Bird#{bird.net.id}.{name} is ")


def test_rounding_is_allowed_for_even_across_the_wrap(net, server):
    server.spawn(Bird(flock=0, pos=rc.Vec2(10.12, -0.12), heading=358.0))
    client = join(net, SCHEMA)
    assert client.world.all(Bird)[0].heading == 0
    assert compare(client, server) == []


def test_objects_and_owners_that_differ_are_named(net, server):
    doomed, given = (server.spawn(Bird(flock=0, pos=rc.Vec2())) for _ in range(2))
    client = join(net, SCHEMA)
    server.despawn(doomed)
    server.give(given, server.players[0])
    new = server.spawn(Bird(flock=0, pos=rc.Vec2()))
    assert compare(client, server) == [
        f"Bird#{given.net.id}.net.owner is None, but on the server {client.player.id}",
        f"Bird#{new.net.id} is missing",
        f"Bird#{doomed.net.id} is not on the server",
    ]
