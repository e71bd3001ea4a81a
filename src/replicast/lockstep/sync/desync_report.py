"""Explains a desync, once the game has stopped.

Every player sends everyone a `DesyncLog`: its checksums, and the signed records that it holds.
Those show the first turn that differs, who sides with whom, and whether anyone signed two things.
The state after that turn is then fetched from one player on each side, and compared.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.checkpoint import pack_state, unpack_state
from replicast.lockstep.simulation.events import Desync
from replicast.lockstep.simulation.state_diff import Difference, differences
from replicast.lockstep.simulation.stepper import MOST_DIFFERENCES, Stepper, in_pieces
from replicast.lockstep.simulation.turns import PlayerSlot, TurnChecksum
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import DesyncLog, InputRun, StateDump, StateRequest
from replicast.lockstep.sync.rollback import RollbackRunner
from replicast.lockstep.sync.signed_inputs import Equivocation, SignedInputs
from replicast.objects.player import Player

PATIENCE: Final = 10.0  # seconds for the testimonies, and again for the states
ASK_INTERVAL: Final = 2.0  # seconds between one peer's requests for a state


class DesyncReport(NamedTuple):
    turn: int
    minority: list[Player]
    witnesses: tuple[int, ...]  # a peer of the majority and one of the minority, if both are here
    cheaters: list[Player]


class DesyncDiagnosis:
    def __init__(
        self, party: MatchPeers, engine: Stepper, ledger: ConfirmedTurns, runner: RollbackRunner
    ) -> None:
        self.report: Desync | None = None
        self._party = party
        self._engine = engine
        self._ledger = ledger
        self._runner = runner
        self._testimonies: dict[int, DesyncLog] = {}  # by peer, in the order they came
        self._finding: DesyncReport | None = None
        self._states: dict[int, tuple[bytes, ...]] = {}
        self._deadline: float | None = None
        self._answered: dict[int, float] = {}

    def hear_testimony(self, sender: int, testimony: DesyncLog) -> None:
        if any(seat.holder.peer == sender for seat in self._ledger.standing.seats):
            self._testimonies.setdefault(sender, testimony)
            self._ledger.halt_at(max(testimony.halt, self._runner.oldest))

    def hear_ask(self, sender: int, ask: StateRequest, now: float) -> None:
        if now >= self._answered.get(sender, now):
            self._answered = {id: at for id, at in self._answered.items() if at > now}
            self._answered[sender] = now + ASK_INTERVAL
            self._party.send(sender, StateDump(ask.turn, self._state_after(ask.turn)))

    def hear_evidence(self, sender: int, evidence: StateDump) -> None:
        if self._finding and sender in self._finding.witnesses:
            self._states.setdefault(sender, evidence.state)

    def _state_after(self, turn: int) -> tuple[bytes, ...]:
        kept = self._runner.checkpoints.get(turn + 1) if turn in self._runner.claims else None
        return () if kept is None else in_pieces(pack_state(kept.state))

    def open_alone(self, turn: int, witness: int, now: float) -> None:
        """The players agree with each other, and we, who only watch, do not."""
        party = self._party
        self._ledger.halt_at(self._engine.turn)
        self._summon(DesyncReport(turn, [party.members[party.id]], (witness, party.id), []), now)

    def proceed(self, streams: list[SignedInputs], now: float) -> None:
        """Called while the game is stopped, until there is a `report`. A watcher has no streams."""
        party = self._party
        if self._deadline is None:
            self._deadline = now + PATIENCE
            if streams:
                self._testify(streams)
        if self._finding is None:
            seats = self._ledger.standing_at(self._engine.turn).playing(self._engine.turn)
            heard = [s.holder.peer in self._testimonies or party.has_gone(s) for s in seats]
            if all(heard) or now > self._deadline:
                self._summon(self._weigh(seats), now)
        if (finding := self._finding) is not None:
            heard = [id in self._states or id not in party.members for id in finding.witnesses]
            if all(heard) or now > self._deadline:
                self.report = self._conclude(finding)

    def _testify(self, streams: list[SignedInputs]) -> None:
        first, claims = self._runner.oldest, tuple(self._runner.claims.values())
        runs = tuple(filter(None, [stream.run_from(0) for stream in streams]))
        testimony = DesyncLog(self._engine.turn, first, claims, runs)
        self._testimonies[self._party.id] = testimony
        self._party.send_all(testimony)

    def _weigh(self, seats: list[PlayerSlot]) -> DesyncReport:
        cast, standing = self._engine.keeper.cast, self._ledger.standing
        cheaters = [cast[s.player] for s in standing.seats + standing.former if self._two_faced(s)]
        for turn in range(self._runner.oldest, self._engine.turn):
            sides: dict[TurnChecksum, list[PlayerSlot]] = {}
            for seat in self._ledger.standing_at(turn).playing(turn):
                if (claim := self._claim_of(seat, turn)) is not None:
                    sides.setdefault(claim, []).append(seat)
            if len(sides) > 1:
                most, *others = sorted(sides.values(), key=len, reverse=True)
                minority = sorted(seat for side in others for seat in side)
                players = [cast[seat.player] for seat in minority]
                return DesyncReport(turn, players, self._witnesses(most, minority), cheaters)
        caller = next(iter(self._testimonies), None)  # who stopped the game with no cause to show
        blamed = [cast[s.player] for s in seats if s.holder.peer == caller and not cheaters]
        return DesyncReport(self._engine.turn, blamed, (), cheaters)

    def _witnesses(self, *sides: list[PlayerSlot]) -> tuple[int, ...]:
        here = [[s.holder.peer for s in side if not self._party.has_gone(s)] for side in sides]
        return tuple([peers[0] for peers in here]) if all(here) else ()

    def _claim_of(self, seat: PlayerSlot, turn: int) -> TurnChecksum | None:
        """What it signed in a record counts before what it says now."""
        signed = self._ledger.claims.get(turn, {}).get(seat.number)
        testimony = self._testimonies.get(seat.holder.peer)
        if signed is None and testimony and 0 <= turn - testimony.first < len(testimony.claims):
            return testimony.claims[turn - testimony.first]
        return signed

    def _two_faced(self, seat: PlayerSlot) -> bool:
        """Whether the runs of that seat which the players hold cannot all be of one stream."""
        held: list[InputRun] = []
        for testimony in self._testimonies.values():
            held += [run for run in testimony.runs if run.seat == seat.number][:1]
        stream = None
        for run in sorted(held, key=lambda run: run.first):
            if stream is None or run.first > stream.head:
                stream = SignedInputs(self._engine.terms.id, seat, run.first)
            try:
                with suppress(Malformed):  # which is no evidence against the seat
                    stream.accept(run)
            except Equivocation:
                return True
        return False

    def _summon(self, finding: DesyncReport, now: float) -> None:
        self._finding, self._deadline = finding, now + PATIENCE
        for id in finding.witnesses:
            if id == self._party.id:
                self._states[id] = self._state_after(finding.turn)
            self._party.send(id, StateRequest(finding.turn))

    def _conclude(self, finding: DesyncReport) -> Desync:
        found: tuple[Difference, ...] = ()
        pieces = [self._states.get(id, ()) for id in finding.witnesses]
        if pieces and all(pieces):
            with suppress(Malformed):
                states = [unpack_state(b"".join(each)) for each in pieces]
                all_found = differences(self._engine.keeper.schema, *states)
                found = tuple(islice(all_found, MOST_DIFFERENCES))
        minority, cheaters = tuple(finding.minority), tuple(finding.cheaters)
        return Desync(finding.turn, self._engine.turn, minority, found, cheaters)
