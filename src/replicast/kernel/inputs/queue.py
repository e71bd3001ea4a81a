"""The host's jitter buffer for one player's inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

MAX_SKEW: Final = 3.0  # seconds between an input's number and the server's tick
INPUT_TIMEOUT: Final = 0.25  # seconds without input, after which the default is applied
MAX_QUEUED: Final = 0.3  # seconds of input that may wait
REVIEW: Final = 2.0  # seconds between looks at whether the buffer is deeper than it needs to be


class NumberedInput:
    """One tick's input, with its number and the tick that the player was looking at."""

    def __init__(self, number: int, input: Any, seen: float, post: Any = None) -> None:
        self.number = number
        self.input = input  # None for the default, which stands in for a silent player's
        self.seen = seen
        self.post = post  # the number of the input's class, and its packed fields


class InputQueue:
    """Buffers one player's inputs against jitter, and prevents speed cheats.

    A tick without an input is skipped, and earns a credit that a late input spends. So the buffer
    grows to fit the jitter by itself, every input is applied just as it was predicted, and no
    player ever gets more than `INPUT_TIMEOUT` ahead of the ticks.
    """

    def __init__(
        self, rate: float, pass_on: Callable[[NumberedInput, NumberedInput], None]
    ) -> None:
        """`pass_on` is called with each input that is dropped, and the one after it."""
        self.newest = 0  # the number of the last input received
        self.applied = 0
        self.dropped = 0  # this and `missed` count until the caller resets them
        self.missed = 0
        self._pass_on = pass_on
        self._timeout = max(2, round(INPUT_TIMEOUT * rate))
        self._skew = max(MAX_SKEW * rate, 8.0)
        self._depth_limit = MAX_QUEUED * rate
        self._review_period = REVIEW * rate
        self._queue: list[NumberedInput] = []
        self._credit = self._timeout
        self._silence = self._timeout
        self._samples = self._least = self._most = 0  # of the depth, since the last review
        self._excess = 0

    def is_timely(self, number: int, tick: int) -> bool:
        """Return whether an input's number is close enough to the server's tick to be accepted."""
        return number >= 0 and -self._skew <= number - tick <= self._skew

    def put(self, command: NumberedInput) -> None:
        """Queue an input. If too many are waiting, the oldest is dropped."""
        self._queue.append(command)
        if len(self._queue) > max(self._depth_limit, 4.0) + self._credit:
            self._drop_oldest()

    def take(self, tick: int) -> list[NumberedInput]:
        """Return this tick's inputs: usually one, but none or two if one is late."""
        self._credit = min(self._credit + 1, self._timeout + 1)
        queue = self._queue
        if not queue:
            self._silence += 1
            self._samples = 0
            self.missed += self.newest > 0
            if self._silence <= self._timeout:
                return []
            self._credit -= 1
            return [NumberedInput(self.applied, None, tick)]
        self._silence = 0
        self._review(len(queue))
        hurried = len(queue) > 1 and (self._excess > 0 or len(queue) > self._depth_limit)
        self._excess = self._excess - 1 if hurried else 0
        if hurried and self._credit < 2:
            self._drop_oldest()
        last = queue.pop(0)
        commands = [last]
        if hurried and self._credit >= 2:
            last = queue.pop(0)
            commands.append(last)
        self._credit -= len(commands)
        self.applied = last.number
        return commands

    def _review(self, depth: int) -> None:
        """Measure unused buffer depth, which only adds delay. With jitter, keep one in reserve."""
        self._least = min(self._least, depth) if self._samples else depth
        self._most = max(self._most, depth) if self._samples else depth
        self._samples += 1
        if self._samples >= self._review_period:
            self._excess = self._least - (2 if self._most > self._least else 1)
            self._samples = 0

    def _drop_oldest(self) -> None:
        dropped = self._queue.pop(0)
        self._pass_on(dropped, self._queue[0])
        self.dropped += 1
