"""Values that do not fit in a packet."""

import random

import pytest
from games import copy_of, join, record, serve, settle
from replication.watching import TICK, samples

import replicast as rc
from replicast.testing import Network


class Canvas(rc.Replica):
    pixels: bytes = b""
    caption: str = ""
    clock: int = 0


class Ping(rc.Message):
    tick: int


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def game(net):
    server, schema = serve(net, Canvas, Ping)
    canvas = server.spawn(Canvas())
    client = join(net, schema)
    return server, client, canvas, copy_of(canvas, client)


def test_a_megabyte_arrives_whole_as_a_change_and_with_a_spawn(net):
    server, client, canvas, copy = game(net)
    changes = record(client, rc.Changed)

    canvas.pixels = noise(1 << 20)
    other = server.spawn(Canvas(pixels=noise(100_000, 1), caption="é" * 3000))
    net.run_until(lambda: copy.pixels and copy_of(other, client), timeout=60)

    net.assert_converged()
    assert [event.old for event in changes] == [{"pixels": b""}]


def test_every_size_around_a_packet_arrives():
    net = Network(latency=0.01)
    _, _, canvas, copy = game(net)

    for size in range(100, 1400, 13):
        canvas.pixels, canvas.caption = noise(size), "c" * size
        net.run(0.2)
        assert (copy.pixels, copy.caption) == (canvas.pixels, canvas.caption)


def test_a_large_value_holds_up_neither_state_nor_messages():
    net = Network(latency=0.03, bandwidth=200_000)
    server, client, canvas, copy = game(net)
    pings = record(client, Ping)

    @server.on(rc.Tick)
    def beat(event):
        canvas.clock = event.tick
        server.send(Ping(tick=event.tick))

    net.run(0.5)
    canvas.pixels = noise(1 << 20)
    lags = samples(net, 4, lambda: server.tick - min(copy.clock, pings[-1].tick))

    assert copy.pixels == b""
    assert max(lags) * TICK < 0.5
    net.run_until(lambda: copy.pixels == canvas.pixels)


def test_a_value_rewritten_every_tick_never_queues_and_never_goes_back(net):
    server, _, canvas, copy = game(net)
    net.bandwidth = 200_000

    @server.on(rc.Tick)
    def repaint(event):
        canvas.pixels = event.tick.to_bytes(4) + noise(39_996, event.tick)

    seen = samples(net, 6, lambda: (copy.pixels[:4], server.players[0].stats.backlog))
    server.off(repaint)
    settle(net, 6)

    versions = [version for version, _ in seen]
    assert versions == sorted(versions)
    assert len(set(versions)) > 3
    assert max(backlog for _, backlog in seen) < 2 * 40_000


@pytest.mark.parametrize("gap", [1, 3, 20])
def test_large_and_small_values_in_turn_arrive_in_order(net, gap):
    _, _, canvas, copy = game(net)
    seen = []

    for version, size in enumerate([30_000, 1, 30_000, 1, 2000, 30_000, 1]):
        canvas.pixels = bytes([version]) + noise(size - 1, version)
        seen += samples(net, gap * TICK, lambda: copy.pixels[:1])
    seen += samples(net, 4, lambda: copy.pixels[:1])

    assert seen == sorted(seen)
    net.assert_converged()


def test_a_large_value_in_flight_does_not_reach_the_next_object(net):
    server, client, canvas, _ = game(net)
    canvas.pixels = noise(50_000)
    server.step()

    server.despawn(canvas)
    server.step()
    replacement = server.spawn(Canvas())
    settle(net, 6)

    assert copy_of(replacement, client).pixels == b""


def test_a_large_value_written_out_of_view_is_there_on_the_return(net):
    server, client, canvas, _ = game(net)
    canvas.pixels = noise(50_000, 1)
    server.step()

    server.hide(canvas, server.players[0])
    server.step()
    canvas.pixels = noise(5_000, 2)
    server.show(canvas, server.players[0])
    settle(net, 6)

    assert copy_of(canvas, client).pixels == noise(5_000, 2)


@pytest.mark.parametrize("ticks_before", [0, 1])
def test_a_despawn_brings_a_large_value_that_has_not_arrived(net, ticks_before):
    server, _, canvas, copy = game(net)

    canvas.pixels, canvas.clock = noise(200_000), 5
    for _ in range(ticks_before):
        server.step()
    server.despawn(canvas)
    net.run_until(lambda: not copy.net.alive)

    assert (copy.pixels == noise(200_000), copy.clock) == (True, 5)
