"""What any node offers, used on peers, and across a change of host."""

import asyncio
from types import SimpleNamespace

import pytest
from games import copy_of, player_of, record, settle
from mesh_game import SCHEMA, Crate, Note, Shield, Ship, gather, settled, start

import replicast as rc
from replicast.testing import Network


def replace_host(net, host, survivors, how):
    if how == "crash":
        net.crash(host)
    else:
        host.hand_over(player_of(survivors[0], host))
        survivors = [*survivors, host]
    net.run_until(lambda: survivors[0].is_host and settled(survivors), timeout=20)


@pytest.fixture
def net():
    return Network(seed=7, latency=0.03, jitter=0.01, loss=0.1, step=1 / 30)


HOWS = pytest.mark.parametrize("how", ["crash", "hand_over"])


def test_a_game_may_take_up_and_put_away_the_hosts_work_in_host_changed(net):
    peers, crates = gather(net, 3), []
    a, b, _ = peers
    crate = a.spawn(Crate())
    for peer in peers:
        role = SimpleNamespace(hosting=peer.is_host)
        peer.on(rc.HostChanged)(lambda _, r=role, p=peer: setattr(r, "hosting", p.is_host))
        peer.on(rc.Tick)(lambda _, r=role, p=peer: r.hosting and crates.append(p.spawn(Crate())))
    net.run(0.5)
    a.hand_over(player_of(b, a))
    net.run_until(lambda: b.is_host and settled(peers))
    net.run(0.2)
    assert crate.net.alive and crates[-1].net.node is b


def test_a_host_that_closes_right_after_hand_over_has_simply_left(net):
    a, b, c = gather(net, 3)
    crate = a.spawn(Crate(beat=1))
    settle(net, 1.5)
    a.hand_over(player_of(c, a))
    a.close()
    net.run_until(lambda: settled([b, c]))
    settle(net, 1.5)
    assert b.is_host and copy_of(crate, c).beat == 1


@pytest.mark.parametrize("frames", range(1, 8))
def test_a_host_may_close_at_any_moment_of_its_handover(frames):
    net = Network(latency=0.02, step=1 / 60)
    a, b, c = gather(net, 3)
    crate = a.spawn(Crate(beat=1))
    net.run(0.3)
    a.hand_over(player_of(c, a))
    net.run(frames / 60)
    a.close()
    net.run_until(lambda: settled([b, c]), timeout=1)
    settle(net, 0.5)
    assert copy_of(crate, b).beat == 1


@pytest.mark.parametrize("who", [0, 1], ids=["successor", "another"])
@pytest.mark.parametrize("kind", [rc.Tick, Note, rc.Spawned, rc.Left, rc.HostChanged, rc.Joined])
def test_a_peer_may_close_inside_any_handler(kind, who):
    net = Network(latency=0.01, step=1 / 30)
    a, *rest = gather(net, 4)
    quitter = rest.pop(who)
    quitter.on(kind)(lambda event: quitter.close())
    ship = rest[0].spawn(Ship(beat=3))
    rest[0].send(Note())
    net.run(0.2)
    a.close()
    net.run(0.5)
    rest.append(start(net, "e", rest[0].address))
    net.run_until(lambda: quitter.closed and all(p.ready for p in rest) and settled(rest), 1.5)
    settle(net, 0.5)
    assert copy_of(ship, rest[-1]).beat == 3


@pytest.mark.parametrize("kind", [rc.Joined, rc.Ready, rc.Left, rc.HostChanged])
def test_a_host_may_hand_over_inside_a_handler(kind):
    net = Network(latency=0.01, step=1 / 30)
    a, b, c = gather(net, 3)
    b.on(kind)(lambda event: b.is_host and b.hand_over(player_of(c, b)))
    a.close()
    net.run(0.5)
    d = start(net, "d", b.address)
    net.run_until(lambda: d.ready and settled([b, c, d]), timeout=3)
    net.run(1)
    assert settled([b, c, d]) and c.is_host == (kind is not rc.Ready)


@HOWS
def test_mirrors_go_on_and_turn_round_with_the_authority(net, how):
    a, b, c = gather(net, 3)
    crate, ship = a.spawn(Crate(beat=1)), c.spawn(Ship())
    settle(net, 1.5)
    crates, ships = ([SimpleNamespace(beat=1) for _ in "abc"] for _ in "12")
    for n, peer in enumerate((a, b, c)):
        peer.mirror(copy_of(crate, peer), crates[n])
        peer.mirror(copy_of(ship, peer), ships[n])
    crates[0].beat, ships[2].beat = 2, 3
    settle(net, 1.5)
    assert [it.beat for it in crates + ships] == [2, 2, 2, 3, 3, 3]
    replace_host(net, a, [b, c], how)
    crates[1].beat, ships[2].beat = 4, 5
    settle(net, 1.5)
    gone = how != "hand_over"
    assert {it.beat for it in crates[gone:]} == {4} and {it.beat for it in ships[gone:]} == {5}


