"""A game's messages between peers. Those to and from the host ride in its frames; the rest is here.

A message must not arrive before an object that it names, though the object comes by way of the
host. So the sender holds it until the host has accepted what it names, and a receiver that still
lacks something asks the host for a `Barrier`, behind which it has all that it is going to get.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channel
from replicast.mesh.links import multiplexing
from replicast.mesh.links.members import Member
from replicast.nodes.server.hosted_player import MAX_UPWARD, WEIGHT_PER_MESSAGE, WORK_PER_UPDATE
from replicast.nodes.server.validation import NOTE_WEIGHT
from replicast.nodes.shared.message_codec import copy_of, queued_note_for, unpack_message, weight_of
from replicast.nodes.shared.session import CHANNELS
from replicast.objects.input import Input
from replicast.objects.message import Message, message_class_layout_of
from replicast.objects.player import Player
from replicast.replication import notes
from replicast.replication.receiver import ENTRY_COST
from replicast.replication.sender import QueuedNote
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.roles import HOST

if TYPE_CHECKING:
    from replicast.mesh.state.mesh import MeshState

MAX_HELD: Final = MAX_UPWARD  # bytes that wait, each way, for one peer


@dataclass
class _Box:
    outgoing: deque[QueuedNote] = field(default_factory=deque)
    incoming: deque[bytes] = field(default_factory=deque)
    held_out: int = 0
    held_in: int = 0
    barrier: int = 0  # the number of the one that is awaited
    covered: int = 0  # how many of `incoming` came before it was asked for
    cleared: int = 0  # and how many came before one that has been passed


class DirectMessages:
    def __init__(self, mesh: MeshState) -> None:
        self._mesh = mesh
        self._boxes: dict[Member, _Box] = {}
        self._numbers = itertools.count(1)

    def _box(self, member: Member) -> _Box:
        return self._boxes.get(member) or self._boxes.setdefault(member, _Box())

    # Sending

    def distribute(self, message: Message, to: Player | Iterable[Player] | None) -> None:
        mesh = self._mesh
        for player in self._recipients(to):
            member = mesh.circle.members.get(player.id)
            if player is mesh.client_manager.player:
                mesh.manager.dispatcher.dispatch(copy_of(message, player))
            elif (
                member
                and member.linked
                and (queued_note := queued_note_for(message, member.agreement))
            ):
                self.send(member, queued_note)

    def _recipients(self, to: Player | Iterable[Player] | None) -> list[Player]:
        mesh = self._mesh
        if to is None:
            return [
                player for player in mesh.node.players if player is not mesh.client_manager.player
            ]
        players = [to] if isinstance(to, Player) else list(dict.fromkeys(to))
        for player in players:
            if not isinstance(player, Player) or mesh.player_list.player(player.id) is not player:
                advice = "take players from its own events, or from its players"
                raise ValueError(f"{player!r} is not a player of this peer; {advice}")
        return players

    def send(self, member: Member, queued_note: QueuedNote) -> None:
        box = self._box(member)
        if proposed := [entity for entity in queued_note.named if entity.proposed and entity.alive]:
            # A barrier that names them keeps a congested line from putting them off, either way.
            barrier = notes.Barrier(next(self._numbers), tuple(entity.id for entity in proposed))
            self._mesh.client_manager.sender.queued_notes.append(
                QueuedNote(notes.pack_note(barrier), named=proposed)
            )
        box.outgoing.append(queued_note)
        box.held_out += len(queued_note.note) + ENTRY_COST
        self._dispatch(member, box)
        if box.held_out > MAX_HELD and member.reachable:
            member.link.close(self._mesh.network.now, Cause.OVERFLOW)

    def dispatch(self) -> None:
        for member, box in self._boxes.items():
            self._dispatch(member, box)

    def _dispatch(self, member: Member, box: _Box) -> None:
        while box.outgoing and self._mesh.role.carry(member, queued_note := box.outgoing[0]):
            box.outgoing.popleft()
            box.held_out -= len(queued_note.note) + ENTRY_COST

    def post(self, member: Member, queued_note: QueuedNote) -> bool:
        """Send a letter straight to a peer, unless it names what the host has yet to accept."""
        if any(entity.proposed and entity.alive for entity in queued_note.named):
            return False
        if member.reachable:
            channel = CHANNELS.get(queued_note.delivery, Channel.ORDERED)
            member.trunk.post(multiplexing.MAIL, queued_note.note, channel)
            if member.tap is not None:
                member.tap(True, "note", queued_note.note)
        return True

    # Receiving

    def receive(self, member: Member, data: bytes) -> None:
        box = self._box(member)
        if member.tap is not None:
            member.tap(False, "note", data)
        box.incoming.append(data)
        box.held_in += len(data) + ENTRY_COST
        if box.held_in > MAX_HELD:
            raise Malformed("more messages have come than can be handled")

    def deliver(self) -> None:
        manager = self._mesh.manager
        for member, box in list(self._boxes.items()):
            if member not in self._mesh.circle and not self._mesh.is_playing(member):
                del self._boxes[member]
            elif box.incoming and self._mesh.is_playing(member):
                self._deliver(member, box, WORK_PER_UPDATE)
                manager.dispatcher.drain(member.player if manager.hosting else None)

    def flush(self, sender: int | None) -> None:
        """Announce what one player, or any, has sent, whether or not all that it names is here."""
        for member, box in self._boxes.items():
            if sender in (None, member.id) and self._mesh.is_playing(member):
                box.barrier, box.cleared = 0, len(box.incoming)
                self._deliver(member, box, math.inf)

    def _deliver(self, member: Member, box: _Box, allowed: float) -> None:
        """A heavy message counts as many, and so does a refused one, which may have been heavy."""
        dispatcher = self._mesh.manager.dispatcher
        while box.incoming and allowed > 0:
            try:
                message, missing = self._read(member, box.incoming[0])
            except Malformed as error:
                self._mesh.refuse(member, str(error))
                weight = MAX_WEIGHT
            else:
                if missing and not box.cleared and not self._mesh.manager.hosting:
                    self._ask(box, missing)
                    return
                dispatcher.dispatch(message)
                weight = weight_of(message_class_layout_of(type(message)).fields, vars(message))
            allowed -= 1 + weight / WEIGHT_PER_MESSAGE
            box.held_in -= len(box.incoming.popleft()) + ENTRY_COST
            box.covered, box.cleared = max(0, box.covered - 1), max(0, box.cleared - 1)

    def _read(self, member: Member, data: bytes) -> tuple[Message, list[int]]:
        missing: list[int] = []

        def resolve(target: Any, classes: tuple[type, ...]) -> Any:
            found = self._mesh.world_state.references.resolve(target, classes)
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

    def _ask(self, box: _Box, missing: list[int]) -> None:
        if not box.barrier:
            box.barrier, box.covered = next(self._numbers), len(box.incoming)
            self._mesh.client_manager.sender.post(notes.Barrier(box.barrier, tuple(missing)))

    def passed(self, number: int) -> None:
        for box in self._boxes.values():
            if box.barrier == number:
                box.barrier, box.cleared = 0, max(box.cleared, box.covered)

    def host_lost(self) -> None:
        for box in self._boxes.values():
            box.barrier = 0
