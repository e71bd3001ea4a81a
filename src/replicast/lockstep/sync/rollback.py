"""Runs turns as they are confirmed or, within a window, on a guess.

    settled     turns before this have run with their confirmed plans, for good
    confirmed   turns before this have everyone's records; it may be behind the game, or ahead

Lockstep is the case of a window of 0: nothing is guessed, so nothing is ever run again.
"""

from __future__ import annotations

from collections.abc import Callable

from replicast.lockstep.simulation.checkpoint import Checkpoint
from replicast.lockstep.simulation.events import Confirmed, RolledBack
from replicast.lockstep.simulation.stepper import Plan, Stepper
from replicast.lockstep.simulation.turns import TurnChecksum
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns


class RollbackRunner:
    def __init__(
        self, engine: Stepper, ledger: ConfirmedTurns, guess: Callable[[int], Plan]
    ) -> None:
        self.window = 0
        self.rollbacks = 0
        self.steps_repeated = 0
        self._engine = engine
        self._ledger = ledger
        self._guess = guess
        self.restart()

    def restart(self) -> None:
        engine = self._engine
        self.settled = self.oldest = engine.turn
        self.checkpoints: dict[int, Checkpoint] = {engine.turn: engine.keeper.save()}  # before it
        self._note_settled_ids()
        self.claims: dict[int, TurnChecksum] = {}
        self._plans: dict[int, Plan] = {}  # of the turns that have begun and are not settled

    @property
    def blocked(self) -> bool:
        engine, ledger = self._engine, self._ledger
        if ledger.halt is not None and engine.turn >= ledger.halt:
            return True
        window = self.window if ledger.confirmed else 0  # a match waits for everyone to arrive
        return engine.step == 0 and engine.turn >= ledger.confirmed + window

    def step(self, again: bool = False) -> None:
        engine = self._engine
        if engine.step == 0:
            self._plans[engine.turn] = self._plan(engine.turn)
        engine.run_step(self._plans[engine.turn], again)
        if engine.step == 0:
            self.checkpoints[engine.turn] = engine.keeper.save()
            self._settle()

    def reconcile(self) -> None:
        """Go back to the first turn that ran on a guess now known to be wrong, and run on again."""
        engine, halt = self._engine, self._ledger.halt
        present = engine.turn, engine.step
        if halt is not None:
            present = min(present, (max(halt, self.oldest), 0))
        wrong = (turn for turn, plan in self._plans.items() if plan != self._plan(turn))
        turn = min(next(wrong, present[0] + 1), present[0] + 1)
        if turn <= present[0] or present < (engine.turn, engine.step):
            self._go_back(min(turn, present[0]))
            while (engine.turn, engine.step) < present:
                self.steps_repeated += 1
                self.step(again=True)
        self._settle()

    def _go_back(self, turn: int) -> None:
        keeper = self._engine.keeper
        self.rollbacks += 1
        self._plans = {each: plan for each, plan in self._plans.items() if each < turn}
        self.settled = min(self.settled, turn)
        if not keeper.dispatcher.handlers(RolledBack):
            self._engine.go_back(turn, self.checkpoints[turn])
            return
        before = dict.fromkeys(entity.body for entity in keeper.board.entities.values())
        self._engine.go_back(turn, self.checkpoints[turn])
        after = dict.fromkeys(entity.body for entity in keeper.board.entities.values())
        removed = tuple([obj for obj in before if obj not in after])
        revived = tuple([obj for obj in after if obj not in before])
        keeper.dispatcher.dispatch(RolledBack(turn, removed, revived))

    def _plan(self, turn: int) -> Plan:
        entry = self._ledger.entries.get(turn)
        return self._guess(turn) if entry is None else entry.plan

    def _settle(self) -> None:
        while self.settled < min(self._ledger.confirmed, self._engine.turn):
            turn, entry = self.settled, self._ledger.entries[self.settled]
            if self._plans[turn] != entry.plan:
                return  # `reconcile` has yet to see it
            del self._plans[turn]
            checksum = self.checkpoints[turn + 1].state.checksum()
            self.claims[turn] = TurnChecksum(checksum, entry.after.short_digest)
            self._engine.keeper.dispatcher.dispatch(Confirmed(turn, checksum))
            self.settled += 1
            self._note_settled_ids()

    def _note_settled_ids(self) -> None:
        self._engine.commands.settled_id = self.checkpoints[self.settled].state.counters.last_id

    def forget(self, before: int) -> None:
        while self.oldest < min(before, self.settled - 1):
            for table in (self.checkpoints, self.claims, self._ledger.entries):
                del table[self.oldest]
            self._ledger.claims.pop(self.oldest, None)
            self.oldest += 1
