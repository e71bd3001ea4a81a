"""Runs and sends remote calls, and keeps track of the replies that are awaited."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.message_codec import check_light, pack_values, unpack_values
from replicast.nodes.shared.observers import Observers
from replicast.objects.class_layout import layout_of
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.notes import Answer, Invoke, pack_note
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.world_state import store_of, world_state_of
from replicast.schema.calls import Signature
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.evolution.conversion import UnknownMember
from replicast.schema.kinds.base import Resolve
from replicast.schema.roles import AUTHORITY, EVERYONE, HOST, OWNER, Role
from replicast.system import NetworkBackend

MAX_PENDING_CALLS = 65_536  # replies awaited at once; further calls fail immediately
MAX_ERROR = 500  # characters of another node's error that are kept
Respond = Callable[[Any, str | None], None]  # takes a result, or an error


@dataclass(slots=True)
class Invocation:
    """Holds one call of an object's method, on its way to the nodes where it runs."""

    entity: Entity
    signature: Signature
    arguments: dict[str, Any]
    respond: Respond | None = None  # None if nobody awaits a result
    caller: Player | None = None  # None for the host


@dataclass(slots=True)
class _PendingCall:
    """Holds a call that was sent to another node, until its reply arrives."""

    asked: Sender
    label: str
    result: ResolvedDeclaration
    respond: Respond


def destination(entity: Entity, signature: Signature) -> Role:
    """Return where a call runs: HOST, OWNER or EVERYONE.

    A call to the owner of an unowned object runs on the host.
    """
    to = signature.call.to
    if to is AUTHORITY:
        own, parents = layout_of(entity).options, layout_of(entity.parent or entity).options
        to = own.authority or parents.authority or HOST
    return OWNER if to is OWNER and entity.owner else EVERYONE if to is EVERYONE else HOST


def may_call(entity: Entity, signature: Signature, player_id: int) -> bool:
    """Return whether the call's `by` option lets this player make it on this object."""
    by = signature.call.by
    return by is EVERYONE or (by is OWNER and entity.owner == player_id)


def read_call(
    note: Invoke,
    entity: Entity | None,
    reply_to: Sender,
    agreement: SharedSchema,
    resolve: Resolve,
    most: int = NO_LIMIT,
    refusal_for: Callable[[Entity, Signature], str | None] | None = None,
) -> Invocation | None:
    """Decode a received call on `entity`, whose arguments may weigh `most`. Raises `Malformed`.

    If the object is gone, or `refusal_for` gives a reason, this fails the call and returns None
    without decoding the arguments. It does the same if only the caller's build has the call, or a
    member of an enum or union among the arguments.
    """
    if entity is None:
        fail_call(note, reply_to, "the object is gone")
        return None
    agreed = agreement.by_index.get(store_of(entity).index)
    if agreed is None or not 0 <= note.call < len(agreed.calls):
        raise Malformed(f"{layout_of(entity).name} has no such call")
    if (signature := layout_of(entity).calls.get(name := agreed.calls[note.call])) is None:
        error = f"only the caller's build has {layout_of(entity).name}.{name:.80}"
        agreement.warn(f"{error}, so it does not run here")
        fail_call(note, reply_to, error)
        return None
    if refusal_for is not None and (refusal := refusal_for(entity, signature)):
        fail_call(note, reply_to, refusal)
        return None
    parameters = {name: agreement.as_received(it) for name, it in signature.parameters.items()}
    try:
        arguments = unpack_values(parameters, note.arguments, resolve, most)
    except UnknownMember as unknown:
        agreement.warn(f"{unknown}, so the call does not run here")
        fail_call(note, reply_to, str(unknown))
        return None
    return Invocation(entity, signature, arguments)


def fail_call(note: Invoke, reply_to: Sender, error: str) -> None:
    """Answer a received call with an error, if its caller awaits a reply."""
    if note.question:
        reply_to.post(Answer(note.question, error, b""))


