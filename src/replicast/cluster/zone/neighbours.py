"""All of a zone's sessions with other zones. One is opened when either side has a use for it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final

from replicast.cluster.bus import protocol
from replicast.cluster.zone.neighbour import Neighbour
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.message_codec import pack_message
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.replication import notes
from replicast.replication.sender import QueuedNote, Sender
from replicast.schema.calls import Signature

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

IDLE: Final = 60.0  # seconds without a use, after which a session is dropped
WARM_UP: Final = 0.5  # seconds, at most


class Neighbours:
    def __init__(self, zone: Zone) -> None:
        self.all: dict[str, Neighbour] = {}
        self._zone = zone
        self._awaited: list[Neighbour] = []
        self._patient_until = 0.0

    def await_views(self, names: Iterable[str]) -> None:
        """A restored zone's players would lose sight of all that it has not been relayed yet."""
        self._awaited = [self.named(name) for name in names if name != self._zone.name]
        self._patient_until = self._zone._network.now + WARM_UP

    def are_awaited(self, now: float) -> bool:
        if self._awaited:
            pending = (n for n in self._awaited if n.tunnel is None or not n.haunting.downloaded)
            self._awaited = list(pending) if now < self._patient_until else []
        return bool(self._awaited)

    def named(self, name: str) -> Neighbour:
        if name not in self.all:
            self.all[name] = Neighbour(self._zone, name)
        return self.all[name]

    def senders(self) -> list[Sender]:
        return [each.session.sender for each in self.all.values() if each.tunnel is not None]

    def hear(self, across: protocol.ZoneMessage, cargo: protocol.Cargo, now: float) -> None:
        self.named(across.zone).hear(across, cargo, now)

    def receive(self) -> None:
        for neighbour in list(self.all.values()):
            neighbour.receive()

    def run_timers(self, now: float) -> None:
        zone = self._zone
        for name, neighbour in list(self.all.items()):
            neighbour.run_timers(now)
            if neighbour.chosen or zone._ghosts.are_from(neighbour) or zone._ledger.owes(name):
                neighbour.used_at = now
            elif now - neighbour.used_at > IDLE:
                neighbour.give_up()
                del self.all[name]

    def publish(self, now: float) -> None:
        for neighbour in self.all.values():
            neighbour.publish(now)

    def flush(self, now: float) -> None:
        for neighbour in self.all.values():
            tunnel = neighbour.tunnel
            if tunnel is not None and tunnel.channels.busy:
                tunnel.send(now)
            neighbour.flush(now, wanted=now - neighbour.used_at < IDLE / 2)

    # For those that hold an object

    def resend(self, entity: Entity) -> None:
        for neighbour in self.all.values():
            neighbour.resend(entity)

    def echo(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        for neighbour in self.all.values():
            if neighbour.holds(entity) or (neighbour.tunnel and not entity.born):  # it may yet
                neighbour.echo(entity, signature, arguments, caller)

    def bid_farewell(self, entity: Entity, message: Message) -> None:
        for neighbour in self.all.values():
            if neighbour.holds(entity) and (packed := pack_message(message, neighbour.agreement)):
                note = notes.pack_note(notes.Farewell(entity.id, packed[0]))
                neighbour.session.sender.queued_notes.append(
                    QueuedNote(note, "reliable", packed[1], entity)
                )
