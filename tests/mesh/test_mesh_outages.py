"""Peers who hear each other play on when a host, or the next one, hears nobody."""

from games import copy_of, record
from mesh_game import Crate, gather, settled

import replicast as rc
from replicast.testing import Network

TIMEOUT = 0.6


def test_peers_outlive_a_host_that_nothing_reaches():
    net = Network(latency=0.02, step=1 / 30)
    a, b, c = gather(net, 3, timeout=TIMEOUT)
    crate, left = a.spawn(Crate()), record(a, rc.Left)
    net.partition([b, c], a, one_way=True)
    crate.beat = 7
    net.run_until(lambda: settled([b, c]), 2 * TIMEOUT)
    assert copy_of(crate, c).beat == 7 and settled([a])
    assert [event.reason.cause for event in left] == [rc.Cause.TIMED_OUT] * 2


def test_peers_outlive_a_successor_that_nothing_reaches():
    net = Network(latency=0.02, step=1 / 30)
    a, b, c, d = gather(net, 4, timeout=TIMEOUT)
    net.crash(a)
    net.run(TIMEOUT / 2)
    net.partition([c, d], b, one_way=True)
    net.run_until(lambda: settled([c, d]), 3 * TIMEOUT)
    assert c.is_host and not d.closed
