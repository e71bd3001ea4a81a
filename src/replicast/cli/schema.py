"""Print a game's schema, or say whether two versions of it can play together."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from replicast.cli.subcommands import CommandError, piped_output, user_errors
from replicast.cli.targets import find_schema
from replicast.schema.evolution.descriptions import (
    Comparison,
    Counterpart,
    Description,
    split_field,
)
from replicast.schema.formats import ENCODING, unreadable
from replicast.schema.saved_description import check_description

VERSION = 1  # of the JSON
USUAL = ("host authority", "latest", "visible to everyone")
ROLES = ("authority", "visible", "by")  # the options whose value is a role


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast schema`."""
    what = "module:name, path/to/file.py:name, or a .json file that --json wrote"
    parser.add_argument("schema", metavar="SCHEMA", help=what)
    parser.add_argument("client", metavar="OTHER", nargs="?", help="a client's, to compare it with")
    parser.add_argument("--mesh", action="store_true", help="compare them as two peers of a mesh")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    """Print one schema, or compare two. Return 1 if they cannot play together."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    server = _describe(options.schema)
    if options.client is None:
        with piped_output():
            if options.json:
                saved = {"version": VERSION, "encoding": ENCODING, **server}
                sys.stdout.write(json.dumps(saved, indent=2) + "\n")
            else:
                _print_schema(console, server)
        return 0
    client = _describe(options.client)
    counterpart = Counterpart.PEER if options.mesh else Counterpart.PLAYER
    comparison = Comparison(server, client, counterpart)
    conflicts, unsent = list(map(str, comparison.conflicts)), list(_unsent(comparison))
    renames = [
        f"{ours} on the server and {theirs} on the client look like a rename; if so, add was="
        for ours, theirs in comparison.likely_renames
    ]
    with piped_output():
        if options.json:
            verdict = {"compatible": not conflicts, "conflicts": conflicts, "unsent": unsent}
            sys.stdout.write(json.dumps(verdict | {"likely_renames": renames}, indent=2) + "\n")
            return 1 if conflicts else 0
        if conflicts:
            console.print("They cannot play together:", *conflicts, sep="\n  ", style="red")
        else:
            console.print("They can play together.", *unsent, sep="\n  ", style="green")
        for rename in renames:
            console.print(f"  {rename}", style="yellow")
    return 1 if conflicts else 0


def _describe(target: str) -> Description:
    if not target.lower().endswith(".json"):
        return dict(json.loads(find_schema(target)._description))
    with user_errors():
        data = Path(target).expanduser().read_bytes()
    try:
        saved = json.loads(data)  # which detects UTF-8, UTF-16 and UTF-32
        if cause := unreadable(saved.pop("version"), saved.pop("encoding", ENCODING), VERSION):
            raise CommandError(f"{target} {cause}")
        check_description(saved)
        Comparison(saved, saved)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise CommandError(
            f"{target} was not written by replicast schema --json ({cause})"
        ) from None
    return dict(saved)


def _unsent(comparison: Comparison) -> Iterator[str]:
    for side, (name, other) in enumerate((("server", "client"), ("client", "server"))):
        for what in comparison.lone[side]:
            yield f"{what} is only on the {name}, and is never sent"
        for what in comparison.lone_calls[side]:
            yield f"{what}() is only on the {name}, and fails if it is sent to the {other}"
        for cls, pair in comparison.classes.items():
            for field in (field for field, types in pair.types.items() if side in types.lacking):
                yield f"{cls}.{field} can hold more on the {other} than the {name} can read"


def _print_schema(console: Console, description: Description) -> None:
    table = Table(title=description["game"], box=box.SIMPLE_HEAD, title_style="bold")
    for heading in ("Name", "Type", "Options"):
        table.add_column(heading, overflow="fold")
    for name, about in description["classes"].items():
        stated = (
            f"{option}=rc.{str(value).upper()}" if option in ROLES else f"{option}={value}"
            for option, value in about["options"].items()
        )
        table.add_row(name, about["sort"], ", ".join(stated), style="bold")
        for field, text in about["fields"].items():
            kind, group_options = split_field(text, about["sort"])
            unusual = [each for each in group_options if each not in USUAL]
            required = ["required"] if field in about["required"] else []
            table.add_row(f"  {field}", kind, ", ".join([*required, *unusual]))
        for call, signature in about["calls"].items():
            table.add_row(f"  {call}()", signature, "")
        table.add_section()
    console.print(table, soft_wrap=False)
