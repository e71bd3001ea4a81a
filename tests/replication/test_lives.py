"""Spawning, changing and despawning, and the first download."""

from random import Random

import pytest
from games import ADDRESS, copy_of, join, record, serve, settle
from replication.watching import TICK, ids, ids_of, samples

import replicast as rc
from replicast.testing import Network


class Ship(rc.Replica):
    name: str = ""
    health: int = 100
    pos: rc.Vec2 = rc.Vec2(0, 0)
    log: list = rc.local(default_factory=list)

    def on_spawn(self, reason):
        self.log.append(("spawn", reason, self.name))

    def on_change(self, old):
        self.log.append(("change", dict(old)))

    def on_despawn(self, reason):
        self.log.append(("despawn", reason, self.health))


class Dot(rc.Replica):
    n: int = 0


def test_hooks_follow_an_object_through_its_life(net):
    server, schema = serve(net, Ship)
    client = join(net, schema)

    ship = server.spawn(Ship(name="probe"))
    settle(net)
    copy = copy_of(ship, client)
    ship.health = 40
    settle(net)
    server.despawn(ship)
    settle(net)

    spawn, despawn = ("spawn", "created", "probe"), ("despawn", "destroyed", 40)
    assert copy.log == [spawn, ("change", {"health": 100}), despawn]
    assert ship.log == [spawn, despawn]
    assert not copy.net.alive
    assert copy.name == "probe"


def test_events_name_one_replica_and_only_the_fields_that_changed(net):
    server, schema = serve(net, Ship)
    client = join(net, schema)
    events = record(client, rc.Spawned, rc.Changed, rc.Despawned)

    ship = server.spawn(Ship(name="probe"))
    settle(net)
    ship.pos, ship.name, ship.health = (1, 2), "scout", 100
    settle(net)
    server.despawn(ship)
    settle(net)

    copy = events[0].obj
    assert events == [
        rc.Spawned(copy, rc.SpawnReason.CREATED),
        rc.Changed(copy, {"name": "probe", "pos": rc.Vec2(0, 0)}),
        rc.Despawned(copy, rc.DespawnReason.DESTROYED),
    ]


def test_a_write_in_the_tick_of_the_spawn_is_part_of_the_spawn(net):
    server, schema = serve(net, Ship)
    client = join(net, schema)

    ship = server.spawn(Ship(name="draft"))
    ship.name = "final"
    settle(net)

    assert copy_of(ship, client).log == [("spawn", "created", "final")]


def test_an_object_that_lives_less_than_a_tick_is_never_sent(net):
    server, schema = serve(net, Ship)
    events = record(join(net, schema), rc.Spawned, rc.Despawned)

    server.despawn(server.spawn(Ship()))
    settle(net)

    assert events == []


def test_an_object_that_lives_one_tick_is_seen_to_come_and_go(net):
    server, schema = serve(net, Ship)
    events = record(join(net, schema), rc.Spawned, rc.Despawned)

    ship = server.spawn(Ship())
    server.step()
    server.despawn(ship)
    settle(net)

    assert [type(event) for event in events] == [rc.Spawned, rc.Despawned]


def test_objects_are_created_in_the_order_of_their_spawns_whatever_their_class(net):
    server, schema = serve(net, Ship, Dot)
    early = join(net, schema)
    spawns = record(early, rc.Spawned)
    gaps = [server.spawn(Dot()) for _ in range(20)]
    settle(net)
    server.despawn_many(gaps)
    settle(net)
    spawns.clear()

    order = [server.spawn(Dot() if n % 3 else Ship()).net.id for n in range(60)]
    late = join(net, schema, "bob")
    settle(net)

    assert [event.obj.net.id for event in spawns] == order
    assert [obj.net.id for obj in late.world.all(rc.Replica)] == order


