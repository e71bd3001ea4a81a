"""How a zone's cost changes as its cluster grows from 4 zones to 16, on the simulator.

Each zone has 50 players who send an input in every tick, and 200 other objects. All of them move,
tiles are 2,000 wide, and players see 300 around them. There is a gateway for every 200 players.
CPU is the time in a process's updates, with the game's own code and without system calls or NATS.
A zone's tick is a median, and the figures for a player are means, which count rare long ticks too.
The two clusters take turns, so that both meet the same machine. The delay is what a gateway and a
bus of 0.5 ms add to the mean time from a client's message to its answer, against a plain server.
"""

import statistics
import time

import replicast as rc
from replicast import testing
from replicast.cluster import Gateway, Worker

from .. import zoned
from ..check import RunFailed
from ..figures import BYTES_PER_SECOND, COUNT, MICROSECONDS, MILLISECONDS, PERCENT, Figure, Sample
from ..workloads import TICK_RATE

PLAYERS, PER_GATEWAY = 50, 200
TICKS, TURN = 40, 4
PINGS = 300

FIGURES = [
    Figure("zones", "a zone's CPU per tick, of 4", "small", MILLISECONDS),
    Figure("zones", "a zone's CPU per tick, of 16", "large", MILLISECONDS),
    Figure("zones", "growth from 4 to 16", "growth", PERCENT, tuned=0.2),
    Figure("zones", "zone CPU per player per tick, of 16", "zone", MICROSECONDS),
    Figure("zones", "gateway CPU per player per tick", "gateway", MICROSECONDS),
    Figure("zones", "sent to a player", "down", BYTES_PER_SECOND),
    Figure("zones", "sent by a player", "up", BYTES_PER_SECOND),
    Figure("zones", "ticks that a gateway adds to a round trip", "delay", COUNT, tuned=1),
]


class _Timed:
    seconds = 0.0

    def update(self) -> None:
        began = time.thread_time()
        super().update()
        self.seconds += time.thread_time() - began


class _Worker(_Timed, Worker):
    pass


class _Gateway(_Timed, Gateway):
    pass


class _Cluster:
    def __init__(self, side: int, seed: int) -> None:
        self.net = net = testing.Network(seed=seed, step=1 / TICK_RATE)
        bus, atlas = testing.Bus(net, latency=0), zoned.atlas_of(side)
        count = len(atlas.zones) * PLAYERS // PER_GATEWAY
        self.gateways = gateways = [
            _Gateway(f"gate{n}:1", bus=bus, network=net) for n in range(count)
        ]
        self.workers = [_Worker(atlas, bus=bus, zones=[z], network=net) for z in atlas.zones]
        net.run_until(lambda: all(w.zones for w in self.workers) and all(g.ready for g in gateways))
        self.bots = [
            rc.Client(zoned.SCHEMA, gateways[n % count].address, zone=zone, network=net)
            for zone in atlas.zones
            for n in range(PLAYERS)
        ]
        net.run_until(lambda: all(bot.ready for bot in self.bots))
        self.ticks = 0

    def play(self, ticks: int) -> float:
        """Returns a zone's mean seconds per tick."""
        before = sum(worker.seconds for worker in self.workers)
        for _ in range(ticks):
            self.ticks += 1
            zoned.steer(self.bots, self.ticks)
            self.net.run(1 / TICK_RATE)
        return (sum(worker.seconds for worker in self.workers) - before) / ticks / len(self.workers)

    def totals(self) -> Sample:
        """So far, for each player."""
        totals = {
            "gateway": sum(gateway.seconds for gateway in self.gateways),
            "zone": sum(worker.seconds for worker in self.workers),
            "down": sum(gateway.stats.bytes_sent for gateway in self.gateways) * TICK_RATE,
            "up": sum(gateway.stats.bytes_received for gateway in self.gateways) * TICK_RATE,
        }
        return {name: total / len(self.bots) for name, total in totals.items()}

    def check(self) -> None:
        zones = [zone for worker in self.workers for zone in worker.zones.values()]
        expected = len(zones) * (PLAYERS + zoned.DRONES)
        seen: set[int] = set()
        for _ in range(TICK_RATE):  # at any one moment, some are between two zones
            self.play(1)
            seen |= {obj.net.id for zone in zones for obj in zone.world}
            if len(seen) == expected:
                break
        handed = sum(zone.stats.handoffs_sent for zone in zones)
        if not handed or len(seen) != expected or not all(b.ready for b in self.bots):
            raise RunFailed(f"{len(seen)} objects of {expected} are left after {handed} handoffs")


def measure(seed: int) -> Sample:
    clusters = _Cluster(2, seed), _Cluster(4, seed)
    for cluster in clusters:
        cluster.play(10)
    before = clusters[1].totals()
    turns = [[cluster.play(TURN) for cluster in clusters] for _ in range(TICKS // TURN)]
    small, large = map(statistics.median, zip(*turns, strict=True))
    for cluster in clusters:
        cluster.check()
    return {
        **{name: (total - before[name]) / TICKS for name, total in clusters[1].totals().items()},
        "small": small,
        "large": large,
        "growth": large / small - 1,
        "delay": (_round_trip(seed, True) - _round_trip(seed, False)) * TICK_RATE,
    }


def _round_trip(seed: int, clustered: bool) -> float:
    net = testing.Network(seed=seed, latency=0.02, step=0.001)
    if clustered:
        bus = testing.Bus(net, latency=0.0005)
        Worker(zoned.ONE_ZONE, bus=bus, network=net)
        Gateway("server:1", bus=bus, network=net)
    else:
        zoned.setup(rc.Server(zoned.SCHEMA, "server:1", tick_rate=TICK_RATE, network=net))
    client, trips = rc.Client(zoned.SCHEMA, "server:1", replicate=False, network=net), []
    client.on(zoned.Ping)(lambda ping: trips.append(net.now - ping.sent))
    net.run_until(lambda: client.ready)
    for _ in range(PINGS):
        client.send(zoned.Ping(sent=net.now))
        net.run(0.007)  # so that they fall at every phase of a tick
    net.run_until(lambda: len(trips) == PINGS)
    return statistics.mean(trips)
