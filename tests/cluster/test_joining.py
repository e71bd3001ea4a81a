"""Getting into a zone through a gateway, and being turned away."""

import asyncio

import pytest
from cluster.realm import CLASSES, SCHEMA, Count, Rig, Ship, atlas, record, setup

import replicast as rc
from replicast.cluster import Atlas, Gateway, LocalBus, Tiles, Worker
from replicast.testing import Bus, Network


def refusal(rig, **options):
    client = rig.connect("eve", **options)
    rig.net.run_until(lambda: client.closed)
    return client.reason


def test_an_ordinary_client_plays_through_a_gateway():
    rig = Rig(loss=0.1, jitter=0.01)
    ada, bob = rig.join("ada"), rig.join("bob", gateway=1, server_key=rig.gateways[0].public_key)
    heard = record(rig["0,0"], Count)
    ada.send(Count(number=7))
    rig.ship_of(ada).cargo.append("ore")
    rig.settle()
    assert (ada.zone, [player.name for player in bob.players]) == ("0,0", ["ada", "bob"])
    assert [ship.cargo for ship in bob.world.all(Ship)] == [["ore"], []]
    assert [(message.number, message.net.sender.name) for message in heard] == [(7, "ada")]
    left = record(rig["0,0"], rc.Left)
    ada.close()
    rig.settle(0.5)
    assert [event.reason.cause for event in left] == [rc.Cause.CLOSED]
    assert [gateway.stats.players for gateway in rig.gateways] == [0, 1]


def test_the_same_setup_runs_on_a_server():
    net = Network()
    setup(rc.Server(SCHEMA, "server:1", network=net))
    client = rc.Client(SCHEMA, "server:1", network=net)
    net.run_until(lambda: client.ready)
    reply = client.join("cave")
    net.run_until(lambda: reply.done)
    assert client.zone is None
    with pytest.raises(rc.CallError, match="no zones"):
        reply.result()


def test_a_zones_objects_wait_until_the_client_has_loaded_it():
    rig = Rig()
    rig["cave"].spawn(Ship(name="wreck", pos=(50, 50)))
    client = rig.connect(zone="cave", loading=True)
    rig.net.run(1)
    assert (client.zone, client.world.name, len(client.world)) == ("cave", "cave", 0)
    client.loaded()
    rig.net.run_until(lambda: client.ready)
    assert len(client.world) == 2


def test_a_player_asks_to_join_another_zone():
    rig = Rig(loss=0.1)
    client = rig.connect(loading=True)
    client.loaded()
    rig.net.run_until(lambda: client.ready)
    id, here, there = client.player.id, record(rig["0,0"], rc.Left), record(rig["cave"], rc.Joined)
    events = record(client, rc.Moved, rc.Ready, rc.Restored)
    reply = client.join("cave")
    rig.net.run(1.5)
    assert reply.result() is True
    assert (events, len(client.world), there) == ([rc.Moved("cave")], 0, [])
    assert [event.reason.cause for event in here] == [rc.Cause.MOVED]
    assert not rig["0,0"].world.all(Ship)
    client.loaded()
    rig.settle()
    assert events == [rc.Moved("cave"), rc.Ready()]
    assert [event.player.id for event in there] == [id]
    assert len(client.world) == 1


def test_each_refusal_gives_its_reason():
    rig = Rig(atlas(max_players=1, zones=["cave", "vault", "ruin"]))
    rig["vault"].on(rc.JoinRequested)(lambda request: request.refuse(f"not you, {request.name}"))
    rig.net.crash(rig.worker_of("ruin"))
    rig.join("bob", zone="cave")
    ada = rig.join("ada")
    expected = {
        "moon": (rc.Cause.NO_ZONE, "there is no zone named 'moon'"),
        "cave": (rc.Cause.FULL, "the zone 'cave' is full"),
        "vault": (rc.Cause.REFUSED, "not you, "),
        "ruin": (rc.Cause.NO_ZONE, "the zone 'ruin' is not running"),
    }
    for zone, (cause, words) in expected.items():
        reason, reply = refusal(rig, zone=zone), ada.join(zone)
        assert reason.cause is cause and words in reason
        rig.net.run_until(lambda reply=reply: reply.done)
        with pytest.raises(rc.CallError, match=words):
            reply.result()
    assert ada.zone == "0,0"
    rig.settle(0.2)


