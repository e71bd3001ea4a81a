"""Records a node's world, tick by tick."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.api import ClientApi
from replicast.nodes.shared.base import Node
from replicast.nodes.shared.message_codec import pack_message, pack_values
from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.objects.world import World
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Signature
from replicast.schema.roles import EVERYONE
from replicast.tools.attachment import Attachment, require_node
from replicast.tools.recording.encoder import BOUNDLESS, RecordEncoder
from replicast.tools.recording.file import FileWriter
from replicast.tools.recording.saved_schema import blueprint
from replicast.tools.recording.world_copy import WorldCopy

log = logging.getLogger(__name__)


class Recorder(Attachment):
    """Writes `node`'s world to `path`, from the next tick until either of them is closed.

    On a host that is everything, secrets included, and elsewhere what that node sees. `world`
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
        schema = node._manager.schema
        self._path = Path(path).expanduser()
        self._file = FileWriter(self._path, overwrite)
        self._world_state = (world or node.world)._world_state
        self._agreement = SharedSchema(schema, schema._description, BOUNDLESS)
        self._error: Exception | None = None
        self._tape: RecordEncoder | None = None
        self._tick = 0
        self._queued_notes: list[QueuedNote] = []
        # Away from the host, a tick is known to be over only when the next has been applied.
        self._shadow: WorldCopy | None = None
        self._shadowed: tuple[list[QueuedNote], Sequence[Player]] = ([], ())
        self._attach(node)
        for kind in (events.Joined, events.Left, events.Despawned, Message):
            node._manager.dispatcher.add(kind, None, self._hear)
        self._guarded(self._file.begin, json.dumps(blueprint(schema)).encode())

    @property
    def closed(self) -> bool:
        """Whether it has been closed, or has stopped for an `error`."""
        return self not in self._node._observers

    @property
    def error(self) -> Exception | None:
        """What stopped it, such as a full disk. The file opens up to its last whole tick."""
        return self._error

    def close(self) -> None:
        """Stop, and finish the file with its index."""
        if not self.closed:
            self._guarded(self._finish)
            self._stop()

    def _finish(self) -> None:
        self._drop_shadow()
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
            self._node._manager.dispatcher.remove(self._hear)
            if self._shadow is not None:
                self._shadow.close()
            self._tape = self._shadow = None
            self._file.close()

    # What a client would be told beside the objects

    def _hear(self, event: Any) -> None:
        match event:
            case events.Joined(player):
                self._post(notes.Arrived(player.id, player.name))
            case events.Left(player, reason):
                self._post(notes.Departed(player.id, reason.cause.value))
            case events.Despawned(obj, _, message):
                if message is not None and (packed := pack_message(message, self._agreement)):
                    self._post(notes.Farewell(obj.net.id, packed[0]))
            case Message():
                if isinstance(self._node, ClientApi) or not self._node._manager.hosting:
                    self._broadcast(event)
            case _ if self._shadow is not None:
                self._shadow.hear(event)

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

    def _committed(self) -> None:
        if self._world_state in self._node._manager.world_states:
            self._guarded(self._write_hosted)
        else:  # its world has been removed
            self.close()

    def _write_hosted(self) -> None:
        if self._shadow is not None:
            self._drop_shadow()
        node, queued_notes, self._queued_notes = self._node, self._queued_notes, []
        self._tick = max(self._tick, node.tick)
        tape = self._tape_for(self._world_state)
        tape.write(
            self._tick, node.tick, queued_notes + self._locate(tape, node.players), node.players
        )

    def _updated(self) -> None:
        if not self._node._manager.hosting and (self._shadow is not None or self._node.ready):
            self._guarded(self._follow)

    def _follow(self) -> None:
        node = self._node
        if self._shadow is None:
            self._shadow = WorldCopy(self._world_state, node._manager.schema)
            self._watch_objects()
        elif node.tick > self._tick:
            self._write_shadowed(self._shadow)
        self._shadow.follow()
        self._tick = max(self._tick, node.tick)
        self._shadowed, self._queued_notes = (
            (self._shadowed[0] + self._queued_notes, node.players),
            [],
        )

    def _watch_objects(self) -> None:
        manager = self._node._manager
        if (None, self._hear) not in manager.dispatcher.handlers(events.Changed):
            for kind in (events.Spawned, events.Changed, events.OwnerChanged):
                manager.dispatcher.add(kind, None, self._hear)
            manager.watch_changes()

    def _write_shadowed(self, shadow: WorldCopy) -> None:
        (queued_notes, players), self._shadowed = self._shadowed, ([], ())
        shadow.commit()
        tape = self._tape_for(shadow.world_state)
        tape.write(self._tick, shadow.commits, queued_notes + self._locate(tape, players), players)
        shadow.world_state.finish_tick()

    def _drop_shadow(self) -> None:
        shadow, self._shadow = self._shadow, None
        if shadow is not None:
            shadow.close()
            self._write_shadowed(shadow)

    def _locate(self, tape: RecordEncoder, players: Sequence[Player]) -> list[QueuedNote]:
        here = set(self._world_state.world.players)
        absent = set(self._node.players) - here
        return tape.locate(tuple(player.id for player in players if player in absent))

    def _tape_for(self, world_state: WorldState) -> RecordEncoder:
        if self._tape is None or self._tape.world_state is not world_state:
            self._tape = RecordEncoder(self._file, world_state, self._agreement)
        return self._tape
