"""A host's ticks: taking in what its guests send, running the game, and publishing the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Tick
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.timeline.lag_compensation import LagCompensator, Past, held_at

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer
    from replicast.nodes.server.manager import HostManager


class TickLoop:
    def __init__(self, host: HostManager, tick_rate: float, tick: int = 0) -> None:
        self.tick = tick
        self.dt = 1 / tick_rate
        self._host = host
        self._unread: dict[HostedPlayer, None] = {}  # those with some news left over
        self._time_machines: dict[WorldState, LagCompensator] = {}

    def receive(self, now: float, with_news: Iterable[HostedPlayer]) -> None:
        roster, announcer = self._host.roster, self._host.announcer
        unread, self._unread = self._unread, {}
        unread |= dict.fromkeys(with_news)
        announcer.drain()
        for guest in unread:
            session = guest.session
            if guest.gone:
                guest.link.inbox.clear()
                continue
            session.collect()
            if session.inbox:
                guest.receive(now)
                if session.inbox:
                    self._unread[guest] = None
            if guest.link.ending is not None:
                roster.check(guest, now)
            if announcer.queue:
                announcer.drain()
        self._host.node._lap("receive")

    def run(self, now: float) -> None:
        host, roster = self._host, self._host.roster
        self.tick += 1
        if roster.orphans:
            roster.clear_orphans()
        for player in roster.players if host.schema._has_inputs else ():
            player._hosted.controls.apply(self.tick)
        if roster.accepted:
            roster.confirm_spawns(self.tick)
        host.announcer.announce(Tick(self.tick, self.dt))
        host.announcer.drain()
        host.node._lap("game")
        self.conclude(now)
        host.node.stats.tick_time = host.network.now - now

    def conclude(self, now: float) -> None:
        """The part of a tick that follows the game's own work."""
        host, roster = self._host, self._host.roster
        downloads = bool(roster.downloads) and roster.start_downloads(now)
        if host.mirrors.all:
            host.mirrors.pull()
        if host.rules.rulings:
            host.rules.apply(self.tick)
        host.node._lap("interest")
        self.publish(now, downloads)

    def publish(self, now: float, everything: bool) -> None:
        """With `everything`, also the writes that a field's rate would hold back."""
        host, tick, guests = self._host, self.tick, list(self._host.roster.guests.values())
        for home in host.homes:
            home.commit(tick, everything)
            for values, row in home.large_values():
                for sender in host.senders_in(home):
                    sender.owe_large(values, row)
        host.node._lap("commit")
        for guest in guests:
            if guest.session.sender.view is None:
                for entity in guest.home.departed():
                    guest.outlook.interest.forget(entity)
            elif host.schema._has_inputs:
                guest.controls.report(tick)
            guest.session.publish(now, tick, self.dt)
        host.committed(now)
        for observer in host.node._observers:
            observer._committed()
        for home in host.homes:
            home.finish_tick()
        host.node._lap("send")

    def finish(self, now: float) -> None:
        """Publish what is left, in a last tick that the game has no part in."""
        self.tick += 1
        self._host.mirrors.pull()
        self._host.rules.apply(self.tick)
        self.publish(now, True)
        for guest in self._host.roster.guests.values():
            guest.session.publish_last(self.tick + 1, guest.player)

    # The past

    @contextmanager
    def rewind(self, guest: HostedPlayer | None) -> Iterator[Past]:
        if guest is None:
            yield Past(self._host.homes[0].world, self.tick, lambda entity: True)
            return
        tick = guest.controls.seen()
        saw = _sight_of(guest, tick)
        with self.at(guest.home, tick, guest.player.id):
            yield Past(guest.home.world, tick, saw)

    def at(self, home: WorldState, tick: float, but_for: int) -> AbstractContextManager[None]:
        """Smooth fields as they were at `tick`, except in the objects of one player."""
        if home not in self._time_machines:
            self._time_machines[home] = LagCompensator(home)
        return self._time_machines[home].at(tick, but_for)

    def forget_world(self, home: WorldState) -> None:
        self._time_machines.pop(home, None)


def _sight_of(guest: HostedPlayer, tick: float) -> Callable[[Entity], bool]:
    """Returns a test of whether an object was on a player's screen when that showed `tick`."""
    sender, player = guest.session.sender, guest.player
    if sender.view is None:  # as for a mesh's host, whose own player has each tick at once
        return lambda entity: (
            guest.sees(entity) and (entity.player is player or 0 < entity.born <= math.ceil(tick))
        )
    # The packet that brought the shot also acknowledged every frame that the player had.
    received = min(int(tick), sender.undelivered[0] - 1) if sender.undelivered else int(tick)
    sent, arrived = held_at(sender.view, int(tick)), held_at(sender.view, received)

    def saw(entity: Entity) -> bool:
        if sent(entity) and arrived(entity):
            return True
        maker = spawn_info.causer_in(entity.extra) or entity.id >> SERIAL_BITS
        return entity.player is player and maker == player.id  # its maker has it before the host

    return saw
