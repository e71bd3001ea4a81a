"""What is sent, in bytes."""

import random

import pytest
from games import copy_of, join, serve, settle
from replication.watching import cost, samples

import replicast as rc
from replicast.testing import Network

NAMES = [f"f{n}" for n in range(400)]
Wide = type(rc.Replica)(
    "Wide",
    (rc.Replica,),
    {"__annotations__": dict.fromkeys(NAMES, float), "__module__": __name__}
    | dict.fromkeys(NAMES, 0.0),
)


class Unit(rc.Replica):
    x: float = rc.field(default=0.0, precision=0.01)
    story: str = ""
    seed: int = 0


class Marker(rc.Replica, position=("x", "y")):
    x: float = rc.field(default=0.0, precision=0.01)
    y: float = rc.field(default=0.0, precision=0.01)


def crowd(count):
    net = Network(latency=0.02)
    server, schema = serve(net, Unit)
    units = [server.spawn(Unit(story="s" * 100, seed=n << 50)) for n in range(count)]
    join(net, schema)
    settle(net, 1)
    return net, server, units


def test_a_quiet_world_costs_what_an_empty_one_does():
    empty, full = (cost(net, server.players[0], 5) for net, server, _ in map(crowd, (0, 2000)))

    assert full <= empty * 1.1
    assert full < 250


@pytest.mark.parametrize("step", [0, 1e-6])
def test_a_write_that_changes_nothing_on_the_wire_costs_nothing(step):
    net, server, units = crowd(100)

    @server.on(rc.Tick)
    def write(_):
        for unit in units:
            unit.x, unit.story = unit.x + step, "s" * 100

    assert cost(net, server.players[0], 2) < 300


def test_a_small_move_costs_a_few_bytes_whatever_else_the_object_holds():
    net, server, units = crowd(200)

    @server.on(rc.Tick)
    def move(_):
        for unit in units:
            unit.x += 0.05

    assert 0.2 < cost(net, server.players[0], 2) / 30 / len(units) < 2


def test_a_record_wider_than_a_packet_arrives_whole(net):
    server, schema = serve(net, Wide)
    wide = server.spawn(Wide())
    copy = copy_of(wide, join(net, schema))
    rng = random.Random(0)

    @server.on(rc.Tick)
    def rewrite(event):
        value = event.tick + rng.random()
        for name in NAMES:
            setattr(wide, name, value)

    seen = samples(net, 3, lambda: (copy.f0, copy.f200, copy.f399, server.players[0].stats.backlog))
    server.off(rewrite)
    settle(net)

    firsts = [first for first, *_ in seen]
    assert all(first == middle == last for first, middle, last, _ in seen)
    assert firsts == sorted(firsts)
    assert len(set(firsts)) > 4
    assert max(backlog for *_, backlog in seen) < 10_000


def test_one_field_of_a_wide_class_costs_far_less_than_its_row():
    net = Network(latency=0.02)
    server, schema = serve(net, Wide)
    wide = server.spawn(Wide(**dict.fromkeys(NAMES, 0.1)))
    copy = copy_of(wide, join(net, schema))
    server.on(rc.Tick)(lambda event: setattr(wide, "f7", event.tick))

    assert cost(net, server.players[0], 2) / 30 < 200
    assert copy.f7 >= wide.f7 - 2


def test_a_large_history_keeps_the_baselines_of_a_slow_viewer():
    def bytes_for(unseen):
        net = Network(latency=0.15)
        server, schema = serve(net, Marker)
        markers = [server.spawn(Marker(x=1e6, y=1e6 * (n >= 50))) for n in range(50 + unseen)]
        join(net, schema)
        server.players[0].see_around(markers[0], 1000)
        steps = random.Random(1)

        @server.on(rc.Tick)
        def move(_):
            for marker in markers:
                marker.x += steps.choice([-0.1, 0.1, 0.03])

        net.run(1.5)
        return cost(net, server.players[0], 1)

    assert bytes_for(600) < 1.1 * bytes_for(0)
