"""Applies a player's inputs on the host, and reports the results for the client's prediction."""

from __future__ import annotations

from functools import partial
from weakref import WeakKeyDictionary

from replicast.kernel.bits import Malformed
from replicast.kernel.inputs.applier import InputApplierCore
from replicast.kernel.inputs.codec import SUBTICKS, InputCodec, InputField
from replicast.kernel.inputs.queue import InputQueue, NumberedInput
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.message_codec import pack_message, unpack_message
from replicast.nodes.shared.session import PACKET_OVERHEAD
from replicast.objects.input import Input
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.timeline.inputs import INPUT_WEIGHT, keep_presses

_codecs: WeakKeyDictionary[SharedSchema, InputCodec] = WeakKeyDictionary()


def codec_for(agreement: SharedSchema) -> InputCodec:
    """Return the codec that the players with this agreement share.

    It leaves out an input that has references to resolve, or fields that the other build lacks.
    """
    if agreement not in _codecs:
        classes = {
            each.code: (
                each.class_layout.cls,
                [InputField(name, field.kind) for name, field in each.fields.items()],
            )
            for each in agreement.messages
            if issubclass(each.class_layout.cls, Input)
            and len(each.fields) == len(each.class_layout.fields)
            and not any(field.kind.has_references for field in each.fields.values())
        }
        predicted = {each.index: each.predicted for each in agreement.classes if each.predicted}
        tags = notes.NOTES.index(notes.Inputs), notes.NOTES.index(notes.Correction)
        _codecs[agreement] = InputCodec(classes, predicted, tags, INPUT_WEIGHT)
    return _codecs[agreement]


class InputApplier(InputApplierCore):
    """Queues a player's inputs, runs them on the steered objects, and makes corrections."""

    _host: HostManager
    _hosted: HostedPlayer

    def __init__(self, host: HostManager, hosted: HostedPlayer) -> None:
        queue = InputQueue(hosted.limits.tick_rate, keep_presses)
        super().__init__(host, hosted, queue, codec_for(hosted.agreement), PACKET_OVERHEAD)

    def receive_note(self, note: notes.Inputs) -> None:
        """Queue the new inputs in a note that has waited its turn among the player's messages."""
        if self.receive(note.newest, note.commands, self._host.node.tick):
            self._hosted.spend(-1)  # inputs have their own limit, and are not messages

    def viewing(self, note: notes.Viewing) -> None:
        """Record which tick the client says that it is showing, for lag compensation."""
        self._hosted.view_delay = self._host.node.tick - note.subtick / SUBTICKS

    # The hooks that `InputApplierCore` calls

    def _unpack(self, command: NumberedInput) -> Input:
        hosted, post = self._hosted, notes.Post(*command.post)
        resolve = partial(self._host.resolve, hosted)
        input = unpack_message(post, hosted.agreement, resolve, hosted.player, INPUT_WEIGHT)
        if not isinstance(input, Input):
            raise Malformed(f"{type(input).__name__} is not an Input")
        return input

    def _refuse(self, error: Malformed) -> None:
        self._hosted.refuse(str(error))
        self._host.dispatcher.drain(self._player)

    def _name_spawn(self) -> bytes:
        self._spawns += 1
        return spawn_info.with_cause(self._player.id, self._number, self._spawns - 1)

    def _relay(self, entity: Entity, input: Input | None, tick: int) -> None:
        """Send an input to the other clients in the world, which predict the object with it."""
        for hosted in self._host.hosted_players_in(entity.world_state):
            packed = None if input is None else pack_message(input, hosted.agreement)
            if hosted is not self._hosted:
                note = notes.pack_note(notes.Command(entity.id, tick, packed and packed[0]))
                hosted.session.sender.queued_notes.append(QueuedNote(note, "reliable", (), entity))
