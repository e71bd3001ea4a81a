"""Zones, gateways and the bus that stop, and what is left afterwards."""

import logging
from concurrent.futures import Future

import pytest
from cluster.realm import Clock, Count, Cursor, Rig, Shield, Ship, atlas, record, setup

import replicast as rc
from replicast.cluster import Entered
from replicast.cluster.bus.base import BusTimeout


class Chatter:
    """Numbered messages in both directions, with whichever process has the zone."""

    def __init__(self):
        self.up, self.sent = [], 0

    def setup(self, zone):
        setup(zone)
        zone.on(Count)(lambda message: self.up.append(message.number))

        @zone.on(rc.Tick)
        def count(tick):
            if zone.players:
                zone.send(Count(number=self.sent))
                self.sent += 1

    def run(self, rig, client, upset):
        down = record(client, Count)
        start = self.sent
        for number in range(90):
            if number == 20:
                upset()
            client.send(Count(number=number))
            rig.net.run(1 / 30)
        end = self.sent
        rig.net.run_until(lambda: len(self.up) >= 90 and down[-1].number >= end)
        numbers = [message.number for message in down]
        assert self.up == list(range(90))
        assert numbers[0] <= start and numbers == list(range(numbers[0], numbers[-1] + 1))


def drain_zone(rig):
    rig.worker(zones=["0,0"])
    rig.worker_of("0,0").drain()


UPSETS = {
    "a gateway dies": (lambda rig: rig.net.crash(rig.gateways[0]), [rc.Interrupted, rc.Resumed]),
    "a gateway drains": (lambda rig: rig.gateways[0].drain(), []),
    "a zone drains": (drain_zone, []),
    "the bus blinks": (lambda rig: rig.bus.restart(0.2), []),
    "the bus is down for long": (lambda rig: rig.bus.restart(2.5), [rc.Interrupted, rc.Resumed]),
}


@pytest.mark.parametrize("name", UPSETS)
def test_no_message_is_lost_or_repeated_when(name):
    (upset, expected), chatter = UPSETS[name], Chatter()
    rig = Rig(atlas(chatter.setup), loss=0.05)
    rig.worker()  # a standby, which must not take what is still held
    client = rig.join()
    rig.ship_of(client).hits = 3
    events = record(client, rc.Interrupted, rc.Resumed, rc.Restored, rc.Despawned)
    chatter.run(rig, client, lambda: upset(rig))
    rig.settle(0.5)
    assert [type(event) for event in events] == expected
    assert rig.ship_of(client).hits == 3


def test_a_write_that_is_slow_to_replicate_does_not_cost_the_lease(monkeypatch):
    """As three NATS servers do it: no answer, a refusal of the repeat, and only then the entry."""
    rig = Rig(atlas(lease=3))
    zone, line, tries = rig["cave"], rig.worker_of("cave")._connection, []
    append = line.append

    def slowly(log, data, after):
        tries.append(future := Future())
        if len(tries) == 1:
            future.set_exception(BusTimeout())
            return future
        if len(tries) == 3:
            append(log, data, after)  # the first try lands
        future.set_result(None)
        return future if len(tries) == 2 else append(log, data, after)

    monkeypatch.setattr(line, "append", slowly)
    rig.net.run(2)
    assert len(tries) > 3 and rig["cave"] is zone and not zone.closed


def test_a_gateway_on_every_interface_is_offered_only_if_it_advertises(caplog):
    rig = Rig()
    for address in "0.0.0.0:7777", "[::]:7777", "gate:0":
        with pytest.raises(ValueError, match="an address that players can dial"):
            rig.gateway("0.0.0.0:7777", advertise=address)
    rig.gateway("0.0.0.0:7778", advertise="gate.example:7778")
    rig.net.run(2)
    assert not caplog.text
    rig.gateway("0.0.0.0:7779")
    rig.net.run(3)
    assert caplog.text.count("advertises no address") == 1
    assert set(rig.gateways[0]._failover.addresses(0)) == {"gate1:7777", "gate.example:7778"}


def test_a_standby_takes_a_dead_zone_over_from_its_checkpoint():
    rig = Rig()
    ada, bob = rig.join(), rig.join("bob", zone="1,0")
    cursor, zone = ada.spawn(Cursor(count=1)), rig["0,0"]
    rig.settle()
    rig.ship_of(bob).pos = (105, 50)
    ship = rig.ship_of(ada)
    ship.pos, ship.hits, ship.target = (95, 50), 1, zone.spawn(Ship(name="rock", pos=(90, 50)))
    ship.net.add(Shield(strength=2))
    rig.settle()
    zone.checkpoint()
    rig.net.run(0.2)
    ship.hits, cursor.count = 2, 2
    zone.share(lost := zone.spawn(Clock()))
    rig.settle(0.5)
    events = [record(client, rc.Restored, rc.Despawned, rc.Spawned) for client in (ada, bob)]
    reply = ada.world.get(ship.net.id).hit(10)
    rig.crash("0,0")
    rig.settle(3.5)

    restored = rig.ship_of(ada)
    assert rig["0,0"].epoch > zone.epoch
    assert (restored.hits, restored.target.name, restored.net.get(Shield).strength) == (
        1,
        "rock",
        2,
    )
    assert events[0][0] == rc.Restored("0,0", rig["0,0"].epoch)
    assert [[e.obj.net.id for e in each] for each in (events[0][1:], events[1])] == [
        [lost.net.id]
    ] * 2
    with pytest.raises(rc.CallError, match="lost its connection"):
        reply.result()
    cursor.count += 10
    assert rig["0,0"].spawn(Ship()).net.id > lost.net.id
    rig.settle()
    assert rig.find(cursor.net.id).count == 11


