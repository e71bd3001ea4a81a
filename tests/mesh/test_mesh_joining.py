import pytest
from games import record, settle
from mesh_game import SCHEMA, TIMEOUT, Crate, Note, Ship, gather, settled, start

import replicast as rc
from replicast.testing import Network


def test_the_first_peer_is_the_host_and_hears_of_its_own_join(net):
    first = start(net, "a")
    heard = record(first, rc.Joined, rc.Ready, rc.HostChanged)
    assert first.ready and first.is_host and first.host is first.player
    net.run(0.1)
    assert heard == [rc.Joined(first.player), rc.Ready()]


def test_peers_that_start_together_join_one_at_a_time_and_agree_on_the_order(net):
    peers = [start(net, name, "a:7777") for name in "bcde"]
    net.run(0.5)
    peers.append(start(net, "a"))
    joins = [record(peer, rc.Joined) for peer in peers]
    net.run_until(lambda: all(len(peer.players) == 5 for peer in peers), 20)
    assert settled(peers)
    assert len({tuple(event.player.name for event in heard) for heard in joins}) == 1


def test_a_peer_that_is_not_the_host_points_a_joiner_to_it(net):
    a, b = gather(net, 2)
    a.spawn(Crate(beat=7))
    late = start(net, "c", b.address)
    net.run_until(lambda: late.ready)
    assert late.host.name == "a"
    assert [crate.beat for crate in late.world.all(Crate)] == [7]


def test_a_joiner_may_go_through_a_peer_that_is_still_joining(net):
    c, b = start(net, "c", "b:7777"), start(net, "b", "a:7777")
    net.run(1)
    a = start(net, "a")
    net.run_until(lambda: c.ready and settled([a, b, c]))


@pytest.mark.parametrize("through", [0, 1])
def test_a_full_game_says_so(net, through):
    peers = gather(net, 2, max_players=2)
    late = start(net, "c", peers[through].address)
    net.run_until(lambda: late.closed)
    assert (late.reason.cause, late.reason) == (rc.Cause.FULL, "the game is full, with 2 players")


def test_a_game_that_has_started_stays_closed_under_its_next_host(net):
    a, b, c = gather(net, 3)
    a.joinable = False
    with pytest.raises(rc.AuthorityError):
        b.joinable = True
    net.run(1)
    net.crash(a)
    net.run_until(lambda: settled([b, c]))
    late = start(net, "d", c.address)
    net.run_until(lambda: late.closed)
    assert late.reason.cause is rc.Cause.NOT_JOINABLE
    b.joinable = True
    later = start(net, "e", c.address)
    net.run_until(lambda: later.ready)


def test_the_hosts_game_admits_by_token(net):
    [a] = gather(net, 1)
    a.on(rc.JoinRequested)(lambda request: request.token == "sesame")
    stranger, friend = start(net, "b", a.address), start(net, "c", a.invite, token="sesame")
    net.run_until(lambda: stranger.closed and friend.ready)
    assert stranger.reason.cause is rc.Cause.REFUSED


def test_a_joiner_takes_the_games_settings():
    net = Network(latency=0.01)
    [a] = gather(net, 1, tick_rate=10)
    b = start(net, "b", a.address, tick_rate=60)
    ticks = record(b, rc.Tick)
    net.run(1)
    assert {tick.dt for tick in ticks} == {0.1}


@pytest.mark.parametrize("moment", [0.07, 0.09, 0.11, 0.13, 0.15])
def test_a_join_that_fails_halfway_leaves_no_trace(moment):
    net = Network(latency=0.01)
    peers = gather(net, 3, max_players=4)
    heard = [record(peer, rc.Connected, rc.Joined, rc.Left, rc.Abandoned) for peer in peers]
    doomed = start(net, "x", peers[0].address)
    net.run(moment)
    net.crash(doomed)
    net.run(TIMEOUT + 1)
    assert heard == [[], [], []]
    next_one = start(net, "y", peers[0].address)
    net.run_until(lambda: next_one.ready and settled([*peers, next_one]))


