import itertools
from random import Random
from types import SimpleNamespace

import pytest
from games import copy_of, player_of, record, settle
from mesh_game import Bullet, Crate, Decree, Door, Note, Ship, gather, settled

import replicast as rc
from replicast.mesh.roles.backups import Backups
from replicast.testing import Network


def test_every_peer_spawns_and_ids_never_collide(net):
    peers = gather(net, 4)
    ids = [peer.spawn(Ship(), peer.player).net.id for peer in peers for _ in range(5)]
    settle(net)
    assert len(set(ids)) == 20
    for peer in peers:
        assert sorted(ship.net.id for ship in peer.world.all(Ship)) == sorted(ids)
        assert sum(ship.net.mine for ship in peer.world.all(Ship)) == 5


def test_an_owners_state_takes_one_hop_and_costs_the_host_nothing(monkeypatch):
    monkeypatch.setattr(Backups, "update", lambda *_: None)  # they have a budget of their own
    net = Network(latency=0.1)
    a, b, c = gather(net, 3)
    c.smoothing = "off"
    ships = [b.spawn(Ship()) for _ in range(100)]
    net.run(2)
    ships[0].beat, start = 1, net.now
    net.run_until(lambda: copy_of(ships[0], c).beat == 1)
    assert net.now - start < 0.15

    before = a.stats.bytes_sent, b.stats.bytes_sent
    for _ in range(30):
        for ship in ships:
            ship.pos += (7, 3)
        net.run(1 / 30)
    assert a.stats.bytes_sent - before[0] < (b.stats.bytes_sent - before[1]) / 20


def test_an_owners_ship_glides_on_another_peer_and_on_the_host():
    net = Network(latency=0.05, jitter=0.01, loss=0.05, step=1 / 60)
    a, b, c = gather(net, 3)
    ship, bot = b.spawn(Ship()), a.spawn(Ship())
    b.on(rc.Tick)(lambda tick: setattr(ship, "pos", ship.pos + rc.Vec2(1, 0)))
    a.on(rc.Tick)(lambda tick: setattr(bot, "pos", bot.pos + rc.Vec2(1, 0)))
    net.run(3)
    sprites = [SimpleNamespace(pos=None) for _ in "ac"]
    a.mirror(copy_of(ship, a), sprites[0])
    c.mirror(copy_of(ship, c), sprites[1])
    drawn = []
    for _ in range(60):
        net.run(1 / 60)
        with a.smoothed():
            drawn.append((copy_of(ship, c).pos.x, bot.pos.x))
            assert [sprite.pos for sprite in sprites] == [copy_of(ship, p).pos for p in (a, c)]
        assert sprites[0].pos == copy_of(ship, a).pos
    for track in zip(*drawn, strict=True):
        assert all(0.4 < after - before < 0.6 for before, after in itertools.pairwise(track))


def test_a_peer_cannot_write_spawn_or_despawn_without_the_right(net):
    a, b, c = gather(net, 3)
    ship, crate = b.spawn(Ship()), a.spawn(Crate())
    settle(net)
    for forbidden in (
        lambda: setattr(copy_of(ship, c), "beat", 1),
        lambda: setattr(copy_of(ship, a), "beat", 1),
        lambda: setattr(ship, "score", 1),
        lambda: setattr(copy_of(crate, b), "beat", 1),
        lambda: c.despawn(copy_of(ship, c)),
        lambda: b.spawn(Crate()),
        lambda: b.hide(ship, b.players[2]),
        lambda: b.hand_over(b.player),
        lambda: b.send(Decree()),
    ):
        with pytest.raises(rc.AuthorityError):
            forbidden()


