"""Applies a player's inputs on the host, and reports the results for the client's prediction."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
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

REPEAT_INTERVAL: Final = 0.25  # seconds after which an unchanged report or input is sent again
BUDGET_SHARE: Final = 1 / 3  # the most of a player's budget that reports may take


class InputApplier:
    """Queues a player's inputs, runs them on the steered objects, and sends corrections."""

    def __init__(self, host: HostManager, hosted: HostedPlayer) -> None:
        self.queue = InputQueue(hosted.limits.tick_rate)
        self._hosted = hosted
        self._host = host
        self._resolve = partial(host.resolve, hosted)
        self._repeat_ticks = max(1, round(REPEAT_INTERVAL * hosted.limits.tick_rate))
        self._reported = notes.Correction(0, 0, 0, ())
        self._reported_bytes = 0
        self._shared: Input | None = None

    def receive(self, note: notes.Inputs) -> None:
        """Queue the new inputs in a note. Those that are too early or too late are dropped."""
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
                self._hosted.spend(-1)  # inputs have their own limit, and are not messages
        except Malformed:
            queue.dropped += 1
            raise
        finally:
            stats.inputs_dropped += queue.dropped - dropped

    def _unpack(self, command: NumberedInput) -> Input:
        hosted = self._hosted
        assert command.post is not None
        input = unpack_message(
            command.post, hosted.agreement, self._resolve, hosted.player, INPUT_WEIGHT
        )
        if not isinstance(input, Input):
            raise Malformed(f"{type(input).__name__} is not an Input")
        return input

    def viewing(self, note: notes.Viewing) -> None:
        """Record which tick the client says that it is showing, for lag compensation."""
        self._hosted.view_delay = self._host.node.tick - note.subtick / SUBTICKS

    def _controlled(self) -> list[Entity]:
        hosted = self._hosted
        owned = (entity for entity in hosted.owned if hosted.plays_in(entity.world_state))
        return [each for entity in owned for each in family(entity) if each.class_layout.control]

    def apply(self, tick: int) -> None:
        """Run the inputs that are due in this tick, and dispatch each to the game's handlers."""
        queue, stats = self.queue, self._host.node.stats
        dropped, missed = queue.dropped, queue.missed
        commands = queue.take(tick)
        stats.inputs_dropped += queue.dropped - dropped
        stats.inputs_missed += queue.missed - missed
        for command in commands:
            self._host.dispatcher.later(self._run, command, tick)
        self._host.dispatcher.drain(self._hosted.player)
        if not self._hosted.hello.replicate:  # nothing else tells such a client the time
            self.report(tick)

    def _run(self, command: NumberedInput, tick: int) -> None:
        host, player = self._host, self._hosted.player
        controlled = self._controlled()
        if command.input is not None:
            self._hosted.view_delay = tick - command.seen
            ordinals = itertools.count()
            host.cause = lambda: spawn_info.with_cause(player.id, command.number, next(ordinals))
        for entity in controlled:
            with host.guard():
                if entity.alive and entity.player is player:
                    entity.class_layout.control.run(
                        entity.body, command.input, 1 / self._hosted.limits.tick_rate
                    )
        host.cause = None
        if command.input is not None:
            host.dispatcher.fire(command.input)
        if command.input != self._shared or tick % self._repeat_ticks == 0:
            self._shared = command.input
            for entity in controlled:
                if entity.class_layout.control.shared and entity.alive:
                    self._share(entity, command.input, tick)

    def _share(self, entity: Entity, input: Input | None, tick: int) -> None:
        """Send an input to the other clients in the world, which predict the object with it."""
        for hosted in self._host.hosted_players_in(entity.world_state):
            packed = None if input is None else pack_message(input, hosted.agreement)
            if hosted is not self._hosted:
                note = notes.pack_note(notes.Command(entity.id, tick, packed and packed[0]))
                hosted.session.sender.queued_notes.append(QueuedNote(note, "reliable", (), entity))

    def report(self, tick: int) -> None:
        """Tell the client its last applied input, and the exact values that resulted.

        Call this after the tick's commit.
        """
        hosted, last = self._hosted, self._reported
        budget, seconds = hosted.session.budget, (tick - last.tick) / hosted.limits.tick_rate
        if budget is not None and seconds * budget * BUDGET_SHARE < self._reported_bytes:
            return  # the next report will include everything in this one
        states = []
        for entity in self._controlled():
            store = store_of(entity)
            agreed = hosted.agreement.by_index.get(store.index)
            if agreed is not None and agreed.predicted:
                jumped = max(store.tables[c.group].jumped_at[entity.row] for c in agreed.predicted)
                states.append((entity.id, jumped, pack_state(entity, agreed.predicted)))
        sender = hosted.session.sender
        note = notes.Correction(tick, sender.frames, self.queue.applied, tuple(states))
        worth_repeating = any(note[2:]) or not hosted.hello.replicate
        if note[2:] != last[2:] or (worth_repeating and tick - last.tick >= self._repeat_ticks):
            packed = notes.pack_note(note)
            self._reported, self._reported_bytes = note, len(packed) + PACKET_OVERHEAD
            sender.queued_notes.append(QueuedNote(packed, "unreliable"))
