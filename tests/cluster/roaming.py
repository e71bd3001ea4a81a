"""The game that the processes of the NATS tests run: ships that circle where four tiles meet."""

import math
import random

import replicast as rc
from replicast.cluster import Atlas, Tiles

PER_ZONE, HOPS_EACH, GOLD = 10, 25, 1000
CENTRE, RADIUS, TURN = rc.Vec2(100, 100), 8, 4.0  # radians a second


class Ship(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=CENTRE, precision=0.01)
    angle: float = 0.0
    hops: int = 0
    log: list[str] = rc.field(default_factory=list)  # of the zones that it has come into
    gold: int = 0
    calls: int = 0  # payments that it has had from other zones

    @rc.call()
    def receive(self, gold: int) -> None:
        self.gold += gold
        self.calls += 1

    def pay(self, payee):
        gold = random.randint(0, self.gold // 2)
        self.gold -= gold
        if payee in self.net.world:
            payee.gold += gold
        else:
            payee.receive(gold)


class Start(rc.Replica):
    given: bool = False

    @rc.call(by=rc.EVERYONE)
    def give(self) -> None:
        self.given = True
        self.net.node.checkpoint()


def at(angle):
    return CENTRE + rc.Vec2(math.cos(angle), math.sin(angle)) * RADIUS


def setup(zone):
    left, top, _, _ = zone.bounds
    home = math.atan2(top - 50, left - 50)
    for number in range(PER_ZONE):
        zone.spawn(Ship(angle=(angle := home + number / 30), pos=at(angle), gold=GOLD))
    if zone.name == "0,0":
        zone.share(zone.spawn(Start()))

    @zone.on(rc.Joined)
    def welcome(event):
        zone.spawn(Ship(angle=home, pos=at(home)), owner=event.player)

    @zone.on(rc.Spawned, Ship)
    def count(event):
        if event.reason is rc.SpawnReason.CAME_INTO_VIEW:
            event.obj.hops += 1
            event.obj.log.append(zone.name)

    @zone.on(rc.Tick)
    def circle(tick):
        if any(start.given for start in zone.world.all(Start) + zone.ghosts(Start)):
            ships = zone.world.all(Ship)
            payees = ships + zone.ghosts(Ship)
            for ship in ships:
                if ship.hops < HOPS_EACH:
                    ship.angle += TURN * tick.dt
                    ship.pos = at(ship.angle)
                    if random.random() < 0.2:
                        ship.pay(random.choice(payees))


schema = rc.Schema("roaming", [Ship, Start])
tiles = Tiles(2, 2, size=100, border=20)
atlas = Atlas(schema, setup, tiles=tiles, tick_rate=10, lease=1, checkpoint=2, timeout=1, grace=300)
