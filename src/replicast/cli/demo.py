"""Run a small complete game, and check at the end that every client matches the server."""

import argparse
import math

from replicast.cli.subcommands import CommandError, add_subcommands
from replicast.demos import DemoError, arena, mesh, rts, swarm, zones
from replicast.demos.options import number

DEMOS = [arena, mesh, rts, swarm, zones]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add a subcommand for each demo, with the options that all demos share."""
    for demo in add_subcommands(parser, "demo", DEMOS):
        demo.add_argument("--headless", action="store_true", help="open no window")
        demo.add_argument(
            "--seconds",
            type=number(float, 0, math.inf),
            metavar="N",
            help="play for this long (default: until the window is closed, or 10 without one)",
        )


def run(options: argparse.Namespace) -> int:
    """Run the chosen demo, and return 0 if its final check passes."""
    try:
        return 0 if options.demo.run(options) else 1
    except DemoError as error:
        raise CommandError(str(error)) from None
