"""The arena game between peers, with no server. The host is killed, and the game continues.

`peer` has everything that the arena needs to run on a `Peer`. `session` runs one peer that others
can join. `director` runs a game among several `bot_process` processes, and `check` verifies the
result.
"""

import argparse

from replicast.demos import DemoError
from replicast.demos.arena.bots import NAMES
from replicast.demos.mesh import director, session
from replicast.demos.options import add_options, number

__all__ = ["configure", "run"]

_ADDRESS = "127.0.0.1:7777"
_OPTIONS = [
    ("--peers", number(int, 3, len(NAMES)), 4, "N", "in a game on this machine, you included"),
    ("--ships", number(int, 0, len(NAMES)), 5, "N", "bots make the ships up to this many"),
    ("--timeout", number(float, 0.5, 60), 2, "SECONDS", "of silence, before a peer counts as away"),
    ("--latency", number(float, 0, 0.5), 0, "SECONDS", "delay that each peer adds, one way"),
    ("--loss", number(float, 0, 0.5), 0, "SHARE", "the share of packets that each peer loses"),
    ("--settle", number(float, 0, 3600), 30, "SECONDS", "the longest wait for peers to match"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the mesh demo's command-line options."""
    roles = parser.add_mutually_exclusive_group()
    for name, metavar, meaning in (
        ("--host", "ADDRESS", "start a game that others can join"),
        ("--join", "INVITE", "join a game by any peer's invite or address, or by its room code"),
    ):
        described = f"{meaning} (default address: %(const)s)"
        roles.add_argument(name, nargs="?", const=_ADDRESS, metavar=metavar, help=described)
    parser.add_argument("--listen", metavar="ADDRESS", help="a joiner's own (default: a free port)")
    parser.add_argument("--rendezvous", metavar="ADDRESS", help="the server that gives room codes")
    parser.add_argument("--name", default="", help="what the others see you as")
    add_options(parser, _OPTIONS)


def run(options: argparse.Namespace) -> bool:
    """Run one peer or a whole local game, and return whether the final check passed."""
    if options.listen is not None and options.join is None:
        raise DemoError("--listen goes with --join; a host's address is given to --host")
    if options.host is not None or options.join is not None:
        return session.run(options)
    if options.rendezvous is not None:
        raise DemoError("--rendezvous goes with --host or --join")
    return director.run(options)
