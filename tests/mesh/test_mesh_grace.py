"""A peer or a host that stalls, or loses its network, comes back as the same player."""

import time

import pytest
from games import copy_of, player_of, record
from mesh_game import SCHEMA, Bullet, Crate, Door, Note, Ship, gather, settled, start

import replicast as rc
from replicast.rendezvous import Rendezvous
from replicast.testing import Network

TIMEOUT, GRACE = 0.6, 4
OPTIONS = {"timeout": TIMEOUT, "grace": GRACE, "tick_rate": 10}


@pytest.fixture
def net():
    return Network(latency=0.02, step=1 / 20)


def stall(net, how, peer, seconds=1.5):
    others = [node for node in net.nodes if node is not peer]
    net.pause(peer) if how == "pause" else net.partition(peer, others)
    net.run(seconds)


def wake(net, peers, *paused):
    net.heal()
    for peer in paused:
        net.resume(peer)
    net.run(0.2)
    net.run_until(
        lambda: settled(peers) and not any(p.is_away(it) for p in peers for it in p.players), 5
    )
    net.run(0.5)
    net.assert_converged()


def names(events):
    return [(type(event).__name__, event.player.name) for event in events]


def test_the_defaults_outlast_a_dragged_window(net):
    a = rc.Peer(SCHEMA, "a:1", network=net, tick_rate=5)
    b = rc.Peer(SCHEMA, "b:1", join="a:1", network=net)
    net.run_until(lambda: b.ready)
    stall(net, "pause", a, 6)
    wake(net, [a, b], a)
    assert b.is_host


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("who", [0, 1], ids=["host", "guest"])
@pytest.mark.parametrize("how", ["pause", "unplug"])
def test_a_peer_is_back_with_its_objects(net, count, who, how):
    peers = gather(net, count, **OPTIONS)
    peer, bullets = peers[who], [p.spawn(Bullet(), p.player) for p in peers]
    heard = [record(p, rc.Interrupted, rc.Resumed, rc.Left, rc.Joined, rc.Violation) for p in peers]
    net.run(0.5)
    stall(net, how, peer)
    [host] = [p for p in peers if p.is_host and p is not peer]
    assert not player_of(peer, host).connected
    wake(net, peers, peer)
    for bullet in bullets:
        bullet.beat = 5
    net.run(0.6)
    for p, events in zip(peers, heard, strict=True):
        assert [bullet.beat for bullet in p.world] == [5] * count
        if how == "pause" or (count == 3 and (who or p is not peer)):  # or it blames the others
            assert names(events) == [("Interrupted", "ab"[who]), ("Resumed", "ab"[who])]
    [host] = [p for p in peers if p.is_host]
    assert all(player.connected for player in host.players)
    assert host is peers[0 if who and (count == 3 or how == "pause") else 1]


@pytest.mark.parametrize("how", ["pause", "unplug"])
def test_a_guest_misses_no_message(net, how):
    peers = a, b, c = gather(net, 3, **OPTIONS)
    notes = record(b, Note)
    stall(net, how, b)
    a.send(Note(number=1))
    c.send(Note(number=2))
    wake(net, peers, b)
    assert sorted(note.number for note in notes) == [1, 2]


def test_nothing_that_a_former_host_did_alone_is_kept(net):
    peers = a, b, c = gather(net, 3, prepare=lambda peer: peer.place(Door(), 1), **OPTIONS)
    crate, doomed, ship = a.spawn(Crate()), a.spawn(Crate()), a.spawn(Ship(), a.player)
    [door] = a.world.all(Door)
    net.run(0.5)
    ids = {obj.net.id for obj in a.world}
    stall(net, "unplug", a)
    crate.beat = ship.beat = 666
    a.spawn(Crate())
    a.despawn(doomed)
    a.despawn(door)
    copy_of(crate, b).items["gold"] = 1
    wake(net, peers)
    b.close()  # the next merge has the former host's copies in it
    wake(net, [a, c])
    assert a.is_host and {obj.net.id for obj in c.world} == ids and door.net.alive
    assert (crate.beat, crate.items, ship.beat) == (0, {"gold": 1}, 0)


