"""Plays a match file again."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.base import Simulation
from replicast.lockstep.simulation.events import Confirmed
from replicast.lockstep.simulation.match_file import MatchFileError, frames_in, sorts_sets
from replicast.lockstep.simulation.turns import JoinSnapshot, Turn
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.objects.schema import Schema
from replicast.system import RealNetwork

log = logging.getLogger(__name__)


class Replay(Simulation):
    """Give it the handlers that the match had, then `run` it, or `step` it at your own pace."""

    _ledger: ConfirmedTurns

    def __init__(
        self, path: str | os.PathLike[str], schema: Schema, *, sync_test: bool = False
    ) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a Replay takes a path and then its Schema, not {schema!r:.80}")
        super().__init__(schema, RealNetwork(), sync_test)
        self._engine.commands.finite = False  # a file has the commands that ran, whatever they hold
        self._name = os.fspath(path)
        data = Path(path).expanduser().read_bytes()
        self._frames = frames_in(data, self._name)
        self._keeper.sorts_sets = sorts_sets(data)
        try:
            opening = next(self._frames, None)
        except Malformed as error:
            raise MatchFileError(f"{self._name} has no whole turn: {error}") from None
        if not isinstance(opening, JoinSnapshot):
            raise MatchFileError(f"{self._name} is of a match that never started")
        if opening.terms.fingerprint != self._engine.fingerprint:
            raise MatchFileError(f"{self._name} was not played with this version of {schema!r}")
        self._opening = opening
        self._checksum = self._recorded = 0
        self._damage: str | None = None
        self._stepping = False

    @property
    def seed(self) -> int:
        """The shared generator's, as the host gave it."""
        return self._opening.terms.seed

    @property
    def dt(self) -> float:
        """The seconds that a step stands for."""
        return self._opening.terms.dt

    @property
    def checksum(self) -> int:
        """Of the state after the last whole turn."""
        return self._checksum

    @property
    def damage(self) -> str | None:
        """Once it has ended: what is wrong with the file, if it did not play to its end."""
        return self._damage

    def run(self) -> None:
        """Play to the end, as fast as it goes."""
        while self.step():
            pass

    def step(self) -> bool:
        """Run one step, unless it has ended. Raises `MatchFileError` if a turn comes out wrong."""
        if self._stepping:
            raise RuntimeError("a hook or handler cannot step the replay that is running it")
        engine, dispatcher = self._engine, self._keeper.dispatcher
        self._stepping = True
        try:
            if stepped := bool(engine.step or self._read_turn()):
                engine.run_step(self._ledger.entries[engine.turn].plan)
                if engine.step == 0:
                    self._finish_turn(engine.turn - 1)
            dispatcher.drain()
        finally:
            self._stepping = False
        if dispatcher.errors:
            dispatcher.raise_errors()
        return stepped

    def _read_turn(self) -> bool:
        try:
            if not self._engine.opened and self._damage is None:
                self._open(self._opening)
            for frame in self._frames:
                if not isinstance(frame, JoinSnapshot):
                    return self._confirm(*frame)
                self._open(frame)
        except Malformed as error:
            self._frames = iter(())
            self._damage = f"{self._name} is damaged after {self.turn:,} whole turns: {error}"
            log.warning("%s", self._damage)
        return False

    def _open(self, opening: JoinSnapshot) -> None:
        self._engine.open(opening)
        self._ledger = ConfirmedTurns(self._engine, opening.standing, lambda seat, fault: None)

    def _confirm(self, turn: Turn, checksum: int) -> bool:
        self._ledger.confirm(turn)
        if self._ledger.halted:
            raise Malformed("it goes on past a desync")
        self._recorded = checksum
        return True

    def _finish_turn(self, turn: int) -> None:
        del self._ledger.entries[turn]
        self._checksum = self._keeper.save().state.checksum()
        self._keeper.dispatcher.dispatch(Confirmed(turn, self._checksum))
        if self._checksum != self._recorded:
            self._frames = iter(())
            cause = "the rules have changed, or are not deterministic (try sync_test=True)"
            error = MatchFileError(f"turn {turn} of {self._name} came out differently: {cause}")
            self._keeper.dispatcher.errors.append(error)
