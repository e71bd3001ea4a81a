"""The server's process. It flies the birds, and lets the players' hawks catch them."""

import cmath
import math
import time
from multiprocessing.connection import Connection
from typing import Final

import replicast as rc
from replicast.demos.swarm.flocking import Flyer, Sky
from replicast.demos.swarm.game import FLOCKS, HEIGHT, SCHEMA, TICK_RATE, TIMEOUT, WIDTH, Bird, Hawk
from replicast.demos.swarm.reports import Reporter

REACH: Final = 14.0  # the distance within which a hawk catches a bird


class Swarm:
    """The server's rules, which copy the flocking simulation into the replicated birds."""

    def __init__(self, server: rc.Server, birds: int) -> None:
        self._server = server
        self._sky = Sky(birds)
        self._birds: dict[Flyer, Bird] = {}
        self._flyers = [self._hatch(number % FLOCKS) for number in range(birds)]

    def welcome(self, event: rc.Joined) -> None:
        """Spawn a hawk for a player who has joined."""
        self._server.spawn(Hawk(pos=rc.Vec2(WIDTH / 2, HEIGHT / 2)), owner=event.player)

    def fly(self, tick: rc.Tick) -> None:
        """Move the birds for one tick, and replace those that a hawk catches."""
        hawks = {hawk: complex(*hawk.pos) for hawk in self._server.world.all(Hawk)}
        for flyer in self._sky.steer(self._flyers, list(hawks.values()), tick.dt):
            bird = self._birds[flyer]
            bird.heading = math.degrees(cmath.phase(flyer.velocity))
            bird.scared = flyer.scared
            if flyer.scared:
                self._hunt(flyer, hawks)
        for flyer, bird in self._birds.items():
            flyer.place = place = flyer.place + flyer.velocity * tick.dt
            bird.pos = place.real, place.imag

    def _hunt(self, flyer: Flyer, hawks: dict[Hawk, complex]) -> None:
        for hawk, place in hawks.items():
            if abs(place - flyer.place) < REACH:
                hawk.caught += 1
                self._server.despawn(self._birds.pop(flyer))
                self._flyers[self._flyers.index(flyer)] = self._hatch(flyer.flock)
                return

    def _hatch(self, flock: int) -> Flyer:
        flyer = self._sky.hatch(flock)
        bird = Bird(flock=flock, pos=rc.Vec2(flyer.place.real, flyer.place.imag))
        self._birds[flyer] = self._server.spawn(bird)
        return flyer


def serve(pipe: Connection, birds: int) -> None:
    """Run the server, and send its invite to the director."""
    with rc.Server(SCHEMA, "127.0.0.1:0", tick_rate=TICK_RATE, timeout=TIMEOUT) as server:
        swarm, reporter = Swarm(server, birds), Reporter(pipe, server)
        server.on(rc.Joined)(swarm.welcome)

        @server.on(rc.Tick)
        def fly(tick: rc.Tick) -> None:
            began = time.perf_counter()
            if reporter.playing:
                swarm.fly(tick)
            reporter.game_time = time.perf_counter() - began

        pipe.send(server.invite)
        while True:
            reporter.update()
