"""Random matches, one for each seed. Most are small and short, so that many can be played.

cd tests && python -m lockstep.seeds --seeds 0:1000
"""

import sys
from random import Random

from lockstep.soak import soak
from simulation.ranges import play_range

BRISK = {"timeout": 1.5, "grace": 2, "tick_rate": 5}


def play(seed, trace=False):
    dice = Random(f"match {seed}")
    mode = dice.choice(["lockstep", "rollback", "mixed"])
    [(peers, turns, rate, mesh)] = dice.choices(
        [
            (3, dice.randint(6, 16), 10, BRISK),
            (4, dice.randint(10, 25), 10, BRISK),
            (dice.randint(3, 5), 30, 30, None),
        ],
        [88, 10, 2],
    )
    if trace:
        print(f"{peers} peers, {turns} turns, {mode}, {rate} updates a second")  # noqa: T201
    return soak(seed, peers, turns, mode, 2, rate, mesh, any_first=True)


if __name__ == "__main__":
    sys.exit(play_range("python -m lockstep.seeds", play))
