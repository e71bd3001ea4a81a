"""Sends calls, replies and messages through the outbox, and applies those from other zones.

They name methods, classes and fields, so that another build can apply them after a restart. A zone
remembers where it has handed each object, so a call follows its object however late it comes.
"""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Final

from replicast.cluster.persistence.records import (
    CALLS,
    DEPARTED,
    Transfer,
    ZoneAnswer,
    ZoneCall,
    ZonePost,
)
from replicast.cluster.zone.ghosts import Ghosts
from replicast.cluster.zone.handoff_state import ZoneOutbox
from replicast.cluster.zone.manager import ZoneManager, is_ghost
from replicast.cluster.zone.players import ZonePlayers, zone_player
from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.message_codec import (
    pack_stored,
    pack_values,
    unpack_stored,
)
from replicast.nodes.shared.rpc import Invocation
from replicast.objects.class_layout import layout_of
from replicast.objects.message import Message, message_layout_of, received
from replicast.objects.player import Player
from replicast.replication.notes import Answer
from replicast.replication.sender import Sender
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.evolution.names import pair_names
from replicast.storage.changes import Records
from replicast.storage.stored_names import class_stored_as, stored_class_name

log = logging.getLogger(__name__)

MAX_HOPS: Final = 4  # of a message that follows its player
MAX_DEPARTED: Final = 65_536  # objects whose next zone is remembered; the oldest are forgotten