def test_a_former_host_is_not_elected_with_what_it_did_alone(net):
    a, b, c, _ = gather(net, 4, **OPTIONS)
    crate = a.spawn(Crate())
    net.run(0.5)
    stall(net, "unplug", a)
    copy_of(crate, b).beat = 1
    net.run(0.3)
    crate.beat = 666
    net.crash(b)
    net.heal()
    net.run_until(lambda: c.is_host and a.host.name == "c" and crate.beat == 1, 4)


def test_a_stall_of_everybody_goes_unnoticed(net):
    peers = gather(net, 3, **OPTIONS)
    heard = [record(peer, rc.Interrupted, rc.HostChanged, rc.Left) for peer in peers]
    for peer in peers:
        net.pause(peer)
    net.run(2 * GRACE)
    wake(net, peers, *peers)
    net.run(1)
    assert heard == [[]] * 3 and settled(peers)


@pytest.mark.parametrize("who", [1, 2], ids=["successor", "other"])
@pytest.mark.parametrize("going", ["close", "hand over"])
def test_a_stall_during_a_change_of_host(net, who, going):
    peers = gather(net, 4, **OPTIONS)
    a, peer = peers[0], peers[who]
    bullet, hidden = peer.spawn(Bullet()), a.spawn(Crate())
    a.hide(hidden, player_of(peer, a))
    red, blue = a.spawn(Crate()), a.spawn(Crate())
    red.net.groups, blue.net.groups, player_of(peer, a).groups = {"red"}, {"blue"}, {"red"}
    player_of(peers[3], a).groups = {"red", "blue"}
    net.run(0.5)
    peers.pop(0).close() if going == "close" else a.hand_over(player_of(peers[1], a))
    stall(net, "pause", peer, 2)
    wake(net, peers, peer)
    assert {obj.net.id for obj in peer.world} == {bullet.net.id, red.net.id} and bullet.net.mine


def test_the_smaller_side_of_a_split_gives_way(net):
    peers = a, b, c, d, e = gather(net, 5, **OPTIONS)
    crate, ships = a.spawn(Crate()), [peer.spawn(Ship(), peer.player) for peer in peers]
    net.run(0.5)
    net.partition([a, b, c], [d, e])
    net.run(1.5)
    crate.beat, copy_of(crate, d).beat = 1, 2
    wake(net, peers)
    for ship in ships:
        ship.beat = 3
    net.run(0.6)
    assert a.is_host and copy_of(crate, e).beat == 1
    assert {ship.beat for peer in peers for ship in peer.world.all(Ship)} == {3}


@pytest.mark.parametrize("who", [0, 1], ids=["host", "guest"])
def test_others_come_and_go_meanwhile(net, who):
    peers = gather(net, 4, **OPTIONS)
    peer = peers[who]
    ship = peer.spawn(Ship(), peer.player)
    net.run(0.3)
    stall(net, "pause", peer, 1)
    peers.pop().close()
    peers.append(late := start(net, "e", peers[2].address, **OPTIONS))
    net.run_until(lambda: late.ready, 2)
    theirs, notes = late.spawn(Ship()), record(late, Note)
    wake(net, peers, peer)
    net.run(1)
    ship.beat = theirs.beat = 2
    peer.send(Note())
    net.run(0.6)
    assert copy_of(ship, late).beat == copy_of(theirs, peer).beat == 2 and len(notes) == 1


@pytest.mark.parametrize("who", [0, 1], ids=["host", "guest"])
def test_a_peer_that_sleeps_through_the_grace_period_is_out(net, who):
    peers = gather(net, 3, **OPTIONS)
    peer = peers.pop(who)
    left = record(peers[1], rc.Left)
    stall(net, "pause", peer, GRACE)
    assert left == []
    net.run(1.5)
    assert [event.reason.cause for event in left] == [rc.Cause.TIMED_OUT]
    net.resume(peer)
    net.run(1.5)
    assert settled(peers) and peer.reason.cause in (rc.Cause.EXPIRED, rc.Cause.TIMED_OUT)


def test_a_leave_and_a_kick_take_no_grace_period(net):
    a, b, c, d = gather(net, 4, **OPTIONS)
    stall(net, "pause", d, 1)
    player_of(d, a).kick()
    c.close()
    net.run_until(lambda: settled([a, b]), 0.5)


