"""A login that fails as it takes a player over neither loses the player nor splits the game."""

import pytest
from games import copy_of, player_of, record
from mesh.test_mesh_bad_moments import TIMEOUT, log_in, with_accounts
from mesh_game import Ship, settled

import replicast as rc
from replicast.mesh.links.protocol import Replaced
from replicast.testing import Network


@pytest.fixture
def net():
    return Network(latency=0.02, step=1 / 20)


def test_the_former_peer_plays_on_if_the_login_never_hears_the_host(net):
    a, b, c = with_accounts(net, "abc")
    ship, events = c.spawn(Ship()), record(b, rc.Left, rc.Interrupted)
    again = log_in(net, "d", "c", a)
    a.on(rc.JoinRequested)(lambda _: net.partition(a, again))
    net.run_until(lambda: again.closed)
    ship.beat = 3
    net.run(2 * TIMEOUT)
    assert settled([a, b, c]) and events == [] and copy_of(ship, b).beat == 3


@pytest.mark.parametrize("count", [2, 3])
def test_a_host_that_is_cut_off_as_it_admits_a_login_comes_back(net, count):
    a, *others = peers = with_accounts(net, "abc"[:count], grace=5)
    ship, again = others[0].spawn(Ship()), log_in(net, "d", "b", a)
    a.on(rc.JoinRequested)(lambda _: net.partition(a, [*others, again], one_way=True))
    net.run_until(lambda: others[0].is_host and again.closed)
    net.heal()
    net.run_until(lambda: settled(peers) and copy_of(ship, a), 3)


def fail_halfway(net, host, former):
    """Log in as `former`'s account, and crash once that peer has been replaced."""
    again = log_in(net, "x", former.player.name, host)
    net.partition(again, [each for each in net.nodes if each not in (host, again)])
    net.run_until(lambda: former.closed)
    net.crash(again)


def test_the_player_waits_for_the_next_login_if_one_fails_halfway(net):
    a, b, c = with_accounts(net, "abc", grace=5)
    ship, events = c.spawn(Ship()), record(b, rc.Left, rc.Interrupted, rc.Resumed)
    fail_halfway(net, a, c)
    net.run(2)
    with pytest.raises(ValueError, match="has no peer"):
        a.hand_over(player_of(c, a))
    again = log_in(net, "e", "c", a)
    net.run_until(lambda: again.ready and len(events) == 2)
    assert again.player.id == c.player.id and copy_of(ship, again).net.mine
    assert [type(event) for event in events] == [rc.Interrupted, rc.Resumed]


@pytest.mark.parametrize("grace", [0, 1])
def test_the_player_leaves_if_no_login_follows_in_the_grace_period(net, grace):
    a, b, c = with_accounts(net, "abc", grace=grace)
    events = record(b, rc.Left, rc.Interrupted, rc.Resumed)
    fail_halfway(net, a, c)
    net.run_until(lambda: settled([a, b]), TIMEOUT + grace + 0.5)
    assert [type(event) for event in events] == [rc.Interrupted] * grace + [rc.Left]


@pytest.mark.parametrize("who", ["the host", "the former peer"])
def test_the_former_peer_hears_that_it_was_replaced_after_a_long_outage(net, who):
    a, b, c = with_accounts(net, "abc", grace=8)
    again = log_in(net, "d", "b", a)
    net.run_until(lambda: again._mesh.peers.members)  # the welcome has come, and is answered
    net.partition(*((a, [b, c, again]) if who == "the host" else ([a, c], b)), one_way=True)
    net.run(4)
    net.heal()
    net.run_until(lambda: b.closed and settled([a, c, *[again] * (not again.closed)]), 4)
    assert b.reason.cause is rc.Cause.REPLACED


def test_a_peer_that_was_replaced_beyond_a_split_goes_when_its_side_gives_way(net):
    a, b, c, d, e = with_accounts(net, "abcde", grace=8)
    net.run(1)
    net.partition([a, e], [b, c, d])
    net.run_until(lambda: b.is_host and c.host.name == d.host.name == "b")
    again = log_in(net, "x", "e", b)
    net.partition(again, [a, e])
    net.run_until(lambda: again.ready)
    net.heal()
    net.partition([c, d], [a, b, e])  # so that b's side does not seem the larger yet
    net.run(0.5)
    net.heal()
    net.run_until(lambda: e.closed and settled([a, b, c, d, again]), 4)
    assert e.reason.cause is rc.Cause.REPLACED


def test_a_follower_cannot_say_that_another_has_been_replaced(net):
    a, b, c = with_accounts(net, "abc")
    violations = record(c, rc.Violation)
    b._mesh.peers.members[c.player.id].tell(Replaced())
    net.run(0.3)
    assert len(violations) == 1 and settled([a, b, c])
