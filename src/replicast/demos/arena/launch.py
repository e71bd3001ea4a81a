"""Makes the nodes that the command line asks for, runs them, and ends with the final check."""

import argparse
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Final

from rich.console import Console

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.arena.check import SCHEMA, Examiner, Witness
from replicast.demos.arena.game import SECOND
from replicast.demos.arena.loop import Autopilot, open_window, play, run_until
from replicast.demos.arena.results import conclude, is_clean, print_scores, tell_of_players, title
from replicast.demos.arena.server import Rules
from replicast.demos.display import plain_console
from replicast.demos.options import duration

MAX_PLAYERS: Final = 12


def run(options: argparse.Namespace) -> bool:
    console = plain_console()
    lag = rc.Conditions(latency=options.latency, jitter=options.latency / 4, loss=options.loss)
    with ExitStack() as stack:
        try:
            server = stack.enter_context(_serve(options, lag)) if options.join is None else None
            client = None if options.serve is not None else _connect(options, server, lag)
        except (ValueError, OSError) as error:
            raise DemoError(error) from None
        examiner = server and Examiner(server)
        witness = client and Witness(stack.enter_context(client))
        if server and (options.host or options.serve):
            console.print(f"Listening on {server.address}. Ctrl-C ends the game.")
            tell_of_players(console, server)
        nodes = [node for node in (server, client) if node]
        run_until(nodes, lambda: all(node.ready for node in nodes), math.inf)
        _play(nodes, client, options, None if options.host else lag, console)
        if client and client.closed and not (witness and witness.verdict):
            raise DemoError(client.reason)
        if server and examiner:
            examiner.pause()
            run_until(nodes, lambda: all(map(examiner.passed, server.players)), options.settle)
            players = {*server.players, *examiner.verdicts}
            verdicts = {title(player): examiner.verdicts.get(player) for player in players}
        elif client and witness:
            witness.ask()
            run_until(nodes, lambda: is_clean(witness.verdict), options.settle)
            verdicts = {title(client.player): witness.verdict}
        print_scores(console, nodes[0].world)
        return conclude(console, verdicts, "the server")


def _serve(options: argparse.Namespace, lag: rc.Conditions) -> rc.Server:
    address = options.serve if options.host is None else options.host
    server = rc.Server(
        SCHEMA,
        "127.0.0.1:0" if address is None else address,
        tick_rate=SECOND,
        max_players=MAX_PLAYERS,
        conditions=None if address is None else lag,
    )
    Rules(server, options.ships)
    return server


def _connect(
    options: argparse.Namespace, server: rc.Server | None, lag: rc.Conditions
) -> rc.Client:
    """A lone player also goes through a socket, so that there is a network to make worse."""
    if server and options.host:
        client = server.local_client(options.name)
    else:
        address = server.address if server else options.join
        client = rc.Client(SCHEMA, address, name=options.name, conditions=lag)
    client.on(rc.Disconnected)(lambda event: None)  # reported by `run`, so it need not be logged
    return client


def _play(
    nodes: Sequence[rc.Node],
    client: rc.Client | None,
    options: argparse.Namespace,
    lag: rc.Conditions | None,
    console: Console,
) -> None:
    windowed = client and client.ready and not options.headless
    window = open_window(client, lag, console) if client and windowed else None
    attended = bool(window or (options.serve and not options.headless))
    pilot = window or (Autopilot(client) if client else None)
    play(nodes, pilot, duration(options.seconds, attended))
