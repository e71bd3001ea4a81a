"""One zone's session with another: the same sender and receiver as a server and a client have.

Each sends the other a view of those of its own objects that `chosen` lists, and never a ghost. So
every object comes straight from its one zone, and no shape of cluster can bring it round twice.
"""

from __future__ import annotations

import logging
import math
from collections import deque
from typing import TYPE_CHECKING, Any, Final

from replicast.cluster.zone.ghost_applier import GhostApplier
from replicast.cluster.zone.manager import is_ghost
from replicast.cluster.zone.protocol import (
    ENVELOPES,
    BroadcastCall,
    ForwardedMessage,
    GhostVisibility,
    enveloped,
)
from replicast.cluster.zone.tunnel import BACKLOG, ZoneTunnel
from replicast.kernel.bits import Malformed
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.link import Tunnel
from replicast.nodes.shared.manager import family
from replicast.nodes.shared.message_codec import pack_message, unpack_message, unpack_values
from replicast.nodes.shared.rpc import Respond, responder, signature_of
from replicast.nodes.shared.session import Session
from replicast.objects.message import Message
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.replication import notes
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.sender import QueuedNote, Sender, routes_for
from replicast.schema.calls import Signature
from replicast.storage.snapshots import pack_groups

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

log = logging.getLogger(__name__)

MAX_HELD: Final = 65_536  # calls and messages that wait behind a handoff; further ones are lost
MAX_HELD_BYTES: Final = 64 << 20
MAX_HOPS: Final = 4  # of a message that follows its player


