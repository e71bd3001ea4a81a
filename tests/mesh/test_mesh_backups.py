"""After a crash, the next host starts from one whole tick, with what no survivor could see."""

import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from games import copy_of, player_of, record
from mesh_game import Bullet, Crate, Door, Shield, Ship, gather, settled, start

import replicast as rc
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles import backups, catch_up
from replicast.mesh.state import backup_cuts, backup_store
from replicast.testing import Network

TIMEOUT = 1.0
BRIEFLY = 0.27  # seconds, which is too short for a relay to be found


class Hero(rc.Replica):
    gold: int = 1000
    saved: int = rc.field(default=0, rate=1)
    items: list[int] = rc.field(default_factory=list)
    data: bytes = b""


HEROES = rc.Schema("heroes", [Hero])


def game(count, prepare=lambda peer: None, **options):
    net = Network(latency=0.02, step=1 / 30)
    return net, *gather(net, count, prepare=prepare, timeout=TIMEOUT, **options)


def crash(net, victims, survivors):
    """Return what the survivors are told about whether the world is intact."""
    changes = [record(peer, rc.HostChanged) for peer in survivors]
    for peer in victims:
        net.crash(peer)
    net.run_until(lambda: settled(survivors), 4 * TIMEOUT)
    net.run(0.2)
    [intact] = {heard[-1].intact for heard in changes}
    return intact


def hidden(host, obj):
    host.spawn(obj).net.groups = {"nobody"}
    return obj


@pytest.fixture
def pieces(monkeypatch):
    """Every piece of a backup that is sent, with the name of its receiver."""
    sent, tell = [], Member.tell

    def watch(member, message):
        if isinstance(message, protocol.BackupPiece):
            sent.append((member.player.name, message))
        tell(member, message)

    monkeypatch.setattr(Member, "tell", watch)
    return sent


@pytest.mark.parametrize("seed", range(6))
def test_a_trade_is_whole_after_a_host_crash(seed):
    net = Network(seed=seed, latency=0.05, loss=0.05, step=1 / 30)
    a, *rest = gather(net, 2 + seed % 2, HEROES, timeout=TIMEOUT)
    buyer, seller = a.spawn(Hero()), a.spawn(Hero(gold=0))

    @a.on(rc.Tick)
    def trade(tick):
        buyer.gold -= 3
        buyer.items.append(1)
        seller.saved += 1
        a.spawn(Hero(gold=1))
        if tick.tick % 3 == 0:
            a.despawn(a.world.all(Hero)[2])
            seller.gold += 1

    net.run(1)
    assert crash(net, [a], rest)
    net.loss = 0
    net.run(1)
    for peer in rest:
        assert sum(each.gold + each.saved + len(each.items) for each in peer.world) == 1000
        assert len(copy_of(buyer, peer).items) > 10


def test_a_follower_that_saw_a_later_tick_goes_back_but_keeps_what_is_its_own():
    net, a, b, c = game(3, lambda peer: peer.place(Door(), 1))
    changed, doomed, gift = (a.spawn(Crate()) for _ in range(3))
    doomed.net.add(Shield(charge=2))
    ship, spent, [door] = c.spawn(Ship()), c.spawn(Bullet()), c.world.all(Door)
    net.run(0.4)
    upsets = [record(peer, rc.Unmatched, rc.Violation) for peer in (b, c)]
    net.partition(a, b)
    changed.beat, changed.friend, copy_of(ship, a).score = 5, a.spawn(Crate()), 9
    a.despawn(doomed)
    a.despawn(copy_of(door, a))
    a.give(gift, player_of(c, a))
    ship.beat, ship.log, fired = 7, [1], c.spawn(Bullet(beat=3))
    c.despawn(spent)
    net.run(BRIEFLY)
    assert (copy_of(changed, c).beat, ship.score, door.net.alive) == (5, 9, False)

    assert crash(net, [a], [b, c])

    for peer in b, c:
        crates = {(e.net.id, e.beat, e.friend, e.net.owner) for e in peer.world.all(Crate)}
        assert crates == {(each.net.id, 0, None, None) for each in (changed, doomed, gift)}
        assert copy_of(doomed, peer).net.get(Shield).charge == 2
        assert [(e.beat, e.log, e.score) for e in peer.world.all(Ship)] == [(7, [1], 0)]
        assert [(e.net.id, e.beat) for e in peer.world.all(Bullet)] == [(fired.net.id, 3)]
    assert c.world.all(Door) == [door] and fired.net.mine and upsets == [[], []]


def test_a_players_spawn_from_after_the_backup_is_judged_again():
    net, a, b, c = game(3)
    asked = record(b, rc.SpawnRequested)
    net.run(0.2)
    net.partition(a, b)
    a.on(rc.Spawned, Ship)(lambda event: setattr(event.obj, "score", 50))
    ship = c.spawn(Ship())
    net.run(BRIEFLY)
    assert ship.score == 50
    crash(net, [a], [b, c])
    assert [request.obj for request in asked] == [copy_of(ship, b)] and ship.score == 0


