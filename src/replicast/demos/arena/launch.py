"""Makes the nodes that the command line asks for, runs them, and ends with the final check."""

import argparse
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Final

from rich.console import Console

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.arena.check import SCHEMA, HostCheck, PlayerCheck
from replicast.demos.arena.game import SECOND
from replicast.demos.arena.loop import Autopilot, open_window, play, run_until
from replicast.demos.arena.results import (
    conclude,
    is_clean,
    print_scores,
    tell_how_to_join,
    tell_of_players,
    title,
)
from replicast.demos.arena.server import Rules
from replicast.demos.display import plain_console
from replicast.demos.options import duration

MAX_PLAYERS: Final = 12


class Outage:
    """Tracks whether a client has lost its connection and is dialling again, and says so."""

    def __init__(self, client: rc.Client, console: Console) -> None:
        self.ongoing = False
        self._console = console
        client.on(rc.Interrupted)(self._begin)
        client.on(rc.Resumed)(self._end)

    def _begin(self, event: rc.Interrupted) -> None:
        self.ongoing = True
        self._console.print("The server is not answering. Trying to reconnect.")

    def _end(self, event: rc.Resumed) -> None:
        self.ongoing = False
        self._console.print("Reconnected.")


def run(options: argparse.Namespace) -> bool:
    """Play the arena in the role that the options ask for, and return whether the check passed."""
    console = plain_console()
    lag = rc.Conditions(latency=options.latency, jitter=options.latency / 4, loss=options.loss)
    with ExitStack() as stack:
        try:
            server = stack.enter_context(_serve(options, lag)) if options.join is None else None
            client = None if options.serve is not None else _connect(options, server, lag)
        except (ValueError, OSError) as error:
            advice = "use `replicast demo mesh` with --rendezvous"
            raise DemoError(str(error).replace("pass rendezvous= too", advice)) from None
        host_check = server and HostCheck(server)
        player_check = client and PlayerCheck(stack.enter_context(client))
        outage = client and Outage(client, console)
        if server and (options.host or options.serve):
            console.print(f"Listening on {server.address}. Ctrl-C ends the game.")
            tell_how_to_join(console, "arena", server.invite)
            tell_of_players(console, server)
        nodes = [node for node in (server, client) if node]
        run_until(nodes, lambda: all(node.ready for node in nodes), math.inf)
        _play(nodes, client, options, None if options.host else lag, console)
        if client and client.closed and not (player_check and player_check.verdict):
            raise DemoError(client.reason)
        if server and host_check:
            host_check.pause()
            run_until(
                nodes, lambda: all(map(host_check.passed, _connected(server))), options.settle
            )
            players = {*_connected(server), *host_check.verdicts}
            verdicts = {title(player): host_check.verdicts.get(player) for player in players}
        elif client and player_check and outage:
            player_check.ask()
            run_until(
                nodes, lambda: is_clean(player_check.verdict) or outage.ongoing, options.settle
            )
            if outage.ongoing and not player_check.verdict:
                raise DemoError("the server is not answering, so nothing was compared")
            verdicts = {title(client.player): player_check.verdict}
        print_scores(console, nodes[0].world)
        return conclude(console, verdicts, "the server")


def _connected(server: rc.Server) -> list[rc.Player]:
    """Return the connected players.

    A player who is reconnecting is still listed by the server, but cannot be compared.
    """
    return [player for player in server.players if player.connected]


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
    """Create the client.

    A lone player also uses a socket, so that lag and loss can be simulated.
    """
    if server and options.host:
        client = server.local_client(options.name)
    else:
        invite = server.invite if server else options.join
        client = rc.Client(SCHEMA, invite, name=options.name, conditions=lag)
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
