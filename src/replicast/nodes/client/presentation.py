"""The client's side of the timeline, which decides what each update shows.

A client has a presentation only if its schema has smooth fields or inputs. Each update removes the
values that were drawn last time, applies the ticks that are due, interpolates other players'
objects, and predicts the player's own.
"""

from __future__ import annotations

import math
from typing import Protocol

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.inputs.codec import SUBTICKS
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.client.predicted_spawns import PredictedSpawns
from replicast.nodes.shared.message_codec import as_read, pack_message, unpack_message
from replicast.objects.input import Input
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.stats import Stats
from replicast.replication import notes
from replicast.replication.receiver import Listener, Rights
from replicast.replication.sender import QueuedNote
from replicast.timeline.inputs import InputLog
from replicast.timeline.interpolation import Interpolation, Smoothing
from replicast.timeline.movement import MovementRunner
from replicast.timeline.playout import DelayedReceiver, Playout
from replicast.timeline.prediction import Predictor
from replicast.timeline.remote_prediction import RemotePredictor
from replicast.timeline.transitions import Transitions


class Applier(Listener, Rights, Protocol):
    """What a presentation needs of the `FrameApplier`, which applies the frames that are due."""

    ready: bool
    downloaded: bool


class Presentation:
    """Runs a client's playout buffer, interpolation and prediction in the right order."""

    def __init__(self, manager: ClientManager, applier: Applier, rate: float) -> None:
        world_state, agreement = manager.world_state, manager.agreement
        self.log = InputLog(rate)
        self.movement = MovementRunner(1 / rate, manager.guard)
        self.predicted_spawns = PredictedSpawns(manager)
        self.receiver = DelayedReceiver(world_state, agreement, applier, NO_LIMIT)
        self._transitions = Transitions()
        self.predictor = Predictor(
            world_state, agreement, self.movement, self.log, self.receiver, self._transitions
        )
        self.playout = Playout(
            world_state,
            agreement,
            self.receiver,
            self.predictor.on_correction,
            self._preview_command,
        )
        self.remote_predictor = RemotePredictor(
            self.movement, self.receiver, self._transitions, world_state.window
        )
        self.interpolation = Interpolation(self.playout, agreement, applier, rate)
        self.clock = self.interpolation.clock
        self.shown = 0.0  # the tick on the player's screen
        self._manager = manager
        self._applier = applier
        self._dt = 1 / rate
        self._last_shown = 0.0  # the tick shown before this update, when the player last acted

    def update(self, now: float, stats: Stats, smoothing: Smoothing, prediction: bool) -> None:
        """Apply the ticks that are due at `now`, then write the values to draw into the objects."""
        interpolation, manager = self.interpolation, self._manager
        interpolation.advance(now, stats.rtt, stats.loss, smoothing)
        self._last_shown = self.shown
        self.shown = (
            interpolation.due if interpolation.due < math.inf else self.playout.lookahead.tick
        )
        self._transitions.remember(self.predictor.candidates())
        self._present(interpolation.due)
        if self.predicted_spawns.pending:
            self.predicted_spawns.withdraw(self.predictor.latest, self.receiver.frames)
        self.predictor.select_objects(prediction)
        self.remote_predictor.select_objects(smoothing != "off", manager.player_id, self.shown)
        self.movement.save()
        interpolation.draw(smoothing)
        self.movement.write_simulated()
        self.remote_predictor.draw(self.shown, interpolation.elapsed)
        self._predict(interpolation.elapsed)
        self._transitions.draw(
            interpolation.elapsed, self.predictor.lead_over(self.shown) * self._dt
        )
        stats.corrections = self.predictor.corrections

    def catch_up(self) -> None:
        """Apply everything that has arrived, due or not, with no interpolation or prediction."""
        self._present(math.inf)
        self.movement.save()

    def _present(self, time: float) -> None:
        self._transitions.restore()
        self.movement.restore()
        self.interpolation.restore()
        # A download does not wait until it is due, but what came behind it does.
        while not self._applier.downloaded and (tick := self.playout.next_tick) is not None:
            self.interpolation.present(tick)
        self.interpolation.present(time)

    def close(self) -> None:
        """Apply what has arrived and despawn the predicted spawns, because the host has gone."""
        self.catch_up()
        self.predicted_spawns.withdraw_all()

    def _predict(self, elapsed: float) -> None:
        predictor, log, sender = self.predictor, self.log, self._manager.sender
        predictor.reconcile()
        ready = self._applier.ready and self.clock.started
        commands = log.take(self.clock.arrival, self._last_shown) if ready else []
        for command in commands:
            assert command.input is not None
            packed = pack_message(command.input, self._manager.agreement)
            command.post = packed and packed[0]
            predictor.run(command)
        if commands:
            sender.queued_notes.append(QueuedNote(notes.pack_note(log.note()), "unreliable"))
        objects = list(predictor.objects.values())
        self.movement.draw(objects, log.current, self.clock.arrival % 1, elapsed)

    # For the rest of the client

    def sample(self, input: Input) -> None:
        """Record the player's input, rounded as the host will read it."""
        manager = self._manager
        resolve = manager.world_state.references.resolve
        read = as_read(input, manager.agreement, resolve, manager.player)
        if read is not None:
            self.log.sample(read, self.shown)

    def stamp(self, queued_notes: list[QueuedNote]) -> None:
        """Put the tick that the player saw before their reliable notes, for lag compensation."""
        if self.playout.interpolators and any(
            queued_note.delivery == "reliable" for queued_note in queued_notes
        ):
            viewing = notes.Viewing(max(0, round(self._last_shown * SUBTICKS)))
            queued_notes.insert(0, QueuedNote(notes.pack_note(viewing)))

    def spawn(self, obj: Replica, owner: Player | None) -> None:
        """Spawn from a movement method. Only the first run of the player's own input spawns."""
        if self.movement.number:
            entity = self.predicted_spawns.spawn(obj, owner, self.movement.number)
            if entity.class_layout.control and entity.owner == self._manager.player_id:
                self.predictor.add(entity)

    def command(self, note: notes.Command) -> None:
        """Pass another player's input, which the host has relayed, to the remote predictor."""
        manager = self._manager
        entity = manager.world_state.entities.get(note.target)
        resolve = manager.world_state.references.resolve
        input = note.input and unpack_message(note.input, manager.agreement, resolve, None)
        if not isinstance(input, Input | None):
            raise Malformed("a command is not an Input")
        if entity is not None and entity.class_layout.control and entity.owner != manager.player_id:
            self.remote_predictor.command(entity, note.tick, input)

    def _preview_command(self, note: notes.Command) -> None:
        """Take a command on arrival, since drawing part of a tick needs it before it is due."""
        if self._manager.world_state.entities.get(note.target) in self.movement.objects:
            self.command(note)