def test_a_player_who_joined_or_left_since_the_checkpoint_is_not_forgotten():
    entered = []

    def watchful(zone):
        setup(zone)
        zone.on(Entered)(entered.append)

    rig = Rig(atlas(watchful))
    bob = rig.join("bob")
    rig["0,0"].checkpoint()
    ada = rig.join()
    bob.close()
    rig.net.run(0.3)
    rig.crash("0,0")
    rig.settle(2.5)
    assert [(event.player.name, event.zone) for event in entered] == [("ada", None)]
    assert [ship.name for ship in ada.world.all(Ship)] == ["ada"]


def test_what_setup_spawns_is_restored_in_place_and_not_doubled():
    made = []

    def furnish(zone):
        if zone.name == "cave":
            made.append([zone.spawn(Clock()), zone.spawn(Clock()), zone.place(Ship(), "door")])

    rig = Rig(atlas(furnish))
    first, second, door = made[0]
    second.hour = 7
    rig["cave"].despawn_many([first, door])
    rig["cave"].checkpoint()
    rig.net.run(0.2)
    rig.crash("cave")
    rig.net.run(0.1)
    rig.wait_for_zones()
    assert list(rig["cave"].world) == [made[1][1]]
    assert (made[1][1].hour, made[1][1].net.id) == (7, second.net.id)
    client = rig.connect(zone="cave")
    gone = record(client, rc.Despawned)
    client.place(Ship(), "door")
    rig.settle()
    assert len(gone) == 1


@pytest.mark.parametrize("fault", ["cut", "pause"])
def test_a_zone_that_lost_its_lease_can_no_longer_write(fault, caplog):
    rig = Rig()
    client, worker, zone = rig.join(), rig.worker_of("0,0"), rig["0,0"]
    ship, ticks = rig.ship_of(client), record(zone, rc.Tick)
    rig.worker(zones=["0,0"])
    rig.bus.cut(worker) if fault == "cut" else rig.net.pause(worker)
    rig.net.run_until(lambda: rig.zones.get("0,0") not in (None, zone))
    assert not zone.ready
    ticks.clear()
    ship.hits = 99
    zone.checkpoint()
    reply = zone.hand_off(ship, "1,0")
    rig.bus.heal()
    rig.net.resume(worker)
    with caplog.at_level(logging.ERROR):
        rig.settle(2)
    assert zone.closed and not ticks and "lost its lease" in caplog.text
    with pytest.raises(rc.CallError):
        reply.result()
    rig.crash("0,0")
    rig.settle(3)
    assert (rig.zones_holding(ship.net.id), rig.ship_of(client).hits) == (["0,0"], 0)


def test_a_player_who_never_comes_back_leaves_even_while_drifting_over_borders():
    rig = Rig(atlas(grace=2, columns=4))
    client = rig.join()
    left = [record(zone, rc.Left) for zone in rig.zones.values()]
    rig.ship_of(client).velocity = (100, 0)
    rig.net.crash(client)
    rig.net.run(3.6)
    assert [event.reason.cause for each in left for event in each] == [rc.Cause.TIMED_OUT]
    rig.settle()
    assert not any(len(zone.world) for zone in rig.zones.values())


@pytest.mark.parametrize(
    ("victim", "words"), [("zone", "no running zone"), ("gates", "no gateway")]
)
def test_a_client_is_told_when_nothing_comes_back(victim, words):
    rig = Rig(atlas(grace=2))
    client = rig.join()
    for node in rig.gateways if victim == "gates" else [rig.worker_of("0,0")]:
        rig.net.crash(node)
    rig.net.run_until(lambda: client.closed)
    assert words in client.reason


@pytest.mark.parametrize("offset", [-5, 5])
def test_zones_whose_clocks_differ_still_hand_over(offset):
    rig = Rig()
    rig.worker_of("1,0").close()
    rig.worker(zones=["1,0"], network=rig.net.skewed(offset=offset))
    client = rig.join()
    for x, zone in [(150, "1,0"), (50, "0,0"), (150, "1,0")]:
        tick, rig.ship_of(client).pos = client.tick, (x, 50)
        rig.settle(2)
        assert client.zone == zone and client.tick > tick
