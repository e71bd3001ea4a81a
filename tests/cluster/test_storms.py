"""Plays a few storms, and breaks replicast to show that each of their checkers can fail."""

from dataclasses import replace

import pytest
from cluster.realm import Pack, Rig, Ship, atlas, record
from cluster.storm import Storm
from cluster.storm_letters import Letter
from cluster.storm_scene import SMALL

import replicast as rc
from replicast.cluster import Gateway
from replicast.cluster.zone import transfer
from replicast.cluster.zone.peering import ghost_applier
from replicast.cluster.zone.players import ZonePlayers
from replicast.cluster.zone.remote_calls import RemoteCalls


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_lost_doubled_or_leaked_in_a_storm(seed):
    (storm := Storm(seed, replace(SMALL, faults=4, logins=1))).run()
    assert all(storm.payments.values())


@pytest.mark.parametrize("change", ["hidden", "shown", "hidden and despawned"])
def test_a_ghosts_values_arrive_with_its_groups(change):
    for steps in range(2):  # before the bus loses what is sent in one step
        rig = Rig(atlas(zones=[], tick_rate=10, lease=2, timeout=2), step=0.05)
        client, far = rig.join(), rig["1,0"]
        rig.ship_of(client).pos = (95, 50)
        ship = far.spawn(Ship(pos=(105, 50), name="secret" if change == "shown" else "public"))
        ship.net.groups = ["nobody"] if change == "shown" else ()
        names = []
        for kind in (rc.Spawned, rc.Changed, rc.Despawned):
            client.on(kind)(lambda event, names=names: names.append(event.obj.name))
        rig.net.run(0.6)
        ship.name, ship.net.groups = ("public", ()) if change == "shown" else ("secret", ["nobody"])
        if change == "hidden and despawned":
            far.despawn(ship)
        rig.net.run(steps * 0.05)
        rig.bus.cut(rig.worker_of("1,0"), "up")
        rig.net.run(0.05)
        rig.bus.heal()
        if change == "hidden":
            ship.hits += 1  # a newer state, which can overtake the lost frame
        rig.settle(0.8)

        assert "public" in names and "secret" not in names


def test_a_crash_that_undoes_a_hidden_object_does_not_reveal_its_ghost():
    rig = Rig(atlas(zones=[], tick_rate=20), step=0.025)
    client, zone = rig.join(), rig["0,0"]
    rig.net.run(0.3)
    zone.hide(pack := zone.spawn(Pack()), zone.players[0])
    zone.share(pack)
    seen = record(client, rc.Spawned)
    rig.net.run_until(lambda: rig["1,0"].ghosts(Pack))
    rig.crash("0,0")
    rig.wait_for_zones()
    rig["0,0"].players[0].world.all(Ship)[0].pos = (105, 50)
    rig.settle(1.5)

    assert client.zone == "1,0" and not any(isinstance(event.obj, Pack) for event in seen)


def letter_near(storm, groups=(), barred=False):
    """Spawn a letter by the first player's ship, and return it with their zone."""
    zone = storm.rig["0,0"]
    letter, player = zone.spawn(Letter(pos=(50, 50))), zone.players[0]
    letter.net.groups = groups
    if barred:
        letter.barred = player.account
        zone.hide(letter, player)
    storm.letters.write(letter)
    storm.rig.net.run(0.3)
    return letter, zone


def test_gold_that_a_call_loses_is_noticed(monkeypatch):
    monkeypatch.setattr(RemoteCalls, "call", lambda *_: None)
    monkeypatch.setattr("cluster.storm.PATIENCE", 0)
    with pytest.raises(AssertionError, match="gold"):
        Storm(0, SMALL).run()


def test_an_object_that_a_handoff_loses_is_noticed(monkeypatch):
    storm = Storm(0, SMALL)
    monkeypatch.setattr(transfer.TransferCodec, "unpack", lambda *_: None)
    storm.rig["0,0"].hand_off(storm.rig["0,0"].players[0], "1,0")
    storm.rig.net.run(0.6)
    with pytest.raises(AssertionError, match="objects were lost"):
        storm.check_converged()


@pytest.mark.parametrize("leak", ["a ghost's groups", "a pin at a crossing", "a despawned object"])
def test_a_leak_is_noticed(leak, monkeypatch):
    storm = Storm(0, SMALL)
    letter, zone = letter_near(storm, ["nobody"] * ("groups" in leak), "pin" in leak)
    with pytest.raises(AssertionError, match="secrecy"):
        if "despawned" in leak:
            gone = record(storm.clients["player0"], rc.Despawned)
            zone.despawn(letter)
            storm.rig.net.run(0.3)
            monkeypatch.setattr(Letter, "text", property(lambda _: -1))  # as if written late
            assert gone
            storm.secrecy.judge({})
            storm.update()
        monkeypatch.setattr(ghost_applier, "unpack_groups", lambda _: frozenset())
        monkeypatch.setattr(ZonePlayers, "pin", lambda *_: None)
        monkeypatch.setattr(ZonePlayers, "apply_pins", lambda *_: None)
        save = ZonePlayers.save
        monkeypatch.setattr(ZonePlayers, "save", lambda *it: save(*it)._replace(pins=()))
        letter.pos = (95, 50)
        for client in storm.clients.values():
            storm.rig.ship_of(client).pos = (105, 50)
        storm.rig.net.run(4)


def test_a_value_that_is_sent_twice_is_noticed():
    storm = Storm(0, SMALL)
    letter, zone = letter_near(storm)
    storm.letters.write(letter)
    zone._manager.hosted_player_of(zone.players[0]).session.sender.view.refresh(letter.__entity__)
    with pytest.raises(AssertionError, match="sent once"):
        storm.rig.net.run(0.5)


def test_a_timeout_without_a_fault_is_noticed(monkeypatch):
    storm = Storm(1, SMALL)
    monkeypatch.setattr(Gateway, "_send_batches", lambda _: None)
    with pytest.raises(AssertionError, match="unexplained: no fault kept"):
        storm.rig.net.run(2)


def test_an_overflow_without_a_fault_is_noticed():
    storm = Storm(1, SMALL)
    zone = storm.rig["0,0"]
    zone._roster.dismiss(zone._manager.hosted_player_of(zone.players[0]), rc.Cause.OVERFLOW, "")
    with pytest.raises(AssertionError, match="overflowed on a line that was clear"):
        storm.rig.net.run(0.3)
