import heapq

import replicast as rc
from replicast.lockstep import Match
from replicast.testing import Network

STEP = 1 / 30


class Uplink:
    """Carries every datagram 30 ms late, and queues those from `source` at 256 kbit/s."""

    def __init__(self, net, source):
        self.net, self.source, self.held, self.free, self.longest = net, source, [], 0.0, 0.0
        net.loss = 1
        net.tap(self.carry)

    def carry(self, data, sender, to):
        leaves = self.net.now
        if sender == self.source:
            leaves = self.free = max(self.free, leaves) + (len(data) + 28) / 32_000
            self.longest = max(self.longest, leaves - self.net.now)
        heapq.heappush(self.held, (leaves + 0.03, data, sender, to))

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            while self.held and self.held[0][0] <= self.net.now:
                self.net.inject(*heapq.heappop(self.held)[1:])
            self.net.run(STEP)


def test_an_idle_match_of_eight_keeps_pace_on_one_narrow_uplink():
    schema, net = rc.Schema("idle", []), Network(latency=0.02, step=STEP)
    peers = [rc.Peer(schema, "p0:1", network=net)]
    peers += [rc.Peer(schema, f"p{n}:1", join="p0:1", network=net) for n in range(1, 8)]
    host, *_ = [Match(peer) for peer in peers]
    net.run_until(lambda: len(host.players) == 8)
    host.start()
    line = Uplink(net, "p7:1")
    line.run(1)
    before, line.longest = host.confirmed, 0.0
    line.run(2)
    assert host.confirmed - before >= 19 and line.longest < 0.1
