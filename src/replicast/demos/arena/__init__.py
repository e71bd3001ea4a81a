"""A spaceship shooter that feels local over a bad network.

Read `game`, which every node shares, then `server` for the rules and `client` for the player.
`launch` makes the nodes and `loop` runs them. `scene`, `hud` and `art` only draw.
"""

import argparse

from replicast.demos.arena.bots import NAMES
from replicast.demos.arena.launch import run
from replicast.demos.options import add_options, number

__all__ = ["configure", "run"]

_ROLES = [
    ("--host", "ADDRESS", "play, and let others join (a listen server)"),
    ("--serve", "ADDRESS", "run the game for others (a dedicated server)"),
    ("--join", "INVITE", "play in a game, by the invite that its host printed or by its address"),
]
_OPTIONS = [
    ("--ships", number(int, 0, len(NAMES)), 5, "N", "bots make the ships up to this many"),
    ("--latency", number(float, 0, 0.5), 0, "SECONDS", "delay to add, one way"),
    ("--loss", number(float, 0, 0.5), 0, "SHARE", "the share of packets to lose, each way"),
    ("--settle", number(float, 0, 3600), 30, "SECONDS", "the longest wait for players to match"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arena demo's command-line options."""
    roles = parser.add_mutually_exclusive_group()
    for name, metavar, meaning in _ROLES:
        described = f"{meaning} (default address: %(const)s)"
        roles.add_argument(name, nargs="?", const="127.0.0.1:7777", metavar=metavar, help=described)
    parser.add_argument("--name", default="", help="what the others see you as")
    add_options(parser, _OPTIONS)
