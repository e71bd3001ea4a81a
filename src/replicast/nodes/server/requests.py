"""Validates and carries out a client's notes: messages, calls, claims, despawns and the like."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.inputs import InputApplier
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import family
from replicast.nodes.shared.message_codec import (
    agreed_message,
    unpack_message,
    weight_of,
)
from replicast.nodes.shared.ownership import GRANTED, may_give
from replicast.nodes.shared.rpc import fail_call, may_call, read_call, responder
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import container_of, hierarchy
from replicast.objects.input import Input
from replicast.objects.message import Message
from replicast.objects.replica import DespawnReason
from replicast.objects.requests import OwnerRequested
from replicast.replication import notes
from replicast.schema.calls import Signature
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.roles import HOST, OWNER


class RequestHandler:
    """Acts on one client's notes. A note that the client had no right to send is a violation."""

    def __init__(
        self,
        host: HostManager,
        hosted: HostedPlayer,
        inputs: InputApplier,
        queue_download: Callable[[HostedPlayer], None],
    ) -> None:
        self._host = host
        self._hosted = hosted
        self._inputs = inputs
        self._queue_download = queue_download
        self._find = partial(host.find, hosted)
        self._resolve = partial(host.resolve, hosted)

    def queue(self, note: Any) -> None:
        """Queue a note. It is checked in its turn, after the handlers of the notes before it."""
        self._host.dispatcher.later(self._handle, note)

    def _handle(self, note: Any) -> None:
        if self._hosted.gone:
            return
        try:
            match note:
                case notes.Post():
                    self._host.dispatcher.fire(self._message(note))
                case notes.Inputs():
                    self._inputs.receive_note(note)
                case notes.Viewing():
                    self._inputs.viewing(note)
                case notes.Invoke():
                    self._invoke(note)
                case notes.Answer():
                    sender = self._hosted.session.sender
                    self._host.calls.answered(
                        sender, note, self._hosted.agreement, self._resolve, MAX_WEIGHT
                    )
                case notes.Despawn():
                    self._despawn(note)
                case notes.Give():
                    self._give(note)
                case notes.Claim():
                    self._claim(note)
                case _:
                    self._housekeeping(note)
        except Malformed as error:
            self._hosted.refuse(str(error))

    def _message(self, post: notes.Post) -> Message:
        class_layout = agreed_message(post, self._hosted.agreement).class_layout
        cls = class_layout.cls
        if issubclass(cls, Input):
            raise Malformed(f"{cls.__name__} is an input, and comes one to a tick")
        if cls.__by__ is HOST:
            raise Malformed(f"only the host may send {cls.__name__}")
        agreement, player = self._hosted.agreement, self._hosted.player
        message = unpack_message(post, agreement, self._resolve, player, MAX_WEIGHT)
        self._hosted.charge(weight_of(class_layout.fields, vars(message)))
        return message

    def _invoke(self, note: notes.Invoke) -> None:
        hosted, entity, sender = self._hosted, self._find(note.target), self._hosted.session.sender
        try:
            call = read_call(
                note, entity, sender, hosted.agreement, self._resolve, MAX_WEIGHT, self._refusal_for
            )
        except Malformed as error:
            fail_call(note, sender, str(error))
            raise
        if call is not None:
            hosted.charge(weight_of(call.signature.parameters, call.arguments))
            call.respond = responder(sender, note.question, call.signature.result)
            call.caller = hosted.player
            with self._host.dispatcher.at_once():
                self._host.route(call)

    def _refusal_for(self, entity: Entity, signature: Signature) -> str | None:
        """Return why a call has come too late, or raise Malformed if it was never allowed."""
        if may_call(entity, signature, self._hosted.player.id):
            return None
        if signature.call.by is OWNER and self._was_owner(entity):
            return "the object has another owner"
        raise Malformed(f"this player may not call {signature.label}")

    def _was_owner(self, entity: Entity) -> bool:
        """Return whether the client may have acted before it learned of losing the object."""
        return self._host.has_owned(entity, self._hosted.player)

    def _despawn(self, note: notes.Despawn) -> None:
        entity, sender = self._find(note.target), self._hosted.session.sender
        if entity is None:
            return
        allowed = self._host.owner_despawns(layout_of(entity))
        if entity.player is not self._hosted.player or not allowed:
            refusal = f"this player may not despawn that {layout_of(entity).name}"
            sender.post(notes.Denied(entity.id, refusal))
            self._refresh(entity)
            if allowed and self._was_owner(entity):
                return
            raise Malformed(refusal)
        message = None if note.post is None else self._message(note.post)
        self._host.despawn(entity, DespawnReason.DESTROYED, message)

    def _give(self, note: notes.Give) -> None:
        entity, recipient = self._find(note.target), self._host.hosted_players.get(note.player)
        if entity is None:
            return
        if entity.player is not self._hosted.player or not may_give(entity):
            if may_give(entity) and self._was_owner(entity):
                return
            raise Malformed(f"this player may not give that {layout_of(entity).name} away")
        if container_of(entity) is not None:  # the host may have put it there in the meantime
            return
        # A gift to a player who has just left is ignored.
        if not note.player:
            self._host.give(entity, None)
        elif recipient is not None and recipient.joined and recipient is not self._hosted:
            most = recipient.limits.max_owned
            gifts = [each for each in hierarchy(entity) if each.parent is None]
            more = len(gifts) - 1
            if len(recipient.owned) + more >= most or 2 * (len(recipient.gifts) + more) >= most:
                raise Malformed(
                    f"{recipient.player!r} owns too much to be given a {layout_of(entity).name}"
                )
            self._host.give(entity, recipient)
            recipient.gifts.update(gifts)

    def _claim(self, note: notes.Claim) -> None:
        hosted, entity = self._hosted, self._find(note.target)
        if entity is not None and not layout_of(entity).options.claimable:
            hosted.refuse(f"{layout_of(entity).name} cannot be claimed")
        elif entity is not None and entity.player is not hosted.player and not container_of(entity):
            request = OwnerRequested(entity.body, hosted.player)
            if entity.player is not None:
                request.refuse("another player owns it")
            self._host.dispatcher.ask(request)
            free = entity.alive and container_of(entity) is None
            if request.refusal is None and free and not hosted.gone:
                self._host.give(entity, hosted)
        if respond := responder(hosted.session.sender, note.question, GRANTED):
            respond(entity is not None and entity.alive and entity.player is hosted.player, None)

    def _housekeeping(self, note: Any) -> None:
        """Handle the notes about loading, downloads, zones and level objects."""
        hosted = self._hosted
        match note:
            case notes.Loaded() | notes.Placed() if self._hosted.unconfirmed_moves:
                pass
            case notes.Loaded(world):
                hosted.loading &= world != hosted.world_state.name
            case notes.Refresh(0):
                hosted.wants_world, hosted.session.sender.former_view = True, None
                self._queue_download(hosted)
            case notes.Refresh(target):
                self._refresh(self._find(target))
            case notes.Join(zone, question):
                if respond := responder(hosted.session.sender, question, GRANTED):
                    self._host.move_to_zone(hosted, zone, respond)
            case notes.Placed(key):
                self._placed(key)
            case _:
                raise Malformed(f"only the host sends {type(note).__name__}")

    def _placed(self, key: str) -> None:
        keys, sender = self._hosted.world_state.keys, self._hosted.session.sender
        if key not in keys:
            spawn_info.key_from(key)
            sender.post(notes.KeyUnknown(key))
        elif keys[key] is None:
            sender.post(notes.KeyDestroyed(key))
        else:
            self._refresh(keys[key])

    def _refresh(self, entity: Entity | None) -> None:
        sender = self._hosted.session.sender
        view, sender.former_view = sender.view, None  # a download that is yet to come sends it
        for each in family(entity) if entity is not None else ():
            if view is not None:
                view.refresh(each)
