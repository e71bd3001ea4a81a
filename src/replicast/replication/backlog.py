"""Notices when a viewer's line cannot carry the spawns that are being written for it.

Frames are reliable and ordered, so a spawn cannot be taken back once it is in one, and every later
message waits behind it. While the line is congested the sender therefore leaves new objects on the
view's waiting list, and one that is despawned there costs nothing.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import Final

MAX_STUCK: Final = 16 << 10  # bytes of spawns, behind the tick that is being transmitted
PATIENCE: Final = 0.5  # seconds for which there may be more, as after a burst on a fast line
OVERDUE: Final = 1.0  # seconds without an ack after which a frame counts as not transmitted
RECOVERY: Final = 2.0  # seconds that a congested line must keep up for, to count as clear again


@dataclass(slots=True)
class _Frame:
    number: int
    end: int  # the bytes of all frames up to and including it
    spawn_bytes: int
    written_at: float = math.inf


class SpawnBacklog:
    """Counts the bytes of spawns that are in frames, and that the line has yet to carry."""

    def __init__(self) -> None:
        self.congested = False
        self.active = False  # whether `update` has anything to do
        self.stuck = 0  # bytes of spawns
        self.holding_back = False  # whether objects were left waiting in the last tick
        self._frames: deque[_Frame] = deque()  # those with spawns, until they are acknowledged
        self._spawn_bytes = 0  # in those
        self._written = 0
        self._too_many_since = math.inf
        self._behind_at = 0.0

    def add(self, number: int, size: int, spawn_bytes: int) -> None:
        """Count a frame of `size` bytes that is being handed to the link."""
        self._written += size
        if spawn_bytes:
            self._frames.append(_Frame(number, self._written, spawn_bytes))
            self._spawn_bytes += spawn_bytes
            self.active = True

    def update(self, now: float, delivered: int, waiting: int) -> None:
        """Before each tick: so many frames have arrived, and so many bytes wait to be sent."""
        frames = self._frames
        while frames and frames[0].number <= delivered:
            self._spawn_bytes -= frames.popleft().spawn_bytes
        if frames:
            frames[-1].written_at = min(frames[-1].written_at, now)
        self.stuck, foremost = self._count_stuck(now, waiting)
        too_many = self.stuck - foremost > MAX_STUCK
        self._too_many_since = min(self._too_many_since, now) if too_many else math.inf
        if too_many or self.holding_back or waiting > MAX_STUCK:
            self._behind_at = now
        if now - self._too_many_since >= PATIENCE:
            self.congested = True
        elif now - self._behind_at >= RECOVERY:
            self.congested = False
        self.active = self.congested or bool(frames)

    def _count_stuck(self, now: float, waiting: int) -> tuple[int, int]:
        """The bytes of spawns that are not getting through, and how many are in the first frame."""
        frames = self._frames
        if frames and now - frames[0].written_at > OVERDUE:
            return self._spawn_bytes, frames[0].spawn_bytes
        stuck = foremost = 0
        for frame in reversed(frames):
            if frame.end <= self._written - waiting:
                break
            stuck, foremost = stuck + frame.spawn_bytes, frame.spawn_bytes
        return stuck, foremost
