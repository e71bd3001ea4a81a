"""Seeing across borders, and calling across them."""

import pytest
from cluster.realm import HONKS, Clock, Count, Rig, Shield, Ship, atlas, record

import replicast as rc
from replicast.cluster import Tiles


@pytest.fixture
def rig():
    return Rig(loss=0.05, bus={"loss": 0.05})


def at_the_border(rig, name="ada", **options):
    client = rig.join(name, **options)
    rig.ship_of(client).pos = (95, 50)
    return client


def names(objects):
    return sorted(obj.name for obj in objects)


def test_a_player_sees_what_is_near_across_a_border(rig):
    client = at_the_border(rig)
    near = rig["1,0"].spawn(Ship(name="near", pos=(110, 50), chart=bytes(5000)))
    rig["1,0"].spawn(Ship(name="far", pos=(150, 50)))
    rig.settle()
    assert names(client.world.all(Ship)) == ["ada", "near"]
    near.net.add(Shield(strength=3))
    near.cargo.append("ore")
    near.chart = b"x" * 9000
    rig.settle()
    seen = client.world.get(near.net.id)
    assert (seen.cargo, seen.net.get(Shield).strength, len(seen.chart)) == (["ore"], 3, 9000)
    gone = record(client, rc.Despawned)
    rig["1,0"].despawn(near, Count(number=4))
    rig.settle()
    assert (gone[-1].obj, gone[-1].reason, gone[-1].message.number) == (seen, "destroyed", 4)


def test_a_relayed_object_is_read_only_and_not_among_the_zones_own(rig):
    zone, events = rig["0,0"], record(rig["0,0"], rc.Spawned, rc.Changed, rc.Despawned)
    original = rig["1,0"].spawn(Ship(name="near", pos=(110, 50), velocity=(0, 1)))
    rig.net.run(1)
    (copy,) = zone.ghosts(Ship)
    assert (copy.net.id, copy.net.mine, copy in zone.world) == (original.net.id, False, False)
    assert (zone.world.all(Ship), len(zone.world), events) == ([], 0, [])
    for misuse in (
        lambda: setattr(copy, "hits", 1),
        lambda: copy.cargo.append("ore"),
        lambda: copy.net.add(Shield()),
        lambda: zone.despawn(copy),
        lambda: zone.give(copy, None),
        lambda: zone.correct(copy, hits=1),
        lambda: zone.hand_off(copy, "cave"),
    ):
        with pytest.raises(rc.AuthorityError, match="another zone's"):
            misuse()
    original.velocity, original.pos = (0, 0), (150, 50)
    rig.settle(2)
    assert not zone.ghosts(Ship)


def test_a_call_to_a_relayed_object_runs_in_its_own_zone(rig):
    client = at_the_border(rig)
    target = rig["1,0"].spawn(Ship(pos=(110, 50)))
    rig.settle()
    replies = [node.world.get(target.net.id).hit(2) for node in (client, rig["0,0"])]
    HONKS.clear()
    target.honk()
    rig.settle()
    assert [reply.result() for reply in replies] == ["1,0 ada", "1,0 None"]
    assert target.hits == 4
    assert [rig["1,0"], client] == HONKS


def test_a_message_reaches_a_player_who_is_in_the_next_zone(rig):
    client = at_the_border(rig)
    heard = record(client, Count)
    rig.settle()
    (ship,) = rig["1,0"].ghosts(Ship)
    rig["1,0"].send(Count(number=5), to=ship.net.owner)
    rig.settle()
    assert (ship.net.owner.name, [message.number for message in heard]) == ("ada", [5])


def test_what_a_player_may_not_see_stays_hidden_across_a_border(rig):
    client = at_the_border(rig)
    spawns = record(client, rc.Spawned)
    spy, hidden, _ = (rig["1,0"].spawn(Ship(name=n, pos=(110, 50), gold=9)) for n in "abc")
    spy.net.groups = {"red"}
    rig.net.run_until(lambda: rig["0,0"].world.get(hidden.net.id))
    rig["0,0"].hide(rig["0,0"].world.get(hidden.net.id), rig["0,0"].players[0])
    rig.settle()
    rig.ship_of(client).pos = (105, 50)
    rig.settle()
    assert client.zone == "1,0"
    assert [(event.obj.name, event.obj.gold) for event in spawns] == [("c", 0)]
    rig["1,0"].players[0].groups = {"red"}
    rig.settle()
    assert names(client.world.all(Ship)) == ["a", "ada", "c"]


def test_zones_in_a_cycle_deliver_nothing_twice():
    rig = Rig(atlas(columns=2, rows=2))
    clients = [rig.join(zone, zone=zone) for zone in ("0,0", "1,0", "0,1", "1,1")]
    rig.settle()
    for client, corner in zip(clients, [(95, 95), (105, 95), (95, 105), (105, 105)], strict=True):
        rig.ship_of(client).pos = corner
    rig.settle(2)
    assert len({client.zone for client in clients}) == 4
    events = [record(client, rc.Spawned, rc.Despawned) for client in clients]
    HONKS.clear()
    (ship := rig["0,0"].spawn(Ship(pos=(99, 99)))).honk()
    rig.settle()
    rig["0,0"].despawn(ship)
    rig.settle()
    assert [[type(event) for event in each] for each in events] == [[rc.Spawned, rc.Despawned]] * 4
    assert [HONKS.count(client) for client in clients] == [1] * 4
    assert all(len(client.players) == 4 for client in clients)


def test_a_shared_object_is_in_every_zone(rig):
    clients = [rig.join(zone=zone) for zone in ("0,0", "cave")]
    rig["1,0"].share(clock := rig["1,0"].spawn(Clock()))
    clock.hour = 5
    rig.settle()
    assert [client.world.get(clock.net.id).hour for client in clients] == [5, 5]
    rig["1,0"].hand_off(clock, "cave")
    rig.settle()
    (moved := rig["cave"].world.get(clock.net.id)).hour = 6
    rig.settle()
    assert [client.world.get(clock.net.id).hour for client in clients] == [6, 6]
    rig["cave"].unshare(moved)
    rig.settle(2)
    assert [len(client.world.all(Clock)) for client in clients] == [0, 1]


@pytest.mark.parametrize(("plane", "solid"), [("xy", "0,1"), ("xz", "0,2")])
def test_the_plane_chooses_among_three_coordinates_and_leaves_two_as_they_are(plane, solid):
    tiles = Tiles(3, 3, size=10, border=1, plane=plane)
    assert (tiles.at((5, 15, 25)), tiles.at((5, 15))) == (solid, "0,1")
