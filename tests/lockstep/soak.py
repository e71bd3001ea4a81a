"""A randomized match: peers crash, stall, leave, join and watch, on a network that changes.

Everyone who is left must have had the same checksum at every turn, nobody honest may be blamed,
and a file of the match must replay to those checksums.

    python -m lockstep.soak --peers 8 --turns 10000 --mode rollback --seed 3
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from lockstep.arena import SCHEMA, Table, rules
from simulation.outages import Outages

import replicast as rc
from replicast.lockstep import Confirmed, Replay
from replicast.testing import Network

MODES = {
    "lockstep": [{}, {}, {"delay": "auto"}, {"delay": 4}],
    "rollback": [{"rollback": 8, "delay": delay} for delay in (0, 1, 1, "auto")],
}
MODES["mixed"] = MODES["lockstep"] + MODES["rollback"]
GRACE = 3
SAMPLE = Path(__file__).with_name("sample.match")


class Soak:
    def __init__(self, seed, peers, mode, path, rate=30, mesh=None):
        """`mesh` has any options of the peers that differ from the arena's."""
        self.chance = random.Random(seed)
        self.size, self.mode = peers, mode
        self.net = Network(seed=seed, step=1 / rate)
        self.table = Table(self.net, 0, busy=True, grace=GRACE, steps=2 if rate >= 20 else 1)
        self.table.mesh |= mesh or {}
        self.timeout, self.grace = self.table.mesh["timeout"], self.table.mesh["grace"]
        self.outages = Outages(self.net)
        self.tickets, self.spectators = [], []
        self.dropped = set()  # the matches that were ended on purpose
        self.done = Counter()
        for _ in range(peers - 1):
            self.add()
        self.scribe = self.add(record=path)
        self.net.latency, self.net.jitter, self.net.loss = 0.04, 0.02, 0.05

    def start_peer(self, invite):
        self.done["peers"] += 1
        name = f"p{self.done['peers']}"
        return rc.Peer(
            SCHEMA, f"{name}:7777", invite, name=name, network=self.net, **self.table.mesh
        )

    def connect(self):
        """Return a new peer, once it has joined through the host or failed to."""

        def invites():
            return [
                p.invite for p in self.table.peers.values() if p.is_host and self.table.is_up(p)
            ]

        self.net.run_until(lambda: invites() or not self.table.peers, 30)
        peer = self.start_peer(next(iter(invites()), None))
        self.net.run_until(lambda: peer.ready or peer.closed, 30)
        return peer

    def add(self, **options):
        peer = self.connect()
        if peer.closed and self.done["weather"] + self.done["shrink_mtu"]:  # which may explain it
            assert peer.reason.cause is rc.Cause.NO_ANSWER, peer.reason
            self.net.latency, self.net.loss = 0.04, 0.05
            self.outages.heal()
            peer = self.connect()
        assert peer.ready, peer.reason
        match = self.table.add_match(peer, **self.chance.choice(MODES[self.mode]) | options)
        peer.on(rc.HostChanged)(lambda _: self.done.update({"changes of host": peer.is_host}))
        return match

    def run(self, turns, interval, first=None):
        """Play with a mishap every `interval` turns or so, starting with `first`, or a drop."""
        self.table.start(seed=self.chance.getrandbits(32))
        mishap = first or self.drop
        while True:
            self.cause(mishap)
            self.table.play(self.chance.randint(1, 2 * interval), 300, self.admitted)
            for match in self.dropped:
                if self.table.is_up(peer := self.table.peers[match]):  # or the mesh would fill up
                    peer.close()
            while self.join():
                self.done["join"] += 1
            if self.scribe.confirmed >= turns:
                break
            mishap = self.any_mishap()
        self.net.run_until(lambda: len(self.admitted) == len(self.players), 60)
        self.table.play(3, 300)
        self.net.run_until(lambda: all(self.table.checksums[m] for m in self.table.live), 30)
        self.table.assert_agreed()
        assert self.table.violations == []
        lost = set(self.table.matches) - self.dropped - set(self.table.live)
        assert not lost, f"no fault explains {[self.table.peers[m].reason for m in lost]}"
        slots = [match.player.id for match in self.admitted]
        assert all(set(slots) <= {it.id for it in each.players} for each in self.admitted)

    def any_mishap(self):
        often = [self.drop, self.drop, self.stall, self.stall, self.lose_relay]
        return self.chance.choice([*often, self.watch, self.lose_contact, self.pause, self.hang])

    def cause(self, mishap):
        """Half of the mishaps meet a line that is already at fault, or a peer that hangs."""
        if self.chance.random() < 0.5:
            background = self.chance.choice([self.narrow, self.shrink_mtu, self.weather, self.hang])
            self.cause_alone(background)
        self.cause_alone(mishap)

    def cause_alone(self, mishap):
        happened = bool(mishap())
        self.done.update({mishap.__name__: happened, "mishaps": happened})

    @property
    def players(self):
        return [match for match in self.table.live if match not in self.spectators]

    @property
    def admitted(self):
        return [match for match in self.players if match.player in match.players]

    @property
    def can_spare_one(self):
        return len(self.players) > self.size // 2 + 1

    def peers_but(self, *matches):
        return [self.table.peers[each] for each in self.table.live if each not in matches]

    def drop(self):
        """One or two go, the second while the first's cut is being agreed. It may be the host."""
        for _ in range(self.chance.choice([1, 1, 2])):
            others = [match for match in self.table.live if match is not self.scribe]
            if not self.can_spare_one:
                break
            match = self.chance.choice(others[:1] + others)
            self.forget(match)
            self.chance.choice([self.crash, self.crash, self.leave, type(match).close])(match)
            self.net.run(self.chance.choice([0, 0.1, self.timeout + 0.5]))
        return True

    def forget(self, match):
        self.tickets.append(match.ticket)
        self.dropped.add(match)

    def crash(self, match):
        """Only some get its last packets."""
        peers = self.peers_but(match)
        self.net.partition(self.table.peers[match], self.chance.sample(peers, len(peers) // 2))
        self.net.run(0.3)
        self.table.crash(match)
        self.net.heal()

    def leave(self, match):
        self.table.peers[match].close()

    def lose_relay(self):
        """Two peers hear each other only by way of others, of whom one may then crash."""
        if len(self.table.live) < 3:
            return False
        one, other, relay = self.chance.sample(self.table.live, 3)
        self.net.partition(self.table.peers[one], self.table.peers[other])
        self.net.run(self.chance.uniform(0.4, 0.8) * self.timeout)
        if relay is not self.scribe and self.can_spare_one:
            self.forget(relay)
            self.table.crash(relay)
            self.net.run(self.chance.uniform(0, 0.3) * self.timeout)
        self.net.heal()
        return True

    def lose_contact(self):
        """A peer starts to join, and the one that it asked crashes. It gets in, or is told why."""
        others = [match for match in self.table.live if match is not self.scribe]
        if not self.can_spare_one:
            return False
        self.forget(contact := self.chance.choice(others))
        peer = self.start_peer(self.table.peers[contact].invite)
        self.net.run(self.chance.uniform(0, 0.6))
        self.table.crash(contact)
        self.net.run_until(lambda: peer.ready or peer.closed, 30)
        if peer.closed:
            assert peer.reason.cause in (rc.Cause.NO_ANSWER, rc.Cause.NOT_HOST), peer.reason
        else:
            self.table.add_match(peer, **self.chance.choice(MODES[self.mode]))
        return True

    def join(self):
        if len(self.players) < self.size:
            self.outages.heal()
            back = self.tickets and self.chance.random() < 0.6
            self.done["return"] += bool(back)
            return self.add(ticket=self.tickets.pop() if back else None)
        return None

    def watch(self):
        if sum(match in self.spectators for match in self.table.live) < 2:
            self.spectators.append(self.add(spectator=True))
            return True
        return None

    def hang(self):
        """One stops for too short a time to be missed, while the next thing happens."""
        peer = self.chance.choice(self.peers_but())
        self.net.pause(peer, self.chance.uniform(0.05, 0.4) * self.timeout)
        return True

    def narrow(self):
        self.outages.narrow(self.chance.choice(self.peers_but()), self.chance)
        return True

    def shrink_mtu(self):
        self.outages.shrink_mtu(self.chance.choice(self.peers_but()), self.chance)
        return True

    def stall(self):
        """One hangs, or loses its network in one direction or both, for longer than the timeout."""
        self.net.run_until(lambda: all(peer.ready for peer in self.peers_but()), 30)
        hosts = [match for match in self.admitted if self.table.peers[match].is_host]
        match = self.chance.choice(hosts * len(self.admitted) + self.admitted)
        peer, player, others = self.table.peers[match], match.player, self.peers_but(match)
        if (roll := self.chance.random()) < 0.4:
            self.net.pause(peer)
        elif roll < 0.7:
            self.outages.cut(peer, others)
        else:
            self.outages.cut_one_way(peer, others, self.chance)
        self.net.run(self.timeout + self.chance.uniform(-0.2, self.grace / 2))
        self.net.resume(peer)
        self.net.heal()
        self.table.play(4, 300, self.admitted)
        self.net.run_until(lambda: peer.has_host and not peer.is_away(peer.player), 30)
        assert match.player is player and not match.closed
        assert all(player.id in [it.id for it in each.players] for each in self.admitted)
        return True

    def pause(self):
        match = self.chance.choice(self.admitted)
        match.resume() if match.paused else match.pause()
        self.net.run(0.5)
        self.chance.choice(self.admitted).resume()
        return True

    def weather(self):
        self.net.latency = self.chance.uniform(0.02, 0.15)
        self.net.jitter = self.chance.uniform(0.005, 0.02)
        self.net.loss = self.chance.uniform(0.02, 0.15)
        return True


def soak(seed, peers, turns, mode, interval=10, rate=30, mesh=None, any_first=False):
    """Returns how often each thing happened."""
    with tempfile.TemporaryDirectory() as folder:
        game = Soak(seed, peers, mode, path := Path(folder, "soak.match"), rate, mesh)
        with game.scribe:
            game.run(turns, interval, game.any_mishap() if any_first else None)
        replay, replayed = rules(Replay(path, SCHEMA)), {}
    replay.on(Confirmed)(lambda event: replayed.update({event.turn: event.checksum}))
    replay.run()
    assert replay.damage is None
    assert replayed == game.table.checksums[game.scribe]
    rollbacks = sum(match.stats.rollbacks for match in game.table.matches)
    return game.done + Counter(turns=len(replayed), rollbacks=rollbacks, seconds=game.net.now)


def write_sample():
    SAMPLE.unlink(missing_ok=True)
    game = Soak(3, 4, "mixed", SAMPLE)
    with game.scribe:
        game.run(80, 3)
    print(game.scribe.confirmed, hex(game.scribe.checksum), game.done)  # noqa: T201


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--peers", type=int, default=8)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--interval", type=int, default=50, help="mean turns between mishaps")
    parser.add_argument("--rate", type=int, default=30, help="updates a second; 10 is quicker")
    parser.add_argument("--mode", choices=MODES, nargs="+", default=["lockstep", "rollback"])
    parser.add_argument("--sample", action="store_true", help=f"write {SAMPLE.name} instead")
    options = parser.parse_args()
    if options.sample:
        write_sample()
    for seed in () if options.sample else options.seed:
        for mode in options.mode:
            done = soak(seed, options.peers, options.turns, mode, options.interval, options.rate)
            print(f"seed {seed}, {mode}: all agree.", dict(done), flush=True)  # noqa: T201
