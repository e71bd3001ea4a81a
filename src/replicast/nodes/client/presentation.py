"""The client's side of the timeline: what is shown in each update, and of which moment.

Only a schema with smooth fields or inputs has one. An update takes off what was drawn last time,
presents the ticks that are due, draws the others between their states, and predicts its own.
"""

from __future__ import annotations

import math
from typing import Any

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.client.predicted_spawns import PredictedSpawns
from replicast.nodes.shared.message_codec import as_read, pack_message, unpack_message
from replicast.objects.input import Input
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.stats import Stats
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.timeline.inputs import SUBTICKS, InputLog
from replicast.timeline.interpolation import Interpolation, Smoothing
from replicast.timeline.movement import MovementRunner
from replicast.timeline.playout import DelayedReceiver, Playout
from replicast.timeline.prediction import Predictor
from replicast.timeline.remote_prediction import RemotePredictor
from replicast.timeline.transitions import Transitions


class Presentation:
    def __init__(self, client_manager: ClientManager, follower: FrameApplier, rate: float) -> None:
        world_state, agreement = client_manager.world_state, client_manager.agreement
        self.log = InputLog(rate)
        self.stage = MovementRunner(1 / rate, client_manager.guard)
        self.predicted_spawns = PredictedSpawns(client_manager)
        self.presenter = DelayedReceiver(world_state, agreement, follower, NO_LIMIT)
        self._transitions = Transitions()
        self.predictor = Predictor(
            world_state, agreement, self.stage, self.log, self.presenter, self._transitions
        )
        self.playout = Playout(
            world_state, agreement, self.presenter, self.predictor.corrected, self._foresee
        )
        self.puppets = RemotePredictor(
            self.stage, self.presenter, self._transitions, world_state.window
        )
        self.screen = Interpolation(self.playout, agreement, follower, rate)
        self.clock = self.screen.clock
        self.shown = 0.0  # the tick on the player's screen
        self._client_manager = client_manager
        self._follower = follower
        self._dt = 1 / rate
        self._looked = 0.0  # and before this update, when the player did what is now to be sent

    def update(self, now: float, stats: Stats, smoothing: Smoothing, prediction: bool) -> None:
        screen, client_manager = self.screen, self._client_manager
        screen.advance(now, stats.rtt, stats.loss, smoothing)
        self._looked = self.shown
        self.shown = screen.due if screen.due < math.inf else self.playout.scout.tick
        self._transitions.remember(self.predictor.candidates())
        self._present(screen.due if self._follower.downloaded else math.inf)
        if self.predicted_spawns.guesses:
            self.predicted_spawns.withdraw(self.predictor.latest, self.presenter.frames)
        self.predictor.cast(prediction)
        self.puppets.cast(smoothing != "off", client_manager.player_id, self.shown)
        self.stage.save()
        screen.draw(smoothing)
        self.stage.cover()
        self.puppets.draw(self.shown, screen.elapsed)
        self._predict(screen.elapsed)
        self._transitions.draw(screen.elapsed, self.predictor.lead_over(self.shown) * self._dt)
        stats.corrections = self.predictor.corrections

    def catch_up(self) -> None:
        """Present all that has arrived, and draw nothing over it."""
        self._present(math.inf)
        self.stage.save()

    def _present(self, time: float) -> None:
        self._transitions.restore()
        self.stage.restore()
        self.screen.restore()
        self.screen.present(time)

    def close(self) -> None:
        """The host has gone, and nothing that was predicted will be confirmed."""
        self.catch_up()
        self.predicted_spawns.withdraw_all()

    def _predict(self, elapsed: float) -> None:
        predictor, log, sender = self.predictor, self.log, self._client_manager.sender
        predictor.reconcile()
        ready = self._follower.ready and self.clock.started
        commands = log.take(self.clock.arrival, self._looked) if ready else []
        for command in commands:
            assert command.input is not None
            packed = pack_message(command.input, self._client_manager.agreement)
            command.post = packed and packed[0]
            predictor.run(command)
        if commands:
            sender.queued_notes.append(QueuedNote(notes.pack_note(log.note()), "unreliable"))
        actors = list(predictor.actors.values())
        self.stage.draw(actors, log.current, self.clock.arrival % 1, elapsed)

    # For the rest of the client

    def sample(self, input: Input) -> None:
        client_manager = self._client_manager
        read = as_read(
            input,
            client_manager.agreement,
            client_manager.world_state.references.resolve,
            client_manager.player,
        )
        if read is not None:
            self.log.sample(read, self.shown)

    def stamp(self, queued_notes: list[QueuedNote]) -> None:
        """Put the moment that the player saw before their messages, for a rewind to go to."""
        if self.playout.smoothers and any(
            queued_note.delivery == "reliable" for queued_note in queued_notes
        ):
            viewing = notes.Viewing(max(0, round(self._looked * SUBTICKS)))
            queued_notes.insert(0, QueuedNote(notes.pack_note(viewing)))

    def spawn(self, obj: Replica, owner: Player | None) -> None:
        """From a movement method. Only the first run of the player's own input spawns anything."""
        if self.stage.number:
            entity = self.predicted_spawns.spawn(obj, owner, self.stage.number)
            if entity.class_layout.control and entity.owner == self._client_manager.player_id:
                self.predictor.add(entity)

    def command(self, note: notes.Command) -> None:
        client_manager = self._client_manager
        entity, resolve = (
            client_manager.world_state.entities.get(note.target),
            client_manager.world_state.references.resolve,
        )
        input = note.input and unpack_message(note.input, client_manager.agreement, resolve, None)
        if not isinstance(input, Input | None):
            raise Malformed("a command is not an Input")
        if (
            entity is not None
            and entity.class_layout.control
            and entity.owner != client_manager.player_id
        ):
            self.puppets.command(entity, note.tick, input)

    def _foresee(self, note: notes.Command) -> None:
        """To draw part of a puppet's next tick takes that tick's command, before it is due."""
        if self._client_manager.world_state.entities.get(note.target) in self.stage.actors:
            self.command(note)

    def newest(self, entity: Entity, column: Column) -> Any:
        return None if column.kind.form == "blob" else self.playout.newest(entity, column)
