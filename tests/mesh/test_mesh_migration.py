import enum

import pytest
from games import copy_of, player_of, record, settle
from mesh_game import (
    TIMEOUT,
    Bullet,
    Crate,
    Door,
    Note,
    Shield,
    Ship,
    gather,
    settled,
    start,
)

import replicast as rc
from replicast.testing import Network

BRIEFLY = 0.4  # seconds, which is too short for a relay to be found


def test_when_the_host_vanishes_there_is_one_successor_and_every_way_of_asking_agrees(net):
    a, *rest = gather(net, 4)
    changes, lefts = ([record(peer, kind) for peer in rest] for kind in (rc.HostChanged, rc.Left))
    net.crash(a)
    settle(net, TIMEOUT + 3)
    assert [peer.is_host for peer in rest] == [True, False, False]
    for peer, changed, left in zip(rest, changes, lefts, strict=True):
        assert peer.host is peer.players[0] and peer.host.name == "b"
        assert changed == [rc.HostChanged(peer.host)]
        assert [(e.player.name, e.reason.cause) for e in left] == [("a", rc.Cause.TIMED_OUT)]


@pytest.mark.parametrize("how", ["close", "crash", "hand_over"])
def test_every_object_keeps_its_identity_owner_and_references(net, how):
    a, b, c = gather(net, 3)
    one, other = a.spawn(Crate(items={"gold": 2})), a.spawn(Crate(), player_of(c, a))
    one.friend, other.friend = other, one
    one.net.add(Shield(charge=4))
    settle(net)
    ship = c.spawn(Ship(target=copy_of(one, c), secret=9, log=[1, 2]))
    settle(net)
    before = [peer.world.all(rc.Replica) for peer in (b, c)]
    heard = [record(peer, rc.Spawned, rc.Despawned, rc.OwnerChanged) for peer in (b, c)]
    {
        "close": a.close,
        "crash": lambda: net.crash(a),
        "hand_over": lambda: a.hand_over(player_of(b, a)),
    }[how]()
    settle(net, TIMEOUT + 3)
    assert b.is_host and heard == [[], []]
    assert [peer.world.all(rc.Replica) for peer in (b, c)] == before
    assert copy_of(one, b).friend.friend is copy_of(one, b) is copy_of(ship, b).target
    assert copy_of(other, b).net.owner is player_of(c, b) and copy_of(ship, b).secret == 9
    copy_of(one, b).items["gold"] += 1
    copy_of(one, b).net.get(Shield).charge += 1
    ship.log.append(3)
    settle(net)
    assert (ship.target.items, ship.target.net.get(Shield).charge) == ({"gold": 3}, 5)
    assert copy_of(ship, b).log == [1, 2, 3]


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(("how", "within"), [("close", 1), ("crash", TIMEOUT + 1)])
def test_play_resumes_in_time(seed, how, within):
    net = Network(seed=seed, latency=0.05, jitter=0.01, loss=0.1)
    a, *rest = gather(net, 5)
    crates = [a.spawn(Crate()) for _ in range(100)]
    net.run(2)
    successor, crate = rest[0], copy_of(crates[0], rest[0])
    successor.on(rc.Tick)(lambda tick: successor.is_host and setattr(crate, "beat", crate.beat + 1))
    a.close() if how == "close" else net.crash(a)
    net.run_until(lambda: all(copy_of(crate, peer).beat for peer in rest), within)


def test_what_the_successor_saw_destroyed_is_destroyed_for_one_who_missed_it():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    doomed = a.spawn(Crate())
    settle(net, 1)
    heard = record(c, rc.Despawned)
    net.partition(a, c)
    a.despawn(doomed)
    net.run(BRIEFLY)
    net.crash(a)
    settle(net, TIMEOUT + 1)
    assert len(b.world) == 0
    assert [event.reason for event in heard] == [rc.DespawnReason.DESTROYED]


