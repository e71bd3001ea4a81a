"""Kills a real trading server at random moments: python -m saves.kills 200

Each server is forked from this process, and tells it through a pipe which trades `save()` has
confirmed. After each kill the file must hold every coin and item, and every confirmed trade.
"""

import itertools
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from random import Random

from saves.market import ACCOUNTS, Bank, assert_conserved, start, trade_at_random

import replicast as rc

OPTIONS = {"address": "127.0.0.1:0", "tick_rate": 200, "autosave": 0.02}


def play(path, random, pipe):
    os.write(pipe, b"0\n")
    server, bank = start(None, path, **OPTIONS)
    clients, replies = {}, []

    @server.on(rc.Tick)
    def tick(_):
        trade_at_random(random, server, bank)
        if random.random() < 0.2:
            replies.append((server.save(), bank.trades))
        if random.random() < 0.3:
            if client := clients.pop(account := random.choice(ACCOUNTS), None):
                client.close()
            else:
                clients[account] = server.local_client(str(account))
                clients[account].place(Bank(), "bank")

    while True:
        for node in (server, *clients.values()):
            node.update()
        while replies and replies[0][0].done:
            reply, trades = replies.pop(0)
            reply.result()
            os.write(pipe, b"%d\n" % trades)
        time.sleep(0.002)


def kill_once(path, random):
    """Run a server and kill it, and return the last trade that it confirmed."""
    reader, writer = os.pipe()
    seed = random.random()
    if not (child := os.fork()):
        try:
            play(path, Random(seed), writer)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as lines:
        try:
            for _ in itertools.islice(lines, random.choice([1, 2, 2, 2, 2])):  # 1: while it opens
                pass
            time.sleep(random.random() ** 2 * 0.2)
        finally:
            os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return max(map(int, lines), default=0)


def run(path, kills, seed=0):
    """Return how many trades the file has after all the kills, and how many accounts."""
    random, trades = Random(seed), 0
    for kill in range(kills):
        confirmed = kill_once(path, random)
        # Every other server recovers the file itself, as this process then checks only a copy.
        server, bank = start(None, _copy_of(path) if kill % 2 else path, **OPTIONS)
        with server:
            found = assert_conserved(server, bank)
            assert bank.trades >= max(confirmed, trades)
            trades = bank.trades
    return trades, sum(bool(found[account]) for account in ACCOUNTS)


def _copy_of(path):
    copy = Path(tempfile.mkdtemp(dir=path.parent)) / path.name
    for each in path.parent.glob(f"{path.name}*"):
        copy.with_name(each.name).write_bytes(each.read_bytes())
    return copy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trades, _ = run(Path(folder) / "world.db", kills := int(sys.argv[1]))
    sys.stdout.write(f"{kills} kills and {trades} trades: every coin and item is there\n")
