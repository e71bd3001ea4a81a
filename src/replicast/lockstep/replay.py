"""Playback of a match file."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from replicast.kernel.bits import Malformed
from replicast.kernel.vectors.portable_math import PLATFORM_MATH, using
from replicast.lockstep.simulation.base import Simulation
from replicast.lockstep.simulation.events import Confirmed
from replicast.lockstep.simulation.match_file import MatchFileError, frames_in, version_of
from replicast.lockstep.simulation.turns import JoinSnapshot, Turn
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.objects.schema import Schema
from replicast.system import RealNetwork

log = logging.getLogger(__name__)


class Replay(Simulation):
    """Runs a recorded match again from its file.

    Register the same handlers that the match had. Then call `run`, or call `step` at your own pace.
    """

    _history: ConfirmedTurns

    def __init__(
        self, path: str | os.PathLike[str], schema: Schema, *, sync_test: bool = False
    ) -> None:
        if not isinstance(schema, Schema):
            raise TypeError(f"a Replay takes a path and then its Schema, not {schema!r:.80}")
        super().__init__(schema, RealNetwork(), sync_test, {})
        self._stepper.commands.finite = False  # a file holds only commands that really ran
        self._name = os.fspath(path)
        data = Path(path).expanduser().read_bytes()
        self._frames = frames_in(data, self._name)
        self._manager.sorts_sets = version_of(data) >= 2
        self._platform_math = version_of(data) < 3
        try:
            snapshot = next(self._frames, None)
        except Malformed as error:
            raise MatchFileError(f"{self._name} has no whole turn: {error}") from None
        if not isinstance(snapshot, JoinSnapshot):
            raise MatchFileError(f"{self._name} is of a match that never started")
        if snapshot.settings.fingerprint != self._stepper.fingerprint:
            raise MatchFileError(f"{self._name} was not played with this version of {schema!r}")
        self._snapshot = snapshot
        self._checksum = self._recorded = 0
        self._damage: str | None = None
        self._stepping = False

    @property
    def seed(self) -> int:
        """The seed that the host gave to the shared generator."""
        return self._snapshot.settings.seed

    @property
    def dt(self) -> float:
        """The length of a step, in seconds."""
        return self._snapshot.settings.dt

    @property
    def checksum(self) -> int:
        """The checksum of the state after the last complete turn."""
        return self._checksum

    @property
    def damage(self) -> str | None:
        """A description of the damage that ended the replay early, or None if there is none."""
        return self._damage

    def run(self) -> None:
        """Play the rest of the match as fast as possible."""
        while self.step():
            pass

    def step(self) -> bool:
        """Run one step, and return False if the match has already ended.

        Raises `MatchFileError` if a turn's checksum differs from the recorded one.
        """
        if self._stepping:
            raise RuntimeError("a hook or handler cannot step the replay that is running it")
        stepper, dispatcher = self._stepper, self._manager.dispatcher
        self._stepping = True
        try:
            with using(PLATFORM_MATH, self._platform_math):
                if stepped := bool(stepper.step or self._read_turn()):
                    stepper.run_step(self._history.entries[stepper.turn].plan)
                    if stepper.step == 0:
                        self._finish_turn(stepper.turn - 1)
            dispatcher.drain()
        finally:
            self._stepping = False
        if dispatcher.errors:
            dispatcher.raise_errors()
        return stepped

    def _read_turn(self) -> bool:
        try:
            if not self._stepper.opened and self._damage is None:
                self._open(self._snapshot)
            for frame in self._frames:
                if not isinstance(frame, JoinSnapshot):
                    return self._confirm(*frame)
                self._open(frame)
        except Malformed as error:
            self._frames = iter(())
            self._damage = f"{self._name} is damaged after {self.turn:,} whole turns: {error}"
            log.warning("%s", self._damage)
        return False

    def _open(self, snapshot: JoinSnapshot) -> None:
        self._stepper.open(snapshot)
        self._history = ConfirmedTurns(self._stepper, snapshot.roster, lambda slot, fault: None)

    def _confirm(self, turn: Turn, checksum: int) -> bool:
        self._history.confirm(turn)
        if self._history.halted:
            raise Malformed("it goes on past a desync")
        self._recorded = checksum
        return True

    def _finish_turn(self, turn: int) -> None:
        del self._history.entries[turn]
        self._checksum = self._manager.save().state.checksum()
        self._manager.dispatcher.dispatch(Confirmed(turn, self._checksum))
        if self._checksum != self._recorded:
            self._frames = iter(())
            cause = "the rules have changed, or are not deterministic (try sync_test=True)"
            error = MatchFileError(f"turn {turn} of {self._name} came out differently: {cause}")
            self._manager.dispatcher.errors.append(error)
