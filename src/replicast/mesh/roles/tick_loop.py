"""The tick loop of a peer that is the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.backups import LONGEST_INTERVAL, Backups
from replicast.mesh.roles.direct_grants import DirectGrants
from replicast.mesh.roles.hosted_players import HostOwnPlayer, MeshPlayer, hello_of
from replicast.mesh.roles.visibility_updates import VisibilityUpdates
from replicast.mesh.state.merge import owners_stamp, stamp_for
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.manager import family
from replicast.timeline.lag_compensation import NOBODY

STABLE_INTERVAL: Final = 1.0  # seconds between `StableTick` messages, at least


class MeshTickLoop(TickLoop):
    """Runs a server's ticks, and also sends the followers what they need to bypass the host.

    That is the direct grants, and the backups and visibility settings that a later host restores.
    """

    own_player: HostOwnPlayer

    def __init__(self, mesh: MeshState, roster: Roster, tick: int) -> None:
        super().__init__(mesh.host, roster, tick)
        self.hosted_players: dict[Member, HostedPlayer] = {}
        self.grants = DirectGrants()
        self.visibility = VisibilityUpdates(mesh.host, mesh.world_state)
        self.before_publishing: Callable[[], None] | None = None
        self._mesh = mesh
        self._backups = Backups(
            mesh.world_state,
            mesh.me.id,
            self.dt,
            mesh.network.entropy,
            self._proofs,
            mesh.host.account_records,
        )
        self._finishing = False
        self.sublinks: dict[Member, multiplexing.Sublink] = {}
        # The next tick to declare stable, and the number of each player's last frame by then.
        self._next_stable = tick, dict[HostedPlayer, int]()

    def enrol(
        self, member: Member, token: str, identity: Identity, joining: bool = False
    ) -> HostedPlayer:
        """Give a member a session, as a new player or as the player that it has taken over.

        A new player who is `joining` is sent the world only once the backups have their join. If
        this host fails sooner, they join again, and so the next host's handlers run for them.
        """
        mesh, roster = self._mesh, self._mesh.host.roster
        sublink = self.sublinks[member] = member.mux.open_term(mesh.me.id < member.id)
        if (hosted_player := roster.hosted_players.get(member.id)) is not None:
            roster.take_over(
                hosted_player, hello_of(member.player, token), member.agreement, sublink.channels
            )
            hosted_player.attach(sublink)
        else:
            hosted_player = MeshPlayer(
                mesh.host, member.player, token, member.agreement, identity, sublink
            )
            if joining:
                hosted_player.is_join_backed_up = self._is_join_backed_up
            roster.enrol(hosted_player)
        if member.absent:  # it is sent nothing until it returns
            hosted_player.session.link = None
        self.hosted_players[member] = hosted_player
        return hosted_player

    def _proofs(self) -> dict[int, bytes]:
        proofs = {member.id: member.account_proof for member in self.hosted_players}
        proofs[self._mesh.me.id] = self._mesh.account_proof
        return {id: proof for id, proof in proofs.items() if proof}

    def forget(self, member: Member) -> None:
        """Close a member's sublink for this term, and discard what was kept about it."""
        member.mux.shut(self.sublinks.pop(member))
        hosted_player = self.hosted_players.pop(member)
        self.grants.forget(hosted_player)
        self.visibility.forget(hosted_player)

    def stamp(self, entity: Entity, group: int) -> int:
        """Return the stamp of the host's copy of a row.

        A row that an owner sent has the owner's stamp. Any other row is newer than all sent so far.
        """
        tick, hosted_player = self.tick + 1, entity.player and entity.player._hosted_player
        if not entity.delegated & entity.class_layout.groups[group].group_options.right:
            return stamp_for(entity, group, tick, self._mesh.me.id)
        handler = self._roster.handlers.get(hosted_player)
        sent = owners_stamp(handler.receiver.tick_of(entity, group)) if handler else 0
        return sent or self._mesh.versions.closed_stamp(entity, group) or tick

    @contextmanager
    def drawn_at(self, tick: float) -> Iterator[None]:
        """Return a block in which smooth fields and their mirrors are interpolated at `tick`."""
        mirrors = self._mesh.host.mirrors
        self.own_player.look_at(tick)
        try:
            with self.at(self._mesh.world_state, tick, NOBODY):
                mirrors.push_drawn()
                yield
        finally:
            mirrors.push_drawn()

    def run(self, now: float) -> None:
        """Queue the input of the host's own player, and run one tick."""
        self.own_player.press(self.tick + 1)
        super().run(now)

    def finish(self, now: float) -> None:
        """Publish and back up what is still unsent, in the last tick of the term."""
        self._finishing = True
        if self._newcomers():  # the next host is sent everything, so they need wait no longer
            self._roster.start_downloads(now)
        super().finish(now)

    def publish(self, now: float, everything: bool) -> None:
        """Send the tick's state, with any changed visibility, interest and direct grants."""
        mesh = self._mesh
        mesh.tick = self.tick
        if self.before_publishing is not None:
            self.before_publishing()
            self.before_publishing = None
        changed = self.visibility.send(self.hosted_players, self.tick)
        if self.visibility.restricted:
            self._resend(self.visibility.restricted)
        touched = [*mesh.world_state.scene.touched, *changed]
        self.own_player.collect()
        self.own_player.look_at(self.tick)
        with self._muting_newcomers():
            super().publish(now, everything)
        self.grants.review(self.hosted_players)
        self._backups.update(self.hosted_players, touched, now, self.tick, self._finishing)
        self._declare_stable()

    def _newcomers(self) -> list[MeshPlayer]:
        players = self.hosted_players.values()
        return [each for each in players if isinstance(each, MeshPlayer) and each.awaits_backup]

    @contextmanager
    def _muting_newcomers(self) -> Iterator[None]:
        """Keep a player's messages for their download, which brings the objects that they name."""
        sessions = [player.session for player in self._newcomers()]
        links = [session.link for session in sessions]
        for session in sessions:
            session.link = None
        try:
            yield
        finally:
            for session, link in zip(sessions, links, strict=True):
                session.link = link

    def _resend(self, entities: list[Entity]) -> None:
        """Send objects anew to the followers whose copies a next host with no backup would use.

        Those copies then get no value that was written after a `hide` before they get the `hide`.
        """
        backed_up = self._backups.standbys if self._backups.confirmed(1) else ()
        for member, hosted_player in self.hosted_players.items():
            if member not in backed_up and (view := hosted_player.session.sender.view):
                for entity in entities:
                    for each in family(entity):
                        view.refresh(each)

    def _is_join_backed_up(self, hosted_player: MeshPlayer) -> bool:
        """Return whether a crash would no longer undo what the `Joined` handlers have done."""
        tick = hosted_player.joined_at = hosted_player.joined_at or self.tick
        overdue = self._finishing or (self.tick - tick) * self.dt >= LONGEST_INTERVAL
        awaited = self._backups.lacking(tick) if self._mesh.world_state.entities else ()
        return overdue or all(each.id in self._mesh.peers.away for each in awaited)

    def _declare_stable(self) -> None:
        tick, frames = self._next_stable
        if (
            (self.tick - tick) * self.dt < STABLE_INTERVAL
            or self._mesh.peers.away
            or not self._backups.confirmed(tick)
        ):
            return
        if all(
            hosted_player.gone or hosted_player.session.sender.delivered >= n
            for hosted_player, n in frames.items()
        ):
            if frames or not self.hosted_players:
                self._mesh.tombstones.prune(tick, set())
                self._mesh.versions.prune()
                for member in self.hosted_players:
                    member.tell(protocol.StableTick(tick))
            self._next_stable = (
                self.tick,
                {g: g.session.sender.frames for g in self.hosted_players.values()},
            )
