"""The randomized simulations of every topology, on every core."""

import logging
import signal
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from cluster.storm import Storm
from lockstep.seeds import play as play_match
from mesh_simulation.run import Run
from simulation.game import play

PATIENCE = 120  # seconds of CPU, after which a game is taken to hang


GAMES = {
    "server": play,  # dedicated and listen
    "mesh": lambda seed: Run(seed).play(),
    "lockstep": play_match,
    "cluster": lambda seed: Storm(seed).run(),
}
# A seed's last digit says what it plays.
ROTA = ["server", "mesh", "server", "lockstep", "server", "mesh", "server", "cluster"]
ROTA += ["server", "mesh"]


def hang(*_):
    raise SystemExit(f"still running after {PATIENCE} s")  # which no handler's guard catches


def prepare():
    signal.signal(signal.SIGVTALRM, hang)
    logging.getLogger("replicast").addHandler(logging.NullHandler())  # faults draw warnings


def failure_of(game):
    topology, seed = game
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        GAMES[topology](seed)
    except (Exception, SystemExit):
        return traceback.format_exc(limit=-6)
    return None


def run(seeds=range(10_000), topology=None, jobs=None):
    games = [(topology or ROTA[seed % len(ROTA)], seed) for seed in seeds]
    failed = []
    with ProcessPoolExecutor(jobs, initializer=prepare) as pool:
        for count, failure in enumerate(pool.map(failure_of, games), 1):
            if failure:
                failed.append(name := "{1} ({0})".format(*games[count - 1]))
                print(f"seed {name} failed\n{failure}", flush=True)
            if count % 100 == 0:
                print(f"{count:,} of {len(games):,} played, {len(failed)} failed", flush=True)
    assert not failed, f"these seeds failed: {', '.join(failed)}"
    counts = Counter(topology for topology, _ in games)
    return f"{len(games):,} passed: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
