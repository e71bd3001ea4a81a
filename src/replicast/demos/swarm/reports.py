"""The reports that processes send to the director through pipes. No game traffic goes this way."""

import enum
import time
from multiprocessing.connection import Connection
from typing import Final, NamedTuple

import replicast as rc
from replicast.demos.comparison import snapshot

REPORT_INTERVAL: Final = 0.25  # seconds
UPDATE_INTERVAL: Final = 1 / 120  # seconds between updates
FREEZE: Final = "stop playing, and send a snapshot"


class ViewReport(enum.Enum):
    """Whether a process has a window, and whether that window is still open."""

    NO_WINDOW = enum.auto()
    OPEN = enum.auto()
    CLOSED = enum.auto()


class Report(NamedTuple):
    """One process's network and timing figures at one moment."""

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
    """Updates a node, and exchanges messages with the director between updates."""

    def __init__(self, pipe: Connection, node: rc.Node) -> None:
        self.playing = True
        self.game_time = 0.0  # the part of the last tick that went on flying the birds
        self.viewing = ViewReport.NO_WINDOW
        self._pipe = pipe
        self._node = node
        self._due = 0.0

    def update(self) -> None:
        """Update the node, send a report if one is due, and answer a request to freeze."""
        self._node.update()
        if (now := time.monotonic()) >= self._due:
            self._due = now + REPORT_INTERVAL
            self._pipe.send(self._report(now))
        if self._pipe.poll(UPDATE_INTERVAL) and self._pipe.recv() == FREEZE:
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
