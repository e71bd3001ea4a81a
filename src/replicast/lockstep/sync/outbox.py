"""The queue of the local player's commands and input."""

from __future__ import annotations

from collections import deque
from typing import Final

from replicast.lockstep.simulation.commands import TURN_BYTES, Commands
from replicast.lockstep.simulation.turns import TurnInput
from replicast.objects.input import Input, merged
from replicast.objects.message import Message

MOST_WAITING: Final = 16 * TURN_BYTES
OVERHEAD: Final = 4  # bytes that a command's length may take


class Outbox:
    """Holds the local player's commands, input and pause request until they go into a record."""

    def __init__(self, commands: Commands) -> None:
        self.pause: bool | None = None
        self._commands = commands
        self._waiting: deque[bytes] = deque()
        self._size = 0
        self._held: bytes | None = None  # the last input
        # The last input, merged with presses since the last record.
        self._pressed: Input | None = None

    def add(self, command: Message) -> None:
        """Encode and queue a command. Raises `RuntimeError` if the queue is full."""
        data = self._commands.pack(command)
        if self._size + len(data) > MOST_WAITING:
            raise RuntimeError(f"{MOST_WAITING:,} bytes of commands are already waiting for turns")
        self._waiting.append(data)
        self._size += len(data)

    def set_input(self, input: Input) -> None:
        """Replace the held input.

        A button pressed since the last record still counts in the next.
        """
        self._held = self._commands.pack(input)
        self._pressed = merged(input, self._pressed)

    def idle(self) -> TurnInput:
        """Return a record with only the held input, for a turn that just fills the input delay."""
        return TurnInput(input=self._held)

    def take(self) -> TurnInput:
        """Return the next turn's record. Commands that do not fit stay queued for later turns."""
        commands: list[bytes] = []
        space = TURN_BYTES + OVERHEAD
        while self._waiting and (space := space - len(self._waiting[0]) - OVERHEAD) >= 0:
            commands.append(self._waiting.popleft())
            self._size -= len(commands[-1])
        input = self._held if self._pressed is None else self._commands.pack(self._pressed)
        record = TurnInput(tuple(commands), input, self.pause)
        self._pressed = self.pause = None
        return record
