"""Keeps the last minute of a node's connection statistics and of its time per phase."""

from __future__ import annotations

import statistics
import time
from collections import deque
from typing import Final, NamedTuple, get_args

from replicast.nodes.shared.observers import Phase

PERIOD: Final = 0.5  # seconds between readings
READINGS: Final = 120
PHASES: Final = [phase for phase in get_args(Phase) if phase != "idle"]


class ConnectionMeter(NamedTuple):
    """One reading of a connection: its round-trip time in seconds, its loss and its traffic."""

    rtt: float
    loss: float
    sent: float  # bytes, or in a history bytes a second
    received: float


class StatsHistory:
    """Holds the recent readings that the inspector's charts are drawn from."""

    def __init__(self) -> None:
        self.phases: deque[list[float]] = deque(maxlen=READINGS)  # seconds a tick
        self.overall: deque[ConnectionMeter] = deque(maxlen=READINGS)  # medians and totals
        self.players: dict[int, deque[ConnectionMeter]] = {}
        self._meters: dict[int, ConnectionMeter] = {}
        self._spent = dict.fromkeys(get_args(Phase), 0.0)
        self._lap_began = time.perf_counter()

    def lap(self, phase: Phase) -> None:
        """Attribute the time since the last lap to `phase`."""
        now = time.perf_counter()
        self._spent[phase] += now - self._lap_began
        self._lap_began = now

    def read(self, seconds: float, ticks: int, meters: dict[int, ConnectionMeter]) -> None:
        """Add a reading for a period of `seconds` and `ticks`, from each connection's totals."""
        self.phases.append([self._spent[phase] / max(1, ticks) for phase in PHASES])
        self._spent = dict.fromkeys(self._spent, 0.0)
        self.players = {id: self.players.get(id, deque(maxlen=READINGS)) for id in meters}
        for id, now in meters.items():
            before = self._meters.get(id, now)
            sent, received = max(0, now.sent - before.sent), max(0, now.received - before.received)
            self.players[id].append(
                ConnectionMeter(now.rtt, now.loss, sent / seconds, received / seconds)
            )
        self._meters = meters
        latest = [readings[-1] for readings in self.players.values()]
        rtts, losses, sents, receiveds = zip(*latest or [ConnectionMeter(0, 0, 0, 0)], strict=True)
        medians = statistics.median(rtts), statistics.median(losses)
        self.overall.append(ConnectionMeter(*medians, sum(sents), sum(receiveds)))