def test_a_former_host_that_was_kicked_does_not_play_on(net):
    a, b, _ = gather(net, 3, **OPTIONS)
    stall(net, "pause", a)
    player_of(a, b).kick()
    net.run(2.5)
    net.resume(a)
    net.run_until(lambda: a.closed, 1)
    assert a.reason.cause is rc.Cause.KICKED


def test_peers_replace_a_host_that_nothing_reaches(net):
    peers = a, b, c = gather(net, 3, **OPTIONS)
    net.partition([b, c], a, one_way=True)
    net.run_until(lambda: b.is_host and c.host.name == "b", 4 * TIMEOUT)
    wake(net, peers)
    assert b.is_host


def test_a_stalled_link_between_guests_is_dialled_again(net):
    peers = _, b, c = gather(net, 3, **OPTIONS)
    ships, notes = [peer.spawn(Ship()) for peer in (b, c)], record(c, Note)
    net.run(0.5)
    b._mesh.peers.members[c.player.id].link.close(net.now, rc.Cause.STALLED)
    net.run(1)
    ships[0].beat = ships[1].beat = 4
    b.send(Note())
    wake(net, peers)
    assert copy_of(ships[0], c).beat == copy_of(ships[1], b).beat == 4 and len(notes) == 1


@pytest.mark.parametrize("nat", ["cone", "symmetric"])
def test_a_host_comes_back_through_a_rendezvous(net, nat):
    Rendezvous("rendezvous:3478", network=net)
    options = {"rendezvous": "rendezvous:3478", **OPTIONS, "timeout": 1.5}
    a = rc.Peer(SCHEMA, "0.0.0.0:7777", network=net.nat(nat), **options)
    net.run_until(lambda: a.code)
    peers = [a, *(rc.Peer(SCHEMA, join=a.invite, network=net.nat(nat), **options) for _ in "bc")]
    net.run_until(lambda: all(peer.ready for peer in peers) and settled(peers))
    stall(net, "pause", a, 3)
    wake(net, peers, a)
    assert not a.is_host


def with_accounts(net, count):
    def log_in(name, account, join):
        peer = start(net, name, join, token=account, **OPTIONS)
        peer.on(rc.JoinRequested)(lambda request: request.admit(account=request.token))
        net.run_until(lambda: peer.ready or peer.closed)
        return peer

    first = log_in("a", "a", None)
    return log_in, [first, *(log_in(name, name, first.invite) for name in "bcd"[: count - 1])]


def test_the_hosts_own_account_logs_in_again(net):
    log_in, (a, b, c) = with_accounts(net, 3)
    ship = b.spawn(Ship())
    a.hand_over(player_of(b, a))
    wake(net, [a, b, c])
    again = log_in("e", "b", c.invite)
    assert again.player.id == b.player.id and copy_of(ship, again).net.mine
    assert b.reason.cause is rc.Cause.REPLACED
    again.close()
    a.close()
    net.run_until(lambda: c.is_host and len(c.players) == 1)
    assert "no peer can take over" in log_in("f", "c", c.invite).reason


def test_an_account_outlasts_its_peers_crash_during_a_handover(net):
    log_in, (a, b, c) = with_accounts(net, 3)
    ship = c.spawn(Ship())
    net.run(0.3)
    unsent = c.spawn(Bullet())
    net.crash(c)
    a.hand_over(player_of(b, a))
    net.run_until(lambda: b.is_host)
    again = log_in("e", "c", b.invite)
    assert again.player.id == c.player.id and copy_of(ship, again).net.mine
    assert again.spawn(Bullet()).net.id == unsent.net.id + 16_384


@pytest.mark.system
def test_a_host_comes_back_on_real_sockets():
    def run_until(predicate, *running):
        deadline = time.monotonic() + 20
        while not predicate():
            assert time.monotonic() < deadline
            for peer in running:
                peer.update()
            time.sleep(0.01)

    with rc.Peer(SCHEMA, "127.0.0.1:0", timeout=0.5) as a, rc.Peer(SCHEMA, join=a.invite) as b:
        bullet = a.spawn(Bullet(), a.player)
        run_until(lambda: b.ready and copy_of(bullet, b), a, b)
        resumed = record(a, rc.Resumed)
        run_until(lambda: b.is_host, b)
        run_until(lambda: rc.Resumed(a.player) in resumed and settled([a, b]), a, b)
        bullet.beat = 1
        run_until(lambda: copy_of(bullet, b).beat == 1, a, b)
