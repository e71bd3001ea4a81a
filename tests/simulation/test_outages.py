"""Which timeouts and overflows the faults explain."""

from types import SimpleNamespace

import pytest

from replicast.testing import Network
from simulation.outages import Outages


class Node:
    def __init__(self, net, host):
        self.address = f"{host}:1"
        net.listen((host, 1))
        net.attach(self)

    def update(self):
        pass


@pytest.fixture
def rig():
    net = Network(step=0.25)
    outages, nodes = Outages(net), (Node(net, "a"), Node(net, "b"))

    def run(seconds):
        for _ in range(round(seconds * 4)):
            net.run(0.25)
            outages.sample([nodes])

    return SimpleNamespace(net=net, outages=outages, nodes=nodes, run=run)


@pytest.mark.parametrize("fault", ["stall", "one way"])
def test_an_outage_explains_a_timeout_of_its_own_length_and_only_for_a_while(rig, fault):
    if fault == "stall":
        rig.net.pause(rig.nodes[0], 3)
    else:
        rig.net.partition(*rig.nodes, one_way=True)
    rig.run(3)
    assert rig.outages.explain_timeout(*rig.nodes, 3)
    assert not rig.outages.explain_timeout(*rig.nodes, 5)
    rig.outages.heal()
    rig.run(8)
    assert not rig.outages.explain_timeout(*rig.nodes, 3)


def test_loss_explains_a_short_silence_and_not_a_long_one(rig):
    rig.net.loss = 0.4
    rig.run(1)
    assert rig.outages.explain_timeout(*rig.nodes, 1.5)
    assert not rig.outages.explain_timeout(*rig.nodes, 10)


def test_a_narrow_line_explains_an_overflow_and_no_timeout(rig):
    rig.net.bandwidth = 30_000
    rig.run(2)
    rig.net.bandwidth = None
    rig.run(2)
    assert rig.outages.explain_overflow(*rig.nodes, since=1)
    assert not rig.outages.explain_overflow(*rig.nodes, since=3)
    assert not rig.outages.explain_timeout(*rig.nodes, 1.5)
