"""What a host does with one player's input in every tick. `InputApplier` adds the rest."""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.bits import Malformed
from replicast.kernel.inputs.codec import InputCodec
from replicast.kernel.inputs.queue import InputQueue, NumberedInput
from replicast.kernel.tables.entity import Entity

REPEAT_INTERVAL: Final = 0.25  # seconds after which an unchanged report or input is sent again
BUDGET_SHARE: Final = 1 / 3  # the most of a player's budget that reports may take


class InputApplierCore:
    """The compiled base class of `InputApplier`, which queues, runs and reports inputs.

    `host` and `hosted` are the host's object manager and its state for the player. A report is
    charged to a budget as `overhead` bytes more than its note.
    """

    def __init__(
        self, host: Any, hosted: Any, queue: InputQueue, codec: InputCodec, overhead: int
    ) -> None:
        self.queue = queue
        self._host = host
        self._hosted = hosted
        self._player = hosted.player
        self._replicates: bool = hosted.hello.replicate
        self._codec = codec
        self._overhead = overhead
        self._rate: float = hosted.limits.tick_rate
        self._repeat_ticks = max(1, round(REPEAT_INTERVAL * self._rate))
        self._newest = 0  # the number that `is_new` found
        self._shared: Any = None  # the last input that other players were told of
        self._number = 0  # of the input that is running
        self._spawns = 0  # how many objects that input has spawned
        self._reported = b""
        self._reported_at = 0
        self._reported_bytes = 0

    # Receiving

    def is_new(self, aside: bytes, tick: int) -> bool:
        """Return whether an aside has the player's next inputs, and so is not counted as a message.

        If it has, call `take_new` at once.
        """
        try:
            self._newest = self._codec.newest_in(aside)
        except Malformed:
            return False
        return self._newest > self.queue.newest and self.queue.is_timely(self._newest, tick)

    def take_new(self, tick: int) -> bool:
        """Queue the inputs of the aside that `is_new`, and return whether they were as it said."""
        try:
            return InputApplierCore.receive(self, self._newest, self._codec.commands(), tick)
        except Malformed as error:
            self._refuse(error)
            return False

    def receive(self, newest: int, packed: bytes, tick: int) -> bool:
        """Queue a note's new inputs, and drop those that are too early or too late.

        Return whether the newest of them was queued.
        """
        queue, queued = self.queue, False
        try:
            if newest > tick and not queue.is_timely(newest, tick):
                raise Malformed("an input is numbered far in the future")
            for command in self._codec.read_inputs(newest, packed, queue.newest):
                queue.newest = command.number
                queued = queue.is_timely(command.number, tick)
                if queued:
                    input = self._codec.decode(command.post, self._player)
                    command.input = self._unpack(command) if input is None else input
                    queue.put(command)
                else:
                    queue.dropped += 1
        except Malformed:
            queue.dropped += 1
            raise
        finally:
            self._count()
        return queued

    def _count(self) -> None:
        queue = self.queue
        if queue.dropped or queue.missed:
            stats = self._host.node.stats
            stats.inputs_dropped += queue.dropped
            stats.inputs_missed += queue.missed
            queue.dropped = queue.missed = 0

    # Running

    def apply(self, tick: int, heard: bool) -> None:
        """Run the inputs that are due in this tick. `heard` says whether inputs have handlers."""
        commands, dispatcher = self.queue.take(tick), self._host.dispatcher
        self._count()
        for command in commands:
            dispatcher.sender = self._player
            try:
                self.run(command, tick, heard)
            except Exception:
                with self._host.guard():
                    raise
            if dispatcher.queue:
                dispatcher.drain(self._player)
            dispatcher.sender = None

    def run(self, command: NumberedInput, tick: int, heard: bool) -> None:
        """Step the player's objects with one input, and then run the input's handlers."""
        host, controlled, shared = self._host, self._controlled(), False
        if command.input is not None:
            self._hosted.view_delay = tick - command.seen
            self._number, self._spawns = command.number, 0
            host.cause = self._name_spawn
        for entity in controlled:
            control = entity.class_layout.control
            shared = shared or control.shared
            try:
                if entity.alive and entity.player is self._player:
                    control.run(entity.body, command.input, 1 / self._rate)
            except Exception:
                with host.guard():
                    raise
        host.cause = None
        if heard and command.input is not None:
            host.dispatcher.fire(command.input)
        if shared:
            self._share(controlled, command.input, tick)
        else:
            self._shared = None

    def _share(self, controlled: list[Entity], input: Any, tick: int) -> None:
        if input != self._shared or tick % self._repeat_ticks == 0:
            self._shared = input
            for entity in controlled:
                if entity.class_layout.control.shared and entity.alive:
                    self._relay(entity, input, tick)

    def _controlled(self) -> list[Entity]:
        """Return the player's objects and components, in their world, that have a movement."""
        hosted = self._hosted
        controlled: list[Entity] = []
        if not self._replicates or hosted.gone:
            return controlled
        world_state, owned = hosted.world_state, hosted.owned
        for entity in owned:
            if entity.world_state is world_state:
                if entity.inside is not None and entity.is_concealed():
                    continue  # or its corrections would tell the player of it
                if entity.class_layout.control is not None:
                    controlled.append(entity)
                if entity.parts is not None:
                    for part in entity.parts:
                        if part.alive and part.class_layout.control is not None:
                            controlled.append(part)
        return controlled

    # Reporting

    def report(self, tick: int, frames: int, budget: float | None) -> bytes | None:
        """Return the aside that tells the client its last applied input and the exact results.

        Return None if none is due. Call this after the tick's commit.
        """
        age = tick - self._reported_at
        if budget is not None and age / self._rate * budget * BUDGET_SHARE < self._reported_bytes:
            return None  # the next report will include everything in this one
        controlled, applied = self._controlled(), self.queue.applied
        if self._replicates and not (controlled or applied or self._reported):
            return None  # the player only watches
        aside, results = self._codec.correction(tick, frames, applied, controlled)
        worth_repeating = len(results) > 0 or not self._replicates
        if results == self._reported and not (worth_repeating and age >= self._repeat_ticks):
            return None
        self._reported, self._reported_at = results, tick
        self._reported_bytes = len(aside) + self._overhead
        return aside

    # For the subclass

    def _unpack(self, command: NumberedInput) -> Any:
        raise NotImplementedError

    def _refuse(self, error: Malformed) -> None:
        raise NotImplementedError

    def _name_spawn(self) -> bytes:
        raise NotImplementedError

    def _relay(self, entity: Entity, input: Any, tick: int) -> None:
        raise NotImplementedError
