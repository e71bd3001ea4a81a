"""Who is with a host: joining, moving between worlds, and leaving."""

from __future__ import annotations

import logging
import math

from replicast.kernel.delta.view import ClassEncoding
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Channels, CloseReason
from replicast.nodes.server.directory import PlayerDirectory
from replicast.nodes.server.hosted_player import TICKET_ID_BYTES, TICKET_SECRET_BYTES, HostedPlayer
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.quotas import Leftovers
from replicast.nodes.server.seats import Seats
from replicast.nodes.server.validation import REFRESH_INTERVAL, ClientValidator
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.negotiator import MAX_BUILDS
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account, Player
from replicast.replication import notes
from replicast.replication.audit import Auditor
from replicast.replication.download import expected_size
from replicast.replication.sender import routes_for
from replicast.replication.world_state import WorldState

log = logging.getLogger(__name__)

DOWNLOADS_PER_TICK = 32
OBJECTS_PER_TICK = 20_000  # after downloads that may hold this many, the others wait for a tick
ORPHANS_PER_TICK = 1024  # of one player who has left


class Roster:
    def __init__(self, host: HostManager, limits: HostLimits, place: str) -> None:
        """`place` is what a player is told is full."""
        self.limits = limits
        self.seats = Seats(place, limits.max_players, limits.max_per_address)
        self.directory = PlayerDirectory()
        self.hosted_players: dict[int, HostedPlayer] = {}
        self.tickets: dict[
            bytes, HostedPlayer
        ] = {}  # by the part of a ticket that names the player
        self.accounts: dict[Account | None, HostedPlayer] = {}  # None is never a key
        self.players: tuple[Player, ...] = ()
        self.downloads: dict[
            HostedPlayer, float
        ] = {}  # who waits for one, in order, and since when
        self.away: dict[HostedPlayer, None] = {}
        self.accepted: dict[
            Entity, tuple[ClientValidator, int]
        ] = {}  # from whom, and after which tick
        self.orphans: dict[HostedPlayer, list[Entity]] = {}  # still to go, of those who have left
        self._host = host
        self._leftovers = Leftovers()
        self._routes: dict[SharedSchema, dict[WorldState, list[ClassEncoding | None]]] = {}

    def enrol(self, hosted_player: HostedPlayer) -> None:
        self.hosted_players[hosted_player.player.id] = self.tickets[
            hosted_player.ticket[:TICKET_ID_BYTES]
        ] = hosted_player
        if hosted_player.account is not None:
            self.accounts[hosted_player.account] = hosted_player
        self.seats.take(hosted_player.joined_from)
        hosted_player.quota = self._leftovers.take(hosted_player.quota_keys) or hosted_player.quota
        self.queue_download(hosted_player)

    def take_over(
        self,
        hosted_player: HostedPlayer,
        hello: ClientHello,
        agreement: SharedSchema,
        channels: Channels | None = None,
    ) -> None:
        """Give a player's seat, objects and view to the client of their account's next login."""
        host, former = self._host, hosted_player.session
        hosted_player.link.close(host.network.now, Cause.REPLACED)
        host.calls.abandon(former.sender)
        former.sender.close()
        hosted_player.ticket = hosted_player.ticket[:TICKET_ID_BYTES] + host.network.entropy(
            TICKET_SECRET_BYTES
        )
        hosted_player.start_session(
            hello._replace(name=hosted_player.player.name), agreement, channels
        )
        hosted_player.interest_settings.sender = sender = hosted_player.session.sender
        hosted_player.session.set_budget(former.budget)
        sender.post(notes.TookOver(hosted_player.last_made))
        if hosted_player.joined:
            self.directory.add_reader(hosted_player.player, sender, hosted_player.world_state.name)
        for entity in list(hosted_player.owned):
            host.redelegate(entity, hosted_player)
        self.downloads[hosted_player] = host.network.now
        if self.away.pop(hosted_player, False) is None:
            host.dispatcher.dispatch(events.Resumed(hosted_player.player))

    # Joining

    def queue_download(self, hosted_player: HostedPlayer) -> None:
        """Send a player their world, once they have loaded it and it is their turn."""
        self.downloads.setdefault(hosted_player, self._host.network.now)

    def start_downloads(self, now: float) -> bool:
        """Join those who may, and open their views. Returns whether any was opened."""
        count = objects = 0
        for hosted_player, since in list(self.downloads.items()):
            if count == DOWNLOADS_PER_TICK or objects >= OBJECTS_PER_TICK:
                break
            if (
                hosted_player.held or hosted_player.loading
            ) and now - since > self.limits.load_timeout:
                state = "held" if hosted_player.held else "loading"
                detail = f"the player was still {state} after {self.limits.load_timeout:g} s"
                self.dismiss(hosted_player, Cause.EXPIRED, detail)
                self._host.dispatcher.drain()
            if hosted_player.may_download and not hosted_player.joined and not hosted_player.gone:
                self._join(hosted_player)
            if (
                hosted_player.gone
                or not hosted_player.may_download
                or self._too_soon(hosted_player, now)
            ):
                continue
            del self.downloads[hosted_player]
            self._open(hosted_player)
            count += 1
            if hosted_player.hello.replicate:
                objects += expected_size(
                    hosted_player.world_state, hosted_player.interest_settings.interest
                )
        return count > 0

    def _too_soon(self, hosted_player: HostedPlayer, now: float) -> bool:
        validator = hosted_player.validator
        if validator.wants_world:
            sender = hosted_player.session.sender
            if now < validator.refreshed_at + REFRESH_INTERVAL or sender.is_downloading:
                return True
            validator.wants_world, validator.refreshed_at = False, now
        return False

    def _join(self, hosted_player: HostedPlayer) -> None:
        self.seat(hosted_player)
        self._host.dispatcher.dispatch(events.Joined(hosted_player.player))
        self._host.dispatcher.drain()

    def seat(self, hosted_player: HostedPlayer) -> None:
        """Make them one of the players, and introduce them and the others to each other."""
        hosted_player.joined = True
        self.players += (hosted_player.player,)
        self.directory.add_reader(
            hosted_player.player, hosted_player.session.sender, hosted_player.world_state.name
        )

    def _open(self, hosted_player: HostedPlayer) -> None:
        sender, world_state, audit = (
            hosted_player.session.sender,
            hosted_player.world_state,
            self.limits.audit,
        )
        if not hosted_player.hello.replicate:
            sender.post(notes.Download(()))
            return
        if len(self._routes) > MAX_BUILDS:
            self._routes.clear()
        routes = self._routes.setdefault(hosted_player.agreement, {})
        if world_state not in routes:
            routes[world_state] = routes_for(world_state, hosted_player.agreement)
        sender.open(
            world_state,
            routes[world_state],
            hosted_player.interest_settings.interest,
            hosted_player.player,
            hosted_player.owned,
        )
        if audit is not None:
            sender.auditor = Auditor(max(1, round(audit * self.limits.tick_rate)))
        self._host.rules.reconsider(None, hosted_player)

    def confirm_spawns(self, present: int) -> None:
        for entity, (validator, tick) in list(self.accepted.items()):
            if present > tick + 1 and validator.confirmed(entity):
                del self.accepted[entity]

    def forget_world(self, world_state: WorldState) -> None:
        for routes in self._routes.values():
            routes.pop(world_state, None)

    def move(self, hosted_player: HostedPlayer, world: object) -> None:
        world_state, former = self._host.world_state_of(world), hosted_player.world_state
        if world_state is former or hosted_player.gone:
            return
        interest = hosted_player.interest_settings.interest
        hosted_player.interest_settings.close()
        hosted_player.session.sender.close()
        hosted_player.enter(world_state)
        hosted_player.interest_settings.set_groups(interest.groups)
        if interest.sight is not None:  # losing every viewpoint does not mean seeing everything
            hosted_player.interest_settings.narrow()
        hosted_player.loading, hosted_player.validator.wants_world = (
            hosted_player.hello.loading,
            False,
        )
        hosted_player.session.sender.post(notes.Relocated(world_state.name))
        hosted_player.validator.unconfirmed_moves += 1
        self.downloads[hosted_player] = self._host.network.now
        if hosted_player.joined:
            self.directory.introduce(hosted_player.player, world_state.name)
        self._host.orphan(
            hosted_player,
            [entity for entity in hosted_player.owned if entity.world_state is former],
        )
        for entity in [
            entity for entity in hosted_player.owned if entity.world_state is world_state
        ]:
            self._host.redelegate(entity, hosted_player)

    # Leaving

    def check(self, hosted_player: HostedPlayer, now: float) -> None:
        """Act on the end of a guest's link, once what it delivered has been applied."""
        ending = hosted_player.link.ending
        if ending is None or hosted_player.gone or hosted_player.session.inbox:
            return
        if ending.reason is Cause.TIMED_OUT and self.limits.grace:
            if hosted_player.away_until == math.inf:
                hosted_player.away_until = now + self.limits.grace
                self.away[hosted_player] = None
                self._host.dispatcher.dispatch(events.Interrupted(hosted_player.player))
            if hosted_player.session.channels.overflowed:
                self.dismiss(
                    hosted_player, Cause.OVERFLOW, "too much was sent while the player was away"
                )
            if now < hosted_player.away_until:
                return
        self.dismiss(hosted_player, ending.reason, ending.detail)

    def dismiss(self, hosted_player: HostedPlayer, cause: Cause, detail: str) -> None:
        if not hosted_player.gone:
            self._remove(hosted_player, cause, detail)
            self._host.dispatcher.later(self._clean_up, hosted_player, cause)

    def kick(self, hosted_player: HostedPlayer, detail: str) -> None:
        """Dismiss a player after all that is reliable and has been written so far in this tick."""
        if hosted_player.gone:
            return
        hosted_player.gone = (
            True  # the game's rules are about to be asked, and one of them may kick too
        )
        try:
            self._host.rules.apply_at_once(hosted_player)
            hosted_player.session.publish_last(self._host.node.tick + 1, hosted_player.player)
        finally:
            hosted_player.gone = False
            self.dismiss(hosted_player, Cause.KICKED, detail)

    def disband(self, detail: str) -> None:
        """The host has closed. What they owned stays, so that the world can still be saved."""
        while self.hosted_players:
            self._remove(next(iter(self.hosted_players.values())), Cause.CLOSED, detail)
            self._host.dispatcher.drain()

    def unseat(self, hosted_player: HostedPlayer) -> None:
        """Strike them from every list, and tell nobody."""
        hosted_player.gone = True
        del (
            self.hosted_players[hosted_player.player.id],
            self.tickets[hosted_player.ticket[:TICKET_ID_BYTES]],
        )
        if self.accounts.get(hosted_player.account) is hosted_player:
            del self.accounts[hosted_player.account]
        self.seats.free(hosted_player.joined_from)
        self.directory.remove_reader(hosted_player.player)
        self._leftovers.put(hosted_player.quota, hosted_player.quota_keys)
        self.downloads.pop(hosted_player, None)
        self.away.pop(hosted_player, None)
        hosted_player.interest_settings.close()
        hosted_player.session.sender.close()
        self.players = tuple(each for each in self.players if each is not hosted_player.player)

    def _remove(self, hosted_player: HostedPlayer, cause: Cause, detail: str) -> None:
        host, player, session = self._host, hosted_player.player, hosted_player.session
        self.unseat(hosted_player)
        session.inbox.clear()
        session.send_queued_notes(host.node.tick)
        hosted_player.link.finish(host.network.now, cause, detail)
        host.calls.abandon(session.sender)
        reason = events.Reason(CloseReason(cause, detail, False).detail, cause)
        log.info("%r left: %s", player, reason)
        self.directory.forget(player)
        host.dispatcher.dispatch(
            (events.Left if hosted_player.joined else events.Abandoned)(player, reason)
        )

    def clear_orphans(self) -> None:
        waiting, self.orphans = self.orphans, {}
        for hosted_player, entities in waiting.items():
            if (
                hosted_player.player._hosted_player is hosted_player
            ):  # else they are back in this zone, and own them again
                self._orphan(
                    hosted_player, [entity for entity in entities if entity in hosted_player.owned]
                )

    def _orphan(self, hosted_player: HostedPlayer, entities: list[Entity]) -> None:
        self._host.orphan(hosted_player, entities[:ORPHANS_PER_TICK])
        if rest := entities[ORPHANS_PER_TICK:]:
            self.orphans[hosted_player] = rest

    def _clean_up(self, hosted_player: HostedPlayer, cause: Cause) -> None:
        self._orphan(hosted_player, list(hosted_player.owned))
        # The game may keep the `Player`, which must not keep all that the client sent.
        hosted_player.validator.receiver.reset()
        if hosted_player.joined:
            self.directory.tell_of_leaving(hosted_player.player, cause)