class RemoteCalls:
    """One zone's calls and messages to and from all other zones.

    `send(message, players, hops)` gives a message to this zone's players, or forwards it again.
    """

    def __init__(
        self,
        zone: str,
        departed: dict[int, str],
        records: Records,
        host: ZoneManager,
        players: ZonePlayers,
        ghosts: Ghosts,
        outbox: ZoneOutbox,
        send: Callable[[Message, list[Player], int], None],
    ) -> None:
        self._zone = zone
        self._records = records
        self._host = host
        self._players = players
        self._ghosts = ghosts
        self._outbox = outbox
        self._send = send
        self._resolve = host.world_state.references.resolve
        self._asked = Sender(host.prioritizer)  # stands for the cluster, as any zone may reply
        classes = (cls for cls in host.classes if issubclass(cls, Message))
        self._messages = list(map(message_layout_of, classes))
        self._departed = OrderedDict[int, str]()
        for id, destination in departed.items():
            self.note_departed([id], destination)

    # Where objects have gone

    def note_departed(self, ids: Iterable[int], zone: str) -> None:
        """Remember that these objects have been handed to a zone."""
        for id in ids:
            self._departed[id] = zone
            self._records.put(DEPARTED, id, zone.encode())
        while len(self._departed) > MAX_DEPARTED:
            self._records.put(DEPARTED, self._departed.popitem(last=False)[0], None)

    def note_returned(self, transfer: bytes, zone: str) -> None:
        """Remember that a handoff's objects have been sent back, if their ids can be read."""
        with suppress(Malformed):
            self.note_departed(Transfer.unpack(transfer).snapshots, zone)

    def note_arrived(self, ids: Iterable[int]) -> None:
        """Forget where these objects went, because they are here again."""
        for id in ids:
            if self._departed.pop(id, None):
                self._records.put(DEPARTED, id, None)

    # Sending

    def call(self, call: Invocation) -> None:
        """Send a call on a ghost to the zone that has the object."""
        signature, question = call.signature, 0
        arguments = pack_stored(signature.parameters, call.arguments)
        if call.respond is not None and signature.result is not None:
            waiting = signature.label, signature.result, signature.call.timeout, call.respond
            if not (question := self._host.calls.ask(self._asked, *waiting)):
                return
        caller = call.caller.id if call.caller else 0
        sent = ZoneCall(call.entity.id, signature.name, self._zone, question, caller, arguments)
        self._pass_on(sent, self._ghosts.sources[call.entity])

    def forward(self, message: Message, player: Player, zone: str, hops: int) -> None:
        """Send a message on to a player in another zone, unless it has made `MAX_HOPS` hops."""
        if hops < MAX_HOPS:
            layout, values = message_layout_of(type(message)), vars(message)
            fields = [
                (",".join((n, *field.options.former_names)), pack_stored({n: field}, values))
                for n, field in layout.fields.items()
            ]
            self._post(zone, ZonePost(player.id, stored_class_name(layout), tuple(fields), hops))

    def _post(self, zone: str, contents: tuple[Any, ...]) -> bool:
        if has_room := self._outbox.has_room(zone):
            self._outbox.add(zone, call=CALLS.pack(contents))
        return has_room

    def _pass_on(self, call: ZoneCall, zone: str) -> None:
        if not self._post(zone, call):
            self._answer(call, None, None, f"too many calls are waiting for the zone {zone!r}")

    def _answer(
        self, call: ZoneCall, result: ResolvedDeclaration | None, value: Any, error: str | None
    ) -> None:
        if not call.question:
            return
        data = b"" if error or result is None else pack_values({"it": result}, {"it": value})[0]
        if call.origin == self._zone:  # it has followed its object back here
            self._take_answer(ZoneAnswer(call.question, error, data))
        else:
            self._post(call.origin, ZoneAnswer(call.question, error, data))

    # Receiving

    def apply(self, contents: ZoneCall | ZoneAnswer | ZonePost) -> None:
        """Run a call, settle a reply or deliver a message. One that cannot be read is logged."""
        try:
            match contents:
                case ZoneCall():
                    self._take_call(contents)
                case ZoneAnswer():
                    self._take_answer(contents)
                    self._host.dispatcher.drain()
                case ZonePost():
                    self._take_post(contents)
        except Malformed as error:
            log.error("%r cannot read a call or a message from another zone: %s", self._zone, error)
            if isinstance(contents, ZoneCall):
                self._answer(contents, None, None, f"{contents.name} cannot be read in its zone")

    def _take_answer(self, answer: ZoneAnswer) -> None:
        self._host.calls.answered(self._asked, Answer(*answer), None, self._resolve)

    def _take_call(self, call: ZoneCall) -> None:
        entity = self._host.world_state.entities.get(call.target)
        if entity is not None and not is_ghost(entity):
            self._run(call, entity)
        elif zone := self._departed.get(call.target) or (entity and self._ghosts.sources[entity]):
            self._pass_on(call, zone)
        else:
            self._answer(call, None, None, "the object is gone")

    def _run(self, call: ZoneCall, entity: Entity) -> None:
        if (signature := layout_of(entity).calls.get(call.name)) is None:
            raise Malformed(f"{layout_of(entity).name} has no such call")
        arguments = unpack_stored(signature.parameters, call.arguments, self._resolve)
        caller = self._players.player(call.caller) if call.caller else None
        if caller is not None and zone_player(caller).gone and call.origin != self._zone:
            zone_player(caller).last_zone = call.origin
        respond = partial(self._answer, call, signature.result) if call.question else None
        self._host.route(Invocation(entity, signature, arguments, respond, caller))
        self._host.dispatcher.drain(caller)

    def _take_post(self, post: ZonePost) -> None:
        if (layout := class_stored_as(post.cls, self._messages)) is None:
            return
        values: dict[str, Any] = {}
        stored = {names.split(",")[0]: (names.split(",")[1:], data) for names, data in post.fields}
        ours = {name: field.options.former_names for name, field in layout.fields.items()}
        for name, other in pair_names(ours, {n: it[0] for n, it in stored.items()}).items():
            values |= unpack_stored({name: layout.fields[name]}, stored[other][1], self._resolve)
        with self._host.guard():  # a default is the game's code
            message = received(layout, values, None)
            self._send(message, [self._players.player(post.player)], post.hops + 1)
