"""Ten real minutes of joins and leaves on loopback, after which no more memory may be held.

A server, a mesh, a server behind the rendezvous and a cluster each have newcomers, who play for a
second or two. A third of them then vanish without a word. Memory is counted twice, each time after
all have gone and every timer has run out: once the process is warm, and at the end. The warm-up is
twice as busy as what follows, so that it is the one to bring every pool to its largest.
"""

from contextlib import ExitStack
from itertools import count
from random import Random

import replicast as rc
from replicast.cluster import Atlas, Gateway, LocalBus, Tiles, Worker
from replicast.rendezvous import Rendezvous
from replicast.system import NetworkWrapper, RealNetwork
from soak.census import Census
from soak.game import SCHEMA, TILE, Flag, Hosting, Playing, Ship, no_warnings

ANYWHERE = "127.0.0.1:0"
RATE = 10  # ticks and updates a second
BEAT = 3  # updates between a player's acts
TIMEOUT = 3  # seconds
STALL = 0.5  # seconds
SETTLING = 35  # seconds, in which the rendezvous forgets a member who vanished
ARRIVALS = 0.8  # seconds between one venue's newcomers

# The least leak is one block or one item for each newcomer to one venue. Arrays and arenas grow in
# steps, up to what the busiest moment has needed, so bytes get a fixed allowance.
MOST_PER_JOIN = 0.5
MOST_BYTES, MOST_RESIDENT = 128 << 10, 4 << 20


class Machine(NetworkWrapper):
    """A newcomer's network, from which the plug can be pulled."""

    def __init__(self, network):
        super().__init__(network)
        self._sockets = []

    def open(self, remote):
        self._sockets.append(socket := super().open(remote))
        return socket

    def unplug(self):
        for socket in self._sockets:
            socket.close()


class Loopback(RealNetwork):
    """Every node stops when this process is starved, so that is not counted as anyone's silence."""

    def __init__(self):
        self._read_at, self._now = super().now, 0.0

    @property
    def now(self):
        former, self._read_at = self._read_at, super().now
        self._now += min(self._read_at - former, STALL)
        return self._now


class Venue:
    """Hosts that stay, and the newcomers who come to them."""

    def __init__(self, network, nodes, hosts, hosting, connect):
        self.nodes = nodes
        self.hosts = hosts
        self.visits = {}  # each newcomer's machine, and how many beats it has left
        self.joins = 0
        self._network = network
        self._hosting = hosting
        self._connect = connect

    def admit(self, beats):
        machine = Machine(self._network)
        self.visits[Playing(self._connect(machine))] = machine, beats

    def update(self):
        for node in [*self.nodes, *(newcomer.node for newcomer in self.visits)]:
            node.update()

    def act(self, beat, random):
        for host in self.hosts():
            self._hosting.act(host, beat)
            for ship in host.world.all(Ship):
                ship.hail(beat)
        for newcomer, (machine, beats) in list(self.visits.items()):
            assert not newcomer.node.closed, f"{newcomer.node} was dropped: {newcomer.node.reason}"
            if newcomer.node.ready and beats:
                newcomer.act(beat)
                self.visits[newcomer] = machine, beats - 1
            elif newcomer.node.ready:
                machine.unplug() if random.random() < 1 / 3 else newcomer.node.close()
                del self.visits[newcomer]
                self.joins += 1


def server(network, closing, rendezvous=None):
    hosting, options = Hosting(), {"timeout": TIMEOUT, "rendezvous": rendezvous}
    host = rc.Server(SCHEMA, ANYWHERE, tick_rate=RATE, grace=1, network=network, **options)
    hosting.setup(closing.enter_context(host))
    host.spawn(Flag())

    def connect(machine):
        where = host.code if rendezvous else host.address
        return rc.Client(SCHEMA, where, rendezvous=rendezvous, network=machine)

    return Venue(network, [host], lambda: [host], hosting, connect)


def room(network, closing):
    service = closing.enter_context(Rendezvous(ANYWHERE, entry_rate=100, network=network))
    venue = server(network, closing, service.address)
    venue.nodes.append(service)
    return venue


def mesh(network, closing):
    """A second peer stays too, since one who follows keeps other things than a host does."""
    hosting = Hosting()
    host = rc.Peer(SCHEMA, ANYWHERE, tick_rate=RATE, timeout=TIMEOUT, grace=0, network=network)
    hosting.setup(closing.enter_context(host))
    host.spawn(Flag())

    def connect(machine):
        return rc.Peer(SCHEMA, join=host.address, network=machine)

    follower = closing.enter_context(connect(network))
    return Venue(network, [host, follower], lambda: [host], hosting, connect)


def cluster(network, closing):
    hosting, bus, tiles = Hosting(), LocalBus(), Tiles(2, 1, size=TILE, border=60)
    atlas = Atlas(SCHEMA, hosting.setup, tiles=tiles, tick_rate=RATE, timeout=TIMEOUT, grace=1)
    worker = closing.enter_context(Worker(atlas, bus=bus, network=network))
    gateway = closing.enter_context(Gateway(ANYWHERE, bus=bus, network=network))

    def connect(machine):
        return rc.Client(SCHEMA, gateway.address, network=machine)

    return Venue(network, [worker, gateway], lambda: worker.zones.values(), hosting, connect)


VENUES = {each.__name__: each for each in (server, room, mesh, cluster)}


class Churn:
    def __init__(self, network, venues):
        self._network, self._venues = network, venues
        self._random, self._updates = Random(1), count(1)

    def run(self, seconds, crowding):
        network, began = self._network, self._network.now
        arrival = began
        while (now := network.now) < began + seconds:
            if crowding and now >= arrival:
                arrival += ARRIVALS / crowding
                for venue in self._venues:
                    if len(venue.visits) < 4 * crowding:
                        venue.admit(self._random.randint(1, 6))
            beat, between = divmod(next(self._updates), BEAT)
            for venue in self._venues:
                if not between:
                    venue.act(beat, self._random)
                venue.update()
            network.sleep(max(now + 1 / RATE - network.now, 0))

    def spell(self, seconds, crowding):
        """Returns each venue's joins, and the memory that is held afterwards."""
        before = [venue.joins for venue in self._venues]
        self.run(seconds, crowding)
        self.run(SETTLING, crowding=0)
        for venue in self._venues:
            assert not venue.visits, "a newcomer never got in"
            for host in venue.hosts():
                assert len(host.players) == 2 * isinstance(host, rc.Peer), host.players
        return [v.joins - n for v, n in zip(self._venues, before, strict=True)], Census.take()


def churn(network, names, warming, seconds):
    with no_warnings(), ExitStack() as closing:
        churn = Churn(network, [VENUES[name](network, closing) for name in names])
        churn.run(TIMEOUT, crowding=0)
        _, warm = churn.spell(warming, crowding=2)
        joins, end = churn.spell(seconds, crowding=1)
    blocks, items, size, resident = (
        now - then for now, then in zip(end[:4], warm[:4], strict=True)
    )
    summary = (
        f"{sum(joins):,} joins and leaves, at least {min(joins):,} at each venue, changed memory "
        f"by {blocks:+,} blocks, {items:+,} items, {size:+,} bytes of objects "
        f"and {resident >> 10:+,} KiB resident"
    )
    flat = max(blocks, items) < MOST_PER_JOIN * min(joins)
    flat = flat and size < MOST_BYTES and resident < MOST_RESIDENT
    assert flat, f"{summary}: {end.growth_since(warm)}"
    return summary


def run(minutes=10):
    return churn(Loopback(), VENUES, warming=90, seconds=60 * minutes)
