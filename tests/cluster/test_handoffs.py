"""Objects and players that pass from zone to zone, while nothing fails."""

import itertools

import pytest
from cluster.realm import CLASSES, Count, Cursor, Loose, Pack, Rig, Shield, Ship, atlas, record

import replicast as rc
from replicast.cluster import Entered, Exited

BAD = {"loss": 0.15, "jitter": 0.02, "duplicate": 0.05, "bus": {"loss": 0.1, "max_payload": 4096}}


def shuttle(rig, id, speed=30):
    """Have a ship fly to and fro over the border."""

    def turn(zone):
        if (ship := zone.world.get(id)) in zone.world and not 96 < ship.pos.x < 104:
            ship.velocity = (speed if ship.pos.x < 100 else -speed, 0)

    for name in ("0,0", "1,0"):
        rig[name].on(rc.Tick)(lambda _, zone=rig[name]: turn(zone))
    rig.find(id).pos = (95, 50)


@pytest.mark.parametrize("conditions", [{}, BAD])
def test_a_ship_crosses_with_its_group_and_its_player(conditions):
    rig = Rig(**conditions)
    ada, bob = rig.join("ada"), rig.join("bob", gateway=1)
    west, east, ship = rig["0,0"], rig["1,0"], rig.ship_of(ada)
    rig.ship_of(bob).pos, ship.pos = (95, 50), (97, 50)
    ship.gold, ship.cargo, ship.chart = 12, ["ore"], bytes(range(256)) * 40
    ship.net.add(Shield(strength=3))
    west.tie(ship, drone := west.spawn(Ship(name="drone", pos=(94.0001234, 50), target=ship)))
    pack = west.spawn(Pack(items={"rope": 2}), owner=ship.net.owner)
    ship.target, rig.ship_of(bob).target = rig.ship_of(bob), ship
    rig.settle(2)
    seen = [record(c, rc.Spawned, rc.Despawned, rc.Moved, rc.Ready, rc.Left) for c in (ada, bob)]
    told = [record(zone, Entered, Exited, rc.Joined, rc.Left) for zone in (west, east)]
    ship.pos = (103.0004321, 50)
    rig.settle(3)

    moved = rig.find(ship.net.id)
    assert (ada.zone, bob.zone) == ("1,0", "0,0")
    assert [rig.zones_holding(obj.net.id) for obj in (ship, drone, pack)] == [["1,0"]] * 3
    assert (moved.pos.x, rig.find(drone.net.id).pos.x) == (103.0004321, 94.0001234)
    assert (moved.gold, moved.cargo, moved.net.get(Shield).strength) == (12, ["ore"], 3)
    assert (moved.target.name, rig.find(drone.net.id).target) == ("bob", moved)
    assert rig.ship_of(bob).target is ship
    assert moved.net.owner is east.players[0] and not west.world.all(Pack)
    assert seen[0] == []
    assert [(type(event), type(event.obj)) for event in seen[1]] == [(rc.Despawned, Pack)]
    assert told == [[Exited(ship.net.owner, "1,0")], [Entered(moved.net.owner, "0,0")]]


@pytest.mark.parametrize("conditions", [{}, BAD])
def test_messages_arrive_once_and_in_order_over_many_crossings(conditions):
    rig = Rig(**conditions)
    client = rig.join()
    up, loose, down, sent = [], [], record(client, Count), itertools.count()
    losses = record(client, rc.Restored, rc.Despawned)
    for zone in (rig["0,0"], rig["1,0"]):
        zone.on(Count)(up.append)
        zone.on(Loose)(loose.append)
        zone.on(rc.Tick)(lambda _, z=zone: z.players and z.send(Count(number=next(sent))))
    shuttle(rig, rig.ship_of(client).net.id)
    for number in range(200):
        client.send(Count(number=number))
        client.send(Loose(number=number, padding=bytes(3000 * (number % 5 == 0))))
        rig.net.run(1 / 30)
    total = next(sent)
    rig.net.run_until(lambda: len(up) == len(loose) == 200 and len(down) >= total)
    assert [message.number for message in up] == list(range(200))
    assert sorted(message.number for message in loose) == list(range(200))
    assert [message.number for message in down[:total]] == list(range(total))
    assert rig.gateways[0].stats.crossings >= 5 and not losses


