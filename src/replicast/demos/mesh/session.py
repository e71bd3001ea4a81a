"""Runs one peer in a game with other people. The game continues after this peer leaves."""

import argparse
import math

from rich.console import Console

import replicast as rc
from replicast.demos.arena.check import PlayerCheck, Verdict
from replicast.demos.arena.game import printable
from replicast.demos.arena.loop import Autopilot, open_window, play, run_until
from replicast.demos.arena.results import (
    conclude,
    is_clean,
    print_scores,
    tell_how_to_join,
    tell_of_players,
    title,
)
from replicast.demos.display import plain_console
from replicast.demos.mesh.peer import create_peer, require_open, settings_in
from replicast.demos.options import duration


def run(options: argparse.Namespace) -> bool:
    """Host or join a game, play it, and return whether this peer matched the host at the end."""
    console = plain_console()
    address = options.listen if options.host is None else options.host
    peer, lag = create_peer(settings_in(options), options.name, address, options.join)
    with peer:
        _narrate(console, peer, options.rendezvous)
        window = None if options.headless else open_window(peer, lag, console)
        run_until([peer], lambda: peer.ready, math.inf)
        play([peer], window or Autopilot(peer), duration(options.seconds, bool(window)))
        verdicts = _leave(peer, options.settle)
        require_open(peer)
        print_scores(console, peer.world)
        return conclude(console, verdicts, "the host")


def _narrate(console: Console, peer: rc.Peer, rendezvous: str | None) -> None:
    say, shown = console.print, ""
    tell_of_players(console, peer)
    peer.on(rc.Ready)(lambda event: say(f"Listening on {peer.address}. Ctrl-C leaves the game."))
    peer.on(rc.HostChanged)(lambda event: say(f"{title(event.host)} is the host now"))
    peer.on(rc.RoomOpened)(lambda event: say(f"The room code is {event.code}"))
    peer.on(rc.RoomFailed)(lambda event: say(f"No room code: {printable(event.reason)}"))

    def show_invite(event: rc.Event) -> None:
        """Print this peer's own invite, which still works after the first host has gone."""
        nonlocal shown
        if peer.ready and peer.invite not in ("", shown):
            shown = peer.invite
            tell_how_to_join(console, "mesh", shown, rendezvous)

    peer.on(rc.Ready)(show_invite)
    peer.on(rc.RoomOpened)(show_invite)


def _leave(peer: rc.Peer, seconds: float) -> dict[str, Verdict | None]:
    """Compare this peer's world with the host's before leaving.

    A host first hands over, so that it has a host to compare with.
    """
    player_check, asked = PlayerCheck(peer), None

    def is_done() -> bool:
        nonlocal asked
        others = [player for player in peer.players if player is not peer.player]
        if peer.closed or not others:
            return True
        if peer.is_host:
            peer.hand_over(others[0])
        elif peer.host not in (asked, peer.player):
            asked = peer.host
            player_check.ask()
        return is_clean(player_check.verdict)

    run_until([peer], is_done, seconds)
    alone = player_check.verdict is None and len(peer.players) < 2
    return {} if alone or peer.closed else {title(peer.player): player_check.verdict}
