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

from lockstep.arena import MESH, SCHEMA, Table, rules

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
    def __init__(self, seed, peers, mode, path, rate=30):
        self.chance = random.Random(seed)
        self.size, self.mode = peers, mode
        self.net = Network(seed=seed, latency=0.04, jitter=0.02, loss=0.05, step=1 / rate)
        self.table = Table(self.net, 0, busy=True, grace=GRACE, steps=2 if rate >= 20 else 1)
        for _ in range(peers - 1):
            self.add()
        self.scribe = self.add(record=path)
        self.tickets = []
        self.spectators = []
        self.done = Counter()

    def add(self, **options):
        if peers := self.table.peers.values():  # with no host to join, it would found a mesh
            self.net.run_until(lambda: any(p.is_host and self.table.is_up(p) for p in peers), 30)
        return self.table.add(**self.chance.choice(MODES[self.mode]) | options)

    def run(self, turns, interval):
        self.table.start(seed=self.chance.getrandbits(32))
        mishaps = [
            self.drop,
            self.drop,
            self.watch,
            self.hang,
            self.stall,
            self.pause,
            self.weather,
        ]
        while self.scribe.confirmed < turns:
            mishap = self.chance.choice(mishaps) if self.done else self.drop
            self.done[mishap.__name__] += bool(mishap())
            self.table.play(self.chance.randint(1, 2 * interval), 300, self.admitted)
            for match, peer in self.table.peers.items():
                if match.closed and self.table.is_up(peer):  # or the mesh would fill up
                    peer.close()
            while self.join():
                self.done["join"] += 1
        self.table.play(3, 300)
        self.net.run_until(lambda: len(self.admitted) == len(self.players), 60)
        self.table.assert_agreed()
        assert self.table.violations == []

    @property
    def players(self):
        return [match for match in self.table.live if match not in self.spectators]

    @property
    def admitted(self):
        return [match for match in self.players if match.player in match.players]

    def drop(self):
        """One or two go, the second while the first's cut is being agreed. It may be the host."""
        for _ in range(self.chance.choice([1, 1, 2])):
            others = [match for match in self.table.live if match is not self.scribe]
            if len(self.players) <= self.size // 2 + 1:
                break
            match = self.chance.choice(others[:1] + others)
            self.done["host"] += self.table.peers[match].is_host
            self.tickets.append(match.ticket)
            self.chance.choice([self.crash, self.crash, self.leave, type(match).close])(match)
            self.net.run(self.chance.choice([0, 0.1, 3]))
        return True

    def crash(self, match):
        """Only some get its last packets."""
        peers = [self.table.peers[m] for m in self.table.live if m is not match]
        self.net.partition(self.table.peers[match], self.chance.sample(peers, len(peers) // 2))
        self.net.run(0.3)
        self.table.crash(match)
        self.net.heal()

    def leave(self, match):
        self.table.peers[match].close()

    def join(self):
        if len(self.players) < self.size:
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
        peer = self.table.peers[self.chance.choice(self.table.live)]
        self.net.pause(peer)
        self.net.run(self.chance.uniform(0.1, 1))
        self.net.resume(peer)
        return True

    def stall(self):
        """One hangs, or loses its network, for longer than the timeout. It may be the host."""
        self.net.run_until(lambda: all(self.table.peers[m].ready for m in self.table.live), 30)
        hosts = [match for match in self.admitted if self.table.peers[match].is_host]
        match = self.chance.choice(hosts * len(self.admitted) + self.admitted)
        peer, player = self.table.peers[match], match.player
        others = [each for each in self.table.peers.values() if each is not peer]
        if self.chance.random() < 0.5:
            self.net.pause(peer)
        else:
            self.net.partition(peer, list(filter(self.table.is_up, others)))
        self.net.run(MESH["timeout"] + self.chance.uniform(-0.2, GRACE / 2))
        self.net.resume(peer)
        self.net.heal()
        self.table.play(10, 300, self.admitted)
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


def soak(seed, peers, turns, mode, interval=10, rate=30):
    """Returns how often each thing happened."""
    with tempfile.TemporaryDirectory() as folder:
        game = Soak(seed, peers, mode, path := Path(folder, "soak.match"), rate)
        with game.scribe:
            game.run(turns, interval)
        replay, replayed = rules(Replay(path, SCHEMA)), {}
    replay.on(Confirmed)(lambda event: replayed.update({event.turn: event.checksum}))
    replay.run()
    assert replay.damage is None
    assert replayed == game.table.checksums[game.scribe]
    rollbacks = sum(match.stats.rollbacks for match in game.table.matches)
    return game.done + Counter(turns=len(replayed), rollbacks=rollbacks)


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