def test_a_player_crosses_with_a_batch_half_applied(monkeypatch):
    monkeypatch.setattr("replicast.nodes.server.frame_slicer.PART_STEPS", 1)
    monkeypatch.setattr("replicast.nodes.server.hosted_player.WORK_PER_UPDATE", 1)
    rig = Rig()
    client = rig.join()
    heard = [record(rig[name], Count) for name in ("0,0", "1,0")]
    cursors = [client.spawn(Cursor()) for _ in range(40)]
    client.send(Count(number=1))
    rig.net.run_until(lambda: rig["0,0"].world.all(Cursor))
    rig.ship_of(client).pos = (150, 50)
    rig.settle(2)
    assert heard == [[], [Count(number=1)]]
    assert [rig.zones_holding(cursor.net.id) for cursor in cursors] == [["1,0"]] * 40


def test_a_client_goes_on_writing_and_spawning_as_it_crosses():
    rig = Rig(**BAD)
    client = rig.join()
    trouble = [record(rig[name], rc.Violation) for name in ("0,0", "1,0")]
    trouble.append(record(client, rc.Despawned))
    shuttle(rig, rig.ship_of(client).net.id)
    cursors = [client.spawn(Cursor())]
    for count in range(1, 151):
        cursors[0].count += 1
        if count % 10 == 0:
            cursors.append(client.spawn(Cursor(count=count)))
        rig.net.run(1 / 30)
    rig.net.loss = rig.bus.loss = 0
    rig.net.run(1)
    rig.net.run_until(lambda: rig.zones_holding(cursors[0].net.id))
    assert [rig.find(c.net.id).count for c in cursors] == [150, *range(10, 151, 10)]
    assert trouble == [[], [], []] and rig.gateways[0].stats.crossings >= 4


def test_a_call_that_crosses_with_its_object_runs_once():
    rig = Rig()
    client = rig.join()
    rig.ship_of(client).pos = (95, 50)
    id = rig["0,0"].spawn(Ship()).net.id
    shuttle(rig, id)
    rig.net.run(0.5)
    replies = []
    for _ in range(90):
        replies.append(client.world.get(id).hit(1))
        rig.net.run(1 / 30)
    rig.net.run(1)
    rig.net.run_until(lambda: rig.zones_holding(id))
    assert rig.find(id).hits == 90
    assert {reply.result() for reply in replies} == {"0,0 ada", "1,0 ada"}


class Steer(rc.Input):
    dx: float = 0.0


class Runner(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(60, 50), precision=0.01, smooth=True, predicted=True)

    @rc.predict
    def move(self, input: Steer, dt: float) -> None:
        self.pos += (input.dx * dt, 0)


def test_prediction_and_interpolation_run_on_over_a_border():
    def setup(zone):
        zone.on(rc.Joined)(lambda event: zone.spawn(Runner(), owner=event.player))

    rig = Rig(atlas(setup, rc.Schema("run", [Runner, Steer])), latency=0.05, step=1 / 120)
    client, watcher = rig.join(), rig.join("bob")
    rig.find(next(r for r in watcher.world.all(Runner) if r.net.mine).net.id).pos = (95, 50)
    client.set_input(Steer(dx=10))
    rig.net.run(2.5)
    (mine,) = (runner for runner in client.world.all(Runner) if runner.net.mine)
    corrections, own, others = client.stats.corrections, [], []
    for _ in range(150):
        rig.net.run(1 / 60)
        own.append(mine.pos.x)
        others.append(watcher.world.get(mine.net.id).pos.x)
    assert client.zone == "1,0" and client.stats.corrections == corrections
    assert all(0.1 < b - a < 0.25 for a, b in itertools.pairwise(own))
    assert all(-0.2 < b - a < 1.5 for a, b in itertools.pairwise(others))


