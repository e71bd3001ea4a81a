"""A player's inputs, one for each tick, on their way from the client to the server's simulation.

    inputs   count; for each, newest first: the gap in numbers, how far behind it the player was
             looking, same:1 as the one before, else its message's code and fields

Every packet repeats all the inputs that the server has not applied, so a lost packet costs one tick
and needs no resend. An input's number is the client's estimate of the tick that was arriving, so it
is never far from the server's own tick.
"""

from __future__ import annotations

from collections import deque
from typing import Final

from replicast.kernel.bits import BitWriter
from replicast.kernel.inputs.codec import MAX_REPEATED, SUBTICKS
from replicast.kernel.inputs.queue import INPUT_TIMEOUT, MAX_SKEW, NumberedInput
from replicast.objects.input import Input, merged, pressed
from replicast.replication.notes import Inputs
from replicast.schema.kinds.base import MAX_WEIGHT

INPUT_WEIGHT: Final = MAX_WEIGHT // MAX_REPEATED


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


def keep_presses(dropped: NumberedInput, successor: NumberedInput) -> None:
    """Merge a dropped input into the next if it has a press, so that none is lost."""
    if dropped.input is not None and pressed(dropped.input) - pressed(successor.input):
        successor.input, successor.seen = merged(dropped.input, successor.input), dropped.seen
