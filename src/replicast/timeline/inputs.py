"""A player's inputs, one for each tick, on their way from the client to the server's simulation.

    inputs   count; for each, newest first: the gap in numbers, how far behind it the player was
             looking, same:1 as the one before, else its message's code and fields

Every packet repeats all the inputs that the server has not applied, so a lost packet costs one tick
and needs no resend. An input's number is the client's estimate of the tick that was arriving, so it
is never far from the server's own tick.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Final

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.objects.input import Input, merged, pressed
from replicast.replication.notes import Inputs, Post
from replicast.schema.kinds.base import MAX_WEIGHT

MAX_REPEATED: Final = 32  # inputs in one packet
INPUT_WEIGHT: Final = MAX_WEIGHT // MAX_REPEATED
SUBTICKS: Final = 16
MAX_SKEW: Final = 3.0  # seconds between an input's number and the server's tick
INPUT_TIMEOUT: Final = 0.25  # seconds without input, after which the default is applied
MAX_QUEUED: Final = 0.3  # seconds of input that may wait
REVIEW: Final = 2.0  # seconds between looks at whether the buffer is deeper than it needs to be


@dataclass(slots=True)
class NumberedInput:
    """One tick's input, with its number and the tick that the player was looking at."""

    number: int
    input: Input | None  # None for the default, which stands in for a silent player's
    seen: float  # the tick that the player was looking at
    post: Post | None = None


class InputLog:
    """Turns a client's input samples into one input per tick, and keeps the unapplied ones."""

    def __init__(self, rate: float) -> None:
        self.capacity = max(round(MAX_SKEW * rate), MAX_REPEATED)
        self.unapplied: deque[NumberedInput] = deque(maxlen=self.capacity)
        self.current: Input | None = None
        self._catch_up = min(
            max(round(INPUT_TIMEOUT * rate), 2), MAX_REPEATED
        )  # inputs in one frame
        self._latest: Input | None = None
        self._sampled = False  # whether this tick has had a sample
        self._pressed = False  # whether a button went down in this tick
        self._seen = 0.0
        self._number = 0

    def sample(self, input: Input, seen: float) -> None:
        """Merge a sample into this tick's input. `seen` is the tick on the player's screen.

        A button that is pressed at any moment of a tick is pressed in that tick's input. The other
        fields come from the last new press, or else from the last sample. So a shot goes where it
        was aimed, and is judged by what was on the screen when it was fired.
        """
        newly_pressed = bool(pressed(input) - pressed(self._latest))
        if newly_pressed or not self._pressed:
            self.current = merged(input, self.current) if self._sampled else input
            self._seen, self._pressed = seen, newly_pressed
        self._latest, self._sampled = input, True

    def take(self, arrival: float, seen: float) -> list[NumberedInput]:
        """Return an input for each tick that has begun since the last call, and log them."""
        newest = int(arrival)
        first = max(self._number + 1, newest - self._catch_up + 1) if self._number else newest
        commands = []
        for number in range(first, newest + 1) if self.current is not None else ():
            commands.append(
                NumberedInput(number, self.current, self._seen if self._sampled else seen)
            )
            self.current, self._number = self._latest, number
            self._sampled = self._pressed = False
        self.unapplied += commands
        return commands

    def applied(self, number: int) -> None:
        """Forget the inputs up to `number`, which the server has applied."""
        while self.unapplied and self.unapplied[0].number <= number:
            self.unapplied.popleft()

    def note(self) -> Inputs:
        """Return the note that carries the newest unapplied inputs, up to `MAX_REPEATED`."""
        out, commands = BitWriter(), list(self.unapplied)[: -MAX_REPEATED - 1 : -1]
        out.small(len(commands), 2)
        number, post = commands[0].number, None
        for command in commands:
            assert command.post is not None
            out.small(number - command.number, 0)
            out.small(max(0, round((command.number + 2 - command.seen) * SUBTICKS)), 6)
            out.flag(command.post == post)
            if command.post != post:
                out.small(command.post.message, 0)
                out.blob(command.post.fields)
            number, post = command.number, command.post
        return Inputs(commands[0].number, out.take())


def read_inputs(note: Inputs, after: int) -> list[NumberedInput]:
    """Return a note's inputs numbered above `after`, oldest first, with fields still packed."""
    source, number, post = BitReader(note.commands), note.newest, None
    commands: list[NumberedInput] = []
    for _ in range(source.below(MAX_REPEATED + 1, 2)):
        gap = source.small(0)
        number -= gap
        if number <= after:
            break
        seen = number + 2 - source.small(6) / SUBTICKS
        if not source.flag():
            post = Post(source.small(0), source.blob())
        if post is None or (commands and not gap):
            raise Malformed("a list of inputs is malformed")
        commands.append(NumberedInput(number, None, seen, post))
    return commands[::-1]


class InputQueue:
    """The server's jitter buffer for one player's inputs, which also prevents speed cheats.

    A tick without an input is skipped, and earns a credit that a late input spends. So the buffer
    grows to fit the jitter by itself, every input is applied just as it was predicted, and no
    player ever gets more than `INPUT_TIMEOUT` ahead of the ticks.
    """

    def __init__(self, rate: float) -> None:
        self.newest = 0  # the number of the last input received
        self.applied = 0
        self.dropped = 0
        self.missed = 0
        self._rate = rate
        self._timeout = max(2, round(INPUT_TIMEOUT * rate))
        self._queue: deque[NumberedInput] = deque()
        self._credit = self._timeout
        self._silence = self._timeout
        self._depths: list[int] = []
        self._excess = 0

    def is_timely(self, number: int, tick: int) -> bool:
        """Return whether an input's number is close enough to the server's tick to be accepted."""
        return abs(number - tick) <= max(MAX_SKEW * self._rate, 8)

    def put(self, command: NumberedInput) -> None:
        """Queue an input. If too many are waiting, the oldest is dropped."""
        self._queue.append(command)
        if len(self._queue) > max(MAX_QUEUED * self._rate, 4) + self._credit:
            self._drop_oldest()

    def take(self, tick: int) -> list[NumberedInput]:
        """Return this tick's inputs: usually one, but none or two if one is late."""
        self._credit = min(self._credit + 1, self._timeout + 1)
        queue = self._queue
        if not queue:
            self._silence += 1
            self._depths.clear()
            self.missed += self.newest > 0
            if self._silence <= self._timeout:
                return []
            self._credit -= 1
            return [NumberedInput(self.applied, None, tick)]
        self._silence = 0
        self._review()
        hurried = len(queue) > 1 and (self._excess > 0 or len(queue) > MAX_QUEUED * self._rate)
        self._excess = self._excess - 1 if hurried else 0
        if hurried and self._credit < 2:
            self._drop_oldest()
        commands = [queue.popleft() for _ in range(2 if hurried and self._credit >= 2 else 1)]
        self._credit -= len(commands)
        self.applied = commands[-1].number
        return commands

    def _review(self) -> None:
        """Measure unused buffer depth, which only adds delay. With jitter, keep one in reserve."""
        self._depths.append(len(self._queue))
        if len(self._depths) >= REVIEW * self._rate:
            least, most = min(self._depths), max(self._depths)
            self._excess = least - (2 if most > least else 1)
            self._depths.clear()

    def _drop_oldest(self) -> None:
        """Drop the oldest input. If it has a press, merge it into the next so that none is lost."""
        dropped, successor = self._queue.popleft(), self._queue[0]
        if dropped.input is not None and pressed(dropped.input) - pressed(successor.input):
            successor.input, successor.seen = merged(dropped.input, successor.input), dropped.seen
        self.dropped += 1
