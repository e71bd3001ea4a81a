"""A host's ticks: taking in what its guests send, running the game, and publishing the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Tick
from replicast.objects.world import Past
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.timeline.lag_compensation import LagCompensator, held_at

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
        roster, dispatcher = self._host.roster, self._host.dispatcher
        unread, self._unread = self._unread, {}
        unread |= dict.fromkeys(with_news)
        dispatcher.drain()
        for hosted_player in unread:
            session = hosted_player.session
            if hosted_player.gone:
                hosted_player.link.inbox.clear()
                continue
            session.collect()
            if session.inbox:
                hosted_player.receive(now)
                if session.inbox:
                    self._unread[hosted_player] = None
            if hosted_player.link.ending is not None:
                roster.check(hosted_player, now)
            if dispatcher.queue:
                dispatcher.drain()
        self._host.observers.lap("receive")

    def run(self, now: float) -> None:
        host, roster = self._host, self._host.roster
        self.tick += 1
        if roster.orphans:
            roster.clear_orphans()
        for player in roster.players if host.schema._has_inputs else ():
            player._hosted.controls.apply(self.tick)
        if roster.accepted:
            roster.confirm_spawns(self.tick)
        host.dispatcher.dispatch(Tick(self.tick, self.dt))
        host.dispatcher.drain()
        host.observers.lap("game")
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
        host.observers.lap("interest")
        self.publish(now, downloads)

    def publish(self, now: float, everything: bool) -> None:
        """With `everything`, also the writes that a field's rate would hold back."""
        host, tick, hosted_players = (
            self._host,
            self.tick,
            list(self._host.roster.hosted_players.values()),
        )
        for world_state in host.world_states:
            world_state.commit(tick, everything)
            for values, row in world_state.large_values():
                for sender in host.senders_in(world_state):
                    sender.owe_large(values, row)
        host.observers.lap("commit")
        for hosted_player in hosted_players:
            if hosted_player.session.sender.view is None:
                for entity in hosted_player.world_state.departed():
                    hosted_player.interest_settings.interest.forget(entity)
            elif host.schema._has_inputs:
                hosted_player.controls.report(tick)
            hosted_player.session.publish(now, tick, self.dt)
        host.committed(now)
        host.observers.committed()
        for world_state in host.world_states:
            world_state.finish_tick()
        host.observers.lap("send")

    def finish(self, now: float) -> None:
        """Publish what is left, in a last tick that the game has no part in."""
        self.tick += 1
        self._host.mirrors.pull()
        self._host.rules.apply(self.tick)
        self.publish(now, True)
        for hosted_player in self._host.roster.hosted_players.values():
            hosted_player.session.publish_last(self.tick + 1, hosted_player.player)

    # The past

    @contextmanager
    def rewind(self, hosted_player: HostedPlayer | None) -> Iterator[Past]:
        if hosted_player is None:
            yield Past(self._host.world_states[0].world, self.tick, lambda entity: True)
            return
        tick = hosted_player.controls.seen()
        saw = _sight_of(hosted_player, tick)
        with self.at(hosted_player.world_state, tick, hosted_player.player.id):
            yield Past(hosted_player.world_state.world, tick, saw)

    def at(
        self, world_state: WorldState, tick: float, but_for: int
    ) -> AbstractContextManager[None]:
        """Smooth fields as they were at `tick`, except in the objects of one player."""
        if world_state not in self._time_machines:
            self._time_machines[world_state] = LagCompensator(world_state)
        return self._time_machines[world_state].at(tick, but_for)

    def forget_world(self, world_state: WorldState) -> None:
        self._time_machines.pop(world_state, None)


def _sight_of(hosted_player: HostedPlayer, tick: float) -> Callable[[Entity], bool]:
    """Returns a test of whether an object was on a player's screen when that showed `tick`."""
    sender, player = hosted_player.session.sender, hosted_player.player
    if sender.view is None:  # as for a mesh's host, whose own player has each tick at once
        return lambda entity: (
            hosted_player.sees(entity)
            and (entity.player is player or 0 < entity.born <= math.ceil(tick))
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
