"""A peer in a process of its own, flown by a bot. It reports through a pipe, not the mesh."""

import enum
import json
import math
from multiprocessing.connection import Connection
from typing import NamedTuple

import replicast as rc
from replicast.demos.arena.check import written
from replicast.demos.arena.game import match_in
from replicast.demos.arena.loop import Autopilot, run_until
from replicast.demos.comparison import Snapshot
from replicast.demos.mesh.peer import Settings, require_open, take_seat

LOOPBACK = "127.0.0.1:0"


class Order(enum.Enum):
    REPORT = enum.auto()
    PAUSE = enum.auto()  # if it is the host, and report


class Report(NamedTuple):
    invite: str
    player: int
    host: int  # who it takes for the host
    is_host: bool
    players: list[int]
    world: Snapshot


def obey(peer: rc.Peer, order: Order) -> Report:
    require_open(peer)
    if order is Order.PAUSE and peer.is_host:
        match_in(peer.world).paused = True
    players, world = [player.id for player in peer.players], json.loads(written(peer.world))
    return Report(peer.invite, peer.player.id, peer.host.id, peer.is_host, players, world)


def main(pipe: Connection, settings: Settings, name: str) -> None:
    """The first thing that it is told is the invite to join by, or None to start the game."""
    peer, _ = take_seat(settings, name, LOOPBACK, pipe.recv())
    with peer:
        pilot = Autopilot(peer)
        while True:
            run_until([peer], lambda: peer.ready and pipe.poll(), math.inf, pilot)
            require_open(peer)
            pipe.send(obey(peer, pipe.recv()))
