"""All of a zone's sessions with other zones. One is opened when either side has a use for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final

from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.peering.neighbour import Neighbour
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.message_codec import pack_message
from replicast.nodes.shared.rpc import Invocation
from replicast.objects.message import Message
from replicast.replication import notes
from replicast.replication.sender import QueuedNote, Sender

IDLE: Final = 60.0  # seconds without a use, after which a session is dropped
WARM_UP: Final = 0.5  # seconds that a restored zone waits for its ghosts, at most


class Neighbours:
    """A zone's sessions with other zones, by name. `create` makes the session for a new name."""

    def __init__(
        self, create: Callable[[str], Neighbour], ghosts: Ghosts, outbox: ZoneOutbox
    ) -> None:
        self._all: dict[str, Neighbour] = {}
        self._create = create
        self._ghosts = ghosts
        self._outbox = outbox
        self._awaited: list[Neighbour] = []
        self._wait_until = 0.0

    def await_views(self, names: Iterable[str], now: float) -> None:
        """Start to wait for these zones to send their objects, for `WARM_UP` seconds at most.

        If a restored zone ticked at once, its players would lose sight of every ghost for a moment.
        """
        self._awaited = [self.named(name) for name in names]
        self._wait_until = now + WARM_UP

    def are_awaited(self, now: float) -> bool:
        """Return whether the wait that `await_views` began is still going on."""
        if self._awaited:
            pending = (n for n in self._awaited if n.tunnel is None or not n.applier.downloaded)
            self._awaited = list(pending) if now < self._wait_until else []
        return bool(self._awaited)

    def named(self, name: str) -> Neighbour:
        """Return the session with a zone, and create it if there is none."""
        if name not in self._all:
            self._all[name] = self._create(name)
        return self._all[name]

    def senders(self) -> list[Sender]:
        """Return the sender of each session that is connected."""
        return [each.session.sender for each in self._all.values() if each.tunnel is not None]

    def receive(self) -> None:
        """Apply what each of the other zones has sent."""
        for neighbour in list(self._all.values()):
            neighbour.receive()

    def run_timers(self, now: float) -> None:
        """Run each session's timers, and drop those that have been unused for `IDLE` seconds."""
        for name, neighbour in list(self._all.items()):
            neighbour.run_timers(now)
            if neighbour.chosen or self._ghosts.any_from(name) or name in self._outbox.pending:
                neighbour.used_at = now
            elif now - neighbour.used_at > IDLE:
                neighbour.reset()
                del self._all[name]

    def publish(self, now: float) -> None:
        """Send the tick's changes in each session."""
        for neighbour in self._all.values():
            neighbour.publish(now)

    def flush(self, now: float) -> None:
        """Publish each session's waiting datagrams on the bus."""
        for neighbour in self._all.values():
            tunnel = neighbour.tunnel
            if tunnel is not None and tunnel.channels.busy:
                tunnel.send(now)
            neighbour.flush(now, wanted=now - neighbour.used_at < IDLE / 2)

    # To the zones that send a ghost

    def request_resend(self, id: int) -> None:
        """Ask each zone that is sending an object to send the whole of it again."""
        for neighbour in self._all.values():
            if neighbour.tunnel is not None and neighbour.applier.is_sending(id):
                neighbour.session.sender.post(notes.Refresh(id))

    # To the zones that hold a ghost of one of this zone's objects

    def resend(self, entity: Entity) -> None:
        """Send the whole of an object again to each zone that holds it."""
        for neighbour in self._all.values():
            neighbour.resend(entity)

    def broadcast(self, call: Invocation) -> None:
        """Send a call to the zones that hold an object, or to all if it was spawned this tick."""
        for neighbour in self._all.values():
            if neighbour.holds(call.entity) or (neighbour.tunnel and not call.entity.born):
                neighbour.broadcast(call)

    def send_farewell(self, entity: Entity, message: Message) -> None:
        """Send the message that an object was despawned with to each zone that holds it."""
        for neighbour in self._all.values():
            if neighbour.holds(entity) and (packed := pack_message(message, neighbour.agreement)):
                note = notes.pack_note(notes.Farewell(entity.id, packed[0]))
                neighbour.session.sender.queued_notes.append(
                    QueuedNote(note, "reliable", packed[1], entity)
                )
