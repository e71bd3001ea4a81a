"""A peer in its own process, flown by a bot. It reports to the director through a pipe."""

import enum
import json
import math
from multiprocessing.connection import Connection
from typing import NamedTuple

import replicast as rc
from replicast.demos.arena.check import to_json
from replicast.demos.arena.game import match_in
from replicast.demos.arena.loop import Autopilot, run_until
from replicast.demos.comparison import Snapshot
from replicast.demos.mesh.peer import Settings, create_peer, require_open

LOOPBACK = "127.0.0.1:0"


class Order(enum.Enum):
    """A request from the director to a peer."""

    REPORT = enum.auto()
    PAUSE = enum.auto()  # pause the match if this peer is the host, and then report


class Report(NamedTuple):
    """One peer's view of the mesh and the world."""

    invite: str
    player: int
    host: int  # the id of the player that this peer believes is the host
    is_host: bool
    players: list[int]
    world: Snapshot


def handle_order(peer: rc.Peer, order: Order) -> Report:
    """Carry out an order from the director, and return the peer's report."""
    require_open(peer)
    if order is Order.PAUSE and peer.is_host:
        match_in(peer.world).paused = True
    players, world = [player.id for player in peer.players], json.loads(to_json(peer.world))
    return Report(peer.invite, peer.player.id, peer.host.id, peer.is_host, players, world)


def main(pipe: Connection, settings: Settings, name: str) -> None:
    """Run the peer.

    The first message on the pipe is the invite to join with, or None to start the game.
    """
    peer, _ = create_peer(settings, name, LOOPBACK, pipe.recv())
    with peer:
        pilot = Autopilot(peer)
        while True:
            run_until([peer], lambda: peer.ready and pipe.poll(), math.inf, pilot)
            require_open(peer)
            pipe.send(handle_order(peer, pipe.recv()))
