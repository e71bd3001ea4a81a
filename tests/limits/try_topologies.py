"""Meshes, matches, the rendezvous and clusters.

A limit that only many thousands of nodes could reach is lowered for its trial.
"""

from random import Random

import pytest
from cluster import realm
from games import player_of, record
from lockstep import arena
from mesh_game import SCHEMA, gather, start
from rendezvous import rooms

import replicast as rc
from replicast.cluster import Atlas, Tiles
from replicast.cluster.bus import nats
from replicast.lockstep import Match
from replicast.mesh.links import routing
from replicast.testing import Bus, Network

MiB = 1 << 20


class Bulk(rc.Message):
    data: bytes = b""


class Stick(rc.Input):
    data: bytes = b""


BULKY = rc.Schema("bulky", [Bulk, Stick])


@pytest.fixture
def net():
    return Network(step=1 / 30)


# Meshes


def test_peers(net):
    with pytest.raises(ValueError, match="64"):
        start(net, "too many", max_players=65)
    start(net, "most", max_players=64).close()
    peers = [start(net, "p0", tick_rate=5)]
    for number in range(1, 17):
        peers.append(start(net, f"p{number}", peers[0].address, tick_rate=5))
        net.run_until(lambda: peers[-1].ready or peers[-1].closed)
    assert len(peers[0].players) == 16 and peers[-1].reason.cause is rc.Cause.FULL


def test_peers_in_a_lifetime(net, monkeypatch):
    (a,) = gather(net, 1)
    monkeypatch.setattr("replicast.mesh.links.protocol.MOST_PLAYERS", a.player.id + 2)
    peers = []
    for name in "bc":
        peers.append(start(net, name, a.address))
        net.run_until(lambda: peers[-1].ready or peers[-1].closed)
    assert peers[0].ready and peers[1].reason.cause is rc.Cause.FULL


def test_silence(net):
    a = rc.Peer(SCHEMA, "a:1", network=net)
    b = rc.Peer(SCHEMA, "b:1", join="a:1", network=net)
    net.run_until(lambda: b.ready)
    net.crash(b)
    net.run(4.5)
    assert a.players[1].connected
    net.run(1.5)
    assert not a.players[1].connected
    net.run(28.5)
    assert len(a.players) == 2
    net.run(1.5)
    assert len(a.players) == 1


@pytest.mark.parametrize(("hops", "dropped"), [(8, 0), (2, 0), (9, 1), (1, 1)])
def test_hops(net, hops, dropped):
    """A datagram says how many it has left."""
    a, b, c = gather(net, 3)
    ends = b.player.id.to_bytes(3, "little") + c.player.id.to_bytes(3, "little")
    before, passed = a.stats.packets_dropped, []
    net.tap(lambda data, _, to: data.endswith(b"cargo") and to == c.address and passed.append(data))
    net.inject(bytes((routing.RELAYED, hops)) + ends + b"cargo", b.address, a.address)
    net.run(0.1)
    assert (a.stats.packets_dropped - before, len(passed)) == (dropped, 1 - dropped)


@pytest.mark.parametrize(("count", "ends"), [(32, False), (33, True)])
def test_direct_messages(net, count, ends):
    """Messages are held while the peer that sends them is between hosts."""
    _, b, c = gather(net, 3, BULKY)
    member = b._mesh.peers.members[c.player.id]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(b._roles.role), "carry", lambda *_: False)
        for _ in range(count):
            b.send(Bulk(data=bytes(MiB - 1024)), to=player_of(c, b))
    assert (member.link.ending is not None) is ends


# Matches


@pytest.mark.parametrize(
    ("option", "most"), [("delay", 60), ("rollback", 120), ("steps", 240), ("turn_length", 10)]
)
def test_match_settings(net, option, most):
    with pytest.raises(ValueError, match=str(most)):
        Match(start(net, "a"), **{option: most + 1})
    table = arena.Table(net, 2, **{option: most})
    table.start()
    table.play(2)
    table.assert_agreed()


@pytest.mark.parametrize("limit", ["MOST_SLOTS", "MOST_PLAYERS"])
def test_slots(net, monkeypatch, limit):
    monkeypatch.setattr(f"replicast.lockstep.simulation.turns.{limit}", 3)
    table = arena.Table(net, 2)
    table.start()
    third = table.add()
    net.run_until(lambda: third.player, 30)
    fourth = table.add()
    table.play(30)
    assert fourth.player is None and len(fourth.players) == 3


