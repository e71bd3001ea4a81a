"""Plays seeded lockstep matches on the simulated network, and prints each turn's checksum."""

import math

from lockstep.arena import Table

import replicast as rc
from replicast.lockstep import Fixed, Started
from replicast.testing import Network


class Body(rc.Replica):
    pos: rc.Vec3 = rc.Vec3()
    rounded: rc.Vec3 = rc.field(default=rc.Vec3(), precision=0.001)
    spin: rc.Quat = rc.Quat()
    reach: float = 0.0
    undefined: float = 0.0
    phase: Fixed = Fixed(0)


def physics(game):
    """Arithmetic whose last bit shows a fused multiply-add, or the platform's own sine."""
    game.on(Started)(lambda event: [game.spawn(Body()) for _ in range(5)])

    @game.on(rc.Tick)
    def move(tick):
        for body in game.world.all(Body):
            push = rc.Vec3(*(game.random.random() - 0.5 for _ in "xyz"))
            body.spin = body.spin * rc.Quat.from_axis_angle(push, game.random.random() * 6)
            body.rounded = body.pos = body.pos + push.normalized() * tick.dt
            body.reach = body.reach * 0.7 + math.sqrt(abs(body.pos.dot(push)))
            body.undefined = math.inf * (1 + body.reach) - math.inf  # its sign differs on ARM
            body.phase = game.random.uniform(0, 6).sin()


def play(**options):
    table = Table(Network(seed=2, latency=0.03, loss=0.05), count=2, **options)
    host, _guest = table.start()
    table.play(60)
    table.assert_agreed()
    for turn, checksum in table.checksums[host].items():
        print(turn, checksum)


if __name__ == "__main__":
    play(busy=True, rollback=8)
    play(game=physics, schema=rc.Schema("physics", [Body]))
