"""Joining, from the host's side. Peers are admitted as they come, and brought in one at a time.

Until a joiner has a link to every member, no game has heard of it but through `JoinRequested`.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Final

from replicast.link import Cause, Hello, Refusal, Verdict, Welcome
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.state.accounts import hash_of, make_proof
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.admission import decide_admission
from replicast.nodes.server.hosted_player import Identity
from replicast.nodes.server.login import Login
from replicast.nodes.shared.hello import ClientHello
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account, Player
from replicast.objects.requests import JoinRequested
from replicast.system import format_address

log = logging.getLogger(__name__)

PATIENCE: Final = 2  # timeouts for a joiner's turn, in which a member that has crashed is dropped


class MeshAdmission:
    def __init__(
        self,
        mesh: MeshState,
        bring_in: Callable[[Member, str, Identity], None],
        unlink: Callable[[Member], None],
        obstacle: Callable[[], Refusal | None],
    ) -> None:
        """`obstacle` says why this peer can admit nobody, should that change during a login."""
        self.waiting: dict[Member, tuple[str, Identity]] = {}  # in order, with their tokens
        self._mesh = mesh
        self._bring_in = bring_in
        self._unlink = unlink
        self._obstacle = obstacle
        self._turn: Member | None = None
        self._deadline = math.inf

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        mesh = self._mesh
        if not mesh.joinable and not mesh.host.roster.accounts:
            return Refusal(Cause.NOT_JOINABLE)
        address = mesh.circle.switchboard.real(hello.address)
        public = mesh.node._locate(address)
        request = JoinRequested(greeting.name, greeting.token, format_address(public))

        def seat(login: Login) -> Welcome | Refusal:
            account = login.account
            player = self._obstacle() or self._player_for(greeting.name, login)
            if isinstance(player, Refusal):
                return player
            member = mesh.circle.add(player, hello.key, address, heard=True)
            self.waiting[member] = greeting.token, Identity(public[0], account)
            log.info("%r connected from %s", player, request.address)
            return self._welcome(member, account, greeting.schema, agreement)

        return Login(mesh.host.dispatcher, mesh.network, request).verdict(seat)

    def _player_for(self, name: str, login: Login) -> Player | Refusal:
        """The account's own player, with its former peer gone, or else a new one."""
        mesh, roster, account = self._mesh, self._mesh.host.roster, login.account
        for member, (_, identity) in list(self.waiting.items()):
            if account is not None and identity.account == account:
                member.link.close(mesh.network.now, Cause.REPLACED)
                self._drop(member, Cause.REPLACED, "")
        hosted_player = decide_admission(login, roster, self._capacity)
        if isinstance(hosted_player, Refusal):
            return hosted_player
        if hosted_player is not None:
            if hosted_player.player is mesh.me:
                return Refusal(Cause.REFUSED, "this account is hosting the game")
            if (former := mesh.circle.members.get(hosted_player.player.id)) is not None:
                self._unlink(former)
            if mesh.rider is None:
                return hosted_player.player
            roster.dismiss(
                hosted_player, Cause.REPLACED, ""
            )  # a match gives seats back by its own tickets
        if mesh.last_player + 1 >= protocol.MOST_PLAYERS:
            return Refusal(Cause.FULL, "the game has used up its player ids")
        mesh.last_player += 1
        return mesh.player_list.named(mesh.last_player, name)

    def _capacity(self) -> Refusal | None:
        mesh = self._mesh
        if not mesh.joinable:
            return Refusal(Cause.NOT_JOINABLE)
        if (count := len(mesh.circle.members) + 1) >= mesh.constitution.max_players:
            return Refusal(Cause.FULL, f"the game is full, with {count} players")
        return None

    def _welcome(
        self, member: Member, account: Account | None, their_schema: bytes, agreement: SharedSchema
    ) -> Welcome:
        mesh, circle = self._mesh, self._mesh.circle
        proof = make_proof(account, mesh.network)
        member.account_hash = hash_of(proof)
        others = tuple(circle.whereabouts(each) for each in self._inside())
        key, schema = circle.endpoint.public_key, mesh.negotiator.unless_same(their_schema)
        card = protocol.PeerInfo(mesh.me.id, mesh.me.name, key, "", hash_of(mesh.account_proof))
        welcome = protocol.Admitted(member.id, card, mesh.constitution, others, schema, proof)
        return circle.welcome(member, agreement, protocol.pack_word(welcome))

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
            joiner.tell(protocol.PeersToLink(tuple(map(circle.card_of, inside))))
            for member in inside:
                member.tell(protocol.Introduction(circle.card_of(joiner)))

    def linked(self, member: Member) -> None:
        if member is not self._turn:
            return
        if (hosted_player := member.player._hosted_player) is not None and hosted_player.gone:
            self.turn_away(member, Cause.KICKED, "")  # while this login was taking the player over
        else:
            self._turn = None
            self._bring_in(member, *self.waiting.pop(member))

    def turn_away(self, member: Member, cause: Cause, detail: str) -> None:
        """Give a joiner up, and with it any player whom it was taking over."""
        self._drop(member, cause, detail)
        roster = self._mesh.host.roster
        if (hosted_player := roster.hosted_players.get(member.id)) is not None:
            roster.dismiss(hosted_player, cause, detail)

    def _drop(self, member: Member, cause: Cause, detail: str) -> None:
        del self.waiting[member]
        self._mesh.drop(member, cause, detail)
        if member is self._turn:
            self._turn = None
            self._mesh.circle.broadcast(protocol.PeerLeft(member.id, False))
