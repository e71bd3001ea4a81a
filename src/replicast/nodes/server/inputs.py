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
    def __init__(self, guest: HostedPlayer) -> None:
        self.queue = InputQueue(guest.limits.tick_rate)
        self._guest = guest
        self._host = guest.host
        self._reminder = max(1, round(REMINDER * guest.limits.tick_rate))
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
                self._guest.refund()
        except Malformed:
            queue.dropped += 1
            raise
        finally:
            stats.inputs_dropped += queue.dropped - dropped

    def _unpack(self, command: NumberedInput) -> Input:
        guest = self._guest
        assert command.post is not None
        resolve = guest.customs.resolve
        input = unpack_message(command.post, guest.agreement, resolve, guest.player, INPUT_WEIGHT)
        if not isinstance(input, Input):
            raise Malformed(f"{type(input).__name__} is not an Input")
        return input

    def viewing(self, note: notes.Viewing) -> None:
        self._behind = self._host.node.tick - note.subtick / SUBTICKS

    def seen(self) -> float:
        """The tick that the player was looking at, no further back than the server allows."""
        rate, tick = self._guest.limits.tick_rate, self._host.node.tick
        behind = self._guest.link.rtt * rate + USUAL_DELAY if self._behind is None else self._behind
        return max(0.0, tick - min(max(behind, 0), self._guest.limits.max_rewind * rate))

    def _controlled(self) -> list[Entity]:
        guest = self._guest
        owned = (entity for entity in guest.owned if guest.plays_in(entity.home))
        return [each for entity in owned for each in family(entity) if each.shape.control]

    def apply(self, tick: int) -> None:
        queue, stats = self.queue, self._host.node.stats
        dropped, missed = queue.dropped, queue.missed
        commands = queue.take(tick)
        stats.inputs_dropped += queue.dropped - dropped
        stats.inputs_missed += queue.missed - missed
        for command in commands:
            self._host.announcer.later(self._run, command, tick)
        self._host.announcer.drain(self._guest.player)
        if not self._guest.hello.replicate:  # nothing else tells such a client the time
            self.report(tick)

    def _run(self, command: NumberedInput, tick: int) -> None:
        host, player = self._host, self._guest.player
        controlled = self._controlled()
        if command.input is not None:
            self._behind = tick - command.seen
            ordinals = itertools.count()
            host.cause = lambda: spawn_info.with_cause(player.id, command.number, next(ordinals))
        for entity in controlled:
            with host.guard():
                if entity.alive and entity.player is player:
                    entity.shape.control.run(
                        entity.body, command.input, 1 / self._guest.limits.tick_rate
                    )
        host.cause = None
        if command.input is not None:
            host.announcer.fire(command.input)
        if command.input != self._shared or tick % self._reminder == 0:
            self._shared = command.input
            for entity in controlled:
                if entity.shape.control.shared and entity.alive:
                    self._share(entity, command.input, tick)

    def _share(self, entity: Entity, input: Input | None, tick: int) -> None:
        for guest in self._host.guests_in(entity.home):
            packed = None if input is None else pack_message(input, guest.agreement)
            if guest is not self._guest:
                note = notes.pack_note(notes.Command(entity.id, tick, packed and packed[0]))
                guest.session.sender.letters.append(QueuedNote(note, "reliable", (), entity))

    def report(self, tick: int) -> None:
        """After the commit: the last input applied, and the exact values that it left."""
        guest, told = self._guest, self._told
        budget, seconds = guest.session.budget, (tick - told.tick) / guest.limits.tick_rate
        if budget is not None and seconds * budget * SHARE < self._told_bytes:
            return  # the next one says all that this would
        states = []
        for entity in self._controlled():
            store = store_of(entity)
            agreed = guest.agreement.by_index.get(store.index)
            if agreed is not None and agreed.predicted:
                jumped = max(store.tables[c.group].jumped_at[entity.row] for c in agreed.predicted)
                states.append((entity.id, jumped, pack_state(entity, agreed.predicted)))
        sender = guest.session.sender
        note = notes.Correction(tick, sender.frames, self.queue.applied, tuple(states))
        worth_repeating = any(note[2:]) or not guest.hello.replicate
        if note[2:] != told[2:] or (worth_repeating and tick - told.tick >= self._reminder):
            packed = notes.pack_note(note)
            self._told, self._told_bytes = note, len(packed) + PACKET_OVERHEAD
            sender.letters.append(QueuedNote(packed, "unreliable"))
