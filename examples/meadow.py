"""An `esper` simulation that others can watch. Its components and systems know of no network.

    python examples/meadow.py serve 127.0.0.1:7777
    python examples/meadow.py watch "INVITE"

The server prints the second command, with its invite. Rabbits wander, graze, breed and starve. Each
watcher has an esper world of its own, in which one entity stands for each of the server's, and
draws it as text.
"""

import argparse
import random
import sys
from dataclasses import dataclass

import esper

import replicast as rc

WIDTH, HEIGHT = 60, 16


# The simulation


@dataclass
class Position:
    x: float = 0.0
    y: float = 0.0


@dataclass
class Energy:
    energy: float = 0.0


def bear(x: float, y: float) -> None:
    esper.dispatch_event("born", esper.create_entity(Position(x, y), Energy(40)))


class Wander(esper.Processor):
    def process(self, dt: float) -> None:
        for _, at in esper.get_component(Position):
            at.x = (at.x + random.uniform(-30, 30) * dt) % WIDTH
            at.y = (at.y + random.uniform(-15, 15) * dt) % HEIGHT


class Graze(esper.Processor):
    """The grass is shared, so it feeds about forty."""

    def process(self, dt: float) -> None:
        rabbits = esper.get_components(Position, Energy)
        for entity, (at, life) in rabbits:
            life.energy += (random.expovariate(len(rabbits) / 40) - 1) * 90 * dt
            if life.energy > 80:
                life.energy -= 40
                bear(at.x, at.y)
            elif life.energy <= 0:
                esper.dispatch_event("died", entity)
                esper.delete_entity(entity)


# The network. A replica lists what is sent, and mirrors the components that have those names.


class Rabbit(rc.Replica):
    x: float = rc.field(default=0.0, wrap=WIDTH, precision=0.1)
    y: float = rc.field(default=0.0, wrap=HEIGHT, precision=0.1)
    energy: float = rc.field(default=0.0, precision=1, rate=2)
    entity: int = rc.local(default=0)  # each node's esper has its own numbers


schema = rc.Schema("meadow", [Rabbit])


def mirror(node: rc.Node, rabbit: Rabbit) -> None:
    for kind in (Position, Energy):
        node.mirror(rabbit, esper.component_for_entity(rabbit.entity, kind))


class Meadow:
    """Runs the simulation in a server's ticks. Keep it, for esper holds its handlers weakly."""

    def __init__(self, server: rc.Server) -> None:
        self.server = server
        esper.set_handler("born", self.born)
        esper.set_handler("died", self.died)
        esper.add_processor(Wander())
        esper.add_processor(Graze())
        server.on(rc.Tick)(self.tick)
        for _ in range(10):
            bear(random.uniform(0, WIDTH), random.uniform(0, HEIGHT))

    def tick(self, tick: rc.Tick) -> None:
        esper.process(tick.dt)

    def born(self, entity: int) -> None:
        rabbit = self.server.spawn(Rabbit(entity=entity))
        esper.add_component(entity, rabbit)
        mirror(self.server, rabbit)

    def died(self, entity: int) -> None:
        self.server.despawn(esper.component_for_entity(entity, Rabbit))


def follow(client: rc.Client) -> None:
    @client.on(rc.Spawned, Rabbit)
    def born(event: rc.Spawned[Rabbit]) -> None:
        event.obj.entity = esper.create_entity(Position(), Energy())
        mirror(client, event.obj)

    @client.on(rc.Despawned, Rabbit)
    def died(event: rc.Despawned[Rabbit]) -> None:
        esper.delete_entity(event.obj.entity, immediate=True)


def picture() -> str:
    rows = [["."] * WIDTH for _ in range(HEIGHT)]
    for _, (at, life) in esper.get_components(Position, Energy):
        rows[int(at.y) % HEIGHT][int(at.x) % WIDTH] = "R" if life.energy > 40 else "r"
    return "\n".join(map("".join, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description="Rabbits")
    parser.add_argument("role", choices=["serve", "watch"])
    parser.add_argument("address", help="where to serve, or the server's invite")
    options = parser.parse_args()
    try:
        node = (rc.Server if options.role == "serve" else rc.Client)(schema, options.address)
    except (ValueError, OSError) as error:  # a damaged invite, or a port in use
        sys.exit(str(error))
    if isinstance(node, rc.Server):
        meadow = Meadow(node)
        print(f'to watch: python examples/meadow.py watch "{node.invite}"', flush=True)
        meadow.server.run()
    else:
        follow(node)
        node.on(rc.Tick)(lambda _: print("\x1b[H\x1b[J" + picture(), flush=True))
        node.on(rc.Disconnected)(lambda event: print(event.reason))
        node.run()


if __name__ == "__main__":
    main()
