"""Runs turns once they are confirmed or, within the rollback window, with guessed inputs.

    settled     turns before this have run with their confirmed plans, and will not run again
    confirmed   turns before this have every player's record; it may be behind or ahead of the game

Plain lockstep has a window of 0. It guesses nothing, so it never runs a turn again.
"""

from __future__ import annotations

from collections.abc import Callable

from replicast.lockstep.simulation.checkpoint import Checkpoint
from replicast.lockstep.simulation.events import Confirmed, RolledBack
from replicast.lockstep.simulation.stepper import Plan, Stepper
from replicast.lockstep.simulation.turns import TurnChecksum
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns


class RollbackRunner:
    """Steps the game, saves a checkpoint before each turn, and rolls back after a wrong guess."""

    def __init__(
        self, stepper: Stepper, history: ConfirmedTurns, guess: Callable[[int], Plan]
    ) -> None:
        self.window = 0
        self.rollbacks = 0
        self.steps_repeated = 0
        self._stepper = stepper
        self._history = history
        self._guess = guess
        self.restart()

    def restart(self) -> None:
        """Drop all checkpoints, and continue from the stepper's current turn."""
        stepper = self._stepper
        self.settled = self.oldest = stepper.turn
        self.checkpoints: dict[int, Checkpoint] = {stepper.turn: stepper.manager.save()}
        self._note_settled_ids()
        self.checksums: dict[int, TurnChecksum] = {}
        self._plans: dict[int, Plan] = {}  # of the turns that have begun and are not settled

    @property
    def blocked(self) -> bool:
        """Whether the next step cannot run, because inputs are missing or the match has halted."""
        stepper, history = self._stepper, self._history
        if history.halt is not None and stepper.turn >= history.halt:
            return True
        # Turn 0 is never guessed, so the match waits for every player.
        window = self.window if history.confirmed else 0
        return stepper.step == 0 and stepper.turn >= history.confirmed + window

    def step(self, again: bool = False) -> None:
        """Run one step, using the turn's confirmed plan if there is one, and a guess otherwise."""
        stepper = self._stepper
        if stepper.step == 0:
            self._plans[stepper.turn] = self._plan(stepper.turn)
        stepper.run_step(self._plans[stepper.turn], again)
        if stepper.step == 0:
            self.checkpoints[stepper.turn] = stepper.manager.save()
            self._settle()

    def reconcile(self) -> None:
        """Roll back to the first turn that ran on a wrong guess, and run forward to the present."""
        stepper, halt = self._stepper, self._history.halt
        present = stepper.turn, stepper.step
        if halt is not None:
            present = min(present, (max(halt, self.oldest), 0))
        wrong = (turn for turn, plan in self._plans.items() if plan != self._plan(turn))
        turn = min(next(wrong, present[0] + 1), present[0] + 1)
        if turn <= present[0] or present < (stepper.turn, stepper.step):
            self._go_back(min(turn, present[0]))
            while (stepper.turn, stepper.step) < present:
                self.steps_repeated += 1
                self.step(again=True)
        self._settle()

    def _go_back(self, turn: int) -> None:
        manager = self._stepper.manager
        self.rollbacks += 1
        self._plans = {each: plan for each, plan in self._plans.items() if each < turn}
        self.settled = min(self.settled, turn)
        if not manager.dispatcher.handlers(RolledBack):
            self._stepper.go_back(turn, self.checkpoints[turn])
            return
        before = dict.fromkeys(entity.body for entity in manager.world_state.entities.values())
        self._stepper.go_back(turn, self.checkpoints[turn])
        after = dict.fromkeys(entity.body for entity in manager.world_state.entities.values())
        removed = tuple([obj for obj in before if obj not in after])
        revived = tuple([obj for obj in after if obj not in before])
        manager.dispatcher.dispatch(RolledBack(turn, removed, revived))

    def _plan(self, turn: int) -> Plan:
        entry = self._history.entries.get(turn)
        return self._guess(turn) if entry is None else entry.plan

    def _settle(self) -> None:
        while self.settled < min(self._history.confirmed, self._stepper.turn):
            turn, entry = self.settled, self._history.entries[self.settled]
            if self._plans[turn] != entry.plan:
                return  # the guess was wrong, and `reconcile` will roll it back
            del self._plans[turn]
            checksum = self.checkpoints[turn + 1].state.checksum()
            self.checksums[turn] = TurnChecksum(checksum, entry.after.short_digest)
            self._stepper.manager.dispatcher.dispatch(Confirmed(turn, checksum))
            self.settled += 1
            self._note_settled_ids()

    def _note_settled_ids(self) -> None:
        self._stepper.commands.settled_id = self.checkpoints[self.settled].state.counters.last_id

    def forget(self, before: int) -> None:
        """Drop the checkpoints and history of settled turns before `before`, except the newest."""
        while self.oldest < min(before, self.settled - 1):
            del self.checkpoints[self.oldest], self.checksums[self.oldest]
            self._history.forget(self.oldest)
            self.oldest += 1
