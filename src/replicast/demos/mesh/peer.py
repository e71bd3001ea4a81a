"""A peer in the arena. All peers run this code, and the host also runs the rules."""

import argparse
from typing import NamedTuple

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.arena.bots import NAMES
from replicast.demos.arena.check import SCHEMA, HostCheck
from replicast.demos.arena.game import SECOND, Ship, match_in
from replicast.demos.arena.server import Rules

GRACE = 30.0


class Settings(NamedTuple):
    """The options of the command line that each peer needs."""

    ships: int
    timeout: float
    latency: float
    loss: float
    rendezvous: str | None
    grace: float


def settings_in(options: argparse.Namespace) -> Settings:
    """Pick a peer's settings out of the parsed command line."""
    is_killed = options.host is None and options.join is None  # so it is not waited for
    options = argparse.Namespace(**vars(options), grace=0 if is_killed else GRACE)
    return Settings(*(getattr(options, name) for name in Settings._fields))


class Hosting:
    """Runs the rules and the host's side of the final check on a peer while it is the host."""

    def __init__(self, peer: rc.Peer, crowd: int) -> None:
        self._peer = peer
        self._crowd = crowd
        self._parts: list[Rules | HostCheck] = []
        peer.on(rc.HostChanged)(self._on_host_changed)
        self._review()

    def _review(self) -> None:
        while self._parts:
            self._parts.pop().remove()
        if self._peer.is_host:
            self._parts = [Rules(self._peer, self._crowd), HostCheck(self._peer)]

    def _on_host_changed(self, event: rc.HostChanged) -> None:
        self._review()
        for ship in self._peer.world.all(Ship) if self._peer.is_host else ():
            if ship.net.owner is event.host:
                match_in(self._peer.world).announce(ship, " is the host now")


def create_peer(
    settings: Settings, name: str, address: str | None, join: str | None
) -> tuple[rc.Peer, rc.Conditions]:
    """Return a new peer and its simulated network conditions, which the window can change."""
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
            grace=settings.grace,
            rendezvous=settings.rendezvous,
            conditions=lag,
        )
    except (ValueError, OSError) as error:
        raise DemoError(str(error).replace("rendezvous=", "--rendezvous")) from None
    peer.on(rc.Disconnected)(lambda event: None)  # `require_open` reports it
    Hosting(peer, settings.ships)
    return peer, lag


def require_open(peer: rc.Peer) -> None:
    """Raise `DemoError` with the reason if the peer has been disconnected."""
    if peer.closed:
        raise DemoError(peer.reason)
