"""Faults for a simulation of any topology, and the rule for which lost connections they explain.

It needs only a `Network` and its nodes. Call `sample` after every step, with the pairs of nodes
that talk to each other, and `heal` when a lull begins.
"""

import math
from collections import defaultdict

import replicast as rc

STALLS = [0.3, 1, 2.5, 6]  # seconds; the last is a window that is being dragged
NARROW_LINES = [32_000, 64_000]  # bytes a second
SMALL_MTUS = [1200, 1000, 576]
KEEP_ALIVES = 4  # the fewest datagrams that a connection sends in a second
PLAUSIBLE = 1e-5  # the chance of a run of losses above which it explains a silence
SLACK = 0.5  # seconds by which the silence that a fault causes may outlast it, besides the delay


class Outages:
    """Causes faults, and remembers how good the line between each pair of nodes has been."""

    def __init__(self, net):
        self.net = net
        self.has_faults = False  # whether there is anything for `heal` to end
        self._limited = {}  # the nodes that have a line of their own, by id()
        self._down = defaultdict(list)  # by pair: the start and end of each time without contact
        self._slowed_at = defaultdict(lambda: -math.inf)  # by pair
        self._weather = []  # an end, the chance that a loss is followed by another, and the delay
        self._sampled_at = net.now

    # Faults

    def stall(self, node, dice):
        """Stop a node for a while, and return the seconds."""
        self.net.pause(node, seconds := dice.choice(STALLS))
        return seconds

    def cut(self, node, others):
        """Drop everything between a node and the others."""
        self.net.partition(node, others)
        self.has_faults = True

    def cut_one_way(self, node, others, dice):
        """Make a node deaf to the others, or unheard by them."""
        self.net.partition(*dice.sample([node, others], 2), one_way=True)
        self.has_faults = True

    def narrow(self, node, dice):
        """Make all that a node sends, or all that it is sent, share one slow line."""
        line = rc.Conditions(bandwidth=dice.choice(NARROW_LINES))
        self._limit(node, **{dice.choice(["up", "down"]): line})

    def shrink_mtu(self, node, dice):
        """Drop a node's large datagrams without a word, in one direction or in both."""
        line = rc.Conditions(mtu=dice.choice(SMALL_MTUS))
        self._limit(node, **dict.fromkeys(dice.choice([["up"], ["down"], ["up", "down"]]), line))

    def _limit(self, node, **lines):
        self.net.set_line(node, **lines)
        self._limited[id(node)] = node
        self.has_faults = True

    def is_limited(self, node):
        """Whether a node has a narrow line or a small MTU of its own."""
        return id(node) in self._limited

    def heal(self):
        """End every partition, narrow line and small MTU. Stalls end by themselves."""
        self.net.heal()
        for node in self.net.nodes:
            if self.is_limited(node):
                self.net.set_line(node)
        self._limited.clear()
        self.has_faults = False

    # The record

    def sample(self, pairs):
        """Note the state of the network, whoever has caused it, since the last call."""
        net, since = self.net, self._sampled_at
        self._sampled_at = net.now
        again = net.loss and max(net.loss, 1 - 1 / net.burst)
        weather = again, net.latency + net.jitter
        if self._weather and self._weather[-1][1:] == weather:
            self._weather.pop()
        self._weather.append((net.now, *weather))
        for one, other in pairs:
            if not (net.reaches(one, other) and net.reaches(other, one)):
                self.lose_contact(one, other, net.now - since)
            elif net.bandwidth or net.loss > 0.1 or any(map(self.is_limited, (one, other))):
                self._slowed_at[_pair(one, other)] = net.now

    def lose_contact(self, one, other, seconds):
        """Count the last `seconds` as an outage, as for a clock that has jumped by that much."""
        now, spans = self.net.now, self._down[_pair(one, other)]
        start = now - seconds
        if spans and spans[-1][1] >= start - 1e-9:
            last = spans.pop()
            start = last[0] - (last[1] - start)
        spans.append((start, now))
        self._slowed_at[_pair(one, other)] = now

    def explain_timeout(self, one, other, patience):
        """Whether faults can have kept two nodes from hearing each other for `patience` seconds.

        Outages must cover the time, but for a rest that the packet loss can plausibly fill. The
        silence may be as old again as it is long, because the other side reports it later.
        """
        since = self.net.now - 2 * patience - SLACK
        weather = [each[1:] for each in self._weather if each[0] >= since] or [(0, 0)]
        again, delay = map(max, zip(*weather, strict=True))
        spans = [span for span in self._down[_pair(one, other)] if span[1] > since]
        rest = patience - sum(end - start for start, end in spans) - SLACK - 2 * delay
        return rest <= 0 or again ** (rest * KEEP_ALIVES) > PLAUSIBLE

    def explain_overflow(self, one, other, since):
        """Whether the line has been down, narrow or very lossy since its backlog was last empty."""
        return self._slowed_at[_pair(one, other)] >= since


def _pair(one, other):
    return frozenset((one, other))
