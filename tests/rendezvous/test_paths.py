"""Punching through routers, and falling back to the relay."""

from random import Random

import pytest
from games import record
from rendezvous.rooms import WHERE, Ship, host, join, kinds, play, rendezvous, schema

import replicast as rc
from replicast.testing import Network


def home(net, kind):
    return net if kind == "open" else net.nat(kind)


def test_a_router_lets_nobody_in_without_a_rendezvous():
    net = Network(latency=0.01)
    rendezvous(net)
    server = host(net)
    friend = join(net, server.code)
    net.run(1)
    (path,) = friend.paths.values()
    for address in server.address, path.public_address:
        stranger = rc.Client(schema, address, timeout=1, network=net)
        net.run(1.5)
        assert stranger.reason.cause is rc.Cause.NO_ANSWER


@pytest.mark.parametrize(
    ("hosts", "joiners", "kind"),
    [
        ("cone", "cone", "direct"),
        ("open", "symmetric", "direct"),
        ("symmetric", "open", "direct"),
        ("cone", "symmetric", "relayed"),
        ("symmetric", "symmetric", "relayed"),
    ],
)
def test_a_joiner_gets_the_best_path_that_the_routers_allow(net, hosts, joiners, kind):
    service = rendezvous(net)
    server = host(net, home(net, hosts))
    client = join(net, server.code, home(net, joiners))
    net.run_until(lambda: kinds(server) == kinds(client) == [kind])
    relayed = service.stats.bytes_relayed
    cargo = Random(1).randbytes(20_000)  # fills datagrams to the brim
    server.spawn(Ship(hold=cargo))
    net.run_until(lambda: [ship.hold for ship in client.world] == [cargo])
    assert (service.stats.bytes_relayed - relayed > len(cargo)) == (kind == "relayed")


def test_neighbours_use_their_local_addresses(net):
    rendezvous(net, relay_rate=0)
    house = net.nat("symmetric")
    server = host(net, house)
    client = join(net, server.code, house)
    net.run_until(lambda: kinds(server) == kinds(client) == ["local"])
    play(net, server)


def test_a_local_path_beats_one_through_the_router():
    net = Network(latency=0.01)
    rendezvous(net)
    house = net.nat("cone")
    server = host(net, house)
    client = join(net, server.code, house)
    net.run(1)
    destinations = set()
    net.tap(lambda data, source, to: destinations.add(to))
    play(net, server)
    assert destinations == {server.address, client.address}


def test_no_datagram_outgrows_the_limit_and_the_relay_reads_nothing():
    net = Network(latency=0.01)
    rendezvous(net)
    sent = []
    net.tap(lambda data, source, to: sent.append(data))
    server = host(net, net.nat("symmetric"))
    join(net, server.invite, token="sesame")
    server.spawn(Ship(hold=b"treasure" + Random(1).randbytes(9000)))
    play(net, server)
    assert 1150 < max(map(len, sent)) <= 1190  # which leaves room for a mesh's own relay
    assert not any(b"treasure" in data or b"sesame" in data for data in sent)


def test_a_broken_path_gives_way_to_the_relay_and_comes_back(net):
    rendezvous(net)
    server = host(net)
    client = join(net, server.code)
    net.run_until(lambda: kinds(client) == ["direct"])
    address = server.players[0].address
    net.partition(server, client)
    play(net, server, 12)
    assert kinds(server) == kinds(client) == ["relayed"]
    net.heal()
    net.run_until(lambda: kinds(server) == kinds(client) == ["direct"], timeout=20)
    assert list(server.paths) == [address] == [server.players[0].address]


@pytest.mark.parametrize("kind", ["cone", "symmetric"])
def test_play_goes_on_when_routers_restart(net, kind):
    rendezvous(net)
    server = host(net, net.nat(kind))
    client = join(net, server.code)
    net.run(1)
    for node in client, server:
        net.rebind(node)
        play(net, server, 5)
    assert client.ready
    assert kinds(client) == ["direct" if kind == "cone" else "relayed"]


