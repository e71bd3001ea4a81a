"""A hosting peer's ticks: a server's, and what the other peers need in order to do without it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.direct_grants import DirectGrants
from replicast.mesh.roles.hosted_players import HostOwnPlayer, MeshPlayer, hello_of
from replicast.mesh.state.merge import owners_stamp, stamp_for
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.saved_interest import NO_PROSPECT, prospect_of, terms_of
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.timeline.lag_compensation import NOBODY

SETTLING: Final = 1.0  # seconds between words that let the peers forget old despawns


class MeshTickLoop(TickLoop):
    resident: HostOwnPlayer

    def __init__(self, mesh: MeshState, roster: Roster, tick: int) -> None:
        super().__init__(mesh.host, roster, tick)
        self.hosted_players: dict[Member, HostedPlayer] = {}
        self.permits = DirectGrants()
        self.before_publishing: Callable[[], None] | None = None
        self._mesh = mesh
        self._lanes: dict[Member, multiplexing.Sublink] = {}
        self._prospects: dict[HostedPlayer, protocol.PlayerInterest] = {}
        self._settling = (
            tick,
            dict[HostedPlayer, int](),
        )  # a tick, and each one's last frame by then

    def enrol(self, member: Member, token: str, identity: Identity) -> HostedPlayer:
        """Give a member a session: as a new player, or as the one whose id it has taken over."""
        mesh, roster = self._mesh, self._mesh.host.roster
        lane = self._lanes[member] = member.trunk.open(multiplexing.term_lane(mesh.term))
        if (hosted_player := roster.hosted_players.get(member.id)) is not None:
            roster.take_over(
                hosted_player, hello_of(member.player, token), member.agreement, lane.channels
            )
            hosted_player.attach(lane)
        else:
            hosted_player = MeshPlayer(
                mesh.host, member.player, token, member.agreement, identity, lane
            )
            roster.enrol(hosted_player)
        self.hosted_players[member] = hosted_player
        return hosted_player

    def forget(self, member: Member) -> None:
        member.trunk.shut(self._lanes.pop(member))
        hosted_player = self.hosted_players.pop(member)
        self.permits.forget(hosted_player)
        self._prospects.pop(hosted_player, None)

    def stamp(self, entity: Entity, group: int) -> int:
        """What an owner has sent is as new as the owner said; all else is as new as can be."""
        tick, hosted_player = self.tick + 1, entity.player and entity.player._hosted_player
        if not entity.delegated & entity.class_layout.groups[group].group_options.right:
            return stamp_for(entity, group, tick, self._mesh.me.id)
        handler = self._roster.handlers.get(hosted_player)
        sent = owners_stamp(handler.receiver.tick_of(entity, group)) if handler else 0
        return sent or self._mesh.ledger.last_word(entity, group) or tick

    @contextmanager
    def drawn_at(self, tick: float) -> Iterator[None]:
        """Smooth fields, and the mirrors that follow them, as the host's own player sees them."""
        mirrors = self._mesh.host.mirrors
        self.resident.look_at(tick)
        try:
            with self.at(self._mesh.world_state, tick, NOBODY):
                mirrors.push_drawn()
                yield
        finally:
            mirrors.push_drawn()

    def run(self, now: float) -> None:
        self.resident.press(self.tick + 1)
        super().run(now)

    def publish(self, now: float, everything: bool) -> None:
        mesh = self._mesh
        mesh.tick = self.tick
        if self.before_publishing is not None:
            self.before_publishing()
            self.before_publishing = None
        self._revise_terms()
        for member, hosted_player in self.hosted_players.items():
            with mesh.host.guard():
                if (prospect := prospect_of(hosted_player)) != self._prospects.get(
                    hosted_player, NO_PROSPECT
                ):
                    self._prospects[hosted_player] = prospect
                    member.tell(prospect)
        self.resident.collect()
        self.resident.look_at(self.tick)
        super().publish(now, everything)
        self.permits.review(self.hosted_players)
        self._settle()

    def _revise_terms(self) -> None:
        host = self._mesh.host
        touched = self._mesh.world_state.scene.touched
        hosted_players = list(host.roster.hosted_players.values())
        for entity in dict.fromkeys(each for one in touched for each in one.tie or [one]):
            with host.guard():
                if entity.alive and (terms := terms_of(entity, hosted_players)) != entity.terms:
                    entity.terms = terms
                    host.resend(entity)

    def _settle(self) -> None:
        tick, frames = self._settling
        if (self.tick - tick) * self.dt < SETTLING:
            return
        if all(
            hosted_player.gone or hosted_player.session.sender.delivered >= n
            for hosted_player, n in frames.items()
        ):
            if frames or not self.hosted_players:
                self._mesh.graves.settle(tick, set())
                self._mesh.ledger.tidy()
                for member in self.hosted_players:
                    member.tell(protocol.StableTick(tick))
            self._settling = (
                self.tick,
                {g: g.session.sender.frames for g in self.hosted_players.values()},
            )
