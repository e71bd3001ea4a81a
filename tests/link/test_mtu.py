"""Paths that lose large datagrams, and connections that make no progress."""

import pytest
from link.rig import BAD, Dialer, Host, Pair

from replicast.link import MAX_DATAGRAM, MAX_HELLO, STATE, Cause, Channel
from replicast.testing.simulator import NetworkSimulator

STEP = 1 / 30


def fill_states(side):
    side.tick = lambda now: [bytes(min(side.link.max_state, side.link.allowance(now)))]


@pytest.mark.parametrize(
    ("mtu", "size"), [(1212, 1184), (1200, 1136), (1000, 936), (800, 736), (576, 512), (540, 512)]
)
@pytest.mark.parametrize("conditions", [{"latency": 0.02}, BAD], ids=["clean", "bad"])
def test_the_size_settles_at_the_largest_that_the_path_carries(mtu, size, conditions):
    pair = Pair(mtu=mtu, step=STEP, **conditions)
    assert pair.download(20_000) < 12
    pair.net.run(20)
    assert (pair.server.link.datagram_size, pair.server.link.ending) == (size, None)


def test_the_size_is_settled_before_anything_large_is_sent():
    pair = Pair(latency=0.02, mtu=1200)
    pair.net.run(3)
    assert pair.server.link.datagram_size == pair.client.link.datagram_size == 1136
    assert pair.download(5000) < 0.1


def test_the_largest_greetings_cross_the_narrowest_path():
    net = NetworkSimulator(mtu=540, latency=0.02, loss=0.1)
    host, dialer = Host(net), Dialer(net, hello=net.entropy(MAX_HELLO))
    host.welcome = net.entropy(MAX_HELLO)
    net.run_until(lambda: dialer.side)
    assert dialer.dial.welcome == host.welcome and len(host.hellos[0].payload) == MAX_HELLO


@pytest.mark.parametrize("direction", [1, -1], ids=["down", "up"])
def test_the_size_follows_a_path_that_changes_in_mid_game(direction):
    pair = Pair(latency=0.02, step=STEP)
    sender, receiver = (pair.server, pair.client)[::direction]
    fill_states(sender)
    for mtu, size, seconds in [(1200, 1136, 4), (700, 512, 4), (None, MAX_DATAGRAM, 18)]:
        pair.net.mtu = mtu
        pair.net.run(seconds)
        receiver.received[STATE].clear()
        pair.net.run(1)
        assert sender.link.datagram_size == size and len(receiver.received[STATE]) >= 28
    assert receiver.link.datagram_size == MAX_DATAGRAM


def test_packets_just_under_the_mtu_do_not_hide_the_loss_of_those_just_over():
    pair = Pair(latency=0.02, mtu=1200, step=STEP)
    pair.server.tick = lambda now: [bytes(min(1140, pair.server.link.max_state))]
    assert pair.download(5000) < 4


@pytest.mark.parametrize("traffic", ["messages", "states"])
def test_a_path_below_the_floor_ends_the_connection_with_a_reason(traffic):
    pair = Pair(latency=0.02, mtu=400, step=STEP)
    if traffic == "states":
        pair.server.tick = lambda now: [bytes(450)]
    else:
        pair.server.send(bytes(5000))
    pair.net.run_until(lambda: pair.client.link.ending, timeout=25)
    for side in (pair.server, pair.client):
        assert side.link.ending.reason is Cause.STALLED and "MTU" in side.link.ending.detail


@pytest.mark.parametrize(("loss", "burst"), [(0.3, 1), (0.4, 5), (0.7, 1)])
def test_random_loss_is_not_taken_for_a_small_mtu_for_good(loss, burst):
    pair = Pair(latency=0.05, step=STEP)
    fill_states(pair.server)
    pair.net.loss, pair.net.burst = loss, burst
    pair.net.run(60)
    pair.net.loss = 0
    pair.net.run(18)
    assert (pair.server.link.datagram_size, pair.server.link.ending) == (MAX_DATAGRAM, None)


@pytest.mark.parametrize("fault", ["outage", "host", "dialer"])
def test_a_long_silence_changes_nothing(fault):
    pair = Pair(latency=0.05, step=STEP)
    pair.host.endpoint.port.timeout = pair.dialer.dial.endpoint.port.timeout = 30
    fill_states(pair.server)
    pair.server.send(bytes(500_000))
    pair.net.run(0.3)
    if fault == "outage":
        pair.net.partition(pair.host, pair.dialer)
    else:
        pair.net.pause(getattr(pair, fault))
    for step in range(23 * 30):
        if step == 20 * 30:
            pair.net.heal()
            pair.net.resume(pair.host)
            pair.net.resume(pair.dialer)
        pair.net.run(STEP)
        assert pair.server.link.datagram_size == MAX_DATAGRAM
    assert pair.client.received[Channel.ORDERED] and pair.server.link.ending is None


def test_a_peer_that_is_heard_but_acknowledges_nothing_is_dropped_with_a_reason():
    pair = Pair(latency=0.02, step=0.1)
    pair.dialer.dial.endpoint.receive = lambda now: []
    pair.server.send(b"anyone?")
    pair.net.run(38)
    assert pair.server.link.ending is None
    pair.net.run(8)
    assert pair.server.link.ending.reason is Cause.STALLED


def test_a_long_farewell_is_cut_to_cross_a_narrow_path():
    pair = Pair(latency=0.02, mtu=576)
    pair.server.link.close(pair.net.now, Cause.KICKED, "no " * 300)
    pair.net.run(2)
    assert pair.client.link.ending.reason is Cause.KICKED