@pytest.mark.parametrize("dying", ["a", "ab", "ac"])
def test_what_no_survivor_could_see_outlives_a_crash(dying):
    net, *peers = game(4)
    a = peers[0]
    crates = [a.spawn(Crate(pos=(x * 10, 0), beat=x)) for x in range(10)]
    ship, secret = a.spawn(Ship(secret=7)), hidden(a, Crate(items={"gold": 3}))
    for player in a.players:
        player.see_around(crates[0], 5)
    net.run(0.8)
    rest = [peer for peer in peers if peer.player.name not in dying]

    assert crash(net, [peer for peer in peers if peer not in rest], rest)

    host, *guests = rest
    assert [copy_of(crate, host).beat for crate in crates] == list(range(10))
    assert (copy_of(ship, host).secret, copy_of(secret, host).items) == (7, {"gold": 3})
    for guest in guests:
        assert len(guest.world.all(Crate)) == 1 and copy_of(ship, guest).secret == 0


def test_the_backup_of_a_former_host_serves_if_the_next_dies_at_once():
    net, a, b, c, d = game(4)
    secret = hidden(a, Crate(beat=4))
    net.run(0.8)
    net.crash(a)
    net.run_until(lambda: b.is_host)
    assert crash(net, [b], [c, d]) and copy_of(secret, c).beat == 4


@pytest.mark.parametrize("count", [2, 3], ids=["one guest", "the key holder dies too"])
def test_with_nobody_to_hold_the_key_the_game_is_told_what_is_lost(count):
    net, a, b, *others = game(count)
    seen, _ = a.spawn(Crate(beat=1)), hidden(a, Crate())
    net.run(0.3)
    assert not crash(net, [a, *others], [b])
    assert b.world.all(Crate) == [copy_of(seen, b)]


def test_a_standby_can_read_neither_secrets_nor_with_the_key_of_one_who_has_left(pieces):
    net, a, b, c, d = game(4, schema=HEROES)
    a.spawn(Hero(data=b"for all to see"))
    secret = hidden(a, Hero(data=b"a first secret"))
    net.run(0.8)
    store, leaked = b._mesh.backup, d._mesh.backup.keys_for(b.player.id)
    own = [key for id in range(5) for key in store.keys_for(id)]
    assert secret.net.id in store.restore(leaked).objects
    assert secret.net.id not in store.restore(own).objects
    d.close()
    net.run(0.3)
    later = hidden(a, Hero(data=b"a second secret"))
    net.run(0.3)

    assert not {secret.net.id, later.net.id} & store.restore(leaked).objects.keys()
    readable = b"".join(zlib.decompress(p.data, -15) for _, p in pieces if not p.sealed)
    assert b"for all to see" in readable and b"secret" not in readable
    assert not any(b"secret" in piece.data for _, piece in pieces)
    assert crash(net, [a], [b, c]) and copy_of(later, b).data == b"a second secret"


def test_a_peer_who_joins_later_holds_the_key():
    net, a, b = game(2)
    secret = hidden(a, Crate(beat=4))
    net.run(0.2)
    c = start(net, "c", a.address)
    net.run_until(lambda: c.ready)
    assert crash(net, [a], [b, c]) and copy_of(secret, b).beat == 4 and len(c.world) == 0


def test_a_secret_that_was_cleared_and_then_shown_stays_hidden_when_it_comes_back():
    net, a, b, c = game(3)
    crate = a.spawn(Crate(beat=42))
    a.hide(crate, player_of(c, a))
    net.run(0.3)
    net.partition(a, b)
    crate.beat = 0
    a.show(crate, player_of(c, a))
    net.run(BRIEFLY)
    assert copy_of(crate, c).beat == 0
    crash(net, [a], [b, c])
    assert copy_of(crate, b).beat == 42 and copy_of(crate, c) is None


@pytest.mark.parametrize("rate", [0, backups.MAX_BACKUP_RATE], ids=["no backup", "backup"])
def test_a_secret_does_not_outlive_the_hide_that_nobody_heard(monkeypatch, rate):
    monkeypatch.setattr(backups, "MAX_BACKUP_RATE", rate)
    net, a, b, c = game(3)
    crate = a.spawn(Crate())
    net.run(0.5)
    net.loss = 1
    a.hide(crate, player_of(c, a))
    net.run(1 / 30)
    net.loss, crate.beat = 0, 42
    net.partition(a, c)
    net.run(1 / 30)
    crash(net, [a], [b, c])
    assert copy_of(crate, c).beat == 0


