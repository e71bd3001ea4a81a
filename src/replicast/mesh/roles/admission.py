"""The host's side of joining a mesh. `joining.py` has the joiner's side."""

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
from replicast.nodes.server.admission import Login, decide_admission
from replicast.nodes.server.hosted_player import Identity
from replicast.nodes.shared.hello import ClientHello
from replicast.objects.player import Account, Player
from replicast.objects.requests import JoinRequested
from replicast.objects.schema_comparison import SharedSchema
from replicast.system import format_address

log = logging.getLogger(__name__)

PATIENCE: Final = 2  # timeouts for a joiner's turn, which is enough to drop a crashed member


class MeshAdmission:
    """Admits joiners as they come, and then has them link with the members one at a time.

    Until a joiner has a link to every member, the game knows of it only through `JoinRequested`.
    """

    def __init__(
        self,
        mesh: MeshState,
        add_player: Callable[[Member, str, Identity], None],
        unlink: Callable[[Member], None],
        obstacle: Callable[[], Refusal | None],
        make_way: Callable[[], Refusal],
    ) -> None:
        """`obstacle` returns a refusal if this peer can no longer admit anyone.

        It is checked when a login completes, since a handover may have begun in the meantime.
        `make_way` answers a login to the host's own account.
        """
        self.waiting: dict[Member, tuple[str, Identity]] = {}  # in order, with their tokens
        self._mesh = mesh
        self._add_player = add_player
        self._unlink = unlink
        self._obstacle = obstacle
        self._make_way = make_way
        self.turn: Member | None = None
        self._deadline = math.inf

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Verdict:
        """Ask the game's `JoinRequested` handlers about a joiner, and accept or refuse it."""
        mesh = self._mesh
        if not mesh.joinable and not mesh.host.roster.accounts:
            return Refusal(Cause.NOT_JOINABLE)
        address = mesh.peers.router.real(hello.address)
        public = mesh.hooks.locate(address)
        request = JoinRequested(greeting.name, greeting.token, format_address(public))

        def accept(login: Login) -> Welcome | Refusal:
            account = login.account
            player = self._obstacle() or self._player_for(greeting.name, login)
            if isinstance(player, Refusal):
                return player
            member = mesh.peers.add(player, hello.key, address, heard=True)
            self.waiting[member] = greeting.token, Identity(public[0], account)
            log.info("%r connected from %s", player, request.address)
            return self._welcome(member, account, greeting.schema, agreement)

        return Login(mesh.dispatcher, mesh.network, request).verdict(accept)

    def _player_for(self, name: str, login: Login) -> Player | Refusal:
        """Return a new player, or the account's existing one after dropping its former peer."""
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
                return self._make_way()
            if (former := mesh.peers.members.get(hosted_player.player.id)) is not None:
                self._unlink(former)
            if mesh.extension is None:
                return hosted_player.player
            # A lockstep match restores a player's slot by its own tickets.
            roster.dismiss(hosted_player, Cause.REPLACED, "")
        if mesh.last_player + 1 >= protocol.MOST_PLAYERS:
            return Refusal(Cause.FULL, "the game has used up its player ids")
        mesh.last_player += 1
        return mesh.player_list.named(mesh.last_player, name)

    def _capacity(self) -> Refusal | None:
        mesh = self._mesh
        if not mesh.joinable:
            return Refusal(Cause.NOT_JOINABLE)
        if (count := len(mesh.peers.members) + 1) >= mesh.settings.max_players:
            return Refusal(Cause.FULL, f"the game is full, with {count} players")
        return None

    def _welcome(
        self, member: Member, account: Account | None, their_schema: bytes, agreement: SharedSchema
    ) -> Welcome:
        mesh, peers = self._mesh, self._mesh.peers
        proof = make_proof(account, mesh.network)
        member.account_proof, member.account_hash = proof, hash_of(proof)
        others = tuple(peers.address_text(each) for each in self._inside())
        key, schema = peers.endpoint.public_key, mesh.negotiator.unless_same(their_schema)
        info = protocol.PeerInfo(mesh.me.id, mesh.me.name, key, "", hash_of(mesh.account_proof))
        welcome = protocol.Admitted(member.id, info, mesh.settings, others, schema, proof)
        return peers.welcome(member, agreement, protocol.pack_control(welcome))

    def _inside(self) -> list[Member]:
        """Return the members that a joiner must link with.

        Those whose links have ended are left out, as the joiner would never be told that they left.
        """
        return [each for each in self._mesh.peers if each.reachable and each not in self.waiting]

    def _has_silent_member(self, now: float) -> bool:
        """Return whether a member has timed out, and is neither away nor dropped yet.

        A host that has paused is slow to notice such a member, and a joiner must not fail for that.
        """
        peers = self._mesh.peers
        expected = [
            each for each in peers if each not in self.waiting and each.id not in peers.away
        ]
        return any(peers.is_silent(each, now) for each in expected)

    def update(self, now: float) -> None:
        """Reject joiners that have gone or run out of time, and start the next joiner's turn."""
        peers, timeout = self._mesh.peers, self._mesh.settings.timeout
        for member in list(self.waiting):
            peers.check_timeout(member, now, grace=False)
            if not member.reachable:
                self.reject(member, Cause.CLOSED, "")
        if self.turn is not None and self._has_silent_member(now):
            self._deadline = max(self._deadline, now + timeout)
        if self.turn is not None and now >= self._deadline:
            self.reject(self.turn, Cause.NO_ANSWER, "it could not link with every other peer")
        if self.turn is None and self.waiting:
            self.turn = joiner = next(iter(self.waiting))
            self._deadline = now + PATIENCE * timeout
            inside = self._inside()
            joiner.tell(protocol.PeersAway(tuple(sorted(peers.away)), ()))
            joiner.tell(protocol.PeersToLink(tuple(map(peers.info_of, inside))))
            for member in inside:
                member.tell(protocol.Introduction(peers.info_of(joiner)))

    def linked(self, member: Member) -> None:
        """Bring a joiner into the game, now that it has a link to every member."""
        if member is not self.turn:
            return
        if (hosted_player := member.player._hosted_player) is not None and hosted_player.gone:
            self.reject(member, Cause.KICKED, "")  # the player was kicked during the login
        else:
            self.turn = None
            self._add_player(member, *self.waiting.pop(member))

    def reject(self, member: Member, cause: Cause, detail: str) -> None:
        """Drop a joiner, and dismiss any existing player whom its login was taking over."""
        self._drop(member, cause, detail)
        roster = self._mesh.host.roster
        if (hosted_player := roster.hosted_players.get(member.id)) is not None:
            roster.dismiss(hosted_player, cause, detail)

    def _drop(self, member: Member, cause: Cause, detail: str) -> None:
        del self.waiting[member]
        self._mesh.drop(member, cause, detail)
        if member is self.turn:
            self.turn = None
            self._mesh.peers.broadcast(protocol.PeerLeft(member.id, False))
