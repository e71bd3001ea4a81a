"""Write a recording as JSON Lines."""

import argparse
import os
import sys

from replicast import tools
from replicast.cli.subcommands import user_errors


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast export`."""
    parser.add_argument("recording", metavar="FILE", help="the recording; the lines go to stdout")


def run(options: argparse.Namespace) -> int:
    """Write the recording to standard output, and return the exit status."""
    with user_errors():
        try:
            tools.export_json(options.recording, sys.stdout)
            sys.stdout.flush()
        except BrokenPipeError:  # as with | head; nothing more may be flushed at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