@pytest.mark.parametrize("with_the_host", [False, True])
def test_a_crashed_peers_objects_go_on_from_the_newest_copy(with_the_host):
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    ship = d.spawn(Ship(beat=1))
    settle(net, 1)
    net.partition(d, [a, b])
    ship.beat, ship.name = 2, "last words"
    net.run(BRIEFLY)
    for peer in [d, a] if with_the_host else [d]:
        net.crash(peer)
    settle(net, TIMEOUT + 2)
    for peer in (b, c):
        copy = copy_of(ship, peer)
        assert (copy.beat, copy.name, copy.net.owner) == (2, "last words", None)


def test_owners_go_on_seeing_each_other_and_nothing_is_undone_while_there_is_no_host(net):
    a, b, c, d = gather(net, 4)
    ships = [peer.spawn(Ship()) for peer in (b, c)]
    settle(net)
    net.crash(a)
    for beat in range(1, 61):
        for ship in ships:
            assert ship.beat == beat - 1
            ship.beat = beat
        net.run(0.1)
        if beat == 15:
            assert not b.is_host and all(copy_of(ship, d).beat > 5 for ship in ships)
    settle(net)


@pytest.mark.parametrize("who", [1, 2])
def test_what_a_peer_does_while_there_is_no_host_is_done_by_the_next(net, who):
    peers = gather(net, 3)
    a, peer = peers[0], peers[who]
    old = peer.spawn(Bullet())
    settle(net)
    net.crash(a)
    new = peer.spawn(Bullet(beat=3))
    peer.despawn(old)
    settle(net, TIMEOUT + 3)
    assert [[bullet.net.id for bullet in p.world.all(Bullet)] for p in peers[1:]] == [
        [new.net.id]
    ] * 2
    assert new.net.alive and new.net.mine


@pytest.mark.parametrize("delay", [0.0, 0.02, 0.04, 0.06, 0.08, 0.12])
def test_the_successor_may_die_in_the_middle(delay):
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    crate, ship = a.spawn(Crate(beat=4)), d.spawn(Ship(beat=5))
    settle(net, 1)
    a.close()
    net.run(delay)
    net.crash(b)
    settle(net, TIMEOUT + 1)
    assert settled([c, d]) and c.is_host
    assert (copy_of(crate, d).beat, copy_of(ship, c).beat, len(c.world)) == (4, 5, 2)


def test_a_handover_loses_nothing_not_even_what_only_the_host_could_see(net):
    peers = a, b, c = gather(net, 3)
    hidden = a.spawn(Crate(beat=8))
    for other in (b, c):
        a.hide(hidden, player_of(other, a))
    notes = [record(peer, Note) for peer in peers]
    a.hand_over(player_of(c, a))
    for number in range(60):
        for peer in peers:
            peer.send(Note(number=number))
        net.run(1 / 30)
    settle(net, 4)
    assert settled(peers) and c.is_host
    assert (copy_of(hidden, c).beat, copy_of(hidden, b), copy_of(hidden, a)) == (8, None, hidden)
    for peer, heard in zip(peers, notes, strict=True):
        for sender in set(peer.players) - {peer.player}:
            assert [n.number for n in heard if n.net.sender is sender] == list(range(60))
    with pytest.raises(rc.AuthorityError):
        hidden.beat = 9


def test_if_the_successor_dies_the_longest_standing_peer_takes_over(net):
    a, b, c = gather(net, 3)
    a.hand_over(player_of(c, a))
    net.crash(c)
    settle(net, TIMEOUT + 3)
    assert settled([a, b]) and a.is_host


def test_a_former_hosts_newest_value_outlasts_its_successor():
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    ship = a.spawn(Ship(), a.player)
    settle(net, 1)
    a.hand_over(player_of(c, a))
    net.run_until(lambda: not b.has_host)
    net.partition(a, b)
    ship.beat = 7
    net.run_until(lambda: c.is_host and b.has_host and copy_of(ship, d).beat == 7, BRIEFLY)
    net.crash(a)
    net.run(0.1)
    newest = copy_of(ship, d).beat
    assert copy_of(ship, b).beat < newest, "the next host must have missed the last state"

    net.crash(c)
    settle(net, TIMEOUT + 3)

    assert [copy_of(ship, peer).beat for peer in (b, d)] == [newest, newest]


