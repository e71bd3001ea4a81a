"""Meshes that meet by room code, or on a LAN."""

from random import Random

import pytest
from games import record
from rendezvous.rooms import WHERE, Ship, attempt, host, kinds, rendezvous, schema

import replicast as rc
from replicast.testing import Network


@pytest.fixture
def net(net):
    """The same conditions in longer steps, since a mesh has many nodes to update."""
    names = ["seed", "latency", "jitter", "loss", "duplicate", "reorder"]
    return Network(**{name: getattr(net, name) for name in names}, step=1 / 30)


def peer(home, code=None, **options):
    return rc.Peer(
        schema, "0.0.0.0:0", code, rendezvous=WHERE, timeout=3, grace=0, network=home, **options
    )


def gather(net, homes):
    """A mesh with a peer in each home, the first of which is the host."""
    peers = [peer(homes[0])]
    net.run_until(lambda: peers[0].code)
    for home in homes[1:]:
        admit(net, peers, home)
    return peers


def admit(net, peers, home):
    peers.append(joiner := peer(home, peers[0].code))
    net.run_until(lambda: joiner.ready or joiner.closed, timeout=30)
    assert joiner.ready, joiner.reason


def agree(net, peers, seconds=3):
    """They have one host, who is seen to change the world."""
    net.run_until(lambda: any(each.is_host for each in peers), timeout=20)
    (leader,) = [each for each in peers if each.is_host]
    leader.spawn(Ship())
    net.run(seconds)
    net.assert_converged()
    assert [len(each.players) for each in peers] == [len(peers)] * len(peers)
    assert {len(each.world) for each in peers} == {len(leader.world)}


def test_every_pair_gets_its_own_best_path(net):
    rendezvous(net)
    house = net.nat()
    peers = gather(net, [house, house, net.nat(), net.nat("symmetric")])
    agree(net, peers)
    best = [["direct", "local", "relayed"]] * 2 + [["direct"] * 2 + ["relayed"], ["relayed"] * 3]
    net.run_until(lambda: [sorted(kinds(each)) for each in peers] == best)
    assert len({each.code for each in peers}) == 1
    assert [peers[1].is_relayed(player) for player in peers[1].players] == [False] * 3 + [True]


@pytest.mark.parametrize(
    ("end", "pause"), [("close", 0), ("crash", 0), ("crash", 5), ("hand over", 0)]
)
def test_the_code_keeps_working_after_a_migration(net, end, pause):
    rendezvous(net)
    peers = gather(net, [net.nat(), net.nat("symmetric"), net.nat()])
    agree(net, peers)
    first_host, code = peers[0], peers[0].code
    if end == "hand over":
        first_host.hand_over(first_host.players[2])
    else:
        (first_host.close if end == "close" else lambda: net.crash(first_host))()
        peers.remove(first_host)
    net.run(pause)
    admit(net, peers, net.nat())
    agree(net, peers)
    assert {each.code for each in peers} == {code} and not (
        first_host in peers and first_host.is_host
    )


def test_a_room_lives_until_its_last_member_has_left():
    net = Network(latency=0.01, step=1 / 30)
    service = rendezvous(net)
    peers = gather(net, [net.nat(), net.nat()])
    code = peers[0].code
    for _ in range(3):  # until nobody is left who met the first_host
        peers.pop(0).close()
        admit(net, peers, net.nat())
    for each in peers:
        each.close()
    late = peer(net.nat(), code)
    net.run(3)
    assert "has expired" in late.reason and service.stats.rooms == 0


@pytest.mark.parametrize("code", ["ZZZ-ZZZ", "oops"])
def test_a_wrong_code_is_told_once(code, caplog):
    net = Network(latency=0.01)
    rendezvous(net)
    joiner = peer(net.nat(), code)
    events = record(joiner, rc.Disconnected, rc.RoomFailed)
    net.run(0.5)
    assert [type(event) for event in events] == [rc.Disconnected]
    assert joiner.reason.cause is rc.Cause.WRONG_CODE and not caplog.text


def test_a_code_for_the_other_kind_of_game_says_so():
    net = Network(latency=0.01)
    rendezvous(net)
    (first_host,), server = gather(net, [net.nat()]), host(net)
    joiner, client = peer(net.nat(), server.code), attempt(net, first_host.code)
    net.run_until(lambda: joiner.closed)
    assert "another kind of game" in joiner.reason and "another kind of game" in client.reason


def test_a_browser_follows_the_host_and_its_joiners_play_with_those_from_afar():
    net = Network(latency=0.01, step=1 / 60)
    rendezvous(net)
    house = net.nat()
    peers = [peer(house, lan="party")]
    net.run_until(lambda: peers[0].code)
    admit(net, peers, net.nat())
    browser = rc.LanBrowser(schema, network=house)
    net.run(1.1)
    assert browser.games == [rc.LanGame("party", peers[0].address, 2, 16, True)]
    join = browser.games[0].address
    peers.append(rc.Peer(schema, "0.0.0.0:0", join, lan="after-party", network=house))
    net.run_until(lambda: peers[2].ready)
    agree(net, peers)
    peers[0].hand_over(peers[0].players[2])
    net.run(2)
    assert browser.games == [rc.LanGame("after-party", peers[2].address, 3, 16, True)]
    peers[2].joinable = False
    net.run(0.1)
    assert browser.games == []


def random_mesh(seed):
    """Peers come and go behind random routers, and the rendezvous restarts, under 10% loss."""
    dice = Random(seed)
    net = Network(seed=seed, latency=0.03, jitter=0.01, loss=0.1, step=1 / 30)
    service = rendezvous(net)
    homes = [net, *(net.nat(dice.choice(["cone", "symmetric"])) for _ in range(3))]
    peers = gather(net, dice.choices(homes, k=3))
    code = peers[0].code
    for _ in range(5):
        fault = dice.choice(["join", "close", "crash", "rebind", "restart"])
        if fault == "join" or len(peers) < 3:
            admit(net, peers, dice.choice(homes))
        elif fault == "rebind":
            net.rebind(dice.choice(peers))
        elif fault == "restart":
            net.crash(service)
            service = rendezvous(net)
            net.run(6)
        else:
            victim = peers.pop(dice.choice([0, dice.randrange(len(peers))]))
            victim.close() if fault == "close" else net.crash(victim)
        net.run(dice.uniform(0, 2))
    net.run(5)
    agree(net, peers)
    assert {each.code for each in peers} == {code}


@pytest.mark.parametrize("seed", range(4))
def test_a_random_mesh_keeps_its_code_and_its_players(seed):
    random_mesh(seed)
