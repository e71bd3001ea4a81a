"""Narrow paths and slow lines, as whole games of each topology meet them."""

from random import Random

import mesh_game
import pytest
from cluster import realm
from games import player_of, record
from rendezvous import rooms

import replicast as rc
from replicast.testing import Network

CARGO = Random(1).randbytes(3000)
MTUS = pytest.mark.parametrize("mtu", [1200, 576])


class Blob(rc.Replica):
    data: bytes = b""
    x: float = 0.0


class Say(rc.Message):
    text: str = ""


SCHEMA = rc.Schema("paths", [Blob, Say])


def served(**conditions):
    net = Network(latency=0.02, step=1 / 30, **conditions)
    server = rc.Server(SCHEMA, "server:1", network=net)
    client = rc.Client(SCHEMA, "server:1", network=net)
    net.run_until(lambda: client.ready)
    return net, server, client


@MTUS
def test_spawns_states_and_messages_cross_a_narrow_path(mtu):
    net, server, client = served(mtu=mtu)
    down, up, dice = record(client, Say), record(server, Say), Random(0)
    blobs = [server.spawn(Blob(data=CARGO[:n])) for n in [3000] + [0] * 200]
    server.send(Say())
    client.send(Say(text="up" * 2000))
    net.run(4)
    assert len(down) == len(up) == 1
    for blob in blobs:
        blob.x = dice.random()
    blobs[1].data = CARGO[:700]
    net.run(0.3)
    net.assert_converged()


def test_a_client_below_the_floor_is_told_why_and_does_not_keep_returning():
    net, server, client = served()
    left = record(server, rc.Left)
    net.mtu = 400
    server.spawn(Blob(data=CARGO))
    net.run_until(lambda: client.closed, timeout=25)
    assert client.reason.cause is left[0].reason.cause is rc.Cause.STALLED
    assert "MTU" in client.reason


@MTUS
@pytest.mark.parametrize("relayed", [False, True])
def test_a_mesh_plays_on_narrow_paths(mtu, relayed):
    net = Network(latency=0.02, mtu=mtu, step=1 / 30)
    a, b, c = mesh_game.gather(net, 3)
    if relayed:
        net.partition(b, [a])
        net.run(1.5)
    notes = record(a, mesh_game.Note)
    ships = [b.spawn(mesh_game.Ship(name=CARGO.hex()[:n])) for n in [3000] + [0] * 60]
    b.send(mesh_game.Note())
    for beat in range(4 * 30):
        for ship in ships:
            ship.beat = hash((beat, ship.net.id))
        net.run(1 / 30)
    net.run(1)
    net.assert_converged()
    assert notes and len(a.players) == len(c.players) == 3
    assert b.is_relayed(player_of(a, b)) == relayed


@MTUS
def test_the_rendezvous_relays_over_a_narrow_path(mtu):
    net = Network(latency=0.02, mtu=mtu, step=1 / 30)
    rooms.rendezvous(net)
    server = rooms.host(net, net.nat("symmetric"))
    client = rooms.join(net, server.code, net.nat("symmetric"))
    server.spawn(rooms.Ship(hold=CARGO))
    net.run_until(lambda: [ship.hold for ship in client.world] == [CARGO], timeout=4)
    assert rooms.kinds(client) == ["relayed"]


@MTUS
def test_a_tunnel_finds_the_size_once_for_all_zones(mtu):
    rig = realm.Rig(mtu=mtu, step=1 / 30)
    client = rig.join()
    rig.net.run(0.5)
    ship = rig.ship_of(client)
    ship.chart = CARGO * 2
    rig.settle(4)
    before = rig.zones_holding(ship.net.id)
    ship.pos = rc.Vec2(170, 50)
    rig.net.run_until(lambda: rig.zones_holding(ship.net.id) not in ([], before))
    rig.find(ship.net.id).chart = CARGO * 3
    rig.settle(1)
    assert not client.closed


def test_a_gateways_client_below_the_floor_is_told_why():
    rig = realm.Rig(step=1 / 30)
    client = rig.join()
    rig.net.run(0.5)
    rig.net.mtu = 400
    rig.ship_of(client).chart = CARGO
    rig.net.run_until(lambda: client.closed, timeout=25)
    assert client.reason.cause is rc.Cause.STALLED


def test_a_large_spawn_does_not_delay_a_narrow_line_for_long():
    net, server, client = served(bandwidth=32_000, queue=10)
    net.run(3)
    server.spawn(Blob(data=Random(1).randbytes(500_000)))
    for _ in range(20):
        net.run(1)
        assert client.stats.rtt < 1
    net.assert_converged()


def test_acks_for_a_talkative_client_do_not_use_up_its_budget_for_ever():
    net, server, client = served()
    heard, server.players[0].budget = record(client, Say), 500
    for step in range(8 * 30):
        client.send(Say())
        if step == 4 * 30:
            server.send(Say())
            server.spawn(Blob())
        net.run(1 / 30)
    assert heard and len(client.world) == 1