@pytest.mark.parametrize("seed", [14, 19, 29])
def test_an_owners_nomination_ranks_between_its_last_state_and_its_next(seed):
    net = Network(seed=seed, latency=0.02)
    a, b, c, d = gather(net, 4)
    ship = c.spawn(Ship())
    settle(net, 1)
    c.on(rc.Tick)(lambda _: setattr(ship, "beat", ship.beat + 1))
    net.loss = 0.4
    a.hand_over(player_of(b, a))
    net.run_until(lambda: not c.has_host)
    nominated = ship.beat
    net.run_until(lambda: ship.beat >= nominated + seed % 2)
    net.crash(c)
    net.loss = 0
    net.run(1)
    beats = [copy_of(ship, peer).beat for peer in (a, b, d)]

    settle(net, TIMEOUT + 3)

    assert [copy_of(ship, peer).beat for peer in (a, b, d)] == [max(beats)] * 3


def test_who_sees_what_outlives_the_host():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    eye = c.spawn(Ship())
    settle(net, 1)
    player_of(c, a).see_around(copy_of(eye, a), 10)
    player_of(c, a).groups, player_of(b, a).groups = {"red"}, {"red", "blue"}
    near, far, hidden, red, blue = (a.spawn(Crate(pos=(x, 0))) for x in (5, 50, 0, 0, 0))
    horse = a.spawn(Crate(pos=(70, 0)))
    a.tie(near, horse)
    a.hide(hidden, player_of(c, a))
    red.net.groups, blue.net.groups = {"red"}, {"blue"}
    settle(net, 1)
    heard = record(c, rc.Spawned, rc.Despawned)
    net.crash(a)
    settle(net, TIMEOUT + 1)
    assert heard == [] and len(b.world.all(Crate)) == 6
    assert {crate.net.id for crate in c.world.all(Crate)} == {o.net.id for o in (near, red, horse)}
    eye.pos = (50, 0)
    settle(net, 1)
    assert [crate.net.id for crate in c.world.all(Crate)] == [far.net.id]


def test_a_group_that_could_not_pass_to_the_next_host_is_an_error():
    net = Network()
    [a] = gather(net, 1)
    a.spawn(Crate()).net.groups = {enum.Enum("Team", "RED").RED}
    net.run(0.1)
    with pytest.raises(TypeError, match="an enum's member or a tuple"):
        a.spawn(Crate()).net.groups = {object()}


def test_what_no_survivor_could_see_is_lost_and_a_level_object_starts_afresh():
    net = Network(latency=0.02)
    a, b = gather(net, 2, prepare=lambda peer: [peer.place(Door(), key) for key in (1, 2)])
    unseen, smashed = a.world.all(Door)
    for obj in (unseen, a.spawn(Crate())):
        a.hide(obj, player_of(b, a))
    unseen.open = True
    a.despawn(smashed)
    settle(net, 1)
    net.crash(a)
    net.run(TIMEOUT + 1)
    assert [(type(obj), obj.open) for obj in b.world] == [(Door, False)]
    late = start(net, "c", b.address)
    doors = [late.place(Door(), key) for key in (1, 2)]
    settle(net, 2)
    assert [door.net.alive for door in doors] == [True, False]


def test_a_deposed_hosts_late_packets_change_nothing():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    crate = a.spawn(Crate())
    settle(net, 1)
    net.pause(a)
    net.run(TIMEOUT + 1)
    crate.beat = 666
    a.spawn(Crate())
    net.resume(a)
    settle(net, TIMEOUT + 2)
    assert settled([b, c]) and a.reason.cause is rc.Cause.EXPIRED
    assert [crate.beat for crate in c.world.all(Crate)] == [0]


