"""Records a node's world, tick by tick."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from replicast.introspection import description_of, has_observer, manager_of, world_state_of
from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.api import ClientApi
from replicast.nodes.shared.message_codec import pack_message, pack_values
from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.schema_comparison import Counterpart, SharedSchema
from replicast.objects.world import World
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Signature
from replicast.schema.roles import EVERYONE
from replicast.tools.attachment import Attachment, require_node
from replicast.tools.recording.encoder import BOUNDLESS, RecordEncoder
from replicast.tools.recording.file import FileWriter
from replicast.tools.recording.saved_schema import save_schema
from replicast.tools.recording.world_copy import WorldCopy

log = logging.getLogger(__name__)


class Recorder(Attachment):
    """Records `node`'s world to `path`, from the next tick until the recorder or node is closed.

    A host records everything, secrets included. Any other node records what it sees. `world`
    chooses among a server's worlds. A file that exists is replaced only with `overwrite`.
    """

    def __init__(
        self,
        node: Node,
        /,
        path: str | os.PathLike[str],
        *,
        world: World | None = None,
        overwrite: bool = False,
    ) -> None:
        require_node(node, "a Recorder")
        if world is not None and (not isinstance(world, World) or world.node is not node):
            raise ValueError(f"{world!r} is not one of this node's worlds")
        schema = manager_of(node).schema
        self._path = Path(path).expanduser()
        self._file = FileWriter(self._path, overwrite)
        self._world_state = world_state_of(world or node.world)
        self._agreement = SharedSchema(
            schema, description_of(schema), BOUNDLESS, Counterpart.STORED
        )
        self._error: Exception | None = None
        self._encoder: RecordEncoder | None = None
        self._tick = 0
        self._queued_notes: list[QueuedNote] = []
        # Away from the host, a tick is known to be over only when the next has been applied.
        self._copy: WorldCopy | None = None
        self._pending: tuple[list[QueuedNote], Sequence[Player]] = ([], ())
        self._attach(node)
        for kind in (events.Joined, events.Left, events.Despawned, Message):
            manager_of(node).dispatcher.add(kind, None, self._on_event)
        self._guarded(self._file.begin, json.dumps(save_schema(schema)).encode())

    @property
    def closed(self) -> bool:
        """Whether the recorder has been closed, or has stopped because of an `error`."""
        return not has_observer(self._node, self)

    @property
    def error(self) -> Exception | None:
        """The error that stopped the recorder, such as a full disk, or None.

        The file can still be played up to its last whole tick.
        """
        return self._error

    def close(self) -> None:
        """Stop recording, and finish the file with its index."""
        if not self.closed:
            self._guarded(self._finish)
            self._stop()

    def _finish(self) -> None:
        self._drop_copy()
        self._file.finish()
        self._file.close()

    def _guarded(self, write: Callable[..., None], *arguments: Any) -> None:
        try:
            write(*arguments)
        except Exception as error:  # whatever it is, it must not stop the game
            self._error = error
            stopped = "the recording to %s has stopped at tick %d: %s"
            log.error(
                stopped, self._path, self._tick, error, exc_info=not isinstance(error, OSError)
            )
            self._stop()

    def _stop(self) -> None:
        if self._detach():
            manager_of(self._node).dispatcher.remove(self._on_event)
            if self._copy is not None:
                self._copy.close()
            self._encoder = self._copy = None
            self._file.close()

    # What a client would be told beside the objects

    def _on_event(self, event: Any) -> None:
        match event:
            case events.Joined(player):
                self._post(notes.Arrived(player.id, player.name))
            case events.Left(player, reason):
                self._post(notes.Departed(player.id, reason.cause.value))
            case events.Despawned(obj, _, message):
                if message is not None and (packed := pack_message(message, self._agreement)):
                    self._post(notes.Farewell(obj.net.id, packed[0]))
            case Message():
                if isinstance(self._node, ClientApi) or not manager_of(self._node).hosting:
                    self._broadcast(event)
            case _ if self._copy is not None:
                self._copy.on_event(event)

    def _broadcast(self, message: Message) -> None:
        if packed := pack_message(message, self._agreement):
            self._post(packed[0])

    def _called(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        if signature.call.to is EVERYONE and entity.world_state is self._world_state:
            data, _ = pack_values(signature.parameters, arguments)
            index = sorted(entity.class_layout.calls).index(signature.name)
            self._post(notes.Invoke(entity.id, index, 0, caller.id if caller else 0, data))

    def _post(self, note: tuple[Any, ...]) -> None:
        self._queued_notes.append(QueuedNote(notes.pack_note(note)))

    # Ticks

    def _followed_worlds(self) -> list[WorldState]:
        return [self._world_state]

    def _committed(self) -> None:
        if not self._world_state.removed:
            self._guarded(self._write_hosted)
        else:  # its world has been removed
            self.close()

    def _write_hosted(self) -> None:
        if self._copy is not None:
            self._drop_copy()
        node, queued_notes, self._queued_notes = self._node, self._queued_notes, []
        self._tick = max(self._tick, node.tick)
        encoder = self._encoder_for(self._world_state)
        encoder.write(
            self._tick, node.tick, queued_notes + self._locate(encoder, node.players), node.players
        )

    def _updated(self) -> None:
        if not manager_of(self._node).hosting and (self._copy is not None or self._node.ready):
            self._guarded(self._follow)

    def _follow(self) -> None:
        node = self._node
        if self._copy is None:
            self._copy = WorldCopy(self._world_state, manager_of(node).schema)
            self._watch_objects()
        elif node.tick > self._tick:
            self._write_copy(self._copy)
        self._copy.follow()
        self._tick = max(self._tick, node.tick)
        self._pending = self._pending[0] + self._queued_notes, node.players
        self._queued_notes = []

    def _watch_objects(self) -> None:
        manager = manager_of(self._node)
        if (None, self._on_event) not in manager.dispatcher.handlers(events.Changed):
            for kind in (events.Spawned, events.Changed, events.OwnerChanged):
                manager.dispatcher.add(kind, None, self._on_event)
            manager.watch_changes()

    def _write_copy(self, copy: WorldCopy) -> None:
        (queued_notes, players), self._pending = self._pending, ([], ())
        copy.commit()
        encoder = self._encoder_for(copy.world_state)
        encoder.write(
            self._tick, copy.commits, queued_notes + self._locate(encoder, players), players
        )
        copy.world_state.finish_tick()

    def _drop_copy(self) -> None:
        copy, self._copy = self._copy, None
        if copy is not None:
            copy.close()
            self._write_copy(copy)

    def _locate(self, encoder: RecordEncoder, players: Sequence[Player]) -> list[QueuedNote]:
        here = set(self._world_state.world.players)
        absent = set(self._node.players) - here
        return encoder.locate(tuple(player.id for player in players if player in absent))

    def _encoder_for(self, world_state: WorldState) -> RecordEncoder:
        if self._encoder is None or self._encoder.world_state is not world_state:
            self._encoder = RecordEncoder(self._file, world_state, self._agreement)
        return self._encoder
