"""Tracks a host's players as they join, move between worlds and leave."""

from __future__ import annotations

import logging
import math
from collections import deque

from replicast.kernel.delta.view import ClassEncoding
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Channels, CloseReason
from replicast.nodes.server.client_handler import ClientHandler
from replicast.nodes.server.directory import PlayerDirectory
from replicast.nodes.server.hosted_player import (
    TICKET_ID_BYTES,
    TICKET_SECRET_BYTES,
    HostedPlayer,
    HostServices,
    as_hosted,
)
from replicast.nodes.server.limits import DepartedQuotas, HostLimits, PlayerSlots
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.server.saves.accounts import StoredAccounts
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.negotiator import MAX_BUILDS
from replicast.objects import events
from replicast.objects.player import Account, Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.audit import Auditor
from replicast.replication.download import expected_size
from replicast.replication.sender import encodings_for
from replicast.replication.world_state import WorldState
from replicast.system.stores import StoreError

log = logging.getLogger(__name__)

REFRESH_INTERVAL = 2.0  # seconds between downloads of the world that a client can ask for
DOWNLOADS_PER_TICK = 32
OBJECTS_PER_TICK = 20_000  # once a tick's downloads may hold this many, further ones wait
ORPHANS_PER_TICK = 1024  # objects of one departed player that are dealt with in a tick