def test_what_is_hidden_is_not_sent_by_its_owner_either():
    net = Network(latency=0.02)
    a, b, c = gather(net, 3)
    ship = b.spawn(Ship(secret=5))
    settle(net, 1)
    assert (copy_of(ship, a).secret, copy_of(ship, c).secret) == (5, 0)
    a.hide(copy_of(ship, a), player_of(c, a))
    settle(net, 1)
    sizes = []
    net.tap(
        lambda data, source, to: (source, to) == (b.address, c.address) and sizes.append(len(data))
    )
    ship.name = "x" * 500
    settle(net, 1)
    assert copy_of(ship, c) is None and max(sizes) < 100
    a.show(copy_of(ship, a), player_of(c, a))
    ship.beat = 3
    settle(net, 1)
    assert (copy_of(ship, c).name, copy_of(ship, c).beat) == (ship.name, 3)


def test_what_comes_back_into_view_is_not_set_back_by_its_owners_older_state():
    net = Network(seed=1, latency=0.02)
    a, b, c = gather(net, 3, prepare=lambda peer: setattr(peer, "smoothing", "off"))
    bullet, steps = b.spawn(Bullet()), []
    b.on(rc.Tick)(lambda tick: setattr(bullet, "beat", bullet.beat + 1))
    c.on(rc.Changed)(lambda event: steps.append(event.obj.beat - event.old["beat"]))
    net.run(1)
    net.loss, net.jitter = 0.2, 0.02

    for change in [a.hide, a.show] * 40:
        change(copy_of(bullet, a), player_of(c, a))
        net.run(0.05 if change == a.hide else 0.15)
    settled_at = len(steps)
    net.run(1)

    assert len(steps) > settled_at + 5
    assert min(steps) > 0


def test_a_large_value_goes_straight_and_whole(net):
    _, b, c = gather(net, 3)
    ship = b.spawn(Ship())
    for size in (3000, 50_000):
        ship.name = Random(size).randbytes(size).hex()
        net.run_until(lambda: copy_of(ship, c) and copy_of(ship, c).name == ship.name, 30)
    settle(net)


def test_a_gift_passes_the_writing_from_one_peer_to_another(net):
    a, b, c, d = gather(net, 4)
    ship = b.spawn(Ship())
    settle(net)
    ship.beat = 1
    b.give(ship, player_of(c, b))
    net.run_until(lambda: copy_of(ship, c).net.mine)
    copy_of(ship, c).beat += 1
    settle(net)
    assert [copy_of(ship, peer).beat for peer in (a, b, c, d)] == [2] * 4


def test_the_host_can_correct_an_owner_for_everybody(net):
    a, b, c = gather(net, 3)
    ship = b.spawn(Ship())

    @a.on(rc.Changed, Ship)
    def limit(event):
        if event.obj.beat > 10:
            a.correct(event.obj, beat=10)

    settle(net)
    ship.beat = 99
    settle(net)
    assert (ship.beat, copy_of(ship, c).beat) == (10, 10)


def test_of_peers_that_claim_one_crate_exactly_one_gets_it(net):
    peers = gather(net, 3)
    crate = peers[0].spawn(Crate())
    settle(net)
    replies = [peer.claim(copy_of(crate, peer)) for peer in peers]
    settle(net)
    assert [reply.result() for reply in replies] == [True, False, False]


def test_calls_reach_the_authority_from_any_peer(net):
    peers = gather(net, 3)
    ships = [peer.spawn(Ship(), peer.player) for peer in peers]
    settle(net)
    replies = [copy_of(ship, peer).hail("hi") for peer in peers for ship in ships]
    settle(net)
    expected = [f"{owner} hears hi from {caller}" for caller in "abc" for owner in "abc"]
    assert [reply.result() for reply in replies] == expected


def test_messages_go_to_all_the_others_or_to_some_and_say_who_sent_them(net):
    peers = a, b, c = gather(net, 3)
    heard = [record(peer, Note) for peer in peers]
    for number, peer in enumerate(peers):
        peer.send(Note(number=number))
    b.send(Note(number=8), to=player_of(c, b))
    b.send(Note(number=9), to=b.player)
    settle(net)
    got = [sorted((note.number, note.net.sender.name) for note in notes) for notes in heard]
    assert got == [
        [(1, "b"), (2, "c")],
        [(0, "a"), (2, "c"), (9, "b")],
        [(0, "a"), (1, "b"), (8, "b")],
    ]
    with pytest.raises(ValueError, match="not a player of this peer"):
        a.send(Note(), to=b.player)


