"""A joiner that pins its first peer shows its token to nobody whom that peer does not vouch for."""

import pytest
from games import record
from mesh_game import TIMEOUT, gather, settled, start

import replicast as rc
from replicast.testing import Network


@pytest.fixture
def net():
    return Network(latency=0.05, step=1 / 30)


def pinned(net, peer, key=None):
    return start(net, "z", peer.address, join_key=key or peer.public_key, token="secret")


@pytest.mark.parametrize("first", [0, 1], ids=["the host", "another peer"])
def test_it_joins_through_the_peer_that_has_the_key(net, first):
    peers = gather(net, 2)
    peers.append(joiner := pinned(net, peers[first], f" {peers[first].public_key.upper()}\n"))
    net.run_until(lambda: joiner.ready and settled(peers))


def test_a_peer_with_another_key_is_told_nothing(net):
    a, b = gather(net, 2)
    requests, joiner = record(a, rc.JoinRequested), pinned(net, a, b.public_key)
    net.run_until(lambda: joiner.closed)
    assert (joiner.reason.cause, requests) == (rc.Cause.WRONG_KEY, [])


def test_a_stranger_at_the_host_s_address_is_told_nothing(net):
    a, b = gather(net, 2)
    net.crash(a)
    requests, joiner = record(start(net, "a"), rc.JoinRequested), pinned(net, b)
    net.run_until(lambda: joiner.ready, timeout=4 * TIMEOUT)
    assert requests == [] and joiner.host.name == "b"


@pytest.mark.parametrize("introduced", [0.15, 0.5])
def test_it_goes_on_to_the_next_host_if_the_pinned_one_fails_halfway(net, introduced):
    a, *others = gather(net, 3)
    requests, joiner = record(a, rc.JoinRequested), pinned(net, a)
    net.run_until(lambda: requests)
    net.run(introduced)
    assert not joiner.ready
    net.crash(a)
    net.run_until(lambda: joiner.ready and settled([*others, joiner]), timeout=5 * TIMEOUT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"join": "a:7777", "join_key": "abc"}, "join_key is the 64 hex digits"),
        ({"join_key": "ab" * 32}, "needs join= to be one peer's address"),
        ({"join": "a:7777", "token": "secret"}, "invite, or give its public_key as join_key="),
    ],
)
def test_a_key_that_could_pin_nothing_is_refused(net, options, words):
    with pytest.raises(ValueError, match=words):
        start(net, "z", **options)
