"""Flocks of birds on a server, and a hawk for each client, over a bad network.

`game` is what both sides share, `server` and `client` are the two programs, and `director` runs
them in separate processes and compares them at the end.
"""

import argparse

from replicast.demos.options import add_options, number
from replicast.demos.swarm.director import run

__all__ = ["configure", "run"]

_OPTIONS = [
    ("--birds", number(int, 1, 50_000), 2000, "N", "how many birds there are"),
    ("--clients", number(int, 1, 32), 4, "N", "how many client processes there are"),
    ("--latency", number(float, 0, 2), 0.04, "SECONDS", "the delay, one way"),
    ("--loss", number(float, 0, 0.5), 0.05, "SHARE", "the share of packets lost, each way"),
    ("--settle", number(float, 0, 3600), 30, "SECONDS", "the longest wait for clients to match"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the swarm demo's command-line options."""
    add_options(parser, _OPTIONS)
