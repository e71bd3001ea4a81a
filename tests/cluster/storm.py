"""A cluster's randomized simulation."""

from contextlib import suppress
from random import Random

from cluster.realm import Count, Cursor, Pack, Rig, Shield, Ship, atlas, record, setup

import replicast as rc

STEP = 1 / 60


class Storm:
    """Ships that roam four tiles and a cave, while everything that carries them fails at random."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.heard = {}  # by player: the numbers that any zone has had from them
        self.violations = []
        game = atlas(
            self.setup, columns=2, rows=2, lease=0.6, checkpoint=1.0, tick_rate=20, grace=60
        )
        bus = {
            "latency": random.choice([0.001, 0.02]),
            "max_payload": random.choice([4096, 1 << 20]),
        }
        self.rig = rig = Rig(game, seed, bus, step=STEP, jitter=0.01)
        self.clients = [rig.join(f"player{n}", gateway=n % 2) for n in range(3)]
        self.restored = [record(client, rc.Restored) for client in self.clients]
        self.despawns = [record(client, rc.Despawned) for client in self.clients]
        self.cursors = [client.spawn(Cursor()) for client in self.clients]
        rig.net.run(0.3)
        for zone in rig.zones.values():
            zone.checkpoint()
        rig.net.run(0.3)
        self.ids = {obj.net.id for zone in rig.zones.values() for obj in zone.world}
        self.sent = 0

    def setup(self, zone):
        setup(zone)
        zone.on(Count)(lambda m: self.heard.setdefault(m.net.sender.name, []).append(m.number))
        zone.on(rc.Violation)(self.violations.append)
        ships = [zone.spawn(Ship(pos=self.spot())) for _ in range(4)]
        zone.tie(ships[0], ships[1], zone.spawn(Pack()))
        zone.share(ships[2])

    def spot(self):
        return self.random.uniform(70, 130), self.random.uniform(70, 130)

    def speak(self):
        for client, cursor in zip(self.clients, self.cursors, strict=True):
            client.send(Count(number=self.sent))
            with suppress(rc.AuthorityError):  # between a restored zone's word and its download
                cursor.count += 1
        self.sent += 1

    def play(self):
        random, zones = self.random, list(self.rig.zones.values())
        self.speak()
        for zone in zones:
            if not (ships := zone.world.all(Ship)):
                continue
            ship, roll = random.choice(ships), random.random()
            if roll < 0.4:
                ship.pos = self.spot()
            elif roll < 0.5:
                zone.hand_off(ship, random.choice(self.rig.atlas.zones))
            elif roll < 0.6:
                ship.target = random.choice(ships + zone.ghosts(Ship))
            elif roll < 0.7:
                ship.net.remove(Shield) if ship.net.get(Shield) else ship.net.add(Shield())
            elif roll < 0.8:
                ship.cargo.append(str(self.sent))
                ship.chart = random.randbytes(random.choice([10, 6000]))
            elif roll < 0.85:
                ship.net.groups = random.choice([(), ["red"]])
            elif others := zone.ghosts(Ship):
                random.choice(others).hit(1)

    def upset(self):
        rig, random = self.rig, self.random
        worker, number, roll = random.choice(rig.workers), random.randrange(2), random.random()
        if roll < 0.35:
            rig.net.crash(worker)
            rig.worker(capacity=random.choice([1, 2]))
        elif roll < 0.5:
            worker.drain()
            rig.worker(capacity=2)
        elif roll < 0.6:
            rig.bus.cut(worker)
        elif roll < 0.7:
            rig.bus.restart(random.choice([0.05, 1.0]))
        elif roll < 0.85:
            rig.net.crash(rig.gateways[number])
            rig.gateways[number] = rig.gateway(f"gate{number}:7777")
        else:
            rig.bus.heal()

    def run(self):
        rig = self.rig
        rig.worker()
        rig.net.loss, rig.bus.loss = self.random.choice([0, 0.1]), self.random.choice([0, 0.05])
        for _ in range(120):
            self.play()
            if self.random.random() < 0.08:
                self.upset()
            rig.net.run(3 * STEP)
            running = [
                name for worker in rig.workers for name, z in worker.zones.items() if z.ready
            ]
            owned = [obj.net.id for zone in rig.zones.values() for obj in zone.world]
            assert len(running) == len(set(running)) and len(owned) == len(set(owned))
        rig.net.loss = rig.bus.loss = 0
        rig.bus.heal()
        rig.worker()
        rig.settle(6)
        self.speak()  # a restore may have cost a player all that they said before
        rig.net.run(0.5)
        self.judge()

    def judge(self):
        assert not self.violations
        zones = self.rig.zones.values()
        assert sorted(obj.net.id for zone in zones for obj in zone.world) == sorted(self.ids)
        for client, restored, gone in zip(self.clients, self.restored, self.despawns, strict=True):
            numbers = self.heard[client.player.name]
            assert client.ready and numbers[-1] == self.sent - 1
            assert numbers == (sorted(set(numbers)) if restored else list(range(self.sent)))
            assert all(type(e.obj) is Shield for e in gone if e.obj.net.owner is client.player)