def test_commands_and_inputs(net):
    table = arena.Table(net, 2, game=lambda match: match, schema=BULKY)
    a, b = table.start()
    heard, sticks = arena.heard(b, Bulk), record(b, Stick)
    with pytest.raises(ValueError, match="limit is 1,024"):
        a.set_input(Stick(data=bytes(1024)))
    a.set_input(Stick(data=bytes(1016)))
    with pytest.raises(ValueError, match="limit is 65,536"):
        a.issue(Bulk(data=bytes(65_536)))
    for _ in range(16):
        a.issue(Bulk(data=bytes(65_524)))
    with pytest.raises(RuntimeError, match="1,048,576 bytes"):
        a.issue(Bulk(data=bytes(1000)))
    net.run_until(lambda: len(heard) == 16, 60)
    assert len({turn for turn, _ in heard}) == 16 and len(sticks[-1].data) == 1016


# The rendezvous


def test_all_members(net, monkeypatch):
    monkeypatch.setattr("replicast.rendezvous.service.MAX_MEMBERS", 2)
    rooms.rendezvous(net)
    server = rooms.host(net)
    rooms.join(net, server.code)
    assert rooms.attempt(net, server.code).reason.cause is rc.Cause.FULL


@pytest.mark.parametrize("others", [1, 2])
def test_origins(net, monkeypatch, others):
    monkeypatch.setattr("replicast.rendezvous.service.MAX_ORIGINS", 2)
    rooms.rendezvous(net, entry_rate=0.02)
    house = net.nat()
    while rooms.attempt(net, "ZZZ-ZZZ", house).reason.cause is not rc.Cause.FLOOD:
        assert net.now < 30
    for _ in range(others):
        rooms.attempt(net, "ZZZ-ZZZ")
    remembered = rooms.attempt(net, "ZZZ-ZZZ", house).reason.cause is rc.Cause.FLOOD
    assert remembered is (others == 1)


def test_expired_codes(net, monkeypatch):
    monkeypatch.setattr("replicast.rendezvous.registry.MAX_EXPIRED", 2)
    rooms.rendezvous(net)
    codes = []
    for _ in range(3):
        with rooms.host(net) as server:
            codes.append(server.code)
        net.run(4)
    assert ["has expired" in rooms.attempt(net, code).reason for code in codes] == [
        False,
        True,
        True,
    ]


def test_paths(net, monkeypatch):
    monkeypatch.setattr("replicast.rendezvous.sockets.MAX_PATHS", 2)
    rooms.rendezvous(net)
    server = rooms.host(net)
    assert [rooms.attempt(net, server.code, timeout=2).ready for _ in range(3)] == [
        True,
        True,
        False,
    ]


# Clusters


def test_cluster_name():
    nats.NatsBus("nats://127.0.0.1:1", cluster="c" * 255)
    with pytest.raises(ValueError, match="255"):
        nats.NatsBus("nats://127.0.0.1:1", cluster="c" * 256)


def test_names_and_tiles():
    Atlas(realm.SCHEMA, realm.setup, zones=["z" * 100], tiles=Tiles(64, 64, size=10, border=1))
    with pytest.raises(ValueError, match="1 to 100"):
        Atlas(realm.SCHEMA, realm.setup, zones=["z" * 101])
    with pytest.raises(ValueError, match="4,096"):
        Tiles(4097, 1, size=10, border=1)


@pytest.mark.parametrize("excess", [0, 1])
def test_datagrams_in_a_tick(excess, monkeypatch):
    rig = realm.Rig()
    rig.join()
    gateway, posted = rig.gateways[0], []
    (place,) = gateway._slots.values()
    gateway._send_batches()
    place.connection.carried.extend([b"datagram"] * (64 + excess))
    gateway._senders[place] = None
    monkeypatch.setattr(
        "replicast.cluster.bus.protocol.post", lambda *call: posted.extend(call[-1])
    )
    gateway._send_batches()
    assert len(posted) == 64


def test_players_who_wait(monkeypatch):
    monkeypatch.setattr("replicast.cluster.zone.admission.MAX_WAITING", 2)
    rig, ticks = realm.Rig(), []
    rig["0,0"].on(rc.JoinRequested)(lambda _: ticks.append(rig["0,0"].tick))
    clients = [rig.connect() for _ in range(3)]
    rig.net.run_until(lambda: all(client.ready for client in clients))
    assert ticks[0] == ticks[1] < ticks[2]


@pytest.mark.parametrize("excess", [-1024, 1])
def test_handoff(excess):
    rig = realm.Rig(realm.atlas(lease=5, timeout=5))
    ship = rig["cave"].spawn(realm.Ship(pos=(50, 50), chart=bytes(12 * MiB + excess)))
    reply = rig["cave"].hand_off(ship, "0,0")
    rig.net.run_until(lambda: reply.done, 30)
    if excess > 0:
        with pytest.raises(rc.CallError, match="over 12,582,912 bytes"):
            reply.result()
    rig.net.run_until(lambda: rig.zones_holding(ship.net.id), 30)
    assert rig.zones_holding(ship.net.id) == ["cave" if excess > 0 else "0,0"]


