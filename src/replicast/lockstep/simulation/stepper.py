"""Runs the game, one step at a time. It knows nothing of peers, clocks or guesses."""

from __future__ import annotations

from collections.abc import Callable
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
    """As much of a record as the game can tell."""

    player: int
    commands: tuple[bytes, ...]
    input: bytes | None
    pause: bool | None

    @staticmethod
    def of(seat: PlayerSlot, record: TurnInput) -> PlayerCommands:
        return PlayerCommands(seat.player, record.commands, record.input, record.pause)


Plan = tuple[PlayerCommands, ...]
"""What is done in one turn. Whoever is in it and was not before has joined, and the reverse."""


class Stepper:
    terms: MatchSettings

    def __init__(self, keeper: SimulationManager, sync_test: bool) -> None:
        self.keeper = keeper
        self.commands = Commands(keeper.schema)
        self.fingerprint = fingerprint_of(keeper.schema)
        self.turn = 0
        self.step = 0  # how many of this turn's have run
        self.opened = False
        self.known: Callable[[int], Player | None] = lambda id: None  # so as to share the peer's
        self._sync_test = sync_test

    def open(self, opening: JoinSnapshot) -> None:
        """Begin, or jump ahead. If the opening is `Malformed`, the game is as it was."""
        keeper, standing = self.keeper, opening.standing
        if opening.terms.fingerprint != self.fingerprint:
            raise Malformed("a match of another game, or of another version of this one")
        self.introduce(standing)
        if standing.turn:
            keeper.load(*unpack_snapshot(b"".join(opening.state)))
        else:
            keeper.random._restore(Random(opening.terms.seed)._save())
        self.terms, self.turn, self.step, self.opened = opening.terms, standing.turn, 0, True

    def opening(self, standing: MatchRoster, checkpoint: Checkpoint) -> JoinSnapshot:
        pieces = in_pieces(pack_snapshot(checkpoint)) if standing.turn else ()
        return JoinSnapshot(self.terms, standing, pieces)

    def introduce(self, standing: MatchRoster) -> None:
        for seat in standing.seats + standing.former:
            if seat.player not in self.keeper.cast:
                player = self.known(seat.player) or Player(seat.player, seat.name)
                self.keeper.cast[seat.player] = player

    def go_back(self, turn: int, checkpoint: Checkpoint) -> None:
        self.keeper.restore(checkpoint)
        self.turn, self.step = turn, 0

    def run_step(self, plan: Plan, again: bool = False) -> None:
        if self._sync_test:
            self._run_twice(plan, again)
        else:
            self._run(plan, again)
        self.step = (self.step + 1) % self.terms.steps
        self.turn += self.step == 0

    def _run_twice(self, plan: Plan, again: bool) -> None:
        keeper = self.keeper
        before = keeper.save()
        self._run(plan, again)
        first = keeper.save().state
        keeper.restore(before)
        self._run(plan, True)
        if (second := keeper.save().state) != first:
            found = tuple(islice(differences(keeper.schema, first, second), MOST_DIFFERENCES))
            error = NondeterminismError(self.turn, keeper.counters.tick, found)
            keeper.dispatcher.errors.append(error)

    def _run(self, plan: Plan, again: bool) -> None:
        keeper = self.keeper
        keeper.dispatcher.drain()  # what is about the simulation must not run inside it
        keeper.repeating = again
        try:
            with keeper.unlocked():
                if self.step == 0:
                    self._begin_turn(plan)
                if not keeper.counters.paused:
                    self._tick(plan)
                keeper.board.finish_tick()
        finally:
            keeper.repeating = False

    def _begin_turn(self, plan: Plan) -> None:
        keeper, players = self.keeper, tuple([move.player for move in plan])
        if players != keeper.counters.players:
            self._change_players(players)
        for move in plan:
            if move.pause is not None and move.pause != keeper.counters.paused:
                keeper.counters = keeper.counters._replace(paused=move.pause)
                self._dispatch(PauseChanged(move.pause, keeper.cast[move.player]), move.player)
            for number, command in enumerate(move.commands):
                self._deliver(command, move.player, number)

    def _change_players(self, players: tuple[int, ...]) -> None:
        keeper, before = self.keeper, self.keeper.counters.players
        keeper.counters = keeper.counters._replace(players=players)
        if self.turn == 0:
            self._dispatch(Started(self.terms.seed))
        for player in [keeper.cast[id] for id in before if id not in players]:
            self._dispatch(Left(player, Reason("the player left the match")), player.id)
            keeper.orphan(player)
            keeper.dispatcher.drain()
            keeper.attribute_spawns(self.turn, "orphans", player.id)
        for player in [keeper.cast[id] for id in players if id not in before]:
            self._dispatch(Joined(player), player.id)

    def _tick(self, plan: Plan) -> None:
        keeper = self.keeper
        keeper.counters = keeper.counters._replace(tick=keeper.counters.tick + 1)
        for move in plan:
            if move.input is not None:
                self._deliver(move.input, move.player, None)
        self._dispatch(Tick(keeper.counters.tick, self.terms.dt))

    def _deliver(self, data: bytes, player: int, number: int | None) -> None:
        """An exception that a command provokes is the same on every peer, and stops none."""
        keeper, sender = self.keeper, self.keeper.cast[player]
        message = self.commands.unpack(data, keeper.board.resolve, sender)
        keeper.dispatcher.dispatch(message)
        keeper.dispatcher.drain(sender)
        keeper.attribute_spawns(self.turn, self.step, player, number)

    def _dispatch(self, event: Event, player: int = 0) -> None:
        self.keeper.dispatcher.dispatch(event)
        self.keeper.dispatcher.drain()
        self.keeper.attribute_spawns(self.turn, self.step, type(event).__name__, player)


def in_pieces(data: bytes) -> tuple[bytes, ...]:
    return tuple([data[at : at + MAX_BYTES] for at in range(0, len(data), MAX_BYTES)])
