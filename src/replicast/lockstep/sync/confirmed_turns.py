"""The history of confirmed turns, with the rosters and checksums that follow from them.

As records are confirmed, the checksums in them are compared with each other, and not with this
peer's own. All peers confirm the same records, so all find a mismatch before the same turn.

One kind of mismatch is not a desync. Suppose that players A and B leave together. A may have run
records from B that no remaining player has, and signed checksums of those turns. Such turns lie
between the *cut*, where B's slot ends, and the first record whose checksums reach the cut, which A
never received. For these *unsure* turns, a checksum is ignored if its digest shows that it came
from different records than ours.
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
    """A turn whose inputs are final, with its decoded plan and the rosters before and after it."""

    before: MatchRoster
    turn: Turn
    plan: Plan
    after: MatchRoster


class ConfirmedTurns:
    """Stores the turns whose inputs are final, and halts the match if their checksums disagree."""

    def __init__(
        self,
        stepper: Stepper,
        roster: MatchRoster,
        on_fault: Callable[[PlayerSlot, str], object],
    ) -> None:
        self.halt: int | None = None  # after a desync, the turn before which the match stops
        self._stepper = stepper
        self._on_fault = on_fault
        self.restart(roster)

    def restart(self, roster: MatchRoster) -> None:
        """Drop all turns, and continue from a snapshot's roster."""
        self.roster = roster
        self.entries: dict[int, ConfirmedTurn] = {}
        self.checksums: dict[int, dict[int, TurnChecksum]] = {}  # by turn, then by slot
        self._first = roster.turn
        # The latest cut that no checksum has reached yet; a late joiner must assume one.
        self._cut = roster.turn or None
        self._unsure: dict[int, int] = {}  # our own digest of each unsure turn

    @property
    def confirmed(self) -> int:
        """The number of confirmed turns, which is also the next turn to confirm."""
        return self.roster.turn

    def roster_at(self, turn: int) -> MatchRoster:
        """Return the roster just before a turn that is still stored, or is the next to confirm."""
        return self.roster if turn == self.confirmed else self.entries[turn].before

    def forget(self, turn: int) -> None:
        """Drop a turn and the checksums reported for it."""
        del self.entries[turn]
        self.checksums.pop(turn, None)

    def halt_at(self, turn: int) -> None:
        """Stop the match before `turn`, unless it already stops earlier."""
        self.halt = turn if self.halt is None else min(self.halt, turn)

    @property
    def halted(self) -> bool:
        """Whether the match has reached its halt, so that no more turns may be confirmed."""
        return self.halt is not None and self.confirmed >= self.halt

    def confirm(self, turn: Turn) -> None:
        """Add the next turn, unless it shows that the players disagree."""
        before, stepper = self.roster, self._stepper
        slots = before.playing(before.turn)
        if len(slots) != len(turn.records):
            raise Malformed(f"turn {before.turn} with the wrong number of players")
        records = [self._read(*pair) for pair in zip(slots, turn.records, strict=True)]
        pairs = [
            (s, record) for s, record in zip(slots, records, strict=True) if record is not None
        ]
        if not all([self._compare_checksums(slot, record) for slot, record in pairs]):  # noqa: C419
            self.halt_at(before.turn)
            return
        self.roster = before.after(turn, records, stepper.settings)
        plan = tuple([PlayerCommands.of(slot, record) for slot, record in pairs])
        self.entries[before.turn] = ConfirmedTurn(before, turn, plan, self.roster)
        self.checksums.pop(before.turn - HORIZON, None)
        self._unsure.pop(before.turn - HORIZON, None)
        if len(pairs) < len(slots):
            self._cut = before.turn
        if self._cut is not None:
            self._unsure[before.turn] = self.roster.short_digest
        if self.roster.slots is not before.slots:
            stepper.add_players(self.roster)

    def _read(self, slot: PlayerSlot, data: bytes | None) -> TurnInput | None:
        if data is None:
            return None
        record, fault = self._stepper.commands.read_record(data)
        if fault is not None:
            self._on_fault(slot, f"in turn {self.confirmed}, {fault}")
        return record

    def _compare_checksums(self, slot: PlayerSlot, record: TurnInput) -> bool:
        """Store a record's checksums, and return whether they agree with the other players'."""
        if not len(record.checksums) <= record.checksum_lag <= HORIZON:
            self._on_fault(slot, f"in turn {self.confirmed}, a checksum for a turn out of reach")
            return True
        agreed = True
        for turn, reported in enumerate(record.checksums, self.confirmed - record.checksum_lag):
            if turn < self._first or reported.digest != self._unsure.get(turn, reported.digest):
                continue
            if self._cut is not None and turn >= self._cut:
                self._cut = None
            checksums = self.checksums.setdefault(turn, {})
            agreed &= reported == next(iter(checksums.values()), reported)
            checksums.setdefault(slot.number, reported)
        return agreed

    def agreed(self, turn: int) -> TurnChecksum | None:
        """Return a turn's checksum once all its remaining players have reported the same one."""
        checksums = self.checksums.get(turn, {})
        heard = all(slot.number in checksums for slot in self.roster.playing(turn))
        distinct = set(checksums.values())
        return distinct.pop() if heard and len(distinct) == 1 else None
