"""One player's program, which has a peer, a match, and a bot or a window."""

import argparse
import logging
import time
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Final, NamedTuple

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.display import try_window
from replicast.demos.rts.bots import give_orders
from replicast.demos.rts.game import SCHEMA, STEPS, Deploy, Rules, Unit
from replicast.lockstep import Confirmed, Desync, Match, MatchStats

if TYPE_CHECKING:
    from replicast.demos.rts.window import Window

log = logging.getLogger(__name__)

NAMES: Final = ("ada", "bob", "cy", "dee", "eli", "fay", "gus", "hal")
UPDATE_INTERVAL: Final = 0.004  # seconds between updates
REPORT_INTERVAL: Final = 0.25
BUG_TURN: Final = 30


class Report(NamedTuple):
    """A peer's figures, sent to the director through a pipe and not over the network."""

    checksums: dict[int, int]  # by turn, since the last report
    units: int
    stats: MatchStats
    desync: str | None
    window: bool | None  # whether it is still open, if there is one


def play(pipe: Connection, place: int, options: argparse.Namespace, join: str | None) -> None:
    """Run one peer until the director closes the pipe.

    The first peer is the host, and has the window if there is one.
    """
    lag = options.latency / 2  # each peer adds it to what it sends and to what it receives
    conditions = rc.Conditions(latency=lag, jitter=lag / 4, loss=1 - (1 - options.loss) ** 0.5)
    name = NAMES[place]
    with rc.Peer(SCHEMA, "127.0.0.1:0", join=join, name=name, conditions=conditions) as peer:
        match = _make_match(peer, options, options.record if place == 0 else None)
        if place == 0:
            pipe.send(peer.invite)
        if options.desync and place == options.peers - 1:
            _plant_bug(match)
        _loop(pipe, peer, match, options, windowed=place == 0 and not options.headless)


def _make_match(peer: rc.Peer, options: argparse.Namespace, record: str | None) -> Match:
    try:
        delay = 1 if options.rollback else 2
        match = Match(peer, steps=STEPS, delay=delay, rollback=options.rollback, record=record)
    except OSError as error:
        raise DemoError(f"cannot record in {record}: {error.strerror}") from None
    Rules(match)
    match.on(rc.Ready)(lambda _: match.issue(Deploy(army=options.units // options.peers)))

    @match.on(rc.Disconnected)
    @peer.on(rc.Disconnected)
    def give_up(event: rc.Disconnected) -> None:
        raise DemoError(event.reason)

    return match


def _plant_bug(match: Match) -> None:
    """Cause a desync, by imitating a rule that depends on something local to this machine."""

    @match.on(rc.Tick)
    def heal(event: rc.Tick) -> None:
        if match.turn == BUG_TURN and event.tick % STEPS == 0:
            match.world.all(Unit)[-1].health += 1


def _loop(
    pipe: Connection, peer: rc.Peer, match: Match, options: argparse.Namespace, windowed: bool
) -> None:
    window = try_window(lambda: _window(match), log.warning) if windowed else None
    checksums: dict[int, int] = {}
    match.on(Confirmed)(lambda event: checksums.update({event.turn: event.checksum}))
    if window is None:
        match.on(Confirmed)(lambda event: give_orders(match))
    report_at = 0.0
    while not pipe.poll(UPDATE_INTERVAL):  # the director only ever closes the pipe, to end the game
        peer.update()
        if peer.is_host and not match.started and len(match.players) == options.peers:
            match.start()
        if window is not None:
            window.show()
        if time.monotonic() >= report_at:
            report_at = time.monotonic() + REPORT_INTERVAL
            units, shown = len(match.world.all(Unit)), None if window is None else not window.closed
            pipe.send(Report(checksums, units, match.stats, _text(match.desync), shown))
            checksums.clear()


def _window(match: Match) -> "Window":
    from replicast.demos.rts.window import Window

    return Window(match)


def _text(desync: Desync | None) -> str | None:
    return None if desync is None else str(desync)
