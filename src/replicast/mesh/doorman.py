"""Joining, from the host's side. Peers are admitted as they come, and brought in one at a time.

Until a joiner has a link to every member, no game has heard of it but through `JoinRequested`.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Final

from replicast.link import Cause, Hello, Refusal, Welcome
from replicast.mesh import words
from replicast.mesh.circle import Member
from replicast.mesh.mesh import Mesh
from replicast.nodes.events import JoinRequested
from replicast.nodes.greetings import ClientHello
from replicast.schema.agreement import Agreement
from replicast.system import format_address

log = logging.getLogger(__name__)

PATIENCE: Final = 2  # timeouts for a joiner's turn, in which a member that has crashed is dropped


class Doorman:
    def __init__(self, mesh: Mesh, bring_in: Callable[[Member, str], None]) -> None:
        self.waiting: dict[Member, str] = {}  # in order, with their tokens
        self._mesh = mesh
        self._bring_in = bring_in
        self._turn: Member | None = None
        self._deadline = math.inf

    def admit(self, hello: Hello, greeting: ClientHello, agreement: Agreement) -> Welcome | Refusal:
        mesh, circle = self._mesh, self._mesh.circle
        if not mesh.joinable:
            return Refusal(Cause.NOT_JOINABLE)
        if (count := len(circle.members) + 1) >= mesh.constitution.max_players:
            return Refusal(Cause.FULL, f"the game is full, with {count} players")
        if mesh.last_player + 1 >= words.MOST_PLAYERS:
            return Refusal(Cause.FULL, "the game has used up its player ids")
        address = circle.switchboard.real(hello.address)
        request = JoinRequested(greeting.name, greeting.token, format_address(address))
        mesh.host.announcer.fire(request)
        if request.refusal is not None:
            return Refusal(Cause.REFUSED, request.refusal)
        others = tuple(circle.whereabouts(member) for member in self._inside())
        mesh.last_player += 1
        player = mesh.company.named(mesh.last_player, greeting.name)
        member = circle.add(player, hello.key, address, heard=True)
        self.waiting[member] = greeting.token
        card = words.Card(mesh.me.id, mesh.me.name, circle.endpoint.public_key, "")
        schema = mesh.builds.unless_same(greeting.schema)
        welcome = words.Admitted(member.id, card, mesh.constitution, others, schema)
        log.info("%r connected from %s", player, request.address)
        return circle.welcome(member, agreement, words.pack_word(welcome))

    def _inside(self) -> list[Member]:
        """One whose link has ended may linger, but a joiner would never hear that it is gone."""
        return [each for each in self._mesh.circle if each.reachable and each not in self.waiting]

    def _awaits_a_verdict(self, now: float) -> bool:
        """A host that has paused is slow to drop a silent member, which is no joiner's fault."""
        circle = self._mesh.circle
        return any(circle.is_silent(each, now) for each in circle if each not in self.waiting)

    def update(self, now: float) -> None:
        for member in [member for member in self.waiting if not member.reachable]:
            self.turn_away(member, Cause.CLOSED, "")
        circle, timeout = self._mesh.circle, self._mesh.constitution.timeout
        if self._turn is not None and self._awaits_a_verdict(now):
            self._deadline = max(self._deadline, now + timeout)
        if self._turn is not None and now >= self._deadline:
            self.turn_away(self._turn, Cause.NO_ANSWER, "it could not link with every other peer")
        if self._turn is None and self.waiting:
            self._turn = joiner = next(iter(self.waiting))
            self._deadline = now + PATIENCE * timeout
            inside = self._inside()
            joiner.tell(words.Roll(tuple(map(circle.card_of, inside))))
            for member in inside:
                member.tell(words.Introduction(circle.card_of(joiner)))

    def linked(self, member: Member) -> None:
        if member is self._turn:
            self._turn = None
            self._bring_in(member, self.waiting.pop(member))

    def turn_away(self, member: Member, cause: Cause, detail: str) -> None:
        del self.waiting[member]
        self._mesh.drop(member, cause, detail)
        if member is self._turn:
            self._turn = None
            self._mesh.circle.broadcast(words.Gone(member.id, False))
