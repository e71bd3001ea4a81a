"""What the churn found to be left of players who had gone."""

import gc
import tracemalloc

import replicast as rc
from replicast.cluster import Atlas, Gateway, Worker
from replicast.testing import Bus, Network


class Crate(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    weight: int = 0


SCHEMA = rc.Schema("depot", [Crate])


def cluster(net):
    bus = Bus(net)
    worker = Worker(Atlas(SCHEMA, lambda zone: None, zones=["depot"]), bus=bus, network=net)
    Gateway("host:1", bus=bus, network=net)
    net.run_until(lambda: worker.zones)
    return worker.zones["depot"]


def visit(net, count, crates=0):
    clients = [rc.Client(SCHEMA, "host:1", network=net) for _ in range(count)]
    net.run_until(lambda: all(client.ready for client in clients))
    for _ in range(crates):
        clients[0].spawn(Crate())
    net.run(0.5)
    for client in clients:
        client.close()


def test_a_player_whom_the_game_keeps_holds_no_buffers():
    net = Network(step=0.1)
    server, left = rc.Server(SCHEMA, "host:1", network=net), []
    server.on(rc.Left)(left.append)
    gc.collect()
    tracemalloc.start()
    try:
        visit(net, 1, crates=100)
        net.run(15)
        [player] = [event.player for event in left]
        assert player.stats.bytes_received > 100 and player.stats.rtt > 0 and not player.connected
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del player, left[:]
        gc.collect()
        assert 0 < held - tracemalloc.get_traced_memory()[0] < 40_000
    finally:
        tracemalloc.stop()


def test_a_zone_forgets_the_slots_of_those_who_have_gone():
    net = Network(step=0.2)
    zone = cluster(net)
    visit(net, 2)
    net.run(1)
    assert len(zone._parts.tunnels._admitted) == 2 and not zone.players
    net.run(35)
    assert not zone._parts.tunnels._admitted


def test_a_goodbye_reaches_the_zone_whatever_order_it_comes_in():
    """The close of the gateway's connection may overtake that of the tunnel within it."""
    net, left = Network(latency=0.04, jitter=0.03, step=1 / 30), []
    cluster(net).on(rc.Left)(left.append)
    visit(net, 20)
    net.run(0.5)
    assert [event.reason.cause for event in left] == [rc.Cause.CLOSED] * 20


def test_a_joiner_is_not_blamed_for_a_crashed_peer_whom_a_pausing_host_is_slow_to_drop():
    net = Network(step=0.1)
    host = rc.Peer(SCHEMA, "host:1", timeout=3, grace=0, network=net)
    crashed = rc.Peer(SCHEMA, join=host.address, network=net)
    net.run_until(lambda: crashed.ready)
    net.crash(crashed)
    joiner = rc.Peer(SCHEMA, join=host.address, network=net)
    net.run(1)
    for _ in range(4):
        net.advance(1.2)
        net.run(0.5)
    net.run(2)
    assert joiner.ready and len(host.players) == 2
