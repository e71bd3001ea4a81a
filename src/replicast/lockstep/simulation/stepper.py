"""Runs the game one step at a time, with no knowledge of the network, clocks or prediction."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.checkpoint import Checkpoint, pack_snapshot, unpack_snapshot
from replicast.lockstep.simulation.commands import Commands, fingerprint_of
from replicast.lockstep.simulation.events import NondeterminismError, PauseChanged, Started
from replicast.lockstep.simulation.manager import SimulationManager
from replicast.lockstep.simulation.rng import Random
from replicast.lockstep.simulation.state_diff import differences
from replicast.lockstep.simulation.turns import (
    JoinSnapshot,
    MatchRoster,
    MatchSettings,
    PlayerSlot,
    TurnInput,
)
from replicast.objects.events import Event, Joined, Left, Reason, Tick
from replicast.objects.player import Player
from replicast.schema.kinds.base import MAX_BYTES

MOST_DIFFERENCES: Final = 100


class PlayerCommands(NamedTuple):
    """The part of one player's input record that affects the game."""

    player: int
    commands: tuple[bytes, ...]
    input: bytes | None
    pause: bool | None

    @staticmethod
    def of(slot: PlayerSlot, record: TurnInput) -> PlayerCommands:
        """Extract the commands, input and pause request from a slot's record."""
        return PlayerCommands(slot.player, record.commands, record.input, record.pause)


Plan = tuple[PlayerCommands, ...]
"""Every player's commands for one turn.

Players join and leave by appearing in a plan or vanishing from it.
"""


class Stepper:
    """Advances a simulation by applying each turn's plan and dispatching the ticks.

    `known` holds the mesh's `Player` objects, which the simulation reuses in place of creating its
    own.
    """

    settings: MatchSettings

    def __init__(
        self, manager: SimulationManager, sync_test: bool, known: Mapping[int, Player]
    ) -> None:
        self.manager = manager
        self.commands = Commands(manager.schema)
        self.fingerprint = fingerprint_of(manager.schema)
        self.turn = 0
        self.step = 0  # how many steps of this turn have run
        self.opened = False
        self._known = known
        self._sync_test = sync_test

    def open(self, snapshot: JoinSnapshot) -> None:
        """Start from a snapshot, or jump ahead to one.

        If that raises `Malformed`, the game is unchanged.
        """
        manager, roster = self.manager, snapshot.roster
        if snapshot.settings.fingerprint != self.fingerprint:
            raise Malformed("a match of another game, or of another version of this one")
        self.add_players(roster)
        if roster.turn:
            manager.load(*unpack_snapshot(b"".join(snapshot.state)))
        else:
            manager.random = Random(snapshot.settings.seed)
        self.settings, self.turn, self.step, self.opened = snapshot.settings, roster.turn, 0, True

    def snapshot(self, roster: MatchRoster, checkpoint: Checkpoint) -> JoinSnapshot:
        """Build the snapshot from which another peer can follow the match."""
        pieces = in_pieces(pack_snapshot(checkpoint)) if roster.turn else ()
        return JoinSnapshot(self.settings, roster, pieces)

    def add_players(self, roster: MatchRoster) -> None:
        """Make sure that the manager has a `Player` for each present and former slot."""
        for slot in roster.slots + roster.former:
            if slot.player not in self.manager.all_players:
                player = self._known.get(slot.player) or Player(slot.player, slot.name)
                self.manager.all_players[slot.player] = player

    def go_back(self, turn: int, checkpoint: Checkpoint) -> None:
        """Restore the checkpoint that was saved at the start of `turn`."""
        self.manager.restore(checkpoint)
        self.turn, self.step = turn, 0

    def run_step(self, plan: Plan, again: bool = False) -> None:
        """Run the next step of a turn. `again` is true if a rollback is repeating it."""
        if self._sync_test:
            self._run_twice(plan, again)
        else:
            self._run(plan, again)
        self.step = (self.step + 1) % self.settings.steps
        self.turn += self.step == 0

    def _run_twice(self, plan: Plan, again: bool) -> None:
        manager = self.manager
        before = manager.save()
        self._run(plan, again)
        first = manager.save().state
        manager.restore(before)
        self._run(plan, True)
        if (second := manager.save().state) != first:
            found = tuple(islice(differences(manager.schema, first, second), MOST_DIFFERENCES))
            error = NondeterminismError(self.turn, manager.counters.tick, found)
            manager.dispatcher.errors.append(error)

    def _run(self, plan: Plan, again: bool) -> None:
        manager = self.manager
        manager.dispatcher.drain()  # handlers of local events must not run inside the simulation
        manager.repeating = again
        try:
            with manager.unlocked():
                if self.step == 0:
                    self._begin_turn(plan)
                if not manager.counters.paused:
                    self._tick(plan)
                manager.world_state.finish_tick()
        finally:
            manager.repeating = False

    def _begin_turn(self, plan: Plan) -> None:
        manager, players = self.manager, tuple([action.player for action in plan])
        if players != manager.counters.players:
            self._change_players(players)
        for action in plan:
            if action.pause is not None and action.pause != manager.counters.paused:
                manager.counters = manager.counters._replace(paused=action.pause)
                player = manager.all_players[action.player]
                self._dispatch(PauseChanged(action.pause, player), action.player)
            for number, command in enumerate(action.commands):
                self._deliver(command, action.player, number)

    def _change_players(self, players: tuple[int, ...]) -> None:
        manager, before = self.manager, self.manager.counters.players
        manager.counters = manager.counters._replace(players=players)
        if self.turn == 0:
            self._dispatch(Started(self.settings.seed))
        for player in [manager.all_players[id] for id in before if id not in players]:
            self._dispatch(Left(player, Reason("the player left the match")), player.id)
            manager.orphan(player)
            manager.dispatcher.drain()
            manager.attribute_spawns(self.turn, "orphans", player.id)
        for player in [manager.all_players[id] for id in players if id not in before]:
            self._dispatch(Joined(player), player.id)

    def _tick(self, plan: Plan) -> None:
        manager = self.manager
        manager.counters = manager.counters._replace(tick=manager.counters.tick + 1)
        for action in plan:
            if action.input is not None:
                self._deliver(action.input, action.player, None)
        self._dispatch(Tick(manager.counters.tick, self.settings.dt))

    def _deliver(self, data: bytes, player: int, number: int | None) -> None:
        """Run a command's handlers.

        An exception in one happens on every peer alike, and does not stop the match.
        """
        manager, sender = self.manager, self.manager.all_players[player]
        message = self.commands.unpack(data, manager.world_state.resolve, sender)
        manager.dispatcher.dispatch(message)
        manager.dispatcher.drain(sender)
        manager.attribute_spawns(self.turn, self.step, player, number)

    def _dispatch(self, event: Event, player: int = 0) -> None:
        self.manager.dispatcher.dispatch(event)
        self.manager.dispatcher.drain()
        self.manager.attribute_spawns(self.turn, self.step, type(event).__name__, player)


def in_pieces(data: bytes) -> tuple[bytes, ...]:
    """Split data into pieces that each fit in a `bytes` field."""
    return tuple([data[at : at + MAX_BYTES] for at in range(0, len(data), MAX_BYTES)])