@pytest.mark.parametrize("excess", [-4096, 4096])
def test_saved_connection(excess):
    rig = realm.Rig(realm.atlas(lease=5, timeout=10))
    client = rig.join()
    heard, ship = record(client, realm.Loose, rc.Restored), rig.ship_of(client)
    rig.net.pause(client)
    rig["0,0"].send(realm.Loose(number=1, padding=bytes(4 * MiB + excess)))
    ship.pos = (150, 50)
    rig.net.run_until(lambda: rig["1,0"].players)
    rig.net.resume(client)
    rig.net.run_until(lambda: heard, 30)
    assert type(heard[0]) is (rc.Restored if excess > 0 else realm.Loose)


@pytest.mark.parametrize(("limit", "most"), [("MAX_HELD", 3), ("MAX_HELD_BYTES", 3000)])
def test_held(monkeypatch, limit, most):
    monkeypatch.setattr(f"replicast.cluster.zone.handoff_state.{limit}", most)
    rig, client = crossed()
    heard = record(client, realm.Loose)
    for number in range(4):
        message = realm.Loose(number=number, padding=bytes(1000))
        rig["0,0"]._parts.calls.forward(message, client.player, "1,0", 0)
    rig.net.run(1)
    assert sorted(message.number for message in heard) == [0, 1, 2]


@pytest.mark.parametrize("excess", [0, 1])
def test_pins(monkeypatch, excess):
    monkeypatch.setattr("replicast.cluster.zone.players.MAX_PINS", 2)
    rig, client = crossed()
    zone = rig["1,0"]
    packs = [zone.spawn(realm.Pack()) for _ in range(2 + excess)]
    zone.hide(packs[0], zone.players[0])
    zone.hand_off(packs[0], "cave")
    rig.net.run_until(lambda: zone.world.get(packs[0].net.id) is None)
    for pack in packs[1:]:
        zone.hide(pack, zone.players[0])
    rig.net.run(1)
    rig["cave"].hand_off(rig.find(packs[0].net.id), "1,0")
    rig.net.run(1)
    assert len(client.world.all(realm.Pack)) == excess


def test_forwarding():
    rig, client = crossed()
    heard = record(client, realm.Count)
    for hops in (3, 4):  # so far
        rig["0,0"]._parts.calls.forward(realm.Count(number=hops), client.player, "1,0", hops)
    rig.net.run(1)
    assert heard == [realm.Count(number=3)]


def crossed():
    rig = realm.Rig()
    client = rig.join()
    rig.ship_of(client).pos = (150, 50)
    rig.settle()
    return rig, client


@pytest.mark.parametrize("excess", [0, 1])
def test_departed(monkeypatch, excess):
    monkeypatch.setattr("replicast.cluster.zone.remote_calls.MAX_DEPARTED", 2)
    rig = realm.Rig(realm.atlas(lease=3, timeout=5))
    east = rig["1,0"]
    ships = [east.spawn(realm.Ship(pos=(105, 50))) for _ in range(2 + excess)]
    rig.net.run(0.3)
    ghost = rig["0,0"].world.get(ships[0].net.id)
    rig.net.pause(west := rig.worker_of("0,0"))
    for ship in ships:
        east.hand_off(ship, "cave")
    rig.net.run(1.5)
    reply = ghost.hit(1)
    rig.net.resume(west)
    rig.net.run_until(lambda: reply.done)
    assert rig.find(ghost.net.id).hits == 1 - excess


def test_tunnel(monkeypatch, caplog):
    monkeypatch.setattr("replicast.cluster.zone.peering.tunnel.BACKLOG", 100_000)
    rig, client = crossed()
    heard, ship = record(client, realm.Count), rig["0,0"].spawn(realm.Ship(pos=(95, 50)))
    for number, size in enumerate([90_000, 110_000, 90_001]):
        ship.chart = Random(number).randbytes(size)
        rig["0,0"]._parts.calls.forward(realm.Count(number=number), client.player, "1,0", 0)
        rig.net.run(4)
        assert ("has lost" in caplog.text) == (number > 0)
    assert [message.number for message in heard] == [0, 1, 2]


def test_unread(net):
    line = Bus(net)._connect(None, net)
    line.subscribe("news")
    for number in range(65_537):
        line.publish("news", number.to_bytes(4))
    net.advance(1)
    news = line.receive()
    assert len(news) == 65_536
