import itertools

from games import copy_of, player_of, record, settle
from mesh_game import TIMEOUT, Crate, Note, Ship, gather, settled, start

from replicast.testing import Network


def test_two_peers_that_cannot_reach_each_other_go_through_a_third_and_back(net):
    peers = _, b, c = gather(net, 3)
    ship, notes = b.spawn(Ship()), record(c, Note)
    net.partition(b, c)
    for number in range(100):
        ship.beat = number
        b.send(Note(number=number))
        net.run(0.05)
    settle(net)
    assert b.is_relayed(player_of(c, b)) and settled(peers)
    assert [note.number for note in notes] == list(range(100))
    net.heal()
    net.run_until(lambda: not b.is_relayed(player_of(c, b)) and not c.is_relayed(player_of(b, c)))


def test_a_peer_that_cannot_reach_the_host_keeps_it(net):
    peers = a, b, _ = gather(net, 3, timeout=4)
    net.partition(a, b)
    crate = a.spawn(Crate())
    settle(net, 7)
    assert settled(peers) and a.is_host and copy_of(crate, b)


def test_a_peer_that_can_reach_only_the_host_joins_and_plays(net):
    a, b = gather(net, 2)
    c = start(net, "c", a.address)
    net.partition(b, c)
    net.run_until(lambda: c.ready)
    ship = c.spawn(Ship())
    settle(net)
    ship.beat = 4
    settle(net)
    assert copy_of(ship, b).beat == 4


def test_a_relay_cannot_read_what_it_passes_on():
    net = Network(latency=0.01)
    a, b, c = gather(net, 3)
    ship = b.spawn(Ship())
    net.partition(b, c)
    settle(net, 2)
    through = []
    net.tap(lambda data, source, to: source == a.address and through.append(data))
    ship.name = "plain words " * 20
    settle(net, 1)
    assert max(map(len, through)) > len(ship.name)
    assert not any(b"plain" in data for data in through)


def test_a_ring_that_breaks_into_a_chain_delivers_once_and_nothing_circles():
    net = Network(latency=0.01, duplicate=0.05)
    peers = gather(net, 6, timeout=5)
    for (i, one), (j, other) in itertools.combinations(enumerate(peers), 2):
        if j - i not in (1, 5):
            net.partition(one, other)
    notes = [record(peer, Note) for peer in peers]
    for number in range(8):
        if number == 4:
            net.partition(peers[0], peers[5])
        for peer in peers:
            peer.send(Note(number=number))
        net.run(1)
    settle(net)
    assert settled(peers)
    for heard in notes:
        assert sorted(note.number for note in heard) == sorted(list(range(8)) * 5)
    sent = []
    net.tap(lambda *datagram: sent.append(datagram))
    net.run(1)
    assert len(sent) < 30 * 5 * 12  # each pair's keep-alives, over at most five hops


def test_the_host_migrates_over_a_relay():
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    crate = a.spawn(Crate())
    net.partition(b, d)
    settle(net, 2)
    net.crash(a)
    settle(net, TIMEOUT + 2)
    assert settled([b, c, d]) and copy_of(crate, d)


def test_a_peer_whose_address_changes_carries_on(net):
    peers = _, b, c = gather(net, 3)
    ship = b.spawn(Ship())
    net.rebind(b)
    ship.beat = 1
    settle(net, 5)
    assert settled(peers) and not c.is_relayed(player_of(b, c))


def test_a_relay_that_leaves_is_replaced_at_once():
    net = Network(latency=0.02)
    a, b, c, d = gather(net, 4)
    ship = c.spawn(Ship())
    net.partition(c, d)
    settle(net, 2)
    a.close()
    net.run(0.1)
    ship.beat = 1
    net.run_until(lambda: copy_of(ship, d).beat == 1 and settled([b, c, d]), 0.45)
