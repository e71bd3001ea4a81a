"""A small game for a cluster, and a rig that runs it in the simulator."""

import replicast as rc
from replicast.cluster import Atlas, Gateway, Tiles, Worker
from replicast.testing import Bus, Network


class Ship(rc.Replica, position="pos"):
    name: str = ""
    pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
    velocity: rc.Vec2 = rc.Vec2(0, 0)
    hits: int = 0
    gold: int = rc.field(default=0, visible=rc.OWNER)
    cargo: list[str] = rc.field(default_factory=list)
    chart: bytes = b""
    target: "Ship | None" = None

    @rc.call(by=rc.EVERYONE)
    def hit(self, damage: int) -> str:
        self.hits += damage
        return f"{self.net.node.name} {self.net.caller and self.net.caller.name}"

    @rc.call()
    def receive(self, gold: int) -> None:
        self.gold += gold

    @rc.call(to=rc.EVERYONE)
    def honk(self) -> None:
        HONKS.append(self.net.node)


class Shield(rc.Component):
    strength: int = 0


class Pack(rc.Replica):
    items: dict[str, int] = rc.field(default_factory=dict)


class Cursor(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    count: int = 0


class Clock(rc.Replica):
    hour: int = 0


class Count(rc.Message):
    number: int


class Loose(rc.Message, delivery="unordered"):
    number: int
    padding: bytes = b""


HONKS = []
CLASSES = [Ship, Shield, Pack, Cursor, Clock, Count, Loose]
SCHEMA = rc.Schema("realm", CLASSES)
SIZE, BORDER = 100, 20


def setup(server):
    """Set a zone up with code that would run unchanged on a server."""

    @server.on(rc.Joined)
    def welcome(event):
        ship = server.spawn(Ship(name=event.player.name, pos=(50, 50)), owner=event.player)
        event.player.see_around(ship, BORDER)

    @server.on(rc.Tick)
    def fly(tick):
        for ship in server.world.all(Ship):
            if ship.velocity != (0, 0):
                ship.pos += ship.velocity * tick.dt


def atlas(setup=setup, schema=SCHEMA, columns=2, rows=1, **options):
    options = {"zones": ["cave"], "lease": 0.5, "timeout": 1.0, "grace": 10, **options}
    return Atlas(schema, setup, tiles=Tiles(columns, rows, size=SIZE, border=BORDER), **options)


class Rig:
    """Runs a simulated cluster, with a worker for each zone and two gateways."""

    def __init__(self, game=None, seed=0, bus=None, **conditions):
        self.net = Network(seed=seed, **{"latency": 0.02, "step": 1 / 60, **conditions})
        self.bus = Bus(self.net, **(bus or {}))
        self.atlas = game or (atlas(lease=3, timeout=3) if self.bus.loss else atlas())
        self.gateways = [self.gateway(f"gate{number}:7777") for number in range(2)]
        for name in self.atlas.zones:
            self.worker(zones=[name])
        self.wait_for_zones()
        self.net.run_until(lambda: all(gateway.ready for gateway in self.gateways))

    def gateway(self, address, **options):
        return Gateway(address, bus=self.bus, network=self.net, **options)

    def worker(self, game=None, **options):
        return Worker(game or self.atlas, bus=self.bus, **{"network": self.net, **options})

    @property
    def workers(self):
        return [node for node in self.net.nodes if isinstance(node, Worker)]

    @property
    def zones(self):
        return {n: z for w in self.workers for n, z in w.zones.items() if z.ready}

    def __getitem__(self, name):
        return self.zones[name]

    def worker_of(self, name):
        return next(worker for worker in self.workers if name in worker.zones)

    def wait_for_zones(self):
        self.net.run_until(lambda: len(self.zones) == len(self.atlas.zones), timeout=30)

    def crash(self, name):
        """Kill a zone's worker, and start a standby."""
        self.net.crash(self.worker_of(name))
        self.worker(zones=[name])

    def connect(self, name="ada", gateway=0, **options):
        schema = options.pop("schema", self.atlas.schema)
        return rc.Client(schema, f"gate{gateway}:7777", name=name, network=self.net, **options)

    def join(self, name="ada", **options):
        client = self.connect(name, **options)
        self.net.run_until(lambda: client.ready)
        return client

    def zones_holding(self, id):
        """Return the zones that have an object as their own, and not as a ghost."""
        return [name for name, zone in self.zones.items() if zone.world.get(id) in zone.world]

    def find(self, id):
        (name,) = self.zones_holding(id)
        return self[name].world.get(id)

    def ship_of(self, client):
        """Return a client's ship as its zone holds it."""
        return self.find(next(s for s in client.world.all(Ship) if s.net.mine).net.id)

    def settle(self, seconds=1.5):
        self.net.run(seconds)
        self.net.assert_converged()


def record(node, *kinds):
    events = []
    for kind in kinds:
        node.on(kind)(events.append)
    return events
