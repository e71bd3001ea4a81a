"""Even motion is sent as the error of a prediction, which is cheap and changes no value."""

from random import Random

import pytest
from games import join, serve, settle
from replication.watching import cost

import replicast as rc
from replicast.testing import Network


class Probe(rc.Replica, position=("x", "y")):
    x: float = rc.field(default=0.0, precision=0.01)
    y: float = 1000.0
    odometer: int = 0
    label: str = ""


def expected(probe):
    return pytest.approx(probe.odometer / 4000 % 90, abs=0.006), 1000 + probe.odometer / 3000


def advance(probe, distance):
    probe.odometer += distance
    probe.x, probe.y = probe.odometer / 4000 % 90, 1000 + probe.odometer / 3000


def test_even_motion_takes_under_half_the_bytes_of_uneven_motion():
    def bytes_for(distance):
        net = Network(latency=0.02)
        server, schema = serve(net, Probe)
        probes = [server.spawn(Probe()) for _ in range(40)]
        join(net, schema)
        server.on(rc.Tick)(lambda _: [advance(probe, distance()) for probe in probes])
        net.run(0.5)
        return cost(net, server.players[0], 1)

    random = Random(1)
    assert bytes_for(lambda: 1001) < bytes_for(lambda: random.randrange(2000)) / 2


@pytest.mark.parametrize("seed", range(4))
def test_every_value_shown_was_once_true_whatever_each_viewer_has_missed(seed):
    net = Network(seed=seed, latency=0.02 * seed, jitter=0.02, duplicate=0.03, reorder=0.02)
    server, schema = serve(net, Probe)
    random, probes = Random(seed), [server.spawn(Probe()) for _ in range(24)]
    clients = [join(net, schema) for _ in range(3)]
    server.players[0].see_around(probes[0], 30)
    server.players[1].budget = 4000

    def play(_):
        for number, probe in enumerate(probes):
            if random.random() < (0.25 if seed % 2 else 0.97):
                advance(probe, 500 + 100 * number)
        random.choice(probes).label = str(random.randrange(3))
        if random.random() < 0.1:
            server.tie(*random.sample(probes, 2)) if seed == 3 else server.despawn(probes.pop())
            probes.append(server.spawn(Probe()))

    server.on(rc.Tick)(play)
    net.loss = 0.03
    for _ in range(150):
        net.run(1 / 30)
        for client in clients:
            for probe in client.world:
                assert (probe.x, probe.y) == expected(probe)
    server.off(play)
    settle(net, 2)
    net.assert_converged()
