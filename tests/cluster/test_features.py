"""What a server can do, in zones."""

import pytest
from cluster.realm import Count, Pack, Rig, Ship, atlas, record, setup

import replicast as rc


def cross(rig, client, x=105):
    rig.ship_of(client).pos = (x, 50)
    rig.settle(1)


def test_rules_and_budgets_hold_over_a_crossing():
    def guarded(zone):
        setup(zone)
        zone.rule(Ship)(lambda ship, player: ship.name != "spy")

    rig = Rig(atlas(guarded))
    client = rig.join()
    spawns, rig["0,0"].players[0].budget = record(client, rc.Spawned), 5000
    for zone, x in [("0,0", 95), ("1,0", 110)]:
        rig[zone].spawn(Ship(name="spy", pos=(x, 50)))
    cross(rig, client, 97)
    cross(rig, client)
    assert (spawns, rig["1,0"].players[0].budget) == ([], 5000)


def test_two_players_in_one_vehicle_cross_together_and_once():
    rig = Rig()
    ada, bob = rig.join(), rig.join("bob", gateway=1)
    rig["0,0"].tie(rig.ship_of(ada), rig.ship_of(bob))
    cross(rig, bob)
    assert (ada.zone, bob.zone) == ("0,0", "0,0")  # the vehicle goes where the first ship does
    cross(rig, ada)
    cross(rig, bob, 95)
    assert (ada.zone, bob.zone, rig["1,0"].stats.handoffs_received) == ("1,0", "1,0", 1)


def test_a_players_stray_shot_is_seen_across_the_border_and_stays_theirs():
    rig = Rig()
    ada, bob = rig.join(), rig.join("bob", zone="1,0")
    rig.settle(1)
    cross(rig, bob, 150)
    shot = rig["0,0"].spawn(Ship(name="shot", pos=(145, 50)), owner=rig["0,0"].players[0])
    rig.settle(1)
    assert (ada.zone, bob.world.get(shot.net.id).net.owner.name) == ("0,0", "ada")
    rig["0,0"].give(shot, None)
    rig.settle(1)
    assert (
        rig.zones_holding(shot.net.id) == ["1,0"] and bob.world.get(shot.net.id).net.owner is None
    )
    rig.settle(1)
    assert [player.name for player in bob.players] == ["bob"]


def test_a_level_object_is_bound_from_either_side_of_a_border():
    rig = Rig()
    original = rig["1,0"].place(Ship(name="gate", pos=(101, 50)), "gate")
    client = rig.connect()
    gate = client.place(Ship(), "gate")
    rig.net.run_until(lambda: client.ready)
    cross(rig, client, 95)
    assert (gate.net.id, gate.name) == (original.net.id, "gate")
    gone = record(client, rc.Despawned)
    cross(rig, client)
    assert not gone


def test_bulk_access_covers_the_zones_own_objects():
    pytest.importorskip("numpy")
    rig = Rig()
    rig["1,0"].spawn(Ship(pos=(105, 50)))
    ships = [rig["0,0"].spawn(Ship(pos=(95, y))) for y in (10, 20)]
    for leaving in ships:
        rig.net.run(0.5)
        with rig["0,0"].world.columns(Ship) as columns:
            columns["hits"] += 1
        leaving.pos = (105, 50)
    rig.settle(1)
    assert sorted(ship.hits for ship in rig["1,0"].world.all(Ship)) == [0, 1, 2]


def test_a_client_that_takes_no_objects_and_one_still_loading_outlive_their_zone():
    rig = Rig(atlas(lambda zone: zone.on(Count)(lambda m: zone.send(m, to=m.net.sender))))
    chat, slow = rig.join("chat", replicate=False), rig.connect("slow", loading=True)
    echoes = record(chat, Count)
    rig.net.run(0.5)
    rig.crash("0,0")
    slow.loaded()
    rig.net.run(2.5)
    reply = chat.join("cave")
    rig.net.run_until(lambda: chat.zone == "cave" and chat.ready)
    chat.send(Count(number=1))
    rig.settle(0.5)
    assert slow.ready and reply.result() and len(echoes) == 1


def test_a_session_between_zones_that_was_dropped_as_idle_opens_again(monkeypatch):
    monkeypatch.setattr("replicast.cluster.zone.peering.neighbours.IDLE", 2.0)
    rig = Rig()
    for source, destination in [("0,0", "cave"), ("cave", "0,0"), ("0,0", "cave")]:
        reply = rig[source].hand_off(pack := rig[source].spawn(Pack()), destination)
        rig.settle(4)
        assert reply.result() and rig.zones_holding(pack.net.id) == [destination]


def test_a_zone_that_the_game_closes_is_stored_and_left_to_others():
    rig = Rig()
    worker, pack = rig.worker_of("cave"), rig["cave"].spawn(Pack())
    rig["cave"].close()
    rig.net.run(1)
    assert not worker.zones
    rig.worker()
    rig.wait_for_zones()
    assert rig.zones_holding(pack.net.id) == ["cave"]