class RpcDispatcher:
    """Queues the calls that run on this node, sends the others, and matches up their replies."""

    def __init__(
        self, dispatcher: EventDispatcher, observers: Observers, network: NetworkBackend
    ) -> None:
        self.caller: Player | None = None
        self.deadlines: list[tuple[float, int]] = []
        self.numbers: Iterator[int] = itertools.count(1)  # for the calls that await replies
        self.last_question = 0
        self._dispatcher = dispatcher
        self._observers = observers
        self._network = network
        self._pending: dict[int, _PendingCall] = {}
        self._queued: dict[object, tuple[str, Respond]] = {}  # to run here, and to be answered
        self._closed = False

    def run(self, call: Invocation) -> None:
        """Queue a call to run on this node."""
        signature, respond, obj = call.signature, call.respond, call.entity.body

        def run_now() -> None:
            self._queued.pop(run_now, None)
            self.caller = call.caller
            try:
                result = signature.call.function(obj, **call.arguments)
                if respond is not None and signature.result is not None:
                    respond(signature.result.kind.check(result), None)
            except Exception as error:
                if respond is not None:  # the caller learns the kind of failure, and no more
                    respond(None, f"{signature.label} raised {type(error).__name__}")
                raise
            finally:
                self.caller = None

        if self._observers:
            self._observers.called(call.entity, signature, call.arguments, call.caller)
        if respond is not None:
            self._queued[run_now] = signature.label, respond
        if self._closed:
            self.abandon(None)
        else:
            self._dispatcher.later(run_now)

    def send(self, senders: list[Sender], call: Invocation) -> None:
        """Send a call to other nodes. Only a call to a single node may have a result."""
        entity, signature, respond, caller = call.entity, call.signature, call.respond, call.caller
        data, named = pack_values(signature.parameters, call.arguments)
        question = 0
        if respond is not None and signature.result is not None:
            timeout = signature.call.timeout
            question = self.ask(senders[0], signature.label, signature.result, timeout, respond)
            if not question:
                return
        index = sorted(layout_of(entity).calls).index(signature.name)
        note = pack_note(Invoke(entity.id, index, question, caller.id if caller else 0, data))
        about = entity if world_state_of(entity).manager.hosting else None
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
        """Start waiting for a reply, and return the number that the reply must quote.

        Return 0 if the call has failed already, in which case `respond` has been told.
        """
        if self._closed:
            respond(None, f"{label} lost its connection")
            return 0
        if len(self._pending) >= MAX_PENDING_CALLS:
            respond(
                None, f"{label} was not sent: {MAX_PENDING_CALLS:,} replies are awaited already"
            )
            return 0
        number = self.last_question = next(self.numbers)
        self._pending[number] = _PendingCall(asked, label, result, respond)
        heapq.heappush(self.deadlines, (self._network.now + timeout, number))
        return number

    def answered(
        self,
        by: Sender,
        note: Answer,
        agreement: SharedSchema | None,
        resolve: Resolve,
        most: int = NO_LIMIT,
    ) -> None:
        """Decode a reply, and queue its result. Ignore it if nothing awaits it from that node.

        `agreement` is None for a node that has the same types as this one.
        """
        pending = self._pending.get(note.question)
        if pending is None or pending.asked is not by:  # it has timed out
            return
        result = None
        error = None if note.error is None else note.error[:MAX_ERROR] or f"{pending.label} failed"
        if error is None:
            declared = {
                "it": agreement.as_received(pending.result) if agreement else pending.result
            }
            try:
                result = unpack_values(declared, note.result, resolve, most)["it"]
            except UnknownMember as unknown:
                error = str(unknown)
        del self._pending[note.question]
        self._dispatcher.later(pending.respond, result, error)

    def expire(self, now: float) -> None:
        """Fail the calls whose timeouts have passed."""
        while self.deadlines and self.deadlines[0][0] <= now:
            if pending := self._pending.pop(heapq.heappop(self.deadlines)[1], None):
                pending.respond(None, f"{pending.label} timed out")

    def redirect(self, asked: Sender, instead: Sender, after: int) -> None:
        """Expect the replies numbered above `after` from another node.

        Those calls were never sent to the first one.
        """
        for number, pending in self._pending.items():
            if pending.asked is asked and number > after:
                pending.asked = instead

    def abandon(self, asked: Sender | None) -> None:
        """Fail the calls that await a node which has gone.

        With None, this node is closing, so fail every call.
        """
        if asked is None:
            self._closed = True
            while self._queued:
                label, respond = self._queued.popitem()[1]
                respond(None, f"{label} did not run: the node is closed")
        for number, pending in list(self._pending.items()):
            if asked in (None, pending.asked):
                del self._pending[number]
                pending.respond(None, f"{pending.label} lost its connection")


def responder(
    to: Sender, question: int, result: ResolvedDeclaration | None, most: int = NO_LIMIT
) -> Respond | None:
    """Return a function that sends the reply to another node's call, or None if it wants none.

    The reply's value may weigh at most `most`.
    """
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
