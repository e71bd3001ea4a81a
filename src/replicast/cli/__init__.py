"""The `replicast` command.

A subcommand is a module in `COMMANDS`. The first line of its docstring is its help,
`configure(parser)` declares its arguments, and `run(options)` returns the exit status.
"""

import argparse
import io
import platform
import sys
from collections.abc import Sequence

import replicast
from replicast.cli import demo, export, gateway, inspect, load, rendezvous, schema, store, zone
from replicast.cli.subcommands import CommandError, add_subcommands
from replicast.kernel import COMPILED

__all__ = ["main"]

COMMANDS = [demo, inspect, export, store, load, schema, rendezvous, gateway, zone]
INTERRUPTED = 130  # what a shell reports after Ctrl-C


def build_parser() -> argparse.ArgumentParser:
    """Build the argument parser for the command and all its subcommands."""
    parser = argparse.ArgumentParser(
        prog="replicast",
        description=replicast.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,  # keeps the version on one line
    )
    parser.add_argument("--version", action="version", version=version())
    add_subcommands(parser, "command", COMMANDS)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with the given arguments, or the process's own, and return its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the console may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        status: int = options.command.run(options)
    except CommandError as error:
        sys.stderr.write(f"replicast: error: {error}\n")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def version() -> str:
    """Return the line that `--version` prints, which says whether the kernel is compiled."""
    kernel = "compiled kernel" if COMPILED else "kernel not compiled, so it runs slowly"
    return f"replicast {replicast.__version__} ({kernel}; Python {platform.python_version()})"