def test_a_client_of_another_game_and_a_full_gateway_are_told_so():
    rig = Rig()
    assert refusal(rig, schema=rc.Schema("other", CLASSES)).cause is rc.Cause.SCHEMA
    rig.gateway("gate2:7777", max_players=1)
    rig.join(gateway=2)
    assert "the gateway is full" in refusal(rig, gateway=2)


def test_a_crowd_that_is_slow_to_admit_does_not_hold_up_a_tick():
    rig = Rig()
    zone, ticks = rig["0,0"], []

    @zone.on(rc.JoinRequested)
    def ponder(request):
        ticks.append(zone.tick)
        rig.net.advance(0.005)

    clients = [rig.connect() for _ in range(6)]
    rig.net.run_until(lambda: all(client.ready for client in clients))
    assert len(ticks) == len(set(ticks)) == 6


def test_a_kick_arrives_after_the_last_message():
    rig = Rig(loss=0.2)
    client = rig.join()
    rig.net.run_until(lambda: rig["0,0"].players[0].ready and rig["0,0"].players[0].connected)
    events = record(client, Count, rc.Disconnected)
    rig["0,0"].send(Count(number=1))
    rig["0,0"].players[0].kick("go away")
    rig.net.run_until(lambda: client.closed)
    assert [type(event) for event in events] == [Count, rc.Disconnected]
    assert (client.reason, client.reason.cause) == ("go away", rc.Cause.KICKED)


def test_with_no_bus_it_all_runs_in_one_process_on_real_sockets():
    bus = LocalBus()
    with Worker(atlas(), bus=bus) as worker, Gateway("127.0.0.1:0", bus=bus) as gateway:
        with rc.Client(SCHEMA, gateway.address, timeout=60) as client:
            while client.zone != "1,0" and not client.closed:
                for each in (worker, gateway, client):
                    each.update()
                for ship in worker.zones["0,0"].world.all(Ship) if worker.zones else ():
                    ship.pos = (150, 50)
        assert len(worker.zones["1,0"].world) == 1


def test_under_asyncio_cancelling_a_worker_stores_its_zones():
    async def run(bus, hits):
        worker = Worker(atlas(), bus=bus, zones=["cave"])
        task = asyncio.create_task(worker.run_async())
        while not worker.zones:
            await asyncio.sleep(0.01)
        worker.zones["cave"].spawn(Ship(hits=hits))
        found = [ship.hits for ship in worker.zones["cave"].world.all(Ship)]
        task.cancel()
        await asyncio.wait([task])
        return found

    bus = LocalBus()
    assert [asyncio.run(run(bus, hits)) for hits in (1, 2)] == [[1], [1, 2]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Atlas(SCHEMA, setup), "needs tiles"),
        (lambda: Atlas(SCHEMA, setup, zones="cave"), "collection of names"),
        (lambda: Atlas(SCHEMA, setup, zones=["a", "a"]), "name of its own"),
        (lambda: Atlas(SCHEMA, setup, zones=["a\n"]), "printable"),
        (lambda: Atlas(SCHEMA, setup, zones=["a"], start="b"), "not one of the zones"),
        (lambda: Tiles(0, 2, size=10, border=1), "whole tiles"),
        (lambda: Tiles(2, 2, size=10, border=11), "border must be"),
        (lambda: Worker(atlas(), bus=LocalBus(), zones=["moon"]), "no zone named 'moon'"),
        (lambda: Worker(atlas(), bus="nats://localhost"), "NatsBus"),
    ],
)
def test_a_mistake_in_a_description_is_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_a_gateway_and_a_standby_say_what_they_are_waiting_for(caplog):
    caplog.set_level("INFO", "replicast")
    bus = Bus(net := Network())
    gateway = Gateway("gate:7777", bus=bus, network=net)
    net.run(2)
    assert caplog.messages == ["a gateway on gate:7777 is waiting for its cluster's first worker"]
    for _ in range(2):
        Worker(atlas(), bus=bus, network=net)
    net.run_until(lambda: gateway.ready)
    assert caplog.messages.count("a worker is standing by for any of 3 zones") == 2