def test_a_direct_game_outlives_the_rendezvous_and_its_code_returns(net):
    service = rendezvous(net)
    server = host(net)
    client, code = join(net, server.code), server.code
    net.run_until(lambda: kinds(server) == kinds(client) == ["direct"])
    events = record(server, rc.RoomOpened, rc.RoomFailed)
    net.crash(service)
    play(net, server, 12)
    assert client.ready and server.code is None
    rendezvous(net)
    net.run_until(lambda: server.code, timeout=30)
    net.run(0.1)
    assert [type(event) for event in events] == [rc.RoomFailed, rc.RoomOpened]
    assert events[1].code == code
    join(net, code)


def test_a_relayed_game_survives_a_restart_of_the_rendezvous(net):
    service = rendezvous(net)
    server = host(net, net.nat("symmetric"))
    client = join(net, server.code)
    net.crash(service)
    net.run(1)
    rendezvous(net)
    play(net, server, 6)
    assert client.ready


def test_a_waiting_host_keeps_its_router_open():
    net = Network(latency=0.01, step=0.1)
    rendezvous(net)
    server = host(net, tick_rate=10)
    net.run(100)
    join(net, server.code)


def test_a_host_that_hung_gets_its_code_back():
    net = Network(latency=0.01, step=0.1)
    service = rendezvous(net)
    server = host(net, tick_rate=10)
    code, failures = server.code, record(server, rc.RoomFailed)
    net.pause(server)
    net.run(40)
    assert service.stats.rooms == 0
    net.resume(server)
    net.run(1)
    assert (server.code, failures) == (code, [])
    join(net, code)


def test_a_listen_server_takes_its_own_player_and_others_by_code_or_address(net):
    rendezvous(net)
    house = net.nat()
    server = host(net, house)
    own, sibling = server.local_client("own"), rc.Client(schema, server.address, network=house)
    join(net, server.code, server_key=server.public_key)
    net.run_until(lambda: own.ready and sibling.ready)
    play(net, server)
    assert len(server.players) == 3 and len(server.paths) == 1


def test_a_player_comes_back_through_the_room(net):
    service = rendezvous(net)
    server = host(net, timeout=2, grace=30)
    client = join(net, server.code)
    resumed = record(client, rc.Resumed)
    net.partition(client, [server, service])
    net.run(4)
    net.heal()
    net.run_until(lambda: resumed)
    play(net, server)


def test_a_goodbye_gets_through_the_relay():
    net = Network(seed=2, latency=0.05, jitter=0.04, reorder=0.3)
    rendezvous(net)
    server = host(net, net.nat("symmetric"))
    clients = [join(net, server.code) for _ in range(3)]
    server.close()
    net.run(1)
    assert [client.reason.cause for client in clients] == [rc.Cause.CLOSED] * 3


def random_game(seed):
    """Players come and go behind random routers, while paths, routers and the rendezvous fail."""
    dice = Random(seed)
    net = Network(seed=seed, latency=0.04, jitter=0.02, loss=0.1, duplicate=0.02, step=1 / 30)
    sent = []
    net.tap(lambda *datagram: sent.append(hash(datagram)))
    service = rendezvous(net)
    homes = [home(net, dice.choice(["open", "cone", "symmetric"])) for _ in range(4)]
    server = host(net, homes[0])
    code, clients = server.code, []
    for _ in range(8):
        fault = dice.choice(["join", "join", "leave", "rebind", "partition", "heal", "restart"])
        if fault == "join" or not clients:
            net.run_until(lambda s=service: s.stats.rooms)
            clients.append(rc.Client(schema, code, rendezvous=WHERE, network=dice.choice(homes)))
            net.run_until(lambda: clients[-1].ready)
        elif fault == "leave":
            clients.pop(dice.randrange(len(clients))).close()
        elif fault == "rebind":
            net.rebind(dice.choice([server, *clients]))
        elif fault == "partition":
            net.partition(server, dice.choice(clients))
        elif fault == "heal":
            net.heal()
        else:
            net.crash(service)
            service = rendezvous(net)
        server.spawn(Ship())
        net.run(dice.uniform(0, 3))
    play(net, server, 11)
    assert all(client.ready for client in clients) and server.code == code
    return sent


@pytest.mark.parametrize("seed", range(8))
def test_nobody_is_lost_in_a_random_game(seed):
    random_game(seed)


def test_the_same_seed_gives_the_same_datagrams():
    assert random_game(100) == random_game(100)
