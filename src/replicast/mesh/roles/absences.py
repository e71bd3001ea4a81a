"""How the host keeps the player of a peer that has gone silent, and takes the peer back.

A peer that is *away* has timed out, and is in its grace period. Its link and its session stay open,
so if it is heard again, it simply carries on. One that has also missed a change of host, or has
given up on this one, is *absent*. It returns by nominating the host, and downloads the world again.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from replicast.link import Cause, Channels, Pipe
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.hosted_players import MeshPlayer
from replicast.mesh.roles.tick_loop import MeshTickLoop
from replicast.mesh.state.accounts import account_in, hash_of
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saved_interest import restore_budget, restore_interest
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.server.roster import REFRESH_INTERVAL
from replicast.replication import notes


class Absences:
    """Tracks which of a host's peers are away, tells the others, and readmits those who return."""

    def __init__(
        self, mesh: MeshState, tick_loop: MeshTickLoop, announce: Callable[[Member], None]
    ) -> None:
        """`announce` tells a returning member of the term."""
        self.status = protocol.PeersAway((), ())
        self._mesh = mesh
        self._tick_loop = tick_loop
        self._announce = announce
        self._returned_at: dict[Member, float] = {}
        # The players whose interest settings only they hold, and when each last lost a group.
        self._unrestored = {member.id: 0 for member in mesh.peers if member.absent}
        logs = [each.revocations for each in mesh.nominations.values()]
        for id, tick in [*mesh.visibility.revocations.items(), *(it for log in logs for it in log)]:
            if id in self._unrestored:
                self._unrestored[id] = max(self._unrestored[id], tick)

    def restore_accounts(self, proofs: dict[int, bytes]) -> None:
        """Give the players their accounts, as far as `proofs` has those that the hashes name."""
        for member, hosted_player in self._tick_loop.hosted_players.items():
            if hash_of(proof := proofs.get(member.id, b"")) == member.account_hash:
                with self._mesh.blaming(member):
                    self._restore_account(member, hosted_player, proof)

    def _restore_account(self, member: Member, hosted_player: HostedPlayer, proof: bytes) -> None:
        """Close the member's link instead, if its account has since been given another player."""
        mesh, account = self._mesh, account_in(proof, member.account_hash)
        if account is None or hosted_player.gone:
            return
        if mesh.host.roster.accounts.setdefault(account, hosted_player) is hosted_player:
            member.account_proof, hosted_player.account = proof, account
        else:
            member.link.close(mesh.network.now, Cause.REPLACED)

    def give_up(self, member: Member) -> None:
        """Stop sending to a member that no longer follows this host.

        Its last frames are applied first, as the messages that it sends from now on bypass them.
        """
        if (hosted_player := self._tick_loop.hosted_players.get(member)) is not None:
            self._tick_loop.receive(self._mesh.network.now, [hosted_player])
            member.absent, hosted_player.session.link = True, None

    def readmit(self, now: float) -> None:
        """Take back the absent members that have nominated this host."""
        mesh = self._mesh
        for member, nomination in list(mesh.nominations.items()):
            hosted_player = self._tick_loop.hosted_players.get(member)
            if not member.absent or not isinstance(hosted_player, MeshPlayer) or hosted_player.gone:
                del mesh.nominations[member]
            elif now >= self._returned_at.get(member, -math.inf) + REFRESH_INTERVAL:
                self._returned_at = {
                    m: at for m, at in self._returned_at.items() if m in mesh.peers
                }
                self._returned_at[member] = now
                del mesh.nominations[member]
                with mesh.blaming(member):
                    self._restore_account(member, hosted_player, nomination.account_proof)
                    if member.reachable:
                        self._readmit(member, hosted_player, nomination)

    def _readmit(self, member: Member, hosted: MeshPlayer, nomination: protocol.Nomination) -> None:
        """Start a new session. None of the objects in the nomination is used."""
        mesh, tick_loop = self._mesh, self._tick_loop
        unsent = hosted.session.sender.queued_notes
        tick_loop.forget(member)
        member.absent, hosted.link = False, Pipe(Channels())  # a takeover closes the former link
        tick_loop.enrol(member, hosted.token, Identity(hosted.joined_from, hosted.account))
        posts = [each for each in unsent if notes.type_of(each.note) is notes.Post]
        hosted.session.sender.queued_notes += posts
        known = mesh.world_state.entities
        unjudged = {
            id for id in nomination.proposed if id not in known and id not in mesh.tombstones
        }
        mesh.host.roster.handlers[hosted].spawns.resume(nomination.last_made, unjudged)
        self.update(mesh.network.now)
        self._announce(member)
        if (revoked_at := self._unrestored.pop(member.id, None)) is not None:
            self._restore_interest(hosted, nomination, revoked_at)

    def _restore_interest(
        self, hosted: MeshPlayer, nomination: protocol.Nomination, revoked_at: int
    ) -> None:
        """Restore what the game has not set since. Groups that may be out of date are left out."""
        interest, settings = nomination.interest, hosted.interest_settings
        groups, narrowed = settings.interest.groups, settings.interest.sight is not None
        restore_interest(hosted, interest._replace(viewpoints=None) if narrowed else interest)
        if hosted.regrouped or revoked_at > interest.tick or nomination.term + 1 < self._mesh.term:
            settings.set_groups(groups)
        restore_budget(hosted, interest)

    def _await_logins(self, now: float) -> None:
        """Give the grace period to each player whose peer was replaced by a login that failed."""
        mesh, roster = self._mesh, self._mesh.host.roster
        for id in sorted(roster.hosted_players.keys() - mesh.peers.members.keys() - {mesh.me.id}):
            if (hosted := roster.hosted_players.get(id)) is not None:
                hosted.away_until = min(hosted.away_until, now + mesh.settings.grace)
                if now >= hosted.away_until:
                    roster.dismiss(hosted, Cause.TIMED_OUT, "the account's next login failed")

    def update(self, now: float) -> None:
        """Start and end grace periods, and tell the followers of any change."""
        mesh, peers, followers = self._mesh, self._mesh.peers, self._tick_loop.hosted_players
        for member, hosted_player in followers.items():
            if not member.reachable or not (mesh.settings.grace or member.absent):
                continue
            if not member.absent and not peers.is_silent(member, now):
                hosted_player.away_until = math.inf
            elif peers.is_excused(now):
                hosted_player.away_until = max(hosted_player.away_until, now)
            elif hosted_player.away_until == math.inf:
                hosted_player.away_until = now + mesh.settings.grace
            elif member in mesh.nominations and not peers.is_silent(member, now):
                continue  # it is back in time, and is waiting for this host
            elif now > hosted_player.away_until + mesh.settings.timeout:
                member.link.close(now, Cause.TIMED_OUT, "the peer did not return in time")
        self._await_logins(now)
        players = mesh.host.roster.hosted_players.items()
        away = tuple(id for id, each in players if each.away_until < math.inf)
        status = protocol.PeersAway(away, tuple(each.id for each in followers if each.absent))
        peers.away = frozenset(away)
        if status != self.status and not peers.isolated:  # or else the fault may be its own
            self.status = status
            peers.broadcast(status)
