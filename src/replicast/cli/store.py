"""List, export or back up a saved game, even while its server runs."""

import argparse
import sys

from replicast.cli.subcommands import piped_output, user_errors
from replicast.system.sqlite_store import back_up
from replicast.tools.saves.reader import export_save, list_save, open_save

ACTIONS = {
    "list": "count the objects of each class, in each world and offline",
    "export": "write every object to stdout, as JSON Lines",
    "backup": "copy one whole tick to a new file that only you can read",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast store`."""
    choices = parser.add_subparsers(title="actions", dest="action", required=True)
    parsers = {name: choices.add_parser(name, help=text) for name, text in ACTIONS.items()}
    for each in parsers.values():
        each.add_argument("file", metavar="FILE", help="the file that a server has as store=")
    parsers["list"].add_argument("--accounts", action="store_true", help="count by account instead")
    parsers["backup"].add_argument("copy", metavar="COPY", help="the file to make")


def run(options: argparse.Namespace) -> int:
    """Carry out the action, and return the exit status."""
    with user_errors(), piped_output():
        if options.action == "list":
            list_save(options.file, sys.stdout, options.accounts)
        elif options.action == "export":
            export_save(options.file, sys.stdout)
        else:
            with open_save(options.file):  # so that what is not a save is refused
                back_up(options.file, options.copy)
    return 0
