"""A simulated day with loss, and with every counter started near its wrap.

Play goes in spells. In each a newcomer comes and goes, and after each everything must agree.
"""

from itertools import count, permutations

import replicast as rc
from replicast.cluster import Atlas, Gateway, Tiles, Worker
from replicast.lockstep import Confirmed, Match
from replicast.testing import Bus, Network
from soak.ageing import Ageing
from soak.game import SCHEMA, TILE, Flag, Hosting, Playing, no_warnings

EDGES = (2**24, 2**31, 2**32)  # where a C float, an int and an unsigned int give out
BEAT = 5  # ticks between a player's acts
TIMEOUT = 30  # seconds

LINK = {"milliseconds", "packets", "stream offsets"}
OBJECTS = LINK | {"message serials", "frames", "ticks", "calls", "epochs"}


class Day:
    lull = 30  # ticks in which all must settle
    counters = OBJECTS | {"clients' ticks", "player ids", "blocks of ids"}

    def __init__(self, net, rate):
        self.net, self.rate = net, rate
        self.hosting = Hosting()
        self.players = []
        self._beats = count(1)

    def wait(self, predicate):
        """In short steps, which a handshake needs however slow the ticks are."""
        deadline = self.net.now + 3 * TIMEOUT  # a goodbye may be lost
        while not predicate():
            assert self.net.now < deadline, f"it did not happen within {3 * TIMEOUT} s"
            self.net.run(min(0.1, 1 / self.rate))

    def enter(self):
        self.players.append(player := self.connect())
        self.wait(lambda: player.node.ready)

    def connect(self):
        return Playing(rc.Client(SCHEMA, "host:1", timeout=TIMEOUT, network=self.net))

    def play(self, ticks):
        for _ in range(ticks // BEAT):
            self.act(next(self._beats))
            self.net.run(BEAT / self.rate)

    def act(self, beat):
        for host in self.hosts():
            self.hosting.act(host, beat)
        for player in self.players:
            player.act(beat)

    def spell(self, ticks):
        self.play(ticks // 2)
        self.enter()
        self.play(ticks // 2)
        self.check()
        self.players.pop().node.close()
        self.wait(lambda: self.attendance() == len(self.players))

    def attendance(self):
        return sum(len(host.players) for host in self.hosts())

    def check(self):
        for player in self.players:
            player.rest()
        self.net.run(self.lull / self.rate)
        self.net.assert_converged()
        assert [player.node.reason for player in self.players if player.node.closed] == []
        assert self.attendance() == len(self.players)
        assert not any(node.stats.refused for node in self.net.nodes)
        for player in self.players:
            player.collect()
            assert player.answers and not player.replies
            player.answers = 0
        assert sum(player.shots for player in self.players), "no predicted shot was matched"
        for player in self.players:
            player.shots = 0
        for one, other in self.correspondents():
            one.assert_has_all_of(other)

    def correspondents(self):
        for player in self.players:
            yield from permutations(
                [player.messages[0], self.hosting.messages[player.node.player.id]]
            )


class ServerDay(Day):
    def begin(self):
        self.server = rc.Server(
            SCHEMA, "host:1", tick_rate=self.rate, timeout=TIMEOUT, network=self.net
        )
        self.hosting.setup(self.server)
        self.server.spawn(Flag())
        self.enter()
        self.enter()

    def hosts(self):
        return [self.server]


class ClusterDay(Day):
    lull = 90  # a handoff waits for half a second when the bus loses a request
    counters = Day.counters - {"epochs"} | {
        *("the cluster's ticks", "log entries", "slots", "handoffs")
    }

    def begin(self):
        net, tiles = self.net, Tiles(2, 1, size=TILE, border=60)
        times = {"lease": 20 / self.rate, "checkpoint": 60 / self.rate, "timeout": TIMEOUT}
        atlas = Atlas(SCHEMA, self.hosting.setup, tiles=tiles, tick_rate=self.rate, **times)
        bus = Bus(net, loss=0.01)
        self.worker = Worker(atlas, bus=bus, network=net)
        Gateway("host:1", bus=bus, network=net)
        self.wait(lambda: sum(zone.ready for zone in self.hosts()) == 2)
        self.enter()

    def hosts(self):
        return self.worker.zones.values()


class MeshDay(Day):
    counters = OBJECTS | {"terms"}

    def begin(self):
        self.enter()
        self.players[0].node.spawn(Flag())
        self.enter()

    def peer(self, schema):
        join = self.players[0].node.address if self.players else None
        address = f"peer-{next(self._beats)}:1"
        return rc.Peer(
            schema, address, join, tick_rate=self.rate, timeout=TIMEOUT, grace=0, network=self.net
        )

    def connect(self):
        self.hosting.setup(peer := self.peer(SCHEMA))
        return Playing(peer)

    def hosts(self):
        return [player.node for player in self.players if player.node.is_host]

    def spell(self, ticks):
        super().spell(ticks)
        [host] = self.hosts()
        [successor] = [player.node for player in self.players if player.node is not host]
        host.hand_over(next(each for each in host.players if each.id == successor.player.id))
        self.wait(lambda: successor.is_host and host.host.id == successor.player.id)

    def correspondents(self):
        for one, other in permutations(self.players, 2):
            yield one.messages[other.node.player.id], other.messages[one.node.player.id]


class Order(rc.Message):
    number: int


class Tally(rc.Replica):
    """A player's last order, which each new one replaces."""

    number: int = 0
    luck: int = 0


class Commanding:
    """A peer's part in a match."""

    schema = rc.Schema("orders", [Order, Tally])

    def __init__(self, peer, rate, rollback):
        self.node, self.issued, self.checksums = peer, 0, {}
        self.match = match = Match(peer, turn_length=2 / rate, steps=2, rollback=rollback)
        match.on(rc.Joined)(lambda event: match.spawn(Tally(), owner=event.player))
        match.on(Confirmed)(lambda event: self.checksums.update({event.turn: event.checksum}))
        match.on(Order)(self._obey)

    def tally_of(self, id):
        [tally] = [each for each in self.match.world.all(Tally) if each.net.owner.id == id]
        return tally

    def _obey(self, order):
        match, last = self.match, self.tally_of(order.net.sender.id)
        assert order.number == last.number + 1, f"{order} came after {last.number}"
        match.despawn(last)
        match.spawn(Tally(number=order.number, luck=match.random.randint(1, 6)), order.net.sender)

    def act(self, beat):
        self.issued += 1
        self.match.issue(Order(number=self.issued))


class LockstepDay(MeshDay):
    """One of the two who stay rolls back."""

    counters = LINK | {"ticks", "turns", "steps", "a match's ids"}
    spell = Day.spell

    def begin(self):
        Day.enter(self)
        Day.enter(self)
        match = self.players[0].match
        self.wait(lambda: len(match.players) == 2)
        match.start(seed=1)
        self.wait(lambda: all(player.checksums for player in self.players))

    def connect(self):
        return Commanding(self.peer(Commanding.schema), self.rate, 4 * (len(self.players) == 1))

    def enter(self):
        super().enter()
        match = self.players[-1].match
        self.wait(lambda: match.started and match.player in match.players)

    def act(self, beat):
        for player in self.players:
            player.act(beat)

    def attendance(self):
        return len(self.players[0].match.players)

    def check(self):
        self.net.run(self.lull / self.rate)
        for one, other in permutations(self.players, 2):
            assert not one.match.closed and one.match.desync is None
            assert one.tally_of(other.match.player.id).number == other.issued
            both = one.checksums.keys() & other.checksums.keys()
            assert both and all(one.checksums[turn] == other.checksums[turn] for turn in both)
        for player in self.players:
            player.checksums.clear()


DAYS = {"server": ServerDay, "mesh": MeshDay, "lockstep": LockstepDay, "cluster": ClusterDay}
HOURS = {"server": 24, "mesh": 2, "lockstep": 2, "cluster": 2}


def live(topology, edge, rate, spells, ticks):
    """Returns the seconds that were played, and the counters that crossed `edge` in them."""
    net = Network(
        seed=edge, latency=0.04, jitter=0.02, loss=0.05, duplicate=0.01, reorder=0.01, step=1 / rate
    )
    with no_warnings(), Ageing(edge) as ageing:
        ageing.wind(net, 80 / rate)
        began, day = net.now, DAYS[topology](net, rate)
        day.begin()
        for _ in range(spells):
            day.spell(ticks)
    crossed = ageing.crossed()
    assert crossed >= day.counters, f"these did not cross {edge:,}: {day.counters - crossed}"
    return net.now - began, crossed


def run():
    """Each edge is crossed at 30 ticks a second. The long runs take one, to fit into minutes."""
    crossed, lived = set(), []
    for topology, hours in HOURS.items():
        for edge in EDGES:
            live(topology, edge, rate=30, spells=2, ticks=300)
        seconds, counters = live(topology, EDGES[-1], rate=1, spells=hours, ticks=3600)
        crossed |= counters
        lived.append(f"{topology} {seconds / 3600:.1f} h")
    return f"{', '.join(lived)}: all agreed, as {len(crossed)} kinds of counter crossed their wraps"