@pytest.mark.parametrize("moment", [0.11, 0.13, 0.16, 0.2, 0.24, 0.28])
def test_a_join_goes_through_though_the_host_dies_during_it(moment):
    net = Network(latency=0.01)
    a, b, c = gather(net, 3)
    crate = a.spawn(Crate())
    net.run(0.3)
    late = start(net, "d", a.address)
    readies = record(late, rc.Ready)
    net.run(moment)
    net.crash(a)
    net.run_until(lambda: late.ready and settled([b, c, late]))
    settle(net, 1)
    assert len(readies) == 1
    assert late.world.get(crate.net.id) is not None


def test_a_message_sent_before_joining_reaches_everybody(net):
    peers = gather(net, 2)
    notes = [record(peer, Note) for peer in peers]
    late = start(net, "c", peers[0].address)
    late.send(Note(number=5))
    net.run(4)
    assert [[(n.number, n.net.sender.name) for n in heard] for heard in notes] == [[(5, "c")]] * 2


def test_nothing_can_be_spawned_until_a_host_is_known():
    lonely = start(Network(), "b", "a:7777")
    with pytest.raises(RuntimeError, match="not ready"):
        lonely.spawn(Ship())
    with pytest.raises(RuntimeError, match="no host yet"):
        _ = lonely.host


def test_an_address_with_nobody_there_is_reported():
    net = Network()
    lonely = start(net, "b", "a:7777")
    heard = record(lonely, rc.Disconnected)
    net.run(TIMEOUT + 1)
    assert [event.reason.cause for event in heard] == [rc.Cause.NO_ANSWER]


def test_clients_and_peers_are_told_that_they_have_mixed_things_up():
    net = Network()
    server, host = rc.Server(SCHEMA, "s:1", network=net), start(net, "a")
    peer, client = start(net, "b", server.address), rc.Client(SCHEMA, host.address, network=net)
    net.run(1)
    assert "a Client joins, not a Peer" in peer.reason
    assert "a Peer joins, not a Client" in client.reason


def test_another_game_is_refused_by_name():
    net = Network()
    other = start(net, "b", start(net, "a").address, rc.Schema("chess", [Crate]))
    net.run(1)
    assert other.reason.cause is rc.Cause.SCHEMA and "chess" in other.reason


def test_a_kicked_peer_is_told_why_and_does_not_start_a_game_of_its_own(net):
    a, b, c = gather(net, 3)
    left = record(c, rc.Left)
    a.players[1].kick("no camping")
    net.run(3)
    assert (b.reason.cause, b.reason, b.is_host) == (rc.Cause.KICKED, "no camping", False)
    assert [(event.player.name, event.reason.cause) for event in left] == [("b", rc.Cause.KICKED)]
    assert settled([a, c])


@pytest.mark.parametrize("moment", [0.0, 0.04, 0.08, 0.12, 0.16])
def test_a_joiner_does_not_wait_for_a_peer_that_is_on_its_way_out(moment):
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    b.spawn(Ship())
    net.run(0.3)
    late = start(net, "d", a.address)
    net.run(moment)
    b.close()
    net.run_until(lambda: late.ready and settled([a, c, late]), 1.5)


def test_a_joiner_that_is_pointed_to_one_dead_host_after_another_still_gets_in():
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    net.crash(a)
    net.run(1.1)
    late = start(net, "e", d.address)
    net.run(2.2)
    net.crash(b)
    net.run_until(lambda: late.ready and settled([c, d, late]), 4)


def test_a_joiner_goes_on_looking_while_one_host_after_another_fails():
    net = Network(latency=0.02)
    *doomed, guide = gather(net, 4)
    net.crash(doomed[0])
    net.run(TIMEOUT - 0.3)
    joiner = start(net, "late", guide.address)

    for host in doomed[1:]:
        net.run(TIMEOUT + 0.2)
        assert host.is_host
        net.crash(host)
    net.run_until(lambda: joiner.ready or joiner.closed, 20)

    assert joiner.ready and guide.is_host
