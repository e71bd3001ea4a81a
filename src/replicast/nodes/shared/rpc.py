"""Running calls, and keeping track of the answers that are awaited."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.message_codec import check_light, pack_values, unpack_values
from replicast.objects.negotiation import SharedSchema
from replicast.replication.notes import Answer, Invoke, pack_note
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.world_state import store_of
from replicast.schema.calls import Signature
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.kinds.base import Resolve
from replicast.schema.roles import AUTHORITY, EVERYONE, HOST, OWNER, Role
from replicast.system import NetworkBackend

if TYPE_CHECKING:
    from replicast.objects.player import Player

MAX_QUESTIONS = 65_536  # awaited at once; further ones fail at once
MAX_ERROR = 500  # characters of another node's error that are kept
Respond = Callable[[Any, str | None], None]  # takes a result, or an error


@dataclass(slots=True)
class _PendingCall:
    asked: Sender
    label: str
    result: ResolvedDeclaration
    respond: Respond


def destination(entity: Entity, signature: Signature) -> Role:
    """HOST, OWNER or EVERYONE. What has no owner is the host's."""
    to = signature.call.to
    if to is AUTHORITY:
        to = (
            entity.class_layout.options.authority
            or (entity.parent or entity).class_layout.options.authority
        )
    return OWNER if to is OWNER and entity.owner else EVERYONE if to is EVERYONE else HOST


def may_call(entity: Entity, signature: Signature, player_id: int) -> bool:
    by = signature.call.by
    return by is EVERYONE or (by is OWNER and entity.owner == player_id)


def signature_of(note: Invoke, entity: Entity, agreement: SharedSchema) -> Signature:
    agreed = agreement.by_index.get(store_of(entity).index)
    if agreed is None or not 0 <= note.call < len(agreed.calls):
        raise Malformed(f"{entity.class_layout.name} has no such call")
    signature: Signature = entity.class_layout.calls[agreed.calls[note.call].name]
    return signature


class RpcDispatcher:
    def __init__(self, dispatcher: EventDispatcher, network: NetworkBackend) -> None:
        self.caller: Player | None = None
        self.deadlines: list[tuple[float, int]] = []
        self.numbers: Iterator[int] = itertools.count(1)  # for questions
        self.last_question = 0
        self._dispatcher = dispatcher
        self._network = network
        self._questions: dict[int, _PendingCall] = {}
        self._queued: dict[object, tuple[str, Respond]] = {}  # to run here, and to be answered
        self._closed = False

    def run(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        caller: Player | None,
        respond: Respond | None,
    ) -> None:
        """Queue a call to run on this node."""

        def run_now() -> None:
            self._queued.pop(run_now, None)
            self.caller = caller
            try:
                result = signature.call.function(entity.body, **arguments)
                if respond is not None and signature.result is not None:
                    respond(signature.result.kind.check(result), None)
            except Exception as error:
                if respond is not None:  # the caller learns the kind of failure, and no more
                    respond(None, f"{signature.label} raised {type(error).__name__}")
                raise
            finally:
                self.caller = None

        for observer in entity.world_state.manager.node._observers:
            observer._called(entity, signature, arguments, caller)
        if respond is not None:
            self._queued[run_now] = signature.label, respond
        if self._closed:
            self.abandon(None)
        else:
            self._dispatcher.later(run_now)

    def send(
        self,
        senders: list[Sender],
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        caller: Player | None,
        respond: Respond | None,
    ) -> None:
        """Send a call on. Only a call to a single node has a `respond`."""
        data, named = pack_values(signature.parameters, arguments)
        question = 0
        if respond is not None and signature.result is not None:
            timeout = signature.call.timeout
            question = self.ask(senders[0], signature.label, signature.result, timeout, respond)
            if not question:
                return
        index = sorted(entity.class_layout.calls).index(signature.name)
        note = pack_note(Invoke(entity.id, index, question, caller.id if caller else 0, data))
        about = entity if entity.world_state.manager.hosting else None
        delivery = signature.call.delivery
        to_owner = about is not None and destination(entity, signature) is OWNER
        patient = to_owner and delivery != "unreliable"
        queued_note = QueuedNote(note, delivery, (entity, *named), about, patient)
        for sender in senders:
            sender.queued_notes.append(queued_note)

    def ask(
        self,
        asked: Sender,
        label: str,
        result: ResolvedDeclaration,
        timeout: float,
        respond: Respond,
    ) -> int:
        """A number for the answer to quote, or 0 if the question has failed already."""
        if self._closed:
            respond(None, f"{label} lost its connection")
            return 0
        if len(self._questions) >= MAX_QUESTIONS:
            respond(None, f"{label} was not sent: {MAX_QUESTIONS:,} replies are awaited already")
            return 0
        number = self.last_question = next(self.numbers)
        self._questions[number] = _PendingCall(asked, label, result, respond)
        heapq.heappush(self.deadlines, (self._network.now + timeout, number))
        return number

    def answered(self, by: Sender, note: Answer, resolve: Resolve, most: int = NO_LIMIT) -> None:
        question = self._questions.get(note.question)
        if question is None or question.asked is not by:  # it has timed out
            return
        result = None
        if note.error is None:
            result = unpack_values({"it": question.result}, note.result, resolve, most)["it"]
        del self._questions[note.question]
        error = None if note.error is None else note.error[:MAX_ERROR] or f"{question.label} failed"
        self._dispatcher.later(question.respond, result, error)

    def expire(self, now: float) -> None:
        while self.deadlines and self.deadlines[0][0] <= now:
            if question := self._questions.pop(heapq.heappop(self.deadlines)[1], None):
                question.respond(None, f"{question.label} timed out")

    def redirect(self, asked: Sender, instead: Sender, after: int) -> None:
        """The questions numbered above `after` were never sent, and are for another node."""
        for number, question in self._questions.items():
            if question.asked is asked and number > after:
                question.asked = instead

    def abandon(self, asked: Sender | None) -> None:
        """Fail what was asked of one node that has gone, or, as this one closes, everything."""
        if asked is None:
            self._closed = True
            while self._queued:
                label, respond = self._queued.popitem()[1]
                respond(None, f"{label} did not run: the node is closed")
        for number, question in list(self._questions.items()):
            if asked in (None, question.asked):
                del self._questions[number]
                question.respond(None, f"{question.label} lost its connection")


def responder(
    to: Sender, question: int, result: ResolvedDeclaration | None, most: int = NO_LIMIT
) -> Respond | None:
    """What sends the answer, of at `most` that weight, to another node's question, if it asked."""
    if not question:
        return None

    def respond(value: Any, error: str | None) -> None:
        data, named = b"", list[Entity]()
        if error is None and result is not None:
            check_light(result.kind.label, {"it": result}, {"it": value}, most)
            data, named = pack_values({"it": result}, {"it": value})
        to.queued_notes.append(
            QueuedNote(pack_note(Answer(question, error, data)), "reliable", named)
        )

    return respond
