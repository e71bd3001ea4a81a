"""Writes this peer's own records: its commands, its checksums, and its votes for newcomers."""

from __future__ import annotations

from replicast.lockstep.simulation.turns import MOST_VOTES, MatchSettings, TurnInput
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.outbox import Outbox
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import MatchPhase
from replicast.lockstep.sync.rollback import RollbackRunner
from replicast.lockstep.sync.signed_inputs import SignedInputs
from replicast.schema.records import pack


class InputWriter:
    def __init__(
        self,
        own: SignedInputs,
        terms: MatchSettings,
        party: MatchPeers,
        outbox: Outbox,
        ledger: ConfirmedTurns,
        runner: RollbackRunner,
    ) -> None:
        self._own = own
        self._terms = terms
        self._party = party
        self._outbox = outbox
        self._ledger = ledger
        self._runner = runner
        self._claimed = own.first  # our records have our checksums of the turns before this

    def begin(self, delay: int) -> None:
        """Seal the turns that come too soon for any command."""
        seat = self._own.seat
        count = max(seat.arrival(self._terms), delay, seat.first + 1) - seat.first
        self._own.write([pack(self._outbox.idle())] * count, self._party.key)

    def seal(self, end: int) -> bool:
        """Have records for the turns before `end`, and say whether that took any new ones."""
        count = end - self._own.head
        if count > 0:
            idle = [pack(self._outbox.idle())] * (count - 1)
            self._own.write([*idle, pack(self._record(end - 1))], self._party.key)
        return count > 0

    def _record(self, turn: int) -> TurnInput:
        party, runner = self._party, self._runner
        first = max(self._claimed, runner.oldest)
        self._claimed = max(first, runner.settled)
        applicants = [party.applicant(id) for id in party.at(MatchPhase.APPLYING)]
        votes = [it for it in applicants if self._ledger.standing.admits(it, self._terms)]
        return self._outbox.take()._replace(
            votes=tuple(votes[:MOST_VOTES]),
            claims=tuple([runner.claims[each] for each in range(first, runner.settled)]),
            claim_lag=turn - first,
        )
