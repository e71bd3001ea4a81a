"""Runs a host's ticks: it reads what clients send, runs the game and publishes the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from replicast.kernel.sessions.players import PlayerLoops
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.active_worlds import ActiveWorlds
from replicast.nodes.server.hosted_player import HostedPlayer, as_hosted
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.shared import spawn_info
from replicast.objects.events import Tick
from replicast.objects.input import Input
from replicast.objects.player import Player
from replicast.objects.world import Past
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.timeline.lag_compensation import LagCompensator, held_at


class TickLoop(PlayerLoops):
    """Counts and runs a host's ticks. The node decides when each one is due."""

    def __init__(self, host: HostManager, roster: Roster, tick: int = 0) -> None:
        super().__init__(tick, 1 / roster.limits.tick_rate, host.schema._has_inputs)
        self._host = host
        self._roster = roster
        self._unread: dict[HostedPlayer, None] = {}  # players with received data left over
        self._players: tuple[Player, ...] = ()  # the roster's, when `_joined` was made from them
        self._joined: list[HostedPlayer] = []
        self._input_classes = [cls for cls in host.schema.classes if issubclass(cls, Input)]
        self._active = ActiveWorlds(host.world_states, host.changed_worlds)
        self._compensators: dict[WorldState, LagCompensator] = {}

    def receive(self, now: float, with_news: list[HostedPlayer]) -> None:
        """Apply what these players have sent, and what any player had left over from last time."""
        roster, dispatcher = self._roster, self._host.dispatcher
        unread, self._unread = self._unread, {}
        dispatcher.drain()
        unread |= dict.fromkeys(self._collect(with_news))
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
        if self._has_inputs and roster.players:
            host.dispatcher.drain()
            if self._players is not roster.players:
                self._players, self._joined = roster.players, list(map(as_hosted, roster.players))
            heard = any(map(host.dispatcher.handlers, self._input_classes))
            self._apply_inputs(self._joined, heard)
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
        watched = dict.fromkeys([*host.occupied_worlds, *host.observers.followed_worlds()])
        world_states = self._active.choose(tick, watched)
        for world_state in world_states:
            world_state.commit(tick, everything)
            for values, row in world_state.large_values():
                for sender in host.senders_in(world_state):
                    sender.owe_large(values, row)
        host.observers.lap("commit")
        self._send(hosted_players, now)
        host.committed(now)
        host.observers.committed()
        if (saver := host.saver) is not None:
            saver.after_commit(world_states)
        for world_state in world_states:
            world_state.finish_tick()
        if saver is not None:
            saver.after_tick(world_states, tick)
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
        world_state = hosted.world_state
        earliest = self._active.history_from(world_state)
        tick = self.tick if earliest is None else max(hosted.viewed_tick(self.tick), earliest)
        saw = _sight_of(hosted, tick)
        with nullcontext() if earliest is None else self.at(world_state, tick, hosted.player.id):
            yield Past(world_state.world, tick, saw)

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
