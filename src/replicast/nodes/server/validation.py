"""What a client may do: the rights that the server checks on everything that one sends."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Final

from replicast.kernel.bits import Malformed
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import family
from replicast.nodes.shared.message_codec import (
    agreed_message,
    unpack_message,
    unpack_values,
    weight_of,
)
from replicast.nodes.shared.ownership import GRANTED, host_fields, may_give, missing_default
from replicast.nodes.shared.rpc import may_call, responder, signature_of
from replicast.objects.input import Input
from replicast.objects.message import Message
from replicast.objects.replica import DespawnReason
from replicast.objects.requests import OwnerRequested, SpawnRequested
from replicast.replication import notes
from replicast.replication.receiver import Receiver, SpawnRecord
from replicast.replication.sender import MAX_NOTE_BYTES_UPWARD, MAX_NOTES_UPWARD
from replicast.replication.world_state import store_of
from replicast.schema.kinds.base import MAX_WEIGHT, Id
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.schema.roles import HOST, OWNER

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer

log = logging.getLogger(__name__)

NOTE_WEIGHT: Final = 2 * MAX_WEIGHT  # packed values are weighed again, as bytes, with their note
REFRESH_INTERVAL: Final = 2.0  # seconds between downloads of the world that a client can ask for


class ClientValidator:
    def __init__(self, hosted_player: HostedPlayer) -> None:
        self.receiver = Receiver(
            hosted_player.world_state, hosted_player.agreement, self, MAX_NOTES_UPWARD
        )
        self.receiver.from_player = True
        self.receiver.most_note_weight = NOTE_WEIGHT
        self.receiver.most_note_bytes = MAX_NOTE_BYTES_UPWARD
        self.wants_world = False
        self.refreshed_at = -REFRESH_INTERVAL
        self.unconfirmed_moves = 0  # while there are any, the client speaks of a former world
        self._hosted_player = hosted_player
        self._host = hosted_player.host
        self._made: dict[Entity, int] = {}  # in this batch, with how many rows each still lacks

    def conclude(self, late: list[Any]) -> None:
        """The steps of a batch have been applied, and these are its notes."""
        faulty = dict(self._host.report.refused)
        self._hosted_player.world_state.references.relink(self._host.report.changes)
        for entity, lacking in self._made.items():
            if lacking:
                faulty[entity] = "it lacks fields"
        # All at once, since the handler of one may follow a reference to another.
        proposals = {e: self._take_proposals(e) for e in self._made if e not in faulty}
        for entity in list(self._made):
            del self._made[entity]
            self._judge(entity, proposals.get(entity), faulty.get(entity))
        self._host.dispatch_changes()
        for note in late:
            self._host.dispatcher.later(self._handle, note)

    def note(self, note: Any) -> None:
        self._host.dispatcher.later(self._handle, note)

    def flush(self) -> None:
        report = self._host.report
        for _, detail in report.refused:
            self._hosted_player.refuse(detail)
        report.refused.clear()
        for entity in dict.fromkeys(report.unplaced):
            if entity.alive and entity.player is self._hosted_player.player:
                self._host.revoke(entity)  # the owner starts again from what is here
        report.unplaced.clear()
        self._host.dispatch_changes()
        self._host.dispatcher.drain(self._hosted_player.player)
        while self._host.dispatcher.unchecked:
            self._undo(*self._host.dispatcher.unchecked.pop())

    def _undo(self, entity: Entity, old: dict[str, Any]) -> None:
        """The game's check of a write has raised, so the write is not passed on."""
        columns, groups = entity.class_layout.columns, entity.class_layout.groups
        theirs = [n for n in old if groups[columns[n].group].group_options.right & entity.delegated]
        if entity.alive and theirs:
            with self._host.guard():
                self._host.correct(entity, {name: old[name] for name in theirs})

    def abandon(self) -> None:
        """A frame has turned out to be malformed. What it had begun to make is not kept."""
        for entity in self._made:
            self._discard(entity)
        self._made.clear()
        self.flush()

    # Steps

    def enter(self, entry: SpawnRecord) -> Entity | None:
        hosted_player = self._hosted_player
        if (
            entry.id >> SERIAL_BITS == hosted_player.player.id
            and entry.id > hosted_player.last_made
        ):
            hosted_player.last_made = entry.id
            return self._make(entry)
        entity = hosted_player.world_state.entities.get(entry.id)
        if entity is None or entry.epoch < entity.epoch:
            return None  # it was despawned or given away while this was in flight
        rightful = entity.player is hosted_player.player and entry.epoch == entity.epoch
        if not rightful or hosted_player.world_state.stores[entry.agreed.index] is not entity.store:
            hosted_player.refuse(f"a write to a {entity.class_layout.name} that is not theirs")
            return None
        return entity

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        writable = entity.delegated & decoder.table.right
        if writable or entity in self._made:  # a maker proposes the host's fields too, once
            decoder.bind(alias, entity)
        elif entity.id >> SERIAL_BITS != self._hosted_player.player.id:  # a maker may repeat itself
            self._hosted_player.refuse(
                f"a write to {decoder.layout.columns[0].kind.label}, which is the host's"
            )
        if not writable:
            decoder.unbind(alias)
        if self._made.get(entity):
            self._made[entity] -= 1

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """The values stand."""

    def leave(self, id: int, fate: int) -> None:
        """They have stopped writing it. A despawn is asked for with a note."""

    def change_owner(self, id: int, owner: int) -> None:
        raise Malformed("only the host says who owns an object")

    def early_note(self, note: Any) -> None:
        if not isinstance(note, notes.Relocated) or not self.unconfirmed_moves:
            raise Malformed(f"only the host sends {type(note).__name__}")
        self.unconfirmed_moves -= 1
        if self.receiver.deaf and not self.unconfirmed_moves:
            self.receiver.deaf = False
            self.receiver.reset()

    def _make(self, entry: SpawnRecord) -> Entity | None:
        hosted_player, class_layout = self._hosted_player, entry.agreed.class_layout
        if self.unconfirmed_moves:
            return None  # its maker drops it too, on hearing of the move
        if (
            not self._host.owner_spawns(class_layout)
            or not hosted_player.joined
            or not hosted_player.hello.replicate
        ):
            refusal = f"this player may not spawn a {class_layout.name}"
        elif len(hosted_player.owned) >= (most := hosted_player.limits.max_owned):
            refusal = f"a player who owns {most:,} objects may spawn no more"
        elif hosted_player.quota.objects >= most:
            refusal = f"a player who has made {most:,} objects that still exist may spawn no more"
        elif not (refusal := missing_default(class_layout) or ""):
            entity = self._host.make(entry.agreed.index)
            entity.id = entry.id
            self._host.install(entity, hosted_player.world_state, entry.agreed.index)
            self._host.assign(entity, hosted_player)
            self._host.charge(entity, hosted_player.quota)
            self._made[entity] = len(entry.agreed.layouts)
            return entity
        hosted_player.refuse(refusal)
        hosted_player.session.sender.post(notes.Denied(entry.id, refusal))
        return None

    def _judge(self, entity: Entity, proposed: dict[str, Any] | None, fault: str | None) -> None:
        self._host.report.changes.pop(entity, None)
        if (
            self._hosted_player.gone or self.unconfirmed_moves
        ):  # an earlier one's handler saw to that
            fault = "its maker has left"
        request = SpawnRequested(entity.body, self._hosted_player.player, proposed or {})
        if fault is not None or proposed is None:
            request.refuse(fault or "its defaults could not be made")
        else:
            self._host.dispatcher.ask(request)
        refusal = request.refusal
        if refusal is None and entity.alive:
            self._host.welcome(entity, entity.player and entity.player._hosted_player)
            self._host.roster.accepted[entity] = self, self._host.node.tick
            return
        self._hosted_player.session.sender.post(
            notes.Denied(entity.id, refusal or "it was despawned")
        )
        self._discard(entity)

    def _take_proposals(self, entity: Entity) -> dict[str, Any] | None:
        """Put the defaults in the host's fields, and return what the maker had put there."""
        class_layout, proposed = entity.class_layout, {}
        with self._host.guard():  # a default's factory is the game's code
            for name in host_fields(class_layout):
                proposed[name] = getattr(entity.body, name)
                setattr(entity.body, name, class_layout.defaults[name]())
            if proposed and not self._host.dispatcher.handlers(SpawnRequested):
                self._warn_of_ignored(entity, proposed)
            return proposed
        return None

    def _warn_of_ignored(self, entity: Entity, proposed: dict[str, Any]) -> None:
        """Once for each field, since the game may have meant the maker's value to count."""
        for name, value in proposed.items():
            kind = entity.class_layout.columns[name].kind
            if kind not in self._host.warned_of and not kind.same(
                value, getattr(entity.body, name)
            ):
                self._host.warned_of.add(kind)
                advice = "declare authority=rc.OWNER, or copy it from SpawnRequested.proposed"
                log.warning("a player's spawn cannot set the host's %s; %s", kind.label, advice)

    def confirmed(self, entity: Entity) -> bool:
        """Whether the maker of an accepted object knows its fate, or has now been told.

        It learns of the acceptance from its view, which an object may end before it enters.
        """
        hosted_player, sender = self._hosted_player, self._hosted_player.session.sender
        if sender.view is not None and sender.view.holds(entity):
            return True
        if (
            entity.alive
            and entity.player is hosted_player.player
            and hosted_player.writes_in(entity.world_state)
        ):
            return False
        sender.post(notes.Denied(entity.id, "the host despawned it, or gave it away"))
        return True

    def _discard(self, entity: Entity) -> None:
        self._host.report.changes.pop(entity, None)
        self._hosted_player.disown(entity)
        for table in store_of(entity).tables:  # it was written, but never published
            table.close(entity.row)
        if entity.alive:
            self._host.remove(entity, DespawnReason.REFUSED)

    # Notes. Each is judged when its turn comes, after the handlers of those before it.

    def _handle(self, note: Any) -> None:
        if self._hosted_player.gone:
            return
        try:
            match note:
                case notes.Post():
                    self._host.dispatcher.fire(self._message(note))
                case notes.Inputs():
                    self._hosted_player.controls.receive(note)
                case notes.Viewing():
                    self._hosted_player.controls.viewing(note)
                case notes.Invoke():
                    self._invoke(note)
                case notes.Answer():
                    sender = self._hosted_player.session.sender
                    self._host.calls.answered(sender, note, self.resolve, MAX_WEIGHT)
                case notes.Despawn():
                    self._despawn(note)
                case notes.Give():
                    self._give(note)
                case notes.Claim():
                    self._claim(note)
                case _:
                    self._housekeeping(note)
        except Malformed as error:
            self._hosted_player.refuse(str(error))

    def _seen(self, id: int) -> Entity | None:
        """A client can name only what it has been sent, or has made."""
        entity = self._hosted_player.world_state.entities.get(id)
        if (
            entity is None
            or entity.player is self._hosted_player.player
            or self._hosted_player.sees(entity)
        ):
            return entity
        maker, _ = self._host.roster.accepted.get(entity, (None, 0))  # given away before a tick
        return entity if maker is self else None

    def resolve(self, target: Id, classes: tuple[type, ...]) -> Any:
        entity = self._seen(target)
        return entity.body if entity is not None and isinstance(entity.body, classes) else None

    def _message(self, post: notes.Post) -> Message:
        class_layout = agreed_message(post, self._hosted_player.agreement).class_layout
        cls = class_layout.cls
        if issubclass(cls, Input):
            raise Malformed(f"{cls.__name__} is an input, and comes one to a tick")
        if cls.__by__ is HOST:
            raise Malformed(f"only the host may send {cls.__name__}")
        agreement, player = self._hosted_player.agreement, self._hosted_player.player
        message = unpack_message(post, agreement, self.resolve, player, MAX_WEIGHT)
        self._hosted_player.charge(weight_of(class_layout.fields, vars(message)))
        return message

    def _invoke(self, note: notes.Invoke) -> None:
        hosted_player, entity = self._hosted_player, self._seen(note.target)
        if entity is None:
            self._fail(note.question, "the object is gone")
            return
        try:
            signature = signature_of(note, entity, hosted_player.agreement)
            if not may_call(entity, signature, hosted_player.player.id):
                if signature.call.by is OWNER and self._crossed(entity):
                    self._fail(note.question, "the object has another owner")
                    return
                raise Malformed(f"this player may not call {signature.label}")
            arguments = unpack_values(
                signature.parameters, note.arguments, self.resolve, MAX_WEIGHT
            )
        except Malformed as error:
            self._fail(note.question, str(error))
            raise
        hosted_player.charge(weight_of(signature.parameters, arguments))
        respond = responder(hosted_player.session.sender, note.question, signature.result)
        with self._host.dispatcher.at_once():
            self._host.route(entity, signature, arguments, respond, hosted_player.player)

    def _crossed(self, entity: Entity) -> bool:
        """Whether they may have acted before hearing that it is theirs no more: no violation."""
        return self._host.has_owned(entity, self._hosted_player.player)

    def _fail(self, question: int, error: str) -> None:
        if question:
            self._hosted_player.session.sender.post(notes.Answer(question, error, b""))

    def _despawn(self, note: notes.Despawn) -> None:
        entity, sender = self._seen(note.target), self._hosted_player.session.sender
        if entity is None:
            return
        allowed = self._host.owner_despawns(entity.class_layout)
        if entity.player is not self._hosted_player.player or not allowed:
            refusal = f"this player may not despawn that {entity.class_layout.name}"
            sender.post(notes.Denied(entity.id, refusal))
            self._refresh(entity)
            if allowed and self._crossed(entity):
                return
            raise Malformed(refusal)
        message = None if note.post is None else self._message(note.post)
        self._host.despawn(entity, DespawnReason.DESTROYED, message)

    def _give(self, note: notes.Give) -> None:
        entity, heir = self._seen(note.target), self._host.roster.hosted_players.get(note.player)
        if entity is None:
            return
        if entity.player is not self._hosted_player.player or not may_give(entity):
            if may_give(entity) and self._crossed(entity):
                return
            raise Malformed(f"this player may not give that {entity.class_layout.name} away")
        if not note.player:
            self._host.give(entity, None)
        elif (
            heir is not None and heir.joined and heir is not self._hosted_player
        ):  # or has just left
            most = heir.limits.max_owned
            if len(heir.owned) >= most or 2 * len(heir.gifts) >= most:
                raise Malformed(
                    f"{heir.player!r} owns too much to be given a {entity.class_layout.name}"
                )
            self._host.give(entity, heir)
            heir.gifts.add(entity)

    def _claim(self, note: notes.Claim) -> None:
        hosted_player, entity = self._hosted_player, self._seen(note.target)
        if entity is not None and not entity.class_layout.options.claimable:
            hosted_player.refuse(f"{entity.class_layout.name} cannot be claimed")
        elif entity is not None and entity.player is not hosted_player.player:
            request = OwnerRequested(entity.body, hosted_player.player)
            if entity.player is not None:
                request.refuse("another player owns it")
            self._host.dispatcher.ask(request)
            if request.refusal is None and entity.alive and not hosted_player.gone:
                self._host.give(entity, hosted_player)
        if respond := responder(hosted_player.session.sender, note.question, GRANTED):
            respond(
                entity is not None and entity.alive and entity.player is hosted_player.player, None
            )

    def _housekeeping(self, note: Any) -> None:
        hosted_player = self._hosted_player
        match note:
            case notes.Loaded() | notes.Placed() if self.unconfirmed_moves:
                pass
            case notes.Loaded(world):
                hosted_player.loading &= world != hosted_player.world_state.name
            case notes.Refresh(0):
                self.wants_world = True
                self._host.roster.queue_download(hosted_player)
            case notes.Refresh(target):
                self._refresh(self._seen(target))
            case notes.Join(zone, question):
                if respond := responder(hosted_player.session.sender, question, GRANTED):
                    self._host.send_on(hosted_player, zone, respond)
            case notes.Placed(key):
                self._placed(key)
            case _:
                raise Malformed(f"only the host sends {type(note).__name__}")

    def _placed(self, key: str) -> None:
        keys, sender = self._hosted_player.world_state.keys, self._hosted_player.session.sender
        if key not in keys:
            spawn_info.key_from(key)
            sender.post(notes.KeyUnknown(key))
        elif keys[key] is None:
            sender.post(notes.KeyDestroyed(key))
        else:
            self._refresh(keys[key])

    def _refresh(self, entity: Entity | None) -> None:
        view = self._hosted_player.session.sender.view
        for each in family(entity) if entity is not None else ():
            if view is not None:
                view.refresh(each)
