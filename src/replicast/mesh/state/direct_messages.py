"""The game's messages between two followers. Those to and from the host go in its frames.

A message must not arrive before an object that it refers to, although the object comes by way of
the host. So the sender holds the message until the host has accepted those objects. A receiver that
still lacks one sends the host a `Barrier`. When the host echoes it, the receiver has every object
that it is going to get, and delivers the message.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channel
from replicast.mesh.links import multiplexing
from replicast.mesh.links.members import Member, PeerTable
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.server.hosted_player import MAX_UPWARD, WEIGHT_PER_MESSAGE, WORK_PER_UPDATE
from replicast.nodes.server.validation import NOTE_WEIGHT
from replicast.nodes.shared.message_codec import unpack_message, weight_of
from replicast.nodes.shared.session import CHANNELS
from replicast.objects.input import Input
from replicast.objects.message import Message, message_layout_of
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.receiver import ENTRY_COST
from replicast.replication.sender import QueuedNote
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.roles import HOST

MAX_HELD: Final = MAX_UPWARD  # bytes that wait, each way, for one peer

Carry = Callable[[Member, QueuedNote], bool]
"""Sends a message to a peer by the current role's route, or returns False if it has to wait."""


@dataclass
class _Queues:
    """The messages that wait to be sent to one peer, and those from it that wait for delivery."""

    outgoing: deque[QueuedNote] = field(default_factory=deque)
    incoming: deque[bytes] = field(default_factory=deque)
    agreement: SharedSchema | None = None  # under which `outgoing` is encoded
    held_out: int = 0
    held_in: int = 0
    barrier: int = 0  # the number of the barrier that is awaited, or 0
    covered: int = 0  # how many of `incoming` arrived before that barrier was requested
    cleared: int = 0  # how many of `incoming` arrived before a barrier that has been echoed


