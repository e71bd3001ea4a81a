"""Open the inspector on a recording or a saved game, or on the nodes of a program that it runs."""

import argparse
import runpy
import sys
import threading
import time
import webbrowser
from pathlib import Path

import replicast as rc
from replicast import tools
from replicast.cli.subcommands import CommandError, user_errors
from replicast.cli.targets import require_module
from replicast.nodes.shared import observers
from replicast.nodes.shared.base import POLL_INTERVAL, NodeBase
from replicast.system import format_address, parse_address
from replicast.system.sqlite_store import is_database
from replicast.tools.attachment import require_extra
from replicast.tools.saves.viewer import view_save


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast inspect`."""
    add = parser.add_argument
    add("--address", default="127.0.0.1:0", help="the page's, on loopback (default: any free port)")
    add("--no-browser", action="store_true", help="only print the page's URL")
    add("-m", dest="module", action="store_true", help="TARGET is a module, as for python -m")
    add("target", metavar="TARGET", help="a recording, a saved game, or a Python program to run")
    add("arguments", nargs=argparse.REMAINDER, metavar="...", help="the program's own arguments")


def run(options: argparse.Namespace) -> int:
    """Run the program or play the recording with the inspector open, and return the status."""
    with user_errors():
        require_extra("aiohttp", "inspector")
        parse_address(options.address)
    if options.module or options.target.lower().endswith((".py", ".pyw")):
        return _run_program(options)
    if not Path(options.target).expanduser().exists():
        advice = "a node that is already running shows its page if it was made with inspect=True"
        raise CommandError(f"there is no recording or program {options.target!r}; {advice}")
    parser = argparse.ArgumentParser(prog="replicast inspect")  # for options after the file
    configure(parser)
    options = parser.parse_args([*options.arguments, options.target], options)
    if is_database(options.target):
        with user_errors(), view_save(options.target) as node:
            _show(node, options.address, not options.no_browser)
            while True:
                node.update()
                time.sleep(POLL_INTERVAL)
    with user_errors(), tools.Playback(options.target, speed=0) as playback:
        _show(playback, options.address, not options.no_browser)
        NodeBase.run(playback)  # unlike `Playback.run`, this goes on after the last tick
    return 0


def _show(node: rc.Node, address: str, browse: bool) -> None:
    with user_errors():
        url = tools.Inspector(node, address).url
    sys.stderr.write(f"Inspecting the {type(node).__name__} at {url}\n")
    if browse:  # some browsers do not return until they are closed
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _run_program(options: argparse.Namespace) -> int:
    host, port = parse_address(options.address)
    shown: list[bool] = []

    def show(node: rc.Node) -> None:
        """Open an inspector. Only the first node gets the chosen port and a browser tab."""
        _show(node, format_address((host, 0 if shown else port)), not (shown or options.no_browser))
        shown.append(True)

    path = Path(options.target).expanduser()
    if options.module:
        require_module(options.target)
    elif not path.is_file():
        raise CommandError(f"there is no program {options.target!r}")
    observers.for_every_node.append(show)
    sys.argv = [options.target, *options.arguments]
    sys.path.insert(0, "" if options.module else str(path.resolve().parent))
    try:
        if options.module:
            runpy.run_module(options.target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(str(path), run_name="__main__")
    finally:
        observers.for_every_node.remove(show)
    if not shown:
        raise CommandError(f"{options.target} ended without making a node in this process")
    return 0