@HOWS
def test_registered_subclasses_and_components_outlive_the_host(net, how):
    class Drawn(Ship):
        sprite: str = rc.local(default="")

    a, b, c = gather(net, 3, prepare=lambda peer: peer.register(Ship, Drawn))
    ship = c.spawn(Drawn(sprite="mine"))
    net.run_until(lambda: copy_of(ship, a))
    copy_of(ship, a).net.add(Shield(charge=5))
    settle(net, 1.5)
    replace_host(net, a, [b, c], how)
    settle(net, 1.5)
    assert [(type(it), it.sprite) for it in (copy_of(ship, b), ship)] == [
        (Drawn, ""),
        (Drawn, "mine"),
    ]
    assert [peer.world.all(Shield)[0].charge for peer in (b, c)] == [5, 5]


@HOWS
def test_every_call_made_around_a_change_of_host_is_answered_or_fails(net, how):
    a, b, c = gather(net, 3)
    crate, ship, replies = a.spawn(Crate()), b.spawn(Ship()), []
    settle(net, 1.5)

    def ask(tick):
        for peer in (a, b, c) if how == "hand_over" else (b, c):
            replies.extend([copy_of(crate, peer).knock(), copy_of(ship, peer).hail("ho")])

    c.on(rc.Tick)(ask)
    net.run(0.2)
    replace_host(net, a, [b, c], how)
    net.run(0.2)
    c.off(ask)
    net.run_until(lambda: all(reply.done for reply in replies), timeout=8)
    assert [reply.result() for reply in replies[-2:]] == [2, "b hears ho from c"]


@HOWS
def test_peers_of_different_builds_keep_what_they_share(net, how):
    def old():
        class Ship(rc.Replica, authority=rc.OWNER):
            beat: int = 0

        class Crate(rc.Replica):
            beat: int = 0

        return rc.Schema("mesh", [Ship, Crate]), Ship, Crate

    def new():
        class Crate(rc.Replica):
            colour: str = "red"
            beat: int = 0

        class Ship(rc.Replica, authority=rc.OWNER):
            fuel: float = 1.0
            beat: int = 0

        return rc.Schema("mesh", [Crate, Ship]), Ship, Crate

    peers, ships = [], []
    for name, (schema, ship, crate) in zip("abcd", (new(), old(), new(), old()), strict=True):
        peers.append(peer := start(net, name, "a:7777" if peers else None, schema))
        net.run_until(lambda peer=peer: peer.ready or peer.closed)
        assert peer.reason is None
        ships.append(peer.spawn(ship(beat=1), peer.player))
        if peer.is_host:
            shared = peer.spawn(crate(beat=9, colour="blue"))
    net.run(1.5)
    replace_host(net, peers[0], peers[1:], how)
    for ship in ships[1:]:
        ship.beat = 2
    net.run(1.5)
    assert {copy_of(ship, peer).beat for ship in ships[1:] for peer in peers[1:]} == {2}
    assert {copy_of(shared, peer).beat for peer in peers[1:]} == {9}


def test_peers_need_no_arguments_but_the_schema_and_where_to_join():
    net = Network()
    with rc.Peer(SCHEMA, network=net) as a, rc.Peer(SCHEMA, join=a.address, network=net) as b:
        net.run_until(lambda: b.ready)
        assert (a.address, b.host.id) == ("127.0.0.1:7777", a.player.id)


def test_a_peer_that_is_told_to_join_itself_says_so():
    net = Network()
    peer = start(net, "a", "a:7777")
    net.run_until(lambda: peer.closed, timeout=1)
    assert "itself" in peer.reason


@pytest.mark.parametrize("who", [0, 2], ids=["host", "follower"])
def test_a_peer_that_crashes_and_restarts_at_once_on_its_address_joins_again(net, who):
    peers = gather(net, 3)
    net.crash(crashed := peers.pop(who))
    peers.append(again := start(net, crashed.player.name, "b:7777"))
    net.run_until(lambda: again.closed or (again.ready and settled(peers)))
    assert again.reason is None


def test_run_async_on_real_sockets_ends_when_cancelled_and_the_game_goes_on():
    async def main():
        a = rc.Peer(SCHEMA, "127.0.0.1:0", timeout=60)
        b = rc.Peer(SCHEMA, "127.0.0.1:0", a.address)
        crate, hosting = a.spawn(Crate(beat=4)), asyncio.create_task(a.run_async())
        b.on(rc.Ready)(lambda event: hosting.cancel())
        b.on(rc.HostChanged)(lambda event: b.close())
        changes = record(b, rc.HostChanged)
        await asyncio.wait_for(b.run_async(), 30)
        assert a.closed and changes[0].host is b.player and copy_of(crate, b).beat == 4

    asyncio.run(main())


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_joiner_with_no_address_stays_on_loopback_if_its_game_is_there(name):
    with (
        rc.Peer(SCHEMA, "127.0.0.1:0") as a,
        rc.Peer(SCHEMA, join=a.address.replace("127.0.0.1", name)) as b,
    ):
        assert b.address.startswith("127.0.0.1:")


def test_a_world_reaches_the_next_host_in_any_number_of_pieces(monkeypatch):
    monkeypatch.setattr("replicast.mesh.state.merge.PIECE_BYTES", 7)
    net = Network(latency=0.01, step=1 / 30)
    a, b = gather(net, 2)
    crate = a.spawn(Crate(items={"gold": 2, "silver": 3}))
    a.hide(crate, player_of(b, a))
    a.hand_over(player_of(b, a))
    net.run_until(lambda: b.is_host)
    assert copy_of(crate, b).items == {"gold": 2, "silver": 3}
