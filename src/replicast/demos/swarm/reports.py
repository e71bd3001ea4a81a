"""What the processes tell the director over their pipes. None of the game travels this way."""

import enum
import time
from multiprocessing.connection import Connection
from typing import Final, NamedTuple

import replicast as rc
from replicast.demos.comparison import snapshot

REPORT_INTERVAL: Final = 0.25  # seconds
REST: Final = 1 / 120  # seconds between updates
FREEZE: Final = "stop playing, and send a snapshot"


class ViewReport(enum.Enum):
    NO_WINDOW = enum.auto()
    OPEN = enum.auto()
    CLOSED = enum.auto()


class Report(NamedTuple):
    time: float
    ready: bool
    objects: int
    bytes_sent: int
    bytes_received: int
    rtt: float
    loss: float
    tick_time: float
    game_time: float
    viewing: ViewReport


class Reporter:
    """Updates a node, and between updates keeps in touch with the director."""

    def __init__(self, pipe: Connection, node: rc.Node) -> None:
        self.playing = True
        self.game_time = 0.0  # the part of the last tick that went on flying the birds
        self.viewing = ViewReport.NO_WINDOW
        self._pipe = pipe
        self._node = node
        self._due = 0.0

    def update(self) -> None:
        self._node.update()
        if (now := time.monotonic()) >= self._due:
            self._due = now + REPORT_INTERVAL
            self._pipe.send(self._report(now))
        if self._pipe.poll(REST) and self._pipe.recv() == FREEZE:
            self.playing = False
            self._pipe.send(snapshot(self._node.world))

    def _report(self, now: float) -> Report:
        node, stats = self._node, self._node.stats
        return Report(
            time=now,
            ready=node.ready,
            objects=len(node.world),
            bytes_sent=stats.bytes_sent,
            bytes_received=stats.bytes_received,
            rtt=stats.rtt,
            loss=stats.loss,
            tick_time=stats.tick_time,
            game_time=self.game_time,
            viewing=self.viewing,
        )
