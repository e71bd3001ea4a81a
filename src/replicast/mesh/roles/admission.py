"""The host's side of joining a mesh. `joining.py` has the joiner's side."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Final

from replicast.link import Cause, Channels, Connection, Hello, Link, Refusal, Verdict, Welcome
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.links.takeovers import PendingTakeovers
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
        self._takeovers = PendingTakeovers(mesh.peers, mesh.settings.timeout)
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
            player = self._obstacle() or self._player_for(greeting.name, login)
            if isinstance(player, Refusal):
                return player
            identity, member = Identity(public[0], login.account), Member(player, hello.key)
            member.account_proof = proof = make_proof(login.account, mesh.network)
            member.account_hash = hash_of(proof)
            former = self._peer_of(login.account)
            existing = mesh.host.roster.hosted_players.get(player.id)

            def enter(link: Connection) -> None:
                if existing is None or not existing.gone:
                    self._make_room(player, login.account)
                    mesh.peers.insert(member, address, heard=True)
                    mesh.peers.attach(member, link, agreement)
                    self.waiting[member] = greeting.token, identity
                    log.info("%r connected from %s", player, request.address)
                else:
                    link.close(mesh.network.now, Cause.CLOSED, "the player left during the login")

            def accepted(link: Link) -> None:
                assert isinstance(link, Connection)
                if former is None:
                    enter(link)
                else:
                    self._takeovers.add(link, former, partial(enter, link), mesh.network.now)

            return Welcome(self._welcome(member, former, greeting.schema), Channels(), accepted)

        return Login(mesh.dispatcher, mesh.network, request).verdict(accept)

    @property
    def is_taking_over(self) -> bool:
        """Whether some login is on its way to an existing player."""
        players = self._mesh.host.roster.hosted_players
        return bool(self._takeovers) or any(member.id in players for member in self.waiting)

    def _peer_of(self, account: Account | None) -> Member | None:
        """Return the peer that plays an account's player."""
        if (hosted_player := self._mesh.host.roster.accounts.get(account)) is None:
            return None
        member = self._mesh.peers.members.get(hosted_player.player.id)
        return None if member in self.waiting else member

    def _drop_logins(self, account: Account | None) -> None:
        for member, (_, identity) in list(self.waiting.items()):
            if account is not None and identity.account == account:
                member.link.close(self._mesh.network.now, Cause.REPLACED)
                self.reject(member, Cause.REPLACED, "")

    def _player_for(self, name: str, login: Login) -> Player | Refusal:
        """Return a new player, or the account's existing one."""
        mesh = self._mesh
        self._drop_logins(login.account)
        hosted_player = decide_admission(login, mesh.host.roster, self._capacity)
        if isinstance(hosted_player, Refusal):
            return hosted_player
        if hosted_player is not None:
            if hosted_player.player is mesh.me:
                return self._make_way()
            if mesh.extension is None:  # a lockstep match restores a slot by its own tickets
                return hosted_player.player
        if mesh.last_player + 1 >= protocol.MOST_PLAYERS:
            return Refusal(Cause.FULL, "the game has used up its player ids")
        mesh.last_player += 1
        return mesh.player_list.named(mesh.last_player, name)

    def _make_room(self, player: Player, account: Account | None) -> None:
        """Replace the account's former peer, and its former player if that is another."""
        roster = self._mesh.host.roster
        self._drop_logins(account)
        if (former := self._peer_of(account)) is not None:
            self._unlink(former)
        if (hosted_player := roster.accounts.get(account)) and hosted_player.player is not player:
            roster.dismiss(hosted_player, Cause.REPLACED, "")

    def _capacity(self) -> Refusal | None:
        mesh = self._mesh
        if not mesh.joinable:
            return Refusal(Cause.NOT_JOINABLE)
        if (count := len(mesh.peers.members) + 1) >= mesh.settings.max_players:
            return Refusal(Cause.FULL, f"the game is full, with {count} players")
        return None

    def _welcome(self, member: Member, former: Member | None, their_schema: bytes) -> bytes:
        mesh, peers = self._mesh, self._mesh.peers
        others = tuple(peers.address_text(each) for each in self._inside() if each is not former)
        key, schema = peers.endpoint.public_key, mesh.negotiator.unless_same(their_schema)
        info = protocol.PeerInfo(mesh.me.id, mesh.me.name, key, "", hash_of(mesh.account_proof))
        return protocol.pack_control(
            protocol.Admitted(member.id, info, mesh.settings, others, schema, member.account_proof)
        )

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
        self._takeovers.update(now)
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

    def turn_away(self, detail: str) -> None:
        """Drop every joiner, so that it starts again with the next host."""
        self._takeovers.close(self._mesh.network.now, detail)
        for member in list(self.waiting):
            self.reject(member, Cause.CLOSED, detail)

    def reject(self, member: Member, cause: Cause, detail: str) -> None:
        """Drop a joiner. A player whom its login was taking over stays, and is away."""
        del self.waiting[member]
        self._mesh.drop(member, cause, detail)
        if member is self.turn:
            self.turn = None
            self._mesh.peers.broadcast(protocol.PeerLeft(member.id, False))
