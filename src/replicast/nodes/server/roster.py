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
        self.guests: dict[int, HostedPlayer] = {}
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

    def enrol(self, guest: HostedPlayer) -> None:
        self.guests[guest.player.id] = self.tickets[guest.ticket[:TICKET_ID_BYTES]] = guest
        if guest.account is not None:
            self.accounts[guest.account] = guest
        self.seats.take(guest.joined_from)
        guest.quota = self._leftovers.take(guest.quota_keys) or guest.quota
        self.queue_download(guest)

    def take_over(
        self,
        guest: HostedPlayer,
        hello: ClientHello,
        agreement: SharedSchema,
        channels: Channels | None = None,
    ) -> None:
        """Give a player's seat, objects and view to the client of their account's next login."""
        host, former = self._host, guest.session
        guest.link.close(host.network.now, Cause.REPLACED)
        host.calls.abandon(former.sender)
        former.sender.close()
        guest.ticket = guest.ticket[:TICKET_ID_BYTES] + host.network.entropy(TICKET_SECRET_BYTES)
        guest.start_session(hello._replace(name=guest.player.name), agreement, channels)
        guest.outlook.sender = sender = guest.session.sender
        guest.session.set_budget(former.budget)
        sender.post(notes.TookOver(guest.last_made))
        if guest.joined:
            self.directory.add_reader(guest.player, sender, guest.home.name)
        for entity in list(guest.owned):
            host.redelegate(entity, guest)
        self.downloads[guest] = host.network.now
        if self.away.pop(guest, False) is None:
            host.announcer.announce(events.Resumed(guest.player))

    # Joining

    def queue_download(self, guest: HostedPlayer) -> None:
        """Send a player their world, once they have loaded it and it is their turn."""
        self.downloads.setdefault(guest, self._host.network.now)

    def start_downloads(self, now: float) -> bool:
        """Join those who may, and open their views. Returns whether any was opened."""
        count = objects = 0
        for guest, since in list(self.downloads.items()):
            if count == DOWNLOADS_PER_TICK or objects >= OBJECTS_PER_TICK:
                break
            if (guest.held or guest.loading) and now - since > self.limits.load_timeout:
                state = "held" if guest.held else "loading"
                detail = f"the player was still {state} after {self.limits.load_timeout:g} s"
                self.dismiss(guest, Cause.EXPIRED, detail)
                self._host.announcer.drain()
            if guest.may_download and not guest.joined and not guest.gone:
                self._join(guest)
            if guest.gone or not guest.may_download or self._too_soon(guest, now):
                continue
            del self.downloads[guest]
            self._open(guest)
            count += 1
            if guest.hello.replicate:
                objects += expected_size(guest.home, guest.outlook.interest)
        return count > 0

    def _too_soon(self, guest: HostedPlayer, now: float) -> bool:
        customs = guest.customs
        if customs.wants_world:
            sender = guest.session.sender
            if now < customs.refreshed_at + REFRESH_INTERVAL or sender.is_downloading:
                return True
            customs.wants_world, customs.refreshed_at = False, now
        return False

    def _join(self, guest: HostedPlayer) -> None:
        self.seat(guest)
        self._host.announcer.announce(events.Joined(guest.player))
        self._host.announcer.drain()

    def seat(self, guest: HostedPlayer) -> None:
        """Make them one of the players, and introduce them and the others to each other."""
        guest.joined = True
        self.players += (guest.player,)
        self.directory.add_reader(guest.player, guest.session.sender, guest.home.name)

    def _open(self, guest: HostedPlayer) -> None:
        sender, home, audit = guest.session.sender, guest.home, self.limits.audit
        if not guest.hello.replicate:
            sender.post(notes.Download(()))
            return
        if len(self._routes) > MAX_BUILDS:
            self._routes.clear()
        routes = self._routes.setdefault(guest.agreement, {})
        if home not in routes:
            routes[home] = routes_for(home, guest.agreement)
        sender.open(home, routes[home], guest.outlook.interest, guest.player, guest.owned)
        if audit is not None:
            sender.auditor = Auditor(max(1, round(audit * self.limits.tick_rate)))
        self._host.rules.reconsider(None, guest)

    def confirm_spawns(self, present: int) -> None:
        for entity, (customs, tick) in list(self.accepted.items()):
            if present > tick + 1 and customs.confirmed(entity):
                del self.accepted[entity]

    def forget_world(self, home: WorldState) -> None:
        for routes in self._routes.values():
            routes.pop(home, None)

    def move(self, guest: HostedPlayer, world: object) -> None:
        home, former = self._host.home_of(world), guest.home
        if home is former or guest.gone:
            return
        interest = guest.outlook.interest
        guest.outlook.close()
        guest.session.sender.close()
        guest.enter(home)
        guest.outlook.set_groups(interest.groups)
        if interest.sight is not None:  # losing every viewpoint does not mean seeing everything
            guest.outlook.narrow()
        guest.loading, guest.customs.wants_world = guest.hello.loading, False
        guest.session.sender.post(notes.Relocated(home.name))
        guest.customs.unconfirmed_moves += 1
        self.downloads[guest] = self._host.network.now
        if guest.joined:
            self.directory.introduce(guest.player, home.name)
        self._host.orphan(guest, [entity for entity in guest.owned if entity.home is former])
        for entity in [entity for entity in guest.owned if entity.home is home]:
            self._host.redelegate(entity, guest)

    # Leaving

    def check(self, guest: HostedPlayer, now: float) -> None:
        """Act on the end of a guest's link, once what it delivered has been applied."""
        ending = guest.link.ending
        if ending is None or guest.gone or guest.session.inbox:
            return
        if ending.reason is Cause.TIMED_OUT and self.limits.grace:
            if guest.away_until == math.inf:
                guest.away_until = now + self.limits.grace
                self.away[guest] = None
                self._host.announcer.announce(events.Interrupted(guest.player))
            if guest.session.channels.overflowed:
                self.dismiss(guest, Cause.OVERFLOW, "too much was sent while the player was away")
            if now < guest.away_until:
                return
        self.dismiss(guest, ending.reason, ending.detail)

    def dismiss(self, guest: HostedPlayer, cause: Cause, detail: str) -> None:
        if not guest.gone:
            self._remove(guest, cause, detail)
            self._host.announcer.later(self._clean_up, guest, cause)

    def kick(self, guest: HostedPlayer, detail: str) -> None:
        """Dismiss a player after all that is reliable and has been written so far in this tick."""
        if guest.gone:
            return
        guest.gone = True  # the game's rules are about to be asked, and one of them may kick too
        try:
            self._host.rules.apply_at_once(guest)
            guest.session.publish_last(self._host.node.tick + 1, guest.player)
        finally:
            guest.gone = False
            self.dismiss(guest, Cause.KICKED, detail)

    def disband(self, detail: str) -> None:
        """The host has closed. What they owned stays, so that the world can still be saved."""
        while self.guests:
            self._remove(next(iter(self.guests.values())), Cause.CLOSED, detail)
            self._host.announcer.drain()

    def unseat(self, guest: HostedPlayer) -> None:
        """Strike them from every list, and tell nobody."""
        guest.gone = True
        del self.guests[guest.player.id], self.tickets[guest.ticket[:TICKET_ID_BYTES]]
        if self.accounts.get(guest.account) is guest:
            del self.accounts[guest.account]
        self.seats.free(guest.joined_from)
        self.directory.remove_reader(guest.player)
        self._leftovers.put(guest.quota, guest.quota_keys)
        self.downloads.pop(guest, None)
        self.away.pop(guest, None)
        guest.outlook.close()
        guest.session.sender.close()
        self.players = tuple(each for each in self.players if each is not guest.player)

    def _remove(self, guest: HostedPlayer, cause: Cause, detail: str) -> None:
        host, player, session = self._host, guest.player, guest.session
        self.unseat(guest)
        session.inbox.clear()
        session.send_letters(host.node.tick)
        guest.link.finish(host.network.now, cause, detail)
        host.calls.abandon(session.sender)
        reason = events.Reason(CloseReason(cause, detail, False).detail, cause)
        log.info("%r left: %s", player, reason)
        self.directory.forget(player)
        host.announcer.announce((events.Left if guest.joined else events.Abandoned)(player, reason))

    def clear_orphans(self) -> None:
        waiting, self.orphans = self.orphans, {}
        for guest, entities in waiting.items():
            if guest.player._guest is guest:  # else they are back in this zone, and own them again
                self._orphan(guest, [entity for entity in entities if entity in guest.owned])

    def _orphan(self, guest: HostedPlayer, entities: list[Entity]) -> None:
        self._host.orphan(guest, entities[:ORPHANS_PER_TICK])
        if rest := entities[ORPHANS_PER_TICK:]:
            self.orphans[guest] = rest

    def _clean_up(self, guest: HostedPlayer, cause: Cause) -> None:
        self._orphan(guest, list(guest.owned))
        guest.customs.receiver.reset()  # the game may keep the player, but not all that they sent
        if guest.joined:
            self.directory.tell_of_leaving(guest.player, cause)