def test_a_ship_on_the_line_does_not_flit():
    rig = Rig()
    ship = rig["0,0"].spawn(Ship(pos=(99.5, 50)))
    for step in range(30):
        ship.pos = (99.5 + step % 2, 50)
        rig.net.run(0.1)
    assert rig["0,0"].stats.handoffs_sent == 0


def test_a_player_is_handed_to_a_named_zone_with_their_ship():
    rig = Rig()
    client = rig.connect(loading=True)
    client.loaded()
    rig.net.run_until(lambda: client.ready)
    rock = rig["0,0"].spawn(Ship(name="rock", pos=(55, 50)))
    rig.ship_of(client).target = rock
    rig["cave"].spawn(Ship(name="bat", pos=(55, 50)))
    rig.settle()
    ship, events = client.world.all(Ship)[0], record(client, rc.Despawned, rc.Moved)
    reply = rig["0,0"].hand_off(rig["0,0"].players[0], "cave")
    rig.net.run(1)
    assert reply.result() and client.world.all(Ship) == [ship] and not client.ready
    assert [type(event) for event in events] == [rc.Despawned, rc.Moved]
    client.loaded()
    rig.settle()
    assert [each.name for each in client.world.all(Ship)] == ["ada", "bat"]
    assert rig.ship_of(client).target is None
    rig["cave"].hand_off(rig.ship_of(client), "0,0")
    rig.net.run(1)
    client.loaded()
    rig.settle()
    assert rig.ship_of(client).target is rock and ship.target.name == "rock"


def test_a_reference_outlasts_its_targets_absence():
    rig = Rig()
    rover = rig["0,0"].spawn(Ship(pos=(50, 50)))
    base = rig["0,0"].spawn(Ship(pos=(50, 50), target=rover))
    rover.pos = (180, 50)
    rig.settle(2)
    assert base.target is None
    rig.find(rover.net.id).pos = (50, 50)
    rig.settle()
    assert base.target is rig.find(rover.net.id)


def test_a_ship_stays_where_it_is_while_the_next_zone_is_full_or_down():
    rig = Rig(atlas(max_players=1))
    ada = rig.join()
    rig.ship_of(ada).pos = (150, 50)
    rig.net.run(0.5)
    bob = rig.join("bob")
    rig.ship_of(bob).pos = (150, 50)
    rig.settle()
    assert (ada.zone, bob.zone, len(bob.world)) == ("1,0", "0,0", 1)
    ada.close()
    rig.settle()
    assert bob.zone == "1,0"
    rig.net.crash(rig.worker_of("0,0"))
    rig.ship_of(bob).pos = (50, 50)
    rig.net.run(4)
    assert rig.zones_holding(rig.ship_of(bob).net.id) == ["1,0"]


def test_a_zone_whose_build_lacks_the_class_is_not_handed_it():
    rig = Rig()
    rig.worker_of("cave").close()
    older = rc.Schema("realm", [cls for cls in CLASSES if cls is not Pack])
    rig.worker(atlas(schema=older), zones=["cave"])
    rig.wait_for_zones()
    reply = rig["0,0"].hand_off(pack := rig["0,0"].spawn(Pack()), "cave")
    rig.net.run_until(lambda: reply.done)
    with pytest.raises(rc.CallError, match="has no Pack"):
        reply.result()
    client = rig.join()
    events = record(client, rc.Restored)
    rig["0,0"].hand_off(rig.ship_of(client), "cave")
    rig.settle(3)
    assert (client.zone, len(events), pack in rig["0,0"].world) == ("cave", 1, True)
