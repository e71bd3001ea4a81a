"""A strategy game in lockstep, with hundreds of units and only the players' orders on the wire.

`game` is the simulation, which every peer runs. `bots` and `window` issue commands. `peer` is one
player's program, and `director` runs several of them and compares their checksums.
"""

import argparse

from replicast.demos.options import add_options, number
from replicast.demos.rts.director import run

__all__ = ["configure", "run"]

_OPTIONS = [
    ("--peers", number(int, 1, 8), 4, "N", "how many peer processes there are"),
    ("--units", number(int, 8, 5000), 400, "N", "how many units they have between them"),
    ("--latency", number(float, 0, 1), 0.04, "SECONDS", "the delay, one way"),
    ("--loss", number(float, 0, 0.4), 0.05, "SHARE", "the share of packets lost, each way"),
    ("--rollback", number(int, 0, 20), 0, "TURNS", "how far the game may run ahead on guesses"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the strategy demo's command-line options."""
    add_options(parser, _OPTIONS)
    parser.add_argument("--desync", action="store_true", help="plant a bug in the last peer")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--record", metavar="FILE", help="save the match in a new file")
    files.add_argument("--replay", metavar="FILE", help="play a saved match again, and check it")