def test_the_spawns_and_despawns_of_a_tick_apply_within_one_update(net):
    server, schema = serve(net, Ship)
    old = [server.spawn(Ship(name="old" * 20)) for _ in range(200)]
    client = join(net, schema)
    before = ids_of(*old)
    in_hooks = set()
    client.on(rc.Spawned)(lambda _: in_hooks.add(frozenset(ids(client, Ship))))

    server.despawn_many(old)
    after = ids_of(*[server.spawn(Ship(name="new" * 20)) for _ in range(300)])
    seen = samples(net, 3, lambda: frozenset(ids(client, Ship)))

    assert set(seen) == {frozenset(before), frozenset(after)}
    assert in_hooks == {frozenset(after)}


def test_a_write_reaches_everyone_when_a_player_joins_in_the_same_tick(net):
    server, schema = serve(net, Ship)
    ship = server.spawn(Ship())
    first = join(net, schema)
    server.on(rc.Joined)(lambda _: setattr(ship, "health", 7))

    second = join(net, schema, "bob")
    assert copy_of(ship, second).health == 7
    settle(net)

    assert copy_of(ship, first).health == 7


def test_an_empty_world_is_ready_once(net):
    _, schema = serve(net, Ship)
    client = rc.Client(schema, ADDRESS, network=net)
    events = record(client, rc.Ready)

    settle(net, 5)

    assert events == [rc.Ready()]
    assert client.progress == 1


def test_what_happens_during_a_download_is_applied_after_it(net):
    server, schema = serve(net, Dot)
    dots = [server.spawn(Dot(n=n << 40)) for n in range(5000)]
    client = rc.Client(schema, ADDRESS, network=net)
    events = record(client, rc.Ready, rc.Despawned)
    net.run_until(lambda: server.players)

    server.despawn(dots[0])
    dots[1].n = -1
    newcomer = server.spawn(Dot())
    assert not client.ready
    net.run_until(lambda: client.ready, timeout=60)
    settle(net)

    assert [type(event) for event in events] == [rc.Ready, rc.Despawned]
    assert copy_of(dots[0], client) is None
    assert copy_of(dots[1], client).n == -1
    assert copy_of(newcomer, client) is not None


def test_seventy_thousand_objects_download_under_loss_while_others_play_on():
    net = Network(seed=4, latency=0.04, jitter=0.01, loss=0.1, duplicate=0.02, reorder=0.02)
    server, schema = serve(net, Dot)
    clock = server.spawn(Dot())
    server.on(rc.Tick)(lambda event: setattr(clock, "n", event.tick))
    playing = join(net, schema)
    net.run(1)
    numbers = Random(1).sample(range(69_999), 69_999)  # in order, they would compress to little
    for dot in server.spawn_many(Dot, {"n": numbers}):
        dot.net.groups = {"map"}
    server.on(rc.Joined)(lambda event: setattr(event.player, "groups", {"map"}))
    late = rc.Client(schema, ADDRESS, name="bob", network=net)
    at_ready, progress, lag = [], [], []
    late.on(rc.Ready)(lambda _: at_ready.append(len(late.world)))

    while not late.ready:
        assert len(late.world) == 0
        assert net.now < 60
        progress.append(late.progress)
        lag.append(clock.n - copy_of(clock, playing).n)
        net.run(TICK)
    net.run(1)

    assert at_ready == [70_000]
    assert [dot.n for dot in late.world.all(Dot)[1:]] == numbers
    assert progress == sorted(progress)
    assert len({share for share in progress if 0 < share < 1}) >= 3
    assert max(lag) <= 6


@pytest.mark.parametrize("length", range(9))
def test_a_spawn_and_a_despawn_share_a_tick_whatever_the_length_of_the_data(length):
    net = Network()
    server, schema = serve(net, Dot)
    old = server.spawn(Dot())
    client = join(net, schema)

    new = server.spawn(Dot(n=1 << length))
    server.despawn(old)
    settle(net, 0.2)

    assert ids(client, Dot) == ids_of(new)
