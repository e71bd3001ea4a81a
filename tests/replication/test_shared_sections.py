"""Viewers that hold the same rows share their encoding, and no other viewer is sent it."""

from random import Random

import pytest
from games import join, serve, settle

import replicast as rc
from replicast.testing import Network


class Runner(rc.Replica):
    lane: int = 0
    distance: int = 0


def run(runners):
    for runner in runners:
        runner.distance += 1000 + runner.lane


def require_true_values(clients):
    for client in clients:
        for runner in client.world.all(Runner):
            assert runner.distance % (1000 + runner.lane) == 0


def test_viewers_with_as_many_rows_as_each_other_get_only_their_own():
    net = Network(latency=0.02)
    server, schema = serve(net, Runner)
    runners = [server.spawn(Runner(lane=lane)) for lane in range(12)]
    clients = [join(net, schema) for _ in range(4)]
    server.on(rc.Tick)(lambda _: run(runners))
    for hidden in (0, 0, 0, 0), (0, 0, 1, 2), (3, 0, 0, 3):
        for player, lane in zip(server.players, hidden, strict=True):
            for runner in runners:
                (server.hide if runner.lane == lane else server.show)(runner, player)
        net.run(1.5)
        require_true_values(clients)
        for client, lane in zip(clients, hidden, strict=True):
            shown = client.world.all(Runner)
            assert {runner.lane for runner in shown} == set(range(12)) - {lane}
            for runner in shown:
                assert runners[runner.lane].distance - runner.distance < 4000


@pytest.mark.parametrize("seed", range(3))
def test_a_lost_copy_of_a_section_is_made_up_for(seed):
    net = Network(seed=seed, latency=0.02)
    server, schema = serve(net, Runner)
    random, runners = Random(seed), [server.spawn(Runner(lane=lane)) for lane in range(20)]
    clients = [join(net, schema) for _ in range(4)]
    moving = list(runners)
    server.on(rc.Tick)(lambda _: run(moving))
    net.run(1.5)
    net.loss = 0.3
    while moving:  # each object's last change is sent once, and may be lost
        for _ in range(5):
            moving.remove(random.choice(moving))
        net.run(1 / 30)
        require_true_values(clients)
    net.loss = 0
    settle(net)
    for client in clients:
        held = {runner.lane: runner.distance for runner in client.world.all(Runner)}
        assert held == {runner.lane: runner.distance for runner in runners}
