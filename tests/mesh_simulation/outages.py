"""The faults of a mesh's network and machines, each of which ends by itself. They may overlap."""

import math

from mesh_game import Ship
from simulation.outages import Outages

from replicast.rendezvous import Rendezvous

RENDEZVOUS = "rendezvous:3478"
IN_FLIGHT = 0.3  # seconds that may pass between packets on a line with no fault but loss
PAUSE, UNPLUG, DEAFEN, MUTE = "pause", "unplug", "deafen", "mute"


class Stall:
    """Records that a peer is paused, or cut off in one direction or both, until some time."""

    def __init__(self, player, how, since, until):
        self.player, self.how, self.since, self.until = player, how, since, until
        self._as = player.peer.ready and player.peer.player
        self._ships = [ship for ship in player.peer.world.all(Ship) if ship.net.owner is self._as]

    def silences(self, speaker, listener):
        """Whether it keeps one player from hearing another."""
        unheard = self.player is speaker and self.how != DEAFEN
        return unheard or (self.player is listener and self.how in (UNPLUG, DEAFEN))

    def judge(self, run):
        """Nobody saw the player leave, and they still have their ships."""
        peer = self.player.peer
        if not self._as or self.player not in run.players:
            return
        assert peer.player is self._as
        for other in run.players:
            assert self._as.id not in other.left, f"{other.peer} saw {peer} leave"
        for ship in self._ships:
            if ship.net.id not in run.given:
                assert ship.net.alive and ship.net.owner is self._as, f"{peer} has lost {ship!r}"


class MeshOutages:
    """Keeps the faults in force as peers come and go. The network updates it at each step."""

    def __init__(self, net, players, has_rendezvous):
        self.stalls = []  # the long ones, which the others may notice
        self.cut = None  # two players who cannot reach each other
        self.began = []  # the start and the end of every fault but a cut
        self.rendezvous_back_at = -math.inf
        self._net, self._players = net, players
        self._lines = Outages(net)
        self._current, self._limited = [], {}  # stalls; when each limited peer's line recovers
        self._applied = None
        self._service = has_rendezvous and Rendezvous(RENDEZVOUS, network=net)
        net.attach(self)

    @property
    def stalled(self):
        return [stall.player for stall in self._current]

    @property
    def are_over(self):
        return not (self._current or self._limited or self._service is None)

    def delay(self, start, seconds):
        """Return when something that takes `seconds` is done, if each fault makes it start over."""
        for begin, end in self.began:
            start = max(start, end) if begin < start + seconds else start
        return start + seconds

    def silence(self, speaker, listener):
        """Return for how long overlapping stalls have kept one player from hearing another."""
        since = until = -math.inf
        for stall in (each for each in self.stalls if each.silences(speaker, listener)):
            since = stall.since if stall.since > until + IN_FLIGHT else since
            until = max(until, stall.until)
        now = self._net.now
        return min(until, now) - since if until + IN_FLIGHT > now else 0

    def _note(self, seconds):
        self.began.append((self._net.now, until := self._net.now + seconds))
        return until

    def stall(self, player, how, seconds, long):
        self._current.append(stall := Stall(player, how, self._net.now, self._note(seconds)))
        self.stalls += [stall] * long
        if how == PAUSE:
            self._net.pause(player.peer, seconds)
        self.update()

    def end_stall(self, player):
        self._current = [stall for stall in self._current if stall.player is not player]

    def limit(self, player, how, seconds, dice):
        """`how` is "narrow" or "shrink_mtu"."""
        getattr(self._lines, how)(player.peer, dice)
        self._limited[player] = self._note(seconds)

    def crash_rendezvous(self, seconds):
        if self._service:
            self._net.crash(self._service)
            self._service, self.rendezvous_back_at = None, self._note(seconds)

    def update(self):
        net = self._net
        self._current = [stall for stall in self._current if stall.until > net.now]
        for player in [each for each, until in self._limited.items() if until <= net.now]:
            del self._limited[player]
            if player in self._players:
                net.set_line(player.peer)
        if self._service is None and net.now >= self.rendezvous_back_at:
            self._service = Rendezvous(RENDEZVOUS, network=net)
        if self.cut and not self._has_relay():
            self.cut = None
        if (wanted := (self.cut, *self._current, *self._players)) != self._applied:
            self._applied = wanted
            self._partition()

    def _has_relay(self):
        """A cut lasts while both its ends are there, and a third peer can relay between them."""
        able = {each for each in self._players if each.peer.ready and not each.outgoing}
        return set(self.cut) <= able and able - {*self.cut, *self.stalled}

    def _partition(self):
        net = self._net
        net.heal()
        if self.cut:
            net.partition(*(player.peer for player in self.cut))
        nodes = [node for node in net.nodes if hasattr(node, "address")]
        for stall in self._current:
            peer = stall.player.peer
            others = [node for node in nodes if node is not peer]
            if peer in nodes and stall.how in (UNPLUG, DEAFEN):
                net.partition(others, peer, one_way=True)
            if peer in nodes and stall.how in (UNPLUG, MUTE):
                net.partition(peer, others, one_way=True)
