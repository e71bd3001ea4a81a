"""A peer in the arena. Every one runs this same code, and the host also runs the rules."""

import argparse
from typing import NamedTuple

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.arena.bots import NAMES
from replicast.demos.arena.check import SCHEMA, Examiner
from replicast.demos.arena.game import SECOND, Ship, match_in
from replicast.demos.arena.server import Rules


class Settings(NamedTuple):
    """The options of the command line that each peer needs."""

    ships: int
    timeout: float
    latency: float
    loss: float
    rendezvous: str | None


def settings_in(options: argparse.Namespace) -> Settings:
    return Settings(*(getattr(options, name) for name in Settings._fields))


class Hosting:
    """Puts the rules on a peer for as long as it is the host."""

    def __init__(self, peer: rc.Peer, crowd: int) -> None:
        self._peer = peer
        self._crowd = crowd
        self._duties: list[Rules | Examiner] = []
        peer.on(rc.HostChanged)(self._on_host_changed)
        self._review()

    def _review(self) -> None:
        while self._duties:
            self._duties.pop().remove()
        if self._peer.is_host:
            self._duties = [Rules(self._peer, self._crowd), Examiner(self._peer)]

    def _on_host_changed(self, event: rc.HostChanged) -> None:
        self._review()
        for ship in self._peer.world.all(Ship) if self._peer.is_host else ():
            if ship.net.owner is event.host:
                match_in(self._peer.world).announce(ship, " is the host now")


def take_seat(
    settings: Settings, name: str, address: str | None, join: str | None
) -> tuple[rc.Peer, rc.Conditions]:
    """A new peer, and the lag on its socket, which the window's keys can change."""
    lag = rc.Conditions(latency=settings.latency, jitter=settings.latency / 4, loss=settings.loss)
    try:
        peer = rc.Peer(
            SCHEMA,
            address,
            join,
            name,
            tick_rate=SECOND,
            max_players=len(NAMES),
            timeout=settings.timeout,
            rendezvous=settings.rendezvous,
            conditions=lag,
        )
    except (ValueError, OSError) as error:
        raise DemoError(str(error).replace("rendezvous=", "--rendezvous")) from None
    peer.on(rc.Disconnected)(lambda event: None)  # `require_open` reports it
    Hosting(peer, settings.ships)
    return peer, lag


def require_open(peer: rc.Peer) -> None:
    if peer.closed:
        raise DemoError(peer.reason)
