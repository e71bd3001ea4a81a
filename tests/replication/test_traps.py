"""Orders of events that have left other systems' replicas wrong for good."""

import random

import pytest
from games import copy_of, join, record, serve, settle
from replication.watching import TICK, cost, samples, withheld

import replicast as rc
from replicast.testing import Network


class Ball(rc.Replica):
    x: int = 0
    y: int = 0
    label: str = ""


@pytest.fixture
def game():
    net = Network(seed=1, latency=0.01)
    server, schema = serve(net, Ball, timeout=60)
    ball = server.spawn(Ball())
    client = join(net, schema, timeout=60)
    settle(net, 0.5)
    return net, server, client, ball


def test_the_last_move_arrives_although_its_packet_is_lost(game):
    net, _, client, ball = game
    for ball.x in range(1, 10):
        net.run(TICK)

    with withheld(net):
        ball.x = 10
        net.run(TICK)
    assert copy_of(ball, client).x < 10
    settle(net, 1)

    assert copy_of(ball, client).x == 10


def test_of_two_updates_in_the_wrong_order_the_newer_stands(game):
    net, _, client, ball = game
    with withheld(net) as deliver_older:
        ball.x, ball.y, ball.label = 1, 1, "older"
        net.run(TICK)
    ball.x, ball.label = 2, "newer"
    net.run_until(lambda: copy_of(ball, client).x == 2)
    changes = record(client, rc.Changed)

    deliver_older()
    settle(net, 1)

    assert changes == []
    assert copy_of(ball, client).y == 1


@pytest.mark.parametrize(("name", "a", "b"), [("x", 0, 5), ("label", "", "b")])
def test_a_field_that_goes_back_to_its_acknowledged_value_is_sent(game, name, a, b):
    net, server, client, ball = game
    setattr(ball, name, b)
    with withheld(net) as deliver:
        server.step()
        deliver()
        net.run(0.02)  # it arrives, and its acknowledgement is lost
        assert getattr(copy_of(ball, client), name) == b
        setattr(ball, name, a)
    settle(net, 1)

    assert getattr(copy_of(ball, client), name) == a


def test_a_change_that_overtakes_its_spawn_is_not_lost(game):
    net, server, client, _ = game
    with withheld(net):
        ball = server.spawn(Ball(x=1))
        server.step()

    ball.x = 2
    server.step()
    settle(net, 1)

    assert copy_of(ball, client).x == 2


def test_a_late_packet_does_not_reach_the_object_that_took_its_place(game):
    net, server, client, ball = game
    with withheld(net) as deliver_late:
        ball.x, ball.label = 99, "stale"
        server.step()
    server.despawn(ball)
    server.step()
    replacement = server.spawn(Ball(x=1))
    net.run_until(lambda: copy_of(replacement, client))
    changes = record(client, rc.Changed)

    deliver_late()
    settle(net, 1)

    assert changes == []


def test_a_late_packet_does_not_reach_an_object_that_left_view_and_came_back(game):
    net, server, client, ball = game
    with withheld(net) as deliver_late:
        ball.x = 99
        server.step()
    server.hide(ball, server.players[0])
    server.step()
    ball.x = 1
    server.show(ball, server.players[0])
    net.run_until(lambda: copy_of(ball, client) and copy_of(ball, client).x == 1)
    changes = record(client, rc.Changed)

    deliver_late()
    settle(net, 1)

    assert changes == []


def test_an_object_that_rested_for_longer_than_the_history_moves_again(game):
    net, server, client, ball = game
    busy = server.spawn(Ball())
    ball.x = 1 << 40
    for busy.x in range(150):
        net.run(TICK)

    ball.x += 1
    settle(net, 0.2)

    assert copy_of(ball, client).x == (1 << 40) + 1


@pytest.mark.parametrize("seconds", [0.9, 1.1, 2.1, 20])
def test_a_partition_of_any_length_heals_without_a_fresh_download(game, seconds):
    net, server, client, ball = game
    spawns = record(client, rc.Spawned)

    net.partition(server, client)
    ball.label = "written once, early"
    for ball.x in range(round(seconds / TICK)):
        net.run(TICK)
    net.heal()
    settle(net)

    assert spawns == []
    assert copy_of(ball, client).label == "written once, early"


@pytest.mark.parametrize("seed", range(3))
def test_a_replica_never_goes_back_and_is_never_half_new(seed):
    net = Network(seed=seed, latency=0.1, jitter=0.1, loss=0.3, burst=4, duplicate=0.2, reorder=0.3)
    server, schema = serve(net, Ball)
    balls = [server.spawn(Ball(label="0")) for _ in range(30)]
    client = join(net, schema)
    copies, rng = client.world.all(Ball), random.Random(seed)

    @server.on(rc.Tick)
    def move(event):
        for ball in rng.sample(balls, 8):
            ball.x, ball.y, ball.label = event.tick, -event.tick, str(event.tick)

    seen = samples(net, 6, lambda: [(copy.x, copy.y, copy.label) for copy in copies])
    server.off(move)
    settle(net, 5)

    for history in zip(*seen, strict=True):
        assert list(history) == sorted(history)
        assert all((y, label) == (-x, str(x)) for x, y, label in history)
        assert len(set(history)) > 5


def test_random_loss_is_not_taken_for_congestion():
    def rate(loss):
        net = Network(seed=2, latency=0.05)
        server, schema = serve(net, Ball)
        balls = [server.spawn(Ball()) for _ in range(300)]
        join(net, schema)
        rng = random.Random(0)

        @server.on(rc.Tick)
        def move(_):
            for ball in balls:
                ball.x = rng.getrandbits(60)

        net.loss = loss
        net.run(4)
        return cost(net, server.players[0], 2)

    assert rate(0.2) > 0.9 * rate(0.0)


def test_counters_outlast_sixteen_bits():
    net = Network(step=1 / 1000)
    server, schema = serve(net, Ball, tick_rate=1000)
    ball = server.spawn(Ball())
    client = join(net, schema)

    @server.on(rc.Tick)
    def move(event):
        ball.x = event.tick

    net.run(67)

    assert copy_of(ball, client).x > 66_900
