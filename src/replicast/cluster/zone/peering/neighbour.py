"""One zone's session with another, which uses the same sender and receiver as a server and client.

Each zone sends the other those of its own objects that `chosen` lists, and never a ghost. Every
object therefore comes straight from the zone that has it, and cannot arrive twice by two routes.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Any

from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.manager import ZoneManager
from replicast.cluster.zone.peering.ghost_applier import GhostApplier
from replicast.cluster.zone.peering.protocol import (
    ENVELOPES,
    BroadcastCall,
    GhostVisibility,
    enveloped,
)
from replicast.cluster.zone.peering.tunnel import BACKLOG, LocalEnd, ZoneTunnel
from replicast.cluster.zone.players import ZonePlayers
from replicast.kernel.bits import Malformed
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.link import Tunnel
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.rpc import Invocation, read_call
from replicast.nodes.shared.session import Session
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import container_of, hierarchy
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.sender import QueuedNote, Sender, encodings_for
from replicast.storage.groups import pack_groups

log = logging.getLogger(__name__)


class Neighbour(ZoneTunnel):
    """The session with one other zone. It carries objects, calls to their viewers, and deliveries.

    `on_message` is given the deliveries and the handoff messages that arrive. It may raise
    Malformed, which ends the session.
    """

    session: Session
    agreement: SharedSchema
    applier: GhostApplier

    def __init__(
        self,
        name: str,
        local: LocalEnd,
        host: ZoneManager,
        tick_loop: TickLoop,
        players: ZonePlayers,
        ghosts: Ghosts,
        outbox: ZoneOutbox,
        on_message: Callable[[Neighbour, Any], None],
    ) -> None:
        super().__init__(name, local)
        self.chosen: dict[Entity, None] = {}  # this zone's objects that the other is to hold
        self.used_at = host.network.now
        self._host = host
        self._tick_loop = tick_loop
        self._players = players
        self._ghosts = ghosts
        self._outbox = outbox
        self._on_message = on_message
        self._call_sender = Sender(host.prioritizer)  # encodes calls

    def _began(self, tunnel: Tunnel, agreement: SharedSchema) -> None:
        world_state, sender = self._host.world_state, Sender(self._host.prioritizer)
        self.agreement = agreement
        self.applier = GhostApplier(
            self.name, agreement, sender, self._note, self._host, self._players, self._ghosts
        )
        self.session = Session(tunnel.channels, sender, BACKLOG)
        self.session.attach(tunnel)
        interest = InterestFilter(MOST_PLAYERS, False)
        interest.sees_all, interest.chosen = True, self.chosen
        sender.open(world_state, encodings_for(world_state, agreement), interest, None)
        for entity in self.chosen:
            self.describe(entity)
        for delivery in self._outbox.deliverable(self.name):
            self.tell(delivery)

    def _ended(self, for_good: bool) -> None:
        if for_good:
            self._ghosts.abandon(self.name, set())

    # Objects

    def choose(self, entity: Entity, chosen: bool) -> None:
        """Start or stop sending an object to the other zone."""
        if chosen:
            self.chosen[entity] = None
            self.describe(entity)
        else:
            del self.chosen[entity]
        if self.tunnel is not None and (view := self.session.sender.view):
            view.touched.append(entity)

    def describe(self, entity: Entity) -> None:
        """Queue the settings that decide who sees each object of a hierarchy, or a dead object."""
        for each in (hierarchy(entity) if entity.alive else [entity]) if self.tunnel else ():
            with self._host.guard():  # an interest group may be a value that cannot be sent
                visibility = GhostVisibility(
                    each.id,
                    pack_groups(each.groups or frozenset()),
                    each.tie[0].id if each.tie else 0,
                    each.weight / layout_of(each).options.priority,
                    each.player.name if each.player else "",
                    container.id if (container := container_of(each)) else 0,
                )
                self.session.sender.queued_notes.append(
                    QueuedNote(enveloped(visibility), about=each, patient=True)
                )

    def resend(self, entity: Entity) -> None:
        """Send the whole of an object again, if the other zone holds it."""
        if self.holds(entity) and (view := self.session.sender.view):
            view.refresh(entity)

    def holds(self, entity: Entity) -> bool:
        """Return whether the other zone is being sent this object."""
        return self.tunnel is not None and entity.root() in self.chosen

    # Calls and messages

    def broadcast(self, call: Invocation) -> None:
        """Send a call for the other zone to pass to those of its players who see the object."""
        self._host.calls.send([self._call_sender], call)
        calls, self._call_sender.queued_notes = self._call_sender.queued_notes, []
        for queued in calls:
            note = enveloped(BroadcastCall(notes.unpack_note(queued.note)))
            self.session.sender.queued_notes.append(queued._replace(note=note))

    def tell(self, contents: tuple[Any, ...]) -> None:
        """Send a message of the zone protocol reliably and at once, ahead of the tick's notes."""
        if self.tunnel is not None:
            sender, self.used_at = self.session.sender, self._host.network.now
            waiting, sender.queued_notes = sender.queued_notes, [QueuedNote(enveloped(contents))]
            self.session.send_queued_notes(self._tick_loop.tick)
            sender.queued_notes = waiting

    def publish(self, now: float) -> None:
        """Send the tick's changes."""
        if self.tunnel is not None:
            self.session.publish(now, self._tick_loop.tick, self._tick_loop.dt)

    # Receiving

    def receive(self) -> None:
        """Apply all that the other zone has sent. Anything unreadable ends the session."""
        if self.tunnel is not None:
            self.session.collect()
            try:
                if self.session.inbox:
                    self.session.deliver(self.applier.receiver, self.applier, math.inf)
            except Malformed as error:
                log.error("%r sent what %r cannot read: %s", self.name, self._local.bus.zone, error)
                self.reset()

    def _note(self, note: Any) -> None:
        match ENVELOPES.unpack(note.contents) if isinstance(note, notes.Envelope) else note:
            case BroadcastCall(call):
                self._pass_to_players(call)
            case notes.Refresh(target):
                if entity := self._host.world_state.entities.get(target):
                    self.resend(entity)
            case GhostVisibility() as visibility:
                self.applier.set_visibility(visibility)
            case other:
                self._on_message(self, other)

    def _pass_to_players(self, note: notes.Invoke) -> None:
        host, sender = self._host, self.session.sender
        entity = host.world_state.entities.get(note.target)
        call = read_call(note, entity, sender, self.agreement, host.world_state.references.resolve)
        if call is not None:
            call.caller = self._players.player(note.caller) if note.caller else None
            host.send_to_players(call)