def test_after_a_partition_each_half_is_told_and_they_never_merge():
    net = Network(latency=0.02)
    peers = a, b, c, d = gather(net, 4)
    crate = a.spawn(Crate())
    settle(net, 1)
    lefts = [record(peer, rc.Left) for peer in peers]
    net.partition([a, b], [c, d])
    net.run(TIMEOUT + 1)
    crate.beat, copy_of(crate, c).beat = 1, 2
    net.heal()
    settle(net)
    assert settled([a, b]) and settled([c, d])
    assert [copy_of(crate, peer).beat for peer in peers] == [1, 1, 2, 2]
    assert ["".join(sorted(e.player.name for e in left)) for left in lefts] == [
        "cd",
        "cd",
        "ab",
        "ab",
    ]


def test_a_peer_that_alone_has_lost_the_host_cannot_depose_it():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    changes = record(c, rc.HostChanged)
    net.pause(b)
    net.run(TIMEOUT + 1)
    net.resume(b)
    net.run(TIMEOUT + 1)
    assert settled([a, c]) and changes == []
    assert b.reason.cause is rc.Cause.TIMED_OUT


def test_a_peer_that_missed_a_leaving_hears_of_it_from_the_next_host():
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    left = record(c, rc.Left)
    net.partition(a, c)
    d.close()
    net.run(BRIEFLY)
    assert len(b.players) == 3 and left == []
    net.crash(a)
    settle(net, TIMEOUT + 1)
    assert sorted(event.player.name for event in left) == ["a", "d"]


def test_an_object_first_seen_under_the_next_host_is_not_set_back_by_its_owners_older_state():
    net = Network(latency=0.02)
    a, _, c, d = gather(net, 4, timeout=5)
    beats = []
    d.on(rc.Spawned)(lambda event: beats.append(event.obj.beat))
    d.on(rc.Changed)(lambda event: beats.append(event.obj.beat))
    net.partition(d, [a, c])
    bullet = c.spawn(Bullet())
    c.on(rc.Tick)(lambda tick: setattr(bullet, "beat", bullet.beat + 1))
    net.run(BRIEFLY)
    a.close()
    net.run(8)
    assert len(beats) > 20 and beats == sorted(beats)


def test_one_who_has_not_heard_of_losing_an_object_is_not_blamed_for_giving_it_away():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    crate, violations = a.spawn(Crate(), player_of(c, a)), record(b, rc.Violation)
    settle(net, 1)
    net.partition(a, c)
    a.give(crate, player_of(b, a))
    net.run(BRIEFLY)
    net.crash(a)
    net.run_until(lambda: b.is_host)
    c.give(copy_of(crate, c), None)
    settle(net, 1)
    assert violations == [] and copy_of(crate, b).net.owner is b.player


def test_a_spawn_that_only_the_others_heard_accepted_can_be_taken_back_under_the_next_host():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    bullet = c.spawn(Bullet())
    net.run_until(lambda: copy_of(bullet, a))
    net.partition(a, c)
    net.run(0.2)
    net.crash(a)
    c.on(rc.HostChanged)(lambda event: c.despawn(bullet))
    settle(net, TIMEOUT + 1)
    assert len(b.world) == len(c.world) == 0


@pytest.mark.parametrize("going", ["crash", "close", "hand over"])
def test_a_peer_can_tell_when_there_is_no_host(going):
    net = Network(latency=0.05)
    a, b, c = gather(net, 3)
    changes, late = record(c, rc.HostChanged), start(net, "d", "nobody:7777")
    assert [peer.has_host for peer in (a, b, c, late)] == [True, True, True, False]
    late.close()
    {"crash": net.crash, "close": rc.Peer.close}.get(going, lambda a: a.hand_over(player_of(b, a)))(
        a
    )
    net.run_until(lambda: not c.has_host)
    assert (changes, c.host.name) == ([], "a")
    net.run_until(lambda: c.has_host)
    assert changes == [rc.HostChanged(player_of(b, c))] and b.has_host
    c.close()
    assert not c.has_host
