"""Write a recording as JSON Lines."""

import argparse
import sys

from replicast import tools
from replicast.cli.subcommands import piped_output, user_errors


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast export`."""
    parser.add_argument("recording", metavar="FILE", help="the recording; the lines go to stdout")


def run(options: argparse.Namespace) -> int:
    """Write the recording to standard output, and return the exit status."""
    with user_errors(), piped_output():
        tools.export_json(options.recording, sys.stdout)
    return 0
