"""Print a game's schema, or say whether two versions of it can play together."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from replicast.cli.subcommands import CommandError, user_errors
from replicast.cli.targets import find_schema
from replicast.objects.schema_comparison import SchemaMismatch, compare
from replicast.schema.formats import ENCODING, unreadable
from replicast.schema.saved_description import check_description

Description = dict[str, Any]

VERSION = 1  # of the JSON
USUAL = ("host authority", "latest", "visible to everyone")
ROLES = ("authority", "visible", "by")  # the options whose value is a role


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast schema`."""
    what = "module:name, path/to/file.py:name, or a .json file that --json wrote"
    parser.add_argument("schema", metavar="SCHEMA", help=what)
    parser.add_argument("client", metavar="OTHER", nargs="?", help="a client's, to compare it with")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    """Print one schema, or compare two. Return 1 if they cannot play together."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    server = _describe(options.schema)
    if options.client is None:
        if options.json:
            saved = {"version": VERSION, "encoding": ENCODING, **server}
            sys.stdout.write(json.dumps(saved, indent=2) + "\n")
        else:
            _print_schema(console, server)
        return 0
    client = _describe(options.client)
    conflicts, unsent = list(_conflicts(server, client)), list(_unsent(server, client))
    if options.json:
        verdict = {"compatible": not conflicts, "conflicts": conflicts, "unsent": unsent}
        sys.stdout.write(json.dumps(verdict, indent=2) + "\n")
    elif conflicts:
        console.print("They cannot play together:", *conflicts, sep="\n  ", style="red")
    else:
        console.print("They can play together.", *unsent, sep="\n  ", style="green")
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
        compare(saved, saved)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise CommandError(
            f"{target} was not written by replicast schema --json ({cause})"
        ) from None
    return dict(saved)


def _conflicts(server: Description, client: Description) -> Iterator[str]:
    """Yield every conflict, by running the handshake's comparison on one class at a time."""
    pairs = [({**server, "classes": {}}, client)]
    for name, about in server["classes"].items():
        pairs.append(({"game": client["game"], "classes": {name: about}}, client))
    for ours, theirs in pairs:
        try:
            compare(ours, theirs)
        except SchemaMismatch as error:
            yield str(error)


def _unsent(server: Description, client: Description) -> Iterator[str]:
    for side, ours, theirs in (("server", server, client), ("client", client, server)):
        for name, about in ours["classes"].items():
            other = theirs["classes"].get(name)
            lone = [f"{name}.{f}" for f in about["fields"] if other and f not in other["fields"]]
            for what in lone if other else [name]:
                yield f"{what} is only on the {side}, and is never sent"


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
            kind, group_options = _split(text, about["sort"])
            required = ["required"] if field in about["required"] else []
            table.add_row(f"  {field}", kind, ", ".join([*required, *group_options]))
        for call, signature in about["calls"].items():
            table.add_row(f"  {call}()", signature, "")
        table.add_section()
    console.print(table, soft_wrap=False)


def _split(text: str, sort: str) -> tuple[str, list[str]]:
    """Split a field's description into its type and those options that are not the default."""
    if sort not in ("Replica", "Component"):
        return text, []
    kind = text.rpartition(" authority, ")[0].rpartition("; ")[0]
    group_options = text[len(kind) + 2 :].replace("; ", ", ").split(", ")
    return kind, [each for each in group_options if each not in USUAL]
