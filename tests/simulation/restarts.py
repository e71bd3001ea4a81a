"""Random trading games whose server is crashed, closed and starved of disk.

    python -m simulation.restarts --seeds 0:500

Each restart must find the exact holdings of one tick. That tick is no older than the last confirmed
`save()`, nor than `autosave` while the disk has room. A clean close must lose nothing.
"""

import argparse
import logging
import sys
from random import Random

from saves.market import ACCOUNTS, SCHEMA, Hero, assert_conserved, start, trade_at_random

import replicast as rc
from replicast.testing import Network, Store
from simulation.__main__ import seeds

AUTOSAVE = 0.5


class RestartingGame:
    """One seed's game, with what each of its ticks held."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.net = Network(seed=seed, step=1 / 30, latency=0.02, loss=random.choice([0, 0.1]))
        self.store = Store(self.net, latency=random.choice([0, 0.03, 0.1]))
        self.clients, self.ids, self.restarts = {}, {}, 0
        self.open()
        self.remember()

    def open(self):
        self.server, self.bank = start(self.net, self.store, autosave=AUTOSAVE)
        self.worlds = [self.server.world, self.server.add_world("cave")]
        self.server.on(rc.Tick)(self.tick)
        self.server.on(rc.Spawned)(self.check_id)
        self.history, self.replies, self.had_room_since = {}, [], self.net.now

    def check_id(self, event):
        if event.reason is rc.SpawnReason.CREATED:
            assert self.ids.setdefault(event.obj.net.id, event.obj) is event.obj, "an id is reused"

    def tick(self, _):
        trade_at_random(self.random, self.server, self.bank)
        self.remember()
        if self.random.random() < 0.05:
            self.replies.append((self.server.save(), self.bank.trades))

    def remember(self):
        self.history[self.bank.trades] = self.net.now, self.holdings()

    def holdings(self):
        """What each holder has. A hero who has just been made, and has nothing, is left out."""
        found = assert_conserved(self.server, self.bank)
        return {name: held for name, held in found.items() if held not in ([], [(0, [])])}

    def act(self):
        random, server, roll = self.random, self.server, self.random.random()
        if roll < 0.45:
            if client := self.clients.pop(account := random.choice(ACCOUNTS), None):
                client.close()
            if client is None or random.random() < 0.3:
                name = str(account)
                self.clients[account] = rc.Client(
                    SCHEMA, server.invite, name=name, network=self.net
                )
        elif roll < 0.6 and server.players:
            random.choice(server.players).move_to(random.choice(self.worlds))
        elif roll < 0.68 and server.players:
            random.choice(server.players).kick()
        elif roll < 0.78:
            self.store.full = not self.store.full and random.random() < 0.5
            self.had_room_since = self.net.now + AUTOSAVE  # the time of a retry
        else:
            self.restart(clean=random.random() < 0.3 and not self.store.full)
        self.net.run(random.random() * 0.3)

    def restart(self, clean):
        now, history, least = self.net.now, self.history, min(self.history)
        for reply, trades in self.replies:
            if reply.done and reply._error is None:
                least = trades
        if not self.store.full and self.had_room_since < now - AUTOSAVE:
            least = max([least, *(n for n, (at, _) in history.items() if at <= now - AUTOSAVE)])
        if clean:
            least = self.bank.trades
        self.server.close() if clean else self.net.crash(self.server)
        for client in self.clients.values():
            client.close()
        self.clients, self.store.full = {}, False
        self.open()
        assert self.bank.trades >= least, f"trade {least} is lost, back to {self.bank.trades}"
        assert self.holdings() == history[self.bank.trades][1], "no tick had these holdings"
        assert not any(world.all(Hero) for world in self.worlds)
        self.remember()
        self.restarts += 1


def play(seed, actions=40):
    """Play one game, and return it. It raises AssertionError if a promise is broken."""
    game = RestartingGame(seed)
    for _ in range(actions):
        game.act()
    game.server.off(game.tick)
    game.net.run(2)
    game.net.assert_converged()
    game.restart(clean=False)
    return game


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    parser = argparse.ArgumentParser(prog="python -m simulation.restarts")
    parser.add_argument("--seeds", type=seeds, default="0:100", help="one, or FIRST:END")
    for seed in parser.parse_args().seeds:
        sys.stdout.write(f"seed {seed}: {play(seed).restarts} restarts\n")