class DirectMessages:
    """Queues the game's messages to and from each other peer, and keeps them in order."""

    def __init__(
        self,
        manager: ClientManager,
        peers: PeerTable,
        is_playing: Callable[[Member], bool],
        refuse: Callable[[Member, str], None],
    ) -> None:
        self._client_manager = manager
        self._world_state = manager.world_state
        self._dispatcher = manager.dispatcher
        self._peers = peers
        self._is_playing = is_playing
        self._refuse = refuse
        self._queues: dict[Member, _Queues] = {}
        self._numbers = itertools.count(1)

    def _queues_of(self, member: Member) -> _Queues:
        return self._queues.get(member) or self._queues.setdefault(member, _Queues())

    # Sending

    def send(self, member: Member, queued_note: QueuedNote, carry: Carry) -> None:
        """Queue a message, and send it if possible. Close the link if too much is waiting."""
        queues = self._queues_of(member)
        self._check_encoding(member, queues)
        if not member.linked and queues.held_out > MAX_HELD:
            return
        if proposed := [entity for entity in queued_note.named if entity.proposed and entity.alive]:
            # A barrier that names the spawns stops congestion from delaying them or their echo.
            barrier = notes.Barrier(next(self._numbers), tuple(entity.id for entity in proposed))
            self._client_manager.sender.queued_notes.append(
                QueuedNote(notes.pack_note(barrier), named=proposed)
            )
        queues.outgoing.append(queued_note)
        queues.held_out += len(queued_note.note) + ENTRY_COST
        self._dispatch(member, queues, carry)
        if queues.held_out > MAX_HELD and member.reachable:
            member.link.close(self._client_manager.network.now, Cause.OVERFLOW)

    def dispatch(self, carry: Carry) -> None:
        """Send the queued messages that no longer have to wait."""
        for member, queues in self._queues.items():
            self._dispatch(member, queues, carry)

    def _check_encoding(self, member: Member, queues: _Queues) -> None:
        """Drop the messages that waited for a link, if the peer turns out to run another build."""
        if queues.agreement is not member.agreement:
            queues.agreement, queues.held_out = member.agreement, 0
            queues.outgoing.clear()

    def _dispatch(self, member: Member, queues: _Queues, carry: Carry) -> None:
        self._check_encoding(member, queues)
        while queues.outgoing and carry(member, queued_note := queues.outgoing[0]):
            queues.outgoing.popleft()
            queues.held_out -= len(queued_note.note) + ENTRY_COST

    def post(self, member: Member, queued_note: QueuedNote) -> bool:
        """Send a message directly. Return False if it awaits the link, or a spawn's acceptance."""
        if not member.linked or any(each.proposed and each.alive for each in queued_note.named):
            return False
        if member.reachable:
            channel = CHANNELS.get(queued_note.delivery, Channel.ORDERED)
            member.mux.post(multiplexing.MESSAGES, queued_note.note, channel)
            if member.tap is not None:
                member.tap(True, "note", queued_note.note)
        return True

    # Receiving

    def receive(self, member: Member, data: bytes) -> None:
        """Queue a message that has arrived. Raise `Malformed` if too much is waiting."""
        queues = self._queues_of(member)
        if member.tap is not None:
            member.tap(False, "note", data)
        queues.incoming.append(data)
        queues.held_in += len(data) + ENTRY_COST
        if queues.held_in > MAX_HELD:
            raise Malformed("more messages have come than can be handled")

    def deliver(self) -> None:
        """Pass the queued messages to the game, up to each sender's limit for one update."""
        manager, held_up = self._world_state.manager, set[int]()
        for member, queues in list(self._queues.items()):
            if member not in self._peers and not self._is_playing(member):
                del self._queues[member]
            elif queues.incoming and self._is_playing(member) and member.id not in held_up:
                self._deliver(member, queues, WORK_PER_UPDATE)
                self._dispatcher.drain(member.player if manager.hosting else None)
                if queues.incoming:  # those of the account's next login come after them
                    held_up.add(member.id)

    def flush(self, sender: int | None) -> None:
        """Deliver all that one player has sent, even if it refers to missing objects.

        With None, do so for every player.
        """
        for member, queues in self._queues.items():
            if sender in (None, member.id) and self._is_playing(member):
                queues.barrier, queues.cleared = 0, len(queues.incoming)
                self._deliver(member, queues, math.inf)

    def _deliver(self, member: Member, queues: _Queues, allowed: float) -> None:
        """Deliver up to `allowed` messages. A heavy or refused message counts as many."""
        while queues.incoming and allowed > 0:
            try:
                message, missing = self._read(member, queues.incoming[0])
            except Malformed as error:
                self._refuse(member, str(error))
                weight = MAX_WEIGHT
            else:
                if missing and not queues.cleared and not self._world_state.manager.hosting:
                    self._ask(queues, missing)
                    return
                self._dispatcher.dispatch(message)
                weight = weight_of(message_layout_of(type(message)).fields, vars(message))
            allowed -= 1 + weight / WEIGHT_PER_MESSAGE
            queues.held_in -= len(queues.incoming.popleft()) + ENTRY_COST
            queues.covered, queues.cleared = max(0, queues.covered - 1), max(0, queues.cleared - 1)

    def _read(self, member: Member, data: bytes) -> tuple[Message, list[int]]:
        missing: list[int] = []

        def resolve(target: Any, classes: tuple[type, ...]) -> Any:
            found = self._world_state.references.resolve(target, classes)
            if found is None:
                missing.append(int(target))
            return found

        post = notes.unpack_note(data, NOTE_WEIGHT)
        if not isinstance(post, notes.Post):
            raise Malformed(f"one peer does not send another {type(post).__name__}")
        message = unpack_message(post, member.agreement, resolve, member.player, MAX_WEIGHT)
        if isinstance(message, Input) or message.__by__ is HOST:
            raise Malformed(f"a peer may not send {type(message).__name__} to another")
        return message, missing

    def _ask(self, queues: _Queues, missing: list[int]) -> None:
        if not queues.barrier:
            queues.barrier, queues.covered = next(self._numbers), len(queues.incoming)
            self._client_manager.sender.post(notes.Barrier(queues.barrier, tuple(missing)))

    def passed(self, number: int) -> None:
        """Release the messages that waited for the barrier that the host has just echoed."""
        for queues in self._queues.values():
            if queues.barrier == number:
                queues.barrier, queues.cleared = 0, max(queues.cleared, queues.covered)

    def host_lost(self) -> None:
        """Forget the pending barriers, so that they are requested again from the next host."""
        for queues in self._queues.values():
            queues.barrier = 0