def test_a_message_waits_for_the_object_that_it_names(net):
    _, b, c = gather(net, 3)
    notes = record(c, Note)
    bullets = []
    for number in range(20):
        bullets.append(b.spawn(Bullet()))
        b.send(Note(number=number, about=bullets[-1]))
        net.run(0.05)
    settle(net)
    assert [note.about.net.id for note in notes] == [bullet.net.id for bullet in bullets]


def test_a_message_that_names_a_hidden_object_still_arrives(net):
    a, b, c = gather(net, 3)
    notes, crate = record(c, Note), a.spawn(Crate())
    a.hide(crate, player_of(c, a))
    settle(net)
    b.send(Note(about=copy_of(crate, b)))
    settle(net)
    assert [note.about for note in notes] == [None]


def test_level_objects_are_the_hosts_and_are_never_doubled(net):
    doors = []
    peers = gather(net, 3, prepare=lambda peer: doors.append(peer.place(Door(), "gate")))
    doors[0].open = True
    settle(net)
    assert [peer.world.all(Door) for peer in peers] == [[door] for door in doors]
    assert all(door.open for door in doors)


def test_a_leaving_peers_objects_go_as_their_classes_say(net):
    a, b, c = gather(net, 3)
    ship, bullet = b.spawn(Ship()), b.spawn(Bullet())
    settle(net)
    heard = record(c, rc.Despawned, rc.Left)
    b.close()
    settle(net, 4)
    assert copy_of(ship, a).net.mine and copy_of(ship, c).net.owner is None
    assert (heard[0].obj.net.id, heard[0].reason) == (bullet.net.id, rc.DespawnReason.OWNER_LEFT)
    assert heard[1].player.name == "b"


class Keys(rc.Input):
    right: bool = False


class Runner(rc.Replica):
    x: float = rc.field(default=0.0, precision=0.01, smooth=True, predicted=True)

    @rc.predict
    def move(self, keys: Keys, dt: float) -> None:
        self.x += 30 * dt * keys.right


def test_inputs_and_prediction_work_for_every_peer_under_every_host():
    net = Network(latency=0.075, step=1 / 60)
    a, b, c = peers = gather(net, 3, rc.Schema("race", [Keys, Runner]))
    runners = [a.spawn(Runner(), player) for player in a.players]

    def run(peers):
        for peer in peers:
            peer.set_input(Keys())
        net.run(1)
        mine = [copy_of(runners[peer.player.id - 1], peer) for peer in peers]
        starts = [runner.x for runner in mine]
        for peer in peers:
            peer.set_input(Keys(right=True))
        net.run(2 / 60)
        assert all(runner.x > start for runner, start in zip(mine, starts, strict=True))
        net.run(1)
        for peer in peers:
            peer.set_input(Keys())
        settle(net, 2)
        assert [r.x - s for r, s in zip(mine, starts, strict=True)] == pytest.approx(
            [31] * len(peers), abs=1.1
        )

    run(peers)
    a.hand_over(player_of(c, a))
    net.run_until(lambda: c.is_host and settled(peers))
    run(peers)
    net.crash(c)
    net.run_until(lambda: settled([a, b]))
    run([a, b])
    assert b.stats.corrections == 0


def test_a_second_copy_from_the_host_does_not_get_ahead_of_the_owners_own():
    net = Network(latency=0.02)
    _, b, c = gather(net, 3)
    net.partition(b, c)
    ship, beats = b.spawn(Ship()), []
    b.on(rc.Tick)(lambda tick: setattr(ship, "beat", ship.beat + 1))
    c.on(rc.Changed)(lambda event: beats.append(event.obj.beat))
    net.run(0.5)
    c.refresh()
    net.run(2)
    assert len(beats) > 20 and beats == sorted(beats)
