"""One peer in a game with other people. When it leaves, the game goes on without it."""

import argparse
import math

from rich.console import Console

import replicast as rc
from replicast.demos.arena.check import Verdict, Witness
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
from replicast.demos.mesh.peer import require_open, settings_in, take_seat
from replicast.demos.options import duration


def run(options: argparse.Namespace) -> bool:
    console = plain_console()
    address = options.listen if options.host is None else options.host
    peer, lag = take_seat(settings_in(options), options.name, address, options.join)
    with peer:
        _narrate(console, peer, options.rendezvous)
        window = None if options.headless else open_window(peer, lag, console)
        run_until([peer], lambda: peer.ready, math.inf)
        play([peer], window or Autopilot(peer), duration(options.seconds, bool(window)))
        verdicts = _take_leave(peer, options.settle)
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
        """Each peer has its own, so the game can still be joined when its first host has gone."""
        nonlocal shown
        if peer.ready and peer.invite not in ("", shown):
            shown = peer.invite
            tell_how_to_join(console, "mesh", shown, rendezvous)

    peer.on(rc.Ready)(show_invite)
    peer.on(rc.RoomOpened)(show_invite)


def _take_leave(peer: rc.Peer, seconds: float) -> dict[str, Verdict | None]:
    """A host first hands over, and so has a host to be compared with like anyone else."""
    witness, asked = Witness(peer), None

    def is_done() -> bool:
        nonlocal asked
        others = [player for player in peer.players if player is not peer.player]
        if peer.closed or not others:
            return True
        if peer.is_host:
            peer.hand_over(others[0])
        elif peer.host not in (asked, peer.player):
            asked = peer.host
            witness.ask()
        return is_clean(witness.verdict)

    run_until([peer], is_done, seconds)
    alone = witness.verdict is None and len(peer.players) < 2
    return {} if alone or peer.closed else {title(peer.player): witness.verdict}