def test_what_was_hidden_from_a_newcomer_unheard_stays_hidden(monkeypatch):
    net, a, b, c = game(3)
    crate = a.spawn(Crate())
    for peer in b, c:
        a.hide(crate, player_of(peer, a))
    net.run(0.3)
    monkeypatch.setattr(backups, "MAX_BACKUP_RATE", 0)
    a.on(rc.Joined)(lambda event: a.hide(crate, event.player))
    d = start(net, "d", a.address)
    net.run_until(lambda: d.ready)  # it waits for the backups only so long
    crash(net, [a], [b, c, d])
    assert copy_of(crate, b) and len(d.world) == 0


def test_a_backup_keeps_to_its_rate_and_lags_in_whole_ticks(pieces, monkeypatch):
    monkeypatch.setattr(backup_cuts, "PASS_OBJECTS", 4)
    net, a, b = game(2, schema=HEROES)
    heroes, dice = [a.spawn(Hero()) for _ in range(12)], random.Random(1)
    net.run(0.2)
    c = start(net, "c", a.address, HEROES)
    net.run(0.6)
    pieces.clear()

    @a.on(rc.Tick)
    def churn(tick):
        for hero in heroes:
            hero.gold, hero.data, hero.net.groups = tick.tick, dice.randbytes(4000), {"nobody"}

    net.run(4)
    sent = sum(len(piece.data) for name, piece in pieces if name == "b")
    assert 3 * backups.USUAL_RATE < sent / 4 < backups.MAX_BACKUP_RATE
    assert sum(piece.ends_pass for _, piece in pieces), "the log is never compacted"
    assert crash(net, [a], [b, c])
    [tick] = {hero.gold for hero in b.world}
    assert heroes[0].gold - 100 < tick < heroes[0].gold and len(b.world) == 12


@pytest.mark.parametrize("limit", ["rate", "size"])
def test_with_no_backup_the_survivors_copies_are_merged(monkeypatch, limit):
    module, name = (
        (backups, "MAX_BACKUP_RATE") if limit == "rate" else (backup_store, "MAX_BACKUP_BYTES")
    )
    monkeypatch.setattr(module, name, 0)
    net, a, b, c = game(3)
    changed, doomed, _ = a.spawn(Crate()), a.spawn(Crate()), hidden(a, Crate())
    net.run(0.3)
    heard = record(b, rc.Spawned, rc.Changed, rc.Despawned)
    net.partition(a, b)
    changed.beat, changed.friend = 5, a.spawn(Crate(beat=6), player_of(c, a))
    a.despawn(doomed)
    net.run(BRIEFLY)
    assert not crash(net, [a], [b, c])
    crates = [(crate.beat, crate.net.owner) for crate in b.world.all(Crate)]
    assert crates == [(5, None), (6, player_of(c, b))]
    assert copy_of(changed, b).friend is b.world.all(Crate)[1]
    assert [type(event) for event in heard] == [rc.Spawned, rc.Changed, rc.Despawned]


def test_an_idle_world_costs_nothing(pieces):
    net, a, _, _ = game(3)
    hidden(a, Crate())
    net.run(0.8)
    pieces.clear()
    net.run(2)
    assert pieces == []


@pytest.mark.parametrize("nominated", [False, True])
def test_an_owners_despawn_between_terms_brings_its_final_values(nominated):
    net, a, b, c = game(3)
    ship = c.spawn(Ship())
    net.run(0.3)
    heard = record(b, rc.Despawned)
    a.close() if nominated else net.crash(a)
    net.run_until(lambda: not (nominated and c.has_host))
    ship.beat, ship.log, ship.secret = 9, [1, 2], 3
    c.despawn(ship)
    net.run(TIMEOUT + 0.5)
    assert [(e.obj.beat, e.obj.log, e.obj.secret) for e in heard] == [(9, [1, 2], 3)]


@pytest.mark.system
def test_on_real_sockets_a_takeover_may_outlast_the_timeout(monkeypatch):
    def run(peers, done):
        deadline = time.monotonic() + 20
        while not done():
            assert time.monotonic() < deadline
            for peer in peers:
                peer.update()
            time.sleep(0.005)

    with ExitStack() as stack:
        a = stack.enter_context(rc.Peer(HEROES, "127.0.0.1:0", timeout=1))
        b = stack.enter_context(rc.Peer(HEROES, join=a.invite))
        run([a, b], lambda: b.ready)
        c = stack.enter_context(rc.Peer(HEROES, join=a.invite))
        for number in range(100):
            hidden(a, Hero(gold=number))
        run([a, b, c], lambda: c.ready and a.tick > 45)
        make = catch_up.ObjectCatchUp._make
        monkeypatch.setattr(
            catch_up.ObjectCatchUp, "_make", lambda *it: time.sleep(0.02) or make(*it)
        )
        changes = record(c, rc.HostChanged)
        with ThreadPoolExecutor() as pool:
            following = pool.submit(run, [c], lambda: changes)
            run([b], following.done)
            following.result()
        assert changes == [rc.HostChanged(player_of(b, c), intact=True)]
        assert sorted(hero.gold for hero in b.world) == list(range(100))
