"""The API reference: each name in a public module's `__all__`, and the command's own help."""

import argparse
import enum
import importlib
import json

import replicast as rc
from replicast.cli import build_parser

MODULES = ["testing", "lockstep", "cluster", "rendezvous", "tools"]
FIRST = ["Replica", "field", "Schema", "Server", "Client", "Peer", "Network", "Match", "Atlas"]
# A game is given these, and never calls their constructors.
GIVEN = {"Columns", "Net", "Node", "Past", "Player", "Reply", "Simulation", "World", "Zone"}
# What a network and what runs on it ask of each other, and no game does.
SEAMS = {
    "Network": "attach|detach|entropy|lan|listen|lookup|open|sleep",
    "LanBrowser": "address",
    "Worker": "address",
}
DECLARING = (
    "schema.",
    *(
        f"objects.{name}"
        for name in ("replica", "net", "schema", "input", "message", "fields", "reflection")
    ),
)


def pages():
    """The title and the text of each, by its path."""
    root = {"Objects": [], "Nodes": [], "Events": []}
    for name in rc.__all__:
        root[topic_of(getattr(rc, name))].append(name)
    found = {f"api/{title.lower()}.md": page(title, rc, names) for title, names in root.items()}
    for name in MODULES:
        module = importlib.import_module(f"replicast.{name}")
        found[f"api/{name}.md"] = page(module.__name__, module, module.__all__)
    return found | {"api/command.md": ("The command", "# The command\n" + help_of(build_parser()))}


def topic_of(thing):
    if isinstance(thing, type) and issubclass(thing, rc.Event):
        return "Events"
    module = getattr(thing, "__module__", "").removeprefix("replicast.")
    return "Objects" if module.startswith(DECLARING) or module == "replicast" else "Nodes"


def page(title, module, names):
    text = f"# {title}\n\nFrom `{module.__name__}`.\n"
    for name in [*filter(names.__contains__, FIRST), *(n for n in names if n not in FIRST)]:
        text += entry(f"{module.__name__}.{name}", name, getattr(module, name))
    return title, text


def entry(path, name, thing):
    hidden = f"!^(_|({SEAMS[name]})$)" if name in SEAMS else "!^_"
    options, after = {"filters": [hidden], "merge_init_into_class": name not in GIVEN}, ""
    if isinstance(thing, enum.EnumType):
        options["members"] = False
        after = "\n" + ", ".join(f"`{member.name}`" for member in thing) + "\n"
    elif topic_of(thing) == "Events":  # the signature shows their fields
        options["show_if_no_docstring"] = False
    return f"\n::: {path}\n    options: {json.dumps(options)}\n{after}"


def help_of(parser):
    text = f"\n## {parser.prog}\n\n```text\n{parser.format_help()}```\n"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            text += "".join(map(help_of, action.choices.values()))
    return text