class Roster:
    """Holds a host's players, and carries out their joins, downloads, moves and departures.

    `place` is the name in "the server is full". `requests` is the class that handles a client's
    notes.
    """

    def __init__(
        self, host: HostManager, limits: HostLimits, place: str, requests: type[RequestHandler]
    ) -> None:
        self.limits = limits
        self.slots = PlayerSlots(place, limits.max_players, limits.max_per_address)
        self.directory = PlayerDirectory()
        self.stored_accounts = StoredAccounts(host)
        self.hosted_players = host.hosted_players
        self.handlers: dict[HostedPlayer, ClientHandler] = {}
        self.tickets: dict[bytes, HostedPlayer] = {}  # by the part that names the player
        self.accounts: dict[Account | None, HostedPlayer] = {}  # None is never a key
        self.players: tuple[Player, ...] = ()  # those who have joined, in that order
        self.downloads: dict[HostedPlayer, float] = {}  # who waits, in order, and since when
        self.away: dict[HostedPlayer, None] = {}  # those in a grace period
        self.orphans: dict[HostedPlayer, deque[Entity]] = {}  # left behind, and not yet dealt with
        self.services = HostServices(
            limits=limits,
            network=host.network,
            first_world=host.world_states[0],
            prioritizer=host.prioritizer,
            has_motion=host.schema._has_motion,
            entity_of=host.entity_of,
            report_violation=host.report_violation,
            kick=self.kick,
            move=self.move,
        )
        self._host = host
        self._requests = requests
        self._departed_quotas = DepartedQuotas()
        self._encodings: dict[SharedSchema, dict[WorldState, list[ClassEncoding | None]]] = {}

    def _new_handler(self, hosted: HostedPlayer) -> None:
        handler = ClientHandler(self._host, hosted, self.queue_download, self._requests)
        self.handlers[hosted] = handler

    def enrol(self, hosted: HostedPlayer) -> None:
        """Add a newly admitted player, and queue their download. They have not joined yet."""
        self._new_handler(hosted)
        self.hosted_players[hosted.player.id] = hosted
        self._host.list_in_world(hosted)
        self.tickets[hosted.ticket[:TICKET_ID_BYTES]] = hosted
        if hosted.account is not None:
            self.accounts[hosted.account] = hosted
        self.slots.take(hosted.joined_from)
        hosted.quota = self._departed_quotas.take(hosted.quota_keys) or hosted.quota
        self.queue_download(hosted)

    def take_over(
        self,
        hosted: HostedPlayer,
        hello: ClientHello,
        agreement: SharedSchema,
        channels: Channels | None = None,
    ) -> None:
        """Give a player's slot, objects and view to the client of their account's new login."""
        host, former = self._host, hosted.session
        hosted.link.close(host.network.now, Cause.REPLACED)
        self.handlers[hosted].spawns.despawn_withheld()
        host.calls.abandon(former.sender)
        former.sender.close()
        hosted.ticket = hosted.ticket[:TICKET_ID_BYTES] + host.network.entropy(TICKET_SECRET_BYTES)
        hosted.start_session(hello._replace(name=hosted.player.name), agreement, channels)
        self._new_handler(hosted)
        hosted.interest_settings.sender = sender = hosted.session.sender
        hosted.session.set_budget(former.budget)
        sender.post(notes.TookOver(hosted.last_made))
        if hosted.joined:
            self.directory.add_reader(hosted.player, sender, hosted.world_state.name)
        for entity in list(hosted.owned):
            host.redelegate(entity, hosted)
        self.downloads[hosted] = host.network.now
        if self.away.pop(hosted, False) is None:
            host.dispatcher.dispatch(events.Resumed(hosted.player))

    # Joining

    def queue_download(self, hosted: HostedPlayer) -> None:
        """Queue a player to be sent their world, once they have loaded it and it is their turn."""
        self.downloads.setdefault(hosted, self._host.network.now)

    def start_downloads(self, now: float) -> bool:
        """Join the queued players who are ready, and open their views.

        Returns whether any view was opened.
        """
        count = objects = 0
        for hosted, since in list(self.downloads.items()):
            if count == DOWNLOADS_PER_TICK or objects >= OBJECTS_PER_TICK:
                break
            if (hosted.held or hosted.loading) and now - since > self.limits.load_timeout:
                state = "held" if hosted.held else "loading"
                detail = f"the player was still {state} after {self.limits.load_timeout:g} s"
                self.dismiss(hosted, Cause.EXPIRED, detail)
                self._host.dispatcher.drain()
            if hosted.may_download and not hosted.joined and not hosted.gone:
                if not self.stored_accounts.may_join(hosted):
                    continue
                self._join(hosted)
            if hosted.gone or not hosted.may_download or self._must_wait(hosted, now):
                continue
            del self.downloads[hosted]
            self._open(hosted)
            count += 1
            if hosted.hello.replicate:
                objects += expected_size(hosted.world_state, hosted.interest_settings.interest)
        return count > 0

    def _must_wait(self, hosted: HostedPlayer, now: float) -> bool:
        """Return whether a download that the client asked for must wait. If not, note its time."""
        if hosted.wants_world:
            if now < hosted.refreshed_at + REFRESH_INTERVAL or hosted.session.sender.is_downloading:
                return True
            hosted.wants_world, hosted.refreshed_at = False, now
        return False

    def _join(self, hosted: HostedPlayer) -> None:
        try:
            self.stored_accounts.bring_back(hosted)
        except StoreError as error:
            log.error("%r cannot join: %s", hosted.player, error)
            self.dismiss(hosted, Cause.REFUSED, "the account's saved objects cannot be read")
        else:
            self.mark_joined(hosted)
            self._host.dispatcher.dispatch(events.Joined(hosted.player))
        self._host.dispatcher.drain()

    def mark_joined(self, hosted: HostedPlayer) -> None:
        """Mark a player as joined, and add them to every client's list of players."""
        hosted.joined = True
        self.players += (hosted.player,)
        self.directory.add_reader(hosted.player, hosted.session.sender, hosted.world_state.name)

    def _open(self, hosted: HostedPlayer) -> None:
        sender, world_state, audit = hosted.session.sender, hosted.world_state, self.limits.audit
        if not hosted.hello.replicate:
            sender.post(notes.Download(()))
            return
        if len(self._encodings) > MAX_BUILDS:
            self._encodings.clear()
        encodings = self._encodings.setdefault(hosted.agreement, {})
        if world_state not in encodings:
            encodings[world_state] = encodings_for(world_state, hosted.agreement)
        sender.open(
            world_state,
            encodings[world_state],
            hosted.interest_settings.interest,
            hosted.player,
            hosted.owned,
        )
        if audit is not None:
            sender.auditor = Auditor(max(1, round(audit * self.limits.tick_rate)))
        self._host.rules.reconsider(None, hosted)

    def confirm_spawns(self, present: int) -> None:
        """Stop tracking the accepted spawns whose makers now know the outcome."""
        for entity, (maker, tick) in list(self._host.accepted.items()):
            if present > tick + 1 and maker.confirm_spawn(entity):
                del self._host.accepted[entity]

    def forget_world(self, world_state: WorldState) -> None:
        """Drop the cached encodings of a world that has been removed."""
        for encodings in self._encodings.values():
            encodings.pop(world_state, None)

    def move(self, hosted: HostedPlayer, world: object) -> None:
        """Move a player to another world. Objects that do not follow them become orphans."""
        world_state, former = self._host.world_state_of(world), hosted.world_state
        if world_state is former or hosted.gone:
            return
        interest = hosted.interest_settings.interest
        hosted.interest_settings.close()
        hosted.session.sender.close()
        self._host.unlist_from_world(hosted)
        hosted.enter(world_state)
        self._host.list_in_world(hosted)
        hosted.interest_settings.set_groups(interest.groups)
        if interest.sight is not None:  # losing every viewpoint does not mean seeing everything
            hosted.interest_settings.narrow()
        hosted.loading, hosted.wants_world = hosted.hello.loading, False
        hosted.session.sender.post(notes.Relocated(world_state.name))
        hosted.unconfirmed_moves += 1
        self.downloads[hosted] = self._host.network.now
        if hosted.joined:
            self.directory.introduce(hosted.player, world_state.name)
        for entity in [entity for entity in hosted.owned if entity.world_state is world_state]:
            self._host.redelegate(entity, hosted)
        self.stored_accounts.follow(hosted, former)
        self._host.orphan(
            hosted, [entity for entity in hosted.owned if entity.world_state is former]
        )
        if (saver := self._host.saver) is not None:  # it records which are in the player's world
            for entity in hosted.owned:
                saver.note(entity)

    # Leaving

    def check(self, hosted: HostedPlayer, now: float) -> None:
        """If a player's link has ended, start their grace period or remove them.

        It waits until everything that the link delivered has been applied.
        """
        ending = hosted.link.ending
        if ending is None or hosted.gone or hosted.session.inbox:
            return
        if ending.reason is Cause.TIMED_OUT and self.limits.grace:
            if hosted.away_until == math.inf:
                hosted.away_until = now + self.limits.grace
                self.away[hosted] = None
                self._host.dispatcher.dispatch(events.Interrupted(hosted.player))
            if hosted.session.channels.overflowed:
                self.dismiss(hosted, Cause.OVERFLOW, "too much was sent while the player was away")
            if now < hosted.away_until:
                return
        self.dismiss(hosted, ending.reason, ending.detail)

    def dismiss(self, hosted: HostedPlayer, cause: Cause, detail: str) -> None:
        """Disconnect a player. Their objects become orphans after the `Left` handlers have run."""
        if not hosted.gone:
            handler = self.handlers[hosted]
            self._remove(hosted, cause, detail)
            self._host.dispatcher.later(self._clean_up, hosted, handler, cause)

    def kick(self, hosted: HostedPlayer, detail: str) -> None:
        """Dismiss a player, after sending them the reliable data written so far in this tick."""
        if hosted.gone or self._host.node_state.closed:
            return
        hosted.gone = True  # the visibility rules run next, and one of them may kick as well
        try:
            self._host.rules.apply_at_once(hosted, self._host.node.tick)
            hosted.session.publish_last(self._host.node.tick + 1, hosted.player)
        finally:
            hosted.gone = False
            self.dismiss(hosted, Cause.KICKED, detail)

    def disband(self, detail: str) -> None:
        """Remove every player as the host closes.

        Their objects stay, so that the world can be saved.
        """
        while self.hosted_players:
            self._remove(next(iter(self.hosted_players.values())), Cause.CLOSED, detail)
            self._host.dispatcher.drain()

    def remove(self, hosted: HostedPlayer) -> None:
        """Remove a player from every table, without telling their client or the game."""
        hosted.gone = True
        del self.hosted_players[hosted.player.id], self.tickets[hosted.ticket[:TICKET_ID_BYTES]]
        del self.handlers[hosted]
        self._host.unlist_from_world(hosted)
        hosted.session.inputs = None
        if self.accounts.get(hosted.account) is hosted:
            del self.accounts[hosted.account]
        self.slots.free(hosted.joined_from)
        self.directory.remove_reader(hosted.player)
        self._departed_quotas.put(hosted.quota, hosted.quota_keys)
        self.downloads.pop(hosted, None)
        self.away.pop(hosted, None)
        hosted.interest_settings.close()
        hosted.session.sender.close()
        self.players = tuple(each for each in self.players if each is not hosted.player)

    def _remove(self, hosted: HostedPlayer, cause: Cause, detail: str) -> None:
        host, player, session = self._host, hosted.player, hosted.session
        self.remove(hosted)
        self.stored_accounts.note_leaving(hosted)
        session.inbox.clear()
        session.send_queued_notes(host.node.tick)
        hosted.link.finish(host.network.now, cause, detail)
        host.calls.abandon(session.sender)
        reason = events.Reason(CloseReason(cause, detail, False).detail, cause)
        log.info("%r left: %s", player, reason)
        self.directory.forget(player)
        host.dispatcher.dispatch(
            (events.Left if hosted.joined else events.Abandoned)(player, reason)
        )

    def clear_orphans(self) -> None:
        """Apply the orphan policy to the next batch of objects that departed players left."""
        waiting, self.orphans = self.orphans, {}
        for hosted, entities in waiting.items():
            if as_hosted(hosted.player) is hosted:  # else the player has returned to this zone
                self._orphan(hosted, entities)

    def _orphan(self, hosted: HostedPlayer, entities: deque[Entity]) -> None:
        batch: list[Entity] = []
        while entities and len(batch) < ORPHANS_PER_TICK:
            if (entity := entities.popleft()) in hosted.owned:
                batch.append(entity)
        self._host.orphan(hosted, batch)
        if entities:
            self.orphans[hosted] = entities

    def _clean_up(self, hosted: HostedPlayer, handler: ClientHandler, cause: Cause) -> None:
        handler.spawns.despawn_withheld()
        self.stored_accounts.leave(hosted)
        self._orphan(hosted, deque(hosted.owned))
        # The game may keep the `Player`, which must not keep all that the client sent.
        handler.receiver.reset()
        if hosted.joined:
            self.directory.tell_of_leaving(hosted.player, cause)
