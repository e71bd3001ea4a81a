"""Ships that fly across four zones, with their clients connected through two gateways.

`game` is the whole game, and `cluster` runs its processes. `director` runs the clients, and
compares their worlds with the zones at the end.
"""

import argparse

from replicast.demos.options import add_options, number
from replicast.demos.zones.director import run

__all__ = ["configure", "run"]

_OPTIONS = [
    ("--pilots", number(int, 1, 64), 8, "N", "how many clients there are"),
    ("--settle", number(float, 0, 3600), 30, "SECONDS", "the longest wait for clients to match"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the zones demo's command-line options."""
    meaning = "a NATS server, as in nats://127.0.0.1:4222, for a process per zone and gateway"
    parser.add_argument("--bus", metavar="URL", help=meaning)
    add_options(parser, _OPTIONS)
