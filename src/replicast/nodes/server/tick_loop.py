"""Runs a host's ticks: it reads what clients send, runs the game and publishes the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer, as_hosted
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Tick
from replicast.objects.world import Past
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.timeline.lag_compensation import LagCompensator, held_at


class TickLoop:
    """Counts and runs a host's ticks. The node decides when each one is due."""

    def __init__(self, host: HostManager, roster: Roster, tick: int = 0) -> None:
        self.tick = tick
        self.dt = 1 / roster.limits.tick_rate
        self._host = host
        self._roster = roster
        self._unread: dict[HostedPlayer, None] = {}  # players with received data left over
        self._compensators: dict[WorldState, LagCompensator] = {}

    def receive(self, now: float, with_news: Iterable[HostedPlayer]) -> None:
        """Apply what these players have sent, and what any player had left over from last time."""
        roster, dispatcher = self._roster, self._host.dispatcher
        unread, self._unread = self._unread, {}
        unread |= dict.fromkeys(with_news)
        dispatcher.drain()
        for hosted in unread:
            session = hosted.session
            if hosted.gone:
                hosted.link.inbox.clear()
                continue
            session.collect()
            if session.inbox:
                if reason := roster.handlers[hosted].receive(now):
                    roster.dismiss(hosted, *reason)
                if session.inbox:
                    self._unread[hosted] = None
            if hosted.link.ending is not None:
                roster.check(hosted, now)
            if dispatcher.queue:
                dispatcher.drain()
        self._host.observers.lap("receive")

    def run(self, now: float) -> None:
        """Run one tick: apply the inputs, dispatch `Tick`, and send the changes."""
        host, roster = self._host, self._roster
        self.tick += 1
        if roster.orphans:
            roster.clear_orphans()
        if host.schema._has_inputs:  # listed first, because an input's handler may kick a player
            for handler in [roster.handlers[as_hosted(player)] for player in roster.players]:
                handler.inputs.apply(self.tick)
        if host.accepted:
            roster.confirm_spawns(self.tick)
        host.dispatcher.dispatch(Tick(self.tick, self.dt))
        host.dispatcher.drain()
        host.observers.lap("game")
        self.conclude(now)
        host.node.stats.tick_time = host.network.now - now

    def conclude(self, now: float) -> None:
        """Finish a tick after the game's own work: start downloads, evaluate rules and publish."""
        host, roster = self._host, self._roster
        downloads = bool(roster.downloads) and roster.start_downloads(now)
        if host.mirrors.all:
            host.mirrors.pull()
        if host.rules.registered:
            host.rules.apply(self.tick, self.dt)
        host.observers.lap("interest")
        self.publish(now, downloads)

    def publish(self, now: float, everything: bool) -> None:
        """Commit the tick's writes and send them to every player.

        With `everything`, this includes writes that a field's rate would hold back.
        """
        host, tick = self._host, self.tick
        hosted_players = list(host.hosted_players.values())
        for world_state in host.world_states:
            world_state.commit(tick, everything)
            for values, row in world_state.large_values():
                for sender in host.senders_in(world_state):
                    sender.owe_large(values, row)
        host.observers.lap("commit")
        for hosted in hosted_players:
            if hosted.session.sender.view is None:
                for entity in hosted.world_state.departed():
                    hosted.interest_settings.interest.forget(entity)
            elif host.schema._has_inputs:
                self._roster.handlers[hosted].inputs.report(tick)
            hosted.session.publish(now, tick, self.dt)
        host.committed(now)
        host.observers.committed()
        for world_state in host.world_states:
            world_state.finish_tick()
        host.observers.lap("send")

    def finish(self, now: float) -> None:
        """Publish what is still unsent, in a last tick that dispatches no `Tick` event."""
        self.tick += 1
        self._host.mirrors.pull()
        self._host.rules.apply(self.tick, self.dt)
        self.publish(now, True)
        for hosted in self._host.hosted_players.values():
            hosted.session.publish_last(self.tick + 1, hosted.player)

    # Lag compensation

    @contextmanager
    def rewind(self, hosted: HostedPlayer | None) -> Iterator[Past]:
        """Inside the block, make smooth fields read as the player saw them.

        None rewinds nothing.
        """
        if hosted is None:
            yield Past(self._host.world_states[0].world, self.tick, lambda entity: True)
            return
        tick = hosted.viewed_tick(self.tick)
        saw = _sight_of(hosted, tick)
        with self.at(hosted.world_state, tick, hosted.player.id):
            yield Past(hosted.world_state.world, tick, saw)

    def at(
        self, world_state: WorldState, tick: float, but_for: int
    ) -> AbstractContextManager[None]:
        """Return a context manager in which smooth fields read as they were at `tick`.

        The objects of the player with the id `but_for` keep their present values.
        """
        if world_state not in self._compensators:
            self._compensators[world_state] = LagCompensator(world_state)
        return self._compensators[world_state].at(tick, but_for)

    def forget_world(self, world_state: WorldState) -> None:
        """Drop the lag compensator of a world that has been removed."""
        self._compensators.pop(world_state, None)


def _sight_of(hosted: HostedPlayer, tick: float) -> Callable[[Entity], bool]:
    """Return a test of whether an object was on a player's screen when that showed `tick`."""
    sender, player = hosted.session.sender, hosted.player
    if sender.view is None:  # as for a mesh's host, whose own player has each tick at once
        return lambda entity: (
            hosted.sees(entity) and (entity.player is player or 0 < entity.born <= math.ceil(tick))
        )
    # The packet that brought the shot also acknowledged every frame that the player had.
    received = min(int(tick), sender.undelivered[0] - 1) if sender.undelivered else int(tick)
    sent, arrived = held_at(sender.view, int(tick)), held_at(sender.view, received)

    def saw(entity: Entity) -> bool:
        if sent(entity) and arrived(entity):
            return True
        maker = spawn_info.causer_in(entity.extra) or entity.id >> SERIAL_BITS
        return entity.player is player and maker == player.id  # a spawner has it before the host

    return saw
