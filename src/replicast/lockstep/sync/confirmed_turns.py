"""The turns that are confirmed, and what follows from them alone.

Checksums are compared here, as records are confirmed, and with each other rather than with our
own. All peers confirm the same records, so all find a mismatch before the same turn.

One mismatch is honest. Of two players who go together, one may have run records of the other's
that no survivor has, and signed checksums of them. Those are of turns from the other's cut on, and
from before the first record that knows of that cut, which it was never sent. Among such *unsure*
turns, a checksum that follows from other records than ours is passed over.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.stepper import Plan, PlayerCommands, Stepper
from replicast.lockstep.simulation.turns import (
    HORIZON,
    MatchRoster,
    PlayerSlot,
    Turn,
    TurnChecksum,
    TurnInput,
)


class ConfirmedTurn(NamedTuple):
    before: MatchRoster
    turn: Turn
    plan: Plan
    after: MatchRoster


class ConfirmedTurns:
    def __init__(
        self, engine: Stepper, standing: MatchRoster, blame: Callable[[PlayerSlot, str], object]
    ) -> None:
        self.halt: int | None = None  # the turn that is never to be confirmed
        self._engine = engine
        self._blame = blame
        self.restart(standing)

    def restart(self, standing: MatchRoster) -> None:
        self.standing = standing
        self.entries: dict[int, ConfirmedTurn] = {}
        self.claims: dict[int, dict[int, TurnChecksum]] = {}  # by turn, then by seat
        self._first = standing.turn
        self._cut = standing.turn or None  # that no record knows of yet; a latecomer cannot tell
        self._unsure: dict[int, int] = {}  # our digests of those turns

    @property
    def confirmed(self) -> int:
        """How many turns are."""
        return self.standing.turn

    def standing_at(self, turn: int) -> MatchRoster:
        return self.standing if turn == self.confirmed else self.entries[turn].before

    def halt_at(self, turn: int) -> None:
        self.halt = turn if self.halt is None else min(self.halt, turn)

    @property
    def halted(self) -> bool:
        return self.halt is not None and self.confirmed >= self.halt

    def confirm(self, turn: Turn) -> None:
        """Add the next turn, unless it shows that the players disagree."""
        before, engine = self.standing, self._engine
        seats = before.playing(before.turn)
        if len(seats) != len(turn.records):
            raise Malformed(f"turn {before.turn} with the wrong number of players")
        records = [self._read(*pair) for pair in zip(seats, turn.records, strict=True)]
        pairs = [
            (s, record) for s, record in zip(seats, records, strict=True) if record is not None
        ]
        if not all([self._note_claims(seat, record) for seat, record in pairs]):  # noqa: C419
            self.halt_at(before.turn)
            return
        self.standing = before.after(turn, records, engine.terms)
        plan = tuple([PlayerCommands.of(seat, record) for seat, record in pairs])
        self.entries[before.turn] = ConfirmedTurn(before, turn, plan, self.standing)
        self.claims.pop(before.turn - HORIZON, None)
        self._unsure.pop(before.turn - HORIZON, None)
        if len(pairs) < len(seats):
            self._cut = before.turn
        if self._cut is not None:
            self._unsure[before.turn] = self.standing.short_digest
        if self.standing.seats is not before.seats:
            engine.introduce(self.standing)

    def _read(self, seat: PlayerSlot, data: bytes | None) -> TurnInput | None:
        if data is None:
            return None
        record, fault = self._engine.commands.read_record(data)
        if fault is not None:
            self._blame(seat, f"in turn {self.confirmed}, {fault}")
        return record

    def _note_claims(self, seat: PlayerSlot, record: TurnInput) -> bool:
        """Whether they agree with everyone else's."""
        if not len(record.claims) <= record.claim_lag <= HORIZON:
            self._blame(seat, f"in turn {self.confirmed}, a checksum for a turn out of reach")
            return True
        agreed = True
        for turn, claim in enumerate(record.claims, self.confirmed - record.claim_lag):
            if turn < self._first or claim.digest != self._unsure.get(turn, claim.digest):
                continue
            if self._cut is not None and turn >= self._cut:
                self._cut = None
            claims = self.claims.setdefault(turn, {})
            agreed &= claim == next(iter(claims.values()), claim)
            claims.setdefault(seat.number, claim)
        return agreed

    def agreed(self, turn: int) -> TurnChecksum | None:
        """What all who played that turn and still play say of it, once all have said the same."""
        claims = self.claims.get(turn, {})
        heard = all(seat.number in claims for seat in self.standing.playing(turn))
        return next(iter(claims.values())) if heard and len(set(claims.values())) == 1 else None