class Neighbour(ZoneTunnel):
    session: Session
    agreement: SharedSchema
    haunting: GhostApplier

    def __init__(self, zone: Zone, name: str) -> None:
        super().__init__(zone, name)
        self.chosen: dict[Entity, None] = {}
        self.used_at = zone._network.now
        self._host = zone._manager
        self._clerk = Sender(self._host.prioritizer)  # writes calls, and is known as their asker
        self._held: deque[tuple[int, QueuedNote]] = (
            deque()
        )  # each behind the handoff of that number
        self._held_bytes = 0

    def _began(self, tunnel: Tunnel, agreement: SharedSchema) -> None:
        world_state, sender = self._host.world_state, Sender(self._host.prioritizer)
        self.agreement = agreement
        self.haunting = GhostApplier(self._zone._ghosts, self)
        self.session = Session(tunnel.channels, sender, BACKLOG)
        self.session.attach(tunnel)
        interest = InterestFilter(MOST_PLAYERS, False)
        interest.sees_all, interest.chosen = True, self.chosen
        sender.open(world_state, routes_for(world_state, agreement), interest, None)
        for entity in self.chosen:
            self.describe(entity)
        self._zone._ledger.deliver_again(self)

    def _ended(self, for_good: bool) -> None:
        self._held.clear()
        self._held_bytes = 0
        self._host.calls.abandon(self._clerk)
        if for_good:
            self._zone._ghosts.abandon(self, set())

    # Objects

    def choose(self, entity: Entity, chosen: bool) -> None:
        if chosen:
            self.chosen[entity] = None
            self.describe(entity)
        else:
            del self.chosen[entity]
        if self.tunnel is not None and (view := self.session.sender.view):
            view.touched.append(entity)

    def describe(self, entity: Entity) -> None:
        for each in family(entity) if self.tunnel is not None and entity.alive else ():
            with self._host.guard():  # a group may be of a kind that cannot be sent
                traits = GhostVisibility(
                    each.id,
                    pack_groups(each.groups or frozenset()),
                    each.tie[0].id if each.tie else 0,
                    each.weight / each.class_layout.options.priority,
                    each.player.name if each.player else "",
                )
                self.session.sender.queued_notes.append(
                    QueuedNote(enveloped(traits), about=each, patient=True)
                )

    def resend(self, entity: Entity) -> None:
        if self.holds(entity) and (view := self.session.sender.view):
            view.refresh(entity)

    def holds(self, entity: Entity) -> bool:
        return self.tunnel is not None and (entity.parent or entity) in self.chosen

    # Calls and messages

    def call(
        self,
        ghost: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        caller: Player | None,
        respond: Respond | None,
    ) -> None:
        if self.tunnel is not None:
            self._host.calls.send([self._clerk], ghost, signature, arguments, caller, respond)
            for queued_note in self._take_drafts():
                self._hold(QueuedNote(queued_note.note, queued_note.delivery))
        elif respond is not None:
            respond(None, f"{signature.label} cannot reach the zone {self.name!r}")

    def echo(
        self, entity: Entity, signature: Signature, arguments: dict[str, Any], caller: Player | None
    ) -> None:
        self._host.calls.send([self._clerk], entity, signature, arguments, caller, None)
        for queued_note in self._take_drafts():
            note = enveloped(BroadcastCall(notes.unpack_note(queued_note.note)))
            self.session.sender.queued_notes.append(queued_note._replace(note=note))

    def forward(self, message: Message, player: Player, hops: int) -> None:
        packed = None if self.tunnel is None else pack_message(message, self.agreement)
        if packed is not None and hops < MAX_HOPS:
            self._hold(
                QueuedNote(
                    enveloped(ForwardedMessage(player.id, packed[0], hops)), message.__delivery__
                )
            )

    def tell(self, contents: tuple[Any, ...]) -> None:
        """Reliably, and without waiting for a tick or taking that tick's letters along."""
        if self.tunnel is not None:
            sender, self.used_at = self.session.sender, self._zone._network.now
            waiting, sender.queued_notes = sender.queued_notes, [QueuedNote(enveloped(contents))]
            self.session.send_queued_notes(self._zone.tick)
            sender.queued_notes = waiting

    def _take_drafts(self) -> list[QueuedNote]:
        drafts, self._clerk.queued_notes = self._clerk.queued_notes, []
        return drafts

    def _hold(self, queued_note: QueuedNote) -> None:
        """What it is about may be on its way there, and must not be overtaken."""
        self.used_at = self._zone._network.now
        if len(self._held) < MAX_HELD and self._held_bytes < MAX_HELD_BYTES:
            self._held_bytes += len(queued_note.note)
            self._held.append((self._zone._ledger.sent.get(self.name, 0), queued_note))

    def publish(self, now: float) -> None:
        if self.tunnel is not None:
            held, received = self._held, self._zone._ledger.acknowledged(self.name)
            while held and held[0][0] <= received:
                self.session.sender.queued_notes.append(queued_note := held.popleft()[1])
                self._held_bytes -= len(queued_note.note)
            self.session.publish(now, self._zone.tick, self._zone._dt)

    # Receiving

    def receive(self) -> None:
        if self.tunnel is not None:
            self.session.collect()
            try:
                if self.session.inbox:
                    self.session.deliver(self.haunting.receiver, self.haunting, math.inf)
            except Malformed as error:
                log.error("%r sent what %r cannot read: %s", self.name, self._zone.name, error)
                self.give_up()

    def note(self, note: Any) -> None:
        host, resolve = self._host, self._host.world_state.references.resolve
        match ENVELOPES.unpack(note.contents) if isinstance(note, notes.Envelope) else note:
            case notes.Invoke() as call:
                self._called(call, echo=False)
            case BroadcastCall(call):
                self._called(call, echo=True)
            case notes.Answer():
                host.calls.answered(self._clerk, note, resolve)
            case notes.Refresh(target):
                if entity := host.world_state.entities.get(target):
                    self.resend(entity)
            case ForwardedMessage(player, post, hops):
                message = unpack_message(post, self.agreement, resolve, None)
                self._zone._send(message, [self._zone._people.player(player)], hops + 1)
            case GhostVisibility() as traits:
                self.haunting.described(traits)
            case other:
                self._zone._handoffs.hear(self, other)

    def _called(self, note: notes.Invoke, echo: bool) -> None:
        host, sender = self._host, self.session.sender
        entity = host.world_state.entities.get(note.target)
        if entity is None:
            if note.question:
                sender.post(notes.Answer(note.question, "the object is gone", b""))
            return
        signature = signature_of(note, entity, self.agreement)
        arguments = unpack_values(
            signature.parameters, note.arguments, host.world_state.references.resolve
        )
        caller = self._zone._people.player(note.caller) if note.caller else None
        if echo:
            viewers = [
                hosted_player.session.sender
                for hosted_player in host.roster.hosted_players.values()
            ]
            host.calls.send(viewers, entity, signature, arguments, caller, None)
            return
        if caller is not None and caller._hosted.gone and not is_ghost(entity):
            self._zone._people.resident(caller).whereabouts = self.name
        respond = responder(sender, note.question, signature.result)
        host.route(entity, signature, arguments, respond, caller)
        host.dispatcher.drain(caller)
