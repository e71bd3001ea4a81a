"""The server's side of the timeline: applying a player's inputs, and saying what came of it."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import family
from replicast.nodes.shared.message_codec import pack_message, unpack_message
from replicast.nodes.shared.session import PACKET_OVERHEAD
from replicast.objects.input import Input
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import store_of
from replicast.timeline.inputs import INPUT_WEIGHT, SUBTICKS, InputQueue, NumberedInput, read_inputs
from replicast.timeline.predicted_object import pack_state

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer

REMINDER: Final = 0.25  # seconds after which what has not changed is said again
USUAL_DELAY: Final = 2  # ticks that a client which has not said so is taken to draw behind
SHARE: Final = 1 / 3  # of a player's budget, which reports may take


class InputApplier:
    def __init__(self, hosted_player: HostedPlayer) -> None:
        self.queue = InputQueue(hosted_player.limits.tick_rate)
        self._hosted_player = hosted_player
        self._host = hosted_player.host
        self._reminder = max(1, round(REMINDER * hosted_player.limits.tick_rate))
        self._behind: float | None = None  # how many ticks ago the player's screen is
        self._told = notes.Correction(0, 0, 0, ())
        self._told_bytes = 0
        self._shared: Input | None = None

    def receive(self, note: notes.Inputs) -> None:
        queue, stats, tick = self.queue, self._host.node.stats, self._host.node.tick
        dropped, newest = queue.dropped, queue.newest
        try:
            if note.newest > tick and not queue.is_timely(note.newest, tick):
                raise Malformed("an input is numbered far in the future")
            for command in read_inputs(note, queue.newest):
                queue.newest = command.number
                if queue.is_timely(command.number, tick):
                    command.input = self._unpack(command)
                    queue.put(command)
                else:
                    queue.dropped += 1
            if queue.newest > newest and queue.is_timely(queue.newest, tick):
                self._hosted_player.refund()
        except Malformed:
            queue.dropped += 1
            raise
        finally:
            stats.inputs_dropped += queue.dropped - dropped

    def _unpack(self, command: NumberedInput) -> Input:
        hosted_player = self._hosted_player
        assert command.post is not None
        resolve = hosted_player.validator.resolve
        input = unpack_message(
            command.post, hosted_player.agreement, resolve, hosted_player.player, INPUT_WEIGHT
        )
        if not isinstance(input, Input):
            raise Malformed(f"{type(input).__name__} is not an Input")
        return input

    def viewing(self, note: notes.Viewing) -> None:
        self._behind = self._host.node.tick - note.subtick / SUBTICKS

    def seen(self) -> float:
        """The tick that the player was looking at, no further back than the server allows."""
        rate, tick = self._hosted_player.limits.tick_rate, self._host.node.tick
        behind = (
            self._hosted_player.link.rtt * rate + USUAL_DELAY
            if self._behind is None
            else self._behind
        )
        return max(0.0, tick - min(max(behind, 0), self._hosted_player.limits.max_rewind * rate))

    def _controlled(self) -> list[Entity]:
        hosted_player = self._hosted_player
        owned = (
            entity for entity in hosted_player.owned if hosted_player.plays_in(entity.world_state)
        )
        return [each for entity in owned for each in family(entity) if each.class_layout.control]

    def apply(self, tick: int) -> None:
        queue, stats = self.queue, self._host.node.stats
        dropped, missed = queue.dropped, queue.missed
        commands = queue.take(tick)
        stats.inputs_dropped += queue.dropped - dropped
        stats.inputs_missed += queue.missed - missed
        for command in commands:
            self._host.dispatcher.later(self._run, command, tick)
        self._host.dispatcher.drain(self._hosted_player.player)
        if not self._hosted_player.hello.replicate:  # nothing else tells such a client the time
            self.report(tick)

    def _run(self, command: NumberedInput, tick: int) -> None:
        host, player = self._host, self._hosted_player.player
        controlled = self._controlled()
        if command.input is not None:
            self._behind = tick - command.seen
            ordinals = itertools.count()
            host.cause = lambda: spawn_info.with_cause(player.id, command.number, next(ordinals))
        for entity in controlled:
            with host.guard():
                if entity.alive and entity.player is player:
                    entity.class_layout.control.run(
                        entity.body, command.input, 1 / self._hosted_player.limits.tick_rate
                    )
        host.cause = None
        if command.input is not None:
            host.dispatcher.fire(command.input)
        if command.input != self._shared or tick % self._reminder == 0:
            self._shared = command.input
            for entity in controlled:
                if entity.class_layout.control.shared and entity.alive:
                    self._share(entity, command.input, tick)

    def _share(self, entity: Entity, input: Input | None, tick: int) -> None:
        for hosted_player in self._host.hosted_players_in(entity.world_state):
            packed = None if input is None else pack_message(input, hosted_player.agreement)
            if hosted_player is not self._hosted_player:
                note = notes.pack_note(notes.Command(entity.id, tick, packed and packed[0]))
                hosted_player.session.sender.queued_notes.append(
                    QueuedNote(note, "reliable", (), entity)
                )

    def report(self, tick: int) -> None:
        """After the commit: the last input applied, and the exact values that it left."""
        hosted_player, told = self._hosted_player, self._told
        budget, seconds = (
            hosted_player.session.budget,
            (tick - told.tick) / hosted_player.limits.tick_rate,
        )
        if budget is not None and seconds * budget * SHARE < self._told_bytes:
            return  # the next one says all that this would
        states = []
        for entity in self._controlled():
            store = store_of(entity)
            agreed = hosted_player.agreement.by_index.get(store.index)
            if agreed is not None and agreed.predicted:
                jumped = max(store.tables[c.group].jumped_at[entity.row] for c in agreed.predicted)
                states.append((entity.id, jumped, pack_state(entity, agreed.predicted)))
        sender = hosted_player.session.sender
        note = notes.Correction(tick, sender.frames, self.queue.applied, tuple(states))
        worth_repeating = any(note[2:]) or not hosted_player.hello.replicate
        if note[2:] != told[2:] or (worth_repeating and tick - told.tick >= self._reminder):
            packed = notes.pack_note(note)
            self._told, self._told_bytes = note, len(packed) + PACKET_OVERHEAD
            sender.queued_notes.append(QueuedNote(packed, "unreliable"))
