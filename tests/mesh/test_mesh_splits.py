"""The sides of a split game agree on which of them goes on, whoever has joined meanwhile."""

import pytest
from games import player_of, record
from mesh_game import Ship, gather, settled, start

import replicast as rc
from replicast.mesh.roles.handover import Handover
from replicast.testing import Network

OPTIONS = {"timeout": 0.6, "grace": 8, "tick_rate": 20}


@pytest.fixture
def net():
    return Network(latency=0.02, step=1 / 20)


def join_one_side(net, guide, other_side):
    newcomer = start(net, "new", guide.address, **OPTIONS)
    net.partition(newcomer, other_side)
    return newcomer


def test_a_joiner_does_not_keep_a_replaced_host_in_place(net):
    a, b = gather(net, 2, **OPTIONS)
    net.partition(a, b)
    net.run_until(lambda: b.is_host)
    newcomer = join_one_side(net, a, b)
    a.on(rc.JoinRequested)(lambda _: net.heal())
    net.run_until(lambda: newcomer.ready and settled([a, b, newcomer]), 6)
    assert b.is_host


def test_a_login_that_is_answered_after_its_host_gave_way_goes_to_the_next_host(net):
    a, b = gather(net, 2, **OPTIONS)
    requests = []
    a.on(rc.JoinRequested)(lambda request: (request.defer(), requests.append(request)))
    net.partition(a, b)
    net.run_until(lambda: b.is_host)
    newcomer = start(net, "new", a.address, **OPTIONS)
    net.run_until(lambda: requests)
    net.heal()
    net.run_until(lambda: not a.is_host)
    requests[0].admit()
    net.run_until(lambda: newcomer.ready and settled([a, b, newcomer]), 4)


@pytest.mark.parametrize(("older", "newer"), [(1, 1), (3, 2)])
def test_a_player_who_joins_the_lesser_side_does_not_split_the_game_for_good(net, older, newer):
    peers = gather(net, older + newer, **OPTIONS)
    sides = peers[:older], peers[older:]
    prevailing, lesser = sides if older > newer else reversed(sides)
    net.partition(*sides)
    net.run_until(lambda: peers[older].is_host)
    newcomer = join_one_side(net, lesser[0], prevailing)
    net.run_until(lambda: newcomer.ready)
    net.heal()
    net.run_until(lambda: settled(peers) and newcomer.closed, 4)
    assert prevailing[0].is_host and newcomer.reason.cause is rc.Cause.EXPIRED


def test_a_follower_counts_for_its_host_before_it_has_heard_of_the_split(net):
    a, b, c, d, e = gather(net, 5, **OPTIONS)
    net.partition([a, b, c], [d, e])
    net.run_until(lambda: d.is_host and e.host.name == "d")
    net.heal()
    net.partition([a, d, e], [b, c], one_way=True)
    net.run_until(lambda: not d.is_host, 0.5)


def test_a_leave_does_not_wait_for_a_peer_that_missed_the_change_of_host(net):
    a, b, c, d = gather(net, 4, **OPTIONS)
    d.spawn(Ship())
    net.pause(a)
    net.run_until(lambda: b.is_host and c.host.name == d.host.name == "b")
    left = record(b, rc.Left)
    d.close()
    net.run_until(lambda: left, 0.5)


def test_a_peer_that_is_back_in_time_may_wait_out_a_handover(net, monkeypatch):
    a, b, c, _ = peers = gather(net, 4, **OPTIONS | {"timeout": 1, "grace": 0.5})
    net.pause(a, 1.3)
    net.run_until(lambda: b.is_host)
    b.hand_over(player_of(c, b))
    with monkeypatch.context() as patch:  # as when the followers are slow to stop
        patch.setattr(Handover, "is_due", lambda handover, now: False)
        net.run(2)
    net.run_until(lambda: c.is_host and settled(peers), 4)


def test_a_player_who_is_away_and_whose_link_breaks_is_interrupted_once(net):
    a, b, c = gather(net, 3, **OPTIONS)
    interrupted = record(b, rc.Interrupted)
    net.partition(c, [a, b])
    net.run_until(lambda: interrupted)
    b._mesh.peers.members[c.player.id].link.close(net.now, rc.Cause.PROTOCOL)
    net.run(0.2)
    assert len(interrupted) == 1
