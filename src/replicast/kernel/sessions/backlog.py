"""Detects when a viewer's connection cannot keep up with the spawns that are written for it.

Frames are reliable and ordered, so a spawn cannot be withdrawn once it is in one, and every later
message waits behind it. While the connection is congested, the sender therefore leaves new objects
on the view's waiting list. An object that is despawned while it waits is never sent.
"""

from __future__ import annotations

from typing import Final

MAX_STUCK: Final = 16 << 10  # bytes of spawns that may wait behind the frame being transmitted
PATIENCE: Final = 0.5  # seconds for which more may wait, so that a short burst is not congestion
OVERDUE: Final = 1.0  # seconds without an ack after which a frame counts as not transmitted
RECOVERY: Final = 2.0  # seconds that a congested connection must keep up, to count as clear
NEVER: Final = float("inf")


class SpawnFrame:
    """Describes a frame that contains spawns and has not been acknowledged."""

    def __init__(self, number: int, end: int, spawn_bytes: int) -> None:
        self.number = number
        self.end = end  # the bytes of all frames up to and including it
        self.spawn_bytes = spawn_bytes
        self.written_at = NEVER


class SpawnBacklog:
    """Counts the bytes of spawns that wait in frames, and sets `congested` if they pile up."""

    def __init__(self) -> None:
        self.congested = False
        self.active = False  # whether `update` has anything to do
        self.stuck = 0  # the bytes of spawns that are not getting through
        self.holding_back = False  # whether objects were left waiting in the last tick
        self._frames: list[SpawnFrame] = []  # the unacknowledged frames that have spawns
        self._spawn_bytes = 0  # the total in those frames
        self._written = 0
        self._too_many_since = NEVER
        self._behind_at = 0.0

    def add(self, number: int, size: int, spawn_bytes: int) -> None:
        """Count a frame of `size` bytes that is being handed to the link."""
        self._written += size
        if spawn_bytes:
            self._frames.append(SpawnFrame(number, self._written, spawn_bytes))
            self._spawn_bytes += spawn_bytes
            self.active = True

    def update(self, now: float, delivered: int, waiting: int) -> None:
        """Decide whether the connection is congested. Call it before each tick.

        `delivered` is the number of frames that have arrived, and `waiting` is the number of bytes
        that the link has not sent yet.
        """
        frames = self._frames
        while frames and self._frame(0).number <= delivered:
            self._spawn_bytes -= self._frame(0).spawn_bytes
            frames.pop(0)
        if frames:
            newest = self._frame(len(frames) - 1)
            newest.written_at = min(newest.written_at, now)
        in_first_frame = self._count_stuck_bytes(now, waiting)
        too_many = self.stuck - in_first_frame > MAX_STUCK
        self._too_many_since = min(self._too_many_since, now) if too_many else NEVER
        if too_many or self.holding_back or waiting > MAX_STUCK:
            self._behind_at = now
        if now - self._too_many_since >= PATIENCE:
            self.congested = True
        elif now - self._behind_at >= RECOVERY:
            self.congested = False
        self.active = self.congested or len(frames) > 0

    def _count_stuck_bytes(self, now: float, waiting: int) -> int:
        """Set `stuck`, and return how many of those bytes are in their first frame."""
        if self._frames and now - self._frame(0).written_at > OVERDUE:
            self.stuck = self._spawn_bytes
            return self._frame(0).spawn_bytes
        self.stuck = in_first_frame = 0
        for frame in reversed(self._frames):
            if frame.end <= self._written - waiting:
                break
            self.stuck += frame.spawn_bytes
            in_first_frame = frame.spawn_bytes
        return in_first_frame

    def _frame(self, index: int) -> SpawnFrame:
        return self._frames[index]
