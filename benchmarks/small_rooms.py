"""The game of *small rooms*, as the two workers that play it: a server, and all of its clients.

`colyseus/small_rooms_server.js` and `small_rooms_clients.js` play the same game.
"""

import math
import sys
import time

import replicast as rc
from replicast.system import RealNetwork

from .worker import allow_sockets, obey
from .workloads import PRECISION, TICK_RATE

PLAYERS, DRONES, CRATES = 4, 8, 8  # in each room
SPEED = 5.0
DRIFT = 1.01  # of the clients' clock, or every update would fall on the very edge of a tick


class Steer(rc.Input):
    dx: float = rc.field(default=0.0, min=-1, max=1, precision=PRECISION)
    dy: float = rc.field(default=0.0, min=-1, max=1, precision=PRECISION)


class Ship(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=PRECISION, smooth=True, predicted=True)

    @rc.predict
    def fly(self, steer: Steer, dt: float) -> None:
        self.pos += (steer.dx * SPEED * dt, steer.dy * SPEED * dt)


class Drone(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=PRECISION, smooth=True)


class Crate(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=PRECISION)


SCHEMA = rc.Schema("small rooms", [Steer, Ship, Drone, Crate])


def furnish(server: rc.Server, name: str) -> tuple[rc.World, list[Drone]]:
    """Add a room with its drones and crates."""
    world = server.add_world(name)
    for n in range(CRATES):
        server.spawn(Crate(pos=(10 * n, 50)), world=world)
    return world, [server.spawn(Drone(pos=(10 * n, 20)), world=world) for n in range(DRONES)]


def steer_for(player: int, tick: int) -> Steer:
    """Return an input that differs from the player's last one."""
    return Steer(dx=math.cos(player + tick / 10), dy=math.sin(player + tick / 10))


def coordinates(world: rc.World) -> list[float]:
    objects = world.all(rc.Replica)
    return [*sorted(obj.pos.x for obj in objects), *sorted(obj.pos.y for obj in objects)]


class Game:
    """The rooms on a server. A player's name is their number, which says what room they are in."""

    def __init__(self, server: rc.Server, rooms: int) -> None:
        self.rooms = [furnish(server, str(n)) for n in range(rooms)]
        self.moving = True

        @server.on(rc.Joined)
        def welcome(event: rc.Joined) -> None:
            world, _ = self.rooms[int(event.player.name) // PLAYERS]
            event.player.move_to(world)
            server.spawn(Ship(), owner=event.player, world=world)

        @server.on(rc.Tick)
        def patrol(tick: rc.Tick) -> None:
            step = SPEED * tick.dt
            for _, drones in self.rooms if self.moving else ():
                dx, dy = math.cos(tick.tick / 20) * step, math.sin(tick.tick / 20) * step
                for drone in drones:
                    drone.pos += (dx, dy)


class SteppedNetwork(RealNetwork):
    """Real sockets, with a clock that moves one tick at a time.

    One process cannot update a thousand clients 30 times a second. On the real clock they would
    make several inputs in each update, to catch up.
    """

    now = 1.0


class ServerWorker:
    def __init__(self) -> None:
        self.network = SteppedNetwork()
        self.cpu = 0.0

    def listen(self, rooms: int) -> str:
        players = max(1, rooms * PLAYERS)
        self.server = rc.Server(
            SCHEMA, "127.0.0.1:0", tick_rate=TICK_RATE, max_players=players, network=self.network
        )
        self.game = Game(self.server, rooms)
        return self.server.address

    def play(self) -> None:
        self.network.now += 1 / TICK_RATE
        start = time.process_time()
        self.server.step()
        self.cpu += time.process_time() - start

    def stop(self) -> None:
        self.game.moving = False

    def totals(self) -> dict[str, float]:
        stats = self.server.stats
        missed = stats.inputs_missed + stats.inputs_dropped
        return {"cpu": self.cpu, "bytes": stats.bytes_sent, "missed": missed}

    def dump(self) -> list[list[float]]:
        return [coordinates(world) for world, _ in self.game.rooms]


class ClientWorker:
    def __init__(self) -> None:
        self.network = SteppedNetwork()
        self.clients: list[rc.Client] = []
        self.ticks = 0
        self.moving = True
        self.cpu = 0.0

    def connect(self, address: str, count: int) -> None:
        for _ in range(count):
            name = str(len(self.clients))
            self.clients.append(rc.Client(SCHEMA, address, name=name, network=self.network))

    def ready(self) -> int:
        return sum(client.ready for client in self.clients)

    def update(self) -> None:
        self.network.now += DRIFT / TICK_RATE
        self.ticks += 1
        start = time.process_time()
        for number, client in enumerate(self.clients):
            client.set_input(steer_for(number, self.ticks) if self.moving else Steer())
            client.update()
        self.cpu += time.process_time() - start

    def stop(self) -> None:
        self.moving = False

    def totals(self) -> dict[str, float]:
        return {"cpu": self.cpu}

    def dump(self) -> list[list[float]]:
        return [coordinates(client.world) for client in self.clients]


if __name__ == "__main__":
    allow_sockets(4096)
    obey(ServerWorker() if sys.argv[1] == "server" else ClientWorker())
