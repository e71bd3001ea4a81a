"""A cluster of two tiles, in which a player crosses, a worker drains and another crashes."""

import contextlib

from cluster.realm import Clock, Count, Pack, Shield, Ship, atlas, setup

import replicast as rc
from fuzz.forgery import Forgery
from replicast.cluster import Gateway, Worker
from replicast.testing import Bus, Network

STEP = 0.1
ACTS = ["join", "cross", "drain", "crash"]
PARTS = ["", ".snapshots", ".snapshots.fields", ".players", ".players.connection"] * 2
PARTS += [".players.connection.saved", ".players.connection.saved.channels"]


def furnish(zone):
    setup(zone)
    zone.place(Pack(items={"ore": 1}), zone.name)
    zone.share(zone.spawn(Clock()))

    @zone.on(rc.Joined)
    def equip(event):
        ship = zone.spawn(Ship(pos=(90, 50), cargo=["ore"]), owner=event.player)
        ship.net.add(Shield())
        ship.net.groups = event.player.groups = {"red"}
        ship.target = zone.spawn(Ship(pos=(95, 50)))
        zone.tie(ship, zone.spawn(Pack()))


ATLAS = atlas(furnish, zones=[], tick_rate=1 / STEP, lease=0.5)


class Cluster(Forgery):
    def __init__(self, plot, kinds):
        super().__init__(plot, kinds)
        self.net = Network(step=STEP)
        self.bus = Bus(self.net, latency=0)

    def worker(self, name):
        return Worker(ATLAS, bus=self.bus, zones=[name], network=self.net)

    def zones(self):
        workers = [node for node in self.net.nodes if isinstance(node, Worker)]
        return [zone for worker in workers for zone in worker.zones.values() if zone.ready]

    def wait_for(self, condition):
        with contextlib.suppress(TimeoutError):
            self.net.run_until(condition, timeout=3)

    def play(self, client, steps):
        for zone in self.zones():
            for ship in zone.world.all(Ship):
                ship.honk()
                zone.send(Count(number=1), to=[ship.net.owner] if ship.net.owner else None)
            for ghost in zone.ghosts(Ship):
                ghost.hit(1)
                zone.send(Count(number=2), to=[ghost.net.owner] if ghost.net.owner else None)
        if client.ready:
            client.send(Count(number=3))
        self.net.run(steps * STEP)

    def run(self):
        """Returns whether it all went as it does with no lies."""
        net, self.act = self.net, "join"
        west, east = map(self.worker, ATLAS.zones)
        gateways = [Gateway(f"gate{n}:1", bus=self.bus, network=net) for n in range(2)]
        self.wait_for(lambda: len(self.zones()) == 2 and gateways[0].ready)
        client = rc.Client(ATLAS.schema, "gate0:1", network=net)
        self.wait_for(lambda: client.ready)
        self.act = "cross"
        self.play(client, 3)
        for zone in self.zones():
            for ship in zone.world.all(Ship):
                if ship.net.owner:
                    ship.pos = (110, 50)
        self.play(client, 6)
        self.play(client, 2)
        self.act = "drain"
        east.drain()
        east = self.worker(ATLAS.zones[1])
        self.wait_for(lambda: east.zones)
        self.play(client, 3)
        self.act = "crash"
        net.crash(west)
        west = self.worker(ATLAS.zones[0])
        self.wait_for(lambda: west.zones)
        self.play(client, 3)
        return client.ready and [len(zone.players) for zone in self.zones()] == [1, 0]
